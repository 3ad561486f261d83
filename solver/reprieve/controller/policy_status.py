"""Writes into each PreemptionPolicy whether it is in force, in which queues, and what is wrong with it."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from reprieve.client.apiserver import ApiServer
from reprieve.common.wording import count, some
from reprieve.controller.clock import Clock
from reprieve.controller.settings import ControlOptions
from reprieve.controller.view import ClusterView
from reprieve.controller.writes import MANAGER, MERGE
from reprieve.history.changes import mapping
from reprieve.kueue.api.eviction import set_condition
from reprieve_models.preemption_policies import GROUP, KIND, PLURAL, VERSION

_EVERY_S = 1.0
"""The time between two comparisons of each status with what it should be."""
_REQUEST_S = 1.0
"""The longest wait for the API server to take a status."""

Manifest = Mapping[str, Any]
_Request = Callable[[], object]


class PolicyStatuses:
    """The status of every PreemptionPolicy, as the acting controller keeps it."""

    def __init__(self, server: ApiServer, view: ClusterView, clock: Clock, settings: ControlOptions) -> None:
        self._server, self._view, self._clock, self._scope = server, view, clock, settings.scope
        self._due = 0.0

    def writes(self, trouble: tuple[str, str] | None, *, at_once: bool = False) -> list[_Request]:
        """Return the requests that bring the statuses up to date.

        `trouble` keeps the controller from acting.
        """
        if self._clock.ticks() < self._due and not at_once:
            return []
        self._due, requests = self._clock.ticks() + _EVERY_S, list[_Request]()
        for manifest, queues, problems in self._policies():
            status = self._status(manifest, queues, problems, trouble)
            if status != manifest.get("status"):
                path = f"/apis/{GROUP}/{VERSION}/{PLURAL}/{manifest['metadata']['name']}/status"
                send = partial(self._server.send, "PATCH", path, {"status": status}, seconds=_REQUEST_S)
                requests.append(partial(send, query={"fieldManager": MANAGER}, content_type=MERGE))
        return requests

    def _policies(self) -> Iterator[tuple[Manifest, list[str], list[str]]]:
        snapshot = self._view.snapshot
        unreadable = {name: each for (kind, name), each in self._view.unreadable.items() if kind == KIND}
        for policy in snapshot.policies.all:
            manifest, problems = self._view.cluster.source(KIND, policy.name), list(policy.problems)
            covered = sorted(each for each in policy.queues if self._scope.covers(snapshot, each))
            if outside := policy.queues.difference(covered):
                problems.append(f"the controller's --cohort or --selector leaves out {some(outside)}")
            if policy.name in unreadable:
                newer, why = unreadable.pop(policy.name)
                yield newer, covered, [f"it cannot be read, so its last version holds: {why}"]
            else:
                yield manifest, covered, problems
        yield from ((newer, [], [f"it cannot be read: {why}"]) for newer, why in unreadable.values())

    def _status(
        self, manifest: Manifest, queues: list[str], problems: list[str], trouble: tuple[str, str] | None
    ) -> dict[str, Any]:
        if trouble:
            reason, message = trouble[0].title().replace("-", ""), f"Kueue decides alone: {trouble[1]}"
        elif not queues:
            reason, message = "NoQueues", "It covers no ClusterQueue that the controller covers."
        else:
            reason = "HasProblems" if problems else "Enforced"
            message = f"It holds in {count(len(queues), 'ClusterQueue')}, for as long as a controller leads."
        generation = manifest["metadata"].get("generation", 0)
        conditions = [dict(each) for each in mapping(manifest.get("status")).get("conditions") or ()]
        draft: dict[str, Any] = {"metadata": manifest["metadata"], "status": {"conditions": conditions}}
        set_condition(draft, "InForce", bool(queues) and not trouble, reason, self._clock.second(), message)
        return {
            **draft["status"],
            "clusterQueues": queues,
            "problems": problems,
            "observedGeneration": generation,
        }
