"""This module says what a simulation shows, in sentences that claim no more than its seeds support."""

from collections.abc import Iterator

from reprieve.common.wording import count
from reprieve.simulation.report.comparing import greedy_tallies, mean_field, series_of
from reprieve.simulation.report.phrases import (
    NOUNS,
    interval,
    name_of,
    rests_on_guesses,
    seed_count,
    seeds_changed_nothing,
    series_name,
    shift,
    shown,
)
from reprieve_models.simulations import Comparison, Difference, Ranking, SimulationReport, Standing


def headline(report: SimulationReport) -> str:
    """Name the best overlay, or else the best policy, and say how sure that is."""
    if not report.rankings:
        evictions = round(mean_field(report.runs, "evictions") or 0)
        return f"The greedy makes {count(evictions, 'eviction')}."
    return _best(report, _main_rankings(report)[0])


def findings(report: SimulationReport) -> Iterator[str]:
    """Yield what follows the headline."""
    yield f"The greedy is Kueue itself: the victims that {report.scheduler} would take."
    yield from (_best(report, each) for each in _main_rankings(report)[1:])
    if seed_count(report) == 1:
        yield "One seed shows nothing: the next may reverse any of this. Use --seeds 5 for intervals."
    elif seeds_changed_nothing(report):
        yield (
            f"All {seed_count(report)} seeds give the same figures, so they count as one replay, and there "
            "are no intervals. Other weeks may differ."
        )
    elif any(each.code == "fixed-jobs" for each in report.assumptions):
        yield "The seeds only break ties here, so this holds for these jobs, and maybe not for other weeks."
    if rests_on_guesses(report):
        yield "Most jobs' durations were guessed, so every figure here is rough."
    yield from _fidelity(report)
    for each in report.comparisons:
        if each.queue is None and (each.against == "before" or each.overlay is None):
            yield f"{_compared(report, each)} {_worse_off(report, each)}"
    yield from _gangs(report)


def _gangs(report: SimulationReport) -> Iterator[str]:
    """Say what rescues do for the gangs, as the other findings show mostly what they cost."""
    series = series_of(report.runs)
    for (label, overlay), runs in series.items():
        waits = ([each.waits.get("gangs") for each in own] for own in (runs, series["greedy", overlay]))
        ours, kueues = (shown("mean_s", mean_field(each, "mean_s")) for each in waits)
        if any(each.rescues and each.waits["gangs"].jobs for each in runs):
            name = f"{series_name(report, label, overlay)} with its rescues"
            yield f"Gangs wait {ours} on average under {name}, and {kueues} under the greedy."


def _main_rankings(report: SimulationReport) -> list[Ranking]:
    overlays = [each for each in report.rankings if each.among == "overlays"]
    return overlays + [each for each in report.rankings if each.among == "policies"][:1]


def _best(report: SimulationReport, ranking: Ranking) -> str:
    first, *rest = ranking.standings
    names = [name_of(report, each.label) for each in ranking.standings]
    lead = "Of the policies"
    if ranking.among == "overlays":
        names, lead = [each.overlay or "no change" for each in ranking.standings], f"Under {names[0]}"
    noun, gaps = NOUNS[ranking.by], [each.behind_first for each in rest if each.behind_first]
    if any(None not in (gap.base, gap.value) and (gap.value or 0) < (gap.base or 0) for gap in gaps):
        return f"{lead}, {names[0]} leaves the fewest jobs unfinished, though it is not the best on {noun}."
    if all(each.value == first.value for each in rest):
        return f"{lead}, none differs from another in {noun}."
    if seed_count(report) == 1:
        return f"{lead}, {names[0]} comes first on {noun}, but on one seed only."
    if close := [name for name, gap in zip(names[1:], gaps, strict=True) if not _is_apart(gap)]:
        rivals = " or ".join(close)
        return f"{lead}, {names[0]} comes first on {noun}, but with no clear difference from {rivals}."
    if rests_on_guesses(report):
        return f"{lead}, {names[0]} comes first on {noun}, but most durations were guessed."
    if any(gap.seeds_alike for gap in gaps):
        return (
            f"{lead}, {names[0]} comes first on {noun}, but the seeds changed nothing, so it is one replay."
        )
    surely = f"at 95% confidence over {seed_count(report)} seeds"
    return f"{lead}, {names[0]} is clearly the best on {noun}, {surely}."


