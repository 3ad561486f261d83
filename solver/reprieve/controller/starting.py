"""Starts a Workload that Kueue would not: holds it, evicts and holds its victims, and writes its admission.

The admission follows the evictions at once, so that nobody can take the room while the victims drain. If we
stop halfway, no quota is exceeded and the holds end by themselves. `settling` does what remains afterwards.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from reprieve.client.apiserver import ApiError
from reprieve.cluster import Cluster, decide
from reprieve.contract.options import Options
from reprieve.contract.protections import Protection, hard_ones
from reprieve.controller.back_offs import BackOffs
from reprieve.controller.clock import Clock
from reprieve.controller.view import ClusterView
from reprieve.controller.writes import StatusWriter
from reprieve.engine import Task
from reprieve.kueue.api.back_off import is_held
from reprieve.kueue.api.marks import HELD_FOR_RESCUE, RESCUE, RESCUED, moving_to
from reprieve.kueue.cache.admissibility import cluster_queue
from reprieve.kueue.cache.devices import uses_dra
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.cycle.line import is_strict
from reprieve.kueue.judging.runs import new_victims
from reprieve.kueue.request.movers import Mover
from reprieve.kueue.rescuing import room
from reprieve_models import Plan, Proposal
from reprieve_models.workloads import Workload

SETTLE_S = 0.5
"""A hold must stand for so long before we act, as a cycle that Kueue had begun could erase our write."""
TAKEN = "Its room has been taken"
"""How the answer begins when a Workload no longer fits where it was to be admitted."""
_LONGEST_S = 2.0
"""The longest time for the evictions of one go, so that signals get their answers in between."""
_TRIES = 3
"""How often a write is made whose Workload keeps changing in ways that do not matter."""

Evict = Callable[[Workload, str, str, str, datetime | None], bool]
"""Evicts for a Workload: the victim's name, the reason, the ground, and the end of its hold if it gets one.

