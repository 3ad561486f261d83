"""This module puts one ask to the greedy, the checker and the optimum, on the engine's behalf."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from reprieve.common.lazy import cached_property
from reprieve.contract.decision import Details
from reprieve.contract.options import Options
from reprieve.measures.candidates import Candidates
from reprieve.search.bounds import Budget
from reprieve.search.problem import Choice, Cutoff, Problem
from reprieve.search.work import Work
from reprieve.yunikorn import checker
from reprieve.yunikorn.decision import PodDecision, identities
from reprieve.yunikorn.greedy import nominate
from reprieve.yunikorn.optimum import ask_problems
from reprieve.yunikorn.placing import NodePods
from reprieve.yunikorn.preemptor import Preemptor
from reprieve.yunikorn.request import DELAY, AskAttempt
from reprieve_models import Notice, Proposal, Violation
from reprieve_models.yunikorn import moment_of


@dataclass
class AskDecision(PodDecision):
    """This is the engine's `Decision` for one ask: on which node it starts, and whom it evicts."""

    request: AskAttempt
    node_pods: NodePods
    strict: bool = False

    def under(self, options: Options) -> "AskDecision":
        return self if options.strict == self.strict else replace(self, strict=options.strict)

    def notices(self) -> list[Notice]:
        request = self.request
        notices = list(request.partition.notices)
        if not self.node_pods.knows(request.ask):
            text = (
                "Neither rmDiagnostics nor facts say where the ask may run, so it is assumed that no "
                "selector, taint, affinity or port keeps it off a node."
            )
            notices.append(Notice(code="placement-assumed", message=text))
        if not request.path[0].leaf:
            text = f"YuniKorn ignores asks in parent queues. {request.ask.queue} was treated as a leaf."
            notices.append(Notice(code="parent-queue", message=text))
        for queue in request.path:
            if any(limit.is_partly_modelled for limit in queue.limits):
                text = (
                    f"The limits of {queue.path} on groups and on a user's applications are taken to be met."
                )
                notices.append(Notice(code="limits-assumed", message=text))
        if request.barred and not self.greedy().admits:
            notices.append(request.barred)
        return notices

    def remarks(self, choice: Choice) -> list[Notice]:
        request, remarks = self.request, []
        if not self.strict and not request.ask.required_node:
            for text in checker.below_guarantee(self._case(choice)):
                remarks.append(Notice(code="S", message=f"{text} (condition S, which only strict enforces)."))
        if choice.node and self.node_pods.has_other_taints(request.ask, choice.node):
            text = f"{choice.node} has taints. The dump has no tolerations, so the ask is taken to have them."
            remarks.append(Notice(code="taints-assumed", message=text))
        if choice.outcome == "fits" and np.count_nonzero(self._preemptor.roomy) > 1:
            text = (
                "Several nodes have room. YuniKorn's node sorting, which is not modelled, picks among them."
            )
            remarks.append(Notice(code="node-order", message=text))
        return remarks

    def delayed_until(self) -> datetime | None:
        barred = self.request.barred
        if barred and barred.code == DELAY and not self.greedy().admits:
            return moment_of(self.request.delay_ends + 999)
        return None

    def goal(self, budget: Budget, cutoff: Cutoff, work: Work) -> None:
        return None

    def candidates(self, weights: Mapping[str, float]) -> Candidates:
        return self.table.candidates(self.request.ask.queue, self.request.now, weights)

    def greedy(self) -> Choice:
        return self._greedy

    @cached_property
    def _greedy(self) -> Choice:
        return nominate(self._preemptor, self.ties)

    @cached_property
    def _preemptor(self) -> Preemptor:
        return Preemptor(self.request, self.table)

    def violations(self, choice: Choice) -> list[Violation]:
        return checker.violations(self._case(choice), self.strict)

    def obstacles(self, choice: Choice) -> list[Violation]:
        case = self._case(choice)
        if len(case.victims) < len(choice.victims):
            return [each for each in self.violations(choice) if each.rule == "L1"]
        return checker.room_violations(case)

    def broken_options(self, choice: Choice, options: Options) -> list[Violation]:
        return []

    def problems(self, options: Options, cutoff: Cutoff) -> Iterator[Iterable[Problem]]:
        yield ask_problems(self._preemptor, replace(options, strict=self.strict), cutoff)

    def completed(self, proposal: Proposal, cutoff: Cutoff) -> Choice:
        """Give a proposal that names no node the one that breaks the fewest rules on room.

        Only a node that has victims or free room can meet those rules, so no other is tried.
        """
        keys, request = tuple(proposal.victims), self.request
        choice = Choice(
            "preempt" if keys else "fits", keys, node=proposal.node or request.ask.required_node or None
        )
        if choice.node:
            return choice
        roomy = [self.table.nodes[index].name for index in np.flatnonzero(self._preemptor.roomy).tolist()]
        nodes = dict.fromkeys([*(pod.node for pod in request.partition.named(keys)), *roomy])
        placed = [choice._replace(node=node) for node in nodes]
        return min(placed, key=lambda each: len(checker.room_violations(self._case(each))), default=choice)

    def details(self, choice: Choice) -> Details:
        ask, case = self.request.ask, self._case(choice)
        victims = case.victims
        if choice is not self._greedy and not ask.required_node:
            ordered, stuck = checker.eviction_order(case)
            victims = ordered + stuck
        kind = "required-node" if ask.required_node else "queue"
        return Details(identities(victims), fields={"kind": kind, "pod": ask.name})

    def would_admit(self, choice: Choice) -> bool:
        if choice.outcome == "fits":
            return self._greedy.outcome == "fits"
        return choice.admits and not self.request.skipped and not checker.room_violations(self._case(choice))

    def _case(self, choice: Choice) -> checker.Case:
        return checker.Case(self.request, choice.victims, choice.node)
