# A full queue of 16 GPUs at noon. Most jobs say how long they run, one has a time limit, and three wait.
{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: h100}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: lab}
spec:
  namespaceSelector: {}
  queueingStrategy: StrictFIFO
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors: [{name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: lab}
spec: {clusterQueue: lab}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: pretrain
  namespace: lab
  creationTimestamp: 2026-10-01T06:00:00Z
  annotations: {reprieve/expected-runtime: 12h}
spec:
  queueName: main
  podSets:
  - {name: main, template: {spec: {containers: [{name: main, resources: {requests: {nvidia.com/gpu: 8}}}]}}}
status:
  admission:
    clusterQueue: lab
    podSetAssignments: [{name: main, flavors: {nvidia.com/gpu: h100}, resourceUsage: {nvidia.com/gpu: 8}}]
  conditions:
  - {type: QuotaReserved, status: 'True', lastTransitionTime: 2026-10-01T06:00:00Z}
  - {type: Admitted, status: 'True', lastTransitionTime: 2026-10-01T06:00:00Z}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: sweep
  namespace: lab
  creationTimestamp: 2026-10-01T10:20:00Z
  annotations: {reprieve/expected-runtime: 4h}
spec:
  queueName: main
  podSets:
  - {name: main, template: {spec: {containers: [{name: main, resources: {requests: {nvidia.com/gpu: 4}}}]}}}
status:
  admission:
    clusterQueue: lab
    podSetAssignments: [{name: main, flavors: {nvidia.com/gpu: h100}, resourceUsage: {nvidia.com/gpu: 4}}]
  conditions:
  - {type: QuotaReserved, status: 'True', lastTransitionTime: 2026-10-01T10:20:00Z}
  - {type: Admitted, status: 'True', lastTransitionTime: 2026-10-01T10:20:00Z}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: notebook
  namespace: lab
  creationTimestamp: 2026-10-01T09:00:00Z
spec:
  queueName: main
  maximumExecutionTimeSeconds: 14400
  podSets:
  - {name: main, template: {spec: {containers: [{name: main, resources: {requests: {nvidia.com/gpu: 4}}}]}}}
status:
  admission:
    clusterQueue: lab
    podSetAssignments: [{name: main, flavors: {nvidia.com/gpu: h100}, resourceUsage: {nvidia.com/gpu: 4}}]
  conditions:
  - {type: QuotaReserved, status: 'True', lastTransitionTime: 2026-10-01T09:00:00Z}
  - {type: Admitted, status: 'True', lastTransitionTime: 2026-10-01T09:00:00Z}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: finetune
  namespace: lab
  creationTimestamp: 2026-10-01T11:30:00Z
  annotations: {reprieve/expected-runtime: 2h}
spec:
  queueName: main
  podSets:
  - {name: main, template: {spec: {containers: [{name: main, resources: {requests: {nvidia.com/gpu: 8}}}]}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: distil
  namespace: lab
  creationTimestamp: 2026-10-01T11:45:00Z
spec:
  queueName: main
  podSets:
  - {name: main, template: {spec: {containers: [{name: main, resources: {requests: {nvidia.com/gpu: 16}}}]}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: evaluate
  namespace: lab
  creationTimestamp: 2026-10-01T12:00:00Z
spec:
  queueName: main
  podSets:
  - {name: main, template: {spec: {containers: [{name: main, resources: {requests: {nvidia.com/gpu: 2}}}]}}}
