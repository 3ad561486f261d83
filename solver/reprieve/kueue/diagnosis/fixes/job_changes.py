"""The patches that the owner of a job can make. They go into the job itself, if that is in the input."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import gcd
from typing import Any

from reprieve.common.wording import count
from reprieve.diagnosis.editing import (
    HIGHEST_PRIORITY,
    Json,
    Patch,
    Size,
    WorkingCopy,
    restate,
    section,
    spare_of,
    switch,
    units_of,
)
from reprieve.diagnosis.phrases import listed, number, quantity
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.diagnosis.causes.drift import Drift, drift_of, job_of
from reprieve.kueue.jobs.deriving import Submission, is_resubmitted, revised
from reprieve.kueue.jobs.eligibility import exemption
from reprieve.kueue.jobs.pod_sets import FEWEST_PODS, TOPOLOGY_ANNOTATIONS, parts_of
from reprieve.kueue.jobs.workloads import Derived, jobs_of
from reprieve.kueue.request import Need, Request
from reprieve.store import Changes, Store
from reprieve_models.jobs import PRIORITY_LABEL, QUEUE_LABEL, Job, Part, Path
from reprieve_models.kubernetes import PriorityClass, Submitted
from reprieve_models.quantities import parse_quantity, to_amount
from reprieve_models.workloads import Workload

_REORDERABLE = ("JobSet",)
_ROLLED_OUT = ("CronJob", "Deployment", "LeaderWorkerSet", "StatefulSet")
"""The kinds that make new pods or Jobs when their template changes."""
_OF_THE_SERVER = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
_JOB_UIDS = ("controller-uid", "batch.kubernetes.io/controller-uid")


class JobManifest:
    """The manifest that stands for a Workload, and where in it each pod set is written.

    That is its job, if the input has it. Otherwise changes are tried on the Workload, and `offers` keeps
    those from the user.
    """

    def __init__(self, snapshot: Snapshot, workload: Workload) -> None:
        self.snapshot, self.workload, self.drift = snapshot, workload, drift_of(snapshot, workload)
        jobs = jobs_of(snapshot.store, workload)
        parts = parts_of(jobs[0].model) if len(jobs) == 1 else []
        sizes = [(each.name, each.replicas * each.pods_each) for each in parts]
        self.is_job = sizes == [(e.name, e.count) for e in workload.pod_sets] and self._follows_its_job()
        model = jobs[0].model if self.is_job else None
        self._labels_at = model.labels_at if isinstance(model, Job) else ("metadata",)
        self.target = (jobs[0].kind, jobs[0].model.key) if self.is_job else ("Workload", workload.key)
        self.parts = {each.name: each for each in (parts if self.is_job else self._own_parts())}
        self.exists = isinstance(model, Job) and bool(model.uid) and self.target[0] not in _ROLLED_OUT
        """Whether the job is in a cluster already, where most changes need it to be submitted again."""
        self.form = self.target[0], tuple(self.parts.values()), self.exists, self.drift
        """Equal for manifests in which the same change is written in the same way."""

    def _follows_its_job(self) -> bool:
        """Whether a change of the job in the input reaches the Workload. A live pod cannot be changed."""
        store, workload = self.snapshot.store, self.workload
        if isinstance(store.entries("Workload")[workload.key], Derived):
            return not any(each.kind == "Pod" and each.uid for each in workload.owners)
        found = job_of(self.snapshot, workload)
        is_bound = workload.has("QuotaReserved") or workload.closed_gates
        return bool(found and not is_bound and not exemption(store, found[1]))

    def _own_parts(self) -> Iterator[Part]:
        """Most kinds of job fix the order of their pod sets."""
        movable = all(each.kind in _REORDERABLE for each in self.workload.owners)
        for index, each in enumerate(self.workload.pod_sets):
            path: Path = ("spec", "podSets", index)
            listed_at = path if movable else None
            yield Part(each.name, (*path, "template"), each.count, (*path, "count"), 1, listed_at)

    def workload_after(self, store: Store, changes: Changes) -> Workload:
        """Return the Workload after a change of the manifest, without a look at all the other jobs."""
        (kind, key), name = self.target, self.workload.key
        entry = changes.get(kind, {}).get(key)
        if entry and isinstance(job := entry.model, Submitted):
            anew = is_resubmitted(store.entries(kind)[key], job.uid)
            entry = revised(
                store.changed(changes), Submission(job, [entry]), store.entries("Workload")[name], anew
            )
        return entry.model if entry and isinstance(entry.model, Workload) else self.workload

    def manifest(self, draft: WorkingCopy, in_place: bool = False) -> Json:
        """`in_place` is for a change that Kubernetes allows in a suspended job, and that Kueue follows."""
        manifest = draft.edit(*(draft.job or self.target))
        if self.exists and not (in_place and self.drift == Drift()):
            _as_new(manifest)
        return manifest

    def labels(self, draft: WorkingCopy, in_place: bool = True) -> Json:
        labels: Json = section(self.manifest(draft, in_place), *self._labels_at, "labels")
        return labels

    def annotations(self, draft: WorkingCopy) -> Json:
        return section(self.manifest(draft), *self._labels_at).get("annotations") or {}

    def pod_spec(self, draft: WorkingCopy, pod_set: str) -> Json:
        spec: Json = section(self.manifest(draft), *self.parts[pod_set].template or (), "spec")
        return spec

    def switch(self, code: str, *rest: Any, size: Size = Size.STEERING, **more: Any) -> Patch:
        return switch(code, "owner", *rest, size=size, **more)

    def pods(self, pod_set: str) -> str:
        return "its pods" if len(self.parts) == 1 else f"the pods of {pod_set}"

    def editable(self, needs: Sequence[Need]) -> list[Need]:
        """Where the job differs from its Workload, the Workload does not show what to change in it."""
        needs = () if self.is_job and self.drift.fields else needs
        return [need for need in needs if need.count and self.parts[need.name].template is not None]

    def drop_slices(self, draft: WorkingCopy, pod_set: str) -> None:
        template = self.parts[pod_set].template or ()
        path = (*template, "metadata", "annotations") if self.is_job else (*template[:-1], "topologyRequest")
        place = section(self.manifest(draft), *path)
        for key in [each for each in place if "podsetslice" in each.lower().replace("-", "")]:
            del place[key]

    def set_topology(self, draft: WorkingCopy, pod_set: str, wish: Json) -> None:
        """Replace a pod set's wish, such as `{"preferred": level}`."""
        template = self.parts[pod_set].template or ()
        if self.is_job:
            place = section(self.manifest(draft), *template, "metadata", "annotations")
            keys = TOPOLOGY_ANNOTATIONS
            wish = {field: "true" if value is True else value for field, value in wish.items()}
        else:
            place = section(self.manifest(draft), *template[:-1], "topologyRequest")
            keys = {field: field for field in TOPOLOGY_ANNOTATIONS}
        for key in keys.values():
            place.pop(key, None)
        place |= {keys[field]: value for field, value in wish.items()}


