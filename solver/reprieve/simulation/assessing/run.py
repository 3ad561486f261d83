"""This module is `assess`: it splits a history in two, chooses on one half, and reports on the other."""

import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reprieve.common.fanout import Progress, Workers, usable_cores
from reprieve.common.wording import count, duration
from reprieve.contract.options import parse_rescue
from reprieve.measures.assumptions import Span, assumed_costs, span_seconds
from reprieve.measures.objectives import parse_objective
from reprieve.reading.files import StrPath
from reprieve.simulation.assessing import words
from reprieve.simulation.assessing.choosing import LEAST_SHARE, Chooser, Halves
from reprieve.simulation.assessing.options import KUEUE, Limits, policy_options, settings_options
from reprieve.simulation.assessing.quotas import proposal_of
from reprieve.simulation.assessing.trials import Bench, Part, Tried, wait_in
from reprieve.simulation.assessing.usage import chargeback_of
from reprieve.simulation.experiment import GUESSED, Experiment, ReplaySettings
from reprieve.simulation.run import distinct, named, seeds_of, settings_of
from reprieve.simulation.scenario import Scenario
from reprieve.simulation.traces.reading import read_trace
from reprieve_models import InputError
from reprieve_models.assessments import AssessedOption, Assessment, Conclusion, Recommendation, Today

_LEAST_SPAN_S = 12 * 3600.0
"""The least time over which the middle four fifths of the jobs must arrive."""
_LEAST_EVICTIONS = 10
"""The fewest evictions, in the whole history, from which a saving is estimated."""
_GRAVE_SHARE = 0.01
"""Where fewer evictions than that lose this part of the useful work, a longer history may show a gain."""
_WEEK_S = 7 * 86400


def assess(
    *paths: StrPath,
    max_wait: Span = "10m",
    price: float | None = None,
    quotas: bool = False,
    objectives: Sequence[str] = (),
    rescue: str | None = None,
    format: str = "auto",
    seeds: int | Iterable[int] = 1,
    from_day: float | None = None,
    days: float | None = None,
    load: float | None = None,
    checkpoint: Span | None = "1h",
    drain: Span | None = None,
    restart: Span = 0,
    weights: Mapping[str, float] | None = None,
    copies: int = 1,
    priorities: str = "auto",
    exclude: Sequence[str] = (),
    time_limit: float = 10.0,
    executor: Executor | None = None,
) -> Assessment:
    """Say what preemption costs in a history of jobs, and which policy would do least harm.

    The input, and the arguments that are not listed here, are those of `simulate`.

    Args:
        max_wait: The longest that jobs within quota may wait, at the 95th percentile.
        price: The price of one GPU-hour, in any currency.
        quotas: Whether to propose quotas too, and to give each team's GPU-hours.
        objectives: The objectives to try, in place of `careful` and `balanced`.
        rescue: `never`, `evict` or `move`, for every policy. By default it is tried where jobs were stuck.
    """
    settings = settings_of(
        from_day, days, load, checkpoint, drain, restart, weights or {}, copies, priorities
    )
    limits = limits_of(max_wait, objectives, rescue)
    question = Question(paths, format, settings, seeds_of(seeds), limits, price, quotas, exclude, time_limit)
    return run_assessment(question, Workers(executor, usable_cores()))


def limits_of(max_wait: Span, objectives: Sequence[str], rescue: str | None) -> Limits:
    if (seconds := span_seconds(max_wait, "max_wait")) > _WEEK_S:
        raise InputError("expected a week at most", field="max_wait")
    if isinstance(objectives, str):
        raise InputError("expected a list of names", field="objectives")
    for each in objectives:
        parse_objective(each)
    return Limits(seconds, list(dict.fromkeys(objectives)), parse_rescue(rescue))


@dataclass(frozen=True)
class Question:
    """This is all that the caller asks of one assessment, from the command line or from Python."""

    paths: Sequence[StrPath]
    format: str
    settings: ReplaySettings
    seeds: Sequence[int]
    limits: Limits
    price: float | None = None
    quotas: bool = False
    exclude: Sequence[str] = ()
    time_limit: float = 10.0

    def __post_init__(self) -> None:
        if self.price is not None and not 0 <= self.price < 1e12:
            raise InputError(f"expected an amount from 0 up, not {self.price!r}", field="price")


class _Answer(NamedTuple):
    verdict: Conclusion
    why: str
    """The end of the headline."""
    recommended: Recommendation | None = None
    settings: Sequence[Recommendation] = ()


