"""YuniKorn's rules at their boundaries, one at a time."""

import pytest

import reprieve
from reprieve.cluster import decide
from reprieve.contract.options import Options
from reprieve.search.problem import Choice
from tests.yunikorn.builders import REQUIRED_NODE, ask, broken, cluster, node, pod, queue

GPU = "nvidia.com/gpu"
ASKER, OTHER = "root.p.a", "root.q.b"


def scene(victim=None, asked=None, n1=None, more=(), **queues):
    """One pod of another branch fills the node. `queues` changes p, a, q or b."""
    paths = {"p": "root.p", "a": ASKER, "q": "root.q", "b": OTHER}
    settings = {"a": {"guaranteed": 4}} | queues
    return cluster(
        [queue(path, **settings.get(name, {})) for name, path in paths.items()],
        [node("n1", 2, **(n1 or {})), node("n2", 1), node("spare", 9)],
        [
            pod(**{"key": "x", "queue": OTHER, "node": "n1", "resource": 2, **(victim or {})}),
            ask(**{"key": "ask", "queue": ASKER, "resource": 2, "priority": 5, **(asked or {})}),
            *more,
        ],
    )


FENCE, PINNED = {"isPriorityFence": True}, {"requiredNodeId": "n1"}
CASES = {
    "as it is": ({}, set()),
    "an equal priority": ({"victim": {"priority": 5}}, set()),
    "a higher priority": ({"victim": {"priority": 6}}, {"L1"}),
    "our offsets add up": (
        {"victim": {"priority": 8}, "p": {"priorityOffset": 2}, "a": {"guaranteed": 4, "priorityOffset": 1}},
        set(),
    ),
    "our offsets fall short": ({"victim": {"priority": 8}, "p": {"priorityOffset": 2}}, {"L1"}),
    "their offsets add up": (
        {"victim": {"priority": 3}, "q": {"priorityOffset": 2}, "b": {"priorityOffset": 1}},
        {"L1"},
    ),
    "their offsets fall short": ({"victim": {"priority": 3}, "q": {"priorityOffset": 2}}, set()),
    "our fence replaces our priority": (
        {"victim": {"priority": 3}, "p": FENCE | {"priorityOffset": 2}},
        {"L1"},
    ),
    "their fence hides their priority": (
        {"victim": {"priority": 9}, "q": FENCE | {"priorityOffset": 5}},
        set(),
    ),
    "their fence is too high": ({"q": FENCE | {"priorityOffset": 6}}, {"L1"}),
    "the own queue": ({"victim": {"queue": ASKER}}, {"L1", "L5"}),
    "a preemption fence": ({"p": {"isPreemptionFence": True}}, {"L1"}),
    "preemption is disabled there": ({"b": {"preemptionEnabled": False}}, {"L1"}),
    "just within its guarantee": ({"b": {"guaranteed": 2}}, {"L1", "L5"}),
    "just above its guarantee": ({"b": {"guaranteed": 1}}, set()),
    "above its own guarantee, within its parent's": ({"b": {"guaranteed": 1}, "q": {"guaranteed": 9}}, set()),
    "above a guarantee that is not asked for": (
        {"victim": {"resource": {"vcore": 2, GPU: 2}}, "b": {"guaranteed": {GPU: 1}}},
        {"L5"},
    ),
    "another resource type": ({"victim": {"resource": {GPU: 1}}}, {"L1"}),
    "already preempted": ({"victim": {"preempted": True}}, {"L1"}),
    "it has a required node": ({"victim": {"tags": {REQUIRED_NODE: "n1"}}}, {"L1"}),
    "the node is not schedulable": ({"n1": {"schedulable": False}}, {"L2"}),
    "the victim is on another node": (
        {"victim": {"node": "n2", "resource": 1}, "more": [pod("y", OTHER, "n1", 1)]},
        {"L2"},
    ),
    "the ask just fits its guarantee": ({"a": {"guaranteed": 2}}, set()),
    "the ask passes its guarantee": ({"a": {"guaranteed": 1}}, {"L4"}),
    "a guarantee of another type": ({"a": {"guaranteed": {GPU: 1}}}, set()),
    "no guarantee": ({"a": {}}, {"L4"}),
    "a required node, equal priority": ({"victim": {"priority": 5}, "asked": PINNED, "a": {}}, set()),
    "a required node, higher priority": ({"victim": {"priority": 6}, "asked": PINNED}, {"L1"}),
    "another required node": (
        {"asked": {"requiredNodeId": "n2", "resource": 1}, "more": [pod("y", OTHER, "n2", 1)]},
        {"L1", "L2"},
    ),
}


