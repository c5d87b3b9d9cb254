{{- $name := include "berth.name" . -}}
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
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: ['']
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: ['']
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: ['']
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: ['']
    resources: [namespaces, persistentvolumeclaims, persistentvolumes, podtemplates, resourcequotas]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [limitranges, services]
    verbs: [list]
  - apiGroups: ['']
    resources: [events]
    verbs: [create, list]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [controllerrevisions, deployments]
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
# Both elections, the GPU claims and the evictor's ledger.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "berth.metadata" (list . "") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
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
# The order of the queue, for tenants who may not list all pods. These Leases hold no names.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "berth.metadata" (list . "-queue") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      {{- range list 1 2 3 4 }}
      - {{ $.Values.config.schedulerName | default "berth" }}-queue-{{ . }}
      {{- end }}
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "berth.metadata" (list . "-queue") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-queue }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:authenticated' }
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
