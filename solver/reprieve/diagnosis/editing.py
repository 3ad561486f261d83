"""Patches, which are the changes to manifests that a fix is made of, with their ranking and their diffs."""

import difflib
import json
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from math import ceil
from typing import Any, NamedTuple

import yaml

from reprieve.reading.decoding import as_json
from reprieve.reading.manifests import identity
from reprieve.store import Store
from reprieve_models import Plan
from reprieve_models.explanations import Change, Fix, Role
from reprieve_models.quantities import format_amount, is_bytes

Json = dict[str, Any]
MOST_FIXES = 8
"""The most fixes that an explanation offers."""
HIGHEST_PRIORITY = 2**31 - 1
"""The highest priority that a fix may ask for, which is the largest int32."""
SMALLEST_POD = 0.25
"""The part of its size below which a pod is cut only when nothing else helps."""
RESCUE = "rescue"
"""The code of the patch that leaves it to our controller to start the job."""
_SHRINKING = ("fewer-pods", "smaller-pods")
_POLICIES = (
    *("own-queue-policy", "reclaim-policy", "evict-to-borrow", "borrowing-limit", "lending-limit"),
    *("queueing-strategy", "flavor-search", "flavor-order"),
)


class WorkingCopy:
    """A working copy of the manifests that some patches write in. The cluster itself stays as it is."""

    def __init__(self, store: Store, job: tuple[str, str] | None = None) -> None:
        """`job` is a kind and a key. Patches that were made for a twin of that job are written into it."""
        self._store, self.job = store, job
        self.objects: dict[tuple[str, str], Json] = {}

    def edit(self, kind: str, key: str, new: Callable[[], Json] = dict) -> Json:
        """Return the manifest to write in. `new` makes one that the cluster lacks."""
        if (kind, key) not in self.objects:
            entry = self._store.entries(kind).get(key)
            self.objects[kind, key] = entry.manifest() if entry else new()
        return self.objects[kind, key]

    def add(self, manifest: Json) -> None:
        self.objects[identity(manifest)] = manifest


class Size(IntEnum):
    """A rank for how far a patch reaches, by which fixes are ordered. The smallest comes first."""

    CORRECTION = 0
    """It brings back what was meant: a name's spelling, a queue that runs."""
    STEERING = 1
    """The same job runs somewhere else."""
    SHARING = 2
    """Idle quota or nodes come within its reach."""
    POLICY = 3
    AMOUNT = 4
    """The job gets smaller, or its queue larger."""


@dataclass(frozen=True, eq=False)
class Patch:
    """One change to the manifests, which can be made by degrees: from 1, the mildest, to `most`.

    `write` makes the change at a degree, and `words` describes it. `units` are the round numbers, the
    coarsest first, in which the least degree that works is looked for.
    """

    code: str
    by: Role
    write: Callable[[WorkingCopy, int], object]
    words: Callable[[int], str]
    most: int = 1
    units: tuple[int, ...] = (1,)
    note: str | None = None
    reorders: bool = False
    """It moves items of a list, so it is written after the patches that count on their places."""
    size: Size = Size.POLICY
    whole: int = 0
    """The amount that its value adds to or takes from. Of two such changes, the smaller part is smaller."""
    doubtful: bool = False
    """It satisfies the scheduler, but promises what is not there."""
    reorganises: bool = False
    """It changes which queues share their quota."""
    setting: Hashable = None
    """The field that it sets, where several patches may set the same one."""

    def weight(self, value: int) -> float:
        return Size.AMOUNT + value / (value + self.whole) if self.whole else self.size


PatchSet = Mapping[Patch, int]
"""Patches that are applied together, each with its degree."""


class Remedy(NamedTuple):
    """Patches with which the scheduler was seen to start a workload, and its plan. It becomes a `Fix`."""

    patch_set: PatchSet
    plan: Plan
    notes: Sequence[str | None] = ()
    doubtful: bool = False
    """It is offered only if there is nothing else."""
    passed: int = 0
    """How many waiting workloads it overtakes."""
    priority: int = 0
    """The workload's priority once the patches are applied."""
    job: tuple[str, str] | None = None
    """The kind and key of the manifest that the owner's patches go into."""


def spare_of(amount: int, at_least: float) -> int:
    """Return how much a request can be cut by, if this part of it must stay, and never nothing."""
    return amount - max(1, ceil(amount * at_least))


def switch(code: str, by: Role, words: str, write: Callable[[WorkingCopy], object], **rest: Any) -> Patch:
    """Return a change that has no degrees."""
    return Patch(code, by, lambda draft, _: write(draft), lambda _: words, **rest)


