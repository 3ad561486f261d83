"""This module puts one pending Workload to the greedy, the checker and the optimum, for the engine."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from reprieve.common.lazy import cached_property
from reprieve.contract.decision import Details, Identity
from reprieve.contract.options import Options
from reprieve.kueue import checker
from reprieve.kueue.api.checkpoints import annotation_notices
from reprieve.kueue.api.settings import VERSION
from reprieve.kueue.cache.holdings import Holding
from reprieve.kueue.greedy import (
    GreedyView,
    Nomination,
    admits_at_once,
    admits_whatever_fits,
    nominate,
    triggers_fired,
)
from reprieve.kueue.notices.cluster import workload_notices
from reprieve.kueue.notices.features import choice_notices
from reprieve.kueue.notices.hardware import useless_victims
from reprieve.kueue.optimum import problem_tiers
from reprieve.kueue.preemption.preemptor import BY_RULE, Preemptor
from reprieve.kueue.preemption.roster import candidates_in
from reprieve.kueue.request import Counts, Request
from reprieve.measures.candidates import Candidates
from reprieve.measures.devices import devices_in
from reprieve.search.problem import Choice, Cutoff, Problem
from reprieve_models import FairShare, InputError, Notice, Proposal, Violation
from reprieve_models.plans import Flavors
from reprieve_models.preemption_configs import Trigger

SCHEDULER = f"kueue {VERSION}"
_Pins = Mapping[str, Mapping[str, str]]


class FiredTriggers:
    """The triggers that fire for a plan. Only Kueue's own search can tell, so the checker is told too.

    It is no method of the decision, as that would make a cycle which keeps each decision until a collection.
    """

    def __init__(self, view: GreedyView) -> None:
        self._view = view
        self._known: dict[str, Sequence[Trigger]] = {}

    def __call__(self, flavors: Flavors, counts: Counts) -> Sequence[Trigger]:
        if not self._view.preemptor.rules:
            return ()
        if (key := repr((flavors, counts))) not in self._known:
            self._known[key] = triggers_fired(self._view, flavors, counts)
        return self._known[key]


class KueueDecision:
    """The engine's `Decision` for one pending Workload in one snapshot."""

    guarded: tuple[str, ...] = ("priority", "own-queue")

    def __init__(
        self,
        request: Request,
        now: datetime,
        notices: list[Notice],
        first_flavor: Mapping[tuple[str, str], int] | None = None,
        reverse_ties: bool = False,
    ) -> None:
        """The last two arguments steer the greedy; see `GreedyView`."""
        self.workload, self.now = request.workload.key, now
        self.scheduler = request.snapshot.settings.release.scheduler
        self.request, self._table, self._notices = request, request.table, notices
        self._preemptor = Preemptor(request)
        self._rows: dict[str, int] = {}
        self._last_case: tuple[Choice, checker.Case] | None = None
        self._last_legal: Choice | None = None
        self._nominated: Choice | None = None
        self._view = GreedyView(self._preemptor, first_flavor=first_flavor or {}, reverse_ties=reverse_ties)
        self.fired = FiredTriggers(self._view)

    def notices(self) -> list[Notice]:
        return [*self._notices, *workload_notices(self.request, self.now), *annotation_notices(self._table)]

    def remarks(self, choice: Choice) -> list[Notice]:
        request = self.request
        return [*choice_notices(request, choice), *useless_victims(request, choice)] if choice.admits else []

    def candidates(self, weights: Mapping[str, float]) -> Candidates:
        return candidates_in(self._table, self.request.snapshot.store, self._preemptor.own, self.now, weights)

    def rows(self, names: Iterable[str]) -> list[int]:
        return [row for row in map(self._row, names) if row is not None]

    def _row(self, name: str) -> int | None:
        if name not in self._rows and (holding := self.request.snapshot.holding(name)):
            self._rows[name] = self._table.row(holding)
        return self._rows.get(name)

    def greedy(self) -> Choice:
        return self._greedy[0]

    @cached_property
    def _greedy(self) -> tuple[Choice, Nomination]:
        found = nominate(self._view)
        names = tuple(self._table.holdings[row].name for row in found.victims)
        self._rows.update(zip(names, found.victims, strict=True))
        choice = Choice(found.outcome, names, found.flavors, found.counts, found.placement)
        self._nominated = choice
        return choice, found

    def violations(self, choice: Choice) -> list[Violation]:
        """Ask the checker.

        Its verdict on the greedy is cached, and checking another plan does not run the greedy.
        """
        return self._greedy_violations if choice is self._nominated else self._checked(choice)

    @cached_property
    def _greedy_violations(self) -> list[Violation]:
        return self._checked(self.greedy())

    def _checked(self, choice: Choice) -> list[Violation]:
        broken = checker.violations(self._case(choice))
        self._last_legal = None if broken else choice
        return broken

    def obstacles(self, choice: Choice) -> list[Violation]:
        case = self._case(choice)
        fatal = {"K3", "K6"} if checker.is_well_formed(case) else {"K0"}
        if len(case.victims) < len(choice.victims):
            fatal.add("K1")
        return [each for each in checker.violations(case) if each.rule in fatal]

    def broken_options(self, choice: Choice, options: Options) -> list[Violation]:
        pins = self.pins(options)
        return [
            Violation(rule="flavors", message=f"pod set {name} must take {flavor} for {resource}")
            for name, each in pins.items()
            for resource, flavor in each.items()
            if choice.flavors.get(name, {}).get(resource) != flavor
        ]

    def problems(self, options: Options, cutoff: Cutoff) -> Iterator[Iterable[Problem]]:
        greedy, flavors = self.greedy(), options.flavors
        keep = flavors == "keep"
        if keep and not greedy.flavors:
            return iter(())
        counts = greedy.counts if keep or self._is_baseline(options) else None
        pins = self.pins(options)
        return problem_tiers(self._preemptor, self.fired, pins, options.counts or counts, options, cutoff)

    def _is_baseline(self, options: Options) -> bool:
        return self.greedy().admits and not self._greedy_violations and not options.greedy_barred

    def pins(self, options: Options) -> _Pins:
        """Return the flavors that the option fixes."""
        flavors = options.flavors
        if not isinstance(flavors, str):
            self._check_pins(flavors)
            return flavors
        minds = flavors == "auto" and self._flavor_matters() and self._is_baseline(options)
        return self.greedy().flavors if minds or flavors == "keep" else {}

    def _flavor_matters(self) -> bool:
        """Whether the queue's owner minds the flavor, or borrowing, more than evictions."""
        policy = self.request.queue.fungibility
        preferences = policy.preference, self.request.snapshot.settings.preference(policy)
        return policy.when_can_preempt == "MayStopSearch" or "PreemptionOverBorrowing" in preferences

    def _check_pins(self, pins: _Pins) -> None:
        needs = {need.name: need for need in self.request.needs}
        for name, each in pins.items():
            if name not in needs:
                raise InputError(f"there is no pod set {name!r}, only {', '.join(needs)}", field="flavors")
            party = next(each for each in self.request.parties if needs[name] in each.needs)
            of_group = [slot for scan in party.scans for slot in scan.slots]
            slots = of_group if needs[name].inherits else needs[name].slots
            offered = {res: slot.flavors for slot in slots for res in slot.per_pod}
            for resource, flavor in each.items():
                if resource not in offered:
                    raise InputError(f"pod set {name} takes no flavor for {resource!r}", field="flavors")
                if flavor not in offered[resource]:
                    raise InputError(
                        f"{self.request.queue.name} has no flavor {flavor!r} for "
                        f"{resource}, only {', '.join(offered[resource])}",
                        field="flavors",
                    )

    def completed(self, proposal: Proposal, cutoff: Cutoff) -> Choice:
        request, flavors = self.request, proposal.flavors
        counts = {**request.full_counts, **(proposal.counts or {})}
        if flavors is None:
            first_of_each = (next(iter(scan.flavors), "") for scan in request.scans)
            flavors = self.greedy().flavors or request.flavors(first_of_each)
        victims = tuple(proposal.victims)
        choice = Choice("preempt" if victims else "fits", victims, flavors, counts, proposal.placement)
        case = self._case(choice)
        if proposal.placement is not None or not checker.is_well_formed(case) or not case.gangs:
            return choice
        from reprieve.placement.problem import any_placement  # Most clusters have no topology.

        spread = any_placement(case.gangs, case.nodes_after, cutoff)
        return choice._replace(placement=request.placement(flavors, counts, spread))

    def details(self, choice: Choice) -> Details:
        greedy, nomination = self._greedy
        contested = sorted(nomination.contested)
        if not choice.admits:
            return Details([], contested if choice is greedy else [])
        case = self._case(choice)
        victims = case.victims
        if choice is not greedy:
            contested = case.contested if victims else []
            if len(victims) > 1:
                ordered, stuck = checker.eviction_order(case)
                victims = ordered + stuck
        rows = self.rows(each.name for each in victims)
        reasons = self._preemptor.reasons(rows, case.asked_without_pods, contested)
        if self._preemptor.rules:
            by_rule = nomination.by_rule if choice is greedy else self._by_rule(case)
            reasons = [BY_RULE if row in by_rule else each for row, each in zip(rows, reasons, strict=True)]
        return Details(
            victims=list(map(identity_of, victims, reasons)),
            contested=contested,
            fair_shares=self._fair_shares(case) if case.fair else [],
        )

    def _by_rule(self, case: checker.Case) -> list[int]:
        """Return the victims that rest on a rule. In our own queue a policy comes first, as in Kueue."""
        by_policy = self._preemptor.own & self._preemptor.by_policy
        return [row for row in self.rows(each.name for each in case.named) if not by_policy[row]]

    def would_admit(self, choice: Choice) -> bool:
        return choice.admits and (
            (choice is self._last_legal and admits_whatever_fits(self.request))
            or admits_at_once(GreedyView(self._preemptor, gone=self.rows(choice.victims)))
        )

    def _case(self, choice: Choice) -> checker.Case:
        """A choice is checked and then described, so the last case is worth keeping."""
        if self._last_case is None or self._last_case[0] is not choice:
            parts = choice.victims, choice.flavors, choice.counts, choice.placement
            self._last_case = choice, checker.Case(self.request, *parts, self.fired)
        return self._last_case[1]

    def _fair_shares(self, case: checker.Case) -> list[FairShare]:
        before, tree = self._view.ledger, self._table.tree
        after, touched = before.copy(), set(self._preemptor.path)
        after.shift(self._preemptor.queue, case.asked, +1)
        for victim in case.victims:
            after.shift(tree.queues[victim.queue], victim.usage, -1)
            touched.update(tree.members[tree.queues[victim.queue]].path)
        shares = []
        for member in tree.home.members[1:]:
            old = before.share(member.index)
            new = after.share(member.index) if member.index in touched else old
            shares.append(
                FairShare(
                    name=member.name,
                    kind="ClusterQueue" if member.queue else "Cohort",
                    before=None if old.weightless else old.value,
                    after=None if new.weightless else new.value,
                )
            )
        return shares


def identity_of(victim: Holding, reason: str) -> Identity:
    gpus = devices_in([(resource, amount) for (_, resource), amount in victim.usage.items()])
    return Identity(victim.name, victim.uid, victim.queue, reason, None, gpus)