def _as_new(job: Json) -> None:
    """Remove what the API server has added to a job, and would refuse in a new one."""
    job.pop("status", None)
    for key in _OF_THE_SERVER:
        job["metadata"].pop(key, None)
    if job["kind"] == "Job" and not job["spec"].get("manualSelector"):
        job["spec"].pop("selector", None)
        for metadata, key in product(
            (job["metadata"], job["spec"]["template"].get("metadata") or {}), _JOB_UIDS
        ):
            (metadata.get("labels") or {}).pop(key, None)


def renewals(job: JobManifest) -> Iterator[Patch]:
    """Yield the patch that brings a Workload in step with its job, or with its priority class."""
    priority, fields = job.drift
    gains = [*([] if priority is None else [f"priority {priority}"]), *(f"the job's {e}" for e in fields)]
    code = "priority" if priority is not None else "resubmit"

    def write(draft: WorkingCopy) -> None:
        manifest = job.manifest(draft)
        if not job.is_job:
            manifest["spec"]["priority"] = priority

    if job.exists if job.is_job else priority is not None and not fields:
        how = "Submit the job again as it is" if job.workload.owners else "Follow its priority class"
        words = f"{how}, so that the Workload gets {listed(gains)}."
        yield from [job.switch(code, words, write, size=Size.CORRECTION)] if gains else ()


