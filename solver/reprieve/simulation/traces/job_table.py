"""This module reads a user's own table of jobs. docs/simulate.md lists the columns."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, TypeVar

from reprieve.common import cells
from reprieve.common.wording import some
from reprieve.draining.domains import label_among
from reprieve.measures.assumptions import parse_checkpoint
from reprieve.simulation.traces.jobs import GPU, Trace, TraceJob, one_pod_set
from reprieve.simulation.traces.sheets import Sheet, read_sheet
from reprieve_models import InputError, Notice
from reprieve_models.quantities import parse_quantity

_T = TypeVar("_T")
_NAMES = {
    "name": "job job_name job_id id workload",
    "queue": "queue_name cluster_queue clusterqueue local_queue localqueue team",
    "submitted": "submit submit_time submitted_at submission_time arrival arrival_time created created_at",
    "duration": "runtime run_time elapsed",
    "started": "start start_time started_at",
    "finished": "end end_time ended finished_at finish_time",
    "priority": "priority_class",
    "gpus": "gpu num_gpu num_gpus gpu_count",
    "cpu": "cpus cores",
    "memory": "mem",
    "pods": "",
    "required_level": "required_topology",
    "labels": "",
    "checkpoint": "checkpoint_interval",
}
_BYTES = {"bytes": "", "mb": "M", "mib": "Mi", "gb": "G", "gib": "Gi", "tb": "T", "tib": "Ti"}
_UNITS: dict[str, Collection[str]] = {
    "memory": _BYTES,
    **dict.fromkeys(("submitted", "duration", "checkpoint"), cells.SECONDS),
}
HEADINGS = {
    f"{name}_{unit}".rstrip("_"): (column, unit)
    for column, others in _NAMES.items()
    for name in (column, *others.split())
    for unit in ("", *_UNITS.get(column, ()))
}
"""Each heading that we know, to its column and the unit of a bare number."""

_SPREADSHEET_DAYS = 36_526, 55_000
"""2000 to 2050, as a spreadsheet stores dates."""


def read_job_table(data: bytes, gpu_resources: Sequence[str], levels: Collection[str] = ()) -> Trace:
    """Read a table. The queues cover `gpu_resources`, and a column `gpus` needs that to be just one.

    `levels` are the node labels of the Topologies that came with the table.
    """
    table = _Table(read_sheet(data, HEADINGS))
    if "gpus" in table.places and len(gpu_resources) > 1:
        raise InputError(f"the queues cover {some(gpu_resources)}; name the column gpus after its resource")
    submitted, durations = table.times("submitted"), table.durations()
    start = min(submitted, default=0)
    columns = zip(
        table.optional("name", str),
        submitted,
        durations,
        table.pod_sets(gpu_resources[0] if gpu_resources else GPU, levels),
        table.required("queue", str) if "queue" in table.places else table.optional("queue", str),
        table.optional("priority", table.priority),
        table.optional("checkpoint", partial(parse_checkpoint, **table.spelling("checkpoint"))),
        strict=True,
    )
    jobs = [
        TraceJob(name or f"row-{row}", time - start, duration, pod_sets, queue, priority or 0, checkpoint)
        for row, (name, time, duration, pod_sets, queue, priority, checkpoint) in enumerate(columns, 1)
    ]
    if "labels" in table.places:
        labels = table.optional("labels", _labels)
        jobs = [job._replace(metadata={"labels": own or {}}) for job, own in zip(jobs, labels, strict=True)]
    ignored = Notice(code="unread-columns", message=f"These columns were not read: {some(table.unread)}.")
    return Trace(jobs, start, warnings=[ignored] if table.unread else [])


def _labels(text: str) -> dict[str, str]:
    """Read `tier=serving,team=vision`, as `kubectl get --show-labels` prints them."""
    parts = (each.partition("=") for each in re.split(r"[,;\s]+", re.sub(r"\s*=\s*", "=", text)))
    return {key: value for key, _, value in parts if key and key != "<none>"}


def _level(levels: Collection[str], text: str) -> str:
    """Return the label of a topology level, given in full or by its end. Capitals are forgiven."""
    for name in (text, text.lower()):
        if (found := name if name in levels else label_among(name, levels)) and found in levels:
            return found
    if not levels:
        raise ValueError(f"{text[:60]!r} needs a Topology; add its manifest, the queues and the Nodes")
    raise ValueError(
        f"no Topology has the level {text[:60]!r}, only {some(levels, 8)}; leave it empty for none"
    )


class _Table:
    """This is a sheet whose headings have been matched to the columns that we know."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self.places: dict[str, int] = {}
        self._units: dict[str, str] = {}
        self.unread = [each for each in sheet.headings if each and each not in HEADINGS and "/" not in each]
        for place, heading in enumerate(sheet.headings):
            if heading and heading not in self.unread:
                self._adopt(place, heading)

    def _adopt(self, place: int, heading: str) -> None:
        column, unit = HEADINGS.get(heading, (heading, ""))
        if column not in self.places:
            self.places[column], self._units[column] = place, unit
        elif column != "name":
            first = self._sheet.headings[self.places[column]]
            raise InputError(f"the columns {first} and {heading} both give {column}; rename one")

    def spelling(self, column: str) -> dict[str, Any]:
        return {"unit": cells.SECONDS.get(self._units.get(column, ""), 1), "separator": self._sheet.separator}

    def required(self, column: str, parse: Callable[[str], _T]) -> list[_T]:
        return self._parsed(column, lambda text: parse(_filled(text)))

    def optional(self, column: str, parse: Callable[[str], _T]) -> list[_T | None]:
        if column not in self.places:
            return [None] * len(self._sheet.rows)
        return self._parsed(column, lambda text: parse(text) if text else None)

    def _parsed(self, column: str, parse: Callable[[str], _T]) -> list[_T]:
        if column not in self.places:
            raise InputError(
                f"there is no column {column}, only {some(filter(None, self._sheet.headings), 12)}"
            )
        place = self.places[column]
        heading = self._sheet.headings[place]
        return [cells.parse_field(parse, row[place], heading, line) for line, row in self._sheet.rows]

    def times(self, column: str) -> list[float]:
        """Return a column of times. It holds dates throughout, or else seconds from any origin."""
        texts = self.required(column, str)
        if texts and not cells.is_number(texts[0]):
            dated = (self.optional(each, str) for each in ("submitted", "started", "finished"))
            day_first = cells.day_comes_first(text for each in dated for text in each if text)
            return self.required(column, partial(_unix_time, day_first=day_first))
        times = self.required(column, partial(self._offset, column))
        low, high = _SPREADSHEET_DAYS
        if times and not self._units[column] and all(low <= time <= high for time in times):
            raise InputError(
                f"{texts[0]} may be seconds or a spreadsheet's count of days. Format the column "
                f"as dates, or name it {column}_s",
                field=column,
            )
        return times

    def _offset(self, column: str, text: str) -> float:
        if not cells.is_number(text):
            raise ValueError(f"the column begins with a number of seconds, but has {text[:60]!r}")
        return cells.parse_duration(text, **self.spelling(column))

    def durations(self) -> list[float]:
        if "duration" in self.places or not {"started", "finished"} <= self.places.keys():
            return self.required("duration", partial(cells.parse_duration, **self.spelling("duration")))
        spans = [end - start for start, end in zip(*map(self.times, ("started", "finished")), strict=True)]
        for (line, _), span in zip(self._sheet.rows, spans, strict=True):
            if span < 0:
                raise InputError("the job finishes before it starts", object=f"line {line}")
        return spans

    def priority(self, text: str) -> int | str:
        is_number = cells.is_number(text.removeprefix("\N{MINUS SIGN}"))
        return self._whole(text, -(2**31)) if is_number else text

    def pod_sets(self, gpu: str, levels: Collection[str]) -> list[str]:
        readers = {"gpus": lambda text: str(self._whole(text)), "memory": self._memory}
        resources = {
            gpu if column == "gpus" else column: self.optional(column, readers.get(column, self._quantity))
            for column in self.places
            if column in ("gpus", "cpu", "memory") or "/" in column
        }
        if not resources:
            raise InputError("there is no column gpus, cpu or memory, and none named after a resource")
        for (line, _), *amounts in zip(self._sheet.rows, *resources.values(), strict=True):
            if not any(amounts):
                raise InputError("the job asks for nothing; write 0 if that is so", object=f"line {line}")
        counts = self.optional("pods", partial(self._whole, least=1))
        required = self.optional("required_level", partial(_level, levels))
        asked = zip(*resources.values(), strict=True)
        return [
            one_pod_set(
                tuple(each for each in zip(resources, row, strict=True) if each[1]), count or 1, level
            )
            for row, count, level in zip(asked, counts, required, strict=True)
        ]

    def _whole(self, text: str, least: int = 0) -> int:
        number = cells.parse_number(text, self._sheet.separator)
        if not (least <= number < 2**31 and number.is_integer()):
            raise ValueError(f"expected a whole number from {least} to {2**31 - 1}, not {text!r}")
        return int(number)

    def _quantity(self, text: str) -> str:
        if cells.is_number(text):
            text = f"{cells.parse_number(text, self._sheet.separator):.6f}".rstrip("0").rstrip(".")
        if parse_quantity(text) < 0:
            raise ValueError(f"{text!r} is negative")
        return text

    def _memory(self, text: str) -> str:
        found = re.fullmatch(r"(.*?)\s*([kKMGT]i?)?[bB]?", text[:100], re.DOTALL)
        number, suffix = (found[1], found[2]) if found else (text, None)
        unit = self._units["memory"]
        if not cells.is_number(number) or not (suffix or unit or number == "0"):
            raise ValueError(f"expected an amount such as 64Gi, or a column memory_gib, not {text[:60]!r}")
        return self._quantity(self._quantity(number) + (suffix or _BYTES.get(unit, "")))


def _filled(text: str) -> str:
    if not text:
        raise ValueError("this cell is empty")
    return text


def _unix_time(text: str, day_first: bool | None) -> float:
    return cells.require_unix_time(cells.parse_date(text, day_first).timestamp(), text)
