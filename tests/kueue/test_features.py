"""Boosts, gates, usage, elastic slices, pods-ready waits, and what differs between versions."""

import pytest

from tests import builders as b
from tests.builders import GPU
from tests.kueue.scenes import NEW, gates, placed, plain, racks, release, said, solve, where

TWO_FLAVORS = {"a": {GPU: 4}, "b": {GPU: 4}}


@pytest.mark.parametrize(("boost", "victims"), [("+6", 2), ("-1", 0), ("6.0", 0), ("4294967302", 0)])
def test_a_boost_is_a_signed_32_bit_integer(boost, victims):
    workload = b.annotated(b.pending(NEW, 4, priority=0), "priority-boost", boost)
    assert len(solve(plain(gates(PriorityBoost=True), workload)).victims) == victims


def test_a_victims_boost_counts_in_the_measure_and_needs_the_gate_to_be_known():
    boosted = b.annotated(b.running("ours/third", 2, priority=9), "priority-boost", "-20")
    on, unknown = (
        solve(plain(each, boosted, b.pending(NEW, 2), quota=6)) for each in (gates(PriorityBoost=True), [])
    )
    assert (b.names(on), on.measures["priority"], on.warnings) == (["ours/third"], -11, [])
    assert b.names(unknown) == ["ours/low"] and "--feature-gates" in said(unknown, "gates-unknown")


def gated(position=None, **pod):
    workload = b.pending(NEW, 2, **pod)
    workload["spec"]["preemptionGates"] = [{"name": "g"}]
    return workload | {
        "status": {"preemptionGates": [{"name": "g", "position": position}] if position else []}
    }


@pytest.mark.parametrize("gate", ["MultiKueueOrchestratedPreemption", "ConcurrentAdmission"])
def test_evicting_needs_every_gate_open(gate):
    closed = plain(gates(**{gate: True}), gated())
    assert solve(closed).outcome == "blocked" and "preemption-gate" in b.codes(solve(closed))
    assert b.broken(closed, NEW, "ours/low") == {"K0"}
    assert b.names(solve(plain(gates(**{gate: True}), gated("Open")))) == ["ours/low"]


def test_behind_a_closed_gate_kueue_tries_no_smaller_count():
    plan = solve(plain(gates(ConcurrentAdmission=True), gated(count=2, minCount=1), quota=6))
    assert (plan.baseline.outcome, plan.outcome, plan.counts) == ("blocked", "fits", {"main": 1})


def test_a_variant_keeps_to_its_flavors():
    variant = b.annotated(b.pending(NEW, 2), "workload-allowed-resource-flavors", "a")
    plan = solve(plain(gates(ConcurrentAdmission=True), variant, quota=TWO_FLAVORS))
    assert b.names(plan) == ["ours/low"] and "concurrent-admission" in b.codes(plan)


def heavy_user(sampled=0, weight="1"):
    local = b.manifest(
        "LocalQueue", "heavy", {"clusterQueue": "ours", "fairSharing": {"weight": weight}}, "ours"
    )
    usage = {"consumedResources": {GPU: "0" if weight == "0" else "3"}, "lastUpdate": b.ago(sampled)}
    workload = b.running("ours/heavy", 2, priority=9)
    workload["spec"]["queueName"] = "heavy"
    return [
        local | {"status": {"fairSharing": {"admissionFairSharingStatus": usage}}},
        workload,
        b.pending(NEW, 2),
    ]


@pytest.mark.parametrize(
    ("user", "weights", "victim", "doubted"),
    [
        (heavy_user(), {}, "ours/heavy", False),
        (heavy_user(weight="0"), {}, "ours/heavy", False),
        (heavy_user(), {"resourceWeights": {GPU: 0}}, "ours/low", False),
        (heavy_user(sampled=90), {}, "ours/heavy", True),
        (heavy_user(), None, "ours/low", True),
    ],
)
def test_the_heavier_local_queue_loses_first(user, weights, victim, doubted):
    config = [] if weights is None else b.configuration(admissionFairSharing=weights)
    plan = solve(
        plain(config, user, quota=6, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})
    )
    assert (b.names(plan.baseline), "usage-unknown" in b.codes(plan)) == ([victim], doubted)


