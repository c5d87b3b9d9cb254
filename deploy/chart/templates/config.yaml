apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" (list . "") | nindent 2 }}
data:
  berth.yaml: |
    {{- include "berth.config" . | nindent 4 }}
  kube-scheduler.yaml: |
    {{- include "berth.schedulerConfig" . | nindent 4 }}
