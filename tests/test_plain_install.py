"""The wheel in a new environment, with no extra."""

import os
import subprocess
import sys

import pytest

from tests.programs import environment
from tests.shared import ROOT


@pytest.mark.skipif(os.environ.get("CI") != "true", reason="installs every dependency anew; set CI=true")
def test_the_plain_install_works_and_names_each_extra(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    programs = tmp_path / "venv/bin"
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    subprocess.run(
        [*pip, "install", "--quiet", "--no-compile", "--only-binary=:all:", ROOT], check=True, env=clean
    )

    def run(*arguments):
        variables = environment(tmp_path) | {"PYTHONPATH": ""}
        command = [programs / "reprieve", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    for arguments in [["solve", ROOT / "examples/gpu-cluster.yaml"], ["audit", ROOT / "examples/audit"]]:
        done = run(*arguments)
        assert (done.returncode, "Kueue" in done.stdout) == (0, True), done.stderr
    example, python = ROOT / "examples/scheduler.py", programs / "python"
    done = subprocess.run([python, "-I", example], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "evicts" in done.stdout) == (0, True), done.stderr
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", python, example]
    done = subprocess.run(mypy, cwd=tmp_path, env=clean, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    package = next((tmp_path / "venv/lib").glob("*/site-packages/reprieve"))
    source = ROOT / "solver/reprieve"
    data = [each for each in source.rglob("*.*") if each.suffix not in (".py", ".pyc")]
    assert data and [each for each in data if not (package / each.relative_to(source)).exists()] == []
    for arguments, extra in [
        (["serve", "--port=0"], "server"),
        (["record", "out", "--kubeconfig=absent"], "cluster"),
        (["solve", "--kubeconfig=absent"], "cluster"),
    ]:
        done = run(*arguments)
        assert (done.returncode, f'pip install ".[{extra}]"' in done.stderr) == (2, True), done.stderr
