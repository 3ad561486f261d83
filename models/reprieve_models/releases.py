"""The objects that show which Kueue runs, and with which feature gates."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

from reprieve_models.kubernetes import Namespaced, Object
from reprieve_models.record import Text, at, record

API_VERSION = "reprieve.dev/v1"

_ANY_PATCH = 10**6
"""Stands for a patch that is not named. It is above every real one."""
_VERSION = re.compile(r"v?([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4}))?(?:[-+_].*)?")
_TAG = re.compile(r":([^:/]+)$")
_IMAGE = re.compile(r"(?:^|/)kueue(?:[:@][^/]*)?$")
_BOOLEANS = dict.fromkeys(("1", "t", "true"), True) | dict.fromkeys(("0", "f", "false"), False)


class Version(NamedTuple):
    """A version of Kueue. One that names no patch sorts after all the patches of its minor release."""

    major: int
    minor: int
    patch: int = _ANY_PATCH

    @classmethod
    def parse(cls, text: str) -> "Version":
        if not (found := _VERSION.fullmatch(text.strip())):
            raise ValueError(f"{text[:60]!r} is no version; write it like v0.15.3")
        return cls(*(int(part) for part in found.groups() if part))

    @classmethod
    def of_build(cls, text: str) -> "Version | None":
        """Read an image's tag. Return None for a custom build, which has its own tag or says v0.0.0."""
        found = cls.parse(text) if _VERSION.fullmatch(text) else None
        return found if found and found.is_exact and found.major < 2 and found.line != (0, 0) else None

    @property
    def line(self) -> tuple[int, int]:
        return self.major, self.minor

    @property
    def is_exact(self) -> bool:
        return self.patch != _ANY_PATCH

    def __str__(self) -> str:
        return "v" + ".".join(map(str, self if self.is_exact else self.line))


def parse_gates(text: str) -> dict[str, bool]:
    """Read the value of Kueue's `--feature-gates`."""
    gates = {}
    for part in filter(None, map(str.strip, text.split(","))):
        name, _, value = map(str.strip, part.partition("="))
        if not name or value.lower() not in _BOOLEANS:
            raise ValueError(f"{part[:60]!r} is no gate; write it like PriorityBoost=true")
        gates[name] = _BOOLEANS[value.lower()]
    return gates


_Spelt = Annotated[str, AfterValidator(lambda text: str(Version.parse(text)))]


@record
class KueueRelease(Object):
    """Our own kind of object, which states what `--kueue-version` and `--feature-gates` do."""

    named: Annotated[_Spelt | None, at("spec.version")] = None
    feature_gates: Annotated[dict[str, bool] | None, at("spec.featureGates")] = None
    allowed: Annotated[tuple[_Spelt, ...], at("spec.allowedVersions")] = ()

    @property
    def version(self) -> Version | None:
        return Version.parse(self.named) if self.named else None


@record
class ManagerContainer:
    """A container of Kueue's controller manager, whose image and flags show the version and gates."""

    name: str = ""
    image: str = ""
    command: tuple[Text, ...] = ()
    args: tuple[Text, ...] = ()

    @property
    def gates(self) -> dict[str, bool]:
        """Go's flags take one dash or two, and the last of a name counts."""
        words, text = [*self.command, *self.args], ""
        for word, following in zip(words, [*words[1:], ""], strict=False):
            flag, has_value, value = word.partition("=")
            if flag in ("-feature-gates", "--feature-gates"):
                text = value if has_value else following
        return parse_gates(text)


def _manager_first(containers: tuple[ManagerContainer, ...]) -> tuple[ManagerContainer, ...]:
    ordered = sorted(containers, key=lambda each: (each.name != "manager", not _IMAGE.search(each.image)))
    _ = [each.gates for each in ordered[:1]]  # Flags that cannot be read are refused here, by field.
    return tuple(ordered[:1])


@record
class Manager(Namespaced):
    """The Deployment of Kueue's controller manager."""

    replicas: Annotated[int, at("spec.replicas")] = 1
    containers: Annotated[
        tuple[ManagerContainer, ...], AfterValidator(_manager_first), at("spec.template.spec.containers")
    ] = ()

    @property
    def version(self) -> Version | None:
        """The image's tag says it. For an image that is named by its digest alone, Helm's label does."""
        tag = _TAG.search(self.containers[0].image.partition("@")[0]) if self.containers else None
        return Version.of_build(tag[1] if tag else self.labels.get("app.kubernetes.io/version", ""))

    @property
    def gates(self) -> dict[str, bool]:
        return self.containers[0].gates if self.containers else {}


def is_manager(manifest: Mapping[str, Any]) -> bool:
    """Tell the Deployment of Kueue itself from those that it may run."""
    if manifest.get("kind") != "Deployment":
        return False
    labels = dig(manifest, "metadata", "labels")
    containers = dig(manifest, "spec", "template", "spec", "containers")
    images = [dig(each, "image") for each in containers] if isinstance(containers, list) else []
    return (
        str(dig(manifest, "metadata", "name")).endswith("kueue-controller-manager")
        or (dig(labels, "app.kubernetes.io/name"), dig(labels, "control-plane"))
        == ("kueue", "controller-manager")
        or any(_IMAGE.search(str(each)) for each in images)
    )


def dig(value: object, *path: str) -> object:
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else None
    return value
