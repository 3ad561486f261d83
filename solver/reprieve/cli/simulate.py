"""The command `reprieve simulate`, which replays jobs to compare policies or quotas."""

from typing import Annotated

import typer

from reprieve.cli.arguments import (
    Checkpoint,
    HtmlFile,
    JsonFile,
    Protections,
    Restart,
    Weights,
    option,
    parse_weights,
)
from reprieve.cli.formats import Format, Writers, output_option, write_answer, write_json
from reprieve.cli.patience import with_patience
from reprieve.cli.progress import progress_bar
from reprieve.cli.simulation_view import show_simulation
from reprieve.cli.workers import Exclude, Jobs, Scheduler
from reprieve.common.fanout import open_workers, usable_cores
from reprieve.common.outputs import Outputs
from reprieve.patience import Patience
from reprieve.simulation.replay.contenders import contenders_of
from reprieve.simulation.report.page import page_of
from reprieve.simulation.run import MOST_SEEDS, Simulation, overlays_of, run_simulation, seeds_of, settings_of
from reprieve_models.simulations import SimulationReport

_WRITERS: Writers[SimulationReport] = {
    Format.JSON: write_json,
    Format.HTML: lambda report, stream: stream.writelines(page_of(report)),
}


_Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="A CSV of jobs or Slurm's sacct export, and the manifests of its queues; "
        "the ITP or Alibaba trace; or a history as `audit` takes it.",
    ),
]
_Several = list[str] | None


@with_patience
def run(
    files: _Files,
    form: Annotated[str, option("FORMAT", "auto, csv, sacct, itp, alibaba or history.", "--format")] = "auto",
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
    checkpoint: Checkpoint = "1h",
    drain: Annotated[
        str | None, option("TIME", "How long a victim keeps its quota. [default: as recorded, or 0s]")
    ] = None,
    restart: Restart = "0s",
    days: Annotated[float | None, option("N", "Only the jobs that arrive in this many days.")] = None,
    from_day: Annotated[float | None, option("N", "Skip this many days of the input.")] = None,
    load: Annotated[
        float | None, option("RATIO", "Mean demand over quota, where queues are assumed. [default: 0.85]")
    ] = None,
    copies: Annotated[
        int, option("N", "Lay N copies of the jobs over one another, for N times the demand.")
    ] = 1,
    priorities: Annotated[
        str, option("HOW", "auto: the input's own, or else drawn. equal: the same for every job.")
    ] = "auto",
    seed: Annotated[int, option("N", "The first seed.", min=0)] = 0,
    seeds: Annotated[
        int, option("N", "How many seeds. Two or more give intervals.", min=1, max=MOST_SEEDS)
    ] = 1,
    output: Annotated[Format, output_option(_WRITERS)] = Format.TEXT,
    html: HtmlFile = None,
    json: JsonFile = None,
    exclude: Exclude = None,
    weights: Weights = None,
    time_limit: Annotated[float, option("SECONDS", "The time for each decision.", min=0)] = 10.0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    patience: Patience | None = None,
) -> None:
    """Replay weeks of jobs through a model of Kueue, to compare preemption policies or quotas."""
    request = Simulation(
        files,
        form,
        overlays_of(overlay or (), alternatives or ()),
        settings_of(
            from_day, days, load, checkpoint, drain, restart, parse_weights(weights), copies, priorities
        ),
        contenders_of(policies or (), objectives or (), protections or (), time_limit, patience, rescue),
        seeds_of(range(seed, seed + seeds)),
        rank_by,
        exclude or (),
    )
    outputs = Outputs({"--html": html, "--json": json}, [*files, *(overlay or ()), *(alternatives or ())])
    with (
        open_workers(min(jobs or usable_cores(), request.run_count), scheduler) as workers,
        progress_bar("Reading") as show,
    ):
        report = run_simulation(request, workers, lambda part: show(part, f"{part:.0%} replayed"))
    with outputs:
        write_answer(report, output, show_simulation, _WRITERS, outputs)
