"""Policies and measures of the user's own, good and bad."""

import json
import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reprieve
from tests import builders as b
from tests import solving
from tests.brute_force import BruteForce
from tests.contract.scenes import NEW, SMALL, lent_out
from tests.shared import ROOT
from tests.strategies import PREEMPTOR, World, worlds


@dataclass
class Plugin:
    """Any kind of plug-in, from a function."""

    function: object
    name: str = "mine"
    summed: bool = True

    def propose(self, given):
        return self.function(given)

    cost = limits = propose


def solved(**options):
    return reprieve.solve(b.cluster(lent_out()), NEW, **options)


def test_a_policys_legal_plan_is_described_and_named_after_it():
    plan = solved(policy=Plugin(lambda _: reprieve.Proposal(victims=["theirs/large"])))
    assert (plan.produced_by, plan.proof, b.names(plan)) == ("mine", "none", ["theirs/large"])
    assert (plan.victims[0].reason, plan.measures["lost-work"]) == ("InCohortReclamation", 8)
    assert b.names(plan.baseline) == SMALL


def test_a_policy_may_leave_the_workload_pending():
    plan = solved(policy=Plugin(lambda _: None))
    assert (plan.outcome, plan.proof, b.codes(plan)) == ("blocked", "none", b.codes(solved()))


def test_a_policy_cannot_claim_a_proof():
    def boast(situation):
        return situation.greedy.model_copy(update={"proof": "optimal", "measures": {"victims": 0}})

    plan = solved(policy=Plugin(boast))
    assert (plan.proof, plan.measures["victims"]) == ("none", 4)


@pytest.mark.parametrize(
    ("function", "code", "said"),
    [
        (lambda _: 1 / 0, "plugin-failed", "ZeroDivisionError"),
        (lambda _: sys.exit(3), "plugin-failed", "SystemExit"),
        (lambda _: ["theirs/large"], "plugin-failed", "returned a list"),
        (lambda each: each.candidates.priority.fill(9), "plugin-failed", "read-only"),
        (lambda _: reprieve.Proposal(victims=SMALL[:1]), "plugin-illegal", "K3"),
        (lambda _: reprieve.Proposal(victims=["theirs/large", "no/one"]), "plugin-illegal", "K1"),
        (lambda _: reprieve.Proposal(victims=["theirs/large"] * 2), "plugin-illegal", "K1"),
        (lambda _: reprieve.Proposal(counts={"main": 0}), "plugin-illegal", "K0"),
    ],
)
def test_a_faulty_policy_gives_a_named_warning_and_the_schedulers_plan(function, code, said):
    plan = solved(policy=Plugin(function))
    assert (plan.produced_by, b.names(plan), plan.warnings[-1].code) == ("greedy", SMALL, code)
    assert "policy mine" in plan.warnings[-1].message and said in plan.warnings[-1].message


def test_the_guard_binds_a_policy():
    cluster = b.cluster(lent_out()).update(b.running("theirs/large", 4, priority=50))
    policy = Plugin(lambda _: reprieve.Proposal(victims=["theirs/large"]))
    assert "plugin-illegal" in b.codes(reprieve.solve(cluster, NEW, policy=policy))
    assert reprieve.solve(cluster, NEW, policy=policy, guard=False).produced_by == "mine"


@pytest.mark.parametrize(
    "function",
    [
        lambda _: 1 / 0,
        lambda each: [1],
        lambda each: ["1"] * len(each),
        lambda each: np.full(len(each), -1),
        lambda each: np.full(len(each), np.nan),
    ],
)
def test_a_faulty_measure_gives_a_named_warning_and_the_schedulers_plan(function):
    plan = solved(objective=[Plugin(function), "victims"])
    assert (plan.produced_by, b.names(plan), plan.warnings[-1].code) == ("greedy", SMALL, "plugin-failed")
    assert "measure mine" in plan.warnings[-1].message


def test_a_protection_that_fails_lets_nobody_be_evicted():
    plan = solved(protections=[Plugin(lambda _: 1 / 0)])
    assert (plan.outcome, plan.victims, plan.warnings[-1].code) == ("unknown", [], "plugin-failed")
    with pytest.raises(reprieve.InputError, match="protection mine failed"):
        reprieve.check(b.cluster(lent_out()), NEW, solved(), protections=Plugin(lambda _: [([True], 0)]))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"policy": "gredy"}, "did you mean greedy"),
        ({"policy": object()}, "`propose`"),
        ({"policy": Plugin}, "`propose`"),
        ({"policy": "os:system"}, "expected one of"),
        ({"objective": [Plugin(len, "victims")]}, "its own"),
        ({"objective": 3}, "`cost`"),
        ({"protections": ["min-runtime"]}, "such as min-runtime=10m"),
        ({"protections": ["queue-budget=a:-1"]}, "whole number"),
        ({"protections": ["do-not-evict="]}, "label selector"),
        ({"policy": Plugin(lambda _: None), "flavors": {"main": {b.GPU: "z"}}}, "no flavor 'z'"),
    ],
)
def test_what_is_no_plugin_is_bad_input(options, said):
    with pytest.raises(reprieve.InputError, match=said):
        solved(**options)


