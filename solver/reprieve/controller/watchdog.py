"""Finds preemptors that Kueue may be trying to evict for in words that we do not know.

The veto would starve such a preemptor for ever, since no signal would make us answer.
"""

import time
from collections.abc import Iterator

from reprieve.controller.doubts import not_tried
from reprieve.controller.judging import Question, unmodelled_in
from reprieve.controller.preemptors import Preemptors, queue_of
from reprieve.controller.settings import Settings
from reprieve.controller.signals import last_word, new_victims, signal_of
from reprieve.controller.view import View
from reprieve_models.workloads import Workload

_SETTLED_S = 2.0
_BUDGET_S, _PERIOD_S = 0.02, 0.25
_SHORTAGE = "couldn't assign flavors"
_PASSING = (
    "Workload has overlapping preemption targets",
    "Workload no longer fits after processing",
    "Workload requires preemption, but it's gated",
    "waiting for all admitted workloads",
    "Preempted to accommodate",
    "No longer held",
)
"""What Kueue, or we, say of a Workload that is not evicting just now."""


def is_strange(message: str) -> bool:
    """A shortage is one sentence. What Kueue did about it follows as a second."""
    return ". " in message or not message.startswith(_SHORTAGE)


class Watchdog:
    """It goes round the pending Workloads a little at a time, those with news first."""

    def __init__(self, view: View, preemptors: Preemptors, settings: Settings) -> None:
        self._view, self._preemptors, self._settings = view, preemptors, settings
        self._news: dict[str, None] = {}
        self._round: list[str] = []
        self._suspects: dict[str, float] = {}
        self._due = self._next_round = 0.0

    def hear(self, key: str) -> None:
        if key in self._view.snapshot.pending:
            self._news[key] = None
        else:
            self._news.pop(key, None)

    def found(self) -> Iterator[Workload]:
        """Yield those that could evict by our greedy, and that Kueue has left pending for a while."""
        now = time.monotonic()
        if now < self._due:
            return
        if not self._round and now > self._next_round:
            self._round, self._next_round = list(self._view.snapshot.pending), now + _SETTLED_S
        for key in [key for key, since in self._suspects.items() if now - since > _SETTLED_S][:10]:
            del self._suspects[key]
            if workload := self._suspect(key):
                yield workload
        while (self._news or self._round) and time.monotonic() - now < _BUDGET_S:
            key = self._news.popitem()[0] if self._news else self._round.pop()
            if self._suspect(key):
                self._suspects.setdefault(key, now)
            else:
                self._suspects.pop(key, None)
        self._due = time.monotonic() + _PERIOD_S

    def _suspect(self, key: str) -> Workload | None:
        snapshot, cluster = self._view.snapshot, self._view.now()
        workload = snapshot.pending.get(key)
        if workload is None or not (message := last_word(workload)) or message.startswith(_PASSING):
            return None
        queue = queue_of(snapshot, workload)
        if signal_of(workload) or key in self._preemptors or queue in self._preemptors.queues():
            return None
        if not self._settings.scope.covers(snapshot, queue):
            return None
        greedy = Question(cluster, key, self._settings).greedy
        may_evict = new_victims(greedy) or (is_strange(message) and unmodelled_in(greedy))
        return workload if may_evict and not not_tried(snapshot, workload, cluster.now) else None
