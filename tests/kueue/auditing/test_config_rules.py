"""Evictions by the rules of a PreemptionConfig."""

import copy

import pytest

import reprieve
from reprieve.kueue.preemption.preemptor import BY_RULE
from tests import builders as b
from tests.kueue.auditing.histories import History, codes, labels, manager, of_recorded
from tests.kueue.optimum.test_optimum import KINDS
from tests.kueue.preemption.test_config_rules import NEW, TOPOLOGY, ours
from tests.strategies import PREEMPTOR, World

ON = "ConfigurablePreemptions=true"
SPOT = {"scope": "WithinCohortTree", "labelSelector": {"matchLabels": {"tier": "spot"}}}


@pytest.fixture(params=["log", "watch"])
def audited(request, tmp_path):
    return lambda history, **options: history.audited(tmp_path, request.param, **options)


def history_of(*objects, gates=ON):
    history = History(*objects)
    history.manager = manager("v0.20.0", gates)
    return history


def lent(queue=None, **options):
    """Both jobs are within their queue's quota, and only `spot` has the label."""
    running = b.labelled(b.running("far/spot", 2), tier="spot"), b.running("far/firm", 2)
    queues = queue or ours(0, b.rule(SPOT)), b.queue("far", 4)
    return history_of(b.flavor(), *queues, *running, b.pending(NEW, 2), **options)


def test_a_victim_that_a_rule_names_is_legal_and_another_is_not(audited):
    assert labels(audited(lent().preempt(NEW, "far/spot", reason=BY_RULE))) == [("reproduced", "optimal")]
    [decision] = audited(lent().preempt(NEW, "far/firm", reason=BY_RULE)).decisions
    assert decision.verdict == "illegal"
    assert "no rule of extra names it" in decision.violations[0].message


def test_a_policy_that_kueue_did_not_cite_is_no_excuse(audited):
    history = history_of(
        b.flavor(),
        b.ruled(b.queue("ours", 4), b.rule(SPOT)),
        [b.running("ours/low", 2), b.running("ours/higher", 2, priority=1), b.pending(NEW, 2, priority=5)],
    )
    assert labels(audited(history.preempt(NEW, "ours/higher", reason=BY_RULE))) == [
        ("unexplained", "illegal")
    ]


def test_a_trigger_that_seems_not_to_fire_accuses_nobody(audited):
    history = lent(ours(0, b.rule(SPOT, trigger=TOPOLOGY))).preempt(NEW, "far/spot", reason=BY_RULE)
    assert labels(audited(history)) == [("unexplained", "uncertain")]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"queue": ours(0, b.rule(SPOT))[:-1]}, "which is not in the input"),
        ({"queue": b.queue("ours", 0)}, "names no PreemptionConfig"),
        ({"queue": b.ruled(b.queue("ours", 0), b.rule(SPOT), name="other")}, "cite extra"),
        ({"gates": "ConfigurablePreemptions=false"}, "is off"),
    ],
)
def test_rules_that_are_not_known_make_a_doubt(audited, options, words):
    [decision] = audited(lent(**options).preempt(NEW, "far/firm", reason=BY_RULE)).decisions
    assert decision.verdict == "uncertain"
    assert any(each.code == "preemption-config" and words in each.message for each in decision.notes)


def test_rules_that_nobody_watched_may_have_changed(tmp_path):
    files = lent().preempt(NEW, "far/firm", reason=BY_RULE).files(tmp_path, "watch")
    report = reprieve.audit(*(each for each in files if "PreemptionConfig" not in each.name))
    assert labels(report) == [("unexplained", "uncertain")]
    assert "unwatched-kind" in codes(report.warnings)


@pytest.mark.parametrize(
    ("seconds", "expected"), [(1, ("explained", "optimal")), (90, ("unexplained", "illegal"))]
)
@pytest.mark.parametrize("kind", ["PreemptionConfig", "Workload", "ClusterQueue"])
def test_a_change_of_rules_or_of_labels_counts_once_kueue_has_seen_it(audited, kind, seconds, expected):
    queue = ours(0, b.rule(SPOT | {"clusterQueueSelector": {"matchLabels": {"open": "yes"}}}))
    history = lent(queue)
    history.write("patch", b.labelled(history.objects["ClusterQueue", "far"], open="yes")).wait(90)
    key = {"PreemptionConfig": "extra", "Workload": "far/spot", "ClusterQueue": "far"}[kind]
    changed = copy.deepcopy(history.objects[kind, key])
    changed["metadata"]["labels"] = {}
    changed["spec"] |= {"rules": []} if kind == "PreemptionConfig" else {}
    history.write("patch", changed).mark("far/firm", ("PodsReady", True, "Started", ""))  # That dates it.
    history.wait(seconds).preempt(NEW, "far/spot", reason=BY_RULE)
    assert labels(audited(history)) == [expected]


def test_victims_in_another_tree_are_judged_and_exported(audited, tmp_path):
    running = [b.running(f"apart/{name}", 1, hosts=["n1"], minutes=1) for name in "ab"]
    history = history_of(
        b.topology(),
        [b.node("n1"), b.node("n2"), b.manifest("Pod", "idle", namespace="system", api="v1")],
        ours(8, b.rule("AnyClusterQueue", trigger=TOPOLOGY)),
        b.queue("apart", 4, "other"),
        [*running, b.running("apart/c", 2, hosts=["n2"])],
        b.pending(NEW, 8, topologyRequest={"required": b.HOST}),
    )
    report = audited(history.preempt(NEW, "apart/a", "apart/b", reason=BY_RULE), export=tmp_path / "cases")
    assert labels(report) == [("reproduced", "excess")]
    [case] = (tmp_path / "cases").iterdir()
    assert b.names(reprieve.solve(reprieve.load(case), NEW)) == ["apart/c"]


def audit_of_greedy(world, folder):
    """Return the labels of Kueue's own choice, if that is legal and evicts somebody anew."""
    plan = reprieve.solve(world.cluster(), PREEMPTOR, policy="greedy")
    if plan.violations or all(each.already_evicted for each in plan.victims):
        return []
    case = {"objects": world.objects(), "now": b.NOW.isoformat(), "workload": PREEMPTOR}
    history = of_recorded(case, {each.name: each.reason for each in plan.victims})
    history.manager = manager("v0.20.0", ON)
    return [(e.replay, e.verdict) for e in history.audited(folder).decisions if e.preemptor == PREEMPTOR]


@pytest.mark.parametrize("kind", KINDS)
def test_kueues_choice_under_random_rules_reproduces_and_is_legal(tmp_path, kind):
    worlds = (World(seed, **KINDS[kind], rules=True) for seed in range(12))
    found = {each for world in worlds for each in audit_of_greedy(world, tmp_path)}
    assert found and found <= {("reproduced", "optimal"), ("reproduced", "excess")}
