"""`kubectl reprieve explain` through real kubectl and a real API server, with more rights and with fewer."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests import builders as b
from tests.control_plane import ADMIN, TOOLS
from tests.kueue.jobs.manifests import job, owned, template
from tests.kueue.live.test_live import config_map
from tests.programs import environment

RBAC = "rbac.authorization.k8s.io"
NO_ROOM = "couldn't assign flavors to pod set main: insufficient unused quota for nvidia.com/gpu in flavor a"
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def of_job(workload, name):
    owned(workload, name=name, uid=f"uid-{name}")["metadata"]["ownerReferences"][0]["apiVersion"] = "batch/v1"
    return workload


def role(user, *resources, namespace=None):
    kind = "Role" if namespace else "ClusterRole"
    name = f"{user}-{kind.lower()}"
    rule = {"apiGroups": ["kueue.x-k8s.io", "batch"], "resources": list(resources), "verbs": ["get", "list"]}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
        "subjects": [{"kind": "User", "name": user}],
    }
    head = {
        "apiVersion": f"{RBAC}/v1",
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
    }
    return [head | {"kind": kind, "rules": [rule]}, head | {"kind": f"{kind}Binding", **binding}]


@pytest.fixture
def scene(plane, stack):
    """A job of another namespace holds all of the quota that `team` shares with it."""

    def add(*objects):
        for each in objects:
            plane.create(each)
            stack.callback(plane.delete, each)

    waiting = of_job(b.pending("team/job-train-1a", 4), "train")
    waiting["status"] = {
        "conditions": [
            b.condition("QuotaReserved", reason="Pending") | {"status": "False", "message": NO_ROOM}
        ]
    }
    hog = b.running("default/hog", 8, priority=900)
    hog["status"]["admission"]["clusterQueue"] = "team"
    plane.create(b.flavor(), *b.queue("team", 8), config_map(b.configuration()), waiting)
    plane.create(of_job(b.pending("team/job-huge-2b", 64, priority=0), "huge"))
    add(
        hog,
        b.pending("default/other", 1),
        b.manifest("LocalQueue", "main", {"clusterQueue": "team"}, "default"),
    )
    add(*role("una", "workloads", "localqueues", "jobs", namespace="team"))
    return add


@pytest.fixture
def kubectl(plane, tmp_path):
    def run(*words, user=None, status=0):
        file = plane.kubeconfig(token=ADMIN, **({"as": user} if user else {}))
        config = yaml.safe_load(file.read_text())
        config["contexts"][0]["context"]["namespace"] = "team"
        file.write_text(yaml.safe_dump(config))
        variables = environment(tmp_path) | {"KUBECONFIG": str(file), "PATH": PATH, "HOME": str(tmp_path)}
        done = subprocess.run(
            [TOOLS / "kubectl", *words], cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


def explained(kubectl, *words, **options):
    return json.loads(kubectl("reprieve", "explain", *words, "-o", "json", **options))


def test_an_administrator_gets_the_whole_answer(scene, kubectl):
    answer = explained(kubectl, "job/train", "-n", "team")
    assert (answer["workload"], answer["status"], answer["warnings"]) == ("team/job-train-1a", "blocked", [])
    assert answer["fixes"]
    own, everywhere = (kubectl("reprieve", "explain", *words) for words in ([], ["-A"]))
    assert [own.count(name) for name in ("team/job-train-1a", "team/job-huge-2b", "default/other")] == [
        1,
        1,
        0,
    ]
    assert "default/other" in everywhere


def test_a_fix_for_a_live_job_changes_the_job_as_the_api_server_allows(scene, kubectl, plane, tmp_path):
    pods = template(4, restartPolicy="Never")
    container = pods["spec"]["containers"][0]
    container["image"], container["resources"]["limits"] = "none", container["resources"]["requests"]
    spec = {"template": pods, "parallelism": 3, "suspend": True}
    scene(job(name="wide", spec=spec, queue="own", namespace="team"))
    workload = of_job(b.pending("team/job-wide-3c", 4, 0, count=3), "wide")
    live = json.loads(kubectl("get", "job", "wide", "-o", "json"))
    workload["metadata"]["ownerReferences"][0]["uid"] = live["metadata"]["uid"]
    workload["spec"]["queueName"] = "own"
    scene(
        b.queue("own", 8, None)[0], b.manifest("LocalQueue", "own", {"clusterQueue": "own"}, "team"), workload
    )
    fixes = {each["changes"][0]["code"]: each for each in explained(kubectl, "job/wide")["fixes"]}
    for code, verb in ("fewer-pods", ["apply"]), ("smaller-pods", ["replace", "--force"]):
        [changed] = fixes[code]["objects"]
        (tmp_path / "fix.json").write_text(json.dumps(changed))
        assert "job.batch/wide" in kubectl(*verb, "-f", "fix.json")


def test_a_user_of_one_namespace_gets_what_kueue_said_and_is_told_what_is_hidden(scene, kubectl):
    answer = explained(kubectl, "job/train", user="una")
    assert (answer["status"], answer["scheduler_says"], answer["fixes"]) == ("unknown", NO_ROOM, [])
    assert "waits for ClusterQueue team" in answer["summary"]
    [hidden] = answer["warnings"]
    assert "Workloads outside namespace team" in hidden["message"] and "ClusterQueues" in hidden["message"]
    assert f"Kueue says: {NO_ROOM}" in kubectl("reprieve", "explain", "--as=una")
    assert "cannot list resource" in kubectl("reprieve", "explain", "-n", "default", user="una", status=2)


def test_with_the_quotas_in_sight_a_job_that_is_too_large_is_told_so_and_none_that_it_fits(scene, kubectl):
    scene(*role("una", "clusterqueues", "cohorts", "resourceflavors", "topologies"))
    answers = explained(kubectl, "train", "huge", user="una")["explanations"]
    assert [each["status"] for each in answers] == ["unknown", "blocked"]


def test_a_job_without_a_workload_is_fetched_or_read_from_a_file(scene, kubectl, plane, tmp_path):
    pods = template({"cpu": 0}, restartPolicy="Never")
    pods["spec"]["containers"][0]["image"] = "none"
    for name, queue in [("train-on", "main"), ("job", None)]:
        manifest = job(name=name, spec={"template": pods}, queue=queue, namespace="team")
        scene(manifest)
    assert "has made no Workload" in explained(kubectl, "job/train-on", user="una")["summary"]
    assert "it has no kueue.x-k8s.io/queue-name label" in kubectl("reprieve", "explain", "job/job", status=2)
    (tmp_path / "new.yaml").write_text(yaml.safe_dump(job(name="new", namespace=None)))
    answer = explained(kubectl, "-f", "new.yaml")
    assert (answer["workload"], answer["status"]) == ("team/new", "blocked")


def test_kubectl_completes_the_names_of_the_namespace(scene, kubectl):
    assert kubectl("__complete", "reprieve", "explain", "job/", user="una").split() == [
        "job/huge",
        "job/train",
        ":4",
    ]
