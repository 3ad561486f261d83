"""Soft protections give way one at a time, the last first, and only as far as a plan needs."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import reprieve
from tests import builders as b
from tests.brute_force import BruteForce, comparable
from tests.contract.scenes import NEW, labelled
from tests.contract.test_protections import alike_pods
from tests.strategies import PREEMPTOR, worlds
from tests.yunikorn import builders as y

SERVING, YOUNG = "soft:do-not-evict=tier=serving", "soft:min-runtime=1h"


def cluster(gpus, *more):
    jobs = [labelled(b.running(f"ours/serving-{n}", 2, minutes=90), tier="serving") for n in range(2)]
    jobs += [b.running("ours/young", 2, minutes=5), b.running("ours/old-0", 1), b.running("ours/old-1", 1)]
    return b.cluster(b.flavor(), b.queue("ours", 8), jobs, b.pending(NEW, gpus), more)


def gave_way(result):
    return [
        each.message.split(": ")[1].split()[0]
        for each in result.warnings
        if each.code == "protection-gave-way"
    ]


@pytest.mark.parametrize(
    ("gpus", "protections", "serving", "young"),
    [
        (2, [SERVING, YOUNG], 0, 0),
        (4, [SERVING, YOUNG], 0, 1),
        (4, [YOUNG, SERVING], 1, 0),
        (6, [YOUNG, SERVING], 2, 0),
        (6, [SERVING, YOUNG], 2, 0),
        (6, [SERVING], 1, 1),
        (8, [SERVING, YOUNG], 2, 1),
    ],
)
def test_the_last_gives_way_first_and_by_as_few_victims_as_it_can(gpus, protections, serving, young):
    plan = reprieve.solve(cluster(gpus), NEW, protections=protections)
    taken = Counter(name[5:10] for name in b.names(plan))
    assert (taken["servi"], taken["young"], plan.proof) == (serving, young, "optimal")
    assert set(gave_way(plan)) == {
        e for e, n in ((SERVING, serving), (YOUNG, young)) if n and e in protections
    }
    verdict = reprieve.check(cluster(gpus), NEW, plan, protections=protections)
    assert (verdict.legal, gave_way(verdict)) == (True, gave_way(plan))


def test_only_the_hard_ones_are_blamed_when_there_is_no_plan():
    plan = reprieve.solve(cluster(8), NEW, protections=[SERVING, "min-runtime=1h"])
    assert (plan.outcome, plan.warnings[-1].message) == (
        "blocked",
        "No plan keeps to the protection min-runtime=1h.",
    )


def test_a_plug_in_gets_the_protections_as_they_have_given_way():
    plan = reprieve.solve(
        cluster(4), NEW, policy="largest-first", protections=[SERVING, reprieve.soft(YOUNG[5:])]
    )
    assert (plan.produced_by, gave_way(plan)) == ("largest-first", [YOUNG])


def test_in_a_batch_they_give_way_where_fewer_would_be_admitted():
    batch = reprieve.solve_batch(
        cluster(2, b.pending("ours/next", 2)), [NEW, "ours/next"], protections=[SERVING, YOUNG]
    )
    assert (len(batch.admitted), gave_way(batch)) == (2, [YOUNG])


def test_in_a_quota_change_they_give_way_where_more_excess_would_be_left():
    lowered = y.queue("root.p", max=3, properties={"quota.preemption.delay": "1s"})
    pods = y.cluster([lowered, y.queue("root.p.x")], [y.node("n1", 9)], alike_pods())
    plan = reprieve.enforce_quota(pods, "root.p", protections="soft:min-runtime=450s")
    assert (sorted(b.names(plan)), gave_way(plan)) == (["p100", "p500"], ["soft:min-runtime=450s"])


KINDS = st.sampled_from(
    [
        {"doNotEvict": {"matchLabels": {"odd": "yes"}}},
        {"doNotEvict": {}},
        {"minRuntime": "100m"},
        {"minRuntime": "250m"},
        {"maxEvictions": 2},
        {"queueBudget": 1},
    ]
)
RULES = st.builds(
    lambda kind, soft, within: kind | {"soft": soft, "withinNominal": within},
    KINDS,
    st.sampled_from([True, True, True, False]),
    st.sampled_from([False, False, True]),
)


class Ruled(BruteForce):
    """Reads the rules from the manifests, with none of the product's code."""

    allowances = ()

    def __init__(self, objects, queues):
        super().__init__(objects, PREEMPTOR)
        self.queues, self.within = queues, set()
        for queue in (each for each in objects if each["kind"] == "ClusterQueue"):
            flavors = (one for group in queue["spec"]["resourceGroups"] for one in group["flavors"])
            left = Counter(
                {(e["name"], r["name"]): int(r["nominalQuota"]) for e in flavors for r in e["resources"]}
            )
            own = [name for name in self.running if self.queue_of(name) == queue["metadata"]["name"]]
            for name in sorted(filter(self.is_new, own), key=self.rank, reverse=True):
                if not (used := self.usage(name)) - left:
                    left, self.within = left - used, self.within | {name}

    def queue_of(self, name):
        return self.running[name]["status"]["admission"]["clusterQueue"]

    def started(self, name):
        return self.running[name]["status"]["conditions"][0]["lastTransitionTime"]

    def is_new(self, name):
        return self.measures([name])["victims"]

    def rank(self, name):
        age = b.NOW - b.datetime.fromisoformat(self.started(name))
        return self.running[name]["spec"]["priority"], age, self.running[name]["metadata"]["uid"]

    def usage(self, name):
        used = Counter()
        for each in self.running[name]["status"]["admission"]["podSetAssignments"]:
            used.update({(each["flavors"][key], key): int(n) for key, n in each["resourceUsage"].items()})
        return used

    def breach(self, rule, victims):
        """Return by how many victims a rule is broken."""
        new = [name for name in filter(self.is_new, victims) if self.queue_of(name) in self.queues]
        new = [name for name in new if name in self.within or not rule["withinNominal"]]
        if "queueBudget" in rule:
            return max([1, *Counter(map(self.queue_of, new)).values()]) - 1
        if "minRuntime" in rule:
            return sum(self.started(name) > b.ago(int(rule["minRuntime"][:-1])) for name in new)
        if "maxEvictions" in rule:
            return sum(name.endswith("w2") for name in new)
        return sum(not rule["doNotEvict"] or int(name[-1]) % 2 for name in new)

    def allows(self, victims):
        return all(self.breach(rule, victims) <= most for rule, most in self.allowances)

    def under(self, allowances, guard=False):
        self.allowances, self._plans = allowances, {}
        return self.best("fewest", guard)