def _is_apart(gap: Difference) -> bool:
    return bool(gap.clear) or (gap.seeds_alike and gap.base != gap.value)


def _fidelity(report: SimulationReport) -> Iterator[str]:
    """Say how near the replayed greedy comes to the record, as a replay far from it is poor evidence."""
    if not report.recorded:
        return
    real = {queue: each.evictions for queue, each in report.recorded.items()}
    replayed = {queue: round(mean_field(greedy_tallies(report, queue), "evictions") or 0) for queue in real}
    worst = max(real, key=lambda queue: abs(real[queue] - replayed[queue]))
    yield (
        f"The record has {count(sum(real.values()), 'eviction')}, and the replayed greedy has "
        f"{sum(replayed.values())} in the same time."
    ) + (
        f" They are furthest apart for {worst}, which really had {real[worst]} and has {replayed[worst]} "
        "here. Trust no difference between runs that is smaller than that."
        if real[worst] != replayed[worst]
        else ""
    )


def _compared(report: SimulationReport, comparison: Comparison) -> str:
    figures, name = comparison.figures, name_of(report, comparison.label)
    evictions = _phrase(report, figures["evictions"], "evictions", "fewer")
    lost = _phrase(report, figures["lost_gpu_hours"], "lost work", "less")
    delay = _phrase(report, figures["mean_delay_s"], "delay", "less")
    what = f"{evictions}, {lost} and {delay}{' on this seed' if seed_count(report) == 1 else ''}"
    if comparison.against == "before":
        return f"Under {name}, {comparison.overlay} brings {what}."
    return f"Against the greedy, {name} has {what}."


def _phrase(report: SimulationReport, difference: Difference, noun: str, down: str) -> str:
    if difference.base == difference.value:
        return f"the same {noun}" if difference.value else f"no {noun}"
    if difference.clear is False:
        return f"no clear difference in {noun}{interval(report, difference)}"
    if difference.change is None:
        return f"more {noun}" if difference.value else f"no {noun}"
    if abs(difference.change) < 0.005:
        return f"about the same {noun}"
    way = down if difference.change < 0 else "more"
    return f"{abs(difference.change):.0%} {way} {noun}{interval(report, difference)}"


def _worse_off(report: SimulationReport, comparison: Comparison) -> str:
    among = "policies" if comparison.against == "greedy" else "overlays"
    standings = (each for ranking in report.rankings if ranking.among == among for each in ranking.standings)
    key = comparison.label, comparison.overlay
    standing = next((each for each in standings if (each.label, each.overlay) == key), None)
    losers = ", ".join(_losers(standing)) if standing else ""
    is_sure = seed_count(report) > 1 and not rests_on_guesses(report)
    if not losers:
        is_clear = is_sure and not seeds_changed_nothing(report)
        return f"No queue or priority {'is clearly' if is_clear else 'seems'} worse off."
    return f"{'Worse off' if is_sure else 'Maybe worse off'}: {losers}."


def _losers(standing: Standing) -> list[str]:
    """Name every queue that loses, and then every priority from the top, each with its gravest loss."""
    priorities = sorted(standing.priority_losers, key=lambda each: -each.priority)
    losses = [(each.queue, each.figure, each.difference) for each in standing.losers]
    losses += [(f"priority {each.priority}", each.figure, each.difference) for each in priorities]
    gravest: dict[str, str] = {}
    for group, name, moved in losses:
        gravest.setdefault(group, f"{group} ({NOUNS[name]} {shift(name, moved)})")
    return list(gravest.values())
