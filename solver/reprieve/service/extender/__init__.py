"""A preemption extender for kube-scheduler: the fewest victims, or else the scheduler's own."""
