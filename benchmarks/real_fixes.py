"""Apply the fixes of `explain`, as printed, to Jobs that wait in a real Kueue. `make bench-fixes`.

It needs what `../shared/live/live.py` needs, and kube-controller-manager. Kueue's webhooks are on.
"""

import io
import json
import os
import sys
import time
from collections import Counter
from contextlib import redirect_stdout, suppress
from pathlib import Path

import yaml

from reprieve.cli import main as command
from tests import builders as b
from tests.kueue.jobs import manifests as j
from tests.shared import SHARED

sys.path.append(str(SHARED / "live"))
from live import KUEUE, Lab, true, wait

TAINT = {"key": "reserved", "value": "yes", "effect": "NoSchedule"}
CAUSES = (
    *("many-pods", "large-pod", "priority", "taint", "selector", "queue-name", "level-name", "small-rack"),
    *("own-policy", "reclaim-policy", "borrowing-limit", "ignored-label", "edited-selector", "stopped"),
    "uncovered",
)


def job(space, name, gpus, pods=1, priority="low", queue="main", annotations=None, **spec):
    template = j.template(gpus, annotations, restartPolicy="Never", **spec)
    container = template["spec"]["containers"][0]
    container["image"], container["resources"]["limits"] = "none", container["resources"]["requests"]
    found = j.job(
        name=name,
        spec={"suspend": True, "parallelism": pods, "template": template},
        priority=priority,
        queue=queue,
    )
    found["metadata"]["namespace"] = space
    return found


def queue(space, name, quota, cohort, **more):
    cluster_queue, _ = b.queue(f"{space}-{name}", {space: {b.GPU: quota}}, cohort, **more)
    return [cluster_queue, b.manifest("LocalQueue", name, {"clusterQueue": f"{space}-{name}"}, space)]


def setting(space, cause, size):
    """Return the objects, the Jobs that run, and the Job that waits. Each node has `size` GPUs."""
    placed, whole = cause in ("level-name", "small-rack"), 4 * size
    flavor = {"nodeLabels": {"pool": space}} | ({"topologyName": "site"} if placed else {})
    flavor |= {"nodeTaints": [TAINT]} if cause == "taint" else {}
    nodes = [b.labelled(b.node(f"{space}-{n}", size, f"r{n // 2}"), pool=space) for n in range(4)]
    quota = {"borrowing-limit": (size, 0), "own-policy": size}.get(cause, whole)
    policy = {
        "own-policy": {"within": "Never"},
        "reclaim-policy": {"reclaim": "Never"},
        "stopped": {"stopPolicy": "Hold"},
    }
    objects = [
        b.flavor(space, **flavor),
        *nodes,
        *queue(space, "main", quota, space, **policy.get(cause, {})),
    ]
    if cause in ("reclaim-policy", "borrowing-limit", "own-policy"):
        lends = 0 if cause == "reclaim-policy" else 3 * size
        objects += queue(space, "other", lends, f"{space}-far" if cause == "own-policy" else space)
    running = {
        "priority": job(space, "old", size, 4),
        "ignored-label": job(space, "old", size, 4),
        "own-policy": job(space, "old", size),
        "reclaim-policy": job(space, "old", size, 4, queue="other"),
    }
    new = {
        "many-pods": {"pods": 6},
        "large-pod": {"gpus": whole + size},
        "selector": {"nodeSelector": {"pool": "elsewhere"}},
        "edited-selector": {"nodeSelector": {"pool": "elsewhere"}},
        "queue-name": {"queue": "mian"},
        "small-rack": {"pods": 3, "annotations": {"kueue.x-k8s.io/podset-required-topology": b.RACK}},
        "level-name": {"annotations": {"kueue.x-k8s.io/podset-required-topology": "example.com/rak"}},
        "own-policy": {"priority": "high"},
        "borrowing-limit": {"pods": 2},
        "ignored-label": {"priority": None, "priorityClassName": "normal"},
        "uncovered": {"gpus": {b.GPU: size, "example.com/nic": 1}},
    }
    return (
        objects,
        [running[cause]] if cause in running else [],
        job(space, "new", **{"gpus": size} | new.get(cause, {})),
    )


def edit(cause, space):
    """What an owner has tried in the waiting Job, and Kueue has not followed."""
    return {
        "ignored-label": {"metadata": {"labels": {j.PRIORITY: "high"}}},
        "edited-selector": {"spec": {"template": {"spec": {"nodeSelector": {"pool": space}}}}},
    }.get(cause)


