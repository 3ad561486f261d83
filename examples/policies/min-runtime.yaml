apiVersion: reprieve.dev/v1
kind: PreemptionPolicy
metadata:
  name: vision-two-hours
spec:
  clusterQueues: [vision]
  protections:
    - minRuntime: 2h
