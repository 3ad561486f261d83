"""A cluster for the controller to work in: a real API server with the printed manifests, and a Kueue."""

import copy
import json
import re
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import httpx2
import yaml

from reprieve.kueue.api.eviction import stamp
from reprieve.kueue.api.marks import CHOSEN
from tests import builders as b
from tests.control_plane import TOOLS, ControlPlane, namespace, path_of
from tests.controller.real_kueue import CRDS, GATES, MANAGER, MERGE, VERSION, Installation, RealKueue
from tests.controller.stand_in import StandIn, condition, definitions, key_of
from tests.programs import Program, environment, reprieve, until
from tests.shared import ROOT

IS_REAL = bool(MANAGER and CRDS)
HEARTBEAT = "/apis/reprieve.dev/v1/heartbeats/reprieve"
_APPLY = {"Content-Type": "application/apply-patch+yaml"}
_CLEARED = [
    *([("batch/v1", "Job"), ("kubeflow.org/v1", "PyTorchJob"), ("v1", "Pod")] if IS_REAL else []),
    *((b.API, kind) for kind in ("Workload", "LocalQueue", "ClusterQueue", "Cohort", "ResourceFlavor")),
    *((b.API, kind) for kind in ("Topology", "WorkloadPriorityClass")),
    ("v1", "Node"),
    ("reprieve.dev/v1", "Heartbeat"),
    ("reprieve.dev/v1", "PreemptionPolicy"),
]


class Plane(ControlPlane):
    def __init__(self, folder, stack):
        super().__init__(folder, stack)
        self.installation = Installation(folder) if IS_REAL else None
        for each in self.installation.objects() if IS_REAL else definitions():
            exists = self.client.get(Site.address(each)).is_success
            (self.replace if exists else self.create)(each)
        self.create(manager())
        self.manifests = reprieve(folder, "control", "--print-manifests").stdout
        self.install()
        until(lambda: all(self.client.get(path_of(*each)).is_success for each in _CLEARED))

    def kubectl(self, *arguments, text=None):
        command = [
            TOOLS / "kubectl",
            f"--kubeconfig={self.kubeconfig()}",
            f"--cache-dir={self.folder}/kubectl",
        ]
        options = {"input": text, "capture_output": True, "text": True, "env": environment(self.folder)}
        done = subprocess.run([*command, *arguments], **options)
        assert done.returncode == 0, done.stderr
        return done

    def install(self):
        self.kubectl("apply", "-f", "-", text=self.manifests)


