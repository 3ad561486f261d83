"""This module says when each victim of a drain goes. Patience lets it first finish, or reach a checkpoint."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from reprieve.cluster import Cluster, state_as
from reprieve.kueue.state import KueueState
from reprieve.patience import Patience, Waiter
from reprieve_models.drains import Displaced, Drain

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
        size = sum(each.gpus for each in plan.victims)

        def timed(victim: Displaced) -> Displaced:
            patience = state.snapshot.policies.patience(victim.queue, self.patience)
            holding = state.snapshot.holding(victim.name)
            if patience is None or holding is None or holding.draining:
                return victim
            # The drain is the one that waits, for as many GPUs as it frees, under the victim's own limits.
            waiter = Waiter(size, victim.queue, state.workload(victim.name).priority_class)
            latest = min(deadline.timestamp(), began.timestamp() + patience.longest_hold(waiter))
            hints, now = holding.restart, plan.now.timestamp()
            worked = now - holding.saved_at - hints.warm_up_s
            saves_in = hints.interval_s - (worked % hints.interval_s if worked > 0 else worked)
            due, hope = now + saves_in + min(_SAVING_S, hints.interval_s / 10), "checkpoint"
            if not due <= latest:
                wait = patience.wait_for(patience.eviction_cost + victim.lost_gpu_hours, waiter)
                due, hope = min(latest, began.timestamp() + wait), "finish"
            when = {"evict_at": datetime.fromtimestamp(int(due), UTC), "waits_for": hope}
            return victim.model_copy(update=when) if due > now else victim

        return plan.model_copy(update={"victims": list(map(timed, plan.victims))})
