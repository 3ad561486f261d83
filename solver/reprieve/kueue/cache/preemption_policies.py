"""This module works out which PreemptionPolicies cover each ClusterQueue, and what they say together.

The protections of all that cover a queue apply. For each other setting, the narrowest that has it wins.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from pydantic import BaseModel

from reprieve.common.lazy import cached_property
from reprieve.common.spelling import did_you_mean, near_names
from reprieve.kueue.cache.forest import Forest
from reprieve.measures.objectives import parse_objective
from reprieve.patience import Patience
from reprieve.placement.matching import meets
from reprieve.store import Store
from reprieve_models import InputError, Notice
from reprieve_models.preemption_policies import (
    KIND,
    CheckpointDefaults,
    PolicySpec,
    PreemptionPolicy,
    Rescue,
    RescueLimits,
    TenantAnnotations,
)

_S = TypeVar("_S", bound=BaseModel)


class CoveringPolicy(NamedTuple):
    """A PreemptionPolicy with the ClusterQueues that it covers. A setting that cannot be used is left out."""

    name: str
    spec: PolicySpec
    queues: frozenset[str]
    problems: tuple[str, ...]

    @property
    def is_for_all(self) -> bool:
        """Whether it names no queues. It is then as wide as the flags, which come before it."""
        return all(getattr(self.spec, each) is None for each in self.spec.alternatives)


class PreemptionPolicies:
    """The PreemptionPolicies of a cluster, the narrowest first."""

    def __init__(self, store: Store, forest: Forest) -> None:
        found = (_covering(each, forest) for each in store.models(KIND, PreemptionPolicy).values())
        self.all = sorted(found, key=_width)
        self._of_queue: dict[str, list[CoveringPolicy]] = {}
        for policy in self.all:
            for name in policy.queues:
                self._of_queue.setdefault(name, []).append(policy)

    def __bool__(self) -> bool:
        return bool(self.all)

    def objective(self, queue: str, has_flag: bool) -> CoveringPolicy | None:
        """Return the policy whose objective holds for a queue's preemptors, if there is one."""
        return next((each for each in self._over_flags(queue, has_flag) if each.spec.objective), None)

    def rescue(self, queue: str, flag: Rescue | None) -> Rescue:
        """Return what is done for a job of this queue that Kueue finds no way to start."""
        given = (each.spec.rescue for each in self._over_flags(queue, flag is not None))
        return next(filter(None, given), flag or "Never")

    def rescue_limits(self, queue: str) -> RescueLimits:
        return self._rescue_limits.get(queue) or RescueLimits()

    @cached_property
    def _rescue_limits(self) -> Mapping[str, RescueLimits]:
        return dict(self._merged(lambda spec: spec.rescue_limits))

    def _over_flags(self, queue: str, has_flag: bool) -> Iterator[CoveringPolicy]:
        return (each for each in self._of_queue.get(queue, ()) if not (has_flag and each.is_for_all))

    def patience(self, queue: str, flags: Patience | None) -> Patience | None:
        """Return the patience of a queue's preemptors. Each of its settings is looked up by itself."""
        found = flags
        for each in reversed(self._of_queue.get(queue, ())):
            if each.spec.patience:
                changed = (found or Patience()).under(each.spec.patience)
                found = changed.beneath(flags) if flags and each.is_for_all else changed
        return found

    @cached_property
    def checkpoints(self) -> Mapping[str, CheckpointDefaults]:
        """The defaults of each queue that has any."""
        return dict(self._merged(lambda spec: spec.checkpoints))

    @cached_property
    def tenant_annotations(self) -> Mapping[str, TenantAnnotations]:
        """The bounds of each queue that has any."""
        return dict(self._merged(lambda spec: spec.tenant_annotations))

    @property
    def on_annotations(self) -> object:
        """All that they say of what an eviction costs. When this changes, each holding is worked out anew."""
        return self.checkpoints, self.tenant_annotations

    def notices(self) -> Iterator[Notice]:
        for each in sorted(self.all, key=lambda each: each.name):
            for problem in each.problems:
                yield Notice(code="policy-problem", message=f"{KIND} {each.name}: {problem}")

    def _merged(self, section: Callable[[PolicySpec], _S | None]) -> Iterator[tuple[str, _S]]:
        for queue, policies in self._of_queue.items():
            if given := [found for each in policies if (found := section(each.spec)) is not None]:
                fields = {name: value for each in given[::-1] for name, value in each if value is not None}
                yield queue, given[0].model_copy(update=fields)


def is_under(forest: Forest, queue: str, cohorts: Collection[str]) -> bool:
    """Whether a ClusterQueue is at any depth under one of these cohorts."""
    tree = forest.tree_of[queue]
    return any(tree.members[above].name in cohorts for above in tree.members[tree.queues[queue]].path[1:])


def cohort_names(forest: Forest) -> set[str]:
    return {each.name for tree in forest.trees for each in tree.members if not each.queue}


def unknown_names(kind: str, names: Iterable[str], known: Iterable[str]) -> Iterator[str]:
    """Say which of these names match nothing."""
    existing = dict.fromkeys(known)
    for name in sorted(set(names) - existing.keys()):
        yield f"there is no {kind} {name!r}{did_you_mean(near_names(name, existing, likeness=0.4))}"


def _covering(policy: PreemptionPolicy, forest: Forest) -> CoveringPolicy:
    spec, queues, problems = policy.spec, frozenset(forest.queues), list[str]()
    if spec.cluster_queues:
        queues &= set(spec.cluster_queues)
        problems += unknown_names("ClusterQueue", spec.cluster_queues, forest.queues)
    elif spec.cohorts:
        queues = frozenset(each for each in queues if is_under(forest, each, spec.cohorts))
        problems += unknown_names("cohort", spec.cohorts, cohort_names(forest))
    elif spec.cluster_queue_selector:
        wanted = spec.cluster_queue_selector.requirements
        queues = frozenset(e for e in queues if all(meets(forest.queues[e].labels, one) for one in wanted))
        if not queues:
            problems.append("its clusterQueueSelector selects no ClusterQueue")
    if spec.rescue_limits:
        problems += unknown_names("ClusterQueue", spec.rescue_limits.move_from or (), forest.queues)
    for name, fault in _unusable(spec):
        problems.append(f"its {name} is left out: {fault}")
        spec = spec.model_copy(update={name: None})
    return CoveringPolicy(policy.name, spec, queues, tuple(problems))


def _unusable(spec: PolicySpec) -> Iterator[tuple[str, str]]:
    """Yield what the API server cannot check. One such fault must not cost a policy its protections."""
    try:
        parse_objective(spec.objective or "fewest")
    except InputError as error:
        yield "objective", str(error).removeprefix("objective: ")
    try:
        _ = spec.patience and Patience().under(spec.patience)
    except InputError as error:
        yield "patience", str(error)


def _width(policy: CoveringPolicy) -> tuple[bool, int, int, str]:
    """Fewer queues are narrower. Among equals, names come before cohorts, and those before a selector."""
    ways = [getattr(policy.spec, each) is not None for each in policy.spec.alternatives]
    return policy.is_for_all, len(policy.queues), [*ways, True].index(True), policy.name
