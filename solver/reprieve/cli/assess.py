"""The command `reprieve assess`, which says whether reprieve is worth installing, and with which policy."""

import json as jsonlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from reprieve.cli.arguments import HtmlFile, JsonFile, Price, option, with_options
from reprieve.cli.formats import Format, Writers, output_option, write_answer, write_json
from reprieve.cli.inputs import Context, Kubeconfig
from reprieve.cli.progress import progress_bar
from reprieve.cli.replays import JOB_FILES, ReplayOptions
from reprieve.cli.terminal import Terminal
from reprieve.common.fanout import open_workers
from reprieve.common.outputs import Outputs
from reprieve.simulation.assessing import words
from reprieve.simulation.assessing.page import page_of
from reprieve.simulation.assessing.run import Question, limits_of, run_assessment
from reprieve_models import InputError
from reprieve_models.assessments import Assessment

_WRITERS: Writers[Assessment] = {
    Format.JSON: write_json,
    Format.HTML: lambda report, stream: stream.writelines(page_of(report)),
}


@with_options("replay", ReplayOptions)
def run(
    replay: ReplayOptions,
    files: Annotated[list[str] | None, typer.Argument(metavar="FILE...", help=JOB_FILES)] = None,
    max_wait: Annotated[
        str, option("TIME", "The longest that jobs within quota may wait, at the 95th percentile.")
    ] = "10m",
    price: Price = None,
    quotas: Annotated[
        bool, typer.Option("--quotas", help="Also propose quotas, and give each team's GPU-hours.")
    ] = False,
    objectives: Annotated[
        list[str] | None,
        option("NAME", "An objective to try. Repeatable. [default: careful and balanced]", "--objective"),
    ] = None,
    rescue: Annotated[
        str | None,
        option("HOW", "never, evict or move, for every policy. [default: tried if jobs are stuck]"),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Annotated[Format, output_option(_WRITERS)] = Format.TEXT,
    html: HtmlFile = None,
    json: JsonFile = None,
) -> None:
    """Say what preemption costs on your own jobs, and which policy would do least harm, if any."""
    limits, settings = limits_of(max_wait, objectives or (), rescue), replay.settings
    outputs = Outputs({"--html": html, "--json": json}, files or ())
    with (
        _live_dump(kubeconfig, context) as dump,
        open_workers(replay.jobs, replay.scheduler) as workers,
        progress_bar("Reading") as show,
    ):
        if not (paths := [*dump, *(files or ())]):
            raise InputError("give files to read, or --kubeconfig or --context for a live cluster")
        rest = limits, price, quotas, replay.exclude or (), replay.time_limit
        question = Question(paths, replay.form, settings, replay.all_seeds, *rest)
        report = run_assessment(question, workers, lambda part: show(part, "Replaying"))
    report = report.model_copy(update={"source": "the live cluster"}) if dump else report
    with outputs:
        write_answer(report, output, _show, _WRITERS, outputs)


@contextmanager
def _live_dump(kubeconfig: str | None, context: str | None) -> Iterator[list[str]]:
    """Save a live cluster's objects for a moment. The Workloads that it still has are a short history."""
    if kubeconfig is None and context is None:
        yield []
        return
    from reprieve.client.apiserver import ApiServer
    from reprieve.kueue.live.reading import LiveReading

    with TemporaryDirectory() as folder:
        with closing(ApiServer(kubeconfig, context)) as server:
            server.log_in()
            listed = {"apiVersion": "v1", "kind": "List", "items": [each for _, each in LiveReading(server)]}
        (path := Path(folder, "live-cluster.json")).write_text(jsonlib.dumps(listed), encoding="utf-8")
        yield [str(path)]


def _show(terminal: Terminal, report: Assessment) -> None:
    terminal.say(words.subject(report), "dim")
    terminal.say(report.headline, "bold")
    terminal.say(words.assumes(report))
    terminal.warn(report.warnings)
    for each in words.sections(report):
        terminal.heading(each.title)
        for sentence in each.sentences:
            terminal.say(sentence, indent=2)
        if each.table:
            terminal.table(each.table.headings, each.table.rows)
        for line in ("\n" * bool(each.table and each.script) + each.script).splitlines():
            terminal.verbatim(line)
