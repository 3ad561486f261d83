"""This module puts a queue above its max to the greedy, the checker and the optimum, for the engine."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from reprieve.common.lazy import cached_property
from reprieve.contract.decision import Details, Goal
from reprieve.contract.options import Options
from reprieve.measures.candidates import Candidates
from reprieve.search.bounds import Budget
from reprieve.search.problem import Choice, Cutoff, Problem
from reprieve.search.work import Work
from reprieve.yunikorn import checker
from reprieve.yunikorn.amounts import Amounts, lacking, spelled
from reprieve.yunikorn.decision import PodDecision, identities
from reprieve.yunikorn.greedy import quota_victims
from reprieve.yunikorn.optimum import Attained, CountingModel, QuotaProblem, Relief
from reprieve.yunikorn.shares import OverMaxQueue
from reprieve_models import Notice, Proposal, Violation
from reprieve_models.yunikorn import nanoseconds_of


@dataclass
class QuotaDecision(PodDecision):
    """This is the engine's `Decision` for a queue above its max: which pods go to bring it down."""

    change: OverMaxQueue
    reach_max: bool = False
    enough: Amounts | None = None
    """Ending this much of the excess counts as ending all of it."""
    attained: Attained | None = None
    """The relief that every plan must give, once the most that the shares allow is known."""

    def under(self, options: Options) -> "QuotaDecision":
        return self if options.reach_max == self.reach_max else replace(self, reach_max=options.reach_max)

    def notices(self) -> list[Notice]:
        change, partition = self.change, self.change.partition
        notices = list(partition.notices)
        if not change.excess:
            return notices
        if change.barred:
            return [*notices, change.barred]
        if partition.facts.quota_timer_expired is None:
            text = (
                f"A dump does not show the quota timer of {change.queue.path}. This is what happens when it "
                f"fires: once, {change.queue.policy.quota_delay / 1e9:g}s after the max is lowered."
            )
            notices.append(Notice(code="quota-timer-assumed", message=text))
        for other in (OverMaxQueue(partition, queue) for queue in partition.path(change.queue.path)[1:]):
            if other.excess and other.queue.policy.quota_delay and not other.barred:
                text = f"{other.queue.path} is above its max too. If its timer has expired, it goes first."
                notices.append(Notice(code="ancestor-first", message=text))
        return notices

    def remarks(self, choice: Choice) -> list[Notice]:
        crossed = [
            ("crosses-guarantee", text) for text in checker.crossed_guarantees(self.change, choice.victims)
        ]
        if self.reach_max:
            broken = checker.quota_violations(self.change, choice.victims)
            crossed = [("crosses-share", each.message) for each in broken if each.rule != "Q0"] + crossed
        return [Notice(code=code, message=f"{text}.") for code, text in crossed]

    def delayed_until(self) -> None:
        return None

    def goal(self, budget: Budget, cutoff: Cutoff, work: Work) -> Goal | None:
        """Find the most of the excess that can be ended, which ranks above every measure of harm.

        The greedy takes any pod that fits a share. So if it takes none, none can be taken.
        """
        if not (self.change.excess if self.reach_max else self._greedy.victims):
            return None
        relief = self._relief
        counts, start = CountingModel(relief, budget, work), self.rows(self._greedy.victims)
        start = start if all(cost.of(start) <= limit for cost, limit in budget) else []
        attained = counts.ending_all(cutoff) if self.reach_max else counts.best(start, cutoff)
        if attained is None or not (attained.victims or attained.most_points):
            return None
        choice = self.table.choice(attained.victims)
        proven = attained.points >= attained.most_points
        bound = self._excess_left(choice) if proven else 1 - attained.most_points / relief.full
        return Goal("excess", bound, proven, choice, replace(self, attained=attained))

    def candidates(self, weights: Mapping[str, float]) -> Candidates:
        return self.table.candidates(None, nanoseconds_of(self.now), weights)

    def greedy(self) -> Choice:
        return self._greedy

    def matching_greedy(self) -> "QuotaDecision":
        """Return the decision whose optimum ends what the greedy ends, in each type, with fewest victims."""
        return replace(self, enough=lacking(self._excess(self._greedy), self.change.excess))

    def greedy_reaches_max(self) -> bool:
        return not self._excess(self._greedy)

    @cached_property
    def _greedy(self) -> Choice:
        keys = tuple(pod.key for pod in quota_victims(self.change, self.ties))
        return Choice("preempt" if keys else "blocked", keys)

    @cached_property
    def _relief(self) -> Relief:
        return Relief(self.change, self.table, self.enough or self.change.excess, self.reach_max)

    def violations(self, choice: Choice) -> list[Violation]:
        return checker.quota_violations(self.change, choice.victims, with_shares=not self.reach_max)

    def obstacles(self, choice: Choice) -> list[Violation]:
        return checker.quota_violations(self.change, choice.victims, with_shares=False)

    def broken_options(self, choice: Choice, options: Options) -> list[Violation]:
        if self.attained:
            is_short = self._relief.points_of(self.rows(choice.victims)) < self.attained.points
        else:
            is_short = self.reach_max and bool(self._excess(choice))
        if not is_short:
            return []
        text = f"{self.change.queue.path} stays above its max by {spelled(self._excess(choice))}"
        return [Violation(rule="excess", message=text)]

    def problems(self, options: Options, cutoff: Cutoff) -> Iterator[Iterable[Problem]]:
        if self.attained:
            yield [QuotaProblem(self._relief, self.attained.points, self.attained.fewest_victims)]
        elif self.reach_max or not self.change.excess:
            yield [QuotaProblem(self._relief, self._relief.full)]

    def completed(self, proposal: Proposal, cutoff: Cutoff) -> Choice:
        return Choice("preempt" if proposal.victims else "fits", tuple(proposal.victims))

    def details(self, choice: Choice) -> Details:
        change = self.change
        return Details(
            victims=identities(change.partition.named(choice.victims)),
            measures={"excess": self._excess_left(choice)},
            fields={
                "kind": "quota-change",
                "target": change.target,
                "shares": change.shares,
                "reach_max": self.reach_max and choice is not self._greedy,
                "excess": self._excess(choice),
            },
        )

    def would_admit(self, choice: Choice) -> bool:
        return False

    def _excess(self, choice: Choice) -> dict[str, int]:
        return self.change.excess_without(self.change.partition.named(choice.victims))

    def _excess_left(self, choice: Choice) -> float:
        """Return the part of the excess that stays, as the mean over its resource types."""
        before = self.change.excess
        return sum(left / before[name] for name, left in self._excess(choice).items()) / (len(before) or 1)
