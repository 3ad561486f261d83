"""The policies that a simulation compares, and the calls to them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from reprieve.api import solve
from reprieve.simulation.jobs import SimulatedJob
from reprieve.simulation.mirror import Mirror
from reprieve.simulation.scenario import Scenario
from reprieve_models import Notice, Plan


@dataclass(frozen=True)
class Contender:
    policy: str
    objective: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """The arguments of `solve`."""

    @property
    def label(self) -> str:
        return self.objective or self.policy


GREEDY = Contender("greedy", options={"policy": "greedy"})


class Decider:
    def __init__(self, scenario: Scenario, contender: Contender) -> None:
        self._options = {"weights": scenario.weights, **contender.options}
        self.mirror = Mirror(scenario)
        self.seconds: list[float] = []
        self.warnings: dict[str, Notice] = {}
        """The first of each kind."""

    def plan(self, job: SimulatedJob, now: float) -> Plan:
        cluster = self.mirror.cluster(now, job)
        started = time.perf_counter()
        plan = solve(cluster, job.arrival.key, **self._options)
        self.seconds.append(time.perf_counter() - started)
        for each in plan.warnings:
            self.warnings.setdefault(each.code, each)
        return plan

    def nomination(self, job: SimulatedJob, now: float) -> Plan:
        """Return Kueue's own answer. It has flavors even for some jobs that are blocked."""
        return solve(self.mirror.cluster(now, job), job.arrival.key, policy="greedy")


def contenders_of(
    policies: Sequence[Any], objectives: Sequence[Any], weights: Mapping[str, float], time_limit: float
) -> list[Contender]:
    """The greedy comes first. The optimal policy runs once for each objective."""
    found = {GREEDY.label: GREEDY}
    for policy in policies:
        if policy not in ("greedy", "optimal"):
            found[policy] = Contender(policy, None, {"policy": policy, "time_limit": time_limit})
    for objective in objectives or (["fewest"] if "optimal" in policies or not policies else []):
        found[objective] = Contender("optimal", objective, {"objective": objective, "time_limit": time_limit})
    return list(found.values())
