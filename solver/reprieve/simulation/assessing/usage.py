"""This module follows each queue's usage over time, and says what it used, borrowed, lent and lost."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reprieve.common.arrays import Floats
from reprieve.kueue.cache.hierarchy import Member, Tree
from reprieve.kueue.cache.holdings import Pair
from reprieve.simulation.assessing.trials import Shift, Tried
from reprieve.simulation.replay.shapes import gpus_in
from reprieve.simulation.scenario import Scenario
from reprieve_models.assessments import Chargeback


class Timeline(NamedTuple):
    """The usage of one flavor's resource by the queues of one cohort tree."""

    pair: Pair
    members: Sequence[Member]
    """The queues that have a quota for it, and the cohorts that have one of their own."""
    seconds: Floats
    """The length of each span in which nothing changes."""
    used: Floats
    """For each member and span, the amount in use."""


def timelines(trees: Sequence[Tree], shifts: Sequence[Shift], until: float) -> Iterator[Timeline]:
    for tree in trees:
        for pair in tree.declared[0]:
            members = [each for each in tree.members if pair in each.quotas]
            rows = {each.name: row for row, each in enumerate(members) if each.queue}
            own = [each for each in shifts if each.queue in rows and pair in each.usage and each.time < until]
            steps = np.zeros((len(members), len(own)))
            steps[[rows[each.queue] for each in own], range(len(own))] = [e.sign * e.usage[pair] for e in own]
            times = [each.time for each in own]
            yield Timeline(pair, members, np.diff([*times, until]), steps.cumsum(axis=1))


def chargeback_of(scenario: Scenario, whole: Tried) -> list[Chargeback]:
    """What is borrowed at a moment counts as lent by the others, in proportion to what each could lend."""
    hours: dict[str, Floats] = defaultdict(lambda: np.zeros(3))
    for trial in whole.trials:
        end = max((each.time for each in trial.shifts), default=0.0)
        for line in timelines(scenario.snapshot.forest.trees, trial.shifts, end):
            for name, each in _accounts(line, scenario.weights):
                hours[name] += each / len(whole.trials)
    return [
        Chargeback(
            queue=name,
            **dict(zip(("used", "borrowed", "lent"), hours[name].tolist(), strict=True)),
            lost=sum(whole.by_period(("queue", name), lambda each: each.lost_device_hours or 0)),
        )
        for name in sorted(scenario.snapshot.forest.queues)
    ]


def _accounts(line: Timeline, weights: Mapping[str, float]) -> Iterator[tuple[str, Floats]]:
    stated = [each.stated(line.pair) for each in line.members]
    nominal = np.array([[each[0]] for each in stated], dtype=float)
    limits = np.array([[np.inf if each[1] is None else each[1]] for each in stated])
    borrowed, spare = np.maximum(line.used - nominal, 0), np.clip(nominal - line.used, 0, limits)
    lent = spare * np.minimum(borrowed.sum(axis=0) / np.maximum(spare.sum(axis=0), 1), 1)
    hours = np.stack([line.used, borrowed, lent]) @ line.seconds * gpus_in(line.pair[1], 1, weights) / 3600
    return ((each.name, hours[:, row]) for row, each in enumerate(line.members) if each.queue)
