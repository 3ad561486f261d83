"""The jobs whose end a Workload waits for: in a timeline that starts it, or where no end is known."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product
from typing import TypeVar

import numpy as np

from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.cache.table import Table
from reprieve.kueue.cycle.entries import CycleEntry
from reprieve.kueue.cycle.heads import entry_of, request_of
from reprieve.kueue.diagnosis.analysis import Analysis
from reprieve.kueue.forecast import Forecast, Moment, QueuedWorkload
from reprieve.kueue.greedy import GreedyView, nominate
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request
from reprieve.kueue.timing.ends import Ending
from reprieve.kueue.timing.timeline import Admission
from reprieve.search.problem import Cutoff

_MOST_RIVALS = 8
"""With up to this many others waiting, the ends that start a Workload are found with those taking turns."""
_MOST_WORK = 2000
"""The tries at leaving jobs out of a set that is enough stop when their sizes add up to this."""
_T = TypeVar("_T")


def needed(admission: Admission, ended: Sequence[tuple[Holding, Ending]]) -> list[tuple[Holding, Ending]]:
    """Return those of the ends before an admission without which it would have lacked quota or nodes."""
    ours, ledger, found = admission.holding, admission.ledger.copy(), []
    queues, domains = ledger.tree.queues, {each.values for each in ours.domain_requests}
    latest = {holding.name: (holding, end) for holding, end in ended[: admission.ended]}
    for holding, end in latest.values():
        is_needed = any(each.values in domains for each in holding.domain_requests)
        if not is_needed and holding.queue in queues:
            ledger.shift(queues[holding.queue], holding.usage, +1)
            if is_needed := any(ledger.available(queues[ours.queue], pair) < 0 for pair in ours.usage):
                ledger.shift(queues[holding.queue], holding.usage, -1)
        found += [(holding, end)] if is_needed else []
    # One that had room all along waited for the head of its queue, which the last end has started.
    return sorted(found or ([] if admission.held_by else [*latest.values()][-1:]), key=lambda each: each[1])


def awaited(analysis: Analysis, ours: QueuedWorkload, cutoff: Cutoff) -> tuple[list[str] | None, bool]:
    """Name jobs whose end would start a Workload, or None if no ends would.

    Also return whether that holds with the others in line. If not, those ends only make room for it.
    """
    moment, rivals = analysis.moment, analysis.contest(ours.queue)
    alone = analysis.once(("room", ours.shape), lambda: _making_room(moment, ours, cutoff))
    if alone is None or (alone and all(each.name == ours.name for each in rivals)):
        return alone, True
    if not rivals[_MOST_RIVALS + 1 :] and (found := _in_turn(moment, rivals, ours, cutoff)):
        return found, True
    if alone:
        return alone, False
    later = analysis.forecast(ours.queue).settled(cutoff)
    head = analysis.queued(analysis.predict(ours, cutoff).head.entry.name)
    if later.snapshot.holding(head.name):
        return [], False
    return analysis.once(("later room", head.shape), lambda: _making_room(later, head, cutoff)), False


def _in_turn(
    moment: Moment, rivals: Sequence[QueuedWorkload], ours: QueuedWorkload, cutoff: Cutoff
) -> list[str]:
    """Make room for whichever head keeps it waiting, until it starts. One that goes first may have to end."""
    waiting, names = {each.name: each for each in (*rivals, ours)}, list[str]()
    for _ in range(len(waiting) + 1):
        forecast = Forecast(moment, waiting.values())
        if (turn := forecast.predict(ours.name, cutoff)).starts:
            return names
        stuck = turn.reserving[0] if turn.reserving and turn.head.outcome == "skipped" else turn.head
        moment, head = forecast.settled(cutoff), waiting[stuck.entry.name]
        for each in forecast.started:
            del waiting[each.name]
        if head.name not in waiting or not (more := _making_room(moment, head, cutoff)):
            break
        names, moment = names + more, moment.changed(gone=more)
    return []


def _making_room(moment: Moment, queued: QueuedWorkload, cutoff: Cutoff) -> list[str] | None:
    """Name few Workloads without which Kueue would start this one, were it alone. None if none would do."""
    snapshot, request = moment.snapshot, request_of(moment.snapshot, queued.workload, queued.queue)
    table, preemptor = request.table, Preemptor(request)
    pairs = [
        pair for each in request.scans for pair in product(each.flavors, each.amounts(request.full_counts))
    ]
    rows = np.flatnonzero(table.holds_any(pairs))
    rows = rows[np.lexsort((-table.size({})[rows], preemptor.level[rows], ~table.draining[rows]))]
    if request.needs_nodes or request.reservation or snapshot.policies:
        placed = snapshot.holdings(snapshot.forest.queues) if request.needs_nodes else ()
        holdings = _node_by_node(
            [table.holdings[row] for row in rows], [e for e in placed if e.domain_requests]
        )
        names = [each.name for each in holdings if each.name != queued.name]
        return _few(names, lambda gone: _may_start(moment.changed(gone=gone).head(queued)[1]), cutoff)
    # Where only quota counts, no new snapshot is needed.
    if entry_of(Request(snapshot, queued.workload, request.queue, Table.of(table.tree, {}))).blocked:
        return None
    found = _few(
        rows.tolist(), lambda gone: nominate(GreedyView(preemptor, gone)).outcome != "blocked", cutoff
    )
    return found if found is None else [table.holdings[row].name for row in found]


def _may_start(entry: CycleEntry) -> bool:
    return not (entry.blocked or entry.rejected)


def _node_by_node(with_quota: Sequence[Holding], placed: Sequence[Holding]) -> list[Holding]:
    """Put the tenants of each node together, beginning with the nodes that have the fewest."""
    tenants = Counter(each.values for holding in placed for each in holding.domain_requests)

    def crowd(holding: Holding) -> tuple[bool, int, tuple[str, ...], str]:
        node = holding.domain_requests[0].values
        return not holding.draining, tenants[node], node, holding.name

    return [
        *sorted(placed, key=crowd),
        *(each for each in with_quota if not (placed and each.domain_requests)),
    ]


def _few(jobs: list[_T], are_enough: Callable[[list[_T]], bool], cutoff: Cutoff) -> list[_T] | None:
    """Take ever more from the front until they are enough. Then leave out ever shorter stretches."""
    size = 0
    while not are_enough(jobs[:size]):
        if size >= len(jobs):
            return None
        cutoff.check_time()
        size = max(1, size * 2)
    found, work = jobs[:size], 0
    while size := size // 2:
        for start in range(0, len(found), size)[::-1]:
            fewer = found[:start] + found[start + size :]
            if (work := work + len(fewer)) > _MOST_WORK:
                return found
            cutoff.check_time()
            found = fewer if fewer and are_enough(fewer) else found
    return found
