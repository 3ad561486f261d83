"""Greedy, optimum and check for one decision, whichever scheduler it belongs to."""

from reprieve.engine.task import Task

__all__ = ["Task"]
