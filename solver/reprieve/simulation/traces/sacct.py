"""This module reads Slurm's accounting records, as `sacct --parsable2` prints them."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeVar

from reprieve.common import cells
from reprieve.common.wording import count, some
from reprieve.simulation.traces.jobs import GPU, Durations, JobOutcome, Trace, TraceJob, one_pod_set
from reprieve.simulation.traces.sheets import MOST_ROWS, read_sheet
from reprieve_models import InputError, Notice
from reprieve_models.errors import located

TRES_COLUMNS = ("alloctres", "reqtres")
SACCT_COLUMNS = (
    "jobid",
    "jobidraw",
    "account",
    "partition",
    "submit",
    "start",
    "end",
    "elapsed",
    *TRES_COLUMNS,
)

_T = TypeVar("_T")
_COMMAND = "sacct -aXPD --array -o JobID,Account,Submit,Start,End,Elapsed,AllocTRES,ReqTRES,QOS,State"
_NOT_YET = ("", "unknown", "none")
_INTERRUPTED = ("RUNNING", "SUSPENDED", "PREEMPTED", "REQUEUED", "PENDING", "RESIZING")
_FINAL = ("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "DEADLINE")
_USUAL_PRIORITY = 100
"""The priority of a QOS whose name suggests neither a low nor a high one."""
_PRIORITIES = {
    0: re.compile("low|scav|preempt|best.?effort|spot|standby|background|idle", re.IGNORECASE),
    1000: re.compile("high|urgent|premium|priority|expedite|critical", re.IGNORECASE),
}
_MIB = {"K": 2**-10, "": 1, "M": 1, "G": 2**10, "T": 2**20, "P": 2**30}
_PENDING_TASKS = re.compile(r"(\d+)_\[((?:[\d:-]+,)*)(?:([\d:-]+)(?:%\d+)?\]|(.*))")
"""An array's number, its tasks up to the last comma, and then either its last tasks or a cut end."""
_STEP = re.compile(r"([\d_+]+)\.([\w+]+)")


class _Row(NamedTuple):
    line: int
    job: str
    cells: Mapping[str, str]


class _Record(NamedTuple):
    """This is one row of the export. A job that was requeued has several. Times are Unix seconds."""

    submitted: float
    started: float | None
    ended: float | None
    elapsed: float
    state: str
    pod_sets: str
    queue: str | None
    qos: str


def is_fixed_width(data: bytes) -> bool:
    """Whether this is what sacct prints without `--parsable2`, with dashes under the headings."""
    return bool(re.search(rb"JobID.*[\r\n]-{5,} +-{5,}", data[:4096], re.DOTALL))


def read_sacct(data: bytes, covered: Collection[str], gpus: Sequence[str], classes: Collection[str]) -> Trace:
    """Read an export. The queues cover the resources `covered`, with `gpus` among them.

    A QOS that is among the priority `classes` gets that class's priority.
    """
    if len(gpus) > 1:
        raise InputError(f"the queues cover {some(gpus)}, and it is not known which of them gres/gpu is")
    resources = {"cpu": "cpu", "mem": "memory", "gres/gpu": gpus[0] if gpus else GPU}
    unlimited = [name for name in ("cpu", "mem") if covered and resources[name] not in covered]
    rows, lone_steps = _job_rows(_rows(data))
    runs = dict(_runs(_records(rows, {k: v for k, v in resources.items() if k not in unlimited})))
    histories = {name: each for name, each in runs.items() if any(run.pod_sets for run in each)}
    records = [record for each in histories.values() for record in each]
    start = min((each.submitted for each in records), default=0)
    durations = Durations(
        (each[-1].elapsed for each in histories.values() if _has_ended(each[-1])),
        (each.elapsed for each in records),
    )
    priorities = {qos: qos if qos in classes else _guessed(qos) for qos in {each.qos for each in records}}
    jobs = [_job(name, each, start, durations, priorities[each[-1].qos]) for name, each in histories.items()]
    unended = sum(not _has_ended(each[-1]) for each in histories.values())
    message = (
        "Each account is a queue, and each node of a job is a pod. Steps are left out. A job that never "
        f"ran to an end ({unended:,} here) gets the median "
        "duration of those that took longer than it ever ran. One that was cancelled before "
        "it started gives up at that time."
        + (f" The queues do not cover {' or '.join(unlimited)}, which is left out." if unlimited else "")
    )
    notices = [Notice(code="trace", message=message)]
    if guessed := [f"{qos} is {value}" for qos, value in priorities.items() if qos and qos not in classes]:
        message = f"Priorities are guessed from the name of each QOS: {some(guessed, 10)}."
        notices.append(
            Notice(
                code="guessed-priorities", message=f"{message} A WorkloadPriorityClass of that name sets it."
            )
        )
    end = max((each.ended or (each.started or each.submitted) + each.elapsed for each in records), default=0)
    warnings = list(_left_out(rows, lone_steps, runs.keys() - histories.keys()))
    return Trace(jobs, start, assumptions=notices, warnings=warnings, record_ends=end - start)


