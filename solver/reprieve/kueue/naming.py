"""This module lists the names by which people know a Workload: its own, its job's, and its queues'."""

from collections.abc import Iterator

from reprieve.contract.naming import NamedWorkload, Naming, Stage
from reprieve.kueue.jobs.eligibility import submitters
from reprieve.kueue.jobs.workloads import why_no_workload
from reprieve.kueue.state import KueueState
from reprieve.store import Store
from reprieve_models.job_kinds import JOB_KINDS, OTHER_JOB
from reprieve_models.jobs import Job, OtherJob
from reprieve_models.queues import LocalQueue
from reprieve_models.workloads import Workload


def _listings(state: KueueState) -> Iterator[NamedWorkload]:
    store, served = state.store, set()
    for workload in store.models("Workload", Workload).values():
        jobs = [(each.kind, each.name.rstrip("-")) for each in submitters(workload)]
        served |= {(workload.namespace, *each) for each in jobs}
        stage = Stage.FINISHED if workload.has("Finished") else Stage.STARTED
        stage = Stage.PENDING if workload.key in state.snapshot.pending else stage
        names = [("Workload", workload.name), *jobs]
        yield NamedWorkload(workload.key, workload.namespace, names, _queues_of(store, workload), stage)
    unqueued = [
        *((job.namespace, kind, job.name) for kind in JOB_KINDS for job in store.models(kind, Job).values()),
        *((each.namespace, *each.name.split("/", 1)) for each in store.models(OTHER_JOB, OtherJob).values()),
    ]
    taken = {(namespace, name) for namespace, _, name in served} if unqueued else set()
    for namespace, kind, name in unqueued:
        if (namespace, kind, name.rstrip("-")) not in served:
            key = f"{namespace}/{name}"
            fault = why_no_workload(store, key, [kind]) if (namespace, name) in taken else None
            yield NamedWorkload(key, namespace, [(kind, name)], (), Stage.UNQUEUED, fault=fault or "")


def _queues_of(store: Store, workload: Workload) -> list[str]:
    key = f"{workload.namespace}/{workload.queue_name}"
    local = store.get("LocalQueue", key, LocalQueue)
    return [workload.queue_name, key, *([local.cluster_queue] if local else [])]


def _queues(state: KueueState) -> Iterator[str]:
    yield from state.store.entries("ClusterQueue")
    for each in state.store.models("LocalQueue", LocalQueue).values():
        yield from (each.name, each.key, each.cluster_queue)


_SHORT_NAMES = {"Workload": "wl", "Pod": "po"} | {kind: each.short_name for kind, each in JOB_KINDS.items()}
NAMING = Naming(
    _listings,
    _queues,
    {
        word: kind
        for kind, short in _SHORT_NAMES.items()
        for word in (kind.lower(), f"{kind.lower()}s", short)
        if word
    }
    | {"kwl": "Workload"},
)
