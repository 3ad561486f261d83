"""This module lists the choices of flavors that a job has, and what each leaves to its idle queue.

A job that asks for the resources of one group also asks for CPU and memory, and has pods. Where other groups
cover those, a choice has one flavor of each group.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from reprieve.kueue.api.settings import Settings
from reprieve.kueue.cache.hierarchy import Member
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.reviewing.others import OtherQueues
from reprieve_models.quantities import NANO
from reprieve_models.queues import ClusterQueue, ResourceGroup

Amounts = Mapping[str, int]


class FlavorOffer(NamedTuple):
    """These are the amounts that one choice of flavors has for the idle queue, by resource."""

    flavors: tuple[str, ...]
    """One for each group. That of the group whose quota is in question comes first."""
    pairs: Mapping[str, Pair]
    nominal: Amounts
    free: Amounts
    """Available in every state."""
    most: Amounts
    """Available in an empty cluster."""
    has_stopped_borrowers: bool
    placed: tuple[bool, ...]
    """Whether each flavor has a topology."""

    @property
    def is_split(self) -> bool:
        """Kueue places a pod set only if all that it takes from a node lies in one flavor with a topology."""
        on_nodes = {flavor for flavor, name in self.pairs.values() if name != "pods"}
        return any(self.placed) and (sum(self.placed) > 1 or len(on_nodes) > 1)


def everyday(settings: Settings) -> list[str]:
    """Return the resources that nearly every job is charged, whatever else it asks for."""
    return [*(name for name in ("cpu", "memory") if name in settings.quota_request({name: NANO})), "pods"]


def offers_of(
    snapshot: Snapshot, others: OtherQueues, member: Member, queue: ClusterQueue, own: ResourceGroup
) -> Iterator[FlavorOffer]:
    """Yield the choices for a job that asks for the resources of one group, in the order of Kueue's scan."""
    tree, index, usual = others.tree, member.index, everyday(snapshot.settings)
    derived = {name for each in snapshot.settings.config.transformations for name in each.outputs}
    asked: list[tuple[ResourceGroup, Sequence[str]]] = [(own, own.covered_resources)]
    # No pod asks for pods or for the output of a transformation, so such a group is judged alone.
    for group in () if {*derived, "pods"}.issuperset(own.covered_resources) else queue.resource_groups:
        if group is not own and (names := [each for each in group.covered_resources if each in usual]):
            asked.append((group, names))
    for flavors in product(*([each.name for each in group.flavors] for group, _ in asked)):
        pairs = {
            name: (flavor, name) for flavor, (_, names) in zip(flavors, asked, strict=True) for name in names
        }
        yield FlavorOffer(
            flavors,
            pairs,
            nominal={name: tree.quota(pair).total[index] for name, pair in pairs.items()},
            free={name: others.least_available(index, pair) for name, pair in pairs.items()},
            most={name: tree.most_ever(index, pair) for name, pair in pairs.items()},
            has_stopped_borrowers=any(map(others.stranded, pairs.values())),
            placed=tuple(each in snapshot.forest.levels for each in flavors),
        )


def best_with(snapshot: Snapshot, offers: Sequence[FlavorOffer], flavor: str) -> FlavorOffer:
    """Return the choice that a guarantee in this flavor is about.

    It is the first whose other flavors can be on the same nodes, and have quota if any do.
    """
    known = snapshot.forest.flavors

    def worth(offer: FlavorOffer) -> tuple[int, ...]:
        labels = {pair for name in offer.flavors if name in known for pair in known[name].node_labels.items()}
        counts = (sum(map(bool, each.values())) for each in (offer.nominal, offer.most))
        return not offer.is_split, len(dict(labels)) == len(labels), *counts

    return max((each for each in offers if each.flavors[0] == flavor), key=worth)
