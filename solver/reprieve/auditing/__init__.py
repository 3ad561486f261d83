"""This package judges a scheduler's past preemptions.

It holds the part of `audit` that all schedulers share.
"""

from reprieve.auditing.run import audit

__all__ = ["audit"]
