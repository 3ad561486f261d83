"""Who may ask, who may be taken, and what the guard holds back."""

import pickle
from datetime import timedelta

import pytest

import reprieve
from tests.yunikorn.builders import (
    NOW,
    SECOND,
    TIMESTAMP,
    ask,
    broken,
    cluster,
    codes,
    crowded,
    dump,
    names,
    node,
    pod,
    queue,
)

SMALL = ["small-0", "small-1", "small-2"]


def edited(change, facts=None):
    state = crowded()
    running, asking = state["applications"]
    change(state=state, large=running["allocations"][-1], app=asking, request=asking["requests"][0])
    return reprieve.from_objects(state, facts=facts)


def test_one_large_pod_does_for_three_small_ones():
    plan = reprieve.solve(reprieve.from_objects(crowded()), "ns/ask")
    assert (names(plan), names(plan.baseline)) == (["large"], SMALL)
    assert (plan.node, plan.kind, plan.proof, plan.scheduler_would_admit) == ("n1", "queue", "optimal", True)
    assert plan.victims[0].pod.name == "ns/large"


@pytest.mark.parametrize(
    ("fields", "facts"),
    [({"originator": True}, None), ({"priority": "0"}, {"allowPreemptSelf": {"large": False}})],
    ids=["originator", "opted out"],
)
def test_the_guard_spares_a_marked_pod_that_yunikorn_spares(fields, facts):
    state = edited(lambda large, **_: large.update(fields), facts)
    assert names(reprieve.solve(state, "ask")) == SMALL
    assert names(reprieve.solve(state, "ask", guard=False)) == ["large"]
    assert broken(state, "ask", ["large"]) == set()
    assert broken(state, "ask", ["large"], guard=True) == {"guard"}


def test_the_guard_reaches_no_higher_priority():
    state = edited(lambda large, request, **_: (large.update(priority="5"), request.update(priority="9")))
    assert names(reprieve.solve(state, "ask")) == SMALL
    assert names(reprieve.solve(state, "ask", guard=False)) == ["large"]


def limit_user(state, **_):
    limits = [{"Users": ["*"], "MaxResources": {"vcore": "8m"}}]
    state["config"] = {"Partitions": [{"Name": "default", "Queues": [{"Name": "root", "Limits": limits}]}]}


def fill_queue(state, app, **_):
    app["applicationState"] = "Accepted"
    state["queues"][0].update(maxRunningApps=1, runningApps=1)


def hold_place(app, request, **_):
    app["placeholderData"] = [{"taskGroupName": "workers", "count": 2, "replaced": 1}]
    request["taskGroupName"] = "workers"


@pytest.mark.parametrize(
    ("code", "change"),
    [
        ("preemption-off", lambda state, **_: state["partitions"][0].update(preemptionEnabled=False)),
        ("already-preempted", lambda request, **_: request.update(triggeredPreemption=True)),
        (
            "user-limit",
            lambda request, **_: request.update(allocationLog=[{"message": "Not enough user quota"}]),
        ),
        ("user-limit", limit_user),
        ("max-applications", fill_queue),
        ("replaces-placeholder", hold_place),
    ],
)
def test_an_ask_that_may_not_preempt_is_blocked_and_told_why(code, change):
    state = edited(change)
    plan = reprieve.solve(state, "ask")
    assert (plan.outcome, plan.baseline.outcome, plan.after_delay) == ("blocked", "blocked", None)
    assert code in codes(plan)
    assert broken(state, "ask", ["large"]) == {"L0"}


def test_the_delay_blocks_until_its_last_moment_and_the_plan_says_what_follows():
    state = edited(lambda request, **_: request.update(requestTime=TIMESTAMP - 10 * SECOND))
    plan = reprieve.solve(state, "ask")
    assert plan.outcome == "blocked" and "delay-running" in codes(plan)
    assert (names(plan.after_delay), plan.after_delay.now) == (["large"], NOW + timedelta(seconds=20))
    for wait, outcome in ((19.999, "blocked"), (20, "preempt")):
        assert reprieve.solve(state.update(now=NOW + timedelta(seconds=wait)), "ask").outcome == outcome


