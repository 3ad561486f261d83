# For kube-apiserver's --audit-policy-file. The first rule that matches wins, so in a policy of
# your own, put these before any broader ones.
apiVersion: audit.k8s.io/v1
kind: Policy
omitManagedFields: true
omitStages: [RequestReceived]
rules:
  - level: RequestResponse
    verbs: [create, update, patch, delete, deletecollection]
    resources:
      - group: kueue.x-k8s.io
      - group: reprieve.dev
        resources: [preemptionpolicies]
      # These change what a Workload is charged, and which queues take it.
      - group: ""
        resources: [limitranges, namespaces]
      - group: node.k8s.io
        resources: [runtimeclasses]
      - group: resource.k8s.io
        resources: [deviceclasses, resourceclaimtemplates]
      # Only for topology-aware scheduling. It makes the log much larger.
      # - group: ""
      #   resources: [nodes, nodes/status, pods, pods/status]
