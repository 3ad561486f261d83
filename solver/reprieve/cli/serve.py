"""The command `reprieve serve`, which runs the HTTP service and kube-scheduler's extender."""

from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from reprieve.cli.arguments import InCluster, option
from reprieve.cli.inputs import Context, Kubeconfig
from reprieve.client.apiserver import ApiServer
from reprieve.common.fanout import usable_cores
from reprieve.service.limits import Limits
from reprieve_models import InputError

_MOST_WORKERS = 4
"""The most solver processes by default. In a container, the cores that we see are the whole node's."""


class ExtenderMode(StrEnum):
    """A value of `--extender`: whether the extender only counts, or also chooses the victims."""

    SHADOW = "shadow"
    ACTIVE = "active"


def _positive(value: float) -> float:
    if not 0 < value < 1e6:
        raise typer.BadParameter("expected a number above 0 and below a million")
    return value


def _amount(unit: str, meaning: str) -> Any:
    return option(unit, meaning, callback=_positive)


def run(
    host: Annotated[str, option("ADDRESS", "Where to listen.")] = "127.0.0.1",
    port: Annotated[int, option("N", "The port. 0 takes a free one.", min=0, max=65535)] = 8080,
    token_file: Annotated[
        Path | None, option("FILE", "Ask for this bearer token, except on /healthz.")
    ] = None,
    tls_cert: Annotated[Path | None, option("FILE", "Serve HTTPS with this certificate chain.")] = None,
    tls_key: Annotated[Path | None, option("FILE", "The certificate's key.")] = None,
    tls_client_ca: Annotated[
        Path | None, option("FILE", "Ask clients for a certificate that this CA signed.")
    ] = None,
    workers: Annotated[
        int | None, option("N", f"Solver processes. [default: cores, up to {_MOST_WORKERS}]", min=1)
    ] = None,
    max_queue: Annotated[int, option("N", "Requests that may wait.", min=0)] = Limits.queue,
    max_body: Annotated[float, _amount("MIB", "The largest request.")] = Limits.body_mib,
    max_time: Annotated[float, _amount("SECONDS", "The largest time_limit of a request.")] = Limits.seconds,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    in_cluster: InCluster = False,
    extender: Annotated[
        ExtenderMode | None,
        typer.Option(help="With a cluster: whether the extender only counts, or steers. [default: shadow]"),
    ] = None,
    extender_time_limit: Annotated[float, _amount("SECONDS", "The time for each extender call.")] = 1.0,
) -> None:
    """Run an HTTP service that plans evictions and checks plans for other programs.

    Given a cluster, it is also a preemption extender for kube-scheduler.
    """
    if not all(map(find_spec, ("fastapi", "prometheus_client", "uvicorn"))):
        raise InputError('serve needs the extra `server`: pip install ".[server]"')
    from reprieve.service.server import Access, ExtenderSettings, serve

    access = Access(host, port, token_file, tls_cert, tls_key, tls_client_ca)
    limits = Limits(workers or min(usable_cores(), _MOST_WORKERS), max_queue, max_body, max_time)
    steering = None
    if extender or in_cluster or kubeconfig is not None or context is not None:
        server = ApiServer(kubeconfig, context, in_cluster)
        steering = ExtenderSettings(server, extender is ExtenderMode.ACTIVE, extender_time_limit)
    serve(access, limits, steering)
