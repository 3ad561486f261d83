"""Logs as the clouds export them, and events that were cut."""

import copy
import gzip
import json

import pytest

from reprieve import InputError
from reprieve.auditing import audit
from reprieve.auditing.scheduler import Selection
from reprieve.history.merging import steps_of
from reprieve.history.sources import open_sources
from reprieve.kueue.auditing.rebuild import Rebuilder
from tests import builders as b
from tests.history.clouds import EXPORTS, evictions, exported, log_entry, log_event, truncated
from tests.kueue.auditing.histories import SMALL, codes, crowded, labels, manager, save
from tests.shared import shared

EXCESS = [("reproduced", "excess")]


@pytest.fixture
def of_text(tmp_path):
    def audited(*texts, encoding="utf-8"):
        files = [tmp_path / f"part-{index}.json" for index in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_bytes(text.encode(encoding))
        return audit(*files, save(tmp_path / "config.json", [b.configuration(), manager()]))

    return audited


def lines(events):
    return "".join(json.dumps(each) + "\n" for each in events)


@pytest.fixture
def events():
    """Where the deletion falls decides whether the decision reproduces."""
    history = crowded(b.running("team/gone", 2, priority=900)).wait(100).delete("team/gone").wait(100)
    history.preempt("team/new", *SMALL).delete("team/big").wait(1).release(*SMALL).admit("team/new")
    return [each | {"auditID": str(index)} for index, each in enumerate(history.audit_events())]


@pytest.mark.parametrize("export", ["plain", *EXPORTS])
def test_each_export_gives_the_same_report_in_either_order_and_in_overlapping_files(events, of_text, export):
    write, clean = EXPORTS.get(export, lines), of_text(lines(events))
    assert (labels(clean), clean.warnings) == (EXCESS, [])
    assert of_text(write(events)) == of_text(write(events[::-1])) == clean
    assert of_text(write(events[8:][::-1]), write(events[:13])) == clean


@pytest.mark.parametrize(("export", "cloud"), [("gke-sink", "GKE"), ("eks-cli", "EKS"), ("aks-az", "AKS")])
def test_a_policy_without_bodies_points_to_record(events, of_text, export, cloud):
    pod = crowded(b.manifest("Pod", "any", namespace="system", api="v1")).audit_events()[-2]
    bare = [{name: each for name, each in event.items() if name != "responseObject"} for event in events]
    with pytest.raises(InputError, match=f"{cloud} sets its own audit policy.*`reprieve record`"):
        of_text(EXPORTS[export]([pod, *bare]))


def test_other_logs_in_an_export_are_passed_over(events, of_text):
    other = {"logStreamName": "authenticator-0", "timestamp": 0, "message": 'time="12:00" level=info'}
    assert of_text(json.dumps({"events": [other, *map(log_event, events)]})) == of_text(lines(events))


def test_an_export_to_s3_is_read_as_its_folder(events, tmp_path):
    (tmp_path / "task/stream").mkdir(parents=True)
    (tmp_path / "task/stream/000000.gz").write_bytes(gzip.compress(EXPORTS["eks-s3"](events).encode()))
    assert labels(audit(tmp_path)) == EXCESS


def test_two_clusters_in_one_export_are_refused(events, of_text):
    with pytest.raises(InputError, match="mixes the clusters lab/gpus and lab/other"):
        of_text(lines([*map(log_entry, events), log_entry(events[0], "other")]))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
@pytest.mark.parametrize("export", ["plain", "gke-gcloud"])
def test_a_log_that_powershell_saved(events, of_text, encoding, export):
    text = EXPORTS.get(export, lines)(events).replace("\n", "\r\n")
    assert of_text(text, encoding=encoding) == of_text(lines(events))


def test_utf_16_without_its_mark_is_read(events, of_text):
    assert of_text(lines(events), encoding="utf-16-le") == of_text(lines(events))


def twice():
    """Two like decisions. Between them `big` is written again."""
    history = crowded().mark("team/big", ("PodsReady", True, "Up", ""))
    lost = len(history.writes) - 1
    history.wait(100).preempt("team/new", *SMALL).release(*SMALL).wait(100)
    for name in SMALL:
        history.admit(name)
    history.mark("team/big", ("PodsReady", False, "Down", "")).wait(100).preempt("team/new", *SMALL)
    return history.audit_events(), lost


def cut_message(events, lost):
    records = list(map(log_event, events))
    records[lost]["message"] = records[lost]["message"][:-200] + "[Truncated...]"
    return json.dumps({"events": records})


def cut_line(write, keep):
    def cut(events, lost):
        text = write(events).splitlines()
        return "\n".join([*text[:lost], text[lost][:keep], *text[lost + 1 :]])

    return cut


def without_bodies(export):
    write = EXPORTS.get(export, lines)
    return lambda events, lost: write([*events[:lost], truncated(events[lost]), *events[lost + 1 :]][::-1])


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        *((without_bodies(export), "truncated-event") for export in ("plain", "gke-gcloud", "aks-table")),
        (cut_message, "truncated-event"),
        (cut_line(EXPORTS["eks-s3"], -200), "truncated-event"),
        (cut_line(lines, -200), "damaged-record"),
        (cut_line(EXPORTS["gke-sink"], -400), "damaged-record"),
        (cut_line(EXPORTS["aks-storage"], -300), "damaged-record"),
        (cut_line(lines, 10), "damaged-record"),
    ],
)
def test_a_cut_event_casts_doubt_only_until_its_object_is_seen_whole(of_text, damage, code):
    report = of_text(damage(*twice()))
    assert [each.verdict for each in report.decisions] == ["uncertain", "excess"]
    assert (codes(report.warnings), report.decisions[0].notes[0].code) == ([code], "gap")


