"""What the rules of a queue's PreemptionConfig mean for one Workload, in words."""

from collections.abc import Iterator
from itertools import islice

from reprieve.common.arrays import Bools, Ints
from reprieve.common.lazy import cached_property
from reprieve.diagnosis.phrases import capped, listed
from reprieve.kueue.greedy import GreedyView, triggers_fired
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Counts, Request
from reprieve_models import Plan
from reprieve_models.explanations import Reason
from reprieve_models.preemption_configs import ConfigRule, Trigger

CONFIG_RULES = "config-rules"
"""The code of the reason that tells of the rules. They only add victims, so it is no blocking rule."""
_MOST_CHOICES = 256
"""The most combinations of flavors for which the triggers are tried."""
_FIRES_IF = {
    "InsufficientQuota": "quota is still short",
    "QuotaFeasibleAndInsufficientTopology": "there is enough quota, but no room on the nodes,",
}


class TriggeredPreemptor(Preemptor):
    """A `Preemptor` whose rules count only if their trigger fires.

    That is judged for the flavors of `plan`. Where it has none, one choice of flavors that fires is enough.
    """

    def __init__(self, request: Request, counts: Counts, plan: Plan | None = None) -> None:
        super().__init__(request)
        self._counts, self._plan = counts, plan
        self.config = f"PreemptionConfig {request.queue.preemption_config}"
        self.exception = f" Only a rule of {self.config} can make an exception." if self.rules else ""
        """Follows a sentence that states one of the queue's policies."""

    @cached_property
    def fired(self) -> list[Trigger]:
        view, plan = GreedyView(Preemptor(self.request)), self._plan
        if plan and len(plan.flavors) >= len(self.request.needs):
            return list(triggers_fired(view, plan.flavors, plan.counts))
        choices = islice(self.request.flavor_choices(), _MOST_CHOICES if self.rules else 0)
        return ["Always", *{e for flavors in choices for e in triggers_fired(view, flavors, self._counts)}]

    @cached_property
    def by_rule(self) -> Bools:
        return self.named(self.fired)

    @cached_property
    def allowed(self) -> Bools:
        return self.allowed_by_policy | self.by_rule

    def naming(self, row: int) -> str:
        """Name the first rule that lets a holding go."""
        rules = self.rules.rules_naming(row) if self.rules else []
        return f"Rule {next(each for each in rules if each.trigger in self.fired).name} of {self.config}"

    def why_not(self, row: int) -> list[str]:
        """Say of each rule why it does not let a holding go."""
        if self.rules is None or self.by_rule[row]:
            return []
        lines = list(self._unused())
        for rule, named in self.rules.by_rule:
            unmet = [field for each in rule.candidate_selectors for field in self.rules.unmet(each, row)[:1]]
            why = f"names it, but {_unfired(rule)}" if named[row] else _unnamed(unmet)
            lines.append(f"Rule {rule.name} {why}.")
        return capped(lines) or ["It has no rules."]

    def reason(self, holders: Ints) -> Iterator[Reason]:
        """Say which of those who hold what a blocked Workload lacks each rule names."""
        if self.rules is None or self.request.eviction_ban or not len(holders):
            return
        lines = list(self._unused())
        for rule, named in self.rules.by_rule:
            rows = holders[self.evictable(named)[holders]].tolist()
            names = listed(self.table.holdings[row].name for row in rows)
            but = f", but {_unfired(rule)}" if names and rule.trigger not in self.fired else ""
            lines.append(f"Rule {rule.name} names {names or 'nobody who holds what it needs'}{but}.")
        more = "evict some workloads, but that is not enough" if self.by_rule[holders].any() else ""
        message = f"The rules of {self.config} let it {more or 'evict nobody who holds what it needs'}."
        yield Reason(code=CONFIG_RULES, message=message, details=capped(lines))

    def _unused(self) -> Iterator[str]:
        """Tell of the rules that name nobody for this preemptor."""
        if self.rules is None:
            return
        config, serving = self.rules.config, [rule for rule, _ in self.rules.by_rule]
        if config.name not in self.request.snapshot.forest.configs:
            yield "That object is not in the input, so it was taken to have no rules."
        cause = f"its preemptorSelector does not match {self.request.workload.key}"
        if not all(each.is_valid for each in config.rules):
            cause += ", or Kueue gives up at a selector that it cannot use"
        yield from (
            f"Rule {each.name} does not apply: {cause}." for each in config.rules if each not in serving
        )


def _unnamed(unmet: list[str]) -> str:
    return f"does not name it, as it fails {listed(unmet)}" if unmet else "has no candidateSelectors"


def _unfired(rule: ConfigRule) -> str:
    when = f"{_FIRES_IF[rule.trigger]} without those whom the policies and any earlier triggers let go"
    return f"its trigger {rule.trigger} does not fire. It fires only if {when}"
