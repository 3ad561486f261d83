"""The search for an ask's fixes: single patches, then combinations, each minimised and then tried out."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from reprieve.api import solve
from reprieve.cluster import Cluster, state_of
from reprieve.diagnosis.editing import (
    SMALLEST_POD,
    Patch,
    PatchSet,
    Remedy,
    WorkingCopy,
    diff_between,
    fix_of,
    ranked,
)
from reprieve.diagnosis.shrinking import smallest
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.problem import Cutoff
from reprieve.store import Store
from reprieve.yunikorn import checker
from reprieve.yunikorn.ask_decision import AskDecision
from reprieve.yunikorn.diagnosis.patches import AskPatches
from reprieve.yunikorn.diagnosis.settings import Sheets, changed_documents, changed_request, sheet_of
from reprieve.yunikorn.greedy import Ties, nominate
from reprieve.yunikorn.preemptor import Preemptor
from reprieve.yunikorn.table import Table
from reprieve_models.explanations import Fix

_RAISED_TOO = "The diff also raises the other limits without which YuniKorn would reject queues.yaml."


def find_fixes(cluster: Cluster, decision: AskDecision, cutoff: Cutoff) -> tuple[list[Fix], bool]:
    """Return the fixes, and whether the search ended in time. The ask's delay is taken to be over."""
    found: dict[object, Remedy | None] = {}
    finished = False
    with suppress(OutOfTimeError):
        for patch_set in _proposals(decision, cutoff):
            if (key := frozenset(patch_set.items())) not in found:
                found[key] = _verified(cluster, decision, patch_set)
        finished = True
    return [_fix(cluster, decision, each) for each in ranked([*filter(None, found.values())])], finished


def _proposals(decision: AskDecision, cutoff: Cutoff) -> Iterator[PatchSet]:
    changes, answers = AskPatches(Preemptor(decision.request, decision.table)), dict[object, bool]()

    def works(patch_set: PatchSet) -> bool:
        if (key := frozenset(patch_set.items())) not in answers:
            cutoff.check_time()
            answers[key] = _starts(decision, _sheets(patch_set))
        return answers[key]

    def shrunk(moves: Sequence[Sequence[Patch]]) -> Iterator[PatchSet]:
        return filter(None, (smallest([*needed, *move], works) for move in moves))

    needed = [*changes.applications(), *changes.permissions()]
    rank, size = list(changes.priority()), list(changes.sizes(SMALLEST_POD))
    guarantee, maxima = list(changes.guarantees()), list(changes.maxima())
    policy, theirs = list(changes.policies()), list(changes.their_guarantees())
    nodes = list(changes.uncordons())
    singles = [rank, size, maxima, guarantee, policy, nodes, theirs]
    mild = [*rank, *maxima, *guarantee, *policy]
    solved = False
    for patch_set in shrunk([*singles, [*rank, *size], [*rank, *guarantee], mild]):
        solved = True
        yield patch_set
    if not solved:
        every = [*mild, *nodes, *theirs]
        yield from shrunk([every, [*every, *size], [*every, *changes.sizes(0)]])


def _sheets(patch_set: PatchSet) -> Sheets:
    draft = WorkingCopy(Store({}))
    for patch, value in patch_set.items():
        patch.write(draft, value)
    return draft.objects


def _starts(decision: AskDecision, sheets: Sheets) -> bool:
    request = changed_request(decision.request, sheets)
    table = Table(request.partition) if any(kind == "Node" for kind, _ in sheets) else decision.table
    choice = nominate(Preemptor(request, table), Ties())
    return choice.admits and not checker.room_violations(checker.Case(request, choice.victims, choice.node))


def _verified(cluster: Cluster, decision: AskDecision, patch_set: PatchSet) -> Remedy | None:
    """Put the documents in place, as a user would, and ask the greedy."""
    request = decision.request
    objects = list(changed_documents(state_of(cluster).store, request, _sheets(patch_set)))
    plan = solve(cluster.update(objects), request.ask.key, policy="greedy")
    delayed = "It starts once its preemption delay is over." if plan.after_delay else None
    plan = plan.after_delay or plan
    if plan.outcome == "blocked" or not plan.scheduler_would_admit:
        return None
    return Remedy(patch_set, plan, [delayed])


def _fix(cluster: Cluster, decision: AskDecision, remedy: Remedy) -> Fix:
    request, sheets = decision.request, _sheets(remedy.patch_set)
    objects = list(changed_documents(state_of(cluster).store, request, sheets))
    diff = "".join(diff_between(sheet_of(request, *key), new, " ".join(key)) for key, new in sheets.items())
    raised = sum(line.startswith("+") and not line.endswith(":") for line in diff.splitlines()) - len(sheets)
    notes = [*remedy.notes, _RAISED_TOO if raised > len(remedy.patch_set) else None]
    return fix_of(remedy._replace(notes=notes), objects, diff)
