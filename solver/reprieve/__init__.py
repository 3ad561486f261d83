"""The fewest legal evictions for a batch scheduler, with a proof."""

from reprieve.api import check, enforce_quota, solve
from reprieve.auditing import audit
from reprieve.cluster import Cluster, from_objects, load
from reprieve.diagnosis import explain
from reprieve_models import AuditReport, InputError, Plan, Proposal, Verdict

__all__ = [
    "AuditReport",
    "Cluster",
    "InputError",
    "Plan",
    "Proposal",
    "Verdict",
    "audit",
    "check",
    "enforce_quota",
    "explain",
    "from_objects",
    "load",
    "solve",
]
