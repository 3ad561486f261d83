"""This module tracks the quota in use in one cohort tree, and what follows from it for a waiting job.

Most tries of a job surely fit or surely fail. Answering those here, without asking a policy, is what makes
a replay of weeks take seconds.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from reprieve.kueue.cache.hierarchy import Tree
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.cycle.entries import reserves
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.simulation.replay.jobs import SimulatedJob
from reprieve.simulation.replay.nodes import NodeCache
from reprieve.simulation.replay.shapes import Assignment, FlavorOption, JobShape


class Tally:
    """This adds up what some of the jobs of one cohort tree hold, by queue and priority."""

    def __init__(self, tree: Tree) -> None:
        self._queues = tree.queues
        self._held: dict[tuple[int, Pair], Counter[int]] = defaultdict(Counter)
        """For a queue and a pair, what each priority holds."""
        self._holders: dict[int, Counter[int]] = defaultdict(Counter)
        """For a queue, how many jobs of each priority hold quota."""

    def shift(self, job: SimulatedJob, sign: int) -> None:
        queue, priority = self._queues[job.queue], job.shape.priority
        for pair, amount in job.usage.items():
            self._held[queue, pair][priority] += sign * amount
        self._holders[queue][priority] += sign

    def held(self, queue: int, pair: Pair, below: float) -> int:
        """Return what a queue's jobs hold whose priority is below a limit."""
        return sum([amount for priority, amount in self._held[queue, pair].items() if priority < below])

    def has_jobs(self, queue: int, below: float) -> bool:
        """Whether a queue has a job that holds quota and whose priority is below a limit."""
        return any(jobs for priority, jobs in self._holders[queue].items() if priority < below)


class QuotaCache:
    """This is the quota in use in one cohort tree: the replay's counterpart of Kueue's scheduler cache."""

    def __init__(self, tree: Tree, nodes: NodeCache) -> None:
        covered = {
            (flavor.name, resource)
            for member in tree.members
            for group in (member.queue.resource_groups if member.queue else ())
            for flavor in group.flavors
            for resource in group.covered_resources
        }
        pairs = sorted({*tree.declared[0], *covered})
        self.tree, self.nodes = tree, nodes
        self.ledger = Ledger(tree, {pair: [0] * len(tree.members) for pair in pairs})
        self.tally = Tally(tree)
        self.draining = 0
        self._room: dict[tuple[int, Pair], int] = {}
        self._borrowers: dict[tuple[Pair, ...], list[int]] = {}

    def shift(self, job: SimulatedJob, sign: int) -> None:
        """Charge (+1) or release (-1) the quota and the nodes that a job holds."""
        self.ledger.shift(self.tree.queues[job.queue], job.usage, sign)
        self.tally.shift(job, sign)
        self.draining += 0 if job.evicted_at is None else sign or 1
        self.nodes.shift(job.on_nodes, sign)
        self._room.clear()
        self._borrowers.clear()

    def room(self, queue: int, pair: Pair) -> int:
        """Return how much more of a flavor's resource a queue can get, borrowing included."""
        room = self._room.get((queue, pair))
        if room is None:
            room = self._room[queue, pair] = self.ledger.available(queue, pair)
        return room

    def borrowers(self, pairs: tuple[Pair, ...]) -> list[int]:
        """Return the queues that use more than their quota of any of these."""
        if pairs not in self._borrowers:
            self._borrowers[pairs] = [e for e in self.tree.queues.values() if self.ledger.is_over(e, pairs)]
        return self._borrowers[pairs]

    def has_room(self, queue: str, usage: Mapping[Pair, int]) -> bool:
        return all(amount <= self.room(self.tree.queues[queue], pair) for pair, amount in usage.items())


