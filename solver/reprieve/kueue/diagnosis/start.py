"""The answer to "When will it start?" for one Workload: a time with its range, or the ends that it awaits."""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from reprieve.common.wording import count, duration, time_of_day
from reprieve.diagnosis.assessment import Assessment
from reprieve.diagnosis.like_jobs import History
from reprieve.diagnosis.phrases import capped, listed
from reprieve.kueue.diagnosis.analysis import Analysis
from reprieve.kueue.diagnosis.awaited import awaited, needed
from reprieve.kueue.diagnosis.outlooks import STRETCH, Outlooks
from reprieve.kueue.timing.ends import Outlook
from reprieve.kueue.timing.timeline import Admission
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.problem import Cutoff
from reprieve_models import Plan
from reprieve_models.explanations import Basis, End, Start
from reprieve_models.hints import EXPECTED_RUNTIME

_ENDS: dict[Basis, str] = {
    "time-limit": "{} reaches its maximumExecutionTimeSeconds at {}.",
    "deadline": "{} reaches its activeDeadlineSeconds at {}.",
    "own-estimate": "{} ends at {}, by the estimate in its status.",
    "annotation": "{} ends at {}, by its expected running time.",
    "history": "{} may end at {}, judging by like jobs.",
    "eviction": "{} stops for an eviction at {}.",
}
_HOLDS = {
    "hold": "its hold has ended",
    "protection": "a minimum running time is over",
    "patience": "it has waited as long as its policy asks",
}
_ARRIVALS = "Jobs that are submitted later may go first."
_NO_TIME = "No start time is known."


class Dating:
    """The start of one Workload that Kueue tries, or will try once a hold has ended."""

    def __init__(
        self, analysis: Analysis, found: Assessment, rescue: Plan | None, history: History | None
    ) -> None:
        self._analysis, self._found, self._rescue, self._now = analysis, found, rescue, analysis.cluster.now
        self._ours = analysis.queued(found.name)
        self._outlooks = Outlooks.of(analysis, self._ours.queue, history)
        awaits_victims = any(each.code in ("draining", "stuck-eviction") for each in found.reasons)
        self._looks_ahead = not rescue and (awaits_victims or self._outlooks.knows_a_time)

    def expected(self, cutoff: Cutoff) -> datetime | None:
        try:
            return self._expected(cutoff)
        except OutOfTimeError:
            return None

    def _expected(self, cutoff: Cutoff) -> datetime | None:
        if self._rescue:
            return self._rescue.patience.not_before if self._rescue.patience else self._now
        if not self._looks_ahead:
            return self._now if self._found.starts else None
        admission = self._median(cutoff)[1]
        return _moment(admission.time) if admission else None

    def _median(self, cutoff: Cutoff) -> tuple[Outlook, Admission | None]:
        runs = [
            (each, self._outlooks.admission(each, self._ours.name, cutoff)) for each in self._outlooks.central
        ]
        return sorted(runs, key=lambda each: _time_of(each[1]))[len(runs) // 2]

    def start(self, cutoff: Cutoff) -> Start:
        try:
            expected = self._expected(cutoff)
            if expected is None:
                return self._undated(cutoff)
            if not self._looks_ahead or expected == self._now:
                message = f"It should start at about {self._said(expected)}." if expected > self._now else ""
                return Start(expected=expected, earliest=expected, latest=expected, message=message)
            return self._dated(expected, cutoff)
        except OutOfTimeError:
            return Start(
                message="Time ran out before its start was found. A higher --time-limit may find it."
            )

    def _dated(self, expected: datetime, cutoff: Cutoff) -> Start:
        outlooks, (outlook, admission) = self._outlooks, self._median(cutoff)
        ends = needed(admission, outlooks.timeline(outlook).ended) if admission else []
        after = [End(workload=each.name, at=_moment(end.time), basis=end.basis) for each, end in ends]
        events = [_ended([each.workload for each in after[::-1]])] if after else []
        events += [_HOLDS[admission.held_by]] if admission and admission.held_by else []
        when = f", when {' and '.join(events)}" if events else ""
        wait = duration((expected - self._now).total_seconds())
        message = f"It should start at about {self._said(expected)}, in {wait}{when}."
        grounds = capped(
            [_ENDS[e.basis].format(e.workload, time_of_day(e.at or expected, self._now)) for e in after[::-1]]
        )
        try:
            earliest, latest = self._range(outlook, cutoff)
            grounds += self._range_in_words(earliest, latest)
        except OutOfTimeError:
            earliest = latest = None
            grounds.append("Time ran out before its range was found.")
        if outlooks.unstated and not outlooks.history:
            grounds.append(
                f"It may be sooner, as no end is known for {count(outlooks.unstated, 'running job')}."
            )
        details = [*grounds, *self._faults(), _ARRIVALS]
        return Start(
            expected=expected, earliest=earliest, latest=latest, after=after, message=message, details=details
        )

    def _range(self, median: Outlook, cutoff: Cutoff) -> tuple[datetime | None, datetime | None]:
        outlooks = self._outlooks
        runs = (
            outlooks.admission(e, self._ours.name, cutoff)
            for e in (*outlooks.central, *outlooks.around(median))
        )
        first, *_, last = sorted(map(_time_of, runs))
        return (_moment(first) if first < math.inf else None), (_moment(last) if last < math.inf else None)

    def _range_in_words(self, earliest: datetime | None, latest: datetime | None) -> Iterator[str]:
        if earliest and earliest != latest:
            span = f"from {self._said(earliest)} " + (
                f"to {self._said(latest)}" if latest else "on, with no end"
            )
            how = (
                f"a job may end before its limit, and an estimate may be off by {STRETCH:.0%} of what is left"
            )
            if history := self._outlooks.history:
                how = f"it spans forecasts with ends drawn from {count(len(history), 'past job')}"
            yield f"The range is {span}: {how}."

    def _undated(self, cutoff: Cutoff) -> Start:
        if self._found.status == "held" and not self._outlooks.waits(self._ours.name):
            return Start()
        names, is_sure = awaited(self._analysis, self._ours, cutoff)
        if names is None:
            return Start(message="Waiting will not start it: no job's end would make room.")
        if not names:
            return Start(message=_NO_TIME, details=list(self._faults()))
        unknown = [each for each in names if not self._outlooks.states_its_end(each)]
        names = list(dict.fromkeys([*unknown, *names]))
        message = f"{_NO_TIME} It would start once {_ended(names)}."
        if not is_sure:
            whom = "it or for the head of its line" if self._found.status == "behind" else "it"
            message = (
                f"{_NO_TIME} There is room for {whom} once {_ended(names)}, but others who wait may take it."
            )
        advice = "For a time, state each job's expected running time, or give a history of past jobs."
        details = (
            ["The ends of other jobs may do as well."] if len(self._outlooks.running) > len(names) else []
        )
        details += [f"No end is known for {listed(unknown)}."] if 0 < len(unknown) < len(names) else []
        details += [*self._faults(), *([] if self._outlooks.history else [advice])]
        return Start(after=[End(workload=each) for each in names], message=message, details=details)

    def _faults(self) -> Iterator[str]:
        if names := self._outlooks.misspelt:
            yield f"For {listed(names)}, {EXPECTED_RUNTIME} is no duration such as 2h30m, and was left out."

    def _said(self, moment: datetime) -> str:
        return "now" if moment == self._now else time_of_day(moment, self._now)


def _ended(names: Sequence[str]) -> str:
    return f"{listed(names)} {'have' if names[1:] else 'has'} ended"


def _time_of(admission: Admission | None) -> float:
    return admission.time if admission else math.inf


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
