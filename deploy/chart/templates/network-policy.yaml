{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "berth.metadata" (list $ "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "berth.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # The kubelet's probes need no rule: a pod's own node can always reach it.
  ingress:
    - ports:
        - { protocol: TCP, port: 9090 }
        - { protocol: TCP, port: 10259 }
      {{- with .metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- $admission := include "berth.admission" $ | fromYaml }}
    {{- if $admission.enabled }}
    - ports:
        - { protocol: TCP, port: {{ $admission.port }} }
      {{- with .webhookFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  # The API server's address differs between clusters, so everything is allowed unless the values say otherwise.
  egress:
    {{- .egress | default (list (dict)) | toYaml | nindent 4 }}
{{- end }}
{{- end }}