def test_an_ask_that_fits_needs_no_guarantee_and_no_delay():
    state = cluster([queue("root.a")], [node("n1", 4)], [ask("ask", "root.a", 3, age=1)])
    plan = reprieve.solve(state, "ask")
    assert (plan.outcome, plan.baseline.outcome, plan.node, plan.after_delay) == ("fits", "fits", "n1", None)


@pytest.mark.parametrize(
    ("other", "outcome"),
    [
        ({"age": 3 * 3600, "priority": -1}, "preempt"),
        ({"age": 3600, "priority": -1}, "blocked"),
        ({"age": 3 * 3600, "priority": 0}, "blocked"),
        ({"age": 3 * 3600, "priority": -1, "triggeredPreemption": True}, "blocked"),
        ({"age": 3 * 3600, "priority": -1, "requiredNodeId": "n1"}, "blocked"),
    ],
)
def test_only_an_old_idle_reservation_of_lower_priority_gives_way(other, outcome):
    state = crowded(ask("other", "root.a", 1, **other))
    state["nodes"][0]["nodesInfo"][0]["reservations"] = ["other"]
    plan = reprieve.solve(reprieve.from_objects(state), "ask")
    assert (plan.outcome, plan.baseline.outcome) == (outcome, outcome)


def test_condition_s_is_a_warning_unless_strict():
    pods = [
        pod("big", "root.b", "n1", 4),
        pod("c1", "root.c", "n1", 1, age=900),
        pod("c2", "root.c", "n1", 1, age=901),
    ]
    queues = [queue("root.a", 6), queue("root.b", 3), queue("root.c")]
    state = cluster(queues, [node("n1", 6)], [*pods, ask("ask", "root.a", 2)])
    lenient, strict = reprieve.solve(state, "ask"), reprieve.solve(state, "ask", strict=True)
    assert names(lenient) == ["big"] and "S" in codes(lenient)
    assert names(strict) == ["c1", "c2"] and "S" not in codes(strict)
    assert [each.rule for each in strict.baseline.violations] == ["S"]


def test_victims_come_in_an_order_that_keeps_rule_l5():
    pods = [pod("a-large", "root.b", "n1", 4), pod("b-small", "root.b", "n1", 1, age=900)]
    state = cluster(
        [queue("root.a", 9), queue("root.b", 3)], [node("n1", 5)], [*pods, ask("ask", "root.a", 5)]
    )
    plan = reprieve.solve(state, "ask")
    assert plan.baseline.outcome == "blocked"
    assert [each.name for each in plan.victims] == ["b-small", "a-large"]


@pytest.mark.parametrize(
    ("victims", "on", "rules"),
    [
        (["ghost", "large"], "n1", {"L1"}),
        (["large", "large"], "n1", {"L1"}),
        (["large"], "n9", {"L2"}),
        ([], None, {"L2", "L3"}),
    ],
)
def test_a_malformed_proposal_is_a_violation(victims, on, rules):
    assert broken(reprieve.from_objects(crowded()), "ask", victims, on) == rules


def test_applying_a_plan_gives_a_dump_that_adds_up_and_leaves_the_old_one_alone():
    before = reprieve.from_objects(crowded(ask("next", "root.a", 3)))
    plan = reprieve.solve(before, "ask")
    after = pickle.loads(pickle.dumps(before.apply(plan)))
    assert (before.pending(), after.pending()) == (["ask", "next"], ["next"])
    assert "inconsistent-dump" not in codes(after)
    assert names(reprieve.solve(after, "next")) == SMALL
    with pytest.raises(reprieve.InputError, match="large is not an allocation"):
        after.apply(plan.model_copy(update={"workload": "next"}))


