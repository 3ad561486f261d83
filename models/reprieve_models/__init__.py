"""reprieve's data: frozen pydantic models, with no I/O and no solver."""

from reprieve_models.errors import InputError
from reprieve_models.findings import AuditedDecision, AuditReport, Finding
from reprieve_models.plans import (
    Batch,
    FairShare,
    Notice,
    PlacedPods,
    Plan,
    PodSetPlacement,
    Proposal,
    Verdict,
    Victim,
    Violation,
)
from reprieve_models.simulations import SimulatedRun, SimulationReport

__all__ = [
    "AuditReport",
    "AuditedDecision",
    "Batch",
    "FairShare",
    "Finding",
    "InputError",
    "Notice",
    "PlacedPods",
    "Plan",
    "PodSetPlacement",
    "Proposal",
    "SimulatedRun",
    "SimulationReport",
    "Verdict",
    "Victim",
    "Violation",
]
