"""This module describes the preemptor and the victims of a decision for the report, before it is judged."""

from collections.abc import Iterator, Mapping

from reprieve.auditing.costs import with_loss
from reprieve.auditing.scheduler import AuditConfig
from reprieve.common.wording import some
from reprieve.history.changes import mapping
from reprieve.measures.devices import devices_in
from reprieve.yunikorn.auditing.decisions import RecordedDecision, leaf_of
from reprieve.yunikorn.auditing.rebuilt import RebuiltDump
from reprieve.yunikorn.decision import REASON, SCHEDULER
from reprieve.yunikorn.reading.history import Event
from reprieve.yunikorn.table import weight_of
from reprieve_models import AuditedDecision, Notice
from reprieve_models.findings import Eviction, Party
from reprieve_models.yunikorn import moment_of


class Parties:
    """This class describes the pods of a decision, from the rebuilt dump of their time where there is one."""

    def __init__(self, rebuilt: RebuiltDump | None, queues: Mapping[str, str], config: AuditConfig) -> None:
        self._rebuilt, self._queues, self._config = rebuilt, queues, config

    def decision(self, number: int, recorded: RecordedDecision) -> AuditedDecision:
        party = self.party(recorded.preemptor, recorded.application or "", recorded.queue)
        started = moment_of(recorded.started) if recorded.started else None
        newcomer = party.model_copy(
            update={"uid": party.uid if recorded.application else "", "started": started}
        )
        victims = {each.subject: each for each in recorded.victims}.values()
        return AuditedDecision(
            id=number,
            time=moment_of(recorded.time),
            newcomer=newcomer,
            evictions=[self._eviction(each) for each in victims],
            notes=list(self._notes(recorded)),
            scheduler=SCHEDULER,
        )

    def party(self, key: str, application: str, queue: str = "") -> Party:
        alias, tags = self.pod_name(key) or "", mapping(self._claim(key).get("allocationTags"))
        label = self._config.accounting.label
        value = (
            self._cached_labels(alias).get(label, tags.get(f"kubernetes.io/label/{label}")) if label else None
        )
        known = self._rebuilt.draft.applications.get(application, {}) if self._rebuilt else {}
        return Party(
            name=key,
            uid=key,
            job=application,
            queue=queue or str(known.get("queueName") or self._queues.get(application, "")),
            priority=self._priority(key),
            namespace=alias.partition("/")[0],
            alias=alias,
            labels={} if value is None else {label: str(value)},
        )

    def pod_name(self, key: str) -> str | None:
        claim = self._claim(key)
        return self._rebuilt.draft.cached_name(claim) if self._rebuilt and claim else None

    def _eviction(self, event: Event) -> Eviction:
        key, claim = event.subject, self._claim(event.subject)
        since, weights = claim.get("allocationTime"), self._config.options.weights
        running = max(event.time - int(str(since)), 0) / 1e9 if since else None
        eviction = Eviction(
            **dict(self.party(key, event.reference, leaf_of(event))),
            reason=REASON,
            size=sum(amount * weight_of(name, weights) for name, amount in event.amounts),
            gpus=devices_in(event.amounts),
            running_s=running,
        )
        if running is None:
            return eviction
        accounting = self._config.accounting
        return with_loss(eviction, accounting.unsaved_s(running) + accounting.restart_s)

    def _notes(self, recorded: RecordedDecision) -> Iterator[Notice]:
        if recorded.application is None:
            yield Notice(code="quota-change", message=f"It enforced the max of {recorded.queue}.")
        elif recorded.node:
            yield Notice(code="node", message=f"YuniKorn reserved {recorded.node} for the ask.")
        names = {key: self.pod_name(key) for key in (recorded.preemptor, *recorded.keys)}
        if unlike := [
            f"{key} is {name}" for key, name in names.items() if name and not name.endswith(f"/{key}")
        ]:
            yield Notice(code="pod-names", message=f"{some(unlike)}.")

    def _cached_labels(self, name: str) -> Mapping[str, object]:
        found: Mapping[str, object] = self._rebuilt.draft.manifest if self._rebuilt else {}
        for field in ("rmDiagnostics", "cache", "pods", name, "labels"):
            found = mapping(found.get(field))
        return found

    def _priority(self, key: str) -> int | None:
        claim = self._claim(key)
        is_known = claim and self._rebuilt and key not in self._rebuilt.undescribed
        return int(str(claim.get("priority") or 0)) if is_known else None

    def _claim(self, key: str) -> dict[str, object]:
        found = self._rebuilt and (
            self._rebuilt.draft.allocations.get(key) or self._rebuilt.draft.requests.get(key)
        )
        return found[1] if found else {}
