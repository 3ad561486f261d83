"""Gauges of what each ClusterQueue uses and borrows, and of why its pending Workloads wait.

A scrape runs beside the controller's loop, so this reads only what never changes in a snapshot. It builds no
table and makes no plan: a cause is what the Workload's own conditions show.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Literal, get_args

from prometheus_client.core import GaugeMetricFamily

from reprieve.controller.signals import last_word, queue_of, signal_of
from reprieve.kueue.api.back_off import held_for, is_held, is_held_for_protection, is_part_of_rescue
from reprieve.kueue.api.marks import evicted_for
from reprieve.kueue.cache.admissibility import refusal
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.holds import holds
from reprieve_models.workloads import Workload

Cause = Literal[
    "protection",
    "patience",
    "preempting",
    "back-off",
    "inadmissible",
    "too-large",
    "topology",
    "quota",
    "no-flavor",
    "behind-others",
]

_AMOUNTS = {
    "usage": "The quota that a ClusterQueue's Workloads hold. CPU is in cores, and memory in bytes.",
    "nominal_quota": "A ClusterQueue's nominal quota.",
    "borrowed": "What a ClusterQueue holds beyond its nominal quota.",
}
_POD_SET = "couldn't assign flavors to pod set"
_SIGNS: dict[Cause, str] = {
    "topology": " to fit ",
    "quota": "insufficient unused quota",
    "too-large": "maximum capacity",
}
"""Kueue's words for why a flavor would not take a pod set. The flavor that came nearest to it is first."""
_WORST_FIRST: tuple[Cause, ...] = ("too-large", "no-flavor", "topology", "quota")


def queue_gauges(prefix: str, snapshot: Snapshot, now: datetime) -> Iterator[GaugeMetricFamily]:
    labels = ["queue", "flavor", "resource"]
    families = [GaugeMetricFamily(f"{prefix}_{name}", text, labels=labels) for name, text in _AMOUNTS.items()]
    for queue, tree in snapshot.forest.tree_of.items():
        member, in_queue = tree.members[tree.queues[queue]], snapshot.by_queue.get(queue)
        usage = in_queue.usage if in_queue else {}
        for pair in sorted({*member.quotas, *(each for each, amount in usage.items() if amount)}):
            used, nominal, unit = usage.get(pair, 0), member.stated(pair)[0], 1000 if pair[1] == "cpu" else 1
            for family, amount in zip(families, (used, nominal, max(0, used - nominal)), strict=True):
                family.add_metric([queue, *pair], amount / unit)
    yield from families

    counts = Counter({(queue, cause): 0 for queue in snapshot.forest.queues for cause in get_args(Cause)})
    counts.update(_pending(snapshot, now))
    pending = GaugeMetricFamily(
        f"{prefix}_pending_workloads", "Pending Workloads, by why they wait.", labels=["queue", "cause"]
    )
    for key, number in counts.items():
        pending.add_metric(key, number)
    yield pending


def _pending(snapshot: Snapshot, now: datetime) -> Iterator[tuple[str, Cause]]:
    """Yield the ClusterQueue and the cause of each. Alike Workloads share their pod sets, and one look."""
    draining = (e.name for each in snapshot.by_queue.values() for e in each.holdings.values() if e.draining)
    victims = filter(None, map(snapshot.workload, draining))
    preemptors = {evicted_for(each, snapshot.workload) for each in victims} - {""}
    known: dict[tuple[str, str, int], tuple[str, bool]] = {}
    for each in snapshot.pending.values():
        if (shape := (each.namespace, each.queue_name, id(each.pod_sets))) not in known:
            known[shape] = queue_of(snapshot, each), refusal(snapshot, each) is not None
        queue, is_refused = known[shape]
        yield queue, "inadmissible" if is_refused else _cause(snapshot, each, preemptors, now)


def _cause(snapshot: Snapshot, workload: Workload, preemptors: Collection[str], now: datetime) -> Cause:
    if is_held_for_protection(workload):
        return "protection"
    if workload.uid in preemptors or (is_part_of_rescue(workload) and not held_for(workload)):
        return "preempting"
    if is_held(workload):
        return "behind-others" if held_for(workload) else "patience"
    if found := holds(snapshot.settings, workload, now):
        return "back-off" if all(each.until for each in found) else "inadmissible"
    if signal_of(workload):
        return "preempting"
    said = {
        next((cause for cause, sign in _SIGNS.items() if sign in pod_set), "no-flavor")
        for pod_set in last_word(workload).split(_POD_SET)[1:]
    }
    return next((each for each in _WORST_FIRST if each in said), "behind-others")
