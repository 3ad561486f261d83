"""The jobs of Kubeflow's training and MPI operators, which differ only in the names of their roles."""

from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from reprieve_models.jobs import Job, Part, Replicas
from reprieve_models.record import at, record

KUBEFLOW_ROLES = {
    "JAXJob": ("jaxReplicaSpecs", ("worker",)),
    "MPIJob": ("mpiReplicaSpecs", ("launcher", "worker")),
    "PaddleJob": ("paddleReplicaSpecs", ("master", "worker")),
    "PyTorchJob": ("pytorchReplicaSpecs", ("master", "worker")),
    "TFJob": ("tfReplicaSpecs", ("chief", "master", "ps", "worker", "evaluator")),
    "XGBoostJob": ("xgbReplicaSpecs", ("master", "worker")),
}
"""For each kind, the field that holds its roles, and the roles in the order of Kueue's pod sets."""


def _role_fields(spec: object) -> object:
    fields = spec.items() if isinstance(spec, dict) else ()
    return {name: roles for name, roles in fields if name.endswith("ReplicaSpecs")}


@record
class KubeflowJob(Job):
    """A PyTorchJob, an MPIJob or their like, which has one pod set for each role."""

    spec: Annotated[dict[str, dict[str, Replicas]], BeforeValidator(_role_fields)]
    priority_class: Annotated[str, at("spec.runPolicy.schedulingPolicy.priorityClass")] = ""

    @model_validator(mode="after")
    def _has_a_role(self) -> Self:
        if not self.parts():
            name, roles = KUBEFLOW_ROLES[self.kind]
            raise ValueError(f"spec.{name}: expected at least one of the roles {', '.join(roles)}")
        return self

    def parts(self) -> list[Part]:
        name, order = KUBEFLOW_ROLES[self.kind]
        roles = self.spec.get(name, {})
        written = {role.lower(): role for role in roles}
        paths = {written[each]: ("spec", name, written[each]) for each in order if each in written}
        return [
            Part(role.lower(), (*path, "template"), roles[role].replicas, (*path, "replicas"))
            for role, path in paths.items()
        ]
