"""How `audit` reads the marks in a recording, on files that the tests write."""

import copy

import pytest

from reprieve import audit
from tests import builders as b
from tests.kueue.auditing.histories import SMALL, codes, crowded, labels, save

EXCESS, UNCERTAIN = [("reproduced", "excess")], [("reproduced", "uncertain")]


def mark(kind, what, version="", **more):
    stub = {"kind": kind, "metadata": {"resourceVersion": str(version)}}
    return {"type": "ERROR" if "why" in more else "BOOKMARK", "reprieve": what, "object": stub, **more}


class Tape:
    def __init__(self, history):
        self.history, self.lines = history, {kind: [] for kind, _ in history.objects}
        for kind in self.lines:
            self.list(kind)
        self._taken = len(history.writes)

    def list(self, kind, without=(), whole=True):
        found = [
            each for (its, key), each in self.history.objects.items() if its == kind and key not in without
        ]
        items = [{"type": "ADDED", "reprieve": "item", "object": copy.deepcopy(each)} for each in found]
        self.lines[kind] += [
            mark(kind, "list"),
            *items,
            *[mark(kind, "listed", self.history.version)] * whole,
        ]

    def add(self, kind, what, **more):
        self.lines[kind].append(mark(kind, what, **more))

    def take(self, miss=None):
        for event in self.history.watch_events()[self._taken :]:
            self.lines[event["object"]["kind"]] += [event] * (event["object"]["kind"] != miss)
        self._taken = len(self.history.writes)

    def outcome(self, folder):
        files = [save(folder / f"{kind}.jsonl", lines) for kind, lines in self.lines.items()]
        report = audit(*files, save(folder / "config.json", [b.configuration()]))
        return labels(report), [each for each in codes(report.warnings) if each != "assumed-release"]


def tick(history):
    return history.wait(60).mark("team/big", ("PodsReady", True, "Up", ""))


def decide(tape):
    tick(tape.history).wait(60).preempt("team/new", *SMALL)
    tick(tape.history)
    tape.take()


@pytest.mark.parametrize(("edited", "expected"), [(True, (UNCERTAIN, ["gap"])), (False, (EXCESS, []))])
def test_a_gap_in_the_queues_counts_only_if_one_changed(tmp_path, edited, expected):
    tape = Tape(crowded())
    tape.add("ClusterQueue", "gap", why="too old")
    decide(tape)
    if edited:
        tape.history.write("patch", tape.history.objects["ClusterQueue", "team"])
    tape.list("ClusterQueue")
    assert tape.outcome(tmp_path) == expected


@pytest.mark.parametrize(("heard", "verdicts"), [(True, EXCESS), (False, UNCERTAIN)])
def test_a_quiet_watch_vouches_for_the_time_in_which_it_was_alive(tmp_path, heard, verdicts):
    tape = Tape(crowded())
    decide(tape)
    if heard:
        tape.add("ClusterQueue", "alive", seen=tape.history.version)
    tape.add("ClusterQueue", "cut", why="no answer")
    assert tape.outcome(tmp_path) == (verdicts, ["gap"])


def test_a_list_removes_what_it_lacks_in_any_namespace(tmp_path):
    gone = b.running("team/gone", 2, priority=900)
    gone["metadata"]["namespace"] = "emptied"
    tape = Tape(crowded(gone))
    tape.add("Workload", "gap", why="too old")
    tape.history.delete("emptied/gone")
    tape.take(miss="Workload")
    tape.list("Workload", without=["emptied/gone"])
    decide(tape)
    assert tape.outcome(tmp_path) == (EXCESS, ["gap"])


def test_half_a_list_removes_nothing_and_mends_nothing(tmp_path):
    tape = Tape(crowded())
    tape.add("LocalQueue", "gap", why="too old")
    tape.list("LocalQueue", without=["team/main"], whole=False)
    decide(tape)
    assert tape.outcome(tmp_path) == (UNCERTAIN, ["gap"])
