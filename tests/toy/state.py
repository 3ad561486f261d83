"""The machine, and the decision for one of its waiting jobs."""

import numpy as np

from reprieve.contract.decision import Details, Identity
from reprieve.measures.candidates import Candidates
from reprieve.search.cpsat import Linear
from reprieve.search.problem import Choice, NoPlan
from reprieve_models import InputError, Violation


class ToyState:
    scheduler, needs = "toy", "a toy machine"

    def __init__(self, store):
        self.store, self.machine = store, store.entries("Machine")[""].model

    of = classmethod(lambda cls, store: cls(store))
    claims = staticmethod(lambda store: bool(store.entries("Machine")))
    stray = staticmethod(lambda store, others_claim: None)
    reads = staticmethod(lambda kind: kind == "Machine")
    implied = staticmethod(lambda before, changes: changes)

    def changed(self, store, changes):
        return ToyState(store)

    def pending(self):
        return sorted(name for name, job in self.machine.jobs.items() if not job.running)

    def rank(self, name):
        return -self.machine.jobs[name].priority, 0.0, name

    def notices(self):
        return self.store.notices()

    def decide(self, name, now):
        if name not in self.pending():
            raise InputError("it is not waiting", object=f"job {name}")
        return ToyDecision(self.machine, name, now)

    def carried_out(self, plan, now):
        document = self.store.entries("Machine")[""].manifest()
        for name in [plan.workload, *(each.name for each in plan.victims)]:
            document["jobs"][name]["running"] = name == plan.workload
        return [document]


class ToyDecision:
    scheduler, guarded = "toy v1", ("priority",)

    def __init__(self, machine, name, now):
        self.workload, self.now, job = name, now, machine.jobs[name]
        self.names = sorted(name for name, each in machine.jobs.items() if each.running)
        self.sizes = np.array([machine.jobs[each].size for each in self.names])
        self.priorities = np.array([machine.jobs[each].priority for each in self.names])
        self.lower = np.flatnonzero(self.priorities < job.priority)
        self.shortage = int(self.sizes.sum()) + job.size - machine.slots

    def candidates(self, weights):
        no, zeros = np.zeros(len(self.names), bool), np.zeros(len(self.names))
        return Candidates(self.priorities, no, no, self.sizes.astype(float), zeros, zeros)

    def rows(self, names):
        return [self.names.index(each) for each in names]

    def greedy(self):
        order = sorted(self.lower.tolist(), key=lambda row: (self.priorities[row], self.sizes[row]))
        for count in range(len(order) + 1):
            if self.sizes[order[:count]].sum() >= self.shortage:
                return Choice("preempt" if count else "fits", tuple(self.names[row] for row in order[:count]))
        return Choice("blocked")

    def violations(self, choice):
        rows = self.rows(choice.victims)
        if not set(rows) <= set(self.lower.tolist()):
            return [Violation(rule="T1", message="a victim is not of lower priority")]
        return self.obstacles(choice)

    def obstacles(self, choice):
        is_short = self.sizes[self.rows(choice.victims)].sum() < self.shortage
        return [Violation(rule="T2", message="too few slots are freed")] if is_short else []

    def problems(self, options, cutoff):
        yield [ToyProblem(self)]

    def completed(self, proposal, cutoff):
        return Choice("preempt" if proposal.victims else "fits", tuple(proposal.victims))

    def details(self, choice):
        return Details([Identity(name, name, "machine", "Lower") for name in choice.victims])

    def would_admit(self, choice):
        return choice.admits

    def notices(self):
        return []

    def remarks(self, choice):
        return []

    def broken_options(self, choice, options):
        return []


class ToyProblem:
    def __init__(self, decision):
        self._sizes, self._shortage, self._names = decision.sizes, decision.shortage, decision.names
        self.rows = decision.lower
        self.cover = (self._sizes[self.rows] / max(self._shortage, 1))[None, :][: self._shortage > 0]

    def judge(self, victims):
        if self._sizes[list(victims)].sum() < self._shortage:
            return NoPlan.SHORT
        return Choice("preempt" if len(victims) else "fits", tuple(self._names[row] for row in victims))

    def stands_in_for(self, row, others, most):
        return self._sizes[others] <= self._sizes[row]

    def encode(self, model, take, most):
        model.at_least(Linear({taken: int(self._sizes[row]) for row, taken in take.items()}), self._shortage)
        return lambda solution, victims: self.judge(victims)


STATE = ToyState
