"""Works out our plan for one preemptor, or the reason why Kueue should decide. It writes nothing."""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from reprieve.cluster import Cluster, decide, state_as
from reprieve.common.lazy import cached_property
from reprieve.common.wording import count, figure, some
from reprieve.contract.options import Options
from reprieve.contract.protections import Limit
from reprieve.controller.runs import runs_of
from reprieve.controller.settings import ControlOptions
from reprieve.controller.signals import evicted_for, new_victims
from reprieve.engine import Task
from reprieve.kueue.api.eviction import preempt, set_condition
from reprieve.kueue.notices.cluster import is_unmodelled
from reprieve.kueue.state import KueueState
from reprieve.measures.candidates import Candidate, Candidates
from reprieve.measures.objectives import parse_objective
from reprieve.policies import POLICIES, planned
from reprieve.search.problem import Cutoff
from reprieve_models import Plan
from reprieve_models.control import HandOver

_FAULTS = ("internal-error", "plugin-")
_QUICK_S = 0.2
"""The time limit of a search whose only aim is to keep the protections."""

_Doubt = tuple[HandOver, str]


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
    def protects(self) -> bool:
        """Whether our plan keeps a protection that Kueue's would break."""
        return not self.reason and bool(_broken(self.kueue))


@dataclass(frozen=True)
class _Spare:
    """A protection of our own, for victims that would be of no use."""

    name: str
    marks: Callable[[Candidate], bool]

    def limits(self, candidates: Candidates) -> Iterator[Limit]:
        yield Limit([self.marks(each) for each in candidates])


