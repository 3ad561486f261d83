"""A drain in the terminal: what to empty, who goes, and where they start again."""

import shlex
from collections import Counter

from reprieve.cli.plan_view import show_warnings
from reprieve.cli.review_view import cell
from reprieve.cli.terminal import Terminal
from reprieve.common.wording import count, duration, figure
from reprieve.diagnosis.phrases import flavor_list, listed
from reprieve.placement.layout import HOSTNAME
from reprieve_models.drains import Displaced, Drain, Restart

_FATES = {
    "starts": "starting again at once",
    "preempts": "starting by evicting others",
    "unschedulable": "admitted with no room on the nodes",
    "waits": "waiting",
    "unknown": "unknown",
}
_MEASURES = {
    "victims": "number of evictions",
    "priority": "highest priority",
    "lost-work": "weighted lost work",
}


def show_drain(terminal: Terminal, plan: Drain) -> None:
    terminal.say(_headline(plan), "bold")
    for each in plan.violations:
        terminal.item("-", f"{each.message}.", indent=2)
    if plan.victims:
        headings = ["Victim", "Queue", ">Priority", ">GPUs", ">Loses", ">GPU-hours", "On", "Then"]
        kept = [position for position, each in enumerate(headings) if each != "On" or plan.nodes]
        terminal.table(
            [headings[each] for each in kept],
            ([row[each] for each in kept] for row in map(_row, plan.victims)),
        )
    if plan.quotas:
        rows = (
            [
                each.queue,
                each.flavor or "",
                each.resource,
                *(cell(each.resource, n) for n in (each.quota, each.used, each.used_after)),
            ]
            for each in plan.quotas
        )
        terminal.table(["Queue", "Flavor", "Resource", ">Quota", ">Used", ">After"], rows)
    terminal.say()
    if len(plan.victims) > 1:
        fates = Counter[str](each.restart.outcome for each in plan.victims)
        terminal.say(
            "Afterwards: "
            f"{listed((f'{fates[name]} {words}' for name, words in _FATES.items() if fates[name]), 5)}."
        )
    if plan.other_pods:
        terminal.say(f"Also there, outside the scheduler's queues: {listed(plan.other_pods, 6)}.")
    if plan.victims and plan.proof != "none":
        terminal.say(_proof(plan))
    if plan.nodes and plan.outcome == "planned":
        terminal.say("Nothing was changed. To keep new pods off these nodes first:")
        terminal.verbatim(f"kubectl cordon -- {shlex.join(plan.nodes)}", indent=2)
    else:
        terminal.say("Nothing was changed.")
    show_warnings(terminal, plan.warnings)


def _headline(plan: Drain) -> str:
    queues = listed(each.queue for each in plan.quotas)
    if plan.outcome == "unknown":
        return "Time ran out before any choice within the protections was found."
    if plan.outcome == "blocked" and not plan.nodes:
        goal = (
            f"No evictions that are allowed bring {queues} within the quota"
            if queues
            else "Every choice breaks a protection"
        )
        return f"{goal}. That is proven."
    if not plan.nodes:
        return (
            f"Bringing {queues} within the quota {_cost(plan)}."
            if queues
            else "No quota is set to get within."
        )
    what = listed(plan.nodes)
    if plan.level and plan.level != HOSTNAME:
        level = plan.level.rpartition("/")[2] + "s" * (len(plan.domains) > 1)
        what = f"{level} {listed(plan.domains, 10)} ({count(len(plan.nodes), 'node')})"
    return f"Draining {what} {_cost(plan)}" + (", which breaks a protection." if plan.violations else ".")


def _cost(plan: Drain) -> str:
    if not (new := [each for each in plan.victims if not each.already_evicted]):
        return "evicts nobody"
    return (
        f"evicts {count(len(new), 'workload')} and loses "
        f"{count(sum(each.lost_gpu_hours for each in new), 'GPU-hour')}"
    )


def _row(victim: Displaced) -> list[str]:
    loss = (
        ["already evicted", ""]
        if victim.already_evicted
        else [duration(victim.lost_s), figure(victim.lost_gpu_hours)]
    )
    about = [victim.name, victim.queue, str(victim.priority), figure(victim.gpus)]
    return [*about, *loss, listed(victim.nodes, 2), _fate(victim.restart)]


def _fate(restart: Restart) -> str:
    if restart.outcome not in ("starts", "preempts"):
        return _FATES[restart.outcome].replace("waiting", "waits")
    flavors = [name for each in restart.flavors.values() for name in each.values()]
    where = (
        f" on {listed(restart.nodes, 2)}" if restart.nodes else f" in {flavor_list(flavors)}" * bool(flavors)
    )
    return f"starts{where}" + f", evicting {listed(restart.evicts, 2)}" * bool(restart.evicts)


def _proof(plan: Drain) -> str:
    proven: list[str] = []
    for name in plan.objective:
        if plan.bounds.get(name) != plan.measures.get(name):
            break
        proven.append(_MEASURES.get(name, name))
    if proven:
        return f"Proven: no choice has a lower {', then '.join(proven)}."
    first = plan.objective[0]
    return (
        f"Time ran out. The {_MEASURES.get(first, first)} is {figure(plan.measures.get(first))}, "
        "and no choice "
        f"has less than {figure(plan.bounds.get(first))}."
    )
