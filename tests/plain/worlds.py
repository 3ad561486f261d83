"""Random plain clusters, and the same clusters written as Kueue's manifests with the tests' own builders."""

from datetime import timedelta
from typing import NamedTuple

import reprieve
from reprieve import Job, Node, Queue
from tests import builders as b

POLICIES = {
    "any": "Any",
    "lower-priority": "LowerPriority",
    "lower-or-newer": "LowerOrNewerEqualPriority",
    "never": "Never",
}
LEVELS = {"node": b.HOST, "rack": b.RACK}


class World(NamedTuple):
    queues: list
    jobs: list
    nodes: list

    def cluster(self):
        return reprieve.from_queues(*self, now=b.NOW)


def ago(minutes):
    return b.NOW - timedelta(minutes=minutes)


def world(random):
    """The jobs that wait are called `new` and `next`."""
    is_fair, has_racks = random.random() < 0.3, random.random() < 0.4
    queues = [Queue("org", guarantee={"gpu": random.choice([0, 0, 2])})]
    queues += [_queue(random, "lab", "org", is_fair)] if random.random() < 0.5 else []
    parents = [each.name for each in queues]
    leaves = [
        _queue(random, f"q{n}", parents[-1] if n == 0 else random.choice(parents), is_fair) for n in range(3)
    ]
    free = {f"n{n}": 4 for n in range(4 if has_racks else 0)}
    nodes = [Node(name, capacity={"gpu": 4}, within={"rack": f"r{n // 2}"}) for n, name in enumerate(free)]
    jobs, left = [], sum(each.guarantee["gpu"] for each in queues + leaves)
    for number in range(12):
        gpus, tasks = random.choice([1, 1, 2, 4]), random.choice([1, 1, 2])
        places = [name for name in random.sample(sorted(free), len(free)) if free[name] >= gpus][:tasks]
        if gpus * tasks <= left and (len(places) == tasks or not has_racks):
            left -= gpus * tasks
            free |= {name: free[name] - gpus for name in places}
            started = ago(10 + 37 * number)
            fields = {"started": started, "submitted": started, "nodes": sorted(places)}
            fields |= {
                "stopping": random.random() < 0.05,
                "checkpoint_interval_s": random.choice([None, 1800]),
            }
            jobs.append(_job(random, f"j{number}", leaves, gpus, tasks, **fields))
    for minutes, name in enumerate(["new", "next"]):
        level = random.choice([None, *LEVELS]) if has_racks else None
        size = random.choice([1, 2, 3, 4, 6]), random.choice([1, 1, 2, 3])
        jobs.append(_job(random, name, leaves, *size, submitted=ago(minutes), required_level=level))
    return World(queues + leaves, jobs, nodes)


def _queue(random, name, parent, is_fair):
    guarantee, reclaim = (
        random.choice([0, 2, 4, 6, 8]),
        random.choice(["any", "any", "lower-priority", "never"]),
    )
    limits = {"borrowing_limit": random.randint(0, 8), "lending_limit": random.randint(0, guarantee)}
    return Queue(
        name,
        parent=parent,
        guarantee={"gpu": guarantee},
        weight=random.choice([0.5, 1, 2]) if is_fair else None,
        reclaim=reclaim,
        preempt_own=random.choice(["lower-priority", "lower-priority", "lower-or-newer", "never"]),
        preempt_to_borrow="never" if reclaim == "never" else random.choice(["never", "lower-priority"]),
        **{field: {"gpu": amount} for field, amount in limits.items() if random.random() < 0.3},
    )


def _job(random, name, leaves, gpus, tasks, **fields):
    queue, priority = random.choice(leaves).name, random.randint(0, 2)
    return Job(name, queue=queue, requests={"gpu": gpus}, tasks=tasks, priority=priority, **fields)


def twin(plain):
    """A job's Workload is called `queue/name`."""
    parents = {each.parent for each in plain.queues}
    objects = [*b.topology()] if plain.nodes else [b.flavor()]
    objects += [b.node(each.name, 4, each.within["rack"]) for each in plain.nodes]
    objects += [b.fair_sharing()] if any(each.weight for each in plain.queues) else []
    for each in plain.queues:
        amounts = tuple(own.get("gpu") for own in (each.guarantee, each.borrowing_limit, each.lending_limit))
        quota, spec = (
            {"a": {b.GPU: (amounts[0] or 0, *amounts[1:])}},
            {"fairSharing": {"weight": each.weight or 1}},
        )
        if each.name in parents:
            objects.append(b.cohort(each.name, each.parent, quota, **spec))
        else:
            policies = POLICIES[each.preempt_own], POLICIES[each.reclaim]
            borrow = None if each.preempt_to_borrow == "never" else {}
            objects += b.queue(each.name, quota, each.parent, *policies, borrow, **spec)
    return b.cluster(objects, list(map(workload, plain.jobs)))


def workload(job):
    key, gpus, minutes = f"{job.queue}/{job.name}", job.requests["gpu"], (b.NOW - job.submitted).seconds / 60
    if not job.started:
        wish = {"topologyRequest": {"required": LEVELS[job.required_level]}} if job.required_level else {}
        found = b.pending(key, gpus, job.priority, minutes=minutes, count=job.tasks, **wish)
    else:
        gpus *= 1 if job.nodes else job.tasks
        found = b.running(key, gpus, job.priority, minutes=minutes, draining=job.stopping, hosts=job.nodes)
    found["metadata"]["uid"] = job.name
    if job.checkpoint_interval_s:
        found["metadata"]["annotations"] = {"reprieve/checkpoint-interval": "30m"}
    return found
