"""Protections are the user's own limits on who may be evicted, beyond the scheduler's rules."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from operator import index
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from reprieve.common.arrays import Bools, Floats, Ints
from reprieve.common.plugins import Registry, calling
from reprieve.common.wording import some
from reprieve.measures.candidates import Candidate, Candidates
from reprieve.measures.objectives import Cost
from reprieve.placement.matching import meets, parse_selector, selector_text
from reprieve_models import InputError, Violation
from reprieve_models.durations import parse_duration
from reprieve_models.kubernetes import Requirement
from reprieve_models.preemption_policies import KIND, ProtectionRule

SOFT = "soft:"
"""What makes a protection soft, in front of its text."""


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
            self.seconds = (
                least.total_seconds() if isinstance(least, timedelta) else parse_duration(least) / 1e9
            )
        except ValueError:
            self.seconds = -1
        if self.seconds < 0 or not isinstance(least, timedelta | str):
            raise InputError(
                f"expected a duration, such as min-runtime=10m, not {least!r}", field="min-runtime"
            )

    def limits(self, candidates: Candidates) -> Iterator[Limit]:
        yield Limit(candidates.running_s < self.seconds)


class DoNotEvict:
    """A protection for workloads that match a label selector, written as for `kubectl -l`."""

    def __init__(self, selector: str | Sequence[Requirement] = "") -> None:
        self.name = f"do-not-evict={selector if isinstance(selector, str) else selector_text(selector)}"
        try:
            self._requirements = parse_selector(selector) if isinstance(selector, str) else selector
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


@dataclass(frozen=True)
class Spared:
    """A protection that spares the given rows of the candidates."""

    name: str
    rows: Sequence[int]

    def limits(self, candidates: Candidates) -> Iterator[Limit]:
        marked = np.zeros(len(candidates), dtype=bool)
        marked[list(self.rows)] = True
        yield Limit(marked)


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
    return tuple(map(_parsed, listed))


def _parsed(given: str | Protection) -> Protection:
    if isinstance(given, str) and given.startswith(SOFT):
        return soft(given.removeprefix(SOFT))
    return PROTECTIONS.get(given)


def soft(protection: str | Protection) -> Protection:
    """Return a protection that gives way where no plan keeps it. As text, that is `soft:min-runtime=10m`."""
    return replace(qualified(PROTECTIONS.get(protection)), is_soft=True)


@dataclass(frozen=True, eq=False)
class Qualified:
    """A protection with what a PreemptionPolicy can add to it: whom it covers, and whether it gives way."""

    protection: Protection
    is_soft: bool = False
    policy: str = ""
    """The PreemptionPolicy that it comes from, if it does."""
    queues: frozenset[str] | None = None
    """It covers only what runs in these."""
    covers: Callable[[Candidate], bool] | None = None
    """A further condition on those that it covers."""
    allowance: int = 0
    """By how many victims it has given way."""

    @property
    def name(self) -> str:
        name = f"{SOFT}{self.protection.name}" if self.is_soft else self.protection.name
        return f"{name} of {KIND} {self.policy}" if self.policy else name

    def limits(self, candidates: Candidates) -> Iterator[Limit]:
        rows = range(len(candidates)) if self.queues is None else candidates.rows_in(self.queues)
        covered = [row for row in rows if self.covers is None or self.covers(candidates[row])]
        for among, at_most in self.protection.limits(candidates.part(covered)) if covered else ():
            marked = np.zeros(len(candidates), dtype=bool)
            marked[covered] = _checked(among, at_most, len(covered))
            yield Limit(marked, at_most + self.allowance)


def qualified(protection: Protection) -> Qualified:
    return protection if isinstance(protection, Qualified) else Qualified(protection)


def is_soft(protection: Protection) -> bool:
    return isinstance(protection, Qualified) and protection.is_soft


def hard_ones(protections: Iterable[Protection]) -> tuple[Protection, ...]:
    return tuple(each for each in protections if not is_soft(each))


def protection_of(rule: ProtectionRule) -> Protection:
    """Return the protection that one entry of a PreemptionPolicy names. It is the flag's own class."""
    if rule.do_not_evict is not None:
        return DoNotEvict(rule.do_not_evict.requirements)
    if rule.min_runtime is not None:
        return MinRuntime(rule.min_runtime)
    if rule.max_evictions is not None:
        return MaxEvictions(rule.max_evictions)
    return QueueBudget(rule.queue_budget or 0)


@dataclass(eq=False, repr=False)
class Bound:
    """One `Limit` of a protection, with the rows that it covers.

    Only limits that a plan could break are kept.
    """

    protection: Protection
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
        return Violation(rule="protection", message=f"{self.protection.name} {what}")

    def seconds_left(self, candidates: Candidates) -> Floats:
        """Return for each of its rows how long it stays protected. Only a minimum running time ends."""
        own = qualified(self.protection).protection
        seconds = own.seconds if isinstance(own, MinRuntime) else math.inf
        return seconds - candidates.running_s[self.rows]


def bounds_of(protection: Protection, candidates: Candidates) -> Iterator[Bound]:
    """Yield the limits of a protection that a plan could break.

    Workloads that are already evicted do not count.
    """
    with calling("protection", protection.name):
        for among, at_most in protection.limits(candidates):
            rows = np.flatnonzero(_checked(among, at_most, len(candidates)) & ~candidates.draining)
            if len(rows) > at_most:
                yield Bound(protection, rows, index(at_most))


def breaches(
    protections: Iterable[Protection], candidates: Candidates, victims: Sequence[int]
) -> Iterator[Violation]:
    """Yield a violation for each limit of these protections that the victims break."""
    bounds = (bound for each in protections for bound in bounds_of(each, candidates))
    return (each.violation(victims, candidates) for each in bounds if each.is_broken_by(victims))


def _checked(among: ArrayLike, at_most: int, length: int) -> Bools:
    marked = np.asarray(among, dtype=bool)
    if marked.shape != (length,) or index(at_most) < 0:
        raise ValueError("a limit needs one truth value for each candidate, and a count of 0 or more")
    return marked