@given(
    world=st.one_of(worlds(running=6), worlds(running=6, fair=True), worlds(topology=True)),
    rules=st.lists(RULES, min_size=1, max_size=3),
    spared=st.integers(0, 5),
    guard=st.booleans(),
)
def test_plans_under_hard_and_soft_protections_match_brute_force(world, rules, spared, guard):
    objects = world.objects()
    for each in (each for each in objects if each["kind"] == "Workload" and "status" in each):
        if int(each["metadata"]["name"][-1]) % 2:
            labelled(each, odd="yes")
        if each["metadata"]["name"] == "w2":
            each["status"]["schedulingStats"] = {"evictions": [{"reason": "Preempted", "count": 2}]}
    names = [each["metadata"]["name"] for each in objects if each["kind"] == "ClusterQueue"]
    queues = [name for number, name in enumerate(names) if number != spared] or names
    brute = Ruled(objects, queues)
    kept, yielding = [(rule, 0) for rule in rules if not rule["soft"]], []
    if brute.under(kept)[2] is not None:
        for rule in (each for each in rules if each["soft"]):
            (yielding if brute.under([*kept, (rule, 0)])[2] is None else kept).append((rule, 0))
        for rule, _ in yielding:
            kept.append(
                next((rule, n) for n in range(1, 20) if brute.under([*kept, (rule, n)])[2] is not None)
            )
    objective, counts, best = brute.under(kept, guard)
    governed = brute.cluster.update([b.policy("rules", *rules, clusterQueues=queues)])
    plan = reprieve.solve(governed, PREEMPTOR, guard=guard, flavors="any")
    assert (plan.proof, plan.counts, plan.outcome == "blocked") == ("optimal", counts, best is None)
    if best is not None:
        assert brute.allows(b.names(plan))
        assert [comparable(plan.measures)[name] for name in objective] == pytest.approx(best, abs=1e-5)
        assert bool(gave_way(plan)) == bool(yielding)
