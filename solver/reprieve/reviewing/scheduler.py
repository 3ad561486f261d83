"""This is the interface between a scheduler and the commands `review`, `tree` and `what_if`."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from reprieve.cluster import Cluster, state_of
from reprieve.diagnosis.editing import Json
from reprieve.diagnosis.phrases import listed
from reprieve.reviewing.exposure import Exposure
from reprieve.schedulers import part_of
from reprieve.store import Store
from reprieve_models import Notice, Plan
from reprieve_models.reviews import Guarantee, LoopCheck, QueueNode, RunningChange

_T = TypeVar("_T")
Progress = Callable[[float | None, str], None]
Fault = tuple[str, str]
"""A field, and why the scheduler refuses it."""

ASSUMED = "assumed"
"""The origin of an object that no file has, and that stands in for a missing one."""
FEW_QUEUES = 20
"""Where no counterexample is shown, at most this many queues get more than the short arguments."""
_MOST_TOLD = 3
"""Bounds the running jobs that the story of a counterexample names."""


@dataclass(frozen=True)
class Effort:
    """An effort bounds the work that is spent on the guarantees that no short argument proves."""

    deadline: float = math.inf
    queues: Collection[str] | None = None
    """Only these are searched and replayed. None stands for all."""
    if_few: bool = False
    """If set, nothing is searched where more than `FEW_QUEUES` queues would need it."""
    progress: Progress | None = None

    def chosen(self, unproven: set[str]) -> set[str]:
        queues = unproven if self.queues is None else unproven.intersection(self.queues)
        return set() if self.if_few and len(queues) > FEW_QUEUES else queues

    def tracked(self, items: Sequence[_T]) -> Iterator[_T]:
        for done, item in enumerate(items):
            if self.progress:
                self.progress(done / len(items), "Checking guarantees")
            yield item


@dataclass(frozen=True)
class Reviewing:
    """This is what a scheduler registers to support `review`, `tree` and `what_if`."""

    setting_kinds: Collection[str]
    """The kinds that configure queues, as opposed to those that run in them."""
    replaced_kinds: Callable[[Collection[str], Collection[str], bool | None], Collection[str]]
    """Takes the kinds of a proposal, those of its base, and whether it is partial if that was stated.
    Returns the kinds of which it has every object, so that the base's others are deleted."""
    stand_ins: Callable[[Store, Collection[str]], Iterable[tuple[str, Sequence[Json]]]]
    """Takes the kinds that were given. Yields a warning and objects, for what the settings need and lack."""
    is_patch: Callable[[Json, Json], bool]
    """Whether the second manifest is too incomplete to be meant to replace the first."""
    faults: Callable[[Json, Json | None], Iterable[Fault]]
    """Takes a manifest, which need not be readable, and the one that it would replace."""
    rejecting_codes: Collection[str]
    """The codes of the cluster's warnings that mean a rejection."""
    guarantees: Callable[[Cluster, Effort], Iterable[Guarantee]]
    settings: Callable[[Cluster], Iterable[Notice]]
    """Yields a warning for each setting that is valid, and cannot work as it reads."""
    caveats: Callable[[Cluster], Iterable[Notice]]
    """What the guarantees do not cover."""
    roots: Callable[[Cluster], Iterable[QueueNode]]
    exposure: Callable[[Cluster], Exposure]
    running: Callable[[Cluster, Cluster], Iterable[RunningChange]]
    sheets: Callable[[Cluster, Cluster], Iterable[tuple[str, Json | None, Json | None]]]
    """The title of each object that may differ between two clusters, and its form in each."""
    rescue: Callable[[Cluster, str], Plan | None] = lambda cluster, name: None
    """Returns the plan by which the controller starts a workload that the scheduler does not."""
    loops: Callable[[Cluster, float], LoopCheck | None] = lambda cluster, deadline: None
    """Takes a deadline, and says whether the settings' rules let two jobs evict each other for ever."""


def story_of(running: Sequence[str], others: str, asker: str, how: str = "") -> str:
    """Tell a counterexample in one sentence. `others` stands for the part of `running` that is left out."""
    rest = [f"{len(running) - _MOST_TOLD} more {others}"] if running[_MOST_TOLD:] else []
    scene = f"While {listed([*running[:_MOST_TOLD], *rest])}{how}" if running else "In an empty cluster"
    return f"{scene}, {asker} stays pending."


def reviewing_of(cluster: Cluster) -> Reviewing:
    found: Reviewing = part_of(state_of(cluster).scheduler, "reviewing")
    return found
