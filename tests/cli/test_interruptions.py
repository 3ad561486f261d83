"""Signals, full disks and colliding paths, on real processes. Each runs in a session of its own."""

import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

import reprieve
from reprieve.common.outputs import Outputs, replacing
from tests.programs import REPRIEVE, until
from tests.shared import ROOT

DEMO = ROOT / "examples/gpu-cluster.yaml"
SIMULATE = [
    "simulate",
    *(ROOT / "examples/simulate" / each for each in ("jobs.csv", "queues.yaml")),
    "--days=1",
]
AUDIT = ["audit", ROOT / "examples/audit"]
ENDLESS_WORKERS = """
import pathlib, signal
from reprieve.cli import main
from reprieve.common import fanout

def spin(work):
    pathlib.Path("at-work").touch()
    while True:
        pass

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    main()
else:
    fanout._run = spin
"""
ENDLESS_WRITE = """
import pathlib, signal, time
from reprieve.common.outputs import replacing

signal.signal(signal.SIGINT, signal.default_int_handler)
with replacing(pathlib.Path("out/report")) as stream:
    print("half", file=stream, flush=True)
    pathlib.Path("at-work").touch()
    time.sleep(600)
"""


@contextmanager
def at_work(folder, script, *arguments):
    """Yield a process once it is busy, with all that it has started."""
    (folder / "program.py").write_text(script)
    with (folder / "errors").open("w") as errors:
        line = [sys.executable, "program.py", *map(str, arguments)]
        process = subprocess.Popen(line, cwd=folder, stderr=errors, start_new_session=True)
    family = [psutil.Process(process.pid)]
    try:
        until(lambda: (folder / "at-work").exists() or process.poll() is not None)
        assert process.poll() is None, (folder / "errors").read_text()
        family += family[0].children(recursive=True)
        yield process, family[1:]
    finally:
        for each in family:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(
    ("command", "number", "status"),
    [
        (SIMULATE, signal.SIGINT, 130),
        (SIMULATE, signal.SIGTERM, 143),
        (AUDIT, signal.SIGINT, 130),
        (AUDIT, signal.SIGTERM, 143),
        (AUDIT, signal.SIGKILL, -9),
    ],
    ids=lambda each: str(each[0] if isinstance(each, list) else each),
)
def test_a_signal_ends_the_workers_too_and_keeps_the_old_report(command, number, status, tmp_path):
    (tmp_path / "old.json").write_text("old")
    with at_work(tmp_path, ENDLESS_WORKERS, *command, "--jobs=2", "--json=old.json") as (process, workers):
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        assert process.wait(60) == status and workers
        until(lambda: all(map(has_ended, workers)))
    assert (tmp_path / "old.json").read_text() == "old"
    assert "Traceback" not in (tmp_path / "errors").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_the_middle_of_a_write_leaves_the_old_file_alone(number, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report").write_text("old")
    with at_work(tmp_path, ENDLESS_WRITE) as (process, _):
        process.send_signal(number)
        assert process.wait(60)
    assert [(each.name, each.read_text()) for each in (tmp_path / "out").iterdir()] == [("report", "old")]


def run(folder, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL} | options
    return subprocess.run([*REPRIEVE, *map(str, arguments)], cwd=folder, text=True, **options)


@pytest.mark.parametrize("command", [AUDIT, SIMULATE], ids=["audit", "simulate"])
def test_a_failed_write_keeps_the_old_report_and_the_other_outputs_are_given(command, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    (tmp_path / "page.html").write_text("old")
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    flags = ["--jobs=1", "--html=page.html", "--json=/dev/stderr"]
    done = run(tmp_path, *command, *flags, preexec_fn=small_disk, env=variables)
    assert done.returncode == 2 and done.stderr.endswith("reprieve: page.html: File too large\n")
    assert '"schema_version"' in done.stderr and "evict" in done.stdout
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("page.html", "old")]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--json=h/kueue-config.yaml"], "one of the inputs in h"),
        (["--json=out", "--html=./out"], "would both write this file"),
        (["--json=absent/out"], "a folder that exists"),
    ],
)
def test_outputs_are_checked_before_the_work(flags, said, tmp_path):
    shutil.copytree(ROOT / "examples/audit", tmp_path / "h")
    (tmp_path / "h/unreadable.yaml").write_text("kind: [")
    before = {each: each.read_bytes() for each in tmp_path.rglob("*.*")}
    done = run(tmp_path, "audit", "h", *flags)
    assert (done.returncode, done.stdout) == (2, "") and said in done.stderr
    assert {each: each.read_bytes() for each in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_to_an_input_is_that_input(link, tmp_path):
    (tmp_path / "input").write_text("kind: Node")
    link(tmp_path / "input", tmp_path / "output")
    with pytest.raises(reprieve.InputError, match="one of the inputs") as caught:
        Outputs({"--json": tmp_path / "output"}, [tmp_path / "input"])
    assert caught.value.file == str(tmp_path / "output")


def test_an_earlier_report_is_replaced_with_its_permissions_and_through_its_link(tmp_path):
    report = tmp_path / "report.json"
    report.write_text('{"schema_version": 1}')
    report.chmod(0o600)
    (tmp_path / "latest").symlink_to(report)
    Outputs({"--json": report}, [tmp_path])
    with replacing(tmp_path / "latest") as stream:
        stream.write("new")
    assert (report.read_text(), report.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(
    "command", [["solve", DEMO], ["solve", DEMO, "-ojson"], ["--help"], [*AUDIT, "-j1", "--fail-on=excess"]]
)
def test_a_full_standard_output_is_a_message_and_not_a_finding(command, tmp_path):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = run(tmp_path, *command, stdout=full)
    assert (done.returncode, done.stderr) == (2, "reprieve: standard output: No space left on device\n")


def test_a_reader_that_has_left_ends_the_command_quietly(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        done = run(tmp_path, "solve", DEMO, stdout=pipe)
    assert (done.returncode, done.stderr) == (141, "")


@pytest.mark.parametrize("command", ["solve", "review"])
def test_slow_work_shows_progress_on_a_terminal_and_leaves_no_trace_of_it(command):
    """The input comes only once the line has been drawn."""
    screen, terminal = pty.openpty()
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal}
    variables = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*REPRIEVE, command, "-"], env=variables, **streams) as process:
        os.close(terminal)
        shown = bytearray()
        os.set_blocking(screen, False)

        def look():
            with suppress(OSError):
                shown.extend(os.read(screen, 1 << 16))
            return shown

        until(lambda: b"s reading" in look().lower(), context=shown.decode)
        process.stdin.write(DEMO.read_bytes())
        process.stdin.close()
        answer = process.stdout.read()
    look()
    os.close(screen)
    assert process.returncode == 0 and b"speech" in answer and b"\x1b" not in answer
    assert shown.endswith(b"\r\x1b[1A\x1b[2K")  # Up to the line of the bar, and erase it.
