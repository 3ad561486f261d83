"""Where the work is done changes nothing in the report."""

import os
import pickle
import signal
import sys
from concurrent.futures import Executor, ThreadPoolExecutor

import pytest

from reprieve.auditing import audit
from reprieve.cli import main
from reprieve.common.fanout import Workers, open_workers
from reprieve_models import AuditReport
from tests.shared import ROOT

EXAMPLE = ROOT / "examples/audit"


class Spy(Executor):
    def __init__(self, executor, on_submit):
        self.executor, self.on_submit = executor, on_submit

    def submit(self, function, work):
        future = self.executor.submit(function, work)
        self.on_submit(work, future)
        return future


@pytest.fixture(scope="module")
def alone():
    return audit(EXAMPLE)


def test_a_dask_cluster_gives_the_same_report(dask, alone, monkeypatch, capsys):
    arguments = ["audit", str(EXAMPLE), "--scheduler", dask.scheduler.address, "-o", "json"]
    monkeypatch.setattr(sys, "argv", ["reprieve", *arguments])
    with pytest.raises(SystemExit):
        main()
    assert AuditReport.model_validate_json(capsys.readouterr().out) == alone
    assert sum(dask.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 1


def test_also_when_a_worker_is_killed_midway(dask, alone):
    processes, killed = dask.run(os.getpid), []

    def kill_a_busy_worker(work, future):
        while not killed and not future.done():
            for address in [address for address, tasks in dask.processing().items() if tasks][:1]:
                os.kill(processes[address], signal.SIGKILL)
                killed.append(address)

    with open_workers(scheduler=dask.scheduler.address) as workers:
        assert audit(EXAMPLE, executor=Spy(workers.executor, kill_a_busy_worker)) == alone
    assert killed
    assert killed[0] not in dask.nthreads()


def test_a_worker_gets_one_state_and_then_only_changes(alone):
    slices = []
    with ThreadPoolExecutor(2) as pool:
        assert audit(EXAMPLE, executor=Spy(pool, lambda work, _: slices.append(pickle.loads(work)))) == alone
    assert 1 < len(slices) < len(alone.decisions) / 10
    assert not any("ClusterQueue" in case.changes for each in slices for case in each.cases)


def test_work_is_drawn_only_as_fast_as_it_is_done():
    work = iter([int] * 100)
    with ThreadPoolExecutor(2) as pool:
        assert next(Workers(pool, 2).results(work)) == 0
    assert len(list(work)) >= 95


def test_a_decision_alone_is_judged_as_it_is_after_others(alone):
    """A worker carries one snapshot, and its caches, from each decision to the next."""
    some = alone.decisions[::7]
    assert audit(EXAMPLE, decisions=[each.id for each in some]).decisions == some
