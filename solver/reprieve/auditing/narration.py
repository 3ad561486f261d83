"""This module puts an audit's report into sentences, which the terminal and the HTML page share."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from reprieve.auditing.costs import device_hours, known_device_hours
from reprieve.auditing.scheduler import DEFAULT_OBJECTIVE
from reprieve.auditing.verdicts import SUSPECTED
from reprieve.common.wording import clock_time, count, duration, figure, some
from reprieve.schedulers import title_of
from reprieve_models import AuditedDecision, AuditReport, Finding
from reprieve_models.findings import Eviction, Group, Losses, Saving
from reprieve_models.plans import Flavors, Placement

NO_FORECAST = (
    "Savings are per decision and do not add up to a forecast: another choice changes all that follows."
)
_RULE_CODE = re.compile(r"\b[A-Z][0-9]*\b")
_FINDINGS = {
    "protected-victim": "Protected jobs that were evicted",
    "repeated-preemptor": "Preemptors that keep evicting",
    "victims-readmitted-first": "Victims that ran again before their preemptor",
    "queue-loop": "Loops between queues",
    "most-evicted": "Evicted most often",
    "lost-work": "Lost GPU-hours by queue, and who caused them",
    "skipped-flavor": "Flavors that the scan skipped",
}


def scheduler_name(report: AuditReport) -> str:
    return title_of(report.scheduler)


def better(report: AuditReport) -> str:
    """Return the word for a plan that beats the scheduler's."""
    return "smaller" if report.objective == DEFAULT_OBJECTIVE else "better"


def verdicts(report: AuditReport) -> dict[str, str]:
    """Say what each verdict means."""
    does = "evicts fewer" if report.objective == DEFAULT_OBJECTIVE else f"is better by {report.objective}"
    return {
        "optimal": f"no legal plan {does}",
        "excess": f"a legal plan {does}",
        "illegal": "breaks the scheduler's own rules",
        "uncertain": "the evidence does not settle it",
    }


def group_key(report: AuditReport) -> str:
    return (
        f"Needless evictions, and their hours, are net of what the {better(report)} plans would evict. Worse "
        "means that those plans would cost that much more. A group causes the evictions that make room for "
        "its own workloads."
    )


def subject(report: AuditReport) -> str:
    parts = [" ".join([scheduler_name(report), *report.scheduler.split()[1:]])]
    if report.start and report.end:
        parts.append(f"{clock_time(report.start)} to {clock_time(report.end)}")
    return ", ".join(parts) + (f"; only {report.selection}" if report.selection else "")


def headline(report: AuditReport) -> list[str]:
    totals = report.totals
    if report.party:
        return party_headline(report.party, report, report.decisions)
    if not totals.decisions:
        return ["No preemption matches." if report.selection else "The input shows no preemption."]
    made = f"{count(totals.decisions, 'decision')} made {count(totals.evictions, 'eviction')}"
    whole = totals.losses or Losses()
    lost = "" if whole.unknown_losses == whole.evictions else f" and lost {_hours(whole)}"
    if totals.verdicts["uncertain"] == totals.decisions:
        return [f"{made}{lost}.", "None could be judged."]
    return [f"{made}{lost}.", _needless(whole, report, report.decisions)]


def party_headline(party: Group, report: AuditReport, decisions: Sequence[AuditedDecision]) -> list[str]:
    """Say what a party suffered and caused. `decisions` are those in which it took part."""
    suffered, caused = party.suffered, party.caused
    lines = [f"{party.name} was not preempted."]
    if suffered.evictions:
        made = count(suffered.evictions, "eviction")
        lines = [f"{party.name} suffered {made} and lost {_hours(suffered)}."]
        judged = any(each.verdict != "uncertain" for each in decisions)
        lines.append(_needless(suffered, report, decisions) if judged else "None could be judged.")
    if caused.evictions:
        lines.append(f"It caused {count(caused.evictions, 'eviction')}, which lost {_hours(caused)}.")
    return lines


def _hours(losses: Losses) -> str:
    has_cost = losses.cost and losses.unknown_losses < losses.evictions
    cost = f", at a cost of {money(losses.cost)}" if has_cost else ""
    return _amount(losses.lost_device_hours, losses.unknown_losses, losses.evictions) + cost


def _amount(hours: float, unknown: int, evictions: int) -> str:
    if unknown and unknown == evictions:
        return "an unknown amount of work"
    return f"{'at least ' if unknown else ''}{count(hours, 'GPU-hour')}"


