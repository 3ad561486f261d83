"""The changes that would start a Workload, and the search that tries each out before it is offered."""
