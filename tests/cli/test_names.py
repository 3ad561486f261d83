"""Names as kubectl's users type them, on files."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import reprieve
from reprieve.cli.names import files_and_names
from reprieve.cli.query import Query
from tests import builders as b
from tests.kueue.jobs.manifests import job, owned, template
from tests.programs import environment
from tests.shared import ROOT

PROGRAMS = Path(sys.executable).parent


def finished(workload):
    return workload | {"status": {"conditions": [b.condition("Finished")]}}


OBJECTS = [
    b.flavor(),
    *b.queue("q", 8),
    *b.queue("jobs", 8),
    owned(b.pending("q/job-train-1a", 1)),
    finished(owned(b.pending("q/job-train-0f", 1))),
    owned(b.pending("q/rayjob-train-2b", 1), "RayJob"),
    owned(b.pending("q/job-tune-3c", 1), name="tune-large"),
    finished(owned(b.pending("q/job-tune-old", 1), name="tune-old")),
    owned(b.running("q/pod-a", 1), "Pod", "web-7d9c5b6f4-x2k8p"),
    owned(b.pending("q/pod-b", 1), "Pod", "web-7d9c5b6f4-q9z4m"),
    owned(b.pending("q/job-nightly-4d", 1), name="nightly-29451234"),
    owned(b.pending("jobs/job-train-5e", 1)),
    b.pending("jobs/bare", 1),
]
CLUSTER = b.cluster(OBJECTS)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("q/job-train-0f", {}, "q/job-train-0f"),
        ("job/train", {"namespace": "q"}, "q/job-train-1a"),
        ("Jobs.batch/train", {"namespace": "q"}, "q/job-train-1a"),
        ("rayjob/train", {}, "q/rayjob-train-2b"),
        ("q/rayjob/train", {"namespace": "jobs"}, "q/rayjob-train-2b"),
        ("jobs/train", {}, "jobs/job-train-5e"),
        ("train", {"in_queue": "jobs"}, "jobs/job-train-5e"),
        ("wl/bare", {}, "jobs/bare"),
        ("tune", {}, "q/job-tune-3c"),
        ("q/large", {}, "q/job-tune-3c"),
        ("deploy/web", {}, "q/pod-b"),
        ("pod/web-7d9c5b6f4-x2k8p", {}, "q/pod-a"),
        ("cronjob/nightly", {}, "q/job-nightly-4d"),
    ],
)
def test_a_name_is_found(name, options, expected):
    assert Query(workloads=[name], **options).named(CLUSTER) == [expected]


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("train", {}, "could mean jobs/job/train, q/job/train, q/rayjob/train"),
        ("train", {"namespace": "q"}, "could mean q/job/train, q/rayjob/train"),
        ("mpijob/train", {}, "no job or workload has this name; did you mean"),
        ("bare", {"namespace": "q"}, "in namespace q; did you mean jobs/workload/bare"),
        ("bare", {"in_queue": "q"}, "in queue q"),
        ("bare", {"in_queue": "job"}, "--queue: there is no queue 'job'; did you mean jobs"),
    ],
)
def test_a_name_is_never_guessed(name, options, words):
    with pytest.raises(reprieve.InputError, match=words):
        Query(workloads=[name], **options).named(CLUSTER)


def test_a_job_without_a_workload_is_not_taken_for_its_namesake():
    cluster = b.cluster(b.queue("q", 8), job(queue=None), job("StatefulSet", spec={"template": template()}))
    assert Query(workloads=["sts/train"]).named(cluster) == ["q/train"]
    with pytest.raises(reprieve.InputError, match=r"Job q/train has no Workload here: it has no kueue"):
        Query(workloads=["job/train"]).named(cluster)


@pytest.mark.parametrize("options", [{"namespace": "jobs"}, {"in_queue": "jobs"}, {"in_queue": "jobs/main"}])
def test_a_namespace_or_a_queue_narrows_the_list(options):
    assert Query(**options).pending(CLUSTER) == ["jobs/bare", "jobs/job-train-5e"]
    assert Query(namespace="jobs", all_namespaces=True).pending(CLUSTER) == CLUSTER.pending()


def test_yunikorn_takes_them_too():
    cluster = reprieve.load(ROOT / "examples/yunikorn-dump.json")
    [key] = Query(in_queue="root").pending(cluster)
    ask = reprieve.cluster.state_of(cluster).ask(key)
    namespace, name = ask.name.split("/")
    asked = Query(workloads=[f"pod/{name}", name[1:], key, ask.name], namespace=namespace, in_queue=ask.queue)
    assert asked.named(cluster) == [key, key, key, ask.name]
    assert Query(namespace="other").pending(cluster) == []


@pytest.mark.parametrize(
    ("words", "is_plugin", "files", "names"),
    [
        ("train", False, "train", ""),
        ("absent", False, "absent", ""),
        ("train job/train gone.yaml -", False, "train gone.yaml -", "job/train"),
        ("train", True, "", "train"),
        ("./train train/sub job/x", True, "./train train/sub", "job/x"),
        ("job a b", True, "", "job/a job/b"),
    ],
)
def test_files_are_told_from_names(tmp_path, monkeypatch, words, is_plugin, files, names):
    (tmp_path / "train/sub").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert files_and_names(words.split(), False, is_plugin) == (files.split(), names.split())


@pytest.fixture
def run(tmp_path):
    filler = b.manifest("ConfigMap", "large-files-are-read-differently", api="v1", data={"x": "x" * 2**19})
    (tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": [*OBJECTS, filler]}))

    def output(program, *words, **variables):
        command, variables = [PROGRAMS / program, *words], environment(tmp_path) | variables
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return output


def test_the_plug_in_needs_no_cluster_for_files_that_hold_one(run):
    words = ["-n", "q", "explain", "dump.json", "job/train", "--kueue-version=v0.15.3", "-o", "json"]
    answer = json.loads(run("kubectl-reprieve", *words))
    assert (answer["workload"], answer["scheduler"]) == ("q/job-train-1a", "kueue v0.15.3")


def test_the_shell_completes_commands_options_and_names(run):
    line = {
        "_REPRIEVE_COMPLETE": "complete_bash",
        "COMP_WORDS": "reprieve solve dump.json -w jobs/",
        "COMP_CWORD": "4",
    }
    assert run("reprieve", **line).split() == ["jobs/bare", "jobs/train"]
    for words, expected in [
        (["ex"], "explain :4"),
        (["explain", "--names"], "--namespace :4"),
        (["explain", "dump.json", "-n", ""], "jobs q :4"),
        (["explain", "dump.json", "-n", "q", "job/t"], "job/train job/tune-large :4"),
        (["explain", "./"], ":0"),
    ]:
        assert run("kubectl_complete-reprieve", *words).split() == expected.split()