class Attempt:
    """One preemptor in one state of the cluster. All plans for it share one run of Kueue's search."""

    def __init__(
        self, cluster: Cluster, name: str, settings: ControlOptions, hung: Collection[str] = ()
    ) -> None:
        """The `hung` victims are taken to keep their quota, and to be of no use as victims."""
        self.name, self.hung, self._given = name, frozenset(hung), settings
        if hung:
            cluster = _not_evicted(cluster, hung)
            spare = _Spare("--max-drain", lambda each: each.name in hung)
            settings = replace(settings, protections=[*settings.protections, spare])
        self.cluster, self.decision, self.settings = cluster, decide(cluster, name), settings
        self.state = state_as(cluster, KueueState)

    def asked_of(self, cluster: Cluster) -> "Attempt":
        """Return the same attempt in a newer state."""
        snapshot = state_as(cluster, KueueState).snapshot
        return Attempt(
            cluster, self.name, self._given, [each for each in self.hung if snapshot.holding(each)]
        )

    @cached_property
    def greedy(self) -> Plan:
        return Task(self.decision, Options(weights=self.settings.weights)).greedy()

    def judge(self) -> Judgement:
        """Search as the operator asked. A plug-in may make this take any time."""
        settings = self.settings
        cutoff = Cutoff(time.monotonic() + settings.time_limit)
        ours = self._plan(settings, "auto", cutoff)
        kueue = ours.baseline or ours
        if ours.flavors != kueue.flavors and len(new_victims(ours)) > 1:
            # Kueue guards the room only in its own flavors. Elsewhere an early victim would take it back.
            ours = self._plan(settings, "keep", Cutoff(cutoff.deadline))
        doubt = _fault(ours) or self._no_gain(ours, kueue) or self._unsafe(ours, kueue)
        return self._protecting(ours, kueue, doubt) if doubt else self._ours(ours, kueue)

    def judge_quickly(self, reason: HandOver, why: str) -> Judgement:
        """Leave the choice to Kueue for this reason, unless a short search can keep a protection."""
        settings = replace(self.settings, policy="greedy", objective=ControlOptions.objective)
        kueue = self._plan(settings, "auto", Cutoff(time.monotonic()))
        return self._protecting(kueue, kueue, (reason, why))

    def would_be_refused(self, plan: Plan) -> bool:
        """Whether Kueue would go on trying to evict others while the victims of this plan drain."""
        victims = [self.cluster.source("Workload", each.name) for each in new_victims(plan)]
        for each in victims:
            preempt(each, "InClusterQueue", "", self.cluster.now)
        return bool(new_victims(Attempt(self.cluster.update(victims), self.name, self.settings).greedy))

    def _protecting(self, ours: Plan, kueue: Plan, doubt: _Doubt) -> Judgement:
        """Whatever the doubt about the operator's search, a plain one may still keep the protections."""
        if _broken(kueue) and doubt[0] != "unmodelled":
            snapshot, scope = self.state.snapshot, self.settings.scope
            outside = _Spare("the scope", lambda each: not scope.covers(snapshot, each.queue))
            protections = [*self.settings.protections, outside]
            plain = replace(
                self.settings, policy="optimal", objective=ControlOptions.objective, protections=protections
            )
            for flavors in ("keep", "any"):
                plan = self._plan(plain, flavors, Cutoff(time.monotonic() + _QUICK_S))
                if _is_legal(plan) and not _fault(plan) and not self._unsafe(plan, kueue):
                    return self._ours(plan, kueue)
            if doubt[0] != "protected":
                doubt = doubt[0], f"{doubt[1]} So Kueue evicts although {_broken(kueue)[0]}."
        return Judgement(self, kueue, ours, *doubt)

    def _ours(self, ours: Plan, kueue: Plan) -> Judgement:
        return Judgement(
            self, kueue, ours, None, f"We evict {self._harm(ours)}, and Kueue {self._harm(kueue)}."
        )

    def _plan(self, settings: ControlOptions, flavors: str, cutoff: Cutoff) -> Plan:
        options = Options(
            parse_objective(settings.objective),
            flavors=flavors,
            weights=settings.weights,
            time_limit=settings.time_limit,
            protections=tuple(settings.protections),
        )
        return planned(self.cluster, self.decision, POLICIES.get(settings.policy), options, cutoff)

    def _no_gain(self, ours: Plan, kueue: Plan) -> _Doubt | None:
        broken = _broken(kueue)
        if _is_legal(ours) and (broken or self._values(ours) < self._values(kueue)):
            return None
        if any(each.code == "time-limit" for each in ours.warnings):
            return "time-limit", f"The search found no better plan in {figure(self.settings.time_limit)} s."
        if broken:
            return "protected", f"No plan keeps to the protections, so Kueue evicts although {broken[0]}."
        return "no-better", f"No plan is better than Kueue's, which evicts {self._harm(kueue)}."

    def _values(self, plan: Plan) -> list[float]:
        found = (plan.measures.get(name) for name in parse_objective(self.settings.objective).measures)
        return [float("-inf") if each is None else each for each in found]

    def _unsafe(self, ours: Plan, kueue: Plan) -> _Doubt | None:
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
        return [name for name in draining if evicted_for(self.state.workload(name)) in others]

    def _harm(self, plan: Plan) -> str:
        lost = runs_of(self.cluster, [each.name for each in new_victims(plan)])
        return f"{count(len(lost), 'Workload')} ({figure(sum(lost.values()))} GPU-hours of lost work)"


def unmodelled_in(plan: Plan) -> str:
    return next((each.message for each in plan.warnings if is_unmodelled(each)), "")


def _not_evicted(cluster: Cluster, names: Collection[str]) -> Cluster:
    manifests = [cluster.source("Workload", name) for name in names]
    for each in manifests:
        set_condition(each, "Evicted", False, "Hung", cluster.now)
    return cluster.update(manifests)


def _is_legal(plan: Plan) -> bool:
    return plan.outcome == "preempt" and not plan.violations


def _broken(kueue: Plan) -> list[str]:
    return [each.message for each in kueue.violations if each.rule == "protection"]


def _fault(ours: Plan) -> _Doubt | None:
    for warning in ours.warnings:
        if warning.code.startswith(_FAULTS):
            return "error", warning.message
    return ("unmodelled", message) if (message := unmodelled_in(ours)) else None
