"""This module warns of what had to be assumed about a partition as a whole."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from reprieve.common.wording import some
from reprieve.yunikorn.amounts import Amounts, total
from reprieve.yunikorn.partition import AllocatedPod, Partition
from reprieve_models import Notice
from reprieve_models.yunikorn import Application, ClusterInfo, PartitionInfo

OTHER_VERSION = "yunikorn-version"
_MODELLED_CORE = "be3bb48"


def build_notices(clusters: Sequence[ClusterInfo]) -> Iterator[Notice]:
    """Warn if the dump is from another build. The shim reports its version, and its commit of the core."""
    builds = (build for each in clusters for build in each.rm_build_information)
    named = (each for each in builds if each.version or each.core)
    if build := next((each for each in named if not each.core.startswith(_MODELLED_CORE)), None):
        message = (
            f"The dump is from YuniKorn {(build.version or build.core)[:40]}, which is not modelled. The "
            f"model is core {_MODELLED_CORE} with YUNIKORN-3442 and -3506. Without those fixes, YuniKorn "
            "keeps at most two victims and ignores a node's free space, so its choice may differ."
        )
        yield Notice(code=OTHER_VERSION, message=message)


def partition_notices(
    partition: Partition, info: PartitionInfo, strays: Sequence[Application]
) -> Iterator[Notice]:
    """Yield a partition's warnings. `strays` are the applications whose queue it does not have."""
    if info.preemption_enabled is None:
        yield Notice(
            code="older-release",
            message="The dump has no preemptionEnabled, so it may be from an older YuniKorn that chooses "
            "other victims. Preemption is taken to be on.",
        )
    yield from _opt_outs(partition)
    yield from _unknown_in_facts(partition)
    if lost := [each.name for each in strays if each.allocations or each.requests]:
        text = f"Left out, because their queue is not in the dump: applications {some(lost)}."
        yield Notice(code="unknown-queue", message=text)
    if places := _not_adding_up(partition):
        yield Notice(
            code="inconsistent-dump",
            message=f"The usage of {some(places)} is not the sum of the allocations there. A busy cluster "
            "changes while its dump is written. The usage is taken as reported.",
        )


def _opt_outs(partition: Partition) -> Iterator[Notice]:
    facts, cached = partition.facts, partition.cache.pods if partition.cache else {}
    assumed = []
    if facts.allow_preempt_self is None and (pods := [p for p in partition.pods if p.name not in cached]):
        who = f"{some([pod.name for pod in pods])} did not opt" if cached else "no pod has opted"
        assumed.append(f"{who} out of preemption")
    asks = [ask.name for ask in partition.asks.values() if ask.name not in cached]
    if facts.allow_preempt_other is None and asks:
        assumed.append(f"{some(asks) if cached else 'every ask'} may preempt")
    if assumed:
        text = (
            f"Neither rmDiagnostics nor facts say otherwise, so it is assumed that {' and '.join(assumed)}."
        )
        yield Notice(code="opt-outs-assumed", message=text)


def _unknown_in_facts(partition: Partition) -> Iterator[Notice]:
    """Warn of names in the facts that the dump lacks, as a misspelt one would silently protect nothing."""
    facts = partition.facts
    keys = {*(facts.allow_preempt_self or ()), *(facts.allow_preempt_other or ())}
    unknown = keys - partition.rows.keys() - partition.asks.keys() if keys else set()
    if facts.predicates:
        unknown |= {*facts.predicates.denied_nodes, *facts.predicates.must_evict} - partition.nodes.keys()
        unknown |= frozenset().union(*facts.predicates.must_evict.values()) - partition.rows.keys()
    if unknown:
        text = f"The facts name {some(unknown)}, which partition {partition.name} of the dump does not have."
        yield Notice(code="unknown-in-facts", message=text)


def _not_adding_up(partition: Partition) -> list[str]:
    leaves = {path: queue.allocated for path, queue in partition.queues.items() if queue.leaf}
    nodes = {name: node.allocated for name, node in partition.nodes.items()}
    return [
        *_differing(leaves, partition.pods, lambda pod: pod.queue),
        *_differing(nodes, partition.pods, lambda pod: pod.node),
    ]


def _differing(
    reported: Mapping[str, Amounts], pods: Sequence[AllocatedPod], place: Callable[[AllocatedPod], str]
) -> list[str]:
    held = defaultdict(list)
    for pod in pods:
        held[place(pod)].append(pod.resource)
    return [
        name
        for name, usage in reported.items()
        if total(held[name]) != {resource: amount for resource, amount in usage.items() if amount}
    ]
