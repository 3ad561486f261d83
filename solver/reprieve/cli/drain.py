"""The command `reprieve drain`, which plans how to empty nodes or to bring a queue within a quota."""

from typing import Annotated

import typer

from reprieve.cli import inputs
from reprieve.cli.arguments import Protections, Weights, bad_value, option, parse_weights, split_commas
from reprieve.cli.drain_view import show_drain
from reprieve.cli.formats import Format, TextOrJson, write_answer
from reprieve.cli.inputs import ClusterSource, Overlay, Running, with_source
from reprieve.cli.progress import progress_bar
from reprieve.draining.run import drain, lowered
from reprieve.measures.objectives import PRESETS
from reprieve_models import InputError


@with_source
def run(
    source: ClusterSource,
    nodes: Annotated[
        list[str] | None, option("NAME,...", "Empty these nodes. Repeatable.", "--node", "--nodes")
    ] = None,
    selector: Annotated[
        str | None, option("SELECTOR", "Empty the nodes with these labels.", "--selector", "-l")
    ] = None,
    count: Annotated[
        int | None, option("N", "Choose the N that cost least, among those given or among all.", min=1)
    ] = None,
    level: Annotated[
        str | None, option("LABEL", "Choose whole domains, such as rack, and not nodes.")
    ] = None,
    queues: Annotated[
        list[str] | None,
        option(
            "NAME",
            "Bring this queue within --quota, or else within its nominal quota or max. Repeatable. "
            "[default: with --overlay alone, each queue whose quota the overlay lowers]",
            "--queue",
        ),
    ] = None,
    quota: Annotated[
        list[str] | None, option("[FLAVOR:]RESOURCE=AMOUNT", "The lower quota. Repeatable.")
    ] = None,
    objective: Annotated[
        str, option("NAME", f"What to minimise. A preset ({', '.join(PRESETS)}), or measures, as for solve.")
    ] = "fewest",
    protections: Protections = None,
    restarts: Annotated[bool, typer.Option(help="Find where each victim starts again.")] = True,
    running: Running = None,
    overlay: Overlay = None,
    weights: Weights = None,
    time_limit: Annotated[float, option("SECONDS", "The time for the whole plan.", min=0)] = 10.0,
    output: TextOrJson = Format.TEXT,
) -> None:
    """Choose which nodes to empty, or whom to evict to bring a queue within a quota, at the least harm.

    It prints a plan, and changes nothing.
    """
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
            nodes=split_commas(nodes),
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


def _parse_quota(values: list[str]) -> dict[str, str | float]:
    amounts: dict[str, str | float] = {}
    for pair in split_commas(values):
        name, _, amounts[name] = pair.partition("=")
        if not (name and amounts[name]):
            raise bad_value("--quota", "RESOURCE=AMOUNT, such as nvidia.com/gpu=4", pair)
    return amounts
