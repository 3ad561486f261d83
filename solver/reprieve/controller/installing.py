"""Prints the manifests that the controller needs in the cluster. The Helm chart links to the same files."""

import json
import re
from importlib.resources import files
from typing import Any

import yaml
from pydantic import BaseModel

from reprieve_models import InputError, preemption_policies
from reprieve_models.control import Mode
from reprieve_models.preemption_policies import GROUP, KIND, PLURAL, VERSION, PolicySpec, PolicyStatus

_COLUMNS = {
    "In force": '.status.conditions[?(@.type=="InForce")].status',
    "Reason": '.status.conditions[?(@.type=="InForce")].reason',
    "Queues": ".status.clusterQueues",
}


def manifests(mode: Mode, namespace: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        raise InputError(f"{namespace!r} is not the name of a namespace", field="--namespace")
    names = ["namespace", "account", *(["acting"] if mode == "act" else [])]
    texts = (files(__package__).joinpath("manifests", f"{name}.yaml").read_text("utf-8") for name in names)
    return "---\n".join([policy_definition(), *texts]).replace("NAMESPACE", f'"{namespace}"')


def policy_definition() -> str:
    """Return the CustomResourceDefinition of PreemptionPolicy, made from its model."""
    schema = {
        "type": "object",
        "description": "reprieve's rules for a set of ClusterQueues, such as protections and patience.",
        "required": ["spec"],
        "properties": {"spec": _schema_of(PolicySpec), "status": _schema_of(PolicyStatus)},
    }
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": e, "type": "string", "jsonPath": at} for e, at in _COLUMNS.items()
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {"kind": KIND, "plural": PLURAL, "singular": KIND.lower()}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{PLURAL}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Cluster", "names": names, "versions": [version]},
    }
    # Parts of the schema are shared, and YAML would write those as aliases.
    text = yaml.safe_dump(json.loads(json.dumps(definition)), sort_keys=False, width=110)
    return f"# Generated from the model in reprieve_models/preemption_policies.py.\n{text}"


def _schema_of(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema()
    return _structural(schema, schema.get("$defs", {}))


def _structural(node: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Rewrite pydantic's JSON schema as Kubernetes wants it: with no references, nulls or defaults."""
    node = dict(node)
    if options := node.pop("anyOf", None):
        node = options[0] | node
    if reference := node.pop("$ref", None):
        node = definitions[reference.rpartition("/")[2]] | node
    found = {
        key: value
        for key, value in node.items()
        if key not in ("title", "default", "$defs") and value is not False
    }
    if "exclusiveMaximum" in found:
        found["maximum"] = found.pop("exclusiveMaximum") - 1
    for key in found.keys() & {"items", "additionalProperties"}:
        found[key] = _structural(found[key], definitions)
    if "properties" in found:
        found["properties"] = {
            name: _structural(each, definitions) for name, each in found["properties"].items()
        }
        section = getattr(preemption_policies, node["title"])
        if names := [section.model_fields[each].alias for each in section.alternatives]:
            given = " + ".join(f"(has(self.{each}) ? 1 : 0)" for each in names)
            rule = f"{given} {'==' if section.needs_one else '<='} 1"
            found["x-kubernetes-validations"] = [{"rule": rule, "message": section.rule_of_alternatives()}]
    return found
