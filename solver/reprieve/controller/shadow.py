"""Shadow mode: for each preemption that Kueue makes, what we would have done on the state that it saw."""

from collections import deque
from dataclasses import dataclass

from reprieve.cluster import Cluster, state_as
from reprieve.common.wording import clock_time
from reprieve.controller import doubts
from reprieve.controller.accounts import balances, compared, saving
from reprieve.controller.clock import Clock
from reprieve.controller.journal import DecisionLog
from reprieve.controller.settings import ControlOptions
from reprieve.controller.signals import queue_of
from reprieve.controller.view import ClusterView, Name
from reprieve.kueue.api import marks
from reprieve.kueue.auditing import evidence
from reprieve.kueue.auditing.cases import AuditCase, RecordedEviction, Write, workload_of
from reprieve.kueue.auditing.cluster import write_of
from reprieve.kueue.auditing.states import NEAR_S, StateSearch, request_in
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.judging.answer import Progress, answer_to
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.judging.runs import new_victims, runs_of
from reprieve.kueue.preemption.waiters import advice_for
from reprieve.kueue.state import KueueState
from reprieve.store import Entry
from reprieve_models import InputError
from reprieve_models.control import HandOver
from reprieve_models.findings import Party

_QUIET_S = 1.5
"""A decision is judged once nothing has been evicted for its preemptor for so long."""
_MOST_OPEN = 200
"""The most decisions that may wait to be judged. Beyond that, the oldest is logged as `backlog`."""


@dataclass(eq=False)
class _Seen:
    case: AuditCase
    before: Snapshot
    last: float
    is_open: bool = True
    """It may still get victims."""


class Shadow:
    """Collects Kueue's evictions into decisions, and logs what we would have done in each."""

    def __init__(
        self, view: ClusterView, journal: DecisionLog, clock: Clock, settings: ControlOptions
    ) -> None:
        self._view, self._journal, self._clock, self._settings = view, journal, clock, settings
        self._writes: deque[Write] = deque()
        self._seen: list[_Seen] = []
        view.observer = self._observe

    def step(self, *, hurry: bool = False) -> bool:
        """Judge the oldest decision that is complete. Return whether there was one."""
        if not self._seen or not (hurry or self._clock.ticks() - self._seen[0].last > _QUIET_S):
            return False
        seen = self._seen.pop(0)
        if self._settings.scope.covers(seen.before, seen.case.newcomer.queue):
            try:
                self._judge(seen)
            except Exception as error:
                reason: HandOver = "unreadable" if isinstance(error, InputError) else "error"
                self._no_verdict(seen.case, reason, f"{type(error).__name__}: {error}")
        return True

    def _observe(self, name: Name, before: Cluster, after: Cluster) -> None:
        old, new = (state_as(each, KueueState).snapshot for each in (before, after))
        was, entry = (each.store.entries(name[0]).get(name[1]) for each in (old, new))
        workload, now = workload_of(entry), self._clock.now()
        if entry and workload:
            evicted = evidence.new_eviction(workload_of(was), workload) if was else None
            if evicted and evidence.is_preemption(evicted) and not marks.is_ours(evicted):
                party = Party(name=workload.key, uid=workload.uid)
                cause = evidence.cause_of(workload, evicted, old.workload)
                self._join(RecordedEviction(party, cause, was, entry), old)
            self._hear(entry)
        if write := write_of(*name, was, entry, now):
            self._writes.append(write)
            for seen in self._seen:
                seen.case.later.append(write)
        while self._writes and (now - self._writes[0].time).total_seconds() > NEAR_S:
            self._writes.popleft()

    def _join(self, eviction: RecordedEviction, before: Snapshot) -> None:
        uid = eviction.cause.preemptor_uid
        seen = next((each for each in self._seen if each.is_open and each.case.newcomer.uid == uid), None)
        if seen is None:
            workload = next((each for each in before.pending.values() if each.uid == uid), None)
            queue = queue_of(before, workload) if workload else "".join(eviction.cause.preemptor_path[-1:])
            party = Party(name=workload.key if workload else "", uid=uid, queue=queue)
            entry = before.store.entries("Workload").get(party.name)
            case = AuditCase(
                0, self._clock.now(), party, entry, earlier=list(self._writes), follows_nodes=True
            )
            self._seen.append(seen := _Seen(case, before, 0.0))
        seen.case.evictions.append(eviction)
        seen.last = self._clock.ticks()
        if len(self._seen) > _MOST_OPEN:
            self._no_verdict(self._seen.pop(0).case, "backlog", "Kueue preempts faster than we can compare.")

    def _hear(self, entry: Entry) -> None:
        """The preemptor's own next write ends a decision, and says what Kueue saw."""
        for seen in self._seen:
            if seen.is_open and (workload := workload_of(entry)) and workload.uid == seen.case.newcomer.uid:
                seen.is_open = False
                versions = filter(None, [workload, workload_of(seen.case.preemptor)])
                seen.case.messages += filter(None, map(evidence.pending_message_of, versions))

    def _judge(self, seen: _Seen) -> None:
        case, name = seen.case, seen.case.newcomer.name
        if why := doubts.unreadable_near(self._view, case.newcomer.queue):
            return self._no_verdict(case, "unreadable", why)
        request = request_in(seen.before, name)
        state = next(StateSearch(case, request).found(), None) if request else None
        rest = next((each for each in self._seen if each.case.newcomer.uid == case.newcomer.uid), None)
        if state is None and rest:
            # Where one of its writes fails, Kueue evicts the other victims in its next cycle.
            self._seen.remove(rest)
            case.evictions, case.messages = case.evictions + rest.case.evictions, rest.case.messages
            return self._judge(seen)
        if state is None:
            return self._no_verdict(case, "mismatch", "No state near Kueue's choice gives the same victims.")
        seen_by_kueue = Cluster(KueueState(state.request.snapshot), case.time, True)
        judgement = Attempt(seen_by_kueue, name, self._settings).judge()
        if {each.name for each in new_victims(judgement.kueue)} != case.victims:
            return self._no_verdict(case, "mismatch", "Our greedy chooses other victims than Kueue did.")
        answer, who = answer_to(judgement, Progress()), _who(case)
        if barrier := judgement.barrier:
            fields = compared(judgement, {})
            return self._journal.record("hold", *who, barrier.why, protection=barrier.protection, **fields)
        plan, patience = judgement.chosen, self._settings.patience
        advice = answer.may_be_patient and advice_for(state.request, plan, patience, self._settings.weights)
        if advice and advice.holds:
            why = f"It would be held until {clock_time(advice.not_before)}. {advice.message}"
            return self._journal.record("hold", *who, why, **compared(judgement, {}))
        victims = None if judgement.reason else new_victims(judgement.ours)
        theirs = runs_of(seen_by_kueue, case.victims)
        ours = theirs if victims is None else runs_of(seen_by_kueue, [each.name for each in victims])
        queues = {each.name: each.queue for each in (*judgement.kueue.victims, *judgement.ours.victims)}
        return self._journal.record(
            "hand-over" if victims is None else "evict" if victims else "wait",
            *who,
            judgement.message,
            reason=judgement.reason,
            **compared(judgement, {} if victims is None else ours),
            **saving(balances(theirs, ours, queues)),
        )

    def _no_verdict(self, case: AuditCase, reason: HandOver, why: str) -> None:
        self._journal.record("hand-over", *_who(case), why, reason=reason, kueue_victims=sorted(case.victims))


def _who(case: AuditCase) -> tuple[str, str, str]:
    return case.newcomer.name, case.newcomer.uid, case.newcomer.queue
