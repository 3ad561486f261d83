"""Kueue's own manager, if KUEUE_MANAGER names its binary and KUEUE_CRDS the folder of its CRDs.

KUEUE_VERSION is the release that the controller is told of, and KUEUE_GATES has gates as `A=true,B=false`.
Jobs are real Jobs. This plays the Job controller: pods run while a Job is not suspended, and then drain.
"""

import os
import subprocess
import time
from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path
from threading import Event, Thread

import yaml

from reprieve.kueue.api.eviction import stamp
from reprieve_models.releases import parse_gates
from tests import builders as b
from tests.control_plane import definition
from tests.programs import Program, free_port

MANAGER, CRDS = os.environ.get("KUEUE_MANAGER"), os.environ.get("KUEUE_CRDS")
VERSION = os.environ.get("KUEUE_VERSION", "v0.19.2")
GATES = parse_gates(gates) if (gates := os.environ.get("KUEUE_GATES")) else {}
MERGE = {"Content-Type": "application/merge-patch+json"}


class Installation:
    """The CRDs, and the certificate that the manager serves their conversion with."""

    def __init__(self, folder):
        self.port, self.certificates = free_port(), folder / "kueue-certificates"
        self.certificates.mkdir()
        cert, key = self.certificates / "tls.crt", self.certificates / "tls.key"
        names = "subjectAltName=IP:127.0.0.1,DNS:kueue-ca,DNS:kueue-webhook-service.kueue-system.svc"
        for command in (
            f"openssl genrsa -traditional -out {key} 2048",
            f"openssl req -x509 -key {key} -days 3650 -subj /CN=kueue-ca -addext {names} -out {cert}",
        ):
            subprocess.run(command.split(), check=True, capture_output=True)
        self._cert, self._key = (b64encode(each.read_bytes()).decode() for each in (cert, key))

    def objects(self):
        data = {"ca.crt": self._cert, "tls.crt": self._cert, "ca.key": self._key, "tls.key": self._key}
        metadata = {"name": "kueue-webhook-server-cert", "namespace": "kueue-system"}
        found = [{"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}]
        client = {"url": f"https://127.0.0.1:{self.port}/convert", "caBundle": self._cert}
        webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
        for file in sorted(Path(CRDS).glob("*.yaml")):
            found.append(crd := yaml.load(file.read_text(), yaml.CSafeLoader))
            # One version needs no conversion, but the manager waits until it has given the webhook its CA.
            crd["spec"]["versions"] = [each for each in crd["spec"]["versions"] if each["storage"]]
            crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        pytorch = definition("PyTorchJob")
        pytorch["metadata"]["name"], pytorch["spec"]["group"] = "pytorchjobs.kubeflow.org", "kubeflow.org"
        pytorch["spec"]["scope"], pytorch["spec"]["versions"][0]["name"] = "Namespaced", "v1"
        return [*found, pytorch]


class RealKueue:
    def __init__(self, site, configuration):
        self._site, self._plane, installed = site, site.plane, site.plane.installation
        settings = {
            "namespace": "kueue-system",
            "metrics": {"bindAddress": "0"},
            "health": {"healthProbeBindAddress": "0"},
            "webhook": {"host": "127.0.0.1", "port": installed.port, "certDir": str(installed.certificates)},
            "leaderElection": {"leaderElect": False},
            "integrations": {"frameworks": ["batch/job", "kubeflow.org/pytorchjob"]},
            "featureGates": {**configuration.get("featureGates", {}), "VisibilityOnDemand": False},
        }
        file = site.folder / "kueue.yaml"
        file.write_text(yaml.safe_dump(configuration | settings))
        flags = f"--config={file}", f"--kubeconfig={self._plane.kubeconfig()}"
        self.program = Program(site.folder, "kueue", MANAGER, *flags)
        self._drains, self._suspended_at, self._stop = {}, {}, Event()
        self._thread = Thread(target=self._run_pods, daemon=True)
        self._thread.start()

    def close(self):
        self._stop.set()
        self._thread.join()
        self.program.kill()

    def check(self):
        assert self.program.process.poll() is None, self.program.log[-3000:]

    def submit(self, workload, drain):
        """Create the job that Kueue makes this Workload of. With several pod sets, it is a PyTorchJob."""
        metadata, spec = workload["metadata"], workload["spec"]
        pod_set, *others = spec["podSets"]
        template = pod_set["template"]
        if level := pod_set.get("topologyRequest", {}).get("required"):
            template["metadata"] = {"annotations": {"kueue.x-k8s.io/podset-required-topology": level}}
        if others:
            roles = {
                e["name"].title(): {"replicas": e["count"], "template": e["template"]}
                for e in spec["podSets"]
            }
            job = {"runPolicy": {"suspend": True}, "pytorchReplicaSpecs": roles}
            job = b.manifest(
                "PyTorchJob", metadata["name"], job, metadata["namespace"], api="kubeflow.org/v1"
            )
        else:
            job = {"suspend": True, "parallelism": pod_set["count"], "template": template}
            job = b.manifest("Job", metadata["name"], job, metadata["namespace"], api="batch/v1")
        job["metadata"]["labels"] = {
            "kueue.x-k8s.io/queue-name": spec["queueName"],
            "kueue.x-k8s.io/priority-class": f"p{spec['priority']}",
        }
        self._drains[self._plane.create(job)[0]["metadata"]["uid"]] = drain

    def finish(self, workload):
        now, metadata = stamp(datetime.now(UTC).replace(microsecond=0)), workload["metadata"]
        conditions = [{"type": kind, "status": "True"} for kind in ("SuccessCriteriaMet", "Complete")]
        status = {
            "active": 0,
            "succeeded": 1,
            "startTime": now,
            "completionTime": now,
            "conditions": conditions,
        }
        answer = self._set(metadata["namespace"], metadata["ownerReferences"][0]["name"], {"status": status})
        assert answer.is_success, answer.text

    def _run_pods(self):
        while not self._stop.wait(0.1):
            unfinished = {"fieldSelector": "status.successful=0", "resourceVersion": "0"}
            for job in self._plane.send("GET", "/apis/batch/v1/jobs", params=unfinished)["items"]:
                metadata, active = job["metadata"], job["status"].get("active", 0)
                uid, wanted = metadata["uid"], int(not job["spec"]["suspend"])
                if wanted or not active:
                    self._suspended_at.pop(uid, None)
                elif time.monotonic() - self._suspended_at.setdefault(
                    uid, time.monotonic()
                ) < self._drains.get(uid, 0):
                    continue
                if wanted != active:
                    patch = {
                        "metadata": {"resourceVersion": metadata["resourceVersion"]},
                        "status": {"active": wanted},
                    }
                    self._set(metadata["namespace"], metadata["name"], patch)

    def _set(self, namespace, name, patch):
        path = f"/apis/batch/v1/namespaces/{namespace}/jobs/{name}/status"
        return self._plane.client.patch(path, json=patch, headers=MERGE)
