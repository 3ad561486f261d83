"""The command `reprieve solve`, which shows the scheduler's victims beside the fewest that would do."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, tee
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from reprieve.api import enforce_quota, objective_in, plain_model, solve, solve_batch
from reprieve.cli import arguments
from reprieve.cli.arguments import Protections, Weights, option
from reprieve.cli.batch_view import show_batch
from reprieve.cli.formats import Format, TextOrJson, write_answer, write_json
from reprieve.cli.inputs import Overlay, Running, staged, with_overlay, with_source
from reprieve.cli.patience import advice_on, show_advice, with_patience
from reprieve.cli.plan_view import loses_more_work, show_delay, show_plan, show_summary
from reprieve.cli.progress import progress_bar, tracked
from reprieve.cli.proof_view import search_in_words
from reprieve.cli.query import Query
from reprieve.cli.terminal import Terminal
from reprieve.common.outputs import Outputs
from reprieve.contract.options import Options, parse_rescue
from reprieve.contract.protections import parse_protections
from reprieve.measures.objectives import MEASURES, PRESETS, parse_objective
from reprieve.patience import Patience
from reprieve.policies import POLICIES
from reprieve.search.cpsat import Model
from reprieve_models import InputError, Notice, Plan


@with_source
@with_patience
def run(
    source: Query,
    batch: Annotated[
        bool, typer.Option("--batch", help="Admit the workloads together, in priority order, as a sequence.")
    ] = False,
    policy: Annotated[
        str,
        option("NAME", "Who chooses: optimal, greedy (the scheduler itself), largest-first, or a plug-in."),
    ] = "optimal",
    objective: Annotated[
        str | None,
        option(
            "NAME",
            f"What to minimise. A preset ({', '.join(PRESETS)}), "
            f"or measures ({', '.join(MEASURES)}, plug-ins). [default: a policy's, or fewest]",
        ),
    ] = None,
    guard: Annotated[
        bool,
        typer.Option(
            help="Reach no higher priority than the scheduler, and take no more from the own queue (Kueue) "
            "or of opted-out pods and originators (YuniKorn)."
        ),
    ] = True,
    flavors: Annotated[
        str, option("HOW", "Flavors to use: auto, keep (the scheduler's), any, or PODSET:RESOURCE=FLAVOR,...")
    ] = "auto",
    protections: Protections = None,
    rescue: Annotated[
        str | None,
        option(
            "HOW",
            "Kueue: with move, running jobs change nodes where no eviction will do. [default: a policy's]",
        ),
    ] = None,
    rivals: Annotated[
        bool,
        typer.Option("--rivals", help="Kueue: name who would take the room first after evictions by hand."),
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="YuniKorn: take no queue below its guarantee.")
    ] = False,
    queue: Annotated[
        str | None, option("QUEUE", "YuniKorn: evict from a queue above its max.", "--enforce-quota")
    ] = None,
    reach_max: Annotated[
        bool, typer.Option("--reach-max", help="YuniKorn: get under the max even where that crosses a share.")
    ] = False,
    running: Running = None,
    overlay: Overlay = None,
    weights: Weights = None,
    time_limit: Annotated[float, option("SECONDS", "The time for each plan.", min=0)] = 10.0,
    method: Annotated[
        str, option("NAME", "auto, or cp-sat to solve the whole decision as one CP-SAT model.")
    ] = "auto",
    export_model: Annotated[
        Path | None,
        option("FILE", "Write one decision's CP-SAT model: as text, or in binary for a .pb or .bin file."),
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Say how each plan was proven, and what that took.")
    ] = False,
    output: TextOrJson = Format.TEXT,
    patience: Patience | None = None,
) -> None:
    """Show whom the scheduler would evict for a pending workload, and whether fewer evictions would do.

    It reads a dump of the cluster, or a live one, and changes nothing. Without a name, it answers for each
    pending workload.
    """
    if (source.workloads or batch) and (queue is not None or reach_max):
        raise InputError(
            "--workload and --batch are about asks, --enforce-quota and --reach-max about a queue; give one"
        )
    for_one_plan = {
        "--policy": policy != "optimal",
        "--objective": objective not in (None, "fewest"),
        "--rivals": rivals,
        "--rescue": rescue,
        "--method": method != "auto",
        "--export-model": export_model,
        "--patience": patience,
    }
    if batch and (given := [flag for flag, value in for_one_plan.items() if value]):
        raise InputError(f"--batch finds the fewest evictions in its own way; it takes no {given[0]}")
    common: dict[str, Any] = {
        "guard": guard,
        "weights": arguments.parse_weights(weights),
        "time_limit": time_limit,
        "protections": parse_protections(protections or ()),
    }
    for_asks: dict[str, Any] = common | {"flavors": arguments.parse_flavors(flavors), "strict": strict}
    parse_rescue(rescue)
    options = Options(
        parse_objective("fewest" if objective is None else objective),
        method=method,
        reach_max=reach_max,
        **for_asks,
    )
    how: dict[str, Any] = {"policy": POLICIES.get(policy), "method": method}
    how |= {} if objective is None else {"objective": objective}
    outputs = Outputs({"--export-model": export_model}, [*source.paths, *(overlay or ()), source.kubeconfig])
    cluster = with_overlay(staged(source.open(), running, source.scope), overlay)
    workloads = source.named(cluster)
    if batch:
        with progress_bar("planning the batch"):
            together = solve_batch(cluster, workloads or source.pending(cluster), **for_asks)
        write_answer(together, output, show_batch)
        return

    def decide(name: str) -> Plan:
        plan = solve(cluster, name, rivals=rivals, rescue=rescue, **how, **for_asks)
        advice = patience and advice_on(cluster, plan, patience, options.weights)
        return plan.model_copy(update={"patience": advice}) if advice else plan

    everything = not workloads and queue is None
    names = source.pending(cluster) if everything else workloads
    queues = source.over_max(cluster) if everything else [queue] if queue is not None else []
    total = len(names) + len(queues)
    if export_model and total != 1:
        raise InputError(f"--export-model is for one decision, and there are {total}; name one with -w")
    enforce = partial(enforce_quota, cluster, reach_max=reach_max, **how, **common)
    made = tracked(chain(map(decide, names), map(enforce, queues)), total, "planned")
    no_regret = partial(solve, cluster, objective="no-regret", method=method, **for_asks)
    show = partial(_show, no_regret=no_regret, general=cluster.warnings, verbose=verbose)
    made, kept = tee(made)
    write_answer(made, output, show, {Format.JSON: partial(_write_plans, as_list=everything)})
    if export_model:
        with progress_bar("solving the model to export"):
            plan = next(kept)
            if plan.kind != "quota-change":
                options = replace(options, objective=objective_in(cluster, plan.workload, objective)[0])
            model = plain_model(cluster, plan, options)
        with outputs:
            outputs.write("--export-model", partial(_write_model, model, export_model.suffix))


def _write_model(model: Model, suffix: str, stream: TextIO) -> None:
    if suffix in (".pb", ".bin"):
        stream.buffer.write(model.as_bytes())
    else:
        stream.write(model.as_text())


def _write_plans(made: Iterable[Plan], stream: TextIO, as_list: bool) -> None:
    plans = list(made)
    write_json({"schema_version": 1, "plans": plans} if as_list or len(plans) > 1 else plans[0], stream)


def _show(
    terminal: Terminal,
    plans: Iterable[Plan],
    no_regret: Callable[[str], Plan],
    general: Sequence[Notice],
    verbose: bool,
) -> None:
    """Print each plan as soon as it is made, and the warnings that all have only once."""
    shown: list[Plan] = []
    for plan in plans:
        if shown:
            terminal.say()
        acted_on = plan.after_delay or plan
        if plan.kind == "quota-change":
            from reprieve.cli.quota_view import show_quota_plan

            show_quota_plan(terminal, plan)
        else:
            with progress_bar("looking for a plan that loses less work"):
                gentler = no_regret(plan.workload) if loses_more_work(acted_on) else None
            if gentler and any(each.code == "policy-objective" for each in gentler.warnings):
                gentler = None
            if plan.after_delay:
                show_delay(terminal, plan)
            show_plan(terminal, acted_on, gentler and (gentler.after_delay or gentler))
        if verbose:
            terminal.say(search_in_words(acted_on))
        if plan.patience:
            show_advice(terminal, plan.patience)
        terminal.warn([each for each in acted_on.warnings if each not in general])
        shown.append(plan)
    asks = [plan for plan in shown if plan.kind != "quota-change"]
    if len(asks) > 1 or not shown:
        show_summary(terminal, asks)
    terminal.warn(general)
