"""A kubeconfig means to us what it means to kubectl."""

import json
import os
import sys
from base64 import b64encode

import pytest
import yaml

from reprieve import InputError
from reprieve.client import kubeconfig as kubeconfigs
from reprieve.client.apiserver import ApiServer
from reprieve.client.transport import _proxy_in_environment, _url_of
from tests.client.small_server import Answer, SmallServer, kubeconfig
from tests.control_plane import ADMIN
from tests.programs import certificate

V1 = "client.authentication.k8s.io/v1"
SERVICE = "reprieve.reprieve.svc"
"""The one name, beside 127.0.0.1, in the tests' certificates."""
PLUG_IN = """
import json, os, pathlib, sys
log = pathlib.Path(sys.argv[1])
with log.open("a") as file:
    print(os.environ["KUBERNETES_EXEC_INFO"], file=file)
answers = json.loads(os.environ["ANSWERS"])
status = answers[min(len(log.read_text().splitlines()), len(answers)) - 1]
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "status": status}))
"""
PAST, FUTURE = ({"expirationTimestamp": f"{year}-01-01T00:00:00Z"} for year in (2001, 2201))


def who(client):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return client.send("POST", path, {}, seconds=60)["status"]["userInfo"]


def plug_in(log, *answers, **more):
    variables = [{"name": "ANSWERS", "value": json.dumps(answers)}]
    command = {"command": sys.executable, "args": ["-S", "-c", PLUG_IN, str(log)]}
    return {"apiVersion": V1, **command, "env": variables, **more}


def requests_in(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


def test_a_list_of_files_is_merged(plane, tmp_path, monkeypatch):
    """Each part is in a file of its own, the first definition wins, and paths start at their own file."""
    whole = yaml.safe_load(plane.kubeconfig().read_text())
    (tmp_path / "token").write_text(f"{ADMIN}\n")
    parts = {
        tmp_path / "empty": None,
        tmp_path / "current": {"current-context": "test", "clusters": None, "users": None},
        plane.folder / "clusters": {"clusters": whole["clusters"], "current-context": "other"},
        tmp_path / "users": {"users": [{"name": "test", "user": {"tokenFile": "token"}}]},
        tmp_path / "late": {
            "contexts": whole["contexts"],
            "users": [{"name": "test", "user": {"token": "no"}}],
        },
    }
    for file, fields in parts.items():
        file.write_text(yaml.safe_dump(fields) if fields else "")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "absent", "", *parts])))
    assert who(ApiServer(None, "test"))["username"] == "admin"
    assert who(ApiServer(None, None, current=True))["username"] == "admin"
    with pytest.raises(InputError, match="name the cluster"):
        ApiServer(None, None)


def test_impersonation_reaches_the_server(plane):
    acting = {
        "as": "zoë",
        "as-uid": "u-1",
        "as-groups": ["a", "b"],
        "as-user-extra": {"x.io/team": ["1", "2"]},
    }
    file = str(plane.kubeconfig(token=ADMIN, **acting))
    expected = {
        "uid": "u-1",
        "groups": ["a", "b", "system:authenticated"],
        "extra": {"x.io/team": ["1", "2"]},
    }
    assert who(ApiServer(file, None)) == {"username": "zoë", **expected}
    assert who(ApiServer(file, None, as_user="bob"))["username"] == "bob"
    with pytest.raises(InputError, match="name a user too"):
        ApiServer(str(plane.kubeconfig()), None, as_groups=["a"])


@pytest.mark.parametrize("is_proxied", [False, True])
def test_the_certificate_is_checked_against_tls_server_name(plane, stack, tmp_path, is_proxied):
    proxy = stack.enter_context(SmallServer())
    cluster = {"server": f"https://localhost:{plane.port}", "certificate-authority": str(plane.cert)}
    cluster |= {"proxy-url": proxy.url.replace("//", "//me:secret@")} if is_proxied else {}

    def user(**more):
        return who(ApiServer(kubeconfig(tmp_path / "config", cluster | more, {"token": ADMIN}), None))

    assert user(**{"tls-server-name": SERVICE})["username"] == "admin"
    for wrong in ({}, {"tls-server-name": "other"}):
        with pytest.raises(InputError, match="Hostname mismatch") as caught:
            user(**wrong)
        assert "secret" not in str(caught.value)
    tunnels = [(each.path, each.headers["Proxy-Authorization"]) for each in proxy.seen]
    assert tunnels == [(f"localhost:{plane.port}", "Basic bWU6c2VjcmV0")] * 3 * is_proxied


def test_a_proxy_may_speak_socks(stack, tmp_path):
    proxy, server = (stack.enter_context(SmallServer()) for _ in range(2))
    target = f"localhost:{server.server_port}"
    cluster = {"server": f"http://{target}", "proxy-url": proxy.url.replace("http", "socks5")}
    ApiServer(kubeconfig(tmp_path / "config", cluster), None).get("/api")
    assert [each.path for each in (*proxy.seen, *server.seen)] == [target, "/api"]


@pytest.mark.parametrize(
    ("host", "is_proxied"),
    [
        ("10.1.2.3", False),
        ("11.1.2.3", True),
        ("a.corp.test", False),
        ("acorp.test", True),
        ("127.0.0.1", False),
    ],
)
def test_the_environment_names_a_proxy_as_for_go(monkeypatch, host, is_proxied):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", "10.0.0.0/8, corp.test")
    url = _url_of(kubeconfigs.Server(server=f"{host}:6443"))
    assert _proxy_in_environment(url) == "http://proxy.test:3128" * is_proxied


