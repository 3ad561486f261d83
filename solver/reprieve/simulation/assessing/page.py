"""This module renders an assessment as one HTML page, with a plot of each option's harm against its wait."""

from collections.abc import Iterator
from typing import NamedTuple

from reprieve.pages import render
from reprieve.simulation.assessing import words
from reprieve.simulation.report.page import round_steps
from reprieve.simulation.report.phrases import amount
from reprieve_models.assessments import Assessment

_FARTHEST = 4
"""The axis of waits ends at this many times the limit, so that one long wait does not crowd the others."""
_NEAR = 2.0, 5.0
"""Marks that are closer than this, in percent of the plot's width and height, would hide each other's number.

They stand in a row.
"""


class _Mark(NamedTuple):
    """One option on the plot. Positions are percentages of the plot's width and height."""

    number: int
    name: str
    kind: str
    x: float
    y: float
    is_beyond: bool


class _Scatter(NamedTuple):
    marks: list[_Mark]
    rows: list[list[_Mark]]
    limit: float
    waits: list[tuple[float, str]]
    harms: list[tuple[float, str]]


def page_of(report: Assessment) -> Iterator[str]:
    """Yield the page in pieces."""
    plot = _scatter(report) if report.options[1:] else None
    return render("reprieve.simulation.assessing", "assessment.html", report=report, words=words, plot=plot)


def _scatter(report: Assessment) -> _Scatter:
    chosen = {each.name for each in (report.recommended, *report.settings) if each}
    options = [(each, each.earlier) for each in report.options if each.earlier]
    limit, longest = report.max_wait_s / 60, max(harm.wait_s for _, harm in options) / 60
    waits = round_steps(max(limit * 1.1, min(longest, _FARTHEST * limit or longest), 1))
    harms = round_steps(max(harm.harm for _, harm in options) or 1)
    marks = [
        _Mark(
            number,
            option.name,
            "chosen" if option.name in chosen else option.kind,
            round(min(100, harm.wait_s / 60 / waits[-1] * 100), 1),
            round(harm.harm / harms[-1] * 100, 1),
            harm.wait_s / 60 > waits[-1],
        )
        for number, (option, harm) in enumerate(options, 1)
    ]
    waits_axis, harms_axis = ([(100 * e / axis[-1], amount(e)) for e in axis] for axis in (waits, harms))
    return _Scatter(marks, _in_rows(marks), 100 * limit / waits[-1], waits_axis, harms_axis)


def _in_rows(marks: list[_Mark]) -> list[list[_Mark]]:
    rows: dict[tuple[float, float], list[_Mark]] = {}
    for mark in marks:
        near = ((x, y) for x, y in rows if abs(x - mark.x) < _NEAR[0] and abs(y - mark.y) < _NEAR[1])
        rows.setdefault(next(near, (mark.x, mark.y)), []).append(mark)
    return list(rows.values())
