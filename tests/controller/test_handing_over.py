"""When in doubt, Kueue decides: each reason, and the preemptor starts every time."""

from pathlib import Path
from typing import get_args

import pytest
import yaml

from reprieve_models.control import HandOver
from tests import builders as b
from tests.controller.scenes import by, crowded, fill, smalls, stand_in_only
from tests.controller.site import manager, runnable
from tests.programs import metric


def handed_over(site, controller, reason, key="a/urgent"):
    site.starts(key)
    record = next(each for each in controller.records("hand-over") if each["preemptor"] == key)
    assert record["reason"] == reason, record
    assert metric(controller, "reprieve_control_hand_overs_total", reason=reason) >= 1
    return record


def is_troubled(controller, trouble):
    return metric(controller, "reprieve_control_trouble", trouble=trouble) == 1


def test_every_reason_is_tested():
    text = "".join(
        Path(__file__).with_name(each).read_text()
        for each in ("test_handing_over.py", "test_answers.py", "test_protecting.py")
    )
    assert [each for each in get_args(HandOver) if f'"{each}"' not in text] == []


@pytest.mark.parametrize(
    ("reason", "flag", "said"),
    [
        ("no-better", "--objective=least-lost-work", "No plan is better"),
        ("time-limit", "--time-limit=0", "no better plan"),
        ("error", "--policy=raises", "out of order"),
        ("rate-limit", "--max-evictions-per-minute=0", "0 evictions a minute"),
    ],
)
def test_by_the_operators_settings(site, reason, flag, said):
    crowded(site)
    controller = site.control(flag)
    site.submit("a/urgent", 4)
    assert said in handed_over(site, controller, reason)["message"]
    assert site.evicted() == by("kueue", *smalls())
    site.until(lambda: site.heartbeat()["pass"] == [])
    assert site.is_vetoed()


def test_the_limit_on_evictions_outlasts_a_restart(site):
    crowded(site, bigs=2)
    first = site.control("--max-evictions-per-minute=1")
    site.submit("a/first", 4)
    site.starts("a/first")
    first.stop()
    controller = site.control("--max-evictions-per-minute=1")
    site.submit("a/urgent", 4)
    handed_over(site, controller, "rate-limit")


def test_the_veto_is_armed_only_while_the_managers_deployment_shows_a_release_that_we_know(site):
    crowded(site)
    site.stack.callback(
        lambda: (site.plane.client.delete(site.address(manager())), site.plane.create(manager()))
    )
    site.plane.delete(manager())
    controller = site.control(ready=False)
    controller.said("unsupported: Kueue's version is unknown")
    assert "--kueue-version" in controller.client.get("/readyz").text
    assert not site.is_vetoed()

    elsewhere = manager()
    elsewhere["metadata"]["namespace"] = "team"
    site.plane.create(elsewhere)
    site.stack.callback(site.plane.delete, elsewhere)
    site.until(lambda: controller.is_ready and site.is_vetoed())

    elsewhere["spec"] = manager("v0.99.0")["spec"]
    site.plane.replace(elsewhere)
    site.until(lambda: "v0.99.0" in controller.client.get("/readyz").text and not site.is_vetoed())
    site.submit("a/urgent", 4)
    site.starts("a/urgent")
    assert not controller.records()


def test_a_kueue_that_counts_otherwise_than_its_config_map_says(site):
    crowded(site)
    site.publish(yaml.safe_dump(b.configuration(resources={"excludeResourcePrefixes": ["nvidia.com"]})))
    controller = site.control()
    site.submit("a/urgent", 4)
    assert "`fits`" in handed_over(site, controller, "mismatch")["message"]
    assert site.evicted() == by("kueue", *smalls())


def test_a_config_map_that_cannot_be_read(site):
    crowded(site)
    site.publish("apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: [")
    controller = site.control()
    site.submit("a/urgent", 4)
    assert "kueue-manager-config" in handed_over(site, controller, "unreadable")["message"]


