"""What `drain` asks of a scheduler."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reprieve.cluster import Cluster, state_of
from reprieve.common.arrays import Bools
from reprieve.common.spelling import did_you_mean, near_names
from reprieve.measures.candidates import Candidates
from reprieve.schedulers import part_of
from reprieve_models import InputError, Notice
from reprieve_models.drains import Restart


class Machine(NamedTuple):
    labels: Mapping[str, str]
    rows: Sequence[int]
    """The candidates that have a pod on it."""
    takes_jobs: bool
    """It is in service, and the queues can use it. Only such nodes are worth choosing."""
    other_pods: Sequence[str] = ()


class Floor(NamedTuple):
    """Who runs where."""

    machines: Mapping[str, Machine]
    topologies: Sequence[Sequence[str]]
    """The node labels of each, from the widest level down."""
    notices: Sequence[Notice]


class Ceiling(NamedTuple):
    """A quota to get within."""

    queue: str
    flavor: str | None
    resource: str
    most: int
    held: Mapping[int, int]
    """What each candidate counts towards it."""


class Aftermath(NamedTuple):
    victims: Sequence[int]
    nodes: Collection[str]
    ceilings: Sequence[Ceiling]
    deadline: float


@dataclass(frozen=True)
class Occupancy:
    """Everything that runs in a cluster, with one row for each workload."""

    candidates: Candidates
    movable: Bools
    devices: Callable[[int], float]
    name: Callable[[int], str]
    floor: Callable[[], Floor]
    queues: Collection[str]
    ceilings: Callable[[str, Mapping[str, str] | None], Iterable[Ceiling]]
    """Takes a queue, and quantities by `resource` or `flavor:resource`; without them, its own quota."""
    restarts: Callable[[Aftermath], tuple[Mapping[int, Restart], Sequence[Notice]]]
    """Victims that it has no time for are left out."""


Draining = Callable[[Cluster, Mapping[str, float]], Occupancy]


def occupancy_of(cluster: Cluster, weights: Mapping[str, float]) -> Occupancy:
    found: Draining = part_of(state_of(cluster).scheduler, "draining")
    return found(cluster, weights)


def unknown(what: str, name: str, known: Collection[str], field: str) -> InputError:
    near = near_names(str(name), known, 3) or (sorted(known) if len(known) <= 5 else [])
    return InputError(f"there is no {what} {name!r} in the input{did_you_mean(near)}", field=field)
