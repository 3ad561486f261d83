# `reprieve serve`, with the extender in shadow mode. Apply rbac.yaml first, and create two Secrets:
#   kubectl -n reprieve create secret tls reprieve-tls --cert tls.crt --key tls.key
#   kubectl -n reprieve create secret generic reprieve-token --from-literal token="$(openssl rand -hex 24)"
# For /v1 alone, drop serviceAccountName, --in-cluster and --extender. See docs/plugins.md.
apiVersion: apps/v1
kind: Deployment
metadata: {name: reprieve-server, namespace: reprieve}
spec:
  replicas: 1  # The extender remembers its last answers.
  selector: {matchLabels: {app: reprieve}}
  template:
    metadata: {labels: {app: reprieve}}
    spec:
      serviceAccountName: extender
      terminationGracePeriodSeconds: 180  # The longest upload, wait and work of one request.
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: serve
          image: reprieve:0.1.0  # Your build of the Dockerfile.
          args:
            - serve
            - --host=0.0.0.0
            - --port=8443
            - --workers=2
            - --tls-cert=/etc/reprieve/tls/tls.crt
            - --tls-key=/etc/reprieve/tls/tls.key
            - --token-file=/etc/reprieve/token/token
            - --in-cluster
            - --extender=shadow
          ports: [{name: https, containerPort: 8443}]
          readinessProbe: {httpGet: {path: /healthz, port: https, scheme: HTTPS}}
          livenessProbe: {httpGet: {path: /healthz, port: https, scheme: HTTPS}, initialDelaySeconds: 30}
          resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 4Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/reprieve/tls, readOnly: true}
            - {name: token, mountPath: /etc/reprieve/token, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: reprieve-tls}}
        - {name: token, secret: {secretName: reprieve-token}}
---
apiVersion: v1
kind: Service
metadata: {name: reprieve, namespace: reprieve}
spec:
  selector: {app: reprieve}
  ports: [{name: https, port: 443, targetPort: https}]
