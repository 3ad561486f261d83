"""This module runs the service until a signal. It alone handles signals and sets up the log."""

import logging
import signal
import socket
import ssl
from contextlib import ExitStack, closing
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from prometheus_client import CollectorRegistry, ProcessCollector

from reprieve.client.apiserver import ApiServer
from reprieve.reading.files import blamed_on
from reprieve.service.app import create_app
from reprieve.service.connections import with_header_deadline
from reprieve.service.extender.answers import Extender
from reprieve.service.extender.watcher import Watcher
from reprieve.service.limits import Limits
from reprieve.service.workers import WorkerPool
from reprieve_models import InputError
from reprieve_models.errors import located

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Access:
    """This says where the server listens, and which token and certificates it uses."""

    host: str
    port: int
    token_file: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None

    def __post_init__(self) -> None:
        if (self.cert is None) != (self.key is None) or (self.client_ca and not self.cert):
            raise InputError("TLS needs both --tls-cert and --tls-key")

    def token(self) -> str | None:
        if self.token_file is None:
            return None
        with located(field="--token-file"), blamed_on(str(self.token_file)):
            words = self.token_file.read_text(encoding="utf-8-sig").split()
            if len(words) != 1 or not (words[0].isascii() and words[0].isprintable()):
                raise InputError("expected one word of ASCII, and nothing else")
        return words[0]


@dataclass(frozen=True)
class ExtenderSettings:
    """These are the extender's settings: its cluster, whether it chooses victims, and its time per call."""

    server: ApiServer
    active: bool
    time_limit: float


def serve(access: Access, limits: Limits, settings: ExtenderSettings | None = None) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("reprieve").setLevel(logging.INFO)
    token, registry, extender = access.token(), CollectorRegistry(), None
    ProcessCollector(registry=registry)
    with ExitStack() as stack:
        listener = stack.enter_context(_listener(access))
        if settings:
            watcher = Watcher(settings.server)
            watcher.start()
            stack.callback(watcher.stop)
            extender = Extender(
                watcher, active=settings.active, time_limit=settings.time_limit, registry=registry
            )
        pool = stack.enter_context(closing(WorkerPool(limits)))
        app = create_app(pool, limits, token, extender, registry)
        server = uvicorn.Server(_config(app, access, limits))
        # uvicorn raises a signal again once it has drained. With its own handler there, that is no error.
        signal.signal(signal.SIGTERM, server.handle_exit)
        signal.signal(signal.SIGINT, server.handle_exit)
        _announce(listener, access, settings)
        server.run([listener])


def _listener(access: Access) -> socket.socket:
    with blamed_on(f"cannot listen on {access.host}, port {access.port}"):
        family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
        listener = socket.create_server((access.host, access.port), family=family)
    # Connections inherit this. Without it, each reply waits 40 ms between its head and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _config(app: FastAPI, access: Access, limits: Limits) -> uvicorn.Config:
    config = uvicorn.Config(
        app,
        http=with_header_deadline(limits.header_s),
        proxy_headers=False,
        log_config=None,
        access_log=False,
        ws="none",
        lifespan="off",
        ssl_certfile=access.cert,
        ssl_keyfile=access.key,
        ssl_ca_certs=str(access.client_ca) if access.client_ca else None,
        ssl_cert_reqs=ssl.CERT_REQUIRED if access.client_ca else ssl.CERT_NONE,
    )
    files = ", ".join(str(each) for each in (access.cert, access.key, access.client_ca) if each)
    with blamed_on(f"TLS needs certificates and their key as PEM files; {files}"):
        config.load()
    return config


def _announce(listener: socket.socket, access: Access, settings: ExtenderSettings | None) -> None:
    host, port = listener.getsockname()[:2]
    if not ip_address(host).is_loopback and not (access.token_file or access.client_ca):
        _log.warning("anyone who can reach this port may use it; consider --token-file")
    if settings:
        mode = "active: it chooses victims" if settings.active else "in shadow mode: it changes nothing"
        _log.info("the extender for %s is %s", settings.server.address, mode)
    address = f"[{host}]" if ":" in host else host
    _log.info("serving on %s://%s:%d", "https" if access.cert else "http", address, port)
