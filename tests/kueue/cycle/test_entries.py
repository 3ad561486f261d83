"""One cycle: the order among heads, what a blocked head reserves, and who is skipped."""

import pytest

from reprieve.cluster import state_of
from reprieve.kueue.cycle.heads import cycle, entry_of
from tests import builders as b


def turns(*objects, parked=()):
    return cycle(state_of(b.cluster(b.flavor(), *objects)).snapshot, b.NOW, parked)


def outcomes(*objects, **options):
    return [(each.entry.name, each.outcome) for each in turns(*objects, **options)]


def order(*objects):
    return [name for name, _ in outcomes(*objects)]


def gates(**values):
    return b.configuration(featureGates=values)


def test_a_later_head_is_skipped_once_the_room_is_taken():
    queues = b.queue("lender", 4), b.queue("p", 0), b.queue("q", 0)
    assert outcomes(*queues, b.pending("p/job", 3, 5), b.pending("q/job", 2, 9)) == [
        ("q/job", "admitted"),
        ("p/job", "skipped"),
    ]
    assert [each.starts for each in turns(*queues, b.pending("p/job", 2), b.pending("q/job", 2))] == [
        True,
        True,
    ]


def test_who_stays_within_its_quota_goes_before_a_higher_priority():
    assert order(b.queue("p", 0), b.queue("q", 4), b.pending("p/job", 2, 9), b.pending("q/job", 2, 1)) == [
        "q/job",
        "p/job",
    ]


def test_who_borrows_within_a_lower_cohort_goes_before_who_borrows_from_the_root():
    tree = (
        b.cohort("all", quota=8),
        b.cohort("near", "all", quota=2),
        b.queue("q", 0, "near"),
        b.queue("p", 0),
    )
    assert order(*tree, b.pending("p/job", 2, 9), b.pending("q/job", 2, 1)) == ["q/job", "p/job"]
    assert order(*tree, b.pending("p/job", 2, 9), b.pending("q/job", 3, 1)) == ["p/job", "q/job"]


def test_who_asks_for_nothing_borrows_nothing():
    heads = b.pending("p/job", 1, 1), b.pending("q/job", {}, 9)
    assert order(b.queue("p", 4), b.queue("q", 0), *heads) == ["q/job", "p/job"]


def test_a_preemptor_borrows_by_what_is_left_once_its_victims_are_gone():
    full = b.queue("q", 4), b.queue("p", 0), b.queue("lender", 1), b.running("q/old", 4)
    assert order(*full, b.pending("p/job", 1, 9), b.pending("q/job", 4, 1)) == ["q/job", "p/job"]


@pytest.mark.parametrize("fair", [{}, {"fairSharing": {}}])
@pytest.mark.parametrize(("by_priority", "first"), [(True, "p/urgent"), (False, "q/older")])
def test_among_equals_priority_and_then_age_decide(fair, by_priority, first):
    config = b.configuration(featureGates={"PrioritySortingWithinCohort": by_priority}, **fair)
    heads = b.pending("p/urgent", 1, 9), b.pending("q/older", 1, 1, minutes=5)
    assert order(config, b.queue("p", 4), b.queue("q", 4), *heads)[0] == first


def test_two_preemptors_never_share_a_victim():
    """Both would fit once the victim is gone, so only the overlap stops the second."""
    scene = b.queue("p", 4), b.queue("q", 4), b.queue("r", 0), b.running("r/large", 8)
    assert outcomes(*scene, b.pending("p/job", 4, 9), b.pending("q/job", 4, 5)) == [
        ("p/job", "preempts"),
        ("q/job", "skipped"),
    ]


def test_preemptors_with_victims_of_their_own_both_go():
    scene = b.queue("p", 4), b.queue("q", 4), b.running("p/old", 4), b.running("q/old", 4)
    assert [each.outcome for each in turns(*scene, b.pending("p/job", 4), b.pending("q/job", 4))] == [
        "preempts"
    ] * 2


def test_a_later_head_counts_on_the_victims_of_an_earlier_one():
    scene = b.queue("p", 4), b.queue("q", 0), b.queue("lender", 2), b.running("p/old", 4)
    assert outcomes(*scene, b.pending("p/job", 4), b.pending("q/job", 2)) == [
        ("p/job", "preempts"),
        ("q/job", "admitted"),
    ]


@pytest.mark.parametrize(
    ("reclaim", "expected"),
    [
        ("Never", ["reserves", "skipped"]),
        ("LowerPriority", ["reserves", "skipped"]),
        ("Any", ["blocked", "admitted"]),
    ],
)
def test_a_blocked_head_reserves_unless_its_queue_can_always_reclaim(reclaim, expected):
    scene = b.queue("p", 10, within="Never", reclaim=reclaim), b.queue("q", 0), b.running("p/old", 6)
    assert [
        each.outcome for each in turns(*scene, b.pending("p/head", 8), b.pending("q/job", 3, 0))
    ] == expected


