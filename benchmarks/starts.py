"""How well `explain` dates a start on Venus, with ends estimated from earlier days. `make bench-starts`.

Venus is replayed under Kueue. For jobs that do not start on arrival, `explain` is asked at that moment, and
its answer is compared with the start in the replay, in which later jobs do arrive.
"""

import math
import sys
import time
from collections import Counter
from functools import cache, lru_cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

import reprieve
from reprieve.diagnosis import overview
from reprieve.diagnosis.like_jobs import History, PastJob
from reprieve.simulation.experiment import Experiment, ReplaySettings
from reprieve.simulation.replay.contenders import GREEDY
from reprieve.simulation.replay.loop import Replay
from reprieve.simulation.traces.reading import read_trace
from reprieve_models.hints import EXPECTED_RUNTIME

TRACES = Path(__file__).parents[2] / "shared/traces"
DAY = 86400
FIRST_DAY = 7
"""The days before this one serve only as history."""
EVERY = 2
"""Of the jobs that wait, each one in this many is asked about."""


class Question(NamedTuple):
    job: object
    cluster: reprieve.Cluster
    true_lengths: dict


class Asking(Replay):
    """Keeps the cluster as it is just after the arrival of a job that has to wait."""

    def __init__(self, scenario, every):
        super().__init__(scenario, GREEDY)
        self.questions, self._arrived, self._every, self._seen = [], [], every, 0

    def _arrive(self, job):
        super()._arrive(job)
        self._arrived.append(job)

    def _step(self):
        super()._step()
        if self._events and self._events[0][0] == self.now:
            return
        for job in self._arrived:
            if job.first_started is None and self.now >= FIRST_DAY * DAY:
                if self._seen % self._every == 0:
                    lengths = {e.name: e.arrival.duration - e.saved for e in (*self._waiting, *self._running)}
                    cluster = self.decider.mirror.cluster(self.now, *self._waiting)
                    self.questions.append(Question(job, cluster, lengths))
                self._seen += 1
        self._arrived = []


def _wait(job):
    return job.first_started - job.arrival.submitted


@lru_cache(maxsize=1)
def _stating(cluster, lengths):
    lengths = dict(lengths)
    workloads = {name: cluster.source("Workload", name) for name in lengths}
    for name, workload in workloads.items():
        workload["metadata"]["annotations"][EXPECTED_RUNTIME] = f"{max(lengths[name], 0.001):.3f}s"
    return cluster.update(workloads.values())


def answers(replay):
    """Yield for each question its day, the true wait, each guess, the range, and the CPU seconds."""
    started = [each for each in replay.jobs if each.first_started is not None]

    @cache
    def history(day):
        ended = (each for each in started if (each.finished_at or math.inf) < day * DAY)
        return History(PastJob(e.arrival.name, e.queue, e.shape.gpus, e.arrival.duration) for e in ended)

    @cache
    def waits(day, queue):
        return [_wait(each) for each in started if each.queue == queue and each.first_started < day * DAY]

    while replay.questions:  # A cluster that has answered is let go, with its forecasts.
        job, cluster, lengths = replay.questions.pop(0)
        if job.first_started is None:
            continue

        def seconds(moment, now=cluster.now):
            return (moment - now).total_seconds() if moment else math.inf

        day = job.arrival.submitted // DAY
        past, before = waits(day, job.queue), history(day)
        began = time.process_time()
        start = reprieve.explain(cluster, job.name, history=before, time_limit=600).start
        cpu = time.process_time() - began
        [knowing] = overview(_stating(cluster, tuple(lengths.items())), [job.name], 600)
        guesses = {
            "`explain`, with ends from earlier days": seconds(start.expected),
            "The queue's median wait": median(past or [0]),
            "The same, among its jobs that had to wait": median([each for each in past if each] or [0]),
            "`explain`, told every true end": seconds(knowing.start),
        }
        yield day, _wait(job), guesses, (seconds(start.earliest), seconds(start.latest)), cpu


def _minutes(seconds):
    return f"{seconds / 60:,.1f} min"


def report(found):
    _, true, guesses, ranges, cpu = zip(*found, strict=True)
    true, (earliest, latest) = np.array(true), np.array(ranges).T
    print("| Guess | Gives a time | Median error | Mean error | 90th percentile | Within a factor of 2 |")
    print("|---|--:|--:|--:|--:|--:|")
    for label in guesses[0]:
        guess = np.array([each[label] for each in guesses])
        errors = abs(guess - true)[guess < math.inf]
        figures = map(_minutes, (np.median(errors), errors.mean(), np.percentile(errors, 90)))
        close = np.mean((true / 2 <= guess) & (guess <= true * 2))
        print(f"| {label} | {len(errors)} | {' | '.join(figures)} | {close:.0%} |")
    print(f"{len(true)} jobs: median wait {_minutes(np.median(true))}, and mean {_minutes(true.mean())}.")
    print(
        f"The range holds for {np.mean((earliest <= true) & (true <= latest)):.0%}. "
        f"{np.mean(true < earliest):.0%} start sooner, and {np.mean(true > latest):.0%} later. "
        f"Its median width is {_minutes(np.median((latest - earliest)[earliest < math.inf]))}."
    )
    print(f"An explanation takes {median(cpu):.1f} CPU seconds at the median, and {max(cpu):.1f} at most.")


def main(every=EVERY):
    files = [TRACES / name for name in ("venus-jobs.csv.gz", "venus-queues.yaml")]
    replay = Asking(Experiment(read_trace(files, "auto"), ReplaySettings()).scenario(0), int(every))
    replay.run()
    found = list(answers(replay))
    report(found)
    busiest = [day for day, _ in Counter(each[0] for each in found).most_common(2)]
    print("\nWithout the two days on which most jobs wait:")
    report([each for each in found if each[0] not in busiest])


if __name__ == "__main__":
    main(*sys.argv[1:])
