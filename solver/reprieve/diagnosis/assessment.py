"""The assessment of one workload, from which either scheduler builds its explanation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from reprieve.api import solve
from reprieve.cluster import Cluster
from reprieve.common.wording import count
from reprieve.diagnosis.phrases import capped, evictions, whereabouts
from reprieve.search.problem import Cutoff
from reprieve_models import Notice, Plan
from reprieve_models.explanations import Explanation, Fix, Reason, Status, Waiting

HELD = "is held back by something other than quota."


@dataclass(frozen=True)
class Assessment:
    """A workload's status and the reasons for it: an explanation while it is being put together."""

    status: Status
    name: str
    verdict: str
    """The rest of the summary, which begins with the name."""
    reasons: Sequence[Reason] = ()
    blocking_rules: Sequence[str] = ()
    minimal: bool = True
    """Whether it is proven that none of the blocking rules is needless."""
    cause: str = ""
    """A few words for a list of workloads. Without them, the list shows the verdict."""

    @property
    def summary(self) -> str:
        return f"{self.name} {self.verdict}"

    @property
    def starts(self) -> bool:
        return self.status in ("fits", "preempts")

    def adding(self, *reasons: Reason) -> "Assessment":
        return replace(self, reasons=[*self.reasons, *reasons])

    def held(self, holds: Sequence[Reason], verdict: str = HELD) -> "Assessment":
        """Put causes that come before quota in front, and keep this as what follows them."""
        then = Reason(code="after-that", message=f"Once that is over: {self.summary}")
        reasons = [*holds, then, *self.reasons]
        return replace(self, status="held", verdict=verdict, reasons=reasons, cause=holds[0].message)

    def waiting(
        self, name: str, queue: str = "", place: int | None = None, start: datetime | None = None
    ) -> Waiting:
        cause = (self.cause or self.verdict).strip(" .")
        return Waiting(workload=name, queue=queue, place=place, status=self.status, cause=cause, start=start)

    def explanation(
        self, warnings: Sequence[Notice], fixes: Sequence[Fix] = (), all_tried: bool = True, **fields: Any
    ) -> Explanation:
        late = [] if self.minimal else ["Time ran out, so some of the blocking rules may be needless."]
        if not all_tried:
            late.append("Time ran out before every kind of fix was tried.")
        return Explanation(
            status=self.status,
            summary=self.summary,
            reasons=list(self.reasons),
            blocking_rules=list(self.blocking_rules),
            fixes=list(fixes),
            warnings=[*warnings, *(Notice(code="time-limit", message=each) for each in late)],
            **fields,
        )


class Diagnoser(ABC):
    """The ladder of statuses for a workload that is taken alone. A scheduler fills in the reasons.

    If the scheduler's own choice starts the workload, it `fits` or `preempts`. If only the exact search finds
    a plan, it is `missed`. If that runs out of time, it is `unknown`. Otherwise it is `blocked`.
    """

    scheduler: str

    def __init__(self, name: str, plan: Plan) -> None:
        self.name, self.plan, self.greedy = name, plan, plan.baseline or plan

    @abstractmethod
    def how_it_starts(self) -> tuple[str, list[Reason]] | None:
        """Return where the scheduler runs it and what to remark on that, or None if it does not."""

    @abstractmethod
    def faults(self) -> list[Reason]:
        """Return what is wrong with a choice that the scheduler makes, but that does not start it."""

    @abstractmethod
    def why_missed(self) -> Reason:
        """Say why the scheduler's search does not find the legal plan."""

    @abstractmethod
    def blockers(self, cutoff: Cutoff) -> tuple[list[Reason], list[str], bool]:
        """Return why no plan is legal, the codes of the blocking rules, and whether those are minimal."""

    def plan_details(self) -> list[str]:
        """Return what else there is to know of a legal plan that the scheduler misses."""
        return []

    def assess(self, cutoff: Cutoff) -> Assessment:
        name, plan, greedy = self.name, self.plan, self.greedy
        if start := self.how_it_starts():
            where, reasons = start
            if greedy.outcome == "fits":
                return Assessment("fits", name, f"fits now, {where}, with no eviction.", reasons)
            deed = f"{self.scheduler} {evictions(greedy.victims)}, and runs it {where}"
            reasons += _fewer_would_do(plan, greedy)
            return Assessment("preempts", name, f"can start by preempting: {deed}.", reasons, cause=deed)
        if plan.outcome in ("fits", "preempt"):
            way = f"A legal plan runs it {whereabouts(plan)}, and {evictions(plan.victims)}."
            legal = Reason(code="legal-plan", message=way, details=self.plan_details())
            verdict = f"could start, but {self.scheduler}'s search misses the way."
            return Assessment("missed", name, verdict, [*(self.faults() or [self.why_missed()]), legal])
        if plan.outcome == "unknown":
            verdict = "stays pending. Time ran out before a plan was found or ruled out."
            return Assessment("unknown", name, verdict, self.faults())
        reasons, rules, minimal = self.blockers(cutoff.part(1 / 2))  # The rest is for the fixes.
        verdict = "cannot start, and no legal eviction would change that."
        return Assessment("blocked", name, verdict, [*reasons, *self.faults()], rules, minimal)


def reasons_of(
    writers: Mapping[str, Callable[[], Iterator[str]]], rules: Collection[str], most: int = 5
) -> list[Reason]:
    """Put these rules into words, in the order of `writers`. Each yields a message, and then its details."""
    texts = ((rule, *write()) for rule, write in writers.items() if rule in rules)
    return [Reason(code=rule, message=first, details=capped(rest, most)) for rule, first, *rest in texts]


def not_tried(scheduler: str, name: str, why: Notice) -> Assessment:
    """Assess a workload that the scheduler refuses before it looks at quota."""
    verdict = f"cannot start: {scheduler} does not even try it."
    reason = Reason(code=why.code, message=why.message)
    return Assessment("blocked", name, verdict, [reason], [why.code], cause=why.message)


def optimum(cluster: Cluster, name: str, cutoff: Cutoff) -> Plan:
    """Solve in a third of the time, which leaves the rest for rules and fixes."""
    return solve(cluster, name, time_limit=max(cutoff.seconds_left(), 0) / 3)


def _fewer_would_do(plan: Plan, greedy: Plan) -> Iterator[Reason]:
    ours, theirs = (each.measures.get("victims") or 0 for each in (plan, greedy))
    if plan.outcome in ("fits", "preempt") and ours < theirs:
        best = f"the best plan {evictions(plan.victims)}"
        message = f"{count(ours, 'eviction')} would do instead of {theirs}: {best}."
        yield Reason(code="fewer-would-do", message=message)


def what_the_optimum_does(name: str, taken: bool, plan: Plan) -> Iterator[str]:
    """Say so if it differs from the scheduler about this victim."""
    in_optimum = any(each.name == name for each in plan.victims)
    if in_optimum and not taken:
        yield f"The plan with the fewest evictions does take it: that plan {evictions(plan.victims)}."
    elif taken and not in_optimum and plan.outcome in ("fits", "preempt"):
        yield f"It need not go: a legal plan {evictions(plan.victims)} instead."
