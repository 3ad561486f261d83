"""The fields of Kueue's kinds, in every release from v0.6 on.

Each line is a type and its fields. `field:Type` has fields of its own, `field:[Type]` is a list of such,
and any other field is not looked into. `@` lists the only API versions that have a field.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

_TYPES = {
    "AdmissionCheck": "metadata:Metadata spec:CheckSpec status",
    "CheckSpec": "controllerName parameters retryDelayMinutes@v1beta1",
    "ClusterQueue": "metadata:Metadata spec:QueueSpec status:QueueStatus",
    "QueueSpec": "cohort@v1beta1 cohortName@v1beta2 resourceGroups:[ResourceGroup] queueingStrategy "
    "namespaceSelector:Selector preemption:Preemption flavorFungibility:Fungibility fairSharing:Weight "
    "stopPolicy admissionChecks@v1beta1 admissionChecksStrategy:CheckStrategy admissionScope:Scope "
    "concurrentAdmissionPolicy@v1beta2",
    "QueueStatus": "conditions:[Condition] flavorsReservation flavorsUsage fairSharing pendingWorkloads "
    "reservingWorkloads admittedWorkloads pendingWorkloadsStatus@v1beta1 effectiveQuotas@v1beta2",
    "ResourceGroup": "coveredResources flavors:[FlavorQuotas]",
    "FlavorQuotas": "name resources:[Quota]",
    "Quota": "name nominalQuota borrowingLimit lendingLimit",
    "Preemption": "withinClusterQueue reclaimWithinCohort borrowWithinCohort:Borrowing",
    "Borrowing": "policy maxPriorityThreshold",
    "Fungibility": "whenCanBorrow whenCanPreempt preference",
    "Weight": "weight",
    "CheckStrategy": "admissionChecks:[CheckRule]",
    "CheckRule": "name onFlavors",
    "Scope": "admissionMode",
    "Cohort": "metadata:Metadata spec:CohortSpec status",
    "CohortSpec": "parent@v1alpha1 parentName@v1beta1,v1beta2 resourceGroups:[ResourceGroup] "
    "fairSharing:Weight",
    "LocalQueue": "metadata:Metadata spec:LocalQueueSpec status",
    "LocalQueueSpec": "clusterQueue stopPolicy fairSharing:Weight",
    "PreemptionConfig": "metadata:Metadata spec:ConfigSpec",
    "ConfigSpec": "rules:[ConfigRule]",
    "ConfigRule": "name preemptorSelector:Selector activationPolicy:Activation "
    "candidateSelectors:[Candidates]",
    "Activation": "trigger",
    "Candidates": "scope clusterQueueSelector:Selector labelSelector:Selector numericLabels:[NumericLabel] "
    "priority:PriorityConstraint",
    "NumericLabel": "key fallbackValue comparison minValue maxValue",
    "PriorityConstraint": "mode comparison",
    "ResourceFlavor": "metadata:Metadata spec:FlavorSpec",
    "FlavorSpec": "nodeLabels nodeTaints:[Taint] tolerations:[Toleration] topologyName",
    "Topology": "metadata:Metadata spec:TopologySpec",
    "TopologySpec": "levels:[Level]",
    "Level": "nodeLabel",
    "WorkloadPriorityClass": "metadata:Metadata value description",
    "Workload": "metadata:Metadata spec:WorkloadSpec status:WorkloadStatus",
    "WorkloadSpec": "queueName active podSets:[PodSet] priority maximumExecutionTimeSeconds "
    "priorityClassName@v1beta1 priorityClassSource@v1beta1 priorityClassRef:ClassReference@v1beta2 "
    "preemptionGates@v1beta2",
    "ClassReference": "group kind name",
    "PodSet": "name count minCount template:Template topologyRequest:TopologyRequest",
    "TopologyRequest": "required preferred unconstrained podIndexLabel subGroupIndexLabel subGroupCount "
    "podSetGroupName podSetSliceRequiredTopology podSetSliceSize "
    "podsetSliceRequiredTopologyConstraints@v1beta2",
    "WorkloadStatus": "conditions:[Condition] admission:Admission admissionChecks:[CheckState] requeueState "
    "reclaimablePods resourceRequests schedulingStats unhealthyNodes clusterName nominatedClusterNames "
    "preemptionGates@v1beta2 accumulatedPastExexcutionTimeSeconds@v1beta1 "
    "accumulatedPastExecutionTimeSeconds@v1beta2",
    "Admission": "clusterQueue podSetAssignments:[Assignment]",
    # Either form of topologyAssignment is read in either version. Without it, full nodes would seem free.
    "Assignment": "name count flavors resourceUsage topologyAssignment delayedTopologyRequest",
    "CheckState": "name state message lastTransitionTime podSetUpdates requeueAfterSeconds retryCount",
    # The manager's own file.
    "Configuration": "metadata namespace health metrics webhook leaderElection pprofBindAddress controller "
    "tls clientConnection internalCertManagement manageJobsWithoutQueueName "
    "managedJobsNamespaceSelector:Selector "
    "integrations:Integrations waitForPodsReady:PodsReady fairSharing:FairSharing resources:Resources "
    "admissionFairSharing:Usage featureGates multiKueue objectRetentionPolicies queueVisibility@v1beta1 "
    "visibilityServer@v1beta2",
    "Integrations": "frameworks externalFrameworks labelKeysToCopy podOptions@v1beta1",
    "PodsReady": "enable@v1beta1 timeout recoveryTimeout blockAdmission requeuingStrategy:Requeuing",
    "Requeuing": "timestamp backoffLimitCount backoffBaseSeconds backoffMaxSeconds",
    "FairSharing": "enable@v1beta1 preemptionStrategies",
    "Usage": "usageHalfLifeTime usageSamplingInterval resourceWeights",
    "Resources": "excludeResourcePrefixes transformations:[Transformation] deviceClassMappings "
    "quotaCheckStrategy@v1beta2",
    "Transformation": "input strategy multiplyBy outputs",
    # The object of OpenShift's operator.
    "Kueue": "metadata:Metadata spec:OperatorSpec status",
    "OperatorSpec": "config:OperatorConfig managementState logLevel operatorLogLevel observedConfig "
    "unsupportedConfigOverrides",
    "OperatorConfig": "integrations:Integrations workloadManagement gangScheduling:Gangs multiKueue "
    "preemption:OperatorPreemption resources:OperatorResources admissionFairSharing:OperatorUsage",
    "Gangs": "policy byWorkload:ByWorkload",
    "ByWorkload": "admission timeoutSeconds recoveryTimeoutSeconds requeuingStrategy",
    "OperatorPreemption": "preemptionPolicy",
    "OperatorResources": "deviceClassMappings",
    "OperatorUsage": "configuration custom",
    # What Kueue's kinds borrow from Kubernetes.
    "Metadata": "name generateName namespace uid labels annotations ownerReferences finalizers generation "
    "resourceVersion creationTimestamp deletionTimestamp deletionGracePeriodSeconds managedFields selfLink",
    "Condition": "type status reason message lastTransitionTime observedGeneration",
    "Selector": "matchLabels matchExpressions:[Requirement]",
    "Requirement": "key operator values",
    "Taint": "key value effect timeAdded",
    "Toleration": "key operator value effect tolerationSeconds",
    "Template": "metadata:Metadata spec:PodSpec",
    "PodSpec": "containers:[Container] initContainers:[Container] ephemeralContainers resources:Requests "
    "overhead resourceClaims nodeName nodeSelector affinity tolerations:[Toleration] schedulerName "
    "schedulingGates schedulingGroup workloadRef topologySpreadConstraints priority priorityClassName "
    "preemptionPolicy runtimeClassName restartPolicy activeDeadlineSeconds terminationGracePeriodSeconds "
    "readinessGates volumes imagePullSecrets serviceAccount serviceAccountName automountServiceAccountToken "
    "securityContext os hostNetwork hostPID hostIPC hostUsers shareProcessNamespace hostname "
    "hostnameOverride setHostnameAsFQDN subdomain hostAliases dnsPolicy dnsConfig enableServiceLinks "
    "evictionResponders",
    "Container": "name image imagePullPolicy command args workingDir env envFrom ports resources:Requests "
    "resizePolicy restartPolicy restartPolicyRules volumeMounts volumeDevices lifecycle livenessProbe "
    "readinessProbe startupProbe securityContext stdin stdinOnce tty terminationMessagePath "
    "terminationMessagePolicy",
    "Requests": "requests limits claims",
}
_ALPHA_KINDS = ("Cohort", "CohortSpec")
"""Of the other types, v1alpha1 is read as v1beta1."""


KINDS = frozenset(
    {"AdmissionCheck", "ClusterQueue", "Cohort", "Configuration", "LocalQueue", "ResourceFlavor"}
    | {"Kueue", "PreemptionConfig", "Topology", "Workload", "WorkloadPriorityClass"}
)


@dataclass(frozen=True, eq=False)
class Schema:
    """The fields of one type in one API version, such as `PodSet` in `v1beta2`."""

    name: str
    version: str
    fields: frozenset[str]
    inner: Mapping[str, "Schema"]
    """The type of each field that has fields of its own."""
    lists: frozenset[str]
    """Those of `inner` that hold a list of their type."""


@cache
def schema_of(name: str, version: str) -> Schema:
    read_as = "v1beta1" if version == "v1alpha1" and name not in _ALPHA_KINDS else version
    types = {"apiVersion": "", "kind": ""} if name in KINDS else {}
    for word in _TYPES[name].split():
        declared, _, versions = word.partition("@")
        key, _, type_name = declared.partition(":")
        if not versions or read_as in versions.split(","):
            types[key] = type_name
    inner = {key: schema_of(each.strip("[]"), version) for key, each in types.items() if each}
    lists = frozenset(key for key, each in types.items() if each.startswith("["))
    return Schema(name, version, frozenset(types), inner, lists)
