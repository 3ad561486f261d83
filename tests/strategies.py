"""Small random Kueue clusters. Hypothesis picks the seed, so failures repeat."""

import random
from dataclasses import dataclass, replace
from typing import get_args

from hypothesis import strategies as st

from reprieve_models.preemption_configs import TRIGGERS, Comparison, Scope
from tests import builders as b
from tests.builders import BLOCK, GPU, HOST, RACK

PREEMPTOR = "q0/new"
STRATEGIES = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
SCOPES, COMPARISONS = get_args(Scope), get_args(Comparison)


@dataclass(frozen=True)
class World:
    """A recipe for a cluster. `unit` multiplies all memory; `jitter` then adds a few bytes."""

    seed: int
    fair: bool = False
    topology: bool = False
    running: int = 6
    unit: int = 1
    jitter: int = 0
    gang: str = ""
    """With topology, `slices` or `group`."""
    rules: bool = False
    """Whether the preemptor's queue has a PreemptionConfig. Some queues then lie in other trees."""

    def objects(self):
        found = _Maker(self).objects()
        return with_rules(found, random.Random(self.seed + 2)) if self.rules else found

    def cluster(self):
        return b.cluster(self.objects())

    def scaled(self, unit):
        return replace(self, unit=unit)


def worlds(**kind):
    return st.integers(0, 2**32).map(lambda seed: World(seed, **kind))


def random_rule(dice):
    def sometimes(chance, **fields):
        return fields if dice.random() < chance else {}

    def team():
        wanted = {"key": "team", "operator": dice.choice(["In", "NotIn"]), "values": ["x"]}
        return dice.choice([{"matchExpressions": [wanted]}, {"matchLabels": {"team": "y"}}])

    def selector():
        tier = {"key": "tier"} | sometimes(0.7, comparison=dice.choice(COMPARISONS))
        tier |= sometimes(0.5, fallbackValue=dice.randint(0, 2)) | sometimes(0.2, minValue=1)
        priority = {"mode": dice.choice(["Base", "Boosted"]), "comparison": dice.choice(COMPARISONS)}
        return {
            "scope": dice.choice([*SCOPES, "WithinCohortTree", "AnyClusterQueue", "AnyClusterQueue"]),
            **sometimes(0.15, clusterQueueSelector=team()),
            **sometimes(0.3, labelSelector=team()),
            **sometimes(0.3, numericLabels=[tier | sometimes(0.2, maxValue=1)]),
            **sometimes(0.3, priority=priority),
        }

    selectors = [selector() for _ in range(dice.choice([1, 1, 2]))]
    trigger = dice.choice([*TRIGGERS, "Always"])
    return b.rule(*selectors, trigger=trigger, **sometimes(0.15, preemptorSelector=team()))


def with_rules(objects, dice):
    for each in objects:
        if each["kind"] in ("Workload", "ClusterQueue"):
            labels = {"team": dice.choice("xy"), "tier": dice.choice(["0", "1", "2", "high"])}
            b.labelled(each, **dict(dice.sample(sorted(labels.items()), dice.choice([1, 2, 2]))))
        if each["kind"] == "ClusterQueue" and dice.random() < 0.2:
            each["spec"]["cohortName"] = dice.choice(["", "apart"])
        if each["kind"] == "Workload" and dice.random() < 0.2:
            b.annotated(each, "priority-boost", str(dice.randint(-2, 2)))
    ours = next(each for each in objects if each["kind"] == "ClusterQueue")
    return [*objects, b.ruled([ours], *(random_rule(dice) for _ in range(dice.randint(1, 3))))[-1]]


