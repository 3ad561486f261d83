"""`reprieve review` on an operator's files, and that `tree` and `--overlay` agree with it."""

import gzip
import json
import re

import pytest
import yaml
from typer.testing import CliRunner

import reprieve
from reprieve.cli import app
from tests import builders as b
from tests.builders import GPU
from tests.shared import ROOT, shared

BREAKING = ["pr-cpu-zero", "pr-lower-priority", "pr-never-reclaims"]


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.stdout


def operator(name):
    return shared(f"cases/operator/{name}.yaml")


def over_base(name, *more):
    return command("review", operator(name), "--base", operator("base"), *more)


def report(name, folder):
    with gzip.open(shared("cases/reports/ccd16c7.jsonl.gz")) as lines:
        case = next(each for each in map(json.loads, lines) if each["name"] == name)
    (folder / "case.yaml").write_text(yaml.safe_dump_all(case["objects"]))
    return folder / "case.yaml"


def written(path, *objects):
    path.write_text(json.dumps(objects))
    return path


@pytest.mark.parametrize("name", [*BREAKING, "pr-cpu-four"])
def test_review_tree_and_overlay_share_one_answer(name):
    is_broken = name in BREAKING
    status, text = over_base(name, "--fail-on", "broken-guarantee", "-o", "json")
    broken = {
        (each["queue"], each["resource"]) for each in json.loads(text)["guarantees"] if each["holds"] is False
    }
    assert (status, ("a", GPU) in broken, ("b", GPU) in broken) == (is_broken, is_broken, False)
    scene = (
        operator("base"),
        operator("jobs"),
        "--running",
        "b/hog",
        "--overlay",
        operator(name),
        "-o",
        "json",
    )
    line = json.loads(command("tree", *scene)[1])["roots"][0]["children"][0]["quotas"][1]
    assert (line["resource"], line["sure"], line["reclaimable"]) == (GPU, *[0 if is_broken else 8] * 2)
    changes = json.loads(command("explain", *scene)[1])["what_if"]["guarantees"]
    assert {(each["queue"], each["resource"]) for each in changes if each["newly_broken"]} == broken


def test_with_a_base_only_what_the_change_breaks_fails():
    new = operator("base"), operator("pr-never-reclaims")
    assert command("review", *new, "--fail-on", "broken-guarantee")[0] == 1
    assert (
        command("review", *new, "--base", new[0], "--base", new[1], "--fail-on", "broken-guarantee")[0] == 0
    )
    assert command("review", *new)[0] == 0


@pytest.mark.parametrize(
    ("name", "word"),
    [
        ("pr-lend-above-quota", "lendingLimit: 12 is above"),
        ("pr-borrow-never", "borrowWithinCohort"),
        ("pr-typo", "lendingLimit"),
        ("pr-v1beta1-field", "cohortName"),
    ],
)
def test_rejections(name, word):
    status, text = over_base(name, "--fail-on", "rejected")
    assert status == 1 and word in " ".join(text.split()).partition("Against the base")[0]


def test_patches_and_deletions():
    status, text = over_base("pr-delete", "--fail-on", "loss")
    assert status == 1 and "Deleted: ClusterQueue b." in text and "b no longer has its 8 GPUs" in text
    status, text = over_base("pr-kustomize-patch", "--fail-on", "broken-guarantee,rejected,loss")
    assert status == 0 and "All 4 guarantees hold." in text and "as kustomize would" in " ".join(text.split())
    assert "Deleted: ClusterQueue b." in over_base("pr-cpu-four", "--whole")[1]


def test_an_exported_counterexample_is_a_file_for_solve_and_explain(tmp_path):
    over_base("pr-cpu-zero", "--export", tmp_path / "out")
    [file] = (tmp_path / "out").iterdir()
    assert len([each for each in yaml.safe_load_all(file.read_text()) if each["kind"] == "Workload"]) == 2
    cluster = reprieve.load(file)
    assert reprieve.explain(cluster, *cluster.pending()).status == "blocked"


def test_the_json_of_a_large_review_is_the_same_data(monkeypatch):
    indented = over_base("pr-cpu-zero", "-o", "json")[1]
    monkeypatch.setattr("reprieve.cli.review_files._MOST_INDENTED", 0)
    compact = over_base("pr-cpu-zero", "-o", "json")[1]
    assert len(compact) < len(indented) and json.loads(compact) == json.loads(indented)


def test_h100_is_no_broken_guarantee_and_it_says_why():
    status, text = command("review", ROOT / "examples/h100", "--fail-on", "broken-guarantee")
    assert status == 0 and "default/high asks for 24 GPUs, and asr has at most 16" in " ".join(text.split())


def test_markdown_keeps_names_as_text(tmp_path):
    name = "[x](http://e) <b>|@all\n# h"
    file = written(tmp_path / "q.json", b.flavor(), b.queue(name, 4, reclaim="Never")[0], b.queue("r", 4)[0])
    text = command("review", file, "-o", "markdown", "--markdown", tmp_path / "c.md")[1]
    assert text == (tmp_path / "c.md").read_text() and "| r | a | nvidia.com/gpu | 4 | 8 | 4 | yes |" in text
    assert not any(each in text for each in ("[x](", "<b>", "@all", "\n# h"))


