"""Gets and renews what proves who we are: tokens, client certificates, and exec plug-ins' answers."""

import json
import os
import subprocess
import sys
from base64 import b64encode
from dataclasses import dataclass
from datetime import UTC, datetime
from threading import Lock
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import AwareDatetime, TypeAdapter, ValidationError

from reprieve.client.kubeconfig import PlugIn, ResolvedContext, Server, User, contents
from reprieve_models import InputError
from reprieve_models.record import at, record

_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


@dataclass(frozen=True, repr=False)
class Credential:
    """What one request shows to prove who sent it: an Authorization header, a client certificate, or both."""

    authorization: str = ""
    certificate: bytes = b""
    key: bytes = b""
    expires: datetime | None = None

    def __post_init__(self) -> None:
        if not (self.authorization.isascii() and self.authorization.isprintable()):
            raise InputError("the token holds characters that no token has")
        if bool(self.certificate) != bool(self.key):
            raise InputError("a client certificate and its key must come together")


class Credentials:
    """The source of the current `Credential` for one user of a kubeconfig.

    Files are read for each request, since they rotate. A plug-in's answer serves until it expires.
    """

    def __init__(self, target: ResolvedContext) -> None:
        self._target, self._lock = target, Lock()
        self._last: Credential | None = None
        self._is_issued = False

    def current(self) -> Credential:
        with self._lock:
            last, user = self._last, self._target.user
            if last and self._is_issued and not (last.expires and last.expires <= datetime.now(UTC)):
                return last
            try:
                found = _stated(user)
            except InputError:
                if last is None:
                    raise
                return last  # A file is in the midst of being replaced.
            if user.exec and found == Credential():
                found, self._is_issued = _issued(user.exec, self._target.server), True
            self._last = found
            return found

    def refused(self, credential: Credential) -> None:
        """The server did not accept this one, so a plug-in is asked again."""
        with self._lock:
            if credential is self._last:
                self._is_issued = False


def impersonation(user: User) -> list[tuple[bytes, bytes]]:
    """Return the headers that make the server treat us as somebody else."""
    headers = [
        *([("User", user.as_user)] if user.as_user else []),
        *([("Uid", user.as_uid)] if user.as_uid else []),
        *(("Group", each) for each in user.as_groups),
        *((f"Extra-{quote(key, '')}", each) for key, values in user.as_user_extra.items() for each in values),
    ]
    if headers and not user.as_user:
        raise InputError("to act as a group, a UID or with extras, name a user too (`as`, or --as)")
    return [(f"Impersonate-{name}".encode(), value.encode()) for name, value in headers]


def _stated(user: User) -> Credential:
    token = contents(b"", user.token_file).decode(errors="replace").strip() or user.token.strip()
    if (provider := user.auth_provider) and not (token or user.exec):
        token = provider.config.get("id-token", "") if provider.name == "oidc" else ""
        if not token:
            raise InputError(f"the auth-provider {provider.name} has no token here; use an exec plug-in")
    basic = user.username and "Basic " + b64encode(f"{user.username}:{user.password}".encode()).decode()
    return Credential(
        f"Bearer {token}" if token else basic,
        contents(user.client_certificate_data, user.client_certificate),
        contents(user.client_key_data, user.client_key),
    )


@record
class _ExecCredential:
    """What an exec plug-in prints."""

    api_version: str = ""
    token: Annotated[str | None, at("status.token")] = None
    certificate: Annotated[str | None, at("status.clientCertificateData")] = None
    key: Annotated[str | None, at("status.clientKeyData")] = None
    expires: Annotated[AwareDatetime | None, at("status.expirationTimestamp")] = None


def _issued(plug_in: PlugIn, server: Server) -> Credential:
    name = f"the plug-in {plug_in.command}"
    try:
        answer = TypeAdapter(_ExecCredential).validate_json(_run(plug_in, server, name))
    except ValidationError:
        raise InputError(f"{name} gave no token: it printed no valid ExecCredential") from None
    if answer.api_version not in ("", plug_in.api_version):
        raise InputError(f"{name} answered in {answer.api_version[:60]}, not in {plug_in.api_version}")
    if not (answer.token or answer.certificate):
        raise InputError(f"{name} gave no token and no client certificate")
    certificate, key = ((each or "").encode() for each in (answer.certificate, answer.key))
    return Credential(
        f"Bearer {answer.token.strip()}" if answer.token else "", certificate, key, answer.expires
    )


def _run(plug_in: PlugIn, server: Server, name: str) -> bytes:
    """The plug-in shares our standard error, where it may ask the user to log in."""
    interactive = plug_in.interactive_mode != "Never" and bool(sys.stdin and sys.stdin.isatty())
    if plug_in.interactive_mode == "Always" and not interactive:
        raise InputError(f"{name} needs a terminal (interactiveMode: Always), and standard input is none")
    spec = {"interactive": interactive} | (
        {"cluster": _about(server)} if plug_in.provide_cluster_info else {}
    )
    request = {"apiVersion": plug_in.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {each.name: each.value for each in plug_in.env}
    variables["KUBERNETES_EXEC_INFO"] = json.dumps(request, default=str)
    try:
        done = subprocess.run(
            [plug_in.command, *plug_in.args],
            env=os.environ | variables,
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(
            " ".join([f"{name} cannot be run: {cause}.", *plug_in.install_hint.split()])
        ) from None
    if done.returncode:
        raise InputError(f"{name} gave no token: it ended with status {done.returncode}")
    return done.stdout


def _about(server: Server) -> dict[str, Any]:
    fields = {
        "server": server.server,
        "tls-server-name": server.tls_server_name,
        "insecure-skip-tls-verify": server.insecure_skip_tls_verify,
        "certificate-authority-data": b64encode(server.authority()).decode(),
        "proxy-url": server.proxy_url,
        "disable-compression": server.disable_compression,
        "config": next(
            (each.extension for each in server.extensions if each.name == _CLUSTER_EXTENSION), None
        ),
    }
    return {name: value for name, value in fields.items() if value}
