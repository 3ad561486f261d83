"""This module warns of a version or a feature gate that we do not follow, or have not tested."""

from collections.abc import Iterator

from reprieve.kueue.versions.release import Release
from reprieve.kueue.versions.table import RECORDED, Switch, known_gates, row_of, rows, switches
from reprieve_models import Notice


def release_notices(release: Release) -> Iterator[Notice]:
    yield from _version(release)
    if release.has_two_lists:
        message = (
            "Both the manager's flags and its Configuration set feature gates. Kueue does not start like "
            "that, so the Configuration is newer than the process. The flags were taken."
        )
        yield Notice(code="conflicting-gates", message=message)
    for gate in unfollowed_gates(release):
        why = "is not modelled" if gate in switches() else "we do not know"
        message = f"The feature gate {gate} is {_state(release.gates[gate])}, which {why}."
        yield Notice(code="feature-gate", message=f"{message} Kueue's choice may differ.")


def unfollowed_gates(release: Release) -> list[str]:
    """Name the gates that were set, and that we do not know or follow only at their other value."""
    unfollowed = {each.name for each in differences(release) if not each.modelled}
    return sorted({*unknown_gates(release), *unfollowed.intersection(release.gates)})


def unknown_gates(release: Release) -> list[str]:
    return sorted(release.gates.keys() - known_gates())


def differences(release: Release) -> list[Switch]:
    today = row_of(RECORDED).values
    return [each for name, each in switches().items() if release.on(name) != today.get(name, False)]


def is_beyond_table(release: Release) -> bool:
    return release.version is not None and release.version.line != release.row.version.line


def _version(release: Release) -> Iterator[Notice]:
    version = release.version
    if version is None or release.modelled == RECORDED == version:
        return
    differing = [each for each in differences(release) if each.name not in release.gates]
    if version < rows()[0].version:
        message = (
            f"Kueue {version} is older than {release.modelled}, the oldest that is modelled. Its preemption "
            "does not follow cohort trees and its placement ignores node selectors, so any answer may differ."
        )
    elif is_beyond_table(release):
        message = (
            f"Kueue {version} is newer than {RECORDED}, which was modelled instead. What may differ: the "
            "defaults of feature gates (after v0.19 a preemptor whose victims overlap another's chooses "
            "again in the same cycle), and whatever else its release notes say of scheduling."
        )
    elif differing:
        message = f"Kueue {version} is older than {RECORDED}, the only release with recorded answers."
        for modelled, lead in ((False, "Not modelled, so its choice may differ"), (True, "Followed")):
            listed = [_unlike(each, release) for each in differing if each.modelled is modelled]
            message += f" {lead}: {'; '.join(listed)}." if listed else ""
    else:
        message = f"Kueue {version} was taken to decide as {RECORDED} does. A fix in a patch may differ."
    same_line = version.line == RECORDED.line
    yield Notice(code="kueue-patch" if same_line else "kueue-version", message=message)


def _unlike(switch: Switch, release: Release) -> str:
    return switch.what or f"{switch.name} is {_state(release.on(switch.name))}"


def _state(value: bool) -> str:
    return "on" if value else "off"
