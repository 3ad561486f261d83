"""Whether the input can be trusted for one Workload. If not, the headline says what is missing."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from reprieve.common.spelling import did_you_mean, near_names
from reprieve.common.wording import count
from reprieve.diagnosis.finding import Finding
from reprieve.diagnosis.phrases import listed, number, quantity
from reprieve.kueue.cache.admissibility import cluster_queue, local_queue
from reprieve.kueue.cache.hierarchy import flavor_names
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle import is_strict
from reprieve.kueue.diagnosis.causes.shortage import Shortage
from reprieve.kueue.diagnosis.causes.submission import (
    integration_off,
    missing_class,
    running_job,
    unstated_integration,
)
from reprieve.kueue.diagnosis.outlook import Outlook
from reprieve.kueue.notices.unseen import COLLECT, Unseen, unseen_pending, unseen_usage
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request
from reprieve_models import Notice, Plan
from reprieve_models.explanations import Reason, Status
from reprieve_models.queues import LocalQueue
from reprieve_models.workloads import Workload


class Gap(NamedTuple):
    status: Status
    code: str
    lack: str
    collect: str
    """What to do about it."""
    details: tuple[str, ...] = ()

    def before(self, name: str, found: Finding) -> Finding:
        verdict = "cannot start" if self.status == "blocked" else "cannot be judged from this input"
        first, *rest = self.details or ("Whether it can start depends on that.",)
        reasons = [Reason(code=self.code, message=first, details=rest)]
        stuck = found.reasons if found.status not in ("fits", "preempts") else ()
        rules = found.blocking_rules or [self.code] if self.status == "blocked" else []
        summary = f"{name} {verdict}: {self.lack}. {self.collect}".strip()
        return replace(
            found,
            status=self.status,
            summary=summary,
            reasons=[*reasons, *stuck],
            blocking_rules=rules,
            cause=self.lack,
        )


def refused(snapshot: Snapshot, workload: Workload, why: Notice) -> Finding:
    """Kueue does not try it; or it does, and the input lacks an object."""
    name, reason = workload.key, Reason(code=why.code, message=why.message)
    found = Finding(
        "blocked",
        f"{name} cannot start: Kueue does not even try it.",
        [reason],
        [why.code],
        cause=why.message.rstrip("."),
    )
    if why.code == "device-claim":
        return replace(found, summary=f"{name} cannot start. {why.message}")
    gap = next(_missing_objects(snapshot, workload), None) if "not in the input" in why.message else None
    if gap is None:
        return found
    return replace(
        gap.before(name, found), reasons=[reason.model_copy(update={"details": list(gap.details)})]
    )


def _missing_objects(snapshot: Snapshot, workload: Workload) -> Iterator[Gap]:
    local, queue, forest = local_queue(snapshot, workload), cluster_queue(snapshot, workload), snapshot.forest
    namespace, name = workload.namespace, workload.queue_name

    def gap(kind: str, key: str, plural: str, *details: str) -> Gap:
        known = snapshot.store.entries(kind)
        shown = bool(known) and not (queue and queue.has("Active"))
        near = did_you_mean(near_names(key, known, likeness=0.8), sentence=True)
        collect = f"If the cluster has it, add `kubectl get {plural} -o yaml`.{near}"
        return Gap(
            "blocked" if shown else "unknown", "", f"{kind} {key} is not in the input", collect, details
        )

    if local is None:
        queues = snapshot.store.models("LocalQueue", LocalQueue).values()
        if name in forest.queues and queues:
            ways = [each.name for each in queues if (each.namespace, each.cluster_queue) == (namespace, name)]
            way = (
                f"LocalQueue {listed(ways, last='or')} leads there."
                if ways
                else f"No LocalQueue of namespace {namespace} leads there."
            )
            lack = (
                f"its queue name {name} is that of a ClusterQueue, and Kueue wants a "
                "LocalQueue of its namespace"
            )
            yield Gap("blocked", "", lack, f"{way} `kubectl get localqueues -n {namespace}` lists them.")
        elsewhere = [each.namespace for each in queues if each.name == name]
        hint = f"Namespace {listed(elsewhere)} has one of that name, but a job can use only its own."
        yield gap(
            "LocalQueue", f"{namespace}/{name}", f"localqueues -n {namespace}", *[hint] * bool(elsewhere)
        )
    elif queue is None:
        yield gap("ClusterQueue", local.cluster_queue, "clusterqueues,cohorts")
    else:
        for flavor in flavor_names(queue):
            if flavor not in forest.flavors:
                yield gap("ResourceFlavor", flavor, "resourceflavors")
            elif forest.levels.get(flavor, ()) is None:
                yield gap("Topology", forest.flavors[flavor].topology_name, "topologies")
        for check in forest.checks(queue).unseen:
            yield gap("AdmissionCheck", check, "admissionchecks")


def trusted(
    outlook: Outlook, workload: Workload, request: Request | None, plan: Plan, found: Finding
) -> Finding:
    gaps = [
        *_of_job(outlook.snapshot, workload),
        *(_of_cluster(outlook, request, plan, found) if request else ()),
    ]
    if gaps:
        return gaps[0].before(workload.key, found)
    return replace(found, reasons=[*found.reasons, *unstated_integration(outlook.snapshot, workload)])


def _of_job(snapshot: Snapshot, workload: Workload) -> Iterator[Gap]:
    if framework := integration_off(snapshot, workload):
        lack = f"{framework} is not among integrations.frameworks in Kueue's Configuration"
        collect = "`kubectl get configmap -n kueue-system kueue-manager-config -o yaml` shows what is."
        effect = (
            "Kueue starts no controller for this kind, so it makes no Workload and never "
            "lifts the suspension."
        )
        yield Gap("blocked", "integration-off", lack, collect, (effect,))
    if job := running_job(snapshot, workload):
        yield Gap(
            "unknown",
            "missing-workloads",
            f"{job} is running, but its Workload is not in the input",
            f"Add `{COLLECT}`.",
        )
    if name := missing_class(snapshot, workload):
        lack = f"its WorkloadPriorityClass {name} is not in the input, though others are"
        effect = "If the cluster lacks it too, Kueue makes no Workload for the job."
        yield Gap(
            "unknown",
            "missing-priority-class",
            lack,
            "`kubectl get workloadpriorityclasses -o yaml` has them all.",
            (effect,),
        )


def _of_cluster(outlook: Outlook, request: Request, plan: Plan, found: Finding) -> Iterator[Gap]:
    snapshot, now, queue, tree = outlook.snapshot, outlook.cluster.now, request.queue, request.table.tree
    stuck = found.status in ("blocked", "missed")
    if (
        stuck
        and not snapshot.store.entries("Node")
        and any(each.code == "missing-nodes" for each in plan.warnings)
    ):
        flavors = listed(name for name in flavor_names(queue) if name in snapshot.forest.levels)
        lack = f"flavor {flavors} has a topology, and the input has no Nodes"
        yield Gap("unknown", "missing-nodes", lack, "Add `kubectl get nodes,pods -A -o yaml`.")
    if unseen := outlook.once(("unseen", tree), lambda: list(unseen_usage(snapshot, tree.queues, now))):
        yield from _unseen(request, plan.baseline or plan, unseen, stuck)
    first = is_strict(queue) and found.status in ("fits", "preempts")
    if first and (
        more := outlook.once(("waiting", queue.name), lambda: unseen_pending(snapshot, queue.name, now))
    ):
        lack = (
            f"the status of ClusterQueue {queue.name} (StrictFIFO) shows {count(more, 'pending workload')} "
            "that the input lacks"
        )
        yield Gap(
            "unknown",
            "missing-workloads",
            lack,
            f"Add `{COLLECT}`.",
            ("Any of them may be ahead of it.",),
        )


def _unseen(request: Request, greedy: Plan, unseen: list[Unseen], stuck: bool) -> Iterator[Gap]:
    """Count the usage that the status shows. If that changes nothing, the answer stands."""
    preemptor = Preemptor(request)
    shortage, policies, tree = Shortage(preemptor), preemptor.policies, preemptor.tree
    unseen = [each for each in unseen if each.lacking.keys() & shortage.today.used.keys()]
    for each in unseen:
        shortage.today.shift(tree.queues[each.queue], each.lacking, +1)
    short = [[want for want in wants if want.amount > shortage.free(want.pair)] for wants in shortage.choices]
    asked = request.amounts(greedy.flavors, greedy.counts) if greedy.outcome == "fits" and not stuck else {}
    if not unseen or (asked and all(amount <= shortage.free(pair) for pair, amount in asked.items())):
        return
    if stuck and all(any(map(shortage.is_beyond_ever, wants)) for wants in shortage.choices):
        return
    never = not policies.own.evicts and (not policies.reclaim.evicts or len(tree.queues) == 1)
    details = [
        f"By its status, {each.queue} has {quantity(pair[1], total)} reserved in flavor {pair[0]}, "
        "against a quota of "
        f"{number(pair[1], tree.quota(pair).total[tree.queues[each.queue]])}. The input accounts for "
        f"{number(pair[1], total - each.lacking[pair])}."
        for each in unseen[:3]
        for pair, total in list(each.reported.items())[:2]
    ]
    details += [shortage.in_words(wants[0]) for wants in short[:2] if wants]
    details += [f"ClusterQueue {request.queue.name} never preempts."] * never
    workloads = sum(each.workloads for each in unseen)
    lack = (
        f"the status of ClusterQueue {listed(each.queue for each in unseen)} shows quota held by "
        f"{count(workloads, 'Workload') if workloads else 'Workloads'} that the input lacks"
    )
    yield Gap(
        "blocked" if never and all(short) else "unknown",
        "missing-workloads",
        lack,
        f"Add `{COLLECT}`.",
        tuple(details),
    )
