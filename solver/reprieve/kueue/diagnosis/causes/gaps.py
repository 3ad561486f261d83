"""The gaps in the input that put one Workload's answer in doubt. The summary then says what is missing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from reprieve.common.spelling import did_you_mean, near_names
from reprieve.common.wording import count
from reprieve.diagnosis.assessment import Assessment, not_tried
from reprieve.diagnosis.phrases import listed, number, quantity
from reprieve.kueue.cache.admissibility import cluster_queue, local_queue
from reprieve.kueue.cache.hierarchy import flavor_names
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.line import is_strict
from reprieve.kueue.diagnosis.analysis import Analysis
from reprieve.kueue.diagnosis.causes.shortage import QuotaShortage
from reprieve.kueue.diagnosis.causes.submission import (
    integration_off,
    missing_class,
    running_job,
    unstated_integration,
)
from reprieve.kueue.notices.unseen import COLLECT, MissingUsage, unseen_pending, unseen_usage
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request
from reprieve_models import Notice, Plan
from reprieve_models.explanations import Reason, Status
from reprieve_models.queues import LocalQueue
from reprieve_models.workloads import Workload


class Gap(NamedTuple):
    """Something that the input lacks, and the status that a Workload gets because of it."""

    status: Status
    code: str
    lack: str
    """What is missing, as a clause."""
    collect: str = f"Add `{COLLECT}`."
    """What to do about it."""
    details: Sequence[str] = ()

    def before(self, found: Assessment) -> Assessment:
        """Put the gap in front of what was found without regard to it."""
        outcome = "cannot start" if self.status == "blocked" else "cannot be judged from this input"
        first, *rest = self.details or ("Whether it can start depends on that.",)
        reasons = [Reason(code=self.code, message=first, details=rest)]
        reasons += [] if found.starts else found.reasons
        rules = found.blocking_rules or [self.code] if self.status == "blocked" else []
        verdict = f"{outcome}: {self.lack}. {self.collect}"
        return Assessment(self.status, found.name, verdict, reasons, rules, found.minimal, self.lack)


def refused(snapshot: Snapshot, workload: Workload, why: Notice) -> Assessment:
    """Assess a Workload that Kueue does not try; or that it does, where the input only lacks an object."""
    found = not_tried("Kueue", workload.key, why)
    if why.code == "device-claim":
        return replace(found, verdict=f"cannot start. {why.message}")
    may_lack = why.code in ("missing-queue", "inactive-queue") and workload.queue_name
    if may_lack and (gap := next(_missing_objects(snapshot, workload), None)):
        reason = Reason(code=why.code, message=why.message, details=list(gap.details))
        return replace(gap.before(found), reasons=[reason])
    return found


def _missing_objects(snapshot: Snapshot, workload: Workload) -> Iterator[Gap]:
    """Yield the objects for want of which a Workload's queue is missing or inactive."""
    local, queue, forest = local_queue(snapshot, workload), cluster_queue(snapshot, workload), snapshot.forest
    namespace, name = workload.namespace, workload.queue_name

    def gap(kind: str, key: str, plural: str, *details: str) -> Gap:
        known = snapshot.store.entries(kind)
        shown = bool(known) and not (queue and queue.has("Active"))
        near = did_you_mean(near_names(key, known, likeness=0.8), sentence=True)
        collect = f"If the cluster has it, add `kubectl get {plural} -o yaml`.{near}"
        lack = f"{kind} {key} is not in the input"
        return Gap("blocked" if shown else "unknown", "", lack, collect, details)

    if local is None:
        queues = snapshot.store.models("LocalQueue", LocalQueue).values()
        if name in forest.queues and queues:
            ways = [each.name for each in queues if (each.namespace, each.cluster_queue) == (namespace, name)]
            way = f"LocalQueue {listed(ways, last='or')}" if ways else f"No LocalQueue in {namespace}"
            lack = f"its queue name {name} is that of a ClusterQueue, but Kueue wants that of a LocalQueue"
            command = f"kubectl get localqueues -n {namespace}"
            yield Gap("blocked", "", lack, f"{way} leads there. `{command}` lists them.")
        elsewhere = [each.namespace for each in queues if each.name == name]
        hint = f"Namespace {listed(elsewhere)} has one of that name, but a job can use only its own."
        hints = [hint] if elsewhere else []
        yield gap("LocalQueue", f"{namespace}/{name}", f"localqueues -n {namespace}", *hints)
    elif queue is None:
        yield gap("ClusterQueue", local.cluster_queue, "clusterqueues,cohorts")
    elif local.stop_policy == queue.stop_policy == "None" and not queue.deleted:
        checks = forest.checks(queue)
        for flavor in flavor_names(queue):
            if flavor not in forest.flavors:
                yield gap("ResourceFlavor", flavor, "resourceflavors")
            elif forest.levels.get(flavor, ()) is None and not checks.dispatches:
                yield gap("Topology", forest.flavors[flavor].topology_name, "topologies")
        if checks.unseen and not queue.has("Active"):
            yield gap("AdmissionCheck", next(iter(checks.unseen)), "admissionchecks")
        for kind, key in checks.lacking:
            yield gap(f"the status of {kind}" if kind == "AdmissionCheck" else kind, key, f"{kind.lower()}s")


