"""When `explain` says that a job will start, for each thing that it can know of the ends."""

import json
from datetime import timedelta

import pytest

import reprieve
from reprieve.diagnosis import overview
from reprieve.kueue.diagnosis.access import ReadAccess
from reprieve.kueue.timing import timeline
from reprieve_models.hints import CHECKPOINT_INTERVAL, EXPECTED_RUNTIME
from tests import builders as b
from tests.cli.test_explain import command, prose
from tests.client.small_server import Answer, SmallServer, kubeconfig
from tests.kueue.jobs.manifests import job, owned, template
from tests.shared import ROOT

HOUR = 3600


def runs_for(workload, runtime, **hints):
    workload["metadata"]["annotations"] = {EXPECTED_RUNTIME: runtime, **hints}
    return workload


def having(manifest, section, **fields):
    return manifest | {section: manifest.get(section, {}) | fields}


def old(name="old", gpus=8, **rest):
    """Return a job that has run for an hour, and that `new` may not evict."""
    return b.running(f"q/{name}", gpus, **{"priority": 100, **rest})


def start_of(*objects, queue=None, history=None, new=None):
    cluster = b.cluster(b.flavor(), queue or b.queue("q", 8), new or b.pending("q/new", 8), *objects)
    start = reprieve.explain(cluster, "q/new", history=history).start
    assert overview(cluster, ["q/new"], history=history)[0].start == start.expected
    return start


def wait(moment):
    return moment and (moment - b.NOW).total_seconds()


def names(start):
    return sorted(each.workload for each in start.after)


def of_job(kind, status=None, labels=(), **spec):
    roles = {"pytorchReplicaSpecs": {"Worker": {"template": template(8)}}}
    base = {"Job": {"template": template(8)}, "PyTorchJob": roles, "TrainJob": {"runtimeRef": {"name": "rt"}}}
    found = job(kind, spec=base.get(kind, {}) | spec, status=status, uid="u1", labels=dict(labels))
    return [found, owned(old(), kind)]


def report(seconds, minutes_ago):
    return {"trainerStatus": {"estimatedRemainingSeconds": seconds, "lastUpdatedTime": b.ago(minutes_ago)}}


def replicated(name, **spec):
    return {"name": name, "template": {"spec": {"template": template(4), **spec}}}


LIMITED = having(old(), "spec", maximumExecutionTimeSeconds=3 * HOUR)
PODS_DEADLINE = [b.pod_set(8, spec={"activeDeadlineSeconds": 2 * HOUR})]
WORKERS = replicated("a", activeDeadlineSeconds=2 * HOUR)
ENDS = {
    "a time limit": ([LIMITED], 2 * HOUR, "time-limit"),
    "less earlier runs": (
        [having(LIMITED, "status", accumulatedPastExecutionTimeSeconds=600)],
        6600,
        "time-limit",
    ),
    "the job's label": (
        of_job("Job", labels={"kueue.x-k8s.io/max-exec-time-seconds": "7200"}),
        HOUR,
        "time-limit",
    ),
    "a Job's deadline": (of_job("Job", activeDeadlineSeconds="7200"), HOUR, "deadline"),
    "from its own start": (
        of_job("Job", {"startTime": b.ago(50)}, activeDeadlineSeconds=7200),
        4200,
        "deadline",
    ),
    "a runPolicy": (of_job("PyTorchJob", runPolicy={"activeDeadlineSeconds": 7200}), HOUR, "deadline"),
    "a JobSet's last": (
        of_job("JobSet", replicatedJobs=[WORKERS, replicated("b", activeDeadlineSeconds=9000)]),
        5400,
        "deadline",
    ),
    "a JobSet with an endless Job": (
        of_job("JobSet", replicatedJobs=[WORKERS, replicated("b")]),
        None,
        "unknown",
    ),
    "the pods' deadline": ([having(old(), "spec", podSets=PODS_DEADLINE)], HOUR, "deadline"),
    "a TrainJob's estimate": (of_job("TrainJob", report(1800, 10)), 1200, "own-estimate"),
    "one from an earlier run": (of_job("TrainJob", report(9000, 70)), None, "unknown"),
    "the annotation": ([runs_for(old(), "1h30m")], 1800, "annotation"),
    "an estimate within the limit": ([runs_for(having(LIMITED, "metadata"), "2h")], HOUR, "annotation"),
    "a limit within the estimate": ([runs_for(having(LIMITED, "metadata"), "9h")], 2 * HOUR, "time-limit"),
    "an estimate that it has outlived": ([runs_for(old(), "30m")], None, "unknown"),
    "a limit that is just over": ([having(old(), "spec", maximumExecutionTimeSeconds=3590)], 0, "time-limit"),
    "one that did not stop it": ([having(old(), "spec", maximumExecutionTimeSeconds=60)], None, "unknown"),
    "one beyond the calendar": ([runs_for(old(), "2000000h")], None, "unknown"),
    "an eviction under way": ([old(draining=True)], 0, "eviction"),
}


