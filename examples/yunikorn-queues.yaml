# Lowers the max of root.research. Lay it over the dump to see what that would evict:
#   reprieve solve examples/yunikorn-dump.json examples/yunikorn-queues.yaml --enforce-quota root.research
partitions:
  - name: default
    preemption:
      quotapreemptionenabled: true
    queues:
      - name: root
        queues:
          - name: serving
            resources:
              guaranteed: {nvidia.com/gpu: 8}
          - name: research
            properties:
              quota.preemption.delay: 10m
            resources:
              max: {nvidia.com/gpu: 7}
            queues:
              - name: sweeps
              - name: training
