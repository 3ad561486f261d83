"""This module works out what a preemptor lacks in a state, to compare with what Kueue's message says."""

from collections.abc import Collection, Mapping

from reprieve.kueue.auditing.cases import Versions, workload_of
from reprieve.kueue.cache.holdings import Holding, Pair, holding_of
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.request import Counts, Request
from reprieve.store import Entry

FirstFlavor = Mapping[tuple[str, str], int]
"""For a pod set and a resource, the place of the flavor at which the scan starts."""


def needs_an_eviction(request: Request) -> bool:
    """Whether sums alone show that quota is short in every flavor, even once the evicted have left."""
    if request.spare_pods or request.reservation:
        return False
    after = Shortages(request, request.full_counts, gone=())
    return not after.leave_room(after.found({}, {}))


class Shortages:
    """What the first pod set lacks in each flavor of its scan."""

    def __init__(self, request: Request, counts: Counts, gone: Collection[str] | None = None) -> None:
        """With `gone`, those Workloads and all that are already evicted count as having left."""
        self._gone = gone
        self._request, self._first = request, request.needs[0]
        party = next(each for each in request.parties if any(need is self._first for need in each.needs))
        self._asked = {
            (flavor, name): (place, amount)
            for scan in party.scans
            for name, amount in scan.amounts(counts).items()
            for place, flavor in enumerate(scan.flavors)
        }
        """Each amount, after the place of its flavor in the scan."""
        self._ledger = Ledger(request.table.tree, request.table.usage, self._asked)
        self._holdings: dict[int, Holding | None] = {}
        self._options = [
            [[(flavor, name) for name in names] for flavor in scan.flavors if flavor not in scan.refusals]
            for scan in party.scans
            for names in [scan.amounts(counts)]
        ]
        """For each resource group, the pairs of each flavor that may be taken."""
        if gone is not None:
            draining = request.table.holdings[: request.table.draining_count]
            for holding in {*draining, *filter(None, map(request.snapshot.holding, gone))}:
                self._shift(self._ledger, holding, -1)

    def found(self, first_flavor: FirstFlavor, versions: Versions) -> dict[Pair, int]:
        """Return what a scan from these flavors lacks, which is zero or less where it fits.

        `versions` are of other Workloads. To count them here is far cheaper than to build a state with them.
        """
        ledger, queue = self._under(versions) if versions else self._ledger, self._request.member.index
        return {
            pair: amount - max(0, ledger.available(queue, pair))
            for pair, (place, amount) in self._asked.items()
            if place >= first_flavor.get((self._first.name, pair[1]), 0)
        }

    def leave_room(self, lacked: Mapping[Pair, int], but_for: Collection[str] = ()) -> bool:
        """Whether each resource group has a flavor that was scanned, and lacks nothing but for these."""
        enough = {pair for pair, amount in lacked.items() if amount <= 0 or pair[1] in but_for}
        return all(any(map(enough.issuperset, options)) for options in self._options)

    def _under(self, versions: Versions) -> Ledger:
        snapshot, ledger = self._request.snapshot, self._ledger.copy()
        for (_, key), entry in versions.items():
            for holding, sign in ((snapshot.holding(key), -1), (self._holding(entry), +1)):
                if holding and not self._has_left(holding):
                    self._shift(ledger, holding, sign)
        return ledger

    def _has_left(self, holding: Holding) -> bool:
        return self._gone is not None and (holding.draining or holding.name in self._gone)

    def _shift(self, ledger: Ledger, holding: Holding, sign: int) -> None:
        if (queue := self._request.table.tree.home.queues.get(holding.queue)) is not None:
            ledger.shift(queue, holding.usage, sign)

    def _holding(self, entry: Entry | None) -> Holding | None:
        """The caller keeps its entries alive, so their identities can be keys."""
        if id(entry) not in self._holdings:
            workload, settings = workload_of(entry), self._request.snapshot.settings
            self._holdings[id(entry)] = holding_of(workload, settings) if workload else None
        return self._holdings[id(entry)]
