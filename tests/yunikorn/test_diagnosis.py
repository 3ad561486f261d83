"""Explanations and fixes for YuniKorn's asks."""

import reprieve
from tests.kueue.diagnosis.checks import fix_by, kinds, prose, starts
from tests.yunikorn import builders as y
from tests.yunikorn.builders import ask, node, pod, queue


def one_full_node(ours, theirs=None, facts=None, **asked):
    claims = [
        pod("old", "root.b", "n1", 4000, priority=5),
        ask("ask", "root.a", 4000, **{"priority": 5} | asked),
    ]
    return y.cluster([ours, theirs or queue("root.b")], [node("n1", 4000)], claims, facts)


def test_without_a_guarantee_it_needs_one():
    cluster = one_full_node(queue("root.a"))
    why = reprieve.explain(cluster, "ns/ask")
    assert (why.status, why.blocking_rules) == ("blocked", ["nodes", "guarantee"])
    [fix] = why.fixes
    assert fix.changes[0].message == "Guarantee 4 CPUs to root.a." and "+    vcore: '4'\n" in fix.diff
    assert y.names(fix) == ["old"] and starts(reprieve.from_objects(fix.objects), "ask")


def test_the_owner_can_raise_the_priority_or_allow_preemption():
    facts = {"allowPreemptOther": {"ask": False}}
    cluster = one_full_node(queue("root.a", 4000), facts=facts, priority=1)
    [fix] = reprieve.explain(cluster, "ask").fixes
    assert (fix.by, [each.code for each in fix.changes]) == ("owner", ["may-preempt", "priority"])
    assert "at least 5" in fix.changes[1].message and starts(cluster.update(fix.objects), "ask")


def test_a_raised_guarantee_keeps_the_configuration_valid():
    queues = [queue("root.p", 1000, 4000), queue("root.p.a", 1000), queue("root.b")]
    cluster = y.cluster(
        queues, [node("n1", 4000)], [pod("old", "root.b", "n1", 4000), ask("ask", "root.p.a", 4000)]
    )
    fix = fix_by(reprieve.explain(cluster, "ask"), "guarantee")
    assert fix.diff.count("+    vcore: '4'") == 2 and "would reject" in fix.notes[0]


def test_a_fix_reaches_through_a_queues_yaml():
    fenced = {
        "name": "a",
        "resources": {"guaranteed": {"vcore": 4}},
        "properties": {"preemption.policy": "fence"},
    }
    cluster = one_full_node(queue("root.a")).update([{"partitions": [{"queues": [fenced, {"name": "b"}]}]}])
    why = reprieve.explain(cluster, "ask")
    assert (kinds(why), [each.code for each in why.settings]) == ([["fence"]], ["fenced-leaf"])
    assert starts(cluster.update(why.fixes[0].objects), "ask")


def test_the_delay_is_a_cause_of_its_own():
    why = reprieve.explain(one_full_node(queue("root.a", 4000), age=10), "ask")
    assert (why.status, why.fixes) == ("held", []) and "ends in 20.0s" in prose(why)


def test_it_misses_a_victim_that_is_larger_than_the_guarantee():
    claims = [pod("big", "root.b", "n1", 4000), ask("ask", "root.a", 2000)]
    why = reprieve.explain(
        y.cluster([queue("root.a", 2000), queue("root.b")], [node("n1", 4000)], claims), "ask"
    )
    assert why.status == "missed" and "ns/big has 4 CPUs" in prose(why)
    assert "from 2 to 4" in fix_by(why, "guarantee").changes[0].message


def test_victims_running_pods_and_yunikorns_own_words():
    cluster = reprieve.from_objects(y.crowded())
    small, large = (reprieve.explain(cluster, "ask", victim=name).victim for name in ("small-0", "ns/large"))
    assert (small.chosen, large.chosen) == (True, False)
    assert "It need not go" in small.details[-1] and "does take it" in large.details[-1]
    assert reprieve.explain(cluster, "large").status == "running"
    log = [{"message": "Preemption does not help"}]
    why = reprieve.explain(one_full_node(queue("root.a", 4000), allocationLog=log), "ask")
    assert why.scheduler_says == "Preemption does not help" and "can preempt" in why.disagreement
