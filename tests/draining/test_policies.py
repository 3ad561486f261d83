"""A drain keeps the hard protections of the cluster's policies, and its soft ones as far as it can."""

import reprieve
from tests import builders as b
from tests.draining.test_plans import fates, placed

YOUNG, ALL = {"minRuntime": "2h"}, {"doNotEvict": {}}
SOFT = {"soft": True}
JOBS = [
    b.running("q/young", 8, hosts=["n1"], minutes=5),
    *(b.running(f"q/old-{n}", 4, hosts=[f"n{2 + n // 2}"], minutes=300) for n in range(4)),
]


def test_a_hard_protection_steers_the_choice_or_blocks_it():
    cluster = placed(JOBS, b.policy("rules", YOUNG))
    assert reprieve.drain(placed(JOBS), count=1).nodes == ["n1"]
    assert reprieve.drain(cluster, count=2).nodes == ["n2", "n3"]
    assert reprieve.drain(cluster, count=3).outcome == "blocked"
    [violation] = reprieve.drain(cluster, nodes="n1").violations
    assert "PreemptionPolicy rules" in violation.message


def test_a_soft_protection_gives_way_only_where_it_must():
    cluster = placed(JOBS, b.policy("rules", YOUNG | SOFT))
    assert "protection-gave-way" not in b.codes(reprieve.drain(cluster, count=2))
    for goal in ({"count": 3}, {"nodes": "n1"}, {"queue": "q", "quota": {b.GPU: 4}}):
        plan = reprieve.drain(cluster, **goal)
        assert (plan.outcome, plan.violations) == ("planned", []) and "protection-gave-way" in b.codes(plan)


def test_the_last_soft_protection_gives_way_first():
    plan = reprieve.drain(placed(JOBS, b.policy("rules", YOUNG | SOFT, ALL | SOFT)), count=1)
    assert "q/young" not in b.names(plan) and len(plan.victims) == 2


def test_a_victim_does_not_start_again_by_evicting_a_protected_job():
    jobs = [
        b.running("q/high", 8, 9, hosts=["n1"], minutes=300),
        b.running("q/mid", 8, 5, hosts=["n2"], minutes=300),
        b.running("q/low", 8, 0, hosts=["n3"], minutes=5),
    ]
    rules = b.policy("rules", YOUNG)
    assert fates(reprieve.drain(placed(jobs, rules), nodes="n1")) == {
        "q/high": ("preempts", ["n2"], ["q/mid"])
    }
    assert fates(reprieve.drain(placed(jobs, rules), nodes=["n1", "n2"]))["q/high"] == ("waits", [], [])
