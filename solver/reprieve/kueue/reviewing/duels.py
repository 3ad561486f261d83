"""This module stages duels: small clusters in which one job runs, and the greedy evicts it for another."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cache
from itertools import product
from typing import NamedTuple

from reprieve.api import solve
from reprieve.cluster import Cluster
from reprieve.diagnosis.editing import Json
from reprieve.diagnosis.phrases import quantity
from reprieve.kueue.api.eviction import stamp
from reprieve.kueue.cache.hierarchy import Member, Tree
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.reviewing import manifests
from reprieve.kueue.reviewing.manifests import RunningJob
from reprieve.kueue.reviewing.stage import Stage
from reprieve.kueue.reviewing.traits import Traits
from reprieve.measures.devices import devices_per_amount
from reprieve.reading.manifests import identity
from reprieve.search.deadline import check_deadline
from reprieve_models import Plan

_MOST_PAIRS = 4
"""Bounds the pairs of a flavor and a resource in which two jobs are set against each other."""


class Fighter(NamedTuple):
    """A fighter is one of the two jobs of a duel."""

    member: Member
    traits: Traits
    stays_within_quota: bool = False


class Duel(NamedTuple):
    """A duel is a cluster, and the greedy's plan for its one pending job, which evicts the running one."""

    objects: list[Json]
    cluster: Cluster
    plan: Plan
    victim: str
    jobs: Sequence[str]
    """The preemptor and the victim, in words."""
    scene: str
    """What else the cluster needs to have, in words."""


class Duels:
    """This class tries sizes for two jobs, at first in an empty cluster and then in a full one."""

    def __init__(self, snapshot: Snapshot, deadline: float) -> None:
        self._snapshot, self._deadline = snapshot, deadline
        self._stage = cache(self._stage_for)
        self._local_queue = cache(manifests.local_queue)

    def between(self, new: Fighter, old: Fighter, pairs: Collection[Pair]) -> Iterator[Duel]:
        forest = self._snapshot.forest
        trees = [forest.tree_of[each.member.name] for each in (new, old)]
        order = list(old.member.quotas)
        ranked = sorted(pairs, key=lambda each: (-devices_per_amount(each[1]), order.index(each)))
        tried = [each for each in ranked if each[1] != "pods"][:_MOST_PAIRS]
        for rounds, pair in product(range(3 if trees[0] is trees[1] else 1), tried):
            for amounts in product(_sizes(trees[0], new, pair), _sizes(trees[1], old, pair)):
                check_deadline(self._deadline)
                runs, contend = _crowd(trees[0], (new, old), pair, amounts, rounds, trees[0] is trees[1])
                if (contend or pair[0] in forest.levels) and (runs or not rounds):
                    yield from self._fought(trees, (new, old), pair, amounts, runs)

    def _stage_for(self, trees: frozenset[Tree]) -> Stage:
        ordered = sorted(trees, key=lambda each: each.name)
        settings = {identity(e): e for tree in ordered for e in manifests.settings(self._snapshot, tree)}
        return Stage(self._snapshot, [each for each in settings.values() if each["kind"] != "Node"])

    def _fought(
        self,
        trees: Sequence[Tree],
        fighters: Sequence[Fighter],
        pair: Pair,
        amounts: Sequence[int],
        runs: Sequence[RunningJob],
    ) -> Iterator[Duel]:
        """Have the greedy start the older job, and then answer for the newer one."""
        snapshot, stage = self._snapshot, self._stage(frozenset(trees))
        flavor, levels = snapshot.forest.flavors[pair[0]], snapshot.forest.levels.get(pair[0])
        long_ago, top = stage.now - timedelta(days=365), Traits(base=fighters[0].traits.base + 10)
        crowd = [(trees[0].members[each.queue], each) for each in runs]
        members = [*(each.member for each in fighters), *(member for member, _ in crowd)]
        objects = [*{identity(e): e for member in members for e in self._local_queue(member)}.values()]
        room = Counter({pair[0]: max(amounts)})
        for run in runs:
            room[run.flavor] += dict(run.amounts)[pair[1]]
        for name, amount in room.items():
            if own := snapshot.forest.levels.get(name):
                objects.append(manifests.node(snapshot.forest.flavors[name], own, {pair[1]: amount}))
        objects += [manifests.having(manifests.running(snapshot, *each, long_ago), top) for each in crowd]
        new, old = (
            manifests.having(manifests.pinned(job.member, name, flavor, {pair[1]: n}, at, levels), job.traits)
            for job, name, n, at in zip(fighters, ("new", "old"), amounts, (stage.now, long_ago), strict=True)
        )
        cluster, victim = stage.showing([*objects, old]), identity(old)[1]
        start = solve(cluster, victim, policy="greedy")
        if start.outcome != "fits" or [set(e.values()) for e in start.flavors.values()] != [{pair[0]}]:
            return
        old = cluster.apply(start).source("Workload", victim)
        for condition in old["status"]["conditions"]:
            condition["lastTransitionTime"] = stamp(long_ago)
        objects += [old, new]
        cluster = stage.showing(objects)
        plan = solve(cluster, identity(new)[1], policy="greedy")
        if victim in (each.name for each in plan.victims):
            jobs = [
                f"a job of {each.member.name} with {quantity(pair[1], amount)} ({each.traits})"
                for each, amount in zip(fighters, amounts, strict=True)
            ]
            scene = ["other jobs hold the rest of the quota"] if runs else []
            scene += ["the nodes have room for only one of the two"] if levels else []
            where = f"In flavor {pair[0]}" + (f", while {' and '.join(scene)}" if scene else "")
            yield Duel([*stage.settings, *objects], cluster, plan, victim, jobs, where)


