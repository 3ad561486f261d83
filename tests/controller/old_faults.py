"""Faults that a controller can have, to show that the promises notice them.

Each function puts one into the code, and returns the promise that it breaks and an opening that shows it.
"""

from datetime import timedelta

from reprieve.controller import acting, evicting, heartbeat, planning
from reprieve.controller.answers import Answers
from reprieve.controller.bookkeeping import Bookkeeper
from reprieve.controller.guarding import RoomKeeper
from reprieve.controller.health import Health
from reprieve.controller.holding import Holds
from reprieve.controller.preemptors import Preemptors
from reprieve.controller.protecting import ProtectionHolds
from reprieve.controller.signals import signal_of
from reprieve.kueue.api import back_off
from reprieve.kueue.api.eviction import stamp
from reprieve.kueue.cycle.line import is_preempting, place
from reprieve.kueue.judging.attempt import Attempt, Judgement
from reprieve.kueue.judging.options import JudgingOptions


def a_lift_leaves_a_past_requeue_at(patch):
    lift = back_off.lift

    def careless(manifest, message, now):
        lift(manifest, message, now)
        manifest["status"]["requeueState"] = {"requeueAt": stamp(now - timedelta(seconds=1))}

    patch.setattr(back_off, "lift", careless)
    return "P1", "a line behind a hold"


def _answer_only_the_head(patch, order, among):
    due = Preemptors.due

    def guessing(self):
        snapshot, heads = self._view.snapshot, {}
        signalling = [each for each in snapshot.pending.values() if signal_of(each) and among(each)]
        for each in sorted(signalling, key=lambda each: order(snapshot, each)):
            heads.setdefault(each.namespace, each.key)
        return [each for each in due(self) if each.key in heads.values()]

    patch.setattr(Preemptors, "due", guessing)


def a_held_job_is_taken_for_the_head(patch):
    _answer_only_the_head(patch, place, lambda each: True)
    patch.setattr(Holds, "_write", _without_restoring(Holds._write))
    return "P2", "a line behind a hold"


def _without_restoring(write):
    return lambda self, workload, loan: back_off.is_held(workload) or write(self, workload, loan)


def a_preemptor_whose_victims_drain_is_taken_for_the_head(patch):
    def order(snapshot, each):
        return not is_preempting(each), place(snapshot, each)

    _answer_only_the_head(patch, order, lambda each: not back_off.is_held(each))
    patch.setattr(acting, "_ASK_AFTER_S", (3600,))
    return "P2", "a restart"


def the_veto_is_renewed_though_no_reply_comes(patch):
    take_over = heartbeat.Heartbeat._take_over
    patch.setattr(
        heartbeat.Heartbeat, "_take_over", lambda self: (setattr(self, "_is_answered", True), take_over(self))
    )
    return "P2", "slow-writes"


def a_slow_search_keeps_the_others_waiting(patch):
    patch.setattr(planning, "LATE_S", 3600)
    return "P2", "slow search"


def a_slow_search_costs_a_protection(patch):
    def hand_over(self, reason, why):
        return Judgement(self, self.greedy, self.greedy, reason, why)

    patch.setattr(Attempt, "judge_quickly", hand_over)
    patch.setattr(Attempt, "barrier_to", lambda *_: None)
    return "P5", "slow search"


def a_pass_is_good_for_protected_victims(patch):
    patch.setattr(Attempt, "barrier_to", lambda *_: None)
    patch.setattr(JudgingOptions, "guarded", lambda *_: frozenset())
    return "P5", "a policy"


def a_hold_outlasts_its_protection(patch):
    patch.setattr(ProtectionHolds, "_why_over", lambda *_: "")
    return "P3", "a policy"


def a_passer_keeps_the_room(patch):
    patch.setattr(RoomKeeper, "take_back", lambda *_: None)
    return "P3", "a line behind a hold"


def a_hung_victim_is_waited_for(patch):
    patch.setattr(acting.Leader, "_hung", lambda *_: [])
    return "P3", "a hung victim"


def the_veto_is_lifted_while_kueue_is_down(patch):
    patch.setattr(
        Health,
        "bars_the_veto",
        property(lambda self: bool(self._troubles.now.keys() & {"stale-view", "cannot-write"})),
    )
    return "P3", "a restart during a hold"


def a_late_plan_is_carried_out(patch):
    def however_old(self, question):
        search = self._searches.get(question.name)
        return self._searches.pop(question.name).future.result() if search and search.future.done() else None

    patch.setattr(planning.Planner, "_finished", however_old)
    patch.setattr(heartbeat, "_TERM_S", 3600)
    patch.setattr(evicting, "_is_as_planned", lambda snapshot, _, __, victim: snapshot.holding(victim.name))
    patch.setattr(evicting, "_suffices", lambda _, plan, victims: len(victims) == len(plan.victims))
    return "P4", "paused in the search"


def a_kueue_that_has_not_seen_our_eviction_is_handed_its_preemptor(patch):
    def hand_over(self, preemptor):
        self.hand_over(preemptor, "mismatch", "It still asks.")
        return False

    patch.setattr(Answers, "ask_again", hand_over)
    return "P4", "unseen by Kueue"


def an_eviction_whose_reply_is_lost_is_not_logged(patch):
    patch.setattr(Bookkeeper, "_log_late", lambda *_: None)
    return "P6", "reply lost"


FAULTS = [
    a_lift_leaves_a_past_requeue_at,
    a_held_job_is_taken_for_the_head,
    a_preemptor_whose_victims_drain_is_taken_for_the_head,
    the_veto_is_renewed_though_no_reply_comes,
    a_slow_search_keeps_the_others_waiting,
    a_slow_search_costs_a_protection,
    a_pass_is_good_for_protected_victims,
    a_hold_outlasts_its_protection,
    a_passer_keeps_the_room,
    a_hung_victim_is_waited_for,
    the_veto_is_lifted_while_kueue_is_down,
    a_late_plan_is_carried_out,
    a_kueue_that_has_not_seen_our_eviction_is_handed_its_preemptor,
    an_eviction_whose_reply_is_lost_is_not_logged,
]
