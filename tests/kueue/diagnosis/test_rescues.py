"""What `explain` says of rescues: as a fix, under a policy that has one, and while one is under way."""

from datetime import timedelta

import pytest

import reprieve
from reprieve.cluster import state_of
from reprieve.diagnosis import overview
from reprieve.kueue.api import back_off, marks
from reprieve.kueue.api.carrying_out import released, reserve
from reprieve.kueue.api.eviction import MOVED, accommodating, preempt, set_condition
from reprieve.kueue.rescuing.room import nomination_of
from tests import builders as b
from tests.kueue.diagnosis.checks import fix_by, kinds, prose, why
from tests.kueue.rescuing.scenes import borrowed, gang, h100, named, place, scattered

MOVE = b.policy(rescue="Move")
CHECK = b.manifest(
    "AdmissionCheck", "budget", {"controllerName": "x"}, status={"conditions": [b.condition("Active")]}
)
CHECKED = {"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}}
SOON = b.NOW + timedelta(seconds=30)


def explained(*objects, name="a/gang", **options):
    return why(*objects, name=name, **options)


def reason(explanation, code):
    return next(each.message for each in explanation.reasons if each.code == code)


def test_a_move_is_offered_before_the_job_is_cut_down():
    objects = [*scattered(), gang(pods=3, gpus=4)]
    found = explained(objects)
    rescue, fewer, smaller = (kinds(found).index([each]) for each in ("rescue", "fewer-pods", "smaller-pods"))
    assert rescue < min(fewer, smaller)
    fix = found.fixes[rescue]
    [move] = fix.plan.moves
    assert (found.status, fix.by, move.name) == ("blocked", "admin", "b/on-n1")
    assert all(
        each in " ".join(fix.notes) for each in ("b/on-n1 moves from n1 to n", "2 GPU-hours", "act mode")
    )
    again = explained(objects, fix.objects)
    assert (again.status, again.plan.moves, again.fixes) == ("preempts", [move], [])


def test_evict_is_offered_where_kueue_misses_a_plan():
    queues, low, high = h100()
    running = b.cluster(queues, low)
    running = running.apply(reprieve.solve(running, "asr/low")).update([high])
    for cluster, name in (running, "asr/high"), (b.cluster(borrowed(), gang()), "a/gang"):
        found = reprieve.explain(cluster, name)
        assert ("rescue: Evict" in reason(found, "could-rescue"), ["rescue"] in kinds(found)) == (True, False)
        again = reprieve.explain(cluster.update([b.policy(rescue="Evict")]), name)
        assert (again.status, b.names(again.plan)) == ("preempts", b.names(found.plan))


@pytest.mark.parametrize(
    ("policies", "name"),
    [
        ([b.policy("rescue-a", clusterQueues=["a", "b"], rescue="Never", objective="fewest")], "rescue-a-2"),
        ([b.policy(each, clusterQueues=["a"], rescue="Never", objective="fewest") for each in "yx"], "x"),
        ([b.policy("a", clusterQueues=["a"], rescue="Evict", objective="fewest")], "a"),
    ],
)
def test_its_policy_wins_and_drops_no_setting(policies, name):
    cluster = b.cluster(scattered(), gang(), policies)
    [policy] = fix_by(reprieve.explain(cluster, "a/gang"), "rescue").objects
    after = state_of(cluster.update([policy])).snapshot.policies
    assert policy["metadata"]["name"] == name
    assert (after.rescue("a", None), after.rescue("b", None)) == ("Move", "Never")
    assert after.objective("a", has_flag=False).spec.objective == "fewest"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: [scattered(**CHECKED), CHECK], "admission check budget"),
        (
            lambda: [scattered(queueingStrategy="StrictFIFO"), gang("a/giant", pods=9, priority=200)],
            "behind a/giant",
        ),
        (lambda: [scattered(), b.pending("a/small", 4, priority=0)], "about to start a/small"),
        (lambda: [scattered(), gang("a/twin", minutes=90)], "a/twin is rescued first"),
        (lambda: [scattered(), gang("a/urgent", priority=200)], "a/urgent is rescued first"),
    ],
)
def test_it_is_neither_offered_nor_promised_where_the_controller_would_not_do_it(make, cause):
    without, under = explained(make(), gang()), explained(make(), gang(), MOVE)
    assert ["rescue"] not in kinds(without) + kinds(under)
    assert under.status == "blocked"
    assert cause in reason(without, "no-rescue")
    assert cause in reason(under, "no-rescue")


