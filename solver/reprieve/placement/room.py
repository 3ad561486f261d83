"""Room for gangs while workloads come and go, and a quick packing of it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from reprieve.placement.layout import Amounts, Gang, SiteKey, Spot, Spread, free_at

Path = tuple[str, ...]


class _Tally:
    """How many pods of one gang each site and each domain could take, were the gang alone."""

    def __init__(self, gang: Gang, used: Mapping[SiteKey, Amounts]) -> None:
        self.gang = gang
        self.free = {key: free_at(site, used) for key, site in gang.sites.items()}
        self.slots = {key: gang.slots(free) for key, free in self.free.items()}
        self._in_domain: Counter[Path] = Counter()
        for key, site in gang.sites.items():
            self._in_domain[gang.domain(site)] += self.slots[key]
        self.roomy_domains = sum(slots >= gang.count for slots in self._in_domain.values())

    def shift(self, spot: Spot, sign: int) -> None:
        free, gang = self.free[spot.site], self.gang
        for resource, amount in spot.amounts.items():
            free[resource] = free.get(resource, 0) - sign * amount
        if gained := gang.slots(free) - self.slots[spot.site]:
            self.slots[spot.site] += gained
            domain = gang.domain(gang.sites[spot.site])
            before = self._in_domain[domain]
            self._in_domain[domain] += gained
            self.roomy_domains += (before + gained >= gang.count) - (before >= gang.count)


class Room:
    def __init__(self, gangs: Sequence[Gang], used: Mapping[SiteKey, Amounts]) -> None:
        self._tallies = [_Tally(gang, used) for gang in gangs]

    def shift(self, spots: Iterable[Spot], sign: int, *, across_layouts: bool = True) -> None:
        """Add (+1) or release (-1) usage. A host that two layouts share is normally freed in both."""
        for spot in spots:
            for tally in self._tallies:
                if spot.site in tally.free and (across_layouts or spot.layout == tally.gang.layout.name):
                    tally.shift(spot, sign)

    def holds_each(self) -> bool:
        """Whether each gang would fit alone. For one gang, this is the whole question."""
        return all(tally.roomy_domains for tally in self._tallies)

    def packs(self) -> bool:
        return self.holds_each() and (len(self._tallies) == 1 or self.pack() is not None)

    def pack(self) -> Spread | None:
        """Place the gangs one after another. With several, this can miss a placement that exists."""
        if not self.holds_each():
            return None
        spread: dict[str, Mapping[SiteKey, int]] = {}
        placed: dict[SiteKey, Counter[str]] = {}
        for tally in self._tallies:
            gang, slots = tally.gang, dict(tally.slots)
            for key in placed.keys() & slots.keys():
                left = {name: free - placed[key][name] for name, free in tally.free[key].items()}
                slots[key] = gang.slots(left)
            counts = _pack_gang(gang, slots)
            if counts is None:
                return None
            spread[gang.name] = counts
            for key, count in counts.items():
                placed.setdefault(key, Counter()).update(
                    {name: amount * count for name, amount in gang.pod.items()}
                )
        return spread


def _pack_gang(gang: Gang, slots: Mapping[SiteKey, int]) -> dict[SiteKey, int] | None:
    """Choose domains at the deepest level that works, then narrow them down level by level."""
    room = {gang.sites[key].path: count for key, count in slots.items() if count}
    level = gang.level
    while not (single := _tightest(_by_domain(room, level), gang.count)):
        if gang.required or sum(room.values()) < gang.count:
            return None
        if level == 0 or gang.packing != "climb":
            break
        level -= 1
    chosen = single or _fill(_by_domain(room, level), gang)
    while level < len(gang.layout.levels) - 1:
        room = {path: count for path, count in room.items() if path[: level + 1] in chosen}
        level += 1
        chosen = _fill(_by_domain(room, level), gang)
    return {gang.layout.key(path): count for path, count in chosen.items()}


def _by_domain(room: Mapping[Path, int], level: int) -> dict[Path, int]:
    domains: dict[Path, int] = {}
    for path, count in room.items():
        domain = path[: level + 1]
        domains[domain] = domains.get(domain, 0) + count
    return domains


def _tightest(domains: Mapping[Path, int], pods: int) -> dict[Path, int]:
    roomy = [(count, path) for path, count in domains.items() if count >= pods]
    return {min(roomy)[1]: pods} if roomy else {}


def _fill(domains: Mapping[Path, int], gang: Gang) -> dict[Path, int]:
    """Fill the roomiest domains and give the rest to the tightest that holds it; or the fullest."""
    direction = 1 if gang.packing == "fullest" else -1
    order = sorted(domains, key=lambda path: (direction * domains[path], path))
    chosen: dict[Path, int] = {}
    pods = gang.count
    for position, path in enumerate(order):
        if domains[path] >= pods:
            return chosen | _tightest({each: domains[each] for each in order[position:]}, pods)
        chosen[path] = domains[path]
        pods -= domains[path]
    return chosen
