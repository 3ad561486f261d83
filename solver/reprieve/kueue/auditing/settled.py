"""This module finds the states in which a better plan is known to stand, without running the greedy there.

An accusation has to hold in every state that reproduces Kueue's choice. Where the plan is legal anyway, and
is held to the same terms, it does not matter whether the state reproduces.
"""

from collections.abc import Sequence

from reprieve.contract.reporting import choice_of
from reprieve.kueue.auditing.cases import workload_of
from reprieve.kueue.auditing.deviations import Deviation, first_flavor_of, versions_of
from reprieve.kueue.auditing.protections import keeps_protections
from reprieve.kueue.auditing.savings import Optimum
from reprieve.kueue.auditing.sieve import are_of_others
from reprieve.kueue.auditing.states import CandidateState
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.store import Entry


class SettledStates:
    """The states to which an optimum would be carried, should they reproduce the choice."""

    def __init__(self, optimum: Optimum, recorded: Snapshot) -> None:
        self._optimum, self._first, self._recorded = optimum, optimum.state, recorded
        plans = [optimum.same] if optimum.anywhere is optimum.same else [optimum.same, optimum.anywhere]
        self._plans = [(plan, choice_of(plan)) for plan in plans]
        self._parties = {*optimum.victims, *(each.name for plan in plans for each in plan.victims)}
        self._applies = all(choice.admits for _, choice in self._plans) and self._victims_fix_the_terms()
        self._flavors = {name for plan in plans for each in plan.flavors.values() for name in each.values()}
        self._known: dict[object, bool] = {self._key(self._first.deviations): self._applies}

    def are_known(self, deviations: Sequence[Deviation]) -> bool:
        """Whether a state is settled because one that is alike was, which spares building it."""
        return self._applies and self._known.get(self._key(deviations), False)

    def __contains__(self, state: CandidateState) -> bool:
        if not self._applies:
            return False
        if (key := self._key(state.deviations)) not in self._known:
            self._known[key] = self._check(state)
        return self._known[key]

    def _key(self, deviations: Sequence[Deviation]) -> object:
        versions = versions_of(deviations).items()
        bearing = frozenset((name, id(entry)) for name, entry in versions if self._bears(*name, entry))
        return bearing, bool(self._plans[1:] and first_flavor_of(deviations))

    def _bears(self, kind: str, key: str, entry: Entry | None) -> bool:
        """Without fair sharing or a policy, no rule reads a Workload in flavors that no plan takes."""
        recorded = self._recorded
        if kind != "Workload" or recorded.settings.strategies or recorded.policies:
            return True
        if key in self._parties or key == self._first.request.workload.key:
            return True
        admissions = [each.admission for each in (recorded.workload(key), workload_of(entry)) if each]
        assigned = (each for one in admissions if one for each in one.pod_set_assignments)
        return any(not self._flavors.isdisjoint(each.flavors.values()) for each in assigned)

    def _check(self, state: CandidateState) -> bool:
        if not _differs_in_workloads(state):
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