def _sizes(tree: Tree, fighter: Fighter, pair: Pair) -> list[int]:
    """Return the amounts at which a job's rights change: each quota above it, a little more, and the ends."""
    index, total = fighter.member.index, tree.quota(pair).total
    most = total[index] if fighter.stays_within_quota else tree.most_ever(index, pair)
    unit = 1000 if pair[1] == "cpu" and most >= 2000 else 1
    steps = (total[each] + more for each in fighter.member.path for more in (0, unit))
    return [each for each in dict.fromkeys([total[index], most, unit, *steps]) if 0 < each <= most]


def _crowd(
    tree: Tree, fighters: Sequence[Fighter], pair: Pair, amounts: Sequence[int], rounds: int, shared: bool
) -> tuple[list[RunningJob], bool]:
    """Return other jobs that leave room for either fighter, and whether the quota is too little for both.

    In the first round every queue fills its own quota, in each flavor, and in the second it borrows.
    """
    if not shared:
        return [], False
    pairs = [each for each in tree.declared[0] if each[1] == pair[1]]
    ledgers = [Ledger(tree, {each: [0] * len(tree.members) for each in pairs}) for _ in fighters]
    for ledger, fighter, amount in zip(ledgers, fighters, amounts, strict=True):
        ledger.shift(fighter.member.index, {pair: amount}, +1)
    own: Mapping[Member, Fighter] = {each.member: each for each in fighters}
    held: dict[tuple[Member, Pair], int] = {}
    queues = sorted((e for e in tree.members if e.queue and not e.inactive), key=own.__contains__)
    for borrows, each, member in product(range(rounds), pairs, queues):
        if each in member.quotas and not (each == pair and member in own):
            room = min(ledger.available(member.index, each) for ledger in ledgers)
            may_borrow = borrows and not (member in own and own[member].stays_within_quota)
            if (more := room if may_borrow else min(room, -ledgers[0].surplus(member.index, each))) > 0:
                held[member, each] = held.get((member, each), 0) + more
                for ledger in ledgers:
                    ledger.shift(member.index, {each: more}, +1)
    runs = [RunningJob(member.index, e[0], ((e[1], n),), 1, False) for (member, e), n in held.items()]
    return runs, amounts[0] > ledgers[1].available(fighters[0].member.index, pair)
