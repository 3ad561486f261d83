"""Judge a scheduler's past preemptions. All but the folder named after a scheduler is shared."""

from reprieve.auditing.run import audit

__all__ = ["audit"]
