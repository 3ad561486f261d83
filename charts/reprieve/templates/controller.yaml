{{- $acts := eq .Values.mode "act" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reprieve
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: {{ if $acts }}{{ .Values.replicas }}{{ else }}{{ min 1 .Values.replicas }}{{ end }}
  selector:
    matchLabels: {{- include "reprieve.labels" "controller" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "reprieve.labels" "controller" | nindent 8 }}
    spec:
      serviceAccountName: reprieve
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- include "reprieve.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: 15
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "reprieve.labels" "controller" | nindent 14 }}
      containers:
        - name: control
          {{- include "reprieve.container" . | nindent 10 }}
          args:
            - control
            - --in-cluster
            - --mode={{ .Values.mode }}
            - --host=0.0.0.0
            - --port=8080
            {{- with .Values.objective }}
            - {{ print "--objective=" . | quote }}
            {{- end }}
            {{- range .Values.cohorts }}
            - {{ print "--cohort=" . | quote }}
            {{- end }}
            {{- with .Values.selector }}
            - {{ print "--selector=" . | quote }}
            {{- end }}
            {{- range .Values.protections }}
            - {{ print "--protect=" . | quote }}
            {{- end }}
            {{- if .Values.patience }}
            - --patience
            {{- end }}
            {{- with .Values.rescue }}
            - {{ print "--rescue=" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports: [{name: metrics, containerPort: 8080}]
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 4}
          resources: {{ toJson .Values.resources }}
