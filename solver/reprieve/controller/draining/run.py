"""Takes one drain through its steps: plan, ask, cordon, look again, evict, and report."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Protocol

from reprieve.cluster import Cluster
from reprieve.common.wording import clock_time, some
from reprieve.contract.protections import Protection
from reprieve.controller.draining.cordons import Cordons, Mark, cordoned_among
from reprieve.controller.draining.evicting import Evictions
from reprieve.controller.draining.gang import GangStart
from reprieve.controller.draining.session import Session
from reprieve.controller.health import why_unsupported
from reprieve.controller.journal import say
from reprieve.draining.scheduler import PlannedDrain, occupancy_of
from reprieve.kueue.draining.restarts import EVICTED_AGAIN
from reprieve.kueue.draining.timing import Timing
from reprieve.kueue.notices.cluster import is_unmodelled
from reprieve.kueue.request.movers import why_write_is_not_enough
from reprieve_models import InputError
from reprieve_models.drains import Drain
from reprieve_models.workloads import Workload

_CORDON_S = 2.0
"""How long Kueue and kube-scheduler get to see a cordon, and we to see what they did before that."""
_MOST_LOOKS = 5
"""How often that time is given, while our own view does not show the cordon."""


@dataclass(frozen=True)
class DrainOrder:
    """What the operator asked for."""

    plan: Callable[..., Drain]
    """`drain`, with the operator's options."""
    asked: str
    """A digest of the options that name the nodes. It is empty if there are none to cordon."""
    workload: Callable[[Cluster], str] | None
    """Finds the gang to make room for, if there is one."""
    protections: Sequence[Protection]
    timing: Timing
    longest_drain_s: float


class Operator(Protocol):
    """Whoever must see a plan, and agree to it, before it is carried out."""

    def show(self, plan: Drain) -> None: ...

    def confirm(self) -> None:
        """Raise `InputError` unless they agree to the plan that they saw last."""


@dataclass
class DrainRun:
    """One run of `drain --execute`."""

    session: Session
    order: DrainOrder
    operator: Operator

    def execute(self) -> Drain:
        """Return the plan that was carried out, with what happened."""
        session, order = self.session, self.order
        began = session.clock.second()
        if order.workload:
            return self._start(session.view.state.workload(order.workload(session.view.now())), began)
        if order.asked:
            plan, began = self._cordon(began)
        else:
            self._agree(plan := self._plan(began))
        done = Evictions(session, plan, began, order.protections).run(order.longest_drain_s)
        return plan.model_copy(update={"execution": done})

    def _start(self, gang: Workload, began: datetime) -> Drain:
        """If an interrupted run has admitted the gang, only its victims' holds are left to lift."""
        snapshot, planned = self.session.view.snapshot, partial(self._plan, began, for_workload=gang.key)
        if why := why_unsupported(snapshot.settings.release):
            raise InputError(f"we write no admission here, as {why.rstrip('.')}")
        if snapshot.holding(gang.key):
            say(f"{gang.key} is admitted already")
            plan = Drain(now=began, scheduler="kueue", outcome="planned", workload=gang.key)
        else:
            self._agree(plan := planned())
        start = GangStart(self.session, gang, self.order.protections, planned, self._agree)
        return start.run(plan, began, self.order.longest_drain_s)

    def _cordon(self, now: datetime) -> tuple[Drain, datetime]:
        """Return the plan that was agreed to, with all who are on the nodes, and when the drain began."""
        cordons, asked = Cordons(self.session.server, self.session.view), self.order.asked
        if mark := cordons.begun(asked):
            say(f"going on with the drain that began at {clock_time(mark.began)}")
            plan = self._plan_for(mark, mark.nodes) if mark.nodes else self._plan(mark.began)
        else:
            plan = self._plan(now)
            chosen = tuple(plan.nodes) if plan.level else ()
            mark = Mark(asked=asked, began=now, level=plan.level, domains=tuple(plan.domains), nodes=chosen)
        self._agree(plan)
        cordons.cordon(plan.nodes, mark)
        say(f"cordoned {some(plan.nodes)}")
        for _ in range(_MOST_LOOKS):
            self.session.look(_CORDON_S)
            if cordoned_among(self.session.view.snapshot, plan.nodes) == set(plan.nodes):
                break
        newest = self._plan_for(mark, plan.nodes)
        if late := {each.name for each in newest.victims} - {each.name for each in plan.victims}:
            say(f"the plan has changed, as these reached the nodes before the cordon did: {some(late)}")
            try:
                self._agree(plan := newest)
            except InputError:
                cordons.undo(plan.nodes)
                say("took the cordon back")
                raise
        return plan, mark.began

    def _plan(self, began: datetime, **instead: object) -> Drain:
        cluster = self.session.view.now()
        return self.order.timing.applied(cluster, self.order.plan(cluster, **instead), began)

    def _plan_for(self, mark: Mark, among: Sequence[str]) -> Drain:
        known = self.session.view.snapshot.store.entries("Node")
        if not (nodes := [each for each in among if each in known]):
            raise InputError(f"the nodes are gone: {some(among)}")
        plan = self._plan(mark.began, nodes=nodes, selector=None, level=None, count=None)
        return plan.model_copy(update={"level": mark.level, "domains": list(mark.domains)})

    def _agree(self, plan: Drain) -> None:
        """Show a plan, and raise unless it is safe to carry out and the operator wants that."""
        self.operator.show(plan)
        if why := _objection(self.session, plan):
            raise InputError(why)
        names = [each.name for each in plan.victims]
        self.session.require_rights(
            *(((), [plan.workload, *names]) if plan.workload else (plan.nodes, names))
        )
        if plan.nodes or plan.victims:
            self.operator.confirm()


def _objection(session: Session, plan: Drain) -> str:
    """Say why a plan cannot be carried out, or would evict for nothing."""
    if plan.outcome != "planned":
        return "there is no plan to carry out"
    if back := _coming_back(session, plan):
        return (
            f"Kueue would admit {some(back)} again at once. First lower the queue's nominalQuota and "
            "borrowingLimit, or set its stopPolicy to Hold"
        )
    if plan.workload is None:
        return ""
    if why := why_write_is_not_enough(session.view.state.request(plan.workload), plan.flavors):
        return f"only Kueue can start {plan.workload}, as {why}"
    doubts = (
        each for each in plan.warnings if each.code in (EVICTED_AGAIN, "held-back") or is_unmodelled(each)
    )
    return next((each.message.rstrip(".") for each in doubts), "")


def _coming_back(session: Session, plan: Drain) -> list[str]:
    """Name the victims that would take the same quota again, under the quotas that are really in force."""
    if not plan.quotas:
        return []
    occupancy, queues = occupancy_of(session.view.now(), {}), {each.name: each.queue for each in plan.victims}
    rows = [row for row in range(len(occupancy.candidates)) if occupancy.name(row) in queues]
    restarts, _ = occupancy.restarts(PlannedDrain(rows, (), (), math.inf))
    over = {(each.queue, each.resource, each.flavor) for each in plan.quotas if each.used > each.quota}
    back = set()
    for row, restart in restarts.items():
        name, taken = occupancy.name(row), (each for own in restart.flavors.values() for each in own.items())
        if any(
            (queues[name], resource, each) in over for resource, flavor in taken for each in (flavor, None)
        ):
            back.add(name)
    return sorted(back)
