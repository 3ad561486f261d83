"""Protections are the user's own limits on who may be evicted, beyond the scheduler's rules."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from operator import index
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from reprieve.common.arrays import Ints
from reprieve.common.plugins import Registry, calling
from reprieve.common.wording import some
from reprieve.measures.candidates import Candidates
from reprieve.measures.objectives import Cost
from reprieve.placement.matching import meets, parse_selector
from reprieve_models import InputError, Violation
from reprieve_models.durations import parse_duration


class Limit(NamedTuple):
    """A limit on how many of the marked candidates a plan may newly evict."""

    among: ArrayLike
    """One truth value for each candidate."""
    at_most: int = 0


class Protection(Protocol):
    """A plug-in that limits who may be evicted, by giving `Limit`s over the candidates."""

    @property
    def name(self) -> str: ...

    def limits(self, candidates: Candidates, /) -> Iterable[Limit]: ...


class MinRuntime:
    """A protection for workloads that have run for less than a `timedelta`, or text such as `1h30m`."""

    def __init__(self, least: timedelta | str = "") -> None:
        self.name = f"min-runtime={least}"
        try:
            self._seconds = (
                least.total_seconds() if isinstance(least, timedelta) else parse_duration(least) / 1e9
            )
        except ValueError:
            self._seconds = -1
        if self._seconds < 0 or not isinstance(least, timedelta | str):
            raise InputError(
                f"expected a duration, such as min-runtime=10m, not {least!r}", field="min-runtime"
            )

    def limits(self, candidates: Candidates) -> Iterator[Limit]:
        yield Limit(candidates.running_s < self._seconds)


class DoNotEvict:
    """A protection for workloads that match a label selector, written as for `kubectl -l`."""

    def __init__(self, selector: str = "") -> None:
        self.name = f"do-not-evict={selector}"
        try:
            self._requirements = parse_selector(selector)
        except ValueError as error:
            raise InputError(f"{error}, such as do-not-evict=tier=prod", field="do-not-evict") from None

    def limits(self, candidates: Candidates) -> Iterator[Limit]:
        labels = (each.labels for each in candidates)
        yield Limit([all(meets(each, wanted) for wanted in self._requirements) for each in labels])


class MaxEvictions:
    """A protection for Workloads that have already been preempted this many times."""

    def __init__(self, most: int | str = "") -> None:
        self.name, self._most = f"max-evictions={most}", _count("max-evictions", most)

    def limits(self, candidates: Candidates) -> Iterator[Limit]:
        yield Limit([each.preemptions >= self._most for each in candidates])


class QueueBudget:
    """A protection that caps the victims from each queue: `2`, `research:1`, or both as `2,research:1`."""

    def __init__(self, budgets: int | str = "") -> None:
        self.name = f"queue-budget={budgets}"
        parts = (each.strip().rpartition(":") for each in str(budgets).split(","))
        self._budgets = {queue.strip(): _count("queue-budget", most) for queue, _, most in parts}
        self.queues = [each for each in self._budgets if each]

    def limits(self, candidates: Candidates) -> Iterator[Limit]:
        queues, position = np.unique([each.queue for each in candidates], return_inverse=True)
        for number, queue in enumerate(queues.tolist()):
            if (most := self._budgets.get(queue, self._budgets.get(""))) is not None:
                yield Limit(position == number, most)


def _count(name: str, given: int | str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", str(given).strip()):
        raise InputError(f"expected a whole number, such as {name}=2, not {given!r}", field=name)
    return int(given)


PROTECTIONS: Registry[Protection] = Registry(
    "protection",
    "reprieve.protections",
    "limits",
    {
        "min-runtime": MinRuntime,
        "do-not-evict": DoNotEvict,
        "max-evictions": MaxEvictions,
        "queue-budget": QueueBudget,
    },
)


ProtectionsOption = str | Protection | Iterable[str | Protection]


def parse_protections(given: ProtectionsOption) -> tuple[Protection, ...]:
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(map(PROTECTIONS.get, listed))


@dataclass(eq=False, repr=False)
class Bound:
    """One `Limit` of a protection, with the rows that it covers.

    Only limits that a plan could break are kept.
    """

    protection: str
    rows: Ints
    at_most: int

    def taken(self, victims: Sequence[int]) -> Ints:
        return self.rows[np.isin(self.rows, victims)]

    def is_broken_by(self, victims: Sequence[int]) -> bool:
        return len(victims) > self.at_most and len(self.taken(victims)) > self.at_most

    def cost(self, name: str, candidates: Candidates) -> Cost:
        each = np.zeros(len(candidates), dtype=np.int64)
        each[self.rows] = 1
        return Cost(name, each, summed=True)

    def violation(self, victims: Sequence[int], candidates: Candidates) -> Violation:
        names = some(candidates[row].name for row in self.taken(victims).tolist())
        what = f"allows only {self.at_most} of {names}" if self.at_most else f"protects {names}"
        return Violation(rule="protection", message=f"{self.protection} {what}")


def bounds_of(protection: Protection, candidates: Candidates) -> Iterator[Bound]:
    """Yield the limits of a protection that a plan could break.

    Workloads that are already evicted do not count.
    """
    with calling("protection", protection.name):
        for among, at_most in protection.limits(candidates):
            marked = np.asarray(among, dtype=bool)
            if marked.shape != (len(candidates),) or index(at_most) < 0:
                raise ValueError("a limit needs one truth value for each candidate, and a count of 0 or more")
            rows = np.flatnonzero(marked & ~candidates.draining)
            if len(rows) > at_most:
                yield Bound(protection.name, rows, index(at_most))
