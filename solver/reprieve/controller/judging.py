"""For one preemptor in one state: our plan, or the reason why Kueue should decide. It writes nothing."""

import time
from dataclasses import dataclass

from reprieve.cluster import Cluster, decide, state_as
from reprieve.common.lazy import cached_property
from reprieve.common.wording import count, figure, some
from reprieve.contract.options import Options
from reprieve.controller.settings import Settings
from reprieve.controller.signals import new_victims
from reprieve.engine import Task
from reprieve.kueue.auditing.evidence import charge_of
from reprieve.kueue.notices import is_unmodelled
from reprieve.kueue.snapshot import Snapshot
from reprieve.kueue.state import KueueState
from reprieve.measures.objectives import parse_objective
from reprieve.policies import POLICIES, planned
from reprieve.search.problem import Cutoff
from reprieve_models import Plan
from reprieve_models.control import HandOver

_FAULTS = ("internal-error", "plugin-")


@dataclass(frozen=True)
class Judgement:
    kueue: Plan
    ours: Plan
    reason: HandOver | None
    """None if our plan should be carried out."""
    message: str

    @property
    def chosen(self) -> Plan:
        return self.kueue if self.reason else self.ours


class Question:
    """One preemptor in one state. Kueue's search is made once for all the plans."""

    def __init__(self, cluster: Cluster, name: str, settings: Settings) -> None:
        self.cluster, self._decision, self._settings = cluster, decide(cluster, name), settings

    @cached_property
    def greedy(self) -> Plan:
        return Task(self._decision, Options(weights=self._settings.weights)).greedy()

    def judge(self) -> Judgement:
        settings, snapshot = self._settings, state_as(self.cluster, KueueState).snapshot
        cutoff = Cutoff(time.monotonic() + settings.time_limit)
        ours = self._plan("auto", cutoff)
        kueue = ours.baseline or ours
        if ours.flavors != kueue.flavors and len(new_victims(ours)) > 1:
            # Kueue guards the room only in its own flavors. Elsewhere an early victim would take it back.
            ours = self._plan("keep", Cutoff(cutoff.deadline))
        doubt = _fault(ours) or _no_gain(ours, kueue, settings) or _unsafe(ours, kueue, snapshot, settings)
        reason, message = doubt or (None, f"We evict {_harm(ours)}, and Kueue {_harm(kueue)}.")
        return Judgement(kueue, ours, reason, message)

    def _plan(self, flavors: str, cutoff: Cutoff) -> Plan:
        settings = self._settings
        options = Options(
            parse_objective(settings.objective),
            flavors=flavors,
            weights=settings.weights,
            time_limit=settings.time_limit,
            protections=tuple(settings.protections),
        )
        return planned(self.cluster, self._decision, POLICIES.get(settings.policy), options, cutoff)


def unmodelled_in(plan: Plan) -> str:
    return next((each.message for each in plan.warnings if is_unmodelled(each)), "")


def _fault(ours: Plan) -> tuple[HandOver, str] | None:
    for warning in ours.warnings:
        if warning.code.startswith(_FAULTS):
            return "error", warning.message
    return ("unmodelled", message) if (message := unmodelled_in(ours)) else None


def _no_gain(ours: Plan, kueue: Plan, settings: Settings) -> tuple[HandOver, str] | None:
    broken = [each.message for each in kueue.violations if each.rule == "protection"]
    if ours.outcome == "preempt" and not ours.violations and (broken or _is_better(ours, kueue, settings)):
        return None
    if any(each.code == "time-limit" for each in ours.warnings):
        return "time-limit", f"The search found no better plan in {figure(settings.time_limit)} s."
    if broken:
        return "protected", f"No plan keeps to the protections, so Kueue evicts although {broken[0]}."
    return "no-better", f"No plan is better than Kueue's, which evicts {_harm(kueue)}."


def _is_better(ours: Plan, kueue: Plan, settings: Settings) -> bool:
    def values(plan: Plan) -> list[float]:
        found = (plan.measures.get(name) for name in parse_objective(settings.objective).measures)
        return [float("-inf") if each is None else each for each in found]

    return values(ours) < values(kueue)


def _unsafe(ours: Plan, kueue: Plan, snapshot: Snapshot, settings: Settings) -> tuple[HandOver, str] | None:
    if not ours.scheduler_would_admit:
        return "would-not-admit", "After our evictions Kueue would still not admit it at once."
    counted = {each.name for each in kueue.victims}
    leaving = [each.name for each in ours.victims if each.already_evicted and each.name not in counted]
    if promised := _promised_to_others(leaving, ours.workload, snapshot):
        return "would-not-admit", f"The room that {some(promised)} will leave is another preemptor's."
    outside = {each.queue for each in new_victims(ours) if not settings.scope.covers(snapshot, each.queue)}
    if outside:
        return "out-of-scope", f"Our plan evicts from {some(outside)}, which we do not cover."
    return None


def _promised_to_others(draining: list[str], preemptor: str, snapshot: Snapshot) -> list[str]:
    others = {each.uid for key, each in snapshot.pending.items() if key != preemptor} if draining else set()
    return [name for name in draining if evicted_for(snapshot, name) in others]


def evicted_for(snapshot: Snapshot, name: str) -> str:
    """Return the UID of the preemptor for which a Workload is draining."""
    victim = snapshot.workload(name)
    evicted = victim.condition("Evicted") if victim else None
    return charge_of(victim, evicted).preemptor_uid if victim and evicted and evicted.holds else ""


def lost_work(plan: Plan) -> float:
    return sum(each.lost_work for each in new_victims(plan))


def _harm(plan: Plan) -> str:
    return f"{count(len(new_victims(plan)), 'Workload')} ({figure(lost_work(plan))} GPU-hours of lost work)"
