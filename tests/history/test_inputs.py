"""Histories as they really arrive: out of order, in parts, cut, damaged or with holes."""

import copy
import gzip
import json
from datetime import timedelta

import pytest
import yaml

from reprieve import InputError
from reprieve.auditing import audit
from reprieve.reading import limits
from tests import builders as b
from tests.kueue.auditing.histories import SMALL, audit_event, codes, crowded, labels, manager, save
from tests.shared import shared

EXCESS = [("reproduced", "excess")]


@pytest.fixture
def history():
    return crowded().preempt("team/new", *SMALL).wait(1).release(*SMALL).admit("team/new")


@pytest.fixture
def of_files(tmp_path):
    return lambda *files: audit(*files, save(tmp_path / "config.json", [b.configuration(), manager()]))


@pytest.fixture
def of_events(tmp_path, of_files):
    return lambda events: of_files(save(tmp_path / "audit.log", events))


def test_the_order_is_that_of_versions_not_of_lines(history, of_events):
    events, start = history.audit_events(), history.starting
    shuffled = events[:start] + events[start:][::-1]
    [decision] = of_events(shuffled + events[start:]).decisions
    assert (decision.victims, decision.verdict) == (SMALL, "excess")


@pytest.mark.parametrize(
    "change",
    [
        {"responseStatus": {"code": 409}},
        {"requestURI": "/apis?dryRun=All"},
        {"requestObject": {"dryRun": ["All"]}},
        {"stage": "RequestReceived"},
        {"verb": "get"},
        {"objectRef": {"apiGroup": "example.com", "resource": "workloads"}},
    ],
)
def test_a_request_that_stored_nothing_is_dropped(of_events, change):
    history = crowded().delete("team/big").wait(60).preempt("team/new", *SMALL)
    events = history.audit_events()
    events[history.starting] |= change
    assert labels(of_events(events)) == EXCESS


@pytest.mark.parametrize(("finalizers", "replay"), [(["in-use"], "reproduced"), ([], "unexplained")])
def test_an_object_goes_with_its_last_finalizer(of_events, finalizers, replay):
    history = crowded()
    history.workload("team/big")["metadata"] |= {"deletionTimestamp": b.ago(0), "finalizers": finalizers}
    history.mark("team/big").wait(60).preempt("team/new", *SMALL)
    assert of_events(history.audit_events()).decisions[0].replay == replay


def test_a_late_copy_does_not_bring_a_deleted_workload_back(of_events):
    history = crowded(b.running("team/gone", 2, priority=900)).delete("team/gone")
    history.wait(200).mark("team/new").wait(100).mark("team/new").wait(100).preempt(
        "team/new", *SMALL, lacking=4
    )
    events = history.audit_events()
    copied = next(each for each in events if each["objectRef"]["name"] == "gone")
    events.insert(history.starting + 3, copied | {"stageTimestamp": b.ago(-5)})
    assert labels(of_events(events)) == EXCESS


def test_rotated_parts_in_any_order_and_as_a_folder(history, tmp_path, of_events, of_files):
    events, folder = history.audit_events(), tmp_path / "logs"
    folder.mkdir()
    newest, middle = save(folder / "audit.log", events[11:]), save(folder / "audit.log.1", events[5:11])
    oldest = folder / "audit-2026-01-01T11-55-00.000.log.gz"
    oldest.write_bytes(gzip.compress(save(tmp_path / "plain", events[:5]).read_bytes()))
    assert of_files(newest, oldest, middle) == of_files(folder) == of_events(events)


@pytest.mark.parametrize("form", ["log", "watch"])
@pytest.mark.parametrize("style", ["crlf", "bom", "indented", "yaml", "array", "blank-lines"])
def test_other_spellings_give_the_same_report(history, tmp_path, form, style):
    files = history.files(tmp_path, form)
    clean = audit(*files)
    for path in files:
        text = path.read_text()
        records = [json.loads(line) for line in text.splitlines()]
        spellings = {
            "crlf": text.replace("\n", "\r\n"),
            "bom": f"\ufeff{text}",
            "indented": "\n".join(json.dumps(each, indent=4) for each in records),
            "yaml": yaml.safe_dump_all(records),
            "array": json.dumps(records),
            "blank-lines": text.replace("\n", "\n\n"),
        }
        path.write_bytes(spellings[style].encode())
    assert audit(*files) == clean


