"""The Workload that a job manifest gets."""

import pickle

import pytest
import yaml

import reprieve
from reprieve_models.quantities import parse_quantity
from tests import builders as b
from tests.kueue.jobs.manifests import job, owned, priority_class, template
from tests.shared import shared

QUEUES = [b.flavor(), *b.queue("q", {"a": {b.GPU: 64, "cpu": 64, "memory": "64Gi"}})]


def spec_of(*objects, name="q/train"):
    return b.cluster(QUEUES, *objects).source("Workload", name)["spec"]


def counts(spec):
    return [(each["name"], each["count"]) for each in spec["podSets"]]


def charged(workload):
    return {
        each["name"]: {name: parse_quantity(amount) for name, amount in each["resourceUsage"].items()}
        for each in workload["status"]["admission"]["podSetAssignments"]
    }


def started(cluster, name):
    return cluster.apply(reprieve.solve(cluster, name)).source("Workload", name)


def test_recorded_jobs_get_the_priority_and_quota_that_kueue_gave():
    folder = shared("recordings/job-manifests")
    paths = sorted(folder.glob("*.job.yaml"))
    assert len(paths) == 10
    for path in paths:
        cluster = reprieve.load(folder / "context.yaml", path)
        [name] = cluster.pending()
        ours = started(cluster, name)
        kueues = yaml.safe_load(path.with_name(path.name.replace(".job.", ".workload.")).read_text())
        assert (ours["spec"]["priority"], charged(ours)) == (kueues["spec"]["priority"], charged(kueues)), (
            name
        )
    assert reprieve.load(folder).pending() == []


def test_a_pytorch_master_comes_first_however_it_is_written():
    roles = {"Worker": {"replicas": 3, "template": template()}, "Master": {"template": template()}}
    assert counts(spec_of(job("PyTorchJob", spec={"pytorchReplicaSpecs": roles}))) == [
        ("master", 1),
        ("worker", 3),
    ]


def test_a_job_set_multiplies_replicas_by_the_pods_of_one_job():
    inner = {"parallelism": 4, "completions": 3, "template": template()}
    jobs = [
        {"name": "workers", "replicas": 2, "template": {"spec": inner}},
        {"name": "driver", "template": {"spec": {"template": template()}}},
    ]
    assert counts(spec_of(job("JobSet", spec={"replicatedJobs": jobs}))) == [("workers", 6), ("driver", 1)]


@pytest.mark.parametrize(
    ("job_settings", "cluster_settings", "cpu"),
    [
        ({}, {}, {"head": "100m", "gpus": "6", "submitter": "500m"}),
        ({"submissionMode": "HTTPMode"}, {}, {"head": "100m", "gpus": "6"}),
        ({"submissionMode": "SidecarMode"}, {}, {"head": "600m", "gpus": "6"}),
        ({"submissionMode": "HTTPMode"}, {"enableInTreeAutoscaling": True}, {"head": "600m", "gpus": "6"}),
        ({"submissionMode": "HTTPMode"}, {"gcsFaultToleranceOptions": {}}, {"head": "200m", "gpus": "6"}),
    ],
)
def test_a_ray_job_is_charged_for_what_kuberay_adds(job_settings, cluster_settings, cpu):
    group = {"groupName": "gpus", "replicas": 3, "numOfHosts": 2, "template": template({"cpu": 1})}
    ray = {"headGroupSpec": {"template": template({"cpu": "100m"})}, "workerGroupSpecs": [group]}
    cluster = b.cluster(
        QUEUES, job("RayJob", spec={"rayClusterSpec": ray | cluster_settings, **job_settings})
    )
    found = {name: each["cpu"] for name, each in charged(started(cluster, "q/train")).items()}
    assert found == {name: parse_quantity(amount) for name, amount in cpu.items()}


def test_annotations_give_partial_admission_and_topology():
    pods = template(annotations={"kueue.x-k8s.io/podset-required-topology": b.RACK})
    fewest = {"kueue.x-k8s.io/job-min-parallelism": "2"}
    [pod_set] = spec_of(job(spec={"parallelism": 5, "template": pods}, annotations=fewest))["podSets"]
    assert (pod_set["minCount"], pod_set["topologyRequest"]) == (2, {"required": b.RACK})


