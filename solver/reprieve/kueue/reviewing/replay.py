"""This module turns a witness into a cluster that `solve` and `explain` read, and replays it through the
greedy.
"""

import math
import time
from collections.abc import Iterator
from datetime import timedelta
from functools import cache
from typing import NamedTuple

from reprieve.api import solve
from reprieve.cluster import state_as
from reprieve.common.lazy import cached_property
from reprieve.common.wording import count
from reprieve.contract.reporting import starts
from reprieve.diagnosis.editing import Json
from reprieve.diagnosis.phrases import listed, quantities
from reprieve.kueue.cache.hierarchy import Member, flavor_names
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.reviewing import manifests
from reprieve.kueue.reviewing.manifests import RunningJob
from reprieve.kueue.reviewing.others import OtherQueues
from reprieve.kueue.reviewing.promise import Promise
from reprieve.kueue.reviewing.shields import Shield
from reprieve.kueue.reviewing.stage import Stage
from reprieve.kueue.reviewing.witnesses import GuaranteeWitness
from reprieve.kueue.state import KueueState
from reprieve.placement.matching import selector_text
from reprieve.reading.manifests import identity
from reprieve.reviewing.scheduler import story_of
from reprieve_models import Plan
from reprieve_models.queues import Fungibility
from reprieve_models.reviews import Counterexample

_SOLVE_S = 5.0
"""Bounds the seconds that are spent on showing that no plan keeps the protections in one state."""


class Refutation(NamedTuple):
    """A refutation is a counterexample that has been replayed, with the greedy's plan for its job."""

    counterexample: Counterexample
    plan: Plan

    @property
    def is_plain(self) -> bool:
        """Whether anyone can repeat it by submitting its jobs, and Kueue then finds no way for the last."""
        return self.plan.outcome == "blocked" and not self.counterexample.needs_history


