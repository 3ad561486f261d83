"""This module works out the figures and the warnings of a replay that has ended."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import groupby
from statistics import fmean
from typing import Any, TypeVar

import numpy as np

from reprieve.common.wording import some
from reprieve.kueue.cycle.line import LOOP_EVICTIONS
from reprieve.simulation.replay.holds import HoldLog
from reprieve.simulation.replay.jobs import SimulatedJob
from reprieve.simulation.replay.loop import Replay
from reprieve.simulation.replay.meter import quota_gpus
from reprieve.simulation.traces.jobs import JobOutcome
from reprieve_models import Notice
from reprieve_models.simulations import DecisionTimes, Figures, HoldTotals, SimulatedRun, Tally, Waits

_K = TypeVar("_K", int, str)
_Jobs = Sequence[SimulatedJob]


def run_of(replay: Replay, seed: int, overlay: str | None = None) -> SimulatedRun:
    contender, record_ends = replay.decider.contender, replay.scenario.record_ends
    jobs, meter = replay.jobs, replay.meter
    offered = meter.gpus_offered_while_arriving
    milliseconds = np.array(replay.decider.seconds or [0.0]) * 1000
    return SimulatedRun(
        **figures_of(jobs),
        **asdict(replay.rescue_log),
        label=contender.label,
        policy=contender.policy,
        objective=contender.objective,
        seed=seed,
        side="after" if overlay else "before",
        used_gpu_hours=meter.used / 3600,
        quota_gpus=quota_gpus(replay.scenario),
        utilisation=meter.gpus_used_while_arriving / offered if offered else None,
        end_s=max(job.finished_at or 0 for job in jobs),
        decision_times=DecisionTimes(
            count=len(replay.decider.seconds),
            mean_ms=float(milliseconds.mean()),
            p99_ms=float(np.percentile(milliseconds, 99)),
            most_ms=float(milliseconds.max()),
        ),
        by_priority=grouped(jobs, lambda job: job.shape.priority),
        by_queue=grouped(jobs, lambda job: job.shape.queue),
        unfinished_jobs=[job.arrival.key for job in jobs if job.finished_at is None],
        timeline=meter.samples,
        patience=replay.is_patient,
        overlay=overlay,
        holds=_hold_totals(replay.hold_log) if replay.is_patient else None,
        waits={
            "top_priority": waits_of([job for job in jobs if job.shape.priority >= replay.top]),
            "within_nominal": waits_of([job for job in jobs if job.within_nominal]),
            "urgent": waits_of(
                [job for job in jobs if job.within_nominal or job.shape.priority >= replay.top]
            ),
            "gangs": waits_of([job for job in jobs if job.shape.pods > 1]),
        },
        at_end_of_record=None if record_ends is None else _tallies(jobs, partial(_outcome_at, record_ends)),
    )


def recorded_of(replay: Replay) -> dict[str, Tally] | None:
    """Return what really became of the jobs, if the trace says."""
    has_record = replay.scenario.record_ends is not None
    return _tallies(replay.jobs, lambda job: job.arrival.outcome) if has_record else None


def warnings_of(replay: Replay) -> Iterator[Notice]:
    notices = {each.code: each for shape in replay.shapes.values() for each in shape.notices}
    yield from (notices | replay.decider.warnings).values()
    refusals = {shape.queue: shape.refusal for shape in replay.shapes.values() if shape.refusal}
    yield from refusals.values()
    if replay.looping:
        message = (
            f"Jobs evict each other in a loop: {some(replay.looping)}. After {LOOP_EVICTIONS} evictions "
            "in which no job arrived or finished, each was made to wait until one did."
        )
        yield Notice(code="eviction-loop", message=message)
    if stuck := [job.arrival.key for job in replay.jobs if job.finished_at is None and not job.withdrawn]:
        message = (
            f"Unfinished jobs are in no figure of delay. There are {len(stuck):,}: {some(stuck, 3)}. Most "
            "often such a job asks for more than its queue can ever get, or waits behind one that does."
        )
        yield Notice(code="unfinished", message=message)


def _groups(jobs: _Jobs, key: Callable[[SimulatedJob], _K]) -> Iterator[tuple[_K, _Jobs]]:
    return ((name, list(own)) for name, own in groupby(sorted(jobs, key=key), key))


def grouped(jobs: _Jobs, key: Callable[[SimulatedJob], _K]) -> dict[_K, Figures]:
    return {name: Figures(**figures_of(own)) for name, own in _groups(jobs, key)}


def _outcome_at(end: float, job: SimulatedJob) -> JobOutcome:
    wait = (
        None
        if job.first_started is None or job.first_started > end
        else job.first_started - job.arrival.submitted
    )
    has_finished = job.finished_at is not None and job.finished_at <= end
    return JobOutcome(wait, has_finished, bisect_right(job.evicted_when, end))


def _tallies(jobs: _Jobs, outcome_of: Callable[[SimulatedJob], JobOutcome | None]) -> dict[str, Tally]:
    tallies = {}
    for queue, own in _groups(jobs, lambda job: job.queue):
        outcomes = list(filter(None, map(outcome_of, own)))
        waits = [each.wait for each in outcomes if each.wait is not None]
        tallies[queue] = Tally(
            jobs=len(own),
            started=len(waits),
            finished=sum(each.finished for each in outcomes),
            evictions=sum(each.evictions for each in outcomes),
            mean_wait_s=fmean(waits) if waits else None,
        )
    return tallies


def first_waits(jobs: _Jobs) -> list[float]:
    return [job.first_started - job.arrival.submitted for job in jobs if job.first_started is not None]


def waits_of(jobs: _Jobs) -> Waits:
    waits = first_waits(jobs)
    p95, p99 = np.percentile(waits, [95, 99]).tolist() if waits else [None] * 2
    return Waits(
        jobs=len(jobs),
        never_started=len(jobs) - len(waits),
        mean_s=fmean(waits) if waits else None,
        p95_s=p95,
        p99_s=p99,
        longest_s=max(waits, default=None),
    )


def _hold_totals(log: HoldLog) -> HoldTotals:
    return HoldTotals(
        count=len(log.seconds),
        without_eviction=len(log.seconds.keys() - log.preempted),
        total_s=sum(log.seconds.values()),
        longest_s=max(log.seconds.values(), default=0),
    )


def figures_of(jobs: _Jobs) -> dict[str, Any]:
    delays = [
        max(0.0, job.finished_at - job.arrival.submitted - job.arrival.duration)
        for job in jobs
        if job.finished_at is not None
    ]
    evictions = [job.evictions for job in jobs if job.evictions]
    median, p95, p99 = np.percentile(delays, [50, 95, 99]).tolist() if delays else [None] * 3
    return {
        "jobs": len(jobs),
        "unfinished": len(jobs) - len(delays),
        "evictions": sum(evictions),
        "repeated_evictions": sum(evictions) - len(evictions),
        "most_evictions": max(evictions, default=0),
        "useful_gpu_hours": sum(job.saved * job.shape.size for job in jobs) / 3600,
        "lost_gpu_hours": sum(job.lost * job.shape.size for job in jobs) / 3600,
        "mean_delay_s": sum(delays) / len(delays) if delays else None,
        "median_delay_s": median,
        "p95_delay_s": p95,
        "p99_delay_s": p99,
        "lost_device_hours": sum(job.lost * job.shape.devices for job in jobs) / 3600,
        "withdrawn": sum(job.withdrawn for job in jobs),
    }
