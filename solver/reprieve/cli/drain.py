"""The command `reprieve drain`, which empties nodes or brings a queue within a quota, or only plans that."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from hashlib import sha256
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reprieve.cli import inputs
from reprieve.cli.arguments import (
    AllowedVersions,
    Protections,
    Weights,
    bad_value,
    option,
    parse_time,
    parse_weights,
    split_commas,
)
from reprieve.cli.drain_view import show_drain
from reprieve.cli.formats import Format, TextOrJson, write_answer
from reprieve.cli.inputs import ClusterSource, Documents, Overlay, Running, with_source
from reprieve.cli.names import full_name
from reprieve.cli.patience import with_patience
from reprieve.cli.progress import progress_bar
from reprieve.cluster import Cluster
from reprieve.contract.protections import parse_protections
from reprieve.draining.run import drain, lowered
from reprieve.kueue.draining.timing import Timing
from reprieve.measures.objectives import PRESETS
from reprieve.patience import Patience
from reprieve_models import InputError
from reprieve_models.drains import Drain
from reprieve_models.hints import seconds_in

if TYPE_CHECKING:
    from reprieve.client.apiserver import ApiServer


@dataclass
class DrainSource(ClusterSource):
    """The options that name a drain's cluster. A live one is read with its nodes, even without topology."""

    kubeconfig: Annotated[str | None, option("FILE", "Use this live cluster. Needs the extra `cluster`.")] = (
        None
    )
    with_nodes = True

    def _live(self, server: "ApiServer", added: Documents) -> Cluster:
        from reprieve.kueue.live.reading import ORIGIN, LiveReading

        return self._built(chain(LiveReading(server, with_nodes=self.with_nodes), added), ORIGIN)


@with_source
@with_patience
def run(
    source: DrainSource,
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
    for_workload: Annotated[
        str | None,
        option(
            "WORKLOAD",
            "Evict only those in the way of this pending gang, in one domain of its required level or of "
            "--level. --node and --selector narrow where it may go.",
            "--for",
        ),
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
    execute: Annotated[
        bool,
        typer.Option("--execute", help="Carry the plan out in a live Kueue, after showing it and asking."),
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With --execute, do not ask.")] = False,
    allowed: AllowedVersions = None,
    deadline: Annotated[
        str | None,
        option(
            "TIME",
            "Let victims finish or reach a checkpoint first, until this duration or time at the latest. It "
            "turns --patience on. [default: with patience, 1h]",
        ),
    ] = None,
    max_drain: Annotated[
        float, option("SECONDS", "With --execute, how long to wait for the victims to stop.", min=0)
    ] = 300.0,
    patience: Patience | None = None,
) -> None:
    """Empty nodes, bring a queue within a quota, or make room for a gang, at the least harm.

    It prints a plan. Only with --execute does it cordon and evict. It then exits with 1 if something is left.
    """
    about_nodes = bool(nodes) or (selector, level, count, for_workload) != (None, None, None, None)
    if (about_nodes and (queues or quota)) or not (about_nodes or queues or (overlay and not quota)):
        raise InputError(
            "give either --node, --selector, --level, --count or --for; or --queue; or an --overlay that "
            "lowers a quota"
        )
    if yes and not execute:
        raise InputError("it does nothing without --execute", field="--yes")
    where: dict[str, Any] = {
        "nodes": sorted(split_commas(nodes)),
        "selector": selector,
        "level": level,
        "count": count,
    }
    parsed, timing = parse_protections(protections or ()), _timing(patience, deadline)
    planned: Callable[..., Drain] = partial(
        drain,
        **where,
        queue=queues or (),
        quota=_parse_quota(quota or []),
        objective=objective,
        protections=parsed,
        weights=parse_weights(weights),
        time_limit=time_limit,
        restarts=restarts,
    )
    source.with_nodes = about_nodes
    gang = None if for_workload is None else partial(full_name, text=for_workload)
    if execute:
        from reprieve.cli.drain_execution import carry_out
        from reprieve.controller.draining.run import DrainOrder

        asked = sha256(json.dumps(where).encode()).hexdigest()[:16] if about_nodes else ""
        imagined = {"--overlay": overlay, "--running": running, "--now": source.now, "files": source.paths}
        if given := [name for name, each in imagined.items() if each]:
            raise InputError(
                f"it acts on a live Kueue as it is, so it takes no {given[0]}", field="--execute"
            )
        carry_out(
            source, DrainOrder(planned, asked, gang, parsed, timing, max_drain), output, yes, allowed or ()
        )
        return
    today = inputs.staged(source.open(), running)
    with progress_bar("Planning"):
        cluster = inputs.with_overlay(today, overlay)
        if not (about_nodes or (queues := queues or lowered(today, cluster))):
            raise InputError("it lowers no queue's quota; name a --queue, or nodes", field="--overlay")
        plan = planned(cluster, queue=queues or (), for_workload=gang(cluster) if gang else None)
    if timing.patience or plan.scheduler == "kueue":
        plan = timing.applied(cluster, plan, plan.now)
    write_answer(plan, output, show_drain)


def _timing(patience: Patience | None, deadline: str | None) -> Timing:
    if deadline is None:
        return Timing(patience)
    if (seconds := seconds_in(deadline)) is not None:
        return Timing(patience or Patience(), timedelta(seconds=seconds))
    with suppress(InputError):
        if moment := parse_time("--deadline", deadline):
            return Timing(patience or Patience(), moment)
    raise bad_value("--deadline", "a duration such as 30m, or a time such as 2026-01-31T12:00:00Z", deadline)


def _parse_quota(values: list[str]) -> dict[str, str | float]:
    amounts: dict[str, str | float] = {}
    for pair in split_commas(values):
        name, _, amounts[name] = pair.partition("=")
        if not (name and amounts[name]):
            raise bad_value("--quota", "RESOURCE=AMOUNT, such as nvidia.com/gpu=4", pair)
    return amounts
