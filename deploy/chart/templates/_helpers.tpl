{{/* Short enough to take a suffix and still be a Service's name. */}}
{{- define "berth.name" -}}
{{- ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The metadata of a cluster-wide object. Takes the root, a suffix for the name and, optionally, more labels. */}}
{{- define "berth.clusterMetadata" -}}
{{- $root := index . 0 -}}
{{- $more := slice . 2 | first | default dict -}}
name: {{ include "berth.name" $root }}{{ index . 1 }}
labels:
  {{- merge (dict) $more (include "berth.selector" $root | fromYaml) ($root.Values.commonLabels | default dict) | toYaml | nindent 2 }}
{{- end -}}

{{/* The same in the release's namespace. */}}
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
{{- if (include "berth.admission" . | fromYaml).mounted -}}
{{- $_ := set $own "admission" (dict "certFile" "/etc/berth-webhook/tls.crt" "keyFile" "/etc/berth-webhook/tls.key") -}}
{{- end -}}
{{- toYaml (merge (deepCopy .Values.config) $own) -}}
{{- end -}}

{{/*
The value `admission` with the name of its Secret. Repeats values.yaml, which `helm upgrade --reuse-values` ignores.
The Secret is `mounted` where someone else gives the registration its CA. Otherwise Berth reads it, and does that itself.
*/}}
{{- define "berth.admission" -}}
{{- $values := .Values.admission | default dict -}}
{{- $certManager := merge (dict) ($values.certManager | default dict) -}}
{{- $own := printf "%s-webhook%s" (include "berth.name" .) ($certManager.enabled | default false | ternary "-issued" "-tls") -}}
{{- $enabled := dig "enabled" true $values -}}
enabled: {{ $enabled }}
mounted: {{ and $enabled (or $certManager.enabled (and $values.existingSecret $values.caBundle)) | empty | not }}
port: {{ $values.port | default 10250 }}
existingSecret: {{ $values.existingSecret | default "" | quote }}
secret: {{ $values.existingSecret | default $own | quote }}
caBundle: {{ $values.caBundle | default "" | quote }}
certManager: {{ toJson $certManager }}
{{- end -}}

{{/* In CEL, whether any of these policies selects the pod or template `o`. A test keeps this equal to what `berth webhook-config` prints. */}}
{{- define "berth.selected" -}}
{{- $policies := list -}}
{{- range . -}}
{{- $tests := list (empty .namespaces | ternary "true" (printf "request.namespace in %s" (toJson .namespaces))) -}}
{{- $requirements := list -}}
{{- range $key, $value := .selector.matchLabels -}}
{{- $requirements = append $requirements (dict "key" $key "operator" "In" "values" (list $value)) -}}
{{- end -}}
{{- range concat $requirements (.selector.matchExpressions | default list) -}}
{{- $test := hasSuffix "In" .operator | ternary (printf "orValue(\"?\") in %s" (toJson .values)) "hasValue()" -}}
{{- $tests = append $tests (printf "%s(o.?metadata.?labels[?%q].%s)" (contains "Not" .operator | ternary "!" "") .key $test) -}}
{{- end -}}
{{- $policies = append $policies (join " && " $tests) -}}
{{- end -}}
{{- join " || " $policies | default "false" -}}
{{- end -}}

{{/* A test keeps this equal to what `berth scheduler-config` prints. */}}
{{- define "berth.schedulerConfig" -}}
{{- $name := .Values.config.schedulerName | default "berth" -}}
{{- $qps := (.Values.config.kubeScheduler | default dict).qps | default 200 | int -}}
{{- $backoff := semverCompare "<1.34" (include "berth.kubeSchedulerMinor" .) | ternary 1 10 -}}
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
podMaxBackoffSeconds: {{ (.Values.config.kubeScheduler | default dict).maxBackoffSeconds | default $backoff | int }}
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

{{/*
The stock kube-scheduler for the cluster's version. Vendors add suffixes (v1.32.3-eks-abc) and number their own
patches, from 100 or on from upstream's last (v1.30.101-akslts). No stock image has such a tag.
$lastPatch is known for the versions that upstream no longer maintains; every other has at least a patch 0.
*/}}
{{- define "berth.stockTag" -}}
{{- $version := semver .Capabilities.KubeVersion.Version -}}
{{- $minor := printf "%d.%d" $version.Major $version.Minor -}}
{{- $lastPatch := get (dict "1.30" 14 "1.31" 14 "1.32" 13 "1.33" 13) $minor | default 0 -}}
{{- $patch := int $version.Patch -}}
{{- if or (ge $patch 100) (and $lastPatch (gt $patch $lastPatch)) -}}
{{- $patch = $lastPatch -}}
{{- end -}}
v{{ $minor }}.{{ $patch }}
{{- end -}}

{{- define "berth.kubeSchedulerTag" -}}
{{- .Values.kubeScheduler.image.tag | default (include "berth.stockTag" .) -}}
{{- end -}}

{{/* Such as 1.32: that of the image's tag, or the cluster's if the tag names no version. */}}
{{- define "berth.kubeSchedulerMinor" -}}
{{- $pattern := "^v?1\\.[0-9]+" -}}
{{- regexFind $pattern (include "berth.kubeSchedulerTag" .) | default (regexFind $pattern (include "berth.stockTag" .)) | trimPrefix "v" -}}
{{- end -}}

{{/* Repeats values.yaml, because `helm upgrade --reuse-values` ignores a chart's new defaults. */}}
{{- define "berth.podSecurity" -}}
{{- $default := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") -}}
securityContext:
  {{- . | default $default | toYaml | nindent 2 }}
{{- end -}}

{{/* What both containers take from the values. Takes the root's values or kubeScheduler's. Repeats values.yaml too. */}}
{{- define "berth.containerSettings" -}}
{{- $default := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
resources:
  {{- toYaml .resources | nindent 2 }}
securityContext:
  {{- .securityContext | default $default | toYaml | nindent 2 }}
{{- with .extraEnv }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
volumeMounts:
  - { name: config, mountPath: /etc/berth, readOnly: true }
  {{- with .extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}
