"""This module holds the policies that a simulation compares, and puts a replay's questions to them."""

import math
import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from reprieve.api import solve
from reprieve.cluster import Cluster, state_as
from reprieve.contract.giving_way import GAVE_WAY
from reprieve.contract.options import Options, parse_rescue
from reprieve.contract.protections import ProtectionsOption, parse_protections
from reprieve.kueue.api.eviction import MOVED
from reprieve.kueue.api.marks import CHOSEN, moving_to
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.line import is_strict
from reprieve.kueue.decision import KueueDecision
from reprieve.kueue.judging.answer import Answer, Progress, answer_to
from reprieve.kueue.judging.attempt import Attempt, Judgement
from reprieve.kueue.judging.options import JudgingOptions
from reprieve.kueue.rescuing.judging import RescueAnswer, judge_rescue
from reprieve.kueue.state import KueueState
from reprieve.measures.objectives import PRESETS, ObjectiveOption, parse_objective
from reprieve.patience import Patience
from reprieve.policies import POLICIES, Policy
from reprieve.search.problem import Choice
from reprieve.simulation.replay.jobs import SimulatedJob
from reprieve.simulation.scenario import Scenario
from reprieve_models import InputError, Notice, Plan
from reprieve_models.preemption_policies import Rescue

_MINUTE_S = 60.0
"""The window over which the controller's limit on evictions counts."""
_OF_ONE_PLAN = ("protected", GAVE_WAY)
"""The codes of warnings that name the jobs of one decision, and say nothing of a whole replay."""


@dataclass(frozen=True)
class Contender:
    """This is one of the things that a simulation compares: a policy with its objective and patience."""

    policy: str
    objective: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """The arguments of `solve`."""
    patience: Patience | None = None
    is_default: bool = False
    """The caller named no objective and no policy."""
    as_controller: JudgingOptions | None = None
    """With these, it holds, hands over and gives up where the controller would."""
    rescue: Rescue | None = None
    watches: bool = False
    """Whether rescues are looked for beside Kueue's own choices, as in shadow mode."""

    @property
    def label(self) -> str:
        return self.objective or self.policy

    def patience_in(self, snapshot: Snapshot, queue: str) -> Patience | None:
        return self.as_controller.patience_in(snapshot, queue) if self.as_controller else self.patience

    def governed(self, objectives: Collection[str]) -> "Contender":
        """Return it as the controller, if there are protections, PreemptionPolicies or a rescue.

        `objectives` are those that the policies give the queues, and are empty if there is no policy.
        """
        options = self.options
        if self.policy == "greedy" or not (objectives or options["protections"] or self.rescue):
            return self
        by_policy = self.is_default and bool(objectives)
        judging = JudgingOptions(
            policy=options.get("policy", "optimal"),
            objective=None if by_policy else options.get("objective"),
            protections=options["protections"],
            time_limit=options["time_limit"],
            patience=self.patience,
            rescue=self.rescue,
        )
        name = (min(objectives) if len(objectives) == 1 else "by-policy") if by_policy else self.objective
        return replace(self, objective=name, as_controller=judging)


GREEDY = Contender("greedy", options={"policy": "greedy"})


