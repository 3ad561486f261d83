"""Building, changing and refusing plain objects, in Python, in files and over HTTP."""

import json
import pickle
import re
import subprocess
import sys

import pytest
import yaml

import reprieve
from reprieve import InputError, Job, Node, Queue
from reprieve_models.plain import Document
from tests import builders as b
from tests import programs
from tests.plain.test_twins import FOREIGN
from tests.plain.worlds import ago
from tests.service.test_questions import post
from tests.shared import ROOT

EXAMPLE = ROOT / "examples/plain.yaml"
QUEUES = [Queue("org"), *(Queue(name, parent="org", guarantee={"gpu": 8}) for name in ("vision", "speech"))]
NODES = [Node(f"n{n}", capacity={"gpu": 8, "cpu": 4}, within={"rack": f"r{n // 2}"}) for n in range(4)]


def job(name="new", queue="vision", gpus=8, **fields):
    return Job(name, **{"queue": queue, "requests": {"gpu": gpus}} | fields)


def full():
    running = [job("old", started=ago(300)), job("young", started=ago(60), labels={"keep": "yes"})]
    return reprieve.from_queues(QUEUES, [*running, job(queue="speech")], now=b.NOW)


def test_a_gpu_weighs_one_and_protections_see_labels():
    plan = reprieve.solve(full(), "new", objective="least-lost-work")
    assert (b.names(plan), plan.measures["lost-work"], plan.warnings) == (["young"], 8, [])
    assert b.names(reprieve.solve(full(), "new", protections="do-not-evict=keep")) == ["old"]
    assert reprieve.solve(full(), "new", protections="min-runtime=6h").outcome == "blocked"


def test_checkpoints_and_restarts_count():
    saved = job("old", started=ago(300), checkpoint=ago(15), restart_s=900)
    plan = reprieve.solve(full().update(saved), "new", objective="least-lost-work")
    assert (b.names(plan), plan.measures["lost-work"]) == (["old"], 4)
    assert full().update(saved).job("old") == saved


def test_a_plug_in_may_pass_on_the_greedy_or_name_its_own_victims():
    class Oldest:
        name = "oldest"

        def propose(self, situation):
            assert b.names(situation.greedy) == ["young"]
            return reprieve.Proposal(victims=[max(situation.candidates, key=lambda e: e.running_s).name])

    assert b.names(reprieve.solve(full(), "new", policy=Oldest())) == ["old"]


def test_a_policy_gives_patience():
    plan = reprieve.solve(full().update([b.policy(patience={})]), "new")
    assert plan.patience.holds and not FOREIGN.search(plan.patience.message)


def test_apply_counts_the_eviction_and_the_cluster_can_be_sent():
    after = pickle.loads(pickle.dumps(full().apply(reprieve.solve(full(), "new"))))
    assert after.job("young") == job("young", labels={"keep": "yes"}, evictions=1)
    assert (after.pending(), reprieve.solve(after, "young").scheduler) == (["young"], "greedy")


@pytest.mark.parametrize("gone", ["old", ("Job", "old"), job("old")])
def test_a_job_is_removed_by_any_of_its_names(gone):
    assert reprieve.solve(full().update(remove=[gone]), "new").outcome == "fits"


def test_queues_change_under_their_jobs():
    more = full().update(Queue("org", guarantee={"gpu": 8, "memory": "64Gi"}))
    assert reprieve.solve(more, "new").outcome == "fits" and more.jobs() == full().jobs()
    with pytest.raises(InputError, match="Job new: queue: there is no queue 'speech'"):
        full().update(remove=[QUEUES[2]])
    assert full().update(remove=[QUEUES[2], "new"]).pending() == []
    with pytest.raises(InputError, match="Job new: queue: speech has queues under it"):
        full().update(Queue("asr", parent="speech"))


def test_what_only_nodes_have_limits_a_job_too():
    def outcome(cpus):
        new = job(requests={"gpu": 1, "cpu": cpus})
        plan = reprieve.solve(reprieve.from_queues(QUEUES, [new], NODES), "new")
        return plan.outcome, plan.warnings

    assert [outcome("3500m"), outcome(4.5)] == [("fits", []), ("blocked", [])]


def test_levels_are_ordered_by_how_they_nest():
    nodes = [Node(f"n{n}", capacity={"gpu": 4}, within={"rack": f"r{n}", "zone": "z"}) for n in range(2)]
    gangs = [job(level, gpus=4, tasks=2, required_level=level) for level in ("rack", "zone")]
    cluster = reprieve.from_queues(QUEUES, gangs, nodes)
    assert [reprieve.solve(cluster, each.name).outcome for each in gangs] == ["blocked", "fits"]


