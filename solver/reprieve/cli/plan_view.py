"""Prints a plan in the terminal, beside the scheduler's own."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from reprieve.cli.proof_view import proof_in_words
from reprieve.cli.terminal import Terminal
from reprieve.common.wording import count, duration, figure
from reprieve.schedulers import title_of
from reprieve_models import Plan, Victim
from reprieve_models.plans import PodSetPlacement, RunningPod

_MEASURES = {
    "victims": "Evictions",
    "priority": "Top priority",
    "own-queue": "Own queue",
    "opted-out": "Opted out",
    "originators": "Originators",
    "size": "GPUs",
    "lost-work": "Lost GPU-hours",
}
_WEIGHTED = {"size": "GPU-equivalents", "lost-work": "Lost GPU-equivalent hours"}
"""The headings for when CPU, memory or weights make a victim's size differ from its devices."""
_MOST_DOMAINS_SHOWN = 8
"""The most topology domains that are named for one pod set."""
_MOST_SHARES = 20
"""The most fair shares that are listed in full. Of a longer list, only those that change are shown."""


def loses_more_work(plan: Plan) -> bool:
    baseline = _legal_baseline(plan)
    return baseline is not None and _value(plan, "lost-work") > _value(baseline, "lost-work")


def show_plan(terminal: Terminal, plan: Plan, gentler: Plan | None) -> None:
    """Print one plan beside the scheduler's.

    `gentler` is the no-regret plan, for when ours loses more work than the scheduler's.
    """
    plans = side_by_side(plan)
    headline = ", ".join(f"{name} {_in_short(each)}" for name, each in plans.items())
    terminal.say(f"{plan.pod or plan.workload}: {headline}", "bold")
    if gentler:
        plans["no-regret"] = gentler
    if any(each.victims for each in plans.values()):
        show_victims(terminal, plans)
        _shares(terminal, plans)
        show_moves(terminal, plan)
        terminal.say()
    for line in [*_whereabouts(plans), *_remarks(plan, gentler)]:
        terminal.say(line)


def show_delay(terminal: Terminal, plan: Plan) -> None:
    why = next(each.message for each in plan.warnings if each.code == "delay-running")
    terminal.say(f"{plan.pod}: waits. {why} After that, if nothing else changes:")


def side_by_side(plan: Plan) -> dict[str, Plan]:
    scheduler = title_of(plan.scheduler)
    ours = "reprieve" if plan.produced_by in ("optimal", "greedy") else plan.produced_by
    return {scheduler: plan.baseline, ours: plan} if plan.baseline else {scheduler: plan}


def show_summary(terminal: Terminal, plans: Sequence[Plan]) -> None:
    if not plans:
        terminal.say("No workload is pending.")
        return
    outcomes: Counter[str] = Counter("delayed" if plan.after_delay else plan.outcome for plan in plans)
    words = {"fits": "fit now", "preempt": "can preempt", "blocked": "blocked", "unknown": "undecided"}
    words |= {"delayed": "in their delay"}
    tally = ", ".join(f"{outcomes[key]} {word}" for key, word in words.items() if outcomes[key])
    terminal.heading(f"{len(plans)} pending workloads, each taken alone: {tally}.")
    both = [(plan, base) for plan in plans if (base := _legal_baseline(plan)) and base.victims]
    if both:
        ours, theirs = (sum(_value(pair[side], "victims") for pair in both) for side in (0, 1))
        terminal.say(
            f"Where {title_of(plans[0].scheduler)} preempts ({len(both)}), it makes "
            f"{count(theirs, 'eviction')} and reprieve {figure(ours)}. "
            "The plans are alternatives, not a sequence."
        )


def _legal_baseline(plan: Plan) -> Plan | None:
    baseline = plan.baseline
    return baseline if baseline and _admits(baseline) and not baseline.violations else None


def _admits(plan: Plan) -> bool:
    return plan.outcome in ("fits", "preempt")


def _value(plan: Plan, measure: str) -> float:
    return plan.measures.get(measure) or 0


def _in_short(plan: Plan) -> str:
    if plan.outcome == "preempt":
        new = _value(plan, "victims")
        draining = count(len(plan.victims), "draining workload")
        what = f"{'moves' if plan.moves else 'evicts'} {figure(new)}" if new else f"waits for {draining}"
    else:
        what = {
            "fits": "admits it now",
            "blocked": "leaves it pending" if plan.proof == "none" else "proves that no plan exists",
            "unknown": "has no answer" if plan.proof == "none" else "ran out of time",
        }[plan.outcome]
    if plan.outcome == "blocked" and _is_protected(plan):
        return "proves that no plan keeps the protections"
    if any(each.rule != "protection" for each in plan.violations):
        return f"{what} (not legal)"
    return f"{what} (against a protection)" if plan.violations else what


def _is_protected(plan: Plan) -> bool:
    return any(each.code == "protected" for each in plan.warnings)


def show_victims(terminal: Terminal, plans: Mapping[str, Plan]) -> None:
    everyone: dict[str, list[Victim]] = {}
    for plan in plans.values():
        for victim in plan.victims:
            everyone.setdefault(victim.name, []).append(victim)
    taken = [{victim.name for victim in plan.victims} for plan in plans.values()]
    moved = {each.name for plan in plans.values() for each in plan.moves}
    rows = []
    for name, (victim, *others) in everyone.items():
        mark = "draining" if victim.already_evicted else "move" if name in moved else "evict"
        reasons = " / ".join(dict.fromkeys(each.reason for each in [victim, *others]))
        facts = [victim.queue, str(victim.priority), figure(victim.gpus), duration(victim.running_s)]
        described = (
            [victim.pod.name, *facts, *_about_pod(victim.pod)] if victim.pod else [name, *facts, reasons]
        )
        rows.append([*(mark if name in names else "" for names in taken), *described])
    noun, *last = ("Pod", "Node", "Note") if next(iter(plans.values())).kind else ("Workload", "Reason")
    terminal.table([*plans, noun, "Queue", ">Priority", ">GPUs", ">Running", *last], rows)
    _totals(terminal, plans)


