"""Finds preemptors that Kueue may be trying to evict for in words that we do not know.

The veto would starve such a preemptor for ever, since no signal would make us answer.
"""

from collections.abc import Iterator

from reprieve.controller.context import Context
from reprieve.controller.doubts import not_tried
from reprieve.controller.signals import ASKED, is_strange, last_word, queue_of
from reprieve.controller.view import WorkloadChange
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.judging.doubts import unmodelled_in
from reprieve.kueue.judging.runs import new_victims
from reprieve_models.workloads import Workload

_SETTLED_S = 1.5
"""A strange message is looked into when it has stood for so long, and again as often."""
_BUDGET_S = 0.02
"""The time that one turn of the loop spends on this."""


class Watchdog:
    """Wipes a strange message on a Workload that could preempt. If Kueue writes it again, it is a signal."""

    def __init__(self, context: Context) -> None:
        self._context, self._view, self._ticks = context, context.view, context.clock.ticks
        strange = filter(is_strange, self._view.snapshot.pending.values())
        self._next_look = {each.key: self._ticks() + _SETTLED_S for each in strange}
        self._repeated: set[str] = set()

    def hear(self, change: WorkloadChange) -> None:
        key, old, new = change.key, change.old, change.after.pending.get(change.key)
        if not (new and is_strange(new)):
            self._next_look.pop(key, None)
            self._repeated.discard(key)
            return
        self._next_look.setdefault(key, self._ticks() + _SETTLED_S)
        if old and last_word(old) == ASKED:
            self._repeated.add(key)

    def found(self) -> Iterator[Workload]:
        """Yield those for which Kueue has written strange words again, and that could evict."""
        now = self._ticks()
        for _, key in sorted((due, key) for key, due in self._next_look.items() if due <= now):
            if self._ticks() - now > _BUDGET_S:
                return
            self._next_look[key] = now + _SETTLED_S
            workload = self._view.snapshot.pending.get(key)
            if workload and is_strange(workload) and self._could_evict(workload):
                if key in self._repeated:
                    yield workload
                else:
                    self._context.writer.ask_again(key)

    def _could_evict(self, workload: Workload) -> bool:
        snapshot, cluster, settings = self._view.snapshot, self._view.now(), self._context.settings
        if workload.uid in self._context.beat.news["pass"] or not_tried(snapshot, workload, cluster.now):
            return False
        if not settings.scope.covers(snapshot, queue_of(snapshot, workload)):
            return False
        greedy = Attempt(cluster, workload.key, settings).greedy
        return bool(new_victims(greedy) or unmodelled_in(greedy))
