"""Runs the controller as a process.

Whatever ends it, and whatever the loop is doing, the veto is lifted first.
"""

import os
import signal
from concurrent.futures import ThreadPoolExecutor, wait
from importlib.util import find_spec
from threading import Event as Flag

from reprieve.client.apiserver import ApiServer
from reprieve.controller.journal import say
from reprieve.controller.loop import Acting, Shadowing
from reprieve.controller.machinery import Machinery
from reprieve.controller.settings import ControlOptions
from reprieve_models import InputError

_FINISH_S = 0.5
"""How long the loop may go on writing a plan after a signal to stop, before the veto is lifted."""
_LAST_WORDS_S = 5.0
"""How long the loop may then take to write its last records, before the process ends without it."""


def control(server: ApiServer, settings: ControlOptions, host: str, port: int | None) -> None:
    if port is not None and not find_spec("prometheus_client"):
        raise InputError('--port needs the extra `control`: pip install ".[control]"')
    stop = Flag()
    controller = (Acting if settings.mode == "act" else Shadowing)(
        server, settings, Machinery.of(server, stop)
    )
    if port is not None:
        from reprieve.controller.metrics import serve

        say(f"serving on {serve(controller, host, port)}")
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    loop = ThreadPoolExecutor(1, "loop").submit(controller.run)
    while not signals and not loop.done():
        wait([loop], 0.05)
    stop.set()
    wait([loop], _FINISH_S)
    controller.abandon()
    wait([loop], _LAST_WORDS_S)
    say(controller.journal.summary())
    say(settings.assumed_costs)
    if not loop.done():
        say("the loop is stuck, and was not waited for")
        os._exit(0)
    loop.result()
