"""This package is a preemption extender for kube-scheduler, which takes fewer victims where it can."""
