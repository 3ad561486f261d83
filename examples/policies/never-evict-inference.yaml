apiVersion: reprieve.dev/v1
kind: PreemptionPolicy
metadata:
  name: inference
spec:
  protections:
    - doNotEvict:
        matchLabels: {tier: serving}
      withinNominal: true
