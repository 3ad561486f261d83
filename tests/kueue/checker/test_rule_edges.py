"""Kueue's rules at their boundaries, and placements with one fault. Random sets rarely hit these."""

import pytest

import reprieve
from reprieve.cluster import decide, state_of
from reprieve.kueue.checker import eviction_order
from reprieve.kueue.checker.usage import Usage
from reprieve.search.problem import Choice
from tests import builders as b
from tests.builders import GPU, HOST, RACK

NEW = "ours/new"


def both_say(cluster, *victims):
    """Return the rules that these victims break, once the optimum is seen to agree with the checker."""
    broken = b.broken(cluster, NEW, *victims)
    plan = reprieve.solve(cluster, NEW, guard=False)
    assert "internal-error" not in b.codes(plan) and (sorted(b.names(plan)) == sorted(victims)) == (
        not broken
    )
    return broken


@pytest.mark.parametrize(
    ("policy", "priority", "minutes", "broken"),
    [
        ("LowerOrNewerEqualPriority", 100, 29, set()),
        ("LowerOrNewerEqualPriority", 100, 30, {"K1"}),
        ("LowerOrNewerEqualPriority", 100, 31, {"K1"}),
        ("LowerOrNewerEqualPriority", 101, 29, {"K1"}),
        ("LowerOrNewerEqualPriority", 99, 31, set()),
        ("LowerPriority", 100, 29, {"K1"}),
        ("Never", 0, 29, {"K1"}),
    ],
)
def test_newer_and_lower_are_strict(policy, priority, minutes, broken):
    old, new = b.running("ours/old", 1, priority, minutes=minutes), b.pending(NEW, 1, minutes=30)
    assert both_say(b.cluster(b.flavor(), b.queue("ours", 1, within=policy), old, new), "ours/old") == broken


@pytest.mark.parametrize(
    ("borrow", "priority", "broken"),
    [
        ({}, 99, set()),
        ({}, 100, {"K4"}),
        ({"maxPriorityThreshold": 7}, 7, set()),
        ({"maxPriorityThreshold": 7}, 8, {"K4"}),
        (None, 0, {"K0", "K4"}),
    ],
)
def test_whom_a_borrower_may_take(borrow, priority, broken):
    queues = b.queue("ours", 1, borrow=borrow), b.queue("theirs", 0), b.queue("lender", 1)
    cluster = b.cluster(b.flavor(), queues, b.running("theirs/x", 2, priority), b.pending(NEW, 2))
    assert both_say(cluster, "theirs/x") == broken


@pytest.mark.parametrize(("reclaim", "broken"), [("Any", set()), ("Never", {"K0"})])
def test_with_fair_sharing_a_queue_that_reclaims_may_evict_to_borrow(reclaim, broken):
    queues = b.queue("ours", 1, reclaim=reclaim), b.queue("lender", 1)
    cluster = b.cluster(b.flavor(), b.fair_sharing(), queues, b.running("ours/x", 2), b.pending(NEW, 2))
    assert both_say(cluster, "ours/x") == broken


@pytest.mark.parametrize(
    ("needless", "said"),
    [
        ("theirs/cpu", "holds nothing"),
        ("modest/gpu", "borrows nothing"),
        ("stopped/gpu", "gives no victims"),
        ("apart/gpu", "holds no quota in the cohort tree"),
    ],
)
def test_a_further_victim_must_be_a_candidate_too(needless, said):
    def quota(gpus):
        return {"a": {GPU: gpus, "cpu": 0}}

    cluster = b.cluster(
        b.flavor(),
        [b.queue(name, quota(gpus)) for name, gpus in {"ours": 3, "theirs": 0, "modest": 1}.items()],
        [b.queue("stopped", quota(0), stopPolicy="Hold"), b.queue("apart", quota(0), cohort="other")],
        [b.running(f"{name}/gpu", 1) for name in ("modest", "stopped", "apart")],
        [b.running("theirs/gpu", 2), b.running("theirs/cpu", {"cpu": 1}), b.pending(NEW, 2)],
    )
    verdict = reprieve.check(cluster, NEW, reprieve.Proposal(victims=["theirs/gpu", needless]))
    assert any(each.rule == "K1" and said in each.message for each in verdict.violations)
    assert b.broken(cluster, NEW, "theirs/gpu") == set()


