"""This module is Kueue's side of an audit. It turns files into work, and adds what only their end shows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from reprieve.auditing.narration import pods_by_node
from reprieve.auditing.scheduler import ASSUMED_RELEASE, AuditConfig, HistorySummary
from reprieve.auditing.totals import poor_replay
from reprieve.auditing.verdicts import PROTECTED_VICTIM, doubted, updated
from reprieve.common.wording import some
from reprieve.history.changes import Step
from reprieve.history.merging import steps_of
from reprieve.history.sources import Source
from reprieve.kueue.auditing.cluster import EPOCH
from reprieve.kueue.auditing.rebuild import Rebuilder
from reprieve.kueue.auditing.slices import Slice, slices_of
from reprieve.kueue.auditing.verdicts import CIRCUMSTANTIAL
from reprieve.kueue.versions.notices import release_notices
from reprieve.kueue.versions.release import GIVEN, Release, stated
from reprieve_models import AuditedDecision, InputError, Notice

_STEPS_PER_TICK = 500
"""Bounds the steps of the history that are read between two reports of progress."""
_ENOUGH_TO_COMPARE = 5
"""With fewer decisions than this, a poor rate of replay does not withdraw any verdict."""
_ADVICE = {
    PROTECTED_VICTIM: "Protections hold only while `reprieve control` leads and acts in these queues. "
    "Look at whether it did at those times, and at the status of the PreemptionPolicy.",
    "repeated-preemptor": "Others take the room that it frees. Look at borrowingLimit and queueingStrategy "
    "in the queues involved, and at how long victims take to stop.",
    "victims-readmitted-first": "Nothing holds freed quota for the preemptor. Look at queueingStrategy, at "
    "the borrowingLimit of the victims' queues, and at their terminationGracePeriodSeconds.",
    "queue-loop": "Look at reclaimWithinCohort and borrowWithinCohort.maxPriorityThreshold in these queues. "
    "With fair sharing, look at their weights and at preemptionStrategies. The rules of a PreemptionConfig "
    "can also make a loop.",
    "most-evicted": "Look at its priority class, and at whether its queue's nominalQuota covers it.",
    "lost-work": "Look at the queue's nominalQuota against what it borrows, at the lendingLimit of those who "
    "reclaim, and at how often its jobs save checkpoints.",
    "skipped-flavor": "Look at flavorFungibility and at the order of flavors in these queues.",
}


_RULES = {
    "K0": "The queue is active, each pod set may take its flavors, and the request may evict at all.",
    "K1": "Each victim holds what is lacking, and the queue's policy or PreemptionConfig allows taking it.",
    "K2": "A queue reclaims from others only to regain its own quota, unless borrowWithinCohort allows more.",
    "K3": "The preemptor fits once its victims are gone.",
    "K4": "A queue that reclaims its own quota does not end up borrowing.",
    "K5": "Each victim's queue still borrows when it is taken and, with fair sharing, has the larger share.",
    "K6": "Every pod has a node with room, within the topology that it requires.",
    "M1": "Each moved job is within the rescueLimits: by default, no higher in priority and not just moved.",
    "M2": "Each moved job runs on a node that the rescued job gets.",
    "M3": "An admission alone starts each moved job again, with the flavors and the quota that it has.",
    "M4": "The rescued job has its quota while the moved jobs keep theirs.",
    "M5": "The rescued job and the moved jobs all have nodes with room, within their topologies.",
    "A1": "An admission that reprieve writes charges the Workload's own queue for all that it requests.",
    "A2": "reprieve undoes an admission only if it crossed one of its own, and the two do not both fit.",
}


class KueueHistory:
    """This is the `History` of a Kueue cluster, read from audit logs, or from a dump and watch streams."""

    rules: Mapping[str, str] = _RULES
    advice: Mapping[str, str] = _ADVICE

    def __init__(self, sources: Sequence[Source], config: AuditConfig, tick: Callable[[], None]) -> None:
        self._sources, self._config, self._tick = sources, config, tick
        self._forms = {each.form for each in sources}
        self._rebuilder = Rebuilder(config.selection, has_streams=self._forms != {"dump"})
        if "audit" in self._forms:  # A log of Kueue's API group has every write to them, and few are made.
            self._rebuilder.streamed.add("PreemptionConfig")
        for manifest in stated(config.version, config.gates):
            self._rebuilder.cluster.state(GIVEN, manifest)

    def work(self) -> Iterator[Slice]:
        steps = self._ticking(steps_of(self._sources, self._tick))
        return slices_of(self._rebuilder.cases(steps), self._config, self._rebuilder.asked)

    def summary(self, decisions: list[AuditedDecision]) -> HistorySummary:
        rebuilder = self._rebuilder
        if not rebuilder.cluster:
            causes = [each.message for each in rebuilder.gaps.notices()]
            files = some(each.origin for each in self._sources)
            raise InputError(causes[0] if causes else f"{files}: found no Kueue objects")
        release = rebuilder.cluster.release()
        suspect = len(decisions) >= _ENOUGH_TO_COMPARE and any(poor_replay(decisions, release.scheduler))
        for index, decision in enumerate(decisions):
            decision = rebuilder.gaps.weighed(self._with_starts(decision))
            decisions[index] = _without_circumstantial(decision) if suspect else decision
        decisions.sort(key=lambda each: (each.time, each.id))
        others = sorted(rebuilder.others, key=lambda each: each.time)
        times = [rebuilder.start, *(each.time for each in decisions), *(each.time for each in others)]
        return HistorySummary(
            decisions=decisions,
            other_evictions=others,
            warnings=[*rebuilder.gaps.notices(), *self._shortcomings(), *self._of(release)],
            start=min(filter(None, times), default=None),
            end=rebuilder.cluster.clock if rebuilder.cluster.clock > EPOCH else None,
            scheduler=release.scheduler,
            queues=rebuilder.queues,
            workloads=rebuilder.workloads,
        )

    def _ticking(self, steps: Iterable[Step]) -> Iterator[Step]:
        for index, step in enumerate(steps):
            if index % _STEPS_PER_TICK == 0:
                self._tick()
            yield step

    def _with_starts(self, decision: AuditedDecision) -> AuditedDecision:
        starts = self._rebuilder.starts
        newcomer, *evictions = (
            each.model_copy(update={"started": starts.get((decision.id, each.name))})
            for each in (decision.newcomer, *decision.evictions)
        )
        for index, each in enumerate(evictions if decision.kind == "move" else ()):
            place, goal = self._rebuilder.places.get((decision.id, each.name)), decision.evictions[index]
            arrived = place is not None and pods_by_node(place) == pods_by_node(goal.moved_to or {})
            evictions[index] = each.model_copy(update={"arrived": arrived})
        return updated(decision, newcomer=newcomer, evictions=evictions)

    def _shortcomings(self) -> Iterator[Notice]:
        cluster, streamed = self._rebuilder.cluster, self._rebuilder.streamed
        if self._forms == {"dump"}:
            yield Notice(
                code="lone-dump",
                message="A dump alone has no history. It keeps only the last eviction of each Workload that "
                "still exists, and not the state before it, so nothing can be judged. Add an audit log or "
                "watch streams.",
            )
            return
        if not cluster.has("Configuration"):
            message = (
                "No Kueue Configuration was given. Assumed the defaults: no fair sharing, and no excluded "
                "or transformed resources."
            )
            yield Notice(code="default-configuration", message=message)
        if missing := [
            kind for kind in ("ClusterQueue", "LocalQueue", "ResourceFlavor") if not cluster.has(kind)
        ]:
            message = (
                f"The input has no {' and no '.join(missing)}. Add a dump from the start of the history."
            )
            yield Notice(code="no-starting-state", message=message)
        unfollowed = [
            kind
            for kind in ("Workload", "ClusterQueue", "Cohort", "PreemptionConfig", "PreemptionPolicy")
            if kind not in streamed
        ]
        if "audit" not in self._forms and (kinds := list(filter(cluster.has, unfollowed))):
            message = f"There is no watch of {some(kinds)} objects, so changes to them are not seen."
            yield Notice(code="unwatched-kind", message=message)

    def _of(self, release: Release) -> Iterator[Notice]:
        yield from release_notices(release)
        if len(versions := list(dict.fromkeys(self._rebuilder.versions))) > 1 and not self._config.version:
            names = ", then ".join(str(each or "a custom build") for each in versions)
            message = f"The user agent shows Kueue {names}. Each decision was judged by the one that made it."
            yield Notice(code="kueue-upgraded", message=message)
        unknown = {"version": release.version is None, "feature gates": not release.shows_gates}
        if self._forms != {"dump"} and (what := " or ".join(filter(unknown.get, unknown))):
            gates = "" if release.shows_gates else " with its default gates"
            message = (
                f"The input does not show Kueue's {what}. Assumed {release.modelled}{gates}, and accused "
                "only where the other possibilities agree. Give the manager's Deployment, or "
                "--kueue-version and --feature-gates."
            )
            yield Notice(code=ASSUMED_RELEASE, message=message)


def _without_circumstantial(decision: AuditedDecision) -> AuditedDecision:
    notes = [each for each in decision.notes if each.code != CIRCUMSTANTIAL]
    if notes == decision.notes or decision.verdict != "illegal":
        return decision
    doubt = Notice(code="other-version", message="Too few decisions reproduce to trust our rules here.")
    return doubted(updated(decision, notes=notes), doubt)
