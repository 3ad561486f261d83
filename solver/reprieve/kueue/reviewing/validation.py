"""This module finds what the schemas and the webhooks of Kueue v0.19 refuse in its settings.

It follows `ValidateClusterQueue`, `validateCohort` and `ValidateResourceFlavor` in Kueue's `pkg/webhooks`.
A PreemptionConfig is held to v0.20's schema.
Fields that an API version lacks are found where objects are read.
"""

from collections.abc import Callable, Mapping
from typing import get_args

from reprieve.diagnosis.editing import Json
from reprieve.kueue.preemption.config_rules import COMPARISONS
from reprieve.kueue.preemption.policies import VALUES
from reprieve.kueue.reviewing.fields import KEY, NAME, SHORT_NAME, VALUE, Cursor, distinct
from reprieve.placement.layout import HOSTNAME
from reprieve.reading.decoding import model_of
from reprieve.reviewing.scheduler import Fault
from reprieve_models import InputError
from reprieve_models.preemption_configs import TRIGGERS, Scope
from reprieve_models.preemption_policies import PolicySpec

_STOPS = ("None", "Hold", "HoldAndDrain")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def faults(manifest: Json, replaced: Json | None) -> list[Fault]:
    if (check := _CHECKS.get(str(manifest.get("kind")))) is None:
        return []
    new = Cursor(manifest)
    new["metadata"]["name"].required().matches(NAME)
    new["metadata"]["namespace"].matches(SHORT_NAME)
    new["metadata"]["labels"].labels()
    check(new, Cursor(replaced))
    return list(dict.fromkeys(new.faults))


def _is_v1beta1(manifest: Cursor) -> bool:
    return manifest["apiVersion"].text.endswith("v1beta1")


def _cluster_queue(new: Cursor, old: Cursor) -> None:
    spec, is_old_api = new["spec"], _is_v1beta1(new)
    cohort = spec["cohort" if is_old_api else "cohortName"].matches(NAME)
    flavors = _resource_groups(spec["resourceGroups"], cohort, is_queue=True)
    spec["queueingStrategy"].one_of("BestEffortFIFO", "StrictFIFO")
    spec["stopPolicy"].one_of(*_STOPS)
    if scope := spec["admissionScope"]:
        scope["admissionMode"].required().one_of("UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing")
    _selector(spec["namespaceSelector"])
    _preemption(spec["preemption"])
    _fungibility(spec["flavorFungibility"], is_old_api)
    _weight(spec["fairSharing"]["weight"])
    _checks(spec["admissionChecksStrategy"], old["spec"], flavors, is_old_api)
    if is_old_api and spec["admissionChecks"].items() and spec["admissionChecksStrategy"]:
        spec["admissionChecks"].fault("cannot be set together with admissionChecksStrategy")
    if not is_old_api:
        _concurrent_admission(spec, flavors)
        if old and not _is_v1beta1(old):
            spec["concurrentAdmissionPolicy"].unchanged_from(old["spec"]["concurrentAdmissionPolicy"])


def _cohort(new: Cursor, old: Cursor) -> None:
    spec = new["spec"]
    is_alpha = new["apiVersion"].text.endswith("v1alpha1")
    parent = spec["parent" if is_alpha and spec["parent"] else "parentName"]
    _resource_groups(spec["resourceGroups"], parent.matches(NAME), is_queue=False)
    _weight(spec["fairSharing"]["weight"])


def _resource_groups(field: Cursor, parent: Cursor, is_queue: bool) -> set[str]:
    """Return the names of the flavors."""
    resources: list[Cursor] = []
    flavors: list[Cursor] = []
    for group in field.items(most=16):
        covered = [each.matches(KEY) for each in group["coveredResources"].required().items(1, 64)]
        pairs = 0
        for flavor in group["flavors"].required().items(1, 64):
            flavors.append(flavor["name"].required().matches(NAME))
            quotas = flavor["resources"].required().items(1, 64)
            pairs += len(quotas)
            if [each["name"].required().text for each in quotas] != [each.text for each in covered]:
                names = ", ".join(each.text for each in covered)
                flavor["resources"].fault(f"must list the coveredResources, in their order: {names}")
            for quota in quotas:
                _quota(quota, parent, is_queue)
        resources += covered
        group.count(pairs, 512 if is_queue else None, "pairs of a flavor and a resource")
    distinct(resources)
    distinct(flavors)
    field.count(len(resources), 256 if is_queue else None, "resources in all")
    field.count(len(flavors), 256 if is_queue else None, "flavors in all")
    return {each.text for each in flavors}


