{{- /* Their definition is in crds/, because Helm must install it before it can check these. */ -}}
{{- range $name, $spec := .Values.policies }}
{{- if kindIs "map" $spec }}
---
apiVersion: reprieve.dev/v1
kind: PreemptionPolicy
metadata:
  name: {{ quote $name }}
spec: {{ toJson $spec }}
{{- end }}
{{- end }}
