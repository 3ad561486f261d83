"""Writes out a review of queue settings, for the terminal or for a comment on a pull request."""

from collections.abc import Mapping
from pathlib import Path

from reprieve.cli.what_if_view import show_guarantee_changes, show_outcomes, show_running
from reprieve.cli.writer import Writer
from reprieve.common.wording import count
from reprieve.diagnosis.phrases import listed, number, quantities
from reprieve.schedulers import title_of
from reprieve_models.quantities import is_bytes
from reprieve_models.reviews import Counterexample, Guarantee, LoopCheck, Obstacle, Rejection, Review

Key = tuple[str, str | None]
"""A queue and a flavor. Its resources have one verdict."""

_HOLDS = {True: "yes", False: "NO", None: "unproven"}
_LOOPS = {
    True: "Two jobs can evict each other for ever.",
    False: "It is proven that no rule of a PreemptionConfig lets two jobs evict each other for ever.",
    None: "It is unproven whether two jobs can evict each other for ever.",
}


def unmet(review: Review) -> dict[Key, list[Guarantee]]:
    groups: dict[Key, list[Guarantee]] = {}
    for each in review.guarantees:
        if not each.holds:
            groups.setdefault((each.queue, each.flavor), []).append(each)
    return groups


def counterexamples(review: Review) -> dict[Key, Counterexample]:
    found = {key: example for key, own in unmet(review).items() if (example := own[0].counterexample)}
    loops = review.loops.loops if review.loops else ()
    return found | {_loop_key(position): each.counterexample for position, each in enumerate(loops)}


def _loop_key(position: int) -> Key:
    return "", f"loop-{position + 1}"


def show_review(writer: Writer, review: Review, exported: Mapping[Key, Path]) -> None:
    scheduler, changes = title_of(review.scheduler), review.changes
    writer.say(_headline(review), "bold")
    if review.loops:
        writer.say(_LOOPS[review.loops.possible], "bold")
    writer.section(f"{scheduler} would reject", map(_rejection, review.rejections))
    if changes:
        lines = []
        for word in ("added", "changed", "deleted"):
            if names := [each.object for each in changes.objects if each.change == word]:
                lines.append(f"{word.capitalize()}: {listed(names, 20)}.")
        writer.section("Against the base", lines or ["No object differs."])
        show_guarantee_changes(writer, changes)
        if changes.pending or changes.outcomes:
            show_outcomes(writer, changes)
        show_running(writer, changes)
    if review.loops:
        _show_loops(writer, review.loops, exported)
    groups = unmet(review)
    for title, holds, is_inherent in (
        ("Broken guarantees", False, False),
        (f"Limited by {scheduler} itself, not by a setting", False, True),
        ("Neither proven nor refuted", None, False),
    ):
        if own := {
            k: e for k, e in groups.items() if (e[0].holds, _is_limited(e[0])) == (holds, is_inherent)
        }:
            writer.heading(title)
            for key, guarantees in own.items():
                _show_unmet(writer, guarantees, exported.get(key))
    if not exported and counterexamples(review):
        writer.paragraph("`--export DIR` writes each example as a file for `solve` and `explain`.", "dim")
    writer.section("Settings that do not work as they read", (each.message for each in review.settings))
    writer.section("Assumptions and limits", (each.message for each in review.warnings))
    _show_table(writer, review.guarantees)


def _is_limited(guarantee: Guarantee) -> bool:
    """Whether only obstacles that are inherent in the scheduler break it."""
    return guarantee.holds is False and not guarantee.faults


def _is_promised(guarantee: Guarantee) -> bool:
    return guarantee.proof != "nothing-promised"


