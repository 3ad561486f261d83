"""This module ranks policies and overlays, and finds the queues that win and lose by each."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

from reprieve.simulation.report.comparing import differences, mean_field, queues_of, series_of, within
from reprieve_models.simulations import QueueChange, Ranking, SimulatedRun, Standing

RANKED_BY = {"evictions": "evictions", "lost-work": "lost_gpu_hours", "delay": "mean_delay_s"}

_LEAST_CHANGE = {"unfinished": 0.0, "mean_delay_s": 1.0, "lost_gpu_hours": 0.01, "evictions": 0.0}
"""What a queue can win or lose, the gravest first. Smaller changes than these make no winner or loser."""
_LEAST_PART = 0.05
"""A change below this part of a queue's own figure makes it no winner or loser either."""

_Runs = Sequence[SimulatedRun]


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
        changes = list(_changes(entrants[0], runs))
        standing = Standing(
            label=runs[0].label,
            overlay=runs[0].overlay,
            value=mean_field(runs, figure),
            behind_first=None if runs is ranked[0] else differences(ranked[0], runs)[figure],
            winners=sorted((each for each in changes if _rise(each) < 0), key=_gravity),
            losers=sorted((each for each in changes if _rise(each) > 0), key=_gravity),
        )
        standings.append(standing)
    return Ranking(among=among, by=figure, standings=standings)


def _changes(bases: _Runs, runs: _Runs) -> Iterator[QueueChange]:
    for queue in queues_of(runs):
        figures = differences(within(queue, bases), within(queue, runs))
        for name, least in _LEAST_CHANGE.items():
            change = QueueChange(queue=queue, figure=name, difference=figures[name])
            noticeable = max(least, _LEAST_PART * (figures[name].base or 0))
            if figures[name].clear is not False and abs(_rise(change)) > noticeable:
                yield change


def _rise(change: QueueChange) -> float:
    base, value = change.difference.base, change.difference.value
    return 0.0 if base is None or value is None else value - base


def _gravity(change: QueueChange) -> tuple[int, float]:
    return list(_LEAST_CHANGE).index(change.figure), -abs(_rise(change))
