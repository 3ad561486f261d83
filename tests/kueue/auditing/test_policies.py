"""PreemptionPolicies count as they stood at each decision."""

import json
from datetime import UTC, datetime

import pytest

from reprieve.auditing import audit
from reprieve.client.slimming import slim
from reprieve.kueue.live.retention import forget_before
from tests import builders as b
from tests.history.test_recordings import mark
from tests.kueue.auditing.histories import SMALL, History, codes, crowded, labels, save

OPTIMAL, EXCESS = ("reproduced", "optimal"), ("reproduced", "excess")


@pytest.fixture(params=["log", "watch"])
def audited(request, tmp_path):
    return lambda history: history.audited(tmp_path, request.param)


def serving(**more):
    return b.policy("rules", {"doNotEvict": {"matchLabels": {"tier": "serving"}}, **more})


def with_big_serving(*more):
    history = crowded(*more)
    for manifest in [history.workload("team/big"), *(each for *_, each in history.writes)]:
        if manifest["metadata"]["name"] == "big":
            manifest["metadata"]["labels"] = {"tier": "serving"}
    return history


def one_round(history):
    history.wait(2).preempt("team/new", *SMALL).release(*SMALL).wait(60)
    for name in SMALL:
        history.admit(name)
    return history.wait(60)


@pytest.mark.parametrize("more", [{}, {"soft": True}])
def test_a_smaller_plan_that_breaks_a_protection_is_no_saving(audited, more):
    report = audited(with_big_serving(serving(**more)).preempt("team/new", *SMALL))
    assert (labels(report), report.decisions[0].savings) == ([OPTIMAL], [])
    assert "protected-victim" not in codes(report.findings)


def test_a_policy_counts_from_its_creation_to_its_edit_or_deletion(audited):
    history = one_round(with_big_serving(b.policy("other", objective="careful")))
    history = one_round(history.create(serving()))
    stored = history.objects["PreemptionPolicy", "rules"]
    history = one_round(history.write("patch", stored | {"spec": {}}))
    history = one_round(history.write("patch", stored))
    history = one_round(history.write("delete", stored))
    assert [each.verdict for each in audited(history).decisions] == [
        "excess",
        "optimal",
        "excess",
        "optimal",
        "excess",
    ]


@pytest.mark.parametrize(("least", "label"), [("30m", EXCESS), ("2h", OPTIMAL)])
def test_kueues_eviction_of_a_protected_job_is_noted_and_not_illegal(audited, least, label):
    report = audited(crowded(b.policy("rules", {"minRuntime": least})).preempt("team/new", *SMALL))
    note = report.decisions[0].notes[-1]
    assert (labels(report), note.code) == ([label], "protected-victim")
    assert "PreemptionPolicy rules" in note.message and report.findings[0].code == "protected-victim"


def test_a_broken_protection_does_not_lift_the_guard(audited):
    small = [b.running(name, 1, minutes=10) for name in SMALL]
    young, senior = b.running("team/young", 4, minutes=20), b.running("team/senior", 4, 50)
    rules = b.policy("rules", {"minRuntime": "30m"})
    history = History(b.flavor(), b.queue("team", 12), small, young, senior, rules, b.pending("team/new", 4))
    assert labels(audited(history.preempt("team/new", *SMALL))) == [OPTIMAL]


def test_the_controllers_larger_plan_is_the_best_under_its_policy(audited):
    small = [b.running(name, 1, 5) for name in SMALL]
    rules, young = b.policy("rules", {"minRuntime": "30m"}), b.running("team/young", 4, minutes=1)
    history = History(b.flavor(), b.queue("team", 8), small, young, rules, b.pending("team/new", 4))
    for name in SMALL:
        history.evict(name, "team/new", ours=True)
    [decision] = audited(history).decisions
    assert (decision.verdict, decision.instead_of) == ("optimal", ["team/young"])


def test_checkpoint_defaults_price_the_lost_work(audited):
    rules = b.policy("rules", checkpoints={"interval": "4m", "restartCost": "1m"})
    [decision] = audited(crowded(rules, asks=1).preempt("team/new", SMALL[0])).decisions
    assert decision.evictions[0].lost_device_hours == pytest.approx(3 / 60)


def test_a_policy_that_was_logged_without_its_body_casts_doubt(tmp_path):
    history = with_big_serving().create(serving()).wait(60).preempt("team/new", *SMALL)
    files, events = history.files(tmp_path), history.audit_events()
    del events[history.starting]["responseObject"]
    save(files[0], events)
    report = audit(*files)
    assert report.decisions[0].verdict == "uncertain" and "reprieve.dev" in report.warnings[0].message


def test_a_recorded_policy_outlasts_slimming_and_retention(tmp_path):
    rules, kind, at = serving(), "PreemptionPolicy", "2020-01-01T00:00:00Z"
    rules["metadata"]["resourceVersion"] = "1"
    lines = [mark(kind, "list", "", at=at), mark(kind, "listed", "", at=at)]
    lines += [{"type": "ADDED", "object": slim(rules)}, mark(kind, "alive", 1, at=at)]
    recorded = save(tmp_path / "preemptionpolicies.jsonl", lines)
    forget_before(recorded, datetime(2021, 1, 1, tzinfo=UTC))
    assert json.loads(recorded.read_text().splitlines()[1])["reprieve"] == "item"
    files = with_big_serving().preempt("team/new", *SMALL).files(tmp_path, "watch")
    assert labels(audit(*files, recorded)) == [OPTIMAL]