@pytest.mark.parametrize(
    ("gate", "finished", "legal"), [(True, 0, [2, 3, 4]), (False, 0, [4]), (True, 1, [2, 3, 4])]
)
def test_partial_admission_keeps_between_the_least_and_the_whole(gate, finished, legal):
    job = b.pending(NEW, 1, count=4, minCount=2)
    job["status"] = {"reclaimablePods": [{"name": "main", "count": finished}]}
    gates = b.configuration(featureGates={"PartialAdmission": gate})
    cluster = b.cluster(gates, b.flavor(), b.queue("ours", 9), job)
    for count in range(6):
        assert b.broken(cluster, NEW, counts={"main": count}) == (set() if count in legal else {"K0"})


@pytest.mark.parametrize(
    ("requests", "flavors", "said"),
    [
        ({GPU: 1, "cpu": 1}, {GPU: "a", "cpu": "b"}, "needs one flavor"),
        ({GPU: 1, "cpu": 1}, {GPU: "a"}, "needs one flavor"),
        ({GPU: 1}, {GPU: "tainted"}, "cannot use tainted"),
        ({GPU: 1}, {GPU: "a", "cpu": "a"}, "takes no flavor for cpu"),
        ({GPU: 1, "memory": 1}, {GPU: "a"}, "has no quota for memory"),
    ],
)
def test_flavors_that_a_pod_set_cannot_have(requests, flavors, said):
    cluster = b.cluster(
        [
            b.flavor("a"),
            b.flavor("b"),
            b.flavor("tainted", nodeTaints=[{"key": "k", "effect": "NoSchedule"}]),
        ],
        b.queue("ours", {name: {GPU: 1, "cpu": 1} for name in ("a", "b", "tainted")}),
        b.pending(NEW, requests),
    )
    [broken] = reprieve.check(cluster, NEW, reprieve.Proposal(flavors={"main": flavors})).violations
    assert broken.rule == "K0" and said in broken.message


def on_nodes(wish):
    return b.cluster(
        b.topology(),
        b.queue("ours", 99),
        [b.node("n1", 2), b.node("n2", 1), b.node("n3", 2, "r2"), b.node("down", 2, ready=False)],
        b.node("tainted", 2, taints=[{"key": "k", "effect": "NoSchedule"}]),
        [b.node("overfull", 2), b.running("ours/x", 3, hosts=["overfull"])],
        b.pending(NEW, 1, count=2, topologyRequest=wish),
    )


def placed(*domains, levels=(HOST,), name="main"):
    pods = [{"values": where.split("/"), "count": count} for where, count in domains]
    return {name: {"levels": list(levels), "domains": pods}}


@pytest.mark.parametrize(
    ("wish", "placement", "said"),
    [
        ({"required": RACK}, placed(("n1", 1), ("n2", 1)), None),
        ({"required": RACK}, placed(("n1", 1), ("n3", 1)), "spans 2"),
        ({"required": RACK}, placed(("n1", 2), ("n3", 0)), None),
        ({"required": HOST}, placed(("n1", 1), ("n2", 1)), "spans 2"),
        ({"required": HOST}, placed(("n1", 1), ("n1", 1)), None),
        ({"preferred": RACK}, placed(("n1", 1), ("n3", 1)), None),
        ({"preferred": RACK}, placed(("r2/n3", 2), levels=(RACK, HOST)), None),
        ({"preferred": RACK}, placed(("r1/n3", 2), levels=(RACK, HOST)), "not a ready"),
        ({"preferred": RACK}, placed(("n1", 2), levels=(RACK,)), "by the levels"),
        ({"preferred": RACK}, placed(("n2", 2)), "has 1 nvidia.com/gpu free"),
        ({"preferred": RACK}, placed(("n1", 2), ("overfull", 0)), None),
        ({"preferred": RACK}, placed(("n1", 1)), "has 2 pods, and its domains' counts do not match"),
        ({"preferred": RACK}, placed(("n1", 2), ("n3", 1), ("n2", -1)), "do not match"),
        ({"preferred": RACK}, placed(("down", 2)), "not a ready"),
        ({"preferred": RACK}, placed(("tainted", 2)), "taints, selectors or affinity keep"),
        ({"preferred": RACK}, placed(("n1", 2), ("down", 0)), "not a ready"),
        ({"preferred": RACK}, placed(("n1", 2)) | placed(("n3", 1), name="other"), "takes no topology"),
        ({"preferred": RACK}, {}, "has no placement"),
    ],
)
def test_a_placement_is_checked_as_it_is_given(wish, placement, said):
    found = reprieve.check(on_nodes(wish), NEW, reprieve.Proposal(placement=placement)).violations
    assert [(each.rule, said in each.message) for each in found] == ([("K6", True)] if said else [])


