"""The pod sets of each kind, as Kueue's integration for it makes them, and what gets a warning instead."""

import pytest

import reprieve
from reprieve.kueue.jobs.deriving import MOST_COPIES
from reprieve_models.quantities import parse_quantity
from tests import builders as b
from tests.kueue.jobs.manifests import PRIORITY, QUEUE, job, owned, priority_class, template
from tests.kueue.jobs.test_jobs import QUEUES, charged, counts, spec_of, started

POD = {"template": template()}
RAY = {
    "headGroupSpec": POD,
    "workerGroupSpecs": [{"groupName": "GPUs", "replicas": 3, "numOfHosts": 2, **POD}],
}
QUEUED = {"metadata": {"labels": {QUEUE: "main"}}}
ANCESTOR = "trainer.kubeflow.org/trainjob-ancestor-step"


def roles(**replicas):
    return {role: {"replicas": count, **POD} for role, count in replicas.items()}


def group(**fields):
    return {"leaderWorkerTemplate": {"size": 4, "workerTemplate": template(), **fields}}


def wrapped(*components):
    return {"components": [each if "podSets" in each else {"template": each} for each in components]}


@pytest.mark.parametrize(
    ("kind", "spec", "expected"),
    [
        ("MPIJob", {"mpiReplicaSpecs": roles(Worker=4, Launcher=1)}, "launcher=1 worker=4"),
        ("JAXJob", {"jaxReplicaSpecs": roles(Worker=2, Master=1)}, "worker=2"),
        ("PaddleJob", {"paddleReplicaSpecs": roles(Worker=2, Master=1)}, "master=1 worker=2"),
        ("XGBoostJob", {"xgbReplicaSpecs": roles(Worker=2, Master=1)}, "master=1 worker=2"),
        (
            "TFJob",
            {"tfReplicaSpecs": roles(Evaluator=1, Worker=3, PS=2, Chief=1), "enableDynamicWorker": True},
            "chief=1 ps=2 worker=3 evaluator=1",
        ),
        ("RayCluster", RAY, "head=1 gpus=6"),
        ("RayService", {"rayClusterConfig": RAY}, "head=1 gpus=6"),
        ("StatefulSet", {"replicas": 3, **POD}, "main=3"),
        ("Deployment", POD, "main=1"),
        ("LeaderWorkerSet", group(), "main=4"),
        ("LeaderWorkerSet", group(leaderTemplate=template()), "leader=1 worker=3"),
        (
            "CronJob",
            {"jobTemplate": QUEUED | {"spec": {"parallelism": 5, "completions": 2, **POD}}},
            "main=2",
        ),
        (
            "AppWrapper",
            wrapped(
                b.manifest("Service", "front", api="v1"),
                job("Deployment", spec={"replicas": 3, **POD}),
                job("RayJob", spec={"rayClusterSpec": RAY, "submitterPodTemplate": template()}),
                job("Pod", spec=template()["spec"]),
                {
                    "podSets": [{"path": "template.spec.all[1].template", "replicas": 7}],
                    "template": b.manifest("Fleet", "f", {"all": [{}, POD]}, api="example.org/v1"),
                },
            ),
            "train-0=3 train-1=1 train-2=3 train-3=1 train-4=7",
        ),
    ],
)
def test_pod_sets(kind, spec, expected):
    cluster = b.cluster(QUEUES, job(kind, spec=spec))
    found = counts(cluster.source("Workload", "q/train")["spec"])
    assert " ".join(f"{name}={count}" for name, count in found) == expected
    assert (cluster.pending(), "unread-job" in b.codes(cluster)) == (["q/train"], False)


@pytest.mark.parametrize(("kind", "spec"), [("Deployment", POD), ("LeaderWorkerSet", group())])
def test_each_replica_has_its_own_workload_and_starts_alone(kind, spec):
    cluster = b.cluster(QUEUES, job(kind, spec={"replicas": 3, **spec}))
    assert cluster.pending() == ["q/train", "q/train-2", "q/train-3"]
    cluster = cluster.apply(reprieve.solve(cluster, "q/train")).update(priority_class("any", 1))
    assert cluster.pending() == ["q/train-2", "q/train-3"]
    assert len(cluster.update(job(kind, spec={"replicas": 2**31 - 1, **spec})).pending()) == MOST_COPIES - 1


