"""Formats the numbers, times and lists that messages, the terminal and the HTML pages show."""

from collections.abc import Iterable
from datetime import UTC, datetime


def printable(text: str) -> str:
    """Spell out control characters, so that they show instead of act."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def clock_time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"


def time_of_day(moment: datetime, now: datetime) -> str:
    """Give a time to the minute, with its date only if that is not today's."""
    moment = moment.astimezone(UTC)
    return f"{moment:%H:%M}Z" if moment.date() == now.astimezone(UTC).date() else f"{moment:%Y-%m-%d %H:%M}Z"


def some(names: Iterable[str], most: int = 5) -> str:
    listed = sorted(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if listed[most:] else "")


def count(number: float, noun: str) -> str:
    return f"{figure(number)} {noun}{'' if number == 1 else 's'}"


def figure(value: float | None) -> str:
    """Show a number with no more decimals than help."""
    if value is None:
        return "-"
    if 0 < abs(value) < 0.01:
        return "<0.01" if value > 0 else ">-0.01"
    return str(value) if isinstance(value, int) else f"{value:.2f}".rstrip("0").rstrip(".")


def duration(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if hours:
        return f"{days}d {hour}h" if days else f"{hour}h {minute:02}m"
    return f"{minute}m {second:02}s" if minute else f"{second}s"