def test_the_nodes_get_back_just_what_the_victims_used():
    jobs = [b.running(f"ours/{name}", 1, hosts=["n1"]) for name in "ab"]
    cluster = b.cluster(b.topology(), b.queue("ours", 9), b.node("n1", 2), jobs, b.pending(NEW, 2))
    assert b.broken(cluster, NEW, "ours/a", placement=placed(("n1", 1))) == {"K6"}
    assert b.broken(cluster, NEW, "ours/a", "ours/b", placement=placed(("n1", 1))) == set()


@pytest.mark.parametrize(
    ("pod_sets", "gpus", "broken"),
    [(1, 9, {"K1"}), (2, 9, set()), (1, 1, set())],
    ids=["fits", "two", "short"],
)
def test_what_a_placed_pod_set_asks_for_is_contested_once_anything_may_be_missing(pod_sets, gpus, broken):
    sets = [b.pod_set({GPU: 1, "cpu": 1}, name=f"set{n}") for n in range(pod_sets)]
    cluster = b.cluster(
        [b.topology(), b.node("n1", allocatable={"cpu": "9"}), b.queue("ours", {"a": {GPU: gpus, "cpu": 9}})],
        [b.running("ours/cpu", {"cpu": 1}, hosts=["n1"]), b.running("ours/gpu", 1, hosts=["n1"])],
        b.pending(NEW, pod_sets=sets),
    )
    assert b.broken(cluster, NEW, "ours/cpu", "ours/gpu") == broken


def test_a_placement_needs_a_topology_and_a_topology_request_needs_its_flavor():
    plain = b.cluster(b.flavor(), b.queue("ours", 9), b.pending(NEW, 1))
    assert b.broken(plain, NEW, placement=placed(("n1", 1))) == {"K6"}
    sets = [b.pod_set({GPU: 1, "cpu": 1}, topologyRequest={"required": RACK})]
    queue = b.queue("ours", {"a": {GPU: 1}})
    queue[0]["spec"]["resourceGroups"] += b.groups({"b": {"cpu": 1}})
    two = b.cluster(
        b.topology(), b.topology(flavor_name="b"), b.node("n1"), queue, b.pending(NEW, pod_sets=sets)
    )
    assert b.broken(two, NEW, flavors={"main": {GPU: "a", "cpu": "b"}}) == {"K0"}


def test_without_a_least_count_every_pod_must_run():
    sets = [b.pod_set(1, 4, "main"), b.pod_set(1, 4, "other", minCount=0)]
    cluster = b.cluster(b.flavor(), b.queue("ours", 9), b.pending(NEW, pod_sets=sets))
    assert b.broken(cluster, NEW, counts={"main": 3}) == {"K0"}
    assert b.broken(cluster, NEW, counts={"other": 0}) == set()
    whole = b.cluster(b.flavor(), b.queue("ours", 9), b.pending(NEW, 1, count=4))
    assert b.broken(whole, NEW, counts={"main": 3}) == {"K0"}


@pytest.mark.parametrize(
    ("within", "reclaim", "said"),
    [
        ("Never", "Any", "withinClusterQueue: Never protects ours/x"),
        ("LowerPriority", "Never", "reclaimWithinCohort: Never protects theirs/x"),
    ],
)
def test_each_policy_is_for_its_own_victims(within, reclaim, said):
    queues = b.queue("ours", 2, within=within, reclaim=reclaim), b.queue("theirs", 0)
    cluster = b.cluster(
        b.flavor(), queues, b.running("ours/x", 1), b.running("theirs/x", 1), b.pending(NEW, 2)
    )
    found = reprieve.check(cluster, NEW, reprieve.Proposal(victims=["ours/x", "theirs/x"])).violations
    assert [each.message for each in found] == [said]