def run_assessment(question: Question, workers: Workers, progress: Progress | None = None) -> Assessment:
    trace = read_trace(question.paths, question.format, question.exclude)
    experiment = Experiment(trace, question.settings)
    bench = Bench(experiment, question.seeds, question.time_limit, workers, progress)
    scenario, assumptions = experiment.scenario(question.seeds[0]), experiment.assumptions()
    first, low, high, last = np.percentile(
        [e.submitted for e in scenario.arrivals], [0, 10, 90, 100]
    ).tolist()
    doubts = [
        f"{each.message[0].lower()}{each.message[1:-1]}" for each in assumptions if each.code == GUESSED
    ]
    if high - low < _LEAST_SPAN_S:
        doubts.insert(0, f"most jobs arrive within {duration(high - low)}, and it takes a day or more")
    middle = first if doubts else _cut(bench, (low + high) / 2, last)
    halves = Halves(Part(end=middle), Part(start=middle))
    answer = (
        _Answer("too-little-history", doubts[0]) if doubts else _chosen(question, bench, scenario, halves)
    )
    proposal = proposal_of(bench, scenario, halves) if question.quotas and not doubts else None
    [today] = bench.tried((KUEUE, halves.later))
    whole = bench.tried((KUEUE, halves.later if doubts else Part())) if question.quotas else []
    said = (each for tried in bench.done.values() for trial in tried.trials for each in trial.warnings)
    notices = distinct([*trace.warnings, *scenario.queues.warnings, *said])
    assumed = [each for each in notices if each.code == "default-configuration"]
    outcomes = [each.outcome for each in scenario.arrivals if each.outcome]
    return Assessment(
        source=named(question.paths),
        verdict=answer.verdict,
        headline=words.headline(answer.verdict, answer.why, answer.recommended),
        assumes=assumed_costs(question.settings.checkpoint, question.settings.restart),
        jobs=len(scenario.arrivals),
        earlier_s=middle - first,
        later_s=last - middle,
        max_wait_s=question.limits.max_wait_s,
        today=_today(today, question.price),
        recorded_evictions=sum(each.evictions for each in outcomes) if outcomes else None,
        recommended=answer.recommended,
        settings=list(answer.settings),
        options=_options(bench, halves),
        chargeback=[each for tried in whole for each in chargeback_of(scenario, tried)],
        quotas=proposal,
        assumptions=[each for each in (*assumptions, *assumed) if each.code != "fixed-jobs"],
        warnings=[each for each in notices if each not in assumed],
    )


def _cut(bench: Bench, middle: float, last: float) -> float:
    """Return the time that parts the history.

    It is the middle, unless too little happens before that to choose by. Then half of the harm comes first.
    """
    earlier, later = bench.tried((KUEUE, Part(end=middle)), (KUEUE, Part(start=middle)))
    if not _if_slight(earlier) or _if_slight(earlier, later) or not later.trials[0].harms:
        return middle
    times, harms = zip(*later.trials[0].harms, strict=True)
    so_far = np.cumsum(harms)
    halfway: float = times[so_far.searchsorted(so_far[-1] / 2)]
    return halfway if middle < halfway < last else middle


def _chosen(question: Question, bench: Bench, scenario: Scenario, halves: Halves) -> _Answer:
    chooser = Chooser(bench, halves, question.limits.max_wait_s)
    both = bench.tried(*((KUEUE, each) for each in halves))
    has_stuck_jobs = any(_today(each, None).stuck_s > question.limits.max_wait_s for each in both)
    if not has_stuck_jobs and (answer := _if_slight(*both)):
        return answer
    policies = list(policy_options(scenario, question.settings, question.limits, has_stuck_jobs))
    changes = list(settings_options(scenario))
    bench.tried(*((each, halves.earlier) for each in (*policies, *changes)))
    policy, change = chooser.best(policies), chooser.best(changes)
    recommended = chooser.recommendation(policy, question.price) if policy else None
    if change and chooser.does_as_well(change, policy):
        settings = chooser.recommendation(change, question.price)
        return _Answer("settings", words.gain(settings), recommended, [settings])
    if recommended:
        return _Answer("worth-it", words.gain(recommended), recommended)
    return _none_found(*both)


def _none_found(earlier: Tried, later: Tried) -> _Answer:
    """Blame the policies only if both parts had harm for them to save."""
    if _if_slight(earlier) and not _if_slight(later):
        return _Answer(
            "too-little-history", "nearly all of its harm comes in one spell, too late to choose by"
        )
    if (answer := _if_slight(later)) and answer.verdict == "not-worth-it" and not _if_slight(earlier):
        return _Answer("not-worth-it", "preemption does next to no harm in the later part")
    return _Answer("not-worth-it", "no policy saves much while it keeps the limit on waiting")


def _if_slight(*parts: Tried) -> _Answer | None:
    """Return the answer for a history with too little preemption to choose a policy by."""
    costs, harm = [_today(each, None) for each in parts], sum(each.harm.harm for each in parts)
    evictions, useful = sum(e.evictions for e in costs), sum(e.useful_gpu_hours for e in costs)
    is_few, made = evictions < _LEAST_EVICTIONS, count(round(evictions), "eviction")
    if is_few and sum(each.lost_gpu_hours for each in costs) > _GRAVE_SHARE * useful:
        return _Answer("too-little-history", f"it has only {made}, and those are costly")
    if is_few or harm < LEAST_SHARE * useful:
        return _Answer("not-worth-it", f"preemption does next to no harm here, with {made} in all")
    return None


def _today(tried: Tried, price: float | None) -> Today:
    lost, useful = tried.harm.lost_gpu_hours, tried.mean(lambda each: each.useful_gpu_hours)
    return Today(
        evictions=tried.harm.evictions,
        lost_gpu_hours=lost,
        useful_gpu_hours=useful,
        share_of_useful_work=lost / useful if useful else 0.0,
        cost=None if price is None else lost * price,
        stuck_jobs=tried.mean(lambda each: len(each.stuck_s)),
        stuck_s=tried.mean(lambda each: math.fsum(each.stuck_s)),
    )


def _options(bench: Bench, halves: Halves) -> list[AssessedOption]:
    harms = {key: each.harm for key, each in bench.done.items()}
    kinds = {each.option.name: each.option.kind for each in bench.done.values()}
    return [
        AssessedOption(
            name=name,
            kind=kind,
            earlier=harms.get((name, halves.earlier)),
            later=harms.get((name, halves.later)),
            whole_wait_s=wait_in(*(bench.done[name, part] for part in halves if (name, part) in harms)),
        )
        for name, kind in kinds.items()
    ]
