"""The checker is the specification of a legal Kueue plan. It uses no greedy, no encoding and no solver."""

from reprieve.kueue.checker.case import Case
from reprieve.kueue.checker.order import eviction_order
from reprieve.kueue.checker.rules import is_well_formed, violations

__all__ = ["Case", "eviction_order", "is_well_formed", "violations"]
