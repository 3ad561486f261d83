"""Replays of what really happened: Kueue's histories and Slurm's accounting."""

import json
import re
from collections import Counter

import pytest

from reprieve import InputError
from reprieve.simulation import simulate
from reprieve.simulation.experiment import Experiment, ReplaySettings
from reprieve.simulation.replay.contenders import GREEDY
from reprieve.simulation.replay.loop import Replay
from reprieve.simulation.report import conclusion
from reprieve.simulation.traces.reading import read_trace
from tests import builders as b
from tests.kueue.auditing.histories import History
from tests.shared import shared
from tests.simulation.tables import HOUR, manifests, priority_class


def greedy(*paths, **options):
    return simulate(*paths, policies=["greedy"], **options)


def test_a_job_that_never_ran_still_wants_its_room(tmp_path):
    history = History(
        b.flavor(), b.queue("q", 2), *(b.pending(f"q/{name}", 2) for name in ("ran", "starved"))
    )
    report = greedy(*history.admit("q/ran").wait(100).finish("q/ran").files(tmp_path))
    assert (report.runs[0].jobs, report.runs[0].end_s) == (2, 201)
    assert (report.recorded["q"].jobs, report.recorded["q"].started) == (2, 1)


def test_a_job_that_was_deleted_while_it_waited_gives_up(tmp_path):
    history = History(b.flavor(), b.queue("q", 2), b.pending("q/ran", 2), b.pending("q/gone", 2, priority=0))
    history.admit("q/ran").wait(50).delete("q/gone").wait(50).finish("q/ran")
    report = greedy(*history.files(tmp_path))
    [run] = report.runs
    assert (run.unfinished, run.withdrawn, run.end_s, report.warnings) == (1, 1, 100, [])


@pytest.mark.parametrize(("overlay", "evictions"), [(None, 1), (4, 0)])
def test_quota_changes_when_it_really_did_unless_an_overlay_fixes_it(tmp_path, overlay, evictions):
    history = History(b.flavor(), b.queue("q", 4), *(b.pending(f"q/{name}", 2, priority=0) for name in "ab"))
    smaller = history.objects["ClusterQueue", "q"] | {"spec": b.queue("q", 2)[0]["spec"]}
    history.admit("q/a").admit("q/b").wait(10).finish("q/a").wait(10).write("update", smaller)
    history.wait(40).create(b.pending("q/high", 2, minutes=-1)).preempt("q/high", "q/b").wait(7).release(
        "q/b"
    )
    history.admit("q/high").wait(5).finish("q/high").admit("q/b").wait(100).finish("q/b")
    fixed = manifests(tmp_path / "fixed.yaml", [b.queue("q", overlay)]) if overlay else ()
    report = greedy(*history.files(tmp_path), overlay=fixed)
    run = report.runs[-1]
    assert (run.evictions, report.recorded["q"].evictions, run.by_priority[0].jobs) == (evictions, 1, 2)
    assert run.by_priority[100].mean_delay_s == 7 * evictions  # The victim drains as it really did.
    assert report.runs[0].quota_gpus == 4


@pytest.mark.parametrize("order", [("tied", "free"), ("free", "tied")])
def test_one_workloads_annotations_do_not_bind_its_twin(tmp_path, order):
    """Both once got the flavors of whichever came first, as only their annotations differ."""
    jobs = {name: b.pending(f"q/{name}", 2, minutes=2 - place) for place, name in enumerate(order)}
    jobs["tied"]["metadata"]["annotations"] = {"kueue.x-k8s.io/workload-allowed-resource-flavors": "b"}
    queue = b.queue("q", {flavor: {b.GPU: 4} for flavor in "ab"})
    gates = b.configuration(featureGates={"ConcurrentAdmission": True})
    history = History(b.flavor("a"), b.flavor("b"), queue, *jobs.values(), config=gates).wait(100)
    trace = read_trace(history.files(tmp_path), "auto")
    replay = Replay(Experiment(trace, ReplaySettings()).scenario(0), GREEDY)
    flavors = {job.name: [each.flavor for each in job.shape.options[0]] for job in replay.jobs}
    assert flavors == {"q/tied": ["b"], "q/free": ["a", "b"]}


def test_a_real_history_is_replayed_beside_its_true_counts():
    folder = shared("recordings/classical")
    truth = Counter(
        name.split("/")[0]
        for each in json.loads((folder / "truth.json").read_text())
        for name in each["victims"]
    )
    report = greedy(folder / "apiserver-audit.jsonl.gz", folder / "kueue-config.yaml")
    assert {f"team-{queue}": each.evictions for queue, each in report.recorded.items()} == truth
    replayed = report.runs[0].at_end_of_record
    assert report.runs[0].jobs == 263
    assert 75 / 3 < replayed["nlp"].evictions < 75 * 3
    assert any("The record has 257 evictions" in each for each in conclusion.findings(report))


SACCT = """JobID|Account|Submit|Start|End|Elapsed|AllocTRES|ReqTRES|QOS|State
1|a|2026-03-02T00:00:00|2026-03-02T00:10:00|2026-03-03T02:10:00|1-02:00:00|billing=9,cpu=32,gres/gpu:a100=8,gres/gpu=8,mem=256G,node=2||low|COMPLETED
1.batch|a|2026-03-02T00:10:00|2026-03-02T00:10:00|2026-03-03T02:10:00|1-02:00:00|cpu=16,mem=128G,node=1|||COMPLETED
2|b|2026-03-02T01:00:00|2026-03-02T01:00:00|2026-03-02T01:05:00|05:00|cpu=1,gres/gpu:t4=1,mem=500M,node=1||gold|PREEMPTED
2|b|2026-03-02T01:05:00|2026-03-02T01:06:00|2026-03-02T01:36:00|00:30:00|cpu=1,gres/gpu:t4=1,mem=500M,node=1||gold|FAILED
3|b|2026-03-02T02:00:00|None|2026-03-02T02:01:00|00:00:00||cpu=1,gres/gpu=2|high|CANCELLED by 1000
4_[1-3:2%1]|b|2026-03-02T03:00:00|Unknown|Unknown|00:00:00||cpu=1,gres/gpu=1|high|PENDING
"""


