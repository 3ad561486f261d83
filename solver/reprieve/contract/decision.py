"""A scheduler gives the engine a `State` for the cluster, and a `Decision` for each pending workload."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

from reprieve.contract.options import Options
from reprieve.contract.protections import Protection
from reprieve.measures.candidates import Candidates
from reprieve.search.bounds import Budget
from reprieve.search.problem import Choice, Cutoff, Problem
from reprieve.search.work import Work
from reprieve.store import Changes, Store
from reprieve_models import FairShare, Notice, Plan, Proposal, Violation
from reprieve_models.patience import Advice
from reprieve_models.plans import RunningPod
from reprieve_models.preemption_policies import Rescue


class Identity(NamedTuple):
    """The fields by which a plan names and describes one victim."""

    name: str
    uid: str
    queue: str
    reason: str
    pod: RunningPod | None = None
    gpus: float | None = None


class Details(NamedTuple):
    """The parts of a plan that only its scheduler can fill in. Victims are in eviction order."""

    victims: Sequence[Identity]
    contested: Sequence[tuple[str, str]] = ()
    fair_shares: Sequence[FairShare] = ()
    measures: Mapping[str, float] = {}
    """Values of measures that are no cost for each victim."""
    fields: Mapping[str, Any] = {}
    """Further fields of the plan."""


class Decision(Protocol):
    """One pending workload in one state of a cluster."""

    scheduler: str
    workload: str
    now: datetime
    guarded: tuple[str, ...]
    """The measures that the guard holds to the baseline's."""

    def notices(self) -> list[Notice]:
        """Return what was assumed or not modelled."""

    def remarks(self, choice: Choice) -> list[Notice]:
        """Return the warnings that hold for this choice and not for every one."""

    def candidates(self, weights: Mapping[str, float]) -> Candidates:
        """Return everything that is running, as the columns that measures read."""

    def rows(self, names: Iterable[str]) -> list[int]:
        """Return the positions of these victims among the candidates."""

    def greedy(self) -> Choice:
        """Return the scheduler's own answer."""

    def violations(self, choice: Choice) -> list[Violation]:
        """Ask the checker."""

    def obstacles(self, choice: Choice) -> list[Violation]:
        """Return the violations that make a choice impossible to carry out, not just unfair."""

    def broken_options(self, choice: Choice, options: Options) -> list[Violation]:
        """Say where a legal choice departs from options that only this scheduler has."""

    def problems(self, options: Options, cutoff: Cutoff) -> Iterator[Iterable[Problem]]:
        """Yield tiers of problems, best tier first. Each legal plan solves some problem."""

    def completed(self, proposal: Proposal, cutoff: Cutoff) -> Choice:
        """Fill in what a bare proposal leaves out."""

    def details(self, choice: Choice) -> Details: ...

    def would_admit(self, choice: Choice) -> bool:
        """Whether the stock scheduler admits the workload once these victims are gone."""


class Goal(NamedTuple):
    """The best value found for a measure that more victims improve, so that no cost can express it."""

    name: str
    bound: float
    proven: bool
    choice: Choice
    decision: Decision
    """The same decision, in which a choice with a worse value breaks the options."""


class Extended(ABC):
    """The further methods of a `Decision` whose rules depend on the options, the clock or a goal."""

    @abstractmethod
    def under(self, options: Options) -> Decision:
        """Return the decision with the rules that these options switch on or off."""

    @abstractmethod
    def delayed_until(self) -> datetime | None:
        """Return the moment from which it may evict, if only time stands in the way."""

    @abstractmethod
    def goal(self, budget: Budget, cutoff: Cutoff, work: Work) -> Goal | None:
        """Pursue, within the budget, a goal that ranks above every measure of the objective."""


