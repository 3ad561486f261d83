"""The search for patches that start a Workload: single ones, then combinations, each minimised."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

from reprieve.common.lazy import cached_property
from reprieve.diagnosis.editing import SMALLEST_POD, Patch, PatchSet
from reprieve.diagnosis.shrinking import smallest
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.diagnosis.causes import nodes
from reprieve.kueue.diagnosis.causes.shortage import open_flavors
from reprieve.kueue.diagnosis.fixes import job_changes, neighbours, placement_changes, queue_changes
from reprieve.kueue.diagnosis.fixes.dry_run import DryRun
from reprieve.kueue.diagnosis.fixes.repairs import other_queues
from reprieve.kueue.forecast import QueuedWorkload
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request

_MOST_FLAVORS = 4
"""The most flavors of a pod set for which more quota or looser constraints are tried."""
_MOST_PINS = 12
"""The most node selectors that are tried, each of which pins a pod set to one flavor."""


Move = Sequence[Patch]
"""Changes that are tried together, the mildest first."""


class FixSearch:
    """The search for the patches that start one Workload, each of them tested by a dry run."""

    def __init__(self, dry_run: DryRun, flavors: dict[str, dict[str, str]]) -> None:
        """`flavors` are those of a legal plan that Kueue misses, if there is one."""
        self._dry_run, self._flavors = dry_run, flavors
        self._request, self._job = dry_run.request, dry_run.job
        self._preemptor = Preemptor(dry_run.request)
        self._needs = [] if dry_run.request.second_pass else self._job.editable(dry_run.request.needs)
        self._found = 0
        self._is_renewed = False
        """Submitting the job again is enough. Any other change to it would then work too, for that reason."""

    def alone(self) -> Iterator[PatchSet]:
        """Yield what starts it if nobody else waits. That is no patch at all if it starts as it is.

        Each kind of patch is tried by itself, and only those that fail are then combined: a combination
        with one that is enough alone would only shrink to that one.
        """
        if self._dry_run.works({}):
            yield {}
            return
        request, job, each = self._request, self._job, self._each
        yield from each([patch] for patch in job_changes.renewals(job))
        self._is_renewed = job.exists and bool(self._found)
        gate = [job_changes.ungating(job)] if request.eviction_ban and request.workload.closed_gates else []
        rank = (yield from each([patch] for patch in job_changes.priority(job, request, ())))[:1]
        steering = yield from each(self._steering())
        loosening = yield from each(self._loosening())
        size = yield from each(self._sizes(SMALLEST_POD))
        resuming = list(queue_changes.resume_others(request))
        policy = yield from each([gate, *queue_changes.policies(request), resuming])
        limits = yield from each(list(queue_changes.limits(self._preemptor, ask)) for ask in self._asks)
        quota = yield from each(self._quotas(ask, beyond_use=False) for ask in self._asks)
        yield from each(self._side_quotas(ask) for ask in self._asks)
        yield from each([patch] for patch in chain(self._elsewhere(), queue_changes.search_order(request)))
        yield from each([list(placement_changes.uncordons(request))])
        furthest = {patch.setting: patch for patch in sorted(limits, key=lambda patch: patch.most)}.values()
        yield from each([[*loosening, *rank, *size], [*rank, *policy], [*furthest, *rank, *policy]])
        yield from each([patch, *rank] for patch in steering[:_MOST_PINS] if rank)
        if quota or not self._found:
            yield from each([*self._quotas(ask), *rank, *policy] for ask in self._asks)
        if not self._found:
            yield from self._last_resort([*rank, *loosening, *policy])

    def in_line(
        self, line: Sequence[QueuedWorkload], too_late: Sequence[PatchSet], exact: bool
    ) -> Iterator[PatchSet]:
        """Yield what starts it although others go first.

        `line` is its queue's, as far as itself. `too_late` would start it if it were alone. Unless
        `exact`, amounts are added up and not shrunk, as each step would play the whole line again.
        """
        dry_run, request, analysis = self._dry_run, self._request, self._dry_run.analysis
        rank = job_changes.priority(self._job, request, [each.workload for each in dry_run.rivals])
        passing = [*rank, *queue_changes.passing(request, {each.queue for each in dry_run.rivals})]
        for base in too_late:
            for patch in passing:
                kept = {each: value for each, value in base.items() if each.code != patch.code}
                if patch_set := smallest([patch], partial(_works_with, dry_run, kept)):
                    yield {**kept, **patch_set}
        asked: Counter[Pair] = Counter()
        for other, entry in map(analysis.moment.head, line):
            asked.update(entry.usage or _asks(other, 0))
        limits = list(queue_changes.limits(self._preemptor, asked))
        for moves in [limits], [self._quotas(asked, beyond_use=False), self._quotas(asked)]:
            whole = ({patch: patch.most for patch in move} for move in moves if move)
            if patch_set := next(filter(dry_run.works, whole), None):
                yield (exact and smallest(list(patch_set), dry_run.works)) or patch_set
        if {} in too_late:
            elsewhere = ([patch] for patch in self._elsewhere(asked))
            yield from self._each([*self._sizes(SMALLEST_POD, asked), *elsewhere])

    def _elsewhere(self, asked: Mapping[Pair, int] | None = None) -> Iterator[Patch]:
        if not self._request.reservation:
            lacking = self._lacking(asked or self._everywhere)
            yield from other_queues(self._job)
            yield from neighbours.other_cohorts(self._request, lacking)
            yield from neighbours.other_flavors(self._request, lacking)

    def _lacking(self, asked: Mapping[Pair, int]) -> dict[Pair, int]:
        today, queue = self._preemptor.ledger(asked), self._preemptor.queue
        return {pair: gap for pair, n in asked.items() if (gap := n - today.available(queue, pair)) > 0}

    def _last_resort(self, mild: Move) -> Iterator[PatchSet]:
        order = [patch for patch in queue_changes.search_order(self._request) if patch.code != "flavor-order"]
        every = [*mild, *order, *self._quotas(self._everywhere), *placement_changes.uncordons(self._request)]
        for sizes in ([], self._sizes(SMALLEST_POD), self._sizes(0)):
            for base in (every, every[len(mild) :]):
                if not self._found:
                    yield from self._each([[*base, *chain.from_iterable(sizes)]])

    def _each(self, moves: Iterable[Move]) -> Generator[PatchSet, None, list[Patch]]:
        """Yield the least of each move that works, and return the patches of those that do not."""
        failed: list[Patch] = []
        for whole in moves:
            move = [patch for patch in whole if not (self._is_renewed and patch.by == "owner")]
            if patch_set := smallest(move, self._dry_run.works):
                self._found += 1
                yield patch_set
            else:
                failed += move
        return failed

    def _steering(self) -> list[Move]:
        """Pins and orders exclude each other, so only the pins that a known plan needs go together."""
        pins = [
            (need.name, *each)
            for need in self._needs
            for each in placement_changes.pins(self._job, self._request, need)
        ]
        together = [patch for name, flavor, patch in pins if flavor in self._flavors.get(name, {}).values()]
        orders = job_changes.orders(self._job) if self._needs else ()
        alone = [*(patch for *_, patch in pins[:_MOST_PINS]), *orders]
        return [*([together] if together[1:] else []), *([patch] for patch in alone)]

    def _loosening(self) -> list[Move]:
        job, request = self._job, self._request
        by_flavor: dict[str, list[Patch]] = {}
        for need in self._needs:
            for flavor in nodes.flavors_of(request, need):
                by_flavor.setdefault(flavor.name, []).extend(
                    placement_changes.opening(job, request, need, flavor)
                )
        kinds = (placement_changes.more_nodes, placement_changes.looser_topology, placement_changes.unsliced)
        on_nodes = [[patch for need in self._needs for patch in kind(job, request, need)] for kind in kinds]
        return [*list(filter(None, by_flavor.values()))[:_MOST_FLAVORS], *on_nodes]

    def _sizes(self, at_least: float, asked: Mapping[Pair, int] | None = None) -> list[Move]:
        job, short = self._job, {name for _, name in self._lacking(asked or self._everywhere)}
        fewer = [patch for need in self._needs for patch in job_changes.fewer_pods(job, need)]
        smaller = [
            patch
            for need in self._needs
            for resource in need.on_node
            if resource in short or need.placed
            for patch in job_changes.smaller_pods(job, need, resource, at_least)
        ]
        return [fewer, smaller]

    def _quotas(self, asked: Mapping[Pair, int], beyond_use: bool = True) -> list[Patch]:
        """Enough to fit as things are; or also to stay within the nominal quota, and so to reclaim."""
        today, queue = self._preemptor.ledger(asked), self._preemptor.queue
        raises = {
            pair: amount + max(-today.available(queue, pair), today.surplus(queue, pair))
            if beyond_use
            else amount - today.available(queue, pair)
            for pair, amount in asked.items()
        }
        return queue_changes.quotas(self._request, asked, today, raises)

    def _side_quotas(self, asked: Mapping[Pair, int]) -> list[Patch]:
        """Where others use the queue's own quota, enough of its other resources lets it take that back."""
        patches = self._quotas(asked)
        if self._preemptor.policies.reclaim.evicts and any(each.doubtful for each in patches):
            return [each for each in patches if not each.doubtful]
        return []

    @cached_property
    def _asks(self) -> list[dict[Pair, int]]:
        """What it asks for with every pod set in its first flavor, in its second, and so on."""
        request = self._request
        asks = [request.amounts(self._flavors, request.full_counts)] if self._flavors else []
        asks += (_asks(request, position) for position in range(_MOST_FLAVORS))
        return [each for index, each in enumerate(asks) if each not in asks[:index]]

    @cached_property
    def _everywhere(self) -> dict[Pair, int]:
        """The most that it could ask of each pair."""
        most: Counter[Pair] = Counter()
        for need in self._request.needs:
            for slot in need.slots:
                amounts = slot.amounts(need.count)
                most.update({(f, name): amounts[name] for f in open_flavors(slot) for name in slot.per_pod})
        return most


def _works_with(dry_run: DryRun, base: PatchSet, more: PatchSet) -> bool:
    return dry_run.works({**base, **more})


def _asks(request: Request, position: int) -> dict[Pair, int]:
    """Return what it asks for with each pod set in the flavor at this position, or else in its last."""
    picks = [open_flavors(scan)[: position + 1] for scan in request.scans]
    if not all(picks):
        return {}
    return request.amounts(request.flavors(each[-1] for each in picks), request.full_counts)
