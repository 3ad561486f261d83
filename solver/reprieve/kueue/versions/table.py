"""This module reads table.toml, which has Kueue's releases and the value of every switch in each."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from reprieve_models.releases import Version

RECORDED = Version(0, 19, 2)
"""The release whose rules are the model, and which is assumed where the input shows none."""


class Switch(NamedTuple):
    """A gate or a behaviour that can change a decision. The table explains the fields."""

    name: str
    meets: str
    what: str = ""
    modelled: bool = True
    legality: bool = True
    misplaces: bool = False
    shown: bool = False


class Row(NamedTuple):
    """One release of Kueue, with the default of each switch in it."""

    version: Version
    values: Mapping[str, bool]
    gates: frozenset[str]
    """Those that an operator can set."""


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@cache
def switches() -> Mapping[str, Switch]:
    return {name: Switch(name, **fields) for name, fields in _table()["switches"].items()}


@cache
def rows() -> tuple[Row, ...]:
    """Return each release that changes something, the oldest first."""
    found: list[Row] = []
    minor = Row(Version(0, 0, 0), {}, frozenset())
    for name, changes in _table()["releases"].items():
        version = Version.parse(name)
        before = found[-1] if version.patch else minor
        gates = dict.fromkeys(changes.get("on", ()), True) | dict.fromkeys(changes.get("off", ()), False)
        values = {**before.values, **gates, **dict.fromkeys(changes.get("behaviours", ()), True)}
        values |= dict.fromkeys(changes.get("ends", ()), False)
        found.append(Row(version, values, before.gates.union(gates).difference(changes.get("fixed", ()))))
        minor = minor if version.patch else found[-1]
    return tuple(found)


def row_of(version: Version) -> Row:
    """A release outside the table gets the nearest that is in it."""
    return next((each for each in reversed(rows()) if each.version <= version), rows()[0])


@cache
def newest_patches() -> Mapping[tuple[int, int], Version]:
    """Return each minor release's newest known patch."""
    return {each.line: each for each in map(Version.parse, _table()["known"]["newest"])}


def oldest_controlled() -> Version:
    return Version.parse(_table()["known"]["controlled"])


@cache
def known_gates() -> frozenset[str]:
    return frozenset().union(*(each.gates for each in rows()))


def first_with(sign: str) -> Version:
    return Version.parse(_table()["signs"][sign])


def todays_names(gates: Mapping[str, bool]) -> dict[str, bool]:
    return {_table()["renamed"].get(name, name): value for name, value in gates.items()}
