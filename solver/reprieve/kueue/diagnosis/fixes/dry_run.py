"""A dry run of Kueue's cycles with a few objects changed, quick enough to be asked hundreds of times."""

from collections.abc import Sequence

from reprieve.diagnosis.editing import Json, PatchSet, written
from reprieve.kueue.cache.admissibility import cluster_queue, refusal
from reprieve.kueue.cycle.heads import request_of
from reprieve.kueue.diagnosis.analysis import Analysis
from reprieve.kueue.diagnosis.causes.faults import runs_alone
from reprieve.kueue.diagnosis.fixes.job_changes import JobManifest
from reprieve.kueue.forecast import Forecast, Moment, Prediction, QueuedWorkload
from reprieve.kueue.greedy import GreedyView, admits_at_once
from reprieve.kueue.jobs.eligibility import SUBMITTED
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.reading.manifests import entries, identity
from reprieve.search.problem import Cutoff
from reprieve.store import collect

_OF_THE_JOB = ("Workload", "WorkloadPriorityClass", *SUBMITTED)
"""The kinds of object in which a patch changes only the job, and nothing that others depend on."""


def applied(analysis: Analysis, patch_set: PatchSet, job: tuple[str, str]) -> tuple[Analysis, list[Json]]:
    """Return the cluster with all changes but those to the job, which twins share; and the job's objects."""
    objects = written(analysis.snapshot.store, patch_set, job)
    own = [each for each in objects if identity(each)[0] in _OF_THE_JOB]
    return analysis.variant([each for each in objects if each not in own]), own


class DryRun:
    """A test of patches for one Workload: would Kueue start it if they were applied?"""

    def __init__(
        self, analysis: Analysis, name: str, cutoff: Cutoff, rivals: Sequence[QueuedWorkload] | None = None
    ) -> None:
        """`rivals` have their turns too. Without that argument, the Workload is taken alone."""
        self.analysis, self.rivals, self._cutoff = analysis, rivals or (), cutoff
        self._is_alone = rivals is None
        self.request = analysis.state.request(name)
        self.job = JobManifest(analysis.snapshot, self.request.workload)
        self._answers: dict[object, bool | Prediction] = {}

    def works(self, patch_set: PatchSet) -> bool:
        """Whether Kueue starts the Workload after these changes."""
        return self.answer(patch_set) is True

    def answer(self, patch_set: PatchSet) -> bool | Prediction:
        """Return whether it starts; or, where only its rivals keep it from starting, what happens instead."""
        key = frozenset(patch_set.items())
        if key not in self._answers:
            self._cutoff.check_time()
            self._answers[key] = self._tried(*changed) if (changed := self._changed(patch_set)) else False
        return self._answers[key]

    def _tried(self, moment: Moment, ours: QueuedWorkload) -> bool | Prediction:
        request, entry = moment.head(ours)
        if not runs_alone(moment, ours):
            return False
        if entry.victims and not admits_at_once(
            GreedyView(Preemptor(request), gone=entry.nomination.victims)
        ):
            return False
        rivals = self.rivals
        if rivals and ours.queue != self.request.queue.name:
            rivals = self.analysis.line(ours.queue)
        elif not self._is_alone and ours.workload.created != self.request.workload.created:
            passing = (each for each in self.analysis.line(ours.queue) if each.rank < ours.rank)
            rivals = list(
                {each.name: each for each in (*rivals, *passing) if each.name != ours.name}.values()
            )
        prediction = Forecast(moment, [*rivals, ours]).predict(ours.name, self._cutoff) if rivals else None
        return True if prediction is None or prediction.starts else prediction

    def _changed(self, patch_set: PatchSet) -> tuple[Moment, QueuedWorkload] | None:
        """Return the cluster and the Workload after the patches, or None if Kueue would then not try it."""
        variant, own = applied(self.analysis, patch_set, self.job.target)
        snapshot = variant.snapshot
        workload = self.job.workload_after(snapshot.store, collect(entries([("fix", own)], with_jobs=True)))
        queue = None if refusal(snapshot, workload) else cluster_queue(snapshot, workload)
        return (
            (variant.moment, QueuedWorkload.of(request_of(snapshot, workload, queue.name))) if queue else None
        )
