"""Each label, and each reason to hold an accusation back. All run on both kinds of input."""

import pytest

import reprieve
from tests import builders as b
from tests.kueue.auditing.histories import SMALL, History, codes, crowded, labels


@pytest.fixture(params=["log", "watch"])
def audited(request, tmp_path):
    return lambda history, **options: history.audited(tmp_path, request.param, **options)


def savings(decision):
    return {(each.certainty, each.flavors): each.evictions for each in decision.savings}


def two_flavors(*workloads):
    queue = b.queue("team", {"a": {b.GPU: 2}, "b": {b.GPU: 2}})
    return History(b.flavor("a"), b.flavor("b"), queue, *workloads, b.pending("team/new", 2))


def test_the_smallest_choice_is_optimal(audited):
    report = audited(crowded(asks=1).preempt("team/new", SMALL[0]))
    assert labels(report) == [("reproduced", "optimal")]
    assert (report.decisions[0].preemptor, report.decisions[0].victims) == ("team/new", SMALL[:1])
    assert report.warnings == []


def test_excess_comes_with_the_smaller_plan(audited):
    report = audited(crowded().preempt("team/new", *SMALL, lacking=4))
    [decision] = report.decisions
    assert labels(report) == [("reproduced", "excess")]
    assert b.names(decision.alternative) == ["team/big"]
    assert decision.corroborated
    assert savings(decision) == {("proven", "same"): 3}
    assert decision.savings[0].gpu_hours == pytest.approx((10 + 11 + 12 + 13) / 60 - 4)


def test_savings_that_need_another_flavor_are_kept_apart(audited):
    small = [b.running(f"team/small-{n}", 1) for n in range(2)]
    history = two_flavors(small, b.running("team/big", 2, on="b")).preempt("team/new", *SMALL[:2])
    [decision] = audited(history).decisions
    assert (decision.verdict, savings(decision)) == ("excess", {("proven", "other"): 1})


def test_a_release_that_kueue_had_not_seen_is_no_waste(audited):
    report = audited(crowded(asks=1).finish("team/big").wait(1).preempt("team/new", SMALL[0]))
    assert labels(report) == [("explained", "optimal")]
    assert codes(report.decisions[0].explanation) == ["stale-view"]
    assert "team/big" in report.decisions[0].explanation[0].message


def test_an_old_release_excuses_nothing(audited):
    report = audited(crowded(asks=1).finish("team/big").wait(20).preempt("team/new", SMALL[0]))
    assert labels(report) == [("unexplained", "uncertain")]
    assert "fits with no eviction" in report.decisions[0].notes[0].message
    assert report.decisions[0].savings == []


def test_a_watch_gives_a_deletion_no_time_so_it_may_be_recent(tmp_path):
    history = crowded(asks=1).wait(600).delete("team/big").preempt("team/new", SMALL[0])
    assert labels(history.audited(tmp_path, "watch")) == [("explained", "optimal")]


def test_an_admission_that_was_not_yet_written(audited):
    history = crowded(b.pending("team/other", 4, priority=500), asks=1).finish("team/big").wait(100)
    report = audited(history.preempt("team/new", SMALL[0]).admit("team/other"))
    assert labels(report) == [("explained", "optimal")]
    assert codes(report.decisions[0].explanation) == ["unwritten-admission"]


def test_an_eviction_that_overtakes_its_victims_admission(audited):
    history = History(b.flavor(), b.queue("team", 1), b.running("team/old", 1), b.pending("team/new", 1))
    history.preempt("team/new", "team/old").release("team/old").wait(60)
    history.evict("team/old", "team/new", admission=history.admission("team/old"))
    assert labels(audited(history)) == [("reproduced", "optimal"), ("explained", "optimal")]


def test_a_skipped_flavor_is_only_a_possible_saving(audited):
    report = audited(two_flavors(b.running("team/old", 2, on="b")).preempt("team/new", "team/old"))
    assert labels(report) == [("explained", "optimal")]
    assert savings(report.decisions[0]) == {("possible", "other"): 1}
    assert "skipped-flavor" in codes(report.findings)


