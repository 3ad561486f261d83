"""When Workloads start: `lengths` reads what jobs state, `ends` dates it, and `timeline` runs the cycles."""