def test_a_plan_that_kueue_would_not_follow_up(site):
    """We would put the first pod set on flavor b. Kueue does not, so it would evict again."""
    # The taint also keeps the victims from starting again on b, which would wipe out their eviction.
    taint = {"key": "spare", "effect": "NoSchedule"}
    flavors = b.flavor("a"), b.flavor("b", nodeTaints=[taint])
    site.open(*flavors, b.queue("a", {"a": {b.GPU: 6}, "b": {b.GPU: 2}}))
    site.run(("a/one", 2, 10), ("a/two", 2, 20))
    controller = site.control()
    pod_sets = [
        b.pod_set(2, name="any", spec={"tolerations": [taint | {"operator": "Exists"}]}),
        b.pod_set(4, name="picky"),
    ]
    site.add(runnable(b.pending("a/urgent", pod_sets=pod_sets)))
    handed_over(site, controller, "would-not-admit")
    assert site.evicted() == by("kueue", "a/one", "a/two")


def test_a_plan_that_reaches_outside_the_scope(site):
    owner, inside = b.queue("a", 8), b.queue("b", 0)
    owner[0]["metadata"]["labels"] = inside[0]["metadata"]["labels"] = {"trial": "yes"}
    site.open(b.flavor(), owner, inside, b.queue("c", 0))
    site.run(("c/big", 4, 20), *((key, 1, 10) for key in smalls("b")))
    controller = site.control("-l", "trial")
    site.submit("a/urgent", 4)
    handed_over(site, controller, "out-of-scope")
    assert site.evicted() == by("kueue", *smalls("b"))


def test_a_plug_in_that_hangs_keeps_nobody_waiting(site):
    queues = ["a", "b", "c"]
    site.open(b.flavor(), *(b.queue(name, 1, cohort=None) for name in queues))
    site.run(*((f"{name}/old", 1, 10) for name in queues))
    controller = site.control("--policy=hangs")
    for name in queues:
        site.submit(f"{name}/urgent", 1)
    site.starts(*(f"{name}/urgent" for name in queues))
    assert {each["reason"] for each in controller.records()} == {"time-limit", "backlog"}
    assert controller.stop() == 0


def test_without_the_policy_it_is_not_ready_and_writes_nothing(site):
    crowded(site, drain=2)
    site.plane.kubectl("delete", "validatingadmissionpolicybinding", "reprieve-veto")
    site.stack.callback(site.plane.install)
    controller = site.control(ready=False)
    controller.until(lambda: is_troubled(controller, "not-armed"))
    assert not controller.is_ready
    site.submit("a/urgent", 4)
    handed_over(site, controller, "not-armed")
    assert site.evicted() == by("kueue", *smalls())
    site.plane.install()
    controller.until(lambda: controller.is_ready)


def test_without_the_right_to_evict_the_veto_is_lifted(site):
    crowded(site)
    controller = site.control(forbidden_from=1)
    site.submit("a/urgent", 4)
    handed_over(site, controller, "write-failed")
    site.until(lambda: is_troubled(controller, "cannot-write") and not site.is_vetoed())
    assert not controller.is_ready


def test_repeated_faults_lift_the_veto(site):
    site.open(b.flavor(), b.queue("a", 3))
    site.run(*((key, 1, 10) for key in smalls(number=3)))
    controller = site.control("--policy=raises")
    for number in range(3):
        assert site.is_vetoed()
        site.submit(f"a/urgent-{number}", 1)
        site.starts(f"a/urgent-{number}")
    site.until(lambda: is_troubled(controller, "repeated-faults") and not site.is_vetoed())


@stand_in_only
def test_a_kueue_with_other_words_is_given_its_preemptors_and_then_its_job_back(site):
    queues = ["a", "b", "c"]
    site.open(b.flavor(), *(b.queue(name, 8, cohort=None) for name in queues))
    site.kueue.scheduler.refused = "Could not evict {} workloads."
    for name in queues:
        fill(site, name)
    controller = site.control()
    for name in queues:
        site.submit(f"{name}/urgent", 4)
    assert "Could not evict 4" in handed_over(site, controller, "unrecognised")["message"]
    site.until(lambda: is_troubled(controller, "repeated-faults") and not site.is_vetoed())
    site.starts("b/urgent", "c/urgent")
