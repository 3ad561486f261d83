"""Shortages that are worked out without building a state are those of that state."""

from reprieve.auditing import audit
from reprieve.kueue.auditing import verdicts
from reprieve.kueue.auditing.shortages import Shortages
from reprieve.kueue.auditing.states import CandidateState, StateSearch, request_in, with_versions
from tests.kueue.auditing.recordings import inputs
from tests.shared import shared


def test_they_agree_for_every_write_near_a_recorded_decision(monkeypatch):
    searches = []
    monkeypatch.setattr(
        verdicts, "StateSearch", lambda *given: searches.append(StateSearch(*given)) or searches[-1]
    )
    audit(*inputs(shared("recordings/classical"), "log"), decisions=range(40, 50))
    moved = 0
    for search in searches:
        plain, case = search.plain, search.case
        quick = Shortages(plain, plain.full_counts)
        others = [each for each in case.earlier if each.kind == "Workload" and each.key != plain.workload.key]
        for writes in zip(others[-12::2], others[-11::2], strict=False):
            versions = {(each.kind, each.key): each.before for each in writes}
            request = request_in(with_versions(plain.snapshot, versions), plain.workload.key)
            assert quick.found({}, versions) == CandidateState(request, case.time).shortages(
                plain.full_counts
            )
            moved += quick.found({}, versions) != quick.found({}, {})
    assert moved > 10