class Site:
    """Jobs are named `queue/name`, whatever Kueue calls their Workloads."""

    def __init__(self, plane, folder):
        self.plane, self.folder, self.stack = plane, folder, ExitStack()
        self.objects, self.kueue, self.controllers = [], None, []
        self._priorities = set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stack.close()
        finally:
            self._clear()

    def open(self, *objects, configuration=None):
        """Create the queues, and start Kueue."""
        configuration = configuration or b.configuration()
        if GATES:
            configuration = configuration | {"featureGates": GATES | configuration.get("featureGates", {})}
        self.publish(yaml.safe_dump(configuration))
        self.add(*objects)
        self.kueue = (RealKueue if IS_REAL else StandIn)(self, configuration)
        self.stack.callback(self.kueue.close)

    def publish(self, configuration):
        metadata = {"name": "kueue-manager-config", "namespace": "kueue-system"}
        data = {"controller_manager_config.yaml": configuration}
        config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        exists = self.plane.client.get(self.address(config_map)).is_success
        (self.plane.replace if exists else self.plane.create)(config_map)

    def add(self, *objects):
        for each in (one for group in objects for one in (group if isinstance(group, list) else [group])):
            if space := each["metadata"].get("namespace"):
                self.plane.client.post(path_of("v1", "Namespace"), json=namespace(space))
            self.plane.create(each)
            self.objects += [] if each["kind"] == "Workload" else [each]

    def open_with_jobs(self, objects, drain=0.0):
        """Open with Workloads that run just where they say. The LocalQueues come last, to keep Kueue out."""
        running = {key_of(each): copy.deepcopy(each) for each in objects if each["kind"] == "Workload"}
        self.open(
            [each for each in objects if each["kind"] not in ("Workload", "LocalQueue", "Configuration")]
        )
        for space in {each["metadata"]["namespace"] for each in running.values()}:
            self.plane.client.post(path_of("v1", "Namespace"), json=namespace(space))
        statuses = {key: _compressed(each.pop("status")) for key, each in running.items()}
        for each in running.values():
            self.create(each, drain)
        self.until(lambda: self.workloads().keys() == running.keys(), 600)
        query = {"fieldManager": "kueue-admission", "force": "true"}
        for key, each in self.workloads().items():
            body = b.manifest(
                "Workload", each["metadata"]["name"], None, key.split("/")[0], status=statuses[key]
            )
            del body["spec"]
            answer = self.plane.client.patch(
                f"{self.address(each)}/status", json=body, params=query, headers=_APPLY
            )
            assert answer.is_success, answer.text
        self.add([each for each in objects if each["kind"] == "LocalQueue"])
        self.until(lambda: self.running() == running.keys(), 600)

    def submit(self, key, gpus, priority=100, drain=0.0, **pod):
        self.create(b.pending(key, gpus, priority, **pod), drain)

    def create(self, workload, drain=0.0):
        if (priority := workload["spec"]["priority"]) not in self._priorities:
            self._priorities.add(priority)
            self.add(
                {
                    "apiVersion": b.API,
                    "kind": "WorkloadPriorityClass",
                    "metadata": {"name": f"p{priority}"},
                    "value": priority,
                }
            )
        self.kueue.submit(runnable(copy.deepcopy(workload)), drain)

    def run(self, *jobs, **options):
        """Start jobs, each `(key, gpus, minutes ago)`, one after the other."""
        for key, gpus, minutes in jobs:
            self.submit(key, gpus, **{"priority": 0, **options})
            self.starts(key)
            self.until(lambda key=key, minutes=minutes: self._backdate(key, minutes))

    def _backdate(self, key, minutes):
        workload = self.workload(key)
        moment = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=minutes)
        condition(workload, "QuotaReserved")["lastTransitionTime"] = stamp(moment)
        return self.plane.client.put(f"{self.address(workload)}/status", json=workload).is_success

    def finish(self, key):
        self.kueue.finish(self.workload(key))

    def control(self, *flags, mode="act", kubeconfig=None, ready=True, **sabotage):
        """Start the controller as its ServiceAccount. `sabotage` is for sabotaged.py."""
        flags = f"--kubeconfig={kubeconfig or self.plane.kubeconfig('reprieve')}", "--port=0", *flags
        command = sys.executable, "-m", "tests.controller.sabotaged", "control", f"--mode={mode}", *flags
        controller = Controller(
            self.folder, "control", *command, PYTHONPATH=str(ROOT), SABOTAGE=json.dumps(sabotage)
        )
        self.controllers.append(self.stack.enter_context(controller))
        url = controller.said(r"serving on (\S+)\n")[1]
        controller.client = self.stack.enter_context(httpx2.Client(base_url=url, trust_env=False, timeout=60))
        if ready:
            if mode == "act":
                controller.said("leading as")
            controller.until(lambda: controller.is_ready)
        return controller

    def listed(self):
        return self.plane.list(b.API, "Workload")["items"]

    def workloads(self):
        return {job_of("{namespace}/{name}".format(**each["metadata"])): each for each in self.listed()}

    def workload(self, key):
        return self.until(lambda: self.workloads().get(key))

    def running(self, workloads=None):
        found = (workloads or self.workloads()).items()
        return {key for key, each in found if _is(each, "Admitted") and not _is(each, "Evicted", "Finished")}

    def starts(self, *keys):
        self.until(lambda: self.running() >= set(keys))

    def evicted(self):
        """Return who chose each job that has been evicted: `reprieve` or `kueue`."""
        messages = {key: condition(each, "Evicted").get("message") for key, each in self.workloads().items()}
        return {key: "reprieve" if CHOSEN in text else "kueue" for key, text in messages.items() if text}

    def events(self, key):
        uid = self.workload(key)["metadata"]["uid"]
        found = self.plane.list("events.k8s.io/v1", "Event")["items"]
        ours = (each for each in found if each.get("reportingController", "").startswith("reprieve"))
        return {each["reason"]: each["note"] for each in ours if each["regarding"]["uid"] == uid}

    def heartbeat(self):
        return self.plane.client.get(HEARTBEAT).json().get("spec")

    def is_vetoed(self):
        spec = self.heartbeat()
        return bool(spec) and datetime.fromisoformat(spec["until"]) > datetime.now(UTC)

    def until(self, found, seconds=90):
        def while_kueue_runs():
            self.kueue.check()
            return found()

        return until(while_kueue_runs, seconds, self._report)

    def _report(self):
        said = {
            key: condition(each, "QuotaReserved").get("message") for key, each in self.workloads().items()
        }
        return "\n".join([yaml.safe_dump(said), *(each.log[-3000:] for each in self.controllers)])

    @staticmethod
    def address(manifest):
        metadata = manifest["metadata"]
        collection = path_of(manifest["apiVersion"], manifest["kind"], metadata.get("namespace"))
        return f"{collection}/{metadata['name']}"

    def _clear(self):
        for api, kind in _CLEARED:
            for each in self.plane.client.get(path_of(api, kind)).json().get("items", ()):
                path = self.address({"apiVersion": api, "kind": kind, **each})
                if each["metadata"].get("finalizers"):
                    self.plane.client.patch(path, json={"metadata": {"finalizers": None}}, headers=MERGE)
                self.plane.client.delete(path, params={"propagationPolicy": "Background"})


