"""`reprieve`, with the misfortunes that SABOTAGE names, and plug-ins that misbehave."""

import json
import math
import os
import signal
import time
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from itertools import count

import time_machine

from reprieve.cli import main
from reprieve.client.apiserver import ApiError, ApiServer
from reprieve.controller import back_offs, doubts
from reprieve.controller.signals import ASKED
from reprieve.policies import POLICIES


class Raises:
    name = "raises"

    def propose(self, situation):
        raise RuntimeError("out of order")


class Hangs:
    name = "hangs"

    def propose(self, situation):
        time.sleep(3600)


def _meddle(sabotage):
    """Each value is the number of the eviction, from 1, that it happens at, or of the write of any kind."""
    send, written, writes = ApiServer.send, 0, count(1)

    def sabotaged(server, method, path, body, **options):
        nonlocal written
        query = options.get("query") or {}
        is_eviction = query == {"fieldManager": "reprieve"} and ASKED not in str(body)
        is_forbidden = written + is_eviction >= sabotage.get("forbidden_from", math.inf)
        if query.get("fieldManager") == "reprieve" and is_forbidden:
            written += is_eviction
            raise ApiError("HTTP 403: forbidden", 403)
        if not is_eviction:
            answer = send(server, method, path, body, **options)
            if query.keys() == {"fieldManager", "force"} and next(writes) == sabotage.get("kill_after_write"):
                os.kill(os.getpid(), signal.SIGKILL)
            return answer
        written += 1
        if written == sabotage.get("kill_before"):
            os.kill(os.getpid(), signal.SIGKILL)
        if written == sabotage.get("hang_before"):
            print("hanging", flush=True)
            time.sleep(3600)
        if written == sabotage.get("freeze_before"):
            print("frozen", flush=True)
            os.kill(os.getpid(), signal.SIGSTOP)
            time.sleep(0.2)
        if written in sabotage.get("conflicts", ()):
            change = {"status": {"accumulatedPastExecutionTimeSeconds": written}}
            send(server, method, path, change, content_type=options["content_type"])
        answer = send(server, method, path, body, **options)
        if written == sabotage.get("kill_after"):
            os.kill(os.getpid(), signal.SIGKILL)
        if written == sabotage.get("linger_after"):
            print("lingering", flush=True)
            time.sleep(3)
        return answer

    ApiServer.send = sabotaged


if __name__ == "__main__":
    wanted = json.loads(os.environ["SABOTAGE"])
    _meddle(wanted)
    POLICIES.built_in.update({each.name: each for each in (Raises, Hangs)})
    if term := wanted.get("term_s"):
        back_offs._TERM, back_offs._RENEWAL = timedelta(seconds=term), timedelta(seconds=term * 0.75)
    if wanted.get("blind"):
        doubts.unreadable_near = lambda *_: "something cannot be read"
    skew = timedelta(seconds=wanted.get("skew_s", 0))
    with time_machine.travel(datetime.now(UTC) + skew) if skew else nullcontext():
        main()
