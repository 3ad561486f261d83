"""`reprieve solve` on YuniKorn's files."""

import json
import subprocess
import sys

from tests.shared import ROOT, shared

DUMP, QUEUES = (ROOT / "examples" / name for name in ("yunikorn-dump.json", "yunikorn-queues.yaml"))


def reprieve(*arguments, status=0):
    command = [sys.executable, "-m", "reprieve.cli", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def prose(*arguments):
    return " ".join(reprieve(*arguments).split())


def test_the_recorded_dump_waits_for_its_delay_and_then_one_pod_is_enough():
    dump = shared("cases/yunikorn/statedump.json")
    text = prose("solve", dump)
    assert "delay of 5s is still running. It ends in 1.4s" in text
    assert "YuniKorn evicts 2, reprieve evicts 1" in text
    [plan] = json.loads(reprieve("solve", dump, "-o", "json"))["plans"]
    assert plan["outcome"] == "blocked"
    assert [each["name"] for each in plan["after_delay"]["baseline"]["victims"]] == [
        "train-2-pod-14",
        "train-2-pod-13",
    ]


def test_a_new_configuration_shows_what_it_would_evict():
    text = prose("solve", DUMP, QUEUES)
    assert "root.research is above its max" in text and "--reach-max" in text
    plan = json.loads(
        reprieve("solve", DUMP, QUEUES, "--enforce-quota", "root.research", "--reach-max", "-o", "json")
    )
    assert plan["excess"] == {} and plan["baseline"]["excess"]


def test_kueue_has_no_quota_change_and_no_marks():
    kueue = ROOT / "examples" / "gpu-cluster.yaml"
    assert "no state dump" in reprieve("solve", kueue, "--enforce-quota", "root.a", status=2)
    assert "no measure 'opted-out'" in reprieve("solve", kueue, "--objective", "opted-out", status=2)