@pytest.mark.parametrize(
    ("quota", "running", "asked", "kept"),
    [
        (10, "q/old", 8, 8),
        ((10, 1), "p/old", 8, 5),
        ((10, 0), "p/old", 8, 4),
        ((6, 0), "p/old", 4, None),
        ((10, None), "p/old", 8, 8),
    ],
)
def test_it_reserves_up_to_its_nominal_quota_or_else_its_borrowing_limit(quota, running, asked, kept):
    ours = b.queue("p", {"a": {b.GPU: quota}}, within="Never", reclaim="Never")
    [turn] = turns(ours, b.queue("q", 2), b.running(running, 6), b.pending("p/head", asked))
    assert (turn.outcome, turn.starts, turn.taken.get(("a", b.GPU))) == ("reserves", False, kept)


def test_a_head_that_cannot_borrow_reserves_what_is_left_of_its_quota():
    alone = b.queue("p", 10, None, within="Never", reclaim="Never")
    [turn] = turns(alone, b.running("p/old", 6), b.pending("p/head", 8))
    assert turn.taken == {("a", b.GPU): 4}


def test_a_head_that_could_never_fit_reserves_nothing():
    [turn] = turns(b.queue("p", 4, reclaim="Never"), b.pending("p/head", 5))
    assert (turn.outcome, turn.taken) == ("blocked", {})


def test_a_gated_preemptor_reserves_nothing():
    gated = b.pending("p/head", 8)
    gated["spec"]["preemptionGates"] = [{"name": "example.com/gate"}]
    scene = (
        gates(MultiKueueOrchestratedPreemption=True),
        b.queue("p", 10, reclaim="Never"),
        b.queue("q", 0),
        b.running("p/old", 6),
    )
    assert dict(outcomes(*scene, gated, b.pending("q/job", 3, 0))) == {
        "p/head": "blocked",
        "q/job": "admitted",
    }


def test_the_last_check_counts_the_pods_that_the_victim_search_leaves_out():
    scene = b.queue("q", {"a": {b.GPU: 4, "pods": 2}}), b.running("q/one", {b.GPU: 3, "pods": 1}, minutes=1)
    held = b.running("q/two", {b.GPU: 1, "pods": 1}, 999)
    assert outcomes(*scene, held, b.pending("q/job", 1, count=2)) == [("q/job", "skipped")]


def test_an_admission_that_the_api_server_refuses_is_no_start():
    sets = [b.pod_set({"example.com/odd": 0}, name="first"), b.pod_set(1, name="second")]
    assert outcomes(b.queue("q", 4), b.pending("q/job", pod_sets=sets)) == [("q/job", "skipped")]


def test_the_next_in_line_is_the_head_once_the_first_is_parked():
    line = b.queue("q", 4), b.pending("q/first", 9, 9), b.pending("q/second", 1, 1)
    assert outcomes(*line) == [("q/first", "blocked")]
    assert outcomes(*line, parked={"q/first"}) == [("q/second", "admitted")]
    assert outcomes(*line, parked={"q/first", "q/second"}) == []


@pytest.mark.parametrize(("minutes_ago", "head"), [(1, "q/first"), (-1, "q/second")])
def test_the_next_in_line_is_the_head_while_the_first_backs_off(minutes_ago, head):
    first = b.pending("q/first", 1, 9) | {"status": {"requeueState": {"requeueAt": b.ago(minutes_ago)}}}
    assert order(b.queue("q", 4), first, b.pending("q/second", 1, 1)) == [head]


FAIR = b.fair_sharing("LessThanInitialShare")


def test_with_fair_sharing_the_lower_share_with_the_newcomer_goes_first():
    queues = FAIR, b.queue("lender", 20), b.queue("p", 0), b.queue("q", 0), b.running("q/old", 2)
    assert order(*queues, b.pending("p/job", 4, 9), b.pending("q/job", 1, 1)) == ["q/job", "p/job"]
    assert order(*queues, b.pending("p/job", 4, 1), b.pending("q/job", 3, 9)) == ["p/job", "q/job"]


def test_each_cohort_sends_its_best_and_is_judged_anew_after_every_turn():
    tree = (
        FAIR,
        b.cohort("all", quota=20),
        b.cohort("side", "all"),
        b.queue("p", 0, "side"),
        b.queue("q", 0, "side"),
        b.queue("r", 0),
    )
    heads = b.pending("p/job", 3), b.pending("q/job", 2), b.pending("r/job", 4)
    assert order(*tree, *heads) == ["q/job", "r/job", "p/job"]


