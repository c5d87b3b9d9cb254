{{- $name := include "berth.name" . -}}
{{- $queueLease := printf "%s-queue" (.Values.config.schedulerName | default "berth") -}}
# Both containers run as this account. It also owns Berth's Leases, which are deleted with it.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" (list . "") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" (list . "") | nindent 2 }}
rules:
  # To lift the queue gate, fail a partner and remove a server.
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  # For conditions, records, nominations and a Job's finalizer.
  - apiGroups: ['']
    resources: [pods/status]
    verbs: [patch]
  # To place pods, and to evict them within their disruption budgets.
  - apiGroups: ['']
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: ['']
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: ['']
    resources: [namespaces, persistentvolumeclaims, persistentvolumes, podtemplates, resourcequotas]
    verbs: [list, watch]
  # To keep a task out of Services, and free of a default GPU.
  - apiGroups: ['']
    resources: [limitranges, services]
    verbs: [list]
  - apiGroups: ['']
    resources: [events]
    verbs: [create, list]
  # For storage capacity and volume limits.
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses]
    verbs: [list, watch]
  # For GPUs that pods get through DRA.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  # To choose victims that their budgets allow.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Gangs take turns at a ResourceQuota by having their Jobs suspended.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, patch]
  # For gang-size: auto. A rule for a resource that the cluster does not serve is harmless.
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [mpijobs, pytorchjobs]
    verbs: [list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get, list, watch]
  # To record a run-once task's result.
  - apiGroups: [apps]
    resources: [replicasets/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch]
  # The template in a ControllerRevision cannot be changed. Berth writes an annotation.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list, watch, patch]
  # To check the strategy of a Deployment with a task, and to keep a preempted gang at its place in the queue.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch]
  # One Lease in each namespace tells its tenants their places in the queue. The ClusterRole owns those Leases.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $queueLease }}]
    verbs: [list, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ $name }}-queue]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "berth.clusterMetadata" (list . "") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
{{ include "berth.subjects" . }}
---
# The built-in system:kube-scheduler role would also grant the Lease of the control plane's own scheduler.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" (list . "-kube-scheduler") | nindent 2 }}
rules:
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: ['']
    resources: [pods/status]
    verbs: [patch, update]
  - apiGroups: ['']
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: ['']
    resources: [namespaces, nodes, replicationcontrollers, services]
    verbs: [get, list, watch]
  - apiGroups: ['']
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, patch, update]
  - apiGroups: ['', events.k8s.io]
    resources: [events]
    verbs: [create, patch, update]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [get, list, watch]
  # Dynamic resource allocation. A rule for a resource that the cluster does not serve is harmless.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceslices]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding]
    verbs: [patch, update]
  # It creates a claim, owned by the pod, when a DeviceClass serves an extended resource.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: ['']
    resources: [pods/finalizers]
    verbs: [get, list, watch, patch, update]
  # Kubernetes' own gang scheduling, behind feature gates from 1.35.
  - apiGroups: [scheduling.k8s.io]
    resources: [compositepodgroups, podgroups, workloads]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [compositepodgroups/status, podgroups/status]
    verbs: [patch, update]
  # To check who reads kube-scheduler's own /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "berth.clusterMetadata" (list . "-kube-scheduler") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-kube-scheduler }
{{ include "berth.subjects" . }}
---
# Both elections, the GPU claims, the evictor's ledger, and the records of turns and usage.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "berth.metadata" (list . "") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
  # To make it the owner of Berth's Leases.
  - apiGroups: ['']
    resources: [serviceaccounts]
    resourceNames: [{{ $name }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "berth.metadata" (list . "") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
{{ include "berth.subjects" . }}
{{- if ne (toString .Values.publicQueue) "false" }}
---
# Whoever may view a namespace may read its places in the queue. Berth publishes them only while this role exists.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" (list . "-queue" (dict "rbac.authorization.k8s.io/aggregate-to-view" "true")) | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $queueLease }}]
    verbs: [get, list, watch]
{{- end }}
{{- if .Values.createWorkloads.enabled }}
---
# For server-template, run-once and run-after-ready.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" (list . "-create-workloads") | nindent 2 }}
rules:
  - apiGroups: ['']
    resources: [pods]
    verbs: [create]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete]
{{- range .Values.createWorkloads.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: {{ quote . }}
  {{- include "berth.clusterMetadata" (list $ "-create-workloads") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-create-workloads }
{{ include "berth.subjects" $ }}
{{- else }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "berth.clusterMetadata" (list . "-create-workloads") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-create-workloads }
{{ include "berth.subjects" . }}
{{- end }}
{{- end }}
{{- $closed := printf "request.namespace.startsWith('kube-') || request.namespace == '%s'" .Release.Namespace }}
{{- with .Values.createWorkloads.namespaces }}{{ $closed = printf "!(request.namespace in %s)" (toJson .) }}{{ end }}
{{- if not .Values.createWorkloads.enabled }}{{ $closed = "true" }}{{ end }}
---
# RBAC cannot leave a namespace out, nor a field. Where Berth is not to create workloads, this keeps it from doing so,
# and from running other code through a pod that exists. It bears on Berth's own requests only.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "berth.clusterMetadata" (list . "-workloads") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE] }
      - { apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE] }
  matchConditions:
    - name: from-berth
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
    - name: closed-namespace
      expression: {{ quote $closed }}
  variables:
    - { name: after, expression: dyn(object).spec }
    - { name: before, expression: dyn(oldObject).spec }
  validations:
    - expression: request.operation != 'CREATE'
      reason: Forbidden
      messageExpression: >-
        'Berth may not create ' + request.resource.resource + ' in namespace ' + request.namespace +
        ', which is a system namespace or its own; use another namespace, or have an operator list this one in the chart value createWorkloads.namespaces'
    - expression: >-
        request.operation != 'UPDATE' ||
        ['containers', 'initContainers'].all(list, !(list in variables.after) ||
        variables.after[list].map(each, each.image) == variables.before[list].map(each, each.image))
      reason: Forbidden
      message: Berth may not change a pod's images in this namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "berth.clusterMetadata" (list . "-workloads") | nindent 2 }}
spec:
  policyName: {{ $name }}-workloads
  validationActions: [Deny]
{{- if .Values.aggregatePodTemplateRoles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" (list . "-podtemplates-edit" (dict "rbac.authorization.k8s.io/aggregate-to-admin" "true" "rbac.authorization.k8s.io/aggregate-to-edit" "true")) | nindent 2 }}
rules:
  - apiGroups: ['']
    resources: [podtemplates]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" (list . "-podtemplates-view" (dict "rbac.authorization.k8s.io/aggregate-to-view" "true")) | nindent 2 }}
rules:
  - apiGroups: ['']
    resources: [podtemplates]
    verbs: [get, list, watch]
{{- end }}
