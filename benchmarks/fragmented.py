"""Gangs of whole nodes on 512 full ones, at the controller's limit of 1 s and at the default."""

import reprieve
from benchmarks.measuring import in_new_process, require
from benchmarks.speed_report import table, time_of
from benchmarks.yardstick import timed
from tests.shared import SHARED

KINDS = ("required", "preferred", "unconstrained")


def measure(small):
    runs = []
    for kind in KINDS[: 1 if small else None]:
        path = SHARED / f"cases/kueue-scale/512-nodes-{kind}.json.gz"
        runs += [
            (kind, *each) for each in zip(*(in_new_process(_plans, path, s) for s in (1, 10)), strict=True)
        ]
    near = sum(
        quick["victims"] is not None and quick["victims"] <= 1.1 * full["victims"] for _, quick, full in runs
    )
    gaps = sorted({f"{full['bound']} for {full['victims']}" for *_, full in runs if not full["proven"]})
    proven = f"{sum(full['proven'] for *_, full in runs)} of {len(runs)}"
    widest = max(full["victims"] / full["bound"] - 1 for *_, full in runs)
    rows = [
        [
            f"{kind}, {full['pods']} nodes",
            *(
                str(each or "none")
                for each in (full["kueue"], quick["victims"], full["victims"], full["bound"])
            ),
            time_of(full["ms"]),
        ]
        for kind, quick, full in runs
    ]
    return {
        "targets": [
            ("`512-nodes-*` at a 1 s limit: within 10% of the 10 s answer", f"{near} of {len(runs)}", "all"),
            (
                "The same, proven at the default limit",
                f"{proven}; other bounds: {', '.join(gaps) or 'none'}",
                "7",
            ),
            ("The same, the most that a plan's victims are above its bound", f"{widest:.1%}", "5%"),
        ],
        "table": table(["Gang", "Kueue's victims", "Ours at 1 s", "At 10 s", "Bound", "Time taken"], rows),
    }


def _plans(path, seconds):
    cluster, found = reprieve.load(path), []
    for name in cluster.pending():
        plan, ms = timed(reprieve.solve, cluster, name, time_limit=seconds)
        require(reprieve.check(cluster, name, plan, guard=True).legal, plan, "is not legal")
        found.append(
            {
                "pods": sum(plan.counts.values()),
                "kueue": len(plan.baseline.victims),
                "victims": plan.measures["victims"] if plan.outcome == "preempt" else None,
                "bound": plan.bounds["victims"],
                "proven": plan.proof == "optimal",
                "ms": ms,
            }
        )
    return found
