"""The taints, selectors and topology requests that keep a pod set off a flavor, or off its nodes."""

from collections.abc import Iterator, Mapping

from reprieve.diagnosis.phrases import capped, listed
from reprieve.kueue.diagnosis.causes.shortage import open_flavors, uncovered
from reprieve.kueue.jobs.pod_sets import TOPOLOGY_ANNOTATIONS
from reprieve.kueue.request import Need, Request
from reprieve.placement.layout import Gang
from reprieve.placement.matching import may_run_on, meets, tolerates
from reprieve_models.explanations import Reason
from reprieve_models.kubernetes import Node, PodSpec, Taint, Toleration
from reprieve_models.queues import ResourceFlavor

_TOLERATES_ALL = (Toleration(operator="Exists"),)


def pods_of(request: Request, need: Need) -> str:
    return "its pods" if len(request.needs) == 1 else f"the pods of {need.name}"


def flavors_of(request: Request, need: Need) -> list[ResourceFlavor]:
    known = request.snapshot.forest.flavors
    return [known[name] for name in dict.fromkeys(name for slot in need.slots for name in slot.flavors)]


def nodes_of(request: Request, flavor: ResourceFlavor) -> list[Node]:
    """Kueue looks at single nodes only where a topology goes down to them."""
    layout = request.snapshot.topology.layouts.get(flavor.name)
    return [leaf.node for leaf in layout.leaves.values() if leaf.node] if layout else []


def untolerated(spec: PodSpec, flavor: ResourceFlavor, taints: tuple[Taint, ...]) -> list[Taint]:
    return [each for each in taints if not tolerates([*spec.tolerations, *flavor.tolerations], [each])]


def taint_name(taint: Taint) -> str:
    return f"{taint.key}{f'={taint.value}' if taint.value else ''}:{taint.effect}"


def selector_conflicts(spec: PodSpec, flavor: ResourceFlavor) -> list[str]:
    labels = flavor.node_labels
    return [key for key, value in spec.node_selector.items() if labels.get(key, value) != value]


def affinity_conflicts(spec: PodSpec, flavor: ResourceFlavor) -> list[str]:
    """Return the labels that fail the affinity, if each of its terms has one."""
    labels = flavor.node_labels
    failing = [
        [each.key for each in term.match_expressions if each.key in labels and not meets(labels, each)]
        for term in spec.node_terms or ()
    ]
    return [key for keys in failing for key in keys] if all(failing) else []


def unselected(spec: PodSpec, nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if not may_run_on(spec, node, _TOLERATES_ALL)]


def taint_lines(request: Request) -> Iterator[str]:
    for need in request.needs:
        spec, pods = need.source.spec, pods_of(request, need)
        for flavor in flavors_of(request, need):
            if taints := untolerated(spec, flavor, flavor.node_taints):
                names = listed(map(taint_name, taints))
                yield f"Flavor {flavor.name} has the taint {names}, which {pods} do not tolerate."
            elif barred := {
                n.name: t for n in nodes_of(request, flavor) if (t := untolerated(spec, flavor, n.taints))
            }:
                names = listed(taint_name(taint) for each in barred.values() for taint in each)
                yield f"In flavor {flavor.name}, the taint {names} keeps {pods} off {listed(barred)}."


def selector_lines(request: Request) -> Iterator[str]:
    for need in request.needs:
        spec, pods = need.source.spec, pods_of(request, need)
        for flavor in flavors_of(request, need):
            has = f"Flavor {flavor.name} is for nodes labelled"
            if keys := selector_conflicts(spec, flavor):
                key, wanted = keys[0], spec.node_selector[keys[0]]
                yield f"{has} {key}: {flavor.node_labels[key]}, but {pods} select {key}: {wanted}."
            elif keys := affinity_conflicts(spec, flavor):
                label = f"{keys[0]}: {flavor.node_labels[keys[0]]}"
                yield f"{has} {label}, which the node affinity of {pods} rules out."
            elif nodes := unselected(spec, nodes_of(request, flavor)):
                names = listed(node.name for node in nodes)
                yield f"In flavor {flavor.name}, the node selector or affinity of {pods} rules out {names}."


