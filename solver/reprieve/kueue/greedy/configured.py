"""This is the end of Kueue's victim search for a queue with a PreemptionConfig, after `FindCandidates`."""

import numpy as np

from reprieve.kueue.greedy.view import Trial, without
from reprieve_models.preemption_configs import TRIGGERS


def walk_by_rules(trial: Trial) -> bool:
    """Go on with a trial in which the policies' victims were too few, and return whether it then fits.

    The triggers take turns. Each one's candidates come in Kueue's usual order: those already evicted, then
    those of other queues, then our own.
    """
    preemptor, table = trial.preemptor, trial.preemptor.table
    if preemptor.rules is None:
        return False
    for trigger in TRIGGERS:
        if trigger != "Always" and trial.has_quota() == (trigger == "InsufficientQuota"):
            continue
        trial.triggers.append(trigger)
        named = preemptor.rules.under([trigger]) & table.holds_any(trial.contested)
        rows = np.flatnonzero(without(named, [*trial.view.gone, *trial.victims]))
        rows = rows[np.lexsort((preemptor.own[rows], ~table.draining[rows]))]
        for row in trial.view.by_usage.applied_to(rows).tolist():
            trial.take(row)
            trial.by_rule.add(row)
            if trial.fits():
                return True
    return False
