"""What must hold of any fix, whichever test found it."""

import re

import reprieve
from reprieve.cluster import state_of
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.judging.options import JudgingOptions
from reprieve.kueue.rescuing.judging import judge_rescue
from reprieve.kueue.state import KueueState
from reprieve.reading.manifests import identity
from tests import builders as b


def with_objects(objects, changed):
    """Replace those of the same kind, namespace and name."""
    return list({identity(each): each for each in [*objects, *changed]}.values())


def why(*objects, name="q/new", **options):
    return reprieve.explain(b.cluster(*objects), name, time_limit=120, **options)


def answer(cluster, name):
    """Return the scheduler's plan, or the controller's where that rescues the job."""
    plan = reprieve.solve(cluster, name, policy="greedy")
    state = state_of(cluster)
    if isinstance(state, KueueState) and state.rescue_for(name, None)[0] != "Never":
        rescue = judge_rescue(Attempt(cluster, name, JudgingOptions(time_limit=24)))
        if rescue.kind in ("rescue", "patience"):
            return rescue.plan.model_copy(update={"scheduler_would_admit": True})
    return plan.after_delay or plan


def starts(cluster, name):
    plan = answer(cluster, name)
    return plan.outcome != "blocked" and plan.scheduler_would_admit


def prose(explanation):
    reasons = [text for each in explanation.reasons for text in (each.message, *each.details)]
    changes = [each.message for fix in explanation.fixes for each in fix.changes]
    return " ".join([explanation.summary, *reasons, *changes])


def cites_rule_numbers(explanation):
    return re.search(r"\b[KLQ][0-6]\b", prose(explanation))


def kinds(explanation):
    return [[each.code for each in fix.changes] for fix in explanation.fixes]


def fix_by(explanation, *codes):
    return explanation.fixes[kinds(explanation).index(list(codes))]
