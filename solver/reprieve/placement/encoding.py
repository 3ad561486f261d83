"""This module encodes placement for CP-SAT, with a variable for the pods of each gang at each leaf."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from reprieve.placement.capacities import LeafCapacity, Tenants, capacities
from reprieve.placement.descent import Path
from reprieve.placement.layout import Amounts, Gang, LeafKey, Spread
from reprieve.placement.requests import total
from reprieve.search.cpsat import Linear, Model, Solution, negated


@dataclass(frozen=True)
class PodVariables:
    """The variable for the pods of each gang at each leaf. Call it to read the spread from a solution."""

    pods: Mapping[str, Mapping[LeafKey, int]]

    def __call__(self, solution: Solution) -> Spread:
        return {
            name: {key: solution[count] for key, count in counts.items() if solution[count]}
            for name, counts in self.pods.items()
        }


def encode_placement(
    model: Model,
    gangs: Sequence[Gang],
    used: Mapping[LeafKey, Amounts],
    tenants: Tenants,
    take: Mapping[int, int],
    wanted: Mapping[str, Linear] = {},
) -> PodVariables:
    """Require room for every pod once the taken tenants are gone.

    `wanted` has the number of pods for each gang that need not be placed in every solution.
    """
    pods: dict[str, dict[LeafKey, int]] = {}
    guests: dict[LeafKey, list[tuple[Gang, int]]] = {}
    leaves: dict[LeafKey, LeafCapacity] = {}
    of_groups: dict[str, dict[Path, int]] = {}
    for gang in gangs:
        usable = capacities(gang, used, tenants)
        counts = {each.leaf.key: model.variable(each.slots + each.gain) for each in usable}
        pods[gang.name] = counts
        chosen = _place_every_pod(model, gang, counts, wanted.get(gang.name))
        _keep_slices_whole(model, gang, counts)
        if gang.group and (mates := of_groups.setdefault(gang.group, chosen)) is not chosen:
            for domain, literal in chosen.items():
                model.any_of([negated(literal), *([mates[domain]] if domain in mates else [])])
        for capacity in usable:
            key = capacity.leaf.key
            _pay_for_gains(model, gang, capacity, counts[key], take)
            guests.setdefault(key, []).append((gang, counts[key]))
            leaves[key] = capacity
    for key, here in guests.items():
        _respect_capacity(model, leaves[key], here, take)
    return PodVariables(pods)


def _place_every_pod(
    model: Model, gang: Gang, counts: Mapping[LeafKey, int], wanted: Linear | None
) -> dict[Path, int]:
    """Return a Boolean for each domain: it is the one that holds them."""
    if wanted is not None:
        model.equals_zero(Linear(dict.fromkeys(counts.values(), 1)) - wanted)
        if not gang.required:
            return {}
    domains = _by_domain(gang, counts, gang.level if gang.required else -1)
    chosen = [model.variable() for _ in domains]
    if wanted is None:
        model.any_of(chosen)
    model.at_most_one(chosen)
    for literal, members in zip(chosen, domains.values(), strict=True):
        model.equals_zero(Linear({**members, literal: -gang.count}))
    return dict(zip(domains, chosen, strict=True))


def _keep_slices_whole(model: Model, gang: Gang, counts: Mapping[LeafKey, int]) -> None:
    """Require that each domain at a layer's level holds a multiple of that layer's size."""
    for level, size in gang.layers:
        for members in _by_domain(gang, counts, level).values() if size > 1 else ():
            model.equals_zero(Linear({**members, model.variable(gang.count // size): -size}))


def _by_domain(gang: Gang, counts: Mapping[LeafKey, int], level: int) -> dict[Path, dict[int, int]]:
    """Return the terms that add up to the pods in each domain of a level. Level -1 has one domain."""
    domains: dict[Path, dict[int, int]] = {}
    for key, count in counts.items():
        domains.setdefault(gang.leaves[key].path[: level + 1], {})[count] = 1
    return domains


def _respect_capacity(
    model: Model, capacity: LeafCapacity, guests: Sequence[tuple[Gang, int]], take: Mapping[int, int]
) -> None:
    for name in sorted({name for gang, _ in guests for name in gang.pod}):
        wanted = {count: gang.pod[name] for gang, count in guests if name in gang.pod}
        free, when = capacity.free.get(name, 0), []
        if free < 0:
            # An overfull leaf may stay so, as long as it gets no pod that needs this resource.
            when = [model.variable()]
            model.at_most(Linear(dict.fromkeys(wanted, 1)), 0, [negated(when[0])])
        model.at_most(Linear(wanted) - _freed(capacity, name, take), free, when)


def _pay_for_gains(
    model: Model, gang: Gang, capacity: LeafCapacity, count: int, take: Mapping[int, int]
) -> None:
    """Implied constraints, which stop the linear relaxation from placing fractions of a pod."""
    if not capacity.gain:
        return
    gained = Linear({count: 1}, -capacity.slots)
    emptied = total([capacity.free, *capacity.tenants.values()])
    for row, amounts in capacity.tenants.items():
        beside = gang.slots({name: emptied.get(name, 0) - amounts.get(name, 0) for name in gang.pod})
        if (barred := capacity.slots + capacity.gain - beside) > 0:
            model.at_most(Linear({count: 1, take[row]: -barred}), beside)
    pods, evictions = capacity.rate
    evicted = Linear({take[row]: pods for row in capacity.tenants})
    model.at_least(evicted - gained * evictions, 0)
    for name, amount in gang.pod.items():
        short = min(amount, (capacity.slots + 1) * amount - capacity.free.get(name, 0))
        if short > 0:
            model.at_least(_freed(capacity, name, take) - gained * short, 0)


def _freed(capacity: LeafCapacity, name: str, take: Mapping[int, int]) -> Linear:
    return Linear({take[row]: each.get(name, 0) for row, each in capacity.tenants.items()})
