"""Prints a drain in the terminal: which nodes to empty, who is evicted, and what becomes of them."""

import shlex
from collections import Counter

from reprieve.cli.review_view import cell
from reprieve.cli.terminal import Terminal
from reprieve.common.wording import count, duration, figure
from reprieve.diagnosis.phrases import flavor_list, listed
from reprieve.placement.layout import HOSTNAME
from reprieve.schedulers import GREEDY
from reprieve_models.drains import Displaced, Drain, Fate, Restart

_RESTARTS = {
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
_FATES = {
    "started": "started",
    "waits": "waits",
    "finished": "finished, or was deleted",
    "stopping": "has not stopped yet",
    "spared": "runs on, as it is no longer in the way",
    "protected": "runs on, as it is now protected",
    "not-evicted": "runs on",
}


def show_drain(terminal: Terminal, plan: Drain) -> None:
    show_plan(terminal, plan)
    if plan.nodes and plan.outcome == "planned" and not plan.workload and plan.scheduler != GREEDY:
        terminal.say("Nothing was changed. To keep new pods off these nodes first:")
        terminal.verbatim(f"kubectl cordon -- {shlex.join(plan.nodes)}", indent=2)
    else:
        terminal.say("Nothing was changed.")
    terminal.warn(plan.warnings)


def show_execution(terminal: Terminal, plan: Drain) -> None:
    if (done := plan.execution) is None:
        return
    terminal.say()
    evicted = count(sum(each.evicted for each in done.workloads), "workload")
    took = duration((done.ended - done.began).total_seconds())
    terminal.say(f"The drain is {done.outcome} after {took}. It evicted {evicted}.", "bold")
    if done.workloads:
        terminal.table(["Workload", "Evicted", "Now", "On"], map(_fate_row, done.workloads))
        terminal.say()
    if done.left and not plan.workload:
        terminal.say(f"Still {'on the nodes' if plan.nodes else 'over the quota'}: {listed(done.left, 10)}.")
    if done.other_pods:
        terminal.say(f"Outside Kueue's queues, and left for `kubectl drain`: {listed(done.other_pods, 6)}.")
    if plan.nodes and not plan.workload:
        terminal.say("The nodes stay cordoned. To put them back in service:")
        terminal.verbatim(f"kubectl uncordon -- {shlex.join(plan.nodes)}", indent=2)


def _fate_row(fate: Fate) -> list[str]:
    where = listed(fate.nodes, 3) if fate.nodes else flavor_list(fate.flavors) if fate.flavors else ""
    return [fate.name, "yes" if fate.evicted else "no", _FATES[fate.state], where]


def show_plan(terminal: Terminal, plan: Drain) -> None:
    terminal.say(_headline(plan), "bold")
    for violation in plan.violations:
        terminal.item("-", f"{violation.message}.", indent=2)
    if plan.victims:
        headings = ["Victim", "Queue", ">Priority", ">GPUs", ">Loses", ">GPU-hours"]
        is_timed = any(each.evict_at for each in plan.victims)
        headings += [*["On"] * bool(plan.nodes), *["Goes"] * is_timed, "Then"]
        terminal.table(headings, (_victim_row(each, plan, is_timed) for each in plan.victims))
    if plan.quotas:
        rows, flavor = [], ["Flavor"] if any(each.flavor for each in plan.quotas) else []
        for each in plan.quotas:
            amounts = [cell(each.resource, amount) for amount in (each.quota, each.used, each.used_after)]
            rows.append([each.queue, *[each.flavor or ""] * len(flavor), each.resource, *amounts])
        terminal.table(["Queue", *flavor, "Resource", ">Quota", ">Used", ">After"], rows)
    terminal.say()
    if len(plan.victims) > 1:
        outcomes = Counter[str](each.restart.outcome for each in plan.victims)
        tally = [f"{outcomes[name]} {words}" for name, words in _RESTARTS.items() if outcomes[name]]
        terminal.say(f"Afterwards: {listed(tally, 5)}.")
    if plan.other_pods:
        terminal.say(f"Also there, outside the scheduler's queues: {listed(plan.other_pods, 6)}.")
    if plan.victims and plan.proof != "none":
        terminal.say(_proof(plan))


def _headline(plan: Drain) -> str:
    queues = listed(each.queue for each in plan.quotas)
    if plan.outcome == "unknown":
        return "Time ran out before any choice within the protections was found."
    if plan.outcome == "blocked" and plan.workload:
        return f"No evictions that are allowed make room for {plan.workload}. That is proven."
    if plan.outcome == "blocked" and not plan.nodes:
        if queues:
            return f"No evictions that are allowed bring {queues} within the quota. That is proven."
        return "Every choice breaks a protection. That is proven."
    if not plan.nodes and queues:
        return f"Bringing {queues} within the quota {_cost(plan)}."
    if not plan.nodes:
        return "No quota is set to get within."
    what = listed(plan.nodes)
    if plan.level and plan.level != HOSTNAME:
        level = plan.level.rpartition("/")[2] + ("s" if len(plan.domains) > 1 else "")
        what = f"{level} {listed(plan.domains, 10)} ({count(len(plan.nodes), 'node')})"
    if plan.workload:
        return f"Starting {plan.workload} on {what} {_cost(plan)}."
    return f"Draining {what} {_cost(plan)}" + (", which breaks a protection." if plan.violations else ".")


def _cost(plan: Drain) -> str:
    if not (new := [each for each in plan.victims if not each.already_evicted]):
        return "evicts nobody"
    lost = sum(each.lost_gpu_hours for each in new)
    return f"evicts {count(len(new), 'workload')} and loses {count(lost, 'GPU-hour')}"


def _victim_row(victim: Displaced, plan: Drain, is_timed: bool) -> list[str]:
    loss = [duration(victim.lost_s), figure(victim.lost_gpu_hours)]
    if victim.already_evicted:
        loss = ["already evicted", ""]
    nodes = [listed(victim.nodes, 2)] if plan.nodes else []
    goes = "now"
    if victim.evict_at:
        left = duration((victim.evict_at - plan.now).total_seconds())
        goes = f"in {left}, " + (
            "after a checkpoint" if victim.waits_for == "checkpoint" else "unless it ends"
        )
    about = [victim.name, victim.queue, str(victim.priority), figure(victim.gpus)]
    return [*about, *loss, *nodes, *[goes] * is_timed, _restart_in_words(victim.restart)]


def _restart_in_words(restart: Restart) -> str:
    if restart.outcome not in ("starts", "preempts"):
        return "waits" if restart.outcome == "waits" else _RESTARTS[restart.outcome]
    flavors = [name for each in restart.flavors.values() for name in each.values()]
    text = "starts"
    if restart.nodes:
        text += f" on {listed(restart.nodes, 2)}"
    elif flavors:
        text += f" in {flavor_list(flavors)}"
    return f"{text}, evicting {listed(restart.evicts, 2)}" if restart.evicts else text


def _proof(plan: Drain) -> str:
    proven: list[str] = []
    for name in plan.objective:
        if plan.bounds.get(name) != plan.measures.get(name):
            break
        proven.append(_MEASURES.get(name, name))
    if proven:
        return f"Proven: no choice has a lower {', then '.join(proven)}."
    first = plan.objective[0]
    found, bound = figure(plan.measures.get(first)), figure(plan.bounds.get(first))
    return f"Time ran out. The {_MEASURES.get(first, first)} is {found}, and no choice has less than {bound}."
