"""The controller's one loop. It also sends the heartbeat, so that the veto ends if the loop does."""

import gc
from contextlib import suppress

from reprieve.client.apiserver import ApiError, ApiServer
from reprieve.controller.acting import Leader
from reprieve.controller.back_offs import BackOffs
from reprieve.controller.bookkeeping import Bookkeeper
from reprieve.controller.context import Context
from reprieve.controller.guarded import GuardedQueues
from reprieve.controller.health import Health, Troubles, why_unsupported
from reprieve.controller.heartbeat import OFF, DeposedError, Heartbeat
from reprieve.controller.holding import Holds
from reprieve.controller.journal import DecisionLog, say
from reprieve.controller.machinery import Machinery
from reprieve.controller.planning import Planner
from reprieve.controller.policy_status import PolicyStatuses
from reprieve.controller.settings import ControlOptions
from reprieve.controller.shadow import Shadow
from reprieve.controller.shadow_rescues import ShadowRescues
from reprieve.controller.view import ClusterView
from reprieve.controller.writes import StatusWriter
from reprieve.search.cpsat import Model

_IDLE_S = 0.05
"""With nothing to do, the loop waits so long for news."""
_INDEX_S = 0.1
"""The least time between two updates of the tables while the loop is idle."""
_HUNG_S = 30.0
"""A turn of the loop, or a search, that takes longer fails /healthz."""
_REFUSED_S = 10.0
"""For this long after its last refusal, a preemptor that cannot be held counts in the gauge."""
_RETRY_S = 0.2
"""The pause after a heartbeat that failed."""


class Controller:
    """The base of the controller in both modes. It keeps the view of the cluster fresh."""

    def __init__(self, server: ApiServer, settings: ControlOptions, machinery: Machinery) -> None:
        self.settings, self._stop = settings, machinery.stop
        self._clock, self._watches = machinery.clock, machinery.watches
        self.view = ClusterView(server, self._watches, self._clock, settings.objects)
        self.journal, self.troubles = DecisionLog(settings, self._clock), Troubles(say)
        self._turned, self._indexed, self._has_listed = self._clock.ticks(), 0.0, False

    @property
    def is_alive(self) -> bool:
        return self._clock.ticks() - self._turned < _HUNG_S

    def why_not_ready(self) -> str:
        return "; ".join(self.troubles.now.values()) if self._has_listed else "the cluster is not read yet"

    def gauges(self) -> dict[str, float]:
        return {}

    def run(self) -> None:
        Model()  # The solver's import takes half a second, which the first decision cannot spare.
        busy = False
        while not self._stop.is_set():
            had_listed, busy = self._has_listed, self.turn(0.0 if busy else _IDLE_S)
            if self._has_listed and not had_listed:
                # A full collection over a large cluster would stall a decision. Reference counts free these.
                gc.collect()
                gc.freeze()
        self._finish()

    def turn(self, seconds: float) -> bool:
        """Wait so long for news, and do the most urgent thing. Return whether there may be more."""
        self._turned = self._clock.ticks()
        self.view.advance(seconds)
        stale = self._watches.staleness()
        if not self._has_listed and not stale:
            self._introduce()
            return True
        if self._has_listed or self._watches.has_failed:
            self.troubles.set("stale-view", stale)
        busy = self._has_listed and self._step()
        if self._has_listed and not busy and self._clock.ticks() - self._indexed > _INDEX_S:
            self._index()
            self.view.look_for_policies()
        return busy

    def abandon(self) -> None:
        """Leave the cluster as if we were not there. This may be called from any thread."""

    def _index(self) -> None:
        """Bring the tables up to date while nobody waits, so that a decision finds few changes left."""
        snapshot = self.view.snapshot
        for tree in snapshot.forest.trees:
            with suppress(Exception):  # A decision will meet the same fault, and hand over.
                snapshot.table(tree).warm()
        self._indexed = self._clock.ticks()

    def _introduce(self) -> None:
        self._index()
        self.view.changes()
        self._has_listed, snapshot = True, self.view.snapshot
        say(f"following {len(snapshot.store.entries('Workload'))} Workloads in {self.settings.mode} mode")
        for warning in (
            *(each.message for each in self.view.cluster.warnings),
            *self.settings.misspelt(snapshot),
        ):
            say(f"warning: {warning}")
        if self.settings.mode == "shadow" and (why := why_unsupported(snapshot.settings.release)):
            say(f"warning: --mode act would not arm the veto: {why}")

    def _step(self) -> bool:
        raise NotImplementedError

    def _finish(self) -> None:
        raise NotImplementedError


class Shadowing(Controller):
    """The controller that only records what it would have done."""

    def __init__(self, server: ApiServer, settings: ControlOptions, machinery: Machinery) -> None:
        super().__init__(server, settings, machinery)
        self._shadow = Shadow(self.view, self.journal, self._clock, settings)
        self._rescues = ShadowRescues(self.view, self.journal, self._clock, settings)

    def _step(self) -> bool:
        for change in self.view.changes():
            self._rescues.hear(change)
        try:
            return self._shadow.step() or self._rescues.step()
        except Exception as error:  # A protection of the user's may raise.
            say(f"fault: {type(error).__name__}: {error}")
            return False

    def _finish(self) -> None:
        while self._shadow.step(hurry=True):
            pass
        self._rescues.finish()


