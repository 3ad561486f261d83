"""Whatever happens to the controller, Kueue goes on, and nobody else can steer the veto."""

import signal
from datetime import UTC, datetime, timedelta

import pytest

from reprieve.kueue.api.eviction import preempt
from tests import builders as b
from tests.control_plane import Cable
from tests.controller.real_kueue import MERGE
from tests.controller.scenes import by, crowded, smalls
from tests.controller.site import HEARTBEAT
from tests.controller.stand_in import condition
from tests.programs import metric, reprieve


def seconds_left(site):
    return (datetime.fromisoformat(site.heartbeat()["until"]) - datetime.now(UTC)).total_seconds()


def is_refused(site, key, manager="kueue-admission", uid="someone", skew_s=0, name=None):
    """Make a dry run of a preemption, as the administrator."""
    workload = site.workload(key)
    now = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=skew_s)
    by_uid = f"Preempted to accommodate a workload (UID: {uid}, JobUID: x)"
    by_name = f"Preempted by {name} because of preemption config rules rule first/0,1; second/0"
    preempt(workload, "InClusterQueue", by_name if name else by_uid, now)
    query, patch = {"fieldManager": manager, "dryRun": "All"}, {"status": workload["status"]}
    answer = site.plane.client.patch(
        f"{site.address(workload)}/status", json=patch, params=query, headers=MERGE
    )
    assert answer.is_success or "reprieve chooses the victims" in answer.text, answer.text
    return not answer.is_success


@pytest.mark.parametrize("skew_s", [3600, -3600])
def test_after_a_kill_kueue_preempts_whatever_our_clock_said(site, skew_s):
    crowded(site, bigs=2)
    controller = site.control(skew_s=skew_s)
    site.submit("a/first", 4)
    site.starts("a/first")
    assert site.evicted() == by("reprieve", "a/big-1")
    evicted = datetime.fromisoformat(condition(site.workload("a/big-1"), "Evicted")["lastTransitionTime"])
    assert abs(datetime.now(UTC) - evicted) < timedelta(minutes=5)
    controller.kill()
    assert seconds_left(site) <= 10
    site.submit("a/urgent", 4)
    site.starts("a/urgent")
    assert list(site.evicted().values()).count("kueue") == 4


def test_a_hang_stops_the_heartbeat_and_sigterm_still_ends_it(site):
    crowded(site)
    controller = site.control(hang_before=1)
    site.submit("a/urgent", 4)
    controller.said("hanging")
    assert seconds_left(site) <= 10
    site.starts("a/urgent")
    assert site.evicted() == by("kueue", *smalls())
    assert metric(controller, "reprieve_control_heartbeat_age_seconds") > 8
    assert controller.stop() == 0
    assert site.heartbeat()["until"].startswith("1970")


def test_sigterm_lifts_the_veto(site):
    crowded(site)
    controller = site.control()
    assert is_refused(site, "a/big-0")
    assert controller.stop() == 0
    assert site.heartbeat()["until"].startswith("1970")
    site.until(lambda: not is_refused(site, "a/big-0"))


def test_a_lost_api_server(site):
    crowded(site, bigs=2)
    cable = site.stack.enter_context(Cable(site.plane.port))
    controller = site.control(kubeconfig=site.plane.kubeconfig("reprieve", cable.port))
    cable.pull()
    assert seconds_left(site) <= 10
    site.submit("a/first", 4)
    site.starts("a/first")
    assert set(site.evicted().values()) == {"kueue"}
    assert metric(controller, "reprieve_control_trouble", trouble="stale-view") == 1
    cable.plugged = True
    site.until(lambda: controller.is_ready and site.is_vetoed() and is_refused(site, "a/big-0"))
    site.submit("a/second", 4)
    site.starts("a/second")
    assert site.evicted()["a/big-1"] == "reprieve"


def test_a_watch_that_falls_silent_hides_no_preemptor_for_long(site):
    crowded(site)
    cable = site.stack.enter_context(Cable(site.plane.port))
    controller = site.control(kubeconfig=site.plane.kubeconfig("reprieve", cable.port))
    cable.freeze()
    site.submit("a/urgent", 4)
    site.starts("a/urgent")
    controller.said("stale-view: over")
    site.until(site.is_vetoed)


def test_the_veto_is_lifted_while_a_watch_fails_though_beats_would_work(site):
    crowded(site)
    controller = site.control()
    site.plane.kubectl("delete", "clusterrolebinding", "reprieve-read")
    site.stack.callback(site.plane.install)
    site.until(lambda: site.heartbeat()["until"].startswith("1970"))
    assert "stale-view" in controller.log
    assert not controller.is_ready
    site.plane.install()
    site.until(lambda: controller.is_ready and site.is_vetoed())


def test_an_uninstall_ends_the_veto_and_an_install_brings_it_back(site):
    crowded(site)
    controller = site.control()
    site.stack.callback(site.plane.install)
    site.plane.kubectl("delete", "validatingadmissionpolicy/reprieve-veto", "crd/heartbeats.reprieve.dev")
    site.until(lambda: not is_refused(site, "a/big-0") and not controller.is_ready)
    site.plane.install()
    site.until(lambda: is_refused(site, "a/big-0") and controller.is_ready)


