"""This package reviews Kueue's configuration: its guarantees, validity and queue tree, and changes to it."""

from reprieve.cluster import Cluster, state_as
from reprieve.kueue.cache.admissibility import refusal
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.judging.options import JudgingOptions
from reprieve.kueue.rescuing.judging import judge_rescue
from reprieve.kueue.reviewing import objects, settings
from reprieve.kueue.reviewing.exposure import KueueExposure
from reprieve.kueue.reviewing.guarantees import judged
from reprieve.kueue.reviewing.loops import loop_check
from reprieve.kueue.reviewing.queues import roots_of
from reprieve.kueue.reviewing.running import running_changes
from reprieve.kueue.reviewing.validation import faults
from reprieve.kueue.state import KueueState
from reprieve.reviewing.scheduler import Reviewing
from reprieve_models import Plan


def _snapshot(cluster: Cluster) -> Snapshot:
    return state_as(cluster, KueueState).snapshot


def _rescue(cluster: Cluster, name: str) -> Plan | None:
    """A Workload is taken alone, so a rescue that only has to wait counts."""
    snapshot = _snapshot(cluster)
    if not snapshot.policies or refusal(snapshot, snapshot.pending[name]):
        return None
    answer = judge_rescue(Attempt(cluster, name, JudgingOptions()))
    return None if answer.kind == "cannot" else answer.plan


REVIEWING = Reviewing(
    setting_kinds=objects.SETTING_KINDS,
    replaced_kinds=objects.replaced_kinds,
    stand_ins=objects.stand_ins,
    is_patch=objects.is_patch,
    faults=faults,
    rejecting_codes=(),
    guarantees=lambda cluster, effort: (
        each for _, own in judged(_snapshot(cluster), effort) for each in own
    ),
    settings=lambda cluster: settings.ineffective(_snapshot(cluster)),
    caveats=lambda cluster: settings.caveats(state_as(cluster, KueueState)),
    roots=lambda cluster: roots_of(_snapshot(cluster), cluster.now),
    exposure=lambda cluster: KueueExposure(_snapshot(cluster), cluster.now),
    running=lambda before, after: running_changes(_snapshot(before), _snapshot(after)),
    sheets=lambda before, after: objects.sheets(_snapshot(before).store, _snapshot(after).store),
    rescue=_rescue,
    loops=lambda cluster, deadline: loop_check(_snapshot(cluster), deadline),
)
