"""The controller's output: decisions as lines of JSON on standard output, and remarks on standard error."""

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from reprieve.common.wording import count, printable
from reprieve.controller.clock import Clock
from reprieve.controller.settings import ControlOptions
from reprieve.measures.assumptions import report_fields
from reprieve_models.control import Action, ControlRecord


def say(message: str) -> None:
    """Tell a person something, on standard error."""
    with suppress(OSError):
        print(f"reprieve: {printable(message)}", file=sys.stderr, flush=True)


class DecisionLog:
    """The decision log. It writes the records, and shows each to its readers, such as the metrics."""

    def __init__(self, settings: ControlOptions, clock: Clock) -> None:
        self._mode, self._clock = settings.mode, clock
        self._assumed = report_fields(settings.checkpoint_s, settings.restart_s)
        del self._assumed["assumed_costs"]  # Every line would repeat the sentence.
        self.readers: list[Callable[[ControlRecord], None]] = []
        self.wait_readers: list[Callable[[str, bool, float], None]] = []
        """Are told of each start: its queue, whether we had held it, and its whole wait in seconds."""
        self._totals: Counter[str] = Counter()
        self._saved = 0.0

    def record(
        self, action: Action, preemptor: str, uid: str, queue: str, message: str, /, **fields: Any
    ) -> None:
        fields |= {"preemptor": preemptor, "uid": uid, "queue": queue} | self._assumed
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
            f"{_outcome(totals['spared'], round(self._saved, 6))}"
        ) + (f"; {would}rescued {count(totals['rescue'], 'Workload')}" if totals["rescue"] else "")


def _outcome(spared: int, saved: float) -> str:
    """Say a loss in words, and not as a negative saving."""
    evictions = (
        f"sparing {count(spared, 'eviction')}" if spared >= 0 else f"adding {count(-spared, 'eviction')}"
    )
    if saved < 0:
        return f"{evictions} {'but' if spared > 0 else 'and'} losing {count(-saved, 'GPU-hour')} more"
    return f"{evictions} {'and' if spared >= 0 else 'but saving'} {count(saved, 'GPU-hour')}"
