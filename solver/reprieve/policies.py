"""A policy proposes the plan for a decision. This module runs one, checks its plan, and falls back."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any, Protocol

from reprieve.cluster import Cluster, decide, state_of
from reprieve.common.lazy import cached_property
from reprieve.common.plugins import PluginError, Registry, calling
from reprieve.common.wording import count
from reprieve.contract.decision import Decision, Governed
from reprieve.contract.giving_way import soft_breaches
from reprieve.contract.options import Options
from reprieve.contract.protections import is_soft
from reprieve.contract.reporting import proposal_of, starts
from reprieve.engine import Task
from reprieve.engine.softening import softened
from reprieve.engine.walking import walk
from reprieve.measures.candidates import Candidate, Candidates
from reprieve.measures.objectives import PRESETS
from reprieve.search.problem import Choice, Cutoff
from reprieve_models import Notice, Plan, Proposal, Verdict
from reprieve_models.preemption_policies import Rescue


class Situation:
    """One decision, as a policy gets it. Everything here is under the caller's options."""

    def __init__(self, cluster: Cluster, task: Task, cutoff: Cutoff) -> None:
        self._cluster, self._task, self._cutoff = cluster, task, cutoff

    @property
    def cluster(self) -> Cluster:
        return self._cluster

    @property
    def workload(self) -> str:
        return self._task.terms.decision.workload

    @property
    def now(self) -> datetime:
        return self._task.terms.decision.now

    @property
    def seconds_left(self) -> float:
        """A policy is not interrupted, so a slow one should look here."""
        return self._cutoff.seconds_left()

    @property
    def candidates(self) -> Candidates:
        """All that runs in the cohort tree or partition, whether or not it may be evicted."""
        return self._task.terms.report.candidates

    @cached_property
    def greedy(self) -> Plan:
        """The scheduler's own answer, legal or not."""
        return self._task.greedy()

    def optimum(self) -> Plan:
        return self._task.optimal(self._cutoff)

    def check(self, plan: Plan | Proposal) -> Verdict:
        """Apply the check that the policy's answer will get."""
        return self._task.check(plan, self._cutoff)

    def take_in_order(self, key: Callable[[Candidate], Any]) -> Proposal | None:
        """Evict by rising key, passing over whom the rules spare, then give back whom there is room for."""
        candidates = self.candidates
        choice = walk(self._task.terms, lambda row: key(candidates[row]), self._cutoff)
        return proposal_of(choice) if choice else None


class Policy(Protocol):
    """A plug-in that proposes whom to evict. Its plan is checked before anybody sees it."""

    @property
    def name(self) -> str: ...

    def propose(self, situation: Situation, /) -> Plan | Proposal | None:
        """Return None to leave the workload pending."""


class Optimal:
    """The default policy, which proposes the best legal plan under the objective."""

    name = "optimal"

    def propose(self, situation: Situation) -> Plan:
        return situation.optimum()


class Greedy:
    """The policy that proposes what the scheduler itself would do."""

    name = "greedy"

    def propose(self, situation: Situation) -> Plan:
        return situation.greedy


class LargestFirst:
    """A policy that evicts the largest candidates first, to show what the solver adds to a heuristic."""

    name = "largest-first"

    def propose(self, situation: Situation) -> Plan | Proposal | None:
        theirs = situation.greedy
        usable = theirs.outcome != "blocked" and situation.check(theirs).legal
        if usable and not theirs.victims:
            return theirs
        ours = situation.take_in_order(lambda each: (-each.size, each.priority, each.unsaved_s))
        return ours or (theirs if usable else None)


POLICIES: Registry[Policy] = Registry(
    "policy", "reprieve.policies", "propose", {each.name: each for each in (Optimal, Greedy, LargestFirst)}
)


