"""Where `solve`, `explain` and `tree` get their cluster: from files, or from an API server."""

from typing import Annotated

import typer

from reprieve.cli.arguments import parse_time
from reprieve.cluster import Cluster, load, load_live
from reprieve_models import InputError

FilesOrLive = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE...", help="YAML or JSON files, gzipped or not; folders; - for standard input."
    ),
]
Kubeconfig = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Read this live cluster. It only reads. Needs the extra `cluster`."),
]
Context = Annotated[
    str | None, typer.Option(metavar="NAME", help="Read the live cluster of this kubeconfig context.")
]


def open_cluster(
    files: list[str] | None, now: str | None, kubeconfig: str | None, context: str | None
) -> Cluster:
    moment = parse_time("--now", now)
    if kubeconfig is not None or context is not None:
        return load_live(kubeconfig, context, *files or (), now=moment)
    if not files:
        raise InputError("give files to read, or --kubeconfig or --context for a live cluster")
    return load(*files, now=moment)
