"""The controller's output: decisions as lines of JSON on standard output, and remarks on standard error."""

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from reprieve.common.wording import count, figure, printable
from reprieve.controller.clock import Clock
from reprieve_models.control import Action, ControlRecord, Mode


def say(message: str) -> None:
    """Tell a person something, on standard error."""
    with suppress(OSError):
        print(f"reprieve: {printable(message)}", file=sys.stderr, flush=True)


class DecisionLog:
    """The decision log. It writes the records, and shows each to its readers, such as the metrics."""

    def __init__(self, mode: Mode, clock: Clock) -> None:
        self._mode, self._clock = mode, clock
        self.readers: list[Callable[[ControlRecord], None]] = []
        self.wait_readers: list[Callable[[str, bool, float], None]] = []
        """Are told of each start: its queue, whether we had held it, and its whole wait in seconds."""
        self._totals: Counter[str] = Counter()
        self._saved = 0.0

    def record(
        self, action: Action, preemptor: str, uid: str, queue: str, message: str, /, **fields: Any
    ) -> None:
        fields |= {"preemptor": preemptor, "uid": uid, "queue": queue}
        record = ControlRecord(
            time=self._clock.now(), mode=self._mode, action=action, message=message, **fields
        )
        self._totals.update({action: 1, "victims": len(record.victims), "spared": record.evictions_spared})
        self._saved += record.work_saved
        for reader in self.readers:
            reader(record)
        print(record.model_dump_json(), flush=True)

    def summary(self) -> str:
        totals, verb = self._totals, "would have chosen" if self._mode == "shadow" else "chose"
        would = "would have " if self._mode == "shadow" else ""
        return (
            f"{verb} the victims {count(totals['evict'], 'time')} and left {totals['hand-over']} to Kueue, "
            f"sparing {count(totals['spared'], 'eviction')} and {figure(self._saved)} GPU-hours"
        ) + (f"; {would}rescued {count(totals['rescue'], 'Workload')}" if totals["rescue"] else "")
