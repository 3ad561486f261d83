"""What the controller can see of Kueue, played by our own cycle: Kueue's binary is in no package registry.

`Scheduler` has the behaviours that real Kueue has shown, its faults included, by the release and gates
that the objects show. `StandIn` runs it against a real API server, and `world.py` runs it in memory.
"""

import copy
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from threading import Event, Thread

import reprieve
from reprieve.cluster import state_of
from reprieve.kueue.api.carrying_out import admitted
from reprieve.kueue.api.eviction import CONFIGURED, accommodating, preempt, set_condition
from reprieve.kueue.cache.admissibility import cluster_queue, refusal
from reprieve.kueue.cycle.heads import entry_of, request_of, results_of
from reprieve.kueue.cycle.line import is_strict, place
from reprieve.kueue.versions.release import stated
from tests.control_plane import KUEUE_KINDS, definition
from tests.controller.real_kueue import VERSION

DRAIN = "example.com/drain-seconds"
_SHORT = "couldn't assign flavors to pod set main: insufficient unused quota"
_NO_DOMAIN = (
    'topology "site" doesn\'t allow to fit any of 1 pod(s). Total nodes: 2; excluded: resource "gpu": 2'
)
UNTRIED = "Workload is pending evaluation in the scheduling queue"
_AT_ONCE = 8
_WAKE = timedelta(seconds=1)


class Refused(Exception):
    """The veto refused an eviction."""


class Outdated(Exception):
    """A write failed, by a conflict or an outage."""


def definitions():
    """As in Kueue's own, a Workload's status is a subresource, and its conditions are merged by type."""
    found = {kind: definition(kind) for kind in (*KUEUE_KINDS, "WorkloadPriorityClass")}
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    conditions = {
        "type": "array",
        "items": anything | {"required": ["type"], "properties": {"type": {"type": "string"}}},
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    }
    schema = anything | {"properties": {"status": anything | {"properties": {"conditions": conditions}}}}
    found["Workload"]["spec"]["versions"][0] |= {
        "schema": {"openAPIV3Schema": schema},
        "subresources": {"status": {}},
    }
    return list(found.values())


