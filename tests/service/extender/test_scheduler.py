"""The extender behind a real kube-scheduler, with no more rights than the example gives it."""

import ssl

import pytest

from tests.control_plane import Cable
from tests.programs import certificate, metric, serving, until
from tests.service.extender import pods as p

CALLS, SAVED = "reprieve_extender_calls_total", "reprieve_extender_victims_saved_total"


@pytest.fixture
def start(plane, stack, tmp_path):
    """Start the service as the example deploys it: with TLS and a token."""
    cert, key = certificate(tmp_path, "reprieve")
    (tmp_path / "token").write_text("sesame\n")

    def start(*flags, port=None, **changes):
        server = stack.enter_context(
            serving(
                tmp_path,
                *flags,
                f"--kubeconfig={plane.kubeconfig('extender', port)}",
                f"--tls-cert={cert}",
                f"--tls-key={key}",
                f"--token-file={tmp_path / 'token'}",
                "--extender-time-limit=20",
                verify=ssl.create_default_context(cafile=cert),
                headers={"Authorization": "Bearer sesame"},
            )
        )
        server.until(lambda: metric(server, "reprieve_extender_view_current"))
        server.extender = {
            "urlPrefix": server.url.replace("//", "//scheduler:sesame@") + "/extender",
            "tlsConfig": {"caFile": str(cert), "serverName": "reprieve.reprieve.svc"},
            "httpTimeout": "30s",
        } | changes
        return server

    return start


def set_up(plane, *objects):
    """A new pod's status is dropped, so its start is written afterwards."""
    for each in objects:
        (stored,) = plane.create(each)
        if each["kind"] == "Pod":
            plane.replace(stored | {"status": stored["status"] | each["status"]}, "/status")


def names(plane):
    return {each["metadata"]["name"] for each in plane.list("v1", "Pod")["items"]}


def evicted(plane, scheduler, name="new", **spec):
    """Submit a pod of 4 GPUs, wait until it is bound, and return who went."""
    before = names(plane)
    (preemptor,) = plane.create(p.pod(name, 4, 100, **spec))
    scheduler.until(lambda: plane.get(preemptor)["spec"].get("nodeName"))
    return sorted(before - names(plane))


def call_for(plane, victims):
    uids = {each["metadata"]["name"]: each["metadata"]["uid"] for each in plane.list("v1", "Pod")["items"]}
    offer = {"Pods": [{"UID": uids[name]} for name in victims], "NumPDBViolations": 0}
    return {"Pod": p.pod("new", 4, 100), "NodeNameToMetaVictims": {"n1": offer}}


def test_the_stock_scheduler_evicts_four(plane, stack):
    set_up(plane, *p.crowded())
    assert evicted(plane, plane.scheduler(stack)) == p.SMALL


@pytest.mark.parametrize(("by_uid", "asynchronous"), [(True, False), (False, False), (True, True)])
def test_with_the_extender_it_evicts_one(plane, stack, start, by_uid, asynchronous):
    set_up(plane, *p.crowded())
    server = start("--extender=active", nodeCacheCapable=by_uid)
    assert evicted(plane, plane.scheduler(stack, server.extender, asynchronous)) == ["big"]
    assert metric(server, SAVED, mode="active") == 3


def test_shadow_mode_is_the_default_and_only_counts(plane, stack, start):
    set_up(plane, *p.crowded())
    server = start(ignorable=False, nodeCacheCapable=False)
    assert evicted(plane, plane.scheduler(stack, server.extender)) == p.SMALL
    assert metric(server, SAVED, mode="shadow") == 3
    assert "team/big on n1 in place of the scheduler's 4 victims" in server.log


def test_with_the_extender_stopped_the_stock_result_stands(plane, stack, start):
    set_up(plane, *p.crowded())
    server = start("--extender=active")
    scheduler = plane.scheduler(stack, server.extender)
    server.client.close()
    assert server.stop() == 0
    assert evicted(plane, scheduler) == p.SMALL


def test_for_a_pod_with_anti_affinity_the_stock_result_stands(plane, stack, start):
    set_up(plane, *p.crowded())
    server = start("--extender=active", ignorable=False)
    assert evicted(plane, plane.scheduler(stack, server.extender), affinity=p.shuns(app="web")) == p.SMALL
    assert metric(server, CALLS, result="unmodelled")


def test_it_chooses_another_node_and_keeps_to_a_budget(plane, stack, start):
    """The scheduler prefers n1, whose victims have the lower sum of priorities."""
    second = [
        p.node("n2"),
        *(p.pod(f"half-{n}", 2, 10, "n2", minutes=60 + n) for n in range(2)),
        *(p.pod(f"tiny-{n}", 1, 10, "n2", minutes=n) for n in range(4)),
    ]
    set_up(plane, *p.crowded(), *second, p.budget("keep", {"app": "big"}))
    plane.replace(plane.get(p.pod("big", 4)) | {"status": {"startTime": "2020-01-01T00:00:00Z"}}, "/status")
    server = start("--extender=active")
    assert evicted(plane, plane.scheduler(stack, server.extender)) == ["half-0", "half-1"]


def test_a_watch_that_is_down_or_silently_frozen_changes_nothing(plane, stack, start):
    set_up(plane, *p.crowded())
    cable = stack.enter_context(Cable(plane.port))
    server, call = start("--extender=active", port=cable.port), call_for(plane, p.SMALL)

    def result():
        call["Pod"]["metadata"]["uid"] += "x"
        reply = server.client.post("/extender/preempt", json=call).json()["NodeNameToMetaVictims"]
        return "unchanged" if reply == call["NodeNameToMetaVictims"] else reply

    cable.pull()
    until(lambda: not metric(server, "reprieve_extender_view_current"))
    assert result() == "unchanged"
    cable.plugged = True
    until(lambda: metric(server, "reprieve_extender_view_current"))

    cable.freeze()
    plane.create(p.budget("keep", {"app": "big"}))
    assert result() == "unchanged"
    assert "the cluster has changed: it takes 1 pods under the budget team/keep" in server.log
    plane.delete(p.budget("keep", {}))
    assert result() == call_for(plane, ["big"])["NodeNameToMetaVictims"]
