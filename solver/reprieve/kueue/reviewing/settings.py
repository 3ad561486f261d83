"""This module warns of valid settings that cannot work as they read, and of what no guarantee covers."""

from collections.abc import Iterator
from itertools import islice, product

from reprieve.common.spelling import did_you_mean, near_names
from reprieve.diagnosis.phrases import listed, quantity
from reprieve.kueue.cache.admissibility import admits_namespace, cluster_queue, labels_unknown
from reprieve.kueue.cache.hierarchy import Member, Tree, flavor_names
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.diagnosis.causes.quirks import quirks
from reprieve.kueue.preemption.config_rules import reaches
from reprieve.kueue.reviewing.lenders import lenders_in
from reprieve.kueue.reviewing.namespaces import namespace_for
from reprieve.kueue.reviewing.offers import everyday
from reprieve.kueue.reviewing.ways import RuleWay, rule_ways
from reprieve.kueue.state import KueueState
from reprieve_models import Notice
from reprieve_models.queues import ClusterQueue, LocalQueue

_REJECTED = ("limit-without-cohort", "lends-more-than-it-has", "borrow-without-reclaim")
"""The codes that are left out here, because `validation.py` reports the same faults."""
_MOST_JOBS = 5
"""Bounds the pending jobs that are named as too large for any one flavor."""
_Found = Iterator[tuple[str, str]]


def ineffective(snapshot: Snapshot) -> Iterator[Notice]:
    is_closed = lenders_in(snapshot)
    for tree in snapshot.forest.trees:
        for member in tree.members:
            yield from (each for each in quirks(snapshot, tree, member) if each.code not in _REJECTED)
            if member.queue and not is_closed.get(member.name):
                yield from _notices(_of_queue(snapshot, member, member.queue))
            elif not member.queue:
                yield from _notices(_of_cohort(snapshot, tree, member))
    yield from _notices(_of_local_queues(snapshot))
    yield from _notices(_of_rules(snapshot))
    yield from snapshot.policies.notices()


def _notices(found: _Found) -> Iterator[Notice]:
    return (Notice(code=code, message=text) for code, text in found)


def _of_queue(snapshot: Snapshot, member: Member, queue: ClusterQueue) -> _Found:
    name, config = f"ClusterQueue {queue.name}", snapshot.settings.config
    if member.inactive:
        yield "inactive-queue", f"{name} admits nothing: {member.inactive}."
    elif namespace_for(queue) is None:
        yield "no-namespace", f"The namespaceSelector of {name} selects no namespace. `{{}}` selects all."
    if queue.stop_policy == "Hold" and len(member.path) > 1:
        yield "hold-keeps-loans", f"While {name} is on Hold, nobody can reclaim what its running jobs borrow."
    replaced = {each.input for each in config.transformations if each.strategy == "Replace"}
    resources = [resource for _, resource in member.quotas if resource != "pods"]
    if unused := [
        each for each in resources if each in replaced or each.startswith(config.excluded_prefixes)
    ]:
        text = (
            f"No job is charged the {listed(unused)} quota of {name}: the Configuration excludes "
            "or replaces it."
        )
        yield "quota-never-charged", text
    rule = queue.fungibility
    is_default = (rule.when_can_borrow, rule.when_can_preempt) == ("MayStopSearch", "TryNextFlavor")
    if not (_has_choice(queue) or is_default):
        yield "no-flavor-to-choose", f"{name} sets flavorFungibility, but has one flavor for each resource."
    if queue.admission_mode == "UsageBasedAdmissionFairSharing" and not snapshot.settings.assumed:
        entry = snapshot.store.entries("Configuration")[""]
        if entry.manifest().get("admissionFairSharing") is None:
            text = f"{name} sets an admissionMode, but the Configuration has no admissionFairSharing."
            yield "usage-unmeasured", text


def _has_choice(queue: ClusterQueue) -> bool:
    return any(len(group.flavors) > 1 for group in queue.resource_groups)


def _of_cohort(snapshot: Snapshot, tree: Tree, member: Member) -> _Found:
    if not member.children:
        yield "empty-cohort", f"No queue or cohort is in cohort {member.name}."
    elif member.name not in snapshot.forest.cohorts and len(member.children) == 1:
        others = [each.name for other in snapshot.forest.trees for each in other.members if not each.queue]
        if near := near_names(member.name, others[:2000], likeness=0.8):
            child = tree.members[member.children[0]].name
            if near[0].rstrip("0123456789") != member.name.rstrip("0123456789"):
                hint = did_you_mean(near, sentence=True)
                yield "lone-cohort", f"{child} is alone in cohort {member.name}.{hint}"


def _of_local_queues(snapshot: Snapshot) -> _Found:
    for local in snapshot.store.models("LocalQueue", LocalQueue).values():
        queue = snapshot.forest.queues.get(local.cluster_queue)
        leads = f"LocalQueue {local.key} leads to ClusterQueue {local.cluster_queue}"
        if queue is None:
            yield "missing-queue", f"{leads}, which does not exist."
        elif queue.namespace_selector and not (
            admits_namespace(snapshot, queue, local.namespace)
            or labels_unknown(snapshot, queue, local.namespace)
        ):
            yield "namespace-not-selected", f"{leads}, which does not select its namespace."


