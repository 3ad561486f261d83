"""This module records what a search did, and what it proved."""

from dataclasses import dataclass, field

import numpy as np

from reprieve.common.arrays import Bools
from reprieve_models.plans import Prover


@dataclass
class Work:
    """The effort that a search has spent.

    It has counts and no times, so the same input gives the same plan.
    """

    considered: Bools = field(default_factory=lambda: np.zeros(0, dtype=bool))
    """Marks each row that some problem had as a candidate."""
    nodes: int = 0
    solver_calls: int = 0


@dataclass
class Proofs:
    """A lower bound for each measure, among plans that are no worse in the earlier ones."""

    bounds: dict[str, int] = field(default_factory=dict)
    impossible: bool = False
    provers: dict[str, Prover] = field(default_factory=dict)
    """For each measure whose stage left nothing open, the strongest means that this took."""
