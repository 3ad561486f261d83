"""This module measures the whole cluster over the time of a replay, apart from each job's own figures."""

from reprieve.simulation.replay.shapes import JobShape, gpus_in
from reprieve.simulation.scenario import Scenario
from reprieve_models.quantities import to_amount
from reprieve_models.simulations import Sample

_SAMPLES = 200
"""The samples that the timeline takes until the last job arrives."""


class UsageMeter:
    """This adds up the cluster's usage over time, and samples it for the timeline.

    Amounts of work are in GPU-seconds.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.last_arrival = scenario.arrivals[-1].submitted
        self.now = self.used = self.lost = 0.0
        self.quota = quota_gpus(scenario)
        self.gpus_used_while_arriving = self.gpus_offered_while_arriving = 0.0
        self.waiting = self.evictions = 0
        self.samples: list[Sample] = []
        self._size = self._gpus = self._next_sample = 0.0
        self._step = max(self.last_arrival / _SAMPLES, 1.0)

    def shift(self, shape: JobShape, sign: int) -> None:
        self._size += sign * shape.size
        self._gpus += sign * shape.gpus

    def advance(self, now: float) -> None:
        while self._next_sample < now:
            self.sample(self._next_sample)
            # After the last arrival the steps grow, as one long job may run for months.
            self._next_sample += max(self._step, (self._next_sample - self.last_arrival) / 10)
        self.used += self._size * (now - self.now)
        if self.now < self.last_arrival:
            span = min(now, self.last_arrival) - self.now
            self.gpus_used_while_arriving += self._gpus * span
            self.gpus_offered_while_arriving += self.quota * span
        self.now = now

    def sample(self, time: float) -> None:
        sample = Sample(
            time_s=round(time, 3),
            gpus_in_use=abs(round(self._gpus, 3)),
            waiting=self.waiting,
            evictions=self.evictions,
            lost_gpu_hours=round(self.lost / 3600, 3),
        )
        self.samples.append(sample)


def quota_gpus(scenario: Scenario) -> float:
    return sum(
        gpus_in(resource, to_amount(resource, quota.nominal_quota), scenario.weights)
        for tree in scenario.snapshot.forest.trees
        for member in tree.members
        for (_, resource), quota in member.quotas.items()
    )
