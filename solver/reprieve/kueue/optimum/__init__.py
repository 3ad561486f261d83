"""This package turns Kueue's rules into problems for the search."""

from reprieve.kueue.optimum.scenarios import problem_tiers

__all__ = ["problem_tiers"]
