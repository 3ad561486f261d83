"""The search for changes that start a Workload: single ones, then combinations, each shrunk."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

from reprieve.common.lazy import cached_property
from reprieve.diagnosis.editing import Knob, Turns
from reprieve.diagnosis.shrinking import smallest
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.diagnosis.causes import nodes
from reprieve.kueue.diagnosis.causes.shortage import open_flavors
from reprieve.kueue.diagnosis.fixes import job_changes, neighbours, placement_changes, queue_changes
from reprieve.kueue.diagnosis.fixes.probe import Probe
from reprieve.kueue.diagnosis.fixes.repairs import other_queues
from reprieve.kueue.forecast import Waiter
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request
from reprieve_models import Plan

_MOST_FLAVORS = 4
_MOST_PINS = 12
_SMALLEST_POD = 0.25
"""A pod is cut below this part of its size only when nothing else helps."""

Move = Sequence[Knob]
"""Changes that are tried together, the mildest first."""


class Search:
    def __init__(self, probe: Probe, plan: Plan | None = None) -> None:
        """`plan` is a legal one that Kueue misses."""
        self._probe, self._plan, self._request = probe, plan, probe.request
        self._preemptor = Preemptor(probe.request)
        self._subject = probe.subject
        self._needs = [] if probe.request.second_pass else self._subject.editable(probe.request.needs)
        self._found = 0

    def alone(self) -> Iterator[Turns]:
        if self._probe.works({}):
            yield {}
            return
        request, subject = self._request, self._subject
        gate = (
            [job_changes.ungating(subject)] if request.eviction_ban and request.workload.closed_gates else []
        )
        rank: list[Knob] = []
        loosening: list[Knob] = []
        policy: list[Knob] = []
        size: list[Knob] = []
        quota: list[Knob] = []
        steering: list[Knob] = []
        yield from self._each([[k] for k in job_changes.priority(subject, request, ())], rank)
        yield from self._each(self._steering(), steering)
        yield from self._each(self._loosening(), loosening)
        yield from self._each(self._sizes(_SMALLEST_POD), size)
        yield from self._each(
            [gate, *queue_changes.policies(request), list(queue_changes.resume_others(request))], policy
        )
        limits: list[Knob] = []
        yield from self._each(
            [list(queue_changes.limits(self._preemptor, each)) for each in self._asks], limits
        )
        yield from self._each([self._quotas(each, beyond_use=False) for each in self._asks], quota)
        yield from self._each([self._side_quotas(each) for each in self._asks], [])
        others = chain(self._elsewhere(), queue_changes.search_order(request))
        yield from self._each([*([knob] for knob in others), list(placement_changes.uncordons(request))], [])
        # A change that is enough alone is left out of the combinations, which would only shrink to it.
        rank, limits = rank[:1], _distinct(limits)
        yield from self._each([[*loosening, *rank, *size], [*rank, *policy], [*limits, *rank, *policy]], [])
        yield from self._each([[knob, *rank] for knob in steering[:_MOST_PINS] if rank], [])
        if quota or not self._found:
            yield from self._each([[*self._quotas(each), *rank, *policy] for each in self._asks], [])
        if not self._found:
            yield from self._last_resort([*rank, *loosening, *policy])

    def in_line(self, line: Sequence[Waiter], too_late: Sequence[Turns], exact: bool) -> Iterator[Turns]:
        """Yield what starts it although others go first.

        `line` is its queue's, as far as itself. `too_late` would start it if it were alone. Unless
        `exact`, amounts are added up and not shrunk, as each step would play the whole line again.
        """
        probe, request, outlook = self._probe, self._request, self._probe.outlook
        rank = job_changes.priority(self._subject, request, [each.workload for each in probe.rivals])
        passing = [*rank, *queue_changes.passing(request, {each.queue for each in probe.rivals})]
        for base in too_late:
            for knob in passing:
                kept = {each: value for each, value in base.items() if each.code != knob.code}
                if turns := smallest([knob], partial(_works_with, probe, kept)):
                    yield {**kept, **turns}
        asked: Counter[Pair] = Counter()
        for other, entry in map(outlook.moment.head, line):
            asked.update(entry.usage or _asks(other, 0))
        limits = list(queue_changes.limits(self._preemptor, asked))
        for moves in [limits], [self._quotas(asked, beyond_use=False), self._quotas(asked)]:
            whole = ({knob: knob.most for knob in move} for move in moves if move)
            if turns := next(filter(probe.works, whole), None):
                yield (exact and smallest(list(turns), probe.works)) or turns
        if {} in too_late:
            elsewhere = ([knob] for knob in self._elsewhere(asked))
            yield from self._each([*self._sizes(_SMALLEST_POD, asked), *elsewhere], [])

    def _elsewhere(self, asked: Mapping[Pair, int] | None = None) -> Iterator[Knob]:
        if not self._request.reservation:
            lacking = self._lacking(asked or self._everywhere)
            yield from other_queues(self._subject)
            yield from neighbours.other_cohorts(self._request, lacking)
            yield from neighbours.other_flavors(self._request, lacking)

    def _lacking(self, asked: Mapping[Pair, int]) -> dict[Pair, int]:
        today, queue = self._preemptor.ledger(asked), self._preemptor.queue
        return {pair: gap for pair, n in asked.items() if (gap := n - today.available(queue, pair)) > 0}

    def _last_resort(self, mild: Move) -> Iterator[Turns]:
        order = [knob for knob in queue_changes.search_order(self._request) if knob.code != "flavor-order"]
        every = [*mild, *order, *self._quotas(self._everywhere), *placement_changes.uncordons(self._request)]
        for sizes in ([], self._sizes(_SMALLEST_POD), self._sizes(0)):
            for base in (every, every[len(mild) :]):
                if not self._found:
                    yield from self._each([[*base, *chain.from_iterable(sizes)]], [])

    def _each(self, moves: Sequence[Move], failed: list[Knob]) -> Iterator[Turns]:
        """Yield what is left of each move that works. The others' knobs are added to `failed`."""
        for move in moves:
            if turns := smallest(move, self._probe.works):
                self._found += 1
                yield turns
            else:
                failed += move

    def _steering(self) -> list[Move]:
        """Pins and orders exclude each other, so only the pins that a known plan needs go together."""
        pins = [
            (need.name, *each)
            for need in self._needs
            for each in placement_changes.pins(self._subject, self._request, need)
        ]
        planned = self._plan.flavors if self._plan else {}
        together = [knob for name, flavor, knob in pins if flavor in planned.get(name, {}).values()]
        orders = job_changes.orders(self._subject) if self._needs else ()
        alone = [*(knob for *_, knob in pins[:_MOST_PINS]), *orders]
        return [*([together] if together[1:] else []), *([knob] for knob in alone)]

    def _loosening(self) -> list[Move]:
        subject, request = self._subject, self._request
        by_flavor: dict[str, list[Knob]] = {}
        for need in self._needs:
            for flavor in nodes.flavors_of(request, need):
                by_flavor.setdefault(flavor.name, []).extend(
                    placement_changes.opening(subject, request, need, flavor)
                )
        kinds = (placement_changes.more_nodes, placement_changes.looser_topology, placement_changes.unsliced)
        on_nodes = [[knob for need in self._needs for knob in kind(subject, request, need)] for kind in kinds]
        return [*list(filter(None, by_flavor.values()))[:_MOST_FLAVORS], *on_nodes]

    def _sizes(self, at_least: float, asked: Mapping[Pair, int] | None = None) -> list[Move]:
        subject, short = self._subject, {name for _, name in self._lacking(asked or self._everywhere)}
        fewer = [knob for need in self._needs for knob in job_changes.fewer_pods(subject, need)]
        smaller = [
            knob
            for need in self._needs
            for resource in need.on_node
            if resource in short or need.placed
            for knob in job_changes.smaller_pods(subject, need, resource, at_least)
        ]
        return [fewer, smaller]

    def _quotas(self, asked: Mapping[Pair, int], beyond_use: bool = True) -> list[Knob]:
        """Enough to fit as things are; or also to stay within the nominal quota, and so to reclaim."""
        today, queue = self._preemptor.ledger(asked), self._preemptor.queue
        raises = {
            pair: amount + max(-today.available(queue, pair), today.surplus(queue, pair))
            if beyond_use
            else amount - today.available(queue, pair)
            for pair, amount in asked.items()
        }
        return queue_changes.quotas(self._request, asked, today, raises)

    def _side_quotas(self, asked: Mapping[Pair, int]) -> list[Knob]:
        """Where others use the queue's own quota, enough of its other resources lets it take that back."""
        knobs = self._quotas(asked)
        may_reclaim = self._preemptor.policies.reclaim.evicts
        return (
            [each for each in knobs if not each.doubtful]
            if may_reclaim and any(e.doubtful for e in knobs)
            else []
        )

    @cached_property
    def _asks(self) -> list[dict[Pair, int]]:
        """What it asks for with every pod set in its first flavor, in its second, and so on."""
        request, plan = self._request, self._plan
        asks = [request.amounts(plan.flavors, request.full_counts)] if plan and plan.flavors else []
        asks += (_asks(request, position) for position in range(_MOST_FLAVORS))
        return [each for index, each in enumerate(asks) if each not in asks[:index]]

    @cached_property
    def _everywhere(self) -> dict[Pair, int]:
        """The most that it could ask of each pair."""
        most: dict[Pair, int] = {}
        for need in self._request.needs:
            for slot in need.slots:
                for pair in ((flavor, name) for flavor in open_flavors(slot) for name in slot.per_pod):
                    most[pair] = most.get(pair, 0) + slot.amounts(need.count)[pair[1]]
        return most


def _works_with(probe: Probe, base: Turns, more: Turns) -> bool:
    return probe.works({**base, **more})


def _asks(request: Request, position: int) -> dict[Pair, int]:
    picks = [open_flavors(scan)[: position + 1] for scan in request.scans]
    return (
        request.amounts(request.flavors(each[-1] for each in picks), request.full_counts)
        if all(picks)
        else {}
    )


def _distinct(knobs: Sequence[Knob]) -> list[Knob]:
    """Of knobs for the same setting, keep the one that goes furthest."""
    return list({knob.words(0): knob for knob in sorted(knobs, key=lambda knob: knob.most)}.values())
