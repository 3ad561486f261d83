"""The command `reprieve audit`, which judges a cluster's past preemptions."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from reprieve.auditing.costs import Accounting
from reprieve.auditing.page import page_of
from reprieve.auditing.run import EXPORTS, Moment, run_audit, within
from reprieve.auditing.scheduler import ASSUMED_RELEASE, DEFAULT_OBJECTIVE, AuditConfig, Selection
from reprieve.auditing.sheet import write_csv, write_victims
from reprieve.cli import arguments
from reprieve.cli.arguments import (
    Checkpoint,
    FeatureGates,
    HtmlFile,
    JsonFile,
    KueueVersion,
    Price,
    Restart,
    Weights,
    option,
)
from reprieve.cli.audit_view import show_report
from reprieve.cli.formats import Format, Writers, output_option, write_answer, write_json
from reprieve.cli.progress import progress_bar
from reprieve.cli.workers import Exclude, Jobs, Scheduler
from reprieve.common.cells import parse_duration
from reprieve.common.fanout import open_workers
from reprieve.common.outputs import Outputs
from reprieve.common.wording import printable
from reprieve.contract.options import Options
from reprieve.history.sources import open_sources
from reprieve.measures.assumptions import checkpoint_seconds, span_seconds
from reprieve.measures.objectives import parse_objective
from reprieve_models import AuditReport

_WRITERS: Writers[AuditReport] = {
    Format.JSON: write_json,
    Format.CSV: lambda report, stream: (write_victims if report.by else write_csv)(report, stream),
    Format.HTML: lambda report, stream: stream.writelines(page_of(report)),
    Format.VICTIMS: write_victims,
}
_FAILURES: dict[str, Callable[[AuditReport], object]] = {
    "illegal": lambda report: report.totals.verdicts["illegal"],
    "excess": lambda report: report.totals.verdicts["excess"] + report.totals.verdicts["illegal"],
    "uncertain": lambda report: report.totals.decisions - report.totals.verdicts["optimal"],
    "unexplained": lambda report: report.totals.replays["unexplained"],
    "warnings": lambda report: any(each.code != ASSUMED_RELEASE for each in report.warnings),
}
_SPAN = re.compile(r"([0-9.]+ ?[a-z]+ ?)+")

_Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="Audit logs, or a starting dump and watch streams; and the scheduler's configuration. "
        "Gzipped or not, in any order; folders; - for standard input.",
    ),
]
_FailOn = Annotated[
    list[str] | None,
    option(
        "LABEL",
        "Exit with 1 on this verdict or a graver one: uncertain, excess, illegal. "
        "Or on: unexplained, warnings. Repeatable.",
    ),
]


def run(
    files: _Files,
    workload: Annotated[
        str | None, option("NAME", "Show only what concerns this Workload or Job.", "--workload", "-w")
    ] = None,
    queue: Annotated[str | None, option("NAME", "Show only what concerns this queue.")] = None,
    since: Annotated[
        str | None, option("TIME", "The start, such as 2026-01-31T03:00:00Z, or 7d for the last week.")
    ] = None,
    until: Annotated[str | None, option("TIME", "The end, written like --since.")] = None,
    decision: Annotated[list[int] | None, option("ID", "Only this decision. Repeatable.", min=1)] = None,
    by: Annotated[
        str,
        option(
            "GROUP",
            "Costs for each queue, namespace or label=KEY. The CSV then has one row for each victim.",
            show_default=False,
        ),
    ] = "",
    price: Price = None,
    checkpoint: Checkpoint = "none",
    restart: Restart = "0s",
    objective: Annotated[
        str, option("NAME", "What makes a plan better: a preset, or measures, as for solve.")
    ] = DEFAULT_OBJECTIVE,
    output: Annotated[Format, output_option(_WRITERS)] = Format.TEXT,
    html: HtmlFile = None,
    csv: Annotated[Path | None, option("FILE", "Also write the CSV.")] = None,
    json: JsonFile = None,
    victims: Annotated[Path | None, option("FILE", "Also write a CSV with one row for each victim.")] = None,
    export: Annotated[
        Path | None, option("FOLDER", "Write each selected decision as a file for `solve`.")
    ] = None,
    fail_on: _FailOn = None,
    weights: Weights = None,
    time_limit: Annotated[float, option("SECONDS", "The time for each search.", min=0)] = 10.0,
    kueue_version: KueueVersion = None,
    feature_gates: FeatureGates = None,
    exclude: Exclude = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the past preemptions that evicted more than was needed, what they cost, and what to change.

    It reads the API server's audit logs, or a recording that `reprieve record` made.
    """
    failures = arguments.parse_fail_on(fail_on, _FAILURES)
    period = _parse_moment("--since", since), _parse_moment("--until", until)
    request = AuditConfig(
        Selection(workload, queue, ids=frozenset(decision or ())),
        Options(parse_objective(objective), weights=arguments.parse_weights(weights), time_limit=time_limit),
        accounting=Accounting(
            by, price, checkpoint_seconds(checkpoint, "--checkpoint"), span_seconds(restart, "--restart")
        ),
        version=kueue_version,
        gates=",".join(feature_gates) if feature_gates else None,
    )
    copies = {"--html": html, "--csv": csv, "--json": json, "--victims": victims}
    outputs = Outputs(copies, files, {"--export": (export, EXPORTS)})
    with progress_bar("Reading") as show, open_sources(files, exclude or ()) as sources:

        def progress(part: float, judged: int) -> None:
            show(part if part < 1 else None, f"{part:.0%} read, {judged:,} judged")

        request = within(request, sources, *period, progress)
        with open_workers(jobs, scheduler) as workers:
            report = run_audit(sources, request, workers, export, progress)

    with outputs:
        write_answer(report, output, partial(show_report, selection=request.selection), _WRITERS, outputs)
    if output in (Format.CSV, Format.VICTIMS):
        for warning in report.warnings:
            typer.echo(f"Warning: {printable(warning.message)}", err=True)
    if any(_FAILURES[name](report) for name in failures):
        raise typer.Exit(1)


def _parse_moment(flag: str, text: str | None) -> Moment:
    """Parse a time or a span."""
    if text is None or not _SPAN.fullmatch(text.strip()):
        return arguments.parse_time(flag, text)
    try:
        return timedelta(seconds=parse_duration(text))
    except ValueError as error:
        raise arguments.bad_value(flag, "a time, or a span such as 7d or 12h", text) from error
