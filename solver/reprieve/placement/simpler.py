"""This module simplifies gangs for the search's bounds.

Where a real gang has room, its simple one has too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from reprieve.placement.capacities import LeafCapacity, capacities
from reprieve.placement.layout import Amounts, Gang, Layer, LeafKey

Usable = tuple[Gang, Sequence[LeafCapacity]]


def simplified(usable: Sequence[Usable], used: Mapping[LeafKey, Amounts]) -> list[Usable]:
    """Return one for each gang, which may be the gang itself."""
    found = []
    for gang, leaves in usable:
        simpler = _in_leaf_slices(gang) if gang.layers else _with_leader(gang, leaves, usable)
        if simpler is not gang:
            simpler = replace(simpler, leaves={each.leaf.key: each.leaf for each in leaves})
            leaves = capacities(simpler, used, {each.leaf.key: each.tenants for each in leaves})
        found.append((simpler, leaves))
    return found


def _in_leaf_slices(gang: Gang) -> Gang:
    """Treat each slice that must lie on one leaf as one large pod."""
    level, size = gang.layers[-1]
    if level < len(gang.layout.levels) - 1:
        return gang
    pod = {name: amount * size for name, amount in gang.pod.items()}
    layers = [Layer(each.level, each.size // size) for each in gang.layers[:-1]]
    return replace(gang, count=gang.count // size, pod=pod, layers=layers)


def _with_leader(gang: Gang, leaves: Sequence[LeafCapacity], usable: Sequence[Usable]) -> Gang:
    """Count a group's leader as one more worker, if it is no smaller and can go nowhere else."""
    for leader, its_leaves in usable:
        if leader.leads and leader.group == gang.group and not gang.leads:
            as_large = all(leader.pod.get(name, 0) >= amount for name, amount in gang.pod.items())
            if as_large and {each.leaf.key for each in its_leaves} <= {each.leaf.key for each in leaves}:
                return replace(gang, count=gang.count + leader.count)
    return gang