def test_a_deployment_counts_the_labels_and_the_workloads_of_its_pods():
    pods = template() | {"metadata": {"labels": {QUEUE: "main", PRIORITY: "high"}}}
    web = job("Deployment", spec={"replicas": 2, "template": pods}, queue=None)
    assert spec_of(web, priority_class("high", 8))["priority"] == 8
    real = owned(b.pending("q/pod-1", 1), "Pod", "train-7d9c5b6f4-x2k8p")
    assert b.cluster(QUEUES, web, real).pending() == ["q/pod-1", "q/train"]


def test_the_job_of_a_cron_job_has_its_own_workload():
    assert spec_of(job(ownerReferences=[{"kind": "CronJob", "name": "nightly"}]))["queueName"] == "main"


def test_spark_is_charged_for_what_kueue_reads():
    driver = {"cores": 8, "coreRequest": "500m", "memory": "512m", "memoryOverhead": "1g"}
    sidecar = template({"cpu": 1})["spec"]["containers"]
    executor = {"instances": 3, "coreLimit": 2, "gpu": {"name": b.GPU, "quantity": 2}, "sidecars": sidecar}
    cluster = b.cluster(QUEUES, job("SparkApplication", spec={"driver": driver, "executor": executor}))
    assert charged(started(cluster, "q/train")) == {
        "driver": {"cpu": parse_quantity("500m"), "memory": parse_quantity("512Mi")},
        "executor": {"cpu": parse_quantity("9"), b.GPU: parse_quantity("6")},
    }


def step(name, ancestor=None):
    pods = template({"cpu": 1}, nodeSelector={"zone": "a"})
    pods["spec"]["containers"][0]["name"] = "node"
    labels = {"metadata": {"labels": {ANCESTOR: ancestor}}} if ancestor else {}
    return {"name": name, "template": {**labels, "spec": {"template": pods}}}


def runtime(policy, *steps, kind="ClusterTrainingRuntime"):
    spec = {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": list(steps)}}}
    return b.manifest(
        kind, "rt", spec, None if kind.startswith("Cluster") else "q", "trainer.kubeflow.org/v1alpha1"
    )


TORCH = [step("data", "dataset-initializer"), step("node", "trainer")]
MPI = [step("launcher", "trainer"), step("node")]


@pytest.mark.parametrize(
    ("policy", "steps", "nodes", "expected"),
    [
        ({"numNodes": 2, "torch": {}}, TORCH, None, [("data", 1, 0), ("node", 2, 4)]),
        ({"numNodes": 2, "torch": {}}, TORCH, 5, [("data", 1, 0), ("node", 5, 4)]),
        ({"numNodes": 1, "mpi": {}}, MPI, 5, [("launcher", 1, 4), ("node", 5, 0)]),
        ({"numNodes": 1, "mpi": {"runLauncherAsNode": True}}, MPI, 5, [("launcher", 1, 4), ("node", 4, 4)]),
    ],
)
def test_a_train_job_sizes_its_runtime(policy, steps, nodes, expected):
    trainer = {"numNodes": nodes, "resourcesPerNode": {"limits": {b.GPU: 4}}}
    train = job("TrainJob", spec={"runtimeRef": {"name": "rt"}, "trainer": trainer})
    found = [
        (
            each["name"],
            each["count"],
            each["template"]["spec"]["containers"][0]["resources"].get("limits", {}),
        )
        for each in spec_of(train, runtime(policy, *steps))["podSets"]
    ]
    assert [(name, count, limits.get(b.GPU, 0)) for name, count, limits in found] == expected


def test_a_train_job_waits_for_its_runtime_and_patches_it():
    pods = {"spec": {"nodeSelector": {"pool": "b"}, "containers": [{"name": "node", "env": []}]}}
    steps = [{"name": "node", "template": {"spec": {"template": pods}}}]
    patch = {"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": steps}}}}
    spec = {"runtimeRef": {"name": "rt", "kind": "TrainingRuntime"}, "runtimePatches": [patch]}
    cluster = b.cluster(QUEUES, job("TrainJob", spec=spec), runtime({}, *TORCH))
    assert "kubectl get trainingruntime rt -n q -o yaml" in unread(cluster)
    cluster = cluster.update(runtime({}, *TORCH, kind="TrainingRuntime"))
    node = cluster.source("Workload", "q/train")["spec"]["podSets"][1]["template"]["spec"]
    assert (node["nodeSelector"], "resources" in node["containers"][0]) == ({"zone": "a", "pool": "b"}, True)
    assert unread(cluster) == ""


