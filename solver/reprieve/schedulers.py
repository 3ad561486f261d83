"""The one place where a scheduler is registered. Nothing shared imports a scheduler's folder by name.

A folder offers each part as a module with one constant, named like the module:

| Module | Constant | Type |
|---|---|---|
| `state` | `STATE` | `type[contract.decision.State]` |
| `diagnosis` | `DIAGNOSIS` | `diagnosis.scheduler.Diagnosis` |
| `auditing` | `AUDITING` | `auditing.scheduler.Auditing` |
| `reading`, if it has files of its own | `READING` | `reading.foreign.Reading` |
| `manifests`, for the last scheduler | `MANIFESTS` | `reading.manifests.ManifestReader` |
| `chart`, if it has a Helm chart | `CHART` | `reading.charts.Chart` |
| `batch`, if it can bound a batch | `BATCH` | `batch.steps.Batching` |
| `naming` | `NAMING` | `contract.naming.Naming` |
| `reviewing` | `REVIEWING` | see `reviewing/` |
| `draining` | `DRAINING` | see `draining/` |
"""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal

from reprieve_models import InputError

SCHEDULERS = {"yunikorn": "YuniKorn", "kueue": "Kueue"}
"""Folder to title. Input that no scheduler claims goes to the last."""

GREEDY = "greedy"
"""The `scheduler` of a result about plain queues and jobs."""

Part = Literal[
    "state",
    "diagnosis",
    "auditing",
    "reading",
    "manifests",
    "batch",
    "reviewing",
    "draining",
    "naming",
    "chart",
]


def part_of(scheduler: str, part: Part) -> Any:
    """Return None for `reading` or `batch` if the scheduler has none, and refuse if it lacks another part."""
    if (found := _imported(scheduler, part)) is None and part not in ("reading", "batch"):
        raise InputError(f"there is no {part} for {title_of(scheduler)}")
    return found


@cache
def _imported(scheduler: str, part: Part) -> Any:
    """Import a part when it is first needed. Return None if the scheduler has none."""
    module = f"reprieve.{scheduler}.{part}"
    return getattr(import_module(module), part.upper()) if find_spec(module) else None


@cache
def parts(part: Part) -> tuple[Any, ...]:
    return tuple(found for name in SCHEDULERS if (found := _imported(name, part)))


def title_of(scheduler: str) -> str:
    """Return `Kueue` for a result's `kueue v0.19.2`."""
    name = scheduler.split()[0]
    return SCHEDULERS.get(name, name)
