# The least rights that reading a cluster needs. None of them writes, or reads Secrets.
#
# If Kueue has manageJobsWithoutQueueName, it gates the pods of every namespace that its
# managedJobsNamespaceSelector matches, and no label on a pod exempts it. Leave this namespace out of that selector.
apiVersion: v1
kind: Namespace
metadata:
  name: reprieve
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# For `record`. A live `solve` or `explain` needs only `list`.
apiVersion: v1
kind: ServiceAccount
metadata: {name: recorder, namespace: reprieve}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reprieve-kueue-reader}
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
  # Needed once their CRD is installed. A plan that left them out could break a protection.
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
  # Leave this rule out unless jobs use dynamic resource allocation.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaimtemplates]
    verbs: [list, watch]
  # Needed where a ResourceFlavor has a topologyName. Elsewhere it lets `explain` say why pods find no node.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  # With `get` and `list` on jobs too, `explain` compares each with its Workload, and writes its fixes into them.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reprieve-kueue-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reprieve-kueue-reader}
subjects: [{kind: ServiceAccount, name: recorder, namespace: reprieve}]
---
# The manager's Configuration, version and feature gates. Without this role, give them as files or options.
# It finds them in any namespace. If they have other names, finding them needs `list` on all Deployments.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reprieve-configuration-reader}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [kueue-controller-manager]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reprieve-configuration-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reprieve-configuration-reader}
subjects: [{kind: ServiceAccount, name: recorder, namespace: reprieve}]
---
# For the extender. The scheduler does the deleting.
apiVersion: v1
kind: ServiceAccount
metadata: {name: extender, namespace: reprieve}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reprieve-extender}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reprieve-extender}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reprieve-extender}
subjects: [{kind: ServiceAccount, name: extender, namespace: reprieve}]
