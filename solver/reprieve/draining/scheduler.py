"""This is the interface between `drain` and a scheduler."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reprieve.cluster import Cluster, state_of
from reprieve.common.arrays import Bools
from reprieve.common.spelling import did_you_mean, near_names
from reprieve.contract.options import Options
from reprieve.measures.candidates import Candidates
from reprieve.schedulers import part_of
from reprieve.search.problem import Cutoff
from reprieve_models import InputError, Notice, Plan
from reprieve_models.drains import Restart


class DrainNode(NamedTuple):
    """One node as a drain sees it: its labels, and what runs on it."""

    labels: Mapping[str, str]
    rows: Sequence[int]
    """The candidates that have a pod on it."""
    takes_jobs: bool
    """It is in service, and the queues can use it. Only such nodes are worth choosing."""
    other_pods: Sequence[str] = ()


class NodeMap(NamedTuple):
    """A node map says which workloads run on which nodes."""

    machines: Mapping[str, DrainNode]
    topologies: Sequence[Sequence[str]]
    """The node labels of each, from the widest level down."""
    notices: Sequence[Notice]


class Ceiling(NamedTuple):
    """A ceiling is one quota that a queue must get within, with the workloads that count towards it."""

    queue: str
    flavor: str | None
    resource: str
    most: int
    held: Mapping[int, int]
    """What each candidate counts towards it."""


class PlannedDrain(NamedTuple):
    """This is what a drain removes and lowers.

    A scheduler works out from it where the victims start again.
    """

    victims: Sequence[int]
    nodes: Collection[str]
    ceilings: Sequence[Ceiling]
    deadline: float
    admitted: Plan | None = None
    """The plan of a workload that takes the victims' room."""


RoomFinder = Callable[[str, Options, Collection[str], str | None, Cutoff], tuple[Plan, str | None]]
"""Takes a pending workload, the options, the nodes that it may use, a level to stay within, and the time.

It returns the evictions that make it fit, and the label of the domain that it must then stay within.
"""


@dataclass(frozen=True)
class Occupancy:
    """An occupancy is everything that runs in a cluster, with one row for each workload, as a scheduler gives
    it to `drain`.
    """

    candidates: Candidates
    movable: Bools
    devices: Callable[[int], float]
    name: Callable[[int], str]
    node_map: Callable[[], NodeMap]
    queues: Collection[str]
    ceilings: Callable[[str, Mapping[str, str] | None], Iterable[Ceiling]]
    """Takes a queue, and quantities by `resource` or `flavor:resource`; without them, its own quota."""
    restarts: Callable[[PlannedDrain], tuple[Mapping[int, Restart], Sequence[Notice]]]
    """Says where each victim starts again. Victims that it has no time for are left out."""
    room_for: RoomFinder | None = None


Draining = Callable[[Cluster, Mapping[str, float]], Occupancy]


def occupancy_of(cluster: Cluster, weights: Mapping[str, float]) -> Occupancy:
    found: Draining = part_of(state_of(cluster).scheduler, "draining")
    return found(cluster, weights)


def unknown(what: str, name: str, known: Collection[str], field: str) -> InputError:
    near = near_names(str(name), known, 3) or (sorted(known) if len(known) <= 5 else [])
    return InputError(f"there is no {what} {name!r} in the input{did_you_mean(near)}", field=field)
