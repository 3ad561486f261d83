"""OpenShift's `Kueue` object as the Configuration that its operator makes of it, in `BuildConfigMap`."""

from typing import Any

from reprieve.reading.decoding import model_of, set_fields
from reprieve.reading.manifests import Manifest
from reprieve_models.configuration import STRATEGIES
from reprieve_models.installs import OpenShiftKueue, OperatorConfig
from reprieve_models.job_kinds import JOB_KINDS

GROUP = "kueue.openshift.io"


def configuration_of(fields: Manifest) -> dict[str, Any]:
    """Return the part of the Configuration that we read."""
    config = model_of(OpenShiftKueue, fields).config
    weights = {each.name: each.weight for each in config.weights if config.usage == "Custom"}
    is_fair = config.preemption_policy == "FairSharing"
    gates = {
        "SparkApplicationIntegration": JOB_KINDS["SparkApplication"].integration in config.frameworks,
        "ShortWorkloadNames": bool(config.external),
    }
    return set_fields(
        {
            "apiVersion": "config.kueue.x-k8s.io/v1beta2",
            "kind": "Configuration",
            "integrations": {"frameworks": config.frameworks},
            "managedJobsNamespaceSelector": {"matchLabels": {f"{GROUP}/managed": "true"}},
            "fairSharing": {"preemptionStrategies": STRATEGIES} if is_fair else None,
            "waitForPodsReady": _wait_for_pods_ready(config),
            "admissionFairSharing": {"resourceWeights": weights} if config.usage else None,
            "resources": config.resources,
            "featureGates": {name: True for name, is_on in gates.items() if is_on} or None,
        }
    )


def _wait_for_pods_ready(config: OperatorConfig) -> dict[str, Any] | None:
    if config.gangs == "ByWorkload":
        requeuing = {"timestamp": config.timestamp}
        return {"blockAdmission": config.admission == "Sequential", "requeuingStrategy": requeuing}
    return {"blockAdmission": False} if config.gangs == "None" else None
