"""YuniKorn's rules as problems for the shared search."""

from reprieve.yunikorn.optimum.nodes import ask_problems
from reprieve.yunikorn.optimum.quota import Attained, Relief, ShareProblem, under_max_problem

__all__ = ["Attained", "Relief", "ShareProblem", "ask_problems", "under_max_problem"]
