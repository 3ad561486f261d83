"""This module estimates how long a job runs, from the past jobs that are most like it."""

import random
import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

DRAWS = 9
"""The running times drawn for each job. If the draws are right, 9 results span the true one 8 times in 10."""
_ENOUGH = 5
"""The past jobs that a group needs in order to be preferred to a wider one."""
_SERIAL = re.compile(r"[-_.]?[a-z]*\d[a-z\d]*")
"""The parts of a name that differ from run to run: those with a digit."""


class PastJob(NamedTuple):
    """A job that ran to its end."""

    name: str
    queue: str
    devices: float
    seconds: float


class History:
    """The running times of past jobs, for `explain`. Get one from `load_history`."""

    def __init__(self, jobs: Iterable[PastJob]) -> None:
        self._groups: dict[tuple[object, ...], list[float]] = {}
        for job in sorted(jobs, key=lambda each: each.seconds):
            for key in _likenesses([job.name], [job.queue], job.devices):
                self._groups.setdefault(key, []).append(job.seconds)

    def __len__(self) -> int:
        return len(self._groups.get((), ()))

    def draws(self, names: Sequence[str], queues: Sequence[str], devices: float, ran: float) -> list[float]:
        """Return `DRAWS` running times, spread evenly over the like jobs that ran for longer than `ran`.

        The job goes by any of these names and queues. Its first name decides the order of the draws, so
        that jobs are independent of one another. There are none if it has outlived all past jobs.
        """
        times, first = list[float](), 0
        for key in _likenesses(names, queues, devices):
            group = self._groups.get(key, [])
            if len(group) - (skipped := bisect_right(group, ran)) > len(times) - first:
                times, first = group, skipped
            if len(times) - first >= _ENOUGH:
                break
        dice, left = random.Random(names[0]), len(times) - first
        parts = dice.sample(range(DRAWS), DRAWS) if left else ()
        return [times[first + int((part + dice.random()) / DRAWS * left)] for part in parts]


def _likenesses(names: Sequence[str], queues: Sequence[str], devices: float) -> list[tuple[object, ...]]:
    """Return the keys of a job's groups, the narrowest first."""
    stems = filter(None, (_SERIAL.sub("", each[:253].lower()) for each in names))
    return [*product(queues, [devices], stems), *product(queues, [devices]), *product(queues), (devices,), ()]
