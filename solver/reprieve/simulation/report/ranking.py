"""This module ranks policies and overlays, and finds the queues and priorities that win and lose by each."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, TypeVar

from reprieve.simulation.report.comparing import differences, mean_field, queues_of, series_of, within
from reprieve_models.simulations import (
    Difference,
    Figures,
    PriorityChange,
    QueueChange,
    Ranking,
    SimulatedRun,
    Standing,
)

RANKED_BY = {"evictions": "evictions", "lost-work": "lost_gpu_hours", "delay": "mean_delay_s"}

_LEAST_CHANGE = {"unfinished": 0.0, "mean_delay_s": 1.0, "lost_gpu_hours": 0.01, "evictions": 0.0}
"""What a group can win or lose, the gravest first. Smaller changes than these make no winner or loser."""
_LEAST_PART = 0.05
"""A change below this part of a group's own figure makes it no winner or loser either."""

_Runs = Sequence[SimulatedRun]
_Change = TypeVar("_Change", QueueChange, PriorityChange)


def rankings_of(runs: _Runs, rank_by: str | None) -> Iterator[Ranking]:
    """Rank the policies under each overlay, and the overlays under each policy.

    By default policies are ranked by lost work and overlays by delay, which is where each matters most.
    """
    series = series_of(runs)
    labels, overlays = (list(dict.fromkeys(each)) for each in zip(*series, strict=True))
    for overlay in overlays if labels[1:] else ():
        entrants = [series[label, overlay] for label in labels]
        yield _ranking("policies", entrants, rank_by or "lost-work")
    for label in labels if overlays[1:] else ():
        entrants = [series[label, overlay] for overlay in overlays]
        yield _ranking("overlays", entrants, rank_by or "delay")


def _ranking(among: Literal["policies", "overlays"], entrants: Sequence[_Runs], rank_by: str) -> Ranking:
    """The first entrant is what the others are compared with, and it wins a tie."""
    figure = RANKED_BY[rank_by]

    def harm(runs: _Runs) -> list[float]:
        means = (mean_field(runs, name) for name in (figure, *RANKED_BY.values()))
        return [
            sum(run.unfinished - run.withdrawn for run in runs),
            *(math.inf if each is None else each for each in means),
        ]

    ranked, standings = sorted(entrants, key=harm), []
    for runs in ranked:
        queues, priorities = list(_of_queues(entrants[0], runs)), list(_of_priorities(entrants[0], runs))
        standing = Standing(
            label=runs[0].label,
            overlay=runs[0].overlay,
            value=mean_field(runs, figure),
            behind_first=None if runs is ranked[0] else differences(ranked[0], runs)[figure],
            winners=_moved(queues, -1),
            losers=_moved(queues, +1),
            priority_winners=_moved(priorities, -1),
            priority_losers=_moved(priorities, +1),
        )
        standings.append(standing)
    return Ranking(among=among, by=figure, standings=standings)


def _of_queues(bases: _Runs, runs: _Runs) -> Iterator[QueueChange]:
    for queue in queues_of(runs):
        for name, moved in _changes(within(queue, bases), within(queue, runs)):
            yield QueueChange(queue=queue, figure=name, difference=moved)


def _of_priorities(bases: _Runs, runs: _Runs) -> Iterator[PriorityChange]:
    """A lone priority is the whole cluster, and no group within it."""
    priorities = sorted({each for run in runs for each in run.by_priority})
    for priority in priorities if priorities[1:] else ():
        sides = ([run.by_priority.get(priority) for run in each] for each in (bases, runs))
        for name, moved in _changes(*sides):
            yield PriorityChange(priority=priority, figure=name, difference=moved)


def _changes(
    bases: Sequence[Figures | None], values: Sequence[Figures | None]
) -> Iterator[tuple[str, Difference]]:
    figures = differences(bases, values)
    for name, least in _LEAST_CHANGE.items():
        noticeable = max(least, _LEAST_PART * (figures[name].base or 0))
        if figures[name].clear is not False and abs(_rise(figures[name])) > noticeable:
            yield name, figures[name]


def _moved(changes: Sequence[_Change], way: int) -> list[_Change]:
    """Return those that rose, or with a `way` of -1 those that fell, the gravest first."""
    return sorted(
        (each for each in changes if way * _rise(each.difference) > 0),
        key=lambda each: (list(_LEAST_CHANGE).index(each.figure), -abs(_rise(each.difference))),
    )


def _rise(moved: Difference) -> float:
    return 0.0 if moved.base is None or moved.value is None else moved.value - moved.base
