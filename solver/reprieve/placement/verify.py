"""This module is the specification of a placement. It checks leaf by leaf, with no packing and no solver."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from reprieve.placement.layout import Amounts, Gang, Leaf, LeafKey
from reprieve_models.plans import Placement, PodSetPlacement
from reprieve_models.quantities import format_amount

_Path = tuple[str, ...]


def placement_faults(
    gangs: Sequence[Gang], placement: Placement, used: Mapping[LeafKey, Amounts]
) -> Iterator[str]:
    """Say all that is wrong with a placement, given what the workloads that stay use."""
    for name in sorted(placement.keys() - {gang.name for gang in gangs}):
        yield f"pod set {name} is placed, but takes no topology"
    added: list[tuple[Gang, Mapping[LeafKey, int]]] = []
    for gang in gangs:
        if gang.barred:
            yield f"pod set {gang.name} cannot be placed: {gang.barred}"
        elif gang.name in placement:
            pods = _new_pods(gang, placement[gang.name])
            yield from _gang_faults(gang, placement[gang.name], pods)
            added.append((gang, {key: count for key, count in pods.items() if count > 0}))
        elif gang.count:
            yield f"pod set {gang.name} has no placement"
    yield from _group_faults(added)
    yield from _capacity_faults(added, used)


def _new_pods(gang: Gang, placed: PodSetPlacement) -> Counter[LeafKey]:
    pods: Counter[LeafKey] = Counter()
    for domain in placed.domains:
        pods[gang.layout.key(domain.values)] += domain.count
    pods.subtract(gang.kept)
    return pods


def _gang_faults(gang: Gang, placed: PodSetPlacement, pods: Counter[LeafKey]) -> Iterator[str]:
    layout = gang.layout
    if tuple(placed.levels) not in (layout.shown_levels, layout.levels):
        yield f"pod set {gang.name} must be placed by the levels {', '.join(layout.shown_levels)}"
    if pods.total() != gang.count or any(domain.count < 0 for domain in placed.domains):
        wanted = gang.count + sum(gang.kept.values())
        yield f"pod set {gang.name} has {wanted} pods, and its domains' counts do not match"
    for key in gang.kept:
        if pods[key] < 0:
            yield f"pod set {gang.name} must keep the pods that run on {'/'.join(layout.values(key))}"
    for domain in placed.domains:
        where, key = "/".join(domain.values), layout.key(domain.values)
        if key in gang.kept and pods[key] <= 0:
            continue
        if key not in layout.leaves or list(layout.leaves[key].path[-len(placed.levels) :]) != domain.values:
            yield f"{where} is not a ready, schedulable part of {layout.name}"
        elif key not in gang.leaves:
            rest = ", or the pods that stay," if gang.kept else ""
            yield f"taints, selectors or affinity{rest} keep pod set {gang.name} off {where}"
    if gang.required and (spanned := len(_by_domain(gang, pods, gang.level))) > 1:
        yield f"pod set {gang.name} needs one {layout.levels[gang.level]}, but spans {spanned}"
    for level, size in gang.layers:
        for path, count in _by_domain(gang, pods, level).items():
            if count % size:
                yield f"pod set {gang.name} runs in slices of {size}, but has {count} on {'/'.join(path)}"


def _by_domain(gang: Gang, pods: Mapping[LeafKey, int], level: int) -> Counter[_Path]:
    domains: Counter[_Path] = Counter()
    for key, count in pods.items():
        if count > 0 and key in gang.layout.leaves:
            domains[gang.layout.leaves[key].path[: level + 1]] += count
    return domains


def _group_faults(added: Sequence[tuple[Gang, Mapping[LeafKey, int]]]) -> Iterator[str]:
    first: dict[str, tuple[str, set[_Path]]] = {}
    for gang, pods in added:
        if gang.group and gang.required:
            domains = set(_by_domain(gang, pods, gang.level))
            name, theirs = first.setdefault(gang.group, (gang.name, domains))
            if domains and theirs and domains != theirs:
                level = gang.layout.levels[gang.level]
                yield f"pod sets {name} and {gang.name} are a group, and need one {level}"


def _capacity_faults(
    added: Sequence[tuple[Gang, Mapping[LeafKey, int]]], used: Mapping[LeafKey, Amounts]
) -> Iterator[str]:
    wanted: dict[LeafKey, Counter[str]] = {}
    leaves: dict[LeafKey, Leaf] = {}
    for gang, pods in added:
        for key in (key for key in pods if key in gang.leaves):
            leaves[key] = gang.leaves[key]
            amounts = {name: amount * pods[key] for name, amount in gang.pod.items()}
            wanted.setdefault(key, Counter()).update(amounts)
    for key, here in wanted.items():
        for name, amount in here.items():
            free = leaves[key].capacity.get(name, 0) - used.get(key, {}).get(name, 0)
            if amount > free:
                yield (
                    f"{'/'.join(leaves[key].path)} has {format_amount(name, free)} {name} free, "
                    f"and the pods placed there need {format_amount(name, amount)}"
                )


def has_room_alone(gang: Gang, used: Mapping[LeafKey, Amounts]) -> bool:
    """Whether some placement exists for this gang, with nobody evicted."""
    return most_pods(gang, used) >= gang.count


def most_pods(gang: Gang, used: Mapping[LeafKey, Amounts]) -> int:
    """Return the most pods, in whole slices and one required domain, that the gang could place alone."""
    pods: dict[_Path, int] = {}
    for key, leaf in gang.leaves.items():
        here = used.get(key, {})
        fitting = min(
            (leaf.capacity.get(name, 0) - here.get(name, 0)) // amount for name, amount in gang.pod.items()
        )
        pods[leaf.path] = max(0, fitting)
    for level, size in (*reversed(gang.layers), (gang.level if gang.required else -1, 1)):
        domains: Counter[_Path] = Counter()
        for path, count in pods.items():
            domains[path[: level + 1]] += count
        pods = {path: count // size * size for path, count in domains.items()}
    return max(pods.values(), default=0)
