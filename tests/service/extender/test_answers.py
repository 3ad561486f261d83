"""The extender's answers, on a cluster that the tests hold in memory."""

import asyncio
import json
import threading
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client import CollectorRegistry
from pydantic import TypeAdapter

from reprieve.client.apiserver import WatchEvent
from reprieve.service.extender import advice
from reprieve.service.extender.answers import Extender
from reprieve.service.extender.state import NodeVictims
from reprieve.service.extender.watcher import Watcher
from reprieve.service.replies import RefusalError, parsed
from reprieve_models.extender import PreemptionCall
from tests import builders as b
from tests.programs import until
from tests.service.extender import pods as p

CALL = TypeAdapter(PreemptionCall)
STOCK, OURS = {"n1": p.SMALL}, {"n1": ["big"]}


class Scene:
    """Stands in for the API server. The watches show the objects as they were at the start."""

    def __init__(self, *objects, active=True, seconds=30):
        self.objects = {each["metadata"]["name"]: each for each in objects}
        for name, each in self.objects.items():
            each["metadata"].setdefault("uid", name)
        self._registry, view = CollectorRegistry(), Watcher(self)
        self._extender = Extender(view, active=active, time_limit=seconds, registry=self._registry)
        view.start()
        until(lambda: view.is_current)
        view.stop()

    def require_watch(self, resource):
        pass

    def follow(self, resource, stop):
        yield from [
            *self.items(resource, lambda each: WatchEvent("item", "", each)),
            WatchEvent("listed", "1"),
        ]
        stop.wait()

    def items(self, resource, keep, seconds=None):
        found = [each for each in self.objects.values() if each["kind"] == resource.kind]
        for field, _, value in (each.partition("=") for each in resource.fields.split(",")):
            if field in ("metadata.name", "spec.nodeName"):
                part, name = field.split(".")
                found = [each for each in found if each[part].get(name) == value]
        return list(map(keep, found))

    def reply(self, body):
        return asyncio.run(self._extender.answer(parsed(CALL, json.dumps(body).encode())))

    def ask(self, offers=STOCK, pod=None, violations=(), **spec):
        """Return the victims by node, and the result that was counted."""
        before = self.counts()
        nodes = {
            node: {"Pods": [{"UID": uid} for uid in uids], "NumPDBViolations": int(node in violations)}
            for node, uids in offers.items()
        }
        reply = self.reply({"Pod": pod or p.pod("new", 4, 100, **spec), "NodeNameToMetaVictims": nodes})
        (result,) = [name for name, number in self.counts().items() if number > before[name]]
        found = reply["NodeNameToMetaVictims"].items()
        return {node: [each["UID"] for each in victims["Pods"]] for node, victims in found}, result

    def counts(self, name="reprieve_extender_calls_total"):
        samples = [each for family in self._registry.collect() for each in family.samples]
        return {each.labels.get("result"): each.value for each in samples if each.name == name}


def edited(manifest, **parts):
    return manifest | {name: manifest.get(name, {}) | fields for name, fields in parts.items()}


def big(**parts):
    return edited(p.crowded()[1], **parts)