def unread(cluster):
    return " ".join(each.message for each in cluster.warnings if each.code == "unread-job")


def foreign(kind, spec=None, **metadata):
    return job(kind, spec=spec or {"any": 1}, **metadata) | {"apiVersion": "example.org/v1"}


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (foreign("Notebook"), "does not manage this kind of example.org/v1"),
        (foreign("Job"), "does not manage this kind of example.org/v1"),
        (foreign("Workflow", {"steps": [QUEUED]}, queue=None), "in spec.steps[0].metadata.labels. Give"),
        (job(spec={"template": template() | QUEUED}, queue=None), "stands in spec.template.metadata.labels"),
        (job(queue=None, annotations={QUEUE: "main"}, uid="u1"), "stands in metadata.annotations"),
        (job(queue=None, labels={"kueue.x-k8s.io/queue_name": "main"}), "queue_name is spelt differently"),
        (
            job("CronJob", spec={"jobTemplate": {"spec": POD}}),
            "looks for it in spec.jobTemplate.metadata.labels",
        ),
        (job("StatefulSet", spec={"replicas": 0, **POD}), "scaled to 0"),
        (job("RayJob", spec={"clusterSelector": {"a": "b"}}), "no Ray cluster of its own"),
    ],
)
def test_what_names_a_queue_and_gets_no_workload_is_never_silent(manifest, words):
    cluster = b.cluster(QUEUES, manifest)
    assert (cluster.pending(), words in unread(cluster)) == ([], True)
    with pytest.raises(reprieve.InputError) as caught:
        reprieve.solve(cluster, "q/train")
    assert words in str(caught.value)


def test_what_is_no_business_of_kueue_or_has_its_workload_is_silent():
    quiet = [
        job(name="elsewhere", queue=None, uid="u2"),
        job("Deployment", spec={"only": "a patch"}, queue=None),
        foreign("Policy", {"selector": {"matchLabels": {QUEUE: "main"}}}, queue=None),
        foreign("ReplicaSet", ownerReferences=[{"kind": "Deployment", "name": "web"}]),
        foreign("Notebook"),
        owned(b.pending("q/made", 1), "Notebook"),
    ]
    assert unread(b.cluster(QUEUES, quiet)) == ""


def test_hints_and_slices_reach_the_workload():
    slices = {
        f"kueue.x-k8s.io/podset-slice-{k}": v for k, v in [("required-topology", b.RACK), ("size", "2")]
    }
    pods = template(annotations={"reprieve/restart-cost": "2m", "private": "x", **slices})
    interval = {"reprieve/checkpoint-interval": "1h"}
    cluster = b.cluster(QUEUES, job(spec={"parallelism": 4, "template": pods}, annotations=interval))
    workload = cluster.source("Workload", "q/train")
    [pod_set] = workload["spec"]["podSets"]
    assert workload["metadata"]["annotations"] == interval
    assert pod_set["template"]["metadata"] == {"annotations": {"reprieve/restart-cost": "2m"}}
    assert pod_set["topologyRequest"] == {"podSetSliceRequiredTopology": b.RACK, "podSetSliceSize": "2"}


@pytest.mark.parametrize(
    ("kind", "spec", "words"),
    [
        ("TFJob", {"pytorchReplicaSpecs": roles(Worker=1)}, "spec.tfReplicaSpecs: expected at least one"),
        ("SparkApplication", {"driver": {}, "executor": {"instances": -1}}, "spec.executor.instances: "),
        ("AppWrapper", wrapped(b.manifest("Service", "s", api="v1")), "list their podSets"),
        ("AppWrapper", wrapped({"podSets": [{"path": "template.x"}], "template": {}}), "no pod template"),
        ("AppWrapper", wrapped(job(spec={"parallelism": 1})), r"components\[0\].template.spec.template: "),
    ],
)
def test_a_fault_names_the_job_and_the_field(kind, spec, words):
    with pytest.raises(reprieve.InputError, match=f"{kind} q/train: .*{words}"):
        b.cluster(QUEUES, job(kind, spec=spec))
