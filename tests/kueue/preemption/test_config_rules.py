import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reprieve
from reprieve.cluster import decide
from reprieve.kueue.checker.naming import is_named
from reprieve.kueue.preemption.preemptor import BY_RULE, OWN_QUEUE, RECLAIM, Preemptor
from reprieve_models.preemption_configs import TRIGGERS
from tests import builders as b
from tests.kueue.optimum.test_optimum import KINDS, assert_matches_brute_force
from tests.strategies import PREEMPTOR, World

NEW = "ours/new"
QUOTA, TOPOLOGY = TRIGGERS[1:]
ON = b.configuration(featureGates={"ConfigurablePreemptions": True, "PriorityBoost": True})


def ours(quota, *rules, **spec):
    return b.ruled(b.queue("ours", quota, **{"within": "Never", "reclaim": "Never"} | spec), *rules)


def victims(cluster, policy="greedy"):
    plan = reprieve.solve(cluster, NEW, policy=policy)
    assert plan.outcome != "preempt" or reprieve.check(cluster, NEW, plan).legal
    return {each.name: each.reason for each in plan.victims}


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=25)
@given(seed=st.integers(0, 2**32), guard=st.booleans())
def test_the_optimum_under_random_rules_matches_brute_force(kind, seed, guard):
    assert_matches_brute_force(World(seed, **KINDS[kind], rules=True), ["fewest", "least-lost-work"], guard)


@given(seed=st.integers(0, 2**32))
def test_both_readings_of_the_rules_agree(seed):
    request = decide(b.cluster(ON, World(seed, topology=True, rules=True).objects()), PREEMPTOR).request
    for trigger in TRIGGERS:
        checked = [is_named(request, each, [trigger]) for each in request.table.holdings]
        assert Preemptor(request).named([trigger]).tolist() == checked


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ("WithinLocalQueue", {"ours/mine"}),
        ("WithinClusterQueue", {"ours/mine", "ours/other"}),
        ("WithinParentCohort", {"ours/mine", "ours/other", "near/job"}),
        ("WithinCohortTree", {"ours/mine", "ours/other", "near/job", "far/job"}),
    ],
)
def test_a_scope_reaches_jobs_within_their_nominal_quota(scope, expected):
    other = b.running("ours/other", 1)
    other["spec"]["queueName"] = "second"
    running = [b.running("ours/mine", 1), other, b.running("near/job", 1), b.running("far/job", 1)]
    queues = ours(2, b.rule(scope), cohort="left"), b.queue("near", 1, "left"), b.queue("far", 1)
    cluster = b.cluster(ON, b.flavor(), b.cohort("left", "all"), *queues, running, b.pending(NEW, 1))
    names = ["ours/mine", "ours/other", "near/job", "far/job"]
    assert {name for name in names if not b.broken(cluster, NEW, name)} == expected


@pytest.mark.parametrize(
    ("wanted", "mine", "theirs", "goes"),
    [
        ({"comparison": "LessThan"}, "3", "2", True),
        ({"comparison": "LessThan"}, "3", "+03", False),
        ({"comparison": "LessThanOrEqual"}, "3", "3", True),
        ({"comparison": "GreaterThan"}, "3", "2", False),
        ({"comparison": "LessThan"}, "high", "2", False),
        ({"comparison": "LessThan", "fallbackValue": -1}, "0", "high", True),
        ({"minValue": 2, "maxValue": 4}, "", "4", True),
        ({"minValue": 2, "maxValue": 4}, "", "5", False),
        ({}, "", "2147483648", False),
    ],
)
def test_a_numeric_label(wanted, mine, theirs, goes):
    rule = b.rule({"scope": "WithinClusterQueue", "numericLabels": [{"key": "tier", **wanted}]})
    jobs = b.labelled(b.running("ours/old", 1), tier=theirs), b.labelled(b.pending(NEW, 1), tier=mine)
    cluster = b.cluster(ON, b.flavor(), ours(1, rule), *jobs)
    assert bool(victims(cluster)) == bool(victims(cluster, "optimal")) == goes


@pytest.mark.parametrize(("mode", "goes"), [("Base", False), ("Boosted", True)])
def test_a_priority_counts_with_or_without_its_boost(mode, goes):
    rule = b.rule({"scope": "WithinClusterQueue", "priority": {"mode": mode, "comparison": "LessThan"}})
    old = b.annotated(b.running("ours/old", 1, priority=9), "priority-boost", "-8")
    assert bool(victims(b.cluster(ON, b.flavor(), ours(1, rule), old, b.pending(NEW, 1, priority=5)))) == goes


