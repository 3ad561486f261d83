"""The wording of each blocking rule, with the names and numbers of the cluster at hand."""

from collections.abc import Iterator, Sequence
from itertools import starmap

import numpy as np

from reprieve.common.arrays import Ints
from reprieve.common.lazy import cached_property
from reprieve.common.wording import figure
from reprieve.diagnosis.assessment import reasons_of
from reprieve.diagnosis.phrases import capped, in_flavor, listed, noun, number, quantity, sentence
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import Share
from reprieve.kueue.diagnosis.causes import nodes
from reprieve.kueue.diagnosis.causes.configured import TriggeredPreemptor
from reprieve.kueue.diagnosis.causes.occupants import queues_in_the_way, room_lines
from reprieve.kueue.diagnosis.causes.rules import RelaxedPreemptor
from reprieve.kueue.diagnosis.causes.shortage import QuotaShortage, Want, title, uses
from reprieve.kueue.preemption.policies import policies_of
from reprieve.kueue.request import Request
from reprieve_models.explanations import Reason

_BEYOND_RULES = ("taints", "selector", "quota", "nodes", "inactive-victims")
"""The blocking rules to which no PreemptionConfig makes an exception."""


def blockers(request: Request, rules: Sequence[str]) -> list[Reason]:
    """What is lacking comes first, then what keeps the Workload from taking it."""
    if rules and (unsuited := nodes.unsuited(request)):
        return [unsuited]
    told = _Sentences(request, frozenset(rules))
    writers = {
        "taints": told.taints,
        "selector": told.selector,
        "quota": told.quota,
        "nodes": told.nodes,
        "evict-to-borrow": told.evict_to_borrow,
        "own-queue-policy": told.own_queue_policy,
        "reclaim-policy": told.reclaim_policy,
        "inactive-victims": told.inactive_victims,
        "borrowers-only": told.borrowers_only,
        "nothing-to-reclaim": told.nothing_to_reclaim,
        "stay-within-quota": told.stay_within_quota,
        "fair-share": told.fair_share,
    }
    reasons = reasons_of(writers, rules, most=7)
    reasons = [each if each.code in _BEYOND_RULES else told.qualified(each) for each in reasons]
    return [*reasons, *told.side_resource(), *told.config_rules()] if reasons else [nodes.no_flavor(request)]


def policy_in_words(request: Request, own: bool, who: str = "it") -> str:
    queue, policy = f"ClusterQueue {request.queue.name}", policies_of(request.queue).towards(own)
    setting = f"({policy.setting})"
    if not policy.evicts:
        what = "lets one of its workloads evict another" if own else "evicts workloads of other queues"
        return f"{queue} never {what} {setting}."
    newer = ", or equal and newer" if policy.by_age else ""
    where = f"Inside {queue}" if own else "In other queues"
    below = f"below its own {request.priority}{newer}"
    return f"{where}, {who} may evict only workloads whose priority is {below} {setting}."


def share_in_words(share: Share) -> str:
    """In thousandths, as a queue's status shows it."""
    return "infinite (weight 0)" if share.weightless else figure(round(share.value, 1))