def test_a_client_certificate_may_be_a_file_or_data(plane):
    cert, key = plane.signed("carol", "team")
    files = {"client-certificate": cert.name, "client-key": key.name}
    data = {
        f"{name}-data": b64encode((plane.folder / file).read_bytes()).decode() for name, file in files.items()
    }
    for user in (files, data):
        assert who(ApiServer(str(plane.kubeconfig(**user)), None))["username"] == "carol"


def test_a_plug_in_is_told_about_the_cluster_and_asked_once(plane, tmp_path):
    issuer = plug_in(log := tmp_path / "log", {"token": ADMIN} | FUTURE, provideClusterInfo=True)
    client = ApiServer(str(plane.kubeconfig(exec=issuer)), None)
    assert [who(client)["username"] for _ in range(3)] == ["admin"] * 3
    cluster = {
        "server": client.address,
        "certificate-authority-data": b64encode(plane.cert.read_bytes()).decode(),
    }
    spec = {"interactive": False, "cluster": cluster}
    assert requests_in(log) == [{"apiVersion": V1, "kind": "ExecCredential", "spec": spec}]


def test_a_certificate_that_expires_is_replaced_on_new_connections(plane, tmp_path):
    def issued(name):
        cert, key = plane.signed(name, "team")
        return {"clientCertificateData": cert.read_text(), "clientKeyData": key.read_text()}

    issuer = plug_in(log := tmp_path / "log", issued("first") | PAST, issued("second") | FUTURE)
    client = ApiServer(str(plane.kubeconfig(exec=issuer)), None)
    assert [who(client)["username"] for _ in range(3)] == ["first", "second", "second"]
    assert [each["spec"] for each in requests_in(log)] == [{"interactive": False}] * 2


def test_a_token_that_is_refused_is_replaced(plane, tmp_path):
    issuer = plug_in(tmp_path / "log", {"token": "revoked"}, {"token": ADMIN})
    assert ApiServer(str(plane.kubeconfig(exec=issuer)), None).get("/api")["versions"] == ["v1"]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"args": ["-c", "print('secret')"]}, "gave no token: it printed no valid ExecCredential$"),
        ({"args": ["-c", "exit(3)"]}, "ended with status 3"),
        (
            {"command": "./absent", "installHint": "Get it\nhere."},
            "/absent cannot be run: No such.* Get it here",
        ),
        ({"interactiveMode": "Always"}, "needs a terminal"),
        ({"apiVersion": f"{V1}beta1"}, "not in client.authentication.k8s.io/v1beta1"),
    ],
)
def test_a_plug_in_that_fails_is_named(stack, tmp_path, more, words):
    server = stack.enter_context(SmallServer())
    user = {"exec": plug_in(tmp_path / "log", {"token": "t"}) | more}
    with pytest.raises(InputError, match=words):
        ApiServer(kubeconfig(tmp_path / "config", server.url, user), None).get("/")
    assert server.seen == []


def test_a_pod_follows_its_rotating_token(stack, tmp_path, monkeypatch):
    pair = certificate(tmp_path, "ca")
    server = stack.enter_context(SmallServer(lambda each: Answer(body={**each.headers}), pair))
    monkeypatch.setattr(kubeconfigs, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
    (tmp_path / "namespace").write_text("reprieve")
    client = ApiServer(None, None, in_cluster=True)
    for token in ("old", "new"):
        (tmp_path / "token").write_text(token)
        assert client.get("/")["Authorization"] == f"Bearer {token}"
    (tmp_path / "token").unlink()
    assert (client.get("/")["Authorization"], client.namespace) == ("Bearer new", "reprieve")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_kubeconfig_may_be_saved_as_on_windows(tmp_path, encoding):
    text = f"# mine\n---\n---\n{one_context('{server: 127.0.0.1, proxy-url: null, new: 1}')}\n---\n"
    (tmp_path / "config").write_text(text, encoding, newline="\r\n")
    assert ApiServer(str(tmp_path / "config"), None).address == "https://127.0.0.1"


def one_context(cluster, user="{}"):
    named = f"clusters: [{{name: a, cluster: {cluster}}}], users: [{{name: a, user: {user}}}]"
    return f"{{{named}, contexts: [{{name: a, context: {{cluster: a, user: a}}}}], current-context: a}}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "No such file"),
        ("", "expected a kubeconfig"),
        ("users: [{token: secret", "not valid YAML$"),
        ("{clusters: [], contexts: [{name: a, context: {cluster: b}}]}", "no context is current"),
        ("{clusters: [], contexts: [{name: a, context: {cluster: b}}], current-context: a}", "names 'b'"),
        (one_context("{}"), "cluster 'a' has no server"),
        (one_context("{server: 'ftp://127.0.0.1'}"), "must be an address"),
        (one_context("{server: 127.0.0.1, proxy-url: 'ftp://me:secret@127.0.0.1'}"), "proxy's address"),
        (one_context("{server: 127.0.0.1, certificate-authority-data: eA==}"), "no certificate in PEM form"),
        (one_context("{server: 127.0.0.1}", "{exec: secret}"), "user 'a': exec: "),
    ],
)
def test_a_bad_kubeconfig_is_named_and_never_quoted(tmp_path, text, words):
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match=f"^kubeconfig .*config: .*{words}") as caught:
        ApiServer(str(tmp_path / "config"), None)
    assert "secret" not in str(caught.value)
