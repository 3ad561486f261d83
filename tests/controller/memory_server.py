"""An API server in memory: Workloads, the Heartbeat, Events, and the veto as acting.yaml states it."""

import copy
import re
from datetime import datetime, timedelta
from typing import NamedTuple

from reprieve.client.apiserver import ApiError
from reprieve.kueue.api.marks import CHOSEN
from tests import builders as b
from tests.control_plane import KUEUE_KINDS, plural
from tests.controller.stand_in import Outdated, Refused, condition, key_of

USER = "system:serviceaccount:reprieve:reprieve"
_WEBHOOK = 'Internal error occurred: failed calling webhook "vworkload.kb.io": connection refused'


class Eviction(NamedTuple):
    time: datetime
    victim: str
    preemptor: str
    is_ours: bool
    message: str
    before: dict
    """All the Workloads just before it."""
    is_led: bool
    """Whether the heartbeat was fresh at the time that the eviction is stamped with."""


class MemoryServer:
    """A stored object is never changed, so a copy of `workloads` is a snapshot."""

    def __init__(self, objects, now):
        self.objects, self.now = objects, now
        self.workloads, self.heartbeat, self.version = {}, None, 0
        self.history, self.events, self.evictions, self.refusals = [], [], [], []
        self.policies = {}
        self.is_up = self.has_webhook = True

    def put_policy(self, policy):
        self.policies[policy["metadata"]["name"]] = policy
        self.history.append(policy)

    def store(self, workload):
        self.version += 1
        old, new = self.workloads.get(key_of(workload), {}), copy.deepcopy(workload)
        new["metadata"]["resourceVersion"] = str(self.version)
        if evicted := _new_eviction(old, new):
            who = self._name(_preemptor(evicted))
            until = self.heartbeat["spec"]["until"] if self.heartbeat else ""
            is_led = evicted["lastTransitionTime"][:19] <= until[:19]
            is_ours, before = CHOSEN in evicted["message"], dict(self.workloads)
            self.evictions.append(
                Eviction(self.now(), key_of(new), who, is_ours, evicted["message"], before, is_led)
            )
        self.workloads[key_of(new)] = new
        self.history.append(new)
        return new

    def write_as_kueue(self, workload, loose):
        """A loose write has no resourceVersion, and so can undo what Kueue has not seen."""
        old = self.workloads[key_of(workload)]
        is_stale = old["metadata"]["resourceVersion"] != workload["metadata"]["resourceVersion"]
        if not self.is_up or (is_stale and (not loose or condition(old, "Finished"))):
            raise Outdated
        if self._denial(old, workload, "kueue", "kueue-admission"):
            self.refusals.append((self.now(), self._name(_preemptor(condition(workload, "Evicted")))))
            raise Refused
        return self.store(workload)

    def serve(self, method, path, body, query, content_type):
        """Answer one request of the controller's."""
        if "/workloads/" in path:
            namespace, name = re.search("namespaces/(.*)/workloads/([^/]*)", path).groups()
            old = self.workloads[f"{namespace}/{name}"]
            return old if method == "GET" else self._patch(old, body, query, "merge" in content_type)
        if "/heartbeats" in path:
            return self._heartbeat(method, body, query)
        if path.endswith("/events"):
            self.events.append((key_of({"metadata": body["regarding"]}), body["reason"], body["note"]))
        elif path.endswith("selfsubjectreviews"):
            return {"status": {"userInfo": {"username": USER}}}
        elif path == f"/apis/{b.API}":
            return {"resources": [{"kind": each, "name": plural(each)} for each in KUEUE_KINDS]}
        elif path == "/apis/reprieve.dev/v1":
            return {"resources": [{"kind": "PreemptionPolicy", "name": "preemptionpolicies"}]}
        elif "/preemptionpolicies/" in path:
            self.put_policy(self.policies[path.split("/")[-2]] | body)
        else:
            raise ApiError("not found", 404)
        return {}

    def _patch(self, old, body, query, is_merge):
        if body.get("metadata", old["metadata"])["resourceVersion"] != old["metadata"]["resourceVersion"]:
            raise ApiError("conflict", 409)
        status = {**old["status"], **body["status"]} if is_merge else body["status"]
        new = {**old, "status": {name: value for name, value in status.items() if value is not None}}
        if body["status"].get("requeueState") and query["fieldManager"] != "kueue-admission":
            owner = {"manager": query["fieldManager"], "fieldsV1": "f:requeueAt"}
            new["metadata"] = {**old["metadata"], "managedFields": [owner]}
        if why := self._denial(old, new, USER, query["fieldManager"]):
            raise ApiError(why, 422)
        if not self.has_webhook:
            raise ApiError(_WEBHOOK, 500)
        return new if "dryRun" in query else self.store(new)

    def _heartbeat(self, method, body, query):
        if method in ("GET", "PATCH", "PUT") and not self.heartbeat:
            raise ApiError("not found", 404)
        if method == "PATCH" and (why := self._denial({}, body, USER, query["fieldManager"])):
            raise ApiError(why, 422)
        if method in ("POST", "PUT"):
            if body["metadata"].get("resourceVersion") != (self.heartbeat or body)["metadata"].get(
                "resourceVersion"
            ):
                raise ApiError("conflict", 409)
            self.set_heartbeat(body)
        return copy.deepcopy(self.heartbeat)

    def set_heartbeat(self, manifest):
        self.version += 1
        self.heartbeat = copy.deepcopy(manifest)
        self.heartbeat["metadata"]["resourceVersion"] = str(self.version)

    def _denial(self, old, new, user, manager):
        evicted, before = condition(new, "Evicted"), condition(old, "Evicted")
        is_fresh = evicted.get("status") == "True" and evicted["reason"] == "Preempted"
        is_fresh &= before.get("status") != "True" or before["message"] != evicted["message"]
        if not self.heartbeat or not is_fresh or not _preemptor(evicted):
            return ""
        spec = self.heartbeat["spec"]
        at, since, until = map(
            datetime.fromisoformat, (evicted["lastTransitionTime"], spec["since"], spec["until"])
        )
        if (user, manager) == (spec["user"], "reprieve"):
            return "" if since <= at <= until else "this replica of reprieve no longer leads"
        queue = new["status"].get("admission", {}).get("clusterQueue")
        is_guarded, uid = queue in spec.get("guarded", ()), new.get("metadata", {}).get("uid")
        is_covered = is_guarded or queue in spec.get("queues", [queue])
        is_vetoed = until - timedelta(seconds=15) <= at <= until and is_covered
        passes = {f"{_preemptor(evicted)}/{uid}"}
        if not is_guarded or uid in spec.get("unprotected", ()):
            passes.add(_preemptor(evicted))
        return "reprieve chooses the victims" if is_vetoed and passes.isdisjoint(spec["pass"]) else ""

    def _name(self, said):
        return next(key for key, each in self.workloads.items() if said in (key, each["metadata"]["uid"]))


def _preemptor(evicted):
    """Return its UID or its name, whichever the message gives."""
    found = re.search(r"UID: ([^,)]*)|^Preempted by (\S+) because of preemption config", evicted["message"])
    return found and (found[1] or found[2])


def _new_eviction(old, new):
    evicted, before = condition(new, "Evicted"), condition(old, "Evicted")
    is_new = evicted.get("status") == "True" and before.get("status") != "True"
    return evicted if is_new and "admission" in old.get("status", {}) else None
