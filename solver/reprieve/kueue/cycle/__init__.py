"""A model of Kueue's scheduling cycle, for every part that must know which Workload goes when.

`holds` says who is out of line, `line` who is each queue's head, `entries` what becomes of the heads of one
cycle, and `heads` puts those together for a snapshot. `kueue/forecast.py` runs one cycle after another.
"""

from reprieve.kueue.cycle.entries import CycleEntry, EntryResult, process_entries, reserves
from reprieve.kueue.cycle.heads import Head, cycle, entry_of, request_of, results_of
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

__all__ = [
    "CycleEntry",
    "EntryResult",
    "Head",
    "Line",
    "Place",
    "cycle",
    "entry_of",
    "holds",
    "in_line",
    "is_preempting",
    "is_strict",
    "place",
    "process_entries",
    "rank",
    "request_of",
    "reserves",
    "results_of",
    "second_passes",
]
