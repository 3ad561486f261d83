"""Each value of a preemption policy means the same to every product, and to the checker's own reading."""

import re

import pytest

import reprieve
from reprieve.kueue.preemption.policies import VALUES, policy_of
from tests import builders as b
from tests.shared import ROOT

VICTIMS = {"lower": (4, 60), "equal, older": (5, 60), "equal, newer": (5, 1), "higher": (6, 60)}
"""The priority and the age in minutes of each. The preemptor has priority 5, and is 30 minutes old."""
MAY_GO = {
    "Never": set(),
    "LowerPriority": {"lower"},
    "LowerOrNewerEqualPriority": {"lower", "equal, newer"},
    "Any": set(VICTIMS),
}
SETTINGS = [
    (field, value) for field in ("withinClusterQueue", "reclaimWithinCohort") for value in VALUES[field]
]


@pytest.mark.parametrize("victim", VICTIMS)
@pytest.mark.parametrize(("field", "value"), SETTINGS)
def test_every_reading_of_a_policy_lets_the_same_victims_go(field, value, victim):
    own, (priority, minutes) = field == "withinClusterQueue", VICTIMS[victim]
    name = "ours/old" if own else "theirs/old"
    cluster = b.cluster(
        b.flavor(),
        b.queue("ours", 8, within=value if own else "Never", reclaim="Never" if own else value),
        b.queue("theirs", 0),
        b.running(name, 8, priority, minutes=minutes),
        b.pending("ours/new", 8, priority=5, minutes=30),
    )
    expected = victim in MAY_GO[value]
    for policy in ("greedy", "optimal"):
        assert (reprieve.solve(cluster, "ours/new", policy=policy).outcome == "preempt") == expected
    proposal = reprieve.Proposal(victims=[name], flavors={"main": {b.GPU: "a"}})
    assert reprieve.check(cluster, "ours/new", proposal).legal == expected
    assert bool(reprieve.explain(cluster, "ours/new").fixes) != expected


def test_wider_values_come_narrowest_first():
    assert [each.value for each in policy_of("reclaimWithinCohort", "Never").wider()] == [
        "LowerPriority",
        "Any",
    ]
    assert policy_of("withinClusterQueue", "LowerOrNewerEqualPriority").wider() == []


def test_only_one_module_and_the_checker_read_a_policys_value():
    fields = re.compile(r"\.(within_cluster_queue|reclaim_within_cohort|borrow_within_cohort)\b")
    package = ROOT / "solver/reprieve"
    readers = {
        str(each.relative_to(package)) for each in package.rglob("*.py") if fields.search(each.read_text())
    }
    assert readers == {"kueue/preemption/policies.py", "kueue/checker/case.py", "kueue/checker/rules.py"}
