"""Does what a rescue leaves to do once its victims are evicted. It goes by the objects alone.

A moved job gets its new place when it has stopped. The other victims' holds are lifted when the rescued
Workload has started. If Kueue admitted another into the same room as we did, the later admission is undone.
"""

from collections.abc import Callable, Sequence

from reprieve.common.wording import some
from reprieve.contract.protections import Protection
from reprieve.controller.back_offs import BackOffs
from reprieve.controller.clock import Clock
from reprieve.controller.starting import Starter
from reprieve.controller.view import ClusterView, WorkloadChange
from reprieve.controller.writes import StatusWriter
from reprieve.kueue.api.back_off import held_for, is_held, is_part_of_rescue
from reprieve.kueue.api.marks import (
    MOVED_HERE,
    UNDONE,
    destination_of,
    evicted_for,
    is_our_admission,
)
from reprieve.kueue.cache.holdings import Holding, is_live
from reprieve.kueue.judging.doubts import hard_bounds_of
from reprieve.kueue.preemption.roster import all_running
from reprieve.kueue.rescuing.room import UNSEEN_BY_KUEUE_S, crossed_admissions
from reprieve_models.control import Action
from reprieve_models.workloads import Workload

_LOOK_S = 0.25
"""The time between two looks at one Workload, unless it changes."""
_CONFIRM_S = 10.0
"""The longest wait for Kueue to mark a rescued Workload as Admitted, before its victims are let go."""
_LOOK_BACK_S = 600.0
"""At the start, our admissions of this age are looked at again: nobody may have done so."""

Report = Callable[[Action, Workload, str], None]