class Scheduler:
    """One process of Kueue, with what it keeps in memory. `write(manifest, loose)` returns the result."""

    refused = "Preempting {} workload(s) failed, will retry."
    configured = ()
    """The Workloads whose eviction is worded as for victims of a PreemptionConfig."""

    def __init__(self, write):
        self._write, self.cache, self._cluster, self._objects = write, {}, None, None
        self._heap, self._parked, self._sticky = set(), set(), {}
        self._as_stored = set()
        """Those that are queued with their limits not turned into requests."""
        self._wake_at, self._has_started = None, False

    def twin(self, write):
        """Return a copy with the same memory."""
        other = copy.copy(self)
        for name in ("cache", "_heap", "_parked", "_sticky", "_as_stored"):
            setattr(other, name, copy.copy(getattr(self, name)))
        other._write = write
        return other

    def see(self, objects, workloads, now):
        """Bring the cache up to date. Workloads are by their keys."""
        if objects != self._objects:
            self._objects, self._wake_at = objects, now
            self._cluster = reprieve.from_objects([objects, list(self.cache.values())], now=now)
        for key in {*self.cache, *workloads}:
            if workloads.get(key) != self.cache.get(key):
                self._note(key, workloads.get(key), now)
        self._has_started = True

    def cycle(self, now):
        for workload in list(self.cache.values()):
            with suppress(Outdated):
                self._reconcile(workload, now)
        if self._wake_at and self._wake_at <= now:
            woken = {key for key in self._parked if not _backs_off(self.cache[key], now)}
            self._heap, self._parked, self._wake_at = self._heap | woken, self._parked - woken, None
        if self._heap:
            self._schedule(now.replace(microsecond=0))

    def _note(self, key, new, now):
        old = self.cache.pop(key, None)
        self._cluster = self._cluster.update([new] if new else [], [] if new else [key])
        if new:
            self.cache[key] = new
        if _holds_quota(old) and not _holds_quota(new):
            self._wake_at = self._wake_at or now + _WAKE
        if key not in state_of(self._cluster).snapshot.pending:
            for each in (self._heap, self._parked, self._as_stored):
                each.discard(key)
            self._sticky = {queue: each for queue, each in self._sticky.items() if each != key}
        elif key not in self._heap and (key not in self._parked or _bearing(old) != _bearing(new)):
            # At its start, Kueue tries every Workload before it looks at their back-offs.
            waits = _backs_off(new, now) and self._has_started
            self._parked.discard(key)
            (self._parked if waits else self._heap).add(key)

    def _put(self, manifest, now, loose=False):
        self._note(key_of(manifest), self._write(manifest, loose), now)

    def _reconcile(self, workload, now):
        status, evicted = workload.get("status", {}), condition(workload, "Evicted")
        until = status.get("requeueState", {}).get("requeueAt")
        if _holds_quota(workload):
            drain = timedelta(seconds=float(workload["metadata"].get("annotations", {}).get(DRAIN, 0)))
            if evicted.get("status") == "True" and now >= _time(evicted["lastTransitionTime"]) + drain:
                self._release(copy.deepcopy(workload), evicted, now)
            elif evicted.get("status") != "True" and condition(workload, "Admitted").get("status") != "True":
                self._mark_admitted(copy.deepcopy(workload), now)
        elif until and _time(until) <= now and not _is_foreign(workload):
            self._end_back_off(copy.deepcopy(workload), now)
        elif not until and condition(workload, "QuotaReserved").get("reason") == "Pending" and self._is_finer:
            set_condition(
                workload := copy.deepcopy(workload), "QuotaReserved", False, "PendingEvaluation", now, UNTRIED
            )
            self._put(workload, now)

    @property
    def _runs(self):
        return state_of(self._cluster).snapshot.settings.release

    @property
    def _is_finer(self):
        """Whether it gives finer reasons than `Pending`, and replaces a condition with that one."""
        return (self._runs.row.values | self._runs.gates).get("UnadmittedWorkloadsObservability")

    def _say(self, workload, finer_reason, message, now):
        reason = finer_reason if self._is_finer else "Pending"
        set_condition(workload, "QuotaReserved", False, reason, now, message)

    def _mark_admitted(self, workload, now):
        """Kueue completes an admission that another has written, unless a back-off still runs."""
        if not workload["status"].get("admissionChecks") and not _backs_off(workload, now):
            set_condition(workload, "Admitted", True, "Admitted", now.replace(microsecond=0))
            self._put(workload, now)

    def _release(self, workload, evicted, now):
        """The job's part: an evicted Workload gives up its quota once its pods have drained."""
        second, reason, message = now.replace(microsecond=0), evicted["reason"], evicted["message"]
        del workload["status"]["admission"]
        self._say(workload, "PendingEvaluation", message, second)
        set_condition(workload, "Admitted", False, "NoReservation", second)
        set_condition(workload, "Requeued", reason == "Preempted", reason, second, message)
        self._put(workload, now)

    def _end_back_off(self, workload, now):
        was_requeued = condition(workload, "Requeued").get("status") != "False"
        del workload["status"]["requeueState"]["requeueAt"]
        if not workload["status"]["requeueState"]:
            del workload["status"]["requeueState"]
        if not was_requeued:
            message = "The workload backoff was finished"
            set_condition(workload, "Requeued", True, "BackoffFinished", now.replace(microsecond=0), message)
        self._put(workload, now)
        if was_requeued:
            self._as_stored.add(key_of(workload))

    def _schedule(self, now):
        snapshot, lines = state_of(self._cluster).snapshot, {}
        for workload in map(snapshot.pending.get, self._heap):
            if not refusal(snapshot, workload):
                lines.setdefault(cluster_queue(snapshot, workload).name, []).append(workload)
        requests = {}
        for queue, line in sorted(lines.items()):
            head = min(line, key=lambda each: (each.key != self._sticky.get(queue), place(snapshot, each)))
            requests[head.key] = request_of(snapshot, head, queue)
        for key in self._as_stored & requests.keys():
            self._admit_uncharged(requests.pop(key), now)
        for turn in results_of(snapshot, [(each, entry_of(each)) for each in requests.values()]):
            with suppress(Outdated):
                self._take(turn, requests[turn.entry.name], now)

    def _admit_uncharged(self, request, now):
        manifest = self._copy(request.workload.key)
        assignment = {"name": "main", "count": 1, "flavors": {}, "resourceUsage": {}}
        manifest["status"]["admission"] = {
            "clusterQueue": request.queue.name,
            "podSetAssignments": [assignment],
        }
        set_condition(manifest, "QuotaReserved", True, "QuotaReserved", now)
        set_condition(manifest, "Admitted", True, "Admitted", now)
        with suppress(Outdated):
            self._put(manifest, now, loose=True)

    def _take(self, turn, request, now):
        key, queue, again = request.workload.key, request.queue.name, True
        if turn.outcome == "admitted":
            return self._put(admitted(self._copy(key), turn.entry.nomination, request, now), now, loose=True)
        message = f"{_SHORT}; {_NO_DOMAIN}" if request.needs_nodes else _SHORT
        if self._sticky.get(queue) == key and self._runs.on("FailedPreemptorYields"):
            del self._sticky[queue]
        if turn.outcome == "preempts":
            draining, refused = self._preempt(request, turn.entry.victims, now)
            said = f"Pending the preemption of {draining} workload(s)"
            message += f". {said if draining else self.refused.format(min(refused, _AT_ONCE))}"
            if draining and not is_strict(request.queue):
                self._sticky[queue] = key
        elif turn.outcome == "skipped":
            message = "Workload has overlapping preemption targets with another workload"
        else:
            again = is_strict(request.queue)
        # A Workload that was held while it stood in the heap has had one more try, and that shows.
        if not again or _backs_off(self.cache[key], now):
            self._heap.discard(key)
            self._parked.add(key)
        if condition(self.cache[key], "QuotaReserved").get("message") != message:
            reason = "WaitingForPreemptedWorkloads" if turn.outcome == "preempts" else "WaitingForQuota"
            self._say(manifest := self._copy(key), reason, message, now)
            self._put(manifest, now, loose=True)
        return None

    def _preempt(self, request, victims, now):
        message, refused = f"{accommodating(request.workload)}; preemptor path: /all/{request.queue.name}", 0
        for victim in (each for each in victims if not each.draining):
            manifest = self._copy(victim.name)
            if victim.name in self.configured:
                by_rule = f"Preempted by {request.workload.key} because of preemption config rules rule any/0"
                preempt(manifest, CONFIGURED, by_rule, now, "rules")
            else:
                preempt(manifest, "InClusterQueue", f"{message}; preemptee path: /all/{victim.queue}", now)
            try:
                self._put(manifest, now, loose=True)
            except Refused:
                refused += 1
        return len(victims) - refused, refused

    def _copy(self, key):
        return {"status": {}} | copy.deepcopy(self.cache[key])


