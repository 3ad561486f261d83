"""This module writes the state of one past decision as a small file that `reprieve solve` reads."""

from collections.abc import Iterator
from typing import Any

import yaml

from reprieve.client.slimming import slim
from reprieve.kueue.auditing.states import CandidateState
from reprieve.kueue.request import Request
from reprieve.store import Entry
from reprieve_models import AuditedDecision

_OF_A_HISTORY = ("resourceVersion", "generation", "managedFields")


def exported(decision: AuditedDecision, state: CandidateState) -> str:
    """Write the state that the verdict rests on. Commands, images and environments are left out."""
    manifests = [_slim(entry) for entry in _needed(state.request)]
    # A file's moment is the newest time in it, so this makes lost work come out as in the audit.
    moment = {"type": "Audited", "status": "True", "lastTransitionTime": decision.time.isoformat()}
    status = manifests[-1]["status"] = manifests[-1].get("status") or {}
    status["conditions"] = [*(status.get("conditions") or ()), moment]
    remarks = [
        f"Decision {decision.id}: {decision.preemptor} evicted {', '.join(decision.victims)}.",
        *(deviation.message for deviation in state.deviations),
    ]
    if state.first_flavor:
        pins = (
            f"{name}:{res}={flavor}"
            for name, each in decision.flavors.items()
            for res, flavor in each.items()
        )
        remarks.append(f"No object shows that. For Kueue's flavors, solve with --flavors {','.join(pins)}")
    header = "".join(f"# {remark.encode('unicode_escape').decode()}\n" for remark in remarks)
    return header + yaml.dump_all(manifests, Dumper=yaml.CSafeDumper, sort_keys=False)


def _needed(request: Request) -> Iterator[Entry]:
    """Yield the preemptor's tree and what it refers to, with the preemptor last."""
    snapshot, workload = request.snapshot, request.workload
    placed = request.needs_nodes
    members = [
        each
        for tree in (snapshot.forest.trees if placed else [request.table.tree.home])
        for each in tree.members
    ]
    queues = {each.name for each in members if each.queue}
    names = (each.name for each in snapshot.holdings(queues))
    running = list(filter(None, map(snapshot.workload, names)))
    wanted: dict[str, set[str]] = {
        "ClusterQueue": queues,
        "Cohort": {each.name for each in members if not each.queue},
        "LocalQueue": {f"{each.namespace}/{each.queue_name}" for each in (workload, *running)},
        "Namespace": {workload.namespace},
        "Workload": {each.key for each in running} - {workload.key},
        "ResourceClaimTemplate": {
            f"{workload.namespace}/{claim.resource_claim_template_name}"
            for each in workload.pod_sets
            for claim in each.spec.resource_claims
        },
    } | ({} if placed else {"Node": set(), "Pod": set()})
    for kind in sorted(snapshot.store.kinds):
        entries = snapshot.store.entries(kind)
        yield from (entries[key] for key in sorted(wanted.get(kind, entries)) if key in entries)
    yield snapshot.store.entries("Workload")[workload.key]


def _slim(entry: Entry) -> dict[str, Any]:
    """Cut an object down as a recording does, and drop what only a history needs."""
    manifest = slim(entry.manifest())
    metadata = manifest.pop("metadata")
    kept = {name: value for name, value in metadata.items() if name not in _OF_A_HISTORY}
    head = {name: manifest[name] for name in ("apiVersion", "kind") if name in manifest}
    return head | ({"metadata": kept} if kept else {}) | manifest
