"""From the body of a request to its reply, without a server."""

import codecs
import inspect
import json

import pytest

import reprieve
from reprieve.service.questions import QUESTIONS
from reprieve.service.replies import reply_to
from tests import builders as b
from tests.kueue.auditing.histories import SMALL, crowded
from tests.shared import ROOT

OBJECTS = list(crowded().objects.values())
PLAIN = ("queues", "jobs", "nodes")
ASK = {"objects": OBJECTS, "workload": "team/new"}


def post(route, body, most_seconds=60):
    reply = reply_to(route, body if isinstance(body, bytes) else json.dumps(body).encode(), most_seconds)
    return reply.status, json.loads(reply.body)


@pytest.mark.parametrize("question", QUESTIONS.values())
def test_a_request_takes_every_option_of_its_function(question):
    parameters = inspect.signature(question.function).parameters.keys()
    assert question.model_fields.keys() == parameters - {"cluster"} | {"objects", "now", "facts", *PLAIN}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"policy": "largest-first"},
        {"objective": ["lost-work", "victims"], "guard": False, "weights": {b.GPU: 2}},
        {"flavors": {"main": {b.GPU: "a"}}, "rivals": True, "time_limit": 60},
        {"protections": ["queue-budget=0", "do-not-evict=example.com/tier in (a,b)"]},
    ],
)
def test_solve_gives_the_librarys_plan(options):
    plan = reprieve.solve(reprieve.from_objects(OBJECTS, b.NOW), "team/new", **options)
    assert post("solve", ASK | options | {"now": b.NOW.isoformat()}) == (200, plan.model_dump(mode="json"))


def test_a_list_nulls_and_a_byte_order_mark_change_nothing():
    body = ASK | {"objects": {"apiVersion": "v1", "kind": "List", "items": OBJECTS}, "policy": None}
    assert post("solve", codecs.BOM_UTF8 + json.dumps(body).encode()) == post("solve", ASK)


def test_check_takes_a_plan_or_a_bare_proposal():
    plans = [post("solve", ASK)[1], {"victims": SMALL}, {"victims": SMALL[:3]}]
    assert [post("check", ASK | {"plan": each})[1]["legal"] for each in plans] == [True, True, False]


def test_a_yunikorn_quota_is_enforced():
    files = [ROOT / "examples" / name for name in ("yunikorn-dump.json", "yunikorn-queues.yaml")]
    cluster = reprieve.load(*files)
    body = {"objects": [cluster.source("StateDump"), cluster.source("QueueConfig")], "queue": "root.research"}
    plan = reprieve.enforce_quota(cluster, "root.research")
    assert plan.victims
    assert post("enforce-quota", body) == (200, plan.model_dump(mode="json"))


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"workload": None}, "workload", "valid string"),
        ({"workload": "team/old"}, "workload", "team/old"),
        ({"objects": "dump.yaml"}, "objects", "objects: Input should be a valid array"),
        ({"objects": []}, "objects", "found no Kueue objects"),
        ({"objects": [b.flavor(), b.pending("team/new", "many")]}, "objects[1]", "requests.nvidia.com/gpu"),
        ({"polcy": "greedy"}, "polcy", "no such key"),
        ({"policy": "os.system"}, "policy", "expected one of"),
        ({"policy": "mine=/some/file"}, "policy", "must be an amount"),
        ({"objective": "victims,mine=costs.csv"}, "objective", "must be an amount"),
        ({"protections": ["mine=https://example.invalid"]}, "protections", "must be an amount"),
        ({"protections": ["min-runtime=soon"]}, "protections", "expected a duration"),
        ({"protections": ["unheard-of"]}, "protections", "expected one of"),
        ({"objective": 3}, "objective", "objective: Input should be a valid string"),
        ({"time_limit": float("nan")}, "time_limit", "finite"),
        ({"weights": {"cpu": -1}}, "weights", "from 0"),
        ({"now": "2026-01-01T00:00:00"}, "now", "timezone"),
        ({"facts": {"predicates": []}}, "facts", ""),
    ],
)
def test_bad_input_names_its_field(change, field, words):
    status, fault = post("solve", ASK | change)
    assert (status, fault["field"]) == (422, field)
    assert words in fault["detail"]


def test_a_misspelt_proposal_is_not_taken_for_an_empty_one():
    fault = {"detail": "plan.victim: there is no such key", "field": "plan"}
    assert post("check", ASK | {"plan": {"victim": SMALL}}) == (422, fault)


def test_the_servers_time_limit_refuses_more_and_caps_the_default():
    status, fault = post("solve", ASK | {"time_limit": 2}, most_seconds=1)
    assert (status, fault["field"]) == (413, "time_limit")
    assert post("solve", ASK, most_seconds=1e-9)[1]["proof"] == "bounded"


def test_a_policy_among_the_objects_applies_and_a_protection_may_be_soft():
    status, plan = post("solve", ASK | {"objects": [*OBJECTS, b.policy("rules", {"doNotEvict": {}})]})
    assert (status, plan["outcome"]) == (200, "blocked")
    status, plan = post("solve", ASK | {"protections": ["soft:do-not-evict=!absent"]})
    assert (status, plan["warnings"][-1]["code"]) == (200, "protection-gave-way")