@dataclass(eq=False, repr=False)
class Refused:
    """The decision for a workload that its scheduler does not even try."""

    scheduler: str
    workload: str
    now: datetime
    violation: Violation
    warnings: Sequence[Notice]
    guarded: tuple[str, ...] = ()

    def notices(self) -> list[Notice]:
        return list(self.warnings)

    def remarks(self, choice: Choice) -> list[Notice]:
        return []

    def candidates(self, weights: Mapping[str, float]) -> Candidates:
        return Candidates.none()

    def rows(self, names: Iterable[str]) -> list[int]:
        return []

    def greedy(self) -> Choice:
        return Choice("blocked")

    def violations(self, choice: Choice) -> list[Violation]:
        return [self.violation]

    obstacles = violations

    def broken_options(self, choice: Choice, options: Options) -> list[Violation]:
        return []

    def problems(self, options: Options, cutoff: Cutoff) -> Iterator[Iterable[Problem]]:
        return iter(())

    def completed(self, proposal: Proposal, cutoff: Cutoff) -> Choice:
        return Choice("preempt" if proposal.victims else "fits", tuple(proposal.victims))

    def details(self, choice: Choice) -> Details:
        return Details([])

    def would_admit(self, choice: Choice) -> bool:
        return False


class State(Protocol):
    """A scheduler's index of a cluster. It never changes, but may fill caches."""

    scheduler: ClassVar[str]
    """Its name in `schedulers.py`."""
    needs: ClassVar[str]
    """What its input is called in messages."""

    @staticmethod
    def claims(store: Store) -> bool:
        """Whether the store holds a cluster of this scheduler."""

    @staticmethod
    def stray(store: Store, others_claim: bool) -> str | None:
        """Say what the store holds that makes sense only in a cluster of this scheduler."""

    @staticmethod
    def reads(kind: str) -> bool: ...

    @staticmethod
    def implied(before: Store, changes: Changes) -> Changes:
        """Add the objects that the scheduler would make of those given."""

    @classmethod
    def of(cls, store: Store) -> Self: ...

    @property
    def store(self) -> Store: ...

    def pending(self) -> list[str]: ...

    def rank(self, name: str) -> tuple[int, float, str]:
        """Order pending workloads by falling priority, then the oldest first. The last item is the key."""

    def notices(self) -> list[Notice]:
        """Return what was assumed about the cluster as a whole."""

    def decide(self, name: str, now: datetime) -> Decision:
        """Raise `InputError` unless the name is that of a pending workload."""

    def changed(self, store: Store, changes: Changes) -> Self:
        """Return the state of `store`, which differs from this state's by `changes`."""

    def carried_out(self, plan: Plan, now: datetime) -> list[dict[str, Any]]:
        """Return the manifests that change when a plan's victims go and its workload starts."""


class Governed(ABC):
    """What a `State` also is if its cluster can have PreemptionPolicies."""

    @property
    @abstractmethod
    def protections(self) -> Sequence[Protection]:
        """The protections of all its policies. The soft ones give way from the last to the first."""

    @abstractmethod
    def objective_for(self, name: str, has_flag: bool) -> tuple[str, str] | None:
        """Return the objective that a policy sets for a pending workload, and the name of that policy."""

    @abstractmethod
    def rescue_for(self, name: str, flag: Rescue | None) -> tuple[Rescue, float | None]:
        """Return how a pending workload is rescued, and the GPU-hours that this may lose."""

    @abstractmethod
    def decide_moves(self, name: str, now: datetime) -> Decision:
        """Return the decision of whom to move to other nodes, so that a pending workload fits."""

    @abstractmethod
    def advice(self, plan: Plan, weights: Mapping[str, float]) -> Advice | None:
        """Return what the patience of a policy says of a plan, if one applies."""


@runtime_checkable
class QuotaChanges(Protocol):
    """The further methods of a `State` whose scheduler evicts from a queue after its quota was lowered."""

    def over_max(self) -> list[str]: ...

    def quota_change(self, name: str, now: datetime) -> "QuotaChangeDecision": ...


@runtime_checkable
class QuotaChangeDecision(Decision, Protocol):
    """The `Decision` of whom to evict from a queue that is above its max."""

    def greedy_reaches_max(self) -> bool: ...