@pytest.mark.parametrize(("objects", "end", "basis"), ENDS.values(), ids=ENDS)
def test_it_starts_when_kueue_retries_after_the_end(objects, end, basis):
    start = start_of(*objects, new=b.pending("q/new", 8, minutes=90))
    assert wait(start.expected) == (None if end is None else end + 1)
    assert [(e.workload, wait(e.at), e.basis) for e in start.after] == [("q/old", end, basis)]


def test_a_queue_gives_the_default_running_time():
    cluster_queue, local_queue = b.queue("q", 8)
    assert wait(start_of(old(), queue=[cluster_queue, runs_for(local_queue, "2h")]).expected) == HOUR + 1


def test_the_range_allows_for_an_early_end_and_a_wrong_estimate():
    limited, stated = start_of(LIMITED), start_of(runs_for(old(), "3h"))
    assert (wait(limited.earliest), wait(limited.latest)) == (1, 2 * HOUR + 1)
    assert (wait(stated.earliest), wait(stated.latest)) == (1.5 * HOUR + 1, 2.5 * HOUR + 1)
    assert stated.message == "It should start at about 14:00Z, in 2h 00m, when q/old has ended."
    assert stated.details[-1] == "Jobs that are submitted later may go first."


def test_only_the_ends_that_it_needs_are_named():
    running = [
        runs_for(old(name, gpus), runtime)
        for name, gpus, runtime in [("a", 1, "2h"), ("b", 3, "3h"), ("c", 3, "4h")]
    ]
    start = start_of(*running, old("d", 1), new=b.pending("q/new", 6))
    assert (wait(start.expected), names(start)) == (3 * HOUR + 1, ["q/b", "q/c"])
    assert "no end is known for 1 running job" in " ".join(start.details)


def test_a_job_that_starts_at_once_has_the_time_now_and_one_that_is_not_tried_has_none():
    assert start_of().expected == start_of(old(priority=0)).expected == b.NOW
    for spec in ({"active": False}, {"queueName": "mian"}):
        start = start_of(LIMITED, new=having(b.pending("q/new", 8), "spec", **spec))
        assert (start.expected, start.message) == (None, "")
    assert "Waiting will not start it" in start_of(LIMITED, new=b.pending("q/new", 9)).message


def test_a_back_off_ends():
    held = having(b.pending("q/new", 8), "status", requeueState={"requeueAt": b.ago(-5)})
    start = start_of(new=held)
    assert wait(start.expected) == 300 and start.message.endswith("when its hold has ended.")
    assert wait(start_of(LIMITED, new=held).expected) == 2 * HOUR + 1


def test_it_evicts_when_a_minimum_running_time_is_over_unless_room_comes_sooner():
    policy = b.policy("rules", {"minRuntime": "3h"})
    start = start_of(policy, old(priority=0))
    assert wait(start.expected) == 2 * HOUR + 1 and "minimum running time" in start.message
    assert wait(start_of(policy, runs_for(old(priority=0), "2h")).expected) == HOUR + 1
    forever = start_of(b.policy("rules", {"doNotEvict": {}}), old(priority=0))
    assert (forever.expected, names(forever)) == (None, ["q/old"])


def test_patience_puts_the_start_off():
    policy = b.policy("rules", patience={"maxHold": "10m", "waitPerGpuHour": "10h"})
    start = start_of(policy, old(priority=0))
    assert wait(start.expected) == 600 and "policy" in start.message


