"""A small scheduler that asks reprieve whom to preempt. Run it with `python examples/scheduler.py`."""

from datetime import UTC, datetime, timedelta

import reprieve
from reprieve import Job, Queue

QUEUES = [
    Queue("org"),
    Queue("vision", parent="org", guarantee={"gpu": 8}),
    Queue("speech", parent="org", guarantee={"gpu": 8}, borrowing_limit={"gpu": 4}),
]
# The hour at which each job arrives, the job, and the hours that it needs.
ARRIVALS = [
    (0, Job("pretrain", queue="vision", requests={"gpu": 8}), 9),
    (1, Job("sweep", queue="vision", requests={"gpu": 2}, tasks=2), 6),
    (2, Job("eval", queue="vision", requests={"gpu": 4}), 4),
    (3, Job("finetune", queue="speech", requests={"gpu": 4}), 2),
    (4, Job("demo", queue="vision", requests={"gpu": 4}, priority=10), 1),
]
HOUR = timedelta(hours=1)


def main() -> None:
    start = datetime(2026, 1, 1, tzinfo=UTC)
    cluster = reprieve.from_queues(QUEUES, now=start)
    needs = {job.name: hours * HOUR for _, job, hours in ARRIVALS}
    for hour in range(24):
        now = start + hour * HOUR
        arrived = [job.model_copy(update={"submitted": now}) for at, job, _ in ARRIVALS if at == hour]
        done = [
            job for job in cluster.jobs().values() if job.started and now - job.started >= needs[job.name]
        ]
        cluster = cluster.update(arrived, remove=done, now=now)
        for job in done:
            print(f"{now:%H:%M} {job.name} ends")

        for job in sorted(map(cluster.job, cluster.pending()), key=lambda each: -each.priority):
            plan = reprieve.solve(cluster, job.name, objective="least-lost-work")
            if plan.outcome in ("fits", "preempt"):
                # A real scheduler would now stop the victims and start the job.
                victims = "".join(f", evicts {e.name} ({e.lost_work:g} GPU-hours lost)" for e in plan.victims)
                print(f"{now:%H:%M} {job.name} starts{victims}")
                cluster = cluster.apply(plan)


if __name__ == "__main__":
    main()
