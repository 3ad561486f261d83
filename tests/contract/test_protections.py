"""Each protection, what it does to the fallback, and brute force."""

from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

import reprieve
from reprieve.placement.matching import meets, parse_selector
from tests import builders as b
from tests.brute_force import BruteForce, comparable
from tests.contract.scenes import NEW, SMALL, labelled, lent_out
from tests.strategies import PREEMPTOR, worlds
from tests.yunikorn import builders as y


def solved(*protections, objects=None, **options):
    return reprieve.solve(
        b.cluster(objects or lent_out(tier="prod")), NEW, protections=protections, **options
    )


def test_a_selector_spares_what_it_selects():
    assert b.names(solved("do-not-evict=tier=prod")) == SMALL
    assert b.names(solved(reprieve.DoNotEvict("tier=dev"))) == ["theirs/large"]


def test_a_selector_sees_the_labels_of_pod_templates():
    objects = lent_out()
    objects[-2]["spec"]["podSets"][0]["template"]["metadata"] = {"labels": {"tier": "prod"}}
    assert b.names(solved("do-not-evict=tier=prod", objects=objects)) == SMALL


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        *(
            (text, True)
            for text in ["a", "!z", "a=x", "a == x", "a!=y", "z!=y", "a in (x, y),n>2", "a notin (y)"]
        ),
        *((text, False) for text in ["z", "!a", "a=", "a=x,n<2", "a notin(x,y)", "z in (x)"]),
    ],
)
def test_selectors_read_as_kubectl_reads_them(selector, selected):
    assert all(meets({"a": "x", "n": "3"}, each) for each in parse_selector(selector)) == selected


@pytest.mark.parametrize("selector", ["", "a=x,", "a in x", "!a=x", "a=x y", "a: x", "a" * 5000])
def test_a_broken_selector_is_refused(selector):
    with pytest.raises(reprieve.InputError, match="label selector"):
        reprieve.DoNotEvict(selector)


def test_a_minimum_runtime_ends_on_the_second():
    assert b.names(solved("min-runtime=5m", objective="lost-work")) == SMALL
    assert b.names(solved(reprieve.MinRuntime(timedelta(seconds=301)), objective="lost-work")) == [
        "theirs/large"
    ]


def test_the_evictions_of_applied_plans_count_against_a_limit():
    cluster = b.cluster(lent_out())
    cluster = cluster.apply(reprieve.solve(cluster, NEW)).update(b.pending(NEW, 4))
    cluster = cluster.apply(reprieve.solve(cluster, "theirs/large"))
    assert b.names(reprieve.solve(cluster, NEW, protections="max-evictions=2")) == ["theirs/large"]
    assert b.names(reprieve.solve(cluster, NEW, protections="max-evictions=1")) == SMALL


def test_a_named_queues_budget_replaces_the_general_one():
    assert b.names(solved("queue-budget=3", objective="lost-work")) == ["theirs/large"]
    assert b.names(solved("queue-budget=0,theirs:4", objective="lost-work")) == SMALL


def test_budgets_hold_across_many_queues():
    queues = [b.queue(f"q{index}", 0) for index in range(30)]
    jobs = [b.running(f"q{n}/w{k}", 1, minutes=10 * n + k + 1) for n in range(30) for k in range(2)]
    objects = [b.flavor(), b.queue("ours", 60), queues, jobs, b.pending(NEW, 5)]
    plan = solved("queue-budget=1", objects=objects)
    assert (sorted(b.names(plan)), plan.proof) == ([f"q{index}/w0" for index in range(5)], "optimal")


def test_an_impossible_plan_names_only_the_protections_in_its_way():
    plan = solved("max-evictions=5", "min-runtime=1m", "do-not-evict=tier=prod", "queue-budget=3")
    assert (plan.outcome, plan.proof, plan.warnings[-1].code) == ("blocked", "optimal", "protected")
    assert plan.warnings[-1].message.endswith(
        "protection do-not-evict=tier=prod together with queue-budget=3."
    )


def test_protections_are_not_blamed_for_what_is_impossible_anyway():
    plan = solved("min-runtime=9h", objects=[*lent_out()[:-1], b.pending(NEW, 9)])
    assert (plan.outcome, "protected" in b.codes(plan)) == ("blocked", False)


