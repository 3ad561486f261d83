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


def event(manifest, version, **more):
    manifest = manifest | {"metadata": manifest["metadata"] | {"resourceVersion": str(version)}}
    target = {"apiGroup": "kueue.x-k8s.io", "resource": "workloads"}
    fields = {"auditID": str(version), "verb": "update", "objectRef": target, "responseObject": manifest}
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


def test_a_byte_that_is_no_text_spoils_only_its_line(tmp_path):
    job = b.running("team/job", 1)
    lines = [event(job, version, user="é").encode() for version in (1, 2, 3)]
    lines[1] = lines[1].replace(b"QuotaReserved", b"Quota\xffReserved")
    found = logged(tmp_path, *lines)
    assert [getattr(each, "code", None) or each.version for each in found] == [1, "damaged-record", 3]
