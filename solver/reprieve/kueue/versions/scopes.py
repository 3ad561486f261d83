"""This module says which switches can matter to a decision. Its names are those of `meets` in table.toml."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import pairwise

from reprieve.kueue.cache.hierarchy import flavor_names
from reprieve.kueue.preemption.policies import policies_of
from reprieve.kueue.request import Request
from reprieve.kueue.request.needs import Need, topology_of
from reprieve.kueue.versions.notices import in_words
from reprieve.kueue.versions.table import Switch, switches
from reprieve.placement.layout import Layout, free_at
from reprieve_models import Notice
from reprieve_models.queues import QuotaHolder

MARKED = ("boost", "gates")
"""The scopes that come from a mark on a Workload, which users set only if they expect the gate to be on."""


def switches_met(request: Request, among: Collection[Switch] | None = None) -> list[Switch]:
    among = switches().values() if among is None else among
    met = {name for name in {each.meets for each in among} if SCOPES[name](request)}
    return [each for each in among if each.meets in met]


def version_notices(request: Request, scope: str = "") -> Iterator[Notice]:
    """Warn if the decision meets something that its release does by default, and that is not modelled.

    A decision that ends before the search meets only one `scope`.
    """
    release = request.snapshot.settings.release
    unmodelled = [each for each in release.differences if not (each.modelled or each.name in release.gates)]
    if met := switches_met(request, [each for each in unmodelled if scope in ("", each.meets)]):
        causes = "; ".join(in_words(each, release) for each in met)
        message = f"In Kueue {release.version}, {causes}. That is not modelled, so its choice may differ."
        yield Notice(code="kueue-version", message=message)


def _holders(request: Request) -> Iterator[QuotaHolder]:
    forest = request.snapshot.forest
    for member in request.table.tree.members:
        if holder := member.queue or forest.cohorts.get(member.name):
            yield holder


def _cohort_tree(request: Request) -> bool:
    cohorts = [each for each in request.table.tree.members if not each.queue]
    stated = (request.snapshot.forest.cohorts.get(each.name) for each in cohorts)
    return len(cohorts) > 1 or any(each and each.resource_groups for each in stated)


def _lending(request: Request) -> bool:
    flavors = (
        flavor for each in _holders(request) for group in each.resource_groups for flavor in group.flavors
    )
    return any(quota.lending_limit is not None for flavor in flavors for quota in flavor.resources)


def _flavors(request: Request) -> bool:
    return any(len(scan.flavors) > 1 for scan in request.scans)


def _selectors(request: Request) -> bool:
    """Whether a pod set selects by a label that only some of its flavors have."""
    known = request.snapshot.forest.flavors
    for need in request.needs:
        spec = need.source.spec
        expressions = (each for term in spec.node_terms or () for each in term.match_expressions)
        keys = {*spec.node_selector, *(each.key for each in expressions)}
        for slot in need.slots if keys else ():
            labels = (known[name].node_labels for name in slot.flavors if name in known)
            if len({frozenset(keys & each.keys()) for each in labels}) > 1:
                return True
    return False


def _topology(request: Request) -> bool:
    flavors = map(request.snapshot.forest.flavors.get, flavor_names(request.queue))
    return any(each and each.topology_name for each in flavors)


def _shared_nodes(request: Request) -> bool:
    layouts = request.snapshot.topology.layouts.values() if _topology(request) else ()
    hosts = [leaf.node.name for layout in layouts for leaf in layout.leaves.values() if leaf.node]
    return len(set(hosts)) < len(hosts)


def _placed(request: Request) -> list[Need]:
    return [each for each in request.needs if each.placed] if _topology(request) else []


def _layouts(request: Request) -> list[Layout]:
    names = flavor_names(request.queue) if _placed(request) else []
    return [each for name, each in request.snapshot.topology.layouts.items() if name in names]


def _overcommitted(request: Request) -> bool:
    leaves = (leaf for layout in _layouts(request) for leaf in layout.leaves.values())
    return any(min(free_at(each, request.snapshot.topology_usage).values(), default=0) < 0 for each in leaves)


def _rewritten(request: Request) -> bool:
    """Whether a resource that its pods need on a node is excluded from quota, or transformed."""
    settings = request.snapshot.settings
    changed = {name for each in settings.config.transformations for name in (each.input, *each.outputs)}
    return any(
        name in changed or name.startswith(settings.config.excluded_prefixes) or settings.ignores_undeclared
        for need in _placed(request)
        for name in need.on_node
    )


def _reworked(request: Request) -> bool:
    config, workload = request.snapshot.settings.config, request.workload
    return (
        any(each.spec.resources for each in workload.pod_sets)
        or any(each.input.startswith(config.excluded_prefixes) for each in config.transformations)
        or (bool(workload.assumed) and any(each.kind == "SparkApplication" for each in workload.owners))
        or _devices(request)
    )


def _choosy_leader(request: Request) -> bool:
    """Whether the members of a group differ in the nodes that they may use."""
    groups = ([each.source.spec for each in party.needs] for party in request.parties if _topology(request))
    return any(
        (one.node_selector, one.node_terms, one.tolerations)
        != (other.node_selector, other.node_terms, other.tolerations)
        for group in groups
        for one, other in pairwise(group)
    )


def _slice_remainder(request: Request) -> bool:
    sliced = ((need, wanted) for need in _placed(request) if (wanted := topology_of(need.source)))
    return any(
        layer.size > 1 and (need.count % layer.size or need.fewest < need.count)
        for need, wanted in sliced
        for layer in wanted.layers[:1]
    )


def _boost(request: Request) -> bool:
    holders = map(request.snapshot.holding, request.snapshot.boosted)
    return bool(request.workload.boost) or any(
        each and each.queue in request.table.tree.queues for each in holders
    )


def _devices(request: Request) -> bool:
    claims = any(each.spec.resource_claims for each in request.workload.pod_sets)
    return claims or bool(request.snapshot.settings.device_mappings)


SCOPES: Mapping[str, Callable[[Request], object]] = {
    "affinity": lambda request: any(each.source.spec.node_terms for each in _placed(request)),
    "any": lambda request: True,
    "boost": _boost,
    "borrows-last": lambda request: (
        request.queue.fungibility.when_can_borrow == "TryNextFlavor" and _flavors(request)
    ),
    "choosy-leader": _choosy_leader,
    "cohort-tree": _cohort_tree,
    "devices": _devices,
    "dispatch": lambda request: any(
        each.queue and request.snapshot.forest.checks(each.queue).dispatches
        for each in request.table.tree.members
    ),
    "effective-quotas": lambda request: any(each.effective_quotas for each in _holders(request)),
    "elastic": lambda request: request.workload.replaces,
    "elastic-topology": lambda request: request.workload.replaces and _placed(request),
    "empty-sets": lambda request: not all(request.full_counts.values()) and _flavors(request),
    "flavors": _flavors,
    "gates": lambda request: request.workload.closed_gates or request.workload.allowed_flavors is not None,
    "groups": lambda request: any(each.group for each in request.workload.pod_sets),
    "heads": lambda request: False,  # These switches only order the pending Workloads.
    "idle-member": lambda request: any(each.inherits for each in request.needs),
    "lending": _lending,
    "limit-range": lambda request: any(
        request.snapshot.settings.defaults(request.workload.namespace, each.spec).ranges
        for each in request.workload.pod_sets
    ),
    "newer": lambda request: policies_of(request.queue).own.by_age,
    "no-hostnames": lambda request: not all(each.by_host for each in _layouts(request)),
    "overcommitted": _overcommitted,
    "placed-sets": lambda request: _placed(request)[1:],
    "pods": lambda request: any("pods" in each.charged for each in request.needs),
    "preemption-config": lambda request: request.queue.preemption_config,
    "preference": lambda request: request.queue.fungibility.preference,
    "reworked": _reworked,
    "rewritten": _rewritten,
    "second-pass": lambda request: request.second_pass,
    "selectors": _selectors,
    "shared-nodes": _shared_nodes,
    "shares": lambda request: request.snapshot.settings.strategies and len(request.table.tree.queues) > 1,
    "slice-remainder": _slice_remainder,
    "topology": _topology,
    "usage": lambda request: any(
        each.queue and each.queue.admission_mode for each in request.table.tree.members
    ),
}
