"""`reprieve` with a drain's pauses cut. STOP_AT="SIGKILL 2" sends that signal after its second write."""

import os
import signal

from reprieve.cli import main
from reprieve.client.apiserver import ApiServer
from reprieve.controller.draining import progress, run


def _stop_at(name, number):
    send, written = ApiServer.send, []

    def counted(server, method, path, body, **options):
        answer = send(server, method, path, body, **options)
        if method == "PATCH" and "dryRun" not in options["query"]:
            written.append(path)
            if len(written) == int(number):
                os.kill(os.getpid(), signal.Signals[name])
        return answer

    ApiServer.send = counted


if __name__ == "__main__":
    run._CORDON_S, progress._SETTLE_S = 0.5, 1.5
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    if stop := os.environ.get("STOP_AT"):
        _stop_at(*stop.split())
    main()
