"""Carries out one plan, victim by victim, and checks each eviction against the newest state."""

from collections.abc import Iterator
from datetime import datetime

from reprieve.common.wording import count, figure, some
from reprieve.contract.options import Options
from reprieve.contract.protections import hard_ones
from reprieve.controller.accounts import Account
from reprieve.controller.context import Context
from reprieve.controller.settings import LONGEST_SEARCH_S
from reprieve.controller.signals import draining_for, is_our_victim, signal_of
from reprieve.engine import Task
from reprieve.kueue.api.eviction import CONFIGURED, accommodating
from reprieve.kueue.api.marks import CHOSEN, IN_PLACE
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.judging.attempt import Attempt, Judgement
from reprieve.kueue.judging.runs import Losses, Run, new_victims, runs_of
from reprieve.search.problem import Cutoff
from reprieve_models import Plan, Proposal, Victim
from reprieve_models.workloads import Workload


def evict(
    context: Context,
    account: Account,
    name: str,
    reason: str,
    ground: str,
    held_until: datetime | None = None,
) -> Losses:
    """Evict one Workload for a preemptor, and book it. Return nothing if the victim changed first."""
    view, bookkeeper = context.view, context.bookkeeper
    [(run, lost)] = runs_of(view.now(), [name]).items()
    config = view.snapshot.forest.queues[account.queue].preemption_config if reason == CONFIGURED else ""
    rule = config and f"because of preemption config {config},"
    message = " ".join(filter(None, [accommodating(view.state.workload(account.key)), rule, ground, CHOSEN]))
    bookkeeper.unanswered.add(run)
    if not context.writer.evict(name, reason, message, held_until, config):
        bookkeeper.unanswered.discard(run)
        context.writer.refresh(name)
        return {}
    bookkeeper.evicted(account, run, lost)
    return {run: lost}


def carry_out(context: Context, account: Account, judgement: Judgement) -> Iterator[Losses]:
    """Yield each victim once it is evicted. Stop where the chosen plan no longer holds."""
    plan, asked, view = judgement.chosen, judgement.attempt, context.view
    preemptor, counted, checked = asked.state.workload(plan.workload), list(plan.victims), asked.state
    if not context.writer.refresh(preemptor.key):
        return
    done: list[Run] = []
    for victim in new_victims(plan):
        view.advance()
        if view.state is not checked:
            if not _is_as_planned(view.snapshot, asked.state.snapshot, preemptor, victim):
                break
            attempt = asked.asked_of(view.now())
            if not _suffices(attempt, plan, counted):
                break
            others = [each for each in counted if each is not victim]
            if _suffices(attempt, plan, others):
                counted = others
                continue
        workload = view.state.workload(victim.name)
        if not (lost := evict(context, account, victim.name, victim.reason, IN_PLACE if asked.hung else "")):
            break
        checked = view.state
        done += lost
        why = f"Preempted by reprieve to accommodate {preemptor.key} ({victim.reason})."
        context.writer.tell(workload, "Preempted", f"{why} {purpose(judgement)}")
        yield lost
    if done:
        note = f"reprieve preempted {some(each.name for each in done)} to make room. {purpose(judgement)}"
        context.writer.tell(preemptor, "PreemptedWorkload", note)


def purpose(judgement: Judgement) -> str:
    """Say what our choice of victims achieves."""
    if hung := judgement.attempt.hung:
        return f"This is in place of {some(hung)}, which did not stop within --max-drain."
    ours, kueue = (
        runs_of(judgement.attempt.cluster, [each.name for each in new_victims(plan)])
        for plan in (judgement.chosen, judgement.kueue)
    )
    return (
        f"This spares {some(each.name for each in kueue.keys() - ours.keys()) or 'nobody'}: "
        f"{count(len(ours), 'eviction')} instead of Kueue's {len(kueue)}, and "
        f"{figure(sum(ours.values()))} GPU-hours lost instead of {figure(sum(kueue.values()))}."
    )


def _is_as_planned(snapshot: Snapshot, planned_on: Snapshot, preemptor: Workload, victim: Victim) -> bool:
    """Whether the preemptor still asks, Kueue has evicted nobody for it since, and the victim still runs."""
    waiting, holding = snapshot.pending.get(preemptor.key), snapshot.holding(victim.name)
    if waiting is None or waiting.uid != preemptor.uid or signal_of(waiting) is None:
        return False
    now, then = (
        {each.key for each in draining_for(state, preemptor) if not is_our_victim(each)}
        for state in (snapshot, planned_on)
    )
    return now <= then and holding is not None and holding.uid == victim.uid and not holding.draining


def _suffices(attempt: Attempt, plan: Plan, victims: list[Victim]) -> bool:
    """Those that have released their quota meanwhile count no more."""
    holdings = ((each, attempt.state.snapshot.holding(each.name)) for each in victims)
    names = [each.name for each, holding in holdings if holding and holding.uid == each.uid]
    proposal = Proposal(victims=names, flavors=plan.flavors, counts=plan.counts, placement=plan.placement)
    terms = Options(guard=False, flavors="any", protections=hard_ones(attempt.protections))
    task = Task(attempt.decision, terms)
    return not task.violations(task.choice(proposal, Cutoff.after(LONGEST_SEARCH_S)))
