"""Declares the options that several commands share, and parses their values."""

import inspect
from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from reprieve.contract.options import FlavorOption
from reprieve_models import InputError

_Command = Callable[..., None]


def option(metavar: str, text: str, *flags: str, **more: Any) -> Any:
    """Declare an option that takes a value. Without flags, it is named after its parameter."""
    return typer.Option(*flags, metavar=metavar, help=text, **more)


InCluster = Annotated[
    bool, typer.Option("--in-cluster", help="Read the cluster that this pod runs in, as its service account.")
]
JsonFile = Annotated[Path | None, option("FILE", "Also write the JSON to this file.")]
HtmlFile = Annotated[Path | None, option("FILE", "Also write an HTML page to this file.")]
Protections = Annotated[
    list[str] | None,
    option(
        "NAME=VALUE",
        "Limit evictions: min-runtime=10m, do-not-evict=SELECTOR, max-evictions=3, queue-budget=2, or a "
        "plug-in. With soft: in front, it gives way where no plan keeps it. Repeatable.",
        "--protect",
    ),
]
Checkpoint = Annotated[
    str,
    option("TIME", "Work between checkpoints, for jobs that do not say: such as 1h, or none, or continuous."),
]
Restart = Annotated[str, option("TIME", "How long a victim takes to resume, for jobs that do not say.")]
Price = Annotated[float | None, option("AMOUNT", "The price of one GPU-hour, in any currency.", min=0)]
Now = Annotated[
    str | None,
    option("TIME", "The moment of the decision. [default: the API server's, or the newest in the files]"),
]
AllowedVersions = Annotated[
    list[str] | None,
    typer.Option(
        "--allow-kueue-version", metavar="VERSION", help="Act on this release, though it is too new."
    ),
]
KueueVersion = Annotated[
    str | None,
    option(
        "VERSION",
        "The release to follow, such as v0.15.3. [default: what the input shows]",
        "--kueue-version",
    ),
]
FeatureGates = Annotated[
    list[str] | None,
    option(
        "GATE=BOOL,...", "Kueue's feature gates, written as for its own flag. Repeatable.", "--feature-gates"
    ),
]
Weights = Annotated[
    list[str] | None,
    option(
        "RESOURCE=GPUS",
        "GPU-equivalents of one unit (a CPU, a GiB of memory, a device). Repeatable.",
        "--weight",
    ),
]


def with_parameters(run: Callable[..., None], parameters: Iterable[inspect.Parameter]) -> Callable[..., None]:
    """Make typer see these parameters in a command that takes keywords."""
    named = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    run.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in named}
    return run


def with_options(name: str, make: Callable[..., object]) -> Callable[[_Command], _Command]:
    """Give a command the parameters of `make` as options, in place of its parameter with this name."""

    def decorate(command: _Command) -> _Command:
        own, options = inspect.signature(command).parameters, inspect.signature(make).parameters

        @wraps(command)
        def run(**given: Any) -> None:
            made = make(**{each: given.pop(each) for each in options})
            command(**given, **{name: made})

        return with_parameters(run, (*(own[each] for each in own if each != name), *options.values()))

    return decorate


def bad_value(flag: str, expected: str, given: str) -> InputError:
    return InputError(f"expected {expected}, not {given!r}", field=flag)


def split_commas(values: Iterable[str] | None) -> list[str]:
    """Return the items of a repeatable option whose values may be lists, such as `--node a,b --node c`."""
    return [each.strip() for value in values or () for each in value.split(",")]


def parse_fail_on(values: Iterable[str] | None, known: Collection[str]) -> list[str]:
    names = split_commas(values)
    if unknown := [name for name in names if name not in known]:
        raise bad_value("--fail-on", f"one of {', '.join(known)}", unknown[0])
    return names


def parse_time(flag: str, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise bad_value(flag, "a time with a zone, such as 2026-01-31T12:00:00Z", text)
    return moment


def parse_weights(pairs: list[str] | None) -> dict[str, float]:
    weights = {}
    for pair in pairs or ():
        resource, _, number = pair.partition("=")
        try:
            weights[resource] = float(number)
        except ValueError:
            raise bad_value("--weight", "RESOURCE=NUMBER", pair) from None
    return weights


def parse_flavors(text: str) -> FlavorOption:
    if text in ("auto", "keep", "any"):
        return text
    pins: dict[str, dict[str, str]] = {}
    for pin in text.split(","):
        target, _, flavor = pin.strip().partition("=")
        pod_set, _, resource = target.partition(":")
        if not (pod_set and resource and flavor):
            raise bad_value("--flavors", "auto, keep, any or PODSET:RESOURCE=FLAVOR", pin)
        pins.setdefault(pod_set, {})[resource] = flavor
    return pins