def test_the_fallback_never_evicts_the_protected():
    class Broken:
        name = "broken"

        def propose(self, situation):
            raise RuntimeError

    assert b.names(solved(time_limit=0)) == SMALL
    late = solved("min-runtime=1h", time_limit=0)
    assert (late.outcome, late.victims) == ("unknown", [])
    assert b.names(solved("min-runtime=1h", policy=Broken())) == ["theirs/large"]


def test_the_greedy_stays_the_schedulers_and_says_what_it_breaks():
    plan = solved("min-runtime=6m", policy="greedy")
    assert (b.names(plan), [each.message for each in plan.violations]) == (
        SMALL,
        ["min-runtime=6m protects theirs/small-0"],
    )
    assert not reprieve.check(b.cluster(lent_out()), NEW, plan, protections=["min-runtime=6m"]).legal


@given(
    world=st.one_of(worlds(running=7), worlds(running=7, fair=True), worlds(topology=True)),
    minutes=st.sampled_from([0, 0, 100, 250]),
    budget=st.sampled_from([1, 1, 2, 9]),
    guard=st.booleans(),
)
def test_protections_match_brute_force(world, minutes, budget, guard):
    objects = world.objects()
    for each in objects:
        name = each.get("metadata", {}).get("name")
        if name == "w1":
            labelled(each, keep="yes")
        if name == "w2":
            each["status"]["schedulingStats"] = {"evictions": [{"reason": "Preempted", "count": 2}]}

    class Protected(BruteForce):
        def allows(self, victims):
            new = [name for name in victims if self.measures([name])["victims"]]
            started = [self.running[name]["status"]["conditions"][0]["lastTransitionTime"] for name in new]
            return (
                not any(name.endswith(("w1", "w2")) for name in new)
                and all(each <= b.ago(minutes) for each in started)
                and all(n <= budget for n in Counter(name.split("/")[0] for name in new).values())
            )

    brute = Protected(objects, PREEMPTOR)
    objective, counts, best = brute.best("fewest", guard)
    protections = [
        "do-not-evict=keep",
        "max-evictions=2",
        f"min-runtime={minutes}m",
        f"queue-budget={budget}",
    ]
    plan = reprieve.solve(brute.cluster, PREEMPTOR, guard=guard, flavors="any", protections=protections)
    assert (plan.proof, plan.counts) == ("optimal", counts)
    if best is None:
        assert ("protected" in b.codes(plan)) == bool(BruteForce(objects, PREEMPTOR).best("fewest", guard)[2])
    else:
        assert [comparable(plan.measures)[name] for name in objective] == pytest.approx(best, abs=1e-5)


def alike_pods():
    pods = [y.pod(f"p{age}", "root.p.x", "n1", 1, age=age) for age in (100, 200, 300, 400, 500)]
    pods[2][1].setdefault("allocationTags", {})["kubernetes.io/label/tier"] = "prod"
    return pods


def test_yunikorns_older_pods_stay_in_the_search_when_the_younger_are_protected():
    queues = [y.queue("root.p", max=5), y.queue("root.p.a", 5), y.queue("root.p.x")]
    cluster = y.cluster(queues, [y.node("n1", 9)], [*alike_pods(), y.ask("ask", "root.p.a", 1)])
    plan = reprieve.solve(cluster, "ask", protections=["min-runtime=250s", "do-not-evict=tier=prod"])
    assert (b.names(plan), plan.proof) == (["p400"], "optimal")


@pytest.mark.parametrize(("least", "victims"), [("350s", ["p400", "p500"]), ("450s", ["p500"]), ("1h", [])])
def test_protections_bind_a_quota_change(least, victims):
    lowered = y.queue("root.p", max=3, properties={"quota.preemption.delay": "1s"})
    cluster = y.cluster([lowered, y.queue("root.p.x")], [y.node("n1", 9)], alike_pods())
    plan = reprieve.enforce_quota(cluster, "root.p", protections=f"min-runtime={least}")
    assert (sorted(b.names(plan)), plan.proof, "protected" in b.codes(plan)) == (
        victims,
        "optimal",
        not victims,
    )
