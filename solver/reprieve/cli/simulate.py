"""The command `reprieve simulate`, which replays jobs to compare policies or quotas."""

from typing import Annotated

import typer

from reprieve.cli.arguments import (
    HtmlFile,
    JsonFile,
    Protections,
    option,
    with_options,
)
from reprieve.cli.formats import Format, Writers, output_option, write_answer, write_json
from reprieve.cli.patience import with_patience
from reprieve.cli.progress import progress_bar
from reprieve.cli.replays import JOB_FILES, ReplayOptions
from reprieve.cli.simulation_view import show_simulation
from reprieve.common.fanout import open_workers, usable_cores
from reprieve.common.outputs import Outputs
from reprieve.patience import Patience
from reprieve.simulation.replay.contenders import contenders_of
from reprieve.simulation.report.page import page_of
from reprieve.simulation.run import Simulation, overlays_of, run_simulation
from reprieve_models.simulations import SimulationReport

_WRITERS: Writers[SimulationReport] = {
    Format.JSON: write_json,
    Format.HTML: lambda report, stream: stream.writelines(page_of(report)),
}


_Several = list[str] | None


@with_patience
@with_options("replay", ReplayOptions)
def run(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help=JOB_FILES)],
    replay: ReplayOptions,
    objectives: Annotated[
        _Several,
        option(
            "NAME",
            "A preset or measures to compare with the greedy. Repeatable. [default: fewest]",
            "--objective",
        ),
    ] = None,
    policies: Annotated[
        _Several,
        option(
            "NAME", "largest-first or a plug-in to compare; or greedy for no other. Repeatable.", "--policy"
        ),
    ] = None,
    protections: Protections = None,
    rescue: Annotated[
        str | None,
        option("HOW", "evict or move: start the jobs that Kueue finds no way to start, as `control` does."),
    ] = None,
    overlay: Annotated[
        _Several,
        option("FILE", "Changed manifests: replay before and after them. Repeatable, for one change."),
    ] = None,
    alternatives: Annotated[
        _Several,
        option("FILE", "An overlay of its own, to rank among the others. Repeatable.", "--alternative"),
    ] = None,
    rank_by: Annotated[
        str | None,
        option(
            "FIGURE", "evictions, lost-work or delay. [default: lost-work for policies, delay for overlays]"
        ),
    ] = None,
    output: Annotated[Format, output_option(_WRITERS)] = Format.TEXT,
    html: HtmlFile = None,
    json: JsonFile = None,
    patience: Patience | None = None,
) -> None:
    """Replay weeks of jobs through a model of Kueue, to compare preemption policies or quotas."""
    request = Simulation(
        files,
        replay.form,
        overlays_of(overlay or (), alternatives or ()),
        replay.settings,
        contenders_of(
            policies or (), objectives or (), protections or (), replay.time_limit, patience, rescue
        ),
        replay.all_seeds,
        rank_by,
        replay.exclude or (),
    )
    outputs = Outputs({"--html": html, "--json": json}, [*files, *(overlay or ()), *(alternatives or ())])
    with (
        open_workers(min(replay.jobs or usable_cores(), request.run_count), replay.scheduler) as workers,
        progress_bar("Reading") as show,
    ):
        report = run_simulation(request, workers, lambda part: show(part, f"{part:.0%} replayed"))
    with outputs:
        write_answer(report, output, show_simulation, _WRITERS, outputs)
