"""The best plan by trying everything. Quota is judged by the checker, placement by code of its own."""

from collections import Counter
from datetime import datetime
from itertools import combinations, combinations_with_replacement, product

import reprieve
from tests.builders import GPU, HOST, NOW, names

PRESETS = {
    "fewest": ("victims", "priority", "lost-work"),
    "no-regret": ("victims", "priority", "lost-work"),
    "least-lost-work": ("lost-work", "victims"),
    "lowest-priority": ("priority", "victims", "lost-work"),
    "balanced": ("setback", "priority"),
    "careful": ("setback", "priority"),
}
HELD = {"no-regret": ["lost-work"], "careful": ["victims", "toll"]}
NO_PRIORITY = -1e18


def comparable(measures):
    return {name: NO_PRIORITY if value is None else value for name, value in measures.items()}


def requests(pod_set):
    stated = pod_set["template"]["spec"]["containers"][0]["resources"]["requests"]
    return {name: int(value) for name, value in stated.items()}


class BruteForce:
    def __init__(self, objects, name):
        self.cluster, self.name = reprieve.from_objects(objects, now=NOW), name
        workloads = {
            f"{each['metadata']['namespace']}/{each['metadata']['name']}": each
            for each in objects
            if each["kind"] == "Workload"
        }
        self.pod_sets = workloads.pop(name)["spec"]["podSets"]
        self.running = workloads
        self.nodes = {each["metadata"]["name"]: each for each in objects if each["kind"] == "Node"}
        self.flavors = [each["metadata"]["name"] for each in objects if each["kind"] == "ResourceFlavor"]
        self._plans = {}

    def counts(self):
        """Largest first. Only the first pod set may shrink."""
        full, first = {each["name"]: each["count"] for each in self.pod_sets}, self.pod_sets[0]
        smallest = first.get("minCount", first["count"])
        return [full | {first["name"]: count} for count in range(first["count"], smallest - 1, -1)]

    def plans(self, counts):
        """Return the flavors and the measures of every legal plan."""
        key = tuple(counts.items())
        if key not in self._plans:
            self._plans[key] = [
                (flavors, self.measures(victims))
                for flavors in self.flavor_choices()
                for victims in self.legal_sets(flavors, counts)
                if self.allows(victims)
            ]
        return self._plans[key]

    def allows(self, victims):
        """A subclass adds protections here."""
        return True

    def flavor_choices(self):
        for picked in product(self.flavors, repeat=len(self.pod_sets)):
            both = zip(self.pod_sets, picked, strict=True)
            yield {each["name"]: dict.fromkeys(requests(each), flavor) for each, flavor in both}

    def legal_sets(self, flavors, counts):
        # K1 judges each victim alone, so those that it rejects need not be combined.
        alone = [name for name in self.running if not self.broken([name], flavors, counts, {}) & {"K0", "K1"}]
        for size in range(len(alone) + 1):
            for victims in combinations(alone, size):
                placement = self.placement(victims, counts) if self.nodes else {}
                broken = self.broken(victims, flavors, counts, placement or {})
                assert "K0" in broken or ("K6" in broken) == (placement is None)
                if not broken:
                    yield victims

    def broken(self, victims, flavors, counts, placement):
        proposal = reprieve.Proposal(
            victims=list(victims), flavors=flavors, counts=counts, placement=placement
        )
        return {each.rule for each in reprieve.check(self.cluster, self.name, proposal).violations}

    def placement(self, victims, counts):
        free = {
            name: Counter({k: int(v) for k, v in each["status"]["allocatable"].items()})
            for name, each in self.nodes.items()
        }
        for name, workload in self.running.items():
            where = workload["status"]["admission"]["podSetAssignments"][0].get("topologyAssignment")
            for domain in where["domains"] if where and name not in victims else ():
                for resource, amount in requests(workload["spec"]["podSets"][0]).items():
                    free[domain["values"][0]][resource] -= amount * domain["count"]
        for spread in product(*(self.spreads(each, counts[each["name"]]) for each in self.pod_sets)):
            wanted = Counter()
            for pod_set, hosts in zip(self.pod_sets, spread, strict=True):
                for host, (resource, amount) in product(hosts, requests(pod_set).items()):
                    wanted[host, resource] += amount
            fits = all(amount <= free[host][resource] for (host, resource), amount in wanted.items())
            if fits and self.keeps_groups(spread):
                return {
                    pod_set["name"]: {
                        "levels": [HOST],
                        "domains": [{"values": [host], "count": n} for host, n in Counter(hosts).items()],
                    }
                    for pod_set, hosts in zip(self.pod_sets, spread, strict=True)
                }
        return None

    def keeps_groups(self, spread):
        domains = set()
        for pod_set, hosts in zip(self.pod_sets, spread, strict=True):
            wish = pod_set["topologyRequest"]
            if "podSetGroupName" in wish and "required" in wish:
                domains.update(self.domains(hosts, wish["required"]))
        return len(domains) <= 1

    def domains(self, hosts, level):
        return Counter(self.nodes[host]["metadata"]["labels"][level] for host in hosts)

    def spreads(self, pod_set, count):
        wish, selector = pod_set["topologyRequest"], pod_set["template"]["spec"].get("nodeSelector", {})
        layers = [
            (each["topology"], each["size"])
            for each in wish.get("podsetSliceRequiredTopologyConstraints", ())
        ]
        if "podSetSliceSize" in wish:
            layers = [(wish["podSetSliceRequiredTopology"], wish["podSetSliceSize"])]
        usable = [
            name
            for name, each in self.nodes.items()
            if not each["spec"]["taints"] and selector.items() <= each["metadata"]["labels"].items()
        ]
        return [
            hosts
            for hosts in combinations_with_replacement(
                usable, count - (count % layers[0][1] if layers else 0)
            )
            if "required" not in wish or len(self.domains(hosts, wish["required"])) <= 1
            if not any(pods % size for level, size in layers for pods in self.domains(hosts, level).values())
        ]

    def measures(self, victims):
        new = [name for name in victims if len(self.running[name]["status"]["conditions"]) == 1]
        sizes, lost, setback = [], [], 0
        for name in new:
            pod_set, status = self.running[name]["spec"]["podSets"][0], self.running[name]["status"]
            pod = requests(pod_set)
            sizes.append(pod_set["count"] * (pod[GPU] + pod.get("memory", 0) / 2**38))
            ran = NOW - datetime.fromisoformat(status["conditions"][0]["lastTransitionTime"])
            lost.append(sizes[-1] * ran.total_seconds() / 3600)
            setback += 4 + sizes[-1] ** 0.5 * (ran.total_seconds() / 3600) ** 3
        return {
            "victims": len(new),
            "priority": max((self.running[name]["spec"]["priority"] for name in new), default=NO_PRIORITY),
            "own-queue": sum(name.split("/")[0] == self.name.split("/")[0] for name in new),
            "size": sum(sizes),
            "lost-work": sum(lost),
            "setback": setback,
            "toll": sum(lost) + len(new),
        }

    def baseline(self):
        greedy = reprieve.solve(self.cluster, self.name, policy="greedy")
        return (
            greedy
            if greedy.outcome != "blocked" and not greedy.violations and self.allows(names(greedy))
            else None
        )

    def limits(self, preset, guard):
        held = ["priority", "own-queue"] * guard + HELD.get(preset, [])
        baseline = self.baseline()
        return {name: self.measures(names(baseline))[name] for name in held} if baseline else {}

    def best(self, preset, guard):
        """Return the objective, the counts and the best values, which are None if nothing is legal."""
        objective = PRESETS.get(preset) or tuple(preset.split(","))
        limits, ladder = self.limits(preset, guard), self.counts()
        if baseline := self.baseline():
            ladder = [baseline.counts]
        elif guard:
            objective = tuple(dict.fromkeys(("priority", *objective)))
        for counts in ladder:
            allowed = [
                measures
                for _, measures in self.plans(counts)
                if all(measures[name] <= limit + 1e-7 for name, limit in limits.items())
            ]
            if allowed:
                best = min(allowed, key=lambda each: [round(each[name], 6) for name in objective])
                return objective, counts, [best[name] for name in objective]
        return objective, {}, None
