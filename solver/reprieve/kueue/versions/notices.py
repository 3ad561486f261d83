"""This module warns of a version or a feature gate that we do not follow, whatever the decision."""

from collections.abc import Iterator

from reprieve.kueue.versions.release import Release
from reprieve.kueue.versions.table import Switch, known_gates, rows, switches
from reprieve_models import Notice

_TOO_NEW = "Its release notes say what it changes in scheduling."


def is_of_a_newer_release(notice: Notice) -> bool:
    return notice.message.endswith(_TOO_NEW)


def release_notices(release: Release) -> Iterator[Notice]:
    yield from _outside_the_table(release)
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
    unfollowed = {each.name for each in release.differences if not each.modelled}
    return sorted({*unknown_gates(release), *unfollowed.intersection(release.gates)})


def unknown_gates(release: Release) -> list[str]:
    return sorted(release.gates.keys() - known_gates())


def in_words(switch: Switch, release: Release) -> str:
    """Say how a release differs from the model in one switch."""
    return switch.what or f"the feature gate {switch.name} is {_state(release.on(switch.name))}"


def _outside_the_table(release: Release) -> Iterator[Notice]:
    version = release.version
    if version and version < rows()[0].version:
        message = (
            f"Kueue {version} is older than {release.modelled}, the oldest that is modelled. Its preemption "
            "does not follow cohort trees and its placement ignores node selectors, so any answer may differ."
        )
        yield Notice(code="kueue-version", message=message)
    elif release.is_too_new:
        message = f"Kueue {version} is newer than {release.modelled}, which was modelled instead. {_TOO_NEW}"
        yield Notice(code="kueue-version", message=message)


def _state(value: bool) -> str:
    return "on" if value else "off"
