"""The controller's one loop. It also sends the heartbeat, so that the veto ends if the loop does."""

import gc
import time
from contextlib import suppress
from threading import Event as Flag

from reprieve.client.apiserver import ApiError, ApiServer
from reprieve.controller.acting import Actor
from reprieve.controller.clock import Clock
from reprieve.controller.health import Health, Troubles
from reprieve.controller.heartbeat import DeposedError, Heartbeat
from reprieve.controller.journal import Journal
from reprieve.controller.saying import say
from reprieve.controller.settings import Settings
from reprieve.controller.shadow import Shadow
from reprieve.controller.view import View
from reprieve.controller.watches import Watches
from reprieve.controller.writes import Writer
from reprieve.search.cpsat import Model

_IDLE_S = 0.05
_INDEX_S = 0.1
_HUNG_S = 30.0


class Controller:
    """What both modes share: a view that is kept fresh."""

    def __init__(self, server: ApiServer, settings: Settings, stop: Flag) -> None:
        self.settings, self._stop = settings, stop
        self._clock, self._watches = Clock(server), Watches(server, stop)
        self.view = View(server, self._watches, self._clock, settings.given)
        self.journal, self.troubles = Journal(settings.mode, self._clock), Troubles(say)
        self._turned, self._indexed, self._has_listed = time.monotonic(), 0.0, False

    @property
    def is_alive(self) -> bool:
        return time.monotonic() - self._turned < _HUNG_S

    def why_not_ready(self) -> str:
        return "; ".join(self.troubles.now.values()) if self._has_listed else "the cluster is not read yet"

    def gauges(self) -> dict[str, float]:
        return {}

    def run(self) -> None:
        Model()  # The solver's import takes half a second, which the first decision cannot spare.
        busy = False
        while not self._stop.is_set():
            self._turned = time.monotonic()
            self.view.advance(0.0 if busy else _IDLE_S)
            stale = self._watches.staleness()
            if not self._has_listed and not stale:
                self._warm()
            elif self._has_listed or self._watches.has_failed:
                self.troubles.set("stale-view", stale)
            busy = self._step() if self._has_listed else False
            if self._has_listed and not busy and time.monotonic() - self._indexed > _INDEX_S:
                self._index()
        self._finish()

    def abandon(self) -> None:
        """Leave the cluster as if we were not there. This may be called from any thread."""

    def _index(self) -> None:
        """Bring the tables up to date while nobody waits, so that a decision finds few changes left."""
        snapshot = self.view.snapshot
        for tree in snapshot.forest.trees:
            with suppress(Exception):  # A decision will meet the same fault, and hand over.
                snapshot.table(tree).warm()
        self._indexed = time.monotonic()

    def _warm(self) -> None:
        self._index()
        # A full collection over a large cluster would stall a decision. Reference counts still free these.
        gc.collect()
        gc.freeze()
        self._has_listed = True
        workloads = self.view.snapshot.store.entries("Workload")
        say(f"following {len(workloads)} Workloads in {self.settings.mode} mode")
        for warning in self.view.cluster.warnings:
            say(f"warning: {warning.message}")

    def _step(self) -> bool:
        raise NotImplementedError

    def _finish(self) -> None:
        raise NotImplementedError


class Shadowing(Controller):
    def __init__(self, server: ApiServer, settings: Settings, stop: Flag) -> None:
        super().__init__(server, settings, stop)
        self._shadow = Shadow(self.view, self.journal, self._clock, settings)

    def _step(self) -> bool:
        return self._shadow.step()

    def _finish(self) -> None:
        while self._shadow.step(hurry=True):
            pass


class Acting(Controller):
    def __init__(self, server: ApiServer, settings: Settings, stop: Flag) -> None:
        self._beat = Heartbeat(server, Clock(server))
        super().__init__(server, settings, stop)
        self._writer = Writer(server, self.view, self._beat, self._beat.clock)
        self._health = Health(self.view, self._writer, self._beat, settings.scope, self.troubles)
        self._actor: Actor | None = None

    def why_not_ready(self) -> str:
        return super().why_not_ready() or (
            "" if self._health.is_checked else "the self-check has not run yet"
        )

    def gauges(self) -> dict[str, float]:
        actor = self._actor
        age = {"heartbeat_age_seconds": time.monotonic() - self._beat.beaten} if actor else {}
        return {"leader": actor is not None, "held_workloads": len(actor.holds) if actor else 0, **age}

    def abandon(self) -> None:
        with suppress(ApiError):
            self._beat.close()

    def _step(self) -> bool:
        try:
            self._keep_heartbeat()
            self.troubles.set("no-heartbeat", "")
        except ApiError as error:
            self.troubles.set("no-heartbeat", str(error))
            self._stop.wait(0.2)
            return False
        if self._actor is None:
            self.view.touched.clear()
            return False
        try:
            return self._actor.step() or self._beat.has_news
        except DeposedError:
            return False

    def _keep_heartbeat(self) -> None:
        self._health.keep()
        if self.troubles.bar_the_veto:
            self._set_actor(leads=False)
            self._beat.resign()
        else:
            self._beat.queues = self.settings.scope.queues(self.view.snapshot)
            self._beat.keep()
            self._set_actor(self._beat.leads)

    def _set_actor(self, leads: bool) -> None:
        if leads and self._actor is None:
            parts = self.view, self._writer, self._beat, self._health, self.journal, self._beat.clock
            self._actor = Actor(*parts, self.settings)
            self._health.check_anew()
            say(f"leading as {self._beat.holder}")
        elif not leads and self._actor:
            self._actor = None
            say("no longer leading")

    def _finish(self) -> None:
        """Holds stay, for a successor to renew. Lifted, each would make Kueue evict at every restart."""
        self.abandon()
