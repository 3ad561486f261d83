"""This module tracks where a history is incomplete, and withdraws the verdicts that fall in such a gap."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from reprieve.auditing.verdicts import doubted
from reprieve.common.wording import clock_time
from reprieve_models import AuditedDecision, Notice

_GRAIN = timedelta(seconds=1)
"""The precision of the times in Kubernetes objects."""


@dataclass
class _Gap:
    what: str
    start: datetime
    first_decision: int
    """Times can be equal, so the order of decisions counts too."""
    end: datetime | None = None
    waiting: set[str] | None = None
    """The objects that must be seen whole before it ends. With none named, only a fresh list ends it."""

    def covers(self, decision: AuditedDecision) -> bool:
        """A rescue lasts until its job, and those that it moves, have started."""
        parties = {"rescue": [decision.newcomer], "move": [decision.newcomer, *decision.evictions]}
        starts = [each.started for each in parties.get(decision.kind, ()) if each.started]
        has_begun = self.start < decision.time or any(self.start <= each for each in starts)
        has_begun = has_begun or self.first_decision <= decision.id
        return has_begun and decision.time <= (self.end or decision.time)


class Gaps:
    """This is the record of the periods in which writes are missing from a history, and of the warnings about
    them.
    """

    def __init__(self) -> None:
        self.next_decision = 1
        self._gaps: list[_Gap] = []
        self._of_kinds: dict[str, _Gap] = {}
        self._of_objects: dict[tuple[str, str], _Gap] = {}
        self._nameless: dict[str, _Gap] = {}
        self._unexplained: list[datetime] = []
        """When the writes were lost whose object is not known."""
        self._first: dict[str, str] = {}
        self._counts: Counter[str] = Counter()

    def report(self, code: str, message: str) -> None:
        self._first.setdefault(code, message)
        self._counts[code] += 1

    def open(self, kind: str, start: datetime) -> None:
        """Note that any number of writes to this kind are missing from `start` on."""
        gap = self._of_kinds[kind] = self._of_kinds.get(kind) or self._new(f"Writes to {kind}s are", start)
        gap.start = min(gap.start, start)

    def lose(self, kind: str, key: str, start: datetime) -> None:
        """Note that one write to an object is missing. The object is in doubt until it is next seen whole."""
        if (kind, key) not in self._of_objects:
            self._of_objects[kind, key] = self._new(f"A write to {kind} {key} is", start)

    def lose_one_of(self, kind: str, keys: Collection[str], start: datetime) -> None:
        """Note that one write is missing, and that it may have been to any of these objects."""
        self._unexplained.append(start)
        if keys:
            gap = self._nameless.get(kind) or self._new(f"A write to an unknown {kind} is", start)
            self._nameless[kind], gap.waiting = gap, set(keys)

    def explains(self, kind: str, key: str, created: datetime | None = None) -> bool:
        """Whether a write that is known to be lost may be why this object jumps, or comes from nowhere."""
        if created and self._unexplained and self._unexplained[0] <= created + _GRAIN:
            self._unexplained.pop(0)
            self.lose(kind, key, created)
        return (kind, key) in self._of_objects or key in self._suspects(kind)

    def seen(self, kind: str, key: str, time: datetime) -> None:
        if gap := self._of_objects.pop((kind, key), None):
            gap.end = time
        if key in (suspects := self._suspects(kind)):
            suspects.remove(key)
            if not suspects:
                self._nameless.pop(kind).end = time

    def close(self, kind: str, end: datetime) -> None:
        """A fresh list of a kind makes its state whole again."""
        objects = [self._of_objects.pop(name) for name in list(self._of_objects) if name[0] == kind]
        for gap in filter(None, [self._of_kinds.pop(kind, None), self._nameless.pop(kind, None), *objects]):
            gap.end = end

    def notices(self) -> list[Notice]:
        return [
            Notice(code=code, message=message + (f" There are {more:,} more signs like it." if more else ""))
            for code, message in self._first.items()
            for more in [self._counts[code] - 1]
        ]

    def weighed(self, decision: AuditedDecision) -> AuditedDecision:
        """In a gap, a verdict stands only if Kueue's own figures confirm the state."""
        gap = None if decision.corroborated else next((g for g in self._gaps if g.covers(decision)), None)
        if gap is None:
            return decision
        message = (
            f"{gap.what} missing from the history after {clock_time(gap.start)}, "
            "and nothing confirms the rebuilt state."
        )
        return doubted(decision, Notice(code="gap", message=message))

    def _new(self, what: str, start: datetime) -> _Gap:
        self._gaps.append(_Gap(what, start, self.next_decision))
        return self._gaps[-1]

    def _suspects(self, kind: str) -> set[str]:
        gap = self._nameless.get(kind)
        return gap.waiting if gap and gap.waiting else set()
