"""The fixes that lie beside a queue, their order, and fixes for a place in line."""

import pytest

import reprieve
from tests import builders as b
from tests.kueue.diagnosis.checks import fix_by, kinds, why
from tests.kueue.jobs import manifests as j

NEW = "q/new"


@pytest.mark.parametrize(
    "queues",
    [
        [b.queue("q", 1, None), b.queue("r", 8)],
        [b.queue("q", 1), b.queue("r", 8, None)],
        [b.queue("q", 1, "team"), b.cohort("team", "reserch"), b.queue("r", 8, "research")],
    ],
)
def test_an_idle_cohort_beside_it(queues):
    fix = why(b.flavor(), *queues, b.pending(NEW, 4)).fixes[0]
    assert (fix.changes[0].code, "8 GPUs in flavor a idle" in fix.changes[0].message) == ("cohort", True)


@pytest.mark.parametrize(("ours", "theirs"), [("all", "far"), ("team-a", "team-b"), ("group1", "group2")])
def test_one_field_of_a_policy_comes_before_joining_cohorts(ours, theirs):
    queues = b.queue("q", 4, ours, within="Never"), b.queue("r", 8, theirs)
    found = kinds(why(b.flavor(), *queues, b.running("q/old", 4), b.pending(NEW, 4)))
    assert found.index(["own-queue-policy"]) < found.index(["cohort"])


def test_an_idle_flavor_that_the_queue_does_not_list():
    found = why(
        b.flavor(), b.flavor("b"), b.queue("q", 1), b.queue("r", {"b": {b.GPU: 8}}), b.pending(NEW, 4)
    )
    assert (kinds(found)[0], found.fixes[0].plan.flavors) == (["add-flavor"], {"main": {b.GPU: "b"}})


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        (
            [b.flavor("h100"), b.queue("q", {"h1000": {b.GPU: 4}}), b.pending(NEW, 1)],
            "h1000 to h100 in ClusterQueue q",
        ),
        (
            [b.flavor(), b.queue("q", 4), b.pending(NEW, {"nvidia.com/gpus": 1})],
            "gpus to nvidia.com/gpu in what",
        ),
        (
            [b.flavor(), b.queue("q", {"a": {"nvidia/gpu": 4}}), b.pending(NEW, 1)],
            "nvidia/gpu to nvidia.com/gpu in ClusterQueue",
        ),
        (
            [
                b.flavor(nodeLabels={"chip": "h100"}),
                b.queue("q", 4),
                b.pending(NEW, 1, spec={"nodeSelector": {"chip": "H100"}}),
            ],
            "H100 to h100",
        ),
        (
            [
                b.topology(),
                b.node("n1"),
                b.queue("q", 4),
                b.pending(NEW, 1, topologyRequest={"required": "example.com/rak"}),
            ],
            "rak to example.com/rack",
        ),
        (
            [
                b.flavor(),
                b.queue("q", 4),
                j.priority_class("urgent", 9),
                j.job(name="new", priority="urgnet"),
            ],
            "urgnet to urgent",
        ),
    ],
)
def test_a_misspelt_name_is_the_first_fix(objects, words):
    assert words in why(*objects).fixes[0].changes[0].message


def crowd(size, **queue):
    waiting = [b.pending(f"q/job-{number:03}", 2, minutes=size - number) for number in range(size)]
    return [b.flavor(), b.queue("q", 4, **queue), b.running("q/old", 4, 500), waiting]


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO"])
def test_a_fix_reaches_its_place_in_line_and_passing_others_comes_last(strategy):
    cluster = b.cluster(*crowd(4, queueingStrategy=strategy))
    found = reprieve.explain(cluster, "q/job-002")
    assert "from 4 to 10" in found.fixes[0].changes[0].message and kinds(found)[-1] == ["priority"]
    assert (
        "passes 2 workloads" in " ".join(found.fixes[-1].notes)
        and "number 3 of the 4" in found.reasons[-1].message
    )
    for fix in found.fixes:
        assert reprieve.explain(cluster.update(fix.objects), "q/job-002").status in ("fits", "preempts")


def test_alike_workloads_share_the_work_and_get_what_they_would_get_alone():
    objects = crowd(60)
    cluster = b.cluster(*objects)
    together = {name: reprieve.explain(cluster, name) for name in cluster.pending()}
    for name in ("q/job-000", "q/job-007", "q/job-059"):
        assert together[name] == why(*objects, name=name)
        assert fix_by(together[name], "priority").objects[0]["metadata"]["name"] == name.removeprefix("q/")
        assert reprieve.explain(cluster.update(together[name].fixes[0].objects), name).status == "fits"


def test_workloads_that_differ_only_in_age_are_not_alike_where_age_decides():
    queue, old = b.queue("q", 4, within="LowerOrNewerEqualPriority"), b.running("q/old", 4, 100, minutes=5)
    cluster = b.cluster(b.flavor(), queue, old, b.pending("q/early", 4, minutes=9), b.pending("q/late", 4))
    assert [reprieve.explain(cluster, name).status for name in cluster.pending()] == ["preempts", "blocked"]
