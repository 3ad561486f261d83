"""This module lists the versions and gates that the input leaves possible, as they bear on one decision."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from reprieve.kueue.versions.release import GIVEN, Release, release_object
from reprieve.kueue.versions.scopes import MARKED
from reprieve.kueue.versions.table import Row, Switch, rows
from reprieve_models.releases import Version


@dataclass(frozen=True)
class Variant:
    """A release that differs from the one that was assumed."""

    row: Row
    gates: Mapping[str, bool]
    differences: Mapping[Switch, bool]

    def manifest(self) -> dict[str, Any]:
        return release_object(GIVEN, {"version": str(self.row.version), "featureGates": dict(self.gates)})

    def __str__(self) -> str:
        return " and ".join(
            f"the feature gate {each.name} is {'on' if value else 'off'}"
            if each.name in self.row.gates or not each.what
            else f"Kueue is {self.row.version}, in which {each.what}"
            for each, value in self.differences.items()
        )


def variants(
    release: Release, earliest: Version, switches: Sequence[Switch], seen_on: Collection[str]
) -> Iterator[Variant]:
    """Yield each other way that these switches may stand. `seen_on` names those that are proven on."""
    met = {tuple(release.on(each.name) for each in switches)}
    for row in reversed(_rows(release, earliest)):
        for values in product(*(_values(release, row, each, seen_on) for each in switches)):
            if values not in met:
                met.add(values)
                pairs = dict(zip(switches, values, strict=True))
                gates = {each.name: value for each, value in pairs.items() if not each.what}
                differences = {each: value for each, value in pairs.items() if value != release.on(each.name)}
                yield Variant(row, {**release.gates, **gates}, differences)


def _rows(release: Release, earliest: Version) -> list[Row]:
    """Return the releases that the cluster may run.

    Kueue refuses unknown gates, so each gate that is set rules some out.
    """
    version = release.version
    if version and version.is_exact:
        return [release.row]
    found = [
        each
        for each in rows()
        if (each.version.line == version.line if version else earliest <= each.version)
    ]
    return [each for each in found if each.gates >= release.gates.keys()] or found or [release.row]


def _values(release: Release, row: Row, switch: Switch, seen_on: Collection[str]) -> tuple[bool, ...]:
    name = switch.name
    if name in release.gates or (release.on(name) and (switch.shown or name in seen_on)):
        return (release.on(name),)
    default = row.values.get(name, False)
    # A Configuration is read only at the start, so alone it may be newer than the process.
    is_open = not release.shows_gates or (switch.meets in MARKED and not release.shows_process)
    return (default, not default) if is_open and name in row.gates else (default,)