def test_priority_falls_back_to_the_lowest_global_default_and_follows_its_class():
    defaults = [priority_class(f"d{n}", n, "PriorityClass", globalDefault=True) for n in (7, 3)]
    assert spec_of(job(), defaults)["priority"] == 3
    cluster = b.cluster(QUEUES, job(priority="high"), priority_class("high", 9, "PriorityClass"))
    assert "derived-workload" in b.codes(reprieve.solve(cluster, "q/train"))
    assert cluster.source("Workload", "q/train")["spec"]["priority"] == 0
    assert cluster.update(priority_class("high", 5)).source("Workload", "q/train")["spec"]["priority"] == 5


@pytest.mark.parametrize("kind", ["Job", "Pod"])
def test_a_job_and_its_workload_count_once_in_whichever_order_they_come(kind):
    submitted = job(kind, spec=template()["spec"] if kind == "Pod" else None, uid="u1")
    workload = owned(b.pending("q/made-1a2b3", 1), kind)
    for cluster in [
        b.cluster(QUEUES, submitted, workload),
        b.cluster(QUEUES, submitted).update(workload),
        b.cluster(QUEUES, workload).update(submitted),
    ]:
        assert cluster.pending() == ["q/made-1a2b3"]
        assert reprieve.solve(cluster, "q/train").workload == "q/made-1a2b3"


def test_a_changed_job_changes_the_workload_that_waits_for_it():
    cluster = b.cluster(QUEUES, job(uid="u1"), owned(b.pending("q/made", 1)))
    cluster = cluster.update(job(spec={"parallelism": 4, "template": template()}))
    assert counts(cluster.source("Workload", "q/made")["spec"]) == [("main", 4)]


@pytest.mark.parametrize(
    ("manifest", "why"),
    [
        (job(queue=None), "no kueue.x-k8s.io/queue-name label"),
        (job(ownerReferences=[{"kind": "JobSet", "name": "set"}]), "part of JobSet set"),
        (job(status={"conditions": [b.condition("Complete")]}), "finished"),
        (job("Pod", spec=template(nodeName="n1")["spec"]), "already started"),
    ],
)
def test_jobs_without_a_workload_say_why(manifest, why):
    cluster = b.cluster(QUEUES, manifest)
    assert cluster.pending() == []
    with pytest.raises(reprieve.InputError, match=why):
        reprieve.solve(cluster, "q/train")


def test_the_pods_of_a_group_share_one_workload():
    group = {
        "labels": {"kueue.x-k8s.io/pod-group-name": "gang"},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": "4"},
    }
    pods = [job("Pod", f"p{n}", template(gpus)["spec"], **group) for n, gpus in enumerate([1, 2, 2])]
    assert counts(spec_of(pods, name="q/gang")) == [("p0", 1), ("p1", 3)]


def test_generated_names_default_queues_and_equal_names():
    unnamed = job(queue=None, generateName="sample-")
    del unnamed["metadata"]["name"]
    default = b.manifest("LocalQueue", "default", {"clusterQueue": "q"}, "q")
    cluster = b.cluster(QUEUES, default, unnamed, job(), job("Pod", spec=template()["spec"]))
    assert cluster.pending() == ["q/pod-train", "q/sample", "q/train"]


def test_a_job_and_its_derived_workload_go_together():
    cluster = pickle.loads(pickle.dumps(b.cluster(QUEUES, job())))
    assert cluster.update(remove=[job()]).pending() == []
    assert cluster.update(remove="q/train").update(priority_class("any", 1)).pending() == []
    running = cluster.apply(reprieve.solve(cluster, "q/train"))
    assert running.update(priority_class("any", 1)).pending() == []


def test_a_fault_in_a_job_names_its_field():
    with pytest.raises(reprieve.InputError, match=r"Job q/train: spec.template.spec.containers\[0\]"):
        b.cluster(QUEUES, job(spec={"template": template({"cpu": "two"})}))