def units_of(resource: str) -> tuple[int, ...]:
    return (2**30, 2**20, 1) if is_bytes(resource) else (1000, 1) if resource in ("cpu", "vcore") else (1,)


def restate(holder: Json, key: str, resource: str, amount: int) -> None:
    """Write an amount, as a bare number if it was one."""
    text = format_amount(resource, amount)
    holder[key] = int(text) if text.isdecimal() and isinstance(holder.get(key), int) else text


def section(manifest: Any, *path: str | int) -> Any:
    """Return the value at a path, putting in an empty mapping wherever one is missing."""
    for step in path:
        if isinstance(step, str) and manifest.get(step) is None:
            manifest[step] = {}
        manifest = manifest[step]
    return manifest


def written(store: Store, patch_set: PatchSet, job: tuple[str, str] | None = None) -> list[Json]:
    draft = WorkingCopy(store, job)
    for patch in sorted(patch_set, key=lambda patch: patch.reorders):
        patch.write(draft, patch_set[patch])
    return list(draft.objects.values())


def fix_of(remedy: Remedy, objects: list[Json], diff: str) -> Fix:
    patch_set, plan, notes, *_ = remedy
    return Fix(
        by="owner" if all(patch.by == "owner" for patch in patch_set) else "admin",
        changes=[Change(code=patch.code, message=patch.words(value)) for patch, value in patch_set.items()],
        objects=objects,
        diff=diff,
        victims=plan.victims,
        plan=plan,
        notes=list(dict.fromkeys(filter(None, [*(patch.note for patch in patch_set), *notes]))),
    )


def ranked(remedies: Sequence[Remedy]) -> list[Remedy]:
    """What harms others least comes first, then the smallest change. Of each kind only the best is kept.

    A rescue starts the job as it is, so it comes no later than any fix that cuts the job down.
    A fix that reorganises cohorts comes after each that changes one field of a policy, whatever that evicts.
    """
    trusted = [each for each in remedies if not each.doubtful] or remedies
    one_field = [e for e in trusted if len(e.patch_set) == 1 and next(iter(e.patch_set)).code in _POLICIES]

    def rank(each: Remedy) -> tuple[float, ...]:
        victims, highest, lost = (
            each.plan.measures.get(name) or 0 for name in ("victims", "priority", "lost-work")
        )
        size = sum(patch.weight(value) for patch, value in each.patch_set.items())
        return victims, highest, lost, each.passed, len(each.patch_set), size

    def place(each: Remedy) -> tuple[tuple[float, ...], int]:
        if any(patch.reorganises for patch in each.patch_set):
            return max(map(rank, [each, *one_field])), 2
        is_rescue = any(patch.code == RESCUE for patch in each.patch_set)
        passed = [e for e in remedies if is_rescue and any(patch.code in _SHRINKING for patch in e.patch_set)]
        return min(map(rank, [each, *passed])), not is_rescue

    kinds: dict[frozenset[str], Remedy] = {}
    for each in sorted(trusted, key=place):
        kinds.setdefault(frozenset(patch.code for patch in each.patch_set), each)
    return list(kinds.values())[:MOST_FIXES]


def diff_of(store: Store, objects: Iterable[Mapping[str, Any]]) -> str:
    """Return a unified diff of each manifest with the cluster's."""
    parts = []
    for manifest in objects:
        kind, key = identity(manifest)
        entry = store.entries(kind).get(key)
        parts.append(_diff(entry.source if entry else None, as_json(manifest), f"{kind} {key}".strip()))
    return "".join(parts)


@lru_cache(maxsize=256)
def _diff(old: bytes | None, new: bytes, name: str) -> str:
    """Many waiting workloads have the same change to their queue among their fixes."""
    return diff_between(json.loads(old) if old else None, json.loads(new), name)


def diff_between(old: Mapping[str, Any] | None, new: Mapping[str, Any], name: str) -> str:
    before, after = _lines(old or {}), _lines(new)
    return "".join(difflib.unified_diff(before, after, "(none)" if old is None else name, name, n=2))


class _Dumper(yaml.CSafeDumper):
    """kubectl reads a bare `y` or `n` as a boolean, so those are quoted too."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("^[yYnN]$"), list("yYnN"))


def as_yaml(manifest: object) -> str:
    return yaml.dump(manifest, Dumper=_Dumper, sort_keys=False, width=1000)


def _lines(manifest: Mapping[str, Any]) -> list[str]:
    return [line for key, value in manifest.items() for line in _section_lines(as_json({key: value}))]


@lru_cache(maxsize=1024)
def _section_lines(source: bytes) -> list[str]:
    """Workloads that are alike have the same spec, and writing YAML is slow."""
    return as_yaml(json.loads(source)).splitlines(keepends=True)
