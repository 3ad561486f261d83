"""This package audits YuniKorn's past preemptions, from its state dumps and its events."""

from reprieve.auditing.scheduler import Auditing
from reprieve.yunikorn.auditing.history import YuniKornHistory
from reprieve.yunikorn.reading.history import is_yunikorns

AUDITING = Auditing("yunikorn", YuniKornHistory, claims=is_yunikorns)
