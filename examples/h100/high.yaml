apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: high
  labels:
    kueue.x-k8s.io/queue-name: asr
    kueue.x-k8s.io/priority-class: high
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          containers:
            - name: pytorch
              resources:
                limits: {nvidia.com/gpu: 8}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: pytorch
              resources:
                limits: {nvidia.com/gpu: 8}