def test_no_move_is_looked_for_where_quota_is_short():
    found = explained(scattered(), gang(pods=3))
    assert ["rescue"] not in kinds(found)
    assert "rescue" not in prose(found)


@pytest.mark.parametrize(("scene", "status"), [(scattered, "blocked"), (borrowed, "missed")])
def test_the_cap_on_lost_work_is_named_and_hides_no_legal_plan(scene, status):
    found = explained(scene(), gang(), b.policy(rescue="Move", rescueLimits={"maxLostWork": 1}))
    assert (found.status, "1 GPU-hour at most" in reason(found, "no-rescue")) == (status, True)


def test_patience_puts_a_rescue_off_but_not_past_a_strict_head():
    patient = b.policy(rescue="Evict", patience={})
    found = explained(borrowed(), gang(), patient)
    assert (found.status, "at the latest" in reason(found, "patience")) == ("preempts", True)
    giant = gang("a/giant", pods=9, priority=200)
    assert explained(borrowed(queueingStrategy="StrictFIFO"), gang(), giant, patient).status == "missed"


def test_the_list_and_a_victim_tell_of_the_rescue():
    [row] = overview(b.cluster(scattered(), gang(), MOVE), ["a/gang"])
    assert (row.status, "moves b/on-n1 and b/on-n2" in row.cause) == ("preempts", True)
    accounts = [explained(scattered(), gang(), MOVE, victim=f"b/on-{each}").victim for each in ("n1", "n3")]
    assert [(each.chosen, "is moved" in each.message) for each in accounts] == [(True, True), (False, False)]


def test_a_job_that_is_held_for_its_rescue_needs_no_fix():
    held = gang() | {"status": {}}
    back_off.hold(held, SOON, f"{marks.HELD_FOR_RESCUE} Soon.", b.NOW)
    found = explained(scattered(), held)
    assert (found.status, "being rescued" in found.summary, found.fixes) == ("held", True, [])


def stages(ground, cause):
    """Yield the clusters in which b/on-n1 drains, is held, and runs again."""
    objects = [*scattered(), gang()]
    victim, cluster = named(objects, "on-n1"), b.cluster(objects)
    message = f"{accommodating(state_of(cluster).workload('a/gang'))} {ground} {marks.CHOSEN}"
    preempt(victim, cause, message, b.NOW)
    back_off.hold_victim(victim, SOON)
    yield cluster.update([victim])
    back_off.hold(released(victim, b.NOW), SOON, message, b.NOW)
    yield (cluster := cluster.update([victim]))
    request = state_of(cluster).request("b/on-n1")
    reserve(victim, nomination_of(THERE), request, b.NOW, f"Quota reserved {marks.MOVED_HERE}")
    back_off.lift(victim, marks.LIFTED, b.NOW)
    set_condition(victim, "Admitted", True, "Admitted", b.NOW)
    yield cluster.update([victim])


THERE = reprieve.Proposal(flavors={"main": {b.GPU: "a"}}, counts={"main": 1}, placement=place("n3"))


def test_a_moved_job_is_described_at_each_stage_without_its_json():
    clusters = list(stages(marks.moving_to(THERE), MOVED))
    draining, held, moved = found = [reprieve.explain(each, "b/on-n1") for each in clusters]
    assert all("is being moved to n3" in each.summary for each in (draining, held))
    assert "is being moved to n3" in overview(clusters[1], ["b/on-n1"])[0].cause
    assert (moved.status, "after a move" in reason(moved, "our-admission")) == ("running", True)
    assert all("for a move to other nodes, to make room for a/gang" in prose(each) for each in found)
    found += [reprieve.explain(each, "a/gang", victim="b/on-n1") for each in clusters]
    assert not any("domains" in each.model_dump_json(exclude={"plan", "fixes"}) for each in found)


@pytest.mark.parametrize(
    ("ground", "words"), [(marks.RESCUE, "found no way to start"), (marks.UNDONE, "into the same room")]
)
def test_a_held_victim_is_not_said_to_back_off(ground, words):
    _, cluster, _ = stages(ground, "InClusterQueue")
    found = reprieve.explain(cluster, "b/on-n1")
    assert (found.status, found.scheduler_says, words in reason(found, "evicted")) == ("held", None, True)
    assert "does not take the room back" in overview(cluster, ["b/on-n1"])[0].cause
