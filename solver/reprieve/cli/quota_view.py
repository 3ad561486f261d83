"""Prints the evictions that bring a YuniKorn queue down to its max, and how near they come to it."""

from collections.abc import Iterator

from reprieve.cli.plan_view import show_victims, side_by_side
from reprieve.cli.proof_view import proof_in_words
from reprieve.cli.terminal import Terminal
from reprieve.common.wording import count
from reprieve.yunikorn.amounts import spelled
from reprieve_models import Plan


def show_quota_plan(terminal: Terminal, plan: Plan) -> None:
    if not plan.target:
        terminal.say(f"{plan.workload}: within its max, so there is nothing to evict.", "bold")
        return
    plans = side_by_side(plan)
    headline = ", ".join(f"{name} {_in_short(each)}" for name, each in plans.items())
    terminal.say(f"{plan.workload} is above its max: {headline}", "bold")
    if any(each.victims for each in plans.values()):
        show_victims(terminal, plans)
    terminal.table(["Leaf", "Share"], [[leaf, spelled(share)] for leaf, share in plan.shares.items()])
    terminal.say()
    for name, each in plans.items():
        state = f"stays {spelled(each.excess)} above" if each.excess else "gets under"
        terminal.say(f"With {name} it {state} its max.")
    for line in _remarks(plan):
        terminal.say(line)


def _in_short(plan: Plan) -> str:
    if plan.outcome == "unknown":
        return "ran out of time"
    return f"evicts {count(len(plan.victims), 'pod')}" if plan.victims else "evicts no one"


def _remarks(plan: Plan) -> Iterator[str]:
    if plan.proof == "none":
        return
    if plan.victims:
        # A plan that leaves no excess need not be said to leave the least.
        measures = [each for each in plan.objective if each != "excess" or plan.excess]
        yield proof_in_words(plan.model_copy(update={"objective": measures}))
    if plan.excess and plan.reach_max and plan.outcome == "blocked":
        yield "Proven: no allowed evictions get it under its max."
    elif plan.excess and not plan.reach_max:
        yield "--reach-max finds the fewest evictions that get it under its max, whatever the shares."
