"""The audit's short cuts change no verdict, plan or saving."""

import pytest

from reprieve.auditing import audit
from reprieve.contract.reporting import choice_of
from reprieve.kueue.auditing import verdicts
from reprieve.kueue.auditing.settled import SettledStates
from tests.kueue.auditing.recordings import inputs
from tests.shared import shared


def outcomes(run, objective):
    report = audit(*inputs(shared(f"recordings/{run}"), "log"), objective=objective)
    said = [
        each.model_dump(exclude={"states": True, "notes": {"__all__": {"message"}}})
        for each in report.decisions
    ]
    return said, sum(each.states for each in report.decisions)


@pytest.mark.parametrize(
    ("run", "objective"), [("classical", "fewest"), ("classical", "careful"), ("fair-sharing", "fewest")]
)
def test_the_report_is_that_of_a_search_in_every_state(run, objective, monkeypatch):
    quick, weighed = outcomes(run, objective)
    monkeypatch.setattr(verdicts, "SettledStates", lambda *given: None)
    monkeypatch.setattr(verdicts, "needs_an_eviction", lambda request: False)
    slow, all_weighed = outcomes(run, objective)
    assert quick == slow
    assert weighed < all_weighed


def test_the_plans_are_carried_to_every_settled_state_that_reproduces(monkeypatch):
    searches, optima, search_of = [], {}, verdicts.StateSearch

    def settled_by(optimum, recorded):
        optima[searches[-1]] = optimum
        return SettledStates(optimum, recorded)

    monkeypatch.setattr(
        verdicts, "StateSearch", lambda *given: searches.append(search_of(*given)) or searches[-1]
    )
    monkeypatch.setattr(verdicts, "SettledStates", settled_by)
    audit(*inputs(shared("recordings/classical"), "log"))
    settled = [(search, state) for search in optima for state in search.nearby() if state in search.settled]
    reproducing = [(search, state) for search, state in settled if search.reproduces(state)]
    assert len(reproducing) > 100
    for search, state in settled:
        assert not state.decision.violations(choice_of(optima[search].same))
    for search, state in reproducing:
        assert optima[search].carried_to(state)