def _needless(losses: Losses, report: AuditReport, decisions: Sequence[AuditedDecision]) -> str:
    needless, saved = losses.needless_evictions, losses.needless_device_hours
    worth = f", worth {money(abs(losses.needless_cost))}" if losses.needless_cost else ""
    work = f"{count(abs(saved), 'GPU-hour')} {'more' if saved < 0 else 'less'}{worth}"
    if report.objective != DEFAULT_OBJECTIVE:
        lead = f"By the objective {report.objective},"
        if not (needless or saved or any(each.verdict == "excess" for each in decisions)):
            return f"{lead} no plan is proven better."
        change = count(abs(needless), f"{'more' if needless < 0 else 'fewer'} eviction")
        made = change if needless else "as many evictions"
        return f"{lead} the better plans would have made {made} and lost {work if saved else 'as much work'}."
    if needless <= 0 and (spared := losses.spared_evictions):
        return (
            f"The smaller plans would have spared {spared} of those, but evicted its other jobs "
            f"{count(spared - needless, 'time')}, which is {f'{-needless} more' if needless else 'as many'}."
        )
    if needless <= 0:
        return "None is proven needless."
    proven = f"{count(needless, 'eviction')} {'is' if needless == 1 else 'are'} proven needless"
    if saved < 0:
        return f"{proven}, but the smaller plans would have lost {work}."
    return proven + (
        "." if losses.needless_cost is None else f", at a net cost of {money(losses.needless_cost)}."
    )


def net(value: float | None, shown: Callable[[float | None], str] = figure) -> str:
    """Write a saving for a table. A loss is said in a word, as a negative cost reads like a gain."""
    return f"{shown(-value)} worse" if value and value < 0 else shown(value)


def loss(evictions: Sequence[Eviction]) -> str:
    unknown = sum(each.lost_device_hours is None for each in evictions)
    return _amount(device_hours(evictions), unknown, len(evictions))


def hours(value: float | None) -> str:
    return "unknown" if value is None else figure(value)


def money(value: float | None) -> str:
    return f"{round(value or 0.0, 2) + 0.0:,.2f}"


def footnotes(report: AuditReport) -> Iterator[str]:
    """Yield what a reader of the headline's figures should know."""
    if report.party:
        yield from party_notes(report.party, report)
    if report.assumed_costs and report.totals.decisions:
        yield report.assumed_costs
    if not report.party:
        yield from _weighted(report.totals.losses or Losses())
        yield from _of_controller(report)


def party_notes(party: Group, report: AuditReport) -> Iterator[str]:
    """Say how a party's net figure comes about."""
    needless, spared = party.suffered.needless_evictions, party.suffered.spared_evictions or 0
    plans = f"the {better(report)} plans would have"
    if spared > needless > 0:
        others = count(spared - needless, "time")
        yield f"The {needless} is net: {plans} spared {spared}, but evicted its other jobs {others}."
    elif needless < 0 and not spared:
        yield f"In place of other victims, {plans} evicted from it {count(-needless, 'time')}."
    if ids := party.bystander_in:
        yield (
            f"This counts {count(len(ids), 'decision')} in which it took no part, but the {better(report)} "
            f"plan evicts from it: {', '.join(f'#{each}' for each in ids[:10])}{', ...' if ids[10:] else '.'}"
        )
    yield from _weighted(party.suffered)


def _weighted(losses: Losses) -> Iterator[str]:
    if figure(losses.lost_weighted_hours) != figure(losses.lost_device_hours):
        weighted = count(losses.lost_weighted_hours, "weighted hour")
        yield f"By the weights, which count CPU and memory too, the loss is {weighted}."


def _of_controller(report: AuditReport) -> Iterator[str]:
    if ours := [each for each in report.decisions if each.chosen_by == "reprieve"]:
        made = sum(len(each.evictions) for each in ours)
        spared = sum(
            len(each.instead_of) - len(each.evictions) for each in ours if each.instead_of is not None
        )
        yield (
            f"reprieve's controller chose {count(made, 'eviction')} in {count(len(ours), 'decision')}, "
            f"{abs(spared)} {'more' if spared < 0 else 'fewer'} than {scheduler_name(report)} would have."
        )
    if kinds := Counter(each.kind for each in ours if each.kind != "preemption"):
        listed = " and ".join(count(number, kind) for kind, number in kinds.items())
        yield f"That includes {listed}, where {scheduler_name(report)} alone would have evicted nobody."


def group_tables(report: AuditReport) -> Iterator[tuple[str, list[str], list[list[str]]]]:
    """Yield the title, the headings and the rows of each side. The last row adds the others up."""
    whole, party = report.totals.losses or Losses(), report.party
    total = party or Group(name="", suffered=whole, caused=whole)
    groups = [*report.groups, total.model_copy(update={"name": "All"})]
    first = report.by.partition("=")[2] or report.by.capitalize()
    for side in ("suffered", "caused"):
        cells = [_loss_cells(getattr(each, side), is_priced=report.price is not None) for each in groups]
        rows = [[each.name or "(none)", *own.values()] for each, own in zip(groups, cells, strict=True)]
        yield f"Evictions {f'that {party.name} ' if party else ''}{side}", [first, *cells[0]], rows


def _loss_cells(losses: Losses, is_priced: bool) -> dict[str, str]:
    """Return the cells of one row, each under its heading."""

    def lost(amount: str) -> str:
        if not losses.unknown_losses:
            return amount
        return "unknown" if losses.unknown_losses == losses.evictions else f"{amount}+"

    return {
        "Evictions": str(losses.evictions),
        "GPU-hours": lost(figure(losses.lost_device_hours)),
        **({"Cost": lost(money(losses.cost))} if is_priced else {}),
        "Needless": net(losses.needless_evictions),
        "Net GPU-hours": net(losses.needless_device_hours),
        **({"Net cost": net(losses.needless_cost, money)} if is_priced else {}),
    }


