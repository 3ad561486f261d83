"""Try the model of Kueue's cycle on the recordings of a live Kueue: `make bench-cycle`.

The state is rebuilt from the watches just before each real admission, and each first eviction of a real
preemption. No object shows which Workloads a queue has set aside, so cycles are run on that frozen state,
setting blocked heads aside, until the real one has its turn. A miss is then tried with what else Kueue
knew and the API did not. Those retries know the answer, so they explain and do not predict.
"""

import gzip
import json
from collections import Counter
from datetime import datetime
from itertools import product
from pathlib import Path
from typing import NamedTuple

import ijson

import reprieve
from reprieve.cluster import state_of
from reprieve.kueue.cycle.heads import cycle, entry_of, results_of
from reprieve.kueue.cycle.line import is_strict

RECORDINGS = Path(__file__).parents[2] / "shared/recordings"
RUNS = ("classical", "fair-sharing")
MADE = "made"
_PARKED = "another could go first, but Kueue had set that aside and not yet woken it"
_UNSEEN = "another could go first, and its status shows that Kueue had not come to it"
_UNWRITTEN = "Kueue counted an admission that it had not yet written"
_RESUMED = "Kueue resumed its flavor scan where an earlier attempt had stopped"
_STALE = "Kueue had not yet seen one of the last writes"
_NONE = "none found"
_NEARBY = 10


class Deed(NamedTuple):
    """An admission with its flavors, or a preemption with all its victims."""

    workload: str
    flavors: dict | None = None
    victims: frozenset = frozenset()

    def is_(self, turn):
        entry = turn.entry
        if self.flavors is not None:
            return turn.outcome == "admitted" and entry.nomination.flavors == self.flavors
        return turn.outcome == "preempts" and {each.name for each in entry.victims} == self.victims


def _name(manifest):
    return f"{manifest['metadata']['namespace']}/{manifest['metadata']['name']}"


def _condition(manifest, kind):
    conditions = (manifest or {}).get("status", {}).get("conditions", ())
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, "True")), None)


def _events(run):
    events = []
    for path in run.glob("watch-*.json.gz"):
        with gzip.open(path) as stream:
            events += ijson.items(stream, "", multiple_values=True, use_float=True)
    for each in events:
        each["object"]["metadata"].pop("managedFields", None)
    return sorted(events, key=lambda each: int(each["object"]["metadata"]["resourceVersion"]))


def _holding(manifest):
    """Return all of a Workload's status that bears on others."""
    status = (manifest or {}).get("status", {})
    marks = [bool(_condition(manifest, kind)) for kind in ("QuotaReserved", "Evicted", "Finished")]
    return (
        marks[0]
        and not marks[2]
        and (marks[1], status.get("reclaimablePods"), manifest["spec"].get("active"))
    )


def replayed(run):
    """Yield each real deed, the cluster before it, and the changes of quota just before and after it."""
    truth, events = json.loads((run / "truth.json").read_text()), _events(run)
    cluster = reprieve.load(run / "start.yaml", run / "kueue-config.yaml")
    current, changes, deeds = {}, [], []
    for event in events:
        new, gone = event["object"], event["type"] == "DELETED"
        if new["kind"] == "Workload":
            old = current.get(_name(new))
            if old and not gone and (deed := _deed(old, new, truth)):
                deeds.append((deed, cluster, len(changes)))
            current[_name(new)] = None if gone else new
            if old and _holding(old) != _holding(current[_name(new)]):
                changes.append((old, current[_name(new)]))
        cluster = cluster.update(remove=[new]) if gone else cluster.update([new])
    for deed, before, at in deeds:
        yield deed, before, changes[max(at - _NEARBY, 0) : at], changes[at + 1 : at + 1 + _NEARBY]


def _deed(old, new, truth):
    if (
        _condition(new, "QuotaReserved")
        and not _condition(old, "QuotaReserved")
        and "admission" in new["status"]
    ):
        assigned = new["status"]["admission"]["podSetAssignments"]
        return Deed(_name(new), {each["name"]: each["flavors"] for each in assigned})
    evicted = _condition(new, "Evicted")
    if evicted and evicted != _condition(old, "Evicted"):
        moment = datetime.fromisoformat(evicted["lastTransitionTime"])
        for each in truth:
            near = abs((datetime.fromisoformat(each["time"]) - moment).total_seconds()) < 3
            if near and _name(new) in each["victims"] and each["preemptor_uid"] in evicted["message"]:
                truth.remove(each)
                return Deed(each["preemptor"], None, frozenset([*each["victims"], *each["already_evicted"]]))
    return None


