"""The fewest legal evictions for a batch scheduler, with a proof."""

from reprieve.api import check, enforce_quota, solve
from reprieve.cluster import Cluster, from_objects, load
from reprieve_models import InputError, Plan, Proposal, Verdict

__all__ = [
    "Cluster",
    "InputError",
    "Plan",
    "Proposal",
    "Verdict",
    "check",
    "enforce_quota",
    "from_objects",
    "load",
    "solve",
]
