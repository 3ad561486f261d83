"""This module judges one of YuniKorn's decisions in the state that was rebuilt for it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

import yaml

from reprieve.auditing import verdicts
from reprieve.auditing.costs import with_loss
from reprieve.auditing.scheduler import AuditConfig, Judged
from reprieve.auditing.verdicts import concluded, doubted, updated
from reprieve.cluster import from_objects, state_as
from reprieve.common.wording import count, some
from reprieve.contract.reporting import Reporter
from reprieve.search.problem import Choice
from reprieve.yunikorn.ask_decision import AskDecision
from reprieve.yunikorn.greedy import Ties
from reprieve.yunikorn.notices import OTHER_VERSION
from reprieve.yunikorn.quota_decision import QuotaDecision
from reprieve.yunikorn.state import YuniKornState
from reprieve_models import AuditedDecision, Notice, Plan, Violation
from reprieve_models.findings import Alternative, Eviction

_Decision = AskDecision | QuotaDecision
_TIE = Notice(code="tie", message="Nodes or pods were tied, and YuniKorn settles ties by chance.")
_PLACEMENT = Notice(
    code="placement-unknown",
    message="A port, a volume or another placement rule that no dump shows may have ruled out a node, or "
    "needed more victims. Facts can state such verdicts.",
)
_ASSUMPTIONS = ("opt-outs-assumed", "placement-assumed")


def unjudged(decision: AuditedDecision, why: str) -> list[Judged]:
    """Leave a decision uncertain, because no state could be rebuilt for it."""
    return [Judged(concluded(decision, "uncertain", why, code=verdicts.NOT_REPLAYED))]


@dataclass(frozen=True)
class DecisionReplay:
    """This is the work of judging one decision, with the state just before it. It can be sent to a worker."""

    decision: AuditedDecision
    node: str | None
    documents: str
    """The dump as it would have been just before the decision, and the facts, as JSON."""
    undescribed: frozenset[str]
    config: AuditConfig

    def __call__(self) -> list[Judged]:
        documents = json.loads(self.documents)
        cluster = from_objects(documents)
        plain = state_as(cluster, YuniKornState).decide(self.decision.preemptor, cluster.now)
        if any(each.code == "inconsistent-dump" for each in cluster.warnings):
            return unjudged(self.decision, "The dump before it does not add up: it was taken amid changes.")
        decision = self._judged(plain)
        # Where our rules reproduce the choice they are this build's too. Otherwise they may not be.
        for doubt in (each for each in cluster.warnings if each.code == OTHER_VERSION):
            if decision.verdict == "illegal" and not decision.states:
                decision = doubted(decision, doubt)
        if not self.config.export:
            return [Judged(decision)]
        return [Judged(decision, yaml.dump_all(documents, Dumper=yaml.CSafeDumper, sort_keys=False))]

    def _judged(self, plain: _Decision) -> AuditedDecision:
        decision = self._measured(plain)
        tied = replace(plain, ties=Ties(self.node, frozenset(decision.victims)))
        if self._is_recorded(plain.greedy()):
            return self._weighed(updated(decision, replay="reproduced", states=1), plain)
        if self._is_recorded(tied.greedy()):
            return self._weighed(updated(decision, replay="explained", states=1, explanation=[_TIE]), tied)
        return self._unexplained(decision, plain)

    def _is_recorded(self, choice: Choice) -> bool:
        return set(choice.victims) == set(self.decision.victims) and self.node in (None, choice.node)

    def _measured(self, state: _Decision) -> AuditedDecision:
        """Return the decision with its victims' losses taken from the dump, which knows of checkpoints."""
        recorded = Choice("preempt", tuple(self.decision.victims), node=self.node)
        plan = Reporter(state, self.config.options.weights).plan(recorded, "greedy")
        costed = {each.name: each for each in self._evictions(plan, state)}
        evictions = [
            each.model_copy(update=costed[each.name].model_dump(include={"lost_work", "lost_device_hours"}))
            for each in self.decision.evictions
        ]
        return updated(self.decision, evictions=evictions)

    def _evictions(self, plan: Plan, state: _Decision) -> list[Eviction]:
        accounting, candidates = self.config.accounting, state.candidates(self.config.options.weights)
        names = [each.name for each in plan.victims]
        rows, pods = state.rows(names), state.table.partition.named(names)
        evictions = []
        for victim, row, pod in zip(plan.victims, rows, pods, strict=True):
            lost_s, label = float(candidates.lost_s[row]), accounting.label
            eviction = Eviction(
                **victim.model_dump(include=set(Eviction.model_fields)),
                job=pod.application,
                namespace=pod.name.rpartition("/")[0],
                alias=pod.name,
                labels={label: pod.labels[label]} if label in pod.labels else {},
            )
            says_nothing = lost_s == candidates.running_s[row]
            unsaved_s = accounting.unsaved_s(lost_s) if says_nothing else lost_s
            evictions.append(with_loss(eviction, unsaved_s + accounting.restart_s))
        return evictions

    def _weighed(self, decision: AuditedDecision, state: _Decision) -> AuditedDecision:
        """A quota change is compared with plans that free as much, not with those that free more."""
        state = state.matching_greedy() if isinstance(state, QuotaDecision) else state
        plan = verdicts.best_plan(state, self.config.options)
        ours = verdicts.alternative_of(plan, self._evictions(plan, state))
        if plan.baseline and plan.baseline.violations:
            return _in_vain(decision, plan, ours, plan.baseline.violations)
        remarks = [
            each for each in (plan.baseline or plan).warnings if each.code in ("S", "crosses-guarantee")
        ]
        if verdicts.gain_of(plan, decision.victims, state, self.config.options) > 0:
            verdict = _excess(decision, plan, ours, [*remarks, *_unseen_placement(state)], self.config)
        else:
            verdict = concluded(decision, "optimal", verdicts.none_better(self.config), remarks)
        doubt = next(self._doubts(verdict, state, plan), None)
        return doubted(verdict, doubt) if doubt else verdict

    def _doubts(self, verdict: AuditedDecision, state: _Decision, plan: Plan) -> Iterator[Notice]:
        if verdict.verdict == "optimal":
            if plan.proof != "optimal":
                yield Notice(code="time-limit", message=verdicts.UNPROVEN)
            if len(plan.victims) > 1 and (rivals := self._rivals(state)):
                text = f"No dump describes {some(rivals)}, so a smaller plan with them cannot be ruled out."
                yield Notice(code="unknown-pods", message=text)
        elif plan.node != state.greedy().node:
            if plan.node in self.undescribed:
                yield Notice(code="unknown-node", message=f"No dump describes {plan.node}.")
            if (
                isinstance(state, AskDecision)
                and plan.node
                and state.node_pods.has_other_taints(state.request.ask, plan.node, state.greedy().node or "")
            ):
                text = f"The smaller plan is on {plan.node}, whose taints the ask may not tolerate."
                yield Notice(code="taints-assumed", message=text)

    def _rivals(self, state: _Decision) -> list[str]:
        """Return the pods that no dump describes, and that might have been candidates."""
        partition = state.table.partition
        pods = partition.named(sorted(self.undescribed))
        if isinstance(state, QuotaDecision):
            return [pod.key for pod in pods if pod.queue in state.change.shares]
        ask = state.request.ask
        if ask.required_node:
            return [pod.key for pod in pods if pod.node == ask.required_node]
        return [pod.key for pod in pods if pod.queue != ask.queue]

    def _unexplained(self, decision: AuditedDecision, state: _Decision) -> AuditedDecision:
        if forbidden := list(_always_forbidden(state, decision.victims)):
            why = "No state of the cluster allows these victims."
            return concluded(decision, "illegal", why, violations=forbidden)
        expected = state.greedy()
        what = f"evicts {some(expected.victims)}" if expected.victims else "evicts no one"
        where = f" for {expected.node}" if expected.victims and expected.node else ""
        text = f"In the state rebuilt from the dump and the events, YuniKorn's own rule {what}{where}."
        broken = state.violations(Choice("preempt", tuple(decision.victims), node=self.node))
        suspected = [each for each in broken if self.node or each.rule != "L2"]
        notes = [_PLACEMENT, *decision.notes] if isinstance(state, AskDecision) else decision.notes
        decision = updated(decision, violations=suspected, notes=notes)
        return doubted(decision, Notice(code="unexplained", message=text))


