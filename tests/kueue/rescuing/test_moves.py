"""Rules M1 to M5, each in both directions, and moves as `solve`, `check` and `apply` give and take them."""

from datetime import timedelta

import pytest

import reprieve
from tests import builders as b
from tests.kueue.rescuing.scenes import borrowed, gang, named, place, scattered

MOVES = {"b/on-n1": place("n3"), "b/on-n2": place("n4")}


def solved(*objects, **options):
    return reprieve.solve(b.cluster(*objects), "a/gang", **{"rescue": "move", **options})


def broken(*objects, moves=MOVES, placement=("n1", "n2")):
    proposal = reprieve.Proposal(moves=moves, placement=placement and place(*placement))
    return {each.rule for each in reprieve.check(b.cluster(*objects), "a/gang", proposal).violations}


def test_the_jobs_that_lose_least_move_and_the_gang_gets_their_rack():
    cluster = b.cluster(scattered(), gang())
    plan = reprieve.solve(cluster, "a/gang", rescue="move")
    assert (plan.outcome, plan.proof, plan.baseline.outcome) == ("preempt", "optimal", "blocked")
    assert {(each.name, each.reason) for each in plan.victims} == {(name, "Moved") for name in MOVES}
    assert {each.placement["main"].domains[0].values[0] for each in plan.moves} == {"n3", "n4"}
    assert {each.before["main"].domains[0].values[0] for each in plan.moves} == {"n1", "n2"}
    assert not plan.scheduler_would_admit
    assert reprieve.Plan.model_validate_json(plan.model_dump_json()) == plan
    assert not cluster.apply(plan).pending()


def test_nobody_moves_unless_that_is_asked_for_by_the_option_or_a_policy():
    for rescue in (None, "never", "evict"):
        assert solved(scattered(), gang(), rescue=rescue).outcome == "blocked"
    assert solved(scattered(), gang(), b.policy(rescue="Move"), rescue=None).moves
    assert not solved(scattered(), gang(), b.policy(rescue="Move"), rescue="never").moves
    narrower = solved(scattered(), gang(), b.policy(rescue="Never", clusterQueues=["a"]))
    assert (narrower.outcome, "policy-rescue" in b.codes(narrower)) == ("blocked", True)
    with pytest.raises(reprieve.InputError, match="never, evict or move"):
        solved(scattered(), gang(), rescue="moove")


def test_a_legal_eviction_comes_before_any_move():
    plan = solved(borrowed(), gang())
    assert (len(plan.victims), plan.moves, plan.baseline.outcome) == (4, [], "blocked")


def test_the_cap_on_lost_work_holds_for_evictions_and_for_moves():
    def capped(objects, hours):
        return solved(objects, gang(), b.policy(rescueLimits={"maxLostWork": hours}))

    for objects in (borrowed(), scattered()):
        least = solved(objects, gang(), objective="least-lost-work").measures["lost-work"]
        assert capped(objects, least + 0.01).outcome == "preempt"
        assert (plan := capped(objects, least - 0.01)).outcome == "blocked"
        assert {"max-lost-work", "no-moves"} <= b.codes(plan)


def test_a_job_is_not_moved_twice_within_an_hour():
    cluster = b.cluster(scattered(), gang())
    moved = cluster.apply(reprieve.solve(cluster, "a/gang", rescue="move"))
    again = moved.update([gang("a/next")], ["a/gang", "b/on-n3", "b/on-n4"])
    again = again.update([b.running(f"b/pinned-{each}", 1, 200, hosts=[each]) for each in ("n1", "n2")])
    again = again.update(b.queue("b", 18))
    for minutes, outcome in ((59, "blocked"), (61, "preempt")):
        later = again.update(now=b.NOW + timedelta(minutes=minutes))
        assert reprieve.solve(later, "a/next", rescue="move").outcome == outcome


