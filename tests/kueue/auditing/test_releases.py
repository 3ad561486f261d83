"""An accusation needs evidence: of the version, of the gates, and of what the preemptor asked for."""

import json
from collections import defaultdict

import pytest

import reprieve
from reprieve.kueue.versions.scopes import SCOPES
from reprieve.kueue.versions.table import switches
from tests import builders as b
from tests.kueue.auditing.histories import SMALL, History, codes, crowded, labels, manager, of_recorded, save
from tests.shared import kueue_cases, shared

BOOST = "kueue.x-k8s.io/priority-boost"


@pytest.fixture
def judged(tmp_path):
    def judge(history, deployment=None, **options):
        history.manager = deployment
        [decision] = history.audited(tmp_path, **options).decisions
        return decision

    return judge


def boosted(workload, by):
    workload["metadata"]["annotations"] = {BOOST: str(by)}
    return workload


def excess(**options):
    return crowded(**options).preempt("team/new", *SMALL)


def by(history, version):
    history.agent = f"kueue/{version} (linux/amd64) 8eab687"
    return history


def test_each_switch_has_a_scope():
    assert {each.meets for each in switches().values()} == set(SCOPES)


def test_what_is_assumed_is_said_and_takes_no_verdict_away(tmp_path):
    history = excess()
    history.manager = None
    report = history.audited(tmp_path)
    assert (labels(report), codes(report.warnings)) == ([("reproduced", "excess")], ["assumed-release"])
    assert "version or feature gates. Assumed v0.19.2" in report.warnings[0].message


def outranked():
    """`new` is below its victim, but for its boost."""
    running, new = b.running("team/old", 1, priority=200), boosted(b.pending("team/new", 1), 500)
    return History(b.flavor(), b.queue("team", 1), running, new).preempt("team/new", "team/old")


@pytest.mark.parametrize(
    ("deployment", "options", "verdict"),
    [
        (None, {}, "uncertain"),
        (manager(gates="PriorityBoost=true"), {}, "optimal"),
        (None, {"feature_gates": "PriorityBoost=true"}, "optimal"),
        (manager(), {}, "illegal"),
        (manager(gates="PriorityBoost=true"), {"feature_gates": {"PriorityBoost": False}}, "illegal"),
        (None, {"kueue_version": "v0.16.4"}, "illegal"),
    ],
)
def test_a_boosted_preemptor(judged, deployment, options, verdict):
    decision = judged(outranked(), deployment, **options)
    assert decision.verdict == verdict
    assert ("PriorityBoost is on" in decision.notes[0].message) == (verdict == "uncertain")


def test_a_configuration_alone_does_not_rule_a_boost_out(judged):
    history = outranked()
    history.config = b.configuration(featureGates={"VisibilityOnDemand": False})
    assert judged(history).verdict == "uncertain"


@pytest.mark.parametrize(("boost", "verdict"), [(500, "uncertain"), (5, "uncertain"), (0, "excess")])
def test_a_boost_may_have_protected_the_smaller_plans_victim(judged, boost, verdict):
    history = crowded()
    boosted(history.workload("team/big"), boost)
    assert judged(history.mark("team/big").wait(60).preempt("team/new", *SMALL)).verdict == verdict


def test_a_boost_that_changes_nothing_does_not_count(judged):
    history = crowded()
    boosted(history.workload("team/new"), 5)
    assert judged(history.mark("team/new").wait(60).preempt("team/new", *SMALL)).verdict == "excess"


MAPPED = b.configuration(resources={"deviceClassMappings": [{"name": b.GPU, "deviceClassNames": ["gpu"]}]})
CLASS = b.manifest(
    "DeviceClass", "gpu", {"extendedResourceName": "example.com/gpu"}, api="resource.k8s.io/v1"
)


@pytest.mark.parametrize(
    ("config", "objects", "verdict"),
    [(MAPPED, [CLASS], "optimal"), (MAPPED, [], "uncertain"), (b.configuration(), [], "uncertain")],
)
def test_a_request_that_dra_maps_from_an_extended_resource(judged, config, objects, verdict):
    history = crowded(*objects, asks={"example.com/gpu": 1}, config=config).preempt("team/new", SMALL[0])
    decision = judged(history, manager())
    assert decision.verdict == verdict
    assert ("DeviceClass" in decision.notes[0].message) == (verdict == "uncertain")


@pytest.mark.parametrize(
    ("version", "verdict", "scheduler"),
    [
        ("v0.11.9", "uncertain", "v0.12.0"),
        ("v0.12.3", "excess", "v0.12.3"),
        ("v0.15.3", "excess", "v0.15.3"),
        ("v0.19.7", "excess", "v0.19.7"),
        ("v0.19.40", "uncertain", "v0.19.7"),
        ("v0.25.0", "uncertain", "v0.20.0"),
    ],
)
def test_the_version_comes_from_the_user_agent_the_deployment_or_the_option(
    judged, version, verdict, scheduler
):
    found = [
        judged(by(excess(), version)),
        judged(excess(), manager(version)),
        judged(by(excess(), "v0.9.0"), kueue_version=version),
    ]
    assert {(each.verdict, each.scheduler) for each in found} == {(verdict, f"kueue {scheduler}")}


def test_an_upgrade_midway(tmp_path):
    history = excess().release(*SMALL).wait(100)
    old = by(history, "v0.11.0").audit_events()
    for name in SMALL:
        history.admit(name)
    new = by(history.wait(100).preempt("team/new", *SMALL), "v0.19.2").audit_events()[len(old) :]
    report = reprieve.audit(save(tmp_path / "new.log", old + new), history.files(tmp_path)[1])
    assert [each.verdict for each in report.decisions] == ["uncertain", "excess"]
    assert (report.scheduler, codes(report.warnings)) == ("kueue v0.19.2", ["kueue-upgraded"])