def _left_out(
    rows: Sequence[_Row], lone_steps: Collection[str], sizeless: Collection[str]
) -> Iterator[Notice]:
    if sizeless:
        message = f"Left out, as the export does not say what they asked for: {count(len(sizeless), 'job')}."
        yield Notice(code="unsized-jobs", message=f"{message} Add the column ReqTRES.")
    if lone_steps:
        message = f"Left out, as the export has only their steps: {count(len(lone_steps), 'job')}"
        yield Notice(code="lone-steps", message=f"{message} ({some(lone_steps)}). Export with: {_COMMAND}")
    arrays = ((row.line, _PENDING_TASKS.fullmatch(row.job)) for row in rows)
    if cut := [f"{found[1]} (line {line})" for line, found in arrays if found and not found[3]]:
        message = (
            f"sacct shortened the list of tasks of array {some(cut)}, so those after the cut are left out."
        )
        yield Notice(code="shortened-arrays", message=f"{message} Export with: {_COMMAND}")


def _has_ended(record: _Record) -> bool:
    return record.started is not None and record.state not in _INTERRUPTED


def _guessed(qos: str) -> int:
    return next((value for value, words in _PRIORITIES.items() if words.search(qos)), _USUAL_PRIORITY)


def _job(
    name: str, runs: Sequence[_Record], start: float, durations: Durations, priority: int | str
) -> TraceJob:
    first, last = runs[0], runs[-1]
    began = next((each.started for each in runs if each.started is not None), None)
    was_cancelled = last.started is None and last.ended is not None
    return TraceJob(
        name,
        first.submitted - start,
        last.elapsed if _has_ended(last) else durations.beyond(max(each.elapsed for each in runs)),
        next(each.pod_sets for each in reversed(runs) if each.pod_sets),
        last.queue,
        priority,
        priority_class=last.qos,
        is_guessed=not _has_ended(last),
        gives_up_after=max(0.0, (last.ended or 0) - first.submitted) if was_cancelled else math.inf,
        outcome=JobOutcome(
            None if began is None else max(0.0, began - first.submitted),
            _has_ended(last),
            sum(each.state == "PREEMPTED" for each in runs),
        ),
    )


def _rows(data: bytes) -> list[_Row]:
    if is_fixed_width(data):
        raise InputError(f"sacct cuts values short in this layout; export with: {_COMMAND}")
    sheet = read_sheet(data, SACCT_COLUMNS)
    headings = set(sheet.headings)
    needs = {
        "JobID": headings & {"jobid", "jobidraw"},
        "Submit": "submit" in headings,
        "AllocTRES": headings & set(TRES_COLUMNS),
        "Elapsed": headings & {"elapsed", "elapsed_raw"} or {"start", "end"} <= headings,
    }
    if missing := [name for name, is_there in needs.items() if not is_there]:
        raise InputError(f"there is no column {' or '.join(missing)}; export with: {_COMMAND}")
    for line, texts in sheet.rows:
        if any("|" in text and len(text.splitlines()) > 1 for text in texts):
            cause = f"an open quotation mark joins this row to those before it; export with: {_COMMAND}"
            raise InputError(cause, object=f"line {line}")
    return [
        _Row(n, row.get("jobid") or row.get("jobidraw") or f"line-{n}", row) for n, row in sheet.records()
    ]


def _job_rows(found: Iterable[_Row]) -> tuple[list[_Row], set[str]]:
    """Return the rows that are no steps, and the jobs that have no row but their steps.

    `7.0` is the first step of job 7. But where no job has a plain number, a spreadsheet may have written 7
    that way. A step then shows by the cells that only a job fills.
    """
    rows = [(row, _STEP.fullmatch(row.job)) for row in found]
    jobs = [row for row, step in rows if not step]
    if not any(row.job.isdecimal() for row in jobs):
        whole = [row._replace(job=n[1]) for row, _ in rows if (n := re.fullmatch(r"(\d+)\.0+", row.job))]
        filled = [row for row in whole if any(map(row.cells.get, ("qos", "partition", "reqtres")))]
        if not filled and len({row.job for row in whole}) < len(whole) < len(rows) - len(jobs):
            raise InputError(f"a job such as 7.0 cannot be told from its first step; export with: {_COMMAND}")
        jobs = sorted([*jobs, *(filled or whole)], key=attrgetter("line"))
    return jobs, {step[1] for _, step in rows if step} - {row.job for row in jobs}


def _records(rows: Iterable[_Row], resources: Mapping[str, str]) -> dict[str, list[_Record]]:
    records: dict[str, list[_Record]] = {}
    jobs = 0
    for row in rows:
        with located(object=f"line {row.line}"):
            record = _record(row.cells, resources)
            for name in _tasks(row.job):
                if (jobs := jobs + 1) > MOST_ROWS:
                    raise InputError(f"there are more jobs than the limit of {MOST_ROWS:,}")
                records.setdefault(name, []).append(record)
    return records


