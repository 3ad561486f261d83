"""Says when a plan, or a protection, cannot be trusted enough to act on."""

from collections.abc import Iterable, Iterator

from reprieve.common.plugins import PluginError
from reprieve.contract.protections import Bound, Protection, Spared, bounds_of, hard_ones
from reprieve.kueue.notices.cluster import is_unmodelled
from reprieve.measures.candidates import Candidates
from reprieve_models import Plan
from reprieve_models.control import HandOver

Doubt = tuple[HandOver, str]
_FAULTS = ("internal-error", "plugin-")


def unmodelled_in(plan: Plan) -> str:
    return next((each.message for each in plan.warnings if is_unmodelled(each)), "")


def fault_in(ours: Plan) -> Doubt | None:
    for warning in ours.warnings:
        if warning.code.startswith(_FAULTS):
            return "error", warning.message
    return ("unmodelled", message) if (message := unmodelled_in(ours)) else None


def hard_bounds_of(protections: Iterable[Protection], candidates: Candidates) -> Iterator[Bound]:
    """Yield the limits of the hard protections. One whose plug-in fails is taken to protect everybody."""
    for each in hard_ones(protections):
        try:
            yield from list(bounds_of(each, candidates))
        except PluginError:
            yield from bounds_of(Spared(f"{each.name}, which fails,", range(len(candidates))), candidates)
