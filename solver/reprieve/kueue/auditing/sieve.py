"""This module rules out states that Kueue cannot have seen, from sums of usage alone.

That costs far less than to build a state and run the greedy in it. Each test may pass a state in which Kueue
chooses otherwise, but never stops one that reproduces its choice.
"""

from collections.abc import Mapping, Sequence, Set

from reprieve.common.lazy import cached_property
from reprieve.kueue.auditing.cases import AuditCase, Versions, workload_of
from reprieve.kueue.auditing.deviations import Deviation, first_flavor_of, versions_of
from reprieve.kueue.auditing.evidence import holds_quota
from reprieve.kueue.auditing.shortages import Shortages
from reprieve.kueue.cache.holdings import Pair, is_pending
from reprieve.kueue.greedy import admits_whatever_fits
from reprieve.kueue.request import Request


def are_of_others(versions: Versions, request: Request) -> bool:
    """Whether these are only of other Workloads, which change nothing that the preemptor asks for."""
    workload = request.workload
    is_alone = is_pending(workload) and not (request.reservation or workload.replaces)
    return is_alone and all(kind == "Workload" and key != workload.key for kind, key in versions)


class Sieve:
    """The quick tests of the deviations from one recorded decision."""

    def __init__(
        self, case: AuditCase, request: Request, given: Sequence[Deviation], leaving: Set[str]
    ) -> None:
        """Every state has the `given` deviations. Kueue may count on `leaving` with no new eviction."""
        self._messages, self._victims = case.messages, case.victims
        self._request, self._given, self._leaving = request, given, leaving
        self._lacked: dict[tuple[int, ...], Mapping[Pair, int] | None] = {}

    def may_be_confirmed(self, deviations: Sequence[Deviation]) -> bool:
        """Whether Kueue's message on the preemptor may name the shortages of this state."""
        if not self._messages:
            return False
        lacked = self.lacked([*self._given, *deviations])
        return lacked is None or any(each.is_among(lacked) for each in self._messages)

    def passes(self, deviations: Sequence[Deviation]) -> bool:
        """Whether the victims run, the preemptor lacks quota, and their leaving would end that."""
        versions = versions_of(deviations := [*self._given, *deviations])
        changed = versions.keys() & {("Workload", name) for name in self._victims}
        victims = (workload_of(versions[each]) for each in changed)
        if not all(each and holds_quota(each) for each in victims):
            return False
        if not admits_whatever_fits(self._request) or (lacked := self.lacked(deviations)) is None:
            return True
        if self._now.leave_room(lacked):
            return False
        # Most releases do not look at the quota for pods when they search for victims.
        return self._after.leave_room(self._after.found({}, versions), but_for=["pods"])

    def lacked(self, deviations: Sequence[Deviation]) -> Mapping[Pair, int] | None:
        """Return the shortages under all these deviations, or None if the state must be built to tell."""
        if (key := tuple(map(id, deviations))) not in self._lacked:
            versions = versions_of(deviations)
            is_known = not self._request.spare_pods and are_of_others(versions, self._request)
            self._lacked[key] = self._now.found(first_flavor_of(deviations), versions) if is_known else None
        return self._lacked[key]

    @cached_property
    def _now(self) -> Shortages:
        return Shortages(self._request, self._request.full_counts)

    @cached_property
    def _after(self) -> Shortages:
        return Shortages(self._request, self._request.full_counts, self._victims | self._leaving)
