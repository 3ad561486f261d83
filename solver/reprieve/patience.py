"""Patience decides when to evict. A preemptor waits in proportion to the harm, as room often frees itself."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple

from reprieve.common.wording import count, duration, figure
from reprieve_models import InputError, Plan
from reprieve_models.durations import parse_duration
from reprieve_models.patience import Advice, Reason
from reprieve_models.preemption_policies import PatienceRule

RECHECK_S = 30.0
"""A held preemptor is planned for again this often, as its victims may have checkpointed."""

_WEEK_S = 7 * 86400
"""The longest hold, and the longest wait for a GPU-hour, that the settings may ask for."""


class Waiter(NamedTuple):
    """What patience needs to know of a preemptor."""

    size: float
    """GPU-equivalents."""
    queue: str = ""
    priority_class: str = ""
    top_priority: bool = False
    within_nominal: bool = False
    """Its queue would not borrow for it, even with nothing evicted."""
    strict_fifo: bool = False
    max_hold_s: float = math.inf
    """From its annotation, which can only shorten the hold."""


@dataclass(frozen=True)
class Patience:
    """How long preemptors wait before they evict. docs/usage.md explains each setting."""

    wait_per_gpu_hour_s: float = 1200.0
    """What a job of one GPU waits for each GPU-hour of harm. One of 16 GPUs waits a quarter of it."""
    eviction_cost: float = 1.0
    """The GPU-hours of harm in an eviction itself, beside the work that it loses."""
    urgency: float = 10.0
    """The top priority, and jobs within nominal quota, wait this many times less."""
    max_hold_s: float = 8 * 3600.0
    top_max_hold_s: float = 1800.0
    class_max_hold_s: Mapping[str, float] = field(default_factory=dict)
    queue_max_hold_s: Mapping[str, float] = field(default_factory=dict)
    top_priority: int | None = None
    """The least priority that counts as the top. By default the highest WorkloadPriorityClass."""
    hold_strict_fifo: bool = False
    """Kueue lets others pass a held job, which StrictFIFO is meant to prevent."""

    def __post_init__(self) -> None:
        holds = self.class_max_hold_s.values(), self.queue_max_hold_s.values()
        for seconds in (self.max_hold_s, self.top_max_hold_s, *holds[0], *holds[1]):
            _require("max-hold", seconds, 0, _WEEK_S, "a time from 0 to a week")
        _require("wait-per-gpu-hour", self.wait_per_gpu_hour_s, 0, _WEEK_S, "a time from 0 to a week")
        _require("eviction-cost", self.eviction_cost, 0, 1e6, "GPU-hours from 0 to a million")
        _require("urgency", self.urgency, 1, 1e6, "a factor from 1 to a million")

    def under(self, rule: PatienceRule) -> "Patience":
        """Return this with the settings that a PreemptionPolicy gives in place of its own."""
        changes: dict[str, Any] = {}
        for name, value in rule:
            if isinstance(value, dict):
                given = {key: parse_duration(each) / 1e9 for key, each in value.items()}
                changes[f"{name}_s"] = {**getattr(self, f"{name}_s"), **given}
            elif isinstance(value, str):
                changes[f"{name}_s"] = parse_duration(value) / 1e9
            elif value is not None:
                changes[name] = value
        return replace(self, **changes)

    def beneath(self, other: "Patience") -> "Patience":
        """Return this with each setting that the other has changed from its default."""
        default, theirs = Patience(), {each.name: getattr(other, each.name) for each in fields(other)}
        return replace(self, **{name: e for name, e in theirs.items() if e != getattr(default, name)})

    def summary(self) -> str:
        named = [*self.class_max_hold_s.items(), *self.queue_max_hold_s.items()]
        return (
            f"A job of one GPU waits {duration(self.wait_per_gpu_hour_s)} for each GPU-hour of harm, an "
            f"eviction counts as {figure(self.eviction_cost)}, and urgent jobs wait {figure(self.urgency)} "
            f"times less. A hold lasts {duration(self.max_hold_s)} at most, or "
            f"{duration(min(self.max_hold_s, self.top_max_hold_s))} for the top priority"
            + "".join(f", or {duration(seconds)} for {name}" for name, seconds in named)
            + ("." if self.hold_strict_fifo else ". StrictFIFO queues hold nobody.")
        )

    def longest_hold(self, waiter: Waiter) -> float:
        """Return the most seconds for which a preemptor may be held.

        A limit for its priority class or its queue replaces the general one. A preemptor of the top
        priority is also held to `top_max_hold_s`, unless its class has a limit of its own.
        """
        by_class = self.class_max_hold_s.get(waiter.priority_class)
        named = [each for each in (by_class, self.queue_max_hold_s.get(waiter.queue)) if each is not None]
        top = self.top_max_hold_s if waiter.top_priority and by_class is None else math.inf
        barred = waiter.strict_fifo and not self.hold_strict_fifo
        return 0.0 if barred else max(0.0, min(min(named, default=self.max_hold_s), top, waiter.max_hold_s))

    def wait_for(self, harm: float, waiter: Waiter) -> float:
        """Return the seconds of waiting that pay for this harm."""
        urgency = self.urgency if waiter.top_priority or waiter.within_nominal else 1.0
        wait = harm * self.wait_per_gpu_hour_s / (urgency * math.sqrt(max(1.0, waiter.size)))
        return max(0.0, min(self.longest_hold(waiter), wait))


def advise(plan: Plan, waiter: Waiter, waited_s: float, patience: Patience) -> Advice:
    """Say whether to carry out a plan now. `waited_s` counts from when the preemptor last joined its queue.

    The answer depends on nothing else, so a restart of the caller changes nothing.
    """
    victims = [each for each in plan.victims if not each.already_evicted]
    lost = sum(each.lost_work for each in victims)
    harm, longest = lost + patience.eviction_cost * len(victims), patience.longest_hold(waiter)
    due, left = patience.wait_for(harm, waiter), 0.0
    stake = f"{count(len(victims), 'eviction')} and {figure(lost)} GPU-hours of lost work"
    reason: Reason
    if not victims:
        reason, message = "no-evictions", "The plan evicts nobody new."
    elif waiter.strict_fifo and not patience.hold_strict_fifo:
        reason, message = "strict-fifo", "Its queue is StrictFIFO, where a hold would let others pass."
    elif not 0 <= waited_s < math.inf:
        reason, message = "clock", "How long it has waited is not known, so no hold could be timed."
    elif waited_s >= longest:
        reason, message = "longest-hold", f"It may be held for {duration(longest)} at most, which is over."
    elif waited_s >= due:
        reason, message = "waited-enough", f"It has waited {duration(waited_s)}, enough for {stake}."
    else:
        reason, left = "harm", due - waited_s
        message = f"It has waited {duration(waited_s)} of {duration(due)}, to try to spare {stake}."
    return Advice(
        evict="not-before" if left else "now",
        not_before=plan.now + timedelta(seconds=left),
        at_latest=plan.now + timedelta(seconds=longest - waited_s if left else 0),
        reason=reason,
        message=message,
        harm=harm,
        waited_s=waited_s if 0 <= waited_s < math.inf else 0.0,
        longest_hold_s=longest,
    )


def _require(name: str, value: object, least: float, most: float, wanted: str) -> None:
    if not (isinstance(value, Real) and least <= float(value) <= most):
        raise InputError(f"expected {wanted}, not {value!r}", field=name)
