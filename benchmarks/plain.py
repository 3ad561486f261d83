"""The quota problem as a plain model, for comparison: Kueue's flavors, the guard, fewest victims.

It has one Boolean for each candidate, and gets rule K5 only for branches where an answer breaks it.
The same model goes to CP-SAT and to SCIP, each on one thread with its default settings.
"""

import time
from collections import defaultdict

from ortools.linear_solver import pywraplp

from reprieve.cluster import state_of
from reprieve.contract.options import Options
from reprieve.kueue.optimum.order import blocked_branches
from reprieve.kueue.optimum.setup import Setup
from reprieve.kueue.preemption.preemptor import Preemptor

BACKENDS = {"Plain CP-SAT": "CP_SAT", "MILP (SCIP)": "SCIP"}


def fewest_victims(cluster, greedy, backend, seconds):
    """Return the proven fewest victims, or None if time runs out."""
    deadline = time.monotonic() + seconds
    setup = Setup(
        Preemptor(state_of(cluster).request(greedy.workload)), greedy.flavors, greedy.counts, Options()
    )
    model = _Model(setup, greedy, backend)
    while (left := deadline - time.monotonic()) > 0:
        model.solver.SetTimeLimit(int(left * 1000) + 1)
        if model.solver.Solve() != pywraplp.Solver.OPTIMAL:
            return None
        victims = [row for row, take in model.take.items() if take.solution_value() > 0.5]
        blocked = blocked_branches(setup, victims, shares=False)
        if not blocked:
            return len(victims)
        for top in sorted(blocked):
            model.add_order(top, victims)
    return None


def _units(pair, amount):
    """Memory in these clusters is in whole MiB. Bytes would be past a MILP's tolerances."""
    return amount >> 20 if pair[1] == "memory" else amount


class _Model:
    def __init__(self, setup, greedy, backend):
        self.setup, self.preemptor, table = setup, setup.preemptor, setup.preemptor.table
        self.solver = solver = pywraplp.Solver.CreateSolver(backend)
        solver.SetNumThreads(1)
        rows = setup.k1_k5_candidates()
        rows = rows[table.priority[rows] <= greedy.measures["priority"]]
        self.take = {row: solver.BoolVar("") for row in rows.tolist()}
        self.under, self.last = defaultdict(list), {}
        for row in self.take:
            for index in self.preemptor.tree.members[table.queue[row]].path:
                self.under[index].append(row)

        own = [self.take[row] for row in self.under[self.preemptor.queue]]
        solver.Add(solver.Sum(own) <= greedy.measures["own-queue"])
        for pair, level, amount in setup.k3_shortages():
            solver.Add(self.freed(self.preemptor.path[level], pair) >= _units(pair, amount))
        reclaims = solver.IntVar(0, int(setup.k2_may_reclaim()), "")
        for row in rows[setup.k2_within_nominal(rows)].tolist():
            solver.Add(self.take[row] <= reclaims)
        for pair, _, amount in setup.k4_shortages():
            solver.Add(self.freed(self.preemptor.queue, pair) >= _units(pair, amount) * reclaims)
        solver.Minimize(solver.Sum(self.take.values()))

    def freed(self, index, pair, last=None):
        """Return how far a member's usage falls, leaving out the victim marked in `last`."""
        solver, member = self.solver, self.preemptor.tree.members[index]
        if member.queue:
            holdings = self.preemptor.table.holdings
            return solver.Sum(
                _units(pair, holdings[row].usage.get(pair, 0))
                * (self.take[row] - last[row] if last else self.take[row])
                for row in self.under[index]
            )
        parts = []
        for child in (each for each in member.children if self.under[each]):
            part, kept = self.freed(child, pair, last), self.preemptor.tree.quota(pair).kept[child]
            if kept and child not in self.preemptor.path:
                used = self.setup.today.used[pair][child]
                lent = _units(pair, max(0, used - kept))
                passed_up = solver.IntVar(0, lent, "")
                solver.Add(passed_up <= part)
                if last:
                    full = solver.BoolVar("")
                    solver.Add(passed_up >= lent * full)
                    solver.Add(passed_up >= part - _units(pair, used) * full)
                part = passed_up
            parts.append(part)
        return solver.Sum(parts)

    def add_order(self, top, victims):
        solver, members = self.solver, self.preemptor.tree.members
        queues = [int(self.preemptor.table.queue[row]) for row in victims]
        touched = {
            each for queue in queues if top in members[queue].path for each in self.preemptor.branch(queue)
        }
        for index in sorted(touched - self.last.keys()):
            last = self.last[index] = {row: solver.BoolVar("") for row in self.under[index]}
            above = self.last.get(members[index].path[1], {})
            solver.Add(solver.Sum(last.values()) <= 1)
            for row, is_last in last.items():
                solver.Add(is_last <= self.take[row])
                solver.Add(is_last >= above.get(row, 0))
            still_over = {pair: solver.BoolVar("") for pair in self.setup.watched(index)}
            solver.Add(solver.Sum(still_over.values()) >= 1)
            for pair, holds in still_over.items():
                surplus = _units(pair, self.setup.today.surplus(index, pair))
                slack = _units(pair, self.setup.today.used[pair][index]) * (1 - holds)
                solver.Add(self.freed(index, pair, last) <= surplus - 1 + slack)
