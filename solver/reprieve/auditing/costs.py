"""This module adds up what evictions cost: in all, for each group of workloads, and for one party."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real

from reprieve_models import InputError
from reprieve_models.findings import AuditedDecision, Eviction, Group, Losses, Party

_LABEL = "label="
IsParty = Callable[[Party], bool]


def everyone(party: Party) -> bool:
    return True


@dataclass(frozen=True)
class Accounting:
    """Accounting is the user's rules for costing evictions: grouping, price, checkpoints and restarts."""

    by: str = ""
    price: float | None = None
    checkpoint_s: float = math.inf
    """The work between checkpoints, for victims that say nothing of theirs."""
    restart_s: float = 0.0
    """The time to resume, likewise."""

    def __post_init__(self) -> None:
        if self.by not in ("", "queue", "namespace") and not self.label:
            raise InputError(f"expected queue, namespace or label=KEY, not {self.by!r}", field="by")
        if self.price is not None and not (isinstance(self.price, Real) and 0 <= self.price < 1e12):
            raise InputError(
                f"expected the price of a GPU-hour, 0 or more, not {self.price!r}", field="price"
            )
        if not self.checkpoint_s >= 0:
            raise InputError("expected a duration of 0 or more", field="checkpoint")

    @property
    def label(self) -> str:
        return self.by.removeprefix(_LABEL) if str(self.by).startswith(_LABEL) else ""

    def group_of(self, party: Party) -> str:
        return party.labels.get(self.label, "") if self.label else str(getattr(party, self.by or "queue"))

    def unsaved_s(self, running_s: float) -> float:
        return running_s % self.checkpoint_s if self.checkpoint_s else 0.0

    def cost(self, device_hours: float | None) -> float | None:
        return None if self.price is None or device_hours is None else self.price * device_hours

    def losses(self, decisions: Sequence[AuditedDecision], counts: IsParty = everyone) -> Losses:
        """Add up what these decisions cost the victims that `counts` accepts."""
        in_excess = [each for each in decisions if each.sufficient is not None]
        evicted = [one for each in decisions for one in each.evictions if counts(one)]
        too_many = [one for each in in_excess for one in each.evictions if counts(one)]
        enough = [one for each in in_excess for one in each.sufficient or () if counts(one)]
        lost, needless = device_hours(evicted), device_hours(too_many) - device_hours(enough)
        return Losses(
            evictions=len(evicted),
            lost_device_hours=lost,
            lost_weighted_hours=weighted_hours(evicted),
            unknown_losses=sum(each.lost_device_hours is None for each in evicted),
            needless_evictions=len(too_many) - len(enough),
            needless_device_hours=needless,
            cost=self.cost(lost),
            needless_cost=self.cost(needless),
            spared_evictions=sum(counts(one) for each in in_excess for one in spared_in(each)),
        )

    def groups(self, decisions: Sequence[AuditedDecision], among: IsParty = everyone) -> list[Group]:
        """Split the figures of those whom `among` accepts, with the groups that lost most first."""
        took_part = by_name(
            decisions if self.by else (), lambda one: [self.group_of(one)] if among(one) else []
        )
        found = (self.party(own, name, partial(self.is_in, name, among)) for name, own in took_part.items())
        return sorted(found, key=lambda g: (-g.suffered.lost_device_hours, -g.suffered.evictions, g.name))

    def party(self, decisions: Sequence[AuditedDecision], name: str, is_party: IsParty) -> Group:
        """Return what one workload, queue or group suffered as a victim, and caused as a preemptor.

        `decisions` must include those in which only the smaller plan evicts from it.
        """
        caused = [each for each in decisions if is_party(each.newcomer)]
        absent = (each for each in decisions if not any(map(is_party, each.parties)))
        return Group(
            name=name,
            suffered=self.losses(decisions, is_party),
            caused=self.losses(caused),
            bystander_in=[each.id for each in absent if any(map(is_party, each.sufficient or ()))],
        )

    def is_in(self, group: str, among: IsParty, party: Party) -> bool:
        return among(party) and self.group_of(party) == group


def by_name(
    decisions: Iterable[AuditedDecision], names_of: Callable[[Party], Iterable[str]]
) -> dict[str, list[AuditedDecision]]:
    """Return for each name the decisions that bear on its figures."""
    found: dict[str, list[AuditedDecision]] = defaultdict(list)
    for each in decisions:
        for name in dict.fromkeys(name for party in each.affected for name in names_of(party)):
            found[name].append(each)
    return found


def suffered_by(is_party: IsParty, decision: AuditedDecision) -> AuditedDecision:
    """Return a decision with only this party's victims."""
    return decision.model_copy(update={"evictions": list(filter(is_party, decision.evictions))})


def share_of(is_party: IsParty, decisions: Iterable[AuditedDecision]) -> list[AuditedDecision]:
    """Return the decisions with only the evictions that this party caused or suffered."""
    return [each if is_party(each.newcomer) else suffered_by(is_party, each) for each in decisions]


def spared_in(decision: AuditedDecision) -> list[Eviction]:
    """Return the victims that the proven smaller plan leaves running."""
    if decision.sufficient is None:
        return []
    taken = {each.name for each in decision.sufficient}
    return [each for each in decision.evictions if each.name not in taken]


def with_loss(eviction: Eviction, lost_s: float) -> Eviction:
    hours = {
        "lost_work": None if eviction.size is None else eviction.size * lost_s / 3600,
        "lost_device_hours": None if eviction.gpus is None else eviction.gpus * lost_s / 3600,
    }
    return eviction.model_copy(update=hours)


def device_hours(evictions: Iterable[Eviction]) -> float:
    """Sum the losses that are known."""
    return math.fsum(each.lost_device_hours or 0.0 for each in evictions)


def known_device_hours(evictions: Sequence[Eviction]) -> float | None:
    """Return None where no loss is known, which is not the same as none."""
    is_unknown = evictions and all(each.lost_device_hours is None for each in evictions)
    return None if is_unknown else device_hours(evictions)


def weighted_hours(evictions: Iterable[Eviction]) -> float:
    return math.fsum(each.lost_work or 0.0 for each in evictions)