class StandIn:
    """The `Scheduler` in a thread, with a real API server."""

    def __init__(self, site, configuration):
        self._site, self._configuration = site, configuration
        self._stop, self._error, self.scheduler = Event(), None, Scheduler(self._write)
        self._thread = Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self):
        self._stop.set()
        self._thread.join()
        self.check()

    def check(self):
        if self._error:
            raise self._error

    def submit(self, workload, drain):
        workload["metadata"]["annotations"][DRAIN] = str(drain)
        self._site.add(workload)

    def finish(self, workload):
        set_condition(workload, "Finished", True, "Succeeded", datetime.now(UTC))
        self._write(workload)

    def _run(self):
        try:
            while not self._stop.wait(0.05):
                objects, now = [self._configuration, *stated(VERSION), *self._site.objects], datetime.now(UTC)
                self.scheduler.see(objects, {key_of(each): each for each in self._site.listed()}, now)
                self.scheduler.cycle(now)
        except Exception as error:
            self._error = error

    def _write(self, workload, loose=False):
        """Here the cache is never stale for long, so even a loose write carries its resourceVersion."""
        path = f"{self._site.address(workload)}/status"
        answer = self._site.plane.client.put(path, json=workload, params={"fieldManager": "kueue-admission"})
        if answer.status_code in (404, 409):
            raise Outdated
        if "reprieve chooses the victims" in answer.text:
            raise Refused
        assert answer.is_success, answer.text
        return answer.json()


def key_of(workload):
    return "{namespace}/{name}".format(**workload["metadata"])


def condition(workload, kind):
    conditions = workload.get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == kind), {})


def _time(text):
    return datetime.fromisoformat(text)


def _holds_quota(workload):
    return (
        bool(workload) and "admission" in workload.get("status", {}) and not condition(workload, "Finished")
    )


def _bearing(workload):
    """Return what, if it changes, takes a Workload off the list of those that were set aside."""
    return workload["spec"], condition(workload, "Requeued"), condition(workload, "Evicted")


def _backs_off(workload, now):
    until = workload.get("status", {}).get("requeueState", {}).get("requeueAt")
    return condition(workload, "Requeued").get("status") == "False" or bool(until and _time(until) > now)


def _is_foreign(workload):
    """Kueue cannot clear a `requeueAt` that another field manager owns."""
    owners = workload["metadata"].get("managedFields", ())
    return any(each["manager"] != "kueue-admission" and "f:requeueAt" in str(each) for each in owners)
