"""This module sorts Kueue's objects in a pull request: which are settings, which are missing, and which
differ.
"""

from collections.abc import Collection, Iterator

from reprieve.common.wording import some
from reprieve.diagnosis.editing import Json
from reprieve.kueue.cache.admission_checks import CONFIG_KINDS
from reprieve.kueue.cache.hierarchy import flavor_names
from reprieve.kueue.reviewing.manifests import KUEUE_API
from reprieve.kueue.versions import release
from reprieve.reviewing.scheduler import ASSUMED
from reprieve.store import Store
from reprieve_models.preemption_policies import KIND as POLICY
from reprieve_models.queues import AdmissionCheck, ClusterQueue, ResourceFlavor

_QUOTA_KINDS = ("ClusterQueue", "Cohort", "ResourceFlavor")
_OTHER_KINDS = (
    "LocalQueue",
    "Topology",
    "AdmissionCheck",
    *CONFIG_KINDS.values(),
    "WorkloadPriorityClass",
    "PreemptionConfig",
    POLICY,
)
SETTING_KINDS = (*_QUOTA_KINDS, *_OTHER_KINDS, "Configuration", *release.KINDS)
_ESSENTIAL = {"ClusterQueue": "resourceGroups", "LocalQueue": "clusterQueue"}


def replaced_kinds(new: Collection[str], base: Collection[str], partial: bool | None) -> list[str]:
    """Return the kinds whose objects count as deleted if the new side lacks them.

    ClusterQueues are often kept apart from LocalQueues and the rest, so a kind that is wholly absent stays.
    """
    if partial is None:
        partial = "ClusterQueue" not in new or ("ResourceFlavor" in base and "ResourceFlavor" not in new)
    if partial:
        return []
    return ["ClusterQueue", "Cohort", *(kind for kind in ("ResourceFlavor", *_OTHER_KINDS) if kind in new)]


def is_patch(old: Json, new: Json) -> bool:
    essential = _ESSENTIAL.get(str(new.get("kind")))
    before, after = old.get("spec"), new.get("spec") or {}
    if not (essential and isinstance(before, dict) and isinstance(after, dict)):
        return False
    return bool(before.get(essential)) and essential not in after


def stand_ins(store: Store, given: Collection[str]) -> Iterator[tuple[str, list[Json]]]:
    """Only a kind of which nothing was given is taken to be kept elsewhere."""
    checks = [each for each in store.models("AdmissionCheck", AdmissionCheck).values() if each.is_unapplied]
    queues = store.models("ClusterQueue", ClusterQueue).values()
    flavors = store.models("ResourceFlavor", ResourceFlavor).values()
    active = {"conditions": [{"type": "Active", "status": "True"}]}
    needed: dict[str, tuple[set[str], Json]] = {
        "ResourceFlavor": ({name for each in queues for name in flavor_names(each)}, {}),
        "AdmissionCheck": (
            {name for each in queues if not each.conditions for name in each.admission_checks},
            {"spec": {"controllerName": "example.com/assumed"}, "status": active},
        ),
        **{
            kind: ({each.config_name for each in checks if each.config_kind == kind} - {""}, {})
            for kind in CONFIG_KINDS.values()
        },
        "Topology": (
            {each.topology_name for each in flavors} - {""},
            {"spec": {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]}},
        ),
    }
    for kind, (names, body) in needed.items():
        if kind not in given and (missing := sorted(names)):
            head = {"apiVersion": KUEUE_API, "kind": kind}
            manifests = [head | {"metadata": {"name": name}} | body for name in missing]
            yield f"The input has no {kind}, so these are taken to exist: {some(missing)}.", manifests
    if foreign := sorted(each.name for each in checks if each.controller not in CONFIG_KINDS):
        manifests = [
            store.entries("AdmissionCheck")[name].manifest() | {"status": active} for name in foreign
        ]
        yield f"These AdmissionChecks have no status, and are taken to be active: {some(foreign)}.", manifests


def sheets(before: Store, after: Store) -> Iterator[tuple[str, Json | None, Json | None]]:
    """Yield the title and both versions of each object that differs.

    A Workload that stands for a job is left out, as the job's own manifest shows the change.
    """
    for kind in dict.fromkeys([*before.kinds, *after.kinds]):
        old, new = before.entries(kind), after.entries(kind)
        for key in sorted({*old, *new}) if old is not new else ():
            was, now = old.get(key), new.get(key)
            entry = now or was
            if entry and not (was and now and was.source == now.source) and entry.origin != ASSUMED:
                owners = getattr(entry.model, "owners", ()) if kind == "Workload" else ()
                if not any(key in after.entries(each.kind) for each in owners):
                    yield entry.title, was.manifest() if was else None, now.manifest() if now else None
