"""This module says which switches can matter to a decision. Its names are those of `meets` in table.toml."""

from collections.abc import Callable, Iterator, Mapping

from reprieve.kueue.cache.hierarchy import flavor_names
from reprieve.kueue.preemption.policies import policies_of
from reprieve.kueue.request import Request
from reprieve.kueue.versions.table import Switch, switches
from reprieve_models.queues import QuotaHolder

MARKED = ("boost", "gates")
"""The scopes that come from a mark on a Workload, which users set only if they expect the gate to be on."""


def switches_met(request: Request) -> list[Switch]:
    met = {name for name, meets in SCOPES.items() if meets(request)}
    return [each for each in switches().values() if each.meets in met]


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


def _boost(request: Request) -> bool:
    holders = map(request.snapshot.holding, request.snapshot.boosted)
    return bool(request.workload.boost) or any(
        each and each.queue in request.table.tree.queues for each in holders
    )


def _devices(request: Request) -> bool:
    claims = any(each.spec.resource_claims for each in request.workload.pod_sets)
    return claims or bool(request.snapshot.settings.device_mappings)


SCOPES: Mapping[str, Callable[[Request], object]] = {
    "any": lambda request: True,
    "boost": _boost,
    "borrows-last": lambda request: (
        request.queue.fungibility.when_can_borrow == "TryNextFlavor" and _flavors(request)
    ),
    "cohort-tree": _cohort_tree,
    "devices": _devices,
    "draining": lambda request: request.table.draining.any(),
    "elastic": lambda request: request.workload.replaces,
    "flavors": _flavors,
    "gates": lambda request: request.workload.closed_gates or request.workload.allowed_flavors is not None,
    "groups": lambda request: any(each.group for each in request.workload.pod_sets),
    "heads": lambda request: False,  # These switches only order the pending Workloads.
    "lending": _lending,
    "newer": lambda request: policies_of(request.queue).own.by_age,
    "preference": lambda request: request.queue.fungibility.preference,
    "selectors": _selectors,
    "shared-nodes": _shared_nodes,
    "shares": lambda request: request.snapshot.settings.strategies and len(request.table.tree.queues) > 1,
    "topology": _topology,
    "usage": lambda request: any(
        each.queue and each.queue.admission_mode for each in request.table.tree.members
    ),
}
