"""Carrying out one plan, victim by victim, each against the newest state."""

import time
from collections import deque
from collections.abc import Iterator
from datetime import datetime, timedelta

from reprieve.cluster import decide
from reprieve.common.wording import count, figure, some
from reprieve.contract.options import Options
from reprieve.controller.clock import Clock
from reprieve.controller.judging import Judgement, lost_work
from reprieve.controller.settings import LONGEST_SEARCH_S, Settings
from reprieve.controller.signals import new_victims, signal_of
from reprieve.controller.view import View
from reprieve.controller.writes import Writer
from reprieve.engine import Task
from reprieve.kueue.auditing.evidence import CHOSEN, is_ours
from reprieve.kueue.eviction import accommodating
from reprieve.kueue.snapshot import Snapshot
from reprieve.search.problem import Cutoff
from reprieve_models import Plan, Proposal, Victim
from reprieve_models.workloads import Workload

_MINUTE = timedelta(minutes=1)


class Evictor:
    def __init__(self, view: View, writer: Writer, clock: Clock, settings: Settings) -> None:
        self._view, self._writer, self._clock, self._settings = view, writer, clock, settings
        self._terms = Options(guard=False, flavors="any", protections=tuple(settings.protections))
        self._recent = deque(sorted(_our_evictions(view.snapshot)))

    def exceeds_rate(self, plan: Plan) -> bool:
        while self._recent and self._clock.now() - self._recent[0] > _MINUTE:
            self._recent.popleft()
        return len(self._recent) + len(new_victims(plan)) > self._settings.evictions_per_minute

    def carry_out(self, judgement: Judgement) -> Iterator[Victim]:
        """Yield each victim once it is evicted. Stop where the plan no longer holds."""
        plan, view, checked = judgement.ours, self._view, self._view.state
        preemptor, counted = checked.workload(plan.workload), list(plan.victims)
        if not self._writer.refresh(preemptor.key):
            return
        done = []
        for victim in new_victims(plan):
            view.advance()
            if view.state is not checked:
                if not self._is_as_planned(preemptor, victim):
                    break
                task = Task(decide(view.now(), preemptor.key), self._terms)
                if not self._suffices(task, plan, counted):
                    break
                others = [each for each in counted if each is not victim]
                if self._suffices(task, plan, others):
                    counted = others
                    continue
            workload = view.state.workload(victim.name)
            if not self._writer.evict(victim.name, victim.reason, f"{accommodating(preemptor)} {CHOSEN}"):
                self._writer.refresh(victim.name)
                break
            checked = view.state
            self._recent.append(self._clock.now())
            done.append(victim.name)
            why = f"Preempted by reprieve to accommodate {preemptor.key} ({victim.reason})."
            self._writer.tell(workload, "Preempted", f"{why} {_spared(judgement)}")
            yield victim
        if done:
            note = f"reprieve preempted {some(done)} to make room. {_spared(judgement)}"
            self._writer.tell(preemptor, "PreemptedWorkload", note)

    def _is_as_planned(self, preemptor: Workload, victim: Victim) -> bool:
        snapshot = self._view.snapshot
        waiting, holding = snapshot.pending.get(preemptor.key), snapshot.holding(victim.name)
        still_asks = waiting is not None and waiting.uid == preemptor.uid and signal_of(waiting) is not None
        return still_asks and holding is not None and holding.uid == victim.uid and not holding.draining

    def _suffices(self, task: Task, plan: Plan, victims: list[Victim]) -> bool:
        """Those that have released their quota meanwhile count no more."""
        holdings = ((each, self._view.snapshot.holding(each.name)) for each in victims)
        names = [each.name for each, holding in holdings if holding and holding.uid == each.uid]
        proposal = Proposal(victims=names, flavors=plan.flavors, counts=plan.counts, placement=plan.placement)
        return not task.violations(task.choice(proposal, Cutoff(time.monotonic() + LONGEST_SEARCH_S)))


def _our_evictions(snapshot: Snapshot) -> Iterator[datetime]:
    """The objects remember them, so a restart does not reset the limit."""
    for entry in snapshot.store.entries("Workload").values():
        evicted = entry.model.condition("Evicted") if isinstance(entry.model, Workload) else None
        if evicted and evicted.last_transition_time and is_ours(evicted):
            yield evicted.last_transition_time


def _spared(judgement: Judgement) -> str:
    ours, kueue = new_victims(judgement.ours), new_victims(judgement.kueue)
    spared = {each.name for each in kueue} - {each.name for each in ours}
    lost, theirs = figure(lost_work(judgement.ours)), figure(lost_work(judgement.kueue))
    return (
        f"This spares {some(spared) or 'nobody'}: {count(len(ours), 'eviction')} instead of Kueue's "
        f"{len(kueue)}, and {lost} GPU-hours lost instead of {theirs}."
    )