def sacct(folder, text=SACCT, *others):
    (folder / "jobs.txt").write_bytes(text.encode())
    return read_trace([folder / "jobs.txt", *others], "auto")


def requests_of(job):
    [pod_set] = json.loads(job.pod_sets)
    return pod_set["count"], pod_set["template"]["spec"]["containers"][0]["resources"]["requests"]


@pytest.mark.parametrize(
    "text",
    [
        SACCT,
        "\ufeff" + SACCT.replace("\n", "|\r\n"),
        SACCT.replace("\n", "\r"),
        re.sub(r"(?m)^(\d)\|", r"\1.0|", SACCT),
        SACCT + SACCT,
    ],
)
def test_sacct_gives_jobs_without_their_steps(tmp_path, text):
    jobs = sacct(tmp_path, text).jobs
    assert [
        (each.name, each.queue, each.submitted / HOUR, each.duration / HOUR, each.priority) for each in jobs
    ] == [
        ("1", "a", 0, 26, 0),
        ("2", "b", 1, 0.5, 100),
        ("3", "b", 2, 26, 1000),
        ("4_1", "b", 3, 26, 1000),
        ("4_3", "b", 3, 26, 1000),
    ]
    assert requests_of(jobs[0]) == (2, {"cpu": "16000m", "memory": "131072Mi", b.GPU: "4"})
    assert (requests_of(jobs[1])[1][b.GPU], jobs[1].outcome.evictions, jobs[2].gives_up_after) == ("1", 1, 60)


def test_sacct_takes_classes_and_resources_from_the_manifests(tmp_path):
    queues = manifests(
        tmp_path / "queues.json", [b.flavor(), b.queue("a", 8), b.queue("b", 8), priority_class("gold", 7)]
    )
    assert requests_of(sacct(tmp_path, SACCT, queues).jobs[0]) == (2, {b.GPU: "4"})
    [run] = greedy(tmp_path / "jobs.txt", queues).runs
    assert (run.unfinished, list(run.by_priority)) == (0, [0, 7, 1000])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("mem=256G", "mem=lots", "line 2: alloctres: expected an amount"),
        ("|Submit|", "|Other|", "no column Submit; export with: sacct"),
        ("05:00|cpu", "soon|cpu", "line 4: elapsed"),
        ("|2026-03-02T00:10:00|2026-03-03", "|46083.0069|2026-03-03", "line 2: start: expected a time"),
        ("|gold|PRE", '|"gold|PRE', "an open quotation mark"),
        ("JobID|", "JobID  Account\r------ -------\r", "cuts values short.*sacct -aXPD --array"),
    ],
)
def test_a_fault_in_sacct_is_named(tmp_path, old, new, words):
    with pytest.raises(InputError, match=words):
        sacct(tmp_path, SACCT.replace(old, new))


def export(*rows):
    """Each row is a JobID, the hour of its submission and its state. Times are Unix seconds."""
    lines = [f"{job}|{1767225600.0 + hour * HOUR}|3600.0|gres/gpu=1|{state}" for job, hour, state in rows]
    return "\n".join(["JobID|Submit|ElapsedRaw|AllocTRES|State", *lines, ""])


@pytest.mark.parametrize(
    ("ids", "names", "warnings"),
    [
        ("7 7.0 7.batch 8_1 8_1.0 9+0 9+0.1", "7 8_1 9+0", []),
        ("7.0 8.0 9_1 9_1.0", "7 8 9_1", []),
        ("7 8.0 9.extern", "7", ["lone-steps"]),
        ("7_[1,3-4,6...]", "7_1 7_3 7_4 7_rest", ["shortened-arrays"]),
        ("7_[1,...%2] 8_[1,2+ 9_[0x1F]", "7_1 7_rest 8_1 8_rest 9_rest", ["shortened-arrays"]),
    ],
)
def test_a_row_of_sacct_is_a_job_or_its_step_or_is_warned_of(tmp_path, ids, names, warnings):
    trace = sacct(tmp_path, export(*((each, 0, "COMPLETED") for each in ids.split())))
    assert [each.name for each in trace.jobs] == names.split()
    assert [each.code for each in trace.warnings] == warnings


def test_a_job_that_cannot_be_told_from_its_step_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be told from its first step"):
        sacct(tmp_path, export(*((each, 0, "COMPLETED") for each in ("7.0", "7.batch", "7.0"))))


def test_a_job_number_that_slurm_used_again_is_another_job(tmp_path):
    jobs = sacct(tmp_path, export((7, 0, "REQUEUED"), (7, 1, "COMPLETED"), (7, 9, "COMPLETED"))).jobs
    assert [(each.name, each.submitted / HOUR) for each in jobs] == [("7", 0), ("7-2", 9)]


def test_an_operators_shortened_array_is_kept_and_named():
    trace = read_trace([shared("cases/operator/sacct-array.csv")], "auto")
    assert len(trace.jobs) == 1 + 22 + 2
    assert re.search(r"array 2 \(line 3\).*--array", trace.warnings[0].message)


def test_an_operators_sacct_file_runs():
    [run] = greedy(shared("cases/operator/sacct.csv")).runs
    assert (list(run.by_queue), run.end_s) == (["vision"], 26 * HOUR)