def trusted(
    analysis: Analysis, workload: Workload, request: Request | None, plan: Plan, found: Assessment
) -> Assessment:
    """Return the assessment as far as the input can be trusted: behind the first gap, if there is one."""
    gaps = list(_of_job(analysis.snapshot, workload))
    gaps += _of_cluster(analysis, request, plan, found) if request else ()
    return gaps[0].before(found) if gaps else found.adding(*unstated_integration(analysis.snapshot, workload))


def _of_job(snapshot: Snapshot, workload: Workload) -> Iterator[Gap]:
    if framework := integration_off(snapshot, workload):
        lack = f"{framework} is not among integrations.frameworks in Kueue's Configuration"
        collect = "`kubectl get configmap -n kueue-system kueue-manager-config -o yaml` shows what is."
        effect = "Kueue has no controller for this kind, so it makes no Workload and the job stays suspended."
        yield Gap("blocked", "integration-off", lack, collect, (effect,))
    if job := running_job(snapshot, workload):
        yield Gap("unknown", "missing-workloads", f"{job} is running, but its Workload is not in the input")
    if name := missing_class(snapshot, workload):
        lack = f"its WorkloadPriorityClass {name} is not in the input, though others are"
        effect = "If the cluster lacks it too, Kueue makes no Workload for the job."
        collect = "`kubectl get workloadpriorityclasses -o yaml` has them all."
        yield Gap("unknown", "missing-priority-class", lack, collect, (effect,))


def _of_cluster(analysis: Analysis, request: Request, plan: Plan, found: Assessment) -> Iterator[Gap]:
    snapshot, now, queue = analysis.snapshot, analysis.cluster.now, request.queue
    tree, stuck = request.table.tree.home, found.status in ("blocked", "missed")
    if stuck and any(each.code == "missing-nodes" for each in plan.warnings):
        flavors = listed(name for name in flavor_names(queue) if name in snapshot.forest.levels)
        lack = f"flavor {flavors} has a topology, and the input has no Nodes"
        yield Gap("unknown", "missing-nodes", lack, "Add `kubectl get nodes,pods -A -o yaml`.")
    if unseen := analysis.once(("unseen", tree), lambda: list(unseen_usage(snapshot, tree.queues, now))):
        yield from _unseen(request, plan.baseline or plan, unseen, stuck)
    if not (is_strict(queue) and found.starts):
        return
    if more := analysis.once(("waiting", queue.name), lambda: unseen_pending(snapshot, queue.name, now)):
        shown = f"shows {count(more, 'pending workload')} that the input lacks"
        lack = f"the status of ClusterQueue {queue.name} (StrictFIFO) {shown}"
        yield Gap("unknown", "missing-workloads", lack, details=["Any of them may be ahead of it."])


def _unseen(request: Request, greedy: Plan, unseen: list[MissingUsage], stuck: bool) -> Iterator[Gap]:
    """Count the usage that the status shows. If that changes nothing, the answer stands."""
    preemptor = Preemptor(request)
    shortage, policies, tree = QuotaShortage(preemptor), preemptor.policies, preemptor.tree.home
    unseen = [each for each in unseen if each.lacking.keys() & shortage.today.used.keys()]
    for each in unseen:
        shortage.today.shift(tree.queues[each.queue], each.lacking, +1)
    short = list(map(shortage.short, shortage.choices))
    asked = request.amounts(greedy.flavors, greedy.counts) if greedy.outcome == "fits" and not stuck else {}
    if not unseen or (asked and all(amount <= shortage.free(pair) for pair, amount in asked.items())):
        return
    if stuck and all(any(map(shortage.is_beyond_ever, wants)) for wants in shortage.choices):
        return
    never = not (policies.own.evicts or preemptor.rules) and (
        not policies.reclaim.evicts or len(tree.queues) == 1
    )
    details = [
        f"By its status, {each.queue} has {quantity(pair[1], total)} reserved in flavor {pair[0]}, against a "
        f"quota of {number(pair[1], tree.quota(pair).total[tree.queues[each.queue]])}. The input accounts "
        f"for {number(pair[1], total - each.lacking[pair])}."
        for each in unseen[:3]
        for pair, total in list(each.reported.items())[:2]
    ]
    details += [shortage.in_words(wants[0]) for wants in short[:2] if wants]
    details += [f"ClusterQueue {request.queue.name} never preempts."] if never else []
    workloads = sum(each.workloads for each in unseen)
    lack = (
        f"the status of ClusterQueue {listed(each.queue for each in unseen)} shows quota held by "
        f"{count(workloads, 'Workload') if workloads else 'Workloads'} that the input lacks"
    )
    yield Gap("blocked" if never and all(short) else "unknown", "missing-workloads", lack, details=details)