def _quota(quota: Cursor, parent: Cursor, is_queue: bool) -> None:
    nominal, lending = quota["nominalQuota"].required(), quota["lendingLimit"]
    for limit in (quota["borrowingLimit"], lending):
        limit.quantity()
        if limit and not parent.text:
            limit.fault(f"needs {parent.path}: alone, there is nobody to borrow from or lend to")
    has, lends = nominal.quantity(), lending.quantity()
    if is_queue and has is not None and lends is not None and lends > has:
        lending.fault(f"{lending.text} is above the nominalQuota of {nominal.text}")


def _preemption(policy: Cursor) -> None:
    policy["withinClusterQueue"].one_of(*VALUES["withinClusterQueue"])
    reclaim = policy["reclaimWithinCohort"].one_of(*VALUES["reclaimWithinCohort"])
    borrowing = policy["borrowWithinCohort"]
    borrowing["maxPriorityThreshold"].int32()
    if borrowing["policy"].one_of(*VALUES["borrowWithinCohort"]) != "Never" and reclaim == "Never":
        borrowing.fault("needs a reclaimWithinCohort other than Never")


def _fungibility(rule: Cursor, is_old_api: bool) -> None:
    old_borrow, old_preempt = (["Borrow"], ["Preempt"]) if is_old_api else ([], [])
    borrows = rule["whenCanBorrow"].one_of("MayStopSearch", "TryNextFlavor", *old_borrow)
    preempts = rule["whenCanPreempt"].one_of("TryNextFlavor", "MayStopSearch", *old_preempt)
    rule["preference"].one_of("BorrowingOverPreemption", "PreemptionOverBorrowing")
    if rule["preference"] and {borrows, preempts} != {"TryNextFlavor"}:
        rule["preference"].fault("needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor")


def _weight(weight: Cursor) -> None:
    if weight.quantity() == 1:
        weight.fault("must be 0, or more than 1n")


def _selector(selector: Cursor) -> None:
    selector["matchLabels"].labels()
    for rule in selector["matchExpressions"].items():
        rule["key"].required().matches(KEY)
        operator = rule["operator"].required().one_of("In", "NotIn", "Exists", "DoesNotExist")
        values = [each.matches(VALUE) for each in rule["values"].items()]
        if operator in ("In", "NotIn") and not values:
            rule["values"].fault(f"{operator} needs values")
        elif operator in ("Exists", "DoesNotExist") and values:
            rule["values"].fault(f"{operator} takes no values")


def _checks(strategy: Cursor, old_spec: Cursor, flavors: set[str], is_old_api: bool) -> None:
    """An update may keep a rule that names an unknown flavor, if the queue's flavors stay as well."""
    groups = old_spec["resourceGroups"].items()
    had = {flavor["name"].text for group in groups for flavor in group["flavors"].items()}
    old_rules = old_spec["admissionChecksStrategy"]["admissionChecks"].items()
    kept = [each.value for each in old_rules] if had == flavors else []
    rules = strategy["admissionChecks"]
    for rule in rules.items() if is_old_api or not strategy else rules.required().items(1, 64):
        rule["name"].required()
        for flavor in rule["onFlavors"].items(most=None if is_old_api else 64):
            if flavor.text not in flavors and rule.value not in kept:
                flavor.fault(f"the queue has no flavor {flavor.text[:70]}")


def _concurrent_admission(spec: Cursor, flavors: set[str]) -> None:
    if not (policy := spec["concurrentAdmissionPolicy"]):
        return
    migration = policy["migration"].required()
    mode = migration["mode"].required().one_of("TryPreferredFlavors", "RetainFirstAdmission")
    last = migration["constraints"]["lastAcceptableFlavorName"]
    rules = {
        "needs exactly one resource group": len(spec["resourceGroups"].items()) == 1,
        "allows at most 16 flavors": len(flavors) <= 16,
        "cannot be used with StrictFIFO": spec["queueingStrategy"].text != "StrictFIFO",
        "takes constraints only in the mode TryPreferredFlavors": mode != "RetainFirstAdmission"
        or not migration["constraints"],
        f"names the flavor {last.text[:70]}, which the queue lacks": not last or last.text in flavors,
    }
    for why in (why for why, is_met in rules.items() if not is_met):
        policy.fault(f"{why}, where the gate ConcurrentAdmission is on")