def ambiguous():
    """Kueue takes two small ones whether or not it saw `spare` admitted; only then would one do."""
    small = [b.running(f"team/small-{n}", 1) for n in range(2)]
    queues = b.queue("team", {"a": {b.GPU: 2}, "b": {b.GPU: 2}})
    spare = b.running("team/spare", 2, on="b", priority=500)
    history = History(b.flavor("a"), b.flavor("b"), queues, small, spare, b.pending("team/new", 2))
    history.create(b.pending("team/late", 2, priority=0)).wait(100)
    return history.finish("team/spare").admit("team/late", on="b")


def test_excess_must_hold_in_every_state_that_reproduces(audited):
    [decision] = audited(ambiguous().preempt("team/new", *SMALL[:2])).decisions
    assert (decision.replay, decision.verdict) == ("reproduced", "uncertain")
    assert savings(decision) == {("possible", "other"): 1}
    [later] = audited(ambiguous().wait(60).preempt("team/new", *SMALL[:2])).decisions
    assert later.verdict == "excess"


def test_kueues_own_figures_overrule_a_lucky_replay(audited):
    [decision] = audited(crowded().preempt("team/new", *SMALL, lacking=3)).decisions
    assert (decision.verdict, codes(decision.notes)) == ("uncertain", ["other-figures"])
    assert savings(decision) == {("possible", "same"): 3}


def test_a_draining_victim_is_counted_on_but_not_evicted_again(audited):
    history = crowded(b.pending("team/second", 2), asks=1).preempt("team/new", SMALL[0]).wait(60)
    second = audited(history.preempt("team/second", SMALL[1])).decisions[1]
    assert (second.replay, second.victims, second.already_evicted) == ("reproduced", [SMALL[1]], [SMALL[0]])


def test_a_needless_victim_is_named(audited):
    report = audited(crowded(asks=1).preempt("team/new", SMALL[0], "team/big"))
    assert labels(report) == [("unexplained", "uncertain")]
    assert "does not need team/big" in report.decisions[0].notes[0].message


def test_too_few_victims_are_no_crime_as_an_eviction_can_fail(audited):
    assert labels(audited(crowded().preempt("team/new", *SMALL[:3]))) == [("unexplained", "uncertain")]


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([b.running("team/safe", 0, priority=900)], "withinClusterQueue: LowerPriority protects"),
        ([b.queue("lone", 1, cohort=None), b.running("lone/safe", 1)], "shares no cohort"),
        ([b.queue("peer", 1), b.running("peer/safe", 1)], "borrows nothing"),
    ],
)
def test_a_forbidden_victim_is_illegal(audited, objects, words):
    victim = "{namespace}/{name}".format(**objects[-1]["metadata"])
    report = audited(crowded(*objects, asks=1).preempt("team/new", SMALL[0], victim))
    assert labels(report) == [("unexplained", "illegal")]
    [violation] = report.decisions[0].violations
    assert violation.rule == "K1"
    assert words in violation.message


def test_a_victim_whose_priority_has_just_risen_was_not_forbidden(audited):
    history = crowded(asks=1)
    history.workload("team/big")["spec"]["priority"] = 900
    history.mark("team/big", ("PodsReady", True, "Started", "")).wait(15)
    assert labels(audited(history.preempt("team/new", "team/big"))) == [("unexplained", "uncertain")]


def test_an_eviction_in_an_idle_cluster_is_illegal_in_every_state(audited):
    history = crowded(asks=1).finish("team/big").wait(600).preempt("team/new", SMALL[0])
    assert labels(audited(history)) == [("unexplained", "illegal")]


