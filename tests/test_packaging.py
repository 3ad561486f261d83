"""What pyproject.toml declares against what the code imports, and what a command loads."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

import reprieve
import reprieve_models
from tests.shared import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
OURS = {"reprieve", "reprieve_models", "tests", "benchmarks", "reprieve_example", "faults", "live"}
"""The last two are the rigs in ../shared/live."""
USERS_OF_EXTRAS = {
    "server": "service/",
    "cluster": "client/",
    "control": "controller/",
    "dask": "common/fanout.py",
}
"""Every other module must do with the plain install."""


def normal(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def declared(*extras):
    names = set()
    for line in [*PROJECT["dependencies"], *(line for each in extras for line in EXTRAS[each])]:
        name, inner = re.match(r"([\w.-]+)(?:\[(.*?)\])?", line).groups()
        names |= declared(*inner.split(",")) if name == "reprieve" else {normal(name)}
    return names


def imports(*folders):
    """Yield each file with the dotted name of everything that it imports from other projects."""
    for file in sorted(file for folder in folders for file in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            names = []
            if isinstance(node, ast.Import):
                names = [each.name for each in node.names]
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names = [f"{node.module}.{each.name}" for each in node.names]
            for name in names:
                if name.partition(".")[0] not in OURS | sys.stdlib_module_names:
                    yield file.relative_to(ROOT).as_posix(), name


@pytest.fixture(scope="module")
def distribution():
    known = packages_distributions()
    return lambda name: normal(known.get(top := name.partition(".")[0], [top])[0])


def test_the_source_imports_what_is_declared_and_nothing_else(distribution):
    used, undeclared = set(), set()
    for file, name in imports("solver", "models"):
        extras = [extra for extra, path in USERS_OF_EXTRAS.items() if f"reprieve/{path}" in file]
        used.add(distribution(name))
        if distribution(name) not in declared(*extras):
            undeclared.add((file, name))
    assert undeclared == set()
    assert declared(*USERS_OF_EXTRAS) - used == set()


@pytest.mark.parametrize(
    ("folder", "extras"), [("tests", ["test", "mutation"]), ("benchmarks", ["bench"]), ("examples", [])]
)
def test_so_do_the_other_folders(folder, extras, distribution):
    assert {each for each in imports(folder) if distribution(each[1]) not in declared(*extras)} == set()


def test_no_private_part_of_a_library_is_imported():
    private = re.compile(r"\._(?!_)|cp_model_helper|client_adapter")
    assert [each for each in imports("solver", "models") if private.search(each[1])] == []


@pytest.mark.parametrize("package", [reprieve, reprieve_models])
def test_every_public_name_is_there_and_no_other(package):
    assert all(getattr(package, name).__name__ == name for name in package.__all__)
    assert set(package.__all__) <= set(dir(package)) and not hasattr(package, "no_such_name")


def loaded_by(*arguments):
    line = [sys.executable, "-X", "importtime", "-m", "reprieve.cli", *arguments]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    return {each.rpartition("|")[2].strip() for each in done.stderr.splitlines()}


def test_a_command_imports_only_what_it_needs():
    assert not loaded_by("--help") & {"numpy", "yaml", "rich", "reprieve.cluster"}
    solving = loaded_by("solve", ROOT / "examples/gpu-cluster.yaml")
    parts = ("auditing", "client", "diagnosis", "history", "reviewing", "simulation", "yunikorn.ask_decision")
    unwanted = {"ortools", "networkx", "jinja2", "ijson", *(f"reprieve.{each}" for each in parts)}
    assert "numpy" in solving and not solving & unwanted


def test_no_error_has_its_place_in_the_message_alone():
    """`InputError` puts its `file`, `object` and `field` in front by itself."""
    place = re.compile(r"""f?["'](--[a-z-]+|(line|row) \{[^{}]+\}|\{[\w.]*(origin|flag|place)\}): """)
    found = [
        f"{file.relative_to(ROOT)}:{node.lineno}"
        for file in (ROOT / "solver").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "InputError" and node.args
        if not node.keywords and place.match(ast.unparse(node.args[0]))
    ]
    assert found == []
