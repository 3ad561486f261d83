"""Puts into words what is proven about a plan, and by which means."""

from collections.abc import Sequence

from reprieve.common.wording import count, figure
from reprieve_models import Plan

_LEAST = {
    "victims": "evicts fewer",
    "priority": "stays at a lower priority",
    "own-queue": "takes fewer from the own queue",
    "opted-out": "takes fewer opted-out pods",
    "originators": "takes fewer originators",
    "excess": "leaves less above the max",
    "size": "evicts less",
    "lost-work": "loses less work",
    "setback": "sets its victims back less",
}
_MEANS = {"bounds": "by bounds", "branching": "by branching", "cp-sat": "by CP-SAT", None: "not proven"}


def proof_in_words(plan: Plan) -> str:
    settled: list[str] = []
    for measure in plan.objective:
        if plan.bounds.get(measure) != plan.measures[measure]:
            gap = f"the lower bound for {measure} is {figure(plan.bounds.get(measure))}"
            return f"{_claim(settled)} Not proven further: {gap}." if settled else f"Not proven best: {gap}."
        settled.append(measure)
    return _claim(settled)


def search_in_words(plan: Plan) -> str:
    search = plan.search
    if search is None:
        return f"Search: none. The plan is that of the policy {plan.produced_by}, and has no proof."
    if plan.outcome == "blocked" and search.proven_by:
        means = f"every plan ruled out {_MEANS[next(iter(search.proven_by.values()))]}"
    else:
        means = ", ".join(f"{name} {_MEANS[search.proven_by.get(name)]}" for name in plan.objective)
    work = (
        count(search.candidates, "candidate"),
        f"{count(search.nodes, 'node')} searched",
        count(search.solver_calls, "solver call"),
    )
    return f"Search (method {search.method}): {means}. {', '.join(work)}."


def _claim(settled: Sequence[str]) -> str:
    first, *later = settled
    ties = f" Ties are broken by {', then '.join(later)}." if later else ""
    return f"Proven: no allowed plan {_LEAST.get(first, f'has less {first}')}.{ties}"
