"""Kueue's history: decisions rebuilt from writes to its objects."""

from reprieve.auditing.kueue.history import KueueHistory

__all__ = ["KueueHistory"]
