"""Slimming keeps all that an answer reads, and nothing that could be a secret."""

import copy
import gzip
import json
import re
from dataclasses import is_dataclass
from typing import get_args, get_origin, get_type_hints

import pytest
import yaml
from pydantic.alias_generators import to_camel
from typer.testing import CliRunner

from reprieve.cli import app
from reprieve.client.slimming import slim
from reprieve.kueue.cache import topology
from reprieve.kueue.draining import pods
from reprieve.kueue.manifests.kinds import MODELS
from reprieve_models.hints import HINTS
from reprieve_models.job_kinds import JOB_MODELS
from tests import builders as b
from tests.kueue.auditing.histories import SMALL, crowded, manager
from tests.shared import ROOT, shared

LIVE = {kind: model for kind, model in MODELS.items() if kind not in JOB_MODELS and kind != "Configuration"}
CUT = {
    "KueueManager": ("status.conditions", "spec.template.spec.containers.command", ".args"),
    "Node": ("status.conditions.message",),
    "Pod": ("status.conditions.message",),
}
"""What is cut on purpose. Of these, answers read only the feature gates and kube-scheduler's message."""
ANNOTATIONS = dict.fromkeys([*HINTS, *topology._PLACED_BY_KUEUE, *pods._NAMES_THE_WORKLOAD], "x")
PROTECTED = "--protect=do-not-evict=tier=serving"


def nested(hint):
    yield hint
    for each in get_args(hint):
        yield from nested(each)


def fields_read(model):
    """Yield the path of every value that a model reads. A 0 stands for the items of a list."""
    for name, hint in get_type_hints(model, include_extras=True).items():
        parts = list(nested(hint))
        alias = next(filter(None, (getattr(each, "validation_alias", None) for each in parts)), None)
        paths = [each.path for each in getattr(alias, "choices", [alias])] if alias else [[to_camel(name)]]
        inner = next((each for each in parts if isinstance(each, type) and is_dataclass(each)), None)
        items = [0] * any(get_origin(each) is tuple for each in parts)
        for path in paths:
            yield from ([*path, *items, *rest] for rest in fields_read(inner)) if inner else [path]


def is_kept(kind, path):
    value = expected = ANNOTATIONS if path[-1] == "annotations" else {"a": "b"}
    for step in reversed(path):
        value = [value] if step == 0 else {step: value}
    found = slim(value | {"kind": "Deployment" if kind == "KueueManager" else kind})
    try:
        for step in path:
            found = found[step]
    except LookupError:
        return False
    return found == expected


@pytest.mark.parametrize("kind", LIVE)
def test_every_field_that_a_model_reads_is_kept(kind):
    paths = list(fields_read(LIVE[kind]))
    dropped = [".".join(filter(None, path)) for path in paths if not is_kept(kind, path)]
    assert ["metadata", "labels"] in paths
    assert [each for each in dropped if not any(cut in each for cut in CUT.get(kind, ()))] == []


def test_secrets_are_dropped():
    container = {
        "name": "c",
        "image": "HUSH",
        "command": ["HUSH"],
        "args": ["HUSH"],
        "env": [{"name": "HUSH"}],
    }
    spec = {"containers": [container], "initContainers": [container], "volumes": [{"name": "HUSH"}]}
    metadata = {"labels": {"tier": "serving"}, "annotations": {"example.org/note": "HUSH"}}
    template = {"metadata": metadata, "spec": spec}
    for each in (
        {"kind": "Pod", **template},
        {"kind": "Workload", "metadata": metadata, "spec": {"podSets": [{"template": template}]}},
    ):
        assert "HUSH" not in json.dumps(slim(each))


def slimmed(document):
    if isinstance(document, list):
        return list(map(slimmed, document))
    for key in ("items", "object", "responseObject"):
        if document.get(key):
            return document | {key: slimmed(document[key])}
    return slim(document) if "metadata" in document else document