def _flavor(new: Cursor, old: Cursor) -> None:
    spec = new["spec"]
    spec["nodeLabels"].labels(most=8)
    if spec["topologyName"].matches(NAME) and not spec["nodeLabels"].value:
        spec["nodeLabels"].fault("a flavor with a topologyName needs at least one")
    taints = spec["nodeTaints"].items(most=8)
    effects = [each["effect"].required().one_of(*_EFFECTS) for each in taints]
    keys = [each["key"].required().matches(KEY) for each in taints]
    distinct(keys, [(key.text, effect) for key, effect in zip(keys, effects, strict=True)])
    for taint in taints:
        taint["value"].matches(VALUE)
    for toleration in spec["tolerations"].items(most=8):
        _toleration(toleration)
    for name in ("topologyName", "nodeLabels", "tolerations") if old["spec"]["topologyName"] else ():
        spec[name].unchanged_from(old["spec"][name], " once the flavor has a topologyName")


def _toleration(toleration: Cursor) -> None:
    key, operator = toleration["key"], toleration["operator"].one_of("Equal", "Exists")
    effect = toleration["effect"].one_of(*_EFFECTS)
    if key.text:
        key.matches(KEY)
    if not key and operator != "Exists":
        toleration["operator"].fault("must be Exists where there is no key")
    if operator == "Exists" and toleration["value"]:
        toleration["value"].fault("must be left out with Exists")
    if toleration["tolerationSeconds"] and effect != "NoExecute":
        toleration["tolerationSeconds"].fault("needs the effect NoExecute")


def _local_queue(new: Cursor, old: Cursor) -> None:
    spec = new["spec"]
    spec["clusterQueue"].matches(NAME)
    spec["stopPolicy"].one_of(*_STOPS)
    if old:
        spec["clusterQueue"].unchanged_from(old["spec"]["clusterQueue"])


def _topology(new: Cursor, old: Cursor) -> None:
    levels = new["spec"]["levels"].required()
    labels = [each["nodeLabel"].required().matches(KEY) for each in levels.items(1, 16)]
    distinct(labels)
    for label in labels[:-1]:
        if label.text == HOSTNAME:
            label.fault(f"{HOSTNAME} can only be the lowest level")
    if old:
        levels.unchanged_from(old["spec"]["levels"])


def _admission_check(new: Cursor, old: Cursor) -> None:
    spec = new["spec"]
    controller = spec["controllerName"].required()
    controller.count(len(controller.text), 253, "characters")
    if old["spec"]["controllerName"]:
        controller.unchanged_from(old["spec"]["controllerName"])
    if parameters := spec["parameters"]:
        parameters["apiGroup"].required().matches(NAME)
        parameters["kind"].required()
        parameters["name"].required().matches(SHORT_NAME)


def _priority_class(new: Cursor, old: Cursor) -> None:
    new["value"].required().int32()
    if not _is_v1beta1(new):
        new["description"].count(len(new["description"].text), 2048, "characters")


def _preemption_config(new: Cursor, old: Cursor) -> None:
    """The server stores a label selector unchecked. `settings.py` reports one that Kueue cannot use."""
    rules = new["spec"]["rules"].items(most=64)
    distinct(each["name"].required().matches(SHORT_NAME) for each in rules)
    for rule in rules:
        rule["activationPolicy"]["trigger"].required().one_of(*TRIGGERS)
        for selector in rule["candidateSelectors"].items(most=32):
            selector["scope"].required().one_of(*get_args(Scope))
            if priority := selector["priority"]:
                priority["mode"].required().one_of("Base", "Boosted")
                priority["comparison"].required().one_of(*COMPARISONS)
            for label in selector["numericLabels"].items(most=32):
                label["key"].required()
                label["comparison"].one_of(*COMPARISONS)
                _, low, high = (label[each].int32() for each in ("fallbackValue", "minValue", "maxValue"))
                if low is not None and high is not None and low > high:
                    label["minValue"].fault(f"{low} is above the maxValue of {high}")


def _policy(new: Cursor, old: Cursor) -> None:
    """Its CustomResourceDefinition is generated from the model, so the model's faults are the server's."""
    try:
        model_of(PolicySpec, new["spec"].required().value or {}, "spec")
    except InputError as error:
        new.faults.append((error.field or "spec", str(error).removeprefix(f"{error.field}: ")))


_CHECKS: Mapping[str, Callable[[Cursor, Cursor], None]] = {
    "AdmissionCheck": _admission_check,
    "ClusterQueue": _cluster_queue,
    "Cohort": _cohort,
    "LocalQueue": _local_queue,
    "PreemptionConfig": _preemption_config,
    "PreemptionPolicy": _policy,
    "ResourceFlavor": _flavor,
    "Topology": _topology,
    "WorkloadPriorityClass": _priority_class,
}
