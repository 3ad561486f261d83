"""The greedy, the checker and the optimum against answers recorded from YuniKorn's core."""

import gzip
import json
from datetime import datetime

import pytest

import reprieve
from reprieve.yunikorn.queues import Queue
from reprieve.yunikorn.shares import split
from tests.shared import shared
from tests.yunikorn.builders import ask, broken, cluster, codes, names, node, pod, queue

FITS = "the test calls the preemptor for an ask that fits, which a scheduling cycle would just start"
BY_HAND = "the test makes up a headroom: the ask exceeds its queue's, so no node is claimed"
GUARANTEES = "TestCheckPreemptionQueueGuaranteesWithNoGuaranteedResources"
GREEDY_DIFFERS = {
    "TestTryAllocatePreemptQueue": FITS,
    f"{GUARANTEES}/NoGuaranteed": FITS,
    f"{GUARANTEES}/ParentGuaranteed": FITS,
    f"{GUARANTEES}/ChildGuaranteed": FITS,
    f"{GUARANTEES}/BothGuaranteed": FITS,
    "TestTryPreemption_AskResTypesSame_GuaranteedSetOnPreemptorSide": FITS,
    "TestTryPreemption_AskResTypesSame_GuaranteedSetOnVictimAndPreemptorSides": FITS,
    "TestGetVictims#2": FITS,
    "TestRequiredNodePreemption": BY_HAND,
    "TestPreemption": "the test has no shim, so nodes are not ranked: the same victim, another node",
}
# The reference holds even a plan without victims to rule L4. An ask that fits needs no guarantee.
FITS_WITHOUT_GUARANTEE = {f"{GUARANTEES}/NoGuaranteed", f"{GUARANTEES}/ParentGuaranteed"}


def recorded(file):
    with gzip.open(shared(f"cases/yunikorn/{file}.jsonl.gz")) as lines:
        cases = [json.loads(line) for line in lines]
    assert cases
    for case in cases:
        now = datetime.fromisoformat(case["now"])
        yield case, reprieve.from_objects(case["state"], now=now, facts=case["extra"])


def plan_for(case, state, **options):
    if case["kind"] == "quota-change":
        return reprieve.enforce_quota(state, case["queue"], time_limit=60, **options)
    return reprieve.solve(state, case["ask"], time_limit=60, **options)


FILES = pytest.mark.parametrize("file", ["random", "quirks", "upstream-tables"])


@FILES
def test_the_greedy_gives_a_recorded_answer(file):
    differing = {}
    for case, state in recorded(file):
        plan = plan_for(case, state, policy="greedy")
        answer = {"outcome": plan.outcome, "node": plan.node, "victims": names(plan)}
        if answer not in [case["yunikorn"], *case.get("yunikorn_alternatives", [])]:
            differing[case["name"]] = plan.outcome
    expected = GREEDY_DIFFERS if file == "upstream-tables" else {}
    outcomes = {FITS: "fits", BY_HAND: "blocked"}
    assert differing == {name: outcomes.get(cause, "preempt") for name, cause in expected.items()}


@FILES
def test_the_checker_finds_what_the_recorded_answer_breaks(file):
    for case, state in recorded(file):
        name, answer = case.get("ask") or case["queue"], case["yunikorn"]
        expected = set(case["reference"]["yunikorn_breaks"])
        if GREEDY_DIFFERS.get(case["name"]) == BY_HAND:
            expected = {"L0"}
        if answer["victims"]:
            proposal = reprieve.Proposal(victims=answer["victims"], node=answer["node"])
            lenient = reprieve.check(state, name, proposal)
            assert broken(state, name, answer["victims"], answer["node"], strict=True) == expected, case[
                "name"
            ]
            assert {each.rule for each in lenient.violations} == expected - {"S"}, case["name"]
            assert ("S" in codes(lenient)) == ("S" in expected), case["name"]


@FILES
def test_the_checker_has_the_recorded_candidates(file):
    for case, state in recorded(file):
        if "ask" in case:
            keys = [
                a["allocationKey"]
                for app in case["state"]["applications"]
                for a in app.get("allocations", [])
            ]
            allowed = sorted(key for key in keys if "L1" not in broken(state, case["ask"], [key], "any"))
            assert allowed == case["reference"]["candidates"], case["name"]


@FILES
def test_the_optimum_has_the_smallest_count_and_the_recorded_shares(file):
    for case, state in recorded(file):
        reference, label = case["reference"], case["name"]
        for key, options in {"smallest": {}, "smallest_strict": {"strict": True}}.items():
            if key in reference:
                plan = plan_for(case, state, guard=False, **options)
                expected = (
                    0 if label in FITS_WITHOUT_GUARANTEE else reference[key] and reference[key]["count"]
                )
                assert (None if plan.outcome == "blocked" else len(plan.victims)) == expected, label
                assert plan.proof == "optimal" and "internal-error" not in codes(plan), label
        plan = plan_for(case, state)
        assert plan.proof == "optimal" and "internal-error" not in codes(plan), label
        assert reprieve.check(state, plan.workload, plan, guard=True).legal, label
        if "shares" in reference:
            assert (plan.target, plan.shares) == (reference["target"], reference["shares"]), label
            assert plan.measures["excess"] <= plan.baseline.measures["excess"] + 1e-12, label


def fixes():
    return json.loads(shared("cases/yunikorn/fixes.json").read_text())


@pytest.mark.parametrize("index", range(3))
def test_the_split_among_children(index):
    table = fixes()["YUNIKORN-3506"]["tables"][index]
    children = {name: Queue(name, leaf=True, **each) for name, each in table["children"].items()}
    assert split(table["parent_target"], children) == table["expected_shares"]


@pytest.mark.parametrize("policy", ["greedy", "optimal"])
def test_a_victim_that_placement_needs_is_not_trimmed(policy):
    scenario = fixes()["YUNIKORN-3442"]
    predicate, wanted = scenario["predicate"], scenario["ask"]
    needed = predicate["offered"][: predicate["returned_index"] + 1]
    state = cluster(
        [queue(path, **limits) for path, limits in scenario["queues"].items() if path != "root"],
        [node(name, capacity) for name, capacity in scenario["nodes"].items()],
        [
            *(
                pod(a["key"], a["queue"], a["node"], a["resource"], a["age_seconds"])
                for a in scenario["allocations"]
            ),
            ask(wanted["key"], wanted["queue"], wanted["resource"]),
        ],
        facts={"predicates": {"mustEvict": {predicate["node"]: needed}}},
    )
    plan = reprieve.solve(state, wanted["key"], policy=policy)
    assert {"outcome": plan.outcome, "node": plan.node, "victims": names(plan)} == scenario["expected"]
    assert broken(state, wanted["key"], scenario["observed_before_fix"]["victims"]) == {"L2"}