def show_moves(terminal: Terminal, plan: Plan) -> None:
    if plan.moves:
        rows = (
            [each.name, _places(*each.before.values()), _places(*each.placement.values())]
            for each in plan.moves
        )
        terminal.table(["Moves", "From", "To"], rows)


def _places(*pod_sets: PodSetPlacement) -> str:
    domains = [f"{each.count} at {'/'.join(each.values)}" for placed in pod_sets for each in placed.domains]
    return ", ".join(domains[:_MOST_DOMAINS_SHOWN] + (["..."] if domains[_MOST_DOMAINS_SHOWN:] else []))


def _about_pod(pod: RunningPod) -> tuple[str, str]:
    marks = {"opted out": pod.opted_out, "originator": pod.originator}
    return pod.node, ", ".join(word for word, holds in marks.items() if holds)


def _totals(terminal: Terminal, plans: Mapping[str, Plan]) -> None:
    first = next(iter(plans.values()))
    guarded_elsewhere = ("own-queue",) if first.kind else ()
    shown = [each for each in _MEASURES if each in first.measures and each not in guarded_elsewhere]
    shown += [measure for measure in first.measures if measure not in (*_MEASURES, "excess")]
    rows = [
        [name, *(figure(plan.measures.get(measure)) for measure in shown)]
        for name, plan in plans.items()
        if _admits(plan)
    ]
    is_weighted = any(each.size != each.gpus for plan in plans.values() for each in plan.victims)
    headings = _MEASURES | _WEIGHTED if is_weighted else _MEASURES
    terminal.table(["", *(f">{headings.get(measure, measure)}" for measure in shown)], rows)


def _shares(terminal: Terminal, plans: Mapping[str, Plan]) -> None:
    shown = {name: plan.fair_shares for name, plan in plans.items() if plan.fair_shares}
    rows = [
        [f"{each[0].name} ({each[0].kind})", *map(_share, [each[0].before, *(one.after for one in each)])]
        for each in zip(*shown.values(), strict=True)
        if any(one.before != one.after for one in each) or len(next(iter(shown.values()))) <= _MOST_SHARES
    ]
    if rows:
        terminal.table(["Fair share (per mille)", ">Before", *(f">After {name}" for name in shown)], rows)


def _share(value: float | None) -> str:
    return "infinite" if value is None else figure(value)


def _whereabouts(plans: Mapping[str, Plan]) -> Iterator[str]:
    places = {name: place_of(plan) for name, plan in plans.items() if _admits(plan)}
    if len(set(places.values())) == 1 and len(places) == len(plans):
        yield f"Runs {next(iter(places.values()))}."
    else:
        yield from (f"With {name} it runs {place}." for name, place in places.items())


def place_of(plan: Plan) -> str:
    return f"on {plan.node}" if plan.node else f"as {'; '.join(_pod_sets(plan))}"


def _pod_sets(plan: Plan) -> Iterator[str]:
    for name, pods in plan.counts.items():
        text = f"{name}: {count(pods, 'pod')}"
        if flavors := sorted(set(plan.flavors.get(name, {}).values())):
            text += f" on {' and '.join(flavors)}"
        if placed := (plan.placement or {}).get(name):
            text += f" ({_places(placed)})"
        yield text


def _remarks(plan: Plan, gentler: Plan | None) -> Iterator[str]:
    scheduler, baseline = title_of(plan.scheduler), _legal_baseline(plan)
    for broken in (plan.baseline or plan).violations:
        what = "a protection" if broken.rule == "protection" else f"rule {broken.rule}"
        yield f"{scheduler}'s choice breaks {what}: {broken.message}."
    for remark in plan.baseline.warnings if plan.baseline else ():
        if remark.code == "S":
            yield f"With {scheduler}'s choice, {remark.message}"
    if plan.victims and plan.proof != "none":
        yield proof_in_words(plan)
    if baseline and baseline.victims and _admits(plan):
        yield _savings(plan, baseline)
    if baseline and gentler:
        extra = _value(plan, "lost-work") - _value(baseline, "lost-work")
        yield (
            f"This plan loses {count(extra, 'GPU-hour')} more than {scheduler}'s. The no-regret plan "
            f"(--objective no-regret) loses no more, with {count(_value(gentler, 'victims'), 'eviction')}."
        )
    if plan.moves:
        yield "Each moved job starts again at once. Only `control --rescue move` can carry this out."
    elif _admits(plan) and not plan.scheduler_would_admit and not plan.violations:
        after = "even after these evictions" if plan.victims else "although it fits"
        is_rescue = plan.baseline and not _admits(plan.baseline) and not plan.kind
        rescue = ", but `control --rescue evict` does" if is_rescue else ""
        yield (
            f"Stock {scheduler} would NOT admit this workload {after}: its own search does not "
            f"arrive at this assignment. Evicting by hand will not start it{rescue}."
        )
    if plan.rivals:
        yield f"After evictions by hand, these would get their turn first: {', '.join(plan.rivals)}."
    elif plan.rivals is not None and _admits(plan):
        yield "No pending workload would get to the room first."


def _savings(plan: Plan, baseline: Plan) -> str:
    saved = [
        count(gain, noun)
        for measure, noun in (("victims", "eviction"), ("lost-work", "GPU-hour"))
        if (gain := _value(baseline, measure) - _value(plan, measure)) > 0
    ]
    return f"Saves {' and '.join(saved)}." if saved else "Saves no evictions and no work."
