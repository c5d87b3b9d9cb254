{{- $admission := include "berth.admission" . | fromYaml }}
{{- if and $admission.enabled (not $admission.mounted) }}
{{- $name := include "berth.name" . }}
{{- if not $admission.existingSecret }}
---
# Berth puts a certificate in here at its first start.
apiVersion: v1
kind: Secret
metadata:
  {{- include "berth.metadata" (list . "-webhook-tls") | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "berth.metadata" (list . "-webhook") | nindent 2 }}
rules:
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [{{ quote $admission.secret }}]
    verbs: [get{{ if not $admission.existingSecret }}, patch{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "berth.metadata" (list . "-webhook") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-webhook }
{{ include "berth.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" (list . "-webhook") | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "berth.clusterMetadata" (list . "-webhook") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-webhook }
{{ include "berth.subjects" . }}
---
# Whoever can edit a registration can have any object sent to them. RBAC cannot limit a right to one field, so this does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "berth.clusterMetadata" (list . "-webhook") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations]
        resourceNames: [{{ $name }}]
        operations: [UPDATE]
  matchConditions:
    - name: from-berth
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  variables:
    - { name: before, expression: dyn(oldObject).webhooks }
    - { name: after, expression: dyn(object).webhooks }
  validations:
    - expression: >-
        variables.after.map(entry, entry.name) == variables.before.map(entry, entry.name) &&
        variables.after.all(now, variables.before.exists(was,
        [now, was].all(entry, entry.all(field, field == 'clientConfig' || field in now && field in was && now[field] == was[field])) &&
        now.clientConfig.?service == was.clientConfig.?service && now.clientConfig.?url == was.clientConfig.?url))
      reason: Forbidden
      message: Berth may change only the caBundle of its webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "berth.clusterMetadata" (list . "-webhook") | nindent 2 }}
spec:
  policyName: {{ $name }}-webhook
  validationActions: [Deny]
{{- end }}
