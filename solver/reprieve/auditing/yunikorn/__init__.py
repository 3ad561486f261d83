"""The audit of YuniKorn's past preemptions, from its state dumps and its events."""

from reprieve.auditing.yunikorn.history import YuniKornHistory

__all__ = ["YuniKornHistory"]