@pytest.mark.parametrize(("hints", "left"), [({}, 3 * HOUR), ({CHECKPOINT_INTERVAL: "25m"}, 3 * HOUR - 3000)])
def test_a_victim_comes_back_and_resumes_from_its_checkpoint(hints, left):
    victim, urgent = runs_for(old(), "3h", **hints), runs_for(b.pending("q/urgent", 8, 900), "1h")
    assert wait(start_of(victim, urgent).expected) == HOUR + 1 + left + 1


def test_a_victim_that_is_stuck_gives_no_time():
    victim = old(priority=0, minutes=300)
    victim["status"]["conditions"].append(b.condition("Evicted", 180, "Preempted"))
    assert start_of(victim).expected is None


def test_where_nothing_is_known_it_names_few_jobs_and_counts_those_ahead():
    running = [old("a", 1), old("b", 4), old("c", 2), old("d", 1, priority=0)]
    start = start_of(*running, new=b.pending("q/new", 5))
    assert (start.expected, names(start)) == (None, ["q/b"])
    behind = start_of(old(), b.pending("q/first", 8, minutes=5))
    assert names(behind) == ["q/first", "q/old"] and "It would start once" in behind.message
    crowd = start_of(old(), [b.pending(f"q/w{n}", 8, minutes=5) for n in range(12)])
    assert names(crowd) == ["q/old"] and "others who wait may take it" in crowd.message


def test_it_names_the_tenants_of_one_node_in_whichever_cohort():
    tenants = [old("a", 4, hosts=["n1"]), old("b", 2, hosts=["n1"]), b.running("r/c", 1, 100, hosts=["n2"])]
    objects = [b.topology(), b.node("n1"), b.node("n2"), b.queue("q", 16), b.queue("r", 8, None), *tenants]
    start = reprieve.explain(b.cluster(*objects, b.pending("q/new", 8)), "q/new").start
    assert names(start) == ["r/c"]


def test_a_misspelt_annotation_is_reported():
    start = start_of(runs_for(old(), "two hours"))
    assert start.expected is None and any(
        "q/old, reprieve/expected-runtime is no" in e for e in start.details
    )


def test_no_time_rests_on_an_input_with_gaps():
    cluster_queue, local_queue = b.queue("q", 16)
    usage = [{"name": "a", "resources": [{"name": b.GPU, "total": 16}]}]
    queue = [having(cluster_queue, "status", flavorsReservation=usage), local_queue]
    assert start_of(LIMITED, queue=queue).expected is None
    cluster = b.cluster(b.flavor(), b.queue("q", 8), LIMITED, b.pending("q/new", 8))
    access = ReadAccess(cluster, "q", (), ("LocalQueue", "Workload"))
    assert access.explanation(reprieve.explain(cluster, "q/new")).start.expected is None
    assert access.row(overview(cluster, ["q/new"])[0]).start is None


