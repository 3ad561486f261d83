"""What is worked out without building a state is true of that state."""

import pytest

from reprieve.auditing import audit
from reprieve.kueue.auditing import verdicts
from reprieve.kueue.auditing.shortages import Shortages
from reprieve.kueue.auditing.states import CandidateState, StateSearch, request_in, with_versions
from tests.kueue.auditing.recordings import inputs
from tests.shared import shared


def searches_in(run, monkeypatch, decisions):
    searches = []
    monkeypatch.setattr(
        verdicts, "StateSearch", lambda *given: searches.append(StateSearch(*given)) or searches[-1]
    )
    audit(*inputs(shared(f"recordings/{run}"), "log"), decisions=decisions)
    return searches


@pytest.mark.parametrize("run", ["classical", "fair-sharing"])
def test_the_sieve_stops_only_states_in_which_kueue_chooses_otherwise(run, monkeypatch):
    stopped = 0
    for search in searches_in(run, monkeypatch, range(20, 70)):
        for state in search.nearby():
            if not search.sieve.passes(state.deviations):
                stopped += 1
                assert not search.reproduces(state)
    assert stopped > 100


def test_shortages_agree_for_every_write_near_a_recorded_decision(monkeypatch):
    moved = 0
    for search in searches_in("classical", monkeypatch, range(40, 50)):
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
