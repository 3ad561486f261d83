"""This package admits several pending workloads together, and says who would get to freed room first."""
