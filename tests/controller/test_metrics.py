"""What a scrape shows, in a cluster whose clock the test moves."""

import json
import re

import pytest
import yaml
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from reprieve.cluster import from_objects, state_as
from reprieve.controller import metrics
from reprieve.controller.queue_gauges import queue_gauges
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.state import KueueState
from reprieve_models.control import ControlRecord
from tests import builders as b
from tests.controller.promises import PROTECTED
from tests.controller.scenes import smalls
from tests.controller.world import World
from tests.shared import ROOT

SERVING = {"doNotEvict": {"matchLabels": PROTECTED}}
ITS_NAME = "do-not-evict=tier=serving of PreemptionPolicy rules"
PREFIX = "reprieve_control_"
FILES = ROOT / "charts/reprieve/files"


class Scraped(World):
    def __init__(self, *queues, policy=None):
        super().__init__(b.flavor(), *queues)
        if policy:
            self.server.put_policy(policy)
        self.run(1)
        self.registry = metrics.Metrics(self.controller).registry

    def samples(self):
        families = text_string_to_metric_families(generate_latest(self.registry).decode())
        return [each for family in families for each in family.samples]

    def by(self, label, name):
        """Scrape, and return those values of a metric that are not zero."""
        return {e.labels[label]: e.value for e in self.samples() if e.name == PREFIX + name and e.value}


def barred(**more):
    world = Scraped(b.queue("a", 8), policy=b.policy("rules", SERVING | more))
    world.start(("a/serving", 8), labels=PROTECTED)
    world.submit("a/urgent", 4)
    return world


def test_a_saving_goes_to_the_team_that_was_spared_and_a_cost_to_the_one_that_paid():
    world = Scraped(b.queue("a", 8), b.queue("b", 0), b.queue("c", 0))
    world.start(("b/big", 4), *((key, 1) for key in smalls("c")))
    world.submit("a/urgent", 4)
    world.run(2)
    assert world.by("queue", "evictions_spared_total") == {"a": 3}
    assert world.by("queue", "team_evictions_spared_total") == {"c": 4}
    assert world.by("queue", "team_evictions_added_total") == {"b": 1}
    saved = world.logged("evict")[0].by_queue
    assert world.by("queue", "team_work_saved_gpu_hours_total") == {"c": saved["c"].work_saved}
    assert world.by("queue", "team_work_added_gpu_hours_total") == {"b": -saved["b"].work_saved}


def test_a_wait_for_a_protection_is_counted_from_zero_with_its_minutes():
    world = barred()
    world.run(30)
    assert world.by("protection", "protection_waits_total") == {}
    assert world.by("protection", "protection_waits_total") == {ITS_NAME: 1}
    assert world.by("cause", "queue_pending_workloads") == {"protection": 1}
    world.finish("a/serving")
    world.run(1)
    assert world.by("queue", "protection_wait_minutes_total") == {"a": pytest.approx(0.5, abs=0.03)}
    assert world.by("queue", "protection_waits_total") == {"a": 1}
    assert world.by("cause", "queue_pending_workloads") == {}


def test_a_preemptor_that_cannot_be_held_is_a_wait_too():
    world = barred()
    world.server.store(world.server.workloads["a/urgent"] | {"status": {"requeueState": {"count": 1}}})
    world.run(5)
    assert [each.value for each in world.samples() if each.name == f"{PREFIX}refused_workloads"] == [1]
    assert world.by("protection", "protection_waits_total") == {ITS_NAME: 1}


def test_a_hold_for_patience_is_no_wait_for_a_protection():
    world = Scraped(b.queue("a", 8), policy=b.policy("rules", patience={}))
    world.start(("a/low", 8))
    world.submit("a/urgent", 4)
    world.run(2)
    assert world.by("cause", "queue_pending_workloads") == {"patience": 1}
    assert world.by("queue", "holds_total") == {"a": 1}
    assert world.by("queue", "protection_waits_total") == {}


def test_a_preemptor_whose_victim_drains_is_preempting():
    world = Scraped(b.queue("a", 8))
    world.start(("a/low", 8), drain=60)
    world.submit("a/urgent", 4)
    world.run(5)
    assert world.by("cause", "queue_pending_workloads") == {"preempting": 1}


def test_a_soft_protection_that_gave_way_is_not_overruled():
    world = barred(soft=True)
    world.run(3)
    assert world.by("queue", "protections_gave_way_total") == {"a": 1}
    assert world.by("queue", "protections_overruled_total") == {}


def record(action, protection):
    who = {"preemptor": "a/urgent", "uid": "1", "queue": "a"}
    return ControlRecord(time=b.NOW, mode="act", action=action, message="", protection=protection, **who)


