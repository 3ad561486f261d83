"""This module finds the nodes that a drain names, and the domains, such as racks, that they fall into."""

from collections import Counter
from collections.abc import Collection, Sequence

from reprieve.draining.scheduler import NodeMap, unknown
from reprieve.placement.layout import HOSTNAME
from reprieve.placement.matching import meets, parse_selector
from reprieve_models import InputError
from reprieve_models.errors import located


def selected(node_map: NodeMap, nodes: Collection[str], selector: str | None) -> list[str]:
    """Return the nodes that are both named and selected. What is not given rules none out."""
    if not node_map.machines:
        raise InputError(
            "there are no Nodes and no Pods in the input; add `kubectl get nodes,pods -A -o json`"
        )
    for name in nodes:
        if name not in node_map.machines:
            raise unknown("node", name, node_map.machines, "nodes")
    try:
        wanted = [] if selector is None else parse_selector(selector)
    except ValueError as error:
        raise InputError(f"{error}, such as pool=h100", field="selector") from None
    names = sorted(set(nodes) or node_map.machines)
    found = [name for name in names if all(meets(node_map.machines[name].labels, each) for each in wanted)]
    if not found:
        raise InputError(f"no node matches {selector!r}", field="selector")
    return found


def label_of(node_map: NodeMap, level: str) -> str:
    """Return the node label that a level stands for. Those of the topologies come first."""
    in_topology = dict.fromkeys(label for each in node_map.topologies for label in each)
    on_nodes = dict.fromkeys(label for each in node_map.machines.values() for label in each.labels)
    with located(field="level"):
        found = level if level in on_nodes else label_among(level, in_topology, on_nodes)
    if found is None:
        raise unknown("node label", level, in_topology or on_nodes, "level")
    return found


def label_among(level: str, *choices: Collection[str]) -> str | None:
    """Return the label that ends with a level's name, as `example.com/rack` does with `rack`."""
    for labels in choices:
        for signs in ("/", "/-_."):
            found = [each for each in labels if each.endswith(tuple(sign + level for sign in signs))]
            if found[1:]:
                raise InputError(f"{level!r} could be {' or '.join(found[:5])}")
            if found:
                return found[0]
    return HOSTNAME if level in ("node", "host", "hostname", HOSTNAME) else None


def domains_of(node_map: NodeMap, nodes: Sequence[str], label: str) -> dict[str, list[str]]:
    """Group nodes by a label. Racks of one name in two blocks are two racks, named with their block."""
    if label == HOSTNAME:
        return {name: [name] for name in nodes}
    above = max(
        (each[: each.index(label)] for each in node_map.topologies if label in each), key=len, default=()
    )
    paths: dict[tuple[str, ...], list[str]] = {}
    for name in nodes:
        if label in (labels := node_map.machines[name].labels):
            paths.setdefault(tuple(labels.get(each, "") for each in (*above, label)), []).append(name)
    uses = Counter(path[-1] for path in paths)
    return {"/".join(path) if uses[path[-1]] > 1 else path[-1]: own for path, own in sorted(paths.items())}