class Mirror:
    """This is the cluster that a policy sees. It catches up with the replay only when a policy is asked."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._queues, self._cluster = scenario, scenario.queues, scenario.queues
        self.jobs: dict[str, SimulatedJob] = {}
        """Those that the cluster has, by name."""
        self.line: set[SimulatedJob] = set()
        """The waiting jobs that it shows besides the one asked about. Only a rescue depends on them."""
        self._pending: set[SimulatedJob] = set()
        self._changed: dict[SimulatedJob, None] = {}

    def note(self, job: SimulatedJob) -> None:
        """Remember that a job's quota has changed since the policy was last asked."""
        self._changed[job] = None
        self.line.discard(job)

    def cluster(self, now: float, *asking: SimulatedJob) -> Cluster:
        """Return the queues, the jobs that hold quota, those of `line`, and these."""
        pending = self.line.union(asking)
        changed = self._changed | dict.fromkeys(pending ^ self._pending)
        shown = [job for job in changed if job.assignment or job in pending]
        gone = [job.name for job in changed if not job.assignment and job not in pending]
        gone = [name for name in gone if self.jobs.pop(name, None)]
        self.jobs.update((job.name, job) for job in shown)
        self._changed, self._pending = {}, pending
        if shown or gone or self._cluster.now != self._scenario.moment(now):
            self._cluster = self._cluster.update(map(self._manifest, shown), gone, self._scenario.moment(now))
        return self._cluster

    def alone(self, job: SimulatedJob) -> Cluster:
        """Return the queues with just this job, at the start of its run."""
        return self._queues.update([self._manifest(job)], (), self._scenario.moment(job.started))

    def edit(self, manifests: Sequence[Mapping[str, Any]]) -> None:
        self._queues, self._cluster = self._queues.update(manifests), self._cluster.update(manifests)

    def _manifest(self, job: SimulatedJob) -> dict[str, Any]:
        causes = {"": job.evictions - job.moves, MOVED: job.moves}
        counts = [
            {"reason": "Preempted", "underlyingCause": why, "count": n} for why, n in causes.items() if n
        ]
        status: dict[str, Any] = {"schedulingStats": {"evictions": counts}, "conditions": []}
        if job.assignment:
            status["admission"] = job.assignment.admission
            status["conditions"].append(self._condition("QuotaReserved", "QuotaReserved", job.started))
        if job.evicted_at is not None or (job.evictions and not job.assignment):
            message = f" {moving_to(job.destination.place)} {CHOSEN}" if job.destination else ""
            evicted = self._condition("Evicted", "Preempted", job.evicted_when[-1])
            status["conditions"].append(evicted | {"message": message})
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
        self.judging = replace(
            contender.as_controller or JudgingOptions(rescue=contender.rescue), weights=scenario.weights
        )
        self._progress: dict[SimulatedJob, Progress] = {}
        self._evicted_at: deque[float] = deque()
        """The times of the controller's evictions in the last minute."""

    def plan(self, job: SimulatedJob, now: float) -> Plan:
        cluster = self.mirror.cluster(now, job)
        started = time.perf_counter()
        return self._noted(solve(cluster, job.arrival.key, **self._options), started)

    def _noted(self, plan: Plan, started: float) -> Plan:
        self.seconds.append(time.perf_counter() - started)
        for each in plan.warnings:
            if each.code not in _OF_ONE_PLAN:
                self.warnings.setdefault(each.code, each)
        return plan

    def attempt(self, job: SimulatedJob, now: float) -> Attempt:
        """Return Kueue's attempt for a job, as the controller gets it."""
        return Attempt(self.mirror.cluster(now, job), job.name, self.judging)

    def answer(self, attempt: Attempt, job: SimulatedJob, now: float) -> tuple[Judgement, Answer]:
        started = time.perf_counter()
        judgement = attempt.judge()
        self._noted(judgement.ours, started)
        can_hold = not is_strict(attempt.request.queue) or (attempt.patience or Patience()).hold_strict_fifo
        progress = self._progress.get(job, Progress())
        return judgement, answer_to(
            judgement, progress._replace(recent_evictions=self._recent(now), can_hold=can_hold)
        )

    def rescue(self, attempt: Attempt, now: float) -> RescueAnswer:
        started = time.perf_counter()
        answer = judge_rescue(attempt, self._recent(now))
        self._noted(answer.plan or attempt.greedy, started)
        return answer

    def _recent(self, now: float) -> int:
        while self._evicted_at and self._evicted_at[0] + _MINUTE_S <= now:
            self._evicted_at.popleft()
        return len(self._evicted_at)

    def limit_eases_at(self, now: float) -> float:
        """Return when the oldest of the last minute's evictions stops counting towards the limit."""
        return self._evicted_at[0] + _MINUTE_S if self._recent(now) else math.inf

    def has_evicted_for(self, job: SimulatedJob) -> bool:
        return job in self._progress

    def note_evictions(self, job: SimulatedJob, victims: int, now: float, *, ours: bool) -> None:
        """Remember who has evicted for a job, as the controller does until that job starts."""
        if self.contender.as_controller:
            old = self._progress.get(job, Progress())
            self._progress[job] = Progress(old.rounds + ours, old.by_us or ours, old.by_kueue or not ours)
            self._evicted_at += [now] * victims if ours else []

    def note_start(self, job: SimulatedJob) -> None:
        self._progress.pop(job, None)

    def nomination(self, job: SimulatedJob, now: float) -> Choice:
        """Return Kueue's own answer, without running our checker on it.

        Even for a blocked job it may name flavors, on which Kueue then reserves quota for the rest of the
        cycle.
        """
        cluster = self.mirror.cluster(now, job)
        started = time.perf_counter()
        choice = KueueDecision(state_as(cluster, KueueState).request(job.name), cluster.now, []).greedy()
        if self.contender.policy == "greedy":
            self.seconds.append(time.perf_counter() - started)
        return choice


def contenders_of(
    policies: Sequence[str | Policy],
    objectives: Sequence[ObjectiveOption],
    protections: ProtectionsOption = (),
    time_limit: float = 10.0,
    patience: Patience | None = None,
    rescue: str | None = None,
) -> list[Contender]:
    """Return what to compare: first the greedy, then each policy, then the optimum for each objective.

    The greedy stands for Kueue as it is, so it has no protections, no patience and no rescue.
    """
    if isinstance(policies, str) or isinstance(objectives, str):
        raise InputError("policies and objectives: expected a list of them, not one name")
    shared = {
        "protections": parse_protections(protections),
        "time_limit": Options(time_limit=time_limit).time_limit,
    }
    found, mode = [GREEDY], parse_rescue(rescue)
    for given in policies:
        if given not in ("greedy", "optimal"):
            policy = POLICIES.get(given)
            name = given if isinstance(given, str) else policy.name
            found.append(Contender(name, None, {"policy": policy, **shared}, patience, rescue=mode))
    for objective in objectives or (["fewest"] if "optimal" in policies or not policies else []):
        parsed = parse_objective(objective)
        name = objective if isinstance(objective, str) else ",".join(parsed.measures)
        added = {measure.name: measure for measure in parsed.added}
        # A plug-in is looked up once here, not at each decision. A preset keeps its name, and so its limits.
        if added and parsed not in PRESETS.values():
            objective = [added.get(each, each) for each in parsed.measures]
        options = {"objective": objective, **shared}
        found.append(Contender("optimal", name, options, patience, not objectives, rescue=mode))
    labels = [each.label for each in found]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"two policies or objectives are called {twice[0]!r}")
    return found