def test_a_reason_that_contradicts_the_configuration(audited):
    report = audited(crowded().preempt("team/new", *SMALL, reason="InCohortFairSharing"))
    assert labels(report) == [("reproduced", "uncertain")]
    assert codes(report.decisions[0].notes) == ["other-configuration"]


def test_a_gate_that_we_do_not_model(audited):
    history = crowded(config=b.configuration(featureGates={"Unheard": True}))
    assert labels(audited(history.preempt("team/new", *SMALL))) == [("reproduced", "uncertain")]


def test_a_search_that_runs_out_of_time_proves_nothing(audited):
    [decision] = audited(crowded().preempt("team/new", *SMALL), time_limit=0).decisions
    assert (decision.verdict, codes(decision.notes)) == ("uncertain", ["time-limit"])


def test_poor_replay_is_said_first_and_withdraws_accusations(audited):
    history = crowded(asks=1).finish("team/big")
    for _ in range(6):
        history.wait(600).preempt("team/new", SMALL[0]).release(SMALL[0]).wait(60).admit(SMALL[0])
    report = audited(history)
    assert "another version or configuration" in report.warnings[0].message
    assert set(labels(report)) == {("unexplained", "uncertain")}


@pytest.mark.parametrize(("followed", "verdict"), [(True, "optimal"), (False, "uncertain")])
def test_topology_needs_a_history_of_nodes_and_pods(tmp_path, followed, verdict):
    pod = b.manifest("Pod", "agent", {"nodeName": "n1"}, namespace="system", api="v1")
    old = b.running("team/old", 8, hosts=["n1"])
    history = History(b.topology(), b.node("n1"), pod, b.queue("team", 16), old, b.pending("team/new", 8))
    files = history.preempt("team/new", "team/old").files(tmp_path, "watch")
    report = reprieve.auditing.audit(*(each for each in files if followed or "Pod" not in each.name))
    assert labels(report) == [("reproduced", verdict)]


def test_an_export_gives_the_same_plans_and_no_secrets(audited, tmp_path):
    history = crowded(b.queue("lone", 1, cohort=None), b.running("lone/far", 1))
    history.workload("team/big")["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["env"] = ["hush"]
    history.mark("team/big").wait(90).preempt("team/new", *SMALL)
    [decision] = audited(history, export=tmp_path / "out").decisions
    text = (tmp_path / "out/decision-1.yaml").read_text()
    cluster = reprieve.load(tmp_path / "out/decision-1.yaml")
    plan = reprieve.solve(cluster, *cluster.pending())
    assert (plan.victims, sorted(b.names(plan.baseline))) == (decision.alternative.victims, SMALL)
    assert "hush" not in text
    assert "lone/far" not in text


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, "uncertain"), ({"stopPolicy": "Hold"}, "excess")], ids=["open", "stopped"]
)
def test_a_neighbour_whose_flavor_is_missing_leaves_a_doubt_unless_it_is_stopped(audited, settings, expected):
    neighbour = b.queue("other", {"absent": {b.GPU: 2}})
    neighbour[0]["spec"] |= settings
    [decision] = audited(crowded(neighbour).preempt("team/new", *SMALL)).decisions
    assert decision.verdict == expected
    assert ("missing-object" in codes(decision.notes)) == (expected == "uncertain")


def test_a_rule_that_is_only_suspected_is_explained_too(audited):
    neighbour = b.queue("other", {"absent": {b.GPU: 2}})
    report = audited(crowded(neighbour, within="Never").preempt("team/new", *SMALL))
    assert (report.decisions[0].verdict, report.decisions[0].violations) == ("uncertain", [])
    assert list(report.rules) == ["K1"]


def test_a_write_that_is_not_the_schedulers_does_not_split_a_decision(audited):
    history = crowded().evict(SMALL[0], "team/new")
    history.mark("team/new", ("PodsReady", False, "WaitForStart", ""))
    [decision] = audited(history.preempt("team/new", *SMALL[1:])).decisions
    assert (sorted(decision.victims), decision.verdict) == (SMALL, "excess")
