"""This module runs one of Kueue's scheduling cycles over the jobs of a replay."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from reprieve.kueue.api.settings import Settings
from reprieve.kueue.cycle.entries import CycleEntry, Evictee, TreeEntries, process_entries
from reprieve.kueue.cycle.nodes import NodeClaims
from reprieve.kueue.greedy import Nomination, Placer
from reprieve.placement.layout import Amounts, LeafKey
from reprieve.simulation.replay.jobs import Nominee, SimulatedJob
from reprieve.simulation.replay.nodes import NodeCache
from reprieve.simulation.replay.scheduler import Scheduler

_Heads = Mapping[Scheduler, tuple[Sequence[Nominee], Sequence[SimulatedJob]]]
"""For each tree, the heads that have a way to start, and the blocked ones."""
_Turn = tuple[Scheduler, Nominee, bool]
"""A nominee, and whether it may go ahead."""


def cycle(trees: Iterable[Scheduler], settings: Settings) -> bool:
    """Try the head of each queue in these trees once. Return whether anything changed."""
    heads, changed = {tree: tree.heads() for tree in trees}, False
    for tree, nominee, starts in _turns(heads, settings):
        if not starts:
            changed |= tree.pass_over(nominee.job, "skipped")
        elif nominee.victims:
            changed |= tree.evict_for(nominee, is_stale=changed)
        else:
            tree.admit(nominee)
            changed = True
    for tree, (_, blocked) in heads.items():
        for job in blocked:
            changed |= tree.pass_over(job, "blocked")
    return changed


def _turns(heads: _Heads, settings: Settings) -> list[_Turn]:
    """Return the nominees in Kueue's order, each as placed, once the blocked heads have reserved theirs."""
    nominated = [(tree, each) for tree, (nominees, _) in heads.items() for each in nominees]
    if not nominated:
        return []
    kept = [(tree, each) for tree, (_, jobs) in heads.items() for each in map(tree.reservation, jobs) if each]
    (its_tree, first), *others = nominated + kept
    if not (others or first.victims) and its_tree.cache.has_room(first.job.queue, first.assignment.usage):
        return [(its_tree, first, True)]

    entries: dict[Scheduler, list[CycleEntry]] = defaultdict(list)
    for tree, nominee in nominated:
        entries[tree].append(_entry(tree, nominee, blocked=False))
    for tree, nominee in kept:
        entries[tree].append(_entry(tree, nominee, blocked=True))
    trees = [TreeEntries(own, tree.cache.ledger) for tree, own in entries.items()]
    nodes = _ReplayNodes(its_tree.cache.nodes, [nominee for _, nominee in nominated + kept])
    done = process_entries(trees, nodes, settings, waits_for_victims=True)

    named, turns = {nominee.job.name: (tree, nominee) for tree, nominee in nominated}, []
    for turn in done:
        if turn.entry.name in named:
            tree, nominee = named[turn.entry.name]
            placed = nominee.assignment.at(turn.entry.nomination.placement)
            turns.append((tree, nominee._replace(assignment=placed), turn.starts))
    return turns


def _entry(tree: Scheduler, nominee: Nominee, blocked: bool) -> CycleEntry:
    job, usage = nominee.job, nominee.assignment.usage
    nomination = Nomination("blocked", placement=nominee.assignment.placement)
    queue = tree.cache.tree.queues[job.queue]
    return CycleEntry(job.name, queue, job.rank, usage, nominee.victims, blocked, nomination)


class _ReplayNodes(NodeClaims):
    """The nodes as the replay has them."""

    def __init__(self, nodes: NodeCache, nominees: Sequence[Nominee]) -> None:
        super().__init__()
        self._nodes, self._nominees = nodes, {each.job.name: each for each in nominees}
        self._victims = {each.name: each for nominee in nominees for each in nominee.victims}

    def _placer(self, entry: CycleEntry) -> Placer | None:
        return self._nominees[entry.name].assignment.placer

    def _used(self, entry: CycleEntry, gone: Iterable[Evictee]) -> Mapping[LeafKey, Amounts]:
        return self._nodes.without(request for each in gone for request in self._victims[each.name].on_nodes)
