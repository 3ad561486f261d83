"""A stream of random jobs on real Kueue, with patience and random faults, held to the controller's promises.

It runs on the rig of ../shared/live, and needs what that needs. A twin cohort, in which Kueue is alone, gets
the same jobs. The exit status is 1 if a promise is broken.
"""

import argparse
import json
import random
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from http.client import HTTPException
from threading import Event, Thread

from benchmarks.control_promises import GPU, PROTECTED, QUOTA, Evidence, broken_promises
from tests.shared import SHARED

sys.path.append(str(SHARED / "live"))
import faults

MAX_HOLD_S, DRAIN_S = 15, 1
ARRIVALS_PER_S = 0.75
"""With a mean of 2.9 GPUs for 10 s, that is a load of 0.9."""
FLAGS = "--patience", f"--max-hold={MAX_HOLD_S}s", "--protect=do-not-evict=tier=serving"


class Rig(faults.Rig):
    """Keeps every version of every Workload."""

    def __init__(self):
        super().__init__()
        self.versions = []

    def on_workload(self, new):
        self.versions.append((time.time(), new))
        super().on_workload(new)

    def job(self, space, name, queue, gpus, priority, labels):
        """As most people write a Job, it names its GPUs under `limits` alone."""
        container = {"name": "main", "image": "none", "resources": {"limits": {GPU: gpus}}}
        template = {
            "metadata": {"labels": labels},
            "spec": {"restartPolicy": "Never", "containers": [container]},
        }
        job = faults.obj("Job", name, "batch/v1", space, spec={"suspend": True, "template": template})
        job["metadata"]["labels"] = {
            f"{faults.GROUP}/queue-name": queue,
            f"{faults.GROUP}/priority-class": priority,
        }
        self.drains[space, name] = DRAIN_S
        self.api("POST", f"/apis/batch/v1/namespaces/{space}/jobs", job)


class Misfortunes:
    """One fault every 15 to 45 seconds. `spells` has each one's name, start and end."""

    def __init__(self, play, dice):
        self._play, self._dice, self._proxy = play, dice, play.proxy()
        self.controls, self.spells, self.stop = [play.control(*FLAGS, proxy=self._proxy)], [], Event()

    def run(self):
        kinds = [
            self.kill,
            self.pause,
            self.cut,
            self.slow_writes,
            self.restart_kueue,
            self.restart_api_server,
        ]
        while True:
            for fault in self._dice.sample(kinds, len(kinds)):
                if self.stop.wait(self._dice.uniform(15, 45)):
                    return
                began = time.time()
                fault(self._dice.uniform(3, 14))
                self.spells.append((fault.__name__, began, time.time()))

    def kill(self, _):
        self.controls[-1].process.kill()
        self.controls.append(self._play.control(*FLAGS, proxy=self._proxy))

    def pause(self, seconds):
        self.controls[-1].process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self.controls[-1].process.send_signal(signal.SIGCONT)

    def cut(self, seconds):
        self._proxy.cut = True
        time.sleep(seconds)
        self._proxy.cut = False

    def slow_writes(self, seconds):
        self._proxy.slow, self._proxy.which = 2.5, rb"^(PUT|PATCH|POST) (?!.*dryRun)"
        time.sleep(seconds)
        self._proxy.slow = 0

    def restart_kueue(self, seconds):
        faults.stop(self._play.lab, "kueue")
        time.sleep(seconds / 2)
        faults.again(self._play.lab, "kueue")

    def restart_api_server(self, _):
        faults.stop(self._play.lab, "apiserver")
        faults.again(self._play.lab, "apiserver")


def stream(seconds, dice):
    jobs, at = {}, 0.0
    while (at := at + dice.expovariate(ARRIVALS_PER_S)) < seconds:
        gpus, priority = dice.choice([1, 1, 1, 2, 2, 4, 4, 8]), dice.choice(["low", "low", "mid", "high"])
        labels = PROTECTED if dice.random() < 0.1 else {}
        jobs[f"j{len(jobs)}"] = at, dice.randint(4, 16), (dice.choice("abc"), gpus, priority, labels)
    return jobs


def play_out(play, jobs, seconds, misfortunes):
    """Submit and finish the jobs in both cohorts. Return those that are unfinished 3 minutes later."""
    left = {(space, name): duration for space in play.both for name, (_, duration, _) in jobs.items()}
    began = last = time.monotonic()
    while left and last - began < seconds + 180:
        time.sleep(0.1)
        step, last = time.monotonic() - last, time.monotonic()
        if last - began > seconds:
            misfortunes.stop.set()
        for space, name in list(left):
            with suppress(OSError, HTTPException):  # The API server may be down, or stop in mid-reply.
                if (space, name) not in play.born and jobs[name][0] < last - began:
                    with suppress(faults.urllib.error.HTTPError):  # It exists, though the reply was lost.
                        play.lab.job(space, name, *jobs[name][2])
                    play.lab.api("GET", f"/apis/batch/v1/namespaces/{space}/jobs/{name}")
                    play.born[space, name] = last
                if left[space, name] < 0 and faults.true(play.workload(name, space), "Finished"):
                    del left[space, name]  # The reply to its end was lost.
                elif play.lab.running(space, name) and not faults.true(play.workload(name, space), "Evicted"):
                    left[space, name] -= step
                    if left[space, name] < 0:
                        play.finish(name, [space])
                        del left[space, name]
    return sorted(left)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    jobs = stream(options.seconds, dice := random.Random(options.seed))
    with Rig() as rig, faults.Play(rig.start()) as play:
        play.queues(dict.fromkeys("abc", QUOTA))
        misfortunes = Misfortunes(play, dice)
        (thread := Thread(target=misfortunes.run, daemon=True)).start()
        unfinished = play_out(play, jobs, options.seconds, misfortunes)
        misfortunes.stop.set()
        thread.join()
        time.sleep(3)
        evidence = Evidence(
            play.ours,
            play.alone,
            [
                each
                for kind in ("resourceflavors", "clusterqueues", "localqueues")
                for each in listed(rig, kind)
            ],
            rig.versions,
            [record for each in misfortunes.controls for record in each.records()],
            (rig.dir / "kueue.log").read_text(),
            misfortunes.spells,
            MAX_HOLD_S,
        )
    broken, figures = broken_promises(evidence)
    broken += [f"P3: {name} in {space} never finished" for space, name in unfinished]
    if not figures["evictions"]["ours"] or not figures["holds_judged"]:
        broken.append("The run shows nothing: the controller evicted nobody, or held nobody")
    faults_met = Counter(name for name, *_ in evidence.spells)
    print(json.dumps({"jobs": len(jobs), "faults": faults_met, **figures, "broken": broken}, indent=1))
    sys.exit(bool(broken))


def listed(rig, kind):
    return rig.api("GET", f"{faults.KUEUE}/{kind}")["items"]


if __name__ == "__main__":
    main()
