"""A model of Kueue's scheduling cycle, for every part that must know which Workload goes when.

`holds` says who is out of line, `line` who is each queue's head, `turns` what becomes of the heads of one
cycle, and `heads` puts those together for a snapshot. `kueue/forecast.py` runs one cycle after another.
"""

from reprieve.kueue.api.marks import HELD_BY_REPRIEVE
from reprieve.kueue.cycle.heads import Head, cycle, entry_of, request_of, turns_of
from reprieve.kueue.cycle.holds import holds
from reprieve.kueue.cycle.line import (
    Line,
    Place,
    in_line,
    is_preempting,
    is_strict,
    place,
    rank,
    second_passes,
)
from reprieve.kueue.cycle.turns import Entry, Turn, reserves, turns

__all__ = [
    "HELD_BY_REPRIEVE",
    "Entry",
    "Head",
    "Line",
    "Place",
    "Turn",
    "cycle",
    "entry_of",
    "holds",
    "in_line",
    "is_preempting",
    "is_strict",
    "place",
    "rank",
    "request_of",
    "reserves",
    "second_passes",
    "turns",
    "turns_of",
]
