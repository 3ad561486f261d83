"""This module says when each victim of a drain goes. Patience lets it first finish, or reach a checkpoint."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from reprieve.cluster import Cluster, state_as
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.draining.room import plan_of
from reprieve.kueue.preemption.waiters import advice_for
from reprieve.kueue.state import KueueState
from reprieve.patience import Patience, Waiter
from reprieve_models.drains import Drain

_SAVING_S = 60.0
"""A job gets this long to write a checkpoint that is due, or a tenth of its interval if that is less."""


@dataclass(frozen=True)
class Timing:
    """The flags that say how long a drain waits. Without them, only a PreemptionPolicy makes it wait."""

    patience: Patience | None = None
    deadline: timedelta | datetime = timedelta(hours=1)
    """A duration counts from when the drain began."""

    def applied(self, cluster: Cluster, plan: Drain, began: datetime) -> Drain:
        """Return the plan with a time for each victim that is to wait."""
        state = state_as(cluster, KueueState, "patience")
        deadline = self.deadline if isinstance(self.deadline, datetime) else began + self.deadline
        victims = []
        for victim, (wish, hope) in zip(
            plan.victims, self._wishes(state, plan, began, deadline), strict=True
        ):
            due = min(wish, deadline).replace(microsecond=0)
            waits = due > plan.now and not victim.already_evicted
            victims.append(
                victim.model_copy(update={"evict_at": due, "waits_for": hope}) if waits else victim
            )
        return plan.model_copy(update={"victims": victims})

    def _wishes(
        self, state: KueueState, plan: Drain, began: datetime, deadline: datetime
    ) -> Iterator[tuple[datetime, str]]:
        """Yield when each victim should go, and what it waits for."""
        if plan.workload and plan.victims:
            # A gang waits as any preemptor does. Its victims go together, as nothing keeps their room.
            advice = advice_for(state.request(plan.workload), plan_of(plan, state.snapshot), self.patience)
            yield from [(advice.not_before if advice else plan.now, "finish")] * len(plan.victims)
            return
        size = sum(each.gpus for each in plan.victims)
        for victim in plan.victims:
            patience = state.snapshot.policies.patience(victim.queue, self.patience)
            if patience is None or (holding := state.snapshot.holding(victim.name)) is None:
                yield plan.now, ""
                continue
            # The drain is the one that waits, for as many GPUs as it frees, under the victim's own limits.
            waiter = Waiter(size, victim.queue, state.workload(victim.name).priority_class)
            latest = min(deadline, began + timedelta(seconds=patience.longest_hold(waiter)))
            if (seconds := _until_saved(holding, plan.now)) <= (latest - plan.now).total_seconds():
                yield plan.now + timedelta(seconds=seconds), "checkpoint"
            else:
                wait = patience.wait_for(patience.eviction_cost + victim.lost_gpu_hours, waiter)
                yield began + timedelta(seconds=wait), "finish"


def _until_saved(holding: Holding, now: datetime) -> float:
    """Return the seconds until its next checkpoint is written, or infinity if its interval is not known."""
    interval, worked = (
        holding.restart.interval_s,
        now.timestamp() - holding.saved_at - holding.restart.warm_up_s,
    )
    return interval - (worked % interval if worked > 0 else worked) + min(_SAVING_S, interval / 10)
