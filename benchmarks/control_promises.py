"""The controller's promises, checked on what a run with real Kueue has left behind."""

import json
from collections import Counter
from datetime import datetime
from typing import NamedTuple

import reprieve
from tests.controller.stand_in import condition, key_of

GPU, QUOTA, PROTECTED = "example.com/gpu", 8, {"tier": "serving"}
_RECOVERY_S = 12
"""For so long after a fault, the controller does not count as working."""
_SLACK_S = 15
"""What drains and Kueue's own pauses may add to a hold."""


class Evidence(NamedTuple):
    ours: str
    alone: str
    """The namespace of the twin."""
    queues: list
    versions: list
    """Each version of each Workload, with the time at which a watch showed it."""
    records: list
    kueue_log: str
    spells: list
    max_hold_s: float

    def disturbed(self, start, end):
        """Return the seconds of this span in which there was a fault, or the recovery from one."""
        return sum(max(0, min(end, b + _RECOVERY_S) - max(start, a)) for _, a, b in self.spells)


def broken_promises(evidence):
    """Return what is broken, in words, and some figures."""
    history, refusals = _History(evidence), _refusals(evidence)
    broken = history.broken
    for name, start, end in refusals:
        if end - start > (15 if evidence.disturbed(start, end) else 5):
            broken.append(f"P2: Kueue was refused for {name} for {end - start:.1f} s")
    broken += [each["message"] for each in evidence.records if each["reason"] in ("error", "unreadable")]
    logged = Counter(name for each in evidence.records for name in each["victims"])
    broken += [f"P6: the log lacks our eviction of {name}" for name in history.by_us - logged]
    claimed = sum(each["evictions_spared"] for each in evidence.records)
    ours, alone = history.evictions[evidence.ours], history.evictions[evidence.alone]
    if claimed > alone - ours:
        broken.append(f"P6: the log claims {claimed} evictions spared, and the twin shows {alone - ours}")
    longest = {
        name: round(
            max((b - a for _, a, b in refusals if bool(evidence.disturbed(a, b)) == state), default=0), 1
        )
        for name, state in (("working", False), ("under a fault", True))
    }
    return broken, {
        "evictions": {
            "alone": alone,
            "with us": ours,
            "ours": history.by_us.total(),
            "logged": logged.total(),
        },
        "claimed_spared": claimed,
        "longest_refusal_s": longest,
        "holds_judged": history.holds_judged,
        "protections_overruled": history.overruled,
        "log": Counter(each["reason"] or each["action"] for each in evidence.records),
    }


def _refusals(evidence):
    """Return each run of refusals in Kueue's own log that has no gap of over a second."""
    runs, last = [], {}
    for line in evidence.kueue_log.splitlines():
        if "Failed to preempt workloads" in line and "reprieve chooses" in line:
            entry = json.loads(line)
            name, at = entry["workload"]["name"], datetime.fromisoformat(entry["ts"]).timestamp()
            if name not in last or at - last[name][2] > 1:
                runs.append([name, at, at])
                last[name] = runs[-1]
            last[name][2] = at
    return runs


class _History:
    """Goes through the versions in order, and checks P1, P3, P4 and P5."""

    def __init__(self, evidence):
        self._evidence, self._now, self._choosers, self._held = evidence, {}, {}, {}
        self.broken, self.evictions, self.by_us = [], Counter(), Counter()
        self.holds_judged = self.overruled = 0
        self._admitted = {}
        for at, new in evidence.versions:
            key, old = key_of(new), self._now.get(key_of(new), {})
            if _preemptions(new) > _preemptions(old):
                self.evictions[new["metadata"]["namespace"]] += _preemptions(new) - _preemptions(old)
                if new["metadata"]["namespace"] == evidence.ours:
                    self._evicted(at, new)
            self._now[key] = new
            if new["metadata"]["namespace"] == evidence.ours:
                self._charged(at, old, new)
                self._starts(at, new)

    def _running(self):
        found = (each for each in self._now.values() if each["metadata"]["namespace"] == self._evidence.ours)
        return [each for each in found if _admission(each) and not condition(each, "Finished")]

    def _charged(self, at, old, new):
        if _admission(new) and not _admission(old):
            self._admitted[key_of(new)] = at
            self._choosers.pop(new["metadata"]["uid"], None)
            self._held.pop(key_of(new), None)
            usage = _admission(new)["podSetAssignments"][0].get("resourceUsage", {})
            if int(usage.get(GPU, 0)) != _gpus(new):
                self.broken.append(f"P1: {key_of(new)} is charged {usage}")
            used = sum(
                _gpus(each) for each in self._running() if condition(each, "Evicted").get("status") != "True"
            )
            if used > 3 * QUOTA and not self._evidence.disturbed(at - 1, at):
                self.broken.append(f"P1: {used} GPUs are in use")

    def _starts(self, at, new):
        """Of several held jobs, Kueue alone would surely have started only the first."""
        is_first = not self._held and "at the latest" in condition(new, "Requeued").get("message", "")
        if is_first and not _admission(new):
            self._held[key_of(new)] = at
            self.holds_judged += 1
        if "for a protection" in condition(new, "Requeued").get("message", ""):
            self._held.pop(key_of(new), None)
        for key, since in list(self._held.items()):
            if at - since - self._evidence.disturbed(since, at) > self._evidence.max_hold_s + _SLACK_S:
                del self._held[key]
                held = self._now[key]["spec"]
                passers = [
                    key_of(each)
                    for each in self._running()
                    if self._admitted[key_of(each)] > since
                    and each["spec"]["queueName"] == held["queueName"]
                    and each["spec"]["priority"] <= held["priority"]
                    and not _is_protected(each)
                ]
                if self._greedy(key, passers).outcome != "blocked":
                    self.broken.append(f"P3: {key} has not started, though only {passers} are in its way")

    def _evicted(self, at, victim):
        message, evidence = condition(victim, "Evicted")["message"], self._evidence
        preemptor = next(each for each in self._now.values() if each["metadata"]["uid"] in message)
        choosers, is_ours = (
            self._choosers.setdefault(preemptor["metadata"]["uid"], set()),
            "by reprieve" in message,
        )
        self.by_us[key_of(victim)] += is_ours
        if (not is_ours) in choosers and "passed" not in message:
            victims = self._greedy(key_of(preemptor)).victims
            if all(each.already_evicted for each in victims):
                self.broken.append(f"P4: {key_of(preemptor)} got our victims and Kueue's")
        choosers.add(is_ours)
        if _is_protected(victim):
            self.overruled += 1
            if is_ours or not evidence.disturbed(at - 1, at + 1):
                self.broken.append(
                    f"P5: {key_of(victim)} was evicted {'by us' if is_ours else 'while we led'}"
                )

    def _greedy(self, key, without=()):
        running = [each for each in self._running() if key_of(each) not in without]
        cluster = reprieve.from_objects([self._evidence.queues, running, self._now[key]])
        return reprieve.solve(cluster, key, policy="greedy")


def _admission(workload):
    return workload.get("status", {}).get("admission")


def _preemptions(workload):
    counts = workload.get("status", {}).get("schedulingStats", {}).get("evictions", ())
    return sum(each["count"] for each in counts if each["reason"] == "Preempted")


def _gpus(workload):
    return int(
        workload["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]["limits"][GPU]
    )


def _is_protected(workload):
    labels = workload["spec"]["podSets"][0]["template"].get("metadata", {}).get("labels", {})
    return PROTECTED.items() <= labels.items()
