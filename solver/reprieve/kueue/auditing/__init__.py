"""This package audits Kueue.

It rebuilds each past preemption from the writes to Kueue's objects, and judges it.
"""

from reprieve.auditing.scheduler import Auditing
from reprieve.kueue.auditing.history import KueueHistory

AUDITING = Auditing("kueue", KueueHistory, claims=lambda source: True)
