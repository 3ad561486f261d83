"""Selects the workloads that a command is about, as kubectl would: by name, `-n` and `--queue`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reprieve.cli import completion
from reprieve.cli.arguments import option
from reprieve.cli.inputs import ClusterSource, Documents, one_by_one
from reprieve.cli.names import WorkloadNames, files_and_names, kind_words
from reprieve.cluster import Cluster, state_of
from reprieve.contract.naming import Stage, readings
from reprieve.kueue.jobs.workloads import jobs_of
from reprieve_models import InputError
from reprieve_models.job_kinds import JOB_KINDS, as_job
from reprieve_models.jobs import QUEUE_LABEL
from reprieve_models.releases import is_manager
from reprieve_models.workloads import Workload

if TYPE_CHECKING:
    from reprieve.client.apiserver import ApiServer
    from reprieve.kueue.diagnosis.access import ReadAccess
    from reprieve.kueue.live.reading import LiveReading

FilesAndNames = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE|NAME",
        help="YAML or JSON files, gzipped or not; folders; - for standard input. Then names, as for -w.",
        autocompletion=completion.workloads,
    ),
]
Workloads = Annotated[
    list[str] | None,
    option(
        "NAME",
        "A job, a Workload or a YuniKorn ask: NAMESPACE/NAME, KIND/NAME, or a unique part of a name. "
        "Repeatable. [default: each pending one]",
        "--workload",
        "-w",
        autocompletion=completion.workloads,
    ),
]
Namespace = Annotated[
    str | None,
    option(
        "NAME",
        "Only this namespace. [default: all; under kubectl, that of the context]",
        "--namespace",
        "-n",
        autocompletion=completion.namespaces,
    ),
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Every namespace.")]
Queue = Annotated[
    str | None,
    option(
        "NAME",
        "Only this LocalQueue, ClusterQueue or YuniKorn queue.",
        "--queue",
        autocompletion=completion.queues,
    ),
]


@dataclass
class Query(ClusterSource):
    """The options that name a cluster, together with those that select workloads in it."""

    files: FilesAndNames = None
    workloads: Workloads = None
    namespace: Namespace = None
    all_namespaces: AllNamespaces = False
    in_queue: Queue = None
    reading: "LiveReading | None" = field(default=None, init=False)
    """How the cluster was read, if it was live."""

    def __post_init__(self) -> None:
        has_source = self.names_a_server or bool(self.filenames)
        self.files, self._positional = files_and_names(self.files or (), has_source, self.is_plugin)
        self.workloads = [*(self.workloads or ()), *self._positional]
        self.namespace = None if self.all_namespaces else self.namespace

    @property
    def scope(self) -> str:
        """The namespace, or nothing for all. Under kubectl it is known once the cluster is open."""
        return self.namespace or ""

    def named(self, cluster: Cluster) -> list[str]:
        """Return the scheduler's name for each workload that the user named."""
        if not self.workloads:
            return []
        if not (self.scope or self.in_queue) and set(self.workloads) <= set(cluster.pending()):
            return list(self.workloads)
        names = self._names(cluster)
        vague = [] if self.is_plugin else self._positional
        return [names.key(each, self.scope, each in vague) for each in self.workloads]

    def siblings(self, cluster: Cluster) -> list[str]:
        """Where one name was given, return all the pending workloads that it stands for."""
        if not self.workloads or self.workloads[1:]:
            return []
        found = self._names(cluster).matching(self.workloads[0], self.scope)
        return [each.key for each in found if each.stage == Stage.PENDING]

    def pending(self, cluster: Cluster) -> list[str]:
        if not (self.scope or self.in_queue):
            return cluster.pending()
        wanted = {each.key for each in self._names(cluster).listings if self.scope in ("", each.namespace)}
        return [each for each in cluster.pending() if each in wanted]

    def over_max(self, cluster: Cluster) -> list[str]:
        """Return the YuniKorn queues above their max. They have no namespace, so `-n` leaves none."""
        queues = [] if self.scope else cluster.over_max()
        return [each for each in queues if not self.in_queue or f"{each}.".startswith(f"{self.in_queue}.")]

    def _names(self, cluster: Cluster) -> WorkloadNames:
        names = WorkloadNames(cluster)
        if self.in_queue:
            names.keep_to(self.in_queue)
        return names

    def _files(self) -> Iterator[tuple[str, Any]]:
        """As `kubectl create -n` would, put what names no namespace into ours."""
        for origin, each in one_by_one(super()._files()) if self.namespace else super()._files():
            if self.namespace and isinstance(each, dict) and _is_namespaced(each):
                each["metadata"]["namespace"] = each["metadata"].get("namespace") or self.namespace
            yield origin, each

    def _live(self, server: "ApiServer", added: Documents) -> Cluster:
        from reprieve.kueue.live.reading import ORIGIN

        if self.is_plugin and not self.all_namespaces:
            self.namespace = self.namespace or server.namespace
        added = list(one_by_one(added))
        jobs = [self._placed(each) for _, each in added if isinstance(each, dict) and _is_job(each)]
        if self.is_plugin and not self.workloads:
            self.workloads = jobs
        self.reading = reading = self._reading(server)
        cluster = self._built(chain(reading, added), ORIGIN)
        fetched = list(self._jobs_without_workloads(cluster, reading)) if self.workloads else []
        return cluster.update(fetched) if fetched else cluster

    def _reading(self, server: "ApiServer") -> "LiveReading":
        from reprieve.kueue.live.reading import LiveReading

        return LiveReading(server)

    def _placed(self, job: Mapping[str, Any]) -> str:
        """As `kubectl apply -n` would, put a job that names no namespace into ours. Return its name."""
        metadata = job.get("metadata")
        if not isinstance(metadata, dict):
            raise InputError("expected a mapping", object=job["kind"], field="metadata")
        metadata["namespace"] = metadata.get("namespace") or self.namespace or "default"
        name = str(metadata.get("name") or metadata.get("generateName")).rstrip("-")
        return f"{metadata['namespace']}/{job['kind']}/{name}"

    def _jobs_without_workloads(
        self, cluster: Cluster, reading: "LiveReading"
    ) -> Iterator[Mapping[str, Any]]:
        names = WorkloadNames(cluster)
        for text in self.workloads or ():
            if not names.whole(text, self.scope):
                wanted = names.meanings(text, self.scope or reading.server.namespace)[0]
                kind = wanted.kind or "Job"
                if kind not in (*JOB_KINDS, "Pod"):
                    continue
                found = reading.job(kind, wanted.namespace, wanted.name)
                if found and kind in JOB_KINDS and not as_job(found[0]):
                    raise InputError(f"{kind} {wanted} has no {QUEUE_LABEL} label, so it is in no queue")
                yield from found


