"""This module tells a simulation's files apart, and hands each kind to its reader."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from reprieve.auditing.scheduler import auditing_of
from reprieve.cluster import scheduler_of, twinned
from reprieve.common.wording import some
from reprieve.history.sources import open_sources
from reprieve.reading.files import StrPath, blamed_on, files_at, origin_of, read_paths
from reprieve.reading.manifests import entries
from reprieve.schedulers import title_of
from reprieve.simulation.traces.arrivals import read_arrivals
from reprieve.simulation.traces.job_table import read_job_table
from reprieve.simulation.traces.jobs import Trace
from reprieve.simulation.traces.public import ALIBABA_COLUMNS, ITP_COLUMNS, is_archive, read_alibaba, read_itp
from reprieve.simulation.traces.sacct import SACCT_COLUMNS, TRES_COLUMNS, is_fixed_width, read_sacct
from reprieve.simulation.traces.sheets import headings_in, read_bytes
from reprieve.store import PLAIN_KIND, Entry, Store, collect
from reprieve_models import InputError
from reprieve_models.kubernetes import PriorityClass
from reprieve_models.queues import ClusterQueue, Topology

FORMATS = ("auto", "csv", "sacct", "itp", "alibaba", "history")
_TABLE = re.compile(r"\.(csv|tsv|psv|sacct|txt|tar|tgz)(\.gz)?$", re.IGNORECASE)
_KUBERNETES = re.compile(r"\.(ya?ml|(nd)?jsonl?|log)([.-][0-9-]+)?(\.gz)?$", re.IGNORECASE)
_ANY = re.compile(f"{_TABLE.pattern}|{_KUBERNETES.pattern}", re.IGNORECASE)


def read_trace(
    paths: Sequence[StrPath], form: str, exclude: Sequence[str] = (), *, needs_queues: bool = True
) -> Trace:
    """Read a history or a table of jobs. Manifests beside a table become the trace's objects."""
    if form not in FORMATS:
        raise InputError(f"expected one of {', '.join(FORMATS)}, not {form!r}", field="format")
    files = list(dict.fromkeys(file for path in paths for file in files_at(os.fspath(path), _ANY, exclude)))
    if not files:
        raise InputError("no files were given")
    if books := [file for file in files if file.lower().endswith((".xlsx", ".xls", ".ods"))]:
        raise InputError("this is a workbook; save the sheet as CSV UTF-8", file=books[0])
    tables = [file for file in files if _TABLE.search(file)]
    if form == "history" or (form == "auto" and not tables):
        return _history(files, needs_queues)
    tables = tables or [file for file in files if not _KUBERNETES.search(file)]
    manifests = read_manifests(file for file in files if file not in tables)
    trace = _table_trace(dict(map(_content, tables)), form, manifests)
    return replace(trace, objects=[each.manifest() for each in manifests])


def read_manifests(paths: Iterable[StrPath]) -> list[Entry]:
    """Return the objects in these files but for Workloads, as the jobs come from the trace."""
    found = twinned(Store({}), collect(entries(read_paths(paths))))
    _require_kueue(scheduler_of(Store({}).changed(found)).scheduler)
    return [
        each
        for kind in found
        if kind not in ("Workload", PLAIN_KIND)
        for each in found[kind].values()
        if each
    ]


def _history(files: Sequence[str], needs_queues: bool) -> Trace:
    with open_sources(files) as sources:
        _require_kueue(auditing_of(sources).scheduler)
        trace = read_arrivals(sources)
    if needs_queues and not any(each["kind"] == "ClusterQueue" for each in trace.objects):
        raise InputError("found no ClusterQueue; add a dump of the queues", file=some(map(origin_of, files)))
    return trace


def _require_kueue(scheduler: str) -> None:
    if scheduler != "kueue":
        raise InputError(f"simulate replays Kueue, and these are {title_of(scheduler)}'s files")


def _content(file: str) -> tuple[str, bytes]:
    with blamed_on(origin_of(file)):
        return origin_of(file), read_bytes(file)


def _table_trace(tables: Mapping[str, bytes], form: str, manifests: Sequence[Entry]) -> Trace:
    if not tables:
        raise InputError(f"format {form}: none of the files is a table of jobs")
    origin, data = next(iter(tables.items()))
    form = _format_of(data) if form == "auto" else form
    if form == "itp":
        return read_itp(tables)
    if len(tables) > 1:
        raise InputError(f"expected one table of jobs, not {some(tables)}")
    if form == "alibaba":
        return read_alibaba(origin, data)
    covered = _covered(each.model for each in manifests)
    gpus = [name for name in covered if name.rpartition("/")[2] == "gpu"]
    with blamed_on(origin):
        if form == "sacct":
            classes = {each.model.key for each in manifests if isinstance(each.model, PriorityClass)}
            return read_sacct(data, covered, gpus, classes)
        topologies = (each.model for each in manifests if isinstance(each.model, Topology))
        return read_job_table(
            data, gpus, sorted({level.node_label for each in topologies for level in each.levels})
        )


def _format_of(data: bytes) -> str:
    if is_archive(data):
        return "itp"
    if is_fixed_width(data):
        return "sacct"
    with suppress(InputError):  # The reader of plain tables will name the fault.
        headings = headings_in(data, {*ITP_COLUMNS, *ALIBABA_COLUMNS, *SACCT_COLUMNS})
        if headings & set(TRES_COLUMNS):
            return "sacct"
        if headings >= set(ALIBABA_COLUMNS):
            return "alibaba"
        if headings == set(ITP_COLUMNS):
            return "itp"
    return "csv"


def _covered(models: Iterable[Any]) -> list[str]:
    groups = (group for each in models if isinstance(each, ClusterQueue) for group in each.resource_groups)
    return sorted({name for group in groups for name in group.covered_resources})
