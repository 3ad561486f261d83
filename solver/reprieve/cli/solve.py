"""`reprieve solve`."""

from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from reprieve.api import solve
from reprieve.cli import arguments
from reprieve.cli.arguments import Files, Now, Output, OutputFormat, Weights
from reprieve.cli.plan_view import loses_more_work, show_plan, show_summary, show_warnings
from reprieve.cli.terminal import Terminal, print_json
from reprieve.cluster import load
from reprieve.objectives import MEASURES, PRESETS, parse_objective
from reprieve_models import Plan


class Policy(StrEnum):
    OPTIMAL = "optimal"
    GREEDY = "greedy"


def run(
    files: Files,
    workload: Annotated[
        str | None,
        typer.Option(
            "--workload", "-w", metavar="NAMESPACE/NAME", help="[default: each pending Workload, taken alone]"
        ),
    ] = None,
    policy: Annotated[Policy, typer.Option(help="greedy is the scheduler's own choice.")] = Policy.OPTIMAL,
    objective: Annotated[
        str,
        typer.Option(help=f"A preset ({', '.join(PRESETS)}), or a list of measures ({', '.join(MEASURES)})."),
    ] = "fewest",
    guard: Annotated[
        bool,
        typer.Option(
            help="Reach no higher priority, and take no more from the own queue, than the scheduler."
        ),
    ] = True,
    flavors: Annotated[
        str, typer.Option(help="auto, keep (the scheduler's), any, or PODSET:RESOURCE=FLAVOR,...")
    ] = "auto",
    weights: Weights = None,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="For each plan.")] = 10.0,
    now: Now = None,
    output: OutputFormat = Output.TEXT,
) -> None:
    """Show whom the scheduler would evict for a pending workload, and whether fewer would do."""
    parse_objective(objective)
    decide = partial(
        solve,
        policy=policy.value,
        guard=guard,
        flavors=arguments.parse_flavors(flavors),
        weights=arguments.parse_weights(weights),
        time_limit=time_limit,
    )
    cluster = load(*files, now=arguments.parse_time("--now", now))
    names = cluster.pending() if workload is None else [workload]
    if output is Output.JSON:
        dumps = [decide(cluster, name, objective=objective).model_dump(mode="json") for name in names]
        print_json({"schema_version": 1, "plans": dumps} if workload is None else dumps[0])
        return

    terminal, general = Terminal(), cluster.warnings
    plans: list[Plan] = []
    for name in names:
        plan = decide(cluster, name, objective=objective)
        gentler = decide(cluster, name, objective="no-regret") if loses_more_work(plan) else None
        if plans:
            terminal.say()
        show_plan(terminal, plan, gentler)
        show_warnings(terminal, [each for each in plan.warnings if each not in general])
        plans.append(plan)
    if len(plans) != 1:
        show_summary(terminal, plans)
    show_warnings(terminal, general)
