"""Starts the gang that a drain is for, by the steps of a rescue. Only victims that were agreed to go."""

from collections.abc import Callable, Sequence
from datetime import datetime

from reprieve.cluster import protections_in
from reprieve.common.wording import clock_time
from reprieve.contract.protections import DoNotEvict, Protection, Qualified
from reprieve.controller.back_offs import BackOffs
from reprieve.controller.draining.progress import protection_of, settled
from reprieve.controller.draining.session import Session
from reprieve.controller.journal import say
from reprieve.controller.settling import Settler
from reprieve.controller.starting import SETTLE_S, Starter
from reprieve.kueue.api.marks import CHOSEN, DRAINED, FOR_A_DRAIN, UNDONE
from reprieve.kueue.draining.room import plan_of
from reprieve_models import InputError
from reprieve_models.drains import Drain, FateState
from reprieve_models.workloads import Workload

_MOST_TRIES = 3
"""The most plans that are shown for one gang, and the most tries of each that evict nobody."""
_WHY = "A drain admits it as soon as its victims are evicted."


class GangStart:
    """The start of one gang. `plan` takes `drain`'s options, and `agree` raises unless a plan may go on."""

    def __init__(
        self,
        session: Session,
        gang: Workload,
        protections: Sequence[Protection],
        plan: Callable[..., Drain],
        agree: Callable[[Drain], None],
    ) -> None:
        self._session, self._view, self._gang = session, session.view, gang
        self._protections, self._plan, self._agree = protections, plan, agree
        back_offs = BackOffs(session.view, session.writer, session.clock)
        shared = session.view, session.writer, back_offs, session.clock
        self._starter = Starter(*shared, self._evict, FOR_A_DRAIN)
        self._settler = Settler(
            *shared,
            self._starter,
            lambda: protections_in(self._view.now(), protections),
            lambda _action, _workload, why: say(why),
            only=gang.uid,
        )
        session.hear = self._settler.hear
        self._evicted: set[str] = set()
        self._agreed: set[str] = set()

    def run(self, plan: Drain, began: datetime, longest_drain_s: float) -> Drain:
        """Carry out a plan that was agreed to. Return the last one that was, with what happened."""
        try:
            plan = self._admit(plan)
        except InputError as error:
            say(f"{self._gang.key} was not started: {error}")
        progress = settled(self._session, plan, longest_drain_s, self._keep)
        state: FateState = "not-evicted" if self._waiting() else "spared"
        done = progress.report(began, _words(self._gang), self._evicted, dict.fromkeys(self._agreed, state))
        return plan.model_copy(update={"execution": done})

    def _admit(self, plan: Drain) -> Drain:
        """If the victims that were agreed to no longer make room, show a new plan and ask again."""
        for tries in range(_MOST_TRIES):
            if tries:
                say("the plan no longer holds, so here is a new one")
                self._agree(plan := self._plan())
            self._agreed = {each.name for each in plan.victims if not each.already_evicted}
            self._be_patient(plan)
            fruitless = 0
            while self._waiting() and fruitless < _MOST_TRIES:
                left = len(self._agreed)
                self._try()
                fruitless += len(self._agreed) == left
            if not self._waiting():
                return plan
        raise InputError("others kept taking its room")

    def _be_patient(self, plan: Drain) -> None:
        """Meanwhile the gang stays in Kueue's line, and starts if room frees itself."""
        due, now = (
            max((e.evict_at for e in plan.victims if e.evict_at), default=plan.now),
            self._session.clock.now,
        )
        if due > now():
            say(f"waiting for room to free itself, until {clock_time(due)} at the latest")
        while due > now() and self._waiting():
            self._session.look()

    def _try(self) -> None:
        """Hold the gang, evict as few of the agreed victims as will do now, and admit it."""
        gang, agreed = self._view.state.workload(self._gang.key), set(self._agreed)
        if self._starter.may_hold(gang):
            is_held = self._starter.hold(gang, _WHY)
            self._session.look(SETTLE_S)
            if not (is_held and self._waiting()):
                return
        others = Qualified(DoNotEvict(()), covers=lambda each: each.name not in agreed)
        plan = self._plan(protections=(*self._protections, others), restarts=False)
        if plan.outcome == "planned":
            steps = plan_of(plan, self._view.snapshot)
            if why := self._starter.why_refused(steps):
                raise InputError(why)
            say(self._starter.carry_out(steps) or f"admitted {gang.key}")
            self._session.look(SETTLE_S)  # Kueue may yet erase the admission.

    def _keep(self) -> bool:
        """Let the victims go once the gang has started, or has been given up. Return whether any is held."""
        if gang := self._waiting():
            self._settler.give_up(gang, "The drain did not start it.")
        for _ in range(len(self._settler) + 1):
            self._settler.keep()
        return bool(self._settler)

    def _waiting(self) -> Workload | None:
        gang = self._view.snapshot.pending.get(self._gang.key)
        return gang if gang and gang.uid == self._gang.uid else None

    def _evict(self, gang: Workload, name: str, _: str, ground: str, held_until: datetime | None) -> bool:
        """Only a held victim's message names the gang's UID, as the veto would refuse that of another."""
        if ground != UNDONE and protection_of(self._view.now(), name, self._agreed, self._protections):
            return False
        workload, plain = self._view.state.workload(name), f"{DRAINED} to make room for {gang.key}"
        message = f"{_words(gang)} {ground} {CHOSEN}" if held_until else plain
        if not self._session.writer.drain(name, message, held_until):
            self._session.writer.refresh(name)
            return False
        say(f"evicted {name}")
        self._session.writer.tell(workload, "Drained", f"{plain}.")
        self._evicted.add(name)
        self._agreed.discard(name)
        return True


def _words(gang: Workload) -> str:
    return f"{DRAINED} to accommodate a workload (UID: {gang.uid})"
