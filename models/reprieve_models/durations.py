"""A parser of durations in Go's spelling, such as `1m30s`."""

import re
from fractions import Fraction

from reprieve_models.quantities import INT64_MAX

_UNITS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3, "ms": 10**6, "s": 10**9}
_UNITS |= {"m": 60 * 10**9, "h": 3600 * 10**9}
_SPAN = re.compile(rf"([0-9]{{1,19}}(?:\.[0-9]{{0,19}})?|\.[0-9]{{1,19}})({'|'.join(_UNITS)})")


def parse_duration(value: object) -> int:
    """Return the nanoseconds of a Go duration, such as `1m30s`."""
    text = str(value)
    spans = text[1:] if text.startswith(("+", "-")) else text
    if spans != "0" and (not spans or _SPAN.sub("", spans)):
        raise ValueError(f"{text[:60]!r} is not a duration such as 30s or 1m30s")
    total = int(sum(Fraction(number) * _UNITS[unit] for number, unit in _SPAN.findall(spans)))
    if total > INT64_MAX:
        raise ValueError(f"{text[:60]!r} is too long a duration")
    return -total if text.startswith("-") else total
