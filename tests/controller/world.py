"""A cluster with a clock of its own: the real controller, the stand-in, and an API server in memory.

Time passes only in `World.run`, and within a request or a search that is made to be slow.
"""

import copy
import json
import math
import random
from concurrent.futures import Future
from contextlib import redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from io import StringIO
from threading import Event

from reprieve.client.apiserver import ApiError
from reprieve.controller.clock import Clock
from reprieve.controller.loop import Acting
from reprieve.controller.machinery import Machinery
from reprieve.controller.settings import ControlOptions
from reprieve.controller.watches import HeardEvent, Watches
from reprieve.kueue.api.eviction import set_condition, stamp
from reprieve.kueue.versions.release import stated
from tests import builders as b
from tests.controller.memory_server import MemoryServer
from tests.controller.site import runnable
from tests.controller.stand_in import DRAIN, Scheduler, condition, key_of

TICK_S = 0.25
MISHAPS = ("paused in the search", "reply lost", "request lost", "killed", "unseen by Kueue")
"""What can befall one decision."""
_TURNS = 12
"""The most turns of the controller in one tick."""


class Killed(BaseException):
    """Ends the controller in the middle of a request."""


class Cluster:
    """An API server and Kueue, which alone is the twin."""

    def __init__(self, objects, now):
        self.server, self.now = MemoryServer(objects, now), now
        self.kueue = Scheduler(self.server.write_as_kueue)

    def twin(self):
        """Return a copy in which nothing is vetoed or held."""
        twin = Cluster(self.server.objects, self.now)
        twin.server.workloads, twin.server.version = dict(self.server.workloads), self.server.version
        twin.kueue = self.kueue.twin(twin.server.write_as_kueue)
        return twin

    def tick(self, is_fresh=True):
        if is_fresh:
            self.kueue.see(self.server.objects, self.server.workloads, self.now())
        self.kueue.cycle(self.now())

    def submit(self, key, gpus, priority=100, drain=0, labels=None, **pod):
        self.add(b.pending(key, gpus, priority, **pod), drain, labels)

    def add(self, workload, drain=0, labels=None):
        """Create a Workload, which may be one that runs already."""
        workload = runnable(copy.deepcopy(workload))
        workload["metadata"] |= {
            "uid": f"uid-{key_of(workload)}",
            "creationTimestamp": stamp(self.now().replace(microsecond=0)),
            "annotations": {DRAIN: str(drain)},
        }
        workload["spec"]["podSets"][0]["template"]["metadata"] = {"labels": labels or {}}
        self.server.store(workload)

    def finish(self, key):
        workload = {"status": {}} | json.loads(json.dumps(self.server.workloads[key]))
        set_condition(workload, "Finished", True, "Succeeded", self.now().replace(microsecond=0))
        self.server.store(workload)

    def having(self, kind, but=("Finished",)):
        """Name the Workloads in which this condition is true, and none of those."""
        found = self.server.workloads.items()
        return {key for key, each in found if holds(each, kind) and not any(holds(each, e) for e in but)}

    def running(self):
        return self.having("QuotaReserved", ("Evicted", "Finished"))

    def evicted(self):
        """Return who chose each job that has been evicted: `reprieve` or `kueue`."""
        return {each.victim: "reprieve" if each.is_ours else "kueue" for each in self.server.evictions}


