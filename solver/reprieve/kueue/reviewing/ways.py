"""This module lists the ways in which a job can evict another, by a rule or by a policy, in any state."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from reprieve.common.lazy import cached_property
from reprieve.kueue.cache.forest import Forest
from reprieve.kueue.preemption.config_rules import rules_for
from reprieve.kueue.preemption.policies import PolicyField, policies_of
from reprieve.kueue.reviewing.traits import (
    PRIORITY,
    Condition,
    Traits,
    on_candidate,
    on_preemptor,
    traits_meeting,
)
from reprieve_models.preemption_configs import CandidateSelector, ConfigRule, PreemptionConfig

_WIDEST = ConfigRule(
    name="any", trigger="Always", candidate_selectors=(CandidateSelector(scope="AnyClusterQueue"),)
)
"""Stands for the rules of a PreemptionConfig that is not in the input."""


@dataclass(eq=False)
class RuleWay:
    """This is one candidate selector of a rule, with the queues that name its PreemptionConfig."""

    config: PreemptionConfig
    rule: ConfigRule
    selector: CandidateSelector
    queues: Sequence[str]

    @property
    def is_known(self) -> bool:
        return self.rule is not _WIDEST

    @property
    def frees_quota(self) -> bool:
        """Whether it applies while quota is short."""
        return self.rule.trigger != "QuotaFeasibleAndInsufficientTopology"

    @property
    def title(self) -> str:
        config = f"PreemptionConfig {self.config.name}"
        return f"rule {self.rule.name} of {config}" if self.is_known else f"the missing {config}"

    @cached_property
    def conditions(self) -> list[Condition]:
        return [*on_preemptor(self.rule.preemptor_selector), *on_candidate(self.selector)]

    @cached_property
    def spoilers(self) -> list[Condition]:
        """The conditions under which Kueue comes to a rule that it cannot use, and may give up on ours."""
        faulty = (each.preemptor_selector for each in self.config.rules if not each.is_valid)
        return [each for selector in faulty if selector.is_valid for each in on_preemptor(selector)]

    @cached_property
    def meaning(self) -> str:
        """Ways with the same meaning ask the same of two jobs' traits."""
        if not all(each.is_valid for each in self.config.rules):
            return repr((self.config.name, self.rule, self.selector))
        wanted = self.selector
        return repr(
            (self.rule.preemptor_selector, wanted.label_selector, wanted.numeric_labels, wanted.priority)
        )

    def serves(self, preemptor: Traits) -> bool:
        return any(each is self.rule for each in rules_for(self.config, preemptor.labels))

    def names(self, preemptor: Traits, victim: Traits) -> bool:
        return all(each.holds(preemptor, victim) for each in self.conditions) and self.serves(preemptor)

    def example(self, has_boosts: bool, *more: Condition) -> tuple[Traits, Traits] | None:
        """Return a preemptor and a victim that it names, if there are any."""
        pairs = traits_meeting([*self.conditions, *more], self.spoilers, has_boosts)
        return next((jobs for jobs in pairs if self.serves(jobs[0])), None)


@dataclass(eq=False)
class PolicyWay:
    """This is one value of a preemption policy, with the queues that have it."""

    policy: PolicyField
    threshold: int | None
    queues: list[str] = field(default_factory=list)
    spoilers: Sequence[Condition] = ()

    @property
    def title(self) -> str:
        return self.policy.setting

    @property
    def meaning(self) -> str:
        return f"{self.title} {self.threshold}"

    @property
    def conditions(self) -> list[Condition]:
        return [Condition(PRIORITY, self.names, [self.threshold])]

    def serves(self, preemptor: Traits) -> bool:
        return True

    def names(self, preemptor: Traits, victim: Traits) -> bool:
        is_low = self.threshold is None or victim.boosted <= self.threshold
        return is_low and victim.boosted <= self.policy.highest_victim(preemptor.boosted)


def rule_ways(forest: Forest) -> Iterator[RuleWay]:
    users: dict[str, list[str]] = {}
    for queue in forest.queues.values():
        if config := forest.config_of(queue):
            users.setdefault(config.name, []).append(queue.name)
    for name, queues in sorted(users.items()):
        config = forest.configs.get(name) or PreemptionConfig(name=name, rules=(_WIDEST,))
        for rule in (each for each in config.rules if each.is_valid):
            yield from (RuleWay(config, rule, each, queues) for each in rule.candidate_selectors)


def policy_ways(forest: Forest, is_fair: bool) -> Collection[PolicyWay]:
    ways: dict[tuple[PolicyField, int | None], PolicyWay] = {}
    for queue in forest.queues.values():
        own, reclaim, borrow, threshold = policies_of(queue)
        borrowing = [(borrow, threshold)] if reclaim.evicts and not is_fair else []
        for key in ((own, None), (reclaim, None), *borrowing):
            if key[0].evicts:
                ways.setdefault(key, PolicyWay(*key)).queues.append(queue.name)
    return ways.values()
