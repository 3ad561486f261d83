# Two racks of two nodes. Half of each node is free, and nobody borrows. speech/pretrain needs a whole rack.
{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: site}
spec:
  levels:
  - {nodeLabel: example.com/rack}
  - {nodeLabel: kubernetes.io/hostname}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: h100}
spec:
  topologyName: site
  nodeLabels: {pool: gpu}
---
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {kubernetes.io/hostname: n1, example.com/rack: r1, pool: gpu}
spec: {}
status:
  allocatable: {nvidia.com/gpu: '8', pods: '110'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: n2
  labels: {kubernetes.io/hostname: n2, example.com/rack: r1, pool: gpu}
spec: {}
status:
  allocatable: {nvidia.com/gpu: '8', pods: '110'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: n3
  labels: {kubernetes.io/hostname: n3, example.com/rack: r2, pool: gpu}
spec: {}
status:
  allocatable: {nvidia.com/gpu: '8', pods: '110'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: n4
  labels: {kubernetes.io/hostname: n4, example.com/rack: r2, pool: gpu}
spec: {}
status:
  allocatable: {nvidia.com/gpu: '8', pods: '110'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: speech}
spec:
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: h100
      resources:
      - {name: nvidia.com/gpu, nominalQuota: '16'}
  cohortName: lab
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: speech}
spec: {clusterQueue: speech}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: vision}
spec:
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: h100
      resources:
      - {name: nvidia.com/gpu, nominalQuota: '16'}
  cohortName: lab
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: vision}
spec: {clusterQueue: vision}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: sweep-1, namespace: vision, uid: uid-vision-sweep-1, creationTimestamp: '2026-01-01T11:30:00Z'}
spec:
  queueName: main
  priority: 0
  podSets:
  - name: main
    count: 1
    template:
      spec:
        containers:
        - name: main
          resources:
            requests: {nvidia.com/gpu: '4'}
status:
  admission:
    clusterQueue: vision
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: '4'}
      topologyAssignment:
        levels: [kubernetes.io/hostname]
        slices:
        - domainCount: 1
          valuesPerLevel:
          - {universal: n1}
          podCounts: {universal: 1}
  conditions:
  - {message: '', type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2026-01-01T11:30:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: sweep-2, namespace: vision, uid: uid-vision-sweep-2, creationTimestamp: '2026-01-01T11:00:00Z'}
spec:
  queueName: main
  priority: 0
  podSets:
  - name: main
    count: 1
    template:
      spec:
        containers:
        - name: main
          resources:
            requests: {nvidia.com/gpu: '4'}
status:
  admission:
    clusterQueue: vision
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: '4'}
      topologyAssignment:
        levels: [kubernetes.io/hostname]
        slices:
        - domainCount: 1
          valuesPerLevel:
          - {universal: n2}
          podCounts: {universal: 1}
  conditions:
  - {message: '', type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2026-01-01T11:00:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: finetune, namespace: vision, uid: uid-vision-finetune, creationTimestamp: '2026-01-01T10:30:00Z'}
spec:
  queueName: main
  priority: 0
  podSets:
  - name: main
    count: 1
    template:
      spec:
        containers:
        - name: main
          resources:
            requests: {nvidia.com/gpu: '4'}
status:
  admission:
    clusterQueue: vision
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: '4'}
      topologyAssignment:
        levels: [kubernetes.io/hostname]
        slices:
        - domainCount: 1
          valuesPerLevel:
          - {universal: n3}
          podCounts: {universal: 1}
  conditions:
  - {message: '', type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2026-01-01T10:30:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: eval, namespace: vision, uid: uid-vision-eval, creationTimestamp: '2026-01-01T10:00:00Z'}
spec:
  queueName: main
  priority: 0
  podSets:
  - name: main
    count: 1
    template:
      spec:
        containers:
        - name: main
          resources:
            requests: {nvidia.com/gpu: '4'}
status:
  admission:
    clusterQueue: vision
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: '4'}
      topologyAssignment:
        levels: [kubernetes.io/hostname]
        slices:
        - domainCount: 1
          valuesPerLevel:
          - {universal: n4}
          podCounts: {universal: 1}
  conditions:
  - {message: '', type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2026-01-01T10:00:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: pretrain, namespace: speech, uid: uid-speech-pretrain, creationTimestamp: '2026-01-01T12:00:00Z'}
spec:
  queueName: main
  priority: 100
  podSets:
  - name: main
    count: 2
    template:
      spec:
        containers:
        - name: main
          resources:
            requests: {nvidia.com/gpu: '8'}
    topologyRequest: {required: example.com/rack}
