{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" (list $ "-metrics") | nindent 2 }}
spec:
  clusterIP: None
  # A replica that is not ready is the one to look at.
  publishNotReadyAddresses: true
  selector:
    {{- include "berth.selector" $ | nindent 4 }}
  ports:
    - { name: metrics, port: 9090, targetPort: metrics }
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "berth.metadata" (list $ "" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "berth.selector" $ | nindent 6 }}
  endpoints:
    - { port: metrics, path: /metrics, interval: {{ .interval }} }
{{- end }}
{{- end }}
{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "berth.metadata" (list $ "" .labels) | nindent 2 }}
spec:
  {{- $.Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" (list $ "-dashboard" .labels) | nindent 2 }}
data:
  berth.json: |
    {{- $.Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
