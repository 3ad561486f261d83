"""This package is the specification: YuniKorn's rules on plain values, with no search and no shortcuts."""

from reprieve.yunikorn.checker.asks import Case, below_guarantee, eviction_order, room_violations, violations
from reprieve.yunikorn.checker.quota import crossed_guarantees, quota_violations

__all__ = [
    "Case",
    "below_guarantee",
    "crossed_guarantees",
    "eviction_order",
    "quota_violations",
    "room_violations",
    "violations",
]
