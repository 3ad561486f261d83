"""Works out our plan for one preemptor, or the reason why Kueue should decide. It writes nothing."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from reprieve.cluster import Cluster, decide, state_as
from reprieve.common.lazy import cached_property
from reprieve.common.wording import clock_time, count, figure, some
from reprieve.contract.decision import Decision
from reprieve.contract.giving_way import GAVE_WAY
from reprieve.contract.options import Options
from reprieve.contract.protections import Bound, Protection, Spared
from reprieve.engine import Task
from reprieve.kueue.api.eviction import preempt, set_condition
from reprieve.kueue.api.marks import evicted_for
from reprieve.kueue.decision import KueueDecision
from reprieve.kueue.judging.doubts import Doubt, fault_in, hard_bounds_of
from reprieve.kueue.judging.options import DEFAULT_OBJECTIVE, JudgingOptions
from reprieve.kueue.judging.runs import new_victims, runs_of
from reprieve.kueue.request import Request
from reprieve.kueue.state import KueueState
from reprieve.measures.candidates import Candidates
from reprieve.measures.objectives import Objective, parse_objective
from reprieve.patience import Patience
from reprieve.policies import POLICIES, Policy, planned
from reprieve.search.problem import Cutoff
from reprieve_models import Plan
from reprieve_models.control import HandOver

STAMP_S = 1.0
"""An admission is stamped in whole seconds, so a minimum running time is given this much longer to end."""

_QUICK_S = 0.2
"""The time limit of a search whose only aim is to keep the protections."""

_PLAIN = parse_objective(DEFAULT_OBJECTIVE)
"""The objective of that search. It has no plug-in."""


class Barrier(NamedTuple):
    """What keeps a preemptor waiting: a hard protection of one of the victims that Kueue wants."""

    protection: str
    """Its name. It is empty where we cannot tell whom Kueue wants."""
    why: str
    next_end_s: float
    """The seconds until the next minimum running time ends in the cohort tree, when a plan may appear."""


@dataclass(frozen=True)
class Judgement:
    """Our plan beside Kueue's for one preemptor, and which of the two should be carried out."""

    attempt: "Attempt"
    kueue: Plan
    ours: Plan
    reason: HandOver | None
    """None if our plan should be carried out."""
    message: str

    @property
    def chosen(self) -> Plan:
        return self.kueue if self.reason else self.ours

    @property
    def is_ours_to_do(self) -> bool:
        """Whether we could carry out the chosen plan ourselves, even if it is Kueue's own."""
        snapshot, scope = self.attempt.state.snapshot, self.attempt.settings.scope
        is_covered = all(scope.covers(snapshot, each.queue) for each in new_victims(self.chosen))
        return self.reason != "unmodelled" and _is_legal(self.chosen) and is_covered

    @property
    def barrier(self) -> Barrier | None:
        """What bars Kueue's plan, where we have none of our own."""
        return self.attempt.barrier_to(self.kueue) if self.reason else None

    @property
    def protects(self) -> bool:
        """Whether our plan keeps a protection that Kueue's would break."""
        return not self.reason and bool(_broken(self.kueue))


