"""Small histories, written step by step and saved as an audit log or as a dump with watches."""

import copy
import json
from datetime import datetime, timedelta

from reprieve.auditing import audit
from tests import builders as b

PLURALS = {
    "PreemptionPolicy": "preemptionpolicies",
    "Topology": "topologies",
    "DeviceClass": "deviceclasses",
    "WorkloadPriorityClass": "workloadpriorityclasses",
}


def manager(version="v0.19.2", gates=""):
    container = {"name": "manager", "image": f"example.com/kueue/kueue:{version}"}
    container["args"] = [f"--feature-gates={gates}"] if gates else []
    spec = {"template": {"spec": {"containers": [container]}}}
    return b.manifest("Deployment", "kueue-controller-manager", spec, "kueue-system", api="apps/v1")


class History:
    """Each step is one write. `wait` moves the clock."""

    def __init__(self, *objects, config=None):
        self.now, self.version = b.NOW - timedelta(minutes=5), 0
        self.writes, self.objects = [], {}
        self.config, self.manager, self.agent = config or b.configuration(), manager(), None
        for each in objects:
            for one in each if isinstance(each, list) else [each]:
                self.create(one)
        self.starting = len(self.writes)
        self.now = b.NOW

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self

    def create(self, manifest):
        manifest["metadata"].setdefault("uid", f"uid-{manifest['kind']}-{key_of(manifest)}")
        if manifest["kind"] == "Workload":
            manifest["metadata"]["ownerReferences"] = [{"name": f"{manifest['metadata']['name']}-job"}]
        return self.write("create", manifest)

    def write(self, verb, manifest):
        self.version += 1
        manifest = copy.deepcopy(manifest)
        manifest["metadata"]["resourceVersion"] = str(self.version)
        self.objects[manifest["kind"], key_of(manifest)] = manifest
        self.writes.append((verb, self.now, copy.deepcopy(manifest)))
        return self

    def workload(self, name):
        return self.objects["Workload", name]

    def mark(self, name, *conditions, **status):
        """Each condition is (type, status, reason, message)."""
        manifest = self.workload(name)
        old = {each["type"]: each for each in manifest.get("status", {}).get("conditions", [])}
        for kind, holds, reason, message in conditions:
            time = self.now.strftime("%Y-%m-%dT%H:%M:%SZ")
            old[kind] = {"type": kind, "status": str(holds), "reason": reason, "message": message}
            old[kind]["lastTransitionTime"] = time
        merged = {**manifest.get("status", {}), **status, "conditions": list(old.values())}
        manifest["status"] = {field: value for field, value in merged.items() if value is not None}
        return self.write("patch", manifest)

    def admission(self, name, on="a"):
        requests = self.workload(name)["spec"]["podSets"][0]["template"]["spec"]["containers"][0]
        return b.running(name, requests["resources"]["requests"], on=on)["status"]["admission"]

    def admit(self, name, on="a"):
        conditions = self.workload(name).get("status", {}).get("conditions", [])
        cleared = [
            (each["type"], False, "QuotaReserved", f"Previously: {each['message']}")
            for each in conditions
            if each["type"] in ("Evicted", "Preempted")
        ]
        reserved = ("QuotaReserved", True, "QuotaReserved", "")
        return self.mark(name, reserved, *cleared, admission=self.admission(name, on))

    def evict(self, name, by, reason=None, ours=False, **status):
        reason = reason or (
            "InClusterQueue" if name.split("/")[0] == by.split("/")[0] else "InCohortReclamation"
        )
        uid = self.workload(by)["metadata"]["uid"]
        message = f"Preempted to accommodate a workload (UID: {uid}, JobUID: UNKNOWN) "
        message += "chosen by reprieve" if ours else f"due to {reason}"
        if reason == "ConfigurablePreemption" and not ours:
            message = f"Preempted by {by} because of preemption config extra rule rule0/0"
        reserved = [("QuotaReserved", True, "QuotaReserved", "")] if status else []
        evicted = ("Evicted", True, "Preempted", message), ("Preempted", True, reason, message)
        return self.mark(name, *evicted, *reserved, **status)

    def preempt(self, by, *victims, lacking=None, reason=None):
        """`lacking` is the GPUs that Kueue says the preemptor is short of in flavor a."""
        for name in victims:
            self.evict(name, by, reason)
        message = (
            f"couldn't assign flavors to pod set main: insufficient unused quota for {b.GPU} in flavor a, "
            f"{lacking} more needed. Pending the preemption of {len(victims)} workload(s)"
        )
        return self.mark(by, ("QuotaReserved", False, "Pending", message if lacking else ""))

    def release(self, *names):
        for name in names:
            self.mark(name, ("QuotaReserved", False, "Pending", ""), admission=None)
        return self

    def finish(self, name):
        return self.mark(name, ("Finished", True, "Succeeded", ""))

    def delete(self, name):
        return self.write("delete", self.workload(name))

    def audit_events(self):
        return [audit_event(*each) | {"userAgent": self.agent} for each in self.writes]

    def watch_events(self):
        kinds = {"create": "ADDED", "patch": "MODIFIED", "delete": "DELETED"}
        return [{"type": kinds[verb], "object": manifest} for verb, _, manifest in self.writes]

    def files(self, folder, form="log"):
        config = save(folder / "config.json", filter(None, [self.config, self.manager]))
        if form == "log":
            return [save(folder / "audit.log", self.audit_events()), config]
        events = self.watch_events()
        start = save(folder / "start.json", [each["object"] for each in events[: self.starting]])
        watches = [
            save(folder / f"watch-{kind}.json", [each for each in events if each["object"]["kind"] == kind])
            for kind in sorted({each["object"]["kind"] for each in events} - {"ResourceFlavor"})
        ]
        return [start, *watches, config]

    def audited(self, folder, form="log", **options):
        return audit(*self.files(folder, form), **options)


