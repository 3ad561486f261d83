"""This module says whether YuniKorn lets an ask preempt at all, at a given moment (rule L0)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from reprieve.common.lazy import cached_property
from reprieve.yunikorn.amounts import above, spelled, total
from reprieve.yunikorn.partition import Ask, Partition
from reprieve.yunikorn.placing import PlacementTerms
from reprieve.yunikorn.queues import Queue
from reprieve_models import Notice
from reprieve_models.yunikorn import DumpNode, moment_of

_RESERVATION_LIFE = (2 * 3600 + 2) * 10**9
"""The age, in nanoseconds, past which a lower-priority ask's reservation of a node gives way."""
DELAY = "delay-running"


@dataclass(frozen=True)
class AskAttempt:
    """This is one try at scheduling an ask: the ask, its partition, the time, and where it may run."""

    partition: Partition
    ask: Ask
    now: int
    terms: Mapping[str, PlacementTerms]

    @cached_property
    def path(self) -> list[Queue]:
        return self.partition.path(self.ask.queue)

    @property
    def delay_ends(self) -> int:
        return self.ask.created + self.path[0].policy.delay

    @cached_property
    def over_max(self) -> dict[str, dict[str, int]]:
        """How far the ask would take each queue on its path past its max, where it would."""
        asked, gaps = self.ask.resource, {}
        for queue in self.path:
            limit = {name: most for name, most in queue.max.items() if name in asked}
            if gap := above(total([queue.allocated, asked]), limit):
                gaps[queue.path] = gap
        return gaps

    @cached_property
    def skipped(self) -> Notice | None:
        """Why YuniKorn passes the ask over even where it fits."""
        return next(self._reasons_to_skip(), None)

    @cached_property
    def barred(self) -> Notice | None:
        """Why it may not evict anyone. The delay is named only when nothing else is in the way."""
        return self.skipped or next(self._bars(), None)

    def is_reserved_by_other(self, node: DumpNode) -> bool:
        """Whether a reservation keeps the ask away, even after YuniKorn has dropped the stale ones."""
        if self.ask.key in node.reservations:
            return False
        return not all(self._gives_way(key, node) for key in node.reservations)

    def _gives_way(self, key: str, node: DumpNode) -> bool:
        if node.name in self.partition.facts.stale_reservations:
            return True
        other = self.partition.asks.get(key)
        return (
            other is not None
            and other.priority < self.ask.priority
            and not other.required_node
            and not other.request.triggered_preemption
            and self.now - other.created > _RESERVATION_LIFE
        )

    def _bars(self) -> Iterator[Notice]:
        ask = self.ask
        if ask.request.triggered_preemption:
            yield Notice(code="already-preempted", message="The ask has preempted once, and may not again.")
        if ask.required_node:
            for path, gap in self.over_max.items():
                text = (
                    f"The ask would take {path} over its max by {spelled(gap)}, so it cannot claim its node."
                )
                yield Notice(code="no-headroom", message=text)
            return
        if not self.partition.preempts:
            yield Notice(code="preemption-off", message="Preemption is switched off in the partition.")
        if not ask.may_preempt:
            yield Notice(code="may-not-preempt", message="The ask's preemption policy is Never.")
        if self.now < self.delay_ends:
            text = (
                f"The ask's preemption delay of {self.path[0].policy.delay / 1e9:g}s is still running. It "
                f"ends in {(self.delay_ends - self.now) / 1e9:.1f}s, at {moment_of(self.delay_ends):%FT%TZ}."
            )
            yield Notice(code=DELAY, message=text)

    def _reasons_to_skip(self) -> Iterator[Notice]:
        request, application = self.ask.request, self.ask.application
        if not self.ask.resource:
            yield Notice(code="empty-ask", message="The ask requests no resources, so YuniKorn ignores it.")
        for group in application.placeholder_data:
            is_waiting = group.count > group.replaced + group.timedout
            if is_waiting and not request.placeholder and group.task_group_name == request.task_group_name:
                text = "The ask takes the place of one of its placeholders, and needs no preemption."
                yield Notice(code="replaces-placeholder", message=text)
        for queue in self.path:
            if application.application_state == "Accepted" and _is_full(queue, application.name):
                text = f"{queue.path} already runs its maxapplications, so the application cannot start."
                yield Notice(code="max-applications", message=text)
            if gap := self._over_user_limit(queue):
                text = f"The ask would take {application.user} {spelled(gap)} over the limit in {queue.path}."
                yield Notice(code="user-limit", message=text)
        latest = max(request.allocation_log, key=lambda entry: entry.last_occurrence, default=None)
        if latest and latest.message == "Not enough user quota":
            yield Notice(code="user-limit", message="YuniKorn last found the ask over a user or group limit.")

    def _over_user_limit(self, queue: Queue) -> dict[str, int]:
        """A limit that names the user takes the place of the one for everyone."""
        user, queues = self.ask.application.user, self.partition.queues
        limit = next((each for name in (user, "*") for each in queue.limits if name in each.users), None)
        if limit is None:
            return {}
        own = [pod for pod in self.partition.pods if pod.user == user]
        usage = total(
            [self.ask.resource, *(p.resource for p in own if queue.path in queues[p.queue].lineage)]
        )
        return above(
            usage, {name: most for name, most in limit.resources.items() if name in self.ask.resource}
        )


def _is_full(queue: Queue, application: str) -> bool:
    starting = queue.starting_applications
    counted = queue.running_applications + len(starting)
    return application not in starting and 0 < queue.max_applications <= counted
