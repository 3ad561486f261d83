"""The warnings on Kueue features that bear on a plan, or that rest on something that no object shows."""

from collections.abc import Iterator

from reprieve.common.wording import count, some
from reprieve.kueue.cache.devices import device_doubts
from reprieve.kueue.request import Request
from reprieve.search.problem import Choice
from reprieve_models import Notice
from reprieve_models.queues import LocalQueue

UNMODELLED = frozenset(
    {"concurrent-admission", "devices-unknown", "gates-unknown", "missing-admission-check", "usage-unknown"}
)
"""The codes that mean that Kueue may decide otherwise. The rest are remarks."""


def feature_notices(request: Request) -> Iterator[Notice]:
    yield from _unknown_gates(request)
    yield from _unknown_checks(request)
    yield from _unknown_usage(request)
    if not request.workload.has("QuotaReserved"):
        for doubt in device_doubts(request.snapshot, request.workload):
            yield Notice(code="devices-unknown", message=doubt)
    if request.workload.allowed_flavors is not None and request.snapshot.settings.on("ConcurrentAdmission"):
        message = "Its other variants are not followed: Kueue skips it, or migrates one, if one is admitted."
        yield Notice(code="concurrent-admission", message=f"{request.workload.key} is a variant. {message}")
    yield from _special_cases(request)


def choice_notices(request: Request, choice: Choice) -> Iterator[Notice]:
    """Return the remarks that depend on the plan, for one that admits the Workload."""
    for need in request.needs:
        if need.placed and (pods := choice.counts.get(need.name)):
            names = request.topology_flavors(need, choice.flavors)
            layers = need.source.topology_request.layers if need.source.topology_request else ()
            if names and request.is_delayed(names[0]):
                message = f"An admission check delays the placement of {need.name}, so quota alone decides."
                yield Notice(code="delayed-placement", message=message)
            elif layers and layers[0].size > 0 and (rest := pods % layers[0].size):
                message = (
                    f"The {pods} pods of {need.name} are no multiple of its slice size, {layers[0].size}. "
                    f"Kueue reserves quota for all, and gives {rest} of them no node."
                )
                yield Notice(code="slice-remainder", message=message)
    blocks = request.snapshot.settings.blocks_admission and not request.second_pass
    if blocks and (unready := set(request.snapshot.unready).difference(choice.victims)):
        message = (
            "With blockAdmission, Kueue evicts at once but admits nothing until the pods of "
            f"{some(unready)} are ready, or they time out."
        )
        yield Notice(code="pods-ready", message=message)


def _special_cases(request: Request) -> Iterator[Notice]:
    name, reservation = request.workload.key, request.reservation
    if reservation and reservation.kind == "node-replacement":
        message = (
            f"{name} holds its quota, and needs room for its pods on the failed node "
            f"{request.workload.unhealthy_nodes[0].name}. A replacement never preempts."
        )
        if request.snapshot.settings.on("TASFailedNodeReplacementFailFast"):
            message += " Without room, Kueue evicts the Workload itself (NodeFailures)."
        yield Notice(code="second-pass", message=message)
    elif request.second_pass:
        message = f"{name} holds its quota and has passed its checks. Only its placement is left."
        yield Notice(code="second-pass", message=message)
    elif request.eviction_ban:
        yield Notice(code="preemption-gate", message=f"{name} may evict nobody: {request.eviction_ban}.")
    scanned = [need for party in request.parties for need in party.needs]
    ending = (each for each in scanned[:-1] if each.charged and not each.slots and not each.uncovered)
    if need := next(ending, None):
        message = (
            f"Pod set {need.name} names only resources that {request.queue.name} has no quota for. That ends "
            "Kueue's flavor scan, so later pod sets get no flavor and the API server refuses the admission."
        )
        yield Notice(code="scan-ends", message=message)


def _unknown_gates(request: Request) -> Iterator[Notice]:
    snapshot, workload, release = request.snapshot, request.workload, request.snapshot.settings.release
    if release.shows_gates:
        return
    holders = (snapshot.holding(name) for name in snapshot.boosted)
    boosted = sorted(each.name for each in holders if each and each.queue in request.table.tree.queues)
    boosted = [workload.key] if workload.boost else boosted
    placed_again = request.old_slice and request.needs_nodes
    signs = {
        "PriorityBoost": boosted and f"{boosted[0]} has a priority boost",
        "MultiKueueOrchestratedPreemption": workload.closed_gates and "Its preemption gate is closed",
        "ConcurrentAdmission": workload.allowed_flavors is not None and "It names the flavors of a variant",
        "ElasticJobsViaWorkloadSlicesWithTAS": placed_again and "It resizes an elastic job with topology",
    }
    for gate, sign in signs.items():
        if sign and not release.on(gate):
            message = (
                f"{sign}, but the input does not show whether the feature gate {gate} is on. It was taken "
                "as off. Give the manager's Deployment and Configuration, or --feature-gates."
            )
            yield Notice(code="gates-unknown", message=message)


def _unknown_checks(request: Request) -> Iterator[Notice]:
    checks = request.snapshot.forest.checks(request.queue)
    if checks.unseen and not checks.dispatches and request.needs_nodes:
        message = (
            f"The AdmissionChecks of {request.queue.name} are not all in the input ({some(checks.unseen)}). "
            "Assumed that they do not delay placement. Add `kubectl get admissionchecks -o yaml`."
        )
        yield Notice(code="missing-admission-check", message=message)


def _unknown_usage(request: Request) -> Iterator[Notice]:
    """Usage orders only the candidates of one ClusterQueue that came through different LocalQueues."""
    snapshot = request.snapshot
    names = [name for name in snapshot.forest.by_usage if name in request.table.tree.queues]
    if names and snapshot.settings.assumed:
        message = (
            f"ClusterQueue {names[0]} asks for admission fair sharing, which needs admissionFairSharing in "
            "the manager's Configuration. It was taken as off. Give the Configuration."
        )
        yield Notice(code="usage-unknown", message=message)
    late: set[str] = set()
    for name in names if snapshot.settings.weighs_usage else ():
        latest: dict[str, float] = {}
        for each in snapshot.holdings([name]):
            latest[each.local_queue] = max(latest.get(each.local_queue, 0.0), each.reserved_at)
        for key, moment in latest.items() if len(latest) > 1 else ():
            local = snapshot.store.get("LocalQueue", key, LocalQueue)
            if local is None or (local.sampled_at and local.sampled_at.timestamp() < moment):
                late.add(key)
    if late:
        message = (
            f"The usage of {count(len(late), 'LocalQueue')} ({some(sorted(late))}) is missing, or older than "
            "an admission. Kueue adds a penalty for that admission, which no object shows until the next "
            "sample, so its order of victims may differ. Read the LocalQueues again after that."
        )
        yield Notice(code="usage-unknown", message=message)
