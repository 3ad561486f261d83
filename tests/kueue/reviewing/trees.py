"""Tiny cohort trees, and every state and job in them. It shares no code with the review."""

import random
from collections import Counter
from itertools import product

import reprieve
from tests import builders as b
from tests.builders import GPU

NIC = "example.com/nic"
IDLE = "q0"


def regrouped(objects):
    """Give the flavors that cover other resources than the first one a resource group of their own."""
    for spec in (each["spec"] for each in objects if each["spec"].get("resourceGroups")):
        groups = {}
        for flavor in spec["resourceGroups"][0]["flavors"]:
            groups.setdefault(tuple(each["name"] for each in flavor["resources"]), []).append(flavor)
        spec["resourceGroups"] = [{"coveredResources": list(k), "flavors": own} for k, own in groups.items()]
    return objects


class Tiny:
    def __init__(self, seed, flavors=1, resources=(GPU, NIC), others=2, sides=0):
        """`sides` is the number of flavors of a second resource group, which covers memory."""
        dice = self.dice = random.Random(seed)
        self.flavors, self.resources = ["a", "b", "c"][:flavors], list(resources)
        self.sides = ["m", "n"][:sides]
        self.pairs = [*product(self.flavors, self.resources), *product(self.sides, ["memory"])]
        self.labelled = flavors > 1 and dice.random() < 0.3
        self.fair = dice.random() < 0.25
        cohorts = dice.choice([["root"], ["root", "left"], ["root", "left"], ["root", "left", "low"]])
        self.parent = {"root": None, "left": "root", "low": "left"}
        self.parent = {name: self.parent[name] for name in cohorts}
        self.queues = [f"q{index}" for index in range(others + 1)]
        self.parent |= {name: dice.choice(cohorts) for name in self.queues} | {IDLE: cohorts[-1]}
        self.quota = {name: self._quota(name) for name in self.parent}
        self.objects = [
            *(
                b.flavor(name, **{"nodeLabels": {"type": name}} if self.labelled else {})
                for name in self.flavors
            ),
            *map(b.flavor, self.sides),
            *(b.cohort(name, self.parent[name], self.quota[name]) for name in cohorts),
            *(each for name in self.queues for each in self._queue(name)),
        ]
        self.objects = regrouped(self.objects) + [b.fair_sharing()] * self.fair

    def _quota(self, name):
        dice, is_queue = self.dice, name in self.queues
        amounts = [0, 1, 1, 2, 2] if name == IDLE else [0, 0, 1] if is_queue else [0, 0, 0, 1]

        def line():
            nominal = dice.choice(amounts)
            limits = (dice.randint(0, 1), dice.randint(0, nominal if is_queue else 1))
            return nominal, *(each if self.parent[name] and dice.random() < 0.2 else None for each in limits)

        return {
            flavor: {name: line() for of, name in self.pairs if of == flavor}
            for flavor, _ in dict(self.pairs).items()
        }

    def _queue(self, name):
        dice = self.dice
        reclaim = dice.choice(["Any"] * 4 + ["LowerPriority", "Never"])
        rule = dice.choice(
            [{}] * 3
            + [{"whenCanPreempt": "MayStopSearch"}, {"whenCanBorrow": "TryNextFlavor"}]
            + [{"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": "MayStopSearch"}]
            + [{"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"}]
        )
        borrow = {} if reclaim != "Never" and dice.random() < 0.25 else None
        return b.queue(
            name, self.quota[name], self.parent[name], reclaim=reclaim, borrow=borrow, flavorFungibility=rule
        )

    def is_reachable(self, pair, usage):
        """Whether this usage, by queue, is within every limit."""

        def passed_up(name):
            below = [passed_up(child) for child, parent in self.parent.items() if parent == name]
            if None in below:
                return None
            nominal, borrowing, lending = self.quota[name][pair[0]][pair[1]]
            total, used = (
                nominal + sum(each[0] for each in below),
                usage.get(name, 0) + sum(each[1] for each in below),
            )
            borrowing = borrowing if self.parent[name] else 0
            if borrowing is not None and used > total + borrowing:
                return None
            kept = 0 if lending is None else max(0, total - lending)
            return total - kept, max(0, used - kept)

        return passed_up("root") is not None

    def usages(self, pair):
        others = self.queues[1:]
        every = (dict(zip(others, each, strict=True)) for each in product(range(8), repeat=len(others)))
        return [each for each in every if self.is_reachable(pair, each)]

    def states(self, most):
        """Yield the running jobs of every usage, or of `most` that are drawn at random."""
        every = list(product(*map(self.usages, self.pairs)))
        for state in every if len(every) <= most else self.dice.sample(every, most):
            held = [
                (pair, queue, used)
                for pair, usage in zip(self.pairs, state, strict=True)
                for queue, used in usage.items()
                if used
            ]
            yield [
                b.running(f"{queue}/{n}", {pair[1]: used}, 5, pair[0])
                for n, (pair, queue, used) in enumerate(held)
            ]
            # The same in pieces, some of them of a low priority.
            pieces = [(pair, queue) for pair, queue, used in held for _ in range(used)]
            yield [
                b.running(f"{queue}/{n}", {pair[1]: 1}, self.dice.choice([0, 5]), pair[0])
                for n, (pair, queue) in enumerate(pieces)
            ]

    def largest(self, flavor):
        """The job asks for no device that it could never get there, and for memory in any case."""
        own = self.quota[IDLE]
        job = {
            name: line[0] or 1
            for name, line in own[flavor].items()
            if self.is_reachable((flavor, name), {IDLE: 1})
        }
        amounts = (own[each]["memory"][0] for each in self.sides)
        return job | ({"memory": next(filter(None, amounts), 1)} if self.sides else {})

    def jobs(self, flavor, largest):
        selectors = [{}, *[{"nodeSelector": {"type": flavor}}] * self.labelled]
        sizes = product(*(range(1, most + 1) for most in largest.values()))
        for n, (size, spec) in enumerate(product(sizes, selectors)):
            yield b.pending(f"{IDLE}/{flavor}-{n}", dict(zip(largest, size, strict=True)), 5, spec=spec)

    def dressed(self, jobs):
        """Where there are rules, give jobs the labels and priorities that those tell apart."""
        dice = self.dice
        for job in jobs if any(each["kind"] == "PreemptionConfig" for each in self.objects) else ():
            labels = [("team", dice.choice("xy")), ("tier", dice.choice("012"))]
            b.labelled(job, **dict(dice.sample(labels, dice.randint(0, 2))))
            job["spec"]["priority"] = dice.choice([0, 5, 9])
        return jobs

    def stuck(self, jobs, most):
        """Return a running set and a job that Kueue does not start in it."""
        empty = b.cluster(self.objects, self.dressed(jobs))
        for running in self.states(most) if jobs else ():
            cluster = empty.update(self.dressed(running))
            for name in cluster.pending():
                if not starts(reprieve.solve(cluster, name, policy="greedy")):
                    return running, cluster.source("Workload", name)
        return None

    def check(self, guarantee):
        """Hold a counterexample to the terms of the guarantee."""
        example = guarantee.counterexample
        cluster = reprieve.from_objects(example.objects)
        assert cluster.pending() == [example.workload]
        plan = reprieve.solve(cluster, example.workload, policy="greedy")
        assert example.victim in b.names(plan) if example.victim else not starts(plan)
        assert all(
            cluster.source(each["kind"], each["metadata"]["name"]) == each
            for each in self.objects
            if each["kind"] in ("ClusterQueue", "Cohort")
        )
        usage = {pair: Counter() for pair in self.pairs}
        for admission in (each["status"]["admission"] for each in example.objects if "status" in each):
            [assigned] = admission["podSetAssignments"]
            for name, flavor in assigned["flavors"].items():
                usage[flavor, name][admission["clusterQueue"]] += int(assigned["resourceUsage"][name])
        assert all(self.is_reachable(*each) for each in usage.items())
        for (flavor, name), used in usage.items():
            own = self.quota[guarantee.queue][flavor][name][0] if example.victim else 0
            assert used[guarantee.queue] <= own
        if example.victim:
            admission = cluster.source("Workload", example.victim)["status"]["admission"]
            assert admission["clusterQueue"] == guarantee.queue
            return
        [pods] = cluster.source("Workload", example.workload)["spec"]["podSets"]
        asked = pods["template"]["spec"]["containers"][0]["resources"]["requests"]
        quota = self.quota[guarantee.queue]
        most = {name: line[0] for name, line in quota[guarantee.flavor].items()}
        most["memory"] = max((quota[each]["memory"][0] for each in self.sides), default=0)
        assert all(int(amount) * pods["count"] <= (most[name] or 1) for name, amount in asked.items())
        assert example.needs_history or not starts(submitted(example))


def submitted(example):
    """Have the greedy admit the running jobs of a counterexample in turn, and plan for the last."""
    cluster = reprieve.from_objects([each for each in example.objects if each["kind"] != "Workload"])
    *running, last = (each for each in example.objects if each["kind"] == "Workload")
    for job in running:
        cluster = cluster.update(job | {"status": {}})
        plan = reprieve.solve(cluster, *cluster.pending(), policy="greedy")
        assert plan.outcome == "fits"
        cluster = cluster.apply(plan)
    return reprieve.solve(cluster.update(last), example.workload, policy="greedy")


def starts(plan):
    return plan.outcome != "blocked" and "K3" not in {each.rule for each in plan.violations}
