"""This package is `reprieve serve`: the HTTP service and the kube-scheduler extender."""
