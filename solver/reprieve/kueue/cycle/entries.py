"""One scheduling cycle: the order among the queues' heads, and what becomes of each.

This follows `schedule` in Kueue's `scheduler/scheduler.go`, and `fair_sharing_iterator.go`.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from reprieve.kueue.api.settings import Settings
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.greedy import Nomination
from reprieve.kueue.preemption.policies import policies_of
from reprieve_models.queues import ClusterQueue

Rank = tuple[int, float, str]
"""Priority negated, the time of queueing, and a name or UID. The least goes first."""
Outcome = Literal["admitted", "preempts", "skipped", "reserves", "blocked"]


class Evictee(Protocol):
    """A running Workload that a head would evict, which Kueue calls a target. A `Holding` is one."""

    @property
    def name(self) -> str: ...

    @property
    def queue(self) -> str: ...

    @property
    def usage(self) -> Mapping[Pair, int]: ...


class CycleEntry(NamedTuple):
    """A head with what it would take, and from whom, if it were alone. It is Kueue's `entry`."""

    name: str
    queue: int
    rank: Rank
    usage: Mapping[Pair, int]
    """Empty if no flavor could ever do."""
    victims: Sequence[Evictee] = ()
    blocked: bool = False
    nomination: Nomination = Nomination("blocked")
    """The flavors, counts and placement behind `usage`. `process_entries` only passes it on."""
    rejected: bool = False
    """Kueue's last check, or the API server, refuses it for something other than quota."""
    second_pass: bool = False


class EntryResult(NamedTuple):
    """What becomes of one head in one cycle."""

    entry: CycleEntry
    outcome: Outcome
    """`skipped` is tried again at once: an earlier head has its room or a victim, or the last check of
    its fit fails. `reserves` is `blocked` too, and keeps quota from the heads after it."""
    taken: Mapping[Pair, int]
    """The quota that later heads of this cycle cannot have."""

    @property
    def starts(self) -> bool:
        """Whether Kueue acts for it: by admitting it, or by evicting."""
        return self.outcome in ("admitted", "preempts")


class Nodes(Protocol):
    """The nodes that the heads of one cycle compete for."""

    def claim(self, entry: CycleEntry, leaving: Collection[Evictee]) -> CycleEntry | None:
        """Take an entry's nodes for the cycle. Return it as placed, or None if they are taken."""

    def is_free(self, entry: CycleEntry) -> bool:
        """Whether the nodes that it has claimed have room before any victim has left."""


class TreeEntries(NamedTuple):
    """The heads of one cohort tree."""

    entries: Sequence[CycleEntry]
    today: Ledger
    """It is left as it is. With fair sharing it must follow every pair."""


def reserves(queue: ClusterQueue) -> bool:
    """A queue that cannot be sure to reclaim its quota keeps it for a blocked head."""
    return not policies_of(queue).reclaim.ignores_priority


def process_entries(
    trees: Iterable[TreeEntries], nodes: Nodes, settings: Settings, waits_for_victims: bool = False
) -> list[EntryResult]:
    """Give each head its turn. Trees share no quota, but may share nodes.

    Kueue admits a head that fits only once the victims of another have gone. A run over time cannot let both
    run at once, so with `waits_for_victims` that head is skipped.
    """
    leaving, done = dict[str, Evictee](), list[EntryResult]()
    for entry, tree in _in_order([_TreeInCycle(*each) for each in trees], settings):
        turn = EntryResult(entry, "blocked" if entry.blocked else "skipped", {})
        if entry.blocked:
            queue = tree.ledger.tree.members[entry.queue].queue
            if entry.usage and queue and reserves(queue):
                nodes.claim(entry, ())
                turn = EntryResult(entry, "reserves", _reservation(entry, tree.ledger))
        elif not entry.rejected and not any(victim.name in leaving for victim in entry.victims):
            fits = _fits(entry, _without([*leaving.values(), *entry.victims], tree.ledger))
            if fits and (placed := nodes.claim(entry, leaving.values())):
                turn = EntryResult(placed, "preempts" if entry.victims else "admitted", entry.usage)
                may_wait = waits_for_victims and leaving and not entry.victims
                if may_wait and not (tree.is_free(entry) and nodes.is_free(placed)):
                    turn = turn._replace(outcome="skipped")
                leaving.update((victim.name, victim) for victim in entry.victims)
        tree.take(turn)
        done.append(turn)
    return done


