"""What we assume where a job says nothing: how often it saves, and how long it takes to resume."""

import math
from datetime import timedelta
from typing import Any

from reprieve.common.cells import parse_duration, parse_field

Span = str | float | timedelta
"""Text such as `90m`, or seconds."""

_INTERVALS = {"none": math.inf, "never": math.inf, "hourly": 3600.0, "daily": 86400.0, "continuous": 0.0}


def parse_checkpoint(text: str, unit: float = 1, separator: str = ",") -> float:
    """Return the seconds between checkpoints: infinity for none, and 0 if no work is ever lost."""
    seconds = _INTERVALS.get(text.strip().lower())
    if seconds is None and not (seconds := parse_duration(text, unit, separator)):
        raise ValueError("0 may mean no checkpoints or no lost work; write none or continuous")
    return seconds


def checkpoint_seconds(checkpoint: Span | None, field: str = "checkpoint") -> float:
    """Return the seconds between checkpoints that an option gives. None means no checkpoints."""
    return math.inf if checkpoint is None else parse_field(parse_checkpoint, _text(checkpoint), field)


def span_seconds(span: Span, field: str) -> float:
    """Return the seconds in an option such as `restart`."""
    return parse_field(parse_duration, _text(span), field)


def assumed_costs(checkpoint_s: float, restart_s: float) -> str:
    """Say what is assumed, in a sentence that stands beside a headline."""
    if checkpoint_s == math.inf:
        saves = "save no checkpoints"
    else:
        saves = f"save every {as_typed(checkpoint_s)}" if checkpoint_s else "save continuously"
    restarts = f"take {as_typed(restart_s)} to restart" if restart_s else "restart at no cost"
    return f"Assumes that jobs {saves} and {restarts}, unless their annotations or a policy say otherwise."


def report_fields(checkpoint_s: float, restart_s: float) -> dict[str, Any]:
    """Return the fields in which every report states what was assumed."""
    return {
        "checkpoint_s": checkpoint_s if checkpoint_s < math.inf else None,
        "restart_s": restart_s,
        "assumed_costs": assumed_costs(checkpoint_s, restart_s),
    }


def _text(span: Span) -> str:
    return str(span.total_seconds() if isinstance(span, timedelta) else span)


def as_typed(seconds: float) -> str:
    """Write a duration as it would be typed, such as `1h30m`."""
    minutes, second = divmod(seconds, 60)
    hours, minute = divmod(minutes, 60)
    return "".join(
        f"{number:g}{unit}" for number, unit in ((hours, "h"), (minute, "m"), (second, "s")) if number
    )