def planned(cluster: Cluster, decision: Decision, policy: Policy, options: Options, cutoff: Cutoff) -> Plan:
    """Return the policy's plan once it is checked, or else the fallback with a warning."""
    try:
        task = Task(decision, options)
        situation = Situation(cluster, task if type(policy) is Greedy else softened(task, cutoff), cutoff)
    except PluginError as error:
        if error.kind == "protection":
            return _evicting_nobody(decision, options, error)
        plain = replace(options, objective=PRESETS["fewest"])
        return _warned(planned(cluster, decision, _Fallback(), plain, cutoff), error.notice(_FELL_BACK))
    try:
        plan = _answer(policy, situation)
    except PluginError as error:
        plan = _warned(_Fallback().propose(situation), error.notice(_FELL_BACK))
    if type(policy) is Greedy or not any(map(is_soft, options.protections)):
        return plan
    victims = decision.rows(each.name for each in plan.victims)
    return _warned(plan, *soft_breaches(options.protections, situation.candidates, victims))


def rescued(
    cluster: Cluster,
    decision: Decision,
    policy: Policy,
    options: Options,
    cutoff: Cutoff,
    flag: Rescue | None,
) -> Plan:
    """Return the policy's plan, under the terms of a rescue if the scheduler finds no way and one is wanted.

    Where it is proven that no eviction will do, `Move` looks for running jobs to move instead.
    """
    state = state_of(cluster)
    mode, most = state.rescue_for(decision.workload, flag) if isinstance(state, Governed) else ("Never", None)
    if mode == "Never" or type(policy) is Greedy or starts(Task(decision, Options()).greedy()):
        return planned(cluster, decision, policy, options, cutoff)
    options = replace(options, most_lost_work=most)
    plan = planned(cluster, decision, policy, options, cutoff)
    if (plan.outcome, plan.proof) != ("blocked", "optimal"):
        return plan
    if most is not None:
        message = f"A PreemptionPolicy lets a rescue lose {count(most, 'GPU-hour')} at most."
        plan = _warned(plan, Notice(code="max-lost-work", message=message))
    if mode == "Evict":
        return plan
    moving = decide(cluster, decision.workload, decision.now, moving=True)
    moved = planned(cluster, moving, Optimal(), replace(options, guard=False), cutoff)
    if moved.outcome == "blocked":
        plan = _warned(plan, *(each for each in moved.warnings if each not in plan.warnings))
        return _warned(
            plan, Notice(code="no-moves", message="No moves that are allowed would make room either.")
        )
    return moved.model_copy(update={"baseline": plan.baseline})


_FELL_BACK = "This plan is the fallback."


class _Fallback:
    """The scheduler's answer. If that breaks a rule, an option or a protection, then the optimum."""

    name = "fallback"

    def propose(self, situation: Situation) -> Plan:
        greedy = situation.greedy
        if situation.check(greedy).legal:
            return greedy.model_copy(update={"baseline": greedy})
        return situation.optimum()


def _answer(policy: Policy, situation: Situation) -> Plan:
    """Return a policy's plan, or raise `PluginError` if it fails or breaks a rule.

    Errors in our own policies are not caught, so that a bug or a bad option shows as what it is.
    """
    if type(policy) in (Optimal, Greedy, _Fallback) and isinstance(own := policy.propose(situation), Plan):
        return own
    task, name = situation._task, policy.name
    task.validate()
    with calling("policy", name):
        answer = policy.propose(situation)
        if not isinstance(answer, Plan | Proposal | None):
            raise TypeError(f"it returned a {type(answer).__name__}, not a Proposal, a Plan or None")
        choice = task.choice(answer, situation._cutoff) if answer else Choice("blocked")
    if broken := task.violations(choice):
        fault = f"gave a plan that breaks {broken[0].rule} ({broken[0].message})"
        raise PluginError("policy", name, fault, "plugin-illegal")
    return task.terms.report.plan(choice, name, baseline=task.greedy())


def _evicting_nobody(decision: Decision, options: Options, error: PluginError) -> Plan:
    """Return the plan for when a protection has failed: the greedy's if it evicts nobody, or else none."""
    task = Task(decision, Options(weights=options.weights, flavors=options.flavors, strict=options.strict))
    greedy = task.greedy()
    harmless = greedy.outcome != "blocked" and not greedy.measures["victims"] and task.check(greedy).legal
    plan = greedy if harmless else task.terms.report.plan(Choice("unknown"), "greedy")
    notice = error.notice("It is not known whom it protects, so nobody is evicted.")
    return _warned(plan.model_copy(update={"baseline": greedy}), notice)


def _warned(plan: Plan, *notices: Notice) -> Plan:
    return plan.model_copy(update={"warnings": [*plan.warnings, *notices]})
