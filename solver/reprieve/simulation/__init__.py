"""A seeded replay of jobs through Kueue's queues and the product's own policies."""

from reprieve.simulation.run import simulate

__all__ = ["simulate"]
