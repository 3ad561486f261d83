"""Solving with the switches that `reprieve.solve` does not expose."""

import time

from reprieve.engine import Task
from reprieve.objectives import parse_objective
from reprieve.options import Options
from reprieve.search.problem import Horizon


def task(cluster, name, objective="fewest", rules_off=(), passes_off=(), **options):
    switches = {"rules_off": frozenset(rules_off), "passes_off": frozenset(passes_off)}
    return Task(cluster._decide(name), Options(parse_objective(objective), **switches, **options))


def solve(cluster, name, objective="fewest", **options):
    return task(cluster, name, objective, **options).optimal(Horizon(time.monotonic() + 60))


def unchecked(cluster, name, **options):
    """Return the fewest victims that the search finds, before the checker sees them."""
    search = task(cluster, name, guard=False, **options).search
    return search(["victims"], 1, Horizon(time.monotonic() + 60))[0]
