# shadow only records what we would do, with no right to write. act evicts.
mode: shadow

image:
  # Your build of examples/deploy/Dockerfile.
  repository: reprieve
  tag: ""  # The chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Cover only the queues under these cohorts, or the ClusterQueues with these labels. By default all.
cohorts: []
selector: ""

# PreemptionPolicies, as name: spec. A change to them restarts nothing. See docs/policies.md.
#   policies:
#     research:
#       clusterQueues: [vision, speech]
#       protections: [{minRuntime: 2h}]
policies: {}

# The next four are flags, which count as a policy for every queue.
# By default the objective is a policy's, or else careful. One set here beats a policy that names no queues.
objective: ""
# Such as min-runtime=10m. Each is hard, unless it begins with soft:, as in soft:min-runtime=10m.
protections: []
# Wait before evicting, in proportion to the harm. Shadow mode logs whom it would hold.
patience: false
# Start the jobs that Kueue finds no way to start: Evict, or Move. See docs/rescue.md.
rescue: ""
# Any other option of `reprieve control`.
extraArgs: []

# When acting. One shadow runs, since each would count every preemption.
replicas: 2
# Enough for 10,000 Workloads. There is no CPU limit, because throttling would delay answers.
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 1Gi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# It names no user or group: the image has a numeric user, and OpenShift assigns its own.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}

# With manageJobsWithoutQueueName, Kueue gates the pods of every namespace that its managedJobsNamespaceSelector
# matches, and no label on a pod exempts it. Install into Kueue's own namespace, or leave ours out of that selector.
# Helm reads kueue-manager-config in this namespace, and refuses to install pods that would be gated. "" skips
# the check, and so does `helm template`.
kueueNamespace: kueue-system

# `reprieve record`, writing the history that `audit` and `simulate` read to a volume.
recorder:
  enabled: false
  keepDays: 30
  storage: 20Gi
  storageClassName: ""
  # Makes the volume writable. It is left out on OpenShift, which assigns one. Set it to null if you render the
  # chart for OpenShift without a connection to the cluster.
  fsGroup: 65532
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

monitoring:
  # A PodMonitor and the rules of files/alerts.yaml. These need the Prometheus Operator.
  prometheus: false
  # files/dashboard.json, in a ConfigMap that Grafana's sidecar picks up.
  dashboard: false
  labels: {}
