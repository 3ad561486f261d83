"""Solving with the switches that `reprieve.solve` does not expose."""

import time
from itertools import count
from types import SimpleNamespace

from reprieve.cluster import decide
from reprieve.contract.options import Options
from reprieve.engine import Task
from reprieve.measures.objectives import parse_objective
from reprieve.search.problem import Cutoff

_LOW_THRESHOLDS = {
    "search.stages._BRANCHING_WORK": 4.0,
    "search.stages._DIVE_STEPS": 2,
    "search.stages._PLAIN_CORE": 2,
    "search.stages._RELAXED_CORE": 6,
    "search.stages._LATER_CORE": 3,
    "search.relaxation._BLOCK": 2,
    "search.lone._MOST_TRIES": 1,
    "search.local._NEWCOMERS": 2,
    "search.local._IDLE_NEIGHBOURHOODS": 1,
    "placement.bundles._MOST_SETS": 1,
    "placement.bundles._MOST_GAINS": 1,
}


def lower_thresholds(monkeypatch):
    """Make the search treat a handful of candidates as it does hundreds."""
    for name, value in _LOW_THRESHOLDS.items():
        monkeypatch.setattr(f"reprieve.{name}", value)


def tick_at_each_reading(monkeypatch):
    """Make the search's clock advance by one whenever it is read, so that a limit names a step. Return it."""
    clock = SimpleNamespace(monotonic=count().__next__)
    for module in ("api", "search.core", "search.cpsat", "search.deadline", "search.problem"):
        monkeypatch.setattr(f"reprieve.{module}.time", clock)
    return clock.monotonic


def task(cluster, name, objective="fewest", rules_off=(), passes_off=(), **options):
    switches = {"rules_off": frozenset(rules_off), "passes_off": frozenset(passes_off)}
    return Task(decide(cluster, name), Options(parse_objective(objective), **switches, **options))


def solve(cluster, name, objective="fewest", **options):
    return task(cluster, name, objective, **options).optimal(Cutoff(time.monotonic() + 60))


def unchecked(cluster, name, **options):
    """Return the fewest victims that the search finds, before the checker sees them."""
    search = task(cluster, name, guard=False, **options).search
    return search(["victims"], 1, Cutoff(time.monotonic() + 60))[0]
