"""The annotations by which a job or a queue tells us about itself."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator

from reprieve_models.durations import parse_duration

LAST_CHECKPOINT = "reprieve/last-checkpoint"
CHECKPOINT_INTERVAL = "reprieve/checkpoint-interval"
RESTART_COST = "reprieve/restart-cost"
MAX_HOLD = "reprieve/max-hold"
EXPECTED_RUNTIME = "reprieve/expected-runtime"
HINTS = (LAST_CHECKPOINT, CHECKPOINT_INTERVAL, RESTART_COST, MAX_HOLD, EXPECTED_RUNTIME)


class RestartHints(NamedTuple):
    """The cost of restarting a running job after an eviction, as its annotations state it."""

    interval_s: float
    """Between its checkpoints. Infinite if that is not known, or if it reports each one."""
    cost_s: float
    warm_up_s: float
    """The restart that this run began with, in which it did no work."""
    faults: tuple[str, ...] = ()


def hints_in(annotations: object) -> dict[str, str] | None:
    """Pick out our annotations. They stay text, so that one typo cannot make a cluster unreadable."""
    given = annotations if isinstance(annotations, dict) else {}
    return {key: str(given[key]).strip() for key in HINTS if given.get(key) is not None} or None


Hints = Annotated[dict[str, str] | None, BeforeValidator(hints_in)]


@lru_cache(maxsize=256)
def seconds_in(text: str) -> float | None:
    """Read a duration as Kubernetes writes them, such as `1h30m`."""
    try:
        seconds = parse_duration(text[:100]) / 1e9
    except ValueError:
        return None
    return seconds if seconds >= 0 else None


def moment_in(text: str) -> datetime | None:
    """Read an RFC 3339 time, or Unix seconds."""
    try:
        is_unix_time = text.replace(".", "", 1).isdecimal()
        moment = (
            datetime.fromtimestamp(float(text), UTC) if is_unix_time else datetime.fromisoformat(text.upper())
        )
        return moment.astimezone(UTC) if moment.tzinfo else None
    except (ValueError, OverflowError, OSError):
        return None
