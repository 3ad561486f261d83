"""The forward runs that date the start of waiting Workloads. All who compete share them."""

import math
import time
from collections.abc import Iterator
from datetime import datetime
from functools import partial

from reprieve.common.lazy import cached_property
from reprieve.diagnosis.like_jobs import DRAWS, History
from reprieve.kueue.api.back_off import held_for, is_held, is_held_for_protection, is_part_of_rescue
from reprieve.kueue.cache.admissibility import cluster_queue, refusal
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.cycle.holds import holds
from reprieve.kueue.cycle.line import second_passes
from reprieve.kueue.diagnosis.analysis import Analysis
from reprieve.kueue.forecast import QueuedWorkload
from reprieve.kueue.timing.ends import Ends, Outlook
from reprieve.kueue.timing.lengths import Length, Lengths, devices_of
from reprieve.kueue.timing.timeline import Admission, Timeline
from reprieve.search.problem import Cutoff
from reprieve_models.workloads import Workload

STRETCH = 0.25
"""For the range, a job's own estimate of the time that it has left is taken to be off by this part."""


class Outlooks:
    """The timelines of one cohort tree; or of the whole cluster, where trees may share nodes."""

    def __init__(self, analysis: Analysis, queues: list[str], history: History | None) -> None:
        self._analysis, self._snapshot, self._queues = analysis, analysis.snapshot, set(queues)
        self.history, self.running = history, list(self._snapshot.holdings(queues))
        self.lengths = Lengths(self._snapshot)
        self._draws: dict[tuple[str, float], list[float]] = {}
        self._timelines: dict[Outlook, Timeline] = {}
        self._seconds_left = analysis.time_limit
        """All the timelines together get one time limit, however many Workloads ask."""
        self.central = [Outlook()]
        """The median of these gives the expected start."""
        if history:
            self.central = [Outlook(like_jobs=partial(self._drawn, draw)) for draw in range(DRAWS)]

    @classmethod
    def of(cls, analysis: Analysis, queue: str, history: History | None) -> "Outlooks":
        forest = analysis.snapshot.forest
        tree = None if forest.levels else forest.tree_of[queue]
        return analysis.once(
            ("outlooks", tree, history), lambda: cls(analysis, sorted((tree or forest).queues), history)
        )

    def around(self, median: Outlook) -> list[Outlook]:
        """Return the outlooks that only widen the range. With a history, its draws stand for early ends."""
        if self.history and not any(each.has_estimate for each in self._stating.values()):
            return []
        early = median._replace(stretch=1 - STRETCH, uses_limits=bool(self.history))
        return [early, median._replace(stretch=1 + STRETCH)]

    @cached_property
    def _stating(self) -> dict[str, Length]:
        """The lengths of those, running or waiting, that may state one."""
        may_state = self.lengths.may_state
        running = [(each.workload, each.queue) for each in self.running if may_state(each.workload)]
        waiting = [(workload, queue) for workload, queue, _ in self._pending]
        return {each.key: self.lengths.of(each, queue) for each, queue in running + waiting}

    def states_its_end(self, name: str) -> bool:
        return name in self._stating and self._stating[name].is_known

    @cached_property
    def unstated(self) -> int:
        """How many of the running Workloads state nothing about their end."""
        return sum(not self.states_its_end(each.name) for each in self.running)

    @cached_property
    def misspelt(self) -> list[str]:
        return sorted(name for name, each in self._stating.items() if each.is_misspelt)

    @cached_property
    def knows_a_time(self) -> bool:
        """Whether anything is known to happen after the next cycles. If not, no timeline is needed."""
        now = self._analysis.cluster.now
        is_stated = any(map(self.states_its_end, self._stating)) or any(e[2] > now for e in self._pending)
        return bool(is_stated or self.history or self._snapshot.policies)

    def waits(self, name: str) -> bool:
        """Whether a Workload is in line, or will be at a known time."""
        return any(each.key == name for each, _, _ in self._pending)

    @cached_property
    def _pending(self) -> list[tuple[Workload, str, datetime]]:
        return list(self._in_line_sooner_or_later())

    def _in_line_sooner_or_later(self) -> Iterator[tuple[Workload, str, datetime]]:
        snapshot, now = self._snapshot, self._analysis.cluster.now
        yield from ((each, queue, now) for queue, each in second_passes(snapshot))
        for _, workload in sorted(snapshot.pending.items()):
            queue = cluster_queue(snapshot, workload)
            if queue and queue.name in self._queues and not refusal(snapshot, workload):
                lifts = [each.until for each in holds(snapshot.settings, workload, now)]
                if all(lifts):
                    is_renewed = self._is_held_by_policy(workload, queue.name)
                    yield workload, queue.name, now if is_renewed else max(filter(None, lifts), default=now)

    def _is_held_by_policy(self, workload: Workload, queue: str) -> bool:
        """The controller renews such a hold, or lifts it early, so the timeline works out its true end."""
        if is_held_for_protection(workload):
            return bool(self._analysis.state.protections)
        is_patient = is_held(workload) and not (held_for(workload) or is_part_of_rescue(workload))
        return is_patient and bool(self._snapshot.policies.patience(queue, None))

    @cached_property
    def _waiting(self) -> list[tuple[QueuedWorkload, datetime]]:
        return [(self._analysis.queued(each.key), since) for each, _, since in self._pending]

    def timeline(self, outlook: Outlook) -> Timeline:
        if outlook not in self._timelines:
            ends = Ends(lambda each: self.lengths.of(each.workload, each.queue), outlook)
            self._timelines[outlook] = Timeline(self._analysis.moment, self._waiting, self.running, ends)
        return self._timelines[outlook]

    def admission(self, outlook: Outlook, name: str, cutoff: Cutoff) -> Admission | None:
        began = time.monotonic()
        try:
            within = Cutoff(min(cutoff.deadline, began + self._seconds_left))
            return self.timeline(outlook).admission(name, within)
        finally:
            self._seconds_left -= time.monotonic() - began

    def _drawn(self, draw: int, holding: Holding, ran: float) -> float:
        if self.history and (key := (holding.name, ran)) not in self._draws:
            workload = holding.workload
            names = [workload.name, *(each.name for each in workload.owners[:1])]
            queues = [holding.local_queue, holding.queue, workload.queue_name]
            self._draws[key] = self.history.draws(names, queues, devices_of(workload.pod_sets), ran)
        drawn = self._draws.get((holding.name, ran))
        return drawn[draw] if drawn else math.inf