class Attempt:
    """One preemptor in one state of the cluster. All plans for it share one run of Kueue's search."""

    def __init__(
        self, cluster: Cluster, name: str, settings: JudgingOptions, hung: Collection[str] = ()
    ) -> None:
        """The `hung` victims are taken to keep their quota, and to be of no use as victims."""
        self.name, self.hung, self.settings = name, frozenset(hung), settings
        self.cluster = _not_evicted(cluster, hung) if hung else cluster
        self.state = state_as(self.cluster, KueueState)

    @classmethod
    def imagined(
        cls, request: Request, now: datetime, protections: Sequence[Protection], time_limit: float
    ) -> "Attempt":
        """Return the attempt for a request that need not be in its snapshot, under just these protections."""
        cluster = Cluster(KueueState(request.snapshot), now, True)
        attempt = cls(cluster, request.workload.key, JudgingOptions(time_limit=time_limit))
        attempt.request, attempt.decision = request, KueueDecision(request, now, [])
        attempt._in_force = tuple(protections)
        return attempt

    @cached_property
    def decision(self) -> Decision:
        return decide(self.cluster, self.name)

    @cached_property
    def _in_force(self) -> tuple[Protection, ...]:
        return self.settings.protections_in(self.state)

    def asked_of(self, cluster: Cluster) -> "Attempt":
        """Return the same attempt in a newer state."""
        snapshot = state_as(cluster, KueueState).snapshot
        return Attempt(cluster, self.name, self.settings, list(filter(snapshot.holding, self.hung)))

    @cached_property
    def request(self) -> Request:
        return self.state.request(self.name)

    @cached_property
    def patience(self) -> Patience | None:
        return self.settings.patience_in(self.state.snapshot, self.request.queue.name)

    @cached_property
    def protections(self) -> tuple[Protection, ...]:
        """Those of the operator, and one that keeps a plan from counting on hung victims."""
        hung = [Spared("--max-drain", self.decision.rows(self.hung))] if self.hung else []
        return *self._in_force, *hung

    @cached_property
    def greedy(self) -> Plan:
        return Task(self.decision, Options(weights=self.settings.weights)).greedy()

    @cached_property
    def _candidates(self) -> Candidates:
        return self.decision.candidates(self.settings.weights)

    @cached_property
    def hard_bounds(self) -> list[Bound]:
        return list(hard_bounds_of(self._in_force, self._candidates))

    @cached_property
    def next_end_s(self) -> float:
        """The seconds until the next hard protection ends by itself in the cohort tree."""
        return min((each.seconds_left(self._candidates).min() for each in self.hard_bounds), default=math.inf)

    def barrier_to(self, plan: Plan) -> Barrier | None:
        """Return the hard protection that a plan breaks for the longest, if it breaks any."""
        rows = self.decision.rows(each.name for each in plan.victims)
        ends = {
            each: each.seconds_left(self._candidates)[np.isin(each.rows, rows)].max()
            for each in (self.hard_bounds if rows else ())
            if each.is_broken_by(rows)
        }
        if not ends:
            return None
        bound = max(ends, key=ends.__getitem__)
        why = f"Kueue's choice of victims is barred: {bound.violation(rows, self._candidates).message}"
        if ends[bound] < math.inf:
            why += f" until {clock_time(self.cluster.now + timedelta(seconds=ends[bound]))}"
        return Barrier(bound.protection.name, f"{why}.", float(self.next_end_s))

    def judge(self) -> Judgement:
        """Search as the operator asked. A plug-in may make this take any time."""
        if not self.settings.scope.covers(self.state.snapshot, self.request.queue.name):
            return self.judge_quickly("out-of-scope", "We do not cover its queue.")
        policy, cutoff = self.settings.policy, Cutoff.after(self.settings.time_limit)
        ours = self._plan(policy, self.objective, self.protections, "auto", cutoff)
        kueue = ours.baseline or ours
        if ours.flavors != kueue.flavors and len(new_victims(ours)) > 1:
            # Kueue guards the room only in its own flavors. Elsewhere an early victim would take it back.
            kept = self._plan(policy, self.objective, self.protections, "keep", Cutoff(cutoff.deadline))
            ours = min(kept, ours, key=_soft_breaches)
        doubt = fault_in(ours) or self._no_gain(ours, kueue) or self._unsafe(ours, kueue)
        return self._protecting(ours, kueue, doubt) if doubt else self._ours(ours, kueue)

    def judge_quickly(self, reason: HandOver, why: str) -> Judgement:
        """Leave the choice to Kueue for this reason, unless a short search can keep a protection."""
        kueue = self._plan("greedy", _PLAIN, self.protections, "auto", Cutoff.after(0))
        return self._protecting(kueue, kueue, (reason, why))

    def would_be_refused(self, plan: Plan) -> bool:
        """Whether Kueue would go on trying to evict others while the victims of this plan drain."""
        victims = [self.cluster.source("Workload", each.name) for each in new_victims(plan)]
        for each in victims:
            preempt(each, "InClusterQueue", "", self.cluster.now)
        return bool(new_victims(Attempt(self.cluster.update(victims), self.name, self.settings).greedy))

    @cached_property
    def objective(self) -> Objective:
        flag = self.settings.objective
        policy = self.state.snapshot.policies.objective(self.request.queue.name, has_flag=flag is not None)
        return parse_objective((policy and policy.spec.objective) or flag or DEFAULT_OBJECTIVE)

    def _protecting(self, ours: Plan, kueue: Plan, doubt: Doubt) -> Judgement:
        """Whatever the doubt about the operator's search, a plain one may still keep the protections."""
        if not _broken(kueue) or doubt[0] == "unmodelled":
            return Judgement(self, kueue, ours, *doubt)
        snapshot, scope = self.state.snapshot, self.settings.scope
        outside = [each for each in self.request.table.tree.queues if not scope.covers(snapshot, each)]
        protections = (*self.protections, Spared("the scope", self._candidates.rows_in(outside)))
        found = []
        for flavors in ("keep", "any"):
            plan = self._plan("optimal", _PLAIN, protections, flavors, Cutoff.after(_QUICK_S))
            if _is_legal(plan) and not fault_in(plan) and not self._unsafe(plan, kueue):
                found.append(plan)
                if not _soft_breaches(plan):
                    break
        best = min(found, key=_soft_breaches, default=None)
        if best is None:
            return Judgement(self, kueue, ours, *doubt)
        # Where soft protections have to give way, Kueue's own choice may be as good as any.
        theirs = best.baseline or kueue
        return self._ours(best, theirs) if _broken(theirs) else Judgement(self, theirs, ours, *doubt)

    def _ours(self, ours: Plan, kueue: Plan) -> Judgement:
        return Judgement(
            self, kueue, ours, None, f"We evict {self._harm(ours)}, and Kueue {self._harm(kueue)}."
        )

    def _plan(
        self,
        policy: str | Policy,
        objective: Objective,
        protections: Sequence[Protection],
        flavors: str,
        cutoff: Cutoff,
    ) -> Plan:
        options = Options(
            objective,
            flavors=flavors,
            weights=self.settings.weights,
            time_limit=self.settings.time_limit,
            protections=tuple(protections),
        )
        return planned(self.cluster, self.decision, POLICIES.get(policy), options, cutoff)

    def _no_gain(self, ours: Plan, kueue: Plan) -> Doubt | None:
        broken = _broken(kueue)
        if _is_legal(ours) and (broken or self._values(ours) < self._values(kueue)):
            return None
        if any(each.code == "time-limit" for each in ours.warnings):
            return "time-limit", f"The search found no better plan in {figure(self.settings.time_limit)} s."
        if broken:
            return (
                "protected",
                f"We have no plan that Kueue would admit and that does better, although {broken[0]}.",
            )
        return "no-better", f"No plan is better than Kueue's, which evicts {self._harm(kueue)}."

    def _values(self, plan: Plan) -> list[float]:
        found = (plan.measures.get(name) for name in self.objective.measures)
        return [float("-inf") if each is None else each for each in found]

    def _unsafe(self, ours: Plan, kueue: Plan) -> Doubt | None:
        if not ours.scheduler_would_admit:
            return "would-not-admit", "After our evictions Kueue would still not admit it at once."
        counted = {each.name for each in kueue.victims}
        leaving = [each.name for each in ours.victims if each.already_evicted and each.name not in counted]
        if promised := self._promised_to_others(leaving):
            return "would-not-admit", f"The room that {some(promised)} will leave is another preemptor's."
        snapshot, scope = self.state.snapshot, self.settings.scope
        if outside := {each.queue for each in new_victims(ours) if not scope.covers(snapshot, each.queue)}:
            return "out-of-scope", f"Our plan evicts from {some(outside)}, which we do not cover."
        return None

    def _promised_to_others(self, draining: list[str]) -> list[str]:
        pending = self.state.snapshot.pending.items() if draining else ()
        others = {each.uid for key, each in pending if key != self.name}
        return [
            name
            for name in draining
            if evicted_for(self.state.workload(name), self.state.snapshot.workload) in others
        ]

    def _harm(self, plan: Plan) -> str:
        lost = runs_of(self.cluster, [each.name for each in new_victims(plan)])
        return f"{count(len(lost), 'Workload')} ({figure(sum(lost.values()))} GPU-hours of lost work)"


def _not_evicted(cluster: Cluster, names: Collection[str]) -> Cluster:
    manifests = [cluster.source("Workload", name) for name in names]
    for each in manifests:
        set_condition(each, "Evicted", False, "Hung", cluster.now)
    return cluster.update(manifests)


def _is_legal(plan: Plan) -> bool:
    return plan.outcome == "preempt" and not plan.violations


def _broken(kueue: Plan) -> list[str]:
    return [each.message for each in kueue.violations if each.rule == "protection"]


def _soft_breaches(plan: Plan) -> int:
    return sum(each.code == GAVE_WAY for each in plan.warnings)
