apiVersion: reprieve.dev/v1
kind: PreemptionPolicy
metadata:
  name: patience
spec:
  objective: balanced
  patience:
    maxHold: 2h
    topMaxHold: 10m
  tenantAnnotations:
    shortestMaxHold: 10m
    longestRestartCost: 15m
