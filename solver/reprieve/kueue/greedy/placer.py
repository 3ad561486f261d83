"""This module places a Workload's pods as Kueue's `FindTopologyAssignmentsForFlavor` does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from reprieve.kueue.request import Counts, Request
from reprieve.placement.layout import Amounts, Gang, LeafKey, as_placement, with_pods
from reprieve.placement.packing import FreeCapacity
from reprieve_models.plans import Flavors, Placement


class _BlindGang(Gang):
    """A gang to which a node with nothing left of any resource looks empty, as in some releases."""

    def seen(self, capacity: Amounts, used: Amounts) -> Amounts:
        return {} if all(capacity.get(e, 0) == used.get(e, 0) for e in (*capacity, *used)) else used

    def slots_beside(self, capacity: Amounts, used: Amounts) -> int:
        return super().slots_beside(capacity, self.seen(capacity, used))


class Placer:
    """The gangs of one choice of flavors and counts, as Kueue sees them when it looks for nodes."""

    def __init__(self, request: Request, gangs: Sequence[Gang]) -> None:
        self._request, self._listed = request, gangs
        seen = [self._as_seen(gang) for gang in gangs if gang.count]
        workers = {gang.group: gang for gang in reversed(seen) if gang.group and not gang.leads}
        # A leader is one pod, and goes wherever the workers' selectors and tolerations allow.
        self.gangs = [
            replace(gang, count=1, leaves=workers[gang.group].leaves) if gang.leads else gang for gang in seen
        ]

    @classmethod
    def of(cls, request: Request, flavors: Flavors, counts: Counts) -> "Placer | None":
        """Return None if a pod set that needs placing has no single topology."""
        gangs, inherits = (
            request.all_gangs(flavors, counts),
            request.snapshot.settings.on("LeaderInheritsFlavor"),
        )
        if not inherits and any(need.inherits and need.placed for need in request.needs):
            return None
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

    def _as_seen(self, gang: Gang) -> Gang:
        on, gang = self._request.snapshot.settings.on, self._unbarred(gang)
        if on("FullNodesLookEmpty") and on("VectorizedResourceRequests"):
            gang = _BlindGang(**vars(gang))
        return gang if on("LeaderPlacementFix") else replace(gang, seats_first=True)

    def _unbarred(self, gang: Gang) -> Gang:
        """The placer finds nodes for pods that request nothing. Only the last check refuses them."""
        need = next(each for each in self._request.needs if each.name == gang.name)
        if need.on_node:
            return gang
        return replace(gang, barred="", leaves=self._request.gang_maker.open_leaves(need, gang.layout.name))
