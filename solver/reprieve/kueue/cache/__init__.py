"""The cluster as Kueue's scheduler cache holds it: cohort trees, quota in use, and nodes."""
