# For `kube-scheduler --config`; this is no API object.
# Also pass --feature-gates=SchedulerAsyncPreemption=false. docs/plugins.md says why.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
profiles:
  - schedulerName: default-scheduler
    pluginConfig:
      - name: DefaultPreemption
        args: {minCandidateNodesPercentage: 100}  # The extender chooses among the nodes on offer.
extenders:
  # A scheduler on the host's network may not resolve this name. Then give the Service's address.
  - urlPrefix: https://scheduler:TOKEN@reprieve.reprieve.svc/extender
    preemptVerb: preempt
    ignorable: true  # Otherwise nothing is preempted while the extender is down.
    nodeCacheCapable: true  # Send UIDs, not whole pods.
    httpTimeout: 3s  # Keep this above --extender-time-limit.
    enableHTTPS: true
    tlsConfig: {caFile: /etc/kubernetes/pki/reprieve-ca.crt, serverName: reprieve.reprieve.svc}
