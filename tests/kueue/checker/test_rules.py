"""Each rule alone: a set that keeps it, a set that breaks only it, and a search that falls for that set
once the rule's constraint is removed."""

from typing import NamedTuple

import pytest

import reprieve
from tests import builders as b
from tests import solving
from tests.builders import GPU

NEW = "ours/new"


class Scene(NamedTuple):
    rule: str
    objects: list
    tempting: list
    legal: list | None


def run(key, gpus, **rest):
    return b.running(key, gpus, **rest)


def two_resources(gpus, cpus):
    return {"a": {GPU: gpus, "cpu": cpus}}


SCENES = {
    "a queue may not evict in order to borrow": Scene(
        "K0",
        [b.queue("ours", 2), b.queue("lender", 2), run("ours/low", 2), b.pending(NEW, 4)],
        ["ours/low"],
        None,
    ),
    "a higher priority is protected": Scene(
        "K1",
        [
            b.queue("ours", 4),
            run("ours/high", 2, priority=999),
            run("ours/a", 1),
            run("ours/b", 1),
            b.pending(NEW, 2),
        ],
        ["ours/high"],
        ["ours/a", "ours/b"],
    ),
    "a queue that is full of its own may not reclaim": Scene(
        "K2",
        [
            b.queue("ours", two_resources(2, 2)),
            b.queue("theirs", two_resources(0, 0)),
            run("ours/gpu", 2),
            run("theirs/cpu", {"cpu": 2}),
            b.pending(NEW, {GPU: 1, "cpu": 1}),
        ],
        ["ours/gpu", "theirs/cpu"],
        None,
    ),
    "the request must fit": Scene(
        "K3", [b.queue("ours", 2), run("ours/low", 2), b.pending(NEW, 1)], [], ["ours/low"]
    ),
    "a lending limit keeps freed quota at home": Scene(
        "K3",
        [
            b.queue("ours", 2),
            b.queue("theirs", {"a": {GPU: (4, None, 0)}}),
            run("theirs/big", 5),
            run("ours/high", 1, priority=999),
            b.pending(NEW, 2),
        ],
        [],
        None,
    ),
    "whoever reclaims may not end up borrowing": Scene(
        "K4",
        [
            b.queue("ours", 4),
            b.queue("theirs", 2),
            *(run(f"ours/{name}", 1) for name in "abc"),
            run("theirs/big", 3),
            b.pending(NEW, 3),
        ],
        ["theirs/big"],
        ["ours/a", "ours/b", "ours/c"],
    ),
    "a queue gives no more once it has stopped borrowing": Scene(
        "K5",
        [
            b.queue("ours", 4),
            b.queue("modest", 3),
            b.queue("greedy", 0),
            run("modest/a", 2),
            run("modest/b", 2),
            *(run(f"greedy/{name}", 1) for name in "abc"),
            b.pending(NEW, 4),
        ],
        ["modest/a", "modest/b"],
        ["greedy/a", "greedy/b", "modest/a"],
    ),
    "a lower share is safe from a higher one": Scene(
        "K5",
        [
            b.fair_sharing("LessThanInitialShare"),
            b.queue("lender", 9),
            b.queue("ours", 0),
            b.queue("modest", 0),
            b.queue("greedy", 0),
            run("modest/a", 2),
            *(run(f"greedy/{name}", 1) for name in "abcdefg"),
            b.pending(NEW, 2),
        ],
        ["modest/a"],
        ["greedy/a", "greedy/b"],
    ),
    "freed quota is not a freed node": Scene(
        "K6",
        [
            b.topology(),
            b.queue("ours", 5),
            b.node("n1", 2),
            b.node("n2", 3),
            run("ours/a", 1, hosts=["n1"]),
            run("ours/b", 1, hosts=["n1"]),
            run("ours/wide", 1, hosts=["n2"]),
            run("ours/high", 2, hosts=["n2"], priority=999),
            run("ours/elsewhere", 2, hosts=["gone"]),
            b.queue("lender", 2),
            b.pending(NEW, 2, topologyRequest={"required": b.HOST}),
        ],
        ["ours/elsewhere"],
        ["ours/a", "ours/b"],
    ),
}


def cluster_of(scene):
    return b.cluster(*([] if scene.rule == "K6" else [b.flavor()]), *scene.objects)


@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_the_checker_names_the_one_rule_that_is_broken(scene):
    assert b.broken(cluster_of(scene), NEW, *scene.tempting) == {scene.rule}
    assert scene.legal is None or b.broken(cluster_of(scene), NEW, *scene.legal) == set()


@pytest.mark.parametrize("passes_off", [(), ("branching", "relaxation")], ids=["bounds", "CP-SAT"])
@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_the_search_keeps_the_rule_only_because_of_its_constraint(scene, passes_off):
    cluster = cluster_of(scene)
    kept = solving.unchecked(cluster, NEW, passes_off=passes_off)
    assert (kept and len(kept.victims)) == (scene.legal and len(scene.legal))
    assert kept is None or b.broken(cluster, NEW, *kept.victims) == set()
    fooled = solving.unchecked(cluster, NEW, rules_off=[scene.rule], passes_off=passes_off)
    assert sorted(fooled.victims) == scene.tempting


def test_a_plan_that_fails_its_check_is_thrown_away_loudly():
    plan = solving.solve(
        cluster_of(SCENES["a higher priority is protected"]), NEW, guard=False, rules_off=["K1"]
    )
    assert (plan.produced_by, plan.proof, b.names(plan)) == ("greedy", "bounded", b.names(plan.baseline))
    assert plan.warnings[-1].code == "internal-error" and "ours/high" in plan.warnings[-1].message


@pytest.mark.parametrize(
    ("proposal", "said"),
    [
        ({"flavors": {"main": {GPU: "z"}}}, "needs one flavor"),
        ({"counts": {"main": 7}}, "count of 7"),
        ({"counts": {"other": 1}}, "no pod set other"),
        ({"victims": ["ours/low", "ours/low"]}, "listed 2 times"),
        ({"victims": ["ours/low", NEW]}, "holds no quota"),
    ],
)
def test_a_proposal_that_makes_no_sense_is_illegal(proposal, said):
    verdict = reprieve.check(cluster_of(SCENES["the request must fit"]), NEW, reprieve.Proposal(**proposal))
    assert not verdict.legal and said in verdict.violations[0].message
