"""The answer to `--victim`: why Kueue takes, or spares, one running Workload for a pending one."""

from collections.abc import Iterator

from reprieve.contract.reporting import starts
from reprieve.diagnosis.assessment import what_the_optimum_does
from reprieve.diagnosis.phrases import deeds, evictions, in_flavor, listed, noun, sentence
from reprieve.kueue import checker
from reprieve.kueue.api.marks import is_ours, preemptor_name
from reprieve.kueue.cache.holdings import Holding, Pair
from reprieve.kueue.cache.local_usage import shares_by_usage
from reprieve.kueue.diagnosis.causes.blockers import policy_in_words, share_in_words
from reprieve.kueue.diagnosis.causes.configured import TriggeredPreemptor
from reprieve.kueue.diagnosis.causes.leaving import drained_by
from reprieve.kueue.diagnosis.causes.protections import protecting
from reprieve.kueue.diagnosis.causes.shortage import QuotaShortage, title
from reprieve.kueue.diagnosis.words import UidNames
from reprieve.kueue.preemption.config_rules import looks_into
from reprieve.kueue.preemption.policies import policies_of
from reprieve.kueue.preemption.preemptor import (
    BY_RULE,
    FAIR_SHARING,
    OWN_QUEUE,
    RECLAIM,
    RECLAIM_WHILE_BORROWING,
)
from reprieve.kueue.request import Request
from reprieve.kueue.steering import Steering
from reprieve_models import Plan
from reprieve_models.explanations import VictimAccount
from reprieve_models.workloads import Workload


def not_weighed(other: Workload, workload: Workload, names: UidNames) -> VictimAccount:
    """Answer for a Workload that needs no victims now. Kueue may have evicted this one for it earlier."""
    preempted = other.condition("Preempted")
    by_uid = preempted and workload.uid and workload.uid in preempted.message
    if preempted and (by_uid or preemptor_name(preempted) == workload.key):
        who = "reprieve" if is_ours(preempted) else "Kueue"
        said = names.spelled(preempted.message)
        message = f"{who} evicted {other.key} for {workload.key}, and said: {said}"
        return VictimAccount(name=other.key, chosen=True, message=message)
    message = f"Kueue does not evict {other.key}, as it is not looking for room for {workload.key}."
    return VictimAccount(name=other.key, chosen=False, message=message)


def is_our_victim(other: Workload, workload: Workload) -> bool:
    """Return whether our controller has evicted one for the other. Kueue's rules need not explain that."""
    preempted = other.condition("Preempted")
    ours = preempted if preempted and preempted.holds and is_ours(preempted) else None
    return ours is not None and f"(UID: {workload.uid}," in ours.message


def account_of(request: Request, name: str, plan: Plan, steering: Steering | None) -> VictimAccount:
    holding, workload, greedy = request.snapshot.holding(name), request.workload.key, plan.baseline or plan
    if holding is None:
        message = f"{name} holds no quota, so there is nothing to evict."
        return VictimAccount(name=name, chosen=False, message=message)
    account = _Account(request, holding, greedy)
    taken = next((each for each in greedy.victims if each.name == name and starts(greedy)), None)
    if steering and steering.instead and (taken or name in _names(steering.instead)):
        return _overruled(steering, name, workload, bool(taken))
    details = list(protecting(steering, name, bool(taken))) if steering else []
    details += account.chosen(taken.reason) if taken else account.spared(bool(details))
    details += what_the_optimum_does(name, bool(taken), plan)
    message = f"Kueue {'evicts' if taken else 'does not evict'} {name} for {workload}."
    return VictimAccount(name=name, chosen=bool(taken), message=message, details=details)


def in_a_rescue(name: str, plan: Plan) -> VictimAccount:
    """Answer for a Workload that the controller rescues, since Kueue evicts nobody for that."""
    taken = name in _names(plan)
    fate = "left alone" if not taken else "moved" if plan.moves else "evicted"
    details = [f"Kueue finds no way to start {plan.workload}. In its rescue, the controller {deeds(plan)}."]
    return VictimAccount(
        name=name, chosen=taken, message=f"{name} is {fate} for {plan.workload}.", details=details
    )


def _names(plan: Plan | None) -> list[str]:
    return [each.name for each in plan.victims] if plan else []


