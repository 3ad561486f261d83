"""Rescues against a real API server. The slow tests, and those of Kueue's own code, need real Kueue."""

import gzip
import json
import time
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from threading import Event, Thread

import pytest

import reprieve
from reprieve.kueue.api.marks import RESCUED
from tests import builders as b
from tests.control_plane import path_of
from tests.controller.promises import hosts_of
from tests.controller.scenes import by, real_only
from tests.controller.stand_in import condition, key_of
from tests.kueue.rescuing import scenes
from tests.programs import metric
from tests.shared import shared


def reclaimed_rack(site, drain, **queue):
    """Return the job to rescue, the evictions that it takes, and a queue for small jobs."""
    site.open_with_jobs(scenes.borrowed(**queue), drain)
    return scenes.gang(), ["b/new-n1", "b/new-n2", "b/old-n1", "b/old-n2"], "b"


def moved_jobs(site, drain, **queue):
    """Small jobs go to a node of their own, since any other room is needed."""
    site.open_with_jobs(
        [*scenes.scattered(**queue), scenes.node("n5", 3, "r3"), *b.queue("c", 3, cohort=None)], drain
    )
    return scenes.gang(), ["b/on-n1", "b/on-n2"], "c"


def other_flavors(site, drain, when_can_preempt="TryNextFlavor"):
    """Real Kueue starts the first job on a second scan. For the stand-in that is a rescue with no victims.

    The second job's scan goes through every flavor, so Kueue has none to resume.
    """
    queues, low, high = scenes.h100(when_can_preempt)
    site.open(queues)
    site.create(low, drain)
    controller = site.control("--rescue=evict")
    site.starts("asr/low")
    controller.stop()
    return high, ["asr/low"], "asr"


SCENES = {reclaimed_rack: 10, moved_jobs: 6, other_flavors: 4}
"""Each with the number of its writes."""


