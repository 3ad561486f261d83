"""This package holds the cluster as Kueue's scheduler cache does: cohort trees, quota in use, and nodes."""
