"""Every request that changes a Workload or tells of it: evictions, holds, admissions, dry runs and Events."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from reprieve.client.apiserver import ApiError, ApiServer
from reprieve.client.slimming import slim
from reprieve.controller import heartbeat
from reprieve.controller.clock import Clock
from reprieve.controller.heartbeat import Heartbeat
from reprieve.controller.signals import ASKED
from reprieve.controller.view import ClusterView
from reprieve.kueue.api import back_off
from reprieve.kueue.api.carrying_out import reserve
from reprieve.kueue.api.eviction import evict, preempt, say_pending
from reprieve.kueue.api.marks import LIFTED
from reprieve.kueue.greedy import Nomination
from reprieve_models.kubernetes import Owner
from reprieve_models.workloads import Workload

Manifest = dict[str, Any]

MANAGER = "reprieve"
_KUEUES_MANAGER = "kueue-admission"
"""Kueue can end a hold only if it owns the fields."""
MERGE, _APPLY = "application/merge-patch+json", "application/apply-patch+yaml"
_REQUEST_S = 2.0
"""The longest wait for the API server to answer a write."""
_MOST_OWNERS = 4
"""The most owners of a Workload that get its Events. Each pod of a group is one."""
_LONGEST_NOTE = 1000
"""The most bytes of an Event's note. The API server refuses more than 1 KiB."""


def is_webhook_down(error: ApiError) -> bool:
    """Whether a write failed for want of Kueue's own webhook. Kueue cannot evict anybody then, either."""
    return error.code == 500 and "failed calling webhook" in str(error)


