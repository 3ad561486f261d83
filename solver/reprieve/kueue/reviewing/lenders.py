"""This module finds the ClusterQueues that only hold quota for the others in their cohort."""

from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.reviewing.namespaces import namespace_for
from reprieve.kueue.reviewing.others import OtherQueues
from reprieve_models.queues import LocalQueue


def lenders_in(snapshot: Snapshot) -> dict[str, bool]:
    """Return the queues to which no LocalQueue leads, and whose quota the others can borrow.

    Each comes with whether it is closed to jobs on purpose, in which case it promises nothing. A tree with no
    LocalQueue at all has no such queue, since its LocalQueues may be kept elsewhere.
    """
    reached = {each.cluster_queue for each in snapshot.store.models("LocalQueue", LocalQueue).values()}
    found = {}
    for tree in (each for each in snapshot.forest.trees if not reached.isdisjoint(each.queues)):
        others = OtherQueues(snapshot.table(tree))
        for name in sorted(tree.queues.keys() - reached):
            index, queue = tree.queues[name], snapshot.forest.queues[name]
            pairs = tree.members[index].quotas
            if any(others.least_available(index, pair) < tree.quota(pair).total[index] for pair in pairs):
                found[name] = queue.stop_policy != "None" or namespace_for(queue) is None
    return found