@contextmanager
def small_jobs(site, queue, seconds=0.4):
    site.submit(f"{queue}/small-0", 1, 0)
    stop = Event()

    def submit():
        for number in count(1):
            if stop.wait(seconds) or number > 40:
                return
            site.submit(f"{queue}/small-{number}", 1, 0)

    (thread := Thread(target=submit)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def settle(site):
    """Wait until nobody drains or is held. Return how often each job has been evicted."""

    def is_busy(workload):
        status = workload.get("status", {})
        drains = "admission" in status and condition(workload, "Evicted").get("status") == "True"
        return (
            drains or status.get("requeueState") or condition(workload, "Requeued").get("status") == "False"
        )

    site.until(lambda: not any(map(is_busy, site.listed())))
    stats = {key: each.get("status", {}).get("schedulingStats", {}) for key, each in site.workloads().items()}
    return {key: sum(one["count"] for one in each["evictions"]) for key, each in stats.items() if each}


def assert_within_nodes(site):
    workloads, used = site.workloads(), Counter()
    for each in map(workloads.get, site.running(workloads)):
        resources = each["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]
        used.update({host: pods * int(resources["limits"][b.GPU]) for host, pods in hosts_of(each).items()})
    assert max(used.values(), default=0) <= 8, used


@pytest.mark.parametrize("drain", [2, pytest.param(0, marks=real_only)])
@pytest.mark.parametrize("scene", SCENES)
def test_it_starts_with_exactly_the_planned_evictions_while_small_jobs_arrive(site, scene, drain):
    waiting, planned, queue = scene(site, drain)
    controller, name = site.control("--rescue=move"), key_of(waiting)
    with small_jobs(site, queue):
        site.create(waiting)
        site.starts(name)
        assert settle(site) == dict.fromkeys(planned, 1)
    record = controller.record("rescue")
    assert (record["preemptor"], record["victims"]) == (name, planned)
    assert site.evicted() == by("reprieve", *planned)
    site.starts(name, *record["moved"])
    assert record["moved"] == (planned if scene is moved_jobs else [])
    assert condition(site.workload(name), "QuotaReserved")["message"].endswith(RESCUED)
    assert site.until(lambda: site.events(name).get("Rescued"))
    assert metric(controller, "reprieve_control_rescues_total") == 1
    assert_within_nodes(site)


@pytest.mark.parametrize(
    ("scene", "write"),
    [
        pytest.param(scene, write, marks=() if (scene, write) == (moved_jobs, 2) else real_only)
        for scene, writes in SCENES.items()
        for write in range(1, writes + 1)
    ],
)
def test_a_successor_finishes_what_a_kill_interrupts(site, scene, write):
    waiting, planned, _ = scene(site, 1)
    first = site.control("--rescue=move", kill_after_write=write)
    site.create(waiting)
    site.until(lambda: first.process.poll() is not None)
    site.control("--rescue=move")
    site.starts(key_of(waiting), *(planned if scene is moved_jobs else ()))
    assert settle(site) == dict.fromkeys(planned, 1)
    assert_within_nodes(site)


@real_only
def test_where_a_second_scan_finds_the_victims_kueue_is_left_to_evict_them(site):
    waiting, planned, queue = other_flavors(site, 2, "MayStopSearch")
    controller = site.control("--rescue=move")
    with small_jobs(site, queue):
        site.create(waiting)
        site.starts("asr/high")
        assert settle(site) == dict.fromkeys(planned, 1)
    assert not [each for each in controller.records() if each["action"] == "rescue"]


@real_only
@pytest.mark.parametrize("write", [2, 3, 5])
def test_after_a_kill_newcomers_take_the_room_and_the_gang_still_starts(site, write):
    waiting, _, queue = reclaimed_rack(site, 0)
    first = site.control("--rescue=evict", kill_after_write=write)
    with small_jobs(site, queue, 1):
        site.create(waiting)
        site.until(lambda: first.process.poll() is not None)
        site.control("--rescue=evict")
        site.starts("a/gang")
    assert set(settle(site).values()) == {1}
    assert_within_nodes(site)


@real_only
@pytest.mark.parametrize("drain", [0, 2])
@pytest.mark.parametrize("scene", [reclaimed_rack, moved_jobs])
def test_under_strict_fifo_nobody_passes_the_gang(site, scene, drain):
    waiting, planned, _ = scene(site, drain, queueingStrategy="StrictFIFO")
    site.create(waiting)
    site.workload("a/gang")
    site.submit("a/behind", 4, 0)
    site.control("--rescue=move")
    site.starts("a/gang")
    # Once the gang has started, the next in line is a newcomer like any other. Its admission may be undone.
    assert settle(site) | {"a/behind": 0} == dict.fromkeys(planned, 1) | {"a/behind": 0}
    assert not any(condition(site.workload("a/gang"), each) for each in ("Requeued", "Evicted"))
    time.sleep(2)
    assert "a/gang" in site.running()
    assert_within_nodes(site)


@real_only
def test_kueues_ungater_gives_the_pods_the_nodes_that_we_wrote(site):
    waiting, planned, _ = moved_jobs(site, 1)
    site.control("--rescue=move")
    site.create(waiting)
    site.starts("a/gang", *planned)
    settle(site)
    for key in ("a/gang", *planned):
        space, name = key.split("/")
        path, pods = f"{path_of('batch/v1', 'Job', space)}/{name}", path_of("v1", "Pod", space)
        job = site.until(lambda path=path: not (j := site.plane.send("GET", path))["spec"]["suspend"] and j)
        template = job["spec"]["template"]
        assert template["spec"]["schedulingGates"]
        names = [f"{name}-{number}" for number in range(job["spec"]["parallelism"])]
        for each in names:
            metadata = template["metadata"] | {"name": each, "namespace": space}
            site.plane.create(
                {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
            )

        def nodes(pods=pods, names=names):
            specs = [site.plane.send("GET", f"{pods}/{each}")["spec"] for each in names]
            return all("schedulingGates" not in e for e in specs) and Counter(
                e["nodeSelector"][b.HOST] for e in specs
            )

        assert site.until(nodes) == hosts_of(site.workload(key))
        assert set(nodes()) <= ({"n1", "n2"} if key == "a/gang" else {"n3", "n4"})


@real_only
def test_the_gang_of_8_nodes_starts_among_512(site):
    objects = json.loads(
        gzip.decompress(shared("cases/kueue-scale/512-nodes-required.json.gz").read_bytes())
    )["items"]
    gang = scenes.named(objects, "gang8")
    site.open_with_jobs([each for each in objects if each["kind"] != "Workload" or "status" in each])
    site.create(gang)
    site.until(
        lambda: "couldn't assign" in condition(site.workload("t0/gang8"), "QuotaReserved").get("message", "")
    )
    assert not site.evicted()
    controller = site.control("--rescue=evict")
    site.starts("t0/gang8")
    controller.record("rescue")
    victims = [name for e in controller.records() if e["preemptor"] == "t0/gang8" for name in e["victims"]]
    plan = reprieve.solve(
        reprieve.from_objects(objects, now=datetime.now(UTC)), "t0/gang8", objective="careful"
    )
    assert sorted(victims) == sorted(b.names(plan))
    assert settle(site).keys() >= set(
        victims
    )  # Back in line, the victims preempt others in their own queues.
    assert len(hosts_of(site.workload("t0/gang8"))) == 8
    assert_within_nodes(site)
    print([(each["action"], len(each["victims"]), each["waited_s"]) for each in controller.records()])


def test_shadow_mode_logs_the_rescue_and_how_long_the_job_went_on_waiting(site):
    waiting, planned, _ = moved_jobs(site, 0)
    controller = site.control("--rescue=move", mode="shadow", kubeconfig=site.plane.kubeconfig("recorder"))
    site.create(waiting)
    record = controller.record("rescue")
    assert (record["mode"], record["moved"], record["evictions_spared"]) == ("shadow", planned, -2)
    time.sleep(1)
    assert not site.evicted()
    for each in planned:
        site.finish(each)
    waited = controller.record("waited")
    assert (waited["preemptor"], waited["message"].startswith("Kueue started it")) == ("a/gang", True)
    assert waited["waited_s"] >= 1
    assert controller.stop() == 0
    assert "would have rescued 1 Workload" in controller.log
