"""YuniKorn's side of `explain`: causes and fixes. `explanation.py` has the order of the questions."""

from reprieve.diagnosis.scheduler import Diagnosis
from reprieve.yunikorn.diagnosis.explanation import explain_ask, in_brief

DIAGNOSIS = Diagnosis(explain_ask, in_brief)