def rules_named(decision: AuditedDecision) -> set[str]:
    """Return a set that has the code, such as K1, of each rule that a decision breaks or is suspected of."""
    suspected = " ".join(each.message for each in decision.notes if each.code == SUSPECTED)
    return {*(each.rule for each in decision.violations), *_RULE_CODE.findall(suspected)}


def rule_key(report: AuditReport, decision: AuditedDecision | None = None) -> list[str]:
    """Explain the rules that a decision names, or that any does."""
    named = [rule for rule in report.rules if decision is None or rule in rules_named(decision)]
    return [f"Rule {rule} says: {report.rules[rule]}" for rule in named]


def replays(report: AuditReport) -> str:
    counts = dict(report.totals.replays)
    for each in report.decisions:
        counts[each.replay] -= each.chosen_by == "reprieve"
    return (
        f"Replay: {counts['reproduced']} reproduced, {counts['explained']} explained by a nearby state, "
        f"{counts['unexplained']} unexplained."
    )


def caveat(report: AuditReport) -> str:
    losses = f" Worse hours mean that the {better(report)} plans lose more work, with larger or older jobs."
    is_negative = any((each.device_hours or 0) < 0 for each in report.totals.savings)
    return NO_FORECAST + losses if is_negative else NO_FORECAST


def total_savings(report: AuditReport) -> list[Saving]:
    """Leave out the savings by other flavors where no decision chose a flavor."""
    has_flavors = any(each.flavors for each in report.decisions)
    return [each for each in report.totals.savings if has_flavors or each.flavors == "same"]


def saving_label(saving: Saving, scheduler: str) -> str:
    means = "other victims alone" if saving.flavors == "same" else f"other flavors than {scheduler}'s"
    return f"{saving.certainty.capitalize()}, with {means}"


def grouped(findings: Sequence[Finding]) -> list[tuple[str, list[Finding]]]:
    return [(_FINDINGS.get(code, code), list(each)) for code, each in groupby(findings, lambda one: one.code)]


def remarks(decision: AuditedDecision) -> Iterator[str]:
    """Yield the grounds for a verdict."""
    notes = [each.message for each in decision.notes]
    yield from notes[:1]
    yield from (f"Rule {each.rule}: {each.message}." for each in decision.violations)
    yield from notes[1:]
    yield from (each.message for each in decision.explanation)
    for each in decision.evictions if decision.kind == "move" else ():
        nodes = some({node for _, node in pods_by_node(each.moved_to or {})}) or "other nodes"
        missed = "but next started elsewhere" if each.started else "and was not seen to start again"
        yield f"{each.name} was to move to {nodes}, {'and started there' if each.arrived else missed}."


def pods_by_node(placement: Placement) -> dict[tuple[str, str], int]:
    """Return the number of pods for each pod set and node."""
    return {(name, "/".join(e.values)): e.count for name, each in placement.items() for e in each.domains}


def story(report: AuditReport, decision: AuditedDecision) -> Iterator[str]:
    who = decision.newcomer
    facts = [who.queue and f"queue {who.queue}", who.priority is not None and f"priority {who.priority}"]
    known = ", ".join(each for each in facts if each)
    ending = "It was not seen to start."
    if who.started:
        ending = f"It started {duration((who.started - decision.time).total_seconds())} later."
    what = "kept the room that it had just got." if decision.kind == "undo" else f"needed room. {ending}"
    yield f"At {clock_time(decision.time)}, {who.name}{f' ({known})' if known else ''} {what}"
    yield from remarks(decision)
    if plan := decision.alternative:
        theirs = hours(known_device_hours(decision.evictions))
        yield f"The {better(report)} plan loses {loss(plan.evictions)}, against {theirs}."


def why_not_excess(decision: AuditedDecision) -> str:
    """Say why a smaller plan is shown beside a decision that is not blamed for it."""
    if decision.alternative is None or decision.verdict in ("excess", "illegal"):
        return ""
    if decision.verdict == "optimal":
        return (
            "This plan needs a flavor that the scheduler skipped, as it resumed its scan past it. So the "
            "plan was not open to it, and the saving is only possible."
        )
    return f"The saving is only possible. {decision.notes[0].message}"


def smaller_plan(decision: AuditedDecision) -> list[str] | None:
    """Name those whom the smaller plan evicts, if there is one."""
    plan = decision.alternative
    return [each.name for each in plan.victims if not each.already_evicted] if plan else None


def victim_cells(victim: Eviction) -> list[str]:
    """Return its name, queue, priority, GPUs, running time and lost GPU-hours."""
    running = "unknown" if victim.running_s is None else duration(victim.running_s)
    sizes = [figure(victim.priority), hours(victim.gpus)]
    return [victim.name, victim.queue, *sizes, running, hours(victim.lost_device_hours)]


def flavor_names(flavors: Flavors) -> str:
    return " and ".join(sorted({name for each in flavors.values() for name in each.values()}))
