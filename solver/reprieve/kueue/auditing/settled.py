"""This module finds the states in which a better plan is known to stand, without running the greedy there.

An accusation has to hold in every state that reproduces Kueue's choice. Where the plan is legal anyway, and
is held to the same terms, it does not matter whether the state reproduces.
"""

from reprieve.contract.reporting import choice_of
from reprieve.kueue.auditing.deviations import versions_of
from reprieve.kueue.auditing.protections import keeps_protections
from reprieve.kueue.auditing.savings import Optimum
from reprieve.kueue.auditing.sieve import are_of_others
from reprieve.kueue.auditing.states import CandidateState


class SettledStates:
    """The test of whether an optimum would be carried to a state, should that state reproduce the choice."""

    def __init__(self, optimum: Optimum) -> None:
        self._optimum, self._first = optimum, optimum.state
        plans = [optimum.same] if optimum.anywhere is optimum.same else [optimum.same, optimum.anywhere]
        self._plans = [(plan, choice_of(plan)) for plan in plans]
        self._parties = {*optimum.victims, *(each.name for plan in plans for each in plan.victims)}
        self._applies = all(choice.admits for _, choice in self._plans) and self._victims_fix_the_terms()

    def __call__(self, state: CandidateState) -> bool:
        if not (self._applies and _differs_in_workloads(state)):
            return False
        if self._plans[1:] and bool(state.first_flavor) != self._optimum.skipped:
            return False
        ours, theirs = self._first.request.snapshot, state.request.snapshot
        if any(ours.workload(name) is not theirs.workload(name) for name in self._parties):
            return False
        return all(
            not state.decision.violations(choice) and keeps_protections(state, plan)
            for plan, choice in self._plans
        )

    def _victims_fix_the_terms(self) -> bool:
        """Whether any choice that evicts the recorded victims has the same flavor, and no tighter guard.

        Without nodes or a PreemptionConfig, each victim holds the flavor that the preemptor takes.
        """
        request, victims = self._first.request, self._optimum.victims
        if (
            request.queue.preemption_config
            or request.needs_nodes
            or request.spare_pods
            or len(request.scans) != 1
        ):
            return False
        chosen = list(filter(None, map(request.snapshot.holding, self._first.decision.greedy().victims)))
        flavors = ({flavor for flavor, _ in each.usage} for each in chosen if each.name in victims)
        return (
            _differs_in_workloads(self._first)
            and all(each.draining or each.name in victims for each in chosen)
            and any(len(each.intersection(request.scans[0].flavors)) == 1 for each in flavors)
        )


def _differs_in_workloads(state: CandidateState) -> bool:
    return are_of_others(versions_of(state.deviations), state.request)
