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

{{- define "berth.config" -}}
{{- $own := dict "namespace" .Release.Namespace "ownerServiceAccount" (include "berth.name" .) -}}
{{- toYaml (merge $own .Values.config) -}}
{{- end -}}

{{/* A test keeps this equal to what `berth scheduler-config` prints. */}}
{{- define "berth.schedulerConfig" -}}
{{- $name := .Values.config.schedulerName | default "berth" -}}
{{- $qps := (.Values.config.kubeScheduler | default dict).qps | default 200 | int -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  qps: {{ $qps }}
  burst: {{ mul $qps 2 }}
leaderElection:
  leaderElect: true
  resourceNamespace: {{ .Release.Namespace | quote }}
  resourceName: {{ $name }}-scheduler
  retryPeriod: 1s
podInitialBackoffSeconds: 1
podMaxBackoffSeconds: 1
profiles:
  - schedulerName: {{ $name | quote }}
    {{- if eq (.Values.config.scoring | default "spread") "pack" }}
    plugins:
      multiPoint:
        disabled: [{ name: NodeResourcesBalancedAllocation }]
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
            resources: [{ name: cpu, weight: 1 }, { name: memory, weight: 1 }]
      - name: PodTopologySpread
        args: { defaultingType: List, defaultConstraints: [] }
    {{- end }}
extenders:
  - urlPrefix: http://127.0.0.1:8888
    nodeCacheCapable: true
    ignorable: false
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    weight: 5
    httpTimeout: 10s
  - urlPrefix: http://127.0.0.1:8888
    nodeCacheCapable: true
    ignorable: false
    bindVerb: bind
    httpTimeout: 168h
{{- end -}}

{{/* Managed clusters report versions such as v1.32.3-eks-abc, for which there is no stock image. */}}
{{- define "berth.kubeSchedulerTag" -}}
{{- $version := semver .Capabilities.KubeVersion.Version -}}
{{- .Values.kubeScheduler.image.tag | default (printf "v%d.%d.%d" $version.Major $version.Minor $version.Patch) -}}
{{- end -}}

{{- define "berth.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}
