"""Tables, traces and histories, clean and otherwise."""

import gzip
import io
import tarfile

import pytest

from reprieve import InputError
from reprieve.common.cells import parse_date, parse_duration, parse_number
from reprieve.simulation import simulate
from reprieve.simulation.experiment import Experiment, ReplaySettings
from reprieve.simulation.report.figures import quota_gpus
from reprieve.simulation.traces import sheets
from reprieve.simulation.traces.job_table import read_job_table
from reprieve.simulation.traces.reading import read_trace
from tests import builders as b
from tests.kueue.auditing.histories import History
from tests.shared import shared
from tests.simulation.tables import files, manifests, priority_class, timeless

QUEUES = [
    b.flavor(),
    b.queue("owner", 4),
    b.queue("guest", 4),
    priority_class("top", 9),
]
CLEAN = """name,queue,submitted,duration,gpus,priority
big,guest,2026-03-12 09:00:00,36000,8,0
claim,owner,2026-03-12 13:30:00,5400,4,9
late,owner,2026-03-13 00:15:00,1800,1,0
"""
SAVED = {
    "semicolons, a mark and CRLF": "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "a title, a comment and blank rows": "Jobs, March\n,,,,,\n# note\n" + CLEAN.replace("\n", "\n,,,,,\n\n"),
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "quotes and spaces": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "German": """Job Name;QUEUE;Submit Time;Duration (h);GPUs;Priority;
big;guest;12.03.2026 09:00;10;8,0;;
claim;owner;12.03.2026 13:30;1,5;4;top;
late;owner;13.03.2026 00:15;0,5;1;0;""",
    "American": """name,queue,submitted,duration,gpus,priority
big,guest,3/12/2026 9:00 AM,10:00:00,8,0
claim,owner,3/12/2026 1:30 PM,1:30:00,4,9
late,owner,3/13/26 12:15 AM,0:30:00,1,0""",
    "British, out of order, by LocalQueue": """priority,name,queue,submitted,duration,nvidia.com/gpu
0,late,owner/main,13/03/2026 00:15,30 min,1
0,big,guest/main,12/03/2026 09:00,10h,8
9,claim,owner/main,12/03/2026 13:30,1h 30m,4""",
    "zones, month names and an end time": """name,queue,submitted,start,end,gpus,pods,priority
big,guest,2026-03-12T10:00:00+01:00,12 Mar 2026 10:00,12 Mar 2026 20:00,8,1,0
claim,owner,"March 12, 2026 1:30 pm",2026/03/12 14:00,2026/03/12 15:30,4,,9
late,owner,13-Mar-2026 00:15 UTC,2026-03-13 01:00,2026-03-13 01:30,1,1,0""",
}


def replay(folder, text, objects=QUEUES, **options):
    (folder / "jobs.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return simulate(folder / "jobs.csv", manifests(folder / "queues.json", objects), **options)


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_spreadsheets_save_it_gives_the_clean_result(tmp_path, form):
    clean = replay(tmp_path, CLEAN)
    assert (clean.runs[0].evictions, clean.runs[0].lost_gpu_hours) == (1, 4)
    assert timeless(replay(tmp_path, SAVED[form])) == timeless(clean)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "2026-03-12 09:00:00",
            "03/04/2026 09:00",
            "line 2: submitted: .* the day or the month may come first",
        ),
        ("2026-03-13 00:15:00", "yesterday", "line 4: submitted: expected a time"),
        ("2026-03-13 00:15:00", "2026-02-30 00:15", "line 4: submitted: expected a time"),
        ("5400", '"5,400"', "line 3: duration: .* thousands or decimals"),
        ("5400", "1:30", "line 3: duration: expected a duration"),
        ("5400", "-5", "line 3: duration: expected a duration from 0"),
        ("5400", "", "line 3: duration: this cell is empty"),
        ("5400,4", "5400,0.5", "line 3: gpus: expected a whole number"),
        ("5400,4", "5400,", "line 3: the job asks for nothing"),
        ("5400,4,9", "5400,4,9,9", "line 3: there are 7 cells"),
        ("1800,1,0\n", "1800,1", "line 4: .* the file looks truncated"),
        ("4,9", "4,urgent", "'urgent' is neither a number nor a priority class"),
        (
            "claim,owner",
            "claim,ownr",
            "'ownr' is no LocalQueue, and not among the ClusterQueues guest, owner",
        ),
        ("claim,owner", "claim,main", "'main' may be any of guest/main, owner/main"),
        ("queue,", "group,", "need a column queue"),
        ("duration", "length", "there is no column duration, only"),
        ("priority", "runtime", "the columns duration and runtime both give duration"),
        ("gpus", "memory", "line 2: memory: expected an amount such as 64Gi"),
        ("gpus", "cards", "there is no column gpus, cpu or memory"),
        (CLEAN, "", "the file is empty"),
        (CLEAN, CLEAN.partition("\n")[2], "no header row"),
        (CLEAN, CLEAN.partition("\n")[0], "found no jobs"),
        (CLEAN, "queue,submitted,duration,gpus\nowner,46093.375,5,1", "a spreadsheet's count of days"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        replay(tmp_path, CLEAN.replace(old, new))


def test_other_encodings_and_large_tables_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="save the table as CSV UTF-8"):
        replay(tmp_path, CLEAN.encode("utf-16"))
    monkeypatch.setattr(sheets, "MOST_ROWS", 2)
    with pytest.raises(InputError, match="more rows than the limit"):
        replay(tmp_path, CLEAN)
    monkeypatch.setattr(sheets, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="larger than the limit"):
        replay(tmp_path, gzip.compress(b"\n" * 2000))