@pytest.mark.parametrize(("own", "broken"), [(0, set()), (1, {"K4"}), (2, {"K2", "K4"})])
def test_a_reclaimer_starts_below_its_quota_and_ends_within_it(own, broken):
    """It borrows `pods` in each case, which these rules leave out."""
    quotas = {"ours": (2, 0), "theirs": (0, 9), "lender": (2, 0)}
    cluster = b.cluster(
        [
            b.flavor(),
            b.running("ours/x", own, priority=999),
            b.running("theirs/x", 4 - own),
            b.pending(NEW, 2),
        ],
        [b.queue(name, {"a": {GPU: gpus, "pods": pods}}) for name, (gpus, pods) in quotas.items()],
    )
    assert both_say(cluster, "theirs/x") == broken


def nested(ours, team, asked, *more, depth=2):
    """Our queue is under the cohort `team`, and `theirs` borrows all that it can beside that."""
    above = [b.cohort("team", "middle" if depth > 2 else "all", team), b.cohort("middle", "all", 4)][
        : depth - 1
    ]
    queues = b.queue("ours", {"a": {GPU: ours}}, "team"), b.queue("theirs", 0)
    return b.cluster(b.flavor(), above, queues, b.running("theirs/x", 9), b.pending(NEW, asked), *more)


@pytest.mark.parametrize(
    ("ours", "team", "running", "asked", "broken"),
    [
        (1, 3, 0, 4, set()),
        (1, 2, 0, 4, {"K0", "K3", "K4"}),
        ((3, None, 1), 1, 1, 3, set()),
        ((3, None, 1), 1, 1, 4, {"K0", "K3", "K4"}),
        ((2, None, 0), 1, 2, 1, set()),
        ((2, None, 0), 1, 2, 2, {"K2", "K3", "K4"}),
    ],
)
def test_a_cohort_that_covers_the_request_lets_its_queue_borrow(ours, team, running, asked, broken):
    """What a queue never lends, and does not use, comes off the request on the way up."""
    cluster = nested(ours, team, asked, b.running("ours/x", running, priority=999))
    assert both_say(cluster, "theirs/x") == broken


def test_what_a_queue_keeps_asks_nothing_of_a_cohort_that_is_full():
    queues = b.queue("ours", {"a": {GPU: 1, "cpu": (1, None, 0)}}, "team"), b.queue("theirs", 0)
    jobs = b.running("theirs/x", 4), b.pending(NEW, {GPU: 4, "cpu": 1})
    assert both_say(b.cluster(b.flavor(), b.cohort("team", "all", 3), queues, jobs), "theirs/x") == set()


def test_any_cohort_below_the_root_may_cover_it():
    assert both_say(nested(1, 1, 5, depth=3), "theirs/x") == set()


@pytest.mark.parametrize(("victims", "missing"), [([], 5), (["theirs/a"], 3), (["theirs/a", "theirs/b"], 1)])
def test_only_what_a_queue_lent_comes_back(victims, missing):
    queues = b.queue("ours", 5), b.queue("theirs", {"a": {GPU: (3, None, 0)}})
    jobs = b.running("theirs/a", 2), b.running("theirs/b", 5), b.running("ours/x", 1, priority=999)
    cluster = b.cluster(b.flavor(), queues, jobs, b.pending(NEW, 5))
    found = reprieve.check(cluster, NEW, reprieve.Proposal(victims=victims)).violations
    assert [each.message for each in found if each.rule == "K3"] == [
        f"all is still short of {missing} {GPU} in a"
    ]


def sharing(strategy, ours, *jobs, asked=2):
    """One cohort owns nearly all the quota, and it is in use."""
    queues = [b.queue("ours", ours), *(b.queue(name, 0) for name in {key.split("/")[0] for key, _ in jobs})]
    supply = b.cohort("all", quota=sum(gpus for _, gpus in jobs) - ours)
    running = [b.running(*each) for each in jobs]
    return b.cluster(b.flavor(), b.fair_sharing(strategy), supply, queues, running, b.pending(NEW, asked))


@pytest.mark.parametrize(
    ("strategy", "rest", "broken"),
    [
        ("LessThanInitialShare", 0, {"K5"}),
        ("LessThanInitialShare", 1, set()),
        ("LessThanOrEqualToFinalShare", 1, {"K5"}),
        ("LessThanOrEqualToFinalShare", 2, set()),
    ],
)
def test_each_strategy_at_equal_shares(strategy, rest, broken):
    cluster = sharing(strategy, 0, ("theirs/x", 2), ("theirs/rest", rest))
    assert b.broken(cluster, NEW, "theirs/x") == broken


