"""The short ways of reading an audit log give what the long way does."""

import gzip
import json

import pytest

from reprieve import InputError
from reprieve.history.changes import Revision, change_of
from reprieve.history.merging import steps_of
from reprieve.history.sources import open_sources
from tests import builders as b
from tests.shared import shared

TARGET = {"apiGroup": "kueue.x-k8s.io", "resource": "workloads"}


def event(manifest, version, **more):
    manifest = manifest | {"metadata": manifest["metadata"] | {"resourceVersion": str(version)}}
    fields = {"auditID": str(version), "verb": "update", "objectRef": TARGET, "responseObject": manifest}
    return json.dumps(fields | more, ensure_ascii=False)


def steps(path):
    with open_sources([path]) as sources:
        return list(steps_of(sources))


def logged(tmp_path, *lines):
    (path := tmp_path / "audit.log").write_bytes(b"\n".join(lines))
    return steps(path)


@pytest.mark.parametrize("run", ["classical", "fair-sharing"])
def test_a_revised_object_is_what_a_full_reading_gives(tmp_path, run):
    with gzip.open(shared(f"recordings/{run}/apiserver-audit.jsonl.gz")) as lines:
        found = logged(tmp_path, *(next(lines).strip() for _ in range(1500)))
    stored = [each for each in found if isinstance(each, Revision) and each.entry]
    assert len(stored) > 500
    for each in stored:
        whole = change_of(each.entry.manifest(), each.entry.origin, (0, 0), each.how, each.time, each.agent)
        assert (each.entry.model, each.position, each.stamp) == (
            whole.entry.model,
            whole.position,
            whole.stamp,
        )
        assert (each.uid, each.owner, each.times_evicted) == (whole.uid, whole.owner, whole.times_evicted)


def test_a_bad_condition_in_a_later_version_is_named(tmp_path):
    good, bad = b.running("team/job", 1), b.running("team/job", 1)
    bad["status"]["conditions"][0]["lastTransitionTime"] = "soon"
    with pytest.raises(InputError, match=r"line 2.*status\.conditions\[0\]\.lastTransitionTime"):
        logged(tmp_path, event(good, 1).encode(), event(bad, 2).encode())


def with_status(**fields):
    job = b.running("team/job", 1)
    return job | {
        "status": {key: value for key, value in (job["status"] | fields).items() if value != "gone"}
    }


@pytest.mark.parametrize(
    "fields",
    [
        {"admission": "gone"},
        {"admission": None},
        {"conditions": "gone"},
        {"conditions": None},
        {"reclaimablePods": [{"name": "main", "count": "1"}], "admission": "gone"},
        {"schedulingStats": {"evictions": [{"reason": "Preempted", "count": 3}]}},
        {"unhealthyNodes": [{"name": f"node-{n}"} for n in range(200)]},
        {"requeueState": {"requeueAt": "2026-01-01T00:00:00Z"}, "misspelt": 1},
        {"admission": {"clusterQueue": "other", "podSetAssignments": [], "misspelt": 1}},
    ],
)
def test_a_field_of_the_status_may_come_change_and_go(tmp_path, fields):
    versions = [with_status(), with_status(**fields), with_status()]
    found = logged(tmp_path, *(event(each, n).encode() for n, each in enumerate(versions, 1)))
    whole = [change_of(each, "", (0, 0), "written") for each in versions]
    assert whole[0].entry.model != whole[1].entry.model
    for ours, theirs in zip(found, whole, strict=True):
        assert (ours.entry.model, ours.entry.ignored) == (theirs.entry.model, theirs.entry.ignored)
        assert ours.times_evicted == theirs.times_evicted


def test_a_bad_admission_in_a_later_version_is_named(tmp_path):
    bad = with_status(admission={"podSetAssignments": []})
    with pytest.raises(InputError, match=r"line 2.*team/job.*status\.admission\.clusterQueue"):
        logged(tmp_path, event(with_status(), 1).encode(), event(bad, 2).encode())


def at(second, version, **more):
    time = f"2026-01-01T00:00:{second:02}Z"
    return event(with_status(), version, auditID=str(second), stageTimestamp=time, **more).encode()


@pytest.mark.parametrize("order", [list, reversed])
def test_a_version_that_is_repeated_keeps_its_first_write(tmp_path, order):
    found = logged(tmp_path, *order([at(1, 7, verb="create"), at(2, 7), at(3, 7), at(4, 8)]))
    assert [(each.version, each.how, each.time.second) for each in found] == [
        (7, "created", 1),
        (8, "written", 4),
    ]


def test_a_repeat_still_mends_a_cut_copy_and_follows_a_gap(tmp_path):
    lost = at(3, 7, responseObject=None, objectRef={**TARGET, "namespace": "team", "name": "job"})
    first, gap = logged(tmp_path, at(1, 7), at(2, 7)[:200], at(2, 7), lost, at(4, 7))
    assert (first.version, gap.code, gap.following.version) == (7, "no-response-bodies", 7)


def test_a_byte_that_is_no_text_spoils_only_its_line(tmp_path):
    job = b.running("team/job", 1)
    lines = [event(job, version, user="é").encode() for version in (1, 2, 3)]
    lines[1] = lines[1].replace(b"QuotaReserved", b"Quota\xffReserved")
    found = logged(tmp_path, *lines)
    assert [getattr(each, "code", None) or each.version for each in found] == [1, "damaged-record", 3]
