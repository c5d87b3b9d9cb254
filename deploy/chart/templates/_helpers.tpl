{{/* Short enough to take a suffix and still be a Service's name. */}}
{{- define "berth.name" -}}
{{- ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The metadata of a cluster-wide object. Takes the root and a suffix for the name. */}}
{{- define "berth.clusterMetadata" -}}
{{- $root := index . 0 -}}
name: {{ include "berth.name" $root }}{{ index . 1 }}
labels:
  {{- include "berth.selector" $root | nindent 2 }}
{{- end -}}

{{/* The same in the release's namespace. Both end with the labels, so a caller can add some. */}}
{{- define "berth.metadata" -}}
namespace: {{ (index . 0).Release.Namespace | quote }}
{{ include "berth.clusterMetadata" . }}
{{- end -}}

{{- define "berth.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "berth.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end -}}
