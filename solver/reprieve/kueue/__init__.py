"""Kueue: its state, the checker of its rules, its own greedy answer, and the optimum."""
