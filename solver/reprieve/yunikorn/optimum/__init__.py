"""This package states YuniKorn's rules as problems for the shared search."""

from reprieve.yunikorn.optimum.counts import Attained, CountingModel
from reprieve.yunikorn.optimum.nodes import ask_problems
from reprieve.yunikorn.optimum.quota import QuotaProblem
from reprieve.yunikorn.optimum.relief import Relief

__all__ = ["Attained", "CountingModel", "QuotaProblem", "Relief", "ask_problems"]
