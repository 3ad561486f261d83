"""Twins share work, but each gets the answer that it would get alone, and fixes that start it."""

import copy
import random
from datetime import datetime, timedelta

import pytest

import reprieve
from reprieve.diagnosis import overview
from tests import builders as b
from tests.kueue.diagnosis.checks import answer, fix_by, starts
from tests.shared import cluster_of, kueue_cases

SAMPLE = 6
"""How many blocked cases of each file are taken, each time the same."""


def explained(cluster, name):
    return reprieve.explain(cluster, name, time_limit=120)


def hold_shared_to_fresh(new_cluster, names, orders):
    """Return the fresh explanations."""
    fresh = {name: explained(new_cluster(), name) for name in names}
    for order in orders:
        cluster = new_cluster()
        for name in order:
            shared = explained(cluster, name)
            assert shared.model_dump() == fresh[name].model_dump(), order
    for name, why in fresh.items():
        for fix in why.fixes:
            changed = cluster.update(fix.objects)
            assert starts(changed, name) and fix.plan.workload == name
            assert answer(changed, name).victims == fix.victims
    return fresh


def with_twins(case):
    """Add a twin that is older than every other Workload, and one that is newer."""
    now, namespace, _, name = datetime.fromisoformat(case["now"]), *case["workload"].partition("/")
    workloads = (each for each in case["objects"] if each["kind"] == "Workload")
    [ours] = (
        e for e in workloads if (e["metadata"]["namespace"], e["metadata"]["name"]) == (namespace, name)
    )
    twins = []
    for label, created in (("older", now - timedelta(days=400)), ("newer", now)):
        twins.append(copy.deepcopy(ours))
        twins[-1]["metadata"] |= {"name": label, "uid": label, "creationTimestamp": created.isoformat()}
    names = [f"{namespace}/older", case["workload"], f"{namespace}/newer"]
    return case | {"objects": [*case["objects"], *twins]}, names


@pytest.mark.parametrize("file", ["classical", "fair", "topology"])
def test_recorded_cases_with_twins_get_the_same_answers_in_any_order(file):
    blocked = [each for each in kueue_cases(file) if each["kueue"]["outcome"] == "blocked"]
    for case, names in map(with_twins, random.Random(0).sample(blocked, SAMPLE)):
        orders = [names, names[::-1], [*names[1:], names[0]]]
        fresh = hold_shared_to_fresh(lambda case=case: cluster_of(case), names, orders)
        assert fresh[case["workload"]].fixes, case["name"]


def around_a_running_job(older, newer):
    """A job of priority 100 fills the queue. Twins of priority 0 were queued before it, and after it."""
    running = b.running("q/running", 4, 100)
    running["metadata"]["creationTimestamp"] = b.ago(100)
    minutes = [*range(200, 200 - older, -1), *range(90, 90 - newer, -1)]
    twins = [b.pending(f"q/twin-{n}", 4, 0, minutes=each) for n, each in enumerate(minutes)]
    objects = [b.flavor(), *b.queue("q", 4, within="LowerOrNewerEqualPriority"), running, *twins]
    return lambda: b.cluster(objects)


def test_a_newer_twin_is_not_offered_the_priority_that_is_enough_only_for_the_older():
    """At equal priority only the older twin may evict. The newer was once told to go no higher either."""
    names = ["q/twin-0", "q/twin-1"]
    fresh = hold_shared_to_fresh(around_a_running_job(1, 1), names, [names, names[::-1]])
    assert [fix_by(fresh[name], "priority").objects[0]["spec"]["priority"] for name in names] == [100, 101]


def test_in_a_crowd_each_fix_starts_the_very_twin_in_its_turn():
    """With over 50 pending, the search is for the last twin in a stretch of the line."""
    names, new_cluster = [f"q/twin-{n}" for n in (0, 1, 4, 5, 15, 20)], around_a_running_job(5, 50)
    for name, why in hold_shared_to_fresh(new_cluster, names, [names, names[::-1]]).items():
        assert why.fixes
        for fix in why.fixes:
            [row] = overview(new_cluster().update(fix.objects), [name])
            assert row.status in ("fits", "preempts"), (name, fix.changes)


def test_a_warning_names_the_twin_that_it_is_given_to():
    twins = [b.pending(f"q/{name}", 4, minutes=minutes) for name, minutes in (("a", 9), ("b", 8))]
    for each in twins:
        each["metadata"]["annotations"] = {"kueue.x-k8s.io/priority-boost": "5"}
    cluster = b.cluster(b.flavor(), *b.queue("q", 8), *twins)
    for name in ("q/a", "q/b"):
        [warning] = (each for each in explained(cluster, name).warnings if each.code == "gates-unknown")
        assert warning.message.startswith(name)