def test_one_forward_run_serves_the_whole_list(monkeypatch):
    made, original = [], timeline.Timeline.__init__
    monkeypatch.setattr(timeline.Timeline, "__init__", lambda *given: made.append(original(*given)))
    waiting = [runs_for(b.pending(f"q/w{n}", 8, minutes=9 - n), f"{n + 1}h") for n in range(4)]
    cluster = b.cluster(b.flavor(), b.queue("q", 8), LIMITED, waiting)
    assert [wait(each.start) // HOUR for each in overview(cluster, cluster.pending())] == [2, 3, 5, 8]
    assert len(made) == 1


def test_with_no_time_it_says_so():
    cluster = b.cluster(b.flavor(), b.queue("q", 8), LIMITED, b.pending("q/new", 8))
    start = reprieve.explain(cluster, "q/new", time_limit=0).start
    assert start.expected is None and "Time ran out" in start.message


def history_of(tmp_path, *groups):
    rows = [
        f"{name}-{n},{queue},0,{hours}h,{gpus}"
        for name, queue, gpus, own in groups
        for n, hours in enumerate(own)
    ]
    (tmp_path / "past.csv").write_text("\n".join(["name,queue,submitted,duration,gpus", *rows]))
    return reprieve.load_history(tmp_path / "past.csv")


@pytest.mark.parametrize(
    ("groups", "hours"),
    [
        ([("old", "q", 8, [3] * 5), ("other", "q", 8, [9] * 20)], 3),
        ([("old", "q", 8, [3]), ("other", "q", 8, [9] * 20), ("old", "q", 1, [2] * 50)], 9),
        ([("old", "q", 8, [0.5] * 50 + [4] * 5)], 4),
        ([("other", "q/main", 1, [5] * 5), ("old", "r", 8, [2] * 50)], 5),
        ([("old", "q", 8, [0.5] * 50)], None),
    ],
    ids=["by name", "by size", "only the longer", "by queue", "outlived"],
)
def test_an_end_is_estimated_from_the_most_alike_jobs(tmp_path, groups, hours):
    start = start_of(old("old-7f3"), history=history_of(tmp_path, *groups))
    assert wait(start.expected) == (hours and (hours - 1) * HOUR + 1)


def test_the_range_spans_the_like_jobs_and_keeps_to_a_limit(tmp_path):
    history = history_of(tmp_path, ("old", "q", 8, range(2, 11)))
    start = start_of(old(), history=history)
    assert [wait(each) // HOUR for each in (start.earliest, start.expected, start.latest)] == [1, 5, 9]
    assert start.after[0].basis == "history"
    assert wait(start_of(LIMITED, history=history).latest) == 2 * HOUR + 1


def test_finished_workloads_are_a_history_and_running_ones_are_none(tmp_path):
    done = old("done", minutes=300)
    (path := tmp_path / "past.json").write_text(json.dumps(done))
    with pytest.raises(reprieve.InputError, match="no job in this history ran to its end"):
        reprieve.load_history(path)
    done["status"]["conditions"].append(b.condition("Finished", 120))
    path.write_text(json.dumps(done))
    assert wait(start_of(old(), history=reprieve.load_history(path)).expected) == 2 * HOUR + 1
    with pytest.raises(reprieve.InputError, match="load_history"):
        start_of(history=str(path))


def test_a_plain_job_states_its_running_time():
    began = b.NOW - timedelta(hours=1)
    running = reprieve.Job("pod", queue="q", requests={"gpu": 8}, started=began, expected_runtime_s=3 * HOUR)
    jobs = [running, reprieve.Job("new", queue="q", requests={"gpu": 8})]
    cluster = reprieve.from_queues([reprieve.Queue("q", guarantee={"gpu": 8})], jobs, now=b.NOW)
    start = reprieve.explain(cluster, "new").start
    assert wait(start.expected) == 2 * HOUR + 1 and start.message.endswith("when pod has ended.")
    assert cluster.job("pod").expected_runtime_s == 3 * HOUR


def test_the_command_takes_a_history():
    given = [ROOT / "examples/when.yaml", "-w", "evaluate", "--history", ROOT / "examples/simulate/jobs.csv"]
    start = json.loads(command("explain", *given, "-o", "json").stdout)["start"]
    assert start["earliest"] < start["expected"] < start["latest"]


@pytest.mark.parametrize("namespaces", [1, 5])
def test_the_deadline_of_another_job_is_read_from_a_live_cluster(tmp_path, namespaces):
    cluster_queue, local_queue = b.queue("q", 8)
    holder, workload = of_job("Job", activeDeadlineSeconds=7200)
    others = [owned(b.pending(f"n{n}/other", 1)) for n in range(1, namespaces)]
    objects = [b.flavor(), cluster_queue, local_queue, workload, b.pending("q/new", 8), *others]
    kinds = {each["kind"]: f"{each['kind'].lower()}s" for each in objects}
    answers = {
        f"/apis/{b.API}": {"resources": [{"kind": kind, "name": name} for kind, name in kinds.items()]},
        **{
            f"/apis/{b.API}/{name}": {"items": [e for e in objects if e["kind"] == kind]}
            for kind, name in kinds.items()
        },
        "/apis/batch": {"versions": [{"version": "v1"}]},
        "/apis/batch/v1": {"resources": [{"kind": "Job", "name": "jobs"}]},
        **(
            {"/apis/batch/v1/jobs": {"items": [holder]}}
            if others
            else {"/apis/batch/v1/namespaces/q/jobs/train": holder}
        ),
    }
    with SmallServer(
        lambda asked: Answer(body=answers.get(asked.path.partition("?")[0], {"items": []}))
    ) as server:
        kubeconfig(tmp_path / "config", server.url)
        said = prose("explain", "--kubeconfig", tmp_path / "config", "-w", "q/new", "--now", b.ago(0))
    assert "q/old reaches its activeDeadlineSeconds at 13:00Z" in said
