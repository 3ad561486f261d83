"""`reprieve drain`."""

from typing import Annotated

import typer

from reprieve.cli import inputs
from reprieve.cli.arguments import Weights, parse_weights
from reprieve.cli.drain_view import show_drain
from reprieve.cli.formats import Format, TextOrJson, write_answer
from reprieve.cli.inputs import Overlay, Running, Source, with_source
from reprieve.cli.progress import progress_bar
from reprieve.draining.run import drain, lowered
from reprieve.measures.objectives import PRESETS
from reprieve_models import InputError


@with_source
def run(
    source: Source,
    nodes: Annotated[
        list[str] | None,
        typer.Option("--node", "--nodes", metavar="NAME,...", help="Empty these. Repeatable."),
    ] = None,
    selector: Annotated[
        str | None,
        typer.Option("--selector", "-l", metavar="SELECTOR", help="Empty the nodes with these labels."),
    ] = None,
    count: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Choose the N that cost least, among those given or among all."
        ),
    ] = None,
    level: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Choose whole domains, such as rack, and not nodes.")
    ] = None,
    queues: Annotated[
        list[str] | None,
        typer.Option(
            "--queue",
            metavar="NAME",
            help="Bring this queue within --quota, or else within its nominal quota or max. Repeatable. "
            "[default: with --overlay alone, each whose quota that lowers]",
        ),
    ] = None,
    quota: Annotated[
        list[str] | None,
        typer.Option(metavar="[FLAVOR:]RESOURCE=AMOUNT", help="The lower quota. Repeatable."),
    ] = None,
    objective: Annotated[
        str, typer.Option(help=f"A preset ({', '.join(PRESETS)}), or measures, as for solve.")
    ] = "fewest",
    protections: Annotated[
        list[str] | None,
        typer.Option(
            "--protect", metavar="NAME=VALUE", help="As for solve, such as min-runtime=10m. Repeatable."
        ),
    ] = None,
    restarts: Annotated[bool, typer.Option(help="Find where each victim starts again.")] = True,
    running: Running = None,
    overlay: Overlay = None,
    weights: Weights = None,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="For the whole plan.")] = 10.0,
    output: TextOrJson = Format.TEXT,
) -> None:
    """Plan to empty nodes, or to bring a queue within a quota, at the least harm. It changes nothing."""
    about_nodes = bool(nodes) or (selector, level, count) != (None, None, None)
    if (about_nodes and (queues or quota)) or not (about_nodes or queues or (overlay and not quota)):
        raise InputError(
            "give either --node, --selector, --level or --count; or --queue; or an --overlay that "
            "lowers a quota"
        )
    amounts, weighted = _parse_quota(quota or []), parse_weights(weights)
    today = inputs.staged(source.open(), running)
    with progress_bar("Planning"):
        cluster = inputs.with_overlay(today, overlay)
        if not (about_nodes or (queues := queues or lowered(today, cluster))):
            raise InputError("it lowers no queue's quota; name a --queue, or nodes", field="--overlay")
        plan = drain(
            cluster,
            nodes=_split(nodes or []),
            selector=selector,
            level=level,
            count=count,
            queue=queues or (),
            quota=amounts,
            objective=objective,
            protections=protections or (),
            weights=weighted,
            time_limit=time_limit,
            restarts=restarts,
        )
    write_answer(plan, output, show_drain)


def _split(values: list[str]) -> list[str]:
    return [each.strip() for value in values for each in value.split(",")]


def _parse_quota(values: list[str]) -> dict[str, str | float]:
    amounts: dict[str, str | float] = {}
    for pair in _split(values):
        name, _, amounts[name] = pair.partition("=")
        if not (name and amounts[name]):
            raise InputError(
                f"expected RESOURCE=AMOUNT, such as nvidia.com/gpu=4, not {pair!r}", field="--quota"
            )
    return amounts
