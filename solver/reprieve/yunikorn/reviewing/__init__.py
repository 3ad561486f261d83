"""This package reviews YuniKorn's configuration: its guarantees, its validity, its queue tree and changes to
it.
"""

from collections.abc import Iterator

from reprieve.cluster import Cluster, state_as
from reprieve.reviewing.scheduler import Effort, Reviewing
from reprieve.yunikorn.diagnosis.quirks import quirks
from reprieve.yunikorn.reading.documents import CONFIG, DUMP
from reprieve.yunikorn.reviewing import objects
from reprieve.yunikorn.reviewing.exposure import YuniKornExposure
from reprieve.yunikorn.reviewing.guarantees import GuaranteeProver, guarantees_of
from reprieve.yunikorn.reviewing.queues import root_of
from reprieve.yunikorn.reviewing.validation import faults
from reprieve.yunikorn.state import YuniKornState
from reprieve_models import Notice
from reprieve_models.reviews import Guarantee, QueueNode


def _state(cluster: Cluster) -> YuniKornState:
    return state_as(cluster, YuniKornState)


def _guarantees(cluster: Cluster, effort: Effort) -> Iterator[Guarantee]:
    for indexed, headroom in objects.headrooms(_state(cluster)):
        prefix = objects.prefix_of(indexed.partition)
        verdicts = GuaranteeProver(indexed, headroom).verdicts(effort, prefix)
        yield from guarantees_of(headroom, verdicts, prefix, knows_nodes=bool(indexed.partition.nodes))


def _roots(cluster: Cluster) -> Iterator[QueueNode]:
    for indexed, headroom in objects.headrooms(_state(cluster)):
        yield root_of(indexed.partition, GuaranteeProver(indexed, headroom).verdicts(Effort(queues=())))


def _settings(cluster: Cluster) -> Iterator[Notice]:
    for partition, *_ in _state(cluster).partitions:
        for queue in partition.queues.values():
            yield from quirks(partition, queue)
        yield from (each for each in partition.notices if each.code == "unreadable-property")


def _caveats(cluster: Cluster) -> Iterator[Notice]:
    text = "The nodes are taken as one, and an ask to come after its preemption delay."
    yield Notice(code="nodes-assumed", message=text)


REVIEWING = Reviewing(
    setting_kinds=(CONFIG, DUMP),
    replaced_kinds=lambda new, base, partial: [CONFIG],
    stand_ins=objects.stand_ins,
    is_patch=lambda old, new: False,
    faults=faults,
    rejecting_codes=("invalid-configuration",),
    guarantees=_guarantees,
    settings=_settings,
    caveats=_caveats,
    roots=_roots,
    exposure=lambda cluster: YuniKornExposure(_state(cluster)),
    running=lambda before, after: objects.running_changes(_state(before), _state(after)),
    sheets=lambda before, after: objects.sheets(_state(before), _state(after)),
)
