"""One document: `slots`, and `jobs` with a `size`, a `priority` and whether each is `running`."""

from reprieve.reading.decoding import as_json, model_of
from reprieve.reading.foreign import Reading
from reprieve.store import Entry
from reprieve_models.record import record


@record
class Job:
    size: int
    priority: int = 0
    running: bool = True


@record
class Machine:
    slots: int
    jobs: dict[str, Job]
    key = ""

    def times(self):
        return []


def _entry(kind, document, origin):
    return Entry(kind, model_of(Machine, document), as_json(document), origin)


READING = Reading(["Machine"], ["slots"], lambda each: ("Machine", "") if "slots" in each else None, _entry)
