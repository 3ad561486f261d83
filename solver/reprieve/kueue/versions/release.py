"""This module reads the version and the feature gates of one cluster, from whichever objects show them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from reprieve.common.lazy import cached_property
from reprieve.kueue.versions.table import (
    RECORDED,
    Switch,
    newest_patches,
    row_of,
    rows,
    switches,
    todays_names,
)
from reprieve.store import Store
from reprieve_models import InputError
from reprieve_models.configuration import Configuration
from reprieve_models.releases import API_VERSION, KueueRelease, Manager, Version, parse_gates

KINDS = ("KueueManager", "KueueRelease")

GIVEN, OBSERVED = "given", "observed"
"""The names of the KueueRelease that options make, and of the one that an audit log's user agent does."""


def stated(
    version: str | None = None, gates: str | Mapping[str, bool] | None = None, allowed: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Return the object that stands for `--kueue-version`, `--feature-gates` and `--allow-kueue-version`."""
    spec: dict[str, Any] = {}
    field = "--kueue-version"
    try:
        if version is not None:
            spec["version"] = str(Version.parse(version))
        field = "--allow-kueue-version"
        if allowed:
            spec["allowedVersions"] = [str(Version.parse(each)) for each in allowed]
        field = "--feature-gates"
        if gates is not None:
            spec["featureGates"] = parse_gates(gates) if isinstance(gates, str) else dict(gates)
    except ValueError as error:
        raise InputError(error, field=field) from error
    return [release_object(GIVEN, spec)] if spec else []


@lru_cache(maxsize=64)
def version_in(agent: str) -> tuple[bool, Version | None]:
    """Return whether a user agent is Kueue's, and the version that it names. A custom build names none."""
    name, _, version = agent.partition(" ")[0].partition("/")
    return name == "kueue", Version.of_build(version)


def release_object(name: str, spec: Mapping[str, Any]) -> dict[str, Any]:
    return {"apiVersion": API_VERSION, "kind": "KueueRelease", "metadata": {"name": name}, "spec": dict(spec)}


class Release:
    """The version and the feature gates of the Kueue that a cluster runs.

    Where sources disagree, the options win, then the user agent, then the Deployment, then the
    Configuration.
    """

    def __init__(self, store: Store) -> None:
        said = store.models("KueueRelease", KueueRelease)
        claims = sorted(said.values(), key=lambda each: (each.name == OBSERVED, each.name != GIVEN))
        manager, config = _manager(store), store.get("Configuration", "", Configuration)
        if manager and OBSERVED in said and manager.version not in (None, said[OBSERVED].version):
            manager = None  # It is from before or after an upgrade, and so are its flags.
        versions = [each.version for each in claims] + [manager.version if manager else None]
        self.version = next(filter(None, versions), None)
        """None where nothing shows it."""
        named = {Version.parse(name) for each in claims for name in each.allowed}
        self.is_allowed = bool(self.version and named & {self.version, Version(*self.version.line)})
        """The operator has named this release, or its minor release, as one to act on."""
        flags, configured = manager.gates if manager else {}, config.feature_gates if config else {}
        self.has_two_lists = bool(flags and configured)
        """Kueue does not start with both, so the running process has not read this Configuration."""
        overrides = [each.feature_gates for each in claims if each.feature_gates is not None]
        self.gates = todays_names(flags or configured)
        """Those that were set."""
        for each in reversed(overrides):
            self.gates |= todays_names(each)
        self.shows_gates = bool(overrides or flags or configured or (manager and config))
        """Whether a gate that was not set is sure to have its default."""
        self.shows_process = bool(overrides or manager)
        """Whether we know of the running manager, and not only of a file that it may have read."""
        self.row = row_of(self.version or RECORDED)
        self._values = {**self.row.values, **self.gates}

    def on(self, switch: str) -> bool:
        if (value := self._values.get(switch)) is None and switch not in switches():
            raise KeyError(f"{switch} is not among the switches of versions/table.toml")
        return bool(value)

    @cached_property
    def is_too_new(self) -> bool:
        """Whether it is a later patch or minor release than any that we know."""
        if self.version is None or self.version < rows()[0].version:
            return False
        newest = newest_patches().get(self.version.line)
        return newest is None or (self.version.is_exact and self.version > newest)

    @property
    def modelled(self) -> Version:
        version = self.version or RECORDED
        newest = newest_patches()[self.row.version.line]
        return max(min(version, newest), self.row.version)

    @cached_property
    def differences(self) -> list[Switch]:
        """The switches that are not as in the release whose rules are the model."""
        today = row_of(RECORDED).values
        return [each for name, each in switches().items() if self.on(name) != today.get(name, False)]

    @cached_property
    def scheduler(self) -> str:
        return f"kueue {self.modelled}"


def _manager(store: Store) -> Manager | None:
    managers = list(store.models("KueueManager", Manager).values())
    running = [each for each in managers if each.replicas] or managers
    if any((each.version, each.gates) != (running[0].version, running[0].gates) for each in running):
        names = " and ".join(each.key for each in running)
        raise InputError(f"the Deployments {names} run different versions or gates of Kueue; give only one")
    return running[0] if running else None
