{{- if .Values.recorder.enabled -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: reprieve-recorder
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reprieve-recorder}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reprieve-read}
subjects: [{kind: ServiceAccount, name: reprieve-recorder, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: reprieve-recording
  namespace: {{ .Release.Namespace | quote }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ .Values.recorder.storage | quote }}}}
  {{- with .Values.recorder.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reprieve-recorder
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: 1
  strategy: {type: Recreate}  # A folder has one writer.
  selector:
    matchLabels: {{- include "reprieve.labels" "recorder" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "reprieve.labels" "recorder" | nindent 8 }}
    spec:
      serviceAccountName: reprieve-recorder
      {{- $context := deepCopy (.Values.podSecurityContext | default dict) }}
      {{- if and .Values.recorder.fsGroup (not (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
      {{- $context = merge $context (dict "fsGroup" (int64 .Values.recorder.fsGroup)) }}
      {{- end }}
      securityContext: {{ toJson $context }}
      {{- include "reprieve.pod" . | nindent 6 }}
      containers:
        - name: record
          {{- include "reprieve.container" . | nindent 10 }}
          args: [record, /data/recording, --in-cluster, "--keep-days={{ .Values.recorder.keepDays }}"]
          resources: {{ toJson .Values.recorder.resources }}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: reprieve-recording}}]
{{- end }}
