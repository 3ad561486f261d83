"""This module says whose turn it is, so that no rescue passes a Workload that Kueue would start first."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from heapq import merge
from itertools import islice

from reprieve.cluster import Cluster, decide, state_as
from reprieve.common.wording import some
from reprieve.contract.reporting import choice_of
from reprieve.kueue.api.back_off import held_for, is_held, is_held_for_protection
from reprieve.kueue.cache.admissibility import cluster_queue, refusal
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.entries import CycleEntry, Rank
from reprieve.kueue.cycle.heads import request_of, results_of
from reprieve.kueue.cycle.line import in_line, is_strict, rank
from reprieve.kueue.forecast import Forecast, Moment, QueuedWorkload, competitors
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.judging.options import JudgingOptions
from reprieve.kueue.preemption.waiters import is_within_nominal
from reprieve.kueue.request import Request
from reprieve.kueue.rescuing.room import without
from reprieve.kueue.state import KueueState
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.problem import Cutoff
from reprieve_models import Plan
from reprieve_models.workloads import Workload

_MOST_LOOKED_AT, _MOST_SHAPES = 500, 20
"""Of one BestEffortFIFO line, so many Workloads are looked at, and so many that differ are tried."""
_MOST_FLAVORS = 16
"""The choices of flavors that are tried to see whether a Workload would borrow."""


def next_in_line(snapshot: Snapshot, now: datetime, settings: JudgingOptions) -> Iterator[Request]:
    """Yield the Workloads of the queues with a rescue, in the order in which Kueue would try them.

    Each is next in its queue if all before it are blocked. Among queues, those that borrow nothing go first.
    """
    lines = [
        _tried(snapshot, queue, line)
        for queue, line in in_line(snapshot, now).items()
        if settings.rescue_in(snapshot, queue) != "Never"
    ]
    return merge(*lines, key=_seniority)


def _tried(snapshot: Snapshot, queue: str, line: Sequence[Workload]) -> Iterator[Request]:
    seen = set[object]()
    for workload in line[: 1 if is_strict(snapshot.forest.queues[queue]) else _MOST_LOOKED_AT]:
        request = request_of(snapshot, workload, queue)
        if (shape := QueuedWorkload.of(request).shape) not in seen and len(seen) < _MOST_SHAPES:
            seen.add(shape)
            yield request


def _seniority(request: Request) -> tuple[bool, Rank]:
    def is_within(asked: dict[tuple[str, str], int]) -> bool:
        ledger = Ledger(request.table.tree, {pair: request.table.used(pair) for pair in asked})
        return is_within_nominal(request.member.index, asked.items(), ledger)

    choices = islice(request.flavor_choices(), _MOST_FLAVORS)
    borrows = not any(is_within(request.amounts(each, request.full_counts)) for each in choices)
    return borrows, rank(request.snapshot.settings, request.workload)


def why_not_yet(attempt: Attempt, plan: Plan, cutoff: Cutoff) -> str:
    """Say whom a rescue by this plan would pass, if anyone. Kueue's next cycles are run to see."""
    snapshot, now = attempt.state.snapshot, attempt.cluster.now
    if unready := set(snapshot.unready).difference(each.name for each in plan.victims):
        return f"With blockAdmission, nothing is admitted until the pods of {some(unready)} are ready."
    waiting = competitors(snapshot, now, attempt.request.queue.name, _held_by_us(snapshot))
    if all(each.name != attempt.name for each in waiting):
        return "Kueue does not try it now."
    try:
        return _who_is_first(attempt, plan, waiting, cutoff) if waiting[1:] else ""
    except OutOfTimeError:
        return "Time ran out before it was known whom Kueue starts first."


def rivals_of(cluster: Cluster, plan: Plan, cutoff: Cutoff) -> Iterator[Workload]:
    """Yield the waiting Workloads that Kueue could admit into the room of a plan's victims, as time allows.

    Those of StrictFIFO queues are left out: if they were held, others would pass them.
    """
    state = state_as(cluster, KueueState)
    waiting = competitors(state.snapshot, cluster.now, state.request(plan.workload).queue.name)
    freed = Moment(
        state_as(without(cluster, (each.name for each in plan.victims)), KueueState).snapshot, cluster.now
    )
    for each in sorted(waiting, key=lambda each: each.rank):
        is_free = each.name != plan.workload and not is_strict(state.snapshot.forest.queues[each.queue])
        if (
            is_free
            and not each.workload.admission
            and cutoff.seconds_left() > 0
            and not freed.head(each)[1].blocked
        ):
            yield each.workload


def _held_by_us(snapshot: Snapshot) -> Iterator[tuple[str, Workload]]:
    """Yield those that Kueue alone would have in line, with their ClusterQueues."""
    for each in filter(is_held, snapshot.pending.values()):
        queue = cluster_queue(snapshot, each)
        if queue and not (held_for(each) or is_held_for_protection(each) or refusal(snapshot, each)):
            yield queue.name, each


def _who_is_first(attempt: Attempt, plan: Plan, waiting: Sequence[QueuedWorkload], cutoff: Cutoff) -> str:
    snapshot, now, name = attempt.state.snapshot, attempt.cluster.now, attempt.name
    forecast = Forecast(Moment(snapshot, now), waiting)
    after, turn = forecast.finish(cutoff), forecast.predict(name, cutoff)
    if turn.head.entry.name != name:
        return f"It waits behind {turn.head.entry.name} in a StrictFIFO queue."
    if soon := [each.name for each in forecast.started if not each.victims or each.name == name]:
        return f"Kueue is about to start {some(soon)}."
    later = decide(Cluster(KueueState(after), now, True), name, moving=bool(plan.moves))
    if forecast.started and later.obstacles(choice_of(plan)):
        return f"Kueue starts {some(each.name for each in forecast.started)} first, in the same room."
    strict = {e.queue: e for e in waiting if e.name != name and is_strict(snapshot.forest.queues[e.queue])}
    heads = (forecast.predict(each.name, cutoff).head for each in strict.values())
    keeping = [each.entry for each in heads if each.outcome == "reserves" and each.entry.name != name]
    if keeping and not _has_quota_beside(attempt, plan, keeping):
        return f"Kueue keeps the quota for {some(each.name for each in keeping)}, a StrictFIFO head."
    return ""


def _has_quota_beside(attempt: Attempt, plan: Plan, keeping: Sequence[CycleEntry]) -> bool:
    """Whether Kueue would admit it by this plan in a cycle in which these blocked heads reserve quota."""
    request, snapshot = attempt.request, attempt.state.snapshot
    victims = [] if plan.moves else list(filter(None, (snapshot.holding(each.name) for each in plan.victims)))
    place, usage = rank(snapshot.settings, request.workload), request.amounts(plan.flavors, plan.counts)
    ours = CycleEntry(attempt.name, request.member.index, place, usage, victims)
    heads = [(attempt.state.request(each.name), each) for each in (*keeping, ours)]
    return any(each.starts for each in results_of(snapshot, heads))
