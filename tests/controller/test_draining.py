"""`drain --execute` against a real API server."""

import json
import os
import pty
import signal
import subprocess
import sys
from datetime import UTC, datetime

from reprieve.kueue.api.eviction import stamp
from tests import builders as b
from tests.builders import BLOCK, RACK
from tests.controller.real_kueue import MERGE
from tests.controller.site import job_of
from tests.programs import environment
from tests.shared import ROOT

NODES = [b.node(f"n{number}", rack=f"r{(number + 1) // 2}", block="b1") for number in range(1, 5)]


class WithLiveNodes(list):
    """The objects that the stand-in reads, with the nodes as the API server has them now."""

    def __init__(self, site):
        self._site = site

    def __iter__(self):
        yield from (each for each in super().__iter__() if each["kind"] != "Node")
        for each in self._site.plane.list("v1", "Node")["items"]:
            yield {"apiVersion": "v1", "kind": "Node", **each}


def racks(site, *jobs, nodes=NODES, queues=None, **options):
    """Start jobs, each `(key, gpus, minutes ago, node)`."""
    site.objects = WithLiveNodes(site)
    flavor = b.flavor(topologyName="site", nodeLabels={BLOCK: "b1"})
    site.open(b.topology()[0], flavor, nodes, queues or b.queue("q", 48))
    for *job, node in jobs:
        start_on(site, job, node, **options)


def start_on(site, job, node, **options):
    """Cordon the other nodes meanwhile, so that the job is free to start elsewhere later."""
    others = set(nodes_of(site)) - cordoned(site) - {node}
    for name in others:
        patch(site, name, {"spec": {"unschedulable": True}})
    site.run(job, **options)
    for name in others:
        patch(site, name, {"spec": {"unschedulable": False}})


def patch(site, node, body):
    assert site.plane.client.patch(f"/api/v1/nodes/{node}", json=body, headers=MERGE).is_success


def nodes_of(site):
    return {each["metadata"]["name"]: each for each in site.plane.list("v1", "Node")["items"]}


def cordoned(site):
    return {name for name, each in nodes_of(site).items() if each["spec"].get("unschedulable")}


def evictions(site):
    counts = {
        key: {
            e["reason"]: e["count"]
            for e in each.get("status", {}).get("schedulingStats", {}).get("evictions", ())
        }
        for key, each in site.workloads().items()
    }
    return {key: each for key, each in counts.items() if each}


