"""Arguments that subcommands share, and their parsers."""

from datetime import datetime
from typing import Annotated

import typer

from reprieve.contract.options import FlavorOption
from reprieve_models import InputError

Now = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="The moment of the decision. [default: the newest time in the input]"),
]
KueueVersion = Annotated[
    str | None,
    typer.Option(
        "--kueue-version", metavar="VERSION", help="Such as v0.15.3. [default: what the input shows]"
    ),
]
FeatureGates = Annotated[
    list[str] | None,
    typer.Option("--feature-gates", metavar="GATE=BOOL,...", help="As Kueue's own flag. Repeatable."),
]
Weights = Annotated[
    list[str] | None,
    typer.Option(
        "--weight",
        metavar="RESOURCE=GPUS",
        help="GPU-equivalents of one unit (a CPU, a GiB of memory, a device). Repeatable.",
    ),
]


def parse_time(flag: str, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise InputError(
            f"expected a time with a zone, such as 2026-01-31T12:00:00Z, not {text!r}", field=flag
        )
    return moment


def parse_weights(pairs: list[str] | None) -> dict[str, float]:
    weights = {}
    for pair in pairs or ():
        resource, _, number = pair.partition("=")
        try:
            weights[resource] = float(number)
        except ValueError:
            raise InputError(f"expected RESOURCE=NUMBER, not {pair!r}", field="--weight") from None
    return weights


def parse_flavors(text: str) -> FlavorOption:
    if text in ("auto", "keep", "any"):
        return text
    pins: dict[str, dict[str, str]] = {}
    for pin in text.split(","):
        target, _, flavor = pin.strip().partition("=")
        pod_set, _, resource = target.partition(":")
        if not (pod_set and resource and flavor):
            raise InputError(
                f"expected auto, keep, any or PODSET:RESOURCE=FLAVOR, not {pin!r}", field="--flavors"
            )
        pins.setdefault(pod_set, {})[resource] = flavor
    return pins
