"""Patience: a preemptor is held back for a while, and never for good."""

import json
import time
from datetime import UTC, datetime

import pytest

import reprieve
from tests import builders as b
from tests.controller.real_kueue import MERGE
from tests.controller.scenes import by, crowded, fill
from tests.controller.stand_in import condition
from tests.programs import REPRIEVE, Program, metric
from tests.programs import reprieve as command

PATIENT = "--patience", "--wait-per-gpu-hour=1h"


def requeue_at(site, key="a/urgent"):
    moment = site.workload(key)["status"].get("requeueState", {}).get("requeueAt")
    return moment and datetime.fromisoformat(moment)


def held(site, *flags, gpus=4, **sabotage):
    controller = site.control(*PATIENT, *flags, **sabotage)
    site.submit("a/urgent", gpus)
    controller.record("hold")
    return controller


def test_it_starts_with_no_eviction_when_a_job_finishes(site):
    crowded(site)
    controller = held(site)
    assert "at the latest" in condition(site.workload("a/urgent"), "Requeued")["message"]
    assert "at the latest" in site.until(lambda: site.events("a/urgent"))["Held"]
    assert metric(controller, "reprieve_control_held_workloads") == 1
    cluster = reprieve.from_objects([site.objects, site.listed()], now=datetime.now(UTC))
    assert "Held by reprieve" in reprieve.explain(cluster, *cluster.pending()).model_dump_json()

    site.finish("a/big-0")
    site.starts("a/urgent")
    assert site.evicted() == {}
    status = site.workload("a/urgent")["status"]
    assert status["admission"]["podSetAssignments"][0]["resourceUsage"] == {b.GPU: "4"}
    assert "requeueState" not in status
    assert controller.record("start")["evictions_spared"] == 4
    assert metric(controller, "reprieve_control_holds_total") == 1
    assert metric(controller, "reprieve_control_evictions_outwaited_total") == 4
    assert metric(controller, "reprieve_control_held_minutes_total") > 0


def test_a_job_that_passed_gives_the_room_back_and_the_audit_accepts_that(site):
    site.open(b.flavor(), b.queue("a", 8))
    site.run(("a/old", 4, 20))
    folder, kubeconfig = site.folder / "recording", site.plane.kubeconfig("reprieve")
    recorder = Program(site.folder, "record", *REPRIEVE, "record", folder, f"--kubeconfig={kubeconfig}")
    site.stack.enter_context(recorder).said("recording")
    controller = held(site, "--max-hold=top=8s", gpus=8)
    site.submit("a/passer", 1, drain=2)
    site.starts("a/passer")
    site.starts("a/urgent")
    assert site.evicted() == by("reprieve", "a/old", "a/passer")
    assert "passed a held job" in condition(site.workload("a/passer"), "Evicted")["message"]
    assert sum(each["evictions_spared"] for each in controller.records()) == -1
    site.until(lambda: "requeueState" not in site.workload("a/passer")["status"])
    assert metric(controller, "reprieve_control_wait_seconds_sum", held="true") >= 8
    recorder.stop()
    decisions = json.loads(command(site.folder, "audit", folder, "-ojson").stdout)["decisions"]
    assert [each["verdict"] for each in decisions] == ["optimal", "optimal"]


def test_it_evicts_at_its_deadline_which_a_restart_does_not_move(site):
    crowded(site)
    first = held(site, "--max-hold=top=20s")
    promise = requeue_at(site)
    first.kill()
    second = site.control(*PATIENT, "--max-hold=top=20s")
    site.starts("a/urgent")
    assert site.evicted() == by("reprieve", "a/big-0")
    created = datetime.fromisoformat(site.workload("a/urgent")["metadata"]["creationTimestamp"])
    assert 19 <= (promise - created).total_seconds() <= 20
    assert datetime.fromisoformat(second.record("evict")["time"]) > created
    assert not second.records("hold")


def test_a_hold_is_renewed_and_ends_by_itself_after_a_kill(site):
    """Kueue's victim is the best one here, and waiting pays all the same."""
    site.open(b.flavor(), b.queue("a", 5))
    site.run(("a/old", 4, 20))
    controller = held(site, term_s=8)
    first = requeue_at(site)
    site.submit("a/passing", 1, priority=0)
    site.starts("a/passing")
    site.until(lambda: datetime.now(UTC) > first and requeue_at(site) > first)
    assert site.evicted() == {}
    assert len(controller.records("hold")) == 1
    controller.kill()
    site.starts("a/urgent")
    assert set(site.evicted().values()) == {"kueue"}


def test_a_hold_outlasts_a_restart_but_never_a_minute_without_us(site):
    crowded(site)
    first = held(site)
    time.sleep(2)  # A cycle of Kueue's that began before the hold would evict once the veto is lifted.
    assert first.stop() == 0
    assert (requeue_at(site) - datetime.now(UTC)).total_seconds() <= 45
    second = site.control(*PATIENT)
    second.until(lambda: metric(second, "reprieve_control_held_workloads") == 1)
    assert second.stop() == 0
    assert site.evicted() == {}
    site.control()
    site.starts("a/urgent")
    assert site.evicted() == by("reprieve", "a/big-0")


@pytest.mark.parametrize(("flags", "action"), [((), "evict"), (("--hold-strict-fifo",), "hold")])
def test_strict_fifo_is_held_only_on_request(site, flags, action):
    site.open(b.flavor(), b.queue("a", 8, queueingStrategy="StrictFIFO"))
    fill(site)
    controller = site.control(*PATIENT, *flags)
    site.submit("a/urgent", 4)
    assert controller.until(controller.records)[0]["action"] == action


def test_a_workload_with_a_back_off_of_its_own_is_never_held(site):
    site.open(b.flavor(), b.queue("a", 12))
    fill(site)
    site.run(("a/important", 4, 5), priority=200)
    site.submit("a/urgent", 12)
    site.until(lambda: condition(site.workload("a/urgent"), "QuotaReserved"))
    path, patch = (
        f"{site.address(site.workload('a/urgent'))}/status",
        {"status": {"requeueState": {"count": 2}}},
    )
    site.plane.send("PATCH", path, patch, headers=MERGE)
    controller = site.control(*PATIENT)
    site.finish("a/important")
    site.starts("a/urgent")
    # A busy Kueue may let a pass run out, and get another.
    assert {each["action"] for each in controller.records()} == {"hand-over"}
