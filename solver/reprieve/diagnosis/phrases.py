"""The wording of amounts, lists of names and plans, as they read in a sentence."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from reprieve.common.wording import count
from reprieve_models import Plan, Victim
from reprieve_models.plans import Placement
from reprieve_models.quantities import format_amount, is_bytes

_NOUNS = {"cpu": "CPU", "vcore": "CPU", "nvidia.com/gpu": "GPU", "gpu": "GPU", "pods": "pod"}
_SIZES = {"Ti": 2**40, "Gi": 2**30, "Mi": 2**20}


def number(resource: str, amount: int) -> str:
    """Spell an amount with no noun: 8, 0.5, 24.5Gi, about 8.16Gi."""
    if resource in ("cpu", "vcore"):
        return f"{(Decimal(amount) / 1000).normalize():f}"
    for suffix, size in _SIZES.items() if is_bytes(resource) else ():
        if amount >= size and amount * 8 % size == 0:
            return f"{(Decimal(amount) / size).normalize():f}{suffix}"
    for suffix, size in _SIZES.items() if is_bytes(resource) and amount % 2**20 else ():
        if amount >= size:
            return f"about {amount / size:.2f}{suffix}"
    return format_amount(resource, amount)


def quantity(resource: str, amount: int) -> str:
    """8 GPUs, 0.5 CPUs, 24.5Gi of memory."""
    spelled = number(resource, amount)
    if resource in _NOUNS:
        return f"{spelled} {_NOUNS[resource]}{'' if spelled == '1' else 's'}"
    if is_bytes(resource):
        unit = "" if not spelled.isdigit() else " byte" if amount == 1 else " bytes"
        return f"{spelled}{unit} of {resource}"
    return f"{spelled} {resource}"


def quantities(amounts: Mapping[str, int]) -> str:
    return listed([quantity(name, amount) for name, amount in amounts.items()], most=6)


def in_flavor(pair: tuple[str, str], amount: int) -> str:
    """Spell an amount of a flavor and a resource: 8 GPUs in flavor h100."""
    return f"{quantity(pair[1], amount)} in flavor {pair[0]}"


def noun(resource: str) -> str:
    """GPU, as in "GPU quota"."""
    return _NOUNS.get(resource, resource)


def listed(items: Iterable[str], most: int = 4, last: str = "and") -> str:
    """a, b and c; or a, b and 7 more."""
    found = list(dict.fromkeys(items))
    if len(found) > most:
        found = [*found[: most - 1], f"{len(found) - most + 1} more"]
    return f"{', '.join(found[:-1])} {last} {found[-1]}" if found[1:] else "".join(found)


def capped(lines: Sequence[str], most: int = 5) -> list[str]:
    found = list(dict.fromkeys(lines))
    return (
        found if len(found) <= most else [*found[: most - 1], f"And {len(found) - most + 1} more like these."]
    )


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def victim_name(victim: Victim) -> str:
    return victim.pod.name if victim.pod else victim.name


def evictions(victims: Sequence[Victim]) -> str:
    """What a plan does to others: "evicts a and b", "waits for c to drain", "evicts nobody"."""
    new = [victim_name(each) for each in victims if not each.already_evicted]
    draining = [victim_name(each) for each in victims if each.already_evicted]
    parts = [f"evicts {listed(new)}"] if new else []
    parts += [f"waits for {listed(draining)} (already evicted) to stop"] if draining else []
    return ", and ".join(parts) or "evicts nobody"


def deeds(plan: Plan) -> str:
    """As `evictions`, or "moves a and b" for a plan whose victims start again elsewhere."""
    return f"moves {listed(each.name for each in plan.moves)}" if plan.moves else evictions(plan.victims)


def places(placement: Placement) -> str:
    """n1 and n2; or r1/b2, where a topology does not go down to nodes."""
    return listed("/".join(each.values) for placed in placement.values() for each in placed.domains)


def whereabouts(plan: Plan) -> str:
    """on node n1; in flavor h100; with master in flavor a and worker in flavor b."""
    if plan.node:
        return f"on node {plan.node}"
    sharing: dict[tuple[str, ...], list[str]] = {}
    for name, flavors in plan.flavors.items():
        if flavors:
            sharing.setdefault(tuple(dict.fromkeys(flavors.values())), []).append(name)
    if len(sharing) > 1:
        return "with " + listed(f"{listed(names)} in {flavor_list(each)}" for each, names in sharing.items())
    return f"in {flavor_list(*sharing)}" if sharing else "in no flavor"


def flavor_list(names: Iterable[str]) -> str:
    found = list(dict.fromkeys(names))
    return f"flavor{'s' if found[1:] else ''} {listed(found)}"


def fewer_pods(plan: Plan, wanted: Mapping[str, int]) -> str | None:
    given, asked = sum(plan.counts.values()), sum(wanted.values())
    return (
        f"It gets {given} of its {count(asked, 'pod')}, which its minCount allows." if given < asked else None
    )
