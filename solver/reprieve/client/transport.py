"""Sends HTTP to an API server, with a kubeconfig's TLS, proxy and identity.

It needs the extra `cluster`.
"""

import ssl
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from ipaddress import ip_address, ip_network
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import getproxies_environment

import httpx2

from reprieve.client.credentials import Credential, Credentials, impersonation
from reprieve.client.kubeconfig import ResolvedContext, Server
from reprieve_models import InputError
from reprieve_models.errors import located

_CONNECT_S = 15
"""The longest wait for a connection to open."""


class Unreachable(Exception):
    """A request to which no answer came, or whose answer broke off."""


class Transport:
    """The HTTP connections to one API server, which add the user's credentials to each request."""

    def __init__(self, target: ResolvedContext) -> None:
        self._target, self._credentials = target, Credentials(target)
        with located(file=target.origin):
            self._url = _url_of(target.server)
            self._headers = [
                (b"User-Agent", f"reprieve/{version('reprieve')}".encode()),
                (b"Accept", b"application/json"),
                *([(b"Accept-Encoding", b"identity")] if target.server.disable_compression else []),
                *impersonation(target.user),
            ]
            self._pool = _Connections(target.server, self._url, Credential())
        self.address = str(self._url.copy_with(userinfo=b"")).rstrip("/")

    def close(self) -> None:
        self._pool.client.close()

    def credential(self) -> Credential:
        with located(file=self._target.origin):
            return self._credentials.current()

    @contextmanager
    def exchange(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        seconds: float,
        body: tuple[str, bytes] | None = None,
    ) -> Iterator[httpx2.Response]:
        """Send one request. `body` is a content type and the content."""
        credential, pool = self.credential(), self._pool
        if pool.certificate != credential.certificate:
            with located(file=self._target.origin):
                pool = self._pool = _Connections(self._target.server, self._url, credential)
        more = {"Authorization": credential.authorization, "Content-Type": body[0] if body else ""}
        try:
            with pool.client.stream(
                method,
                path,
                params=query,
                content=body[1] if body else None,
                headers=[*self._headers, *((k.encode(), v.encode()) for k, v in more.items() if v)],
                timeout=httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_S)),
            ) as response:
                if response.status_code == 401:
                    self._credentials.refused(credential)
                yield response
        except (httpx2.HTTPError, httpx2.InvalidURL, ssl.SSLError) as error:
            raise Unreachable(f"no answer{pool.route}: {str(error) or type(error).__name__}") from error


class _Connections:
    """The connections that show one client certificate. They close once no request holds this object."""

    def __init__(self, server: Server, url: httpx2.URL, credential: Credential) -> None:
        self.certificate = credential.certificate
        address = server.proxy_url or _proxy_in_environment(url)
        try:
            proxy = httpx2.Proxy(address) if address else None
        except (ValueError, httpx2.InvalidURL):
            raise InputError("the proxy's address must start with http://, https:// or socks5://") from None
        self.route = f" through the proxy {proxy.url}" if proxy else ""
        try:
            self.client = httpx2.Client(
                base_url=url, verify=_tls(server, credential), proxy=proxy, trust_env=False
            )
        except ImportError:
            raise InputError('a SOCKS proxy needs one more package: pip install "httpx2[socks]"') from None
        weakref.finalize(self, self.client.close)


class _Tls(ssl.SSLContext):
    """A TLS context that asks for and checks `tls-server-name`, even through a proxy's tunnel."""

    name = ""

    def wrap_socket(self, *given: Any, **named: Any) -> ssl.SSLSocket:
        return super().wrap_socket(*given, **self._renamed(named))

    def wrap_bio(self, *given: Any, **named: Any) -> ssl.SSLObject:
        return super().wrap_bio(*given, **self._renamed(named))

    def _renamed(self, named: dict[str, Any]) -> dict[str, Any]:
        return named | {"server_hostname": self.name} if self.name else named


def _tls(server: Server, credential: Credential) -> ssl.SSLContext:
    context = _Tls(ssl.PROTOCOL_TLS_CLIENT)
    context.name = server.tls_server_name
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if server.insecure_skip_tls_verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority := server.authority():
        try:
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise InputError("the certificate authority holds no certificate in PEM form") from None
    else:
        context.load_default_certs()
    if credential.certificate:
        # OpenSSL reads a key only from a file. The folder is private, and gone at once.
        with TemporaryDirectory() as folder:
            (file := Path(folder, "client.pem")).write_bytes(credential.certificate + b"\n" + credential.key)
            try:
                context.load_cert_chain(file, password="")
            except ssl.SSLError:
                raise InputError(
                    "the client certificate and its key are no matching pair in PEM form"
                ) from None
    return context


def _url_of(server: Server) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(server.server if "://" in server.server else f"https://{server.server}")
        if url.scheme in ("http", "https") and url.host:
            return url
    raise InputError("the cluster's server must be an address such as https://host:6443")


def _proxy_in_environment(url: httpx2.URL) -> str:
    """Return the proxy for this address, as Go's `http.ProxyFromEnvironment` chooses it.

    This machine is never reached through a proxy, and NO_PROXY may hold address ranges.
    """
    proxies = getproxies_environment()
    exempt = ["localhost", "127.0.0.0/8", "::1", *proxies.get("no", "").lower().split(",")]
    address = proxies.get(url.scheme, "")
    if not address or any(_covers(each.strip(), url) for each in exempt):
        return ""
    return address if "://" in address else f"http://{address}"


def _covers(pattern: str, url: httpx2.URL) -> bool:
    with suppress(ValueError):
        return ip_address(url.host) in ip_network(pattern, strict=False)
    name = pattern.removesuffix(f":{url.port or {'http': 80, 'https': 443}[url.scheme]}").removeprefix("*")
    return pattern == "*" or (bool(name) and f".{url.host}".endswith(f".{name.removeprefix('.')}"))
