"""Sets a drain's plan beside the cluster as it is now: who is still in the way, and what became of each."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from datetime import datetime

from reprieve.cluster import Cluster, protections_in, state_as
from reprieve.contract.protections import Protection
from reprieve.controller.draining.cordons import cordoned_among
from reprieve.controller.draining.session import Session
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.draining.nodes import node_map_of
from reprieve.kueue.judging.doubts import hard_bounds_of
from reprieve.kueue.preemption.roster import all_running
from reprieve.kueue.state import KueueState
from reprieve_models.drains import Drain, Execution, Fate, FateState, QuotaTarget
from reprieve_models.kubernetes import Pod
from reprieve_models.workloads import Workload

_SETTLE_S = 3.0
"""How long Kueue gets to start the victims again after the last has stopped, before the report is made."""


def run_of(snapshot: Snapshot, name: str) -> Hashable:
    """Return what tells a Workload's present run from any other, or None unless it runs."""
    holding, workload = snapshot.holding(name), snapshot.workload(name)
    return (
        (holding.uid, holding.reserved_at, workload.evictions)
        if holding and workload and not holding.draining
        else None
    )


def _share_in(quota: QuotaTarget, holding: Holding) -> int:
    """Return how much a Workload counts towards a quota."""
    usage = holding.usage.items() if holding.queue == quota.queue else ()
    return sum(
        each for (flavor, name), each in usage if name == quota.resource and quota.flavor in (None, flavor)
    )


class Progress:
    """The nodes and the queues of one plan, at one moment."""

    def __init__(self, cluster: Cluster, plan: Drain) -> None:
        self._now, self._plan, self._snapshot = cluster.now, plan, state_as(cluster, KueueState).snapshot
        self._holdings = {each.name: each for each in self._snapshot.holdings(self._snapshot.forest.queues)}
        names, self._places = list(self._holdings), dict[str, list[str]]()
        machines = node_map_of(self._snapshot, list(self._holdings.values()), has_pods=True).machines
        for node, machine in machines.items():
            for row in machine.rows:
                self._places.setdefault(names[row], []).append(node)
        drained = [machines[name] for name in plan.nodes if name in machines and not plan.workload]
        self._on_nodes = {names[row] for each in drained for row in each.rows}
        self._pods = sorted(pod for each in drained for pod in each.other_pods)
        known = self._snapshot.store.models("Pod", Pod)
        self._stopping_pods = [name for name in self._pods if known[name].deleted]

    def in_the_way(self, victims: Collection[str]) -> list[str]:
        """Name those that must still go. As other jobs finish, a queue spares the first that it can."""
        if self._plan.nodes:
            closed = cordoned_among(self._snapshot, self._plan.nodes)
            return [name for name in victims if not closed.isdisjoint(self._places.get(name, ()))]
        excess, going = self._excess(victims), []
        for name in victims:
            shares = {quota: _share_in(quota, self._holdings[name]) for quota in excess}
            if any(share and excess[quota] + share > 0 for quota, share in shares.items()):
                going.append(name)
            else:
                excess = {quota: excess[quota] + share for quota, share in shares.items()}
        return going

    def is_stopping(self) -> bool:
        """Whether a victim has yet to give up its quota, or a pod to leave the nodes."""
        holdings = filter(None, (self._holdings.get(each.name) for each in self._plan.victims))
        return bool(self._stopping_pods) or any(each.draining for each in holdings)

    def report(
        self, began: datetime, words: str, evicted: Collection[str], stayed: Mapping[str, FateState]
    ) -> Execution:
        """`words` are in each eviction's message. `stayed` has the states of the victims that run on."""
        # The messages also show those that an interrupted run evicted, and those whose reply was lost.
        workloads = self._snapshot.store.models("Workload", Workload).values()
        evicted = {
            *evicted,
            *(e.key for e in workloads if (why := e.condition("Evicted")) and words in why.message),
        }
        gang = [self._plan.workload] if self._plan.workload else []
        names = dict.fromkeys([*gang, *(each.name for each in self._plan.victims), *sorted(evicted)])
        fates = [self._fate(name, name in evicted, stayed.get(name)) for name in names]
        over = {quota.queue for quota, excess in self._excess(()).items() if excess > 0}
        left = [*sorted(self._on_nodes), *self._stopping_pods, *sorted(over)]
        left += [each.name for each in fates if each.name in gang and each.state in ("waits", "stopping")]
        return Execution(
            outcome="incomplete" if left or self.is_stopping() else "done",
            began=began,
            ended=self._now,
            workloads=fates,
            left=left,
            other_pods=[each for each in self._pods if each not in self._stopping_pods],
        )

    def _excess(self, gone: Collection[str]) -> dict[QuotaTarget, int]:
        """Return by how much each quota is exceeded once these have gone too."""
        staying = [each for each in self._holdings.values() if not each.draining and each.name not in gone]
        return {e: sum(_share_in(e, each) for each in staying) - e.quota for e in self._plan.quotas}

    def _fate(self, name: str, evicted: bool, stayed: FateState | None) -> Fate:
        """The view drops a Workload that has finished, as it does one that was deleted."""
        if (holding := self._holdings.get(name)) is None:
            return Fate(
                name=name, evicted=evicted, state="waits" if self._snapshot.workload(name) else "finished"
            )
        return Fate(
            name=name,
            evicted=evicted,
            state="stopping" if holding.draining else stayed or "started",
            flavors=sorted({flavor for flavor, _ in holding.usage}),
            nodes=self._places.get(name, []),
        )


def settled(
    session: Session, plan: Drain, longest_drain_s: float, keep: Callable[[], bool] | None = None
) -> Progress:
    """Wait until the victims have stopped and Kueue has tried them again.

    `keep` is called after each look at the cluster, and says whether it has more to do.
    """
    ticks = session.clock.ticks
    give_up, end = ticks() + longest_drain_s, ticks() + _SETTLE_S
    while True:
        session.look()
        is_busy = keep and keep()
        progress = Progress(session.view.now(), plan)
        if (is_busy or progress.is_stopping()) and ticks() < give_up:
            end = ticks() + _SETTLE_S
        if ticks() >= end:
            return progress


def protection_of(cluster: Cluster, name: str, going: Collection[str], given: Sequence[Protection]) -> str:
    """Say which hard protection one Workload's eviction would break now, with the others that are going."""
    if not (protections := protections_in(cluster, given)):
        return ""
    holdings, running = all_running(state_as(cluster, KueueState).snapshot, cluster.now, {})
    rows = {each.name: row for row, each in enumerate(holdings) if each.name in going}
    for bound in hard_bounds_of(protections, running):
        if rows.get(name) in bound.rows and bound.is_broken_by(list(rows.values())):
            return bound.violation(list(rows.values()), running).message
    return ""
