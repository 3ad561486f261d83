"""What the parts of the leader share."""

from dataclasses import dataclass

from reprieve.controller.clock import Clock
from reprieve.controller.health import Health
from reprieve.controller.heartbeat import Heartbeat
from reprieve.controller.journal import Journal
from reprieve.controller.planning import Planner
from reprieve.controller.settings import Settings
from reprieve.controller.view import View
from reprieve.controller.witness import Witness
from reprieve.controller.writes import Writer


@dataclass(frozen=True)
class Context:
    """The parts that outlast a term of leadership."""

    settings: Settings
    clock: Clock
    view: View
    writer: Writer
    beat: Heartbeat
    health: Health
    journal: Journal
    planner: Planner
    witness: Witness