def topology_mismatch(request: Request, need: Need, flavor: str) -> str | None:
    """Say why a flavor's topology, or its lack of one, does not suit the pod set."""
    levels, wanted = request.snapshot.forest.levels.get(flavor), need.source.topology_request
    pods, level = pods_of(request, need), wanted and (wanted.required or wanted.preferred)
    if not any(flavor in slot.refusals for slot in need.slots):
        return None
    if levels and not need.placed:
        return (
            f"Flavor {flavor} has a topology and takes only pods that ask for one, which {pods} do not. They "
            f"ask with an annotation such as {TOPOLOGY_ANNOTATIONS['unconstrained']}."
        )
    if not levels and need.placed:
        return f"Flavor {flavor} has no topology, and {pods} ask for one."
    for each in [level, *(layer.topology for layer in wanted.layers)] if wanted else ():
        if levels and each and each not in levels:
            return f"The topology of flavor {flavor} has no level {each}, which {pods} ask for."
    return None


def gangs_of(request: Request, counts: Mapping[str, int]) -> Iterator[Gang]:
    """Yield each pod set that needs nodes, once for each flavor that it could take."""
    layouts = request.snapshot.topology.layouts
    for party in request.parties:
        flavors = (name for scan in party.scans for name in open_flavors(scan) if name in layouts)
        placed = [need for need in party.needs if need.placed and counts[need.name]]
        for flavor in dict.fromkeys(flavors):
            members = [(need, flavor, counts[need.name]) for need in placed]
            if members and not request.is_delayed(flavor):
                yield from (each for each in request.gang_maker.party(members) if each.count)


def no_flavor(request: Request) -> Reason:
    """With every rule lifted there is still no plan, so the queue does not offer what is asked."""
    queue = f"ClusterQueue {request.queue.name}"
    if missing := uncovered(request):
        offered = [name for group in request.queue.resource_groups for name in group.covered_resources]
        message = f"It asks for {listed(missing)}, for which {queue} lists no quota, not even 0."
        covers = f"The queue covers {listed(offered, 8) or 'no resources'}."
        return Reason(code="resource-not-offered", message=f"{message} {covers}")
    if barred := [each for each in gangs_of(request, request.full_counts) if each.barred]:
        message = f"Pod set {barred[0].name} can never be placed: {barred[0].barred}."
        return Reason(code="no-placement", message=message)
    refusals = (each for scan in request.scans if not open_flavors(scan) for each in scan.refusals.items())
    closed, lines = [f"Flavor {name}: {why}." for name, why in refusals], topology_lines(request)
    if closed and not lines:
        message = f"No flavor of {queue} is open to it."
        return Reason(code="no-flavor", message=message, details=capped(closed))
    lines = lines or ["Its resources must come from exactly one flavor with a topology."]
    message = f"No flavor of {queue} suits its topology request."
    return Reason(code="no-flavor", message=message, details=capped(lines))


def unsuited(request: Request) -> Reason | None:
    """A pod set has no flavor at all, and those that it selects and tolerates refuse its topology request."""
    for need in request.needs:
        spec, closed = (
            need.source.spec,
            {name for e in need.slots if not open_flavors(e) for name in e.flavors},
        )
        chosen = (
            each.name
            for each in flavors_of(request, need)
            if each.name in closed
            and not (selector_conflicts(spec, each) or affinity_conflicts(spec, each))
            and not untolerated(spec, each, each.node_taints)
        )
        if lines := [line for name in chosen if (line := topology_mismatch(request, need, name))]:
            message = "No flavor that it selects and tolerates suits its topology request."
            return Reason(code="no-flavor", message=message, details=capped(lines))
    return None


def topology_lines(request: Request) -> list[str]:
    pairs = [(need, flavor.name) for need in request.needs for flavor in flavors_of(request, need)]
    return [line for need, flavor in pairs if (line := topology_mismatch(request, need, flavor))]