def other_queue(job: JobManifest, name: str) -> Patch:
    def write(draft: WorkingCopy) -> None:
        if job.is_job:
            job.labels(draft)[QUEUE_LABEL] = name
        else:
            job.manifest(draft)["spec"]["queueName"] = name

    return job.switch("other-queue", f"Submit it to LocalQueue {name}.", write)


def priority(job: JobManifest, request: Request, rivals: Sequence[Workload]) -> list[Patch]:
    """Only the priorities at which it draws level with another Workload, or passes one, can matter."""
    settings = request.snapshot.settings
    boost = request.workload.boost if settings.on("PriorityBoost") else 0
    others = {*request.table.priority.tolist(), *map(settings.priority, rivals)}
    own, steps = request.priority - boost, {each - boost + more for each in others for more in (0, 1)}
    meant = own if job.drift.priority is None else max(own, job.drift.priority)
    renewal = list(renewals(job)) if meant > own else []
    levels = sorted(each for each in steps if meant < each <= HIGHEST_PRIORITY)
    classes = request.snapshot.store.models("WorkloadPriorityClass", PriorityClass).values()
    higher = sorted((each for each in classes if each.value > meant), key=lambda each: each.value)
    if not levels:
        return renewal

    def label(draft: WorkingCopy, name: str) -> None:
        job.labels(draft, in_place=job.workload.priority_kind != "PriorityClass")[PRIORITY_LABEL] = name

    def set_value(draft: WorkingCopy, step: int) -> None:
        job.manifest(draft)["spec"]["priority"] = levels[step - 1]

    def raising(step: int) -> str:
        able = [each for each in higher if each.value >= levels[step - 1]]
        hint = f" The lowest WorkloadPriorityClass that reaches that is {able[0].name}." if able else ""
        return f"Raise its priority from {own} to {levels[step - 1]}.{hint}"

    def new_class(draft: WorkingCopy, step: int) -> None:
        name = f"priority-{levels[step - 1]}"
        draft.add(kueue_object(request.snapshot, "WorkloadPriorityClass", name) | {"value": levels[step - 1]})
        label(draft, name)

    def creating(step: int) -> str:
        return f"Give the job a new WorkloadPriorityClass of value {levels[step - 1]}, up from {own}."

    def choosing(step: int) -> str:
        chosen = higher[step - 1]
        return f"Give it the priority class {chosen.name} ({chosen.value}, up from {own})."

    if not job.is_job:
        return [Patch("priority", "owner", set_value, raising, len(levels)), *renewal]
    existing = Patch("priority", "owner", lambda d, n: label(d, higher[n - 1].name), choosing, len(higher))
    created = Patch("priority", "admin", new_class, creating, len(levels))
    if not higher:
        return [created, *renewal]
    return [existing, *([created] if higher[-1].value < levels[-1] else []), *renewal]


def ungating(job: JobManifest) -> Patch:
    def write(draft: WorkingCopy) -> None:
        manifest = job.manifest(draft)
        gates = [{"name": each.name, "position": "Open"} for each in job.workload.preemption_gates]
        section(manifest, "status")["preemptionGates"] = gates

    words = f"Open its preemption gate {listed(job.workload.closed_gates)}."
    note = "The gate's controller does that in its own time."
    return switch("preemption-gate", "admin", words, write, note=note)


def kueue_object(snapshot: Snapshot, kind: str, name: str, namespace: str | None = None) -> Json:
    """Start a new manifest in the API version of the input's queues."""
    kinds = map(snapshot.store.entries, ("ClusterQueue", "LocalQueue", "Workload"))
    sample = next(entries[min(entries)] for entries in kinds if entries)
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": sample.manifest()["apiVersion"], "kind": kind, "metadata": metadata}


