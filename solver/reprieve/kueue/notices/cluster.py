"""The warnings on what we assumed of a cluster or a Workload. docs/features.md lists them."""

from collections.abc import Iterator
from datetime import datetime

from reprieve.kueue.cache.admissibility import labels_unknown
from reprieve.kueue.cache.hierarchy import flavor_names
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.cycle.holds import holds
from reprieve.kueue.jobs.notices import job_notices
from reprieve.kueue.notices.features import UNMODELLED, feature_notices
from reprieve.kueue.request import Request
from reprieve.kueue.versions.notices import is_of_a_newer_release, release_notices
from reprieve.kueue.versions.scopes import version_notices
from reprieve_models import Notice

_UNMODELLED = UNMODELLED | {
    "conflicting-gates",
    "fair-sharing-suspected",
    "feature-gate",
    "kueue-version",
    "preemption-config",
}


def is_unmodelled(notice: Notice) -> bool:
    """Whether a warning means that Kueue may decide by rules that we do not follow, and is no mere remark.

    Whether to act on a release that is newer than any we know is the operator's choice.
    """
    return notice.code in _UNMODELLED and not is_of_a_newer_release(notice)


def cluster_notices(snapshot: Snapshot) -> list[Notice]:
    return [
        *snapshot.store.notices(),
        *_assumed_configuration(snapshot),
        *release_notices(snapshot.settings.release),
        *_queues(snapshot),
        *_preemption_configs(snapshot),
        *job_notices(snapshot.store),
        *snapshot.policies.notices(),
    ]


def _assumed_configuration(snapshot: Snapshot) -> Iterator[Notice]:
    if not snapshot.settings.assumed:
        return
    release = snapshot.settings.release
    gates = "" if release.shows_gates else ", and the default feature gates"
    yield Notice(
        code="default-configuration",
        message=f"No Kueue Configuration was given. Assumed the defaults of {release.modelled}: no fair "
        f"sharing, no excluded or transformed resources{gates}.",
    )
    forest = snapshot.forest
    holders = [*forest.queues.values(), *forest.cohorts.values()]
    evidence = [
        f"{each.name} has a share in its status" for each in holders if each.reported_share is not None
    ]
    evidence += [f"{name} was preempted for fair sharing" for name in sorted(snapshot.fairly_preempted)]
    if evidence:
        yield Notice(
            code="fair-sharing-suspected",
            message=f"This cluster seems to use fair sharing ({evidence[0]}), but it was taken as "
            "off. Pass the manager's Configuration, or this plan may be wrong.",
        )


def _queues(snapshot: Snapshot) -> Iterator[Notice]:
    broken = [
        f"{member.name} ({member.inactive})"
        for tree in snapshot.forest.trees
        for member in tree.members
        if member.inactive and member.queue and member.queue.stop_policy == "None"
    ]
    if broken:
        message = f"These ClusterQueues admit nothing and give no victims: {_in_order(broken)}."
        yield Notice(code="inactive-queue", message=message)
    unknown = sorted(snapshot.by_queue.keys() - snapshot.forest.queues.keys())
    if lost := [name for name in unknown if snapshot.by_queue[name].holdings]:
        message = f"Workloads hold quota in ClusterQueues that are not in the input: {_in_order(lost)}."
        yield Notice(code="missing-queue", message=f"{message} They were left out.")
    if snapshot.unconfirmed:
        message = (
            "These Workloads have a status.admission but no true QuotaReserved condition, so they count as "
            f"pending, and their quota as free: {_in_order(sorted(snapshot.unconfirmed))}. "
            "If they run, add that condition."
        )
        yield Notice(code="missing-condition", message=message)


def _preemption_configs(snapshot: Snapshot) -> Iterator[Notice]:
    """Warn where Kueue may follow other rules than we do."""
    forest, doubts = snapshot.forest, []
    named = {each.name: each for each in map(forest.config_of, forest.queues.values()) if each}
    if missing := sorted(named.keys() - forest.configs.keys()):
        doubts.append(
            f"ClusterQueues name a PreemptionConfig that is not in the input: {_in_order(missing)}. If it "
            "exists, Kueue can evict further Workloads by its rules, also within their nominal quota."
        )
    faulty = [f"{rule.name} of {name}" for name in named for rule in named[name].rules if not rule.is_valid]
    if faulty:
        doubts.append(
            f"These rules of a PreemptionConfig have a selector that Kueue cannot use: {_in_order(faulty)}. "
            "It then takes no victim by any rule with the same trigger or a later one."
        )
    if len(missing) < len(named) and not snapshot.settings.on("ConfigurablePreemptions"):
        doubts.append(
            "A ClusterQueue names a PreemptionConfig, so its gate was taken to be on, although it is off by "
            "default. Pass the manager's Configuration, or --feature-gates ConfigurablePreemptions=true."
        )
    return (Notice(code="preemption-config", message=each) for each in doubts)


def workload_notices(request: Request, now: datetime) -> Iterator[Notice]:
    yield from version_notices(request)
    yield from feature_notices(request)
    yield from _gaps(request)
    if held := holds(request.snapshot.settings, request.workload, now):
        message = f"Kueue does not try {request.workload.key} now. {held[0].message}"
        yield Notice(code="held-back", message=f"{message} The plan is for when it does.")


def _gaps(request: Request) -> Iterator[Notice]:
    snapshot, workload, settings = request.snapshot, request.workload, request.snapshot.settings
    if labels_unknown(snapshot, request.queue, workload.namespace):
        message = (
            f"Namespace {workload.namespace} is not in the input. Assumed that the "
            f"namespaceSelector of {request.queue.name} selects it."
        )
        yield Notice(code="missing-namespace", message=message)
    if workload.assumed:
        yield Notice(code="derived-workload", message=workload.assumed)
    named = workload.priority_class
    if workload.priority is None and named and named not in settings.priority_classes:
        message = f"The priority class {named} is not in the input. Assumed priority 0."
        yield Notice(code="missing-priority-class", message=message)
    specs = [each.spec for each in workload.pod_sets if not each.spec.overhead]
    for name in sorted({spec.runtime_class_name for spec in specs} - {"", *settings.runtime_classes}):
        message = f"RuntimeClass {name} is not in the input. Assumed that it adds no overhead."
        yield Notice(code="missing-runtime-class", message=message)
    if request.needs_nodes and snapshot.forest.levels.keys() & flavor_names(request.queue):
        if not snapshot.store.entries("Node"):
            yield Notice(code="missing-nodes", message="The input has no Nodes, so no pod can be placed.")
        elif not snapshot.store.entries("Pod"):
            message = "The input has no Pods. Assumed that only Kueue's Workloads use the nodes."
            yield Notice(code="missing-pods", message=message)


def _in_order(names: list[str]) -> str:
    """Like `wording.some`, but the names keep their order."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