def _is_namespaced(manifest: Mapping[str, Any]) -> bool:
    kinds = (
        *JOB_KINDS,
        "LimitRange",
        "LocalQueue",
        "Pod",
        "ResourceClaimTemplate",
        "TrainingRuntime",
        "Workload",
    )
    return manifest.get("kind") in kinds and isinstance(manifest.get("metadata"), dict)


def _is_job(manifest: Mapping[str, Any]) -> bool:
    return (
        str(manifest.get("kind")) in JOB_KINDS and as_job(manifest) is manifest and not is_manager(manifest)
    )


class ConfinedQuery(Query):
    """A query that goes on where a live cluster lets the user read only one namespace."""

    def visibility(self, cluster: Cluster) -> "ReadAccess | None":
        """Return what a live cluster hid from this user, or None if the input was files."""
        if self.reading is None:
            return None
        from reprieve.kueue.diagnosis.access import ReadAccess

        seen = self.reading
        return ReadAccess(cluster, seen.namespace or "", seen.hidden.keys(), seen.confined, seen.places)

    def _live(self, server: "ApiServer", added: Documents) -> Cluster:
        cluster = super()._live(server, added)
        refusal = self.reading.hidden.get("Workload") if self.reading else None
        if refusal and not WorkloadNames(cluster).listings:
            raise InputError(f"{refusal}. If your jobs are in another namespace, name it with -n")
        return self._with_jobs(cluster, self.reading) if self.reading else cluster

    def _with_jobs(self, cluster: Cluster, reading: "LiveReading") -> Cluster:
        """Add the jobs of the workloads in question, since a fix for their owner goes into the job.

        Add other jobs too if they say when they end.
        """
        from reprieve.kueue.timing.lengths import states_an_end

        store, names = state_of(cluster).store, []
        with suppress(InputError):  # The name may be that of a job in an overlay.
            names = self.named(cluster) or self.pending(cluster)
        asked = (store.get("Workload", name, Workload) for name in names)
        jobs = list(reading.owners(each for each in asked if each and each.uid and not jobs_of(store, each)))
        if names and "Workload" not in reading.confined:
            workloads = store.models("Workload", Workload).values()
            others = (e for e in workloads if e.uid and not (e.has("Finished") or jobs_of(store, e)))
            known = {each["metadata"].get("uid") for each in jobs}
            jobs += (
                e
                for e in reading.owners(others)
                if states_an_end(e) and e["metadata"].get("uid") not in known
            )
        return cluster.update(jobs) if jobs else cluster

    def _reading(self, server: "ApiServer") -> "LiveReading":
        from reprieve.kueue.live.reading import LiveReading

        first = next(iter(self.workloads or ()), "")
        return LiveReading(server, readings(first, self.scope or server.namespace, kind_words())[0].namespace)
