# Generated from the model in reprieve_models/preemption_policies.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: preemptionpolicies.reprieve.dev
spec:
  group: reprieve.dev
  scope: Cluster
  names:
    kind: PreemptionPolicy
    plural: preemptionpolicies
    singular: preemptionpolicy
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: In force
      type: string
      jsonPath: .status.conditions[?(@.type=="InForce")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="InForce")].reason
    - name: Queues
      type: string
      jsonPath: .status.clusterQueues
    schema:
      openAPIV3Schema:
        type: object
        description: reprieve's rules for a set of ClusterQueues, such as protections and patience.
        required:
        - spec
        properties:
          spec:
            description: The rules, and the ClusterQueues that they cover. If it names no queues, it covers all.
            properties:
              clusterQueues:
                items:
                  minLength: 1
                  type: string
                maxItems: 5000
                minItems: 1
                type: array
                description: Covers these ClusterQueues.
              cohorts:
                items:
                  minLength: 1
                  type: string
                maxItems: 5000
                minItems: 1
                type: array
                description: Covers the ClusterQueues at any depth under these cohorts.
              clusterQueueSelector:
                description: Covers the ClusterQueues with these labels.
                properties:
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                  matchExpressions:
                    items:
                      description: One condition on a label.
                      properties:
                        key:
                          minLength: 1
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                type: object
              protections:
                description: Limits on evicting what runs in these queues. Of the soft ones, the last gives way
                  first.
                items:
                  description: One limit on which of the jobs that run in these queues may be evicted.
                  properties:
                    doNotEvict:
                      description: Spares the jobs whose Workload or pods have these labels.
                      properties:
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                        matchExpressions:
                          items:
                            description: One condition on a label.
                            properties:
                              key:
                                minLength: 1
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                      type: object
                    minRuntime:
                      pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(m|s|ms)){1,4})$
                      type: string
                      description: Spares a job until it has held its quota for this long.
                    maxEvictions:
                      minimum: 0
                      type: integer
                      description: Spares a job that has been preempted this many times.
                      maximum: 2147483647
                    queueBudget:
                      minimum: 0
                      type: integer
                      description: Lets one preemptor evict at most this many jobs of each queue.
                      maximum: 2147483647
                    soft:
                      description: Gives way where no plan keeps it. Otherwise the preemptor waits.
                      type: boolean
                    withinNominal:
                      description: Covers only the jobs that run within their queue's nominal quota.
                      type: boolean
                  type: object
                  x-kubernetes-validations:
                  - rule: '(has(self.doNotEvict) ? 1 : 0) + (has(self.minRuntime) ? 1 : 0) + (has(self.maxEvictions)
                      ? 1 : 0) + (has(self.queueBudget) ? 1 : 0) == 1'
                    message: give exactly one of doNotEvict, minRuntime, maxEvictions, queueBudget
                maxItems: 64
                type: array
              objective:
                minLength: 1
                type: string
                description: What to minimise for the preemptors of these queues, as for `solve`.
              patience:
                description: How long the preemptors of these queues wait before they evict. An empty section takes
                  the defaults.
                properties:
                  maxHold:
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(m|s|ms)){1,4})$
                    type: string
                    description: The longest hold. By default 8h.
                  topMaxHold:
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(m|s|ms)){1,4})$
                    type: string
                    description: The longest hold of the top priority. By default 30m.
                  classMaxHold:
                    additionalProperties:
                      pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(m|s|ms)){1,4})$
                      type: string
                    type: object
                    description: The longest hold, by WorkloadPriorityClass.
                  waitPerGpuHour:
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(m|s|ms)){1,4})$
                    type: string
                    description: What one GPU waits per GPU-hour of harm. By default 20m.
                  evictionCost:
                    type: number
                    description: The GPU-hours of harm in an eviction itself. By default 1.
                  urgency:
                    type: number
                    description: How many times less an urgent job waits. By default 10.
                  topPriority:
                    minimum: -2147483648
                    type: integer
                    description: The least priority that counts as the top.
                    maximum: 2147483647
                  holdStrictFIFO:
                    type: boolean
                    description: Holds in StrictFIFO queues too.
                type: object
              checkpoints:
                description: What an eviction costs a job of these queues, unless an annotation says otherwise.
                properties:
                  interval:
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(m|s|ms)){1,4})$
                    type: string
                    description: The work between two checkpoints.
                  restartCost:
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(m|s|ms)){1,4})$
                    type: string
                    description: How long a job takes to resume.
                type: object
              tenantAnnotations:
                description: Bounds on reprieve's annotations, where a tenant has put them on a job or a LocalQueue.
                properties:
                  ignore:
                    items:
                      enum:
                      - max-hold
                      - restart-cost
                      - checkpoint-interval
                      - last-checkpoint
                      type: string
                    type: array
                    description: The annotations that have no effect, each named without `reprieve/`.
                  shortestMaxHold:
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(m|s|ms)){1,4})$
                    type: string
                    description: A shorter `reprieve/max-hold` counts as this.
                  longestRestartCost:
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(m|s|ms)){1,4})$
                    type: string
                    description: A longer `reprieve/restart-cost` counts as this.
                  longestCheckpointInterval:
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(m|s|ms)){1,4})$
                    type: string
                    description: A longer `reprieve/checkpoint-interval` counts as this.
                type: object
              rescue:
                enum:
                - Never
                - Evict
                - Move
                type: string
                description: 'What to do for a job that Kueue finds no way to start: nothing, which is the default;
                  evict as its queue''s preemption policy allows; or that, and failing that move running jobs to
                  other nodes.'
              rescueLimits:
                description: Limits on the rescue of a job of these queues.
                properties:
                  maxLostWork:
                    maximum: 1000000000000.0
                    minimum: 0
                    type: number
                    description: The most GPU-hours that one rescue may lose.
                  moveFrom:
                    items:
                      minLength: 1
                      type: string
                    maxItems: 5000
                    minItems: 1
                    type: array
                    description: Moves only jobs of these ClusterQueues. By default, those of any.
                  moveHigherPriority:
                    type: boolean
                    description: Also moves jobs of a higher priority than the rescued one.
                  minMoveInterval:
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(m|s|ms)){1,4})$
                    type: string
                    description: How long a moved job runs before its next move. By default 1h.
                type: object
            type: object
            x-kubernetes-validations:
            - rule: '(has(self.clusterQueues) ? 1 : 0) + (has(self.cohorts) ? 1 : 0) + (has(self.clusterQueueSelector)
                ? 1 : 0) <= 1'
              message: give at most one of clusterQueues, cohorts, clusterQueueSelector
          status:
            description: What the acting controller makes of this policy.
            properties:
              conditions:
                items:
                  description: 'The condition InForce: whether the controller acts on this policy.'
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                    observedGeneration:
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  - observedGeneration
                  type: object
                type: array
              clusterQueues:
                description: The ClusterQueues in which it is in force.
                items:
                  type: string
                type: array
              problems:
                description: What is wrong with it. The rest of it holds all the same.
                items:
                  type: string
                type: array
              observedGeneration:
                type: integer
            type: object