def resized(old, count, gpus=2):
    workload = b.annotated(b.pending(NEW, gpus, count=count), "workload-slice-replacement-for", old)
    return b.annotated(workload, "elastic-job", "true")


def test_an_elastic_slice_asks_for_the_difference_in_the_old_flavor():
    cluster = plain(resized("ours/low", 2), quota=TWO_FLAVORS)
    assert b.names(solve(cluster, guard=False, objective="lowest-priority")) == ["ours/mid"]
    assert b.broken(cluster, NEW, "ours/low") == {"K1"}
    assert b.broken(cluster, NEW, flavors={"main": {GPU: "b"}}) == {"K0"}
    assert solve(plain(resized("ours/gone", 2), quota=TWO_FLAVORS)).flavors == {"main": {GPU: "b"}}


@pytest.mark.parametrize(("count", "pods"), [(3, {"n1": 1, "n4": 1, "n5": 1}), (1, {"n4": 1})])
def test_an_elastic_jobs_pods_stay_where_they_are(count, pods):
    old = b.running("ours/old", 4, priority=100, hosts=["n4", "n5"])
    cluster = racks(gates(ElasticJobsViaWorkloadSlicesWithTAS=True), old, resized("ours/old", count, 4))
    assert where(solve(cluster)) == pods
    assert b.broken(cluster, NEW, placement=placed(main=dict.fromkeys(["n1", "n2", "n3"][:count], 1))) == {
        "K6"
    }


@pytest.mark.parametrize(
    ("waiting", "warned"), [({"blockAdmission": True}, True), ({"timeout": "5m"}, False)]
)
def test_block_admission_changes_no_victim(waiting, warned):
    plan = solve(plain(b.configuration(waitForPodsReady=waiting), b.pending(NEW, 2)))
    assert (b.names(plan), "ours/mid" in said(plan, "pods-ready")) == (["ours/low"], warned)


def test_an_owner_who_would_rather_preempt_than_borrow_keeps_the_greedys_flavor():
    fungibility = {"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"}
    lender = b.queue("theirs", {"a": {GPU: 0}, "b": {GPU: 4}})
    cluster = plain(
        lender, b.pending(NEW, 2), quota={"a": {GPU: 4}, "b": {GPU: 0}}, flavorFungibility=fungibility
    )
    assert (b.names(solve(cluster)), solve(cluster, flavors="any").outcome) == (["ours/low"], "fits")


@pytest.mark.parametrize(("buffer", "outcome"), [(False, "preempt"), (True, "blocked")])
def test_the_timestamp_buffer_spares_a_victim_that_is_barely_newer(buffer, outcome):
    older = b.pending(NEW, 2, priority=0, minutes=64)
    cluster = plain(
        gates(SchedulerTimestampPreemptionBuffer=buffer), older, within="LowerOrNewerEqualPriority"
    )
    assert (solve(cluster).outcome, b.broken(cluster, NEW, "ours/low")) == (
        outcome,
        {"K1"} if buffer else set(),
    )


@pytest.mark.parametrize(("version", "outcome"), [("v0.15.0", "blocked"), ("v0.16.0", "preempt")])
def test_a_zero_request_for_an_uncovered_resource(version, outcome):
    plan = solve(plain(release(version), b.pending(NEW, {GPU: 2, "example.com/nic": 0})), policy="greedy")
    assert (plan.outcome, plan.scheduler) == (outcome, f"kueue {version}")


@pytest.mark.parametrize(("version", "flavor"), [("v0.18.1", "b"), ("v0.18.2", "a")])
def test_whose_label_keys_a_selector_is_matched_on(version, flavor):
    flavors = b.flavor("a"), b.flavor("b", nodeLabels={"zone": "x"})
    workload = b.pending(NEW, 2, spec={"nodeSelector": {"zone": "x"}})
    plan = solve(b.cluster(release(version), *flavors, b.queue("ours", TWO_FLAVORS), workload))
    assert plan.flavors == {"main": {GPU: flavor}}
