"""What `rescue` and `rescueLimits` mean for a review and a what-if."""

import pytest

import reprieve
from tests import builders as b
from tests.kueue.rescuing.scenes import borrowed, gang, scattered
from tests.kueue.reviewing.test_guarantees import TWO, pair, verdict

PODS = {b.GPU: 8, "pods": 10}


@pytest.mark.parametrize(("scene", "mode", "moves"), [(borrowed, "Evict", 0), (scattered, "Move", 2)])
def test_a_what_if_shows_whom_a_rescue_starts(scene, mode, moves):
    cluster, policy = b.cluster(scene(), gang()), b.policy(rescue=mode)
    [outcome] = reprieve.what_if(cluster, policy).outcomes
    assert (outcome.before.outcome, outcome.after.outcome, len(outcome.after.moves)) == (
        "blocked",
        "preempt",
        moves,
    )
    capped = b.policy(rescue=mode, rescueLimits={"maxLostWork": 1})
    assert [each.after.outcome for each in reprieve.what_if(cluster.update([policy]), capped).outcomes] == [
        "blocked"
    ]


def test_a_move_exposes_jobs_within_their_nominal_quota():
    def told(before, *protections, **spec):
        after = b.policy("a", clusterQueues=["a"], **spec), b.policy("b", *protections)
        return " ".join(
            each.message for each in reprieve.what_if(b.cluster(scattered(), before), after).protection
        )

    assert "b/on-n4 can now be evicted by a." in told([], rescue="Move")
    assert not told([], rescue="Evict")
    assert not told([], rescue="Move", rescueLimits={"moveFrom": ["a"]})
    assert "by a." not in told([], {"doNotEvict": {}}, rescue="Move")
    moving = b.policy("a", clusterQueues=["a"], rescue="Move")
    assert "at a lower priority by a." in told(
        moving, rescue="Move", rescueLimits={"moveHigherPriority": True}
    )


@pytest.mark.parametrize(
    ("make", "flavor"),
    [(lambda *more: pair(PODS, *more, other=PODS), "a"), (lambda *more: pair(TWO, *more, flavors="ab"), "b")],
)
def test_a_rescue_mends_what_only_kueues_search_breaks(make, flavor):
    found, policy = verdict(make(), flavor), b.policy(rescue="Evict")
    assert "rescue: Evict also mends" in found.obstacles[-1].remedy
    assert "Its rescue mends" in verdict(make(policy), flavor).obstacles[-1].remedy
    example = found.counterexample
    assert (
        reprieve.explain(reprieve.from_objects([*example.objects, policy]), example.workload).status
        == "preempts"
    )


def test_no_rescue_is_promised_where_no_plan_is_legal():
    found = verdict(pair(PODS, other=PODS, reclaim="Never"))
    assert found.obstacles
    assert not any("rescue" in each.remedy for each in found.obstacles)
