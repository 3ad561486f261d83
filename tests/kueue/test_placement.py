"""Slices, groups and pod sets with no flavor, in the checker and in the plan's warnings."""

import pytest

import reprieve
from reprieve.cluster import state_of
from reprieve.placement.verify import has_room_alone, most_pods
from tests import builders as b
from tests.builders import BLOCK, GPU, HOST, RACK
from tests.kueue.scenes import NEW, placed, plain, racks, said, solve, where


def gang(count, wish, gpus=1):
    return b.pending(NEW, gpus, count=count, topologyRequest=wish)


def group(leader=1, **leader_spec):
    wish = {"required": RACK, "podSetGroupName": "g"}
    sets = b.pod_set(leader, 1, "leader", leader_spec, topologyRequest=wish)
    return b.pending(NEW, pod_sets=[sets, b.pod_set(4, 2, "workers", topologyRequest=wish)])


@pytest.mark.parametrize(
    ("pods", "broken"),
    [
        ({"n1": 2, "n2": 2, "n4": 4}, set()),
        ({"n1": 4, "n2": 2, "n4": 2}, {"K6"}),
        ({"n1": 3, "n2": 1, "n4": 4}, {"K6"}),
    ],
)
def test_each_layer_holds_whole_slices(pods, broken):
    cluster = racks(gang(8, b.sliced((RACK, 4), (HOST, 2))))
    assert b.broken(cluster, NEW, placement=placed(main=pods)) == broken


@pytest.mark.parametrize(
    "wish",
    [
        b.sliced((RACK, 2), required=HOST),
        b.sliced((HOST, 2), (RACK, 2)),
        b.sliced((RACK, 4), (HOST, 3)),
        b.sliced((RACK, 0)),
        b.sliced(("example.com/row", 2)),
    ],
    ids=["above the pod set", "not deeper", "not dividing", "no size", "unknown level"],
)
def test_slices_that_make_no_sense_never_fit(wish):
    plan = solve(racks(gang(4, wish)))
    assert (plan.outcome, plan.proof, plan.baseline.outcome) == ("blocked", "optimal", "blocked")


@pytest.mark.parametrize(("count", "on_nodes"), [(5, 4), (1, 0)])
def test_a_remainder_takes_quota_and_no_node(count, on_nodes):
    plan = solve(racks(gang(count, b.sliced((HOST, 2)))))
    assert (plan.outcome, plan.counts, sum(where(plan).values())) == ("fits", {"main": count}, on_nodes)
    assert "gives 1 of them no node" in said(plan, "slice-remainder")


def test_free_gpus_that_make_no_slice_do_not_count():
    busy = [b.running(f"ours/on-{host}", 3, hosts=[host]) for host in ("n1", "n2", "n3", "n4", "n5")]
    assert solve(racks(busy, gang(4, {"unconstrained": True}))).outcome == "fits"
    assert len(solve(racks(busy, gang(4, b.sliced((HOST, 2))))).victims) == 1


@pytest.mark.parametrize(
    ("wish", "most"),
    [
        ({"preferred": RACK}, 8),
        ({"required": BLOCK}, 7),
        ({"required": RACK}, 4),
        ({"required": HOST}, 3),
        (b.sliced((HOST, 2)), 4),
        (b.sliced((RACK, 2), required=BLOCK), 6),
        (b.sliced((RACK, 4), (HOST, 2)), 0),
        (b.sliced((RACK, 2), required=HOST), 0),
    ],
)
def test_the_most_pods_that_a_gang_could_place(wish, most):
    """Two racks of one block have room for 3 + 1 and 3 + 0 pods, and another block for 1 + 0."""
    nic = {"example.com/nic": "3"}
    sizes = [(7, "r1", "b1"), (3, "r1", "b1"), (6, "r2", "b1"), (1, "r2", "b1"), (3, "r3", "b2")]
    nodes = [b.node(f"n{n}", e[0], e[1], allocatable=nic, block=e[2]) for n, e in enumerate(sizes)]
    cluster = b.cluster(
        [b.topology((BLOCK, RACK, HOST)), nodes, b.node("no-nic", 8, "r3", block="b2")],
        [b.queue("ours", {"a": {GPU: 99, "example.com/nic": 99}}), b.running("ours/x", 5, hosts=["n3"])],
        gang(4, wish, {GPU: 2, "example.com/nic": 1}),
    )
    request = state_of(cluster).request(NEW)
    [pods] = request.gangs(request.flavors("a"), request.full_counts)
    assert most_pods(pods, request.node_usage) == most
    assert has_room_alone(pods, request.node_usage) == (most >= 4)


