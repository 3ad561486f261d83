"""This module proves or refutes the guarantee of each of YuniKorn's queues.

A guarantee is proven only where the maxima of the other queues leave room for it. YuniKorn evicts no higher
priority, and no pod that is larger than what is left of the asker's guarantee, so a guarantee that rests on
evictions always has conditions.
"""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice

from reprieve.diagnosis.phrases import listed, quantities
from reprieve.reviewing.scheduler import Effort
from reprieve.yunikorn.amounts import Amounts, above
from reprieve.yunikorn.queues import Queue
from reprieve.yunikorn.reviewing.exposure import newcomer
from reprieve.yunikorn.reviewing.headroom import UNLIMITED, Cap, Headroom, everything
from reprieve.yunikorn.reviewing.replay import Pods, replay
from reprieve.yunikorn.state import Indexed
from reprieve_models.reviews import Counterexample, Guarantee, Obstacle

_MOST_LEAVES = 3
"""Bounds the leaves of a parent queue from which a counterexample to its guarantee is tried."""

_INHERENT = Obstacle(
    code="priority-and-size",
    message="YuniKorn evicts no pod of a higher priority, and none that is larger than the guarantee.",
    condition="only against pods of no higher priority and no larger size",
    inherent=True,
)


@dataclass(frozen=True)
class QueueVerdict:
    """This is the outcome for one guarantee: what its queue is sure of, and what stands in the way."""

    sure: Amounts
    at_best: Amounts
    """What it gets if every borrower is one that YuniKorn would evict."""
    obstacles: list[Obstacle]
    """Empty for a guarantee that holds."""
    counterexample: Counterexample | None = None