def _headline(review: Review) -> str:
    promised = [each.holds for each in review.guarantees if _is_promised(each)]
    newly = [
        each.after for each in (review.changes.guarantees if review.changes else ()) if each.newly_broken
    ]
    # An inherent obstacle that a change lets in counts against that change.
    limited = sum(map(_is_limited, review.guarantees)) - sum(_is_limited(each) for each in newly if each)
    broken, unproven = promised.count(False) - limited, promised.count(None)
    total = count(len(promised), "guarantee")
    if broken:
        text = f"{broken} of {total} {'is' if broken == 1 else 'are'} broken"
        if review.changes:
            text += " by this change" if len(newly) == broken else f", {len(newly) or 'none'} by this change"
    elif limited and not unproven:
        text = "No setting breaks a guarantee"
    elif unproven:
        text = f"{promised.count(True)} of {total} {'holds' if promised.count(True) == 1 else 'hold'}"
    else:
        few = {0: "No queue has a guarantee", 1: "The one guarantee holds"}
        text = few.get(len(promised), f"All {total} hold")
    for amount, state in (
        (limited, f"limited by {title_of(review.scheduler)} itself"),
        (unproven, "unproven"),
    ):
        text += f", and {amount} {'is' if amount == 1 else 'are'} {state}" if amount else ""
    if objects := {(each.file, each.object) for each in review.rejections}:
        rejected = f"{title_of(review.scheduler)} would reject {count(len(objects), 'object')}"
        return f"{rejected}. Apart from that: {text[0].lower()}{text[1:]}."
    return f"{text}."


def _rejection(rejection: Rejection) -> str:
    text = ": ".join(filter(None, [rejection.file, rejection.object, rejection.field, rejection.message]))
    note = "" if rejection.is_reviewed else " The object is left out of this review."
    return f"{text.rstrip('.')}.{note}"


def _show_loops(writer: Writer, check: LoopCheck, exported: Mapping[Key, Path]) -> None:
    if check.loops:
        writer.heading("Eviction loops")
    for position, loop in enumerate(check.loops):
        writer.item("-", loop.counterexample.story, indent=2)
        if file := exported.get(_loop_key(position)):
            writer.say(f"Replay it: `reprieve solve {file} --policy greedy`", "dim", indent=6)
    doubts = (f"No loop through {each} was found, and none was ruled out." for each in check.unsettled)
    writer.section("Rules that may loop", doubts)


def _show_unmet(writer: Writer, guarantees: list[Guarantee], file: Path | None) -> None:
    first, amounts = guarantees[0], quantities({each.resource: each.nominal for each in guarantees})
    writer.item("-", f"{first.queue}: {amounts}" + (f" in {first.flavor}" if first.flavor else ""), indent=2)
    for obstacle in first.obstacles:
        writer.say(in_words(obstacle), indent=6)
    if example := first.counterexample:
        writer.say(f"For example: {example.story[0].lower()}{example.story[1:]}", indent=6)
    if file:
        writer.say(f"Replay it: `reprieve explain {file}`", "dim", indent=6)


def in_words(obstacle: Obstacle) -> str:
    condition = obstacle.condition and f"It holds {obstacle.condition}."
    return " ".join(filter(None, [obstacle.message, condition, obstacle.remedy]))


def _show_table(writer: Writer, guarantees: list[Guarantee]) -> None:
    has_flavors = any(each.flavor for each in guarantees)
    rows = []
    for each in guarantees:
        names = [each.queue, each.flavor or ""] if has_flavors else [each.queue]
        amounts = [cell(each.resource, amount) for amount in (each.nominal, each.most, each.sure)]
        verdict = "limited" if _is_limited(each) else _HOLDS[each.holds]
        rows.append([*names, each.resource, *amounts, verdict if _is_promised(each) else ""])
    if rows:
        first = ["Queue", "Flavor"] if has_flavors else ["Queue"]
        writer.table([*first, "Resource", ">Nominal", ">Most ever", ">Sure of", "Holds"], rows)


def cell(resource: str, amount: int | None) -> str:
    if amount is None:
        return ""
    if is_bytes(resource) and amount >= 2**30:
        return f"{amount / 2**30:.1f}".removesuffix(".0") + "Gi"
    return number(resource, amount)
