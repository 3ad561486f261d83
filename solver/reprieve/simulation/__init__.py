"""This package is the simulator: a seeded replay of jobs through Kueue's queues, under several policies.

`traces` reads the jobs, and `experiment` fills in what they lack. `replay` runs one scenario under one
policy, and `report` compares the runs. `run` joins these steps.
"""

from reprieve.simulation.run import simulate

__all__ = ["simulate"]