def test_so_does_a_cut_line_of_a_watch(tmp_path):
    history = crowded().mark("team/big", ("PodsReady", True, "Up", ""))
    history.wait(50).mark("team/big", ("PodsReady", False, "Down", "")).wait(50).preempt("team/new", *SMALL)
    files, watch = history.files(tmp_path, "watch"), tmp_path / "watch-Workload.json"
    watch.write_text(watch.read_text().replace('"Up", "message"', "\n#", 1))
    report = audit(*files)
    assert (labels(report), codes(report.warnings)) == (EXCESS, ["damaged-record"])


def test_whichever_event_is_cut_the_decisions_keep_their_parties(of_text):
    events, _ = twice()
    for lost in range(3, evictions(events)[3] + 3):
        report = of_text(without_bodies("plain")(events, lost))
        assert [(each.preemptor, sorted(each.victims)) for each in report.decisions] == [
            ("team/new", SMALL)
        ] * 2


def test_a_cut_deletion_removes_what_is_never_seen_again(events, of_text):
    lost = next(index for index, each in enumerate(events) if each["verb"] == "delete")
    assert labels(of_text(without_bodies("plain")(events, lost))) == EXCESS


def test_a_line_that_another_file_has_whole_is_no_gap(events, of_text):
    ordered = [{"auditID": each["auditID"], **each} for each in events]
    assert of_text(lines(ordered[:9])[:-300], lines(ordered[5:])) == of_text(lines(events))


def test_an_indented_export_that_stops_midway_is_used_up_to_there(events, of_text):
    report = of_text(EXPORTS["gke-gcloud"](events)[:-500])
    assert (labels(report), codes(report.warnings)) == (EXCESS, ["cut-file"])


def decisions_in(files):
    with open_sources(files) as sources:
        cases = list(Rebuilder(Selection(), has_streams=True).cases(steps_of(sources)))
    return sorted((each.newcomer.name, sorted(each.victims)) for each in cases)


@pytest.mark.parametrize("export", ["gke-sink", "eks-cli", "aks-storage"])
def test_a_recording_wrapped_reversed_and_cut_gives_its_true_decisions(tmp_path, export):
    run = shared("recordings/classical")
    truth = json.loads((run / "truth.json").read_text())
    assert decisions_in(exported(run, export, tmp_path)) == sorted(
        (each["preemptor"], sorted(each["victims"])) for each in truth
    )


@pytest.mark.parametrize("has_body", [True, False])
def test_a_dry_run_on_gke_is_no_eviction(of_text, has_body):
    """The answer to a dry run shows the change, under the version that is still stored."""
    history = crowded()
    dump = lines(history.objects.values())
    history.mark("team/new", ("QuotaReserved", False, "Pending", "")).wait(100)
    stored = history.workload("team/big")["metadata"]["resourceVersion"]
    trial = copy.deepcopy(history).evict("team/big", "team/new", ours=True).audit_events()[-1]
    trial["responseObject"]["metadata"]["resourceVersion"] = stored
    entry = log_entry(trial if has_body else trial | {"responseObject": None})
    entry["labels"] = {"command.gke.io/dryRun": "All"}
    events = history.wait(1).preempt("team/new", *SMALL).audit_events()[history.starting :]
    real = list(map(log_entry, events))
    assert of_text(dump, lines([entry, *real])) == of_text(dump, lines(real))
    assert labels(of_text(dump, lines([entry, *real]))) == EXCESS
