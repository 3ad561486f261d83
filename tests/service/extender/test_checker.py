"""The extender's checker against the rules written out once more, and on evictions that make no sense."""

from dataclasses import replace
from datetime import timedelta

import pytest

from reprieve.service.extender import state
from reprieve.service.extender.checker import is_just_enough, violations
from tests import builders as b
from tests.service.extender import pods as p
from tests.service.extender.test_optimum import Puzzle, subsets


@pytest.mark.parametrize("seed", range(60))
def test_the_checker_agrees_on_every_set(seed):
    puzzle = Puzzle(seed)
    case = puzzle.case()
    for node, offered in puzzle.offers.items():
        assert is_just_enough(case, case.infos[node], puzzle.named(offered))
        for victims in subsets(puzzle.nodes[node]):
            passes = not violations(case, state.NodeVictims(node, puzzle.named(victims)))
            assert passes == puzzle.is_legal(node, victims)


def scene(nominated=(), unschedulable=False, asked=2, **big):
    """The scheduler would take two small pods, where the big one alone would do."""
    pods = {
        name: state.pod_info_of(p.pod(name, gpus, 0, "n"))
        for name, gpus in {"a": 1, "b": 1, "big": 2}.items()
    }
    pods["big"] = replace(pods["big"], **big)
    node = p.node("n", 4) | {"spec": {"unschedulable": unschedulable}}
    ahead = [state.pod_info_of(p.pod(*each)) for each in nominated]
    info = state.NodeInfo(state.node_of(node), {each.uid: each for each in pods.values()}, ahead)
    pod = state.pod_of(p.pod("new", asked, 100))
    return state.CallState(pod, state.request_of(pod), {"n": info}, {}, [(pods["a"], pods["b"])], b.NOW), pods


@pytest.mark.parametrize(
    ("given", "node", "victims", "broken"),
    [
        ({}, "n", ["big"], []),
        ({}, "other", ["big"], ["node"]),
        ({}, "n", [], ["victims"]),
        ({}, "n", ["big", "big"], ["victims"]),
        ({}, "n", ["a"], ["room"]),
        ({}, "n", ["a", "b"], ["guard"]),
        ({"asked": 4}, "n", ["a", "b", "big"], ["guard"]),
        ({"asked": {b.GPU: 2, "example.com/nic": 1}}, "n", ["big"], ["room"]),
        ({"unschedulable": True}, "n", ["big"], ["node"]),
        ({"priority": 100}, "n", ["big"], ["victims", "guard"]),
        ({"is_mirror": True}, "n", ["big"], ["victims"]),
        ({"leaves": b.NOW}, "n", ["big"], ["victims"]),
        ({"leaves": b.NOW + timedelta(seconds=1)}, "n", ["big"], []),
        ({"nominated": [("ahead", 1, 100)]}, "n", ["big"], ["room"]),
        ({"nominated": [("behind", 1, 99), ("new", 2, 100)]}, "n", ["big"], []),
    ],
)
def test_each_rule_alone(given, node, victims, broken):
    case, pods = scene(**given)
    found = violations(case, state.NodeVictims(node, tuple(pods[name] for name in victims)))
    assert [each.rule for each in found] == broken


@pytest.mark.parametrize(("theirs", "broken"), [({"app": "db"}, []), ({}, ["budget"])])
def test_a_budget_may_be_overdrawn_as_far_as_the_scheduler_would(theirs, broken):
    case, pods = scene(labels={"app": "db"})
    budgets = {"team": [state.budget_of(p.budget("db", {"app": "db"}))]}
    case = replace(case, budgets=budgets, baselines=[(replace(pods["a"], labels=theirs), pods["b"])])
    assert [each.rule for each in violations(case, state.NodeVictims("n", (pods["big"],)))] == broken


def test_a_victim_must_run_on_the_node():
    stranger = state.pod_info_of(p.pod("stranger", 2, 0, "other"))
    assert [each.rule for each in violations(scene()[0], state.NodeVictims("n", (stranger,)))] == ["victims"]


@pytest.mark.parametrize(
    ("big", "victims", "expected"),
    [
        ({}, ["big"], True),
        ({}, ["a"], False),
        ({}, ["a", "big"], False),
        ({"priority": 100}, ["big"], False),
        ({"request": {"pods": 1}, "asked": 4}, ["a", "b", "big"], False),
    ],
)
def test_the_schedulers_victims_make_room_with_none_to_spare(big, victims, expected):
    case, pods = scene(**big)
    assert is_just_enough(case, case.infos["n"], [pods[name] for name in victims]) == expected
