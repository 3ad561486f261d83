"""A Kueue cluster as the engine sees it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any, ClassVar, Self

from reprieve.common.lazy import cached_property
from reprieve.common.spelling import completions, did_you_mean, near_names
from reprieve.contract.decision import Decision, Governed, Refused, State
from reprieve.contract.protections import Protection
from reprieve.kueue.api.carrying_out import admitted, evicted, replaced
from reprieve.kueue.cache.admissibility import cluster_queue, refusal
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.heads import request_of
from reprieve.kueue.cycle.line import rank
from reprieve.kueue.decision import KueueDecision
from reprieve.kueue.greedy import Nomination
from reprieve.kueue.jobs.workloads import why_no_workload, with_workloads
from reprieve.kueue.manifests.kinds import MODELS
from reprieve.kueue.notices.cluster import cluster_notices
from reprieve.kueue.notices.unseen import unseen_notices
from reprieve.kueue.preemption.protections import protections_of
from reprieve.kueue.preemption.waiters import advice_for
from reprieve.kueue.request import Request, awaits_second_pass
from reprieve.kueue.request.movers import Mover
from reprieve.kueue.versions.scopes import version_notices
from reprieve.store import Changes, Store
from reprieve_models import InputError, Notice, Plan, Violation
from reprieve_models.patience import Advice
from reprieve_models.preemption_policies import KIND as POLICY
from reprieve_models.preemption_policies import Rescue
from reprieve_models.workloads import Workload


@dataclass(eq=False, repr=False)
class KueueState(Governed):
    """Kueue's index of a cluster, from which the engine gets the decision for each pending Workload."""

    snapshot: Snapshot
    scheduler: ClassVar[str] = "kueue"
    needs: ClassVar[str] = "Kueue objects"

    @staticmethod
    def claims(store: Store) -> bool:
        return any(store.entries(kind) for kind in ("ClusterQueue", "Workload"))

    @staticmethod
    def stray(store: Store, others_claim: bool) -> str | None:
        """Nodes and Pods do no harm beside another scheduler's files, but a policy would protect nothing."""
        names = store.entries(POLICY) if others_claim else ()
        return f"{POLICY} {min(names)} is a policy for" if names else None

    @staticmethod
    def reads(kind: str) -> bool:
        return kind in MODELS

    @staticmethod
    def implied(before: Store, changes: Changes) -> Changes:
        return with_workloads(before, changes)

    @property
    def store(self) -> Store:
        return self.snapshot.store

    @classmethod
    def of(cls, store: Store) -> Self:
        """Index a cluster. The first decision then costs no more than the later ones."""
        snapshot = Snapshot.of(store)
        for tree in snapshot.forest.trees:
            snapshot.table(tree).warm()
        if snapshot.topology.layouts:
            _ = snapshot.topology_usage
        return cls(snapshot)

    def changed(self, store: Store, changes: Changes) -> Self:
        return type(self)(self.snapshot.changed(store, changes))

    def pending(self) -> list[str]:
        return sorted(self.snapshot.pending)

    def rank(self, name: str) -> tuple[int, float, str]:
        workload = self._pending_workload(name)
        return *rank(self.snapshot.settings, workload)[:2], workload.key

    @cached_property
    def kept(self) -> dict[Hashable, Any]:
        """What has been worked out about this state."""
        return {}

    def notices(self) -> list[Notice]:
        return list(self._notices)

    @cached_property
    def _notices(self) -> list[Notice]:
        return cluster_notices(self.snapshot)

    @property
    def protections(self) -> Sequence[Protection]:
        if "protections" not in self.kept:
            self.kept["protections"] = list(protections_of(self.snapshot))
        found: Sequence[Protection] = self.kept["protections"]
        return found

    def objective_for(self, name: str, has_flag: bool) -> tuple[str, str] | None:
        queue = self.snapshot.policies and cluster_queue(self.snapshot, self.workload(name))
        policy = queue and self.snapshot.policies.objective(queue.name, has_flag)
        return (policy.spec.objective, policy.name) if policy and policy.spec.objective else None

    def rescue_for(self, name: str, flag: Rescue | None) -> tuple[Rescue, float | None]:
        policies = self.snapshot.policies
        queue = cluster_queue(self.snapshot, self.workload(name)) if policies or flag else None
        if queue is None:
            return flag or "Never", None
        return policies.rescue(queue.name, flag), policies.rescue_limits(queue.name).max_lost_work

    def decide_moves(self, name: str, now: datetime) -> Decision:
        from reprieve.kueue.moving import MoveDecision  # Few decisions come to this.

        evicting = self.decide(name, now)
        return evicting if isinstance(evicting, Refused) else MoveDecision(evicting)

    def advice(self, plan: Plan, weights: Mapping[str, float]) -> Advice | None:
        has_any = self.snapshot.policies and plan.victims
        return advice_for(self.request(plan.workload), plan, None, weights) if has_any else None

    def decide(self, name: str, now: datetime) -> KueueDecision | Refused:
        workload = self._pending_workload(name)
        if why := refusal(self.snapshot, workload):
            broken = Violation(rule="K0", message=why.message)
            doubts = version_notices(self.request(name), "dispatch") if why.code == "inactive-queue" else ()
            scheduler = self.snapshot.settings.release.scheduler
            return Refused(scheduler, workload.key, now, broken, [*self._notices, why, *doubts])
        request = self.request(workload.key)
        if (key := ("unseen", request.table.tree, now)) not in self.kept:
            self.kept[key] = unseen_notices(self.snapshot, request.table.tree.queues, now)
        return KueueDecision(request, now, [*self._notices, *self.kept[key]])

    def request(self, name: str) -> Request:
        workload = self._pending_workload(name)
        queue = cluster_queue(self.snapshot, workload)
        if queue is None:
            raise InputError("it leads to no ClusterQueue", object=f"Workload {name}", field="spec.queueName")
        return request_of(self.snapshot, workload, queue.name)

    def carried_out(self, plan: Plan, now: datetime) -> list[dict[str, Any]]:
        request, sources = self.request(plan.workload), self.snapshot.store.entries("Workload")
        victims = [evicted(sources[each.name].manifest(), each, request, now) for each in plan.victims]
        places = {each.name: each.placement for each in plan.moves}
        for manifest, victim in zip(victims, plan.victims, strict=True):
            if victim.name in places and (holding := self.snapshot.holding(victim.name)):
                mover = Mover(self.snapshot, holding)
                there = Nomination("fits", mover.flavors, mover.counts, placement=places[victim.name])
                admitted(manifest, there, mover.request, now)
        old = [replaced(sources[request.old_slice].manifest(), now)] if request.old_slice else []
        return [*victims, *old, admitted(sources[plan.workload].manifest(), plan, request, now)]

    def workload(self, name: str) -> Workload:
        """Return the Workload of this name, or else that of the job of this name."""
        if known := self.snapshot.workload(name):
            return known
        workloads = self.snapshot.store.models("Workload", Workload)
        owned = [w for w in workloads.values() if any(f"{w.namespace}/{o.name}" == name for o in w.owners)]
        if owned:
            return min(owned, key=lambda each: each.has("Finished"))
        if why := why_no_workload(self.snapshot.store, name):
            raise InputError(why)
        pending = self.pending()
        near = completions(name, pending) or near_names(name, chain(pending, workloads), 3)
        hint = did_you_mean(near) or "; names are written namespace/name"
        raise InputError(f"there is no Workload {name!r} in the input{hint}")

    def _pending_workload(self, name: str) -> Workload:
        known = self.workload(name)
        if known.key in self.snapshot.pending or awaits_second_pass(self.snapshot.settings, known):
            return known
        why = "it is deactivated (spec.active)" if not known.active else "it already holds quota"
        why = "it has finished" if known.has("Finished") else why
        origin = self.snapshot.store.entries("Workload")[known.key].origin
        raise InputError(f"Workload {known.key} is not pending: {why}", file=origin)


STATE: type[State] = KueueState
