"""`reprieve explain` and `reprieve tree` as users run them, on the h100 report."""

import json
import subprocess
import sys

import yaml

import reprieve
from tests import builders as b
from tests.kueue.jobs.manifests import job, template
from tests.shared import ROOT

H100 = [ROOT / "examples/h100", "--running", "default/low"]


def command(*arguments, given=""):
    line = [sys.executable, "-m", "reprieve.cli", *arguments]
    return subprocess.run(line, capture_output=True, text=True, input=given)


def prose(*arguments, **given):
    done = command(*arguments, **given)
    assert done.returncode == 0, done.stderr
    return " ".join(done.stdout.split())


def test_the_h100_report_is_explained_as_the_docs_show():
    said = prose("explain", *H100)
    assert "master in flavor single-node-h100, the only flavor that could hold worker" in said
    assert "borrowing limits of ClusterQueue asr" in said and "give nothing" in said
    assert said.partition(" 2. ")[0] in " ".join((ROOT / "docs/explain.md").read_text().split())


def test_its_first_fix_pins_the_master_and_works_as_an_overlay(tmp_path):
    done = command("explain", *H100, "-w", "default/high", "-o", "json")
    assert "master in flavor multi-node-h100 and worker in flavor single-node-h100" in done.stderr
    [job] = reprieve.Explanation.model_validate_json(done.stdout).fixes[0].objects
    master = job["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]
    assert master["nodeSelector"] == {"mlp": "multi-node"}

    (fix := tmp_path / "fix.yaml").write_text(yaml.safe_dump(job))
    assert "Before: it stays pending. After: it runs with master" in prose("explain", *H100, "--overlay", fix)
    plan = json.loads(command("solve", *H100, "--overlay", fix, "-w", "default/high", "-o", "json").stdout)
    assert [each["name"] for each in plan["baseline"]["victims"]] == ["default/low"]
    both = json.loads(command("explain", *H100, "--overlay", fix, "-w", "default/high", "-o", "json").stdout)
    assert (both["status"], both["what_if"]["outcomes"][0]["workload"]) == ("preempts", "default/high")


def test_the_tree_names_the_resources_that_it_has():
    assert "no queue has 'gpu'" in command("tree", *H100, "--resource", "gpu").stderr


def test_without_a_name_each_pending_job_gets_one_line():
    objects = json.dumps([b.flavor(), *b.queue("q", 4), *(b.pending(f"q/job-{n}", 9) for n in range(35))])
    lines = command("explain", "-", given=objects).stdout.splitlines()
    assert sum("q/job-" in line and "blocked" in line for line in lines) == 35 > len(lines) - 8
    assert "namespace other. The cluster has 35 elsewhere" in prose(
        "explain", "-", "-n", "other", given=objects
    )


def test_a_deployment_that_fits_only_in_part_shows_the_replica_that_waits():
    web = job("Deployment", spec={"replicas": 3, "template": template(2)})
    said = prose("explain", "-", "deploy/train", given=json.dumps([b.flavor(), *b.queue("q", 4), web]))
    assert "q/train-2 fits" in said and "q/train-3 behind" in said


def test_a_job_that_cannot_run_is_refused():
    objects = [b.flavor(), *b.queue("q", 1), b.pending("q/big", 2)]
    done = command("explain", "-", "--running", "q/big", given=json.dumps(objects))
    assert (done.returncode, "no legal plan that starts q/big" in done.stderr) == (2, True)


def test_names_stay_text():
    name = "[red]\x1b[2Jx"
    objects = json.dumps([b.flavor(), *b.queue(name, 1), b.pending(f"{name}/big", 2)])
    for said in (prose("explain", "-", given=objects), prose("tree", "-", given=objects)):
        assert r"[red]\x1b[2Jx" in said and "\x1b" not in said


def test_manifests_without_a_namespace_go_into_the_one_that_is_asked_for():
    objects = [b.flavor(), *b.queue("q", 8), job()]
    for each in objects:
        each["metadata"].pop("namespace", None)
    assert "team/train fits now" in prose("explain", "-", "-n", "team", given=json.dumps(objects))
