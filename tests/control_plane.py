"""A real etcd, kube-apiserver and kube-scheduler, with no kubelet and no controllers."""

import os
import socket
import ssl
import subprocess
from contextlib import suppress
from threading import Thread

import httpx2
import pytest
import yaml

from tests import builders as b
from tests.programs import Program, certificate, free_port, until
from tests.shared import ROOT

TOOLS = ROOT / ".tools/bin"
DEPLOY = ROOT / "examples/deploy"
ADMIN = "admin-token"
KUEUE_KINDS = ("Workload", "LocalQueue", "ClusterQueue", "Cohort", "ResourceFlavor", "Topology")


def plural(kind):
    return kind.lower().removesuffix("y") + {"y": "ies", "s": "es"}.get(kind[-1], "s")


def definition(kind):
    """A CRD that takes any fields, and whose status is written with the rest."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "kueue.x-k8s.io",
        "scope": "Namespaced" if kind in ("Workload", "LocalQueue") else "Cluster",
        "names": {"kind": kind, "plural": plural(kind)},
        "versions": [{"name": "v1beta2", "served": True, "storage": True, "schema": schema}],
    }
    name = f"{plural(kind)}.kueue.x-k8s.io"
    return b.manifest("CustomResourceDefinition", name, spec, api="apiextensions.k8s.io/v1")


def deployed(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


class ControlPlane:
    def __init__(self, folder, stack):
        if not (TOOLS / "kube-apiserver").exists():
            if os.environ.get("CI") == "true":
                pytest.fail(f"CI needs {TOOLS}")
            pytest.skip("needs etcd, kube-apiserver and kube-scheduler: make tools")
        self.folder, self._stack, self.port = folder, stack, free_port()
        self.cert, self._key = certificate(folder, "apiserver")
        self._etcd = f"http://127.0.0.1:{free_port()}"
        peers = f"http://127.0.0.1:{free_port()}"
        flags = {
            "data-dir": folder / "etcd",
            "listen-client-urls": self._etcd,
            "advertise-client-urls": self._etcd,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "experimental-watch-progress-notify-interval": "1s",
        }
        self._start("etcd", flags, stack)
        self.client = httpx2.Client(
            base_url=f"https://127.0.0.1:{self.port}",
            verify=ssl.create_default_context(cafile=self.cert),
            headers={"Authorization": f"Bearer {ADMIN}"},
            timeout=60,
            trust_env=False,
        )
        stack.enter_context(self.client)
        self._start_api_server()
        self.create(*map(definition, KUEUE_KINDS), *map(namespace, ("kueue-system", "team")))
        self.create(*deployed("rbac.yaml"))
        until(lambda: all(self.client.get(path_of(b.API, kind)).is_success for kind in KUEUE_KINDS))

    def _start(self, name, flags, stack):
        command = [TOOLS / name, *(f"--{flag}={value}" for flag, value in flags.items())]
        return stack.enter_context(Program(self.folder, name, *command))

    def _start_api_server(self):
        tokens = self.folder / "tokens.csv"
        tokens.write_text(f"{ADMIN},admin,admin,system:masters\n")
        flags = {
            "etcd-servers": self._etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": self.cert,
            "tls-private-key-file": self._key,
            "token-auth-file": tokens,
            "client-ca-file": self.cert,
            "authorization-mode": "RBAC",
            "service-account-key-file": self._key,
            "service-account-signing-key-file": self._key,
            "service-account-issuer": "https://127.0.0.1",
            "service-cluster-ip-range": "10.0.0.0/24",
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition,Priority",
        }
        self._api_server = self._start("kube-apiserver", flags, self._stack)
        # On a busy machine it takes minutes.
        until(lambda: self._api_server.process.poll() is not None or self._is_ready(), 400)
        self._api_server.until(self._is_ready)

    def _is_ready(self):
        with suppress(httpx2.TransportError):
            return self.client.get("/readyz").is_success

    def forget_history(self):
        """A new API server has an empty watch cache, so it answers an old version with 410."""
        self._api_server.kill()
        self._start_api_server()

    def scheduler(self, stack, extender=None, asynchronous=False):
        """Start the scheduler as the example says, with these changes to its extender.

        Asynchronous preemption can strand a pod that has several victims: see docs/plugins.md.
        """
        (config,) = deployed("scheduler-config.yaml")
        config["clientConnection"]["kubeconfig"] = str(self.kubeconfig())
        config["leaderElection"] = {"leaderElect": False}
        config["extenders"] = [config["extenders"][0] | extender] if extender else []
        file = self.folder / "scheduler.yaml"
        file.write_text(yaml.safe_dump(config))
        gates = f"SchedulerAsyncPreemption={str(asynchronous).lower()}"
        flags = {"config": file, "secure-port": 0, "feature-gates": gates}
        return self._start("kube-scheduler", flags, stack)

    def kubeconfig(self, account=None, port=None, **user):
        """Return a file for the administrator, or for one of the example's service accounts."""
        token = ADMIN
        if account:
            path = f"/api/v1/namespaces/reprieve/serviceaccounts/{account}/token"
            token = self.send("POST", path, {"spec": {}})["status"]["token"]
        cluster = {
            "server": f"https://127.0.0.1:{port or self.port}",
            "certificate-authority": self.cert.name,
        }
        config = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "users": [{"name": "test", "user": user or {"token": token}}],
        }
        file = self.folder / f"kubeconfig-{len(list(self.folder.glob('kubeconfig-*')))}"
        file.write_text(yaml.safe_dump(config))
        return file

    def signed(self, user, group):
        """Return a client certificate that the API server accepts, and its key."""
        return certificate_from((self.cert, self._key), self.folder, user, group)

    def send(self, method, path, body=None, **options):
        response = self.client.request(method, path, json=body, **options)
        assert response.is_success, response.text
        return response.json()

    def create(self, *manifests):
        return [self.send("POST", _collection(each), each) for each in manifests]

    def get(self, manifest):
        return self.send("GET", _address(manifest))

    def replace(self, manifest, part=""):
        stored = self.get(manifest)["metadata"]
        own = {name: stored[name] for name in ("uid", "resourceVersion", "creationTimestamp")}
        return self.send(
            "PUT", _address(manifest) + part, manifest | {"metadata": manifest["metadata"] | own}
        )

    def delete(self, manifest, grace=0):
        return self.send("DELETE", _address(manifest), params={"gracePeriodSeconds": grace})

    def list(self, api, kind):
        return self.send("GET", path_of(api, kind))

    def clear(self):
        namespaced = [("v1", "Pod"), ("policy/v1", "PodDisruptionBudget"), (b.API, "Workload")]
        paths = [
            *(path_of(*each, "team") for each in [*namespaced, (b.API, "LocalQueue")]),
            *(path_of(b.API, kind) for kind in KUEUE_KINDS[2:]),
            path_of("v1", "Node"),
            path_of("v1", "ConfigMap", "kueue-system"),
            path_of("apps/v1", "Deployment", "kueue-system"),
        ]
        for path in paths:
            self.send("DELETE", path, params={"gracePeriodSeconds": 0})


