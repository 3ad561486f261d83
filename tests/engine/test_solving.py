"""The options of `solve`, its deadline, and the two topology examples."""

import json

import pytest

import reprieve
from tests import builders as b
from tests import solving
from tests.builders import GPU
from tests.contract.scenes import NEW, SMALL, lent_out
from tests.shared import ROOT, shared
from tests.strategies import PREEMPTOR, World


def test_with_no_time_the_answer_is_the_greedys_with_an_honest_bound():
    plan = reprieve.solve(b.cluster(lent_out()), NEW, time_limit=0)
    assert (plan.produced_by, plan.proof, b.names(plan)) == ("greedy", "bounded", SMALL)
    assert plan.bounds["victims"] <= 1 and "time-limit" in b.codes(plan)


@pytest.mark.parametrize("kind", [{}, {"fair": True}, {"topology": True}], ids=str)
def test_whenever_time_runs_out_the_plan_is_legal_and_the_bound_is_true(kind, monkeypatch):
    clusters = [World(seed, **kind, running=12).cluster() for seed in range(25)]
    cases = [(each, best) for each in clusters if (best := reprieve.solve(each, PREEMPTOR)).victims]
    solving.tick_at_each_reading(monkeypatch)
    proofs = set()
    for cluster, best in cases:
        first = best.objective[0]
        for limit in (2, 5, 8, 12, 18, 27, 40, 60, 90):
            plan = reprieve.solve(cluster, PREEMPTOR, time_limit=limit)
            proofs.add(plan.proof)
            assert plan.outcome != "blocked" and "internal-error" not in b.codes(plan)
            assert reprieve.check(cluster, PREEMPTOR, plan, guard=True).legal
            assert (plan.bounds[first] or 0) <= (best.measures[first] or 0)
            assert plan.proof == "bounded" or plan.measures["victims"] == best.measures["victims"]
    assert proofs == {"optimal", "bounded"}


def test_each_preset_makes_its_own_trade():
    cluster = b.cluster(lent_out())
    plans = {
        name: reprieve.solve(cluster, NEW, objective=name)
        for name in ("fewest", "no-regret", "least-lost-work")
    }
    assert [b.names(each) for each in plans.values()] == [["theirs/large"], SMALL, SMALL]


def test_a_checkpoint_and_weights_change_the_lost_work():
    saved = b.running("theirs/large", 4, minutes=120)
    saved["metadata"]["annotations"] = {"reprieve/last-checkpoint": b.ago(3)}
    plan = reprieve.solve(b.cluster(lent_out()).update(saved), NEW, objective="no-regret", weights={GPU: 5})
    assert (b.names(plan), plan.measures["lost-work"], plan.measures["size"]) == (["theirs/large"], 1, 20)


@pytest.mark.parametrize(
    ("fungibility", "flavors", "flavor"),
    [
        ("TryNextFlavor", "auto", "b"),
        ("TryNextFlavor", "keep", "a"),
        ("TryNextFlavor", {"main": {GPU: "a"}}, "a"),
        ("MayStopSearch", "auto", "a"),
        ("MayStopSearch", "any", "b"),
    ],
)
def test_flavors_are_chosen_with_the_victims_unless_they_are_fixed(fungibility, flavors, flavor):
    queue = b.queue("ours", {"a": {GPU: 2}, "b": {GPU: 2}}, flavorFungibility={"whenCanPreempt": fungibility})
    jobs = b.running("ours/x", 1), b.running("ours/y", 1), b.running("ours/z", 2, on="b")
    plan = reprieve.solve(
        b.cluster(b.flavor("a"), b.flavor("b"), queue, *jobs, b.pending(NEW, 2)), NEW, flavors=flavors
    )
    assert plan.flavors == {"main": {GPU: flavor}}


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "fewset"},
        {"flavors": "all"},
        {"method": "cpsat"},
        {"time_limit": -1},
        {"time_limit": "1"},
        {"weights": {GPU: -1}},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(reprieve.InputError, match=f"^{next(iter(options))}"):
        reprieve.solve(b.cluster(lent_out()), NEW, **options)


def test_fair_sharing_shows_each_share_before_and_after():
    plan = reprieve.solve(b.cluster(lent_out(b.fair_sharing())), NEW)
    assert {each.name: (each.before, each.after) for each in plan.fair_shares} == {
        "ours": (0, 0),
        "theirs": (1000, 500),
    }


def test_quota_could_be_freed_but_no_node_can():
    cluster = reprieve.load(ROOT / "examples/topology")
    plan = reprieve.solve(cluster, "lab/train")
    assert (plan.outcome, plan.proof) == ("blocked", "optimal")
    assert solving.unchecked(cluster, "lab/train", rules_off=["K6"]).victims


def test_with_one_protected_job_gone_exactly_its_node_is_cleared():
    cluster = reprieve.load(ROOT / "examples/topology/cluster.yaml")
    plan = reprieve.solve(cluster, "lab/train")
    assert (sorted(b.names(plan)), plan.proof) == (["lab/batch-3a", "lab/batch-3b"], "optimal")
    assert [(each.values, each.count) for each in plan.placement["main"].domains] == [(["node-3"], 1)]


@pytest.mark.parametrize("name", ["100-workloads", "1k-workloads", "10k-workloads", "640-nodes"])
def test_on_large_clusters_the_greedy_is_kueues_and_the_count_is_proven(name):
    cluster = reprieve.load(shared(f"cases/kueue-scale/{name}.json.gz"))
    for decision in json.loads(shared(f"cases/kueue-scale/{name}.answers.json").read_text())["decisions"]:
        plan = reprieve.solve(cluster, decision["workload"], time_limit=120)
        theirs = decision["kueue"]["victims"]
        assert {each.name: each.reason for each in plan.baseline.victims} == theirs
        assert plan.proof == "optimal" and reprieve.check(cluster, plan.workload, plan, guard=True).legal
        assert plan.measures["victims"] <= (decision.get("reference", {}).get("fewest") or len(theirs))
