"""Declares the options for waiting before an eviction, and prints the advice that they lead to.

`solve`, `simulate` and `control` share the options.
"""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from reprieve.cli.arguments import bad_value, option, with_options
from reprieve.cli.terminal import Terminal
from reprieve.cluster import Cluster, in_plain_words, state_as
from reprieve.common.wording import clock_time, duration
from reprieve.patience import Patience
from reprieve_models import InputError, Plan
from reprieve_models.hints import seconds_in
from reprieve_models.patience import Advice


def _patience_of(
    patience: Annotated[
        bool, typer.Option("--patience", help="Wait before evicting, in proportion to the harm.")
    ] = False,
    max_hold: Annotated[
        list[str] | None,
        option(
            "LIMIT",
            "The longest hold: TIME, top=TIME, class:NAME=TIME or queue:NAME=TIME. Repeatable. "
            "[default: 8h, top=30m]",
        ),
    ] = None,
    wait_per_gpu_hour: Annotated[
        str | None, option("TIME", "What a job of one GPU waits for each GPU-hour of harm. [default: 20m]")
    ] = None,
    eviction_cost: Annotated[
        float | None, option("GPU-HOURS", "The harm in an eviction itself. [default: 1]")
    ] = None,
    urgency: Annotated[
        float | None,
        option(
            "FACTOR",
            "The top priority, and jobs within nominal quota, wait this many times less. [default: 10]",
        ),
    ] = None,
    top_priority: Annotated[
        int | None, option("N", "The least priority that counts as the top. [default: the highest class]")
    ] = None,
    hold_strict_fifo: Annotated[
        bool,
        typer.Option("--hold-strict-fifo", help="Hold in StrictFIFO queues too, though others then pass."),
    ] = False,
) -> Patience | None:
    given: dict[str, Any] = {
        "eviction_cost": eviction_cost,
        "urgency": urgency,
        "top_priority": top_priority,
        "hold_strict_fifo": hold_strict_fifo or None,
        **_limits(max_hold or []),
    }
    if wait_per_gpu_hour is not None:
        given["wait_per_gpu_hour_s"] = _seconds("--wait-per-gpu-hour", wait_per_gpu_hour)
    settings = {name: value for name, value in given.items() if value is not None}
    if settings and not patience:
        raise InputError("the settings of patience do nothing without --patience")
    return Patience(**settings) if patience else None


with_patience = with_options("patience", _patience_of)
"""Gives a command these options in place of its parameter `patience: Patience | None = None`."""


@in_plain_words
def advice_on(
    cluster: Cluster, plan: Plan, patience: Patience, weights: Mapping[str, float]
) -> Advice | None:
    from reprieve.kueue.preemption.waiters import advice_for
    from reprieve.kueue.state import KueueState

    state = state_as(cluster, KueueState, "--patience")
    return advice_for(state.request(plan.workload), plan, patience, weights) if plan.victims else None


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
            raise bad_value("--max-hold", "TIME, top=TIME, class:NAME=TIME or queue:NAME=TIME", limit)
    return found


def _seconds(flag: str, text: str) -> float:
    seconds = seconds_in(text.strip())
    if seconds is None:
        raise bad_value(flag, "a duration such as 90s or 1h30m", text)
    return seconds
