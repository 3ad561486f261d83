"""Moves on small topologies, against trying every set of jobs and every new place with code of its own."""

import random
from collections import Counter
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import pytest

import reprieve
from tests import builders as b

WISHES = [{"required": b.RACK}, {"preferred": b.RACK}, {"unconstrained": True}, {"required": b.HOST}]


class Job(NamedTuple):
    key: str
    gpus: int
    pods: int
    wish: dict
    priority: int
    hosts: tuple = ()
    minutes: int = 0
    was_moved: bool = False
    is_protected: bool = False
    only_rack: str = ""

    def manifest(self):
        if self.hosts:
            found = b.running(
                self.key, self.gpus, self.priority, minutes=self.minutes, hosts=list(self.hosts)
            )
        else:
            found = b.pending(self.key, self.gpus, self.priority, count=self.pods)
        [pod_set] = found["spec"]["podSets"]
        pod_set["topologyRequest"] = self.wish
        if self.only_rack:
            pod_set["template"]["spec"]["nodeSelector"] = {b.RACK: self.only_rack}
        if self.was_moved:
            counted = {"reason": "Preempted", "underlyingCause": "Moved", "count": 1}
            found["status"]["schedulingStats"] = {"evictions": [counted]}
        found["metadata"]["labels"] = {"tier": "serving"} if self.is_protected else {}
        return found

    @property
    def lost(self):
        return self.gpus * self.pods * self.minutes / 60


class Site:
    """A few racks whose free GPUs are scattered, in queues that may evict nobody."""

    def __init__(self, seed):
        dice = self._dice = random.Random(seed)
        racks = [f"r{rack}" for rack in range(dice.choice([2, 2, 3])) for _ in range(2)]
        self.racks = {f"n{number}": rack for number, rack in enumerate(racks)}
        self.size = {name: dice.choice([4, 4, 4, 6]) for name in self.racks}
        self.jobs = []
        gpus, pods = dice.choice([(4, 2), (4, 2), (4, 1), (3, 2), (2, 3), (4, 3)])
        self.gang = Job("a/gang", gpus, pods, dice.choice(WISHES[:3] if pods < 3 else WISHES[1:3]), 50)
        spare = gpus * pods + dice.choice([1, 2, 3, 4])
        for number in range(12):
            if sum(self.free(self.jobs).values()) > spare:
                self._start(f"{dice.choice('abc')}/job-{number}")
        used = Counter()
        for each in self.jobs:
            used[each.key[0]] += each.gpus * each.pods
        self.quota = {"a": used["a"] + gpus * pods - dice.choice([0] * 9 + [1]), "b": used["b"]}
        self.quota["c"] = max(0, used["c"] - dice.choice([0] * 7 + [1]))
        self.is_short = {"a": self.quota["a"] < used["a"] + gpus * pods, "c": self.quota["c"] < used["c"]}
        limits = [
            {"moveFrom": ["a", "b"]},
            {"moveHigherPriority": True},
            {"maxLostWork": 6},
            {"minMoveInterval": "0"},
        ]
        self.limits = dice.choice([{}, {}, *limits])

    def _start(self, key):
        dice = self._dice
        job = Job(key, dice.choice([1, 1, 1, 2, 2, 3]), dice.choice([1, 1, 1, 2]), dice.choice(WISHES), 0)
        job = job._replace(only_rack=dice.choice([""] * 7 + ["r0"]))
        if places := list(self.places(job, self.free(self.jobs))):
            self.jobs.append(
                job._replace(
                    priority=dice.choice([0] * 6 + [50] * 3 + [90]),
                    hosts=dice.choice(places),
                    minutes=dice.randrange(10, 200),
                    was_moved=dice.random() < 0.2,
                    is_protected=dice.random() < 0.05,
                )
            )

    def cluster(self):
        never = {"within": "Never", "reclaim": "Never"}
        return b.cluster(
            b.topology(),
            [b.node(name, self.size[name], rack) for name, rack in self.racks.items()],
            b.queue("a", self.quota["a"], **never),
            b.queue("b", self.quota["b"], **never),
            b.queue("c", self.quota["c"], cohort=None, **never),
            b.policy("rules", {"doNotEvict": {"matchLabels": {"tier": "serving"}}}, rescueLimits=self.limits),
            [each.manifest() for each in (*self.jobs, self.gang)],
        )

    def free(self, jobs):
        free = dict(self.size)
        for each in jobs:
            for host in each.hosts:
                free[host] -= each.gpus
        return free

    def places(self, job, free):
        allowed = [name for name, rack in self.racks.items() if job.only_rack in ("", rack)]
        for hosts in combinations_with_replacement(allowed, job.pods):
            domains = {b.RACK: {self.racks[each] for each in hosts}, b.HOST: set(hosts), None: {""}}
            fits = all(free[host] >= job.gpus * pods for host, pods in Counter(hosts).items())
            if fits and len(domains[job.wish.get("required")]) == 1:
                yield hosts

    def may_move(self, job):
        limits = self.limits
        return not (
            job.is_protected
            or self.is_short.get(job.key[0])
            or (job.priority > self.gang.priority and "moveHigherPriority" not in limits)
            or (job.was_moved and job.minutes < 60 and "minMoveInterval" not in limits)
            or job.key[0] not in limits.get("moveFrom", "abc")
        )

    def plans(self):
        movable = [] if self.is_short["a"] else list(filter(self.may_move, self.jobs))
        for moved in (each for size in range(len(movable) + 1) for each in combinations(movable, size)):
            staying = [each for each in self.jobs if each not in moved]
            is_cheap = sum(each.lost for each in moved) <= self.limits.get("maxLostWork", 1e9) + 1e-9
            if (
                is_cheap
                and not self.is_short["a"]
                and any(
                    all(set(each.hosts) & set(hosts) for each in moved)
                    and self._all_fit(moved, [*staying, self.gang._replace(hosts=hosts)])
                    for hosts in self.places(self.gang, self.free(staying))
                )
            ):
                yield moved

    def _all_fit(self, moved, placed):
        return not moved or any(
            self._all_fit(moved[1:], [*placed, moved[0]._replace(hosts=hosts)])
            for hosts in self.places(moved[0], self.free(placed))
        )