@pytest.mark.parametrize(("change", "rules"), CASES.values(), ids=CASES)
def test_what_evicting_the_pod_breaks(change, rules):
    assert broken(scene(**change), "ask", ["x"], "n1") == rules


@pytest.mark.parametrize(("priority", "rules"), [(7, set()), (8, {"L1"})])
def test_offsets_count_up_to_the_lowest_shared_queue(priority, rules):
    queues = [queue("root.t", priorityOffset=10), queue("root.t.p", priorityOffset=2)]
    queues += [queue("root.t.p.a", 4), queue("root.t.p.b")]
    claims = [pod("x", "root.t.p.b", "n1", 2, priority=priority), ask("ask", "root.t.p.a", 2, priority=5)]
    assert broken(cluster(queues, [node("n1", 2)], claims), "ask", ["x"], "n1") == rules


def test_an_ask_in_a_parent_queue_takes_no_higher_priority_below_it():
    state = scene(victim={"priority": 4}, asked={"queue": "root.q"}, q={"priorityOffset": -2})
    assert "L1" in broken(state, "ask", ["x"], "n1")


@pytest.mark.parametrize(
    ("guaranteed", "lack"), [(1, None), (2, "1m"), (3, "2m"), (4, None), ({GPU: 1}, None)]
)
def test_condition_s_is_about_a_guarantee_that_was_met(guaranteed, lack):
    stays = pod("y", OTHER, "n2", 1)
    state = scene(victim={"resource": {"vcore": 2, GPU: 1}}, q={"guaranteed": guaranteed}, more=[stays])
    warnings = reprieve.check(state, "ask", reprieve.Proposal(victims=["x"], node="n1")).warnings
    assert [f"ends {lack} vcore" in each.message for each in warnings if each.code == "S"] == [True] * bool(
        lack
    )
    assert ("S" in broken(state, "ask", ["x"], "n1", strict=True)) == bool(lack)


@pytest.mark.parametrize(
    "change",
    [
        {"victim": {"queue": ASKER}, "a": {"guaranteed": 2}},
        {"asked": {"resource": {"vcore": 2, GPU: 1}}, "q": {"guaranteed": {GPU: 1}}},
    ],
    ids=["the own queue", "a type that the queue never held"],
)
def test_what_condition_s_leaves_out(change):
    assert "S" not in broken(scene(**change), "ask", ["x"], "n1", strict=True)


@pytest.mark.parametrize(
    ("guaranteed", "listed"),
    [(0, ["big", "small", "tiny"]), (3, ["small", "big"]), (6, ["big", "small", "tiny"])],
    ids=["any order", "the large one last", "no order"],
)
def test_victims_keep_their_order_unless_another_is_needed(guaranteed, listed):
    pods = [pod(key, OTHER, "spare", size) for key, size in {"big": 3, "small": 2, "tiny": 1}.items()]
    state = scene(victim={"queue": ASKER}, b={"guaranteed": guaranteed}, more=pods)
    details = decide(state, "ask").details(Choice("preempt", sorted(listed), node="spare"))
    assert [each.name for each in details.victims] == listed


def above_max(**parent):
    """The parent is 2 above its max, which is all its first leaf's share."""
    queues = [queue("root.p", max=5, **parent), queue(ASKER), queue("root.p.safe", 3), queue("root.out")]
    sizes = {"one": 1, "two": 2, "more": 1, "gpu": {GPU: 1}}
    pods = [pod(key, ASKER, "n1", size) for key, size in sizes.items()]
    pods += [pod("safe", "root.p.safe", "n1", 3), pod("out", "root.out", "n1", 1)]
    return cluster(queues, [node("n1", {"vcore": 9, GPU: 1})], pods)


@pytest.mark.parametrize(
    ("victims", "rules"),
    [
        (["two"], set()),
        (["one", "two"], {"Q2"}),
        (["gpu"], {"Q1"}),
        (["safe"], {"Q1"}),
        (["out"], {"Q1"}),
        (["one", "one"], {"Q1"}),
        (["nobody"], {"Q1"}),
    ],
)
def test_what_a_quota_change_may_take(victims, rules):
    assert broken(above_max(), "root.p", victims) == rules


@pytest.mark.parametrize(("victims", "rules"), [(["two"], {"Q0"}), ([], set())])
def test_a_max_that_is_not_enforced_takes_nobody(victims, rules):
    assert broken(above_max(isManaged=False), "root.p", victims) == rules


@pytest.mark.parametrize(("victim", "rules"), [("safe", []), ("out", ["Q1"])])
def test_to_reach_the_max_any_pod_under_the_queue_may_go(victim, rules):
    decision = decide(above_max(), "root.p").under(Options(reach_max=True))
    assert [each.rule for each in decision.violations(Choice("preempt", (victim,)))] == rules
