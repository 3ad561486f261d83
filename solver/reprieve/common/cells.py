"""This module parses numbers, durations and dates as people type them into a table.

Text that has two readings, such as `1,234` or `03/04/2026`, raises `ValueError`.
"""

import calendar
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from reprieve_models import InputError

_T = TypeVar("_T")

SECONDS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
LONGEST_S = 100 * 365 * 86400
"""The longest duration, and the latest Unix time, that a cell may have: a hundred years."""

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.IGNORECASE | re.ASCII)
_ONE_GROUP = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"([+-]?\d{1,3}([.,'\s])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_SPAN = re.compile(r"(\d[\d.,]*)\s*([a-z]+)\s*")
_TIME = re.compile(
    r"(?:,?\s+(?:at\s+)?|t)(\d{1,2}):(\d\d)(:\d\d(?:[.,]\d+)?)?\s*([ap]m)?\s*(?:z|utc|gmt)?([+-]\d\d:?\d\d)?$"
)
_MONTHS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
}
_WEEKDAYS = {name.lower() for name in (*calendar.day_name, *calendar.day_abbr)}


def parse_field(parse: Callable[[str], _T], text: str, field: str, line: int | None = None) -> _T:
    """Parse one cell or option, and turn a `ValueError` into an `InputError` that says where it is."""
    try:
        return parse(text)
    except ValueError as error:
        raise InputError(error, object=f"line {line}" if line else None, field=field) from None


def parse_number(text: str, separator: str = ",") -> float:
    """Parse a number. `separator` is the table's: unless it is `;`, a point is always a decimal point."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if (group := _ONE_GROUP.fullmatch(text)) and (group[1] == "," or separator == ";"):
        raise ValueError(f"the {group[1]!r} in {text!r} may mark thousands or decimals; write it without")
    if not _PLAIN.fullmatch(text) and (grouped := _GROUPED.fullmatch(text)) and text[0] != "0":
        return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}")
    if not _PLAIN.fullmatch(plain := text.replace(",", ".")):
        raise ValueError(f"expected a number, not {text[:60]!r}")
    return float(plain)


def is_number(text: str) -> bool:
    return bool(_PLAIN.fullmatch(text.replace(",", ".")) or _GROUPED.fullmatch(text))


def parse_duration(text: str, unit: float = 1, separator: str = ",") -> float:
    """Return the seconds in `90m`, `1h 30m`, `1:30:00`, `2-01:30:00`, or a bare number of `unit`."""
    text = text.strip().lower()[:100]
    spans = _SPAN.findall(text)
    if is_number(text):
        seconds = parse_number(text, separator) * unit
    elif clock := _CLOCK.fullmatch(text):
        seconds = int(clock[1] or 0) * 86400 + int(clock[2]) * 3600 + int(clock[3]) * 60 + float(clock[4])
    elif spans and not _SPAN.sub("", text) and all(name in SECONDS for _, name in spans):
        seconds = sum(parse_number(number, separator) * SECONDS[name] for number, name in spans)
    else:
        raise ValueError(f"expected a duration such as 90m, 1h30m or 1:30:00, not {text[:60]!r}")
    if not 0 <= seconds <= LONGEST_S:
        raise ValueError(f"expected a duration from 0 to 100 years, not {text!r}")
    return seconds


def day_comes_first(dates: Iterable[str]) -> bool | None:
    """Say whether 03/04/2026 is in April, if some date among these shows it."""
    orders = set()
    for text in dates:
        if found := re.match(r"(\d\d?)[/-](\d\d?)[/-]\d\d", text):
            first, second = int(found[1]), int(found[2])
            orders |= {first > 12} if max(first, second) > 12 else set()
    return orders.pop() if len(orders) == 1 else None


def parse_date(text: str, day_first: bool | None) -> datetime:
    """Parse a date with or without a time of day. A time without a zone is taken as UTC."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    lower = text[:100].lower()
    time = _TIME.search(lower)
    if day := _day(lower[: time.start()] if time else lower, day_first):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{day[0]:04}-{day[1]:02}-{day[2]:02}T{_clock(time)}")
    raise ValueError(f"expected a time such as 2026-01-31 14:00:00, not {text[:60]!r}")


def require_unix_time(seconds: float, text: str) -> float:
    """Return the Unix time that was read from this text, unless it is too early or too late to be meant."""
    if not 0 <= seconds <= LONGEST_S:
        raise ValueError(f"expected a time from 1970 to 2069, not {text[:60]!r}")
    return seconds


def _clock(time: re.Match[str] | None) -> str:
    if time is None:
        return "00:00Z"
    hour = int(time[1]) % 12 + (12 if time[4] == "pm" else 0) if time[4] else int(time[1])
    return f"{hour:02}:{time[2]}{time[3] or ''}{time[5] or 'Z'}"


def _day(text: str, day_first: bool | None) -> tuple[int, int, int] | None:
    parts = [part for part in re.findall(r"[0-9]+|[^\W\d]+", text) if part not in _WEEKDAYS]
    months = [_MONTHS[part] for part in parts if part in _MONTHS]
    numbers = [int(part) for part in parts if part.isascii() and part.isdigit()]
    if len(parts) != 3 or len(numbers) < 2 or len(months) + len(numbers) != 3:
        return None
    if numbers[0] > 31:
        year, month, day = (numbers[0], months[0], numbers[1]) if months else numbers
    elif months:
        year, month, day = numbers[1], months[0], numbers[0]
    else:
        day, month, year = numbers
        if "." not in text and day != month and day_first is None:
            raise ValueError(f"in {text!r} the day or the month may come first; write dates as 2026-01-31")
        if "." not in text and not day_first:
            day, month = month, day
    return year + 2000 if year < 100 else year, month, day
