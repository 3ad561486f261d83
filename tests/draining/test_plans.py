"""Who runs on the nodes, what each loses, and where it starts again."""

import json

import pytest

import reprieve
from tests import builders as b
from tests.builders import BLOCK, GPU, HOST, RACK
from tests.cli.test_review import command, operator, written
from tests.shared import shared
from tests.yunikorn import builders as y

NODES = [b.node("n1"), b.node("n2"), b.node("n3", rack="r2")]


def placed(*more, nodes=NODES):
    return b.cluster(b.topology(), nodes, b.queue("q", 24), more)


def fates(plan):
    return {
        each.name: (each.restart.outcome, each.restart.nodes, each.restart.evicts) for each in plan.victims
    }


def test_a_victim_loses_all_its_pods_and_starts_where_there_is_room():
    [victim] = reprieve.drain(
        placed(b.running("q/gang", 8, hosts=["n1", "n2"], minutes=90)), nodes="n1"
    ).victims
    assert (victim.nodes, victim.gpus, victim.lost_s, victim.lost_gpu_hours) == (["n1"], 16, 5400, 24)
    assert (victim.restart.outcome, victim.restart.nodes) == ("starts", ["n2", "n3"])


def test_victims_compete_for_the_room_in_kueues_order():
    jobs = [
        b.running(f"q/{name}", 8, priority, hosts=[node])
        for name, priority, node in [("high", 9, "n1"), ("mid", 5, "n2"), ("low", 0, "n3")]
    ]
    assert fates(reprieve.drain(placed(jobs[:2]), selector=f"{RACK}=r1")) == {
        "q/high": ("starts", ["n3"], []),
        "q/mid": ("waits", [], []),
    }
    assert fates(reprieve.drain(placed(jobs), nodes=["n1"])) == {"q/high": ("preempts", ["n3"], ["q/low"])}


def test_given_nodes_are_listed_even_where_a_protection_forbids():
    plan = reprieve.drain(
        placed(b.running("q/new", 1, hosts=["n1"], minutes=1)), nodes="n1", protections="min-runtime=1h"
    )
    assert (plan.outcome, b.names(plan), len(plan.violations)) == ("blocked", ["q/new"], 1)


def test_gpus_are_devices_and_weights_change_only_the_measures():
    mig = {"cpu": 32, "nvidia.com/mig-3g.40gb": 2}
    plan = reprieve.drain(
        b.cluster(b.flavor(), b.queue("q", {"a": mig}), b.running("q/job", mig)), queue="q", quota={"cpu": 1}
    )
    assert (plan.victims[0].gpus, plan.victims[0].lost_gpu_hours, plan.measures["lost-work"]) == (2, 2, 1)


def test_racks_of_one_name_in_two_blocks_differ_and_cordoned_ones_are_not_chosen():
    nodes = [b.node("n1"), b.node("n2"), b.node("n3", rack="r2", unschedulable=True)]
    for node, block in zip(nodes, "xyy", strict=True):
        node["metadata"]["labels"][BLOCK] = block
    jobs = [b.running(f"q/{n}", 1, hosts=[host]) for n, host in enumerate(["n1", "n1", "n2"])]
    plan = reprieve.drain(
        b.cluster(b.topology((BLOCK, RACK, HOST)), nodes, b.queue("q", 24), jobs), level="rack"
    )
    assert (plan.domains, plan.nodes) == (["y/r1"], ["n2"]) and "out-of-service" in b.codes(plan)


def pod(name, node, gpus=0, owner=None, phase="Running", **marks):
    found = b.manifest(
        "Pod",
        name,
        b.pod_set(gpus)["template"]["spec"] | {"nodeName": node},
        "q",
        "v1",
        status={"phase": phase},
    )
    found["metadata"] |= marks | {"ownerReferences": [{"kind": owner[0], "name": owner[1]}] if owner else []}
    return found


def owned(kind, gpus=8):
    workload = b.running("q/wl", gpus)
    workload["metadata"]["ownerReferences"] = [{"kind": kind, "name": "train"}]
    return workload


@pytest.mark.parametrize(
    ("kind", "marks"),
    [
        ("Job", {"owner": ("Job", "train")}),
        ("JobSet", {"owner": ("Job", "train-w-0"), "labels": {"jobset.sigs.k8s.io/jobset-name": "train"}}),
        ("RayJob", {"labels": {"ray.io/cluster": "train-x7k2p"}}),
        ("Pod", {"labels": {"kueue.x-k8s.io/pod-group-name": "wl"}}),
        ("Other", {"annotations": {"kueue.x-k8s.io/workload": "wl"}}),
    ],
)
def test_without_topology_the_pods_show_the_nodes(kind, marks):
    others = (
        pod("web", "n1"),
        pod("agent", "n1", owner=("DaemonSet", "d")),
        pod("done", "n1", phase="Succeeded"),
    )
    cluster = b.cluster(
        b.flavor(),
        NODES,
        b.queue("q", 24),
        owned(kind),
        pod("p", "n1", 8, **marks),
        others,
        pod("big", "n2", 1),
    )
    plan = reprieve.drain(cluster, nodes="n1")
    assert (fates(plan), plan.other_pods) == ({"q/wl": ("starts", ["n3"], [])}, ["q/web"])
    assert fates(reprieve.drain(cluster, nodes=["n1", "n3"]))["q/wl"][0] == "unschedulable"


