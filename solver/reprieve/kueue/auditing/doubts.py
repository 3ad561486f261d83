"""This module looks for signs that the rebuilt state is not the one that Kueue saw.

Any such sign makes a decision uncertain, whatever its verdict would have been.
"""

from collections.abc import Iterator

from reprieve.common.wording import some
from reprieve.kueue.api.back_off import is_part_of_rescue
from reprieve.kueue.api.marks import is_our_admission
from reprieve.kueue.auditing.cases import AuditCase, workload_of
from reprieve.kueue.auditing.releases import outside_the_model
from reprieve.kueue.auditing.states import bears_on, request_of
from reprieve.kueue.cache.forest import Forest
from reprieve.kueue.cache.hierarchy import flavor_names
from reprieve.kueue.judging.runs import draining_near
from reprieve.kueue.notices.cluster import cluster_notices, is_unmodelled, workload_notices
from reprieve.kueue.notices.features import feature_notices
from reprieve.kueue.preemption.config_rules import looks_into
from reprieve.kueue.preemption.preemptor import BY_RULE, FAIR_SHARING, RECLAIM_WHILE_BORROWING
from reprieve.kueue.request import Request
from reprieve_models import Notice
from reprieve_models.queues import ClusterQueue

_GUESSES = ("missing-priority-class", "missing-runtime-class")
"""The codes of the warnings that the preemptor's priority or request was guessed."""
_JUDGED_APART = ("feature-gate", "gates-unknown", "kueue-version", "preemption-config")
"""These count only where they bear on the decision, which `releases.py` and `_other_rules` find out."""


def doubts(case: AuditCase, request: Request, *, acquitted: bool) -> Iterator[Notice]:
    """Yield each reason to distrust the verdict.

    If Kueue is `acquitted`, because its choice reproduces and is the best, fewer reasons count than against
    an accusation.
    """
    yield from outside_the_model(case, request)
    yield from _other_configuration(case, request)
    yield from _other_tree(case, request)
    if message := _other_rules(case, request, acquitted):
        yield Notice(code="preemption-config", message=message)
    if request.needs_nodes and not case.follows_nodes:
        message = "It depends on topology, and the input has no history of nodes and pods."
        yield Notice(code="no-node-history", message=message)
    for member in request.table.tree.members:
        if member.inactive and member.queue and _lacks_object(request.snapshot.forest, member.queue):
            message = f"{member.name} cannot be rebuilt: {member.inactive}."
            yield Notice(code="missing-object", message=message)
    for name in sorted(case.victims):
        holding = request.snapshot.holding(name)
        if holding is None:
            yield Notice(code="victim-unseen", message=f"The history does not show {name} holding quota.")
        elif holding.queue not in request.snapshot.forest.queues:
            yield Notice(code="missing-object", message=f"ClusterQueue {holding.queue} is not in the input.")
    notices = list(workload_notices(request, case.time))
    yield from (each for each in notices if each.code in _GUESSES)
    if not acquitted:
        yield from _beside_a_rescue(case, request)
        notices += [*cluster_notices(request.snapshot), *_of_victims(case, request)]
        unmodelled = [each for each in notices if is_unmodelled(each) and each.code not in _JUDGED_APART]
        yield from dict.fromkeys(unmodelled) or _other_request(case, request)


def _beside_a_rescue(case: AuditCase, request: Request) -> Iterator[Notice]:
    """Kueue learns of our admissions only by its watch, and the room that our victims free is spoken for."""
    written = ((each, workload_of(each.after)) for each in case.earlier if each.event == "admission")
    names = {
        write.key for write, new in written if new and is_our_admission(new) and bears_on(write, request)
    }
    names |= {e.key for e in draining_near(request.snapshot, request.queue.name) if is_part_of_rescue(e)}
    if names and not case.is_ours:
        message = f"reprieve had just admitted or evicted {some(names)} itself, so Kueue's view is not known."
        yield Notice(code="beside-a-rescue", message=message)


def _lacks_object(forest: Forest, queue: ClusterQueue) -> bool:
    """Whether a queue is inactive because the input lacks its ResourceFlavor, Topology or AdmissionCheck."""
    if queue.stop_policy != "None" or queue.deleted:
        return False
    checks = forest.checks(queue)
    return bool(checks.unseen and not queue.has("Active")) or any(
        name not in forest.flavors or (forest.levels.get(name, ()) is None and not checks.dispatches)
        for name in flavor_names(queue)
    )


