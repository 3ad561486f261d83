"""`method="cp-sat"`: the same optimum with no shortcut, a hint that CP-SAT accepts, and a model to keep.

These take a sample of the recorded cases. `make bench ARGS="--only methods"` takes them all.
"""

import pytest
from ortools.sat.python import cp_model

import reprieve
from tests import builders as b
from tests.cli.test_solve import DEMO, command, prose
from tests.contract.scenes import NEW, lent_out
from tests.shared import ROOT, cluster_of, kueue_cases
from tests.strategies import PREEMPTOR, World
from tests.yunikorn.test_recorded import plan_for, recorded

STRIDE = 15
YUNIKORN = ["random", "quirks", "upstream-tables"]
KUEUE = ["v0.6.2-table", "upstream-tables", "reports", "classical", "fair", "topology", "features"]


def assert_agree(plain, usual, label):
    assert (plain.outcome, plain.proof, plain.counts) == (usual.outcome, usual.proof, usual.counts), label
    assert plain.objective == usual.objective and "internal-error" not in b.codes(plain), label
    assert all(plain.measures[name] == usual.measures[name] for name in usual.objective), label
    assert set(plain.search.proven_by.values()) == {"cp-sat"} and plain.search.solver_calls, label


@pytest.mark.parametrize("file", KUEUE)
def test_it_agrees_with_the_default_on_kueues_cases(file):
    for case in kueue_cases(file)[::STRIDE]:
        cluster, name = cluster_of(case), case["workload"]
        plain = reprieve.solve(cluster, name, method="cp-sat", time_limit=60)
        assert_agree(plain, reprieve.solve(cluster, name, time_limit=60), case["name"])


@pytest.mark.parametrize("file", YUNIKORN)
def test_it_agrees_with_the_default_on_yunikorns_cases(file):
    for number, (case, state) in enumerate(recorded(file)):
        if number % STRIDE == 0:
            assert_agree(plan_for(case, state, method="cp-sat"), plan_for(case, state), case["name"])


@pytest.fixture
def hinted_logs(monkeypatch):
    """CP-SAT's own log of each solve that had a hint."""
    logs, solve = [], cp_model.CpSolver.solve

    def logged(solver, model):
        solver.parameters.log_search_progress = solver.parameters.log_to_response = True
        solver.parameters.log_to_stdout = False
        status = solve(solver, model)
        if len(model.proto.solution_hint.vars):
            logs.append(solver.response_proto.solve_log)
        return status

    monkeypatch.setattr(cp_model.CpSolver, "solve", logged)
    return logs


@pytest.mark.parametrize("kind", [{}, {"fair": True}, {"topology": True}], ids=str)
def test_the_greedys_plan_is_a_complete_and_feasible_hint(kind, hinted_logs):
    hinted = 0
    for seed in range(30):
        hinted_logs.clear()
        plan = reprieve.solve(World(seed, **kind, running=9).cluster(), PREEMPTOR, method="cp-sat")
        assert all("hint is complete and is feasible" in log for log in hinted_logs)
        if plan.baseline.victims and not plan.baseline.violations:
            hinted += 1
            assert len(hinted_logs) >= len(plan.objective)
    assert hinted >= 5


def test_a_plan_says_how_it_was_proven():
    cluster = b.cluster(lent_out())
    usual, plain = (reprieve.solve(cluster, NEW, method=each).search for each in ("auto", "cp-sat"))
    assert (usual.method, usual.candidates, usual.solver_calls) == ("auto", 5, 0)
    assert (usual.proven_by["victims"], plain.proven_by["victims"]) == ("bounds", "cp-sat")
    assert (plain.method, plain.candidates) == ("cp-sat", 5)
    assert reprieve.solve(cluster, NEW, policy="greedy").search is None
    assert "victims by bounds" in prose(command(DEMO, "-v")) and "solver call" not in prose(command(DEMO))


def test_the_exported_model_has_the_plans_optimum(tmp_path):
    prose(command(DEMO, "--export-model", tmp_path / "model.txt"))
    model, solver = cp_model.CpModel(), cp_model.CpSolver()
    assert model.proto.parse_text_format((tmp_path / "model.txt").read_text())
    solver.parameters.num_workers, solver.parameters.catch_sigint_signal = 1, False
    assert (solver.solve(model).name, solver.objective_value) == ("OPTIMAL", 1)
    values = zip(model.proto.variables, solver.response_proto.solution, strict=True)
    assert [each.name for each, value in values if value and "evict" in each.name] == [
        "evict vision/pretrain"
    ]


def test_a_model_is_exported_in_binary_too(tmp_path):
    from ortools.sat.cp_model_pb2 import CpModelProto

    prose(command(ROOT / "examples/topology/cluster.yaml", "--export-model", tmp_path / "model.pb"))
    assert CpModelProto.FromString((tmp_path / "model.pb").read_bytes()).objective.vars


def test_a_model_is_of_one_decision(tmp_path):
    result = command("--export-model", tmp_path / "m.txt", objects=lent_out(b.pending("ours/next", 3)))
    assert (result.returncode, list(tmp_path.iterdir())) == (2, []) and "-w" in result.stderr
