"""`reprieve solve` as users run it."""

import json
import subprocess
import sys

import pytest

import reprieve
from tests import builders as b
from tests.contract.scenes import NEW, lent_out
from tests.shared import ROOT, kueue_cases

DEMO = ROOT / "examples/gpu-cluster.yaml"


def command(*arguments, objects=None):
    given = {"input": json.dumps(objects)} if objects else {"stdin": subprocess.DEVNULL}
    line = [sys.executable, "-m", "reprieve.cli", "solve", *(["-"] if objects else []), *arguments]
    return subprocess.run(line, capture_output=True, text=True, **given)


def prose(result):
    assert (result.returncode, result.stderr) == (0, "")
    return " ".join(result.stdout.split())


def test_the_readme_shows_the_demos_real_output():
    assert prose(command(DEMO)) in " ".join((ROOT / "README.md").read_text().split())


def test_json_is_the_librarys_plan():
    plan = reprieve.solve(reprieve.load(DEMO), "speech/finetune").model_dump(mode="json")
    assert json.loads(command(DEMO, "-w", "speech/finetune", "-o", "json").stdout) == plan
    assert json.loads(command(DEMO, "-o", "json").stdout) == {"schema_version": 1, "plans": [plan]}


def test_a_plan_that_loses_more_work_is_shown_with_the_no_regret_plan():
    said = prose(command(objects=lent_out()))
    assert "loses 7.57 GPU-hours more than Kueue's" in said and "Kueue reprieve no-regret Workload" in said


def test_it_says_when_stock_kueue_would_not_follow():
    [case] = [each for each in kueue_cases("reports") if each["name"] == "h100/as reported"]
    assert "Stock Kueue would NOT admit" in prose(command(objects=case["objects"]))


def test_a_batch_with_a_protection():
    objects = lent_out(b.pending("ours/next", 3))
    said = prose(command("--batch", "--protect", "min-runtime=1h", objects=objects))
    assert "admits 1 of 2 workloads with 1 eviction" in said and "protection min-runtime=1h" in said
    batch = json.loads(command("--batch", "-w", NEW, "-w", "ours/next", "-o", "json", objects=objects).stdout)
    assert (batch["admitted"], batch["victims"]) == ([NEW, "ours/next"], 4)


def test_names_stay_text():
    objects = [*lent_out()[:-2], b.running("theirs/[red]\x1b[2Jx", 4), b.pending(NEW, 4)]
    assert r"theirs/[red]\x1b[2Jx" in prose(command(objects=objects))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "give files"),
        (["missing.yaml"], "missing.yaml: No such file"),
        ([DEMO, "-w", "speech/finetume"], "did you mean speech/finetune"),
        ([DEMO, "--now", "noon"], "--now"),
        ([DEMO, "--flavors", "main=h100"], "PODSET:RESOURCE=FLAVOR"),
        ([DEMO, "--protect", "min-runtime=soon"], "expected a duration"),
        ([DEMO, "--batch", "--policy", "greedy"], "--batch"),
    ],
)
def test_bad_input_exits_2_with_one_line(arguments, said):
    result = command(*arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert said in result.stderr


def test_an_easy_decision_does_not_import_the_solver():
    code = (
        "import sys, reprieve; reprieve.solve(reprieve.load(sys.argv[1]), 'speech/finetune');"
        "print(*{'ortools', 'networkx', 'pandas', 'jinja2'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code, DEMO], text=True) == "\n"
