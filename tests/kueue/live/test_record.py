"""`record` on a real API server, and `audit` on what it leaves behind."""

import json
import re
from datetime import UTC, datetime

import pytest

from reprieve import audit
from tests import builders as b
from tests.control_plane import Cable
from tests.kueue.auditing.histories import SMALL, codes, crowded, labels
from tests.kueue.live.test_live import config_map, fresh, manager
from tests.programs import REPRIEVE, Program, reprieve
from tests.service.extender import pods as p

EXCESS = [("reproduced", "excess")]


class Stage:
    """A crowded queue whose history is played on the API server, and a recorder behind a cable."""

    def __init__(self, plane, stack, folder):
        self.plane, self._stack, self.folder = plane, stack, folder / "recording"
        self.cable = stack.enter_context(Cable(plane.port))
        self.kubeconfig = plane.kubeconfig("recorder", self.cable.port)
        self.history, self._played = crowded(b.pending("team/idle", 1, priority=0)), 0
        self.history.now = datetime.now(UTC)
        plane.create(config_map(b.configuration()), manager())
        self.play()

    def play(self):
        for verb, _, manifest in self.history.writes[self._played :]:
            name = manifest["metadata"]["name"]
            write = {"create": self.plane.create, "patch": self.plane.replace, "delete": self.plane.delete}
            stored = write[verb](fresh(manifest))
            if verb == "create" and manifest["kind"] == "Workload":
                self.history.workload(f"team/{name}")["metadata"]["uid"] = stored[0]["metadata"]["uid"]
        self._played = len(self.history.writes)

    def preempt(self):
        self.history.wait(30).preempt("team/new", *SMALL)
        self.play()

    def record(self):
        command = [*REPRIEVE, "record", self.folder, f"--kubeconfig={self.kubeconfig}"]
        self.recorder = self._stack.enter_context(Program(self.folder.parent, "record", *command))
        self.recorder.said(r"recording \d+ kinds")
        return self.recorder

    def text(self, name="workloads"):
        file = self.folder / f"{name}.jsonl"
        return file.read_text() if file.exists() else ""

    def written(self, words='"reason":"Pending"', name="workloads"):
        self.recorder.until(lambda: re.search(words, self.text(name)))

    def outcome(self):
        report = audit(self.folder)
        return labels(report), codes(report.warnings)


@pytest.fixture
def stage(plane, stack, tmp_path):
    return Stage(plane, stack, tmp_path)


def test_audit_reads_a_recording_that_holds_no_secrets(stage):
    secret = {"env": [{"name": "HUSH_NAME", "value": "HUSH"}], "command": ["HUSH"], "args": ["HUSH"]}
    job = b.pending("team/job", 1, priority=0, spec={"initContainers": [{"name": "first", **secret}]})
    job["spec"]["podSets"][0]["template"]["spec"]["containers"][0] |= secret
    job["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "HUSH"}
    recorder = stage.record()
    stage.plane.create(job)
    stage.preempt()
    stage.written()
    assert recorder.stop() == 0
    assert stage.outcome() == (EXCESS, [])
    assert '"name":"job"' in stage.text()
    assert "HUSH" not in stage.text()
    assert not stage.text("pods")

    # A topology brings in nodes and pods.
    foreign = p.pod("foreign", 1, node="n1")
    foreign["spec"]["containers"][0] |= secret
    stage.plane.create(p.node("n1"), foreign)
    stage.record()
    stage.plane.create(*b.topology(flavor_name="racked"))
    stage.written("foreign", "pods")
    stage.written("n1", "nodes")
    assert "HUSH" not in stage.text("pods")
    assert stage.outcome()[0] == EXCESS


def test_a_cut_that_is_mended_loses_nothing(stage):
    recorder = stage.record()
    stage.cable.pull()
    recorder.said("cut off")
    stage.preempt()
    stage.cable.plugged = True
    recorder.said("recording again")
    assert recorder.stop() == 0
    assert stage.outcome() == (EXCESS, [])


def test_a_cut_that_lasts_is_a_gap_after_what_was_seen(stage):
    recorder = stage.record()
    stage.preempt()
    stage.written()
    stage.cable.pull()
    stage.written('"cut"')
    recorder.kill()
    report = audit(stage.folder)
    assert [each.victims for each in report.decisions] == [SMALL]
    assert codes(report.warnings) == ["gap"]
    assert "never went on" in report.warnings[0].message


def test_after_a_410_it_lists_again_and_marks_the_gap(stage):
    """Unless the deletion in the gap is noticed, the queue looks over its quota."""
    stage.history.create(b.running("team/gone", 2, priority=900))
    stage.play()
    recorder = stage.record()
    stage.cable.pull()
    stage.history.delete("team/gone")
    stage.play()
    stage.plane.forget_history()
    stage.cable.plugged = True
    recorder.said("workloads: marked a gap")
    recorder.said("recording again")
    stage.preempt()
    stage.written()
    assert recorder.stop() == 0
    report = audit(stage.folder)
    assert (labels(report), codes(report.warnings)) == (EXCESS, ["gap"])
    assert "Workloads broke off" in report.warnings[0].message


def test_a_killed_recorder_leaves_readable_files_and_goes_on(stage, tmp_path):
    recorder = stage.record()
    second = reprieve(tmp_path, "record", stage.folder, f"--kubeconfig={stage.kubeconfig}")
    assert (second.returncode, "another recorder" in second.stderr) == (2, True)
    recorder.kill()
    assert stage.outcome() == ([], [])
    with (stage.folder / "workloads.jsonl").open("a") as file:
        file.write('{"type":"MODIFIED","obj')
    assert stage.outcome() == ([], ["cut-file"])

    stage.preempt()
    stage.record()
    stage.written()
    stage.recorder.kill()
    assert stage.outcome() == (EXCESS, [])
    assert [json.loads(line).get("reprieve") for line in stage.text().splitlines()].count("list") == 1

    (stage.folder / ".cluster").write_text("elsewhere")
    other = reprieve(tmp_path, "record", stage.folder, f"--kubeconfig={stage.kubeconfig}")
    assert (other.returncode, "another cluster" in other.stderr) == (2, True)
