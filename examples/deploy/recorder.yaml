# `reprieve record`, writing to a volume. Apply rbac.yaml first. See docs/audit.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: recording, namespace: reprieve}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 20Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: recorder, namespace: reprieve}
spec:
  replicas: 1
  strategy: {type: Recreate}  # A folder has one writer.
  selector: {matchLabels: {app: reprieve-recorder}}
  template:
    metadata: {labels: {app: reprieve-recorder}}
    spec:
      serviceAccountName: recorder
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532  # Makes the volume writable. Remove it on OpenShift, which assigns one.
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: record
          image: reprieve:0.1.0  # Your build of the Dockerfile.
          args: [record, /data/recording, --in-cluster]
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: recording}}]
