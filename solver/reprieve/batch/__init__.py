"""Several pending workloads at once: admitting them together, and who gets to freed room first."""
