"""Guarantees and validation of a queues.yaml."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reprieve
from tests.builders import GPU
from tests.yunikorn import builders as y


def queue(name, guaranteed=None, max=None, *children, **rest):
    stated = {"guaranteed": guaranteed, "max": max}
    resources = {key: {GPU: amount} for key, amount in stated.items() if amount}
    return {"name": name, "resources": resources, "queues": list(children), **rest}


def config(*queues, **partition):
    return {
        "partitions": [{"name": "default", "queues": [{"name": "root", "queues": list(queues)}], **partition}]
    }


def gist(document, path="root.a"):
    [found] = [each for each in reprieve.review([document]).guarantees if each.queue == path]
    if example := found.counterexample:
        plan = reprieve.solve(reprieve.from_objects(example.objects), example.workload, policy="greedy")
        assert (plan.outcome, plan.after_delay) == ("blocked", None)
    return found.holds, found.sure, [each.code for each in found.obstacles]


def policy(value):
    return {"properties": {"preemption.policy": value}}


A, B = queue("a", 8), queue("b", 8)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (config(A, queue("b", 8, 8)), (True, 8, [])),
        (config(A, queue("b", 8, 11)), (False, 5, ["priority-and-size"])),
        (config(A, queue("b", 8, **policy("disabled"))), (False, 0, ["preemption-disabled"])),
        (config(queue("a", 8, **policy("fence")), B), (False, 0, ["fence"])),
        (config(A, queue("b", 8, properties={"priority.offset": "10"})), (False, 0, ["priority-offset"])),
        (config(A, B, preemption={"enabled": False}), (False, 0, ["preemption-off"])),
        (config(queue("a", 8, 4), queue("b", 8, 8)), (False, 4, ["above-max"])),
        (config(A, queue("b", parent=True)), (False, 0, ["priority-and-size"])),
        (config(A, placementrules=[{"name": "user", "create": True}]), (False, 0, ["priority-and-size"])),
        (
            config(queue("a", 8, limits=[{"users": ["*"], "maxresources": {GPU: 2}}])),
            (None, 0, ["user-limit"]),
        ),
    ],
)
def test_a_leaf(document, expected):
    assert gist(document) == expected


def test_a_parent_and_its_leaves():
    document = config(queue("p", 8, None, queue("x", 4), queue("y", 4)), queue("b", 8, 8))
    assert (gist(document, "root.p"), gist(document, "root.p.x")[0]) == ((True, 8, []), False)


def test_a_dump_gives_the_nodes():
    dump = y.dump([y.queue("root.a", 6), y.queue("root.b", 6)], [y.node("n", 8)], [])
    assert gist(dump) == (False, 0, ["over-promised"])


def test_only_a_setting_breaks_a_guarantee_anew():
    def newly(new):
        return [
            each.queue
            for each in reprieve.review([new], [config(A, B)]).changes.guarantees
            if each.newly_broken
        ]

    assert newly(config(A, queue("b", 9))) == []
    assert newly(config(A, queue("b", 8, **policy("disabled")))) == ["root.a"]


def test_a_removed_queue_loses_its_guarantee_and_keeps_its_pods():
    changes = reprieve.review([config(A)], reprieve.from_objects(y.crowded())).changes
    assert ("Queue root.b", "deleted") in [(each.object, each.change) for each in changes.objects]
    assert [(each.change, len(each.workloads)) for each in changes.running] == [("orphaned", 4)]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (config(queue("a", 8, 4)), ["the guarantee exceeds the max"]),
        (config(queue("a", maxaplications=1), queue("b c")), ["no such key", "pattern"]),
        (config(queue("p", None, None, A, maxapplications=5)), ["must be set"]),
        (
            config(queue("a", 2, 4, limits=[{"users": ["u", "u"], "maxresources": {GPU: 5}}])),
            ["above the queue's max", "twice"],
        ),
        (config(A, B), []),
    ],
)
def test_what_yunikorn_rejects(document, words):
    found = reprieve.review([document]).rejections
    assert len(found) == len(words) and all(
        word in each.message for word, each in zip(words, found, strict=True)
    )


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_a_proof_leaves_room_beside_every_usage(seed):
    dice, capacity = random.Random(seed), 6
    most = {path: dice.choice([None, 1, 2, 3, 4]) for path in ("root.p", "root.p.a", "root.p.b", "root.c")}
    nominal = dice.randint(1, 3)
    queues = [y.queue(path, nominal * (path == "root.p.a") or None, limit) for path, limit in most.items()]
    limit = {path: each or capacity for path, each in most.items()}
    room = min(
        min(limit["root.p.a"], limit["root.p"] - b, capacity - b - c)
        for b in range(min(limit["root.p.b"], limit["root.p"]) + 1)
        for c in range(min(limit["root.c"], capacity - b) + 1)
    )
    assert gist(y.dump(queues, [y.node("n", capacity)], []), "root.p.a")[:2] == (
        room >= nominal,
        min(room, nominal),
    )