def documents(path):
    if path.suffix != ".gz":
        return list(filter(None, yaml.load_all(path.read_text(), yaml.CSafeLoader)))
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def comparable(fields):
    """Leave out timings. A fix quotes the object that it changes, which is slim if the input was."""
    if "apiVersion" in fields:
        return slim(fields)
    if "diff" in fields:
        fields["diff"] = [line for line in fields["diff"].splitlines() if line.startswith(("+", "-"))]
    return {key: value for key, value in fields.items() if not re.search("^elapsed|seconds$|_ms$", key)}


def same_answers(folder, files, *commands):
    """Run each command on the whole files and on the slim ones, and return what they all said."""
    answers = []
    for change in (copy.copy, slimmed):
        paths = [folder / f"{number}.json" for number in range(len(files))]
        for path, each in zip(paths, files, strict=True):
            path.write_text("".join(json.dumps(change(one), default=str) + "\n" for one in each))
        runs = [
            CliRunner().invoke(app, [*each.split(), *map(str, paths), "-o", "json"], catch_exceptions=False)
            for each in commands
        ]
        assert all(each.stdout for each in runs), [each.output for each in runs if not each.stdout]
        answers.append([json.loads(each.stdout, object_hook=comparable) for each in runs])
    for command, whole, cut in zip(commands, *answers, strict=True):
        assert whole == cut, command
    return answers[0]


def served(objects):
    """Label the pods of every third Workload, which only the template shows."""
    for each in [each for each in objects if each.get("kind") == "Workload"][::3]:
        template = each["spec"]["podSets"][0]["template"]
        template["metadata"] = (template.get("metadata") or {}) | {"labels": {"tier": "serving"}}
    return objects


def dump(*paths):
    return served([one for path in paths for each in documents(path) for one in each.get("items", [each])])


def test_a_label_on_the_pod_template_protects(tmp_path):
    objects = crowded().objects
    served([objects["Workload", "team/big"]])
    answers = same_answers(tmp_path, [list(objects.values())], "solve new", f"solve new {PROTECTED}")
    victims = [sorted(each["name"] for each in answer["victims"]) for answer in answers]
    assert victims == [["team/big"], SMALL]


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("gpu-cluster.yaml", []),
        ("topology/cluster.yaml", ["drain --count=1", f"drain --count=1 {PROTECTED}"]),
    ],
)
def test_answers_on_the_examples_are_the_same(tmp_path, name, more):
    commands = ["solve", f"solve {PROTECTED}", "explain", "tree", "review", *more]
    same_answers(tmp_path, [dump(ROOT / "examples" / name)], *commands)


@pytest.mark.parametrize("name", ["classical/mid", "classical/mid-v1beta1", "fair-sharing/mid"])
def test_answers_on_real_dumps_are_the_same(tmp_path, name):
    path = shared(f"recordings/{name}.yaml")
    objects = dump(path, path.with_name("kueue-config.yaml"))
    same_answers(tmp_path, [objects], "solve", f"solve {PROTECTED}", "explain", "tree", "review")


@pytest.mark.parametrize("name", ["classical", "fair-sharing"])
def test_answers_on_real_histories_are_the_same(tmp_path, name):
    folder = shared(f"recordings/{name}")
    paths = [folder / "start.yaml", folder / "kueue-config.yaml", *sorted(folder.glob("watch-*"))]
    files = list(map(documents, paths))
    last = int(files[-1][500]["object"]["metadata"]["resourceVersion"])  # The whole takes minutes.
    files[2:] = [
        [each for each in watch if int(each["object"]["metadata"]["resourceVersion"]) <= last]
        for watch in files[2:]
    ]
    report, _ = same_answers(tmp_path, files, "audit", "simulate")
    assert len(report["decisions"]) > 5


def test_an_audit_groups_by_a_label_on_the_pod_template_and_exports_it(tmp_path):
    history = crowded(*served([b.running("team/server", 0)])).preempt("team/new", *SMALL, "team/server")
    files = [history.audit_events(), [b.configuration(), manager()]]
    [answer] = same_answers(tmp_path, files, f"audit --by=label=tier --export={tmp_path / 'out'}")
    assert '"serving"' in json.dumps(answer)
    assert "tier: serving" in next((tmp_path / "out").glob("*.yaml")).read_text()
