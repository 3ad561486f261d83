"""One stream of random jobs under real Kueue: alone, with the controller, or with it killed at random.

Set KUEUE_MANAGER and KUEUE_CRDS as for tests/controller. `simulated` replays the same stream offline.
With `--policies`, both have the PreemptionPolicies below.
"""

import argparse
import csv
import json
import random
import statistics
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event, Thread

import yaml
from prometheus_client.parser import text_string_to_metric_families

import reprieve
from benchmarks.control import WORKLOADS
from reprieve.client.apiserver import ApiServer
from tests import builders as b
from tests.controller.site import IS_REAL, Plane, Site, job_of
from tests.controller.stand_in import condition
from tests.programs import reprieve as command

QUEUES, GPUS, LOAD, DRAIN_S = ("a", "b", "c", "d"), 16, 0.9, 1
SIZES, PRIORITIES = {1: 50, 2: 20, 4: 20, 8: 10}, {0: 50, 100: 35, 1000: 15}

MIN_RUNTIME_S = 20
POLICIES = [
    b.policy("everyone", {"maxEvictions": 2, "soft": True}, checkpoints={"interval": "1s"}),
    b.policy("research", {"minRuntime": f"{MIN_RUNTIME_S}s"}, clusterQueues=["a", "b"]),
    b.policy("serving", {"doNotEvict": {}, "withinNominal": True}, clusterQueues=["c"]),
]

WORDS = {"failed, will retry": "refused", "Pending the preemption": "victims drain"}


@dataclass
class Job:
    key: str
    arrival: float
    gpus: int
    priority: int
    duration: float
    ran: float = 0.0
    """An evicted job resumes where it was."""
    since: float | None = None
    finished: float | None = None
    evicted_after: list = field(default_factory=list)
    """How long each run had lasted when it was evicted."""
    words: list = field(default_factory=list)
    """Since its first signal, each change in what Kueue says of it, with the time."""
    waits: list = field(default_factory=list)
    """From each first signal to the start that followed: the seconds for which each word stood."""


def stream(seconds, seed):
    dice, jobs, now = random.Random(seed), [], 0.0
    mean_size = sum(size * share for size, share in SIZES.items()) / 100
    while (now := now + dice.expovariate(LOAD * GPUS * len(QUEUES) / mean_size / 35)) < seconds:
        gpus, priority = (dice.choices(list(each), list(each.values()))[0] for each in (SIZES, PRIORITIES))
        jobs.append(
            Job(f"{dice.choice(QUEUES)}/j{len(jobs)}", round(now, 1), gpus, priority, dice.randint(10, 60))
        )
    return jobs


def queues():
    return [b.flavor(), *(each for name in QUEUES for each in b.queue(name, GPUS))]


def note(job, workload, now):
    runs = condition(workload, "Admitted").get("status") == "True"
    runs &= condition(workload, "Evicted").get("status") != "True"
    message = condition(workload, "QuotaReserved").get("message", "")
    word = next((word for text, word in WORDS.items() if text in message), "no victims, or not its turn")
    if word in WORDS.values() or job.words:
        job.words += [] if job.words and job.words[-1][0] == word else [(word, now)]
    if runs and job.since is None:
        spells = [(word, end - begin) for (word, begin), (_, end) in pairwise([*job.words, ("", now)])]
        job.waits += [spells] if spells else []
        job.since, job.words = now, []
    elif not runs and job.since is not None:
        job.evicted_after.append(now - job.since)
        job.ran, job.since = job.ran + now - job.since, None


def length(story):
    return sum(seconds for _, seconds in story)


def replay(site, jobs, seconds):
    """Submit and finish jobs until all are done, or five minutes after the last arrival."""
    events, stop, server = SimpleQueue(), Event(), ApiServer(str(site.plane.kubeconfig()), None)
    Thread(target=lambda: [*map(events.put, server.follow(WORKLOADS, stop))], daemon=True).start()
    by_key, latest, coming, started = {each.key: each for each in jobs}, {}, jobs[::-1], time.monotonic()
    while (now := time.monotonic() - started) < seconds + 300 and not all(each.finished for each in jobs):
        if coming and coming[-1].arrival <= now:
            job = coming.pop()
            site.submit(job.key, job.gpus, job.priority, DRAIN_S)
        for job in jobs:
            if not job.finished and job.since is not None and job.ran + now - job.since >= job.duration:
                site.kueue.finish(latest[job.key])
                job.finished = now
        try:
            workload = events.get(timeout=0.02).manifest
        except Empty:
            continue
        if (
            job := workload and by_key.get(job_of("{namespace}/{name}".format(**workload["metadata"])))
        ) and not job.finished:
            latest[job.key] = workload
            note(job, workload, time.monotonic() - started)
    stop.set()


