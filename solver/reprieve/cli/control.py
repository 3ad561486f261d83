"""`reprieve control`."""

from typing import Annotated, Any

import typer

from reprieve.cli.arguments import (
    AllowedVersions,
    Checkpoint,
    InCluster,
    Protections,
    Restart,
    Weights,
    option,
    parse_weights,
)
from reprieve.cli.patience import with_patience
from reprieve.client.apiserver import ApiServer
from reprieve.contract.options import Options, parse_rescue
from reprieve.contract.protections import parse_protections
from reprieve.controller.installing import manifests
from reprieve.controller.running import control
from reprieve.controller.settings import LONGEST_SEARCH_S, ControlOptions
from reprieve.kueue.judging.options import DEFAULT_OBJECTIVE, Scope
from reprieve.kueue.versions.release import stated
from reprieve.measures.assumptions import checkpoint_seconds, span_seconds
from reprieve.measures.objectives import parse_objective
from reprieve.patience import Patience
from reprieve.placement.matching import parse_selector
from reprieve.policies import POLICIES
from reprieve.reading.files import read_paths
from reprieve.reading.manifests import entries
from reprieve_models import InputError
from reprieve_models.control import Mode


@with_patience
def run(
    mode: Annotated[
        Mode | None,
        typer.Option(help="shadow only records what we would do; act evicts. [default: shadow]"),
    ] = None,
    kubeconfig: Annotated[str | None, option("FILE", "The cluster to follow.")] = None,
    context: Annotated[str | None, option("NAME", "The kubeconfig's context.")] = None,
    in_cluster: InCluster = False,
    print_manifests: Annotated[
        bool,
        typer.Option(
            "--print-manifests",
            help="Print what acting needs, for `kubectl apply -f -`. With --mode shadow, only what reads.",
        ),
    ] = False,
    namespace: Annotated[
        str, option("NAME", "Of the printed ServiceAccount.", "--namespace", "-n")
    ] = "reprieve",
    cohorts: Annotated[
        list[str] | None, option("NAME", "Cover only the queues under this cohort. Repeatable.", "--cohort")
    ] = None,
    selector: Annotated[
        str | None, option("LABELS", "Cover only the ClusterQueues with these labels.", "--selector", "-l")
    ] = None,
    objective: Annotated[
        str | None,
        option("NAME", f"A preset, or measures, as for solve. [default: a policy's, or {DEFAULT_OBJECTIVE}]"),
    ] = None,
    policy: Annotated[str, option("NAME", "optimal, largest-first, or a plug-in.")] = "optimal",
    protections: Protections = None,
    rescue: Annotated[
        str | None,
        option(
            "HOW", "Start what Kueue finds no way to: never, evict, or move. [default: a policy's, or never]"
        ),
    ] = None,
    weights: Weights = None,
    checkpoint: Checkpoint = "none",
    restart: Restart = "0s",
    time_limit: Annotated[
        float, option("SECONDS", "For each search.", min=0, max=LONGEST_SEARCH_S)
    ] = ControlOptions.time_limit,
    max_evictions_per_minute: Annotated[
        int, option("N", "Beyond this many of ours, Kueue decides.", min=0)
    ] = ControlOptions.evictions_per_minute,
    max_drain: Annotated[
        float, option("SECONDS", "If a victim drains for longer, others are evicted in its place.", min=0)
    ] = ControlOptions.longest_drain_s,
    configuration: Annotated[
        str | None, option("FILE", "Kueue's Configuration, in place of the one in its ConfigMap.")
    ] = None,
    kueue_version: Annotated[str | None, option("VERSION", "In place of what the Deployment shows.")] = None,
    allow_kueue_version: AllowedVersions = None,
    feature_gates: Annotated[str | None, option("GATE=BOOL,...", "Over what the cluster shows.")] = None,
    port: Annotated[
        int | None,
        option(
            "N", "Serve /metrics, /healthz and /readyz. 0 takes a free one. [default: none]", min=0, max=65535
        ),
    ] = None,
    host: Annotated[str, option("ADDRESS", "Where to listen.")] = "127.0.0.1",
    patience: Patience | None = None,
) -> None:
    """Follow a live Kueue, and choose the victims of its preemptions, or record what that would save.

    Each decision is a line of JSON on standard output. When in doubt, Kueue decides.
    """
    if print_manifests:
        typer.echo(manifests(mode or "act", namespace), nl=False)
        return
    settings = ControlOptions(
        mode=mode or "shadow",
        scope=_scope(cohorts or [], selector),
        policy=POLICIES.get(policy),
        objective=objective,
        protections=parse_protections(protections or ()),
        weights=parse_weights(weights),
        time_limit=time_limit,
        evictions_per_minute=max_evictions_per_minute,
        longest_drain_s=max_drain,
        checkpoint_s=checkpoint_seconds(checkpoint, "--checkpoint"),
        restart_s=span_seconds(restart, "--restart"),
        patience=patience,
        rescue=parse_rescue(rescue),
        given=[
            *_configuration(configuration),
            *stated(kueue_version, feature_gates, allow_kueue_version or ()),
        ],
    )
    Options(
        parse_objective(DEFAULT_OBJECTIVE if objective is None else objective),
        weights=settings.weights,
        time_limit=time_limit,
    )
    control(ApiServer(kubeconfig, context, in_cluster), settings, host, port)


def _scope(cohorts: list[str], selector: str | None) -> Scope:
    try:
        return Scope(frozenset(cohorts), () if selector is None else parse_selector(selector))
    except ValueError as error:
        raise InputError(f"{error}", field="--selector") from None


def _configuration(path: str | None) -> list[dict[str, Any]]:
    if path is None:
        return []
    found = [each.manifest() for each in entries(read_paths([path])) if each.kind == "Configuration"]
    if not found:
        raise InputError("there is no Configuration of Kueue in it", file=path)
    return found