def of_recorded(case, victims):
    """Return the history of a recorded case, up to Kueue's evictions. Each victim comes with its reason."""
    objects = copy.deepcopy(case["objects"])
    config = next((each for each in objects if each["kind"] == "Configuration"), None)
    idle = b.manifest("Pod", "idle", namespace="system", api="v1")  # It shows that Pods are followed.
    history = History(idle, *(each for each in objects if each is not config), config=config)
    history.now = datetime.fromisoformat(case["now"])
    history.writes = [(verb, history.now.replace(year=2020), each) for verb, _, each in history.writes]
    for name, reason in victims.items():
        if not any(
            each["type"] == "Evicted" and each["status"] == "True"
            for each in history.workload(name)["status"]["conditions"]
        ):
            history.evict(name, case["workload"], reason)
    return history


def key_of(manifest):
    metadata = manifest["metadata"]
    return "/".join(filter(None, [metadata.get("namespace"), metadata["name"]]))


def audit_event(verb, time, manifest):
    kind, metadata = manifest["kind"], manifest["metadata"]
    target = {
        "resource": PLURALS.get(kind, f"{kind.lower()}s"),
        "apiGroup": manifest["apiVersion"].rpartition("/")[0],
    }
    removed = {"kind": "Status", "status": "Success", "details": {"uid": metadata["uid"]}}
    return {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "stage": "ResponseComplete",
        "verb": verb,
        "requestURI": "/apis",
        "objectRef": target | {name: metadata[name] for name in ("name", "namespace") if name in metadata},
        "responseStatus": {"code": 201 if verb == "create" else 200},
        "responseObject": removed if verb == "delete" else manifest,
        "stageTimestamp": time.isoformat(),
    }


def save(path, records, indent=None):
    path.write_text("".join(json.dumps(each, indent=indent) + "\n" for each in records))
    return path


def crowded(*more, asks=4, within="LowerPriority", config=None):
    """A full queue in which Kueue takes four small Workloads for 4 GPUs, where `big` alone would do."""
    small = [b.running(f"team/small-{n}", 1, minutes=10 + n) for n in range(4)]
    big = b.running("team/big", 4, minutes=60)
    queue = b.queue("team", 8, within=within)
    return History(b.flavor(), queue, small, big, *more, b.pending("team/new", asks), config=config)


SMALL = [f"team/small-{n}" for n in range(4)]


def bystanding():
    """Kueue takes peer's two jobs where one of third's would have done. Later it must take two of third's."""
    queues = [b.queue("team", 8), b.queue("peer", 0), b.queue("third", 0), b.queue("idle", 0)]
    small = [b.running(f"peer/small-{n}", 1, minutes=10 + n) for n in range(2)]
    large = b.running("third/large", 2), b.running("team/own", 4, priority=900)
    history = History(b.flavor(), *queues, small, *large, b.pending("team/new", 2))
    history.preempt("team/new", "peer/small-0", "peer/small-1").release("peer/small-0", "peer/small-1")
    history.admit("team/new").wait(90).finish("third/large")
    for each in [*(b.running(f"third/small-{n}", 1, minutes=n) for n in range(2)), b.pending("team/next", 2)]:
        history.create(each)
    return history.wait(90).preempt("team/next", "third/small-0", "third/small-1")


TEAM = "=1+1"
NASTY = f"{TEAM}/[bold]\x1b[31m<script>document.title='run'<\\script><img src=x onerror=alert(1)>"


def hostile():
    history = History(b.flavor(), b.queue(TEAM, 1), b.running(NASTY, 1), b.pending(f"{TEAM}/new", 1))
    history.preempt(f"{TEAM}/new", NASTY).release(NASTY).wait(90).admit(NASTY).wait(90)
    history.preempt(f"{TEAM}/new", NASTY, reason="</script><img src=x>").release(NASTY).wait(90).admit(NASTY)
    return history.mark(NASTY, ("Evicted", True, "Deactivated", "<img src=x>\x1b[2J"))


def labels(report):
    return [(each.replay, each.verdict) for each in report.decisions]


def codes(notices):
    return [each.code for each in notices]
