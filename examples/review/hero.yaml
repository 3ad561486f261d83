# A hero job borrows all the GPUs by a rule, and the lender reclaims them: `reprieve review` shows the loop.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
featureGates: {ConfigurablePreemptions: true}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: h100}
---
apiVersion: kueue.x-k8s.io/v1alpha1
kind: PreemptionConfig
metadata: {name: hero}
spec:
  rules:
    - name: lower-priority
      activationPolicy: {trigger: Always}
      candidateSelectors:
        - scope: WithinCohortTree
          priority: {mode: Boosted, comparison: LessThan}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: hero
  annotations: {kueue.x-k8s.io/preemption-config-name: hero}
spec:
  cohortName: lab
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: h100
          resources: [{name: nvidia.com/gpu, nominalQuota: 8}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: research}
spec:
  cohortName: lab
  namespaceSelector: {}
  preemption: {reclaimWithinCohort: Any}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: h100
          resources: [{name: nvidia.com/gpu, nominalQuota: 8}]
