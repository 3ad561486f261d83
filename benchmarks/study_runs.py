"""This module makes the study's replays. Each is kept in a file, so that a study can be resumed."""

import sys
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.study_headroom import HEADROOM
from reprieve.measures.assumptions import parse_checkpoint
from reprieve.patience import Patience
from reprieve.simulation.experiment import Experiment, ReplaySettings
from reprieve.simulation.replay.contenders import Contender, contenders_of
from reprieve.simulation.replay.loop import Replay
from reprieve.simulation.report.figures import warnings_of
from reprieve.simulation.traces.reading import read_trace
from tests import builders

SHARED = Path(__file__).parents[2] / "shared"
TRACES = {
    "itp": ["itp-raw-traces.tar.gz"],
    "alibaba": ["alibaba-openb_pod_list_default.csv.gz"],
    "philly": ["philly-jobs.csv.gz"],
    "venus": ["venus-jobs.csv.gz", "venus-queues.yaml"],
    "racks": ["venus-gangs.csv.gz", "venus-racks.yaml.gz"],
}
DAYS = 20
"""The length of a window of a trace."""
SMALL_COHORT = 3
"""The queues that are kept in a setting with a small cohort."""
_HARMLESS = {
    "default-configuration",
    "missing-pods",
    "max-lost-work",
    "unfinished",
    "eviction-loop",
    "time-limit",
}
_FAIR_SHARING = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta2",
    "kind": "Configuration",
    "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]},
}


class Setting(NamedTuple):
    """This is a trace with the assumptions under which it is replayed."""

    trace: str = "itp"
    checkpoint: str = "1h"
    load: float | None = 0.85
    """None for a trace that has quotas."""
    small: bool = False
    fair: bool = False
    copies: int = 1
    priorities: str = "auto"
    restart_s: float = 0


class Policy(NamedTuple):
    """This is one of the ways to choose victims that the study compares."""

    name: str
    """`greedy`, a preset, `never`, or `delay` for Kueue's victims after a fixed wait."""
    patient: bool = False
    variant: str = ""
    """One of `HEADROOM`."""
    rescue: str | None = None
    """With this, even if it is `Never`, it acts as the controller does."""
    max_lost_work: int | None = None
    """The GPU-hours that one rescue may lose."""
    all_top: bool = False
    """Patience treats every job as the top priority."""


GREEDY, NEVER, DELAY = Policy("greedy"), Policy("never"), Policy("delay")
DELAY_S = 600


class Case(NamedTuple):
    """This is one replay: a setting, a policy, a window of the trace and a seed."""

    setting: Setting
    policy: Policy
    first_day: int
    seed: int
    days: float | None = DAYS

    def file(self, folder):
        return folder / f"{'_'.join(map(str, (*self.setting, *self.policy, *self[2:])))}.npz"


def results(cases, folder, workers):
    """Return each case's jobs as columns, replaying only those that the folder lacks."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = [case for case in dict.fromkeys(cases) if not case.file(folder).exists()]
    done = workers.results(partial(_replay, case) for case in missing)
    for number, (case, (jobs, cpu_s)) in enumerate(zip(missing, done, strict=True), start=1):
        draft = folder / "draft.npz"
        np.savez_compressed(draft, **jobs)
        draft.replace(case.file(folder))
        harm = f"{jobs['evictions'].sum():.0f} evictions, {jobs['lost'].sum():.0f} GPU-hours lost"
        delay = f"{np.nanmean(jobs['delay']):.0f} s of delay"
        print(
            f"{number}/{len(missing)} {case.file(folder).stem}: {harm}, {delay}, {cpu_s:.0f} s of CPU",
            file=sys.stderr,
        )
    return {case: dict(np.load(case.file(folder))) for case in cases}


def _replay(case):
    setting, policy, started = case.setting, case.policy, time.process_time()
    settings = ReplaySettings(
        case.first_day,
        case.days,
        setting.load,
        parse_checkpoint(setting.checkpoint),
        restart=setting.restart_s,
        copies=setting.copies,
        priorities=setting.priorities,
    )
    trace = _trace(setting.trace, setting.small, setting.fair)
    if policy.max_lost_work:
        limits = builders.policy(rescueLimits={"maxLostWork": policy.max_lost_work})
        trace = replace(trace, objects=[*trace.objects, limits])
    if policy == NEVER:
        trace = replace(trace, objects=[*trace.objects, builders.policy("never", {"doNotEvict": {}})])
    experiment = Experiment(trace, settings)
    contender = _contender(policy).governed(experiment.objectives if policy == NEVER else ())
    replay = HEADROOM.get(policy.variant, Replay)(experiment.scenario(case.seed), contender)
    replay.run()
    if faults := [each.message for each in warnings_of(replay) if each.code not in _HARMLESS]:
        raise RuntimeError(f"{case}: {faults[0]}")
    return _columns(replay), time.process_time() - started


def _contender(policy):
    if policy == DELAY:
        always = Patience(wait_per_gpu_hour_s=7 * 86400, max_hold_s=DELAY_S)
        return Contender("delay", options={"policy": "greedy", "protections": ()}, patience=always)
    if policy in (GREEDY, NEVER):
        return contenders_of([], [])[policy == NEVER]
    patience = Patience(top_priority=0 if policy.all_top else None) if policy.patient else None
    return contenders_of([], [policy.name], patience=patience, rescue=policy.rescue)[-1]


def _columns(replay):
    jobs = replay.jobs
    submitted = np.array([job.arrival.submitted for job in jobs])
    finished, started = (
        np.array([getattr(job, name) for job in jobs], float) for name in ("finished_at", "first_started")
    )
    return {
        "submitted": submitted,
        "queue": np.array([job.queue for job in jobs]),
        "urgent": np.array([job.within_nominal or job.shape.priority >= replay.top for job in jobs]),
        "within": np.array([job.within_nominal for job in jobs]),
        "useful": np.array([job.saved * job.shape.size / 3600 for job in jobs]),
        "gang": np.array([job.shape.pods > 1 for job in jobs]),
        "moves": np.array([job.moves for job in jobs]),
        "rescues": np.array(replay.rescue_log.rescues),
        "wait": started - submitted,
        "delay": finished - submitted - [job.arrival.duration for job in jobs],
        "evictions": np.array([job.evictions for job in jobs]),
        "lost": np.array([job.lost * job.shape.size / 3600 for job in jobs]),
        "looped": np.array([job.name in replay.looping for job in jobs]),
        "quota": np.array(replay.meter.quota),
    }


@cache
def _trace(name, small, fair):
    trace = _read(name)
    if small:
        by_jobs = sorted(trace.queues, key=lambda queue: sum(job.queue == queue for job in trace.jobs))
        middle = by_jobs[(len(by_jobs) - SMALL_COHORT) // 2 :][:SMALL_COHORT]
        trace = replace(trace, queues=middle, jobs=[job for job in trace.jobs if job.queue in middle])
    return replace(trace, objects=[_FAIR_SHARING]) if fair else trace


@cache
def _read(name):
    return read_trace([SHARED / "traces" / each for each in TRACES[name]], "auto")
