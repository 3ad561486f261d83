"""The patches that an administrator can make: quotas, limits and policies. Kueue's webhooks accept each."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Literal

from reprieve.diagnosis.editing import Json, Patch, Size, WorkingCopy, restate, section, switch, units_of
from reprieve.diagnosis.phrases import noun, number
from reprieve.kueue.cache.hierarchy import Member
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.cycle.entries import reserves
from reprieve.kueue.cycle.line import is_strict
from reprieve.kueue.diagnosis.causes.hardware import against_quota, in_use, installed, promised
from reprieve.kueue.diagnosis.causes.shortage import title
from reprieve.kueue.preemption.policies import policies_of
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request
from reprieve_models.quantities import INT64_MAX, to_amount

_Field = Literal["nominalQuota", "borrowingLimit", "lendingLimit"]
_CODES = {"nominalQuota": "quota", "borrowingLimit": "borrowing-limit", "lendingLimit": "lending-limit"}
_MOST_LENDERS = 4
"""The most other queues whose settings one fix may change."""
_EVERY_JOB = "This applies to every workload of the queue."
_HARDWARE = "Quota adds no hardware: check that the nodes have this much."


def quotas(
    request: Request, asked: Mapping[Pair, int], today: Ledger, raises: Mapping[Pair, int]
) -> list[Patch]:
    """More quota is a doubtful fix where the queue has enough that others use, or the nodes have no more."""
    member, snapshot, patches = request.member, request.snapshot, []
    for pair, most in raises.items():
        if pair in member.quotas and most > 0:
            has_topology = pair[0] in snapshot.forest.levels
            note, full = None if has_topology else _HARDWARE, False
            if not has_topology and (nodes := installed(snapshot, pair)) is not None:
                have, gap = sum(nodes.values()), asked[pair] - today.available(member.index, pair)
                beyond = promised(snapshot, pair) + most > have
                note = against_quota(snapshot, pair, nodes) if beyond else None
                full = most <= gap and in_use(snapshot, pair) + asked[pair] > have
            lent = today.surplus(member.index, pair) + asked[pair] <= 0
            patch = _raise(member, "nominalQuota", pair, member.quotas[pair].nominal_quota, most)
            patches.append(replace(patch, note=note, doubtful=lent or full))
    return patches


def limits(preemptor: Preemptor, asked: Mapping[Pair, int]) -> Iterator[Patch]:
    """Yield the borrowing limits on the queue's path, and the lending limits that keep most idle."""
    members, today = preemptor.tree.members, preemptor.ledger(asked)
    for pair, amount in asked.items():
        if amount <= today.available(preemptor.queue, pair):
            continue
        quota, used = preemptor.tree.quota(pair), today.used[pair]
        for index in preemptor.path[:-1]:
            stated, gap = members[index].quotas.get(pair), used[index] + amount - (quota.ceiling[index] or 0)
            if stated and stated.borrowing_limit is not None and gap > 0:
                yield _raise(members[index], "borrowingLimit", pair, stated.borrowing_limit, gap)
        idle = {e: quota.kept[e.index] - used[e.index] for e in members if e.index not in preemptor.path}
        for member in sorted(idle, key=idle.__getitem__, reverse=True)[:_MOST_LENDERS]:
            if (gap := idle[member]) > 0:
                yield _raise(member, "lendingLimit", pair, member.quotas[pair].lending_limit or 0, gap)


def _raise(member: Member, field: _Field, pair: Pair, stated: int, most: int) -> Patch:
    flavor, resource = pair
    old, kind = to_amount(resource, stated), "ClusterQueue" if member.queue else "Cohort"

    def write(draft: WorkingCopy, more: int) -> None:
        groups = draft.edit(kind, member.name)["spec"]["resourceGroups"]
        flavors = (e for group in groups for e in group.get("flavors") or () if str(e["name"]) == flavor)
        for line in (line for each in flavors for line in each.get("resources") or ()):
            if line["name"] == resource:
                restate(line, field, resource, min(old + more, INT64_MAX))

    def words(more: int) -> str:
        return (
            f"Raise the {noun(resource)} {field} of {title(member)} in flavor {flavor} from "
            f"{number(resource, old)} to {number(resource, old + more)}."
        )

    whole = old + 1 if field == "nominalQuota" else 0
    patch = Patch(_CODES[field], "admin", write, words, most, units_of(resource), size=Size.SHARING)
    return replace(patch, whole=whole, setting=(kind, member.name, field, pair))


def policies(request: Request) -> list[list[Patch]]:
    """Return each policy that can be widened, after those that it depends on."""
    within = _wider(request, own=True)
    if len(request.table.tree.home.queues) == 1:
        return [within]
    reclaim = _wider(request, own=False)
    if request.snapshot.settings.strategies:
        return [within, reclaim]
    return [within, reclaim, list(_evict_to_borrow(request))]


def _spec(request: Request, draft: WorkingCopy, *path: str) -> Json:
    found: Json = section(draft.edit("ClusterQueue", request.queue.name), "spec", *path)
    return found