def _overruled(steering: Steering, name: str, workload: str, by_kueue: bool) -> VictimAccount:
    """Answer for a victim of Kueue's or of the controller's, where a protection bars Kueue's choice."""
    ours = steering.instead.victims if steering.instead else []
    taken = name in _names(steering.instead)
    does = evictions(ours) if ours else f"holds {workload}"
    details = [
        *protecting(steering, name, taken),
        f"Kueue's own choice breaks a protection, so the controller {does}.",
        f"While no controller acts, Kueue decides alone and {'evicts' if by_kueue else 'spares'} it.",
    ]
    message = f"{name} is {'evicted' if taken else 'not evicted'} for {workload}."
    return VictimAccount(name=name, chosen=taken, message=message, details=details)


class _Account:
    """The sentences that say why one running Workload is chosen as a victim, or spared."""

    def __init__(self, request: Request, holding: Holding, greedy: Plan) -> None:
        self._request, self._holding, self._greedy = request, holding, greedy
        self._preemptor = TriggeredPreemptor(request, request.full_counts, greedy)
        self._shortage = QuotaShortage(self._preemptor)
        self._contested: list[Pair] = greedy.contested or [each.pair for each in self._shortage.obstacles]
        self._own = holding.queue == request.queue.name

    @property
    def _row(self) -> int:
        return self._preemptor.table.row(self._holding)

    def chosen(self, reason: str) -> Iterator[str]:
        holding = self._holding
        held = [in_flavor(pair, holding.usage[pair]) for pair in self._contested if pair in holding.usage]
        yield f"It holds {listed(held)}, which the newcomer is short of."
        yield self._by_rule() if reason == BY_RULE else self._by_policy(reason)
        draining = "It is already being evicted, and Kueue takes such workloads first."
        yield draining if holding.draining and reason != BY_RULE else self._order()

    def _by_rule(self) -> str:
        naming, tree = self._preemptor.naming(self._row), self._preemptor.tree
        if tree.is_guest(tree.queues[self._holding.queue]):
            return f"{naming} names it. It is outside the newcomer's cohort, so it frees nodes and no quota."
        return f"{naming} names it, and a rule goes beyond the queue's preemption policies."

    def _by_policy(self, reason: str) -> str:
        holding, request = self._holding, self._request
        priorities = f"its priority is {holding.priority} against {request.priority}"
        theirs, ours = f"ClusterQueue {holding.queue}", request.queue.name
        return {
            OWN_QUEUE: f"It is in the same ClusterQueue, and {priorities} "
            f"({policies_of(request.queue).own.setting}).",
            RECLAIM: f"{theirs} is borrowing, and {ours} takes back quota that belongs to it or to its "
            f"cohort ({policies_of(request.queue).reclaim.setting}).",
            RECLAIM_WHILE_BORROWING: f"{theirs} is borrowing, and {priorities}, low enough for {ours} to "
            "evict it even in order to borrow (borrowWithinCohort).",
            FAIR_SHARING: f"{theirs} borrows more than its fair share, compared with {ours}.",
        }[reason]

    def spared(self, is_protected: bool) -> Iterator[str]:
        greedy = self._greedy
        if greedy.outcome == "fits" and starts(greedy):
            yield "The newcomer fits without any eviction."
        elif why := self._out_of_reach():
            yield why
        elif not self._preemptor.by_rule[self._row] and (why := self._protection()):
            yield why + self._preemptor.exception
            yield from self._preemptor.why_not(self._row)
        elif why := self._of_no_use():
            yield why
        elif is_protected:
            yield "Kueue's own rules would let it go, but Kueue does not choose it."
        elif not starts(greedy):
            named = self._preemptor.by_rule[self._row]
            who = self._preemptor.naming(self._row) if named else "The queue's policy"
            yield f"{who} would let it go, but Kueue finds no set of victims that makes room."
        else:
            yield f"It could be evicted, but Kueue makes room without it: it {evictions(greedy.victims)}."
            yield self._order()

    def _order(self) -> str:
        snapshot, fair = self._request.snapshot, self._preemptor.strategies
        first = "the queue with the highest share first" if fair else "other queues before its own"
        by_usage = shares_by_usage(snapshot, snapshot.forest.queues[self._holding.queue])
        usage = "the LocalQueue that has used most lately, then " if by_usage else ""
        rules = " It turns to those that a rule names only after all others." if self._preemptor.rules else ""
        return (
            f"Kueue tries {first}. Within a queue it takes {usage}the lowest priority, then the latest to "
            f"start.{rules} It stops once there is room, and gives back those that it turns out not to need."
        )

    def _out_of_reach(self) -> str | None:
        """Say what keeps both the policies and the rules from taking it."""
        holding, request, preemptor = self._holding, self._request, self._preemptor
        if holding.queue not in preemptor.tree.queues:
            forest = request.snapshot.forest
            if not preemptor.rules or holding.queue not in forest.queues:
                return self._apart()
            if looks_into(forest, request.queue, forest.queues[holding.queue]):
                return f"{self._apart()} Nor do they share a topology flavor, so to evict it would not help."
            return f"{self._apart()} No rule of {preemptor.config} reaches it there."
        member = preemptor.tree.members[preemptor.tree.queues[holding.queue]]
        other = request.snapshot.workload(holding.name)
        if other and (queue := drained_by(request.snapshot, other)):
            return f"It is evicted all the same: {queue} has stopPolicy: HoldAndDrain."
        if holding.name == request.old_slice:
            return "It is the slice that the newcomer replaces, so it finishes and is no victim."
        if request.eviction_ban:
            return f"The newcomer may evict nobody: {request.eviction_ban}."
        if member.inactive:
            return f"Kueue evicts nothing from ClusterQueue {member.name}: {member.inactive}."
        return None

    def _apart(self) -> str:
        return f"Its ClusterQueue {self._holding.queue} shares no cohort with {self._request.queue.name}."

    @property
    def _wanted(self) -> str:
        return listed(f"{noun(name)} in flavor {flavor}" for flavor, name in self._contested)

    def _of_no_use(self) -> str | None:
        if self._contested and not any(pair in self._holding.usage for pair in self._contested):
            return f"It holds none of what the newcomer is short of: {self._wanted}."
        return None

    def _protection(self) -> str | None:
        """Say why the queue's policies do not let it go."""
        holding, request, preemptor = self._holding, self._request, self._preemptor
        member = preemptor.tree.members[preemptor.tree.queues[holding.queue]]
        if preemptor.tree.is_guest(member.index):
            return self._apart()
        if not preemptor.allowed_by_policy[self._row]:
            rule = policy_in_words(request, self._own, "the newcomer")
            by_priority = preemptor.policies.towards(member.index == preemptor.queue).evicts
            return f"Its priority is {holding.priority}. {rule}" if by_priority else rule
        if not self._contested or self._of_no_use():
            return None
        today = preemptor.ledger(self._contested)
        for index in preemptor.branch(member.index):
            borrows = preemptor.strategies and index != member.index and today.borrows(index)
            if not (borrows or today.is_over(index, self._contested)):
                owner = title(preemptor.tree.members[index])
                return sentence(f"{owner} is within its own quota for {self._wanted}")
        has_flavors = len(self._greedy.flavors) >= len(request.needs)
        return self._from_another_queue() if has_flavors and not self._own else None

    def _from_another_queue(self) -> str | None:
        greedy, holding, preemptor = self._greedy, self._holding, self._preemptor
        own = [each.name for each in greedy.victims if each.queue == self._request.queue.name]
        victims, fired = [*own, holding.name], preemptor.fired
        case = checker.Case(self._request, victims, greedy.flavors, greedy.counts, None, lambda *_: fired)
        broken = {each.rule for each in checker.violations(case)}
        if broken & {"K2", "K4"}:
            rule = f"The newcomer would take ClusterQueue {self._request.queue.name} over its own quota, so"
            if preemptor.may_borrow:
                whom = "only at a lower priority, up to its maxPriorityThreshold"
                return f"{rule} it may evict from other queues {whom}."
            return f"{rule} it may not evict from other queues (borrowWithinCohort is off)."
        if "K5" in broken and preemptor.strategies:
            ledger, queue = preemptor.ledger(case.asked), preemptor.tree.queues[holding.queue]
            ledger.shift(preemptor.queue, case.asked_without_pods, +1)
            sides = preemptor.path[preemptor.member_level[queue] - 1], preemptor.branch(queue)[-1]
            ours, theirs = (
                f"{title(preemptor.tree.members[each])} has a share of {share_in_words(ledger.share(each))}"
                for each in sides
            )
            return f"Fair sharing protects it: with the newcomer {ours}, while {theirs} before this eviction."
        return None