class Acting(Controller):
    """The controller that keeps the veto and answers signals while it leads."""

    def __init__(self, server: ApiServer, settings: ControlOptions, machinery: Machinery) -> None:
        clock = machinery.clock
        beat = self._beat = Heartbeat(server, clock)
        super().__init__(server, settings, machinery)
        writer = StatusWriter(server, self.view, beat, clock, machinery.later)
        self._health = Health(self.view, writer, beat, clock, settings.scope, self.troubles)
        planner, bookkeeper = (
            Planner(clock, machinery.search),
            Bookkeeper(self.view, writer, beat, clock, self.journal, settings),
        )
        guarded = GuardedQueues(self.view, clock, settings)
        self._statuses, self._later = PolicyStatuses(server, self.view, clock, settings), machinery.later
        self._context = Context(
            settings,
            clock,
            self.view,
            writer,
            beat,
            self._health,
            self.journal,
            planner,
            bookkeeper,
            guarded,
            BackOffs(self.view, writer, clock),
        )
        self._holds = Holds(self._context)
        self._leader: Leader | None = None
        self._rests_until = 0.0

    @property
    def is_alive(self) -> bool:
        return super().is_alive and self._context.planner.busy_s < _HUNG_S

    def why_not_ready(self) -> str:
        return super().why_not_ready() or (
            "" if self._health.is_checked else "the self-check has not run yet"
        )

    def gauges(self) -> dict[str, float]:
        leads = (leader := self._leader) is not None
        age = {"heartbeat_age_seconds": self._clock.ticks() - self._beat.beaten} if leads else {}
        since, refused = self._clock.ticks() - _REFUSED_S, list(self._holds.for_protections.refused.values())
        held = len(self._holds) + len(leader.rescues.settler) if leader else 0
        unholdable = sum(each > since for each in refused) if leads else 0
        return {"leader": leads, "held_workloads": held, "refused_workloads": unholdable, **age}

    def abandon(self) -> None:
        with suppress(ApiError):
            self._beat.close()

    def _step(self) -> bool:
        self._hear()
        if self._clock.ticks() < self._rests_until:
            return False
        try:
            self._keep_heartbeat()
            self.troubles.set("no-heartbeat", "")
        except ApiError as error:
            self.troubles.set("no-heartbeat", str(error))
            self._rests_until = self._clock.ticks() + _RETRY_S
            return False
        finally:
            self._follow_term()
        self._keep_statuses()
        try:
            return self._leader is not None and (self._leader.step() or self._beat.has_news)
        except DeposedError:
            return False

    def _hear(self) -> None:
        if self._leader:
            self._leader.hear()
        for change in self.view.changes():
            try:
                self._context.bookkeeper.hear(change)
            except Exception as error:  # A protection of the user's may raise, too.
                say(f"fault: {type(error).__name__}: {error}")

    def _keep_heartbeat(self) -> None:
        self._health.keep()
        if self._health.bars_the_veto:
            self._beat.resign()
        else:
            self._beat.news["queues"] = self.settings.scope.queues(self.view.snapshot)
            self._beat.news["guarded"] = sorted(self._context.guarded.names) or None
            self._beat.keep()
        self.troubles.set(
            "switched-off", f"the Heartbeat has the annotation {OFF}" if self._beat.is_off else ""
        )

    def _keep_statuses(self) -> None:
        """The leader writes them. Of a replica that does not lead, only a trouble that all share counts."""
        dropped = self._beat.leads and self._beat.drops("guarded")
        why = "the veto is an older one, which lets Kueue break a hard protection; apply the manifests again"
        self.troubles.set("old-manifests", why if dropped else "")
        shared = ["unsupported", "switched-off", *(["not-armed", "old-manifests"] if self._leader else [])]
        trouble = next(
            ((each, self.troubles.now[each]) for each in shared if each in self.troubles.now), None
        )
        if trouble or (self._leader and self._health.is_checked):
            for request in self._statuses.writes(trouble):
                self._later(request)

    def _follow_term(self) -> None:
        """Each term starts afresh, since Kueue may have acted by itself in between."""
        beat = self._beat
        if self._leader and not (beat.leads and self._leader.term == beat.term):
            self._leader = None
            say("no longer leading")
        if beat.leads and self._leader is None:
            inherited, beat.inherited = beat.inherited, {}
            self._context.bookkeeper.inherit(self.view.snapshot, inherited)
            self._holds.inherit(inherited.get("loans", ()))
            self._leader = Leader(self._context, self._holds)
            self._health.check_anew()
            say(f"leading as {beat.holder}")

    def _finish(self) -> None:
        """Holds stay, for a successor to renew. Lifted, each would make Kueue evict at every restart."""
        self.abandon()
        with suppress(ApiError):
            stopped = "no-leader", "the controller has stopped, and no other has taken over yet"
            for request in self._statuses.writes(stopped, at_once=True) if self._leader else ():
                request()
