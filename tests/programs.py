"""Programs that the tests start on 127.0.0.1, and end again."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx2
from prometheus_client.parser import text_string_to_metric_families

REPRIEVE = [sys.executable, "-m", "reprieve.cli"]


def environment(folder):
    """Leave a program no way to the user's own cluster, and no proxy."""
    kept = {k: v for k, v in os.environ.items() if not re.search("^KUBE|_PROXY$", k, re.IGNORECASE)}
    return kept | {"KUBECONFIG": str(folder / "no-kubeconfig")}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(found, seconds=90, context=str):
    """Return the first true result. A failure shows what `context` returns."""
    deadline = time.monotonic() + seconds
    while not (result := found()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s\n{context()}"
        time.sleep(0.05)
    return result


def certificate(folder, name):
    """Return a self-signed certificate for 127.0.0.1, and its key."""
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name}".split()
    names = "subjectAltName=IP:127.0.0.1,DNS:reprieve.reprieve.svc"
    subprocess.run(
        [*command, "-addext", names, "-out", cert, "-keyout", key], check=True, capture_output=True
    )
    return cert, key


def reprieve(folder, *arguments, **variables):
    command = [*REPRIEVE, *map(str, arguments)]
    return subprocess.run(command, env=environment(folder) | variables, capture_output=True, text=True)


class Program:
    def __init__(self, folder, name, *command, **variables):
        self._log = folder / f"{name}-{time.monotonic_ns()}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, env=environment(folder) | variables
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def until(self, found):
        def while_alive():
            assert self.process.poll() is None, self.log[-3000:]
            return found()

        return until(while_alive, context=lambda: self.log[-3000:])

    def said(self, pattern):
        return self.until(lambda: re.search(pattern, self.log))

    def stop(self):
        self.process.terminate()
        return self.process.wait(90)

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def serving(folder, *flags, verify=True, headers=None, **variables):
    """Yield `reprieve serve`, with its `url` and a `client`."""
    with Program(
        folder, "serve", *REPRIEVE, "serve", "--port=0", "--workers=1", *flags, **variables
    ) as server:
        server.url = server.said(r"serving on (\S+)\n")[1]
        options = {"verify": verify, "headers": headers, "timeout": 90, "trust_env": False}
        with httpx2.Client(base_url=server.url, **options) as server.client:
            yield server


def metric(server, name, **labels):
    """Sum the samples that have these labels."""
    families = text_string_to_metric_families(server.client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(each.value for each in samples if labels.items() <= each.labels.items())
