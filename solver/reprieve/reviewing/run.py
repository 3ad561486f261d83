"""This module has `review` and `queue_tree`, as users call them."""

import time
from collections.abc import Iterable, Iterator

from reprieve.cluster import Cluster, in_plain_words, state_of
from reprieve.common.wording import count
from reprieve.contract.options import Options
from reprieve.reviewing.changes import guarantee_changes
from reprieve.reviewing.comparing import compared
from reprieve.reviewing.proposal import Source, sides
from reprieve.reviewing.scheduler import Effort, Progress, reviewing_of
from reprieve_models import Notice
from reprieve_models.reviews import QueueTree, Rejection, Review


def review(
    cluster: Source,
    base: Source | None = None,
    *,
    partial: bool | None = None,
    exclude: Iterable[str] = (),
    time_limit: float = 60.0,
    progress: Progress | None = None,
) -> Review:
    """Prove or refute that each queue, when idle, gets its nominal quota whatever the others run.

    Args:
        cluster: A `Cluster`, or paths and manifests, each laid over those before it. Only those can
            have patches, objects that `load` refuses, or a YuniKorn `queues.yaml` with no dump.
        base: The same before the change. The jobs of either side are put in both.
        partial: Whether `cluster` has only what changes, so that what it leaves out is not deleted.
            By default it does if it has no ResourceFlavor while the base has one, or patches the base.
        exclude: Globs of files to leave out of folders.
        time_limit: Seconds for searches and replays. What is unsettled by then is null.
        progress: Is called with the part done and a label.
    """
    deadline = deadline_after(time_limit)
    return reviewed(*sides(cluster, base, partial, exclude), deadline, progress)


def deadline_after(time_limit: float) -> float:
    return time.monotonic() + Options(time_limit=time_limit).time_limit


@in_plain_words
def reviewed(
    new: Cluster, old: Cluster | None, unread: list[Rejection], deadline: float, progress: Progress | None
) -> Review:
    scheduler = reviewing_of(new)
    loops = scheduler.loops(new, (time.monotonic() + deadline) / 2)
    guarantees = list(scheduler.guarantees(new, Effort(deadline, progress=progress)))
    changes = None
    if old:
        earlier = scheduler.guarantees(old, Effort(deadline, progress=progress))
        changes = compared(old, new, guarantee_changes(earlier, guarantees))
    settings = list(dict.fromkeys(scheduler.settings(new)))
    told = {*scheduler.rejecting_codes, "unknown-field", *(each.code for each in settings)}
    warnings = [*scheduler.caveats(new), *(each for each in new.warnings if each.code not in told)]
    if time.monotonic() > deadline and (unsettled := sum(each.holds is None for each in guarantees)):
        text = f"Time ran out with {count(unsettled, 'guarantee')} unsettled. Raise --time-limit."
        warnings.insert(0, Notice(code="time-limit", message=text))
    return Review(
        scheduler=state_of(new).scheduler,
        guarantees=guarantees,
        rejections=[*unread, *_rejections(new, old)],
        settings=settings,
        loops=loops,
        changes=changes,
        warnings=warnings,
    )


def _rejections(new: Cluster, old: Cluster | None) -> Iterator[Rejection]:
    scheduler, store = reviewing_of(new), state_of(new).store
    origins = []
    for kind in scheduler.setting_kinds:
        for key, entry in sorted(store.entries(kind).items()):
            origins.append(entry.origin)
            known = old and state_of(old).store.entries(kind).get(key)
            faults = scheduler.faults(entry.manifest(), known.manifest() if known else None)
            for path, why in [*faults, *(("", each) for each in entry.ignored)]:
                yield Rejection(file=entry.origin, object=entry.title, field=path, message=why)
    for each in new.warnings:
        if each.code in scheduler.rejecting_codes:
            yield Rejection(file=origins[0], object="", field="", message=each.message)


@in_plain_words
def queue_tree(cluster: Cluster) -> QueueTree:
    """Return cohorts and queues with quota and usage, and the settings that cannot work as they read."""
    return QueueTree(roots=list(reviewing_of(cluster).roots(cluster)), warnings=cluster.warnings)
