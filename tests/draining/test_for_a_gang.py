"""`drain --for`: the cheapest room for one gang, whatever the queues' policies say."""

import random
from collections import Counter
from itertools import combinations

import pytest

import reprieve
from tests import builders as b
from tests.builders import RACK
from tests.cli.test_review import command, written

RACKS = {"n1": "r1", "n2": "r1", "n3": "r2", "n4": "r2"}
NEVER = {"within": "Never", "reclaim": "Never"}


def site(*more):
    return [*b.topology(), *(b.node(name, rack=rack) for name, rack in RACKS.items()), *more]


def gang(gpus=8, priority=100, **wish):
    return b.pending("own/gang", gpus, priority, count=2, topologyRequest=wish or {"required": RACK})


@pytest.mark.parametrize("seed", range(40))
def test_the_fewest_victims_are_those_of_brute_force_across_cohorts(seed):
    draw = random.Random(seed)
    quotas = {name: draw.choice([4, 8, 12, 16]) for name in ("own", "mate", "other", "alone")}
    cohorts = {"own": draw.choice(["all", None]), "mate": "all", "other": "far", "alone": None}
    tree = ["own", "mate"] if cohorts["own"] else ["own"]
    of_cohort = draw.choice([0, 4])
    jobs = [
        (f"{draw.choice(list(quotas))}/{node}-{number}", gpus, node)
        for node in RACKS
        for number, gpus in enumerate(draw.choice([[8], [4, 4], [4, 2], [2, 2, 4], [4], []]))
    ]
    pod, shielded = draw.choice([2, 4, 8]), {name for name, *_ in jobs if draw.random() < 0.15}

    def fits(gone):
        staying, free = [each for each in jobs if each not in gone], Counter(dict.fromkeys(RACKS, 8))
        for _, gpus, node in staying:
            free[node] -= gpus
        seats = [sum(free[node] // pod for node in RACKS if RACKS[node] == rack) for rack in ("r1", "r2")]
        used = sum(gpus for name, gpus, _ in staying if name.split("/")[0] in tree)
        return max(seats) >= 2 and used + 2 * pod <= sum(map(quotas.get, tree)) + of_cohort * (len(tree) - 1)

    allowed = [each for each in jobs if each[0] not in shielded]
    sizes = (n for n in range(len(allowed) + 1) if any(map(fits, combinations(allowed, n))))
    cluster = b.cluster(
        site(gang(pod), b.cohort("all", quota=of_cohort)),
        [b.queue(name, quota, cohorts[name], **NEVER) for name, quota in quotas.items()],
        [
            b.running(name, gpus, 500, hosts=[node], minutes=1 if name in shielded else 60)
            for name, gpus, node in jobs
        ],
    )
    plan = reprieve.drain(cluster, for_workload="own/gang", protections="min-runtime=5m")
    fewest = next(sizes, None)
    assert (plan.outcome, plan.proof) == ("blocked" if fewest is None else "planned", "optimal")
    if fewest is not None:
        assert len(plan.victims) == fewest and not shielded.intersection(b.names(plan))
        assert fits([each for each in jobs if each[0] in b.names(plan)])
        assert {RACKS[node] for node in plan.nodes} == set(plan.domains) and len(plan.domains) == 1


def test_a_level_and_nodes_narrow_where_the_gang_goes(tmp_path):
    jobs = [b.running(f"own/{node}", 1, hosts=[node], minutes=age) for node, age in (("n1", 9), ("n3", 5))]
    objects = site(*b.queue("own", 32, **NEVER), gang(unconstrained=True), *jobs)
    cluster = b.cluster(objects)
    anywhere = reprieve.drain(cluster, for_workload="own/gang")
    assert (anywhere.victims, anywhere.nodes, anywhere.level) == ([], ["n2", "n4"], None)
    in_a_rack = reprieve.drain(cluster, for_workload="own/gang", level="rack")
    assert (b.names(in_a_rack), in_a_rack.domains) == (["own/n3"], ["r2"])
    assert in_a_rack.victims[0].restart.nodes == ["n1"]
    _, text = command("drain", written(tmp_path / "c.json", *objects), "--for=gang", f"-l{RACK}=r1")
    assert "Starting own/gang on n1 and n2 evicts 1 workload" in text and "cordon" not in text


def test_a_victim_that_would_take_its_room_back_is_named():
    jobs = [b.running(f"own/{node}", 8, 500, hosts=[node]) for node in RACKS]
    plan = reprieve.drain(b.cluster(site(b.queue("own", 32), gang()), jobs), for_workload="own/gang")
    assert "evicted-again" in b.codes(plan)


@pytest.mark.parametrize(
    ("objects", "options", "cause"),
    [
        (site(b.queue("own", 32, stopPolicy="Hold"), gang()), {}, "no eviction would start"),
        (site(b.queue("own", 32), gang()), {"count": 2}, "as many nodes as"),
        (site(b.queue("own", 32), b.running("own/gang", 1, hosts=["n1"])), {}, "not pending"),
        (
            [b.flavor(), b.node("n1"), b.queue("own", 8), b.pending("own/gang", 8)],
            {},
            "not placed by topology",
        ),
    ],
)
def test_what_no_drain_can_start_is_refused(objects, options, cause):
    with pytest.raises(reprieve.InputError, match=cause):
        reprieve.drain(b.cluster(objects), for_workload="own/gang", **options)
