"""This module places a Workload's pods as Kueue's `FindTopologyAssignmentsForFlavor` does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from reprieve.kueue.request import Counts, Request
from reprieve.placement.layout import Amounts, Gang, LeafKey, as_placement, with_pods
from reprieve.placement.packing import FreeCapacity
from reprieve_models.plans import Flavors, Placement


class Placer:
    """The gangs of one choice of flavors and counts, as Kueue sees them when it looks for nodes."""

    def __init__(self, request: Request, gangs: Sequence[Gang]) -> None:
        self._request, self._listed = request, gangs
        seen = [self._unbarred(gang) for gang in gangs if gang.count]
        workers = {gang.group: gang for gang in reversed(seen) if gang.group and not gang.leads}
        # A leader is one pod, and goes wherever the workers' selectors and tolerations allow.
        self.gangs = [
            replace(gang, count=1, leaves=workers[gang.group].leaves) if gang.leads else gang for gang in seen
        ]

    @classmethod
    def of(cls, request: Request, flavors: Flavors, counts: Counts) -> "Placer | None":
        """Return None if a pod set that needs placing has no single topology."""
        gangs = request.all_gangs(flavors, counts)
        return None if gangs is None else cls(request, gangs)

    def capacity(self, used: Mapping[LeafKey, Amounts]) -> FreeCapacity:
        """Return the room for the gangs.

        As in Kueue, an old slice's pods that stay are charged again on top of `used`.
        """
        if self._request.old_slice:
            used = with_pods(used, [(gang, gang.kept) for gang in self._listed])
        return FreeCapacity(self.gangs, used)

    def place(self, used: Mapping[LeafKey, Amounts]) -> Placement | None:
        return self.placement(self.capacity(used))

    def placement(self, capacity: FreeCapacity | None) -> Placement | None:
        spread = capacity.pack() if capacity else {}
        return as_placement(self._listed, spread) if self._listed and spread is not None else None

    def _unbarred(self, gang: Gang) -> Gang:
        """The placer finds nodes for pods that request nothing. Only the last check refuses them."""
        need = next(each for each in self._request.needs if each.name == gang.name)
        if need.on_node:
            return gang
        return replace(gang, barred="", leaves=self._request.gang_maker.open_leaves(need, gang.layout.name))
