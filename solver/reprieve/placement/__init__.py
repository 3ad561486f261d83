"""This package places pods on nodes, and knows nothing of any scheduler's queues."""