def certificate_from(authority, folder, user, group):
    cert, key = folder / f"{user}.crt", folder / f"{user}.key"
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /O={group}/CN={user}".split()
    signer = ["-CA", authority[0], "-CAkey", authority[1], "-addext", "basicConstraints=CA:FALSE"]
    files = ["-out", cert, "-keyout", key]
    subprocess.run([*command, *signer, *files], check=True, capture_output=True)
    return cert, key


def namespace(name):
    return b.manifest("Namespace", name, api="v1")


def path_of(api, kind, space=None):
    return f"/{'apis' if '/' in api else 'api'}/{api}/{f'namespaces/{space}/' if space else ''}{plural(kind)}"


def _collection(manifest):
    return path_of(manifest["apiVersion"], manifest["kind"], manifest["metadata"].get("namespace"))


def _address(manifest):
    return f"{_collection(manifest)}/{manifest['metadata']['name']}"


class Cable:
    """A TCP relay to the API server, which a test can pull out, or freeze with no sign of it."""

    def __init__(self, target):
        self._target, self._sockets = target, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.plugged = self._listener.getsockname()[1], True
        self._frozen = set()
        Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.pull()

    def pull(self):
        self.plugged = False
        while self._sockets:
            _hang_up(self._sockets.pop())

    def freeze(self):
        """Open connections stay open and carry nothing more. New ones work."""
        self._frozen = set(self._sockets)

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                if not self.plugged:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self._target))
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and self.plugged:
                if source not in self._frozen:
                    sink.sendall(data)
        _hang_up(sink)


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
