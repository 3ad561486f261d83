"""This module reads two public traces: Microsoft's ITP jobs, and Alibaba's cluster-trace-gpu-v2023 pods."""

import io
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from reprieve.common.cells import LONGEST_S, parse_field, parse_number
from reprieve.reading.files import blamed_on
from reprieve.simulation.traces.jobs import GPU, Trace, TraceJob, one_pod_set
from reprieve.simulation.traces.sheets import MOST_BYTES, read_sheet
from reprieve_models import InputError, Notice

ITP_COLUMNS = ("job_id", "submission_time", "duration", "num_gpu")
_ALIBABA_NUMBERS = ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "creation_time", "deletion_time")
ALIBABA_COLUMNS = ("name", "qos", "scheduled_time", *_ALIBABA_NUMBERS)

GPU_MILLI = "example.com/gpu-milli"
_QOS = {"BE": 0, "Burstable": 100, "LS": 1000, "Guaranteed": 1000}
_TEAMS = ("team-a", "team-b", "team-c", "team-d")


def is_archive(data: bytes) -> bool:
    return data[257:262] == b"ustar"


def read_itp(files: Mapping[str, bytes]) -> Trace:
    """Each table, alone or in an archive, is one cluster's jobs. Each cluster becomes a queue."""
    jobs, queues = [], []
    for origin, queue, data in _tables(files):
        queues.append(queue)
        with blamed_on(origin):
            for line, row in _records(data, ITP_COLUMNS):
                submitted, duration, gpus = _whole_numbers(line, row, ITP_COLUMNS[1:])
                pod_sets = one_pod_set(((GPU, str(gpus)),))
                jobs.append(TraceJob(row["job_id"], submitted, duration, pod_sets, queue))
    message = "Each of the trace's clusters is one queue. A job needs quota for its GPUs, but no nodes."
    return Trace(jobs, queues=sorted(set(queues)), assumptions=[Notice(code="trace", message=message)])


def read_alibaba(origin: str, data: bytes) -> Trace:
    with blamed_on(origin):
        pods = list(_records(data, ALIBABA_COLUMNS))
        jobs = [_pod(line, row) for line, row in pods if row["scheduled_time"]]
    arrivals, left_out = sorted(job.submitted for job in jobs) or [0], len(pods) - len(jobs)
    message = (
        f"A pod that was scheduled is a job, and runs for as long as it did; the other {left_out:,} "
        "are left out. It needs quota for its CPU, memory and share of a GPU, but no node. Its priority is 0 "
        "for QoS BE, 100 for Burstable, and 1000 for LS and Guaranteed."
    )
    return Trace(
        jobs,
        queues=_TEAMS,
        weights={GPU_MILLI: 0.001, "cpu": 0, "memory": 0},
        # The trace opens with months in which a few pods arrive.
        first_day=arrivals[len(arrivals) // 100] // 86400,
        assumptions=[Notice(code="trace", message=message)],
    )


def _pod(line: int, row: Mapping[str, str]) -> TraceJob:
    numbers = _whole_numbers(line, row, (*_ALIBABA_NUMBERS, "scheduled_time"))
    cpu, memory, gpus, share, created, deleted, scheduled = numbers
    if row["qos"] not in _QOS:
        raise InputError(
            f"expected one of {', '.join(_QOS)}, not {row['qos'][:60]!r}", object=f"line {line}", field="qos"
        )
    if deleted < scheduled:
        raise InputError("deletion_time is before scheduled_time", object=f"line {line}")
    pod_sets = one_pod_set((("cpu", f"{cpu}m"), ("memory", f"{memory}Mi"), (GPU_MILLI, str(gpus * share))))
    return TraceJob(row["name"], created, deleted - scheduled, pod_sets, priority=_QOS[row["qos"]])


def _tables(files: Mapping[str, bytes]) -> Iterator[tuple[str, str, bytes]]:
    for origin, data in files.items():
        if not is_archive(data):
            yield origin, _stem(origin), data
            continue
        try:
            with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
                tables = [each for each in archive if each.name.endswith(".csv") and _stem(each.name)]
                if sum(each.size for each in tables) > MOST_BYTES:
                    raise InputError(f"larger than the limit of {MOST_BYTES >> 20} MiB", file=origin)
                for member in sorted(tables, key=lambda each: each.name):
                    if member.isfile() and (content := archive.extractfile(member)):
                        yield f"{origin}: {member.name}", _stem(member.name), content.read()
        except tarfile.TarError as error:
            raise InputError(f"damaged archive: {error}", file=origin) from error


def _stem(name: str) -> str:
    """Return a file's name without its suffixes, which is empty for a hidden file."""
    return PurePath(name).name.partition(".")[0]


def _records(data: bytes, columns: Sequence[str]) -> Iterator[tuple[int, Mapping[str, str]]]:
    sheet = read_sheet(data, columns)
    if missing := [name for name in columns if name not in sheet.headings]:
        raise InputError(f"the trace lacks the columns {', '.join(missing)}")
    return sheet.records()


def _whole_numbers(line: int, row: Mapping[str, str], columns: Sequence[str]) -> list[int]:
    return [parse_field(_whole_number, row[column], column, line) for column in columns]


def _whole_number(text: str) -> int:
    number = float(text) if text.isdecimal() else parse_number(text, ";")
    if not (0 <= number <= LONGEST_S and number.is_integer()):
        raise ValueError(f"expected a whole number from 0 to {LONGEST_S}, not {text[:60]!r}")
    return int(number)