def started(site, *flags, stop_at="", account=None, stdin=subprocess.DEVNULL):
    command = [sys.executable, "-m", "tests.controller.interrupted", "drain", "--execute", "-ojson", *flags]
    process = subprocess.Popen(
        [*command, f"--kubeconfig={site.plane.kubeconfig(account)}"],
        env=environment(site.folder) | {"PYTHONPATH": str(ROOT), "STOP_AT": stop_at},
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    site.stack.enter_context(process)
    site.stack.callback(process.kill)
    return process


def ended(process):
    """Return the exit status, the JSON, and standard error."""
    out, err = process.communicate(timeout=90)
    return process.returncode, out and json.loads(out), err


def drain(site, *flags, **options):
    return ended(started(site, *flags, **options))


def hear(process, words):
    heard = ""
    while not heard.endswith(words):
        heard += (letter := os.read(process.stderr.fileno(), 1).decode(errors="ignore"))
        assert letter or process.poll() is None, heard
    return heard


def fates(plan):
    return {
        job_of(e["name"]): (e["evicted"], e["state"], *e["nodes"]) for e in plan["execution"]["workloads"]
    }


def test_a_drain_that_is_killed_goes_on_with_the_same_rack_beside_a_controller(site):
    jobs = [("q/a", 8, 10, "n1"), ("q/b", 4, 10, "n2"), ("q/c", 8, 90, "n3"), ("q/d", 4, 90, "n4")]
    racks(site, *jobs)
    controller, flags = site.control(), ("--level=rack", "--yes")
    assert drain(site, *flags, stop_at="SIGKILL 1")[0] == -signal.SIGKILL and cordoned(site) == {"n1"}
    status, _, said = drain(site, *flags, stop_at="SIGINT 2")
    assert status == 130 and "Run the same command again" in said and len(evictions(site)) == 1
    status, plan, _ = drain(site, *flags)
    assert (status, plan["domains"], cordoned(site)) == (0, ["r1"], {"n1", "n2"})
    assert fates(plan) == {"q/a": (True, "waits"), "q/b": (True, "started", "n4")}
    assert evictions(site) == {"q/a": {"Drained": 1}, "q/b": {"Drained": 1}}
    assert site.is_vetoed() and not controller.records()


def test_a_job_that_lands_before_the_cordon_is_asked_about_and_no_takes_the_cordon_back(site):
    racks(site, ("q/a", 4, 10, "n1"), nodes=NODES[:1])
    keyboard, terminal = pty.openpty()
    site.stack.callback(os.close, keyboard)
    site.stack.callback(os.close, terminal)
    process = started(site, "--node=n1", stdin=terminal)
    assert "late" not in hear(process, "[y/N]") and not cordoned(site)
    site.run(("q/late", 4, 0))
    os.write(keyboard, b"y\n")
    assert "evicts 2 workloads" in hear(process, "[y/N]") and cordoned(site) == {"n1"}
    os.write(keyboard, b"n\n")
    assert ended(process)[:2] == (2, "") and not cordoned(site) and not evictions(site)
    assert "annotations" not in nodes_of(site)["n1"]["metadata"]


def test_with_patience_one_finishes_one_checkpoints_and_one_becomes_protected(site):
    racks(site, *((f"q/{name}", 2, 30, "n1") for name in ("ends", "saves", "serves")), nodes=NODES[:1])
    process = started(site, "--node=n1", "--yes", "--deadline=10m", "--protect=do-not-evict=tier=serving")
    assert "unless it ends" in hear(process, "cordoned n1")
    hear(process, "waiting")
    site.finish("q/ends")
    saved = {"annotations": {"reprieve/last-checkpoint": stamp(datetime.now(UTC))}}
    for key, metadata in ("q/saves", saved), ("q/serves", saved | {"labels": {"tier": "serving"}}):
        site.plane.client.patch(site.address(site.workload(key)), json={"metadata": metadata}, headers=MERGE)
    status, plan, _ = ended(process)
    assert (status, list(map(job_of, plan["execution"]["left"]))) == (1, ["q/serves"])
    assert fates(plan) == {
        "q/ends": (False, "finished"),
        "q/saves": (True, "waits"),
        "q/serves": (False, "protected", "n1"),
    }


def test_a_queue_is_drained_only_with_its_quota_in_force_the_rights_and_a_yes(site):
    site.open(b.flavor(), b.queue("q", 8))
    site.run(("q/old", 4, 90), ("q/new", 4, 5))
    flags = "--queue=q", f"--quota={b.GPU}=4"
    status, _, said = drain(site, *flags, "--yes")
    assert status == 2 and "again at once" in said
    lower = b.queue("q", 4)[0]
    site.plane.client.patch(site.address(lower), json={"spec": lower["spec"]}, headers=MERGE)
    site.objects = [b.flavor(), *b.queue("q", 4)]
    assert "you may not patch workloads/status" in drain(site, *flags, "--yes", account="recorder")[2]
    assert "no terminal" in drain(site, *flags)[2] and not evictions(site)
    status, plan, _ = drain(site, *flags, "--yes")
    assert (status, fates(plan), site.running()) == (0, {"q/new": (True, "waits")}, {"q/old"})


def test_a_gang_starts_in_the_cheapest_rack_with_no_controller_though_the_drain_is_killed(site):
    queues = [*b.queue("q", 32, within="Never"), *b.queue("far", 32, cohort=None)]
    jobs = [("q/a", 4, 10, "n1"), ("far/b", 4, 10, "n2"), ("q/c", 4, 90, "n3"), ("q/d", 4, 90, "n4")]
    racks(site, *jobs, queues=queues, drain=1)
    site.submit("q/gang", 8, count=2, topologyRequest={"required": RACK})
    site.until(lambda: site.workload("q/gang").get("status"))
    assert drain(site, "--for=q/gang", "--yes", stop_at="SIGKILL 2")[0] == -signal.SIGKILL
    status, plan, _ = drain(site, "--for=q/gang", "--yes")
    found = fates(plan)
    assert (status, found.pop("q/gang"), cordoned(site)) == (0, (False, "started", "n1", "n2"), set())
    assert sorted(found.values()) == [(True, "started", "n3"), (True, "started", "n4")]
    assert evictions(site) == {"q/a": {"Drained": 1}, "far/b": {"Drained": 1}}
