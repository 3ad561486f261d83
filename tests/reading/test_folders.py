"""Repositories as they are: charts and values among the manifests, and jobs without a name."""

import json

import pytest
import yaml

import reprieve
from tests.cli.test_solve import command
from tests.reading.test_reading import CLEAN, ITEMS, TEXT, saved
from tests.shared import ROOT

OTHERS = {
    "Chart.yaml": "apiVersion: v2\nname: queues\nversion: 0.1.0\n",
    "values.yaml": "image: {tag: 1}\nitems: [a, b]\nqueues: [a]\n",
    "values-prod.yaml": "kind: Job\nreplicas: 2\n",
    "base/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n",
    "prod/kustomization.yaml": "resources: [../base]\n",
    "prod/patch.yaml": "- {op: replace, path: /spec/cohortName, value: x}\n",
    "templates/service.yaml": "apiVersion: v1\nkind: Service\nmetadata:\n  name: {{ .Release.Name }}\n",
    "tsconfig.json": '{"a": 1, // a comment\n}',
    "empty.yaml": "# nothing yet\n",
    "words.yaml": "just words\n",
}
JOB = yaml.safe_load(
    """
apiVersion: batch/v1
kind: Job
metadata: {generateName: train-, namespace: speech, labels: {kueue.x-k8s.io/queue-name: main}}
spec: {suspend: true, template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}}
"""
)


@pytest.fixture
def repository(tmp_path):
    for name, text in {"base/cluster.yaml": TEXT, **OTHERS}.items():
        saved(tmp_path / name, text)
    return tmp_path


def skipped(cluster):
    return [each.message for each in cluster.warnings if each.code == "skipped-files"]


def test_files_without_objects_are_listed_in_one_warning(repository):
    plan = reprieve.solve(reprieve.load(repository), "speech/finetune")
    (message,) = skipped(plan)
    assert plan.victims == CLEAN[0].victims and "cluster.yaml" not in message
    assert all(str(repository / name) in message for name in OTHERS)


@pytest.mark.parametrize("glob", ["prod", "prod/", "./prod", "prod/*", "**/prod/**", "copy.*", "{}/prod"])
def test_exclude_leaves_out_files_and_folders_in_silence(glob, repository):
    saved(repository / "prod/copy.yaml", TEXT.replace("cohortName: lab", "cohortName: prod"))
    with pytest.raises(reprieve.InputError, match="conflicts with the copy"):
        reprieve.load(repository)
    cluster = reprieve.load(repository, exclude=[glob.format(repository), "Chart.yaml"])
    assert cluster.source("ClusterQueue", "speech")["spec"]["cohortName"] == "lab"
    assert "Chart.yaml" not in skipped(cluster)[0]


def test_a_glob_does_not_match_the_folders_above(repository):
    assert reprieve.load(repository / "base", exclude=[f"*{repository.name}*", "base"]).pending()


def test_the_commands_take_exclude(repository):
    saved(repository / "broken.yaml", "apiVersion: v1\nkind: [")
    assert command(repository).returncode == 2
    done = command(repository, "--exclude", "broken.yaml")
    assert done.returncode == 0 and done.stdout.count("Passed over 10 files") == 1


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("queue.yaml", "apiVersion: kueue.x-k8s.io/v1beta2\nmetadata: {name: a}\n", "has no kind"),
        ("queue.yaml", "kind: ClusterQueue\nmetadata: {name: a}\n", "apiVersion: this field is missing"),
        ("queue.yaml", "apiVersion: v1\nkind: Node\nmetadata:\n\tname: a\n", "line 4: not valid YAML"),
        ("dump.json", '{"timestamp": 1, "partitions": [', "truncated"),
        ("mixed.yaml", "stray words\n---\n" + TEXT, "expected a Kubernetes object"),
        (
            "templates/q.yaml",
            "apiVersion: kueue.x-k8s.io/v1beta2\nkind: {{ .Values.kind }}\n",
            "helm template",
        ),
    ],
)
def test_a_damaged_file_of_objects_is_not_passed_over(name, text, said, repository):
    saved(repository / name, text)
    with pytest.raises(reprieve.InputError, match=said) as caught:
        reprieve.load(repository)
    assert caught.value.file == str(repository / name)


def test_a_file_that_was_named_must_hold_objects(repository):
    with pytest.raises(reprieve.InputError, match=r"Chart\.yaml"):
        reprieve.load(repository / "base", repository / "Chart.yaml")


def test_objects_that_share_a_generate_name_are_each_their_own(tmp_path):
    larger = json.loads(json.dumps(JOB).replace('gpu": 1', 'gpu": 8'))
    named = JOB | {"metadata": JOB["metadata"] | {"name": "train-2"}}
    jobs = saved(tmp_path / "jobs.yaml", yaml.safe_dump_all([JOB, larger, JOB, named]))
    cluster = reprieve.load(ROOT / "examples/gpu-cluster.yaml", jobs, tmp_path)
    names = ["speech/finetune", "speech/train", "speech/train-2", "speech/train-3", "speech/train-4"]
    assert cluster.pending() == names
    sizes = [reprieve.solve(cluster, name, policy="greedy").measures["victims"] for name in names[1:]]
    assert sizes == [1, 1, 5, 1]
    assert cluster.update([cluster.source("Job", "speech/train-3")]).pending() == names


def test_workloads_may_share_one_too():
    workload = next(each for each in ITEMS if each["metadata"]["name"] == "finetune")
    unnamed = workload | {"metadata": {"generateName": "w-", "namespace": "speech"}}
    assert reprieve.from_objects([*ITEMS, unnamed, unnamed]).pending()[1:] == ["speech/w-", "speech/w-2"]
