{{- $admission := include "berth.admission" . | fromYaml }}
{{- if $admission.enabled }}
{{- $service := printf "%s-webhook" (include "berth.name" .) }}
{{- $host := printf "%s.%s.svc" $service .Release.Namespace }}
{{- if and $admission.existingSecret $admission.certManager.enabled }}
{{- fail "set admission.existingSecret or admission.certManager.enabled, not both" }}
{{- else if has $admission.existingSecret (list $service (printf "%s-tls" $service)) }}
{{- $found := lookup "v1" "Secret" .Release.Namespace $admission.existingSecret }}
{{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) .Release.Name }}
{{- fail "admission.existingSecret names the chart's own Secret, which this upgrade would delete; copy it to another name" }}
{{- end }}
{{- else if $admission.certManager.enabled }}
{{- if not $admission.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "berth.metadata" (list . "-webhook") | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "berth.metadata" (list . "-webhook") | nindent 2 }}
spec:
  secretName: {{ $admission.secret }}
  commonName: berth
  dnsNames: [{{ $host }}]
  privateKey: { algorithm: ECDSA }
  issuerRef:
    {{- $admission.certManager.issuerRef | default (dict "name" $service) | toYaml | nindent 4 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" (list . "-webhook") | nindent 2 }}
spec:
  selector:
    {{- include "berth.selector" . | nindent 4 }}
  ports:
    - { name: webhook, port: 443, targetPort: webhook }
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "berth.clusterMetadata" (list . "") | nindent 2 }}
  annotations:
    # Otherwise AKS rewrites the namespace selectors, and the next server-side apply fails with a conflict.
    admissions.enforcer/disabled: 'true'
    {{- if $admission.certManager.enabled }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $service }}
    {{- end }}
{{- $policies := (.Values.config.admission | default dict).policies }}
{{- $terms := dict "schedulerName" (.Values.config.schedulerName | default "berth") "namespace" .Release.Namespace }}
{{- $caBundle := empty $admission.existingSecret | ternary "" ($admission.caBundle | b64enc) }}
webhooks:
  {{- include "berth.webhooks" (merge (dict "service" $service "caBundle" $caBundle "selected" (include "berth.selected" $policies)) $terms) | nindent 2 }}
{{- $adopting := list }}
{{- range $policies }}{{ if .adopt }}{{ $adopting = append $adopting . }}{{ end }}{{ end }}
{{- $gpu := .Values.config.gpu | default dict }}
{{- $defaults := include "berth.gpuDefaults" . | fromYaml }}
{{- $resources := dig "resources" $defaults.resources $gpu }}
{{- range dig "deviceClasses" $defaults.deviceClasses $gpu }}
{{- $resources = append $resources (print "deviceclass.resource.kubernetes.io/" .) }}
{{- end }}
{{- $metadata := include "berth.clusterMetadata" (list . "-adoption") }}
{{ include "berth.guard" (merge (dict "metadata" $metadata "account" (include "berth.name" .) "resources" (toJson (sortAlpha $resources)) "selected" (include "berth.selected" $adopting)) $terms) }}
{{- end }}
