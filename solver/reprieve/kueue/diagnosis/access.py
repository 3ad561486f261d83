"""The part of an explanation that still holds when RBAC lets the user read only some of a live cluster."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from reprieve.cluster import Cluster, state_as
from reprieve.common.wording import count
from reprieve.diagnosis.assessment import HELD, Assessment
from reprieve.diagnosis.phrases import capped, listed, number, quantities, sentence
from reprieve.kueue.cache.admissibility import cluster_queue, local_queue
from reprieve.kueue.cycle.holds import holds
from reprieve.kueue.cycle.line import rank
from reprieve.kueue.diagnosis.causes.line import hold_reasons
from reprieve.kueue.diagnosis.words import UidNames, kueues_words
from reprieve.kueue.jobs.workloads import Derived
from reprieve.kueue.notices.unseen import reserved_by_status, unseen_pending
from reprieve.kueue.state import KueueState
from reprieve.placement.requests import pod_request
from reprieve_models import Notice
from reprieve_models.explanations import Explanation, Reason, Start, Status, Waiting
from reprieve_models.preemption_policies import KIND as POLICY
from reprieve_models.quantities import to_amounts
from reprieve_models.queues import LocalQueue
from reprieve_models.workloads import Workload

_QUOTAS = ("AdmissionCheck", "ClusterQueue", "Cohort", "Node", "Pod", "ResourceFlavor", "Topology")
"""Without any one of these, no verdict on quota or placement can be trusted."""
_RIVALS = ("LocalQueue", "Workload")
"""Without these from every namespace, others may hold quota or wait ahead unseen."""
_OF_ITS_OWN = ("evicted", "stale-priority", "stale-workload")
"""The reasons that rest only on a Workload, its job and its class."""
_POLICY_UNSEEN = "a PreemptionPolicy that you may not read could keep it waiting"


@dataclass(frozen=True)
class ReadAccess:
    """What a user could and could not read of a live cluster. It cuts an explanation down to what is sure."""

    cluster: Cluster
    namespace: str
    hidden: Collection[str] = ()
    """The kinds that could not be listed."""
    confined: Collection[str] = ()
    """Those that could be listed only in the namespace."""
    places: Mapping[str, int] = field(default_factory=dict)
    """In the ClusterQueue's line, from 1, as Kueue's visibility API has them."""

    @property
    def is_partial(self) -> bool:
        return self._lacks(*_QUOTAS, *_RIVALS)

    def _lacks(self, *kinds: str) -> bool:
        return any(kind in self.hidden or kind in self.confined for kind in kinds)

    def notices(self) -> list[Notice]:
        """Without the quotas, the cluster's own warnings only ask for files that the user cannot get."""
        parts = [
            f"{listed(map(_plural, sorted(kinds)), 20)}{where}"
            for kinds, where in [(self.confined, f" outside namespace {self.namespace}"), (self.hidden, "")]
            if kinds
        ]
        more = " Someone who may list them can get the whole answer, with fixes." if self.is_partial else ""
        hidden = Notice(code="hidden", message=f"Hidden from you (forbidden): {'; '.join(parts)}.{more}")
        kept = [e for e in self.cluster.warnings if not self._lacks(*_QUOTAS) or e.code == "unread-job"]
        return [*kept, hidden] if parts else kept

    def explanation(self, whole: Explanation) -> Explanation:
        """Take what was worked out as if all were visible, and keep of it what holds in any case."""
        own = [each for each in whole.warnings if each not in self.cluster.warnings]
        found = self._instead(whole.workload, whole.status)
        doubt = list(self._unseen_policy(found.status if found else whole.status))
        if found is None:
            note = ["Checked without what is hidden from you."] if self.is_partial else []
            barred = [sentence(_POLICY_UNSEEN)] if POLICY in self.hidden else []
            fixes = [
                each.model_copy(update={"notes": [*each.notes, *note, *(barred if each.victims else ())]})
                for each in whole.fixes
            ]
            reasons, warnings = [*whole.reasons, *doubt], [*own, *self.notices()]
            start = whole.start if self._keeps_start(whole.status) else Start()
            return whole.model_copy(
                update={"reasons": reasons, "fixes": fixes, "warnings": warnings, "start": start}
            )
        history = [each for each in whole.reasons if each.code in _OF_ITS_OWN]
        fields = {name: getattr(whole, name) for name in ("workload", "now", "scheduler", "scheduler_says")}
        return found.adding(*doubt, *history).explanation(self.notices(), **fields)

    def row(self, whole: Waiting) -> Waiting:
        workload = self._state.snapshot.workload(whole.workload)
        local = workload and local_queue(self._state.snapshot, workload)
        place = self.places.get(whole.workload) if self.is_partial else whole.place
        if found := self._instead(whole.workload, whole.status):
            return found.waiting(whole.workload, local.cluster_queue if local else "", place)
        doubt = f", but {_POLICY_UNSEEN}" if POLICY in self.hidden and whole.status == "preempts" else ""
        start = whole.start if self._keeps_start(whole.status) else None
        return whole.model_copy(update={"place": place, "cause": f"{whole.cause}{doubt}", "start": start})

    def _keeps_start(self, status: Status) -> bool:
        """Hidden Workloads may hold the room or take it first, so only a start right now is sure."""
        return not self.is_partial or status in ("fits", "preempts")

    def _unseen_policy(self, status: Status) -> Iterator[Reason]:
        if POLICY in self.hidden and status in ("preempts", "behind", "held", "unknown"):
            message = f"If it has to preempt, {_POLICY_UNSEEN}, or change its victims."
            yield Reason(code="hidden-policy", message=message)

    @property
    def _state(self) -> KueueState:
        return state_as(self.cluster, KueueState)

    def _instead(self, name: str, status: Status) -> Assessment | None:
        """Return the assessment to give in place of the full one, or None if that one stands."""
        workload = self._state.snapshot.workload(name)
        if workload is None or workload.has("Finished") or workload.has("QuotaReserved"):
            return None
        is_ours = isinstance(self._state.store.entries("Workload")[name], Derived)
        exists = is_ours and any(each.uid and each.kind != "CronJob" for each in workload.owners)
        if exists and (self.is_partial or status in ("fits", "preempts")):
            return self._without_workload(workload)
        if not self.is_partial or self._stands(workload, status):
            return None
        return self._held(workload) or self._refused(workload) or self._waiting(workload, status)

    def _stands(self, workload: Workload, status: Status) -> bool:
        """Whether this status is sure. Hidden Workloads only take room, so `blocked` and `behind` are.

        That it starts is sure only if the queues' status shows nothing held or pending that we do not see.
        """
        snapshot, queue = self._state.snapshot, cluster_queue(self._state.snapshot, workload)
        if queue is None or self._lacks(*_QUOTAS):
            return False
        if status in ("fits", "preempts"):
            return all(
                reserved_by_status(snapshot, each) and not unseen_pending(snapshot, each, self.cluster.now)
                for each in snapshot.forest.tree_of[queue.name].queues
            )
        return status in ("blocked", "behind")

    def _without_workload(self, workload: Workload) -> Assessment:
        owner, cause, reasons = (
            workload.owners[0],
            "you may not read Workloads",
            list(self._own_queue(workload)),
        )
        if "Workload" not in self.hidden:
            cause = "Kueue has made no Workload for it"
            usual = "its priority class does not exist, its integration is off, or Kueue's manager is down"
            reasons.insert(0, Reason(code="no-workload", message=f"Kueue makes none for a job if {usual}."))
        command = f"kubectl describe {owner.kind.lower()} {owner.name} -n {workload.namespace}"
        verdict = f"names a queue, but {cause}. `{command}` shows its events."
        return Assessment("unknown", f"{owner.kind} {workload.key}", verdict, reasons, cause=cause)

    def _held(self, workload: Workload) -> Assessment | None:
        reasons = hold_reasons(self._state.snapshot, workload, self.cluster.now)
        return Assessment("held", workload.key, HELD, reasons, cause=reasons[0].message) if reasons else None

    def _refused(self, workload: Workload) -> Assessment | None:
        """A user's own LocalQueues are seen whole, and their status tells of the ClusterQueue behind them."""
        local, namespace = local_queue(self._state.snapshot, workload), workload.namespace
        if local is None and "LocalQueue" not in self.hidden:
            queues = self._state.store.models("LocalQueue", LocalQueue).values()
            others = [each.name for each in queues if each.namespace == namespace]
            cause = f"namespace {namespace} has no LocalQueue {workload.queue_name}"
            cause += f", only {listed(others)}" if others else ""
        elif local and local.stop_policy != "None":
            cause = f"LocalQueue {local.key} is stopped (stopPolicy: {local.stop_policy})"
        elif local and (active := local.condition("Active")) and not active.holds:
            cause = f"LocalQueue {local.key} is not active: {active.message or active.reason}"
        else:
            return None
        code, verdict = "inactive-queue" if local else "missing-queue", f"cannot start: {cause.rstrip('.')}."
        reason = Reason(code=code, message="Kueue does not try it until that is put right.")
        return Assessment("blocked", workload.key, verdict, [reason], [code], cause=cause)

    def _waiting(self, workload: Workload, status: Status) -> Assessment:
        snapshot = self._state.snapshot
        local, words = local_queue(snapshot, workload), kueues_words(workload, UidNames(snapshot.store))
        where = f"ClusterQueue {local.cluster_queue}" if local else f"LocalQueue {workload.queue_name}"
        said = "Kueue's own reason is below" if words else "Kueue has given no reason yet"
        verdict = f"waits for {where}. {said}. What is hidden from you decides when it starts."
        reasons = [*self._place(workload), *self._own_queue(workload), *self._cluster_queue(workload)]
        if status in ("fits", "preempts") and not self._lacks(*_QUOTAS):
            alone = "fit" if status == "fits" else "start by preempting"
            reasons.append(Reason(code="if-alone", message=f"Without other namespaces, it would {alone}."))
        cause = f"Kueue says: {words}" if words else said
        return Assessment("unknown", workload.key, verdict, reasons, cause=cause)

    def _place(self, workload: Workload) -> Iterator[Reason]:
        snapshot = self._state.snapshot
        own = rank(snapshot.settings, workload)
        ahead = [
            each.key
            for each in snapshot.pending.values()
            if (each.namespace, each.queue_name) == (workload.namespace, workload.queue_name)
            and rank(snapshot.settings, each) < own
            and not holds(snapshot.settings, each, self.cluster.now)
        ]
        place = self.places.get(workload.key)
        sentences = [f"Kueue has it at place {place} in its ClusterQueue's line."] if place else []
        if ahead:
            sentences.append(f"In its LocalQueue it ranks behind {listed(sorted(ahead))}.")
        if sentences:
            yield Reason(code="place", message=" ".join(sentences))

    def _own_queue(self, workload: Workload) -> Iterator[Reason]:
        snapshot = self._state.snapshot
        priority = snapshot.settings.priority(workload)
        yield Reason(code="request", message=f"It asks for {self._asks(workload)}, at priority {priority}.")
        running = [
            each
            for each in snapshot.store.models("Workload", Workload).values()
            if (each.namespace, each.queue_name) == (workload.namespace, workload.queue_name)
            and each.has("QuotaReserved")
            and not each.has("Finished")
        ]
        lines = [f"{e.key}: {self._asks(e)}, at priority {snapshot.settings.priority(e)}" for e in running]
        if running:
            message = f"Through its LocalQueue, quota is held by {count(len(running), 'workload')}."
            yield Reason(code="own-usage", message=message, details=capped(lines))

    def _cluster_queue(self, workload: Workload) -> Iterator[Reason]:
        snapshot = self._state.snapshot
        queue = cluster_queue(snapshot, workload)
        if queue and (reserved := reserved_by_status(snapshot, queue.name)):
            tree = snapshot.forest.tree_of[queue.name]
            lines = [
                f"{pair[1]} in flavor {pair[0]}: {number(pair[1], amount)} reserved, "
                f"of a quota of {number(pair[1], tree.quota(pair).total[tree.queues[queue.name]])}"
                for pair, amount in reserved.items()
            ]
            message = f"The status of ClusterQueue {queue.name} shows how much of its quota is reserved."
            yield Reason(code="queue-usage", message=message, details=capped(lines))

    def _asks(self, workload: Workload) -> str:
        asked: Counter[str] = Counter()
        for each in workload.pod_sets:
            defaults = self._state.snapshot.settings.defaults(workload.namespace, each.spec)
            pod = to_amounts(pod_request(each.spec, defaults))
            asked.update({name: each.count * amount for name, amount in pod.items()})
        return quantities(asked) or "nothing"


def _plural(kind: str) -> str:
    if kind == "ConfigMap":
        return "Kueue's Configuration"
    return f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}es" if kind.endswith("s") else f"{kind}s"