class FitBounds:
    """This tells whether jobs of one shape surely fit, or surely cannot start whoever is evicted.

    Every policy must agree with an answer given here. In doubt there is no answer, and the policy is asked.
    """

    def __init__(self, shape: JobShape, cache: QuotaCache) -> None:
        preemptor, fungibility = Preemptor(shape.request), shape.request.queue.fungibility
        self.shape, self._cache, self.queue = shape, cache, preemptor.queue
        self._own_below = preemptor.policies.own.highest_victim(shape.priority) + 1
        self._others_below = preemptor.policies.reclaim.highest_victim(shape.priority) + 1
        self.has_rules = preemptor.rules is not None
        """A PreemptionConfig may name any job, so nothing here bounds its victims."""
        self._others = [each for each in preemptor.tree.queues.values() if each != self.queue]
        may_exceed_nominal = preemptor.may_borrow or preemptor.strategies or len(preemptor.path) > 2
        self._stays_within_nominal = not (may_exceed_nominal or self.has_rules)
        is_only_way = all(len(options) == 1 for options in shape.options)
        self._takes_first_fit = shape.is_plain and (is_only_way or fungibility == type(fungibility)())
        self.keeps_victims = is_only_way and not preemptor.strategies
        """Evicted jobs are tried first, which can lead to another flavor, or to other victims by shares."""
        self.reserves = reserves(shape.request.queue)
        self._is_direct = shape.is_plain and is_only_way and self._stays_within_nominal
        self.is_simple = self._is_direct and not self.reserves and not shape.request.needs_nodes
        """For such a shape, a job that is not hopeless almost always has a plan."""
        self._by_quota_alone = len(shape.options) <= 1 and shape.is_plain and not shape.request.needs_nodes
        self._reclaims_any = preemptor.policies.reclaim.ignores_priority
        self._is_foreseeable = (
            self._is_direct
            and self._by_quota_alone
            and bool(shape.options)
            and not ("pods" in shape.demand or shape.request.eviction_ban)
            and not preemptor.policies.own.by_age
            and bool(preemptor.tree.active.all())
        )

    def first_fit(self) -> Assignment | None:
        """Return Kueue's flavors and placement for a job that surely fits."""
        found = self._first_flavors()
        if found is None or not self.shape.request.needs_nodes:
            return found
        if found.placer is None or not found.placer.gangs:
            return None
        placement = found.placer.placement(self._cache.nodes.capacity(found.placer))
        return found.at(placement) if placement else None

    def _first_flavors(self) -> Assignment | None:
        if not self._takes_first_fit:
            return None
        room, queue = self._cache.room, self.queue
        picks: tuple[str, ...] = ()
        taken: dict[Pair, int] = {}
        for options in self.shape.options:
            for flavor, asked in options:
                for pair, amount in asked:
                    if amount + taken.get(pair, 0) > room(queue, pair):
                        break
                else:
                    picks += (flavor,)
                    for pair, amount in asked:
                        taken[pair] = taken.get(pair, 0) + amount
                    break
            else:
                return None
        return self.shape.assignment(picks)

    def is_hopeless(self) -> bool:
        """Whether the job surely cannot start, whoever is evicted: for want of quota, or else of nodes."""
        return not self.has_rules and (self.lacks_quota(self._cache.tally) or self._lacks_nodes())

    def might_move(self) -> bool:
        """Whether moving other jobs could start it. They keep their quota, so it must fit beside them."""
        return self.shape.request.needs_nodes and not (self.shape.is_plain and self.is_short())

    def _lacks_nodes(self) -> bool:
        """Whether its pods do not fit on the nodes as they are, and it may evict nobody.

        That is so if its own queue has no victim, and it would borrow, which bars a reclaim (rule K4).
        """
        shape, cache = self.shape, self._cache
        if not (self._is_direct and shape.request.needs_nodes):
            return False
        if cache.tally.has_jobs(self.queue, self._own_below):
            return False
        options = [only for [only] in shape.options]
        if not any(self._must_borrow(asked, cache.tally) for each in options for asked in each.asked):
            return False
        placer = shape.assignment(tuple(each.flavor for each in options)).placer
        return placer is not None and len(placer.gangs) == 1 and not cache.nodes.capacity(placer).packs()

    def lacks_quota(self, victims: Tally) -> bool:
        """Whether some resource group of some pod set surely gets no flavor, whichever of these go."""
        if self.shape.is_plain:
            for options in self.shape.options:
                for option in options:
                    if self._might_get(option, victims):
                        break
                else:
                    return True
        return False

    def surely_evicts(self) -> bool:
        """Whether Kueue surely has victims to evict for a job that neither fits nor is hopeless."""
        cache, queue, tally = self._cache, self.queue, self._cache.tally
        if not self._is_foreseeable or cache.draining:
            return False
        [[option]] = self.shape.options
        own = {pair: tally.held(queue, pair, self._own_below) for pair, _ in self.shortages(option)}
        if all(short <= own[pair] for pair, short in self.shortages(option)):
            return True
        # It reclaims. That works if it ends within its quota, and can bring all borrowers down to theirs.
        surplus = cache.ledger.surplus
        return all(
            surplus(queue, pair) + amount <= own.get(pair, 0) for pair, amount in option.asked
        ) and all(
            surplus(queue, pair) < 0
            and (
                self._reclaims_any
                or all(surplus(q, pair) <= tally.held(q, pair, self._others_below) for q in self._others)
            )
            for pair in own
        )

    def shortages(self, option: FlavorOption) -> Iterator[tuple[Pair, int]]:
        for pair, amount in option.asked:
            if (short := amount - self._cache.room(self.queue, pair)) > 0:
                yield pair, short

    def is_short(self) -> bool:
        """Whether some resource group of some pod set has no flavor with room now."""
        return any(all(any(self.shortages(each)) for each in options) for options in self.shape.options)

    def victims_below(self, option: FlavorOption) -> list[float]:
        """Return, for each member of the tree, a priority that all its possible victims are below."""
        below = [float("-inf")] * len(self._cache.tree.members)
        below[self.queue] = self._own_below
        for queue in self._losers(option):
            below[queue] = self._others_below
        return below

    def _might_get(self, option: FlavorOption, victims: Tally) -> bool:
        cache, queue, reclaims = self._cache, self.queue, False
        for pair, short in self.shortages(option):
            if pair[1] == "pods":
                # Kueue's search for victims ignores this quota, and may nominate victims that are too few.
                others = (victims.has_jobs(each, self._others_below) for each in self._others)
                if victims.has_jobs(queue, self._own_below) or any(others):
                    continue
                return False
            beyond_own = short - victims.held(queue, pair, self._own_below)
            if self._stays_within_nominal:
                if short + cache.room(queue, pair) > cache.tree.quota(pair).total[queue]:
                    return False  # Rule K0: it asks for more than the nominal quota.
                if beyond_own > 0 and cache.ledger.surplus(queue, pair) >= 0:
                    return False  # Rule K2: it may not reclaim.
                reclaims |= beyond_own > 0
            if beyond_own > 0 and not self._others_hold(beyond_own, pair, option, victims):
                return False
        return not reclaims or not any(self._must_borrow(each, victims) for each in option.asked)  # Rule K4.

    def _others_hold(self, amount: int, pair: Pair, option: FlavorOption, victims: Tally) -> bool:
        for queue in self._losers(option):
            amount -= victims.held(queue, pair, self._others_below)
            if amount <= 0:
                return True
        return False

    def _losers(self, option: FlavorOption) -> list[int]:
        """Return the other queues that may give victims. Where only this quota is short, they borrow it."""
        if not self._by_quota_alone:
            return self._others
        return [each for each in self._cache.borrowers(option.pairs) if each != self.queue]

    def _must_borrow(self, asked: tuple[Pair, int], victims: Tally) -> bool:
        (pair, amount), cache = asked, self._cache
        surplus = cache.ledger.surplus(self.queue, pair) + amount
        return pair[1] != "pods" and surplus > victims.held(self.queue, pair, self._own_below)
