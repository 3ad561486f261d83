"""The time to build plain jobs, and that of an update and a decision beside the same from manifests."""

from statistics import median

import reprieve
from benchmarks.measuring import in_new_process, require
from benchmarks.yardstick import timed, yardstick_ms
from reprieve import Job, Queue
from tests import builders as b
from tests.plain.worlds import World, ago, twin, workload

QUEUES, RUNS, UPDATES = 100, 5, 40


def measure(small):
    jobs = 500 if small else 10_000
    building, ours, theirs = in_new_process(_timed, jobs)
    ratio = f"{ours / theirs:.2f} ({ours:.1f} ms over {theirs:.1f} ms)"
    return {
        "targets": [
            (f"Building {jobs:,} plain jobs", f"{building:.2f} yardsticks", "2"),
            ("An `update` and a decision on those, over the same from manifests", ratio, "1.5"),
        ]
    }


def _world(jobs):
    """The cluster is full. Every second queue borrows what the one before it does not use."""
    guarantee = {"gpu": jobs * 2 // QUEUES}
    queues = [Queue("org"), *(Queue(f"lab{n}", parent="org") for n in range(10))]
    queues += [Queue(f"q{n}", parent=f"lab{n % 10}", guarantee=guarantee) for n in range(QUEUES)]
    running = [
        Job(
            f"j{n}",
            queue=f"q{n % QUEUES | (n % 7 == 0)}",
            requests={"gpu": (1, 1, 2, 4)[n // QUEUES % 4] if jobs % 400 == 0 else 2},
            priority=n % 3,
            submitted=(since := ago(1 + n % 997)),
            started=since,
        )
        for n in range(jobs)
    ]
    return World(queues, running, [])


def _timed(jobs):
    building = median(timed(lambda: _world(jobs).cluster())[1] for _ in range(RUNS)) / yardstick_ms()
    world = _world(jobs)
    plain, manifests, times = world.cluster(), twin(world), []
    for n in range(UPDATES):
        job = Job(f"new{n}", queue=f"q{2 * n}", requests={"gpu": 4}, priority=5, submitted=b.NOW)
        plan, ours = timed(_decided, plain, job, job.name)
        other, theirs = timed(_decided, manifests, workload(job), f"{job.queue}/{job.name}")
        require(plan.victims and plan.measures == other.measures, plan, "is not that of its twin")
        times.append((ours, theirs))
    return building, *map(median, zip(*times, strict=True))


def _decided(cluster, new, name):
    return reprieve.solve(cluster.update([new]), name)
