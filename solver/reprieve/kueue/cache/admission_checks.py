"""This module says when a ClusterQueue's admission checks make it inactive, and when they delay placement."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from reprieve_models.queues import AdmissionCheck, ClusterQueue

_MULTIKUEUE = "kueue.x-k8s.io/multikueue"
_PROVISIONING = "kueue.x-k8s.io/provisioning-request"


class Checks(NamedTuple):
    """What the admission checks of one ClusterQueue mean for scheduling."""

    fault: str | None = None
    """Why they make the queue inactive."""
    dispatches: bool = False
    """MultiKueue runs its Workloads in other clusters."""
    provisioned: Collection[str] = ()
    """The flavors whose nodes are provisioned once quota is reserved."""
    unseen: Collection[str] = ()
    """The checks that are not in the input."""


NO_CHECKS = Checks()


def checks_of(queue: ClusterQueue, flavors: Collection[str], known: Mapping[str, AdmissionCheck]) -> Checks:
    covers = {rule.name: set(rule.on_flavors or flavors) for rule in queue.check_rules}
    unseen = [name for name in covers if name not in known]
    controllers = {name: known[name].controller for name in covers if name in known}
    dispatching = [name for name, each in controllers.items() if each == _MULTIKUEUE]
    provisioning = [name for name, each in controllers.items() if each == _PROVISIONING]
    fault = None
    # Dumps often leave AdmissionChecks out. The queue's own status then speaks for them.
    if unseen and not queue.has("Active"):
        fault = f"its AdmissionCheck {unseen[0]} is not in the input"
    elif idle := [name for name in controllers if not known[name].has("Active")]:
        fault = f"its AdmissionCheck {idle[0]} is not active"
    elif dispatching[1:]:
        fault = f"it has more than one MultiKueue check ({', '.join(dispatching)})"
    elif dispatching and covers[dispatching[0]] != set(flavors):
        fault = f"its MultiKueue check {dispatching[0]} is on only some flavors"
    elif dispatching and provisioning:
        fault = (
            f"its MultiKueue check {dispatching[0]} stands beside the provisioning check {provisioning[0]}"
        )
    provisioned = {flavor for name in provisioning for flavor in covers[name]}
    return Checks(fault, bool(dispatching), provisioned, unseen)
