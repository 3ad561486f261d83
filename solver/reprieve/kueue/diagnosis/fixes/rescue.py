"""The fix that switches the controller's rescue on for a Workload's ClusterQueue."""

from dataclasses import replace
from itertools import count

from reprieve.diagnosis.assessment import Assessment
from reprieve.diagnosis.editing import RESCUE, Json, Patch, Remedy, WorkingCopy, section, switch, written
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.diagnosis.analysis import Analysis
from reprieve.kueue.diagnosis.causes.gaps import trusted
from reprieve.kueue.diagnosis.causes.protections import patience
from reprieve.kueue.diagnosis.causes.rescues import NEEDS_CONTROLLER, costs, rescue_of
from reprieve.search.problem import Cutoff
from reprieve_models.explanations import Reason
from reprieve_models.preemption_policies import GROUP, KIND, VERSION, Rescue


def rescue_fix(
    analysis: Analysis, name: str, stuck: Assessment, cutoff: Cutoff
) -> tuple[list[Remedy], list[Reason]]:
    """Try the mildest `rescue` that might start a Workload. Return a move as a remedy, or else a reason."""
    request, snapshot = analysis.state.request(name), analysis.snapshot
    today = snapshot.policies.rescue(request.queue.name, None)
    mode: Rescue = "Evict" if stuck.status == "missed" and today == "Never" else "Move"
    lacks_only_nodes = request.needs_nodes and "quota" not in stuck.blocking_rules
    if mode == today or (mode == "Move" and not lacks_only_nodes) or cutoff.seconds_left() <= 0:
        return [], []
    patch_set = {_switching_on(snapshot, request.queue.name, mode): 1}
    changed = analysis.variant(written(snapshot.store, patch_set))
    kind, why, plan, _ = rescue_of(changed, name, cutoff)
    if plan is None:
        message = f"With rescue: {mode}, the controller would not start it now either. {why}"
        return [], [] if kind == "none" else [Reason(code="no-rescue", message=message)]
    if not trusted(analysis, request.workload, request, plan, replace(stuck, status="preempts")).starts:
        return [], []
    if mode == "Evict":  # Kueue can usually be made to find this plan, and the fixes are for that.
        message = (
            f"With rescue: Evict for ClusterQueue {request.queue.name}, reprieve's controller would start it."
        )
        return [], [Reason(code="could-rescue", message=message, details=[NEEDS_CONTROLLER])]
    notes = [*costs(changed, plan), NEEDS_CONTROLLER, *(each.message for each in patience(plan))]
    return [Remedy(patch_set, plan, notes, priority=request.priority)], []


def _switching_on(snapshot: Snapshot, queue: str, mode: Rescue) -> Patch:
    """A policy that names only this queue wins over all others, and their other settings still hold."""
    own = (e.name for e in snapshot.policies.all if e.spec.cluster_queues and e.queues == {queue})
    names = (f"rescue-{queue[:240].rstrip('.-')}{f'-{n}' if n > 1 else ''}" for n in count(1))
    name = next(own, None) or next(each for each in names if each not in snapshot.store.entries(KIND))

    def new() -> Json:
        head = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": name}}
        return head | {"spec": {"clusterQueues": [queue]}}

    def write(draft: WorkingCopy) -> None:
        section(draft.edit(KIND, name, new), "spec")["rescue"] = mode

    setting = f"set rescue: {mode} for ClusterQueue {queue}, in {KIND} {name}"
    words = f"Let the controller move running jobs aside: {setting}."
    return switch(RESCUE, "admin", words, write)
