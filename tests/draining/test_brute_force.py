"""Every choice of domains, and every set of victims, tried one by one."""

import random
from itertools import combinations
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reprieve
from reprieve.draining import goals
from tests import builders as b
from tests.builders import GPU

OBJECTIVES = ["victims,priority,lost-work", "lost-work,victims", "priority,victims,lost-work", "size"]


class Hall:
    """Jobs span nodes at random, so racks share victims."""

    def __init__(self, seed):
        dice = self.dice = random.Random(seed)
        self.racks = {f"n{index}": f"r{dice.randint(0, 4)}" for index in range(8)}
        self.jobs = {
            f"{dice.choice('qr')}/j{index}": {
                "hosts": dice.sample(list(self.racks), dice.choice([1, 1, 2, 3])),
                "requests": {GPU: dice.randint(1, 3), "example.com/nic": dice.randint(1, 3)},
                "priority": dice.choice([-5, 0, 10]),
                "minutes": dice.choice([15, 30, 60, 120]),
                "draining": dice.random() < 0.1,
            }
            for index in range(9)
        }
        quota = {"a": {GPU: 100, "example.com/nic": 100}}
        nodes = [
            b.node(name, 40, rack, allocatable={"example.com/nic": "40"}) for name, rack in self.racks.items()
        ]
        running = [b.running(name, **job) for name, job in self.jobs.items()]
        self.cluster = b.cluster(
            b.topology(), nodes, b.queue("q", quota), b.queue("r", quota, cohort=None), running
        )
        self.objective = dice.choice(OBJECTIVES)
        self.youngest, self.budget = dice.choice([0, 0, 20]), dice.choice([9, 9, 2])

    def drain(self, **what):
        protections = [f"min-runtime={self.youngest}m", f"queue-budget={self.budget}"]
        return reprieve.drain(
            self.cluster,
            objective=self.objective,
            protections=protections,
            restarts=False,
            time_limit=600,
            **what,
        )

    def held(self, name, resource=GPU):
        return self.jobs[name]["requests"][resource] * len(self.jobs[name]["hosts"])

    def cost(self, victims):
        """None if a protection forbids it."""
        new = [name for name in victims if not self.jobs[name]["draining"]]
        if any(self.jobs[name]["minutes"] < self.youngest for name in new) or any(
            sum(name[0] == queue for name in new) > self.budget for queue in "qr"
        ):
            return None
        measures = {
            "victims": len(new),
            "priority": max((self.jobs[name]["priority"] for name in new), default=-100),
            "lost-work": sum(self.held(name) * self.jobs[name]["minutes"] for name in new),
            "size": sum(map(self.held, new)),
        }
        return [measures[each] for each in self.objective.split(",")]

    def on(self, nodes):
        return {name for name, job in self.jobs.items() if set(job["hosts"]) & set(nodes)}

    def hold(self, plan, every):
        costs = [cost for cost in map(self.cost, every) if cost is not None]
        assert (plan.outcome, plan.proof) == (("planned", "optimal") if costs else ("blocked", "none"))
        if costs:
            assert set(b.names(plan)) in every and self.cost(b.names(plan)) == min(costs)
            assert all(plan.bounds[name] == plan.measures[name] for name in plan.objective)


@settings(max_examples=40)
@pytest.mark.parametrize("most_tried", [0, goals._MOST_TRIED], ids=["cp-sat", "enumeration"])
@given(seed=st.integers(0, 2**32), level=st.sampled_from(["rack", None]))
def test_domains(most_tried, seed, level):
    hall = Hall(seed)
    domain_of = hall.racks if level else {name: name for name in hall.racks}
    domains = sorted(set(domain_of.values()))
    count = hall.dice.randint(1, min(4, len(domains)))
    with patch.object(goals, "_MOST_TRIED", most_tried):
        plan = hall.drain(level=level, count=count)
    hall.hold(
        plan,
        [
            hall.on([name for name in domain_of if domain_of[name] in each])
            for each in combinations(domains, count)
        ],
    )
    if plan.outcome == "planned":
        assert len(plan.domains) == count and set(b.names(plan)) == hall.on(plan.nodes)
        assert plan.nodes == [name for name in domain_of if domain_of[name] in plan.domains]


@given(seed=st.integers(0, 2**32))
def test_a_lower_quota(seed):
    hall = Hall(seed)
    quota = {name: hall.dice.randint(0, 14) for name in (GPU, "example.com/nic")}
    own = {name for name, job in hall.jobs.items() if name[0] == "q" and not job["draining"]}

    def is_within(victims):
        return all(
            sum(hall.held(name, each) for name in own - victims) <= most for each, most in quota.items()
        )

    plan = hall.drain(queue="q", quota=quota)
    subsets = (set(each) for size in range(len(own) + 1) for each in combinations(own, size))
    hall.hold(plan, list(filter(is_within, subsets)))
    assert not any(is_within(set(b.names(plan)) - {name}) for name in b.names(plan))
