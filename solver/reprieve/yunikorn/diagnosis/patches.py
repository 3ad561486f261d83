"""The patches that the owner of a YuniKorn ask, or an administrator, can make."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from reprieve.diagnosis.editing import (
    HIGHEST_PRIORITY,
    Json,
    Patch,
    Size,
    WorkingCopy,
    section,
    spare_of,
    switch,
    units_of,
)
from reprieve.diagnosis.phrases import noun, number, quantity
from reprieve.yunikorn.diagnosis.settings import sheet_of, spelled
from reprieve.yunikorn.preemptor import Preemptor
from reprieve.yunikorn.queues import Queue
from reprieve_models.yunikorn_config import parse_amounts

_MOST_QUEUES = 4
"""The most other queues, or nodes, that the patches of one kind may change."""
_NEW_POD = "A pod cannot be changed in this way: create it anew."


class AskPatches:
    """The patches that might start one ask. Each method yields those of one kind."""

    def __init__(self, preemptor: Preemptor) -> None:
        self._preemptor, self._request = preemptor, preemptor.request
        self._ask, self._partition, self._path = preemptor.ask, preemptor.partition, preemptor.request.path
        table = preemptor.table
        holders = np.bincount(table.queue[table.holds_any(self._ask.resource)])
        queues = list(self._partition.queues.values())
        by_size = (queues[index] for index in np.argsort(-holders, kind="stable").tolist() if holders[index])
        self._rivals = [queue for queue in by_size if queue.path != self._ask.queue]
        """The other leaves that hold what it asks for, those with most pods first."""

    def _sheet(self, draft: WorkingCopy, kind: str, name: str) -> Json:
        return draft.edit(kind, name, partial(sheet_of, self._request, kind, name))

    def _pod(self, draft: WorkingCopy) -> Json:
        return self._sheet(draft, "Pod", self._ask.name)

    def priority(self) -> Iterator[Patch]:
        own, offsets = self._ask.priority, sum(abs(q.policy.offset) for q in self._partition.queues.values())
        highest = min(int(self._preemptor.table.priority.max(initial=0)) + offsets, HIGHEST_PRIORITY)
        if highest > own:
            yield Patch(
                "priority",
                "owner",
                lambda draft, more: self._pod(draft).update(priority=own + more),
                lambda more: f"Give its pod a priority class of at least {own + more}, up from {own}.",
                highest - own,
                note=_NEW_POD,
            )

    def permissions(self) -> Iterator[Patch]:
        def allow(draft: WorkingCopy) -> None:
            self._pod(draft)["preemptionPolicy"] = "PreemptLowerPriority"

        def enable(draft: WorkingCopy) -> None:
            self._sheet(draft, "Partition", self._partition.name)["preemption"]["enabled"] = True

        if not self._ask.may_preempt:
            words = "Give its pod a priority class that does not have preemptionPolicy: Never."
            yield switch("may-preempt", "owner", words, allow, note=_NEW_POD)
        if not self._partition.preempts:
            words = f"Enable preemption in partition {self._partition.name}."
            yield switch("preemption-on", "admin", words, enable)

    def sizes(self, at_least: float) -> Iterator[Patch]:
        for name, amount in self._ask.resource.items():
            if (spare := spare_of(amount, at_least)) > 0:
                yield self._smaller(name, amount, spare)

    def _smaller(self, name: str, amount: int, spare: int) -> Patch:
        def write(draft: WorkingCopy, cut: int) -> None:
            self._pod(draft)["requests"][name] = spelled(name, amount - cut)

        def words(cut: int) -> str:
            return f"Ask for {quantity(name, amount - cut)} instead of {number(name, amount)}."

        return Patch("smaller-pods", "owner", write, words, spare, units_of(name), _NEW_POD, whole=amount)

    def guarantees(self) -> Iterator[Patch]:
        """Raise the guarantees that count for the ask. Where it has none, one in any single type would do."""
        counted = self._preemptor.guarantees(self._ask.queue)
        slots = [slot for slot, _ in counted if slot[1] in self._ask.resource]
        if not counted and self._path[1:]:
            pods_last = sorted(self._ask.resource, key=lambda name: name == "pods")
            slots = [(self._ask.queue, name) for name in pods_last]
        for path, name in slots:
            queue = self._partition.queues[path]
            if (most := self._all_there_is(name) - queue.guaranteed.get(name, 0)) > 0:
                yield self._raise("guarantee", queue, "guaranteed", name, most)

    def maxima(self) -> Iterator[Patch]:
        for queue in self._path[:-1]:
            for name, most in queue.max.items():
                if (gap := queue.allocated.get(name, 0) + self._ask.resource.get(name, 0) - most) > 0:
                    yield self._raise("max", queue, "max", name, gap)

    def _all_there_is(self, name: str) -> int:
        return sum(node.capacity.get(name, 0) for node in self._partition.nodes.values())

    def _raise(self, code: str, queue: Queue, side: str, name: str, most: int) -> Patch:
        old = (queue.max if side == "max" else queue.guaranteed).get(name, 0)

        def write(draft: WorkingCopy, more: int) -> None:
            self._at_least(draft, queue, side, name, old + more)
            self._keep_valid(draft, name)

        def words(more: int) -> str:
            if name not in queue.guaranteed and side != "max":
                return f"Guarantee {quantity(name, more)} to {queue.path}."
            amounts = f"from {number(name, old)} to {number(name, old + more)}"
            return f"Raise the {noun(name)} {code} of {queue.path} {amounts}."

        size, whole = (Size.SHARING, 0) if side == "max" else (Size.AMOUNT, old + 1)
        return Patch(code, "admin", write, words, most, units_of(name), size=size, whole=whole)

    def _stated(self, draft: WorkingCopy, queue: Queue, side: str, name: str) -> int | None:
        if sheet := draft.objects.get(("Queue", queue.path)):
            return parse_amounts(sheet.get("resources", {}).get(side, {})).get(name)
        return (queue.max if side == "max" else queue.guaranteed).get(name)

    def _at_least(self, draft: WorkingCopy, queue: Queue, side: str, name: str, amount: int) -> None:
        if amount > (self._stated(draft, queue, side, name) or 0):
            section(self._sheet(draft, "Queue", queue.path), "resources", side)[name] = spelled(name, amount)

    def _keep_valid(self, draft: WorkingCopy, name: str) -> None:
        """YuniKorn rejects a guarantee above a max, and children that are promised more than their parent."""
        cap = 0
        for queue in self._path[:-1]:
            children = self._children(queue)
            promised = sum(self._stated(draft, each, "guaranteed", name) or 0 for each in children)
            if self._stated(draft, queue, "guaranteed", name) is not None:
                self._at_least(draft, queue, "guaranteed", name, promised)
            cap = max(cap, promised, self._stated(draft, queue, "guaranteed", name) or 0)
            if (most := self._stated(draft, queue, "max", name)) is not None:
                self._at_least(draft, queue, "max", name, cap)
                cap = max(cap, most)

    def policies(self) -> Iterator[Patch]:
        for queue in self._path[:-1]:
            if queue.policy.fence:
                yield self._default("fence", queue, "preemption.policy", "let its asks evict outside it")
        for queue in [each for each in self._rivals if each.policy.disabled][:_MOST_QUEUES]:
            yield self._default("disabled", queue, "preemption.policy", "let its pods be evicted")
        above = (
            each for queue in (self._path[0], *self._rivals) for each in self._partition.path(queue.path)
        )
        for queue in list({q.path: q for q in above if q.policy.priority_fence}.values())[:_MOST_QUEUES]:
            yield self._default("priority-fence", queue, "priority.policy", "let priorities count across it")

    def _default(self, code: str, queue: Queue, key: str, purpose: str) -> Patch:
        def write(draft: WorkingCopy) -> None:
            section(self._sheet(draft, "Queue", queue.path), "properties")[key] = "default"

        return switch(code, "admin", f"Set {key}: default in {queue.path}, to {purpose}.", write)

    def their_guarantees(self) -> Iterator[Patch]:
        """Lower other queues' guarantees, but not below their children's, nor to 0, which means none."""
        above = (each for queue in self._rivals for each in self._partition.path(queue.path))
        theirs = {q.path: q for q in above if q.guaranteed and q.path not in self._path[0].lineage}
        for queue in list(theirs.values())[:_MOST_QUEUES]:
            for name, amount in queue.guaranteed.items():
                floor = max(1, sum(each.guaranteed.get(name, 0) for each in self._children(queue)))
                if name in self._ask.resource and amount > floor:
                    yield self._lower(queue, name, amount, amount - floor)

    def _children(self, queue: Queue) -> list[Queue]:
        return [each for each in self._partition.queues.values() if each.lineage[1:2] == (queue.path,)]

    def _lower(self, queue: Queue, name: str, old: int, most: int) -> Patch:
        def write(draft: WorkingCopy, cut: int) -> None:
            sheet = self._sheet(draft, "Queue", queue.path)
            sheet["resources"]["guaranteed"][name] = spelled(name, old - cut)

        def words(cut: int) -> str:
            less = number(name, old - cut)
            return f"Lower the {noun(name)} guarantee of {queue.path} from {number(name, old)} to {less}."

        return Patch("their-guarantee", "admin", write, words, most, units_of(name))

    def applications(self) -> Iterator[Patch]:
        for queue in self._path:
            running = queue.running_applications + len(queue.starting_applications)
            if 0 < queue.max_applications <= running:

                def write(draft: WorkingCopy, queue: Queue = queue, most: int = running + 1) -> None:
                    self._sheet(draft, "Queue", queue.path)["maxapplications"] = most

                words = f"Raise the maxapplications of {queue.path} to {running + 1}."
                yield switch("max-applications", "admin", words, write)

    def uncordons(self) -> Iterator[Patch]:
        def write(name: str, draft: WorkingCopy) -> None:
            self._sheet(draft, "Node", name)["unschedulable"] = False

        closed = [name for name, node in self._partition.nodes.items() if not node.schedulable]
        for name in closed[:_MOST_QUEUES]:
            yield switch("uncordon", "admin", f"Uncordon node {name}.", partial(write, name))
