# With this job, every node has one that lab/train may not evict.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: serving-3, namespace: lab, uid: uid-lab-serving-3, creationTimestamp: '2025-12-31T21:00:00Z'}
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
          - {universal: node-3}
          podCounts: {universal: 1}
  conditions:
  - {type: QuotaReserved, status: 'True', reason: QuotaReserved, lastTransitionTime: '2025-12-31T21:00:00Z'}
