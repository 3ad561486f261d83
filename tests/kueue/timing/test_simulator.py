"""With every end known and no arrivals, the expected start is the simulator's."""

from dataclasses import replace

from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from reprieve.diagnosis import overview
from reprieve.simulation.replay.loop import Replay
from reprieve_models.hints import EXPECTED_RUNTIME
from tests.simulation.test_properties import GREEDY, random_scenario

LAST = 100.5
"""All that has not arrived by this second arrives then, and `explain` is asked."""


class Asked(Replay):
    """Keeps the cluster at the last arrival, with each job's true length, and the starts that follow.

    No object shows whom Kueue has parked, so all of those get another try at that moment.
    """

    cluster = None

    def _arrive(self, job):
        super()._arrive(job)
        if job is self.jobs[-1] and not self._retrying:
            self.starts = dict.fromkeys(each.name for each in self._waiting)
            cluster = self.decider.mirror.cluster(self.now, *self._waiting)
            self.cluster = cluster.update(_stating(cluster, e) for e in (*self._waiting, *self._running))
            for scheduler in self.schedulers.values():
                scheduler.wake()
                self._due[scheduler] = None

    def start(self, nominee):
        if self.cluster and self.starts.get(nominee.job.name, 0) is None:
            self.starts[nominee.job.name] = self.now
        super().start(nominee)


def _stating(cluster, job):
    workload = cluster.source("Workload", job.name)
    workload["metadata"]["annotations"][EXPECTED_RUNTIME] = f"{job.arrival.duration - job.saved:.3f}s"
    return workload


def asked(seed, racks):
    scenario = random_scenario(seed, racks)
    arrivals = [
        each._replace(submitted=min(each.submitted, LAST), duration=each.duration + 20, drain=0)
        for each in scenario.arrivals
    ]
    replay = Asked(replace(scenario, arrivals=arrivals), GREEDY)
    replay.run()
    return replay


def expected_starts(cluster):
    return {e.workload: e.start and e.start.timestamp() for e in overview(cluster, cluster.pending())}


@settings(max_examples=25)
@example(222, False)  # A victim returns while an alike job is parked.
@example(236, False)  # A head fits only once the victim of another has gone.
@example(2918, False)  # With its victims evicted, a preemptor under fair sharing chooses others.
@given(st.integers(0, 10**9), st.booleans())
def test_the_expected_start_is_the_simulators(seed, racks):
    replay = asked(seed, racks)
    assume(replay.cluster)
    assert expected_starts(replay.cluster) == replay.starts