@pytest.mark.parametrize(
    ("weight", "on_a", "on_b", "borrowed", "share"),
    [
        (1, 2, 0, {}, (False, 0)),
        (1, 3, 0, {GPU: 1}, (False, 0.5)),
        (1, 3, 3, {GPU: 4}, (False, 2)),
        (4, 3, 3, {GPU: 4}, (False, 0.5)),
        (0, 2, 0, {}, (False, 0)),
        (0, 3, 0, {GPU: 1}, (True, 0.5)),
    ],
)
def test_a_share_is_the_thousandths_borrowed_over_the_weight(weight, on_a, on_b, borrowed, share):
    ours = b.queue("ours", {"a": {GPU: 2}, "b": {GPU: 0}}, fairSharing={"weight": str(weight)})
    jobs = b.running("ours/a", on_a), b.running("ours/b", on_b, on="b"), b.pending(NEW, 1)
    cluster = b.cluster(b.flavor(), b.flavor("b"), b.cohort("all", quota=1998), ours, jobs)
    request = state_of(cluster).request(NEW)
    usage, queue = Usage(request.table), request.member.index
    assert (usage.borrowed(queue), usage.share(queue)) == (borrowed, share)


def test_victims_are_listed_in_an_order_that_the_shares_allow():
    cluster = sharing("LessThanInitialShare", 0, ("theirs/big", 2), ("theirs/small", 1), ("theirs/rest", 1))
    for victims in (["theirs/big", "theirs/small"], ["theirs/small", "theirs/big"]):
        case = decide(cluster, NEW)._case(Choice("preempt", victims, {"main": {GPU: "a"}}, {"main": 1}))
        assert [each.name for each in eviction_order(case)[0]] == ["theirs/small", "theirs/big"]


def test_a_queue_within_its_quota_compares_no_shares():
    quotas = {"ours": (2, 0), "theirs": (0, 0), "lender": (8, 1)}
    cluster = b.cluster(
        [
            b.flavor(),
            b.fair_sharing(),
            b.running("theirs/x", 2),
            b.running("lender/x", 8),
            b.pending(NEW, {GPU: 2, "cpu": 1}),
        ],
        [b.queue(name, {"a": {GPU: gpus, "cpu": cpus}}) for name, (gpus, cpus) in quotas.items()],
    )
    assert both_say(cluster, "theirs/x") == set()


def test_every_victim_without_a_turn_is_named():
    queues = (
        b.queue("ours", 9, "team"),
        b.queue("near", 1, "team"),
        b.queue("far", 1),
        b.cohort("team", "all"),
    )
    jobs = [b.running(f"{queue}/{name}", 1) for queue in ("near", "far") for name in "ab"]
    cluster = b.cluster(b.flavor(), queues, jobs, b.pending(NEW, 9))
    proposal = reprieve.Proposal(victims=["near/a", "near/b", "far/a", "far/b"])
    [broken] = reprieve.check(cluster, NEW, proposal).violations
    assert (
        "no order of far/a, far/b, near/a, near/b in which each one's side is still borrowing"
        in broken.message
    )


def test_the_count_of_pods_must_fit_too():
    cluster = b.cluster(
        b.flavor(),
        b.queue("ours", {"a": {b.GPU: 8, "pods": 1}}),
        b.pending("ours/new", 1, count=2),
    )
    assert b.broken(cluster, "ours/new") == {"K3"}


def at_its_borrowing_limit(asked):
    """The cohort has room to spare, which our queue may not take."""
    return b.cluster(
        b.flavor(),
        [b.queue("ours", (2, 2)), b.queue("theirs", 0), b.queue("idle", 10)],
        [b.running("ours/old", 4), b.running("theirs/borrower", 1)],
        b.pending("ours/new", asked),
    )


def test_room_in_the_root_is_no_leave_to_evict_beyond_the_nominal_quota():
    assert b.broken(at_its_borrowing_limit(2), "ours/new", "ours/old") == set()
    assert b.broken(at_its_borrowing_limit(3), "ours/new", "ours/old") == {"K0"}


def test_room_in_the_common_cohort_does_not_make_its_borrowers_free_to_take():
    assert b.broken(at_its_borrowing_limit(2), "ours/new", "ours/old", "theirs/borrower") == {"K2"}