class Replayer:
    """A replayer tests witnesses against one tree's settings."""

    def __init__(self, snapshot: Snapshot, others: OtherQueues) -> None:
        self._snapshot, self._others, self._tree = snapshot, others, others.tree
        self._local_queues = cache(lambda index: manifests.local_queue(self._tree.members[index]))
        self._running = cache(self._manifest_of)

    def replay(
        self, promise: Promise, witness: GuaranteeWitness, deadline: float = math.inf
    ) -> Refutation | None:
        """Return the counterexample, if the state can be reached and the job does not start.

        With shielded jobs, Kueue alone must start it, and `solve` must prove that no plan keeps the
        protections.
        """
        runs = list(self._runs(promise, witness))
        job = manifests.job(promise, witness, self._stage.now)
        queues = dict.fromkeys([promise.member.index, *(each.queue for each in runs)])
        local_queues = {
            identity(each): each for index in reversed(queues) for each in self._local_queues(index)
        }
        running = (self._protected(promise, each) if witness.pieces else self._running(each) for each in runs)
        if promise.rules and (escape := promise.rules.escape):
            job = manifests.having(job, escape[0])
            running = (
                each if run.is_junior else manifests.having(each, escape[1])
                for run, each in zip(runs, list(running), strict=True)
            )
        queued, jobs = list(reversed(local_queues.values())), list(running)
        objects = [*queued, *jobs, job]
        cluster, name = self._stage.showing(objects), identity(job)[1]
        plan = solve(cluster, name, policy="greedy")
        is_stuck = not starts(plan)
        if witness.pieces:
            plan = solve(cluster, name, time_limit=min(_SOLVE_S, max(deadline - time.monotonic(), 0.01)))
            is_stuck = not is_stuck and plan.outcome == "blocked"
        if not (is_stuck and self._is_fair_test(state_as(cluster, KueueState), promise, name)):
            return None
        story, needs_history = self._story(promise, witness, runs), not self._is_submitted(queued, runs, jobs)
        if needs_history:
            story += " Kueue admitted some of those jobs earlier, and would not put them there now."
        everything = [*self._stage.settings, *objects]
        return Refutation(
            Counterexample(objects=everything, workload=name, story=story, needs_history=needs_history), plan
        )

    def _is_submitted(self, queued: list[Json], runs: list[RunningJob], jobs: list[Json]) -> bool:
        """Whether Kueue admits each running job to its flavor, if they are submitted one after another.

        The usage is within every limit, so the greedy is asked only where a job may prefer another flavor.
        """
        tree = self._tree
        ledger = Ledger(tree, {pair: [0] * len(tree.members) for pair in tree.declared[0]})
        for position, (run, job) in enumerate(zip(runs, jobs, strict=True)):
            member = tree.members[run.queue]
            is_in_doubt = member.inactive or _may_stray(member, run, ledger)
            ledger.shift(run.queue, {(run.flavor, name): amount for name, amount in run.amounts}, +1)
            if is_in_doubt:
                cluster = self._stage.showing([*queued, *jobs[:position], job | {"status": {}}])
                plan = solve(cluster, identity(job)[1], policy="greedy")
                if plan.outcome != "fits" or run.flavor not in plan.flavors["main"].values():
                    return False
        return True

    @cached_property
    def _stage(self) -> Stage:
        return Stage(self._snapshot, list(manifests.settings(self._snapshot, self._tree)))

    def _manifest_of(self, run: RunningJob) -> Json:
        started = self._stage.now - timedelta(hours=1)
        return manifests.running(self._snapshot, self._tree.members[run.queue], run, started)

    def _protected(self, promise: Promise, run: RunningJob) -> Json:
        if (shield := promise.shields.first_over(run.queue)) is None:
            return self._running(run)
        young = manifests.running(self._snapshot, self._tree.members[run.queue], run, self._stage.now)
        return manifests.shielded(young, shield)

    def _runs(self, promise: Promise, witness: GuaranteeWitness) -> Iterator[RunningJob]:
        """One job for each queue, flavor and priority, and another for any pods that those leave over."""
        amounts: dict[tuple[int, str, bool], dict[str, int]] = {}
        others = witness.others or self._others
        for pair, passed in witness.passed_up.items():
            for index, used in others.usage(promise.member.index, pair, passed, witness.evenly).items():
                amounts.setdefault((index, pair[0], pair in witness.junior), {})[pair[1]] = used
        for (index, flavor, is_junior), held in sorted(
            amounts.items(), key=lambda item: self._turn(*item[0])
        ):
            pods = held.pop("pods", 1)
            whole, shield = (
                RunningJob(index, flavor, tuple(held.items()), 1, is_junior),
                promise.shields.first_over(index),
            )
            yield from (
                _split(whole, witness.pieces) if shield and shield.budget and witness.pieces > 1 else [whole]
            )
            if pods > 1:
                yield RunningJob(index, flavor, (), pods - 1, is_junior)

    def _turn(self, queue: int, flavor: str, is_junior: bool) -> tuple[int, int, bool]:
        """Earlier flavors fill first, which leaves a job that cannot select its own no other choice."""
        return [each for each, _ in self._tree.members[queue].quotas].index(flavor), queue, is_junior

    def _is_fair_test(self, state: KueueState, promise: Promise, name: str) -> bool:
        """Whether the usage is within every limit, and the Configuration has not turned the job into a larger
        one.
        """
        request = state.request(name)
        tree, table = request.table.tree, request.table
        for pair in {pair for in_queue in table.by_queue for pair in in_queue.usage}:
            limits = zip(table.used(pair), tree.quota(pair).ceiling, strict=True)
            if any(ceiling is not None and used > ceiling for used, ceiling in limits):
                return False
        [need] = request.needs
        charged = {name: amount for slot in need.slots for name, amount in slot.per_pod.items()}
        return not need.uncovered and all(
            amount * need.count <= promise.job[name] if promise.offer.nominal.get(name) else amount <= 1
            for name, amount in charged.items()
        )

    def _story(self, promise: Promise, witness: GuaranteeWitness, runs: list[RunningJob]) -> str:
        has_flavors = len(flavor_names(promise.queue)) > 1
        held: dict[tuple[int, str], dict[str, int]] = {}
        for run in runs:
            own = held.setdefault((run.queue, run.flavor), {})
            for name, amount in run.amounts or [("pods", run.pods)]:
                own[name] = own.get(name, 0) + amount
        running = [
            f"{self._tree.members[index].name} runs {quantities(own)}{f' in {flavor}' if has_flavors else ''}"
            for (index, flavor), own in held.items()
        ]
        for position, place in enumerate(held if witness.pieces else ()):
            if shield := promise.shields.first_over(place[0]):
                running[position] += _as_shielded(shield, sum(each[:2] == place for each in runs))
        asked = dict(each for each in manifests.asked(witness).items() if each != ("pods", 1))
        asker = f"a job of {promise.member.name} that asks for {quantities(asked) or 'a pod'}"
        if not witness.asks_for_topology:
            asker += ", has no topology annotation"
        if witness.avoided:
            asker += f" and cannot run in {listed(witness.avoided, last='or')}"
        if promise.rules and (escape := promise.rules.escape):
            return story_of(running, "such jobs run", f"{asker} ({escape[0]})", f" ({escape[1]})")
        return story_of(running, "such jobs run", asker)


def _may_stray(member: Member, run: RunningJob, ledger: Ledger) -> bool:
    """By default Kueue takes the first flavor that has room."""
    rivals, order = manifests.rivals_of(member, run.flavor), [each for each, _ in member.quotas]
    if member.queue and member.queue.fungibility != Fungibility():
        return bool(rivals)
    earlier = (each for each in rivals if order.index(each) < order.index(run.flavor))
    return any(
        all(n <= ledger.available(run.queue, (each, name)) for name, n in run.amounts) for each in earlier
    )


def _split(run: RunningJob, most: int) -> Iterator[RunningJob]:
    """Share each resource of a job out among up to this many jobs of its own, as evenly as units allow."""
    shares = [(name, (amount + piece) // most) for name, amount in run.amounts for piece in range(most)]
    for piece, share in enumerate((each for each in shares if each[1]), 1):
        yield run._replace(amounts=(share,), piece=piece)


def _as_shielded(shield: Shield, jobs: int) -> str:
    """Say what makes a shield cover the jobs of a story."""
    rule = shield.rule
    if rule.min_runtime:
        return " in a job that has just started"
    if rule.max_evictions:
        return f" in a job that has been preempted {count(rule.max_evictions, 'time')}"
    if rule.do_not_evict and (wanted := rule.do_not_evict.requirements):
        return f" in a job that matches {selector_text(wanted)}"
    return f" in {count(jobs, 'job')}"