class Controller(Program):
    @property
    def is_ready(self):
        return self.client.get("/readyz").is_success

    def records(self, action=None):
        found = [json.loads(line) for line in re.findall(r"^\{.*\}$", self.log, re.MULTILINE)]
        for each in found:
            each["preemptor"] = job_of(each["preemptor"])
            each |= {name: sorted(map(job_of, each[name])) for name in ("victims", "kueue_victims", "moved")}
        return [each for each in found if action in (None, each["action"])]

    def record(self, action):
        """Wait for the first of its kind."""
        return self.until(lambda: self.records(action))[0]


def manager(version=VERSION):
    """Return Kueue's Deployment, which shows its version. Nothing runs it."""
    labels = {"control-plane": "controller-manager"}
    pod = {"containers": [{"name": "manager", "image": f"example.com/kueue/kueue:{version}"}]}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return b.manifest("Deployment", "kueue-controller-manager", spec, "kueue-system", api="apps/v1")


def runnable(workload):
    """Add what Kueue's CRD and a Job's validation ask for, and drop what the server sets.

    As most people write a job, it names its GPUs under `limits` alone.
    """
    workload["metadata"] = {name: workload["metadata"][name] for name in ("name", "namespace")} | {
        "annotations": {}
    }
    for pod_set in workload["spec"]["podSets"]:
        pod = pod_set["template"]["spec"]
        pod["restartPolicy"] = "Never"
        for each in pod["containers"]:
            each["image"], each["resources"] = (
                "pause",
                {"limits": each["resources"].get("requests") or each["resources"]["limits"]},
            )
    return workload


def _compressed(status):
    """Return a status as Kueue's CRD wants it. Kueue sets Admitted anew, or the pods would have timed out."""
    for each in status["admission"]["podSetAssignments"]:
        if domains := each.get("topologyAssignment", {}).pop("domains", None):
            each["topologyAssignment"]["slices"] = [
                {
                    "domainCount": 1,
                    "valuesPerLevel": [{"universal": one["values"][0]}],
                    "podCounts": {"universal": one["count"]},
                }
                for one in domains
            ]
    return status | {
        "conditions": [{"message": "", **each} for each in status["conditions"] if each["type"] != "Admitted"]
    }


def job_of(key):
    return re.sub(r"/(?:pytorch)?job-(.*)-[0-9a-f]{5}$", r"/\1", key)


def _is(workload, *kinds):
    return any(condition(workload, kind).get("status") == "True" for kind in kinds)