class _TreeInCycle:
    """One tree's heads, and its usage as the turns so far have left it."""

    def __init__(self, entries: Sequence[CycleEntry], today: Ledger) -> None:
        self.entries, self.ledger, self._today = entries, today.copy(), today
        self._admitted: list[CycleEntry] = []

    def take(self, turn: EntryResult) -> None:
        self.ledger.shift(turn.entry.queue, turn.taken, +1)
        if turn.outcome == "admitted":
            self._admitted.append(turn.entry)

    def is_free(self, entry: CycleEntry) -> bool:
        """Whether it fits beside all that hold quota now."""
        ledger = self._today.copy(entry.usage)
        for each in self._admitted:
            ledger.shift(each.queue, each.usage, +1)
        return _fits(entry, ledger)


def _fits(entry: CycleEntry, ledger: Ledger) -> bool:
    return all(amount <= ledger.available(entry.queue, pair) for pair, amount in entry.usage.items())


def _without(victims: Sequence[Evictee], ledger: Ledger) -> Ledger:
    ledger = ledger.copy() if victims else ledger
    for victim in victims:
        if (queue := ledger.tree.queues.get(victim.queue)) is not None:
            ledger.shift(queue, victim.usage, -1)
    return ledger


def _borrowing(entry: CycleEntry, today: Ledger) -> int:
    """Return the height of the lowest subtree whose own quota would hold the entry."""
    ledger, path = _without(entry.victims, today), today.tree.members[entry.queue].path
    levels = (ledger.covering_level(entry.queue, dict([want])) for want in entry.usage.items())
    return today.tree.height[path[min(max(levels, default=0), len(path) - 1)]]


def _reservation(entry: CycleEntry, ledger: Ledger) -> Mapping[Pair, int]:
    """A blocked head keeps what it asks for, up to the most that its queue may use."""
    kept = {}
    for pair, amount in entry.usage.items():
        limit = ledger.tree.quota(pair).ceiling[entry.queue]
        left = amount if limit is None else limit - ledger.used[pair][entry.queue]
        if left > 0:
            kept[pair] = min(amount, left)
    return kept


def _in_order(trees: Sequence[_TreeInCycle], settings: Settings) -> Iterable[tuple[CycleEntry, _TreeInCycle]]:
    """Without fair sharing a second pass goes first, and then who borrows least, in whichever tree.

    With it, the lowest share of a tree does. Kueue then takes the trees in no fixed order, and we by name.
    """
    if settings.strategies:
        by_name = sorted(trees, key=lambda each: each.ledger.tree.name)
        return ((entry, tree) for tree in by_name for entry in _by_share(tree.entries, tree.ledger, settings))

    def standing(head: tuple[CycleEntry, _TreeInCycle]) -> tuple[object, ...]:
        entry, tree = head
        return not entry.second_pass, _borrowing(entry, tree.ledger), _seniority(entry, settings)

    heads = [(entry, tree) for tree in trees for entry in tree.entries]
    return sorted(heads, key=standing) if heads[1:] else heads


def _seniority(entry: CycleEntry, settings: Settings) -> tuple[object, ...]:
    return entry.rank if settings.on("PrioritySortingWithinCohort") else entry.rank[1:]


def _by_share(entries: Sequence[CycleEntry], ledger: Ledger, settings: Settings) -> Iterator[CycleEntry]:
    """Each turn is decided on the ledger as the turns before it left it."""
    left = list(entries)
    while left:
        winner = _winner(left, ledger, settings, 1)
        left = [entry for entry in left if entry is not winner]
        yield winner


def _winner(entries: Sequence[CycleEntry], ledger: Ledger, settings: Settings, depth: int) -> CycleEntry:
    """Each child of a cohort sends its best entry, and the one that leaves the lowest share wins."""
    if len(entries) == 1:
        return entries[0]
    children: dict[int, list[CycleEntry]] = {}
    for entry in entries:
        children.setdefault(ledger.tree.members[entry.queue].path[-1 - depth], []).append(entry)

    def standing(child: int) -> tuple[object, ...]:
        entry = sent[child]
        ledger.shift(entry.queue, entry.usage, +1)
        borrows, share = ledger.is_over(child, entry.usage), ledger.share(child)
        ledger.shift(entry.queue, entry.usage, -1)
        goes_last = borrows and settings.on("FairSharingPrioritizeNonBorrowing")
        return goes_last, share, _seniority(entry, settings)

    sent = {child: _winner(own, ledger, settings, depth + 1) for child, own in children.items()}
    return sent[min(sent, key=standing)]
