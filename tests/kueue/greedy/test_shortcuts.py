"""The greedy skips trials and steps that cannot change its answer. Without the shortcuts it is the same."""

from collections import Counter

import pytest

import reprieve
from reprieve.kueue.greedy import classical
from reprieve.kueue.greedy.flavors import FitMode, Prospect, Scanner, find_victims
from tests import builders as b
from tests.strategies import PREEMPTOR, World


def tried_in_full(scanner, pair, amount):
    ledger, mode = scanner._view.ledger, FitMode.FIT
    if not scanner._fits(pair, amount):
        mode = FitMode.NO_VICTIMS
        if trial := find_victims(scanner._view, {pair: amount}, [pair]):
            trial.give_back()
            own = scanner._preemptor.own[trial.victims].any()
            ledger, mode = trial.ledger, FitMode.PREEMPT if own else FitMode.RECLAIM
    return Prospect(mode, scanner._borrowing(ledger, pair, amount))


@pytest.mark.parametrize("fair", [False, True])
def test_each_trial_and_the_least_bad_flavor_are_those_of_a_full_scan(fair, monkeypatch):
    least_bad, seen = Scanner._least_bad, Counter()

    def compared(scanner, options):
        found = least_bad(scanner, options)
        assert found == scanner._scan(options)[0]
        for want, prospect in scanner._prospects.items():
            assert prospect == tried_in_full(scanner, *want)
            seen[prospect.mode] += 1
        seen[found] += 1
        return found

    monkeypatch.setattr(Scanner, "_least_bad", compared)
    for seed in range(400):
        reprieve.solve(World(seed, fair, running=16).cluster(), PREEMPTOR, policy="greedy")
    assert all(seen[each] >= 5 for each in ("a", "b", *FitMode)), seen


def test_adding_up_the_rest_of_a_walk_skips_only_walks_that_fail(monkeypatch):
    def answers(first_steps):
        monkeypatch.setattr(classical, "_FIRST_STEPS", first_steps)
        return [reprieve.solve(each, PREEMPTOR, policy="greedy") for each in clusters]

    clusters = [World(seed, running=12).cluster() for seed in range(200)]
    monkeypatch.setattr(classical, "_SHORT_WALK", 0)
    walked = answers(100)
    assert answers(0) == answers(1) == walked
    assert {"preempt", "blocked"} <= {each.outcome for each in walked}


def test_a_resource_that_fits_by_borrowing_does_not_set_back_a_flavor_that_must_reclaim():
    cluster = b.cluster(
        [b.flavor("a"), b.flavor("b")],
        b.queue("ours", {"a": {b.GPU: 1, "cpu": 0}, "b": {b.GPU: 1, "cpu": 1}}),
        b.queue("theirs", {"a": {b.GPU: 0, "cpu": 1}, "b": {b.GPU: 0, "cpu": 0}}),
        [b.running(f"theirs/on-{name}", 1, on=name) for name in "ab"],
        b.pending("ours/new", {b.GPU: 1, "cpu": 1}),
    )
    assert reprieve.solve(cluster, "ours/new", policy="greedy").flavors["main"][b.GPU] == "a"