class World(Cluster):
    """Each fault lasts until the time that `until` has for it."""

    def __init__(self, *objects, configuration=True, given=(), version="v0.19.2", **settings):
        self.time, self.until = 1000.0, {}
        flat = [one for each in objects for one in (each if isinstance(each, list) else [each])]
        given = [*given, *([b.configuration()] if configuration else []), *stated(version)]
        super().__init__([*given, *flat], lambda: b.NOW + timedelta(seconds=self.time))
        self.settings = ControlOptions(mode="act", given=given, **settings)
        self.controller, self.records, self.said = None, [], StringIO()
        self.search_s, self.mishaps, self.observers = 0.0, [], []
        """`mishaps` are what befalls the next writes to Workloads."""
        self._searches = []
        random.seed(0)

    def befall(self, fault, seconds):
        """The faults: kueue-down, kueue-stale, server-down, slow-writes, slow-watch, paused and dead."""
        self.until[fault] = max(self.until.get(fault, 0), self.time + seconds)
        if fault == "dead":
            self.controller = None

    def when(self, is_due, act):
        """Let something happen once, just after the first request of ours that makes `is_due` true."""
        serve, done = self.server.serve, []

        def served(*arguments):
            answer = serve(*arguments)
            if not done and is_due():
                done.append(True)
                act()
            return answer

        self.server.serve = served

    def has(self, fault):
        return self.time < self.until.get(fault, 0)

    def start(self, *jobs, **options):
        """Start jobs, each `(key, gpus)`, one second after the other."""
        for key, gpus in jobs:
            self.submit(key, gpus, **{"priority": 0, **options})
            self.run(1)

    def run(self, seconds, until=lambda: False):
        """Return whether `until` came true in that time."""
        end = self.time + seconds
        while self.time < end and not until():
            self.pass_time(TICK_S)
            self._control()
        return until()

    def pass_time(self, seconds):
        """All but the controller's loop goes on."""
        for _ in range(math.ceil(seconds / TICK_S)):
            self.time += TICK_S
            self.server.is_up = not self.has("server-down")
            if self.has("kueue-down"):
                self.server.has_webhook = False
            else:
                if not self.server.has_webhook:
                    self.server.has_webhook, self.kueue = True, Scheduler(self.server.write_as_kueue)
                is_stale = self.has("kueue-stale") or self.has("server-down")
                self.tick(is_fresh=not is_stale or not self.kueue.cache)
            for _, future, result in (each for each in self._searches if each[0] <= self.time):
                future.set_result(result)
            self._searches = [each for each in self._searches if each[0] > self.time]
            for observer in self.observers:
                observer()

    def logged(self, action=None):
        return [each for each in self.records if action in (None, each.action)]

    def _control(self):
        if self.has("dead") or self.has("paused"):
            return
        with redirect_stdout(StringIO()), redirect_stderr(self.said), suppress(Killed):
            if self.controller is None and self.server.is_up:
                self._start_controller()
            for _ in range(_TURNS if self.controller else 0):
                began = self.time
                if not self.controller.turn(0.0) or self.time > began:
                    break

    def _start_controller(self):
        link = _Link(self)
        clock = Clock(link, lambda: self.time)
        machinery = Machinery(clock, _Watches(self, clock), Event(), self._search, _at_once)
        with suppress(ApiError):
            self.controller = controller = Acting(link, self.settings, machinery)
            controller.journal.readers.append(
                lambda record: self.controller is controller and self.records.append(record)
            )

    def _search(self, search):
        """Only the next search is slow."""
        future, result, seconds, self.search_s = Future(), search(), self.search_s, 0.0
        if self.mishaps[:1] == ["paused in the search"]:
            self.mishaps.pop(0)
            self.befall("paused", 13)
            self.pass_time(13)
        if seconds:
            self._searches.append((self.time + seconds, future, result))
        else:
            future.set_result(result)
        return future


class _Link:
    """The controller's side of the API server."""

    address = "memory"

    def __init__(self, world):
        self._world, self.clock = world, None

    def require_watch(self, resource):
        pass

    def get(self, path, query=None):
        return self.send("GET", path, None)

    def send(self, method, path, body, *, query=None, content_type="", seconds=5):
        world, query = self._world, query or {}
        is_write = method != "GET" and "dryRun" not in query and not path.endswith(("/events", "reviews"))
        is_due = is_write and "/workloads/" in path and world.mishaps[:1] != ["paused in the search"]
        mishap = world.mishaps.pop(0) if is_due and world.mishaps else ""
        if mishap == "request lost":
            world.befall("waiting", 1)
        if world.has("server-down") or mishap == "request lost":
            raise ApiError("unreachable")
        self.clock = world.now().replace(microsecond=0), world.time
        answer = world.server.serve(method, path, json.loads(json.dumps(body)), query, content_type)
        if mishap == "unseen by Kueue":
            world.befall("kueue-stale", 8)
        if mishap == "killed":
            world.befall("dead", 1)
            raise Killed
        if mishap == "reply lost" or (is_write and world.has("slow-writes")):
            world.befall("waiting", seconds)
            world.pass_time(seconds)
            raise ApiError("timed out")
        return answer


class _Watches(Watches):
    """Brings the server's history, with no threads."""

    def __init__(self, world, clock):
        super().__init__(None, clock, None)
        self._world, self._resources, self._seen, self._alive_at = world, {}, 0, 0.0

    def follow(self, resource):
        server = self._world.server
        self._resources[resource.kind], self._fresh_until[resource] = resource, 0.0
        self._seen = len(server.history)
        self._put(resource, "list")
        for each in (*server.objects, *server.policies.values(), *server.workloads.values()):
            if each["kind"] == resource.kind:
                self._put(resource, "item", each)
        self._put(resource, "listed")

    def news(self, seconds):
        world, workloads = self._world, self._resources["Workload"]
        if world.has("server-down"):
            self._put(workloads, "cut")
        elif not world.has("slow-watch"):
            for each in world.server.history[self._seen :]:
                self._put(self._resources[each["kind"]], "MODIFIED", each)
            self._seen = len(world.server.history)
            if world.time >= self._alive_at:
                self._alive_at = world.time + 2
                for each in self._resources.values():
                    self._put(each, "alive")
        return super().news(0.0)

    def _put(self, resource, what, manifest=None):
        self._queue.put(HeardEvent(resource, what, manifest or {}, "", self._world.time))


def _at_once(request):
    with suppress(ApiError):
        request()


def holds(workload, kind):
    return condition(workload, kind).get("status") == "True"