def test_a_column_that_is_not_read_gets_a_warning(tmp_path):
    [warning] = replay(tmp_path, CLEAN.replace("priority", "prio")).warnings
    assert (warning.code, warning.message) == ("unread-columns", "These columns were not read: prio.")


def test_cells():
    numbers = ["1 234", "1,234.5", "1.234,5", "1.234.567", "0,125", "1.5e3", "1.234"]
    assert list(map(parse_number, numbers)) == [1234, 1234.5, 1234.5, 1234567, 0.125, 1500, 1.234]
    durations = ["2-01:00:30", "1 day, 0:00:01", "1.5 Hours", "26:00:00", "1d2h"]
    assert list(map(parse_duration, durations)) == [176430, 86401, 5400, 93600, 93600]
    assert parse_date("Thu, 12 Mar 2026 12:05:07 PM +0100", None).isoformat() == "2026-03-12T12:05:07+01:00"


def test_amounts_take_their_unit_from_the_cell_or_the_heading():
    def requests(heading, cell):
        [job] = read_job_table(f"submitted,duration,cpu,{heading}\n0,1,500m,{cell}".encode(), []).jobs
        return job.pod_sets

    assert requests("memory", "64 GiB") == requests("Memory (GiB)", "64") == requests("mem", "64Gi")
    assert '{"cpu": "500m", "memory": "64Gi"}' in requests("memory", "64Gi")


def test_the_column_gpus_means_the_gpu_that_the_queues_cover(tmp_path):
    amd = b.queue("q", {"a": {"amd.com/gpu": 1}})
    assert (
        simulate(*files(tmp_path, [b.flavor(), amd], ("x", "q", 0, 3600, 1, 0))).runs[0].useful_gpu_hours == 1
    )
    with pytest.raises(InputError, match="name the column gpus after its resource"):
        simulate(*files(tmp_path, [b.flavor(), amd, b.queue("r", 1)], ("x", "q", 0, 3600, 1, 0)))


def test_jobs_with_one_name_are_kept_apart_and_a_dump_adds_no_jobs(tmp_path):
    objects = [*QUEUES, b.running("guest/old", 8)]
    run = simulate(*files(tmp_path, objects, *[("same", "guest", 0, 100, 4, 0)] * 3)).runs[0]
    assert (run.jobs, run.unfinished, run.end_s) == (3, 0, 201)


def test_an_itp_archive_gets_a_queue_for_each_cluster_and_drawn_priorities(tmp_path):
    rows = {"one": [f"j{n},{n},864000,1" for n in range(40)], "idle": ["late,900000,5,1"]}
    with tarfile.open(tmp_path / "itp.tar.gz", "w:gz") as archive:
        for name, lines in rows.items():
            data = "\n".join(["job_id,submission_time,duration,num_gpu", *lines]).encode()
            member = tarfile.TarInfo(f"{name}.csv")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    report = simulate(tmp_path / "itp.tar.gz", days=1, load=0.5, seeds=2, policies=["greedy"])
    assert [(run.jobs, run.quota_gpus, list(run.by_priority)) for run in report.runs] == [
        (40, 88, [0, 100, 1000])
    ] * 2
    assert report.runs[0].by_priority != report.runs[1].by_priority
    assert {"queues", "drawn-priorities", "evictions"} <= {each.code for each in report.assumptions}


def test_the_first_20_days_of_itp_have_the_published_set_up():
    experiment = Experiment(
        read_trace([shared("traces/itp-raw-traces.tar.gz")], "auto"), ReplaySettings(days=20)
    )
    scenario = experiment.scenario(0)
    assert (len(scenario.arrivals), quota_gpus(scenario)) == (23363, 1184)


def test_alibabas_pods_share_gpus():
    pods = shared("traces/alibaba-openb_pod_list_default.csv.gz")
    trace = read_trace([pods], "auto")
    assert len(trace.jobs) == 8152 - 897
    [run] = simulate(pods, from_day=4, days=2, policies=["greedy"], load=0.01).runs
    assert run.useful_gpu_hours == pytest.approx(0.46 * (12902960 - 427061) / 3600)


def test_a_history_gives_arrivals_and_the_length_of_the_last_run(tmp_path):
    secret = {"containers": [{"args": ["sleep", "300"], "resources": {"requests": {b.GPU: "2"}}}]}
    jobs = (
        b.pending("q/low", pod_sets=[b.pod_set(2, spec=secret)], priority=0, minutes=1),
        b.pending("q/high", 2),
    )
    history = History(b.flavor(), b.queue("q", 2), *jobs, b.pending("q/never", 9))
    history.admit("q/low").wait(500).preempt("q/high", "q/low").release("q/low").admit("q/high").wait(100)
    history.finish("q/high").admit("q/low").wait(300).finish("q/low")
    trace = read_trace(history.files(tmp_path), "auto")
    assert [(job.name, job.submitted, job.duration, job.priority) for job in trace.jobs] == [
        ("low", 0, 300, 0),
        ("high", 60, 100, 100),
        ("never", 60, 300, 100),
    ]
    assert "sleep" not in trace.jobs[0].pod_sets
    assert "1 Workload, of which 1 never ran" in trace.assumptions[0].message


def test_the_audit_log_and_the_watches_of_a_recording_give_the_same_jobs():
    folder = shared("recordings/classical")
    logged = read_trace([folder / "apiserver-audit.jsonl.gz"], "auto").jobs
    watched = read_trace([folder / "start.yaml", *folder.glob("watch-*")], "auto").jobs
    assert len(logged) > 200
    assert {job[:2] for job in logged} == {job[:2] for job in watched}
    # A watch has no clock of its own, only the whole seconds in its objects.
    durations = [{job.name: job.duration for job in jobs} for jobs in (logged, watched)]
    assert durations[0] == pytest.approx(durations[1], abs=2)
