"""This module lists what an operator could do about preemption, and makes each change to a scenario."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from reprieve.diagnosis.editing import as_yaml
from reprieve.kueue.preemption.policies import policies_of
from reprieve.measures.assumptions import as_typed
from reprieve.simulation.experiment import Manifests, ReplaySettings
from reprieve.simulation.scenario import Scenario
from reprieve.simulation.traces.jobs import QueueEdit
from reprieve_models.preemption_policies import GROUP, KIND, PLURAL, VERSION, Rescue

_NAME = "default"
"""The name of our PreemptionPolicy, unless the cluster has one for all queues, which it then replaces."""
_WAITS_PER_GPU_HOUR = ("5m", "20m", "80m", "6h")
"""The settings of patience that are tried. Each waits about four times as long as the one before."""
_LONG_PATIENCE = {"120m": 0.25, "160m": 0.25, "320m": 0.1}
"""The settings that wait longer for lost work, each with a lower cost of an eviction itself.

Most holds are for cheap plans, and those stay short. A few costly plans lose most of the work.
"""
_LONG_HOLD = "24h"
_ALWAYS = "168h"
"""A wait for each GPU-hour that is so long that every hold lasts as long as it may."""


@dataclass(frozen=True)
class Option:
    """One thing that an operator could do."""

    name: str
    kind: Literal["kueue", "policy", "settings", "quotas"]
    objects: Manifests = ()
    """What it applies: a PreemptionPolicy, or ClusterQueues with other quotas."""
    preemption: Mapping[str, Any] = field(default_factory=dict)
    """What it changes in `spec.preemption` of every ClusterQueue."""

    def applied_to(self, scenario: Scenario) -> Scenario:
        """Make the change before the first job, and keep it through the changes that the history has."""
        cluster, ours = scenario.queues, {_key(each) for each in self.objects}
        queues = [cluster.source("ClusterQueue", name) for name in scenario.snapshot.forest.queues]
        edits = [
            QueueEdit(time, [self._patched(each) for each in edit if _key(each) not in ours])
            for time, edit in scenario.edits
        ]
        changed = [*map(self._patched, queues if self.preemption else ()), *self.objects]
        return replace(scenario, queues=cluster.update(changed), edits=edits)

    def _patched(self, manifest: Mapping[str, Any]) -> Mapping[str, Any]:
        if manifest["kind"] != "ClusterQueue":
            return manifest
        spec = manifest.get("spec") or {}
        return {
            **manifest,
            "spec": spec | {"preemption": {**(spec.get("preemption") or {}), **self.preemption}},
        }

    @property
    def commands(self) -> list[str]:
        if self.preemption:
            patch = json.dumps({"spec": {"preemption": self.preemption}}, separators=(",", ":"))
            return [f"kubectl get clusterqueues -o name | xargs kubectl patch --type merge -p '{patch}'"]
        return [
            "reprieve control --print-manifests | kubectl apply -f -",
            f"kubectl wait --for condition=established crd/{PLURAL}.{GROUP}",
            *(f"kubectl apply -f - <<'EOF'\n{as_yaml(each).rstrip()}\nEOF" for each in self.objects),
            "reprieve control --kubeconfig ~/.kube/config --mode act",
        ]


KUEUE = Option("Kueue today", "kueue")


@dataclass(frozen=True)
class Limits:
    """What the operator asks of the policy."""

    max_wait_s: float
    objectives: Sequence[str] = ()
    rescue: Rescue | None = None


def policy_options(
    scenario: Scenario, settings: ReplaySettings, limits: Limits, has_stuck_jobs: bool
) -> Iterator[Option]:
    """Yield the PreemptionPolicies to try, the plainest first. Rescues are tried only if a job was stuck."""
    specs: dict[str, dict[str, Any]] = {
        each: {"objective": each} for each in limits.objectives or ("careful", "balanced")
    }
    for objective in limits.objectives or ("balanced",):
        for wait in _WAITS_PER_GPU_HOUR:
            patience = {"waitPerGpuHour": wait}
            specs[f"{objective}, patience {wait}"] = {"objective": objective, "patience": patience}
        for wait, cost in _LONG_PATIENCE.items():
            long = {"waitPerGpuHour": wait, "evictionCost": cost, "maxHold": _LONG_HOLD}
            specs[f"{objective}, long patience {wait}"] = {"objective": objective, "patience": long}
        if hold := as_typed(int(limits.max_wait_s)):
            patience = {"waitPerGpuHour": _ALWAYS, "maxHold": hold, "topMaxHold": hold}
            specs[f"{objective}, fixed delay {hold}"] = {"objective": objective, "patience": patience}
    if limits.rescue:
        specs = {name: each | {"rescue": limits.rescue} for name, each in specs.items()}
    elif has_stuck_jobs:
        first = next(iter(specs))
        for rescue in ("Evict", "Move") if scenario.snapshot.topology.layouts else ("Evict",):
            specs[f"{first}, rescue {rescue}"] = specs[first] | {"rescue": rescue}
    specs["never preempt"] = {"protections": [{"doNotEvict": {}}]}
    for name, spec in specs.items():
        yield Option(name, "policy", [_policy(scenario, spec, settings)])


def _policy(scenario: Scenario, spec: Mapping[str, Any], settings: ReplaySettings) -> dict[str, Any]:
    """The policy tells the controller what the replay assumed, so that it weighs victims the same way."""
    name = next((each.name for each in scenario.snapshot.policies.all if each.is_for_all), None)
    old = scenario.queues.source(KIND, name).get("spec") or {} if name else {}
    costs = {"interval": max(settings.checkpoint, 1.0), "restartCost": settings.restart}
    assumed = {key: as_typed(seconds) for key, seconds in costs.items() if 0 < seconds < math.inf}
    merged = {
        **{key: value for key, value in old.items() if key not in ("objective", "patience")},
        **spec,
        "protections": [*(old.get("protections") or ()), *spec.get("protections", ())],
        "checkpoints": {**(assumed if "objective" in spec else {}), **(old.get("checkpoints") or {})},
    }
    return {
        "apiVersion": f"{GROUP}/{VERSION}",
        "kind": KIND,
        "metadata": {"name": name or _unused_name(scenario)},
        "spec": {key: value for key, value in merged.items() if value or key == "patience"},
    }


def _unused_name(scenario: Scenario) -> str:
    taken, name = {each.name for each in scenario.snapshot.policies.all}, _NAME
    while name in taken:
        name += "-all"
    return name


def settings_options(scenario: Scenario) -> Iterator[Option]:
    """Yield the ways to turn some of Kueue's own preemption off, where it is on."""
    policies = list(map(policies_of, scenario.snapshot.forest.queues.values()))
    has_ranks = len({each.spec.priority for each in scenario.arrivals}) > 1
    found: dict[str, Mapping[str, Any]] = {}
    if any(each.own.evicts and (has_ranks or each.own.by_age) for each in policies):
        found["withinClusterQueue: Never"] = {"withinClusterQueue": "Never"}
    if any(each.reclaim.evicts for each in policies):
        found["reclaimWithinCohort: Never"] = {
            "reclaimWithinCohort": "Never",
            "borrowWithinCohort": {"policy": "Never"},
        }
    if len(found) > 1:
        found["both Never"] = {key: value for each in found.values() for key, value in each.items()}
    return (Option(name, "settings", preemption=each) for name, each in found.items())


def _key(manifest: Mapping[str, Any]) -> tuple[str, str]:
    return manifest["kind"], manifest["metadata"]["name"]
