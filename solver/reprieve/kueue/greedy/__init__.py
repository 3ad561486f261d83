"""The greedy reproduces Kueue's own answer for one Workload, faults included."""

from reprieve.kueue.greedy.nomination import (
    Nomination,
    admits_at_once,
    admits_whatever_fits,
    nominate,
    triggers_fired,
)
from reprieve.kueue.greedy.placer import Placer
from reprieve.kueue.greedy.view import GreedyView

__all__ = [
    "GreedyView",
    "Nomination",
    "Placer",
    "admits_at_once",
    "admits_whatever_fits",
    "nominate",
    "triggers_fired",
]