def _of_rules(snapshot: Snapshot) -> _Found:
    forest, ways = snapshot.forest, list(rule_ways(snapshot.forest))
    if ignored := [e.name for e in forest.queues.values() if e.preemption_config and not forest.config_of(e)]:
        text = f"The PreemptionConfig of {listed(ignored)} has no effect: ConfigurablePreemptions is off."
        yield "preemption-config-off", text
    for way in (each for each in ways if not each.is_known):
        text = (
            f"PreemptionConfig {way.config.name} is not in the input, but is named by {listed(way.queues)}."
        )
        yield "missing-preemption-config", text
    named = {each.preemption_config for each in forest.queues.values() if each.name not in ignored}
    for config in forest.configs.values():
        for rule in config.rules:
            title, own = (
                f"Rule {rule.name} of PreemptionConfig {config.name}",
                [e for e in ways if e.rule is rule],
            )
            if not rule.is_valid:
                text = (
                    f"{title} has a selector that Kueue cannot use. In and NotIn need values, Exists and "
                    "DoesNotExist take none, and there is no other operator."
                )
                yield "unusable-selector", text
            elif config.name in named and all(causes := [_why_idle(snapshot, each) for each in own]):
                yield (
                    "rule-names-nobody",
                    f"{title} can name nobody: {listed(causes) or 'it has no candidateSelectors'}.",
                )


def _why_idle(snapshot: Snapshot, way: RuleWay) -> str:
    """Say why a selector can never name a victim, or nothing if it can."""
    forest = snapshot.forest
    users = [forest.queues[name] for name in way.queues]
    if not way.example(snapshot.settings.on("PriorityBoost")):
        spoilt = "" if all(each.is_valid for each in way.config.rules) else ", or an unusable rule stops it"
        return f"no labels meet all of its conditions{spoilt}"
    if not any(reaches(way.selector, forest, *each) for each in product(users, forest.queues.values())):
        return "its clusterQueueSelector selects no queue in its scope"
    if not (way.frees_quota or any(name in forest.levels for each in users for name in flavor_names(each))):
        return "its trigger needs a flavor with a topology"
    return ""


def caveats(state: KueueState) -> Iterator[Notice]:
    snapshot = state.snapshot
    if placed := sorted(snapshot.forest.levels):
        text = f"A guarantee is of quota. That the nodes of {listed(placed)} have room for it is assumed."
        yield Notice(code="nodes-assumed", message=text)
    queues = snapshot.forest.queues.values()
    yield from _notices(_of_lenders(snapshot))
    yield from _notices(_not_covered(snapshot))
    if choosing := [each.name for each in queues if _has_choice(each)]:
        text = (
            f"In {listed(choosing)}, a guarantee is for a job that takes one flavor. Kueue gives each pod "
            "set a flavor in turn and never goes back, so a job whose pod sets it splits among flavors can "
            "stay pending, even within their quotas together. A node selector on each pod set prevents that."
        )
        yield Notice(code="split-among-flavors", message=text)
    yield from islice(_oversized(state, set(choosing)), _MOST_JOBS)


def _of_lenders(snapshot: Snapshot) -> _Found:
    for name, is_closed in lenders_in(snapshot).items():
        so = (
            "It admits no job, and so promises nothing"
            if is_closed
            else "It is reviewed, as it would admit jobs"
        )
        yield "only-lends", f"No LocalQueue leads to ClusterQueue {name}, so it only lends its quota. {so}."


def _not_covered(snapshot: Snapshot) -> _Found:
    usual = [] if snapshot.settings.ignores_undeclared else everyday(snapshot.settings)
    lacking: dict[str, list[str]] = {}
    for name, queue in sorted(snapshot.forest.queues.items()):
        covered = {"pods"}.union(*(each.covered_resources for each in queue.resource_groups))
        if queue.resource_groups and (missing := [each for each in usual if each not in covered]):
            lacking.setdefault(listed(missing, last="or"), []).append(name)
    for resources, names in lacking.items():
        text = (
            f"In {listed(names)}, a job that asks for {resources} never starts. Add that to "
            "coveredResources, or to the Configuration's excludeResourcePrefixes."
        )
        yield "resource-not-covered", text


def _oversized(state: KueueState, queues: set[str]) -> Iterator[Notice]:
    """Pending jobs of several pod sets that only the quotas of several flavors together would hold."""
    snapshot = state.snapshot
    for name, workload in sorted(snapshot.pending.items()):
        queue = cluster_queue(snapshot, workload)
        if queue is None or queue.name not in queues or len(workload.pod_sets) < 2:
            continue
        request, asked = state.request(name), dict[str, int]()
        for need in request.needs:
            for resource, amount in (each for slot in need.slots for each in slot.per_pod.items()):
                asked[resource] = asked.get(resource, 0) + amount * need.count
        tree, member = request.table.tree, request.member
        for resource, amount in asked.items():
            quotas = [tree.quota(pair).total[member.index] for pair in member.quotas if pair[1] == resource]
            if max(quotas, default=0) < amount <= sum(quotas):
                text = (
                    f"{name} asks for {quantity(resource, amount)}, and {queue.name} has at most "
                    f"{quantity(resource, max(quotas))} in any one flavor. So if it stays pending, that is "
                    f"no broken guarantee: `reprieve explain -w {name}` says why it waits."
                )
                yield Notice(code="above-guarantee", message=text)
                break