def _excess(
    decision: AuditedDecision, plan: Plan, ours: Alternative, remarks: list[Notice], config: AuditConfig
) -> AuditedDecision:
    where = f" on {plan.node}" if plan.node else ""
    why = (
        f"It evicted {count(len(decision.evictions), 'pod')} where {len(plan.victims)}{where} "
        f"{'is' if len(plan.victims) == 1 else 'are'} enough."
    )
    if not config.is_for_fewest:
        why = f"A plan that evicts {count(len(plan.victims), 'pod')}{where} {verdicts.is_better(config)}."
    remarks = [*remarks, *(each for each in plan.warnings if each.code in _ASSUMPTIONS)]
    savings = [verdicts.saving_of(decision.evictions, ours.evictions)]
    decision = updated(decision, alternative=ours, savings=savings, sufficient=ours.evictions)
    return concluded(decision, "excess", why, remarks)


def _unseen_placement(state: _Decision) -> list[Notice]:
    """Even the shim's pod data leaves some rules out, which a reader of an accusation should know."""
    partition = state.table.partition
    if isinstance(state, QuotaDecision) or not partition.cache or partition.facts.predicates:
        return []
    text = "No dump shows ports, volumes or spread constraints. They are taken to allow the smaller plan."
    return [Notice(code="placement-assumed", message=text)]


def _in_vain(
    decision: AuditedDecision, plan: Plan, ours: Alternative, violations: list[Violation]
) -> AuditedDecision:
    fails = any(each.rule in ("L2", "L3") for each in violations)
    why = f"YuniKorn's own rule makes this choice{', and it does not let the ask start' if fails else ''}."
    alternative = ours if plan.victims else None
    verdict = concluded(decision, "illegal", why, violations=violations, alternative=alternative)
    doubt = Notice(code="placement", message="Placement seems to keep the ask off its node.")
    return doubted(verdict, doubt) if plan.kind == "required-node" else verdict


def _always_forbidden(state: _Decision, keys: list[str]) -> Iterator[Violation]:
    """Yield the rules that these victims break in any state.

    Settings change without an event, so only what never changes in a pod counts.
    """
    ask = state.request.ask if isinstance(state, AskDecision) else None
    for pod in state.table.partition.named(keys):
        if pod.pinned:
            yield Violation(rule="L1" if ask else "Q1", message=f"{pod.key} has a required node")
        elif ask and not ask.required_node and pod.queue == ask.queue:
            yield Violation(rule="L1", message=f"{pod.key} is in the ask's own queue")
        elif ask and ask.required_node and (pod.node != ask.required_node or pod.priority > ask.priority):
            yield Violation(rule="L1", message=f"{pod.key} is on another node, or of higher priority")
