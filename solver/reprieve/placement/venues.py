"""The placement side of a search problem: where the gangs may go, and who is in the way."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from reprieve.arrays import Floats, Ints
from reprieve.placement.encoding import encode_placement
from reprieve.placement.layout import Amounts, Gang, SiteKey, Spot, Spread
from reprieve.placement.openings import Opening, Tenants, credits, openings, tenants_of
from reprieve.placement.room import Room
from reprieve.search.cpsat import Model, Solution
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.problem import Horizon, Standing

DOMAINS = "domains"
"""Make each domain that could hold a required gang a problem of its own, with its own bound."""

Usage = Mapping[SiteKey, Amounts]


class Venue:
    """Gangs, each with the sites that are open to it."""

    def __init__(
        self,
        seats: Sequence[tuple[Gang, Sequence[Opening]]],
        used: Usage,
        spots: Mapping[int, Sequence[Spot]],
    ) -> None:
        self._seats, self._used, self._spots = seats, used, spots
        self._gangs = [
            replace(gang, sites={each.site.key: each.site for each in sites}) for gang, sites in seats
        ]
        # Room that no gang could use alone may still be what lets two of them share a site.
        shared = len(seats) > 1
        in_the_way = {
            row for _, sites in seats for each in sites if each.gain or shared for row in each.tenants
        }
        self.rows: Ints = np.array(sorted(in_the_way), dtype=np.int64)

    def cover(self, rows: Ints) -> Floats:
        """Return at least the part of each gang's missing pods that each candidate makes room for."""
        lines = []
        for gang, sites in self._seats:
            if (missing := _missing_pods(gang, sites)) > 0:
                for credit in credits(gang, sites):
                    line = np.zeros(len(rows))
                    line[rows.searchsorted(list(credit))] = list(credit.values())
                    lines.append(line / missing)
        return np.array(lines).reshape(len(lines), len(rows))

    def place(self, victims: Sequence[int]) -> Spread | Standing:
        spots = [spot for row in victims for spot in self._spots[row]]
        self._room.shift(spots, -1)
        answer = (self._room.pack() or Standing.UNSURE) if self._room.holds_each() else Standing.SHORT
        self._room.shift(spots, +1)
        return answer

    def encode(self, model: Model, take: Mapping[int, int]) -> Callable[[Solution], Spread]:
        tenants = tenants_of((row, self._spots[row]) for row in take)
        return encode_placement(model, self._gangs, self._used, tenants, take)

    @cached_property
    def _room(self) -> Room:
        return Room(self._gangs, self._used)


def venues(
    gangs: Sequence[Gang],
    used: Usage,
    spots: Mapping[int, Sequence[Spot]],
    passes_off: frozenset[str],
    horizon: Horizon,
) -> Iterator[Venue]:
    """Yield venues that between them hold every placement, the most promising first."""
    tenants: Tenants = tenants_of(spots.items())
    seats: list[tuple[Gang, Sequence[Opening]]] = []
    for gang in gangs:
        horizon.check_time()
        seats.append((gang, openings(gang, used, tenants)))
    required = [index for index, gang in enumerate(gangs) if gang.required]
    if not required or DOMAINS in passes_off:
        yield Venue(seats, used, spots)
        return
    split = max(required, key=lambda index: gangs[index].count)
    gang = gangs[split]
    domains: dict[tuple[str, ...], list[Opening]] = {}
    for opening in seats[split][1]:
        domains.setdefault(gang.domain(opening.site), []).append(opening)
    large = [each for each in domains.values() if sum(s.slots + s.gain for s in each) >= gang.count]
    for sites in sorted(large, key=lambda each: _evictions_guessed(gang, each)):
        yield Venue([*seats[:split], (gang, sites), *seats[split + 1 :]], used, spots)


def any_placement(gangs: Sequence[Gang], used: Usage, horizon: Horizon) -> Spread | None:
    """Return a placement with nobody evicted, if there is one."""
    room = Room(gangs, used)
    if not room.holds_each():
        return None
    if spread := room.pack():
        return spread
    model = Model(horizon.deadline)
    read = encode_placement(model, gangs, used, {}, {})
    solution = model.solve()
    if not solution.finished:
        raise OutOfTimeError
    return None if solution.values is None else read(solution)


def _missing_pods(gang: Gang, sites: Sequence[Opening]) -> int:
    room: Counter[tuple[str, ...]] = Counter()
    for each in sites:
        room[gang.domain(each.site)] += each.slots
    return gang.count - max(room.values(), default=0)


def _evictions_guessed(gang: Gang, sites: Sequence[Opening]) -> float:
    missing, evictions = _missing_pods(gang, sites), 0.0
    for price, gain in sorted((e.rate[1] / e.rate[0], e.gain) for e in sites if e.gain):
        evictions += price * max(0, min(gain, missing))
        missing -= gain
    return evictions
