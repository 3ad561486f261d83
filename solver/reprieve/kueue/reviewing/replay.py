"""This module turns a witness into a cluster that `solve` and `explain` read, and replays it through the
greedy.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

from reprieve.api import solve
from reprieve.cluster import Cluster, from_objects, state_as
from reprieve.common.lazy import cached_property
from reprieve.contract.reporting import starts
from reprieve.diagnosis.editing import Json
from reprieve.diagnosis.phrases import listed, quantities
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.reviewing import manifests
from reprieve.kueue.reviewing.manifests import RunningJob
from reprieve.kueue.reviewing.others import OtherQueues
from reprieve.kueue.reviewing.promise import Promise
from reprieve.kueue.reviewing.witnesses import GuaranteeWitness
from reprieve.kueue.state import KueueState
from reprieve.reading.manifests import identity
from reprieve.reviewing.scheduler import story_of
from reprieve_models import Plan
from reprieve_models.reviews import Counterexample

_NOW = datetime(2026, 1, 1, 12, tzinfo=UTC)


class Refutation(NamedTuple):
    """A refutation is a counterexample that has been replayed, with the greedy's plan for its job."""

    counterexample: Counterexample
    plan: Plan


class Replayer:
    """A replayer tests witnesses against one tree's settings.

    It keeps one cluster, and each replay swaps only the Workloads that differ from those of the last.
    """

    def __init__(self, snapshot: Snapshot, others: OtherQueues) -> None:
        self._snapshot, self._others, self._tree = snapshot, others, others.tree
        self._cluster: Cluster | None = None
        self._shown: Mapping[int, Json] = {}
        """The Workloads and their LocalQueues in `_cluster`, by the identity of their manifests."""
        self._local_queues = cache(lambda index: manifests.local_queue(self._tree.members[index]))
        self._running = cache(self._manifest_of)

    def replay(self, promise: Promise, witness: GuaranteeWitness) -> Refutation | None:
        """Return the counterexample, if the state can be reached and the greedy does not start the job."""
        runs = list(self._runs(promise, witness))
        job = manifests.job(promise, witness, _NOW)
        queues = dict.fromkeys([promise.member.index, *(each.queue for each in runs)])
        local_queues = {
            identity(each): each for index in reversed(queues) for each in self._local_queues(index)
        }
        objects = [*reversed(local_queues.values()), *map(self._running, runs), job]
        cluster, name = self._with(objects), identity(job)[1]
        plan = solve(cluster, name, policy="greedy")
        if starts(plan) or not self._is_fair_test(state_as(cluster, KueueState), promise, name):
            return None
        story = self._story(promise, witness, runs)
        return Refutation(
            Counterexample(objects=[*self._settings, *objects], workload=name, story=story), plan
        )

    @cached_property
    def _settings(self) -> list[Json]:
        return list(manifests.settings(self._snapshot, self._tree))

    def _with(self, objects: list[Json]) -> Cluster:
        cluster = self._cluster or from_objects(self._settings, _NOW)
        shown = {id(each): each for each in objects}
        self._cluster = cluster.update(
            upsert=[each for key, each in shown.items() if key not in self._shown],
            remove=[each for key, each in self._shown.items() if key not in shown],
        )
        self._shown = shown
        return self._cluster

    def _manifest_of(self, run: RunningJob) -> Json:
        started = _NOW - timedelta(hours=1 if run.pods == 1 else 2)
        return manifests.running(self._snapshot, self._tree.members[run.queue], run, started)

    def _runs(self, promise: Promise, witness: GuaranteeWitness) -> Iterator[RunningJob]:
        """One job for each queue, flavor and priority, and another for any pods that those leave over."""
        amounts: dict[tuple[int, str, bool], dict[str, int]] = {}
        for pair, passed in witness.passed_up.items():
            for index, used in self._others.usage(promise.member.index, pair, passed, witness.evenly).items():
                amounts.setdefault((index, pair[0], pair in witness.junior), {})[pair[1]] = used
        for (index, flavor, is_junior), held in sorted(amounts.items(), key=lambda item: item[0]):
            pods = held.pop("pods", 1)
            yield RunningJob(index, flavor, tuple(held.items()), 1, is_junior)
            if pods > 1:
                yield RunningJob(index, flavor, (), pods - 1, is_junior)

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
            amount * need.count <= promise.job[name] if promise.nominal.get(name) else amount <= 1
            for name, amount in charged.items()
        )

    def _story(self, promise: Promise, witness: GuaranteeWitness, runs: list[RunningJob]) -> str:
        has_flavors = len(promise.offers) > 1
        held: dict[tuple[int, str], dict[str, int]] = {}
        for run in runs:
            own = held.setdefault((run.queue, run.flavor), {})
            own |= dict(run.amounts) or {"pods": own.get("pods", 0) + run.pods}
        running = [
            f"{self._tree.members[index].name} runs {quantities(own)}{f' in {flavor}' if has_flavors else ''}"
            for (index, flavor), own in held.items()
        ]
        asked = dict(each for each in manifests.asked(witness).items() if each != ("pods", 1))
        asker = f"a job of {promise.member.name} that asks for {quantities(asked) or 'a pod'}"
        if witness.avoided:
            asker += f" and cannot run in {listed(witness.avoided, last='or')}"
        return story_of(running, "such jobs run", asker)
