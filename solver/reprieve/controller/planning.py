"""Searches run beside the loop, so that a slow one keeps no other preemptor from its answer."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from reprieve.common.wording import figure
from reprieve.controller.clock import Clock
from reprieve.kueue.judging.attempt import Attempt, Judgement
from reprieve_models import Plan

LATE_S = 3.5
"""A preemptor that has waited so long for a search gets a quick judgement in its place."""

_T = TypeVar("_T")


class _Search(NamedTuple):
    started: float
    future: Future[Any]


class Planner:
    """Runs one of the operator's searches at a time, so that plug-ins need not be safe for threads."""

    def __init__(self, clock: Clock, start: Callable[[Callable[[], Any]], Future[Any]]) -> None:
        self._ticks, self._start = clock.ticks, start
        self._last: _Search | None = None
        self._searches: dict[str, _Search] = {}

    @property
    def is_busy(self) -> bool:
        return self._last is not None and not self._last.future.done()

    @property
    def busy_s(self) -> float:
        return self._ticks() - self._last.started if self._last and self.is_busy else 0.0

    def judgement(self, attempt: Attempt, waited_s: float) -> Judgement | None:
        """Return None if it is not there yet, and ask again soon.

        A search that began in an earlier state counts only if Kueue would still choose the same victims.
        """
        name, is_late = attempt.name, waited_s > LATE_S
        if found := self._finished(attempt):
            return found
        if is_late:
            if self._searches.pop(name, None):
                return attempt.judge_quickly("time-limit", f"The search did not end in {figure(LATE_S)} s.")
            return attempt.judge_quickly(
                "backlog", f"Other decisions kept it waiting for {figure(LATE_S)} s."
            )
        if not self.is_busy:
            now = self._ticks()
            self._searches = {
                key: each for key, each in self._searches.items() if now - each.started < 2 * LATE_S
            }
            self._last = self._searches[name] = _Search(now, self._start(attempt.judge))
        return self._finished(attempt)

    def beside(self, work: Callable[[], _T]) -> Future[_T] | None:
        """Begin other work that may call the operator's plug-ins. Return None while a search runs."""
        if self.is_busy:
            return None
        future = self._start(work)
        self._last = _Search(self._ticks(), future)
        return future

    def keep(self, judgement: Judgement) -> None:
        """Keep a judgement that could not be acted on just now, so that it need not be searched for again."""
        future: Future[Judgement] = Future()
        future.set_result(judgement)
        self._searches[judgement.attempt.name] = _Search(self._ticks(), future)

    def _finished(self, attempt: Attempt) -> Judgement | None:
        search = self._searches.get(attempt.name)
        if search is None or not search.future.done():
            return None
        del self._searches[attempt.name]
        if self._ticks() - search.started > 2 * LATE_S:
            return None
        judgement: Judgement = search.future.result()
        is_current = judgement.attempt is attempt or _victims(judgement.kueue) == _victims(attempt.greedy)
        return judgement if is_current and judgement.attempt.hung == attempt.hung else None


def _victims(plan: Plan) -> set[tuple[str, bool]]:
    return {(each.uid, each.already_evicted) for each in plan.victims}