def test_a_lower_quota_warns_that_the_victim_would_borrow_its_way_back():
    jobs = b.running("q/big", 4), b.running("q/one", 1), b.running("q/two", 2)
    plan = reprieve.drain(
        b.cluster(b.flavor(), b.queue("q", 8), b.queue("r", 8), jobs), queue="q", quota={GPU: 4}
    )
    assert (b.names(plan), plan.quotas[0].used_after) == (["q/big"], 3) and "starts-again" in b.codes(plan)
    alone = reprieve.drain(b.cluster(b.flavor(), b.queue("q", 8), jobs), queue="q", quota={f"a:{GPU}": "4"})
    assert fates(alone)["q/big"][0] == "waits"


def test_yunikorn():
    pods = [y.pod("p", "root.b", "n1", 3), y.pod("agent", "root.b", "n1", 1, tags={y.REQUIRED_NODE: "n1"})]
    pods += [y.pod(name, "root.b", "n2", 1) for name in "xy"]
    cluster = y.cluster([y.queue("root.b", max=4)], [y.node("n1", 4), y.node("n2", 5)], pods)
    assert fates(reprieve.drain(cluster, count=1)) == {"ns/p": ("waits", [], [])}
    assert [
        f"ns/{name}" for name in y.names(reprieve.enforce_quota(cluster, "root.b", reach_max=True))
    ] == b.names(reprieve.drain(cluster, queue="root.b"))
    roomy = y.cluster([y.queue("root.b")], [y.node("n1", 4), y.node("n2", 5)], pods)
    assert fates(reprieve.drain(roomy, nodes="n1")) == {"ns/p": ("starts", ["n2"], [])}
    assert reprieve.drain(roomy, queue="root.b", quota={"cpu": 0}).outcome == "blocked"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give either"),
        ({"nodes": "n1", "queue": "q"}, "give either"),
        ({"nodes": "n11"}, "did you mean n1"),
        ({"selector": "pool=none"}, "no node matches"),
        ({"level": "row"}, "no node label"),
        ({"level": "rack", "count": 3}, "more than the 2 racks"),
        ({"count": 0}, "1 or more"),
        ({"queue": "z"}, "no queue"),
        ({"queue": "q", "quota": {"gpu": 1}}, "did you mean nvidia.com/gpu"),
        ({"queue": "q", "quota": {GPU: "few"}}, "not a quantity"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(reprieve.InputError, match=message):
        reprieve.drain(placed(), **arguments)


def test_without_topology_or_pods_it_does_not_say_that_nobody_runs():
    with pytest.raises(reprieve.InputError, match="no Pods"):
        reprieve.drain(b.cluster(b.flavor(), NODES, b.queue("q", 8), b.running("q/job", 1)), nodes="n1")


@pytest.mark.parametrize("name", ["drain-queue", "drain-quota"])
def test_an_overlay_names_the_queues_to_empty(name):
    _, text = command(
        "drain",
        operator("base"),
        operator("jobs"),
        "--running",
        "b/hog",
        "--overlay",
        operator(name),
        "-o",
        "json",
    )
    assert [(each["name"], each["restart"]["outcome"]) for each in json.loads(text)["victims"]] == [
        ("b/hog", "waits")
    ]


def test_the_terminal(tmp_path):
    file = written(
        tmp_path / "c.json",
        b.topology(),
        NODES,
        b.queue("q", 24),
        b.running("q/job", 8, hosts=["n3"]),
        b.pending("q/now", 1),
    )
    text = " ".join(command("drain", file, "--level", "rack", "--count", 2)[1].split())
    assert "Draining racks r1 and r2 (3 nodes) evicts 1 workload and loses 8 GPU-hours." in text
    assert "Proven: no choice has a lower number of evictions" in text


def test_two_racks_of_2048_nodes():
    cluster = reprieve.load(shared("cases/kueue-scale/2048-nodes.json.gz"))
    plan = reprieve.drain(cluster, level="rack", count=2, restarts=False)
    assert (plan.proof, plan.bounds["victims"], len(plan.victims), len(plan.nodes)) == ("optimal", 42, 42, 32)
