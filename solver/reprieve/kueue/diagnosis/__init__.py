"""Kueue's side of `explain`: causes and fixes. `explanation.py` has the order of the questions."""

from reprieve.diagnosis.scheduler import Diagnosis
from reprieve.kueue.diagnosis.explanation import explain_workload, in_brief

DIAGNOSIS = Diagnosis(explain_workload, in_brief)
