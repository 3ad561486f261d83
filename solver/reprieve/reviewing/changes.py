"""This module says which queues gain and which lose between two sets of guarantees."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from reprieve.diagnosis.phrases import listed, number, quantity
from reprieve_models.durations import parse_duration
from reprieve_models.reviews import Guarantee, GuaranteeChange

_STANDING = {False: 0, None: 1, True: 2}
"""Ranks a guarantee's `holds`: refuted is worst, then unproven, then proven."""


def guarantee_changes(before: Iterable[Guarantee], after: Iterable[Guarantee]) -> Iterator[GuaranteeChange]:
    earlier, later = _by_quota(before), _by_quota(after)
    for key in later | earlier:
        old, new = earlier.get(key), later.get(key)
        is_broken = new is not None and _is_newly_broken(old, new)
        standing = -1 if _is_tighter(new, old) else 1 if _is_tighter(old, new) else 0
        was, now = (*_worth(old), 0), (*_worth(new), standing)
        if is_broken or was != now:
            yield GuaranteeChange(
                queue=key[0],
                flavor=key[1],
                resource=key[2],
                change="loses" if (is_broken and old) or now < was else "gains",
                newly_broken=is_broken,
                message=_in_words(key, old, new, is_broken),
                before=old,
                after=new,
            )


def _by_quota(guarantees: Iterable[Guarantee]) -> dict[tuple[str, str | None, str], Guarantee]:
    plain = (each.model_copy(update={"counterexample": None}) for each in guarantees)
    return {(each.queue, each.flavor, each.resource): each for each in plain}


def _is_newly_broken(old: Guarantee | None, new: Guarantee) -> bool:
    """Whether a change breaks this guarantee.

    One that was broken before counts as newly broken once a further setting breaks it too.
    """
    if new.holds is not False:
        return False
    return old is None or old.holds is not False or old.faults < new.faults


def _is_tighter(one: Guarantee | None, other: Guarantee | None) -> bool:
    """Whether a protection in the way of one guarantee spares more than any in the way of the other."""
    if one is None or other is None:
        return False
    ours, theirs = ([each.protection for each in side.obstacles if each.protection] for side in (one, other))
    return not all(any(_spares_as_much(each, rule) for each in theirs) for rule in ours)


def _spares_as_much(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    if one.keys() != other.keys() or "doNotEvict" in one:
        return one == other
    if "minRuntime" in one:
        return parse_duration(one["minRuntime"]) >= parse_duration(other["minRuntime"])
    return all(one[key] <= other[key] for key in one)


def _worth(guarantee: Guarantee | None) -> tuple[float, ...]:
    """Return a key by which a better guarantee sorts higher."""
    if guarantee is None:
        return 0, 0, 0, _STANDING[True], 0
    most = float("inf") if guarantee.most is None else guarantee.most
    return guarantee.sure, guarantee.nominal, most, _STANDING[guarantee.holds], -len(guarantee.faults)


def _in_words(
    key: tuple[str, str | None, str], old: Guarantee | None, new: Guarantee | None, is_broken: bool
) -> str:
    queue, flavor, resource = key
    where = f" in {flavor}" if flavor else ""

    def spelled(amount: int | None) -> str:
        return "any amount" if amount is None else number(resource, amount)

    if new is None:
        had = old.nominal if old else 0
        lost = f"its {quantity(resource, had)}" if had else f"a limit or quota of {resource}"
        return f"{queue} no longer has {lost}{where}."
    promised = f"{quantity(resource, new.nominal)}{where}"
    conditions = listed(each.condition for each in new.obstacles if each.condition)
    if is_broken:
        why = f"it holds {conditions}" if conditions else " ".join(each.message for each in new.obstacles)
        return f"The guarantee of {promised} to {queue} is broken: {why[:1].lower()}{why[1:].rstrip('.')}."
    if old is None and not new.nominal:
        return f"{queue} now has no quota of {resource}{where}, and may use {spelled(new.most)}."
    if old is None:
        return f"{queue} now has {promised}, and is sure of {number(resource, new.sure)}."
    figures = {
        "its quota": (old.nominal, new.nominal),
        "what it is sure of": (old.sure, new.sure),
        "the most that it could use": (old.most, new.most),
    }
    moves = [f"{name} goes from {spelled(a)} to {spelled(b)}" for name, (a, b) in figures.items() if a != b]
    if new.holds != old.holds or not moves:
        standing = {True: "its guarantee now holds", None: "its guarantee is unproven"}
        moves.append(standing.get(new.holds, f"it now holds {conditions}"))
    return f"For {resource}{where} of {queue}, {listed(moves)}."