It returns False if the victim changed first.
"""


class Starter:
    """The writes that start one Workload by a plan. It needs no heartbeat."""

    def __init__(
        self,
        view: ClusterView,
        writer: StatusWriter,
        back_offs: BackOffs,
        clock: Clock,
        evict: Evict,
        how: str = RESCUED,
    ) -> None:
        """`how` ends the message of the admission. Only in a rescue do we give the victims their Events."""
        self._how = how
        self._view, self._writer, self._back_offs = view, writer, back_offs
        self._ticks, self._evict = clock.ticks, evict

    def may_hold(self, gang: Workload) -> bool:
        """A StrictFIFO head is not held, as others would pass it."""
        queue = cluster_queue(self._view.snapshot, gang)
        return queue is not None and not is_strict(queue) and self._back_offs.can_hold(gang)

    def hold(self, workload: Workload, why: str) -> bool:
        """Take it out of Kueue's line, or renew that. Return False if the Workload changed first."""
        return self._back_offs.hold(workload, f"{HELD_FOR_RESCUE} {why}")

    def keep_back(self, gang: Workload, rivals: Iterable[Workload]) -> None:
        """Hold those that would take the room of the first victims, while we still evict the others."""
        began, why = self._ticks(), f"It waits to accommodate a workload (UID: {gang.uid}) for a moment."
        for each in filter(None, (self._view.snapshot.pending.get(each.key) for each in rivals)):
            if (
                self._ticks() - began < _LONGEST_S / 2
                and not is_held(each)
                and self._back_offs.can_hold(each)
            ):
                self.hold(each, why)

    def why_stale(self, cluster: Cluster, plan: Plan, protections: Sequence[Protection]) -> str:
        """Ask the checker whether a plan is still legal, and keeps the hard protections."""
        options = Options(guard=False, flavors="any", protections=hard_ones(protections))
        verdict = Task(decide(cluster, plan.workload, moving=bool(plan.moves)), options).check(plan)
        return "" if verdict.legal else f"Its plan no longer holds: {verdict.violations[0].message}."

    def why_refused(self, plan: Plan) -> str:
        """Make a dry run of the admission, so that nobody is evicted for one that a webhook would refuse."""
        try:
            self._writer.admit(plan.workload, room.nomination_of(_place_in(plan)), self._how, is_dry_run=True)
        except ApiError as error:
            if not 400 <= error.code < 500:
                raise
            return f"The API server would refuse its admission: {error}"
        return ""

    def carry_out(self, plan: Plan, moving: Iterable[str] = ()) -> str:
        """Evict the victims of a plan that was just checked, and admit its Workload. Say what prevented that.

        `moving` are the jobs that are on their way to a new place, which is kept for them.
        """
        view, began, planned_on = self._view, self._ticks(), self._view.snapshot
        gang, places = view.state.workload(plan.workload), {each.name: each.placement for each in plan.moves}
        for victim in new_victims(plan):
            if self._ticks() - began > _LONGEST_S:
                return "Its evictions take long."
            if (holding := planned_on.holding(victim.name)) is None:
                return f"{victim.name} runs no more."
            ground = RESCUE
            if victim.name in places:
                mover = Mover(planned_on, holding)
                ground = moving_to(
                    Proposal(flavors=mover.flavors, counts=mover.counts, placement=places[victim.name])
                )
            if not self.evict(gang, holding, victim.reason, ground, is_wanted=lambda: self._waits(gang)):
                return f"{victim.name} or {gang.key} changed before the eviction."
        return self.admit(
            gang, _place_in(plan), self._how, [each.name for each in plan.victims], [*moving, *places]
        )

    def evict(
        self, gang: Workload, victim: Holding, reason: str, ground: str, is_wanted: Callable[[], bool]
    ) -> bool:
        """Evict and hold one run of a Workload. Return whether it is now ending, by whatever cause."""
        for _ in range(_TRIES):
            self._view.advance()
            snapshot = self._view.snapshot
            now, workload = snapshot.holding(victim.name), snapshot.workload(victim.name)
            if now is None or workload is None or now.draining:
                return True
            if (now.uid, now.reserved_at) != (victim.uid, victim.reserved_at) or not is_wanted():
                return False
            until = None if uses_dra(snapshot, workload) else self._back_offs.term_end()
            if self._evict(gang, victim.name, reason, ground, until):
                if self._how == RESCUED:
                    self._writer.tell(workload, "Preempted", _told(gang, ground))
                return True
        return False

    def admit(
        self,
        workload: Workload,
        place: Proposal,
        how: str,
        leaving: Sequence[str],
        moving: Sequence[str] = (),
    ) -> str:
        """Write an admission if it has its room in the newest state, once those that drain have left."""
        for _ in range(_TRIES):
            self._view.advance()
            if not self._waits(workload):
                return "It waits no more."
            snapshot = self._view.snapshot
            draining = [each.name for each in filter(None, map(snapshot.holding, leaving)) if each.draining]
            cluster = room.with_moves_done(room.without(self._view.now(), draining), moving)
            if why := room.why_no_room(cluster, workload.key, place):
                return f"{TAKEN}: {why}."
            if self._writer.admit(workload.key, room.nomination_of(place), how):
                return ""
            self._writer.refresh(workload.key)
        return "It kept changing."

    def _waits(self, workload: Workload) -> bool:
        now = self._view.snapshot.pending.get(workload.key)
        return now is not None and now.uid == workload.uid


def _place_in(plan: Plan) -> Proposal:
    return Proposal(flavors=plan.flavors, counts=plan.counts, placement=plan.placement)


def _told(gang: Workload, ground: str) -> str:
    if ground == RESCUE:
        return f"Preempted by reprieve to accommodate {gang.key}, which Kueue found no way to start."
    if ground.endswith(RESCUE):
        return f"Moved by reprieve to accommodate {gang.key}. Once stopped, it starts on other nodes."
    return f"Preempted by reprieve to accommodate {gang.key}, {ground.rstrip(',')}."