@pytest.mark.parametrize("moment", ["kill_before", "kill_after"])
@pytest.mark.parametrize("write", [1, 2, 3])
def test_a_kill_at_each_write_of_a_plan_is_made_good_by_the_other_replica(site, moment, write):
    site.open(b.flavor(), b.queue("a", 12))
    bigs = [f"a/big-{each}" for each in range(3)]
    site.run(*((key, 2, 20) for key in bigs), drain=12)
    site.run(*((key, 1, 10) for key in smalls(number=6)))
    first = site.control(**{moment: write})
    second = site.control(ready=False)
    second.until(lambda: second.is_ready)
    site.submit("a/urgent", 6)
    site.starts("a/urgent")
    assert first.process.poll() == -signal.SIGKILL
    assert site.evicted() == by("reprieve", *bigs)
    assert sorted(name for each in (*first.records(), *second.records()) for name in each["victims"]) == bigs


def test_a_deposed_leader_writes_nothing(site):
    site.open(b.flavor(), b.queue("a", 12))
    site.run(("a/big-0", 4, 60), ("a/big-1", 4, 20), *((key, 1, 10) for key in smalls()))
    first = site.control("--protect=min-runtime=50m", freeze_before=1)
    second = site.control(ready=False)
    second.until(lambda: second.is_ready)
    assert [metric(each, "reprieve_control_leader") for each in (first, second)] == [1, 0]
    site.submit("a/urgent", 4)
    first.said("frozen")
    site.starts("a/urgent")
    first.process.send_signal(signal.SIGCONT)
    first.said("no longer leading")
    assert site.evicted() == by("reprieve", "a/big-1")
    assert not first.records("evict")


def test_the_veto_cannot_be_talked_around(site):
    crowded(site)
    controller = site.control()
    assert is_refused(site, "a/big-0", manager="reprieve")
    controller.process.send_signal(signal.SIGSTOP)
    site.plane.send("PATCH", HEARTBEAT, {"spec": {"pass": ["abc"]}}, headers=MERGE)
    site.until(lambda: not is_refused(site, "a/big-0", uid="abc"))
    assert is_refused(site, "a/big-0", uid="abcd")
    assert not is_refused(site, "a/big-0", skew_s=-3600)
    one_victim = f"xyz/{site.workload('a/big-0')['metadata']['uid']}"
    site.plane.send("PATCH", HEARTBEAT, {"spec": {"pass": [one_victim]}}, headers=MERGE)
    site.until(lambda: not is_refused(site, "a/big-0", uid="xyz"))
    assert is_refused(site, "a/small-0", uid="xyz")


def test_the_veto_knows_the_preemptor_of_a_preemption_config_by_its_name(site):
    crowded(site)
    site.control().process.send_signal(signal.SIGSTOP)
    assert is_refused(site, "a/big-0", name="a/free")
    passes = ["a/free", f"a/bound/{site.workload('a/big-0')['metadata']['uid']}"]
    site.plane.send("PATCH", HEARTBEAT, {"spec": {"pass": passes}}, headers=MERGE)
    site.until(lambda: not is_refused(site, "a/small-0", name="a/free"))
    assert not is_refused(site, "a/big-0", name="a/bound")
    assert is_refused(site, "a/small-0", name="a/bound")
    assert is_refused(site, "a/small-0", name="b/free")


def test_the_emergency_switch_needs_no_controller_and_outlasts_an_upgrade(site):
    crowded(site)
    controller = site.control()
    controller.process.send_signal(signal.SIGSTOP)
    site.plane.kubectl("annotate", "heartbeat", "reprieve", "reprieve.dev/off=true")
    site.until(lambda: not is_refused(site, "a/big-0"))
    assert site.is_vetoed()
    controller.process.send_signal(signal.SIGCONT)
    site.plane.install()
    controller.said("switched-off")
    assert "reprieve.dev/off" in controller.client.get("/readyz").text
    site.submit("a/urgent", 4)
    site.starts("a/urgent")
    assert site.evicted() == by("kueue", *smalls())
    site.plane.kubectl("annotate", "heartbeat", "reprieve", "reprieve.dev/off-")
    site.until(lambda: controller.is_ready and is_refused(site, "a/big-0"))


def test_a_tenants_nonsense_neither_lifts_the_veto_nor_shields_a_job(site):
    crowded(site)
    controller = site.control()
    hints = {
        "reprieve/last-checkpoint": "never",
        "reprieve/restart-cost": "9999999h",
        "reprieve/max-hold": "\0",
    }
    patch = {"metadata": {"annotations": hints}}
    site.plane.send("PATCH", site.address(site.workload("a/big-0")), patch, headers=MERGE)
    site.submit("a/urgent", 8)
    site.starts("a/urgent")
    assert "a/big-0" in site.evicted()
    assert controller.is_ready
    assert site.is_vetoed()


def test_the_self_check_needs_no_workload(site):
    site.open(b.flavor(), b.queue("a", 8))
    site.control("--cohort=all")
    assert "status" not in site.plane.send("GET", HEARTBEAT)


def test_the_account_can_do_no_more_than_it_must(site):
    def may(*what):
        review = {
            "spec": {"user": "system:serviceaccount:reprieve:reprieve", "resourceAttributes": dict(what)}
        }
        return site.plane.send("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)[
            "status"
        ]["allowed"]

    workloads = ("group", "kueue.x-k8s.io"), ("resource", "workloads")
    assert may(*workloads, ("subresource", "status"), ("verb", "patch"))
    assert not any(may(*workloads, ("verb", verb)) for verb in ("patch", "update", "create", "delete"))
    assert not any(may(("resource", name), ("verb", "list")) for name in ("secrets", "configmaps"))


def test_acting_without_its_rights_says_how_to_install(site):
    kubeconfig = site.plane.kubeconfig("recorder")
    done = reprieve(site.folder, "control", "--mode=act", f"--kubeconfig={kubeconfig}")
    assert done.returncode == 2
    assert "--print-manifests | kubectl apply" in done.stderr
