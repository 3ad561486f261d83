"""This module infers what a lost write did, where the object's next whole version leaves no doubt."""

from dataclasses import replace
from datetime import datetime, timedelta

from reprieve.history.changes import HistoryGap, Revision
from reprieve.kueue.auditing.cases import workload_of
from reprieve.kueue.auditing.deviations import as_admitted
from reprieve.kueue.auditing.evidence import holds_quota, new_eviction
from reprieve.kueue.cache.holdings import is_pending
from reprieve_models.kubernetes import Object

_IN_FLIGHT = timedelta(seconds=5)
"""Bounds how long before its write a condition may be dated."""
_GRAIN = timedelta(seconds=1)
"""The precision of the times in Kubernetes objects."""


def is_final(hole: HistoryGap, old: Revision) -> bool:
    """Whether the lost write removed the object: it was being deleted, and is never seen again."""
    model = old.entry.model if old.entry else None
    is_deleted = hole.is_delete or (isinstance(model, Object) and model.deleted is not None)
    return is_deleted and (hole.following is None or hole.following.uid != old.uid)


def substitute(hole: HistoryGap, old: Revision | None, now: datetime) -> Revision | None:
    """Return a substitute for a lost creation or eviction, so that its decision keeps its parties.

    The object stays in doubt.
    """
    following = hole.following
    if not (following and following.entry and (after := workload_of(following.entry))):
        return None
    change = replace(following, position=hole.position, version=None, time=now)
    if old is None and holds_quota(after) and after.has("Evicted"):
        return replace(change, how="created", entry=as_admitted(following.entry))
    if old is None:
        return replace(change, how="created") if is_pending(after) and not after.has("Evicted") else None
    before = workload_of(old.entry)
    if not (old.entry and before and old.uid == following.uid and holds_quota(before)):
        return None
    evicted = new_eviction(before, after)
    since = evicted and evicted.last_transition_time
    if since and now - _IN_FLIGHT <= since <= now + _GRAIN:
        return replace(change, entry=as_admitted(old.entry, evicted_like=following.entry))
    return None
