"""This module does arithmetic on resources. An absent type is 0 in a usage, and unconstrained in a limit."""

from collections.abc import Mapping

from reprieve.placement.requests import total as total
from reprieve_models.quantities import format_amount

Amounts = Mapping[str, int]


def lacking(have: Amounts, need: Amounts) -> dict[str, int]:
    """Return how far a usage or a supply falls short, in the types where it does."""
    return {name: gap for name, amount in need.items() if (gap := amount - have.get(name, 0)) > 0}


def above(usage: Amounts, limit: Amounts) -> dict[str, int]:
    """Return how far a usage exceeds a limit, in the types where it does."""
    return {name: gap for name, most in limit.items() if (gap := usage.get(name, 0) - most) > 0}


def spelled(amounts: Amounts) -> str:
    """Spell amounts as `queues.yaml` does."""
    parts = [
        f"{format_amount('cpu' if name == 'vcore' else name, amount)} {name}"
        for name, amount in sorted(amounts.items())
    ]
    return ", ".join(parts) or "nothing"
