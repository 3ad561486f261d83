"""This module runs `audit`: it reads a history, judges its decisions on workers, and writes the report."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from reprieve.auditing.costs import Accounting, share_of
from reprieve.auditing.findings import findings_of, flows_of
from reprieve.auditing.narration import rules_named
from reprieve.auditing.scheduler import (
    DEFAULT_OBJECTIVE,
    AuditConfig,
    History,
    HistorySummary,
    Judged,
    Selection,
    auditing_of,
    names_of,
)
from reprieve.auditing.totals import poor_replay, totals_of
from reprieve.common.collector import collector_slowed
from reprieve.common.fanout import Workers, usable_cores
from reprieve.common.outputs import replacing
from reprieve.common.spelling import completions, did_you_mean, near_names
from reprieve.common.wording import some
from reprieve.contract.options import Options
from reprieve.history.sources import Source, open_sources
from reprieve.measures.assumptions import Span, checkpoint_seconds, report_fields, span_seconds
from reprieve.measures.objectives import ObjectiveOption, parse_objective
from reprieve.reading.files import StrPath, blamed_on
from reprieve_models import AuditedDecision, AuditReport, InputError, Notice
from reprieve_models.findings import Group

Progress = Callable[[float, int], None]
"""Takes the part of the input that has been read, and the number of decisions judged."""
Moment = datetime | timedelta | None
EXPORTS = "decision-*.yaml"


def _quiet(part: float, judged: int) -> None:
    pass


def audit(
    *paths: StrPath,
    workload: str | None = None,
    queue: str | None = None,
    since: Moment = None,
    until: Moment = None,
    decisions: Iterable[int] = (),
    weights: Mapping[str, float] | None = None,
    time_limit: float = 10.0,
    export: StrPath | None = None,
    executor: Executor | None = None,
    by: str | None = None,
    price: float | None = None,
    checkpoint: Span | None = None,
    restart: Span = 0,
    objective: ObjectiveOption = DEFAULT_OBJECTIVE,
    kueue_version: str | None = None,
    feature_gates: str | Mapping[str, bool] | None = None,
    exclude: Iterable[str] = (),
) -> AuditReport:
    """Judge the preemptions in audit logs, or in a dump and watch streams. Add the Configuration.

    Args:
        workload: Keep what concerns this Workload or Job, named with or without its namespace.
        queue: Keep what concerns this queue. `since`, `until` and `decisions` (ids) narrow likewise.
        since: A time, or a span that counts back from `until`, or else from the end of the history.
        weights: GPU-equivalents for a unit of a resource, as in `solve`.
        time_limit: Seconds for each search for a smaller plan.
        export: A folder that gets one file for each selected decision, which `load` reads.
        executor: Where decisions are judged. By default, in this process.
        by: `queue`, `namespace` or `label=KEY`, to get the report's `groups`. They split a party's own
            figures, if one is given.
        price: Of one GPU for an hour.
        checkpoint: The work between checkpoints, such as `1h`, `none` or `continuous`, for victims of which
            no annotation or policy says. `restart` is likewise how long they take to resume.
        objective: A preset or measures, as in `solve`. A decision is `excess` if a plan is better by it.
        kueue_version: With `feature_gates`, this overrides what the files show.
        exclude: Globs of files to leave out of folders.
    """
    is_continuous = checkpoint == timedelta()
    checkpoint_s = 0.0 if is_continuous else checkpoint_seconds(checkpoint)
    config = AuditConfig(
        Selection(workload, queue, ids=frozenset(decisions)),
        Options(parse_objective(objective), weights=weights or {}, time_limit=time_limit),
        accounting=Accounting(by or "", price, checkpoint_s, span_seconds(restart, "restart")),
        version=kueue_version,
        gates=feature_gates,
    )
    with open_sources(paths, exclude) as sources:
        config = within(config, sources, since, until)
        return run_audit(sources, config, Workers(executor, usable_cores()), export)


def within(
    config: AuditConfig, sources: Sequence[Source], since: Moment, until: Moment, progress: Progress = _quiet
) -> AuditConfig:
    """Narrow an audit to a period.

    A span such as 7d needs the end of the history, which takes one more reading.
    """

    @cache
    def end() -> datetime:
        nothing = replace(config, selection=Selection(ids=frozenset([0])))
        copies = [replace(each) for each in sources]  # A history may change those that it reads.
        history = auditing_of(copies).history(copies, nothing, lambda: progress(_part_read(copies), 0))
        deque(history.work(), 0)
        return history.summary([]).end or datetime.now(UTC)

    try:
        last = end() - until if isinstance(until, timedelta) else until
        if isinstance(since, timedelta):
            since = (until if isinstance(until, datetime) else end()) - since
    except OverflowError:
        raise InputError("this span is too long", field="since") from None
    return replace(config, selection=replace(config.selection, since=since, until=last))


@collector_slowed(100_000)
def run_audit(
    sources: Sequence[Source],
    config: AuditConfig,
    workers: Workers,
    export: StrPath | None = None,
    progress: Progress = _quiet,
) -> AuditReport:
    decisions: list[AuditedDecision] = []
    unsaved: list[int] = []

    def tick() -> None:
        progress(_part_read(sources), len(decisions))

    history = auditing_of(sources).history(sources, replace(config, export=export is not None), tick)
    for batch in workers.results(history.work()):
        decisions += [each.decision for each in batch]
        if export is not None:
            listed = [each for each in batch if _is_listed(config.selection, each.decision)]
            _save(listed, Path(export))
            unsaved += [each.decision.id for each in listed if each.export is None]
        tick()
    return _report(history, history.summary(decisions), config, unsaved)


def _is_listed(selection: Selection, decision: AuditedDecision) -> bool:
    return selection.takes(decision.time, decision.parties, decision.id)


def _report(
    history: History, summary: HistorySummary, config: AuditConfig, unsaved: Sequence[int]
) -> AuditReport:
    selection, accounting = config.selection, config.accounting
    if selection.party:
        _require_known(selection, summary)
    costed = [each for each in summary.decisions if selection.takes(each.time, each.affected, each.id)]
    decisions = [each for each in costed if _is_listed(selection, each)]
    groups = accounting.groups(costed, selection.is_party)
    named = {rule for each in decisions for rule in rules_named(each)}
    return AuditReport(
        scheduler=summary.scheduler,
        start=summary.start,
        end=summary.end,
        selection=str(selection),
        warnings=[
            *poor_replay(summary.decisions, summary.scheduler),
            *summary.warnings,
            *_not_exported(unsaved),
            *_no_groups(accounting.by, groups),
        ],
        totals=totals_of(decisions, summary.other_evictions, accounting),
        findings=findings_of(decisions, history.advice, selection),
        flows=flows_of(share_of(selection.is_party, decisions)),
        decisions=decisions,
        other_evictions=summary.other_evictions,
        party=accounting.party(costed, selection.party, selection.is_party) if selection.party else None,
        party_kind="workload" if selection.workload else "queue" if selection.queue else None,
        by=accounting.by,
        groups=groups,
        price=accounting.price,
        **report_fields(accounting.checkpoint_s, accounting.restart_s),
        objective=config.objective,
        rules={rule: meaning for rule, meaning in history.rules.items() if rule in named},
    )


def _require_known(selection: Selection, summary: HistorySummary) -> None:
    """Refuse a name that the history never shows, since "no preemption" would read as good news."""
    parties = [*summary.other_evictions, *(one for each in summary.decisions for one in each.parties)]
    queues = {*summary.queues, *(each.queue for each in parties)}
    workloads = set(summary.workloads).union(*(names_of(e.job, e.name, e.alias) for e in parties))
    for kind, name, known in (
        ("workload", selection.workload, workloads),
        ("queue", selection.queue, queues),
    ):
        if name and name not in known:
            others = sorted(known)
            near = did_you_mean(near_names(name, others) or completions(name, others))
            raise InputError(f"no {kind} in the history is named {name!r}{near}")


def _part_read(sources: Sequence[Source]) -> float:
    return sum(each.bytes_read for each in sources) / (sum(each.size for each in sources) or 1)


def _no_groups(by: str, groups: Sequence[Group]) -> Iterator[Notice]:
    if groups and not any(each.name for each in groups):
        message = f"The history shows no {by.replace('=', ' ')} for any party, so all fall into one group."
        yield Notice(code="no-groups", message=message)


def _not_exported(ids: Sequence[int]) -> Iterator[Notice]:
    if ids:
        message = f"No state could be rebuilt, so no file was exported, for decision {some(map(str, ids))}."
        yield Notice(code="not-exported", message=message)


def _save(batch: Iterable[Judged], folder: Path) -> None:
    with blamed_on(str(folder)):
        folder.mkdir(parents=True, exist_ok=True)
        for decision, text in batch:
            if text is not None:
                with replacing(folder / EXPORTS.replace("*", str(decision.id))) as stream:
                    stream.write(text)