def test_a_node_has_none_of_what_it_does_not_list():
    queue, job = b.queue("ours", {"a": {"example.com/nic": 1}}), b.pending(NEW, {"example.com/nic": 1})
    cluster = b.cluster(b.topology(), b.node("n1"), queue, job)
    assert b.broken(cluster, NEW, placement=placed(main={"n1": 1})) == {"K6"}


def test_a_broken_slice_is_named():
    proposal = reprieve.Proposal(placement=placed(main={"n1": 3, "n4": 1}))
    found = reprieve.check(racks(gang(4, b.sliced((RACK, 2)))), NEW, proposal).violations
    assert [each.message.partition("but ")[2] for each in found] == ["has 3 on r1", "has 1 on r2"]


def test_a_group_needs_one_domain():
    cluster, workers = racks(group()), {"n1": 1, "n2": 1}
    assert b.broken(cluster, NEW, placement=placed(leader={"n3": 1}, workers=workers)) == set()
    assert b.broken(cluster, NEW, placement=placed(leader={"n4": 1}, workers=workers)) == {"K6"}


@pytest.mark.parametrize(
    ("wish", "groups"),
    [({"required": RACK}, "  "), ({"preferred": RACK}, "gg"), ({"required": RACK}, "gghh")],
)
def test_only_the_members_of_one_required_group_share_a_domain(wish, groups):
    wishes = [wish | {"podSetGroupName": each.strip() or None} for each in groups]
    sets = [b.pod_set(1, 1, f"set{n}", topologyRequest=each) for n, each in enumerate(wishes)]
    pods = {f"set{n}": {"n1" if n < len(sets) / 2 else "n4": 1} for n in range(len(sets))}
    assert b.broken(racks(b.pending(NEW, pod_sets=sets)), NEW, placement=placed(**pods)) == set()


def test_a_group_with_no_topology_need_not_list_a_member_that_requests_nothing():
    wish = {"podSetGroupName": "g"}
    sets = [b.pod_set({}, name="leader", topologyRequest=wish), b.pod_set(1, topologyRequest=wish)]
    assert b.broken(plain(b.pending(NEW, pod_sets=sets), quota=5), NEW, flavors={"main": {GPU: "a"}}) == set()


def test_a_group_needs_one_flavor():
    wish = {"podSetGroupName": "g"}
    sets = [b.pod_set(2, 1, name, topologyRequest=wish) for name in ("leader", "workers")]
    cluster = plain(b.pending(NEW, pod_sets=sets), quota={"a": {GPU: 6}, "b": {GPU: 2}})
    assert b.broken(cluster, NEW, flavors={"leader": {GPU: "a"}, "workers": {GPU: "b"}}) == {"K0"}
    assert b.names(solve(cluster)) == ["ours/low"]


def test_a_leader_is_never_seated_against_its_selector():
    plan = solve(racks(group(nodeSelector={HOST: "n2"})))
    assert [each.rule for each in plan.baseline.violations] == ["K6"]
    assert (where(plan, "leader"), where(plan, "workers")) == ({"n2": 1}, {"n1": 1, "n3": 1})


def test_nobody_is_evicted_for_a_leader_that_kueue_would_never_admit():
    plan = solve(racks(group(leader={})))
    assert plan.baseline.flavors["leader"] == {GPU: "a"}
    assert "request nothing" in plan.baseline.violations[0].message
    assert (plan.outcome, plan.baseline.scheduler_would_admit) == ("blocked", False)


@pytest.mark.parametrize("first", [True, False])
def test_zeros_of_an_uncovered_resource_end_the_scan(first):
    idle, main = b.pod_set({"example.com/nic": 0}, name="idle"), b.pod_set(2)
    plan = solve(plain(b.pending(NEW, pod_sets=[idle, main] if first else [main, idle])))
    assert b.names(plan) == ["ours/low"]
    assert (plan.baseline.outcome, set(plan.baseline.flavors)) == (
        ("fits", {"idle"}) if first else ("preempt", {"main", "idle"})
    )
    assert (plan.scheduler_would_admit, "scan-ends" in b.codes(plan)) == (not first, first)


def test_a_pod_set_that_requests_nothing_is_harmless_unless_it_needs_placing():
    workload = b.pending(NEW, pod_sets=[b.pod_set({}, name="idle"), b.pod_set(2)])
    assert b.names(solve(plain(workload)).baseline) == ["ours/low"]
    assert solve(racks(workload)).outcome == "blocked"