class _Maker:
    def __init__(self, world):
        self.world, self.dice = world, random.Random(world.seed)
        self.bytes = random.Random(world.seed + 1)
        self.flavors = ["a"] if world.topology and self.dice.random() < 0.7 else ["a", "b"]
        self.resources = self.dice.choice([[GPU], [GPU, "memory"], [GPU, "memory"]])
        self.queues = [f"q{index}" for index in range(self.dice.randint(2, 4))]
        self.hosts = {f"n{index}": self.dice.choice(["r1", "r2"]) for index in range(self.dice.randint(2, 4))}
        if world.gang:
            self.hosts = {f"n{index}": self.dice.choice(["r1", "r2", "r3"]) for index in range(4)}
        self.used = {}

    def objects(self):
        dice = self.dice
        workloads = [self.workload(index) for index in range(self.world.running)]
        cohorts = dice.choice(
            [["root"], ["root", "left"], ["root", "left", "right"], ["root", "left", "low"]]
        )
        found = [b.flavor(name) for name in self.flavors[self.world.topology :]]
        for name in cohorts:
            parent = {"root": None, "low": "left"}.get(name, "root")
            quota = self.quota(limits=bool(parent), most=2) if dice.random() < 0.3 else None
            found.append(b.cohort(name, parent, quota, **self.weight()))
        for name in self.queues:
            found += self.queue(name, dice.choice(cohorts))
        if self.world.fair:
            found.append(b.fair_sharing(*dice.sample(STRATEGIES, dice.randint(1, 2))))
        if self.world.topology:
            found += [*b.topology((BLOCK, RACK, HOST)[not self.world.gang :]), *map(self.node, self.hosts)]
        return [*found, *workloads, self.preemptor()]

    def amount(self, resource, number):
        if resource != "memory" or number is None:
            return number
        return number * self.world.unit + (self.bytes.randint(0, self.world.jitter) if number else 0)

    def weight(self):
        return {"fairSharing": {"weight": self.dice.choice(["1", "1", "2", "500m", "0"])}}

    def quota(self, limits, most):
        def limit():
            return self.dice.randint(0, 4) if limits and self.dice.random() < 0.2 else None

        return {
            flavor: {
                name: tuple(self.amount(name, n) for n in (self.dice.randint(0, most), limit(), limit()))
                for name in self.resources
            }
            for flavor in self.flavors
        }

    def queue(self, name, cohort):
        dice = self.dice
        most = (14 if self.world.gang else 9) if name == "q0" else 4
        return b.queue(
            name,
            self.quota(limits=True, most=most * (2 if self.world.topology else 1)),
            cohort,
            within=dice.choice(["LowerPriority"] * 3 + ["LowerOrNewerEqualPriority", "Never"]),
            reclaim=dice.choice(["Any"] * 4 + ["LowerPriority", "Never"]),
            borrow=dice.choice([None, None, {}, {"maxPriorityThreshold": 1}]),
            flavorFungibility={"whenCanPreempt": dice.choice(["TryNextFlavor", "MayStopSearch"])},
            **self.weight(),
        )

    def requests(self, most):
        return {name: self.amount(name, self.dice.randint(1, most)) for name in self.resources}

    def workload(self, index):
        dice = self.dice
        on = dice.choice([*self.flavors, "a"])
        placed = self.world.topology and on == "a"
        hosts = dice.choices(list(self.hosts), k=dice.randint(1, 2)) if placed else None
        requests = self.requests(2 if placed else 5)
        for host in hosts or ():
            self.used[host] = self.used.get(host, 0) + requests[GPU]
        key = f"{dice.choice(self.queues)}/w{index}"
        return b.running(
            key, requests, dice.randint(0, 3), on, dice.randint(1, 600), dice.random() < 0.12, hosts
        )

    def node(self, name):
        gpus = max(0, self.used.get(name, 2) + self.dice.choice([-1, 0, 0, 0, 1, 1]))
        memory = {"memory": str(self.amount("memory", self.dice.randint(3, 10)))}
        taints = [{"key": "spare", "effect": "NoSchedule"}] if self.dice.random() < 0.1 else []
        block = "b2" if self.hosts[name] == "r3" else "b1"
        return b.node(name, gpus, self.hosts[name], allocatable=memory, block=block, taints=taints)

    def slices(self):
        dice = self.dice
        layers = dice.choice(
            [
                [(HOST, 2)],
                [(RACK, 2)],
                [(RACK, 2)],
                [(RACK, 3)],
                [(RACK, 4), (HOST, 2)],
                [(BLOCK, 4), (RACK, 2)],
            ]
        )
        wish = dice.choice([{}, {"required": BLOCK}, {"preferred": BLOCK}, {"required": layers[0][0]}])
        count = dice.choice([layers[0][1], 4, 4, 5])
        fewer = {"minCount": 2} if dice.random() < 0.15 else {}
        sets = [
            b.pod_set(self.requests(1), count, "set0", topologyRequest=b.sliced(*layers, **wish), **fewer)
        ]
        if dice.random() < 0.25:
            sets.append(b.pod_set(self.requests(1), 1, "set1", topologyRequest={"required": HOST}))
        return sets

    def group(self):
        dice = self.dice
        wish = {dice.choice(["required", "required", "preferred"]): dice.choice([BLOCK, RACK, RACK, HOST])}
        sets = []
        for name, count in dice.sample([("leader", 1), ("workers", dice.randint(1, 3))], 2):
            spec = {"nodeSelector": {RACK: "r1"}} if dice.random() < 0.12 else None
            request = wish | {"podSetGroupName": "g"}
            sets.append(b.pod_set(self.requests(2), count, name, spec, topologyRequest=request))
        return sets

    def preemptor(self):
        dice, sets = self.dice, getattr(self, self.world.gang)() if self.world.gang else []
        for index in range(0 if sets else dice.choice([1, 1, 2])):
            extra = {}
            if self.world.topology:
                wishes = [
                    {"required": RACK},
                    {"required": HOST},
                    {"preferred": RACK},
                    {"unconstrained": True},
                ]
                extra["topologyRequest"] = dice.choice(wishes)
            count = dice.randint(1, 3 if index == 0 else 1)
            if count > 1 and dice.random() < 0.25:
                extra["minCount"] = 1
            sets.append(b.pod_set(self.requests(2), count, f"set{index}", **extra))
        return b.pending(PREEMPTOR, priority=dice.choice([2, 3, 4, 4]), pod_sets=sets, minutes=300)