def lending(trigger, asked):
    """A neighbour borrows 2 GPUs in two jobs, and a third queue runs one job within its quota."""
    rule = b.rule(
        {"scope": "WithinCohortTree", "labelSelector": {"matchLabels": {"spot": "yes"}}}, trigger=trigger
    )
    running = [
        b.running("near/a", 1),
        b.running("near/b", 1),
        b.labelled(b.running("far/big", 3), spot="yes"),
    ]
    queues = ours(2, rule, reclaim="Any"), b.queue("near", 0), b.queue("far", 3)
    return b.cluster(ON, b.flavor(), *queues, running, b.pending(NEW, asked))


def test_kueue_turns_to_a_rule_last_and_the_optimum_may_take_it_first():
    assert victims(lending("Always", 2)) == {"near/a": RECLAIM, "near/b": RECLAIM}
    assert victims(lending("Always", 2), "optimal") == {"far/big": BY_RULE}


def test_a_conditional_rule_counts_only_once_its_trigger_fires():
    assert set(victims(lending(QUOTA, 2), "optimal")) == {"near/a", "near/b"}
    assert b.broken(lending(QUOTA, 2), NEW, "far/big") >= {"K1"}
    assert victims(lending(QUOTA, 3)) == victims(lending(QUOTA, 3), "optimal") == {"far/big": BY_RULE}
    assert not victims(lending(TOPOLOGY, 3), "optimal")


def test_a_policy_gives_the_reason_where_it_is_enough():
    queue = ours(2, b.rule("WithinClusterQueue"), within="LowerPriority")
    running = [b.running("ours/low", 1), b.running("ours/high", 1, priority=500)]
    cluster = b.cluster(ON, b.flavor(), queue, running, b.pending(NEW, 2))
    assert victims(cluster) == victims(cluster, "optimal") == {"ours/low": OWN_QUEUE, "ours/high": BY_RULE}


def scattered(scope, cohort, quota=8):
    """Small jobs of another cohort tree lie on both nodes, and the newcomer needs a whole one."""
    new = b.pending(NEW, 8, topologyRequest={"required": b.HOST})
    running = [
        b.running("apart/a", 1, hosts=["n1"], minutes=1),
        b.running("apart/b", 1, hosts=["n1"], minutes=2),
        b.running("apart/c", 2, hosts=["n2"]),
    ]
    queues = (
        ours(quota, b.rule(scope, trigger=TOPOLOGY), cohort=cohort, reclaim="Any"),
        b.queue("apart", 4, "other"),
    )
    return b.cluster(ON, b.topology(), b.node("n1"), b.node("n2"), *queues, running, new)


@pytest.mark.parametrize("cohort", ["all", None])
def test_a_rule_frees_nodes_across_cohort_trees(cohort):
    cluster = scattered("AnyClusterQueue", cohort)
    assert victims(cluster) == {"apart/a": BY_RULE, "apart/b": BY_RULE}
    assert victims(cluster, "optimal") == {"apart/c": BY_RULE}
    assert reprieve.solve(cluster.apply(reprieve.solve(cluster, NEW)), "apart/c").outcome == "fits"
    assert not victims(scattered("WithinCohortTree", cohort), "optimal")


def test_a_victim_in_another_tree_frees_no_quota():
    assert reprieve.solve(scattered("AnyClusterQueue", "all", quota=7), NEW).outcome == "blocked"


def test_a_change_of_labels_or_of_rules_is_followed():
    cluster = lending("Always", 3)
    assert victims(cluster)
    assert not victims(cluster.update([b.running("far/big", 3)]))
    assert not victims(cluster.update([ours(2, b.rule("WithinClusterQueue"))[-1]]))


def test_an_unusable_selector_ends_the_search_and_gets_a_warning():
    faulty = {"matchExpressions": [{"key": "team", "operator": "Equals", "values": ["x"]}]}
    rules = (
        b.rule("WithinClusterQueue", preemptorSelector=faulty),
        b.rule("WithinClusterQueue", trigger=QUOTA),
    )
    plan = reprieve.solve(
        b.cluster(ON, b.flavor(), ours(1, *rules), b.running("ours/old", 1), b.pending(NEW, 1)), NEW
    )
    assert plan.outcome == "blocked"
    assert "preemption-config" in b.codes(plan)


@pytest.mark.parametrize(
    ("gate", "goes", "warns"), [(True, True, False), (False, False, False), (None, True, True)]
)
def test_the_gate(gate, goes, warns):
    gates = [] if gate is None else [b.configuration(featureGates={"ConfigurablePreemptions": gate})]
    objects = b.flavor(), ours(1, b.rule("WithinClusterQueue")), b.running("ours/old", 1), b.pending(NEW, 1)
    plan = reprieve.solve(b.cluster(gates, *objects), NEW)
    assert (bool(plan.victims), "preemption-config" in b.codes(plan)) == (goes, warns)