def over_quota(**fields):
    pods = [pod(f"{leaf}{index}", f"root.p.{leaf}", "n1", 3) for leaf in "xy" for index in range(2)]
    queues = [queue("root.p", max=8, **fields), queue("root.p.x", 4), queue("root.p.y", 4)]
    return dump(queues, [node("n1", 20)], pods)


def test_reaching_the_max_names_the_shares_and_guarantees_that_it_crosses():
    state = reprieve.from_objects(over_quota())
    within = reprieve.enforce_quota(state, "root.p")
    assert (within.outcome, within.excess, within.proof) == ("blocked", {"vcore": 4}, "optimal")
    assert within.shares == {"root.p.x": {"vcore": 2}, "root.p.y": {"vcore": 2}}
    plan = reprieve.enforce_quota(state, "root.p", reach_max=True)
    assert (len(plan.victims), plan.excess, plan.proof) == (2, {}, "optimal")
    assert {"crosses-share", "crosses-guarantee"} <= set(codes(plan))
    assert broken(state, "root.p", names(plan)) == {"Q2"}
    assert (state.over_max(), state.apply(plan).over_max()) == (["root.p"], [])


@pytest.mark.parametrize(
    ("fields", "why"), [({"isManaged": False}, "dynamic"), ({"quotaPreemptionDelay": "0s"}, "delay")]
)
def test_a_max_that_yunikorn_does_not_enforce(fields, why):
    plan = reprieve.enforce_quota(reprieve.from_objects(over_quota(**fields)), "root.p")
    assert plan.outcome == "blocked"
    assert any(each.code == "quota-not-enforced" and why in each.message for each in plan.warnings)


def test_an_excess_that_is_already_being_preempted_needs_nothing():
    pods = [pod("going", "root.p.x", "n1", 3, preempted=True), pod("staying", "root.p.x", "n1", 3)]
    plan = reprieve.enforce_quota(
        cluster([queue("root.p", max=3), queue("root.p.x")], [node("n1", 9)], pods), "root.p"
    )
    assert (plan.outcome, plan.victims, plan.baseline.victims) == ("fits", [], [])


def test_without_time_the_plan_is_yunikorns():
    plan = reprieve.solve(reprieve.from_objects(crowded()), "ask", time_limit=0)
    assert (names(plan), plan.proof, plan.produced_by) == (SMALL, "bounded", "greedy")
    pods = [pod(f"p{size}", "root.p", "n1", size) for size in (2, 3, 4)]
    state = cluster([queue("root.p", max=2)], [node("n1", 9)], pods)
    hurried, full = (reprieve.enforce_quota(state, "root.p", time_limit=limit) for limit in (0, 60))
    assert (names(hurried), hurried.proof, hurried.produced_by) == (["p2", "p3"], "bounded", "greedy")
    assert (names(full), full.proof, full.excess) == (["p3", "p4"], "optimal", {})


def test_partitions_are_kept_apart():
    one, other = crowded(), over_quota()
    for section, label in {
        "partitions": "name",
        "applications": "partition",
        "nodes": "partitionName",
        "queues": "partition",
    }.items():
        one[section] += [{**each, label: "batch"} for each in other[section]]
    state = reprieve.from_objects(one)
    assert names(reprieve.solve(state, "ask")) == ["large"]
    assert state.over_max() == ["[batch]root.p"]
    assert state.apply(reprieve.enforce_quota(state, "[batch]root.p", reach_max=True)).over_max() == []


def test_an_ask_in_a_parent_queue_gets_a_warning():
    queues = [queue("root.p", guaranteed=4), queue("root.p.a", guaranteed=1)]
    state = cluster(queues, [node("n1", 2)], [pod("below", "root.p.a", "n1", 2), ask("ask", "root.p", 2)])
    assert "parent-queue" in codes(reprieve.solve(state, "ask"))
    assert "parent-queue" not in codes(reprieve.solve(reprieve.from_objects(crowded()), "ask"))
