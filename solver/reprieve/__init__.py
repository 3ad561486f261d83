"""Reprieve finds the fewest legal evictions for a batch scheduler, and proves that they are the fewest."""

from typing import TYPE_CHECKING

from reprieve_models.lazy import import_on_use

if TYPE_CHECKING:
    from reprieve.api import check, enforce_quota, solve, solve_batch
    from reprieve.auditing import audit
    from reprieve.cluster import Cluster, from_objects, from_queues, load
    from reprieve.contract.protections import (
        DoNotEvict,
        Limit,
        MaxEvictions,
        MinRuntime,
        Protection,
        QueueBudget,
        soft,
    )
    from reprieve.diagnosis import explain
    from reprieve.draining import drain
    from reprieve.measures.candidates import Candidate, Candidates
    from reprieve.measures.objectives import Measure
    from reprieve.patience import Patience
    from reprieve.policies import Policy, Situation
    from reprieve.reviewing import queue_tree, review, what_if
    from reprieve.simulation import simulate
    from reprieve.simulation.assessing.run import assess
    from reprieve.simulation.traces.past import load_history
    from reprieve_models import (
        Assessment,
        AuditReport,
        Batch,
        Drain,
        Explanation,
        InputError,
        Plan,
        Proposal,
        Review,
        SimulationReport,
        Verdict,
    )
    from reprieve_models.plain import Job, Node, Queue

__all__ = [
    "Assessment",
    "AuditReport",
    "Batch",
    "Candidate",
    "Candidates",
    "Cluster",
    "DoNotEvict",
    "Drain",
    "Explanation",
    "InputError",
    "Job",
    "Limit",
    "MaxEvictions",
    "Measure",
    "MinRuntime",
    "Node",
    "Patience",
    "Plan",
    "Policy",
    "Proposal",
    "Protection",
    "Queue",
    "QueueBudget",
    "Review",
    "SimulationReport",
    "Situation",
    "Verdict",
    "assess",
    "audit",
    "check",
    "drain",
    "enforce_quota",
    "explain",
    "from_objects",
    "from_queues",
    "load",
    "load_history",
    "queue_tree",
    "review",
    "simulate",
    "soft",
    "solve",
    "solve_batch",
    "what_if",
]

import_on_use(
    globals(),
    {
        ".api": "check enforce_quota solve solve_batch",
        ".auditing": "audit",
        ".cluster": "Cluster from_objects from_queues load",
        ".contract.protections": "DoNotEvict Limit MaxEvictions MinRuntime Protection QueueBudget soft",
        ".diagnosis": "explain",
        ".measures.candidates": "Candidate Candidates",
        ".measures.objectives": "Measure",
        ".patience": "Patience",
        ".policies": "Policy Situation",
        ".draining": "drain",
        ".reviewing": "queue_tree review what_if",
        ".simulation": "simulate",
        ".simulation.assessing.run": "assess",
        ".simulation.traces.past": "load_history",
        "reprieve_models": "Assessment AuditReport Batch Drain Explanation InputError Plan Proposal Review "
        "SimulationReport Verdict",
        "reprieve_models.plain": "Job Node Queue",
    },
)
