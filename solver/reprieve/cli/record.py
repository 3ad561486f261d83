"""The command `reprieve record`, which writes a live cluster's history for `reprieve audit`."""

import math
import signal
import time
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from reprieve.cli.arguments import InCluster, option
from reprieve.cli.inputs import AsGroups, AsUser, Context, Kubeconfig
from reprieve.cli.names import PLUGIN
from reprieve.cli.terminal import tell
from reprieve.client.apiserver import ApiServer
from reprieve.common.wording import count
from reprieve.kueue.live.recorder import Recorder


def _days(value: float | None) -> float | None:
    if value is not None and not 0 < value <= 36500:
        raise typer.BadParameter("expected a number above 0, and at most 36500")
    return value


def run(
    invocation: typer.Context,
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER", help="Where to write. A recording that is already there is continued."
        ),
    ],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    in_cluster: InCluster = False,
    as_user: AsUser = None,
    as_groups: AsGroups = None,
    duration: Annotated[
        float | None, option("SECONDS", "Stop after this long. [default: at Ctrl-C or SIGTERM]", min=0)
    ] = None,
    keep_days: Annotated[
        float | None, option("N", "Forget what is older than this. [default: keep all]", callback=_days)
    ] = None,
) -> None:
    """Record what happens in a live Kueue cluster, for `reprieve audit` to read later.

    It only reads the cluster, and runs until it is stopped.
    """
    current = invocation.obj == PLUGIN
    server = ApiServer(kubeconfig, context, in_cluster, current=current, as_user=as_user, as_groups=as_groups)
    recorder = Recorder(server, folder, tell, timedelta(days=keep_days) if keep_days else None)
    end = time.monotonic() + (math.inf if duration is None else duration)

    def stop(number: int, _: object) -> None:
        nonlocal end
        end = 0
        signal.signal(number, signal.SIG_DFL)

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    recorder.run(lambda: time.monotonic() >= end)
    tell(f"recorded {count(recorder.changes, 'change')} in {folder}")
