"""Kueue's cycle on a cluster with a few objects changed, quickly enough to be asked hundreds of times."""

from collections.abc import Sequence

from reprieve.diagnosis.editing import Turns, written
from reprieve.kueue.cache.admissibility import cluster_queue, refusal
from reprieve.kueue.cycle import request_of
from reprieve.kueue.diagnosis.causes.faults import runs_alone
from reprieve.kueue.diagnosis.fixes.job_changes import Subject
from reprieve.kueue.diagnosis.outlook import Outlook
from reprieve.kueue.forecast import Fate, Forecast, Moment, Waiter
from reprieve.kueue.greedy import View, admits_at_once
from reprieve.kueue.jobs.eligibility import SUBMITTED
from reprieve.kueue.jobs.workloads import with_workloads
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.reading.manifests import entries
from reprieve.search.problem import Cutoff
from reprieve.store import collect
from reprieve_models.workloads import Workload

_OF_THE_JOB = ("Workload", "WorkloadPriorityClass", *SUBMITTED)


class Probe:
    def __init__(self, outlook: Outlook, name: str, cutoff: Cutoff, rivals: Sequence[Waiter] = ()) -> None:
        """`rivals` have their turns too. With none, the Workload is taken alone."""
        self.outlook, self.rivals, self._cutoff = outlook, rivals, cutoff
        self.request = outlook.state.request(name)
        self.subject = Subject(outlook.snapshot, self.request.workload)
        self._answers: dict[object, bool | Fate] = {}

    def works(self, turns: Turns) -> bool:
        """Whether Kueue starts the Workload after these changes."""
        return self.answer(turns) is True

    def answer(self, turns: Turns) -> bool | Fate:
        """Return its fate where only the rivals keep it from starting."""
        key = frozenset(turns.items())
        if key not in self._answers:
            self._cutoff.check_time()
            self._answers[key] = self._tried(*changed) if (changed := self._changed(turns)) else False
        return self._answers[key]

    def _tried(self, moment: Moment, ours: Waiter) -> bool | Fate:
        request, entry = moment.head(ours)
        if not runs_alone(moment, ours):
            return False
        if entry.victims and not admits_at_once(View(Preemptor(request), gone=entry.nomination.victims)):
            return False
        rivals = self.rivals
        if rivals and ours.queue != self.request.queue.name:
            rivals = self.outlook.line(ours.queue)
        fate = Forecast(moment, [*rivals, ours]).fate(ours.name, self._cutoff) if rivals else None
        return True if fate is None or fate.starts else fate

    def _changed(self, turns: Turns) -> tuple[Moment, Waiter] | None:
        """A change to the job alone leaves the cluster as it is, with all that is known of it."""
        before, moment = self.outlook.snapshot, self.outlook.moment
        objects = written(before.store, turns, self.subject.target)
        changes = with_workloads(before.store, collect(entries([("fix", objects)], with_jobs=True)))
        if others := {kind: each for kind, each in changes.items() if kind not in _OF_THE_JOB}:
            moment = Moment(before.changed(before.store.changed(others), others), self.outlook.cluster.now)
        entry = changes.get("Workload", {}).get(self.request.workload.key)
        workload = entry.model if entry and isinstance(entry.model, Workload) else self.request.workload
        queue = None if refusal(moment.snapshot, workload) else cluster_queue(moment.snapshot, workload)
        return (moment, Waiter.of(request_of(moment.snapshot, workload, queue.name))) if queue else None