def test_m1_says_who_may_be_moved():
    assert broken(scattered(), gang()) == broken(scattered(), gang(priority=0)) == set()
    assert broken(scattered(), gang(priority=-1)) == {"M1"}
    assert not broken(scattered(), gang(priority=-1), b.policy(rescueLimits={"moveHigherPriority": True}))
    assert broken(scattered(), gang(), b.policy(rescueLimits={"moveFrom": ["a"]})) == {"M1"}
    assert not broken(scattered(), gang(), b.policy(rescueLimits={"moveFrom": ["b"]}))
    objects = scattered()
    named(objects, "on-n1")["status"]["conditions"].append(b.condition("Evicted"))
    assert broken(objects, gang()) == {"M1"}


def test_m2_moves_only_those_on_the_gangs_nodes():
    swapped = {"b/on-n1": place("n3"), "b/on-n2": place("n3"), "b/on-n3": place("n4")}
    assert broken(scattered(), gang(), moves=swapped) == {"M2"}


def _owned_by_a_pod(objects):
    named(objects, "on-n1")["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "Pod", "name": "p"}
    ]


def _with_a_check(objects):
    named(objects, "on-n1")["status"]["admissionChecks"] = [{"name": "capacity", "state": "Ready"}]


def _with_a_claim(objects):
    named(objects, "on-n1")["spec"]["podSets"][0]["template"]["spec"]["resourceClaims"] = [{"name": "gpu"}]


def _in_a_stopped_queue(objects):
    named(objects, "b")["spec"]["stopPolicy"] = "Hold"


def _charged_otherwise(objects):
    named(objects, "on-n1")["status"]["admission"]["podSetAssignments"][0]["resourceUsage"][b.GPU] = "3"


@pytest.mark.parametrize(
    "change", [_owned_by_a_pod, _with_a_check, _with_a_claim, _in_a_stopped_queue, _charged_otherwise]
)
def test_m3_moves_only_those_that_our_admission_starts_again(change):
    change(objects := scattered())
    assert "M3" in broken(objects, gang())
    assert "b/on-n1" not in b.names(solved(objects, gang()))


def test_m3_needs_each_victim_to_run():
    assert "M3" in broken(scattered(), gang(), moves=MOVES | {"b/nobody": place("n4")})


@pytest.mark.parametrize("short", ["a", "b"])
def test_m4_keeps_everyone_within_quota(short):
    objects = [each for each in scattered() if each["kind"] not in ("ClusterQueue", "LocalQueue")]
    objects += [b.queue(name, 15 if name == short else 16, cohort=None) for name in "ab"]
    assert broken(objects, gang()) == {"M4"}
    assert solved(objects, gang()).outcome == "blocked"


def test_m5_gives_every_pod_a_node_with_room():
    assert broken(scattered(), gang(), moves={"b/on-n1": place("n3"), "b/on-n2": place("n3")}) == {"M5"}
    assert broken(scattered(), gang(), moves={"b/on-n1": place("n3"), "b/on-n2": place("n1")}) == {"M5"}
    assert broken(scattered(), gang(), moves={"b/on-n1": place("n3"), "b/on-n2": {}}) == {"M5"}
    assert broken(scattered(), gang(), moves={"b/on-n1": place("n3")}) == {"M5"}
    assert not broken(scattered(), gang(), placement=None)


def test_protections_hold_and_soft_ones_give_way():
    assert b.names(solved(scattered(), gang(), protections="min-runtime=45m")) == ["b/on-n3", "b/on-n4"]
    assert "protected" in b.codes(solved(scattered(), gang(), protections="min-runtime=100m"))
    assert "protection-gave-way" in b.codes(solved(scattered(), gang(), protections="soft:min-runtime=100m"))


def test_a_moved_job_keeps_its_slices_and_its_group():
    objects = [each for each in scattered() if each["kind"] != "Workload"]
    pair = b.running("b/pair", 2, hosts=["n1", "n1", "n2", "n2"])
    pair["spec"]["podSets"][0]["topologyRequest"] = b.sliced((b.HOST, 2), required=b.RACK)
    for sizes, outcome in (((4, 4), "preempt"), ((2, 6), "blocked")):
        fixed = [
            b.running(f"b/{e}", size, 200, hosts=[e]) for e, size in zip(("n3", "n4"), sizes, strict=True)
        ]
        assert {solved(objects, pair, fixed, gang(), method=e).outcome for e in ("auto", "cp-sat")} == {
            outcome
        }
