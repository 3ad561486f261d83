"""The extender's search and its checker, each held to brute force on small nodes."""

import math
import random
from itertools import combinations

import pytest

from reprieve.search.deadline import OutOfTimeError
from reprieve.search.passes import BRANCHING
from reprieve.service.extender import state
from reprieve.service.extender.optimum import fewest
from tests import builders as b
from tests.service.extender import pods as p

ASKED = (b.GPU, "cpu", "pods")


class Puzzle:
    """Up to three nodes in plain numbers, with the rules written out once more."""

    def __init__(self, seed):
        dice = random.Random(seed)
        self.asks = {b.GPU: dice.randint(2, 6), "cpu": dice.randint(0, 6), "pods": 1}
        self.allowed = {app: dice.randint(0, 2) for app in dice.sample("abc", dice.randint(0, 2))}
        self.nodes = {f"n{n}": self._pods(dice, f"n{n}") for n in range(dice.randint(1, 3))}
        self.promised = {name: dice.choice([0, 0, 0, 1]) for name in self.nodes}
        self.room = {
            name: {each: sum(pod[each] for pod in pods) + dice.randint(0, 1) for each in ASKED}
            for name, pods in self.nodes.items()
        }
        offers = {name: victims for name in self.nodes if (victims := self._stock(name))}
        self.offers, self.baselines = offers, list(offers.values())[: dice.randint(1, 2)]

    def _pods(self, dice, node):
        return [
            {
                "name": f"{node}-{n}",
                b.GPU: dice.choice([0, 1, 1, 1, 2, 4]),
                "cpu": dice.choice([0, 1, 2, 5]),
                "pods": 1,
                "priority": dice.choice([-1, 0, 0, 0, 0, 5, 100]),
                "apps": dice.sample("abc", dice.randint(0, 2)),
                "minutes": dice.randint(1, 90),
                "leaving": dice.random() < 0.08,
            }
            for n in range(dice.randint(4, 8))
        ]

    def fits(self, node, victims):
        promised = {b.GPU: self.promised[node], "cpu": 0, "pods": self.promised[node]}
        staying = [pod for pod in self.nodes[node] if pod not in victims]
        return all(
            sum(pod[each] for pod in staying) + promised[each] + amount <= self.room[node][each]
            for each, amount in self.asks.items()
            if amount
        )

    def _stock(self, node):
        """Take all that may go, and then spare each that can be spared, the largest first."""
        victims = [pod for pod in self.nodes[node] if pod["priority"] < 100]
        if not self.fits(node, victims):
            return []
        for pod in sorted(victims, key=lambda pod: (-pod["priority"], -pod[b.GPU])):
            if self.fits(node, fewer := [each for each in victims if each != pod]):
                victims = fewer
        return victims

    def is_legal(self, node, victims):
        def drawn(pods, app):
            return sum(app in pod["apps"] for pod in new(pods))

        return (
            self.fits(node, victims)
            and all(pod["priority"] < 100 for pod in victims)
            and all(
                worth(victims)[0] < worth(theirs)[0]
                and worth(victims)[1] <= worth(theirs)[1]
                and all(
                    drawn(victims, app) <= max(most, drawn(theirs, app)) for app, most in self.allowed.items()
                )
                for theirs in self.baselines
            )
        )

    def case(self):
        infos = {}
        for name in self.offers:
            room, pods = self.room[name], [resident(name, each) for each in self.nodes[name]]
            node = state.node_of(p.node(name, room[b.GPU], cpu=room["cpu"], pods=room["pods"]))
            ahead = [state.pod_info_of(p.pod("ahead", 1, 100))] * self.promised[name]
            infos[name] = state.NodeInfo(node, {each.uid: each for each in pods}, ahead)
        self.residents = {uid: pod for info in infos.values() for uid, pod in info.pods.items()}
        budgets = [state.budget_of(p.budget(app, {app: "yes"}, most)) for app, most in self.allowed.items()]
        pod = state.pod_of(p.pod("new", {b.GPU: self.asks[b.GPU], "cpu": self.asks["cpu"]}, 100))
        baselines = list(map(self.named, self.baselines))
        return state.CallState(pod, state.request_of(pod), infos, {"team": budgets}, baselines, b.NOW)

    def named(self, pods):
        return tuple(self.residents[each["name"]] for each in pods)


def resident(node, pod):
    requests, labels = {b.GPU: pod[b.GPU], "cpu": pod["cpu"]}, dict.fromkeys(pod["apps"], "yes")
    manifest = p.pod(pod["name"], requests, pod["priority"], node, labels, pod["minutes"])
    manifest["metadata"] |= {"deletionTimestamp": b.ago(-1)} if pod["leaving"] else {}
    return state.pod_info_of(manifest)


def new(victims):
    return [pod for pod in victims if not pod["leaving"]]


def worth(victims):
    lost = sum((32 * pod[b.GPU] + pod["cpu"]) * pod["minutes"] for pod in new(victims))
    return len(new(victims)), max((pod["priority"] for pod in new(victims)), default=-math.inf), lost


def subsets(pods):
    return (each for size in range(1, len(pods) + 1) for each in combinations(pods, size))


@pytest.mark.parametrize("passes_off", [frozenset(), frozenset({BRANCHING})], ids=["branching", "cp-sat"])
def test_the_search_finds_the_best_that_brute_force_does(passes_off):
    outcomes = []
    for puzzle in filter(lambda each: each.offers, map(Puzzle, range(400))):
        sets = [(node, each) for node in puzzle.offers for each in subsets(puzzle.nodes[node])]
        best = min((worth(each) for node, each in sets if puzzle.is_legal(node, each)), default=None)
        found = fewest(puzzle.case(), math.inf, passes_off)
        outcomes.append(found is not None)
        assert (found is None) == (best is None)
        if found:
            names = {each.name for each in found.victims}
            victims = [pod for pod in puzzle.nodes[found.node] if pod["name"] in names]
            assert (puzzle.is_legal(found.node, victims), worth(victims)) == (True, best)
    assert min(outcomes.count(True), outcomes.count(False)) > 50


def test_nothing_is_claimed_once_time_has_run_out():
    with pytest.raises(OutOfTimeError):
        fewest(next(each for each in map(Puzzle, range(100)) if each.offers).case(), 0)
