"""This module finds YuniKorn's decisions among its events.

Only the text of a victim's record says whom it made room for.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from reprieve.yunikorn.reading.history import Event
from reprieve_models.yunikorn_events import Happening

_FOR_ASK = re.compile(r"Preempted by (\S+) from application (.*) in (\S+)")
_FOR_QUOTA = re.compile(r"Preempted by Quota change enforcement process in (\S+)")
_ONE_PASS = 10**9
"""The records of one decision are written within this many nanoseconds of each other."""


@dataclass
class RecordedDecision:
    """This is one preemption as YuniKorn's events tell it: the preemptor, the victims, and the node if one
    was reserved.
    """

    preemptor: str
    """An ask's key, or the queue whose max was enforced."""
    queue: str
    application: str | None = None
    """None in a quota change."""
    victims: list[Event] = field(default_factory=list)
    node: str | None = None
    started: int | None = None

    @property
    def time(self) -> int:
        return self.victims[0].time

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(each.subject for each in self.victims))

    def is_open_at(self, time: int) -> bool:
        return time - self.victims[-1].time <= _ONE_PASS


def decisions_in(events: Sequence[Event]) -> list[RecordedDecision]:
    finder = _Finder()
    for event in events:
        finder.take(event)
    return sorted([*finder.found, *finder.by_leaf], key=lambda each: (each.time, each.preemptor))


def leaf_of(victim: Event) -> str:
    """Return the queue of a quota change's victim. Other records do not name it."""
    found = _FOR_QUOTA.fullmatch(victim.message)
    return found[1] if found else ""


class _Finder:
    def __init__(self) -> None:
        self.found: list[RecordedDecision] = []
        self.by_leaf: list[RecordedDecision] = []
        """Quota victims that no summary has claimed yet."""
        self._latest: dict[str, RecordedDecision] = {}
        self._reserved: dict[str, str] = {}

    def take(self, event: Event) -> None:
        latest = self._latest.get(event.reference)
        match event.what:
            case Happening.MESSAGE:
                self._victim(event)
            case Happening.QUOTA_ENFORCED:
                self._summary(event)
            case Happening.RESERVED:
                self._reserved[event.reference] = event.subject
                if latest and latest.is_open_at(event.time):
                    latest.node = event.subject
            case Happening.UNRESERVED if self._reserved.get(event.reference) == event.subject:
                del self._reserved[event.reference]
            case Happening.ALLOCATED if latest:
                latest.started = latest.started or event.time

    def _victim(self, event: Event) -> None:
        if leaf := leaf_of(event):
            recorded = next((s for s in self.by_leaf if s.queue == leaf and s.is_open_at(event.time)), None)
            if recorded is None:
                self.by_leaf.append(recorded := RecordedDecision(leaf, leaf))
            recorded.victims.append(event)
        elif found := _FOR_ASK.fullmatch(event.message):
            ask, application, queue = found.groups()
            if ask not in self._latest or not self._latest[ask].is_open_at(event.time):
                self._latest[ask] = RecordedDecision(ask, queue, application, node=self._reserved.get(ask))
                self.found.append(self._latest[ask])
            self._latest[ask].victims.append(event)

    def _summary(self, event: Event) -> None:
        """Join the victims of a quota change under the queue that its summary names.

        The summary's count of victims can be too low, and is not read.
        """
        claimed = [
            each
            for each in self.by_leaf
            if f"{each.queue}.".startswith(f"{event.subject}.")
            and each.is_open_at(event.time - 10 * _ONE_PASS)
        ]
        if claimed:
            victims = sorted((victim for each in claimed for victim in each.victims), key=lambda v: v.time)
            self.found.append(RecordedDecision(event.subject, event.subject, victims=victims))
            self.by_leaf = [each for each in self.by_leaf if each not in claimed]
