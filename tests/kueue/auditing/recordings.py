"""The recordings of a live Kueue: their files, their true decisions, and altered copies."""

import copy
import gzip
import json
import random
import re
from collections import Counter
from datetime import datetime, timedelta

RUNS = ("classical", "fair-sharing")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d")
_VERSION = re.compile(r'(?<="resourceVersion":")\d+')


def inputs(run, form):
    """`run` is a recording's folder, and `form` is `log` or `watches`."""
    history = (
        [run / "apiserver-audit.jsonl.gz"]
        if form == "log"
        else [run / "start.yaml", *sorted(run.glob("watch-*"))]
    )
    return [*history, run / "kueue-config.yaml"]


def accuracy(run, report):
    """Return how many decisions are true, how many of those were found exactly, and how many are spurious."""
    truth = json.loads((run / "truth.json").read_text())
    true = Counter((each["preemptor"], frozenset(each["victims"])) for each in truth)
    found = Counter((each.preemptor, frozenset(each.victims)) for each in report.decisions)
    return true.total(), (true & found).total(), (found - true).total()


def planted(run, folder, count, hide_figures=False):
    """Add a victim to some decisions of the watches: a forbidden one where there is one, every other time.

    Return the files, and each plant as (preemptor, victim, second). With `hide_figures`, Kueue's own count
    of victims is taken out of every message, so that it cannot give a plant away.
    """
    dice, events, plants = random.Random(1), [], []
    truth = json.loads((run / "truth.json").read_text())
    waiting = sorted(dice.sample(truth, count), key=lambda each: each["time"])
    current = {}
    for event in map(json.loads, _spread(run / "watch-workloads.json.gz", hide_figures)):
        victim = event["object"]
        is_new = _evicted(victim) and not _evicted(current.get(_name(victim), victim))
        current[_name(victim)] = victim if event["type"] != "DELETED" else {"metadata": victim["metadata"]}
        events.append(event)
        if decision := is_new and next((each for each in waiting if _belongs(victim, each)), None):
            waiting.remove(decision)
            bystander = _bystander(current, decision, dice, forbidden=len(plants) % 2)
            events += _evict_and_restore(bystander, victim)
            plants.append((decision["preemptor"], _name(bystander), datetime.fromisoformat(decision["time"])))
    (folder / "workloads.json").write_text("".join(json.dumps(each) + "\n" for each in events))
    for kind in ("clusterqueues", "cohorts", "localqueues"):
        (folder / f"{kind}.json").write_text("".join(_spread(run / f"watch-{kind}.json.gz", False)))
    return [run / "start.yaml", *sorted(folder.glob("*.json")), run / "kueue-config.yaml"], plants


def flagged(report, plants):
    """Return each plant's own decision, where that is flagged and names the planted victim in its grounds."""
    caught = []
    for preemptor, victim, time in plants:
        holding = [one for one in report.decisions if one.preemptor == preemptor and victim in one.victims]
        own = min(holding, key=lambda each: abs(each.time - time), default=None)
        if (
            own
            and abs(own.time - time) < timedelta(seconds=2)
            and (own.replay == "unexplained" or own.verdict in ("excess", "illegal"))
            and any(victim in one.message for one in [*own.notes, *own.violations])
        ):
            caught.append(own)
    return caught


def repeated(run, path, times):
    """Write the audit log again and again, an hour apart, deleting the Workloads in between."""
    with gzip.open(run / "apiserver-audit.jsonl.gz", "rt") as lines:
        text = lines.read()
    events = [json.loads(line) for line in text.splitlines()]
    created = [
        each for each in events if (each["verb"], each["objectRef"]["resource"]) == ("create", "workloads")
    ]
    ending = {
        "verb": "delete",
        "responseObject": {"kind": "Status"},
        "stageTimestamp": events[-1]["stageTimestamp"],
    }
    text += "".join(json.dumps(each | ending | {"requestObject": None}) + "\n" for each in created)
    with gzip.open(path, "wt", compresslevel=1) as out:
        for turn in range(times):
            out.write(_shifted(text, turn))
    return [path, run / "kueue-config.yaml"]


def _shifted(text, turn):
    text = _VERSION.sub(lambda found: str(int(found[0]) + turn * 10**6), text)
    later = timedelta(hours=turn)
    return _TIME.sub(lambda found: f"{datetime.fromisoformat(found[0]) + later:%Y-%m-%dT%H}", text)


def _spread(path, hide_figures):
    """Multiply versions by ten, to make room between them."""
    with gzip.open(path, "rt") as lines:
        for line in lines:
            line = line.replace("Pending the preemption of", "Waiting for") if hide_figures else line
            yield _VERSION.sub(lambda found: found[0] + "0", line)


def _name(workload):
    return "{namespace}/{name}".format(**workload["metadata"])


def _true(workload):
    conditions = workload.get("status", {}).get("conditions", [])
    return {each["type"]: each for each in conditions if each["status"] == "True"}


def _evicted(workload):
    return _true(workload).get("Evicted")


def _belongs(victim, decision):
    times = (
        datetime.fromisoformat(each) for each in (decision["time"], _evicted(victim)["lastTransitionTime"])
    )
    near = abs(next(times) - next(times)) < timedelta(seconds=2)
    return (
        near
        and _name(victim) in decision["victims"]
        and decision["preemptor_uid"] in _evicted(victim)["message"]
    )


def _bystander(current, decision, dice, forbidden):
    preemptor = current[decision["preemptor"]]
    running = [
        each
        for name, each in sorted(current.items())
        if "QuotaReserved" in _true(each) and not {"Evicted", "Finished"} & _true(each).keys()
        if name not in decision["victims"] and each["spec"]["active"]
    ]
    priority, team = preemptor["spec"]["priority"], preemptor["metadata"]["namespace"]
    above = [
        each
        for each in running
        if each["spec"]["priority"] > priority and each["metadata"]["namespace"] == team
    ]
    below = [each for each in running if each["spec"]["priority"] < priority]
    return dice.choice((forbidden and above) or below or running)


def _evict_and_restore(bystander, victim):
    """It is put back at once, so that the rest of the recording stays true."""
    marks = [_true(victim)[kind] for kind in ("Evicted", "Preempted")]
    evicted, restored = copy.deepcopy(bystander), copy.deepcopy(bystander)
    kept = [
        each for each in bystander["status"]["conditions"] if each["type"] not in ("Evicted", "Preempted")
    ]
    evicted["status"]["conditions"] = kept + marks
    for step, each in enumerate((evicted, restored), start=1):
        each["metadata"]["resourceVersion"] = str(int(victim["metadata"]["resourceVersion"]) + step)
    return [{"type": "MODIFIED", "object": each} for each in (evicted, restored)]
