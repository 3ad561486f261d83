"""This module describes the preemptor and the victims of a decision for the report, with what each victim
loses.
"""

from collections.abc import Iterator
from datetime import datetime

from reprieve.auditing.costs import with_loss
from reprieve.auditing.scheduler import AuditConfig
from reprieve.kueue.api.checkpoints import CONTINUOUS_S, Annotations
from reprieve.kueue.auditing.cases import AuditCase, RecordedEviction, workload_of
from reprieve.kueue.cache.holdings import Holding, holding_of
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.measures.devices import devices_in
from reprieve.measures.objectives import weight_per_amount
from reprieve_models import AuditedDecision, Plan
from reprieve_models.findings import Eviction, Party
from reprieve_models.kubernetes import Namespace
from reprieve_models.workloads import Workload


def listed(case: AuditCase, snapshot: Snapshot, config: AuditConfig) -> AuditedDecision:
    """Return the decision before it is judged."""
    preemptor = workload_of(case.preemptor)
    newcomer = case.newcomer.model_copy(update={"labels": _labels(preemptor, snapshot, config)})
    if preemptor and preemptor.stated_boost:
        newcomer = newcomer.model_copy(update={"priority": snapshot.settings.priority(preemptor)})
    return AuditedDecision(
        id=case.number,
        time=case.time,
        newcomer=newcomer,
        evictions=[_of_eviction(eviction, case, snapshot, config) for eviction in case.evictions],
        scheduler=snapshot.settings.release.scheduler,
        chosen_by="reprieve" if case.is_ours else "scheduler",
        kind=case.kind,
    )


def evictions_of(plan: Plan, snapshot: Snapshot, now: datetime, config: AuditConfig) -> Iterator[Eviction]:
    """Yield the new victims of a plan that was made in this snapshot."""
    for victim in plan.victims:
        workload, holding = snapshot.workload(victim.name), snapshot.holding(victim.name)
        if workload and holding and not victim.already_evicted:
            party = Party(
                name=victim.name,
                uid=victim.uid,
                job=workload.owners[0].name if workload.owners else "",
                queue=victim.queue,
                namespace=workload.namespace,
                labels=_labels(workload, snapshot, config),
            )
            yield _costed(party, victim.reason, holding, now, config)


def _of_eviction(
    eviction: RecordedEviction, case: AuditCase, snapshot: Snapshot, config: AuditConfig
) -> Eviction:
    versions = list(filter(None, map(workload_of, (eviction.after, eviction.before))))
    party = eviction.party.model_copy(update={"labels": _labels(versions[0], snapshot, config)})
    for each in versions:
        if (case.witnessed or each.has("Evicted")) and (holding := holding_of(each, snapshot.settings)):
            annotated = Annotations(snapshot.store, snapshot.policies).applied(holding, each)
            costed = _costed(party, eviction.cause.reason, annotated, case.time, config)
            return costed.model_copy(update={"moved_to": eviction.cause.destination})
    return Eviction(**dict(party), reason=eviction.cause.reason, moved_to=eviction.cause.destination)


def _costed(party: Party, reason: str, holding: Holding, time: datetime, config: AuditConfig) -> Eviction:
    amounts = [(name, amount) for (_, name), amount in holding.usage.items()]
    now, restart = time.timestamp(), holding.restart
    lost_s = max(now - holding.saved_at, 0)
    if restart.interval_s < float("inf"):
        lost_s = lost_s % restart.interval_s if restart.interval_s > CONTINUOUS_S else 0.0
    elif holding.saved_at == holding.reserved_at:
        lost_s = config.accounting.unsaved_s(lost_s)
    eviction = Eviction(
        **party.model_dump(exclude={"priority"}),
        priority=holding.priority,
        reason=reason,
        size=sum(amount * weight_per_amount(name, config.options.weights) for name, amount in amounts),
        gpus=devices_in(amounts),
        running_s=round(max(now - holding.reserved_at, 0), 3),
    )
    return with_loss(eviction, lost_s + (restart.cost_s if restart else 0))


def _labels(workload: Workload | None, snapshot: Snapshot, config: AuditConfig) -> dict[str, str]:
    """Kueue copies few of a job's labels to its Workload, so its pods and its Namespace are asked too."""
    key = config.accounting.label
    if not (key and workload):
        return {}
    namespace = snapshot.store.get("Namespace", workload.namespace, Namespace)
    holders = [
        workload.labels,
        *(each.labels for each in workload.pod_sets),
        namespace.labels if namespace else {},
    ]
    return next(({key: each[key]} for each in holders if key in each), {})
