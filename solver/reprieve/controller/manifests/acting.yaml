# Not a Lease: after a policy is installed again, the API server keeps using a Lease's old value.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: heartbeats.reprieve.dev}
spec:
  group: reprieve.dev
  scope: Cluster
  names: {kind: Heartbeat, plural: heartbeats, singular: heartbeat}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Holder, type: string, jsonPath: .spec.holder}
        - {name: Until, type: string, jsonPath: .spec.until}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [holder, user, since, until]
              properties:
                holder: {type: string, description: The replica that leads.}
                user: {type: string, description: The one user whose preemptions are let through.}
                since: {type: string, format: date-time, description: When the holder took over.}
                until: {type: string, format: date-time, description: When the veto lapses.}
                pass:
                  description: The preemptors that are left to Kueue, by UID and by NAMESPACE/NAME. PREEMPTOR/UID allows one victim.
                  type: array
                  items: {type: string}
                  default: []
                queues:
                  description: The ClusterQueues that are covered. All, if this is absent.
                  type: array
                  items: {type: string}
                guarded:
                  description: The ClusterQueues in which a hard protection is in force, whatever the preemptor's queue.
                  type: array
                  items: {type: string}
                unprotected:
                  description: The UIDs in those queues that a pass is good for, if it names no victim itself.
                  type: array
                  items: {type: string}
                logged:
                  description: The evictions of the last minute that are in a log. A successor logs the others.
                  type: array
                  items: {type: string}
                loans:
                  description: The preemptors that were held and have not started. Room taken since is on loan.
                  type: array
                  items:
                    type: object
                    required: [workload, uid, since, before, harm, victims, owed]
                    properties:
                      workload: {type: string}
                      uid: {type: string}
                      since: {type: string, format: date-time}
                      before: {type: array, items: {type: string}, description: Who ran already at that time.}
                      harm: {type: number, description: The harm that the hold tries to spare.}
                      victims: {type: array, items: {type: string}, description: Whom Kueue would have evicted.}
                      owed: {type: boolean, description: Whether Kueue alone would have started it.}
            status:
              description: Never stored. Where no Workload runs, the self-check's dry run evicts this object.
              type: object
              x-kubernetes-preserve-unknown-fields: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reprieve-act}
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [reprieve.dev]
    resources: [preemptionpolicies/status]
    verbs: [patch]
  - apiGroups: [reprieve.dev]
    resources: [heartbeats]
    verbs: [create]
  - apiGroups: [reprieve.dev]
    resources: [heartbeats]
    resourceNames: [reprieve]
    verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reprieve-act}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reprieve-act}
subjects: [{kind: ServiceAccount, name: reprieve, namespace: NAMESPACE}]
---
# The veto. It refuses only new preemptions, and only while the heartbeat is fresh. Any fault lets the write through.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: reprieve-veto}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: reprieve.dev/v1, kind: Heartbeat}
  matchConstraints:
    resourceRules:
      - apiGroups: [kueue.x-k8s.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [workloads/status]
      - apiGroups: [reprieve.dev]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [heartbeats]
  matchConditions:
    - name: preempted
      expression: >-
        object.?status.?conditions.orValue([]).exists(c,
          c.type == 'Evicted' && c.status == 'True' && c.reason == 'Preempted')
  variables:
    # One that names no preemptor could not be handed back, so it is let through.
    # Kueue gives the preemptor's UID, or its name if the victim is one of a PreemptionConfig.
    - name: fresh
      expression: >-
        object.status.conditions.filter(c,
          c.type == 'Evicted' && c.status == 'True' && c.reason == 'Preempted' &&
          (c.message.contains('(UID: ') || c.message.matches('^Preempted by [^ ]+ because of preemption config ')) &&
          !oldObject.?status.?conditions.orValue([]).exists(o,
            o.type == 'Evicted' && o.status == 'True' && o.message == c.message))
    # Anyone may choose a field manager's name, so the user has to match too.
    - name: ours
      expression: >-
        request.userInfo.username == params.spec.user &&
        request.options.?fieldManager.orValue('') == 'reprieve'
    - name: until
      expression: timestamp(params.spec.until)
    - name: guarded
      expression: >-
        has(params.spec.guarded) && object.status.?admission.?clusterQueue.orValue('') in params.spec.guarded
    - name: unprotected
      expression: >-
        !variables.guarded || has(params.spec.unprotected) && object.metadata.uid in params.spec.unprotected
    - name: covered
      expression: >-
        variables.guarded || !has(params.spec.queues) ||
        object.status.?admission.?clusterQueue.orValue('') in params.spec.queues &&
        variables.fresh.all(c, c.message.findAll('preemptor path: [^;]*').all(path,
          path.find('[^/]*$') in params.spec.queues))
    # The emergency switch. It is on the Heartbeat, which no installer manages, so an upgrade leaves it alone.
    - name: switchedOff
      expression: >-
        has(params.metadata.annotations) && 'reprieve.dev/off' in params.metadata.annotations &&
        params.metadata.annotations['reprieve.dev/off'] != 'false'
  validations:
    # CEL has no clock, so Kueue's stamp serves. The lower limit keeps a slow clock from prolonging the veto.
    - message: reprieve chooses the victims
      expression: >-
        variables.ours || variables.switchedOff || !variables.covered || variables.fresh.all(c,
          timestamp(c.lastTransitionTime) > variables.until ||
          timestamp(c.lastTransitionTime) < variables.until - duration('15s') ||
          [c.message.contains('(UID: ') ? c.message.find('[(]UID: [^,)]*').substring(6) :
            c.message.find('[^ ]+/[^ ]+')].exists(preemptor,
            preemptor in params.spec.pass && variables.unprotected ||
            (preemptor + '/' + object.metadata.uid) in params.spec.pass))
    - message: this replica of reprieve no longer leads
      expression: >-
        !variables.ours || variables.fresh.all(c, !variables.switchedOff &&
          timestamp(c.lastTransitionTime) >= timestamp(params.spec.since) &&
          timestamp(c.lastTransitionTime) <= variables.until)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: reprieve-veto}
spec:
  policyName: reprieve-veto
  validationActions: [Deny]
  paramRef: {name: reprieve, parameterNotFoundAction: Allow}
