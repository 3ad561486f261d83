"""The HTTP service and the kube-scheduler extender."""