def test_a_head_answers_for_the_share_of_each_cohort_above_it():
    cohorts = b.cohort("all", quota=20), b.cohort("side", "all"), b.cohort("inner", "side")
    queues = b.queue("p", 0, "inner"), b.queue("busy", 0, "inner"), b.queue("q", 0, "side")
    heads = b.pending("p/job", 1), b.pending("q/job", 2)
    assert order(FAIR, *cohorts, *queues, b.running("busy/old", 6), *heads) == ["q/job", "p/job"]


@pytest.mark.parametrize(("gate", "first"), [(True, "p/job"), (False, "q/job")])
def test_a_share_from_another_flavor_does_not_hold_back_who_borrows_nothing_here(gate, first):
    config = b.configuration(fairSharing={}, featureGates={"FairSharingPrioritizeNonBorrowing": gate})
    queues = (
        b.queue("idle", 0),
        b.queue("p", {"a": {b.GPU: 4}, "b": {b.GPU: 0}}),
        b.queue("q", 0),
        b.queue("lender", {"b": {b.GPU: 9}}),
    )
    scene = config, b.flavor("b"), *queues, b.running("p/old", 9, on="b")
    assert order(*scene, b.pending("p/job", 1), b.pending("q/job", 1))[0] == first


def on_nodes(*objects, nodes=("n1", "n2")):
    cluster = b.cluster(b.topology(), [b.node(each) for each in nodes], *objects)
    return cycle(state_of(cluster).snapshot, b.NOW)


def hosts(turn):
    return [each.values[-1] for each in turn.entry.nomination.placement["main"].domains]


@pytest.mark.parametrize("cohort", ["all", None])
def test_a_head_whose_node_was_taken_is_placed_anew_or_skipped(cohort):
    heads = [(b.queue(name, 16, cohort), b.pending(f"{name}/job", 6)) for name in "pqr"]
    done = on_nodes(*(each for pair in heads for each in pair))
    assert [each.outcome for each in done] == ["admitted", "admitted", "skipped"]
    assert hosts(done[0]) + hosts(done[1]) == ["n1", "n2"]


def test_heads_of_separate_trees_get_the_nodes_in_one_order():
    queues = b.queue("p", 8, None), b.queue("q", 8, None)
    done = on_nodes(*queues, b.pending("p/job", 8, 1), b.pending("q/job", 8, 9), nodes=["n1"])
    assert [(each.entry.name, each.outcome) for each in done] == [("q/job", "admitted"), ("p/job", "skipped")]


def test_a_head_that_is_placed_anew_keeps_off_the_nodes_that_another_is_still_freeing():
    """Both want n2, which is the tighter fit. n1 would be the next, if its victim had gone."""
    queues = b.queue("p", 8, None), b.queue("q", 8, None), b.queue("r", 8, None)
    running = b.running("p/old", 8, hosts=["n1"]), b.node("n2", 4)
    evictor = b.pending("p/job", 4, 9, spec={"nodeSelector": {b.HOST: "n1"}})
    heads = evictor, b.pending("q/job", 4, 5), b.pending("r/job", 4, 1)
    done = on_nodes(*queues, *running, *heads, nodes=["n1", "n3"])
    assert [hosts(each) for each in done] == [["n1"], ["n2"], ["n3"]]


def test_heads_that_fill_a_node_exactly_share_it():
    done = on_nodes(b.queue("p", 8), b.queue("q", 8), b.pending("p/job", 4), b.pending("q/job", 4))
    assert [hosts(each) for each in done] == [["n1"], ["n1"]]


def test_a_later_head_may_use_the_nodes_that_an_earlier_one_frees():
    scene = b.queue("p", 6), b.queue("q", 2), b.running("p/old", 6, hosts=["n1"])
    done = on_nodes(*scene, b.pending("p/job", 6, 9), b.pending("q/job", 2, 1), nodes=["n1"])
    assert [each.outcome for each in done] == ["preempts", "admitted"]


def test_a_blocked_head_keeps_its_nodes_too():
    scene = (
        b.queue("p", 16, within="Never", reclaim="Never"),
        b.queue("q", 8),
        b.running("p/old", 4, hosts=["n1"]),
    )
    done = on_nodes(*scene, b.pending("p/head", 8, 9), b.pending("q/job", 2, 1), nodes=["n1"])
    assert [each.outcome for each in done] == ["reserves", "skipped"]


def test_a_blocked_head_keeps_the_nodes_that_it_would_have_in_an_empty_cluster():
    queues = b.queue("p", 4, None), b.queue("q", 8, None, "Never", "Never"), b.queue("r", 8, None)
    heads = b.pending("p/job", 4), b.pending("q/head", 8), b.pending("r/job", 8)
    done = on_nodes(*queues, b.running("q/old", 1), *heads)
    assert [each.outcome for each in done] == ["admitted", "reserves", "admitted"]
    assert hosts(done[2]) == ["n2"]