def with_webhooks(lab):
    hooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    client = lab.api("GET", hooks)["items"][0]["webhooks"][0]["clientConfig"]
    for each in yaml.safe_load_all(
        Path(os.environ["KUEUE_CRDS"], "../../webhook/manifests.yaml").read_text()
    ):
        kinds = ("jobs", "clusterqueues", "resourceflavors")
        each["webhooks"] = [hook for hook in each["webhooks"] if hook["rules"][0]["resources"][0] in kinds]
        for hook in each["webhooks"]:
            path = hook["clientConfig"]["service"]["path"]
            hook["clientConfig"] = client | {"url": client["url"].rpartition("/")[0] + path}
        lab.create(each)
    wait(lambda: lab.api("POST", f"{KUEUE}/resourceflavors?dryRun=All", b.flavor()), 60, "the webhooks")


def explained(lab, space):
    sys.argv = ["reprieve", "explain", "--kubeconfig", lab.admin, "-n", space, "-w", "job/new", "-o", "json"]
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), write_through=True)) as out, suppress(SystemExit):
        command()
    return json.loads(out.buffer.getvalue())


def apply(lab, fix):
    again = any("replace --force" in each for each in fix["notes"])
    for each in fix["objects"]:
        verb = ("replace", "--force") if again and each["kind"] == "Job" else ("apply",)
        try:
            lab.kubectl(*verb, "--validate=false", "-f-", text=json.dumps(each))
        except OSError as refusal:
            print(refusal)


def runs_within_quota(lab, space):
    """Whether the Job runs, is charged for all that its pods request, and its flavor is within the quota."""
    live = lab.api("GET", f"/apis/batch/v1/namespaces/{space}/jobs/new")
    workloads = lab.api("GET", f"{KUEUE}/namespaces/{space}/workloads")["items"]
    charged = Counter()
    for each in filter(lambda each: true(each, "Admitted"), workloads):
        usage = each["status"]["admission"]["podSetAssignments"][0]["resourceUsage"]
        charged[each["metadata"]["ownerReferences"][0]["uid"]] += int(usage[b.GPU])
    queues = lab.api("GET", f"{KUEUE}/clusterqueues")["items"]
    flavors = (flavor for each in queues for flavor in each["spec"]["resourceGroups"][0]["flavors"])
    quota = sum(int(each["resources"][0]["nominalQuota"]) for each in flavors if each["name"] == space)
    pod = live["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]
    asked = live["spec"]["parallelism"] * int(pod[b.GPU])
    return (
        not live["spec"]["suspend"] and charged[live["metadata"]["uid"]] == asked and charged.total() <= quota
    )


def main():
    """Each cause at two sizes gets its first fix. A third time, it gets the first fix for its owner."""
    trials = {f"{cause}-{size}": (cause, size) for size in (2, 8, 4) for cause in CAUSES}
    settings = {space: setting(space, *each) for space, each in trials.items()}
    with Lab() as lab:
        lab.start()
        flags = "--controllers=garbagecollector", "--leader-elect=false", "--secure-port=0"
        lab.spawn("collector", "kube-controller-manager", f"--kubeconfig={lab.admin}", *flags)
        with_webhooks(lab)
        normal = {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": "normal"},
        }
        spaces = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": each}} for each in trials]
        lab.create(
            normal | {"value": 10},
            b.topology()[0],
            *spaces,
            *(e for objects, *_ in settings.values() for e in objects),
        )
        lab.create(*(each for _, running, _ in settings.values() for each in running))
        wait(
            lambda: all(lab.running(space, "old") for space, each in settings.items() if each[1]),
            120,
            "the old Jobs",
        )
        lab.create(*(new for *_, new in settings.values()))
        wait(lambda: all((space, "new") in lab.workloads for space in trials), 120, "the Workloads")
        for space, (cause, _) in trials.items():
            if patch := edit(cause, space):
                lab.api("PATCH", f"/apis/batch/v1/namespaces/{space}/jobs/new", patch)
        time.sleep(10)
        tally = Counter()
        for space, (_, size) in trials.items():
            which = "first for the owner" if size == 4 else "first"
            if lab.running(space, "new"):
                raise RuntimeError(f"{space} started without a fix")
            fixes = [each for each in explained(lab, space)["fixes"] if size != 4 or each["by"] == "owner"]
            if fixes:
                apply(lab, fixes[0])
                started = wait(lambda space=space: runs_within_quota(lab, space), 30)
                kinds = [each["kind"] for each in fixes[0]["objects"]]
                tally.update(
                    [
                        (which, "applied"),
                        *[(which, "started")] * started,
                        *[(which, "in the Job")] * ("Job" in kinds),
                    ]
                )
                print(space, started, kinds, *(each["message"] for each in fixes[0]["changes"]), flush=True)
            else:
                print(space, "has no such fix", flush=True)
        print(*(f"{which}, {what}: {number}" for (which, what), number in sorted(tally.items())), sep="\n")


if __name__ == "__main__":
    main()