def measures(moved):
    priority = max((each.priority for each in moved), default=-1)
    return {"victims": len(moved), "priority": priority, "lost-work": sum(each.lost for each in moved)}


@pytest.mark.parametrize(
    ("method", "objective"),
    [("auto", "victims,priority,lost-work"), ("auto", "lost-work,victims"), ("cp-sat", "victims,lost-work")],
)
def test_moves_are_the_least_that_brute_force_finds(method, objective, seeds=range(150)):
    seen, names = Counter(), objective.split(",")
    for seed in seeds:
        site = Site(seed)
        cluster = site.cluster()
        plan = reprieve.solve(cluster, "a/gang", rescue="move", objective=objective, method=method)
        best = min(([measures(each)[name] for name in names] for each in site.plans()), default=None)
        assert plan.proof == "optimal", seed
        assert "internal-error" not in b.codes(plan), seed
        seen[min(len(plan.moves), 2) if best else "blocked"] += 1
        if best is None:
            assert plan.outcome == "blocked", seed
            continue
        assert [-1 if plan.measures[e] is None else plan.measures[e] for e in names] == pytest.approx(best), (
            seed
        )
        assert [each.name for each in plan.moves] == b.names(plan)
        assert reprieve.check(cluster, "a/gang", plan).legal, seed
        assert not cluster.apply(plan).pending(), seed
        _check_places(site, plan)
    assert min(seen[each] for each in (0, 1, 2, "blocked")) >= 10, seen


def _check_places(site, plan):
    places = {"a/gang": plan.placement, **{each.name: each.placement for each in plan.moves}}
    placed = [each for each in site.jobs if each.key not in places]
    for job in (each for each in (site.gang, *site.jobs) if each.key in places):
        hosts = tuple(sorted(e.values[0] for e in places[job.key]["main"].domains for _ in range(e.count)))
        assert hosts in site.places(job, site.free(placed))
        placed.append(job._replace(hosts=hosts))
