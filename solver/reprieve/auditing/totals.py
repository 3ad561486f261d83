"""This module adds up an audit's decisions, and warns when too few of them could be replayed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from reprieve.auditing.costs import Accounting
from reprieve.auditing.verdicts import NOT_REPLAYED
from reprieve_models import Notice
from reprieve_models.findings import (
    AuditedDecision,
    Certainty,
    Judgement,
    OtherEviction,
    Replay,
    Saving,
    Totals,
)

POOR_REPLAY = "few-reproduced"
"""The code of the warning that our model of the scheduler reproduces too few decisions."""

_ENOUGH_MATCHED = 0.8
"""The least share of decisions that must be reproduced or explained, or else the report warns."""
_ENOUGH_REPRODUCED = 0.5
"""The least share of decisions that must be reproduced exactly as recorded, or else the report warns."""
_FEW_DECISIONS = 10
"""With fewer decisions than this, `_ENOUGH_REPRODUCED` is not applied."""


def totals_of(
    decisions: Sequence[AuditedDecision], others: Sequence[OtherEviction], accounting: Accounting
) -> Totals:
    savings: dict[tuple[Certainty, Literal["same", "other"]], list[Saving]] = {
        (certainty, flavors): [] for certainty in get_args(Certainty) for flavors in ("same", "other")
    }
    for saving in (saving for each in decisions for saving in each.savings):
        savings[saving.certainty, saving.flavors].append(saving)
    return Totals(
        decisions=len(decisions),
        evictions=sum(len(each.evictions) for each in decisions),
        lost_gpu_hours=sum(each.lost_work for each in decisions),
        replays={name: sum(each.replay == name for each in decisions) for name in get_args(Replay)},
        verdicts={name: sum(each.verdict == name for each in decisions) for name in get_args(Judgement)},
        savings=[
            Saving(
                certainty=certainty,
                flavors=flavors,
                evictions=sum(each.evictions for each in alike),
                gpu_hours=sum(each.gpu_hours for each in alike),
                device_hours=sum(each.device_hours or 0.0 for each in alike),
            )
            for (certainty, flavors), alike in savings.items()
        ],
        other_evictions=dict(Counter(each.reason for each in others).most_common()),
        losses=accounting.losses(decisions),
    )


def poor_replay(decisions: Sequence[AuditedDecision], scheduler: str) -> Iterator[Notice]:
    """Warn when our model of the scheduler does not seem to be the one that ran."""
    theirs = (each for each in decisions if each.chosen_by == "scheduler")
    tried = [each for each in theirs if all(note.code != NOT_REPLAYED for note in each.notes)]
    replays = Counter(each.replay for each in tried)
    matched = replays["reproduced"] + replays["explained"]
    mostly_excused = len(tried) >= _FEW_DECISIONS and replays["reproduced"] < _ENOUGH_REPRODUCED * len(tried)
    if matched < _ENOUGH_MATCHED * len(tried) or mostly_excused:
        yield Notice(
            code=POOR_REPLAY,
            message=f"The cluster may run another version or configuration than the {scheduler} that we "
            f"model: only {replays['reproduced']} of {len(tried)} decisions reproduce, and "
            f"{replays['unexplained']} have no explanation. Check both before you act on this report.",
        )
