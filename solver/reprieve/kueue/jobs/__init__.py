"""The Workloads that Kueue would make of job manifests. It follows Kueue's `pkg/controller/jobs`."""
