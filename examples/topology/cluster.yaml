# Four nodes of 8 GPUs. Each runs two batch jobs, and all but node-3 a 1-GPU job of high priority.
# lab/train needs a whole node. serving-3.yaml adds the fourth such job.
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
  nodeLabels: {example.com/rack: r1}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: lab}
spec:
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Never}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: h100
      resources:
      - {name: nvidia.com/gpu, nominalQuota: '32'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: lab}
spec: {clusterQueue: lab}
---
apiVersion: v1
kind: Node
metadata:
  name: node-1
  labels: {kubernetes.io/hostname: node-1, example.com/rack: r1}
spec: {}
status:
  allocatable: {nvidia.com/gpu: '8', pods: '110'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: node-2
  labels: {kubernetes.io/hostname: node-2, example.com/rack: r1}
spec: {}
status:
  allocatable: {nvidia.com/gpu: '8', pods: '110'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: node-3
  labels: {kubernetes.io/hostname: node-3, example.com/rack: r1}
spec: {}
status:
  allocatable: {nvidia.com/gpu: '8', pods: '110'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: node-4
  labels: {kubernetes.io/hostname: node-4, example.com/rack: r1}
spec: {}
status:
  allocatable: {nvidia.com/gpu: '8', pods: '110'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: serving-1, namespace: lab, uid: uid-lab-serving-1, creationTimestamp: '2025-12-31T21:00:00Z'}
spec:
  queueName: main
  priority: 1000
  podSets:
  - name: main
    count: 1
    template:
      spec:
        containers:
        - name: main
          resources:
            requests: {nvidia.com/gpu: '1'}
status:
  admission:
    clusterQueue: lab
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: '1'}
      topologyAssignment:
        levels: [kubernetes.io/hostname]
        slices:
        - domainCount: 1
          valuesPerLevel:
          - {universal: node-1}
          podCounts: {universal: 1}
  conditions:
  - {type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2025-12-31T21:00:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: batch-1a, namespace: lab, uid: uid-lab-batch-1a, creationTimestamp: '2026-01-01T10:50:00Z'}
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
    clusterQueue: lab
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
          - {universal: node-1}
          podCounts: {universal: 1}
  conditions:
  - {type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2026-01-01T10:50:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: batch-1b, namespace: lab, uid: uid-lab-batch-1b, creationTimestamp: '2026-01-01T11:30:00Z'}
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
            requests: {nvidia.com/gpu: '3'}
status:
  admission:
    clusterQueue: lab
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: '3'}
      topologyAssignment:
        levels: [kubernetes.io/hostname]
        slices:
        - domainCount: 1
          valuesPerLevel:
          - {universal: node-1}
          podCounts: {universal: 1}
  conditions:
  - {type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2026-01-01T11:30:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: serving-2, namespace: lab, uid: uid-lab-serving-2, creationTimestamp: '2025-12-31T21:00:00Z'}
spec:
  queueName: main
  priority: 1000
  podSets:
  - name: main
    count: 1
    template:
      spec:
        containers:
        - name: main
          resources:
            requests: {nvidia.com/gpu: '1'}
status:
  admission:
    clusterQueue: lab
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: '1'}
      topologyAssignment:
        levels: [kubernetes.io/hostname]
        slices:
        - domainCount: 1
          valuesPerLevel:
          - {universal: node-2}
          podCounts: {universal: 1}
  conditions:
  - {type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2025-12-31T21:00:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: batch-2a, namespace: lab, uid: uid-lab-batch-2a, creationTimestamp: '2026-01-01T10:40:00Z'}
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
    clusterQueue: lab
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
          - {universal: node-2}
          podCounts: {universal: 1}
  conditions:
  - {type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2026-01-01T10:40:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: batch-2b, namespace: lab, uid: uid-lab-batch-2b, creationTimestamp: '2026-01-01T11:20:00Z'}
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
            requests: {nvidia.com/gpu: '3'}
status:
  admission:
    clusterQueue: lab
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: '3'}
      topologyAssignment:
        levels: [kubernetes.io/hostname]
        slices:
        - domainCount: 1
          valuesPerLevel:
          - {universal: node-2}
          podCounts: {universal: 1}
  conditions:
  - {type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2026-01-01T11:20:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: batch-3a, namespace: lab, uid: uid-lab-batch-3a, creationTimestamp: '2026-01-01T10:30:00Z'}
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
    clusterQueue: lab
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
          - {universal: node-3}
          podCounts: {universal: 1}
  conditions:
  - {type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2026-01-01T10:30:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: batch-3b, namespace: lab, uid: uid-lab-batch-3b, creationTimestamp: '2026-01-01T11:10:00Z'}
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
            requests: {nvidia.com/gpu: '3'}
status:
  admission:
    clusterQueue: lab
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: '3'}
      topologyAssignment:
        levels: [kubernetes.io/hostname]
        slices:
        - domainCount: 1
          valuesPerLevel:
          - {universal: node-3}
          podCounts: {universal: 1}
  conditions:
  - {type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2026-01-01T11:10:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: serving-4, namespace: lab, uid: uid-lab-serving-4, creationTimestamp: '2025-12-31T21:00:00Z'}
spec:
  queueName: main
  priority: 1000
  podSets:
  - name: main
    count: 1
    template:
      spec:
        containers:
        - name: main
          resources:
            requests: {nvidia.com/gpu: '1'}
status:
  admission:
    clusterQueue: lab
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: '1'}
      topologyAssignment:
        levels: [kubernetes.io/hostname]
        slices:
        - domainCount: 1
          valuesPerLevel:
          - {universal: node-4}
          podCounts: {universal: 1}
  conditions:
  - {type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2025-12-31T21:00:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: batch-4a, namespace: lab, uid: uid-lab-batch-4a, creationTimestamp: '2026-01-01T10:20:00Z'}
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
    clusterQueue: lab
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
          - {universal: node-4}
          podCounts: {universal: 1}
  conditions:
  - {type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2026-01-01T10:20:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: batch-4b, namespace: lab, uid: uid-lab-batch-4b, creationTimestamp: '2026-01-01T11:00:00Z'}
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
            requests: {nvidia.com/gpu: '3'}
status:
  admission:
    clusterQueue: lab
    podSetAssignments:
    - name: main
      count: 1
      flavors: {nvidia.com/gpu: h100}
      resourceUsage: {nvidia.com/gpu: '3'}
      topologyAssignment:
        levels: [kubernetes.io/hostname]
        slices:
        - domainCount: 1
          valuesPerLevel:
          - {universal: node-4}
          podCounts: {universal: 1}
  conditions:
  - {type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2026-01-01T11:00:00Z'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: train, namespace: lab, uid: uid-lab-train, creationTimestamp: '2026-01-01T12:00:00Z'}
spec:
  queueName: main
  priority: 100
  podSets:
  - name: main
    count: 1
    template:
      spec:
        containers:
        - name: main
          resources:
            requests: {nvidia.com/gpu: '8'}
    topologyRequest: {required: kubernetes.io/hostname}
