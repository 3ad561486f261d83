"""Evicts the victims of a drain that was agreed to, each at its time, and waits until they have stopped."""

from collections.abc import Sequence
from datetime import datetime

from reprieve.client.apiserver import ApiError
from reprieve.common.wording import clock_time, some
from reprieve.contract.protections import Protection
from reprieve.controller.draining.progress import Progress, protection_of, run_of, settled
from reprieve.controller.draining.session import Session
from reprieve.controller.journal import say
from reprieve.kueue.api.marks import DRAINED
from reprieve.kueue.cycle.line import rank
from reprieve_models.drains import Drain, Execution, FateState

_RETRY_S = 60.0
"""How long an eviction is tried again while the API server fails."""


class Evictions:
    """The evictions of one plan. Nobody is evicted but the plan's victims, and each of them once at most."""

    def __init__(
        self, session: Session, plan: Drain, began: datetime, protections: Sequence[Protection]
    ) -> None:
        self._session, self._view, self._plan = session, session.view, plan
        self._began, self._protections = began, protections
        goal = f"empty {some(plan.nodes, 3)}" if plan.nodes else "bring its ClusterQueue within a quota"
        self._message = f"{DRAINED} to {goal}, begun at {clock_time(began)}"
        snapshot = self._view.snapshot
        self._runs = {each.name: run for each in plan.victims if (run := run_of(snapshot, each.name))}
        self._due = {each.name: each.evict_at or plan.now for each in plan.victims if each.name in self._runs}
        self._saved_at = {e.name: e.saved_at for e in map(snapshot.holding, self._runs) if e}
        self._stayed: dict[str, FateState] = {}
        self._evicted: set[str] = set()
        self._failing_since: dict[str, float] = {}

    def run(self, longest_drain_s: float) -> Execution:
        if (last := max(self._due.values(), default=self._plan.now)) > self._session.clock.now():
            say(f"waiting for the victims to finish or checkpoint, until {clock_time(last)} at the latest")
        while self._due:
            self._turn()
            self._session.look()
        progress = settled(self._session, self._plan, longest_drain_s)
        stayed = {name: self._stayed.get(name, "spared") for name in self._runs if self._runs_on(name)}
        return progress.report(self._began, self._message, self._evicted, stayed)

    def _turn(self) -> None:
        self._due = {name: due for name, due in self._due.items() if self._runs_on(name)}
        if not (ready := list(filter(self._is_ready, self._due))):
            return
        going = Progress(self._view.now(), self._plan).in_the_way(self._due)
        # In Kueue's order, so that the room elsewhere goes to those that the plan gives it to.
        for name in sorted(
            ready, key=lambda name: rank(self._view.snapshot.settings, self._view.state.workload(name))
        ):
            self._session.look(0)
            if name not in going or not self._runs_on(name):
                del self._due[name]
            elif why := protection_of(self._view.now(), name, self._due.keys() & going, self._protections):
                say(f"did not evict {name}: {why}")
                self._stayed[name] = "protected"
                del self._due[name]
            else:
                self._evict(name)

    def _runs_on(self, name: str) -> bool:
        return run_of(self._view.snapshot, name) == self._runs[name]

    def _is_ready(self, name: str) -> bool:
        """Whether its time has come, or it has reported a checkpoint since the plan was made."""
        holding = self._view.snapshot.holding(name)
        has_saved = holding is not None and holding.saved_at > self._saved_at[name]
        return has_saved or self._due[name] <= self._session.clock.now()

    def _evict(self, name: str) -> None:
        """After a conflict, or a fault that may pass, it stays due for the next turn."""
        workload = self._view.state.workload(name)
        writer, ticks = self._session.writer, self._session.clock.ticks
        try:
            if not writer.drain(name, self._message):
                return
        except ApiError as error:
            may_pass = error.code in (0, 429) or error.code >= 500
            if may_pass and ticks() < self._failing_since.setdefault(name, ticks()) + _RETRY_S:
                return
            say(f"could not evict {name}: {error}")
            self._stayed[name] = "not-evicted"
        else:
            say(f"evicted {name}")
            writer.tell(workload, "Drained", f"{self._message}.")
            self._evicted.add(name)
        del self._due[name]
