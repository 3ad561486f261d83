"""PreemptionPolicies on a real API server: the definition, the status, and protections that hold."""

from datetime import datetime

import pytest
import yaml

from tests import builders as b
from tests.control_plane import path_of
from tests.controller.real_kueue import MERGE
from tests.controller.scenes import by, crowded, smalls
from tests.controller.site import IS_REAL
from tests.controller.stand_in import condition
from tests.programs import REPRIEVE, Program, reprieve

POLICIES = path_of("reprieve.dev/v1", "PreemptionPolicy")
EVERYONE = {"doNotEvict": {}}


def in_force(site, name="rules"):
    def status():
        found = site.plane.client.get(f"{POLICIES}/{name}").json()
        is_current = found.get("status", {}).get("observedGeneration") == found["metadata"]["generation"]
        return is_current and condition(found, "InForce")["status"] == "True" and found["status"]

    return site.until(status)


def is_held(site, key):
    return "for a protection" in condition(site.workload(key), "Requeued").get("message", "")


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"protections": [{"minRuntme": "2h"}]}, "minRuntme"),
        ({"clusterQueue": ["a"]}, "clusterQueue"),
        ({"patience": {"maxHold": "2 hours"}}, "maxHold"),
        ({"protections": [{"minRuntime": "2h", "maxEvictions": 1}]}, "exactly one of"),
        ({"protections": [{"soft": True}]}, "exactly one of"),
        ({"clusterQueues": ["a"], "cohorts": ["b"]}, "at most one of"),
        ({"clusterQueues": []}, "at least 1"),
        ({"protections": [{"maxEvictions": -1}]}, "maxEvictions"),
    ],
)
def test_the_api_server_rejects_a_policy_that_is_misspelt(plane, spec, said):
    with pytest.raises(AssertionError, match=said):
        plane.kubectl("apply", "-f", "-", text=yaml.safe_dump(b.policy(**spec)))


def test_a_protected_job_stays_and_its_queue_moves_and_the_preemptor_starts_when_there_is_room(site):
    site.open(b.flavor(), b.queue("a", 9, queueingStrategy="StrictFIFO"), b.policy("rules", EVERYONE))
    site.run(("a/serving", 8, 5))
    controller = site.control()
    assert in_force(site)["clusterQueues"] == ["a"]
    site.submit("a/urgent", 4)
    assert "StrictFIFO" in controller.record("hold")["message"]
    site.submit("a/small", 1, priority=0)
    site.starts("a/small")
    assert "PreemptionPolicy rules protects a/" in site.until(lambda: site.events("a/urgent"))["Held"]
    if IS_REAL:
        site.until(
            lambda: "Held by reprieve" in site.plane.kubectl("describe", "-n=a", "job", "urgent").stdout
        )
    assert (site.evicted(), is_held(site, "a/urgent")) == ({}, True)
    site.finish("a/serving")
    site.starts("a/urgent")
    assert site.evicted() == {}


def test_a_minimum_running_time_delays_one_queues_eviction_and_leaves_another_alone(site):
    policy = b.policy("rules", {"minRuntime": "20s"}, clusterQueues=["a"])
    site.open(b.flavor(), b.queue("a", 4, cohort=None), b.queue("b", 4, cohort=None), policy)
    site.control()
    in_force(site)
    began = {}
    for queue in "ab":
        site.submit(f"{queue}/young", 4, priority=0)
        site.starts(f"{queue}/young")
        began[queue] = stamp_of(site, f"{queue}/young", "QuotaReserved")
        site.submit(f"{queue}/urgent", 4)
    site.starts("a/urgent", "b/urgent")
    ran = {queue: (stamp_of(site, f"{queue}/young", "Evicted") - began[queue]).seconds for queue in "ab"}
    assert ran["b"] < 20 <= ran["a"] <= 28, ran


def stamp_of(site, key, kind):
    return datetime.fromisoformat(condition(site.workload(key), kind)["lastTransitionTime"])


def test_a_new_policy_and_an_edit_take_effect_with_no_restart(site):
    crowded(site)
    controller = site.control()
    site.add(b.policy("rules", EVERYONE))
    in_force(site)
    site.submit("a/urgent", 4)
    controller.record("hold")
    edit = {"spec": {"protections": [{"minRuntime": "15m"}]}}
    site.plane.client.patch(f"{POLICIES}/rules", json=edit, headers=MERGE).raise_for_status()
    site.starts("a/urgent")
    assert site.evicted() == by("reprieve", "a/big-0")
    if IS_REAL:
        site.until(lambda: "by reprieve" in site.plane.kubectl("describe", "-n=a", "job", "big-0").stdout)
    controller.stop()
    stopped = condition(site.plane.client.get(f"{POLICIES}/rules").json(), "InForce")
    assert (stopped["status"], stopped["reason"]) == ("False", "NoLeader")


def test_the_veto_keeps_a_protected_job_from_a_preemptor_outside_the_scope(site):
    ours = b.queue("a", 0)
    ours[0]["metadata"]["labels"] = {"ours": "yes"}
    site.open(b.flavor(), ours, b.queue("b", 4), b.policy("rules", EVERYONE))
    site.run(("a/serving", 4, 5))
    controller = site.control("--selector=ours")
    assert "leaves out b" in in_force(site)["problems"][0]
    site.submit("b/urgent", 4)
    controller.record("hold")
    site.plane.client.delete(f"{POLICIES}/rules").raise_for_status()
    site.starts("b/urgent")
    assert site.evicted() == by("kueue", "a/serving")


@pytest.mark.parametrize("least", ["15m", "5m"])
def test_a_pass_for_any_victims_is_good_only_for_those_that_are_not_protected(site, least):
    crowded(site)
    site.add(b.policy("rules", {"minRuntime": least}))
    controller = site.control(blind=True)
    in_force(site)
    site.submit("a/urgent", 4)
    assert controller.record("hand-over")["reason"] == "unreadable"
    if least == "15m":
        controller.record("hold")
        assert site.evicted() == {}
    else:
        site.starts("a/urgent")
        assert site.evicted() == by("kueue", *smalls())


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"protections": [EVERYONE]}, "PreemptionPolicy rules protects"),
        ({"patience": {}}, "It would be held until"),
    ],
)
def test_shadow_mode_logs_the_hold_that_a_policy_would_have_made(site, spec, said):
    crowded(site)
    site.add(b.policy(**spec))
    controller = site.control(mode="shadow")
    site.submit("a/urgent", 4)
    record = controller.record("hold")
    assert (said in record["message"], record["kueue_victims"], record["evictions_spared"]) == (
        True,
        smalls(),
        0,
    )


def test_a_live_read_and_a_recording_have_the_policies(site):
    crowded(site)
    site.add(b.policy("rules", EVERYONE))
    kubeconfig, folder = f"--kubeconfig={site.plane.kubeconfig('recorder')}", site.folder / "recording"
    (job := site.folder / "job.yaml").write_text(yaml.safe_dump(b.pending("a/urgent", 4)))
    assert "of PreemptionPolicy rules" in reprieve(site.folder, "solve", job, kubeconfig, "-ojson").stdout
    with Program(site.folder, "record", *REPRIEVE, "record", folder, kubeconfig) as recorder:
        recorder.said(r"recording \d+ kinds")
        edit = {"spec": {"protections": [{"minRuntime": "17m"}]}}
        site.plane.client.patch(f"{POLICIES}/rules", json=edit, headers=MERGE).raise_for_status()
        recorder.until(lambda: "17m" in (folder / "preemptionpolicies.jsonl").read_text())
