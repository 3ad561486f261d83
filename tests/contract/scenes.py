"""Small clusters that the backend's tests share."""

from tests import builders as b

NEW = "ours/new"
SMALL = [f"theirs/small-{index}" for index in range(4)]


def labelled(workload, **labels):
    workload["metadata"]["labels"] = labels
    return workload


def lent_out(*extra, **large):
    """All 8 GPUs are lent to four small jobs and an older large one, and a job wants 4 of them back."""
    return [
        b.flavor(),
        *b.queue("ours", 8),
        *b.queue("theirs", 0),
        *(b.running(name, 1, minutes=5 + index) for index, name in enumerate(SMALL)),
        labelled(b.running("theirs/large", 4, minutes=120), **large),
        b.pending(NEW, 4),
        *extra,
    ]
