"""Prints a batch in the terminal: its plans in order, and what is gained by planning them together."""

from reprieve.cli.plan_view import place_of
from reprieve.cli.terminal import Terminal
from reprieve.common.wording import count, duration, figure
from reprieve_models import Batch, Plan


def show_batch(terminal: Terminal, batch: Batch) -> None:
    admits = f"{len(batch.admitted)} of {count(len(batch), 'workload')}"
    terminal.say(f"Batch: admits {admits} with {count(batch.victims, 'eviction')}", "bold")
    if batch:
        steps = (
            [str(number), plan.pod or plan.workload, _result(plan)] for number, plan in enumerate(batch, 1)
        )
        terminal.table([">Step", "Workload", "Result"], steps)
    victims = [
        [
            str(number),
            (each.pod.name if each.pod else each.name) + (" (draining)" if each.already_evicted else ""),
            each.queue,
            str(each.priority),
            figure(each.size),
            duration(each.running_s),
        ]
        for number, plan in enumerate(batch, 1)
        for each in plan.victims
    ]
    if victims:
        terminal.table([">Step", "Victim", "Queue", ">Priority", ">GPUs", ">Running"], victims)
    terminal.say()
    if batch.proof == "optimal":
        terminal.say("Proven: no sequence admits more in priority order, or these with fewer evictions.")
    elif batch.bound:
        terminal.say(f"These admissions need at least {count(batch.bound, 'eviction')}.")
    terminal.say(
        f"One by one, each with its own optimum, {len(batch.admitted_one_by_one)} would start, with "
        f"{count(batch.victims_one_by_one, 'eviction')}."
    )
    terminal.warn([*dict.fromkeys(each for plan in batch for each in plan.warnings), *batch.warnings])


def _result(plan: Plan) -> str:
    if plan.outcome in ("blocked", "unknown"):
        return "stays pending" if plan.outcome == "blocked" else "undecided: time ran out"
    caveat = "" if plan.scheduler_would_admit else " (the stock scheduler would not find this)"
    return f"runs {place_of(plan)}{caveat}"
