# 24 GPUs, all busy. vision has borrowed 8 of speech's 16, and speech/finetune wants them back.
# vision/pretrain saved a checkpoint ten minutes ago, and says so in an annotation.
apiVersion: v1
items:
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata:
    name: h100
  spec: {}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata:
    name: speech
  spec:
    cohortName: lab
    namespaceSelector: {}
    preemption:
      reclaimWithinCohort: Any
      withinClusterQueue: LowerPriority
    resourceGroups:
    - coveredResources:
      - nvidia.com/gpu
      flavors:
      - name: h100
        resources:
        - name: nvidia.com/gpu
          nominalQuota: '16'
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata:
    name: vision
  spec:
    cohortName: lab
    namespaceSelector: {}
    preemption:
      reclaimWithinCohort: Any
      withinClusterQueue: LowerPriority
    resourceGroups:
    - coveredResources:
      - nvidia.com/gpu
      flavors:
      - name: h100
        resources:
        - name: nvidia.com/gpu
          nominalQuota: '8'
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: LocalQueue
  metadata:
    name: main
    namespace: speech
  spec:
    clusterQueue: speech
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: LocalQueue
  metadata:
    name: main
    namespace: vision
  spec:
    clusterQueue: vision
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-03-02T06:00:00Z'
    name: serve
    namespace: speech
    uid: cd613e30-d8f1-4adf-91b7-584a2265b1f5
  spec:
    podSets:
    - count: 2
      name: main
      template:
        spec:
          containers:
          - image: trainer
            name: main
            resources:
              limits:
                nvidia.com/gpu: '4'
    priority: 1000
    queueName: main
  status:
    admission:
      clusterQueue: speech
      podSetAssignments:
      - count: 2
        flavors:
          nvidia.com/gpu: h100
        name: main
        resourceUsage:
          nvidia.com/gpu: '8'
    conditions:
    - lastTransitionTime: '2026-03-02T06:00:00Z'
      reason: QuotaReserved
      status: 'True'
      type: QuotaReserved
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    annotations:
      reprieve/last-checkpoint: '2026-03-02T11:50:00Z'
    creationTimestamp: '2026-03-02T07:00:00Z'
    name: pretrain
    namespace: vision
    uid: 1e2feb89-414c-443c-9027-c4d1c386bbc4
  spec:
    podSets:
    - count: 2
      name: main
      template:
        spec:
          containers:
          - image: trainer
            name: main
            resources:
              limits:
                nvidia.com/gpu: '4'
    priority: 100
    queueName: main
  status:
    admission:
      clusterQueue: vision
      podSetAssignments:
      - count: 2
        flavors:
          nvidia.com/gpu: h100
        name: main
        resourceUsage:
          nvidia.com/gpu: '8'
    conditions:
    - lastTransitionTime: '2026-03-02T07:00:00Z'
      reason: QuotaReserved
      status: 'True'
      type: QuotaReserved
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-03-02T08:10:00Z'
    name: sweep-1
    namespace: vision
    uid: 78e51061-7311-48a3-82ce-6f447ed4d57b
  spec:
    podSets:
    - count: 1
      name: main
      template:
        spec:
          containers:
          - image: trainer
            name: main
            resources:
              limits:
                nvidia.com/gpu: '2'
    priority: 100
    queueName: main
  status:
    admission:
      clusterQueue: vision
      podSetAssignments:
      - count: 1
        flavors:
          nvidia.com/gpu: h100
        name: main
        resourceUsage:
          nvidia.com/gpu: '2'
    conditions:
    - lastTransitionTime: '2026-03-02T08:10:00Z'
      reason: QuotaReserved
      status: 'True'
      type: QuotaReserved
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-03-02T08:40:00Z'
    name: sweep-2
    namespace: vision
    uid: 35bf992d-c9e9-4616-a12e-7696a6cecc1b
  spec:
    podSets:
    - count: 1
      name: main
      template:
        spec:
          containers:
          - image: trainer
            name: main
            resources:
              limits:
                nvidia.com/gpu: '2'
    priority: 100
    queueName: main
  status:
    admission:
      clusterQueue: vision
      podSetAssignments:
      - count: 1
        flavors:
          nvidia.com/gpu: h100
        name: main
        resourceUsage:
          nvidia.com/gpu: '2'
    conditions:
    - lastTransitionTime: '2026-03-02T08:40:00Z'
      reason: QuotaReserved
      status: 'True'
      type: QuotaReserved
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-03-02T09:15:00Z'
    name: ablation
    namespace: vision
    uid: e4b06ce6-0741-47a8-bce4-2c8218072e8c
  spec:
    podSets:
    - count: 1
      name: main
      template:
        spec:
          containers:
          - image: trainer
            name: main
            resources:
              limits:
                nvidia.com/gpu: '2'
    priority: 100
    queueName: main
  status:
    admission:
      clusterQueue: vision
      podSetAssignments:
      - count: 1
        flavors:
          nvidia.com/gpu: h100
        name: main
        resourceUsage:
          nvidia.com/gpu: '2'
    conditions:
    - lastTransitionTime: '2026-03-02T09:15:00Z'
      reason: QuotaReserved
      status: 'True'
      type: QuotaReserved
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-03-02T10:30:00Z'
    name: eval
    namespace: vision
    uid: 9b810e76-6ec9-4286-a3ca-828dd5f4b3b2
  spec:
    podSets:
    - count: 1
      name: main
      template:
        spec:
          containers:
          - image: trainer
            name: main
            resources:
              limits:
                nvidia.com/gpu: '1'
    priority: 100
    queueName: main
  status:
    admission:
      clusterQueue: vision
      podSetAssignments:
      - count: 1
        flavors:
          nvidia.com/gpu: h100
        name: main
        resourceUsage:
          nvidia.com/gpu: '1'
    conditions:
    - lastTransitionTime: '2026-03-02T10:30:00Z'
      reason: QuotaReserved
      status: 'True'
      type: QuotaReserved
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-03-02T11:05:00Z'
    name: notebook
    namespace: vision
    uid: b2221a58-008a-45a6-8464-7159c324c985
  spec:
    podSets:
    - count: 1
      name: main
      template:
        spec:
          containers:
          - image: trainer
            name: main
            resources:
              limits:
                nvidia.com/gpu: '1'
    priority: 100
    queueName: main
  status:
    admission:
      clusterQueue: vision
      podSetAssignments:
      - count: 1
        flavors:
          nvidia.com/gpu: h100
        name: main
        resourceUsage:
          nvidia.com/gpu: '1'
    conditions:
    - lastTransitionTime: '2026-03-02T11:05:00Z'
      reason: QuotaReserved
      status: 'True'
      type: QuotaReserved
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-03-02T12:00:00Z'
    name: finetune
    namespace: speech
    uid: cd447e35-b8b6-48fe-842e-3d437204e52d
  spec:
    podSets:
    - count: 1
      name: main
      template:
        spec:
          containers:
          - image: trainer
            name: main
            resources:
              limits:
                nvidia.com/gpu: '8'
    priority: 500
    queueName: main
kind: List
