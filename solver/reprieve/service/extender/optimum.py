"""This module finds the fewest victims on any node, reaching no higher priority than the scheduler does.

Each node is one problem for the shared search.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from reprieve.common.arrays import Bools, Ints
from reprieve.measures.candidates import Candidates
from reprieve.measures.objectives import NOTHING, PRESETS, costs_of, weight_per_amount
from reprieve.search.cpsat import Linear, Model
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.incumbent import Incumbent
from reprieve.search.problem import Choice, Cutoff, NoPlan, Reader
from reprieve.search.stages import minimise
from reprieve.service.extender.state import CallState, NodeInfo, NodeVictims, PodInfo, newly_evicted
from reprieve_models.quantities import to_amounts


def fewest(case: CallState, deadline: float, passes_off: frozenset[str] = frozenset()) -> NodeVictims | None:
    """Return the best eviction that takes fewer than the scheduler's, or None if there is none.

    Raises `OutOfTimeError` unless the number of victims is proven least.
    """
    baselines = [newly_evicted(each) for each in case.baselines]
    limits = {
        "victims": min(map(len, baselines)) - 1,
        "priority": min(max((pod.priority for pod in each), default=NOTHING) for each in baselines),
    }
    pods = [pod for info in case.infos.values() for pod in _takeable(case, info)]
    costs = costs_of(_candidates(case, pods))
    best = Incumbent(costs, PRESETS["fewest"].measures, limits, Cutoff(deadline), passes_off)
    proofs = minimise(_problems(case, pods), best, required=1)
    if proofs.impossible:
        return None
    if best.choice is None or proofs.bounds["victims"] < best.values["victims"]:
        raise OutOfTimeError
    victims = sorted((pods[row] for row in best.rows), key=lambda pod: (-pod.priority, pod.key))
    return NodeVictims(victims[0].node, tuple(victims))


def _takeable(case: CallState, info: NodeInfo) -> list[PodInfo]:
    return sorted(
        (
            pod
            for pod in info.pods.values()
            if pod.priority < case.preemptor.priority and not pod.is_mirror
            if pod.leaves is None or pod.leaves > case.now
        ),
        key=lambda pod: pod.key,
    )


def _candidates(case: CallState, pods: Sequence[PodInfo]) -> Candidates:
    running, unsaved = [], []
    for pod in pods:
        started = min(pod.started or case.now, case.now)
        running.append((case.now - started).total_seconds())
        saved = min(max(started, pod.checkpoint or started), case.now)
        unsaved.append((case.now - saved).total_seconds())
    sizes = [sum(weight_per_amount(name, {}) * each for name, each in pod.request.items()) for pod in pods]
    return Candidates(
        priority=np.array([pod.priority for pod in pods], dtype=np.int64),
        own=np.zeros(len(pods), dtype=bool),
        draining=np.array([pod.leaves is not None for pod in pods], dtype=bool),
        size=np.array(sizes, dtype=float),
        running_s=np.array(running, dtype=float),
        unsaved_s=np.array(unsaved, dtype=float),
    )


def _problems(case: CallState, pods: Sequence[PodInfo]) -> Iterator["_NodeProblem"]:
    on_node: dict[str, dict[int, PodInfo]] = {}
    for row, pod in enumerate(pods):
        on_node.setdefault(pod.node, {})[row] = pod
    spent = [Counter(each.key for pod in one for each in case.budgets_of(pod)) for one in case.baselines]
    caps = {
        each.key: max(each.allowed, min(counts[each.key] for counts in spent))
        for budgets in case.budgets.values()
        for each in budgets
    }
    for name, here in sorted(on_node.items()):
        if shortage := _shortage(case, case.infos[name]):
            draws = {row: {each.key for each in case.budgets_of(pod)} for row, pod in here.items()}
            yield _NodeProblem(here, shortage, draws, caps)


def _shortage(case: CallState, info: NodeInfo) -> dict[str, int]:
    preemptor, allocatable = case.preemptor, to_amounts(info.node.allocatable)
    ahead = [each for each in info.nominated if each.priority >= preemptor.priority]
    holders = [each for each in [*info.pods.values(), *ahead] if each.uid != preemptor.uid]
    lacking = {
        name: amount + sum(each.request.get(name, 0) for each in holders) - allocatable.get(name, 0)
        for name, amount in case.request.items()
        if amount
    }
    return {name: amount for name, amount in lacking.items() if amount > 0}


class _NodeProblem:
    def __init__(
        self,
        pods: Mapping[int, PodInfo],
        shortage: Mapping[str, int],
        draws: Mapping[int, set[str]],
        caps: Mapping[str, int],
    ) -> None:
        """`draws` names each pod's budgets, and `caps` says how many victims a budget may give."""
        self._needs, self._draws, self._caps = list(shortage.values()), draws, caps
        self._gives = {
            row: [min(pod.request.get(name, 0), amount) for name, amount in shortage.items()]
            for row, pod in pods.items()
        }
        rows = [row for row, amounts in self._gives.items() if any(amounts)]
        self.rows: Ints = np.array(rows, dtype=np.int64)
        self.cover = np.array(
            [[self._gives[row][line] / need for row in rows] for line, need in enumerate(self._needs)]
        )

    def judge(self, victims: Sequence[int]) -> Choice | NoPlan:
        drawn = Counter(key for row in victims for key in self._draws[row])
        if any(number > self._caps[key] for key, number in drawn.items()):
            return NoPlan.DEAD
        for line, need in enumerate(self._needs):
            if sum(self._gives[row][line] for row in victims) < need:
                return NoPlan.SHORT
        return Choice("preempt")

    def stands_in_for(self, row: int, others: Ints, most: int) -> Bools:
        marks = [
            self._draws[row] <= self._draws[other]
            and all(mine >= its for mine, its in zip(self._gives[row], self._gives[other], strict=True))
            for other in others.tolist()
        ]
        return np.array(marks, dtype=bool)

    def encode(self, model: Model, take: Mapping[int, int], most: int) -> Reader:
        for line, need in enumerate(self._needs):
            model.at_least(Linear({taken: self._gives[row][line] for row, taken in take.items()}), need)
        for key in sorted({key for row in take for key in self._draws[row]}):
            covered = {taken: 1 for row, taken in take.items() if key in self._draws[row]}
            model.at_most(Linear(covered), self._caps[key])
        return lambda solution, victims: Choice("preempt")
