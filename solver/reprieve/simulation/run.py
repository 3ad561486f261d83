"""This module is `simulate`: it reads the jobs, replays them under each policy and seed, and compares."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from reprieve.common.fanout import Workers, usable_cores
from reprieve.common.wording import some
from reprieve.contract.protections import ProtectionsOption
from reprieve.kueue.decision import SCHEDULER
from reprieve.measures.assumptions import Span, checkpoint_seconds, report_fields, span_seconds
from reprieve.measures.objectives import ObjectiveOption
from reprieve.patience import Patience
from reprieve.policies import Policy
from reprieve.reading.files import StrPath, origin_of
from reprieve.simulation.experiment import Experiment, Manifests, ReplaySettings
from reprieve.simulation.replay.contenders import Contender, contenders_of
from reprieve.simulation.replay.loop import Replay
from reprieve.simulation.report.comparing import comparisons_of
from reprieve.simulation.report.figures import recorded_of, run_of, warnings_of
from reprieve.simulation.report.ranking import RANKED_BY, rankings_of
from reprieve.simulation.traces.reading import read_manifests, read_trace
from reprieve_models import InputError, Notice
from reprieve_models.simulations import SimulatedRun, SimulationReport, Tally

MOST_SEEDS = 1000
"""The most seeds that one simulation may have."""

_AS_CONTROLLER = Notice(
    code="as-controller",
    message="Every run but the greedy's does what the controller would under the protections and the "
    "PreemptionPolicies. It holds a job that needs a protected victim, leaves to Kueue what it cannot "
    "improve, and starts a job that Kueue finds no way to start only if its queue has a rescue.",
)


def simulate(
    *paths: StrPath,
    format: str = "auto",
    policies: Sequence[str | Policy] = (),
    objectives: Sequence[ObjectiveOption] = (),
    protections: ProtectionsOption = (),
    seeds: int | Iterable[int] = 1,
    overlay: StrPath | Sequence[StrPath] = (),
    from_day: float | None = None,
    days: float | None = None,
    load: float | None = None,
    checkpoint: Span | None = "1h",
    drain: Span | None = None,
    restart: Span = 0,
    weights: Mapping[str, float] | None = None,
    time_limit: float = 10.0,
    executor: Executor | None = None,
    patience: bool | Patience | None = None,
    alternatives: Sequence[StrPath] = (),
    rank_by: str | None = None,
    copies: int = 1,
    exclude: Sequence[str] = (),
    priorities: str = "auto",
    rescue: str | None = None,
) -> SimulationReport:
    """Replay a trace, a table of jobs with its queues, or a history, under Kueue's greedy and others.

    Args:
        format: `auto`, `csv`, `itp`, `alibaba`, `sacct` or `history`.
        policies: What to compare with the greedy: policies as `solve` takes them.
        objectives: Each is one more run, of the optimal policy. With neither of these, it is `fewest`,
            or under a PreemptionPolicy what the controller would take.
        protections: As in `solve`, for every policy but the greedy. Those then act as the controller does.
        seeds: How many, counting from 0; or which.
        overlay: Manifests that replace or add to the queues. Every run is then made with and without.
        from_day: Skip the jobs that arrive before this day of the input. `days` keeps that many.
        load: Mean demand over nominal quota, for jobs that come without queues. By default 0.85.
        checkpoint: The work between checkpoints, or `none`, or `continuous`.
        drain: How long a victim keeps its quota. By default as long as in the history, or else no time.
        restart: How long a victim takes to resume.
        weights: GPU-equivalents for a unit of a resource, as in `solve`.
        time_limit: Seconds for each decision.
        executor: Where the runs are made. By default, in this process.
        patience: Every policy but the greedy waits before it evicts: `True`, or the settings.
        alternatives: Files or folders, each an overlay of its own. They are ranked.
        rank_by: `evictions`, `lost-work` or `delay`. By default lost work for policies, delay for overlays.
        copies: Lay this many copies of the jobs over one another, each rotated in time.
        exclude: Globs of files or subfolders to leave out of `paths`.
        priorities: `auto` for the input's own, or else drawn ones; or `equal` to give every job the same.
        rescue: With `evict` or `move`, every policy but the greedy acts as the controller does, and starts
            jobs that Kueue finds no way to start. By default it is as each queue's PreemptionPolicy says.
    """
    request = Simulation(
        paths,
        format,
        overlays_of(_listed(overlay), _listed(alternatives)),
        settings_of(from_day, days, load, checkpoint, drain, restart, weights or {}, copies, priorities),
        contenders_of(policies, objectives, protections, time_limit, _patience_of(patience), rescue),
        seeds_of(seeds),
        rank_by,
        exclude,
    )
    return run_simulation(request, Workers(executor, usable_cores()))


@dataclass(frozen=True)
class Simulation:
    """This is all that the caller asks of one simulation, from the command line or from Python."""

    paths: Sequence[StrPath]
    format: str
    overlays: Mapping[str, Sequence[StrPath]]
    settings: ReplaySettings
    contenders: Sequence[Contender]
    seeds: Sequence[int]
    rank_by: str | None = None
    exclude: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.rank_by is not None and self.rank_by not in RANKED_BY:
            raise InputError(f"expected one of {', '.join(RANKED_BY)}, not {self.rank_by!r}", field="rank_by")

    @property
    def run_count(self) -> int:
        return len(self.contenders) * len(self.seeds) * (1 + len(self.overlays))


def overlays_of(overlay: Sequence[StrPath], alternatives: Sequence[StrPath]) -> dict[str, Sequence[StrPath]]:
    """Name each overlay by its files, with their folders only where the bare names would clash.

    The files of `overlay` are one change together, and each of the `alternatives` is another.
    """
    groups = [*([overlay] if overlay else []), *([each] for each in alternatives)]
    for is_brief in (True, False):
        names = (
            " + ".join((is_brief and Path(each).name) or os.fspath(each) for each in group)
            for group in groups
        )
        found = dict(zip(names, groups, strict=True))
        if len(found) == len(groups):
            return found
    raise InputError("the same one was given twice", field="alternatives")


def settings_of(
    from_day: float | None,
    days: float | None,
    load: float | None,
    checkpoint: Span | None,
    drain: Span | None,
    restart: Span,
    weights: Mapping[str, float],
    copies: int,
    priorities: str,
) -> ReplaySettings:
    between, restart_s = checkpoint_seconds(checkpoint), span_seconds(restart, "restart")
    drain_s = None if drain is None else span_seconds(drain, "drain")
    return ReplaySettings(from_day, days, load, between, drain_s, restart_s, weights, copies, priorities)


def seeds_of(seeds: int | Iterable[int]) -> Sequence[int]:
    listed = range(seeds) if isinstance(seeds, int) else list(dict.fromkeys(seeds))
    if not listed or listed[MOST_SEEDS:] or not all(isinstance(each, int) and each >= 0 for each in listed):
        raise InputError(f"expected 1 to {MOST_SEEDS} of them, each a whole number from 0 up", field="seeds")
    return listed


def run_simulation(
    request: Simulation, workers: Workers, progress: Callable[[float], None] | None = None
) -> SimulationReport:
    """Make every run and compare them. `progress` is told which part of all the runs is done."""
    trace = read_trace(request.paths, request.format, request.exclude)
    overlays = {name: _overlay(paths) for name, paths in request.overlays.items()}
    experiment = Experiment(trace, request.settings, overlays)
    contenders = [each.governed(experiment.objectives) for each in request.contenders]
    cases = product(experiment.clusters, contenders, request.seeds)
    work = [partial(_replayed, experiment, contender, seed, overlay) for overlay, contender, seed in cases]
    results = workers.watched(work, progress)
    runs = [each.run for each in results]
    standing = [each for cluster in experiment.clusters.values() for each in cluster.warnings]
    notices = distinct([*trace.warnings, *standing, *(each for one in results for each in one.warnings)])
    assumed = [each for each in notices if each.code == "default-configuration"]
    return SimulationReport(
        scheduler=SCHEDULER,
        source=named(request.paths),
        assumptions=[
            *experiment.assumptions(),
            *assumed,
            *_changes_made(overlays, request.contenders[-1]),
            *([_AS_CONTROLLER] if contenders[-1].as_controller else []),
        ],
        warnings=[each for each in notices if each not in assumed],
        runs=runs,
        comparisons=list(comparisons_of(runs)),
        rankings=list(rankings_of(runs, request.rank_by)),
        recorded=results[0].recorded,
        **report_fields(request.settings.checkpoint, request.settings.restart),
    )


class _Replayed(NamedTuple):
    run: SimulatedRun
    warnings: list[Notice]
    recorded: dict[str, Tally] | None


def _replayed(
    experiment: Experiment,
    contender: Contender,
    seed: int,
    overlay: str | None,
    progress: Callable[[float], None],
) -> _Replayed:
    replay = Replay(experiment.scenario(seed, overlay), contender)
    replay.run(progress)
    return _Replayed(run_of(replay, seed, overlay), list(warnings_of(replay)), recorded_of(replay))


def _overlay(paths: Sequence[StrPath]) -> Manifests:
    if manifests := [each.manifest() for each in read_manifests(paths)]:
        return manifests
    raise InputError(f"found no queues or settings in {named(paths)}", field="overlay")


def _listed(paths: StrPath | Sequence[StrPath]) -> Sequence[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _patience_of(given: bool | Patience | None) -> Patience | None:
    if not isinstance(given, bool | Patience | None):
        raise InputError(f"expected True or a Patience, not {given!r}", field="patience")
    return Patience() if given is True else given or None


def named(paths: Sequence[StrPath]) -> str:
    return some(origin_of(os.fspath(path)) for path in paths)


def distinct(notices: Iterable[Notice]) -> list[Notice]:
    """Of warnings that every run gives in its own words, keep the first."""
    firsts: dict[str | Notice, Notice] = {}
    for each in notices:
        firsts.setdefault(each.code if each.code in ("unfinished", "eviction-loop") else each, each)
    return list(firsts.values())


def _changes_made(overlays: Mapping[str, Manifests], last: Contender) -> Iterator[Notice]:
    for name, overlay in overlays.items():
        names = (f"{each['kind']} {each.get('metadata', {}).get('name', '')}".strip() for each in overlay)
        yield Notice(code="overlay", message=f"From the first job on, {name} sets {some(names, 10)}.")
    if last.patience:
        message = f"Every policy but the greedy has patience. {last.patience.summary()}"
        yield Notice(code="patience", message=message)
    if last.rescue:
        message = f"Every queue has rescue: {last.rescue}, unless a narrower PreemptionPolicy says otherwise."
        yield Notice(code="rescue", message=message)