class GuaranteeProver:
    """This class proves or refutes the guarantees of the queues in one partition."""

    def __init__(self, indexed: Indexed, headroom: Headroom) -> None:
        self._headroom, self._queues = headroom, headroom.queues
        self._indexed = indexed
        self._crowded = {
            path: replace(queue, allocated=dict.fromkeys(queue.guaranteed, UNLIMITED))
            for path, queue in headroom.queues.items()
        }
        self._caps: dict[frozenset[str], Cap] = {}

    def verdicts(self, effort: Effort, prefix: str = "") -> dict[str, QueueVerdict]:
        found = {
            path: self._argued(queue)
            for path, queue in self._queues.items()
            if any(queue.guaranteed.values())
        }
        chosen = effort.chosen({prefix + path for path, each in found.items() if each.obstacles})
        for path in effort.tracked([path for path in found if prefix + path in chosen]):
            if time.monotonic() < effort.deadline:
                found[path] = replace(found[path], counterexample=next(self._refutations(path), None))
        return found

    def _argued(self, queue: Queue) -> QueueVerdict:
        headroom, path, job = self._headroom, queue.path, _job(queue)
        free = {name: min(amount, headroom.least(path, name)) for name, amount in job.items()}
        spared = self._spared(next(headroom.leaves(path), queue))
        at_best = {
            name: min(amount, headroom.least(path, name, self._cap(spared))) for name, amount in job.items()
        }
        obstacles = list(self._limits(queue))
        is_limited = bool(obstacles)
        if free != job:
            obstacles += self._settings(queue, spared) if at_best != job else [_INHERENT]
        # The job asks for all types at once, so it is sure of none while another type is short.
        short = {name for name in job if free[name] < job[name]}
        sure = {name: free[name] for name in job if not is_limited and short <= {name}}
        zeros = dict.fromkeys(queue.guaranteed, 0)
        return QueueVerdict(zeros | sure, zeros | at_best, obstacles)

    def _spared(self, leaf: Queue) -> frozenset[str]:
        """The leaves from which an ask in this one can take no pod of its own priority."""
        queues = {**self._crowded, **{path: self._queues[path] for path in leaf.lineage}}
        partition = replace(self._headroom.partition, queues=queues)
        asker = newcomer(self._indexed._replace(partition=partition), leaf.path, 0)
        return frozenset(
            path
            for path, highest in zip(queues, asker.highest_priorities().tolist(), strict=True)
            if (not partition.preempts or highest < 0) and queues[path].leaf and path != leaf.path
        )

    def _cap(self, spared: frozenset[str]) -> Cap:
        """What no eviction takes back: all of a spared leaf's usage, and any other's guarantee."""

        def cap(leaf: Queue, name: str) -> int:
            return UNLIMITED if leaf.path in spared else leaf.guaranteed.get(name, 0)

        return self._caps.setdefault(spared, cap)

    def _limits(self, queue: Queue) -> Iterator[Obstacle]:
        """Yield the obstacles that limits on users and applications make. No replay can show these."""
        for each in self._headroom.partition.path(queue.path):
            if any(above(queue.guaranteed, limit.resources) for limit in each.limits):
                text = f"A user or group limit in {each.path} is below the guarantee."
                yield Obstacle(
                    code="user-limit",
                    message=text,
                    condition="only for users without that limit",
                    remedy="Raise the limit.",
                )
            if each.max_applications and each is not queue and len(self._headroom.children[each.path]) > 1:
                text = f"Other queues can run all the applications that {each.path} allows."
                condition = f"only while {each.path} is under its maxapplications"
                yield Obstacle(
                    code="max-applications",
                    message=text,
                    condition=condition,
                    remedy="Limit the leaves alone.",
                )

    def _settings(self, queue: Queue, spared: frozenset[str]) -> Iterator[Obstacle]:
        headroom, path, job = self._headroom, queue.path, _job(queue)
        if excess := above(job, {name: headroom.most(path, name) for name in job}):
            text = f"It is {quantities(excess)} above what its max, its parents' or the nodes allow."
            yield Obstacle(code="above-max", message=text, remedy="Lower the guarantee, or raise the max.")
        elif excess := above(job, {name: headroom.least(path, name, self._cap(frozenset())) for name in job}):
            yield Obstacle(
                code="over-promised",
                message=f"With the others' guarantees, {quantities(excess)} more are promised than there is.",
                condition="only while the others leave some of theirs unused",
                remedy="Lower the guarantees.",
            )
        elif not headroom.partition.preempts:
            yield Obstacle(
                code="preemption-off",
                message="Preemption is off in the partition.",
                condition="only while nobody borrows it",
                remedy="Set the partition's preemption.enabled to true.",
            )
        else:
            yield from self._policies(next(headroom.leaves(path), queue), spared)

    def _policies(self, leaf: Queue, spared: frozenset[str]) -> Iterator[Obstacle]:
        fence = next(
            (each.path for each in self._headroom.partition.path(leaf.path) if each.policy.fence), None
        )
        outside = {path for path in spared if fence and fence not in self._queues[path].lineage}
        disabled = {path for path in spared - outside if self._queues[path].policy.disabled}
        outranking = spared - outside - disabled
        for code, paths, why, remedy in (
            ("fence", outside, f"lies outside the preemption fence of {fence}", "Remove the fence"),
            ("preemption-disabled", disabled, "has preemption.policy: disabled", "Remove that policy"),
            ("priority-offset", outranking, "ranks higher by its priority.offset", "Even out the offsets"),
        ):
            if names := listed(sorted(paths), last="or"):
                yield Obstacle(
                    code=code,
                    message=f"It cannot evict from {names}, which {why}.",
                    condition=f"only while {names} does not borrow it",
                    remedy=f"{remedy}, or give {listed(sorted(paths))} a max that leaves room.",
                )

    def _refutations(self, path: str) -> Iterator[Counterexample]:
        headroom = self._headroom
        for leaf in islice(headroom.leaves(path), _MOST_LEAVES):
            job = _job(self._queues[path])
            if leaf.path != path:
                fitting = {name: min(amount, leaf.max.get(name, amount)) for name, amount in job.items()}
                job = {name: amount for name, amount in fitting.items() if amount}
            tries: list[tuple[Cap, Pods]] = [
                (self._cap(self._spared(leaf)), "plain"),
                (everything, "senior"),
                (everything, "whole"),
            ]
            for cap, pods in tries if job else ():
                short = [name for name, amount in job.items() if headroom.least(path, name, cap) < amount]
                usage: dict[str, dict[str, int]] = {}
                for name in short:
                    for other, amount in headroom.usage(path, name, cap).items():
                        usage.setdefault(other, {})[name] = amount
                if short and (found := replay(headroom, leaf.path, job, usage, pods)):
                    yield found


def _job(queue: Queue) -> dict[str, int]:
    return {name: amount for name, amount in queue.guaranteed.items() if amount}


def guarantees_of(
    headroom: Headroom, verdicts: Mapping[str, QueueVerdict], prefix: str, knows_nodes: bool
) -> Iterator[Guarantee]:
    for path, queue in list(headroom.queues.items())[1:]:
        for name in sorted({*queue.guaranteed, *queue.max}):
            nominal = queue.guaranteed.get(name, 0)
            verdict = verdicts[path] if nominal else QueueVerdict({name: 0}, {}, [])
            limiting = headroom.partition.path(path)[: None if knows_nodes else -1]
            yield Guarantee(
                queue=prefix + path,
                resource=name,
                nominal=nominal,
                most=min((each.max[name] for each in limiting if name in each.max), default=None),
                sure=verdict.sure[name],
                holds=False if verdict.counterexample else None if verdict.obstacles else True,
                proof=None if verdict.obstacles else "never-lent" if nominal else "nothing-promised",
                obstacles=verdict.obstacles,
                counterexample=verdict.counterexample,
            )
