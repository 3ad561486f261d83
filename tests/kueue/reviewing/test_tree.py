"""The queue tree's numbers, and the settings that it points out."""

import pytest
from hypothesis import given

import reprieve
from tests import builders as b
from tests.strategies import worlds
from tests.yunikorn import builders as y


def members(node):
    yield node
    for child in node.children:
        yield from members(child)


def numbers(cluster):
    [root] = reprieve.queue_tree(cluster).roots
    lines = ((node.name, line) for node in members(root) for line in node.quotas)
    return {name: (n.quota, n.used, n.borrowed, n.lent, n.reclaimable) for name, n in lines}


def test_what_is_borrowed_is_lent_by_the_idle_in_proportion():
    queues = [b.queue("big", 6), b.queue("small", 2, reclaim="Never"), b.queue("taker", 1)]
    assert numbers(b.cluster(b.flavor(), *queues, b.running("taker/job", 5))) == {
        "all": (9, 5, 0, 0, 0),
        "big": (6, 0, 0, 3, 2),
        "small": (2, 0, 0, 1, 0),
        "taker": (1, 5, 4, 0, 0),
    }


def test_a_guarantee_is_yunikorns_quota():
    found = numbers(reprieve.from_objects(y.crowded()))
    assert found == {"root": (6, 6, 0, 0, 0), "root.a": (6, 0, 0, 6, 6), "root.b": (0, 6, 6, 0, 0)}


@given(worlds(running=4))
def test_no_queue_lends_or_reclaims_more_than_it_leaves_unused(world):
    for root in reprieve.queue_tree(world.cluster()).roots:
        for line in (line for node in members(root) for line in node.quotas):
            assert min(line.lent, line.reclaimable) >= 0
            assert max(line.lent, line.reclaimable) <= max(0, line.quota - line.used)


@pytest.mark.parametrize(
    ("objects", "code"),
    [
        (b.queue("q", {"a": {b.GPU: (4, 2)}}, reclaim="Never"), "nothing-to-borrow"),
        (b.queue("q", {"a": {b.GPU: (4, 2)}}, cohort=None, reclaim="Never"), "limit-without-cohort"),
        (b.queue("q", {"a": {b.GPU: (4, None, 2)}}, reclaim="Never"), "nobody-to-lend-to"),
        (b.queue("q", 4), "nobody-to-reclaim-from"),
        ([*b.queue("q", 4, borrow={}), *b.queue("r", 4), b.fair_sharing()], "borrow-policy-unused"),
        ([*b.queue("q", 4, reclaim="Never"), b.cohort("all", quota={"b": {b.GPU: 8}})], "quota-unreachable"),
        ([*b.queue("q", {"a": {b.GPU: (4, 2, 2)}}), *b.queue("r", 4)], None),
    ],
)
def test_settings_that_cannot_work_as_they_read(objects, code):
    [root] = reprieve.queue_tree(b.cluster(b.flavor(), objects)).roots
    assert [each.code for node in members(root) for each in node.findings] == ([code] if code else [])


@pytest.mark.parametrize(("priority", "reclaimable"), [(0, 0), (10, 3), (100, 8)])
def test_a_queue_that_evicts_only_lower_priorities_reclaims_only_those(priority, reclaimable):
    queues = b.queue("q", 8, reclaim="LowerPriority"), b.queue("r", 0)
    jobs = b.running("r/low", 3, 0), b.running("r/high", 5, 50), b.pending("q/new", 8, priority)
    assert numbers(b.cluster(b.flavor(), queues, jobs))["q"][-1] == reclaimable
