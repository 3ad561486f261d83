"""reprieve's data: frozen pydantic models, with no I/O and no solver."""

from typing import TYPE_CHECKING

from reprieve_models.lazy import import_on_use

if TYPE_CHECKING:
    from reprieve_models.assessments import Assessment
    from reprieve_models.control import ControlRecord
    from reprieve_models.drains import Drain
    from reprieve_models.errors import InputError
    from reprieve_models.explanations import Explanation, Fix
    from reprieve_models.findings import AuditedDecision, AuditReport, Finding
    from reprieve_models.patience import Advice
    from reprieve_models.plans import (
        Batch,
        FairShare,
        Move,
        Notice,
        PlacedPods,
        Plan,
        PodSetPlacement,
        Proposal,
        Verdict,
        Victim,
        Violation,
    )
    from reprieve_models.reviews import Guarantee, QueueTree, Review, WhatIf
    from reprieve_models.simulations import SimulatedRun, SimulationReport

__all__ = [
    "Advice",
    "Assessment",
    "AuditReport",
    "AuditedDecision",
    "Batch",
    "ControlRecord",
    "Drain",
    "Explanation",
    "FairShare",
    "Finding",
    "Fix",
    "Guarantee",
    "InputError",
    "Move",
    "Notice",
    "PlacedPods",
    "Plan",
    "PodSetPlacement",
    "Proposal",
    "QueueTree",
    "Review",
    "SimulatedRun",
    "SimulationReport",
    "Verdict",
    "Victim",
    "Violation",
    "WhatIf",
]

import_on_use(
    globals(),
    {
        ".assessments": "Assessment",
        ".control": "ControlRecord",
        ".drains": "Drain",
        ".errors": "InputError",
        ".explanations": "Explanation Fix",
        ".findings": "AuditReport AuditedDecision Finding",
        ".patience": "Advice",
        ".plans": "Batch FairShare Move Notice PlacedPods Plan PodSetPlacement Proposal "
        "Verdict Victim Violation",
        ".reviews": "Guarantee QueueTree Review WhatIf",
        ".simulations": "SimulatedRun SimulationReport",
    },
)
