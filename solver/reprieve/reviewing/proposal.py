"""This module builds the two sides of a review, from clusters or from files that need not be valid."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from reprieve.cluster import Cluster, Manifest, scheduler_of, state_of, twinned
from reprieve.reading.files import StrPath, read_paths
from reprieve.reading.manifests import entries, identity
from reprieve.reviewing.overlay import ManifestLayers, as_applied
from reprieve.reviewing.scheduler import ASSUMED, Reviewing
from reprieve.schedulers import parts
from reprieve.store import Changes, Store, collect
from reprieve_models import InputError, Notice
from reprieve_models.preemption_policies import KIND as POLICY
from reprieve_models.preemption_policies import PreemptionPolicy
from reprieve_models.reviews import Rejection

Source = Cluster | StrPath | Sequence[StrPath | Manifest]
_EMPTY = Store({})


@dataclass
class ReviewSide:
    """This is one side of a review, the base or the new configuration, as it was given."""

    origin: str
    changes: Changes
    cluster: Cluster | None = None
    notices: list[Notice] = field(default_factory=list)
    unread: list[Rejection] = field(default_factory=list)
    """The faults of objects that are left out, as they have no meaning to review."""
    is_patch: bool = False


def sides(
    new: Source, base: Source | None, partial: bool | None, exclude: Iterable[str]
) -> tuple[Cluster, Cluster | None, list[Rejection]]:
    """Return the new cluster and the base, with the same jobs in both, and the faults of what was unread."""
    old = None if base is None else _read(base, _EMPTY, exclude, "base", False)
    before = _stored(_EMPTY, old) if old else _EMPTY
    proposed = _read(new, before, exclude, "cluster", partial)
    given = [each for each in (old, proposed) if each]
    scheduler = _scheduler(given)
    kinds = {kind for each in given for kind in each.changes}
    moment = max((each.cluster.now for each in given if each.cluster), default=None)
    if old is None:
        return _indexed(_stored(_EMPTY, proposed), proposed, scheduler, kinds, moment), None, proposed.unread
    jobs = {kind: own for kind, own in proposed.changes.items() if kind not in scheduler.setting_kinds}
    before = _with(before, jobs)
    after = _over(before, proposed, scheduler, proposed.is_patch or None if partial is None else partial)
    base_cluster = _indexed(before, old, scheduler, kinds, moment)
    return _indexed(after, proposed, scheduler, kinds, base_cluster.now), base_cluster, proposed.unread


def _read(
    source: Source, under: Store, exclude: Iterable[str], name: str, partial: bool | None
) -> ReviewSide:
    if isinstance(source, Cluster):
        store = state_of(source).store
        changes: Changes = {kind: dict(own) for kind, own in store.kinds.items() if own}
        return ReviewSide(name, changes, source, list(store.remarks))
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(paths, Sequence) or not all(
        isinstance(each, str | os.PathLike | Mapping) for each in paths
    ):
        raise InputError(f"expected a Cluster or paths, not {type(source).__name__}", field=name)
    pile = ManifestLayers(under)
    for path in paths:
        pile.add([(name, path)] if isinstance(path, Mapping) else read_paths([path], exclude))
    unread = list(_set_aside(pile, under))
    origin = ", ".join(str(each) for each in paths if not isinstance(each, Mapping)) or name
    changes = twinned(under if partial else _EMPTY, pile.changes())
    return ReviewSide(origin, changes, None, pile.notices, unread, pile.patches_under)


def _set_aside(pile: ManifestLayers, under: Store) -> Iterator[Rejection]:
    """Take out each setting that cannot be read, and yield all its faults. What it would replace stays."""
    for scheduler in parts("reviewing"):
        for (kind, name), own in list(pile.manifests.items()):
            for origin, manifest in own if kind in scheduler.setting_kinds else ():
                try:
                    list(entries([(origin, manifest)]))
                except InputError:
                    known = under.entries(kind).get(name)
                    if not (faults := list(scheduler.faults(manifest, known and known.manifest()))):
                        raise
                    title = f"{kind} {name}".strip()
                    for path, why in faults:
                        yield Rejection(file=origin, object=title, field=path, message=why, is_reviewed=False)
                    del pile.manifests[kind, name]
                    if known:
                        pile.manifests[kind, name] = [(known.origin, known.manifest())]
                    break


def _scheduler(given: Sequence[ReviewSide]) -> Reviewing:
    kinds = {kind for each in given for kind in each.changes}
    kinds |= {rejection.object.partition(" ")[0] for each in given for rejection in each.unread}
    if (found := _having(kinds)) is None:
        said = [notice.message for each in given for notice in each.notices]
        raise InputError(". ".join(["found no queues to review", *said]), file=given[-1].origin)
    return found


def _having(kinds: set[str]) -> Reviewing | None:
    known: Sequence[Reviewing] = parts("reviewing")
    return next((each for each in reversed(known) if not kinds.isdisjoint(each.setting_kinds)), None)


def _with(store: Store, changes: Changes) -> Store:
    fresh = {
        kind: {key: each for key, each in own.items() if each is not store.entries(kind).get(key)}
        for kind, own in changes.items()
    }
    fresh = {kind: own for kind, own in fresh.items() if own}
    return store.changed(scheduler_of(store.changed(fresh)).implied(store, fresh)) if fresh else store


def _stored(under: Store, proposed: ReviewSide) -> Store:
    if proposed.cluster:
        return state_of(proposed.cluster).store
    return replace(_with(under, proposed.changes), remarks=tuple(proposed.notices))


def _over(before: Store, proposed: ReviewSide, scheduler: Reviewing, partial: bool | None) -> Store:
    own = {kind: each for kind, each in proposed.changes.items() if kind in scheduler.setting_kinds}
    stated = [kind for kind, each in own.items() if any(each.values())]
    existing = [kind for kind, each in before.kinds.items() if each]
    replaced = scheduler.replaced_kinds(stated, existing, partial)
    changes = as_applied(before, own)
    for kind in replaced:
        changes[kind] = dict.fromkeys(before.entries(kind)) | changes.get(kind, {})
    # Policies that a cluster holds may come from the chart. One that only a file had goes with that file.
    for key, policy in before.models(POLICY, PreemptionPolicy).items() if replaced else ():
        if partial is False or not policy.uid:
            changes.setdefault(POLICY, {}).setdefault(key, None)
    notices = list(proposed.notices)
    if not replaced and partial is None:
        text = (
            "The new objects are no whole configuration, so they are laid over the base, and what they "
            "leave out stays. --whole takes it as deleted."
        )
        notices.append(Notice(code="laid-over-base", message=text))
    return replace(_with(before, changes), remarks=tuple(notices))


def completed(store: Store) -> Store:
    """Return the store with the stand-ins that a review of it would add."""
    kinds = {kind for kind, own in store.kinds.items() if own}
    scheduler = _having(kinds)
    return _with_stand_ins(store, scheduler, kinds) if scheduler else store


def _with_stand_ins(store: Store, scheduler: Reviewing, kinds: set[str]) -> Store:
    for warning, manifests in list(scheduler.stand_ins(store, kinds)):
        known = (store.entries(kind).get(key) for kind, key in map(identity, manifests))
        added = entries(zip((each.origin if each else ASSUMED for each in known), manifests, strict=True))
        notice = Notice(code="objects-assumed", message=warning)
        store = replace(store.changed(collect(added)), remarks=(*store.remarks, notice))
    return store


def _indexed(
    store: Store, side: ReviewSide, scheduler: Reviewing, kinds: set[str], now: datetime | None
) -> Cluster:
    """Make a cluster of a store, with stand-ins for missing objects."""
    store = _with_stand_ins(store, scheduler, kinds)
    if side.cluster and store is state_of(side.cluster).store and now == side.cluster.now:
        return side.cluster
    times = (moment for own in store.kinds.values() for each in own.values() for moment in each.model.times())
    moment = now or max(times, default=datetime.fromtimestamp(0, UTC))
    return Cluster(scheduler_of(store, side.origin).of(store), moment, True)
