"""This module finds a workload by what people call it: `vision/train`, `job/train`, or a part of its name."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from reprieve.common.wording import some
from reprieve_models import InputError


class Stage(IntEnum):
    """How far a workload has come. If one name stands for several, the first in this order is meant."""

    PENDING = 0
    STARTED = 1
    UNQUEUED = 2
    """A job with no workload, about which the scheduler says why."""
    FINISHED = 3


class NamedWorkload(NamedTuple):
    """A workload, with the objects by which people know it."""

    key: str
    """The name that the scheduler takes."""
    namespace: str
    names: Sequence[tuple[str, str]]
    """Kinds and names: its own, and then those of the jobs behind it."""
    queues: Collection[str]
    stage: Stage
    other_key: str = ""
    """A second name that the scheduler takes, and then repeats in its answer."""
    fault: str = ""
    """Why the scheduler cannot be asked about it."""


class Naming(NamedTuple):
    """What a scheduler supplies so that its workloads and queues can be found by name."""

    listings: Callable[[Any], Iterable[NamedWorkload]]
    """Lists the workloads in the scheduler's `State`. `queues` lists the names of its queues."""
    queues: Callable[[Any], Iterable[str]]
    kinds: Mapping[str, str]
    """Each word that kubectl takes for a kind, in lower case, to that kind."""


class Wanted(NamedTuple):
    """One reading of a name that the user typed. An empty namespace or kind stands for any."""

    namespace: str
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def kind_of(word: str, kinds: Mapping[str, str]) -> str:
    """Read `job`, `jobs`, `Job` or `job.batch`."""
    return kinds.get(word.partition(".")[0].lower(), "")


def readings(text: str, namespace: str, kinds: Mapping[str, str]) -> list[Wanted]:
    """Return what a name may mean, the likeliest first. A namespace may be called `jobs` too."""
    *before, name = text.split("/")
    match before:
        case []:
            return [Wanted(namespace, "", name)]
        case [first] if kind := kind_of(first, kinds):
            both = [Wanted(namespace, kind, name), Wanted(first, "", name)]
            return both if namespace else both[::-1]
        case [first]:
            return [Wanted(first, "", name), Wanted(namespace, first, name)]
        case [first, second]:
            return [Wanted(first, kind_of(second, kinds) or second, name)]
    return [Wanted(namespace, "", text)]


def whole(listings: Sequence[NamedWorkload], meanings: Sequence[Wanted]) -> list[NamedWorkload]:
    """Return the workloads of the one object that has just this name, the one that is meant first."""
    return _found(listings, meanings, str.__eq__)


def partial(listings: Sequence[NamedWorkload], meanings: Sequence[Wanted]) -> list[NamedWorkload]:
    """Return those of the one object whose name contains this one."""
    return _found(listings, meanings, lambda name, part: bool(part) and part in name)


def _found(
    listings: Sequence[NamedWorkload], meanings: Sequence[Wanted], fits: Callable[[str, str], bool]
) -> list[NamedWorkload]:
    for wanted in meanings:
        hits: dict[str, list[NamedWorkload]] = {}
        for each in listings:
            if wanted.namespace in ("", each.namespace):
                of_kind = (pair for pair in each.names if wanted.kind.lower() in ("", pair[0].lower()))
                if matching := [pair for pair in of_kind if fits(pair[1], wanted.name)]:
                    hits.setdefault(title(each, matching[-1]), []).append(each)
        if hits:
            return _the_one(hits, wanted)
    return []


def title(listing: NamedWorkload, pair: tuple[str, str]) -> str:
    return f"{listing.namespace}/{pair[0].lower()}/{pair[1]}".removeprefix("/")


def _the_one(hits: Mapping[str, list[NamedWorkload]], wanted: Wanted) -> list[NamedWorkload]:
    """Return the workloads of the one object that is meant, or raise `InputError` if that is ambiguous.

    An exact key wins. After that, pending and running workloads win over finished and unqueued ones.
    """
    alive = {title: own for title, own in hits.items() if min(each.stage for each in own) <= Stage.STARTED}
    exact = {title: own for title, own in hits.items() if any(each.key == str(wanted) for each in own)}
    if len(hits := (not wanted.kind and len(exact) == 1 and exact) or alive or hits) > 1:
        raise InputError(f"{wanted.name!r} could mean {some(hits, 8)}; give one of these")
    (own,) = hits.values()
    return sorted(own, key=lambda each: (each.stage, len(each.key), each.key))