@given(world=st.one_of(worlds(), worlds(fair=True), worlds(topology=True)), summed=st.booleans())
def test_an_added_measure_matches_brute_force(world, summed):
    def price(name):
        return (world.seed + 7 * int(name[-1])) ** 2 % 11

    brute = BruteForce(world.objects(), PREEMPTOR)
    measure = Plugin(lambda candidates: [price(each.name) for each in candidates], summed=summed)
    plan = reprieve.solve(brute.cluster, PREEMPTOR, objective=[measure], guard=False, flavors="any")
    costs = [
        [price(name) for name in victims if brute.measures([name])["victims"]]
        for flavors in brute.flavor_choices()
        for victims in brute.legal_sets(flavors, plan.counts or brute.counts()[-1])
    ]
    least = min((sum(each) if summed else max(each, default=-1) for each in costs), default=None)
    ours = -1 if plan.measures["mine"] is None else plan.measures["mine"]
    assert (plan.proof, None if plan.outcome == "blocked" else ours) == ("optimal", least)


def test_largest_first_is_legal_and_lies_between_the_greedy_and_the_optimum():
    totals = np.zeros(3)
    for seed in range(240):
        cluster = World(seed, fair=seed % 3 == 1, topology=seed % 3 == 2, running=12).cluster()
        ours, best = (reprieve.solve(cluster, PREEMPTOR, policy=p) for p in ("largest-first", "optimal"))
        assert ours.produced_by == "largest-first"
        assert reprieve.check(cluster, PREEMPTOR, ours, guard=True).legal
        if ours.baseline.victims and not ours.baseline.violations:
            totals += [each.measures["victims"] for each in (best, ours, ours.baseline)]
    assert totals[0] <= totals[1] < totals[2]


def test_an_installed_package_adds_a_measure_and_a_policy_by_name(tmp_path):
    site, dump = tmp_path / "site", tmp_path / "dump.json"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", site, ROOT / "examples/plugin"]
    subprocess.run(install, check=True, capture_output=True)
    dump.write_text(json.dumps(lent_out(kind="interactive")))
    path = os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])

    def run(*flags):
        command = [sys.executable, "-m", "reprieve.cli", "solve", dump, "-w", NEW, *flags]
        return subprocess.check_output(command, env={**os.environ, "PYTHONPATH": path}, text=True)

    plan = json.loads(run("--objective", "disruption,victims", "-o", "json"))
    assert (plan["measures"]["disruption"], plan["measures"]["victims"], plan["proof"]) == (4, 4, "optimal")
    assert json.loads(run("--objective", "disruption=3", "-o", "json"))["measures"]["victims"] == 1
    assert "Kueue evicts 4, least-unsaved evicts 4" in run("--policy", "least-unsaved")


def test_threads_that_share_a_fresh_cluster_get_the_same_plans():
    recipes = [World(seed, fair=seed % 2, topology=seed % 4 > 1, running=14) for seed in range(24)]
    calls = [(index, objective) for index in range(24) for objective in ("fewest", "least-lost-work") * 3]

    def plans(mapper):
        clusters = [each.cluster().update(b.running("q1/late", 1, on="b")) for each in recipes]
        return list(
            mapper(lambda call: reprieve.solve(clusters[call[0]], PREEMPTOR, objective=call[1]), calls)
        )

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            assert plans(pool.map) == plans(map)
    finally:
        sys.setswitchinterval(interval)


@pytest.fixture
def interruptible():
    """A shell's background job inherits a SIGINT that is ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def test_the_library_is_silent_and_leaves_signals_and_logging_alone(capfd, interruptible):
    def host():
        return signal.getsignal(signal.SIGINT), list(logging.root.handlers), logging.root.level

    before = host()
    assert solving.solve(b.cluster(lent_out()), NEW, passes_off=["branching"]).proof == "optimal"
    assert (host(), capfd.readouterr()) == (before, ("", ""))
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("package", ["reprieve", "reprieve_models"])
def test_the_packages_are_marked_as_typed(package):
    assert files(package).joinpath("py.typed").is_file()
