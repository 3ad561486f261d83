"""A local server that answers from a script, for what a real API server cannot be made to do."""

import json
import socket
import ssl
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple

import yaml

LISTED = {"metadata": {"resourceVersion": "7"}, "items": []}


class Answer(NamedTuple):
    code: int = 200
    body: dict = LISTED
    headers: tuple = ()


class Seen(NamedTuple):
    method: str
    path: str
    headers: object
    at: float


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        if self.rfile.peek(1)[:1] != b"\x05":
            return super().handle()
        # Be a SOCKS5 proxy, for a client that names its host and has no password.
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\x05\x00")
        host, port = self.rfile.read(self.rfile.read(5)[4]).decode(), int.from_bytes(self.rfile.read(2))
        self.server.seen.append(Seen("SOCKS", f"{host}:{port}", {}, time.monotonic()))
        return self._tunnel(port, b"\x05\x00\x00\x01" + bytes(6))

    def do_GET(self):
        request = self._noted()
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        code, body, headers = self.server.script(request)
        self.send_response(code)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() + b"\n")

    do_PATCH = do_GET

    def do_CONNECT(self):
        self._tunnel(int(self._noted().path.rpartition(":")[2]), b"HTTP/1.1 200 OK\r\n\r\n")

    def _tunnel(self, port, greeting):
        """Whatever host is asked for, a proxy's tunnel leads to its port on this machine."""
        with socket.create_connection(("127.0.0.1", port)) as far:
            self.wfile.write(greeting)
            Thread(target=_relay, args=(far, self.connection), daemon=True).start()
            _relay(self.connection, far)

    def _noted(self):
        self.server.seen.append(request := Seen(self.command, self.path, self.headers, time.monotonic()))
        return request

    def log_message(self, *_):
        pass


def _relay(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class SmallServer(ThreadingHTTPServer):
    def __init__(self, script=lambda _: Answer(), tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.seen = script, []
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def in_turn(*answers):
    """The last answer repeats."""
    left = list(answers)
    return lambda _: left.pop(0) if left[1:] else left[0]


def kubeconfig(file, cluster, user=None, name="test", **context):
    config = {
        "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": cluster} if isinstance(cluster, str) else cluster}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}}],
        "users": [{"name": name, "user": user}],
    }
    file.write_text(yaml.safe_dump(config))
    return str(file)