class StatusWriter:
    """Writes the status of Workloads.

    A write returns False if its Workload has changed since the view saw it.
    """

    def __init__(
        self,
        server: ApiServer,
        view: ClusterView,
        beat: Heartbeat | None,
        clock: Clock,
        later: Callable[[Callable[[], object]], None],
    ) -> None:
        """`later` makes a request on the side, when it can. With a `beat`, only the leader may write."""
        self._server, self._view, self._beat, self._clock, self._later = server, view, beat, clock, later

    def refresh(self, key: str) -> bool:
        """Bring one Workload in the view up to this instant. Return False if it is gone."""
        return self._request("GET", self._path(key), None)

    def evict(
        self, key: str, reason: str, message: str, held_until: datetime | None = None, config: str = ""
    ) -> bool:
        self._confirm()
        preempt(manifest := self._view.manifest(key), reason, message, self._clock.second(), config)
        return self._evicted(key, manifest, held_until)

    def drain(self, key: str, message: str, held_until: datetime | None = None) -> bool:
        """Evict a Workload for a drain. That counts as no preemption, and the veto lets it through."""
        evict(manifest := self._view.manifest(key), "Drained", message, self._clock.second())
        return self._evicted(key, manifest, held_until)

    def ask_again(self, key: str) -> bool:
        """Wipe Kueue's last word on a pending Workload."""
        self._confirm()
        manifest = self._view.manifest(key)
        say_pending(manifest, ASKED, self._clock.second())
        return self._merge(key, manifest)

    def hold(self, key: str, until: datetime, message: str) -> bool:
        back_off.hold(manifest := self._view.manifest(key), until, message, self._clock.second())
        return self._apply(key, manifest)

    def hold_victim(self, key: str, until: datetime) -> bool:
        back_off.hold_victim(manifest := self._view.manifest(key), until)
        return self._apply(key, manifest)

    def lift(self, key: str, message: str) -> bool:
        back_off.lift(manifest := self._view.manifest(key), message, self._clock.second())
        return self._apply(key, manifest)

    def admit(self, key: str, place: Nomination, how: str, *, is_dry_run: bool = False) -> bool:
        """Reserve a pending Workload's quota and nodes, and end its hold. Kueue then marks it Admitted."""
        manifest, request, now = self._view.manifest(key), self._view.state.request(key), self._clock.second()
        reserve(manifest, place, request, now, f"Quota reserved in ClusterQueue {request.queue.name} {how}")
        if request.workload.requeue_at or back_off.is_held(request.workload):
            back_off.lift(manifest, f"{LIFTED}. It is admitted.", now)
        return self._apply(key, manifest, {"dryRun": "All"} if is_dry_run else {})

    def _evicted(self, key: str, manifest: Manifest, held_until: datetime | None) -> bool:
        if held_until:
            back_off.hold_victim(manifest, held_until)
        return self._apply(key, manifest) if held_until else self._merge(key, manifest)

    def _confirm(self) -> None:
        if self._beat:
            self._beat.confirm()

    def _merge(self, key: str, manifest: Manifest) -> bool:
        patch = {
            "metadata": _only(manifest["metadata"], "uid", "resourceVersion"),
            **self._patch(key, manifest),
        }
        return self._request("PATCH", f"{self._path(key)}/status", patch, {"fieldManager": MANAGER}, MERGE)

    def _apply(self, key: str, manifest: Manifest, more: Mapping[str, str] = {}) -> bool:
        self._confirm()
        metadata = _only(manifest["metadata"], "name", "namespace", "uid", "resourceVersion")
        body = {**_only(manifest, "apiVersion", "kind", "status"), "metadata": metadata}
        query = {"fieldManager": _KUEUES_MANAGER, "force": "true", **more}
        return self._request("PATCH", f"{self._path(key)}/status", body, query, _APPLY)

    def rehearse(self, key: str | None, manager: str, message: str) -> None:
        """Make a dry run of an eviction, which raises if it is refused.

        Where nothing runs, the heartbeat plays the victim: the policy covers it for this purpose.
        """
        manifest = self._view.manifest(key) if key else {"metadata": {}, "status": {}}
        preempt(manifest, "InClusterQueue", message, self._clock.second())
        if key:
            path, body = f"{self._path(key)}/status", self._patch(key, manifest)
        else:
            covered = self._beat and self._beat.news.get("queues")
            admission = {"clusterQueue": next(iter(covered or ()), "")}
            path, body = heartbeat.PATH, {"status": {**manifest["status"], "admission": admission}}
        query = {"fieldManager": manager, "dryRun": "All"}
        self._server.send("PATCH", path, body, query=query, content_type=MERGE, seconds=_REQUEST_S)

    def tell(self, workload: Workload, reason: str, note: str, kind: str = "Normal") -> None:
        """Emit an Event on a Workload, and on its job, so that `kubectl describe` shows it on either."""
        own = Owner(
            api_version=self._view.workloads.api_version,
            kind="Workload",
            name=workload.name,
            uid=workload.uid,
        )
        for each in (own, *workload.owners[:_MOST_OWNERS]):
            self._emit(each, workload.namespace, reason, note, kind)

    def _emit(self, about: Owner, namespace: str, reason: str, note: str, kind: str) -> None:
        """The Event is sent on the side, and dropped if it cannot be: the log has the same."""
        regarding = {
            "apiVersion": about.api_version,
            "kind": about.kind,
            "name": about.name,
            "uid": about.uid,
        }
        event = {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"generateName": f"{about.name[:200].rstrip('.-')}-", "namespace": namespace},
            "regarding": {**regarding, "namespace": namespace},
            "eventTime": f"{self._clock.now():%Y-%m-%dT%H:%M:%S.%fZ}",
            "reportingController": "reprieve.dev/controller",
            "reportingInstance": self._beat.holder[-128:] if self._beat else MANAGER,
            "type": kind,
            "action": reason,
            "reason": reason,
            "note": note.encode()[:_LONGEST_NOTE].decode(errors="ignore"),
        }
        path = f"/apis/events.k8s.io/v1/namespaces/{namespace}/events"
        self._later(partial(self._server.send, "POST", path, event))

    def _patch(self, key: str, manifest: Manifest) -> Manifest:
        """A merge patch replaces lists whole, and removes a field by null."""
        before, after = self._view.manifest(key)["status"], manifest["status"]
        changed = (name for name in {*before, *after} if before.get(name) != after.get(name))
        return {"status": {name: after.get(name) for name in changed}}

    def _request(
        self,
        method: str,
        path: str,
        body: Any,
        query: Mapping[str, str] | None = None,
        content_type: str = "",
    ) -> bool:
        try:
            answer = self._server.send(
                method, path, body, query=query, content_type=content_type, seconds=_REQUEST_S
            )
        except ApiError as error:
            if error.code in (404, 409) or (error.code == 422 and "metadata.uid" in str(error)):
                return False
            raise
        if "dryRun" not in (query or {}):
            self._view.put(slim(answer))
        return True

    def _path(self, key: str) -> str:
        namespace, _, name = key.partition("/")
        return f"{replace(self._view.workloads, namespace=namespace).path}/{name}"


def _only(fields: Mapping[str, Any], *names: str) -> Manifest:
    return {name: fields[name] for name in names}
