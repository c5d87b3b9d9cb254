# Both containers run as this account. It also owns Berth's Leases, which are deleted with it.
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "berth-system"
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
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
    resources: [namespaces, persistentvolumeclaims, persistentvolumes, podtemplates]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [events]
    verbs: [create, list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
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
    resources: [deployments]
    verbs: [get]
---
# The built-in system:kube-scheduler role would also grant the Lease of the control plane's own scheduler.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-kube-scheduler
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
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
  # Dynamic resource allocation.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status]
    verbs: [patch, update]
  # To check who reads kube-scheduler's own /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# For server-template, run-once and run-after-ready.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-create-workloads
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
rules:
  - apiGroups: ['']
    resources: [pods]
    verbs: [create]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-podtemplates-edit
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
rules:
  - apiGroups: ['']
    resources: [podtemplates]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-podtemplates-view
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
  - apiGroups: ['']
    resources: [podtemplates]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth }
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "berth-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-kube-scheduler
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-kube-scheduler }
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "berth-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-create-workloads
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-create-workloads }
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "berth-system"
---
# Both elections, the GPU claims and the evictor's ledger.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "berth-system"
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: ['']
    resources: [serviceaccounts]
    resourceNames: [berth]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "berth-system"
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth }
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "berth-system"

