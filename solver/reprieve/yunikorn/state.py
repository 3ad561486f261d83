"""This module presents a YuniKorn cluster to the engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, NamedTuple, Self

from reprieve.common.lazy import cached_property
from reprieve.common.spelling import completions, did_you_mean, near_names
from reprieve.contract.decision import State
from reprieve.store import Changes, Store
from reprieve.yunikorn.ask_decision import AskDecision
from reprieve.yunikorn.assembly import partitions_of, reconfigured
from reprieve.yunikorn.draft import Draft, facts_without
from reprieve.yunikorn.greedy import Ties
from reprieve.yunikorn.partition import Ask, Partition
from reprieve.yunikorn.placing import NodePods
from reprieve.yunikorn.queues import Queue
from reprieve.yunikorn.quota_decision import QuotaDecision
from reprieve.yunikorn.reading.documents import CONFIG, DEFAULTS, DUMP, FACTS
from reprieve.yunikorn.request import AskAttempt
from reprieve.yunikorn.shares import OverMaxQueue
from reprieve.yunikorn.table import Table
from reprieve_models import InputError, Notice, Plan
from reprieve_models.errors import located
from reprieve_models.yunikorn import Facts, FactSheet, QueueConfig, StateDump, moment_of, nanoseconds_of
from reprieve_models.yunikorn_config import QueueFile

_BY_NAME = Ties()


class Indexed(NamedTuple):
    """This is a partition with the indexes that are built once for all its decisions."""

    partition: Partition
    table: Table
    node_pods: NodePods


@dataclass(frozen=True)
class YuniKornState:
    """This is the engine's `State` for YuniKorn: the partitions of one dump, under any `queues.yaml`."""

    store: Store
    timestamp: int
    partitions: Sequence[Indexed]
    scheduler: ClassVar[str] = "yunikorn"
    needs: ClassVar[str] = "a YuniKorn state dump"

    @staticmethod
    def claims(store: Store) -> bool:
        return bool(store.entries(DUMP))

    @staticmethod
    def stray(store: Store, others_claim: bool) -> str | None:
        """Name what we were given that needs a dump, if anything.

        YuniKorn's ConfigMap among another scheduler's objects is no fault, as a cluster may run both.
        """
        if store.entries(FACTS):
            return "facts describe"
        return "queues.yaml is laid over" if store.entries(CONFIG) and not others_claim else None

    @staticmethod
    def reads(kind: str) -> bool:
        return kind in (CONFIG, DUMP, FACTS)

    @staticmethod
    def implied(before: Store, changes: Changes) -> Changes:
        return changes

    @classmethod
    def of(cls, store: Store) -> Self:
        dump, sheet = store.get(DUMP, "", StateDump), store.get(FACTS, "", FactSheet)
        if dump is None:
            raise InputError("a YuniKorn cluster cannot do without its state dump")
        with located(file=_files_of(store, DUMP)):
            partitions = list(partitions_of(dump, sheet.facts if sheet else Facts()))
        if store.entries(CONFIG):
            with located(file=_files_of(store, CONFIG)):
                partitions = _laid_over(partitions, queue_file(store))
        return cls(store, dump.timestamp, [Indexed(each, Table(each), NodePods(each)) for each in partitions])

    def changed(self, store: Store, changes: Changes) -> Self:
        return self.of(store)

    def pending(self) -> list[str]:
        return sorted(key for each in self.partitions for key in each.partition.asks)

    def rank(self, name: str) -> tuple[int, float, str]:
        ask = self.ask(name)
        return -ask.priority, ask.created, ask.key

    def over_max(self) -> list[str]:
        """Name the queues that use more than their max, parents first."""
        return [
            name for name, (each, queue) in self._queues.items() if OverMaxQueue(each.partition, queue).excess
        ]

    def notices(self) -> list[Notice]:
        own = (notice for each in self.partitions for notice in each.partition.notices)
        return [*dict.fromkeys(own), *self.store.notices()]

    def decide(self, name: str, now: datetime, ties: Ties = _BY_NAME) -> AskDecision | QuotaDecision:
        """The name is an ask's key or pod, or a queue."""
        if not self.has_ask(name) and name.lower() in self._queues:
            return self.quota_change(name, now, ties)
        return self.ask_decision(name, now, ties)

    def has_ask(self, name: str) -> bool:
        return name in self._asks

    def ask_decision(self, name: str, now: datetime, ties: Ties = _BY_NAME) -> AskDecision:
        ask = self.ask(name)
        partition, table, node_pods = self._asks[name][0]
        request = AskAttempt(partition, ask, self._exactly(now), node_pods.terms(ask))
        return AskDecision(request, node_pods, workload=name, now=now, table=table, ties=ties)

    def ask(self, name: str) -> Ask:
        if name not in self._asks:
            raise InputError(self._not_an_ask(name))
        return self._asks[name][1]

    def quota_change(self, name: str, now: datetime, ties: Ties = _BY_NAME) -> QuotaDecision:
        if name.lower() not in self._queues:
            hint = _suggestion(name.lower(), list(self._queues)) or "; queues are named in full, as root.team"
            raise InputError(f"there is no queue {name!r} in the dump{hint}")
        (partition, table, _), queue = self._queues[name.lower()]
        return QuotaDecision(OverMaxQueue(partition, queue), workload=name, now=now, table=table, ties=ties)

    def carried_out(self, plan: Plan, now: datetime) -> list[dict[str, Any]]:
        decision = self.decide(plan.workload, now)
        draft = Draft(self.store.entries(DUMP)[""].manifest(), decision.table.partition.name)
        for victim in plan.victims:
            draft.release(victim.name)
        if isinstance(decision, AskDecision) and plan.node:
            key = decision.request.ask.key
            for node in decision.table.reserved:
                draft.unreserve(node.name, key)
            draft.start(key, plan.node)
        gone, sheets = {victim.name for victim in plan.victims}, self.store.entries(FACTS).values()
        return [draft.manifest, *(facts_without(sheet.manifest(), gone) for sheet in sheets)]

    def _exactly(self, now: datetime) -> int:
        """A time that is the dump's own, cut to seconds or microseconds, means the dump's."""
        taken = moment_of(self.timestamp)
        return self.timestamp if now in (taken, taken.replace(microsecond=0)) else nanoseconds_of(now)

    @cached_property
    def _asks(self) -> Mapping[str, tuple[Indexed, Ask]]:
        found = [(each, ask) for each in self.partitions for ask in each.partition.asks.values()]
        return {pair[1].name: pair for pair in found} | {pair[1].key: pair for pair in found}

    @cached_property
    def _queues(self) -> Mapping[str, tuple[Indexed, Queue]]:
        """Beside the default partition, another's queues are written `[partition]root.team`."""
        queues: dict[str, tuple[Indexed, Queue]] = {}
        for each in self.partitions:
            is_default = len(self.partitions) == 1 or each.partition.name == "default"
            prefix = "" if is_default else f"[{each.partition.name}]"
            queues |= {prefix + path.lower(): (each, queue) for path, queue in each.partition.queues.items()}
        return queues

    def _not_an_ask(self, name: str) -> str:
        if any(name in (pod.key, pod.name) for each in self.partitions for pod in each.partition.pods):
            return f"{name} is not pending: it is already allocated"
        hint = (
            _suggestion(name, list(self._asks)) or "; an ask is named by its key, or its pod's namespace/name"
        )
        return f"there is no ask {name!r} in the dump{hint}"


def _suggestion(name: str, names: Sequence[str]) -> str:
    return did_you_mean(completions(name, names) or near_names(name, names, 3))


def _files_of(store: Store, kind: str) -> str:
    return ", ".join(sorted({entry.origin for entry in store.entries(kind).values()}))


def queue_file(store: Store) -> QueueFile:
    """`yunikorn-configs` is laid over `yunikorn-defaults` key by key. A bare file has no group."""
    layers = [layer for key in ("", DEFAULTS) if (layer := store.get(CONFIG, key, QueueConfig))]
    group = next((layer.policy_group for layer in layers if layer.policy_group), "queues")
    for layer in layers:
        if found := layer.files.get("") or layer.files.get(group):
            return found
    raise InputError(f"there is no {group}.yaml", object="ConfigMap", field="data")


def _laid_over(partitions: Sequence[Partition], file: QueueFile) -> list[Partition]:
    sections = {each.name.lower() or "default": each for each in file.partitions}
    for partition in partitions:
        if partition.name not in sections:
            raise InputError(f"the dump's partition {partition.name} is not among them", field="partitions")
    return [reconfigured(each, sections[each.name]) for each in partitions]


STATE: type[State] = YuniKornState
