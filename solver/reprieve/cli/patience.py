"""The options of patience, which `solve`, `simulate` and `control` share, and its advice in a terminal."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Annotated, Any

import typer

from reprieve.cli.terminal import Terminal
from reprieve.cluster import Cluster, state_as
from reprieve.common.wording import clock_time, duration
from reprieve.patience import Patience
from reprieve_models import InputError, Plan
from reprieve_models.hints import seconds_in
from reprieve_models.patience import Advice


def _option(text: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, metavar=metavar, help=text, rich_help_panel="Patience")


def _patience_of(
    patience: Annotated[
        bool, _option("Wait before evicting, in proportion to the harm.", "--patience")
    ] = False,
    max_hold: Annotated[
        list[str] | None,
        _option(
            "The longest hold: TIME, top=TIME, class:NAME=TIME or queue:NAME=TIME. Repeatable. "
            "[default: 8h, top=30m]",
            metavar="LIMIT",
        ),
    ] = None,
    wait_per_gpu_hour: Annotated[
        str | None,
        _option("What a job of one GPU waits for each GPU-hour of harm. [default: 20m]", metavar="TIME"),
    ] = None,
    eviction_cost: Annotated[
        float | None, _option("The harm in an eviction itself. [default: 1]", metavar="GPU-HOURS")
    ] = None,
    urgency: Annotated[
        float | None,
        _option(
            "The top priority, and jobs within nominal quota, wait this many times less. [default: 10]",
            metavar="FACTOR",
        ),
    ] = None,
    top_priority: Annotated[
        int | None,
        _option("The least priority that counts as the top. [default: the highest class]", metavar="N"),
    ] = None,
    hold_strict_fifo: Annotated[
        bool, _option("Hold in StrictFIFO queues too, though others then pass.", "--hold-strict-fifo")
    ] = False,
) -> Patience | None:
    given: dict[str, Any] = {
        "wait_per_gpu_hour_s": None
        if wait_per_gpu_hour is None
        else _seconds("--wait-per-gpu-hour", wait_per_gpu_hour),
        "eviction_cost": eviction_cost,
        "urgency": urgency,
        "top_priority": top_priority,
        "hold_strict_fifo": hold_strict_fifo or None,
        **_limits(max_hold or []),
    }
    settings = {name: value for name, value in given.items() if value is not None}
    if settings and not patience:
        raise InputError("the settings of patience do nothing without --patience")
    return Patience(**settings) if patience else None


def with_patience(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options in place of its parameter `patience: Patience | None = None`."""
    own, options = inspect.signature(command), inspect.signature(_patience_of).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        patience = _patience_of(**{name: given.pop(name) for name in options})
        command(**given, patience=patience)

    others = [each for each in own.parameters.values() if each.name != "patience"]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*others, *options.values())]
    run.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def advice_on(
    cluster: Cluster, plan: Plan, patience: Patience, weights: Mapping[str, float]
) -> Advice | None:
    from reprieve.kueue.preemption.waiters import advice_for
    from reprieve.kueue.state import KueueState

    return advice_for(state_as(cluster, KueueState, "--patience"), plan, patience, weights)


def show_advice(terminal: Terminal, advice: Advice) -> None:
    if not advice.holds:
        terminal.say(f"Patience: go ahead now. {advice.message}", "bold")
        return
    terminal.say(f"Patience: do not evict before {clock_time(advice.not_before)}.", "bold")
    terminal.say(
        f"{advice.message} Plan again then, or when a job finishes or checkpoints. The hold ends at "
        f"{clock_time(advice.at_latest)} at the latest, after {duration(advice.longest_hold_s)}.",
        indent=2,
    )


def _limits(limits: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for limit in limits:
        whom, _, time = limit.rpartition("=")
        kind, _, name = whom.strip().partition(":")
        if kind in ("class", "queue") and name:
            found.setdefault(f"{kind}_max_hold_s", {})[name] = _seconds("--max-hold", time)
        elif kind in ("", "top") and not name:
            found["top_max_hold_s" if kind else "max_hold_s"] = _seconds("--max-hold", time)
        else:
            raise InputError(
                f"expected TIME, top=TIME, class:NAME=TIME or queue:NAME=TIME, not {limit!r}",
                field="--max-hold",
            )
    return found


def _seconds(flag: str, text: str) -> float:
    seconds = seconds_in(text.strip())
    if seconds is None:
        raise InputError(f"expected a duration such as 90s or 1h30m, not {text!r}", field=flag)
    return seconds
