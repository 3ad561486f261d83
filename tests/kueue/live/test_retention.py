"""What stays of a recording, once its old part is forgotten, gives the same verdicts."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from reprieve import InputError
from reprieve.kueue.live.retention import forget_before
from tests import builders as b
from tests.history.test_recordings import mark
from tests.kueue.live.test_record import EXCESS, Stage
from tests.programs import REPRIEVE, Program

START = datetime(2026, 1, 1, tzinfo=UTC)


def day(number):
    return START + timedelta(days=number)


def marked(what, number, version="", **more):
    return mark("Workload", what, version, at=f"{day(number):%Y-%m-%dT%H:%M:%SZ}", **more)


def change(verb, name, version, **more):
    return {"type": verb, **more, "object": {"metadata": {"name": name, "resourceVersion": str(version)}}}


def item(name, version):
    return change("ADDED", name, version, reprieve="item")


LINES = [
    *[marked("list", 0), item("a", 1), item("b", 2), marked("listed", 0, 2)],
    *[change("MODIFIED", "a", 3), change("DELETED", "b", 4), change("ADDED", "c", 5), marked("alive", 1, 5)],
    *[change("MODIFIED", "c", 6), marked("gap", 2, why="410"), marked("list", 2), item("half", 7)],
    *[marked("list", 3), item("c", 8), marked("listed", 3, 9), change("ADDED", "d", 10)],
]


@pytest.mark.parametrize(
    ("cutoff", "start", "expected"),
    [
        (-1, None, LINES),
        (0.5, 0, LINES),
        (2.5, 1, [marked("list", 1), item("a", 3), item("c", 5), marked("listed", 1, 5), *LINES[8:]]),
        (9, 3, LINES[12:]),
    ],
)
def test_the_old_part_becomes_an_opening_list(tmp_path, cutoff, start, expected):
    (file := tmp_path / "workloads.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in LINES))
    for _ in range(2):
        assert forget_before(file, day(cutoff)) == (None if start is None else day(start))
        assert list(map(json.loads, file.read_text().splitlines())) == expected


def test_a_damaged_file_is_left_alone(tmp_path):
    (file := tmp_path / "workloads.jsonl").write_text("{\n")
    with pytest.raises(InputError, match="damaged"):
        forget_before(file, START)
    assert file.read_text() == "{\n"


def test_the_recorder_forgets_and_goes_on(plane, stack, tmp_path):
    stage = Stage(plane, stack, tmp_path)
    recorder = stage.record()
    stage.history.create(b.running("team/gone", 1, priority=900)).delete("team/gone")
    stage.play()
    stage.written("DELETED")
    assert recorder.stop() == 0
    for file in stage.folder.glob("*.jsonl"):
        file.write_text(file.read_text().replace(f'"at":"{datetime.now(UTC).year}', '"at":"2001'))
    stage.preempt()
    words = ["record", stage.folder, f"--kubeconfig={stage.kubeconfig}", "--keep-days=7"]
    stage.recorder = stack.enter_context(Program(tmp_path, "record", *REPRIEVE, *words))
    stage.recorder.said(r"recording \d+ kinds")
    stage.written()
    assert stage.recorder.stop() == 0
    assert "gone" not in stage.text()
    assert stage.outcome() == (EXCESS, [])
