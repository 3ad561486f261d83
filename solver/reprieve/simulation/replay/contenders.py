"""This module holds the policies that a simulation compares, and puts a replay's questions to them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from reprieve.api import solve
from reprieve.cluster import Cluster, decide
from reprieve.contract.options import Options
from reprieve.contract.protections import ProtectionsOption, parse_protections
from reprieve.measures.objectives import PRESETS, ObjectiveOption, parse_objective
from reprieve.patience import Patience
from reprieve.policies import POLICIES, Policy
from reprieve.search.problem import Choice
from reprieve.simulation.replay.jobs import SimulatedJob
from reprieve.simulation.scenario import Scenario
from reprieve_models import InputError, Notice, Plan


@dataclass(frozen=True)
class Contender:
    """This is one of the things that a simulation compares: a policy with its objective and patience."""

    policy: str
    objective: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """The arguments of `solve`."""
    patience: Patience | None = None

    @property
    def label(self) -> str:
        return self.objective or self.policy


GREEDY = Contender("greedy", options={"policy": "greedy"})


class Mirror:
    """This is the cluster that a policy sees. It catches up with the replay only when a policy is asked."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._cluster = scenario, scenario.queues
        self.jobs: dict[str, SimulatedJob] = {}
        """Those that the cluster has, by name."""
        self._changed: dict[SimulatedJob, None] = {}

    def note(self, job: SimulatedJob) -> None:
        """Remember that a job has changed since the policy was last asked."""
        self._changed[job] = None

    def cluster(self, now: float, pending: SimulatedJob) -> Cluster:
        """Return the queues, the jobs that hold quota, and this one."""
        self.note(pending)
        shown = [job for job in self._changed if job.assignment or job is pending]
        gone = [job.arrival.key for job in self._changed if not job.assignment and job is not pending]
        gone = [name for name in gone if self.jobs.pop(name, None)]
        self.jobs.update((job.arrival.key, job) for job in shown)
        self._changed = {pending: None}
        self._cluster = self._cluster.update(map(self._manifest, shown), gone, self._scenario.moment(now))
        return self._cluster

    def edit(self, manifests: Sequence[Mapping[str, Any]]) -> None:
        self._cluster = self._cluster.update(manifests)

    def _manifest(self, job: SimulatedJob) -> dict[str, Any]:
        status: dict[str, Any] = {}
        if job.evictions:
            status["schedulingStats"] = {"evictions": [{"reason": "Preempted", "count": job.evictions}]}
        if job.assignment:
            status["admission"] = job.assignment.admission
            status["conditions"] = [self._condition("QuotaReserved", "QuotaReserved", job.started)]
            if job.evicted_at is not None:
                status["conditions"].append(self._condition("Evicted", "Preempted", job.evicted_at))
        return self._scenario.workload(job.arrival) | {"status": status}

    def _condition(self, kind: str, reason: str, since: float) -> dict[str, str]:
        moment = self._scenario.moment(since).isoformat()
        return {"type": kind, "status": "True", "reason": reason, "lastTransitionTime": moment}


class Decider:
    """This asks one contender what to do for a job, and keeps the time and the warnings of each answer."""

    def __init__(self, scenario: Scenario, contender: Contender) -> None:
        self.contender = contender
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

    def nomination(self, job: SimulatedJob, now: float) -> Choice:
        """Return Kueue's own answer, without running our checker on it.

        Even for a blocked job it may name flavors, on which Kueue then reserves quota for the rest of the
        cycle.
        """
        cluster = self.mirror.cluster(now, job)
        started = time.perf_counter()
        choice = decide(cluster, job.name).greedy()
        if self.contender.policy == "greedy":
            self.seconds.append(time.perf_counter() - started)
        return choice


def contenders_of(
    policies: Sequence[str | Policy],
    objectives: Sequence[ObjectiveOption],
    protections: ProtectionsOption = (),
    time_limit: float = 10.0,
    patience: Patience | None = None,
) -> list[Contender]:
    """Return what to compare: first the greedy, then each policy, then the optimum for each objective.

    The greedy stands for Kueue as it is, so it has no protections and no patience.
    """
    if isinstance(policies, str) or isinstance(objectives, str):
        raise InputError("policies and objectives: expected a list of them, not one name")
    shared = {
        "protections": parse_protections(protections),
        "time_limit": Options(time_limit=time_limit).time_limit,
    }
    found = [GREEDY]
    for given in policies:
        if given not in ("greedy", "optimal"):
            policy = POLICIES.get(given)
            name = given if isinstance(given, str) else policy.name
            found.append(Contender(name, None, {"policy": policy, **shared}, patience))
    for objective in objectives or (["fewest"] if "optimal" in policies or not policies else []):
        parsed = parse_objective(objective)
        name = objective if isinstance(objective, str) else ",".join(parsed.measures)
        added = {measure.name: measure for measure in parsed.added}
        # A plug-in is looked up once here, not at each decision. A preset keeps its name, and so its limits.
        if added and parsed not in PRESETS.values():
            objective = [added.get(each, each) for each in parsed.measures]
        found.append(Contender("optimal", name, {"objective": objective, **shared}, patience))
    labels = [each.label for each in found]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"two policies or objectives are called {twice[0]!r}")
    return found
