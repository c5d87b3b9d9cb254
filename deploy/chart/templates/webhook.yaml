{{- $admission := include "berth.admission" . | fromYaml }}
{{- if $admission.enabled }}
{{- $service := printf "%s-webhook" (include "berth.name" .) }}
{{- $host := printf "%s.%s.svc" $service .Release.Namespace }}
{{- $found := lookup "v1" "Secret" .Release.Namespace $admission.secret }}
{{- $stored := $found.data | default dict }}
{{- $caBundle := "" }}
{{- if and $admission.existingSecret $admission.certManager.enabled }}
{{- fail "set admission.existingSecret or admission.certManager.enabled, not both" }}
{{- else if and (eq ($admission.existingSecret | default "") $service) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) .Release.Name) }}
{{- fail "admission.existingSecret names the chart's own Secret, which this upgrade would delete; copy it to another name" }}
{{- else if $admission.existingSecret }}
{{- $caBundle = $admission.caBundle | b64enc | default (get $stored "ca.crt") | required "set admission.caBundle to the CA's certificate, or give admission.existingSecret a ca.crt that Helm can read" }}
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
{{- else }}
{{- /* An upgrade keeps the certificate. It signs itself, so there is no CA whose key would need guarding. */}}
{{- if not (and (get $stored "tls.crt") (get $stored "tls.key")) }}
{{- $made := genSelfSignedCertWithKey "berth" nil (list $host) 3650 (genPrivateKey "ecdsa") }}
{{- $stored = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) }}
{{- end }}
{{- $caBundle = get $stored "ca.crt" | default (get $stored "tls.crt") }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "berth.metadata" (list . "-webhook") | nindent 2 }}
type: kubernetes.io/tls
data:
  ca.crt: {{ $caBundle }}
  tls.crt: {{ get $stored "tls.crt" }}
  tls.key: {{ get $stored "tls.key" }}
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
  {{- if $admission.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $service }}
  {{- end }}
webhooks:
  {{- $selected := include "berth.selected" (.Values.config.admission | default dict).policies }}
  {{- $schedulerName := .Values.config.schedulerName | default "berth" }}
  {{- include "berth.webhooks" (dict "schedulerName" $schedulerName "namespace" .Release.Namespace "service" $service "caBundle" $caBundle "selected" $selected) | nindent 2 }}
{{- end }}