def _runs(records: Mapping[str, Sequence[_Record]]) -> Iterator[tuple[str, list[_Record]]]:
    """Yield each job's runs in order. A number that comes again after its job ended is another job's."""
    for name, own in records.items():
        first, *later = sorted(dict.fromkeys(own), key=lambda run: (run.submitted, run.started or math.inf))
        jobs = [[first]]
        for run in later:
            if jobs[-1][-1].state in _FINAL and jobs[-1][-1].submitted < run.submitted:
                jobs.append([])
            jobs[-1].append(run)
        yield from ((f"{name}-{index + 1}" if index else name, runs) for index, runs in enumerate(jobs))


def _tasks(name: str) -> Iterator[str]:
    """The tasks of an array that have not started share one row, such as `7_[1-9:2,20]`.

    sacct cuts a long list anywhere, even within a number. What follows its last comma counts as one task.
    """
    if not (found := _PENDING_TASKS.fullmatch(name)):
        yield name
        return
    array, listed, end, _ = found.groups("")
    for first, last, step in re.findall(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?", listed + end):
        low, high = sorted((int(first), int(last or first)))
        yield from (f"{array}_{task}" for task in range(low, high + 1, int(step or 1)))
    if not end:
        yield f"{array}_rest"


def _record(row: Mapping[str, str], resources: Mapping[str, str]) -> _Record:
    def cell(column: str, parse: Callable[[str], _T]) -> _T | None:
        text = row.get(column, "")
        return None if text.lower() in _NOT_YET else cells.parse_field(parse, text, column)

    submitted, started, ended = (cell(each, _unix_time) for each in ("submit", "start", "end"))
    if submitted is None:
        raise InputError("this cell is empty", field="submit")
    elapsed = cell("elapsed_raw", cells.parse_duration) or cell("elapsed", _seconds)
    if elapsed is None:
        elapsed = max(0.0, ended - started) if started and ended else 0.0
    state = row.get("state", "").upper().partition(" ")[0]
    if not elapsed and state in ("CANCELLED", "PENDING", "DEADLINE"):
        started = None  # Older releases give such a job the time of its cancellation.
    elif "start" not in row:
        started = submitted if ended is None else ended - elapsed
    asked = (cell(each, lambda text: _pod_sets(text, resources)) for each in TRES_COLUMNS)
    pod_sets = next(filter(None, asked), "")
    queue = row.get("account") or row.get("partition") or None
    return _Record(submitted, started, ended, elapsed, state, pod_sets, queue, row.get("qos", ""))


def _unix_time(text: str) -> float:
    """A small number with a fraction is a spreadsheet's count of days, and is refused."""
    seconds = (
        float(text)
        if re.fullmatch(r"\d+(\.0+)?|\d{9,}\.\d+", text)
        else cells.parse_date(text, None).timestamp()
    )
    return cells.require_unix_time(seconds, text)


def _seconds(text: str) -> float:
    """Slurm writes minutes and seconds alone for what took under an hour."""
    return cells.parse_duration(f"0:{text}" if re.fullmatch(r"\d\d:\d\d(\.\d+)?", text) else text)


def _pod_sets(tres: str, resources: Mapping[str, str]) -> str:
    """Return a pod for each node, if the GPUs divide evenly. A typed GPU is listed twice."""
    amounts = {}
    for part in tres.split(","):
        name, _, text = part.strip().partition("=")
        if name in ("cpu", "mem", "node") or name.partition(":")[0] == "gres/gpu":
            if not (found := re.fullmatch(r"(\d{1,12}(?:\.\d+)?)([KMGTP]?)", text)):
                raise ValueError(f"expected an amount such as cpu=32 or mem=256G, not {part[:60]!r}")
            scale = _MIB[found[2]] if name == "mem" else _MIB[found[2]] * 1024 if found[2] else 1
            amounts[name] = float(found[1]) * scale
    if not amounts:
        raise ValueError(f"expected amounts such as cpu=32,gres/gpu=8, not {tres[:60]!r}")
    amounts.setdefault(
        "gres/gpu", sum(each for name, each in amounts.items() if name.startswith("gres/gpu:"))
    )
    nodes = max(1, int(amounts.get("node", 1)))
    pods = 1 if amounts["gres/gpu"] % nodes else nodes
    written = {"cpu": (1000, "m"), "mem": (1, "Mi"), "gres/gpu": (1, "")}
    requests = tuple(
        (resource, f"{math.ceil(amounts[name] * written[name][0] / pods)}{written[name][1]}")
        for name, resource in resources.items()
        if amounts.get(name)
    )
    return one_pod_set(requests, pods)
