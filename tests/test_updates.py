"""A controller updates one cluster for days."""

import gc
import json
import tracemalloc
import weakref

import reprieve
from reprieve.cluster import state_of
from reprieve.reading.decoding import as_json
from tests.reading.test_reading import ITEMS

RUNNING = next(each for each in json.loads(as_json(ITEMS)) if each.get("status", {}).get("admission"))


def another(number):
    """Return a running Workload with a name and a pod template that no earlier one had."""
    workload = json.loads(json.dumps(RUNNING))
    workload["metadata"] |= {"name": f"job-{number}", "uid": str(number)}
    workload["spec"]["podSets"][0]["template"]["metadata"] = {"labels": {"job": str(number)}}
    return workload


def churned(cluster, numbers):
    for number in numbers:
        cluster = cluster.update([another(number)], remove=[another(number - 1)])
        if number % 100 == 0:
            reprieve.solve(cluster, "speech/finetune", policy="greedy")
    return cluster


def test_an_update_keeps_no_earlier_state():
    cluster = churned(reprieve.from_objects(ITEMS), [0])
    state = state_of(cluster)
    earlier = [weakref.ref(each) for each in (state, state.snapshot, state.store)]
    del state
    cluster = churned(cluster, [1])
    gc.collect()
    assert [each() for each in earlier] == [None] * 3 and cluster.pending()


def test_memory_stays_level_as_workloads_come_and_go(monkeypatch):
    monkeypatch.setattr("reprieve_models.record._MOST_SHARED", 10)
    cluster = churned(reprieve.from_objects(ITEMS), range(101))
    tracemalloc.start()
    try:
        sizes = []
        for start in (101, 601):
            cluster = churned(cluster, range(start, start + 500))
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 500 * 40