@pytest.mark.parametrize(
    ("make", "object", "field", "message"),
    [
        (lambda: job(gpus="lots"), "Job new", "requests", "not a quantity"),
        (lambda: job(gpus=-1), "Job new", "requests", "negative"),
        (lambda: job(gpus=0.5), "Job new", "requests", "not whole"),
        (lambda: job(started=b.NOW.replace(tzinfo=None)), "Job new", "started", "timezone"),
        (lambda: job(prio=1), "Job new", "prio", "not permitted"),
        (lambda: job(queue="visoin"), "Job new", "queue", "did you mean vision?"),
        (lambda: job(queue="org"), "Job new", "queue", "has queues under it"),
        (lambda: job(requests={"gpus": 1}), "Job new", "requests", "did you mean gpu?"),
        (lambda: job(requests={"cpu": 1}), "Job new", "requests", "no queue has a guarantee"),
        (lambda: job(required_level="row"), "Job new", "required_level", "no level 'row'"),
        (lambda: job(started=b.NOW), "Job new", "nodes", "a node for each task"),
        (lambda: job(started=b.NOW, nodes=["n9"]), "Job new", "nodes", "there is no node 'n9'"),
        (lambda: job(stopping=True), "Job new", "stopping", "has started"),
        (lambda: [job(), job(gpus=1)], "Job new", "name", "another has this name"),
        (lambda: Queue("x", parent="orgs"), "Queue x", "parent", "did you mean org?"),
        (lambda: Queue("x", parent="x"), "Queue x", "parent", "leads back"),
        (lambda: Queue("x", borrowing_limit={"gpu": 1}), "Queue x", "borrowing_limit", "with a parent"),
        (lambda: Queue("x", parent="org", lending_limit={"tpu": 1}), "Queue x", "lending_limit", "'tpu'"),
        (lambda: Node("x", capacity={"gpu": 1}), "Node x", "within", "the same levels"),
    ],
)
def test_an_error_names_the_callers_object_and_field(make, object, field, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        reprieve.from_objects([QUEUES, NODES, make()])
    assert (caught.value.object, caught.value.field) == (object, field)
    assert not FOREIGN.search(str(caught.value))


@pytest.mark.parametrize(
    ("name", "message"), [("old", "Job old is not pending"), ("my pod", "no job 'my pod'")]
)
def test_so_does_an_error_of_a_decision(name, message):
    with pytest.raises(InputError, match=message) as caught:
        reprieve.solve(full(), name)
    assert "namespace" not in str(caught.value)


def test_plain_objects_do_not_mix_with_kueues():
    with pytest.raises(InputError, match="cannot be mixed"):
        reprieve.from_objects([*QUEUES, *b.queue("team", 8)])
    with pytest.raises(InputError, match="cannot be mixed"):
        b.cluster(b.flavor(), b.queue("team", 8)).update([job()])


def test_a_document_is_the_same_in_any_form(tmp_path):
    document, plan = yaml.safe_load(EXAMPLE.read_text()), reprieve.solve(reprieve.load(EXAMPLE), "finetune")
    text = json.dumps(document, default=str)
    (tmp_path / "all.json").write_text(text)
    assert b.names(plan) == ["pretrain"] and reprieve.solve(reprieve.load(tmp_path), "finetune") == plan
    for key in document:
        (tmp_path / f"{key}.yaml").write_text(yaml.dump({"jobs": None, key: document[key]}))
    assert reprieve.solve(reprieve.load(*tmp_path.glob("*.yaml")), "finetune") == plan
    for body in (json.loads(text), {"objects": json.loads(text)}):
        assert post("solve", body | {"workload": "finetune"}) == (200, plan.model_dump(mode="json"))
    status, fault = post("solve", json.loads(text) | {"workload": "x", "jobs": [{"name": "x"}]})
    assert (status, fault["field"]) == (422, "jobs") and fault["detail"].startswith("Job x: queue:")


@pytest.mark.parametrize(
    "slip", [{"priority": "high"}, {"started": b.NOW.replace(tzinfo=None)}, {"tasks": 0}, {"start": b.NOW}]
)
def test_a_slip_in_a_copy_names_its_job_and_field(slip):
    with pytest.raises(InputError) as raised:
        job().model_copy(update=slip)
    assert (raised.value.object, raised.value.field) == ("Job new", *slip)


@pytest.mark.parametrize("call", [reprieve.audit, reprieve.simulate, reprieve.assess])
def test_a_document_alone_is_refused_as_a_history_in_its_own_words(call):
    with pytest.raises(InputError, match="plain queues and jobs have no history"):
        call(EXAMPLE)


def test_copies_are_equal_and_can_be_kept_in_a_set():
    changed = job().model_copy(update={"priority": 3})
    assert {job(), job().model_copy(), changed} == {job(), job(priority=3)}


def test_an_unknown_key_is_left_out_unless_it_looks_like_a_slip():
    def loaded(**fields):
        return reprieve.from_objects({"queues": QUEUES, "jobs": [job().model_dump() | fields]})

    for cluster in (loaded(owner="me"), loaded(owner="me").update(Queue("other", parent="org"))):
        assert "a job has no key 'owner'" in cluster.warnings[0].message
    with pytest.raises(InputError, match=r"Job new: start: there is no such key; did you mean started\?"):
        loaded(start=b.NOW)


@pytest.mark.parametrize(
    "arguments",
    [
        ["solve", "--patience"],
        ["explain"],
        ["tree", "--running=finetune"],
        ["review"],
        ["drain", "--queue=vision"],
    ],
)
def test_the_commands_take_a_document(arguments, tmp_path):
    done = programs.reprieve(tmp_path, *arguments, EXAMPLE)
    assert done.returncode == 0 and re.search("vision|pretrain", done.stdout), done.stderr
    assert not FOREIGN.search(done.stdout + done.stderr)


def test_simulate_takes_its_queues(tmp_path):
    (tmp_path / "jobs.csv").write_text(
        "name,queue,submitted,duration,gpus\na,vision,0,600,16\nb,speech,60,60,8\n"
    )
    report = reprieve.simulate(tmp_path / "jobs.csv", EXAMPLE)
    assert [run.evictions for run in report.runs[:1]] == [1]


def test_the_published_schema_is_that_of_the_models():
    published = json.loads((ROOT / "docs/plain.schema.json").read_text())
    assert published == Document.model_json_schema(), "run `make schema`"


def test_the_example_and_the_readme_run():
    example = (ROOT / "examples/scheduler.py").read_text()
    [short] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    printed = [subprocess.check_output([sys.executable, "-c", each], text=True) for each in (example, short)]
    assert len(example.splitlines()) < 60 and printed[0].count(" ends") == 5
    assert "03:00 finetune starts, evicts eval (4 GPU-hours lost)" in printed[0]
    assert printed[1] == short.rpartition("# ")[2]
