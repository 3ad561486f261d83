"""This module names the ways in which Kueue's view can differ from the recorded state."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from reprieve.kueue.auditing.cases import RecordedEviction, Versions, Write, workload_of
from reprieve.kueue.auditing.evidence import holds_quota
from reprieve.kueue.auditing.shortages import FirstFlavor
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.request import Request
from reprieve.reading.manifests import entries
from reprieve.store import Entry

_EVICTION = ("Evicted", "Preempted")


@dataclass(frozen=True)
class Deviation:
    """A deviation is one named way in which Kueue's view can differ from the recorded state."""

    code: str
    message: str
    versions: Versions = field(default_factory=dict)
    first_flavor: Mapping[tuple[str, str], int] = field(default_factory=dict)

    def clashes(self, other: "Deviation") -> bool:
        return bool(
            self.versions.keys() & other.versions.keys() or (self.first_flavor and other.first_flavor)
        )


def versions_of(deviations: Sequence[Deviation]) -> Versions:
    """Where two deviations have a version of one object, the first counts."""
    return {name: entry for deviation in reversed(deviations) for name, entry in deviation.versions.items()}


def first_flavor_of(deviations: Sequence[Deviation]) -> FirstFlavor:
    return {key: start for deviation in deviations for key, start in deviation.first_flavor.items()}


def as_admitted(entry: Entry, evicted_like: Entry | None = None) -> Entry:
    """Return a Workload without the conditions of its eviction, or else with those of `evicted_like`."""
    manifest = entry.manifest()
    later = evicted_like.manifest()["status"]["conditions"] if evicted_like else []
    kept = [each for each in manifest["status"]["conditions"] if each["type"] not in _EVICTION]
    manifest["status"]["conditions"] = kept + [each for each in later if each["type"] in _EVICTION]
    return next(entries([(entry.origin, manifest)]))


def victim_running(eviction: RecordedEviction, snapshot: Snapshot) -> Deviation | None:
    """Kueue evicts only what it believes to be running, so each eviction tells us that much."""
    name, after = eviction.party.name, workload_of(eviction.after)
    holding = snapshot.holding(name)
    if (holding and not holding.draining) or not (after and holds_quota(after)):
        return None
    versions = {("Workload", name): as_admitted(eviction.after)}
    if holding:
        return Deviation("stale-view", f"Kueue had not yet seen the earlier eviction of {name}.", versions)
    return Deviation("unwritten-admission", f"Kueue had admitted {name}, but not yet written that.", versions)


def prefixes(writes: list[Write]) -> list[list[Write]]:
    return [writes[:size] for size in range(2, len(writes) + 1)]


def stale_view(writes: Sequence[Write]) -> Deviation:
    what = ", ".join(f"the {each.event} of {_named(each)}" for each in reversed(writes))
    versions = {(each.kind, each.key): each.before for each in writes}
    return Deviation("stale-view", f"Kueue had not yet seen {what}.", versions)


def in_flight(writes: Sequence[Write]) -> Deviation:
    versions = {(each.kind, each.key): each.after for each in reversed(writes)}
    names = ", ".join(dict.fromkeys(each.key for each in writes))
    return Deviation(
        "unwritten-admission", f"Kueue had admitted {names}, but not yet written that.", versions
    )


def _named(write: Write) -> str:
    return write.key if write.kind == "Workload" else f"{write.kind} {write.key}"


def later_flavors(request: Request) -> Iterator[Deviation]:
    """Yield the flavors at which Kueue may have resumed its scan, in one resource group or in all alike.

    This follows `NextFlavorToTryForPodSetResource` in Kueue's `workload.go`.
    """
    for start in range(1, max((len(scan.flavors) for scan in request.scans), default=0)):
        able = [scan for scan in request.scans if start < len(scan.flavors)]
        for chosen in [[scan] for scan in able] + ([able] if able[1:] else []):
            slots = [slot for scan in chosen for slot in scan.slots]
            where = ", ".join(f"{slot.flavors[start]} for pod set {slot.pod_set}" for slot in slots)
            starts = {(slot.pod_set, name): start for slot in slots for name in slot.per_pod}
            yield Deviation(
                "later-flavor", f"Kueue resumed its scan of flavors at {where}.", first_flavor=starts
            )
