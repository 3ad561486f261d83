apiVersion: v1
kind: ServiceAccount
metadata: {name: reprieve, namespace: NAMESPACE}
---
# All that shadow mode needs. It cannot read Secrets, nor a ConfigMap of another name than Kueue's.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reprieve-read}
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources:
      - admissionchecks
      - clusterqueues
      - cohorts
      - localqueues
      - preemptionconfigs
      - resourceflavors
      - topologies
      - workloadpriorityclasses
      - workloads
    verbs: [list, watch]
  - apiGroups: [reprieve.dev]
    resources: [preemptionpolicies]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [limitranges, namespaces]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaimtemplates]
    verbs: [list, watch]
  # Kueue's version, gates and Configuration, in whichever namespace it runs.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [kueue-controller-manager]
    verbs: [list, watch]
  # Used only once a ResourceFlavor has a topologyName.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reprieve-read}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reprieve-read}
subjects: [{kind: ServiceAccount, name: reprieve, namespace: NAMESPACE}]
