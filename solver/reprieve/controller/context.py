"""The context holds the objects that all parts of the acting controller share."""

from dataclasses import dataclass

from reprieve.controller.back_offs import BackOffs
from reprieve.controller.bookkeeping import Bookkeeper
from reprieve.controller.clock import Clock
from reprieve.controller.guarded import GuardedQueues
from reprieve.controller.health import Health
from reprieve.controller.heartbeat import Heartbeat
from reprieve.controller.journal import DecisionLog
from reprieve.controller.planning import Planner
from reprieve.controller.settings import ControlOptions
from reprieve.controller.view import ClusterView
from reprieve.controller.writes import StatusWriter


@dataclass(frozen=True)
class Context:
    """The parts of the acting controller that outlast a term of leadership."""

    settings: ControlOptions
    clock: Clock
    view: ClusterView
    writer: StatusWriter
    beat: Heartbeat
    health: Health
    journal: DecisionLog
    planner: Planner
    bookkeeper: Bookkeeper
    guarded: GuardedQueues
    back_offs: BackOffs

    def answers_for(self, queue: str) -> bool:
        """Whether we judge a queue's preemptors: it is in our scope, or could evict what we must protect."""
        return self.settings.scope.covers(self.view.snapshot, queue) or self.guarded.is_near(queue)
