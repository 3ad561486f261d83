"""This module says when a ClusterQueue's admission checks make it inactive, and when they delay placement."""

from collections.abc import Collection
from typing import NamedTuple

from reprieve.store import Store
from reprieve_models.queues import AdmissionCheck, ClusterQueue

_MULTIKUEUE = "kueue.x-k8s.io/multikueue"
_PROVISIONING = "kueue.x-k8s.io/provisioning-request"
CONFIG_KINDS = {_MULTIKUEUE: "MultiKueueConfig", _PROVISIONING: "ProvisioningRequestConfig"}
"""For each of Kueue's own check controllers, the kind that a check's `parameters` must name."""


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
    idle: Collection[str] = ()
    """The checks that are known not to be active."""
    lacking: Collection[tuple[str, str]] = ()
    """The kind and the name of each object without which we cannot tell whether a check is active."""


NO_CHECKS = Checks()


def _lacking(check: AdmissionCheck, store: Store) -> tuple[str, str] | None:
    """Return what the input lacks, to show that a check which was never applied will be active.

    Kueue makes a check of its own Active once it can read the parameters. The clusters that a
    MultiKueueConfig names are taken to be reachable.
    """
    if check.controller not in CONFIG_KINDS:
        return "AdmissionCheck", check.name
    return (
        None
        if check.config_name in store.entries(check.config_kind)
        else (check.config_kind, check.config_name)
    )


def _is_idle(check: AdmissionCheck) -> bool:
    if check.is_unapplied:
        return check.config_kind != CONFIG_KINDS.get(check.controller, check.config_kind)
    return not check.has("Active")


def checks_of(queue: ClusterQueue, flavors: Collection[str], store: Store) -> Checks:
    known = store.models("AdmissionCheck", AdmissionCheck)
    covers = {rule.name: set(rule.on_flavors or flavors) for rule in queue.check_rules}
    unseen = [name for name in covers if name not in known]
    controllers = {name: known[name].controller for name in covers if name in known}
    dispatching = [name for name, each in controllers.items() if each == _MULTIKUEUE]
    provisioning = [name for name, each in controllers.items() if each == _PROVISIONING]
    idle = [name for name in controllers if _is_idle(known[name])]
    unapplied = [known[name] for name in controllers if known[name].is_unapplied and name not in idle]
    lacking = [found for each in unapplied if (found := _lacking(each, store))]
    fault = None
    # Dumps often leave AdmissionChecks out. The queue's own status then speaks for them.
    if unseen and not queue.has("Active"):
        fault = f"its AdmissionCheck {unseen[0]} is not in the input"
    elif idle:
        why = (
            f": its parameters name no {CONFIG_KINDS[controllers[idle[0]]]}"
            if known[idle[0]].is_unapplied
            else ""
        )
        fault = f"its AdmissionCheck {idle[0]} is not active{why}"
    elif lacking:
        kind, name = lacking[0]
        fault = f"its {kind} {name} {'has no status' if kind == 'AdmissionCheck' else 'is not'} in the input"
    elif dispatching[1:]:
        fault = f"it has more than one MultiKueue check ({', '.join(dispatching)})"
    elif dispatching and covers[dispatching[0]] != set(flavors):
        fault = f"its MultiKueue check {dispatching[0]} is on only some flavors"
    elif dispatching and provisioning:
        fault = (
            f"its MultiKueue check {dispatching[0]} stands beside the provisioning check {provisioning[0]}"
        )
    provisioned = {flavor for name in provisioning for flavor in covers[name]}
    return Checks(fault, bool(dispatching), provisioned, unseen, idle, lacking)