def kill_at_random(site, stop, dice):
    """Each new process starts at once, as in a pod's first restart."""
    while not stop.wait(dice.uniform(5, 40)):
        site.controllers[-1].kill()
        site.control(ready=False)


def refused_writes(plane):
    families = text_string_to_metric_families(plane.client.get("/metrics").text)
    samples = (
        each for family in families for each in family.samples if each.name == "apiserver_request_total"
    )
    wanted = {"resource": "workloads", "code": "422", "dry_run": ""}
    return round(sum(each.value for each in samples if wanted.items() <= each.labels.items()))


def live(run, jobs, seconds, folder, policies):
    with ExitStack() as stack:
        site = Site(Plane(folder, stack), folder)
        stack.enter_context(site.stack)
        site.open(*queues())
        for priority in PRIORITIES:
            site.run((f"a/warm-{priority}", 1, 0), priority=priority)
            site.finish(f"a/warm-{priority}")
        site.add(*policies)
        if run != "alone":
            site.control()
        if run == "killed":
            killer = Thread(target=kill_at_random, args=(site, stop := Event(), random.Random(0)))
            killer.start()
            stack.callback(lambda: (stop.set(), killer.join()))
        replay(site, jobs, seconds)
        records = [each for controller in site.controllers for each in controller.records()]
        stories = sorted((story for each in jobs for story in each.waits), key=length)
        waits, done = [*map(length, stories)], [each for each in jobs if each.finished]
        refusals = (seconds for story in stories for word, seconds in story if word == "refused")
        delays = [each.finished - each.arrival - each.duration for each in done]
        young = [seconds for each in jobs if each.key[0] in "ab" for seconds in each.evicted_after]
        answers = [each["decision_s"] for each in records if each["decision_s"]]
        return {
            "jobs": len(jobs),
            "unfinished": len(jobs) - len(done),
            "evictions": sum(len(each.evicted_after) for each in jobs),
            "shortest_run_evicted_in_a_or_b_s": round(min(young, default=0), 1),
            "ours": sum(len(each["victims"]) for each in records),
            "mean_delay_s": round(statistics.mean(delays), 1),
            "p95_delay_s": round(statistics.quantiles(delays, n=20, method="inclusive")[-1], 1),
            "evictions_by_queue": Counter(each.key[0] for each in jobs for _ in each.evicted_after),
            "preemptors": len(waits),
            "signal_to_start_s": [round(waits[round(each * (len(waits) - 1))], 2) for each in (0.5, 0.95, 1)],
            "longest_refusal_s": round(max(refusals, default=0), 1),
            "longest_waits": [
                [f"{word}: {seconds:.1f} s" for word, seconds in each] for each in stories[-3:]
            ],
            "median_answer_ms": round(1000 * statistics.median(answers)) if answers else None,
            "refused_writes": refused_writes(site.plane),
            "answers": Counter(each["reason"] or each["action"] for each in records),
            "kills": max(0, len(site.controllers) - 1),
        }


def simulated(jobs, folder, policies):
    (folder / "queues.yaml").write_text(yaml.safe_dump_all([*queues(), *policies]))
    with (folder / "jobs.csv").open("w") as file:
        rows = ((e.key[2:], e.key[0], e.arrival, e.duration, e.gpus, e.priority) for e in jobs)
        csv.writer(file).writerows([("name", "queue", "submitted", "duration", "gpus", "priority"), *rows])
    chosen = [] if policies else ["--objective=careful", "--checkpoint=continuous"]
    flags = *chosen, f"--drain={DRAIN_S}s", "-ojson"
    done = command(folder, "simulate", folder / "jobs.csv", folder / "queues.yaml", *flags)
    runs = reprieve.SimulationReport.model_validate_json(done.stdout).runs
    return {
        each.label: {
            "evictions": each.evictions,
            "mean_delay_s": round(each.mean_delay_s, 1),
            "p95_delay_s": round(each.p95_delay_s, 1),
            "evictions_by_queue": {name: own.evictions for name, own in each.by_queue.items()},
        }
        for each in runs
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", choices=["alone", "acting", "killed", "simulated"])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--policies", action="store_true")
    options = parser.parse_args()
    policies = POLICIES if options.policies else []
    if set(options.runs) != {"simulated"} and not IS_REAL:
        parser.error("set KUEUE_MANAGER and KUEUE_CRDS")
    for run in options.runs:
        jobs = stream(options.seconds, options.seed)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            found = (
                simulated(jobs, folder, policies)
                if run == "simulated"
                else live(run, jobs, options.seconds, folder, policies)
            )
        print(run, json.dumps(found), flush=True)


if __name__ == "__main__":
    main()
