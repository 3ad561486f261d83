"""Finds policies, measures and protections by name, and turns their faults into errors of ours."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any, Generic, TypeVar

from reprieve.common.spelling import did_you_mean, near_names
from reprieve_models import InputError, Notice

_P = TypeVar("_P")


class PluginError(Exception):
    """A plug-in raised, or gave an answer that cannot be used."""

    def __init__(self, kind: str, name: str, fault: str, code: str = "plugin-failed") -> None:
        super().__init__(f"The {kind} {name} {fault}")
        self.kind, self.code = kind, code

    def notice(self, consequence: str) -> Notice:
        return Notice(code=self.code, message=f"{self}. {consequence}")


@contextmanager
def calling(kind: str, name: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise PluginError(kind, name, f"failed ({type(error).__name__}: {error})") from error


@dataclass(eq=False, repr=False)
class Registry(Generic[_P]):
    """The plug-ins of one kind, by name. A name leads to an object, or to a class that makes one."""

    kind: str
    group: str
    """The group of Python entry points in which packages register them."""
    method: str
    """The method that such a plug-in must have."""
    built_in: Mapping[str, Any]

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.built_in, *sorted(entry_points(group=self.group).names)]))

    def has(self, text: str) -> bool:
        name = text.partition("=")[0]
        return name in self.built_in or name in self.names()

    def get(self, given: "str | _P") -> _P:
        """Take an object, a name, or `name=argument`, where the class gets the argument as text."""
        found: Any = self._made(given) if isinstance(given, str) else given
        name = getattr(found, "name", None)
        has_method = callable(getattr(found, self.method, None))
        if isinstance(found, type) or not (has_method and isinstance(name, str)):
            expected = f"a name, or an object with `name` and `{self.method}`"
            raise InputError(f"expected {expected}, not {given!r}", field=self.kind)
        plugin: _P = found
        return plugin

    def _made(self, text: str) -> object:
        name, has_argument, argument = text.partition("=")
        if not self.has(name):
            hint = did_you_mean(near_names(name, self.names()))
            raise InputError(
                f"expected one of {', '.join(self.names())}, not {name!r}{hint}", field=self.kind
            )
        try:
            found = self.built_in.get(name) or entry_points(group=self.group)[name].load()
            if isinstance(found, type) or has_argument:
                return found(argument) if has_argument else found()
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{text} cannot be set up ({type(error).__name__}: {error})", field=self.kind
            ) from error
        return found