def _wider(request: Request, own: bool) -> list[Patch]:
    policy = policies_of(request.queue).towards(own)
    steps = policy.wider()

    def write(draft: WorkingCopy, step: int) -> None:
        _spec(request, draft, "preemption")[policy.field] = steps[step - 1].value

    def words(step: int) -> str:
        where = "inside the queue" if own else "in queues that borrow"
        new = steps[step - 1]
        return f"Set {new.setting} in ClusterQueue {request.queue.name}, to evict {new.whom} {where}."

    code = "own-queue-policy" if own else "reclaim-policy"
    return [Patch(code, "admin", write, words, len(steps), note=_EVERY_JOB)] if steps else []


def _evict_to_borrow(request: Request) -> Iterator[Patch]:
    """The threshold goes no higher than it must."""
    now, name = policies_of(request.queue), request.queue.name
    is_on, threshold = now.borrow.evicts, now.max_priority_threshold
    levels = sorted(set(request.table.priority.tolist()))
    if is_on:
        levels = [each for each in levels if threshold is not None and each > threshold]

    def write(draft: WorkingCopy, step: int) -> None:
        preemption = _spec(request, draft, "preemption")
        borrowing = {"policy": "LowerPriority", "maxPriorityThreshold": levels[step - 1]}
        preemption["borrowWithinCohort"] = borrowing
        if preemption.get("reclaimWithinCohort") in (None, "Never"):
            preemption["reclaimWithinCohort"] = "LowerPriority"

    def words(step: int) -> str:
        level = levels[step - 1]
        if is_on:
            return f"Raise the maxPriorityThreshold of ClusterQueue {name} from {threshold} to {level}."
        needs = "" if now.reclaim.evicts else " That needs reclaimWithinCohort on too."
        return (
            f"Turn on borrowWithinCohort in ClusterQueue {name} with maxPriorityThreshold: {level}, "
            f"to let it evict for a workload that has to borrow.{needs}"
        )

    if levels:
        yield Patch("evict-to-borrow", "admin", write, words, len(levels), note=_EVERY_JOB)


def passing(request: Request, rivals: Collection[str]) -> Iterator[Patch]:
    """Yield the changes that let a Workload pass a stuck head: of its own queue, or of one that reserves."""
    queues = request.snapshot.forest.queues
    others = [queues[name] for name in sorted({*rivals} - {request.queue.name}) if reserves(queues[name])]
    for queue in filter(is_strict, [request.queue, *others[:_MOST_LENDERS]]):
        name, ours = f"ClusterQueue {queue.name}", queue is request.queue
        gain = "it may pass workloads that are stuck" if ours else "its stuck head stops reserving quota"
        words = f"Set queueingStrategy: BestEffortFIFO in {name}, so that {gain}."
        yield _set(queue.name, "queueing-strategy", words, ("queueingStrategy",), "BestEffortFIFO")
        if not ours:
            gain = "it lends idle quota and takes it back when it can use it"
            words = f"Set reclaimWithinCohort: Any in {name}, so that {gain}."
            yield _set(queue.name, "reclaim-policy", words, ("preemption", "reclaimWithinCohort"), "Any")


def search_order(request: Request) -> Iterator[Patch]:
    """Yield the changes to the order in which Kueue tries flavors."""
    queue = request.queue
    name, choosing = f"ClusterQueue {queue.name}", any(group.flavors[1:] for group in queue.resource_groups)
    wanted = [
        ("whenCanPreempt", "TryNextFlavor", choosing and queue.fungibility.when_can_preempt),
        ("preference", "BorrowingOverPreemption", queue.fungibility.preference),
    ]
    for field, value, current in wanted:
        if current and current != value:
            words = f"Set flavorFungibility.{field}: {value} in {name}."
            yield _set(queue.name, "flavor-search", words, ("flavorFungibility", field), value)
    for index, group in enumerate(queue.resource_groups):
        for position, flavor in enumerate(group.flavors[1:4], start=1):

            def write(draft: WorkingCopy, index: int = index, position: int = position) -> None:
                flavors = _spec(request, draft)["resourceGroups"][index]["flavors"]
                flavors.insert(0, flavors.pop(position))

            words = f"List flavor {flavor.name} first in {name}."
            yield switch("flavor-order", "admin", words, write, note=_EVERY_JOB)


def _set(queue: str, code: str, words: str, path: tuple[str, ...], value: str) -> Patch:
    def write(draft: WorkingCopy) -> None:
        section(draft.edit("ClusterQueue", queue), "spec", *path[:-1])[path[-1]] = value

    return switch(code, "admin", words, write, note=_EVERY_JOB)


def resume(kind: str, key: str, purpose: str = "") -> Patch:
    def write(draft: WorkingCopy) -> None:
        draft.edit(kind, key)["spec"]["stopPolicy"] = "None"

    words = f"Resume {kind} {key} (stopPolicy: None){purpose}."
    return switch("resume", "admin", words, write, size=Size.CORRECTION)


def resume_others(request: Request) -> Iterator[Patch]:
    for member in request.table.tree.members:
        if (
            member.queue
            and member.queue.stop_policy == "Hold"
            and request.table.by_queue[member.index].holdings
        ):
            yield resume("ClusterQueue", member.name, ", so that its workloads can be evicted")
