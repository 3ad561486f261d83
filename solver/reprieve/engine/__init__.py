"""The engine runs the greedy, the search and the check for one decision, under any scheduler."""

from reprieve.engine.task import Task

__all__ = ["Task"]