def test_each_record_of_a_hard_protection_that_was_broken_is_one_victim():
    world = Scraped(b.queue("a", 8))
    for reader in world.controller.journal.readers:
        reader(record("overruled", ITS_NAME))
    assert world.by("queue", "protections_overruled_total") == {"a": 1}
    assert world.by("queue", "protections_gave_way_total") == {}
    assert world.by("queue", "protection_waits_total") == {}


def test_protections_beyond_the_limit_share_one_label(monkeypatch):
    monkeypatch.setattr(metrics, "_MOST_PAIRS", 2)
    waits = metrics.ProtectionWaits()
    for name in "pqrsp":
        waits.count(record("hold", name))
    list(waits.collect())
    found = {each.labels["protection"]: each.value for each in next(waits.collect()).samples}
    assert found == {"p": 2, "q": 1, "other": 2}


def test_usage_and_borrowing_are_read_without_a_table(monkeypatch):
    world = Scraped(b.queue("a", 2), b.queue("b", 6))
    world.start(("a/big", 5), ("b/small", 1))
    monkeypatch.delattr(Snapshot, "table")
    assert world.by("queue", "queue_usage") == {"a": 5, "b": 1}
    assert world.by("queue", "queue_nominal_quota") == {"a": 2, "b": 6}
    assert world.by("queue", "queue_borrowed") == {"a": 3}
    assert world.by("resource", "queue_borrowed") == {b.GPU: 3}


def gauges_of(*objects):
    snapshot = state_as(from_objects([b.flavor(), *objects]), KueueState).snapshot
    return [each for family in queue_gauges("q", snapshot, b.NOW) for each in family.samples if each.value]


def test_cpu_is_in_cores():
    queue = b.queue("a", 8)
    [group] = queue[0]["spec"]["resourceGroups"]
    group["coveredResources"] = ["cpu"]
    group["flavors"][0]["resources"] = [{"name": "cpu", "nominalQuota": "1500m"}]
    assert [(each.name, each.value) for each in gauges_of(*queue)] == [("q_nominal_quota", 1.5)]


def said(*pod_sets):
    message = "; ".join(f"couldn't assign flavors to pod set main: {each}" for each in pod_sets)
    return {"conditions": [{"type": "QuotaReserved", "status": "False", "message": message}]}


SHORT = "insufficient unused quota for nvidia.com/gpu in flavor a, 2 more needed"
LARGE = "insufficient quota for nvidia.com/gpu in flavor b, request > maximum capacity (9 > 8)"


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        ({}, "behind-others"),
        (said(SHORT), "quota"),
        (said(LARGE), "too-large"),
        (said(f"{LARGE}, {SHORT}"), "quota"),
        (said(SHORT, LARGE), "too-large"),
        (said('topology "site" doesn\'t allow to fit any of 1 pod(s)'), "topology"),
        (said('topology "site" allows to fit only 1 out of 2 pod(s)'), "topology"),
        (said("flavor a doesn't match node affinity"), "no-flavor"),
        (said(f"{SHORT}. Preempting 1 workload(s) failed, will retry."), "preempting"),
        (said(SHORT) | {"requeueState": {"requeueAt": "2099-01-01T00:00:00Z"}}, "back-off"),
        ({"admissionChecks": [{"name": "check", "state": "Rejected"}]}, "inadmissible"),
    ],
)
def test_the_cause_is_what_the_conditions_show(status, cause):
    *_, found = gauges_of(*b.queue("a", 8), b.pending("a/job", 4) | {"status": status})
    assert (found.labels, found.value) == ({"queue": "a", "cause": cause}, 1)


def test_jobs_in_missing_queues_share_one_series():
    found = gauges_of(b.pending("typo/job", 4), b.pending("other/job", 4))
    assert [(each.labels, each.value) for each in found] == [({"queue": "", "cause": "inadmissible"}, 2)]


def test_every_metric_and_label_of_the_dashboard_and_the_alerts_is_exported():
    world = barred()
    world.search_s = 0.5
    world.run(2)
    world.server.put_policy(b.policy("rules"))
    world.run(3)
    samples = world.samples()
    dashboard = json.loads((FILES / "dashboard.json").read_text())
    [alerts] = yaml.safe_load((FILES / "alerts.yaml").read_text())["groups"]
    targets = [each for panel in dashboard["panels"] for each in panel["targets"]]
    queries = [each["expr"] for each in (*targets, *alerts["rules"])]
    assert len(queries) > 30
    for query in queries:
        labels = re.findall(r"(\w+)(?:=~?|!=)\"", query) + re.findall(r"by \(([^)]*)\)", query)
        for name in re.findall(rf"{PREFIX}\w+", query):
            exported = [each.labels.keys() for each in samples if each.name == name]
            assert exported, name
            assert {one for each in labels for one in each.split(", ")} <= exported[0], query
    made = [each for each in dashboard["panels"] if each["title"].startswith("Evictions made")]
    assert made and all('mode="act"' in each["targets"][0]["expr"] for each in made)
