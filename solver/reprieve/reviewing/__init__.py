"""This package answers questions about queues: what each uses, what it is sure of, and what a change would
do.
"""

from reprieve.reviewing.comparing import what_if
from reprieve.reviewing.run import queue_tree, review

__all__ = ["queue_tree", "review", "what_if"]
