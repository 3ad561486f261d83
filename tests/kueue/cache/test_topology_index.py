"""Updates keep the index of the nodes, and give what a fresh one would."""

import random

from hypothesis import given
from hypothesis import strategies as st

from reprieve.cluster import state_of
from tests import builders as b
from tests.kueue.scenes import RACKS, racks


def pod(name, node, gpus=1, phase="Running"):
    spec = b.pod_set(gpus)["template"]["spec"] | {"nodeName": node}
    return b.manifest("Pod", name, spec, "other", "v1", status={"phase": phase})


def index(cluster):
    snapshot = state_of(cluster).snapshot
    leaves = snapshot.topology.layouts["a"].leaves
    used = {key: {name: n for name, n in each.items() if n} for key, each in snapshot.topology_usage.items()}
    outside = {node: snapshot.topology.outside(node) for node in RACKS}
    return list(leaves.items()), {key: each for key, each in used.items() if each}, outside


def test_a_pod_event_touches_only_its_own_node():
    cluster = racks()
    before, after = (dict(index(each)[0]) for each in (cluster, cluster.update([pod("p", "n2")])))
    assert [key for key in before if after[key] is not before[key]] == [("n2",)]
    assert after["n2",].capacity[b.GPU] == 3


@given(seed=st.integers())
def test_any_updates_give_the_index_of_a_fresh_cluster(seed):
    dice, objects = random.Random(seed), {}
    nodes = [b.node(name, 4, rack) for name, rack in RACKS.items()]
    for each in (*b.topology(), *nodes, *b.queue("ours", 40)):
        objects[each["kind"], each["metadata"]["name"]] = each
    cluster = b.cluster(*objects.values())
    for _ in range(8):
        host, number = dice.choice(list(RACKS)), dice.randint(1, 3)
        changed = dice.choice(
            [
                pod(f"p{number}", host, dice.randint(1, 2), dice.choice(["Running", "Running", "Succeeded"])),
                b.running(f"ours/w{number}", 1, hosts=[host]),
                b.node(host, 4, RACKS[host], ready=number > 1),
                b.queue("ours", number)[0],
            ]
        )
        key = changed["kind"], changed["metadata"]["name"]
        if key in objects and key[0] in ("Pod", "Workload") and dice.random() < 0.4:
            cluster = cluster.update(remove=[objects.pop(key)])
        else:
            objects[key] = changed
            cluster = cluster.update([changed])
        if dice.random() < 0.6:
            assert index(cluster) == index(b.cluster(*objects.values()))
