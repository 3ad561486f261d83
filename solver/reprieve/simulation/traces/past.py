"""This module reads the running times of past jobs, from any input that a simulation takes."""

import json
from functools import cache

from reprieve.diagnosis.like_jobs import History, PastJob
from reprieve.kueue.timing.lengths import devices_of
from reprieve.reading.files import StrPath
from reprieve.simulation.traces.reading import read_trace
from reprieve_models import InputError
from reprieve_models.record import validated
from reprieve_models.workloads import PodSet


def load_history(*paths: StrPath) -> History:
    """Read past jobs for `explain`: a table of jobs, a `sacct` export, a recording or audit logs.

    Only jobs that were seen to end count.
    """
    devices = cache(lambda text: devices_of([validated(PodSet, each) for each in json.loads(text)]))
    ended = [each for each in read_trace(paths, "auto", needs_queues=False).jobs if not each.is_guessed]
    if not ended:
        raise InputError("no job in this history ran to its end", file=", ".join(map(str, paths)))
    return History(PastJob(e.name, e.queue or "", devices(e.pod_sets), e.duration) for e in ended)