def fewer_pods(job: JobManifest, need: Need) -> Iterator[Patch]:
    part = job.parts[need.name]
    layers = need.source.topology_request.layers if need.source.topology_request else ()
    pods_each, whole = max(part.pods_each, 1), max(layers[0].size, 1) if layers else 1
    step = whole // gcd(whole, pods_each)  # Replicas go in whole slices.
    path, spare = part.replicas_at or (), (need.count - 1) // (pods_each * step)

    def write(draft: WorkingCopy, dropped: int) -> None:
        is_mutable = job.target[0] == "Job" and need.source.min_count is None
        manifest, left = job.manifest(draft, in_place=is_mutable), part.replicas - dropped * step
        holder = section(manifest, *path[:-1])
        holder[path[-1]] = left
        if need.source.min_count is not None and need.source.min_count >= left:
            holder.pop("minCount", None)
            job.annotations(draft).pop(FEWEST_PODS, None)

    def words(dropped: int) -> str:
        pods = count((part.replicas - dropped * step) * part.pods_each, "pod")
        where = "" if len(job.parts) == 1 else f" in {need.name}"
        return f"Run {pods}{where} instead of {need.source.count}."

    if path and spare > 0:
        yield Patch("fewer-pods", "owner", write, words, spare, whole=spare + 1)


def smaller_pods(job: JobManifest, need: Need, resource: str, at_least: float) -> Iterator[Patch]:
    """Cut the container that asks for most, but not below the part `at_least` of what it asks now."""
    stated = [each.resources for each in need.source.spec.containers]
    asked = [
        to_amount(resource, (each.limits | each.requests).get(resource, 0)) if each else 0 for each in stated
    ]
    largest = max(asked, default=0)
    spare = spare_of(largest, at_least)

    def write(draft: WorkingCopy, cut: int) -> None:
        containers, index = job.pod_spec(draft, need.name).get("containers") or [], asked.index(largest)
        for container, side in product(containers[index : index + 1], ("requests", "limits")):
            amounts = (container.get("resources") or {}).get(side) or {}
            if to_amount(resource, parse_quantity(str(amounts.get(resource) or 0))) == largest:
                restate(amounts, resource, resource, largest - cut)

    def words(cut: int) -> str:
        which = "its largest container" if len(asked) > 1 else "each pod"
        where = "" if len(job.parts) == 1 else f" of {need.name}"
        less = quantity(resource, largest - cut)
        return f"Ask for {less} instead of {number(resource, largest)} in {which}{where}."

    if spare > 0:
        yield Patch("smaller-pods", "owner", write, words, spare, units_of(resource), whole=largest)


def without(job: JobManifest, needs: Sequence[Need], resources: Sequence[str]) -> Patch:
    def write(draft: WorkingCopy) -> None:
        for spec in (job.pod_spec(draft, need.name) for need in needs):
            for holder in [spec, *(spec.get("initContainers") or ()), *(spec.get("containers") or ())]:
                for side, name in product(("requests", "limits"), resources):
                    ((holder.get("resources") or {}).get(side) or {}).pop(name, None)

    return job.switch("drop-resource", f"Ask for no {listed(resources, last='or')}.", write, size=Size.AMOUNT)


def requesting(job: JobManifest, need: Need) -> Patch:
    def write(draft: WorkingCopy) -> None:
        section(job.pod_spec(draft, need.name), "containers", 0, "resources", "requests")["cpu"] = "1m"

    return job.switch("request", f"Let {job.pods(need.name)} request a little CPU (1m).", write)


def orders(job: JobManifest) -> Iterator[Patch]:
    places = {name: part.listed_at for name, part in job.parts.items() if part.listed_at}
    for position, (name, path) in enumerate(places.items()):
        if position:

            def write(draft: WorkingCopy, path: Path = path) -> None:
                items = section(job.manifest(draft), *path[:-1])
                items.insert(0, items.pop(path[-1]))

            words = f"List pod set {name} before {listed(list(places)[:position])}."
            yield job.switch("pod-set-order", words, write, reorders=True)
