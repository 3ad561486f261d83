"""YuniKorn's rules as problems for the shared search."""

from reprieve.yunikorn.optimum.counts import Attained, Counts
from reprieve.yunikorn.optimum.nodes import ask_problems
from reprieve.yunikorn.optimum.quota import QuotaProblem
from reprieve.yunikorn.optimum.relief import Relief

__all__ = ["Attained", "Counts", "QuotaProblem", "Relief", "ask_problems"]