class Settler:
    """Follows the Workloads that rescues hold, and the admissions that we have just written."""

    def __init__(
        self,
        view: ClusterView,
        writer: StatusWriter,
        back_offs: BackOffs,
        clock: Clock,
        starter: Starter,
        protections: Callable[[], Sequence[Protection]],
        report: Report,
        only: str = "",
    ) -> None:
        """`protections` are those in force at the moment. `report` is told what is done, and for whom.

        With `only`, it leaves all alone but the Workload of that UID and its victims.
        """
        self._only = only
        self._view, self._writer, self._back_offs, self._clock = view, writer, back_offs, clock
        self._starter, self._protections, self._report = starter, protections, report
        self._keys: dict[str, str] = {}
        """The names of the rescued Workloads, by their UIDs."""
        self._over: set[str] = set()
        """The UIDs of those whose rescue has ended, while any of its victims is still held."""
        workloads = view.snapshot.store.models("Workload", Workload).values()
        self._next_look = {each.key: 0.0 for each in workloads if is_part_of_rescue(each)}
        self._fresh = {
            each.key for each in workloads if is_our_admission(each) and self._age_s(each) < _LOOK_BACK_S
        }
        self._unchecked = set(self._fresh)

    def __len__(self) -> int:
        """Return the number of Workloads that rescues hold."""
        return len(self._next_look)

    def hear(self, change: WorkloadChange) -> None:
        new, old = change.new, change.before.holding(change.key)
        if new and is_part_of_rescue(new):
            self._next_look[change.key] = 0.0
        holding = change.after.holding(change.key)
        if new and holding and not (old and (old.uid, old.reserved_at) == (holding.uid, holding.reserved_at)):
            workloads = filter(None, map(change.after.workload, {*self._fresh, change.key}))
            young = (each for each in workloads if self._age_s(each) < 2 * UNSEEN_BY_KUEUE_S)
            self._fresh = {each.key for each in young if is_our_admission(each)}
            self._unchecked |= self._fresh

    def held(self) -> list[Workload]:
        """Return the Workloads that rescues hold, or will once they have drained."""
        return [
            each
            for each in map(self._view.snapshot.workload, self._next_look)
            if each and is_part_of_rescue(each)
        ]

    def victims(self, gang: Workload) -> list[Workload]:
        return [each for each in self.held() if _is_victim(each) and evicted_for(each) == gang.uid]

    def moving(self) -> set[str]:
        """Name the jobs that are on their way to a new place."""
        return {each.key for each in self.held() if _is_victim(each) and destination_of(each)}

    def underway(self) -> list[Workload]:
        """Return the pending Workloads whose rescue has begun: they are held for it, or have victims."""
        pending = self._view.snapshot.pending
        gangs = (self._gang_of(each) if _held_for(each) else each for each in self.held())
        return list({e.key: e for e in gangs if e and e.key in pending and e.uid not in self._over}.values())

    def begin(self, gang: Workload) -> None:
        self._over.discard(gang.uid)

    def give_up(self, gang: Workload, why: str) -> bool:
        """Put a Workload back in line, and with it its victims. Return False if it is still held."""
        if is_part_of_rescue(gang) and not self._back_offs.lift(gang, why):
            return False
        self._over.add(gang.uid)
        return True

    def keep(self) -> bool:
        """Do the most urgent thing. Return whether there may be more."""
        if self._unchecked:
            if self._is_alone(key := min(self._unchecked, key=self._earliest_first)):
                self._unchecked.discard(key)
            return True
        key, now = min(self._next_look, key=self._next_look.__getitem__, default=""), self._clock.ticks()
        if not key or self._next_look[key] > now:
            return False
        workload, self._next_look[key] = self._view.snapshot.workload(key), now + _LOOK_S
        if workload and is_live(workload) and is_part_of_rescue(workload) and self._is_mine(workload):
            self._look(workload)
        else:
            del self._next_look[key]
            uids = set(map(_held_for, self.held()))
            self._over &= uids
            self._keys = {uid: name for uid, name in self._keys.items() if uid in uids}
        return True

    def _earliest_first(self, key: str) -> tuple[float, str]:
        holding = self._view.snapshot.holding(key)
        return holding.reserved_at if holding else 0.0, key

    def _is_mine(self, workload: Workload) -> bool:
        return not self._only or self._only in (
            workload.uid,
            workload.has("Evicted") and evicted_for(workload),
        )

    def _look(self, workload: Workload) -> None:
        if workload.admission and not workload.has("Evicted"):  # Kueue may admit a held one in its last try.
            self._back_offs.lift(workload, "It waits no more.")
            return
        if not _held_for(workload):
            return
        gang, place = self._gang_of(workload), destination_of(workload) if _is_victim(workload) else None
        is_kept = gang is not None and self._keeps_victims(gang)
        if workload.admission:
            if (is_kept or place) and self._back_offs.is_ending(workload):
                self._writer.hold_victim(workload.key, self._back_offs.term_end())
            return
        why = place and self._starter.admit(workload, place, MOVED_HERE, [each.key for each in self.held()])
        if place and not why:
            self._report("move", workload, "It has stopped, and is admitted in its new place.")
        elif (now := self._view.snapshot.pending.get(workload.key)) is None or not is_held(now):
            return
        elif is_kept and (requeued := now.condition("Requeued")):
            self._back_offs.hold(now, requeued.message)
        elif self._back_offs.lift(now, why or "The rescue that it was held for is over.") and why:
            self._report("move-lost", now, f"It cannot have its new place, and waits in its queue. {why}")

    def _keeps_victims(self, gang: Workload) -> bool:
        """They stay held until Kueue shows that it has seen the admission, which it could otherwise erase."""
        if gang.has("Admitted") or not is_live(gang) or (gang.admission and self._age_s(gang) > _CONFIRM_S):
            self._over.add(gang.uid)
        return gang.uid not in self._over

    def _is_alone(self, key: str) -> bool:
        """Undo the later of two admissions into one room. Return whether ours needs no further look."""
        snapshot = self._view.snapshot
        ours, workload = snapshot.holding(key), snapshot.workload(key)
        if not (ours and workload) or ours.draining or ours.queue not in snapshot.forest.tree_of:
            return True
        if not self._is_mine(workload) or not (others := crossed_admissions(snapshot, ours)):
            return True
        is_first = all(each.reserved_at >= ours.reserved_at for each in others) and self._may_go(others)
        kept, undone = (
            (workload, others[-1]) if is_first else (self._view.state.workload(others[0].name), ours)
        )
        reason = "InClusterQueue" if others[0].queue == ours.queue else "InCohortReclamation"
        if self._starter.evict(
            kept, undone, reason, UNDONE, lambda: self._view.snapshot.holding(kept.key) is not None
        ):
            names = some([key, *(each.name for each in others)])
            self._report(
                "undo", kept, f"{names} were admitted into the same room. We undid that for {undone.name}."
            )
        return False

    def _may_go(self, holdings: Sequence[Holding]) -> bool:
        running, candidates = all_running(self._view.snapshot, self._clock.now(), {})
        names = {each.name for each in holdings}
        rows = [row for row, each in enumerate(running) if each.name in names]
        return not any(each.is_broken_by(rows) for each in hard_bounds_of(self._protections(), candidates))

    def _gang_of(self, held: Workload) -> Workload | None:
        uid, snapshot = _held_for(held), self._view.snapshot
        if uid not in self._keys:
            workloads = snapshot.store.models("Workload", Workload).values()
            self._keys[uid] = next((each.key for each in workloads if each.uid == uid), "")
        gang = snapshot.workload(self._keys[uid])
        return gang if gang and gang.uid == uid else None

    def _age_s(self, workload: Workload) -> float:
        """Return the seconds since it got its quota."""
        holding = self._view.snapshot.holding(workload.key)
        return self._clock.now().timestamp() - holding.reserved_at if holding else float("inf")


def _held_for(workload: Workload) -> str:
    """Return the UID of the Workload for whose rescue another is held. For that one itself it is empty."""
    return evicted_for(workload) if workload.admission and workload.has("Evicted") else held_for(workload)


def _is_victim(workload: Workload) -> bool:
    return workload.has("Evicted") and evicted_for(workload) == _held_for(workload) != ""
