"""This module finds the rules that a choice of victims breaks in every state that Kueue could have seen.

It is for a choice that no state reproduces, so we know neither Kueue's flavors nor which draining Workloads
it counted on. Too few victims prove nothing, because an eviction can fail.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from math import prod

from reprieve.kueue import checker
from reprieve.kueue.auditing.cases import AuditCase, workload_of
from reprieve.kueue.auditing.states import bears_on, request_in, with_versions
from reprieve.kueue.cache.holdings import Holding, Pair, holding_of
from reprieve.kueue.preemption.preemptor import BY_RULE, Preemptor
from reprieve.kueue.request import Request
from reprieve.store import Entry
from reprieve_models import Violation
from reprieve_models.plans import Flavors
from reprieve_models.preemption_configs import TRIGGERS

_MOST_STATES = 64
"""Bounds the combinations of object versions that are tried. Where there are more, nothing is claimed."""
_MOST_ASSIGNMENTS = 32
"""Bounds the assignments of flavors that are tried. Where there are more, nothing is claimed."""

_USAGE_KINDS = ("Workload", "Node", "Pod")

_Usage = Mapping[str, Mapping[Pair, int]]
_Choices = Mapping[tuple[str, str], Sequence[Entry | None]]


def protected_victims(case: AuditCase, request: Request) -> list[Violation]:
    """Find victims that the queue's policy protects and no rule names, whatever the usage and the flavors.

    Whether a rule's trigger fires depends on both, so every trigger is taken to fire.
    """
    choices, own = _choices(case, request), ("Workload", request.workload.key)
    shared = {name: each for name, each in choices.items() if name[0] not in _USAGE_KINDS or name == own}
    most = _most_used(choices, request)
    by_rule = {each.party.name for each in case.evictions if each.cause.reason == BY_RULE}
    violations = []
    for victim in sorted(case.victims):
        name = ("Workload", victim)
        versions = [each for each in choices.get(name, ()) if _holding(each, request)]
        states = _requests(request, {**shared, name: versions} if versions else shared)
        reasons = [_protection(each, victim, most, victim in by_rule) for each in states]
        if reasons and all(reasons) and reasons[0]:
            violations.append(Violation(rule="K1", message=reasons[0]))
    return violations


def always_broken(case: AuditCase, request: Request) -> list[Violation]:
    """Try every state and every flavor. Where there are too many to try, nothing is claimed."""
    assignments = list(islice(_assignments(request), _MOST_ASSIGNMENTS + 1))
    miscounted = any(each.targets != len(case.evictions) for each in case.messages)
    unbounded = request.spare_pods or request.needs_nodes
    if len(assignments) > _MOST_ASSIGNMENTS or miscounted or unbounded:
        return []
    mildest: list[list[Violation]] = []
    for state in _requests(request, _choices(case, request)):
        if not all(map(state.snapshot.holding, case.victims)):
            continue
        own_draining = (state.table.draining & Preemptor(state).own).any()
        outcomes = [_violations(state, case, flavors) for flavors in assignments]
        open_to_doubt = ("K3", "K4", "K5") if own_draining else ("K3",)
        if not outcomes or any(all(each.rule in open_to_doubt for each in found) for found in outcomes):
            return []
        least = min(outcomes, key=lambda found: (any(each.rule == "K3" for each in found), len(found)))
        mildest.append([each for each in least if each.rule not in open_to_doubt])
    return broken_in_all(mildest) if mildest else []


def broken_in_all(found: Sequence[list[Violation]]) -> list[Violation]:
    """Given the violations in each state, return those of the first whose rule is broken in all."""
    return [one for one in found[0] if all(one.rule in {v.rule for v in each} for each in found)]


def _choices(case: AuditCase, request: Request) -> _Choices:
    """Return each version that Kueue may have seen of each object that changed, the recorded one first."""
    seen = [(each, each.before) for each in case.earlier if each.event != "creation"]
    seen += [(each, each.after) for each in case.later if each.event == "admission"]
    choices: dict[tuple[str, str], list[Entry | None]] = {}
    for write, version in seen:
        if bears_on(write, request):
            recorded = request.snapshot.store.entries(write.kind).get(write.key)
            choices.setdefault((write.kind, write.key), [recorded]).append(version)
    return choices


def _requests(request: Request, choices: _Choices) -> Iterator[Request]:
    if prod(map(len, choices.values())) <= _MOST_STATES:
        for versions in product(*choices.values()):
            snapshot = with_versions(request.snapshot, dict(zip(choices, versions, strict=True)))
            if found := request_in(snapshot, request.workload.key):
                yield found


def _holding(entry: Entry | None, request: Request) -> Holding | None:
    workload = workload_of(entry)
    return holding_of(workload, request.snapshot.settings) if workload else None


def _most_used(choices: _Choices, request: Request) -> _Usage:
    """Bound each queue's usage from above: every version that may have been seen counts at once."""
    most = {queue: Counter(in_queue.usage) for queue, in_queue in request.snapshot.by_queue.items()}
    for _, *unrecorded in choices.values():
        for holding in filter(None, (_holding(each, request) for each in unrecorded)):
            most.setdefault(holding.queue, Counter()).update(holding.usage)
    return most


def _protection(request: Request, name: str, most: _Usage, by_rule: bool) -> str | None:
    holding, preemptor = request.snapshot.holding(name), Preemptor(request)
    if holding is None or holding.queue not in request.snapshot.forest.queues:
        return None
    if holding.queue in preemptor.tree.queues:
        member = preemptor.tree.members[preemptor.tree.queues[holding.queue]]
        if member.inactive or preemptor.named(TRIGGERS)[request.table.row(holding)]:
            return None
    why = _beyond_policies(preemptor, holding, most)
    if not preemptor.rules:
        return why
    why = why or (f"{name} was evicted with the reason {BY_RULE}" if by_rule else None)
    return why and f"{why}, and no rule of {preemptor.rules.config.name} names it"


def _beyond_policies(preemptor: Preemptor, holding: Holding, most: _Usage) -> str | None:
    request, name = preemptor.request, holding.name
    if holding.queue not in preemptor.tree.home.queues:
        return f"{name} is in {holding.queue}, which shares no cohort with {request.queue.name}"
    member = preemptor.tree.members[preemptor.tree.queues[holding.queue]]
    own = member.index == preemptor.queue
    if not preemptor.allowed[request.table.row(holding)]:
        return (
            f"{preemptor.policies.towards(own).setting} protects {name}, of priority {holding.priority}, "
            f"from a preemptor of priority {request.priority}"
        )
    borrows = (
        used > preemptor.tree.quota(pair).total[member.index] for pair, used in most[member.name].items()
    )
    return None if own or any(borrows) else f"{name} is in {member.name}, which borrows nothing"


def _assignments(request: Request) -> Iterator[Flavors]:
    allowed = ([name for name in scan.flavors if name not in scan.refusals] for scan in request.scans)
    return map(request.flavors, product(*allowed))


def _violations(request: Request, case: AuditCase, flavors: Flavors) -> list[Violation]:
    return checker.violations(checker.Case(request, sorted(case.victims), flavors, request.full_counts, None))