def _of_victims(case: AuditCase, request: Request) -> Iterator[Notice]:
    for workload in filter(None, map(request.snapshot.workload, sorted(case.victims))):
        if theirs := request_of(request.snapshot, workload):
            yield from feature_notices(theirs)


def _other_request(case: AuditCase, request: Request) -> Iterator[Notice]:
    """A DeviceClass, a transformation or a LimitRange can change a request, and no pod shows it."""
    workload, ours = request.workload, {name for need in request.needs for name in need.charged}
    later = (workload_of(each.after) for each in case.later if each.key == workload.key)
    admissions = [each.admission for each in later if each and each.uid == workload.uid and each.admission]
    theirs = {
        *(name for each in workload.resource_requests for name in each.resources),
        *(name for each in case.messages for _, name in each.shortages),
        *(name for one in admissions[:1] for each in one.pod_set_assignments for name in each.flavors),
    }
    cause = "A DeviceClass, a transformation or a LimitRange may be missing from the input."
    if unseen := theirs - ours:
        message = f"Kueue charged the preemptor for {some(unseen)}, which its pods do not request. {cause}"
        yield Notice(code="other-request", message=message)
    elif uncovered := {name for need in request.needs for name in need.uncovered}:
        message = f"The pods request {some(uncovered)}, which the queue does not offer, yet Kueue made room."
        yield Notice(code="other-request", message=f"{message} {cause}")


def _other_configuration(case: AuditCase, request: Request) -> Iterator[Notice]:
    """Find a reason on a victim that Kueue gives only under the opposite setting of fair sharing."""
    settings = request.snapshot.settings
    impossible = RECLAIM_WHILE_BORROWING if settings.strategies else FAIR_SHARING
    if any(eviction.cause.reason == impossible for eviction in case.evictions):
        source = "was assumed to be" if settings.assumed else "is, by the Configuration given,"
        state = "on" if settings.strategies else "off"
        message = f"Kueue gave the reason {impossible}, yet fair sharing {source} {state}."
        yield Notice(code="other-configuration", message=message)


def _other_rules(case: AuditCase, request: Request, acquitted: bool) -> str | None:
    """Say why Kueue may have followed other rules of a PreemptionConfig than we do."""
    snapshot, queue = request.snapshot, request.queue
    forest, config = snapshot.forest, snapshot.forest.config_of(queue)
    by_rule = [each.cause for each in case.evictions if each.cause.config or each.cause.reason == BY_RULE]
    if config is None:
        gate = "the gate ConfigurablePreemptions is off"
        why = gate if queue.preemption_config else f"ClusterQueue {queue.name} names no PreemptionConfig"
        return f"A victim has the reason {BY_RULE}, yet by the input {why}." if by_rule else None
    name = f"PreemptionConfig {config.name}"
    if others := {each.config for each in by_rule} - {"", config.name}:
        return f"The evictions cite {some(others)}, yet by the input {queue.name} names {name}."
    if config.name not in forest.configs:
        return f"ClusterQueue {queue.name} names {name}, which is not in the input."
    if acquitted:
        return None
    if not case.follows_configs:
        return f"There is no watch of {name}, so it may have had other rules by then."
    if not (by_rule or snapshot.settings.on("ConfigurablePreemptions")):
        return (
            f"The input does not show whether the gate ConfigurablePreemptions is on, so that {name} counts."
        )
    apart = {
        each.party.queue for each in case.evictions
    } & forest.queues.keys() - request.table.tree.queues.keys()
    if reached := {each for each in apart if looks_into(forest, queue, forest.queues[each])}:
        return (
            f"{name} reaches {some(reached)}, where by the input no eviction can make room for the preemptor."
        )
    return None


def _other_tree(case: AuditCase, request: Request) -> Iterator[Notice]:
    forest = request.snapshot.forest
    paths = {
        path
        for eviction in case.evictions
        for path in (eviction.cause.preemptor_path, eviction.cause.victim_path)
    }
    for path in sorted(path for path in paths if path and path[-1] in forest.tree_of):
        tree = forest.tree_of[path[-1]]
        ours = tuple(tree.members[index].name for index in reversed(tree.members[tree.queues[path[-1]]].path))
        if ours != path:
            message = f"Kueue placed a queue at /{'/'.join(path)}, but the input has /{'/'.join(ours)}."
            yield Notice(code="other-cohorts", message=message)