def in_the_way(cluster, deed):
    """Return who must be left out for the cycle to do the deed. Blocked heads go aside, as in Kueue."""
    snapshot, parked, left_out = state_of(cluster).snapshot, set(), []
    queue = state_of(cluster).request(deed.workload).member.index
    while True:
        done = cycle(snapshot, cluster.now, parked)
        if any(each.entry.name == deed.workload and deed.is_(each) for each in done):
            return left_out
        others = [each.entry for each in done if each.entry.name != deed.workload]
        blocked = [each.name for each in others if each.blocked and not _is_strict(cluster, each.name)]
        if not others:
            return None
        if not blocked:
            takers = [each.entry for each in done if each.taken and each.entry in others]
            left_out.append(next((e for e in others if e.queue == queue), (takers or others)[0]).name)
        parked.update(blocked, left_out)


def _why_left_out(cluster, name, later):
    if any(_name(old) == name and _holding(new) for old, new in later):
        return _UNWRITTEN
    said = state_of(cluster).snapshot.workload(name).condition("QuotaReserved")
    return _PARKED if said and "insufficient" in said.message else _UNSEEN


def _is_strict(cluster, name):
    return is_strict(state_of(cluster).request(name).queue)


def _alone(cluster, deed, later_flavors=False):
    """Whether the cycle does it with this Workload as its only head."""
    state = state_of(cluster)
    if deed.workload not in state.snapshot.pending:
        return False
    request = state.request(deed.workload)
    slots = [slot for scan in request.scans for slot in scan.slots]
    for starts in product(*(range(len(slot.flavors) if later_flavors else 1) for slot in slots)):
        first = {
            (slot.pod_set, name): n for slot, n in zip(slots, starts, strict=True) for name in slot.per_pod
        }
        if deed.is_(results_of(state.snapshot, [(request, entry_of(request, first))])[0]):
            return True
    return False


def _with(cluster, versions):
    """Each version is a Workload's name and its manifest, or None if it is gone. The last one counts."""
    latest = dict(versions)
    return cluster.update(filter(None, latest.values()), [name for name, each in latest.items() if not each])


def cause(cluster, deed, earlier, later):
    if _alone(cluster, deed):
        others = in_the_way(cluster, deed)
        if others is None:
            return _NONE
        causes = {_why_left_out(cluster, each, later) for each in others}
        return next((each for each in (_UNSEEN, _PARKED, _UNWRITTEN) if each in causes), MADE)
    if _alone(cluster, deed, later_flavors=True):
        return _RESUMED
    writes = [(_name(old), old) for old, _ in earlier[::-1] if _name(old) != deed.workload]
    undone = [*(writes[: n + 1] for n in range(len(writes))), *([each] for each in writes[1:])]
    admissions = [
        (_name(old), new) for old, new in later if not _holding(old) and _name(old) != deed.workload
    ]
    coming = [admissions[: n + 1] for n in range(len(admissions))]
    for why, tries in (_STALE, product(undone, [[]])), (_UNWRITTEN, product([[], *undone], coming)):
        if any(_alone(_with(cluster, [*old, *new]), deed, later_flavors=True) for old, new in tries):
            return why
    return _NONE


def tally(run):
    """Count the causes, apart for admissions and preemptions."""
    counts = {"admissions": Counter(), "preemptions": Counter()}
    for deed, cluster, earlier, later in replayed(run):
        counts["preemptions" if deed.flavors is None else "admissions"][
            cause(cluster, deed, earlier, later)
        ] += 1
    return counts


def main():
    columns = {f"{run}, {kind}": each for run in RUNS for kind, each in tally(RECORDINGS / run).items()}
    everything = sum(columns.values(), Counter())
    print(f"| | {' | '.join(columns)} | all |\n|---|{'--:|' * (len(columns) + 1)}")
    for why, _ in everything.most_common():
        cells = (f"{each[why]} ({each[why] / each.total():.0%})" for each in [*columns.values(), everything])
        print(f"| {why} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
