"""What Kueue reads from and writes to its objects: settings, annotations, evictions and admissions."""