def test_a_head_stays_on_a_node_that_it_still_just_fits():
    """Placed anew, it would take what the first head leaves of n1."""
    first = b.pending("p/job", 4, 9, spec={"nodeSelector": {b.HOST: "n1"}})
    scene = b.queue("p", 8), b.queue("q", 8), b.node("small", 4)
    done = on_nodes(*scene, first, b.pending("q/job", 4, 1), nodes=["n1"])
    assert [hosts(each) for each in done] == [["n1"], ["small"]]


def test_a_victim_frees_its_node_once_for_all_later_heads():
    scene = *(b.queue(name, 4, None) for name in "pqr"), b.running("p/old", 4, hosts=["n1"])
    done = on_nodes(*scene, *(b.pending(f"{name}/job", 4) for name in "pqr"), nodes=["n1"])
    assert [each.outcome for each in done] == ["preempts", "admitted", "skipped"]


def hurt(key, gpus, *sound_hosts):
    """One of its pods was on a node that failed."""
    workload = b.running(key, gpus, hosts=["gone", *sound_hosts])
    workload["status"]["conditions"].append(b.condition("Admitted"))
    workload["status"]["unhealthyNodes"] = [{"name": "gone"}]
    return workload


@pytest.mark.parametrize(("asked", "outcome"), [(4, "admitted"), (5, "skipped")])
def test_a_second_pass_goes_before_every_head_and_claims_only_the_pods_that_move(asked, outcome):
    scene = b.queue("p", 0), b.queue("q", 16), hurt("p/hurt", 2, "n1")
    done = on_nodes(*scene, b.pending("q/job", asked, 999), nodes=["n1"])
    assert [(each.entry.name, each.outcome) for each in done] == [("p/hurt", "admitted"), ("q/job", outcome)]


def test_second_passes_in_separate_trees_go_by_name():
    scene = b.queue("q", 8, None), b.queue("p", 8, None), hurt("q/hurt", 8), hurt("p/b", 4), hurt("p/a", 4)
    assert [(each.entry.name, each.outcome) for each in on_nodes(*scene, nodes=["n1"])] == [
        ("p/a", "admitted"),
        ("p/b", "admitted"),
        ("q/hurt", "skipped"),
    ]


def test_there_is_no_second_pass_without_a_topology():
    assert turns(b.queue("p", 8), hurt("p/hurt", 8)) == []


def test_a_retry_resumes_the_flavor_scan():
    queue = b.queue("q", {"a": {b.GPU: 4}, "b": {b.GPU: 4}})
    request = state_of(b.cluster(b.flavor(), b.flavor("b"), queue, b.pending("q/job", 1))).request("q/job")
    assert entry_of(request, {("main", b.GPU): 1}).usage == {("b", b.GPU): 1}


@pytest.mark.parametrize(
    ("more", "outcome"), [([], "skipped"), ([b.pod_set({"example.com/odd": 0}, name="last")], "admitted")]
)
def test_a_leader_that_requests_nothing_fails_the_last_check_unless_the_scan_ends_early(more, outcome):
    wish = {"required": b.RACK, "podSetGroupName": "team"}
    sets = [b.pod_set({}, name="leader", topologyRequest=wish), b.pod_set(1, 2, topologyRequest=wish), *more]
    queue = b.queue("q", {"a": {b.GPU: 8}, "plain": {b.GPU: 0}})
    [turn] = on_nodes(b.flavor("plain"), queue, b.pending("q/job", pod_sets=sets))
    assert turn.outcome == outcome


def test_evicting_the_slice_that_it_replaces_is_no_start():
    grown = b.pending("q/grown", 2, count=3)
    grown["metadata"]["annotations"] = {"kueue.x-k8s.io/workload-slice-replacement-for": "q/old"}
    assert outcomes(b.queue("q", 5), b.running("q/old", 2), grown) == [("q/grown", "skipped")]


def test_the_last_unit_of_a_quota_is_reserved_too():
    alone = b.queue("p", 7, None, within="Never", reclaim="Never")
    assert turns(alone, b.running("p/old", 6), b.pending("p/head", 2))[0].taken == {("a", b.GPU): 1}


def test_victims_are_counted_out_once_for_all_later_heads():
    scene = b.queue("p", 4), b.queue("q", 0), b.queue("r", 0), b.queue("lender", 2), b.running("p/old", 4)
    heads = b.pending("p/job", 4), b.pending("q/job", 2, 9), b.pending("r/job", 2, 1)
    assert [each.outcome for each in turns(*scene, *heads)] == ["preempts", "admitted", "skipped"]