def test_a_log_and_watches_of_the_same_time_count_once(history, tmp_path):
    assert labels(audit(*history.files(tmp_path, "watch"), *history.files(tmp_path, "log"))) == EXCESS


@pytest.mark.parametrize("form", ["log", "watch"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_end_is_named_and_the_rest_is_used(history, tmp_path, form, pack):
    files = history.files(tmp_path, form)
    path = next(each for each in files if each.name in ("audit.log", "watch-Workload.json"))
    path.write_bytes(pack(path.read_bytes())[:-20])
    report = audit(*files)
    assert (labels(report), codes(report.warnings)) == (EXCESS, ["cut-file"])
    assert path.name in report.warnings[0].message


@pytest.mark.parametrize(("lacking", "verdict"), [(None, "uncertain"), (4, "excess")])
def test_after_damage_only_kueues_figures_uphold_a_verdict(tmp_path, lacking, verdict):
    history = crowded().mark("team/big").wait(60).preempt("team/new", *SMALL, lacking=lacking)
    log, config = history.files(tmp_path)
    lines = log.read_text().splitlines()
    lines[history.starting] = lines[history.starting][:90]
    log.write_text("\n".join(lines))
    report = audit(log, config)
    assert labels(report) == [("reproduced", verdict)]
    assert f"line {history.starting + 1}: this record is damaged" in report.warnings[0].message


def test_a_workload_from_nowhere_shows_that_earlier_states_were_wrong(of_events):
    history = crowded(b.running("team/unseen", 1)).preempt("team/new", *SMALL).wait(600).finish("team/unseen")
    events = [
        each
        for each in history.audit_events()
        if (each["verb"], each["objectRef"]["name"]) != ("create", "unseen")
    ]
    report = of_events(events)
    assert (labels(report), codes(report.warnings)) == ([("reproduced", "uncertain")], ["gap"])


def test_a_missing_part_is_suspected_from_the_silence(tmp_path, of_files):
    history = crowded().mark("team/big").wait(86400).preempt("team/new", *SMALL)
    events, cut = history.audit_events(), history.starting + 1
    report = of_files(save(tmp_path / "1.log", events[:cut]), save(tmp_path / "3.log", events[cut:]))
    assert labels(report) == [("reproduced", "uncertain")]
    assert "rotated part missing" in report.warnings[0].message


@pytest.mark.parametrize("marked", [True, False])
def test_a_new_list_mends_a_broken_watch(tmp_path, marked):
    history = crowded(b.running("team/gone", 2, priority=900)).mark("team/big", ("PodsReady", True, "Up", ""))
    before = len(history.writes)
    history.wait(50).delete("team/gone").mark("team/big", ("PodsReady", False, "Down", ""))
    listed = [
        {"type": "ADDED", "object": copy.deepcopy(each)}
        for (kind, name), each in sorted(history.objects.items())
        if kind == "Workload" and name != "team/gone"
    ]
    after = len(history.writes)
    history.wait(50).mark("team/big", ("PodsReady", True, "Up", "")).wait(50).preempt("team/new", *SMALL)
    files, events = history.files(tmp_path, "watch"), history.watch_events()
    error = [{"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old"}}]
    early = [each for each in events[:before] if each["object"]["kind"] == "Workload"]
    save(tmp_path / "watch-Workload.json", [*early, *(error if marked else []), *listed, *events[after:]])
    report = audit(*files)
    assert (labels(report), codes(report.warnings)) == (EXCESS, ["gap"])


def test_a_log_without_bodies_is_named(history, of_events):
    events = history.audit_events()
    for each in events[-2:]:
        del each["responseObject"]
    assert codes(of_events(events).warnings) == ["no-response-bodies"]
    with pytest.raises(InputError, match="level: RequestResponse"):
        of_events([each | {"responseObject": None} for each in events])


def test_a_lone_dump_lists_what_it_can_and_judges_nothing(history, tmp_path, of_files):
    report = of_files(save(tmp_path / "dump.json", history.objects.values()))
    assert [(each.preemptor, each.victims) for each in report.decisions] == [("team/new", SMALL)]
    assert (labels(report), codes(report.warnings)) == ([("unexplained", "uncertain")], ["lone-dump"])


def test_a_decision_with_no_state_is_not_exported(history, tmp_path):
    report = audit(save(tmp_path / "dump.json", history.objects.values()), export=tmp_path / "out")
    assert ("not-exported" in codes(report.warnings), list((tmp_path / "out").iterdir())) == (True, [])


def test_watches_without_a_dump_say_what_is_missing(history, tmp_path):
    report = audit(*history.files(tmp_path, "watch")[1:])
    assert labels(report) == [("unexplained", "uncertain")]
    assert "no ResourceFlavor" in report.warnings[0].message


def test_a_missing_configuration_is_named(history, tmp_path):
    assert codes(audit(history.files(tmp_path)[0]).warnings) == ["default-configuration", "assumed-release"]


def test_a_watch_without_event_types_is_refused(history, tmp_path, of_files):
    with pytest.raises(InputError, match="--output-watch-events"):
        of_files(save(tmp_path / "watch.json", [each["object"] for each in history.watch_events()]))


@pytest.mark.parametrize(
    ("section", "field", "words"),
    [
        ("spec", "priority", r"line 4: Workload team/small-0: spec\.priority"),
        ("metadata", "resourceVersion", "no number"),
    ],
)
def test_a_bad_object_is_refused_by_line_and_field(history, of_events, section, field, words):
    events = history.audit_events()
    events[3]["responseObject"][section][field] = "high"
    with pytest.raises(InputError, match=words):
        of_events(events)


def test_an_endless_line_is_refused(history, of_events, monkeypatch):
    monkeypatch.setattr(limits, "OBJECT_BYTES", 5000)
    with pytest.raises(InputError, match="larger than the limit"):
        of_events([*history.audit_events(), {"padding": "x" * 6000}])


def test_nothing_to_read(tmp_path, of_files):
    with pytest.raises(InputError, match="No such file"):
        of_files(tmp_path / "absent.log")
    with pytest.raises(InputError, match="found no Kueue objects"):
        of_files(save(tmp_path / "empty.log", []))


@pytest.mark.parametrize("kind", ["ResourceFlavor", "ClusterQueue", "Workload"])
@pytest.mark.parametrize("seconds", [-90, -1, 30, 150, 86400])
def test_a_resync_of_an_object_older_than_the_log_changes_nothing(tmp_path, of_files, kind, seconds):
    """A write that changes nothing is logged with the object's old version, however late it comes."""
    history = crowded().mark("team/new", ("QuotaReserved", False, "Pending", ""))
    history.wait(300).preempt("team/new", *SMALL)
    older = [manifest for _, _, manifest in history.writes[: history.starting]]
    dump, events = save(tmp_path / "start.json", older), history.audit_events()[history.starting :]
    same = next(each for each in older if each["kind"] == kind)
    resync = audit_event("patch", b.NOW + timedelta(seconds=seconds), same)
    plain = of_files(dump, save(tmp_path / "audit.log", events))
    report = of_files(dump, save(tmp_path / "audit.log", [*events, resync]))
    assert (labels(report), report.warnings) == (EXCESS, [])
    assert report == plain


def test_the_operators_late_resync_leaves_the_decisions_as_they_were(history, of_events):
    resync = json.loads(shared("cases/operator/late-noop-patch.jsonl").read_text())
    events = history.audit_events()
    assert of_events([*events, resync]).totals == of_events(events).totals
