"""The assessment of a Workload that no longer waits for quota, and of why its pods may still not run."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from reprieve.common.wording import count
from reprieve.diagnosis.assessment import Assessment
from reprieve.diagnosis.phrases import capped, listed, places
from reprieve.kueue.api.marks import FOR_A_DRAIN, MOVED_HERE, RESCUED, destination_of, is_our_admission
from reprieve.kueue.cache.holdings import admitted_count
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.diagnosis.causes.drift import still_suspended
from reprieve.kueue.diagnosis.causes.hardware import beyond_hardware
from reprieve.kueue.diagnosis.causes.leaving import drained_by, slow_to_stop
from reprieve.kueue.notices.hardware import Pods, pods_of
from reprieve.kueue.request import awaits_second_pass
from reprieve.placement.matching import has_labels
from reprieve.placement.requests import pod_request
from reprieve_models.explanations import Reason
from reprieve_models.quantities import to_amounts
from reprieve_models.workloads import Workload


def past_waiting(snapshot: Snapshot, workload: Workload, now: datetime) -> Assessment | None:
    """Assess a Workload that has finished or holds quota. Return None for one that still waits."""
    name = workload.key
    if workload.has("Finished"):
        return Assessment("finished", name, "has finished.")
    has_quota = workload.active and workload.has("QuotaReserved")
    if not has_quota or awaits_second_pass(snapshot.settings, workload):
        return None
    queue = f" in ClusterQueue {workload.admission.cluster_queue}" if workload.admission else ""
    if workload.has("Evicted"):
        place = destination_of(workload)
        fate = f"is being moved to {places(place.placement or {})}" if place else "has been evicted"
        verdict = f"{fate}, and holds its quota{queue} until its pods have stopped."
        return Assessment("held", name, verdict, list(slow_to_stop(snapshot, [name], now)))
    if drained := drained_by(snapshot, workload):
        message = f"{drained} has stopPolicy: HoldAndDrain, so Kueue evicts its workloads and admits no more."
        reason = Reason(code="draining", message=message)
        return Assessment("held", name, "is about to be evicted.", [reason])
    waiting = [each for each in workload.admission_checks if each.state != "Ready"]
    if waiting and not workload.has("Admitted"):
        states = listed(f"{each.name} is {each.state or 'Pending'}" for each in waiting)
        message = f"Every admission check must be Ready, but {states}. No quota or eviction can change that."
        manifest = snapshot.store.entries("Workload")[name].manifest()
        checks = (each for each in manifest["status"]["admissionChecks"] if each.get("state") != "Ready")
        said = [f'{each["name"]} says: "{each["message"]}"' for each in checks if each.get("message")]
        reason = Reason(code="admission-check", message=message, details=said)
        return Assessment("held", name, f"has its quota{queue}, and waits for an admission check.", [reason])
    if suspended := still_suspended(snapshot, workload, now):
        return Assessment("held", name, f"is admitted{queue}, but its job is still suspended.", [suspended])
    running, reserved = _running(snapshot, workload, queue), workload.condition("QuotaReserved")
    if reserved and is_our_admission(workload):
        how = next(filter(reserved.message.endswith, (RESCUED, MOVED_HERE, FOR_A_DRAIN)))
        return running.adding(Reason(code="our-admission", message=f"It was admitted {how}."))
    return running


def _running(snapshot: Snapshot, workload: Workload, queue: str) -> Assessment:
    name, ready, pods = workload.key, workload.condition("PodsReady"), pods_of(snapshot, workload)
    unbound = [each for each in pods if not each.spec.node_name]
    if not unbound and ready and ready.holds:
        return Assessment("running", name, f"is already admitted{queue}.")
    conditions = filter(None, (pod.condition("PodScheduled") for pod in unbound))
    refusals = Counter(each.message or each.reason for each in conditions if not each.holds)
    reasons, lacking = [], None
    if unbound:
        message = f"No node has taken {listed(each.key for each in unbound)}."
        said = [f'Of {count(n, "pod")}, kube-scheduler says: "{text}"' for text, n in refusals.most_common()]
        reasons.append(Reason(code="unschedulable", message=message, details=capped(said, 3)))
    if unbound or not pods:
        awaited = [
            each
            for each in _pod_sets(snapshot, workload)
            if not each.domain or any(has_labels(pod.spec.node_selector, each.domain) for pod in unbound)
        ]
        lacking = beyond_hardware(snapshot, workload, awaited)
        reasons += filter(None, [lacking])
    if refusals or lacking:
        stuck = f"{count(refusals.total(), 'pod')} of it cannot be scheduled"
        but = stuck if refusals else "the nodes lack room for all that is admitted"
        return Assessment("running", name, f"is admitted{queue}, but {but}.", reasons)
    if not pods:
        collect = f"kubectl get pods -n {workload.namespace} -o yaml"
        message = f"The input has none of its pods. If they do not run, add `{collect}` and the Nodes."
        reasons.append(Reason(code="admitted", message=message))
    elif waiting := [each.key for each in pods if each.spec.node_name and each.phase == "Pending"]:
        message = f"These pods have a node, but are still in the phase Pending: {listed(waiting)}."
        reasons.append(Reason(code="admitted", message=message))
    but = ", but its pods are not ready" if ready else ""
    return Assessment("running", name, f"is already admitted{queue}{but}.", reasons)


def _pod_sets(snapshot: Snapshot, workload: Workload) -> Iterator[Pods]:
    specs = {each.name: each.spec for each in workload.pod_sets}
    for assigned in workload.admission.pod_set_assignments if workload.admission else ():
        if spec := specs.get(assigned.name):
            pod = to_amounts(pod_request(spec, snapshot.settings.defaults(workload.namespace, spec)))
            pods = Pods(spec, pod, assigned.flavors, admitted_count(workload, assigned))
            placed = assigned.topology_assignment
            if placed:
                yield from pods.confined(placed.levels, placed.domains)
            elif snapshot.forest.levels.keys().isdisjoint(assigned.flavors.values()):
                yield pods