def test_a_deployment_that_was_fetched_later_counts_from_the_start(judged):
    deployment = manager("v0.11.0")
    deployment["metadata"]["resourceVersion"] = "999999"
    assert judged(excess(), deployment).verdict == "uncertain"


@pytest.mark.parametrize(("wording", "verdict"), [(", JobUID: UNKNOWN", "excess"), ("", "uncertain")])
def test_an_old_release_shows_in_its_wording(tmp_path, wording, verdict):
    text = json.dumps(excess().audit_events()).replace("v1beta2", "v1beta1")
    log = save(tmp_path / "old.log", json.loads(text.replace(", JobUID: UNKNOWN", wording)))
    assert labels(reprieve.audit(log)) == [("reproduced", verdict)]


def preferring(preference):
    """Kueue can borrow in flavor b, or evict in flavor a."""
    policy = {"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": "TryNextFlavor", "preference": preference}
    ours = b.queue("team", {"a": {b.GPU: 2}, "b": {b.GPU: 0}}, flavorFungibility=policy)
    lender = b.queue("peer", {"b": {b.GPU: 2}})
    objects = b.flavor("a"), b.flavor("b"), ours, lender, b.running("team/old", 2), b.pending("team/new", 2)
    return History(*objects).preempt("team/new", "team/old")


def test_a_queue_that_prefers_preempting_is_not_blamed_for_it(judged):
    decision = judged(preferring("PreemptionOverBorrowing"))
    assert (decision.replay, decision.verdict, decision.savings) == ("reproduced", "optimal", [])


@pytest.mark.parametrize("version", [None, "v0.15.3"])
def test_v0_15_swaps_the_preference(judged, version):
    assert judged(preferring("BorrowingOverPreemption"), kueue_version=version).verdict not in (
        "excess",
        "illegal",
    )


@pytest.mark.parametrize(("version", "verdict"), [("v0.15.3", "uncertain"), ("v0.16.2", "excess")])
def test_v0_15_is_never_accused_where_a_queue_states_a_preference(judged, version, verdict):
    history = crowded()
    queue = history.objects["ClusterQueue", "team"]
    queue["spec"]["flavorFungibility"] = {"preference": "BorrowingOverPreemption"}
    history.write("patch", queue).wait(60).preempt("team/new", *SMALL)
    assert judged(history, manager(version)).verdict == verdict


def test_an_unmodelled_gate_counts_only_where_the_decision_meets_it(judged):
    assert judged(excess(), manager(gates="TASBalancedPlacement=true")).verdict == "excess"
    queue = b.queue("peer", {"a": {b.GPU: (2, None, 0)}})
    lending = crowded(queue).preempt("team/new", *SMALL)
    decision = judged(lending, manager("v0.16.4", "LendingLimit=false"))
    assert (decision.verdict, codes(decision.notes)[0]) == ("uncertain", "feature-gate")


def test_an_unmodelled_feature_of_a_victim(judged):
    history = crowded()
    history.workload(SMALL[0])["metadata"]["annotations"] = {
        "kueue.x-k8s.io/workload-allowed-resource-flavors": "a"
    }
    decision = judged(
        history.mark(SMALL[0]).wait(60).preempt("team/new", *SMALL), manager(gates="ConcurrentAdmission=true")
    )
    assert (decision.verdict, codes(decision.notes)[0]) == ("uncertain", "concurrent-admission")


def test_kueues_recorded_answers_with_each_feature_reproduce(tmp_path):
    by_feature = defaultdict(list)
    for case in kueue_cases("features"):
        if case["kueue"]["outcome"] == "preempt" and "'Evicted'" not in str(case["objects"]):
            by_feature[str(case["needs"])].append(case)
    for cases in by_feature.values():
        for case in cases[:3]:
            assert_reproduces(case, tmp_path)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_victims_of_a_preemption_config_name_their_preemptor_without_its_uid(tmp_path, is_deleted):
    history = crowded()
    history.manager = manager("v0.20.0")
    if is_deleted:
        history.delete("team/new")
    said = "Preempted by team/new because of preemption config rules rule first/0,1; second/0"
    history.evict(SMALL[0], "team/new")
    for name in SMALL[1:]:
        history.mark(
            name, ("Evicted", True, "Preempted", said), ("Preempted", True, "ConfigurablePreemption", said)
        )
    [decision] = history.audited(tmp_path).decisions
    assert decision.newcomer.name == "team/new"
    assert sorted(each.name for each in decision.evictions) == SMALL


def assert_reproduces(case, folder):
    [decision] = of_recorded(case, case["kueue"]["victims"]).audited(folder).decisions
    assert decision.replay == "reproduced", case["name"]
    assert decision.verdict != "uncertain", case["name"]


@pytest.mark.parametrize(
    ("build", "warns"),
    [
        ({}, False),
        ({"buildVersion": "1.6.3"}, True),
        ({"buildVersion": "latest", "coreSHA": "be3bb487"}, False),
    ],
)
def test_a_yunikorn_dump_of_another_build_is_named(build, warns):
    dump = json.loads(shared("cases/yunikorn/statedump.json").read_text())
    dump["clusterInfo"][0]["rmBuildInformation"][0] |= build
    cluster = reprieve.from_objects([dump])
    assert ("yunikorn-version" in b.codes(reprieve.solve(cluster, cluster.pending()[0]))) == warns