def leaving(minutes):
    return {"deletionTimestamp": (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()}


@pytest.mark.parametrize(
    "spec",
    [
        {"affinity": p.shuns(app="web")},
        {"affinity": {"podAffinity": p.shuns(app="web")["podAntiAffinity"]}},
        {"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]},
        {"ports": [{"containerPort": 80, "hostPort": 80}]},
        {"initContainers": [{"ports": [{"hostPort": 80}]}]},
        {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]},
        {"volumes": [{"name": "data", "aFutureSource": {}}]},
        {"resourceClaims": [{"name": "gpu"}]},
        {"schedulingGroup": {"podGroupName": "gang"}},
        {"tolerations": [{"operator": "AFutureOperator"}]},
    ],
)
def test_what_is_not_modelled_in_the_pod_changes_nothing(spec):
    assert Scene(*p.crowded()).ask(**spec) == (STOCK, "unmodelled")


def test_what_cannot_bear_on_the_fit_is_no_obstacle():
    harmless = {
        "ports": [{"containerPort": 80}],
        "volumes": [{"name": "token", "projected": {}}, {"name": "scratch", "emptyDir": {}}],
        "topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}],
        "nodeSelector": {b.HOST: "n1"},
    }
    assert Scene(*p.crowded(affinity=p.shuns(app="web"))).ask(**harmless) == (OURS, "fewer")


@pytest.mark.parametrize(
    ("change", "result"),
    [
        (big(spec={"affinity": p.shuns()}), "unmodelled"),
        (big(spec={"priority": "high"}), "unmodelled"),
        (big(status={"conditions": [b.condition("PodResizeInProgress")]}), "unmodelled"),
        (big(spec={"priority": 11}), "no-saving"),
        (big(metadata={"annotations": {"kubernetes.io/config.mirror": "x"}}), "no-saving"),
        (big(metadata=leaving(-1)), "no-saving"),
        (big(metadata=leaving(+24 * 60), spec={"priority": 11}), "fewer"),
        (p.budget("keep", {"app": "big"}), "no-saving"),
        (p.budget("keep", {"app": "big"}, allowed=1), "fewer"),
        (p.budget("keep", {"app": "big"}, disrupted=["big"]), "fewer"),
        (p.budget("keep", {"app": "other"}), "fewer"),
        (p.budget("the-scheduler-breaks-it-more", {}), "fewer"),
        (p.node("n1", 9), "stale"),
        (p.node("n1", 7), "stale"),
        (edited(p.node("n1"), spec={"unschedulable": True}), "stale"),
        (edited(p.pod("ahead", 1, 100), status={"nominatedNodeName": "n1"}), "stale"),
        (edited(p.pod("behind", 1, 99), status={"nominatedNodeName": "n1"}), "fewer"),
        (edited(p.pod("new", 4, 100), status={"nominatedNodeName": "n1"}), "fewer"),
    ],
)
def test_what_else_is_in_the_cluster(change, result):
    assert Scene(*p.crowded(), change).ask() == (OURS if result == "fewer" else STOCK, result)


@pytest.mark.parametrize("offers", [{"n1": [*p.SMALL, "unseen"]}, STOCK | {"unseen": ["other"]}])
def test_an_unknown_pod_or_node_means_that_we_are_behind(offers):
    assert Scene(*p.crowded()).ask(offers) == (offers, "stale")


def test_a_pod_that_the_watch_has_not_shown_yet_is_noticed():
    scene = Scene(*p.crowded())
    scene.objects["late"] = p.pod("late", 1, 500, "n1")
    assert scene.ask() == (STOCK, "stale")


def test_the_guard_is_set_by_the_node_that_the_scheduler_would_pick():
    second = [p.node("n2", 4), *(p.pod(f"low-{n}", 2, -5, "n2") for n in range(2))]
    offers = STOCK | {"n2": ["low-0", "low-1"]}
    assert Scene(*p.crowded(), *second).ask(offers) == (offers, "no-saving")
    assert Scene(*p.crowded(), *second).ask(offers, violations=["n2"]) == (OURS, "fewer")


def test_a_second_call_is_held_to_the_eviction_that_has_begun():
    """The scheduler asks again before it has seen our victim go. Its own four must not go as well."""
    scene = Scene(*p.crowded())
    assert [scene.ask(), scene.ask()] == [(OURS, "fewer")] * 2
    del scene.objects["big"]
    assert scene.ask() == (OURS, "repeat")
    assert scene.counts("reprieve_extender_victims_saved_total") == {None: 3}


def test_in_shadow_mode_even_a_second_call_changes_nothing():
    scene = Scene(*p.crowded(), active=False)
    assert scene.ask() == (STOCK, "fewer")
    del scene.objects["big"]
    assert scene.ask() == (STOCK, "stale")


def test_a_search_that_hangs_is_not_waited_for(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(advice, "fewest", lambda *_: released.wait(60) and None)
    assert Scene(*p.crowded(), seconds=0.05).ask() == (STOCK, "time")
    released.set()


@pytest.mark.parametrize("victims", [["small-0"], ["big", "big"], [], None])
def test_a_search_that_is_wrong_or_fails_is_not_believed(monkeypatch, victims):
    def search(case, deadline):
        return NodeVictims("n1", tuple(case.infos["n1"].pods[name] for name in victims))

    monkeypatch.setattr(advice, "fewest", search)
    assert Scene(*p.crowded()).ask() == (STOCK, "error")


@pytest.fixture(scope="module")
def scene():
    return Scene(*p.crowded())


JUNK = [None, {}, [], "", 0, -1, 2**70, True, "big", [None], [{}], {"n1": None}, {"": {}}]
PLACES = [
    (),
    ("Pod",),
    ("Pod", "spec"),
    ("Pod", "spec", "containers"),
    ("Pod", "metadata", "uid"),
    *(
        (key, *rest)
        for key in ["NodeNameToVictims", "NodeNameToMetaVictims"]
        for rest in [(), ("n1",), ("n2",)]
    ),
    ("NodeNameToMetaVictims", "n1", "Pods"),
    ("NodeNameToMetaVictims", "n1", "Pods", 0),
    ("NodeNameToMetaVictims", "n1", "Pods", 0, "UID"),
    ("NodeNameToMetaVictims", "n1", "NumPDBViolations"),
]


@pytest.mark.parametrize("place", PLACES, ids=str)
def test_no_input_gives_an_empty_map_or_a_null_node(scene, place):
    """A refusal is safe: it fails the call, and an ignorable extender is then left out."""
    for junk in JUNK:
        offers = {"n1": {"Pods": [{"UID": uid} for uid in p.SMALL]}}
        call = {"Pod": p.pod("new", 4, 100), "NodeNameToVictims": {}, "NodeNameToMetaVictims": offers}
        holder = parent = {"call": call}
        *path, last = "call", *place
        for step in path:
            parent = parent[step]
        parent[last] = junk
        try:
            nodes = scene.reply(holder["call"])["NodeNameToMetaVictims"]
        except RefusalError as refusal:
            assert refusal.reply.status == 422
        else:
            assert nodes
            assert all(
                name and each["Pods"] and all(pod["UID"] for pod in each["Pods"])
                for name, each in nodes.items()
            )
    assert not scene.counts()["error"]