def test_an_unreadable_object_fails_any_check(tmp_path):
    file = written(tmp_path / "q.json", b.flavor(), b.queue("q", -4)[0])
    assert [command("review", file, *more)[0] for more in ([], ["--fail-on", "broken-guarantee"])] == [0, 1]


@pytest.mark.parametrize(
    ("objects", "more", "message"),
    [
        ([b.node("n")], [], "found no queues"),
        (b.queue("q", 4), ["--fail-on", "broken"], "expected one of"),
        (b.queue("q", 4), ["--fail-on", "loss"], "needs --base"),
        ([b.queue("q", 4)[0], b.queue("q", 5)[0]], [], "conflicts with"),
        ([b.queue("q", 4)[0] | {"$patch": "delete"}], [], "not in the input"),
    ],
)
def test_bad_input(tmp_path, objects, more, message):
    with pytest.raises(reprieve.InputError, match=message):
        command("review", written(tmp_path / "q.json", *objects), *more)


@pytest.mark.parametrize("page", ["review", "drain"])
def test_the_manual_shows_real_output(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = (ROOT / f"docs/{page}.md").read_text()
    for line, shown in re.findall(r"```console\n\$ reprieve (.*?)\n(.*?)```", text, re.DOTALL):
        printed = " ".join(command(*line.split())[1].split())
        assert all(" ".join(part.split()) in printed for part in shown.split("\n...\n"))
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code)


def test_the_tree_refuses_a_resource_that_no_queue_has():
    with pytest.raises(reprieve.InputError, match="no queue has 'gpu'"):
        command("tree", ROOT / "examples/h100", "--resource", "gpu")


@pytest.mark.parametrize(
    ("name", "obstacles", "warnings"),
    [
        ("check-without-status", set(), set()),
        ("cpu-only-flavor", set(), set()),
        ("queue-that-only-lends", set(), {"only-lends"}),
        ("side-resource-in-other-group", {"side-resource"}, {"resource-not-covered"}),
        ("yunikorn-helm-values", set(), set()),
        ("warning-about-no-dump", set(), set()),
    ],
)
def test_public_configurations(tmp_path, name, obstacles, warnings):
    status, text = command(
        "review", report(name, tmp_path), "--fail-on", "broken-guarantee,setting", "-o", "json"
    )
    found = json.loads(text)
    assert {each["code"] for own in found["guarantees"] for each in own["obstacles"]} == obstacles
    codes = {each["code"] for each in found["warnings"]}
    assert status == bool(obstacles) and warnings <= codes and "older-release" not in codes


def test_tree_draws_a_queues_yaml_alone(tmp_path):
    [root] = json.loads(command("tree", report("tree-of-queues-yaml", tmp_path), "-o", "json")[1])["roots"]
    lines = [
        (each["name"], each["quotas"][0]["sure"], each["quotas"][0]["used"]) for each in root["children"]
    ]
    assert lines == [("root.loads", 60000, 0), ("root.reports", 20000, 0)]


def test_an_inherent_obstacle_is_no_fault_of_a_setting(tmp_path):
    def file(name, most, **more):
        resources = {"guaranteed": {"gpu": 8}, "max": {"gpu": most}}
        queues = [{"name": "a", "resources": resources}, {"name": "b", "resources": resources, **more}]
        document = {"partitions": [{"name": "default", "queues": [{"name": "root", "queues": queues}]}]}
        (tmp_path / name).write_text(yaml.safe_dump(document))
        return tmp_path / name

    def answer(*arguments):
        status, text = command("review", *arguments, "--fail-on", "broken-by-setting")
        return status, text.splitlines()[0]

    sharing, disabled = file("a.yaml", 16), file("b.yaml", 16, properties={"preemption.policy": "disabled"})
    assert answer(sharing) == (0, "No setting breaks a guarantee, and 2 are limited by YuniKorn itself.")
    assert answer(disabled) == (1, "1 of 2 guarantees is broken, and 1 is limited by YuniKorn itself.")
    assert answer(sharing, "--base", file("c.yaml", 8)) == (0, "2 of 2 guarantees are broken by this change.")
    assert command("review", sharing, "--fail-on", "broken-guarantee")[0] == 1


def test_less_quota_is_a_loss_where_jobs_need_an_annotation(tmp_path):
    flavors = [*b.topology(), b.flavor("b", nodeLabels={"type": "b"})]
    old, new = (
        written(tmp_path / f"{gpus}.json", *flavors, *b.queue("q", {"a": {GPU: gpus}, "b": {GPU: 1}}))
        for gpus in (8, 4)
    )
    assert [
        command("review", one, "--base", other, "--fail-on", "loss")[0]
        for one, other in ((new, old), (old, new))
    ] == [1, 0]


def test_an_export_quotes_what_kubectl_would_read_as_a_boolean(tmp_path):
    queues = [each for name in "qr" for each in b.queue(name, {"n": {GPU: 1}}, reclaim="Never")]
    command("review", written(tmp_path / "in.json", b.flavor("n"), *queues), "--export", tmp_path)
    text = (tmp_path / "q-n.counterexample.yaml").read_text()
    assert "name: 'n'" in text and ": n\n" not in text
