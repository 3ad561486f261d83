"""Looks through the queues' lines for a Workload to rescue, in both of the controller's modes."""

import re
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import lru_cache

from reprieve.cluster import Cluster, state_as
from reprieve.controller.clock import Clock
from reprieve.controller.doubts import unreadable_near, why_charge_is_unsure
from reprieve.controller.journal import say
from reprieve.controller.settings import ControlOptions
from reprieve.controller.signals import draining_for, is_strange, last_word, signal_of
from reprieve.controller.view import ClusterView
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.preemption.waiters import waited
from reprieve.kueue.request import Request
from reprieve.kueue.rescuing.judging import RescueAnswer, judge_rescue
from reprieve.kueue.rescuing.turns import next_in_line
from reprieve.kueue.state import KueueState
from reprieve.patience import RECHECK_S
from reprieve_models import InputError

_REST_S = 0.5
"""The least time between two rounds. After a long round the rest is twice as long as the round took."""
_BATCH_S = 0.2
"""A batch takes on no further Workload after this long, so that other searches get their turn."""
_SOON_S = 2.0
"""Kueue gets so long to try a new Workload, and a rescue that has to wait is looked at again as soon."""

Finding = tuple[Attempt, RescueAnswer]
_say_once = lru_cache(maxsize=100)(say)


class Scout:
    """Judges the waiting Workloads in rounds. A round keeps to one state, so that none is out of turn."""

    def __init__(self, view: ClusterView, clock: Clock, settings: ControlOptions) -> None:
        self._view, self._clock, self._settings = view, clock, settings
        self._round: Iterator[Finding] | None = None
        self._seen: Snapshot | None = None
        self._told: dict[str, set[str]] = {}
        """For each pending Workload, the reasons given for not rescuing it, without their figures."""
        self._spent_s = self._rests_until = self._due = 0.0

    def is_due(self) -> bool:
        """Whether there is a round to go on with, or a reason to begin one."""
        snapshot, ticks = self._view.snapshot, self._clock.ticks()
        modes = {self._settings.rescue, *(each.spec.rescue for each in snapshot.policies.all)}
        if self._round or modes <= {None, "Never"}:
            return self._round is not None
        return ticks >= self._rests_until and (snapshot is not self._seen or ticks >= self._due)

    def batch(
        self,
        ground: Callable[[], tuple[Cluster, Collection[str]]],
        recent: int,
        resting: Collection[str] = (),
    ) -> Callable[[], list[Finding]]:
        """Return the next piece of work, which any one thread may do. It ends with the first rescue found.

        A Workload is found as `cannot` only once for each reason.
        `ground` gives the cluster to plan on, with the names of those that cannot be victims. `recent` are
        our evictions in the last minute, and `resting` the UIDs of those that are not to be tried now.
        """
        if self._round is None:
            self._seen, self._spent_s, self._due = self._view.snapshot, 0.0, self._clock.ticks() + RECHECK_S
            self._told = {key: each for key, each in self._told.items() if key in self._seen.pending}
            unreadable = {name: unreadable_near(self._view, name) for name in self._seen.forest.queues}
            self._round = self._findings(*ground(), recent, frozenset(resting), unreadable)
        return self._work

    def restart(self) -> None:
        """Begin a new round after the rest, whether or not the cluster changes."""
        self._seen = None
        self._rest()

    def _rest(self) -> None:
        self._round, self._rests_until = None, self._clock.ticks() + max(_REST_S, 2 * self._spent_s)

    def _work(self) -> list[Finding]:
        began, found, findings, self._round = self._clock.ticks(), [], self._round, None
        try:
            for each in findings or ():
                found.append(each)
                if each[1].kind == "rescue" or self._clock.ticks() - began > _BATCH_S:
                    self._round = findings
                    break
        finally:
            self._spent_s += self._clock.ticks() - began
            if self._round is None:
                self._rest()
        return found

    def _findings(
        self,
        cluster: Cluster,
        hung: Collection[str],
        recent: int,
        resting: Collection[str],
        unreadable: dict[str, str],
    ) -> Iterator[Finding]:
        stopped = set[str]()
        for request in next_in_line(state_as(cluster, KueueState).snapshot, cluster.now, self._settings):
            if (queue := request.queue.name) in stopped:
                continue
            attempt = Attempt(cluster, request.workload.key, self._settings, hung)
            if request.workload.uid in resting:
                self._due = min(self._due, self._clock.ticks() + 2 * _SOON_S)
                continue
            if _is_kueues_turn(request, cluster.now):
                answer = RescueAnswer("wait", "It is Kueue's turn.")
            elif unreadable.get(queue):
                answer = RescueAnswer("cannot", f"An object cannot be read: {unreadable[queue]}")
            else:
                answer = judged(attempt, recent)
            if answer.kind == "wait":
                stopped.add(queue)
                self._due = min(self._due, self._clock.ticks() + _SOON_S)
            elif answer.advice:
                left_s = (answer.advice.not_before - cluster.now).total_seconds()
                self._due = min(self._due, self._clock.ticks() + left_s)
            if answer.kind == "cannot" and not self._is_news(attempt.name, answer.why):
                answer = answer._replace(kind="none")
            yield attempt, answer

    def _is_news(self, key: str, why: str) -> bool:
        told, gist = self._told.setdefault(key, set()), re.sub("[0-9]+", "", why)
        is_new = gist not in told
        told.add(gist)
        return is_new


def judged(attempt: Attempt, recent: int, *, has_begun: bool = False) -> RescueAnswer:
    """Judge a rescue, and set it beside what Kueue itself has written on the Workload."""
    try:
        answer = judge_rescue(attempt, recent, has_begun=has_begun)
    except InputError as error:
        return RescueAnswer("cannot", str(error))
    except Exception as error:  # One Workload must not end the rescues of all others, nor lift the veto.
        _say_once(f"fault: {type(error).__name__}: {error}")
        return RescueAnswer("cannot", f"Planning for it failed: {type(error).__name__}: {error}")
    workload = attempt.request.workload
    if answer.kind != "rescue":
        return answer
    if is_strange(workload):
        return RescueAnswer(
            "cannot", f"Kueue keeps it pending for a reason of its own: {last_word(workload)[:300]}"
        )
    why = why_charge_is_unsure(attempt.request)
    return RescueAnswer("cannot", f"A plan exists, but {why}") if why else answer


def _is_kueues_turn(request: Request, now: datetime) -> bool:
    """Whether Kueue has yet to try it, or preempts for it, or victims are making room for it already.

    With several flavors, Kueue's first word is not its last: its next cycle resumes the scan at a later one.
    """
    workload = request.workload
    may_resume = any(len(group.flavors) > 1 for group in request.queue.resource_groups)
    is_new = (may_resume or not last_word(workload)) and waited(workload, now) < _SOON_S
    return is_new or bool(signal_of(workload) or draining_for(request.snapshot, workload))