class _Sentences:
    """The sentences for one Workload's blocking rules. Each method yields a message, and then its details."""

    def __init__(self, request: Request, rules: frozenset[str]) -> None:
        self._request, self._rules = request, rules
        self._preemptor = RelaxedPreemptor(request, rules)
        self._shortage = QuotaShortage(self._preemptor)
        self._tree, self._table, self._today = self._preemptor.tree, request.table, self._shortage.today
        self._queue = f"ClusterQueue {request.queue.name}"
        self._triggered = TriggeredPreemptor(request, self._shortage.counts)

    @cached_property
    def _wants(self) -> list[Want]:
        """What evictions might supply: the quota that is short, or all that the pods need on nodes."""
        shortage = self._shortage
        wants = shortage.obstacles if "quota" in self._rules else []
        if "nodes" in self._rules:
            wants = [*wants, *(want for choice in shortage.choices for want in choice)]
        reachable = {each.pair: each for each in reversed(wants) if not shortage.is_beyond_ever(each)}
        return list(reversed(reachable.values()))

    @cached_property
    def _pairs(self) -> list[Pair]:
        return [each.pair for each in self._wants]

    @cached_property
    def _holders(self) -> Ints:
        """Those in our own cohort tree who hold what is wanted."""
        rows = self._shortage.holders(self._pairs)
        return rows.compress(self._preemptor.level[rows] < len(self._preemptor.path))

    def qualified(self, reason: Reason) -> Reason:
        return reason.model_copy(update={"message": reason.message + self._triggered.exception})

    def config_rules(self) -> Iterator[Reason]:
        """Those in other cohort trees can free only nodes."""
        rows = self._shortage.holders(self._pairs) if "nodes" in self._rules else self._holders
        return self._triggered.reason(rows)

    def taints(self) -> Iterator[str]:
        yield "It does not tolerate the taints of nodes that it needs."
        yield from nodes.taint_lines(self._request)

    def selector(self) -> Iterator[str]:
        yield "Its node selector or affinity rules out nodes that it needs."
        yield from nodes.selector_lines(self._request)

    def quota(self) -> Iterator[str]:
        obstacles = self._shortage.obstacles
        never = "nodes" not in self._rules and all(map(self._shortage.is_beyond_ever, obstacles))
        too_large = "It is too large for its queue, even if nothing else ran."
        yield too_large if never else "There is not enough free quota."
        yield from map(self._shortage.in_words, obstacles)
        yield from nodes.topology_lines(self._request)
        on_nodes = {name for need in self._request.needs for name in need.on_node} | {"pods"}
        if charged := [each.pair[1] for each in obstacles if each.pair[1] not in on_nodes]:
            claims = any(need.source.spec.resource_claims for need in self._request.needs)
            source = "the devices that they claim (deviceClassMappings)" if claims else "what they do request"
            yield f"Its pods request no {listed(charged)}. Kueue's Configuration charges that for {source}."

    def nodes(self) -> Iterator[str]:
        yield "There is not enough room on the nodes."
        yield from room_lines(self._triggered, self._shortage.counts)

    def evict_to_borrow(self) -> Iterator[str]:
        setting = "reclaimWithinCohort: Never" if self._preemptor.strategies else "borrowWithinCohort is off"
        yield (
            f"It is larger than the whole quota of {self._queue}, and that queue evicts nobody for a "
            f"workload that has to borrow ({setting})."
        )
        wants = sorted(want for choice in self._shortage.choices for want in choice)
        seen = set()
        for want in wants:
            (flavor, resource), quota = want.pair, self._quota(want.pair)
            short = want.amount > max(quota, self._shortage.free(want.pair))
            if short and flavor not in seen and not self._shortage.is_beyond_ever(want):
                seen.add(flavor)
                needs = f"{self._shortage.who_needs(want)} {quantity(resource, want.amount)}"
                yield f"In flavor {flavor}, {needs}, and the queue's own quota is {number(resource, quota)}."

    def own_queue_policy(self) -> Iterator[str]:
        yield policy_in_words(self._request, own=True)
        yield from self._protected("own-queue-policy", self._preemptor.policies.own.evicts)

    def reclaim_policy(self) -> Iterator[str]:
        yield policy_in_words(self._request, own=False)
        yield from self._protected("reclaim-policy", self._preemptor.policies.reclaim.evicts)

    def _protected(self, rule: str, by_priority: bool) -> Iterator[str]:
        rows = self._holders[(self._preemptor.protected_by(rule) & ~self._triggered.by_rule)[self._holders]]
        held = [self._table.holdings[row] for row in rows.tolist()]
        if held and by_priority:
            names = (f"{each.name} (priority {each.priority}{self._boost(each.name)})" for each in held)
            yield f"That protects {listed(names)}."
        elif held:
            yield f"That protects {listed(each.name for each in held)}."

    def _boost(self, name: str) -> str:
        snapshot = self._request.snapshot
        boosted = snapshot.settings.on("PriorityBoost") and snapshot.boosted.get(name)
        return f", with a priority-boost of {boosted.boost:+}" if boosted else ""

    def inactive_victims(self) -> Iterator[str]:
        yield "Kueue takes no victims from a ClusterQueue that is not active."
        for index in np.unique(self._table.queue[self._holders]).tolist():
            if why := (member := self._tree.members[index]).inactive:
                yield f"{title(member)} holds what it needs, but {why}."
                if member.queue and member.queue.stop_policy == "HoldAndDrain":
                    yield "That policy evicts its workloads by itself, but their quota is not enough."

    def borrowers_only(self) -> Iterator[str]:
        yield "Another queue gives up workloads only while it borrows, that is, uses more than its own quota."
        within, borrowing = [], []
        first = queues_in_the_way(self._triggered, self._shortage.counts) if "nodes" in self._rules else ()
        for queue in sorted(self._rivals, key=lambda index: self._tree.members[index].name not in first):
            branch = [self._tree.members[index] for index in self._preemptor.branch(queue)]
            held = [pair for pair in self._pairs if self._today.used[pair][queue]]
            safe = next((each for each in branch if not self._today.is_over(each.index, self._pairs)), None)
            if safe and held:
                usage = self._usage(safe.index, held[0])
                within.append(sentence(f"{title(safe)} {usage}, so it borrows none"))
            elif borrowed := [(p, n) for p in self._pairs if (n := self._today.surplus(queue, p)) > 0]:
                borrowing.append(f"{title(branch[0])} borrows only {listed(starmap(in_flavor, borrowed))}.")
        yield from capped(within, 3)
        yield from capped(borrowing, 2)

    def nothing_to_reclaim(self) -> Iterator[str]:
        yield (
            f"{self._queue} already uses all of its own quota, so it has nothing to take back from other "
            "queues (borrowWithinCohort is off)."
        )
        for pair in self._pairs:
            if self._today.surplus(self._preemptor.queue, pair) >= 0:
                yield f"It {self._usage(self._preemptor.queue, pair)}."

    def stay_within_quota(self) -> Iterator[str]:
        preemptor, threshold = self._preemptor, self._preemptor.policies.max_priority_threshold
        rule = f"After evicting from other queues, {self._queue} must be within its own quota"
        if not preemptor.may_borrow:
            yield f"{rule} (borrowWithinCohort is off)."
        elif threshold is not None and threshold < self._request.priority:
            yield f"{rule}, unless the victims' priority is at most {threshold} (maxPriorityThreshold)."
        else:
            yield f"{rule}, unless the victims' priority is below the workload's {self._request.priority}."
        seen = set()
        for (flavor, resource), amount, _ in sorted(want for each in self._shortage.choices for want in each):
            quota, used = self._quota((flavor, resource)), self._today.used[flavor, resource][preemptor.queue]
            if used + amount > quota and resource != "pods" and flavor not in seen:
                seen.add(flavor)
                total = quantity(resource, used + amount)
                yield f"In flavor {flavor} it would use {total}, and its quota is {number(resource, quota)}."

    def side_resource(self) -> Iterator[Reason]:
        """The queue has room of its own for all that is short, and is over its quota in something else."""
        shortage, queue = self._shortage, self._preemptor.queue
        for wants in shortage.choices if "stay-within-quota" in self._rules else ():
            counted = (each for each in wants if each.pair[1] != "pods")
            over = [each for each in counted if self._today.surplus(queue, each.pair) + each.amount > 0]
            short = shortage.short(wants)
            if over and short and not set(over) & set(short):
                side, main = (listed(noun(each.pair[1]) for each in group) for group in (over, short))
                message = f"Only its {side} quota keeps it from taking back its own {main} quota."
                details = [f"{self._queue} {self._usage(queue, each.pair)}." for each in [*short, *over]]
                yield Reason(code="side-resource", message=message, details=details)
                return

    def fair_share(self) -> Iterator[str]:
        preemptor = self._preemptor
        final = "LessThanInitialShare" not in preemptor.strategies
        yield (
            "With fair sharing, a queue that borrows may evict only from one whose share is "
            f"{'still at least as high afterwards' if final else 'higher'}. A share is what a queue "
            "or cohort borrows, in thousandths of what there is to lend, divided by its weight."
        )
        sides = {
            preemptor.branch(queue)[-1]: preemptor.path[preemptor.member_level[queue] - 1]
            for queue in self._rivals
        }
        for theirs, ours in sides.items():
            if self._today.borrows(theirs):
                us, them = (title(self._tree.members[each]) for each in (ours, theirs))
                share = share_in_words(self._least_share(ours))
                yield (
                    f"With this workload, {us} would have a share of {share}, "
                    f"and {them} has {share_in_words(self._today.share(theirs))} before any eviction."
                )
                yield from self._share_from_elsewhere(ours)

    def _share_from_elsewhere(self, index: int) -> Iterator[str]:
        today, member = self._today, self._tree.members[index]
        over = {pair: today.surplus(index, pair) for pair in self._tree.declared[index]}
        if others := [in_flavor(pair, n) for pair, n in over.items() if n > 0 and pair not in self._pairs]:
            here = "".join(f" It {self._usage(index, pair)}." for pair in self._pairs[:1])
            part = "Part" if today.is_over(index, self._pairs) else "All"
            source = f"of the share that {title(member)} has now comes from borrowing {listed(others)}"
            yield f"A share counts every flavor and resource. {part} {source}.{here}"

    def _least_share(self, index: int) -> Share:
        """Return a member's share with the Workload in, under the choice of flavors that suits it best."""
        shares = []
        for wants in self._shortage.choices:
            ledger = self._today.copy()
            ledger.shift(self._preemptor.queue, {pair: n for pair, n, _ in wants if pair[1] != "pods"}, +1)
            shares.append((any(map(self._shortage.is_beyond_ever, wants)), ledger.share(index)))
        return min(shares)[1]

    @cached_property
    def _rivals(self) -> list[int]:
        """The other queues in which the policies leave something to evict that no rule names."""
        bound = self._preemptor.allowed_by_policy & ~self._triggered.by_rule
        queues = np.unique(self._table.queue[self._holders[bound[self._holders]]])
        return [each for each in queues.tolist() if each != self._preemptor.queue]

    def _quota(self, pair: Pair) -> int:
        return self._tree.quota(pair).total[self._preemptor.queue]

    def _usage(self, index: int, pair: Pair) -> str:
        usage = uses(pair[1], self._today.used[pair][index], self._tree.quota(pair).total[index])
        return f"{usage} ({noun(pair[1])} in flavor {pair[0]})"
