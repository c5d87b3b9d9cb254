{{- $name := include "berth.name" . -}}
{{- $image := required "set image.repository to where you pushed Berth's image; see docs/install.md" .Values.image.repository -}}
{{- $minor := include "berth.kubeSchedulerMinor" . -}}
{{- $admission := include "berth.admission" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    # A release that never becomes ready leaves the old pods working.
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "berth.selector" . | fromYaml) .Values.podLabels (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- $annotations := dict "kubectl.kubernetes.io/default-container" "berth" }}
        {{- $_ := set $annotations "checksum/config" (print (include "berth.config" .) (include "berth.schedulerConfig" .) | sha256sum) }}
        {{- if .Values.monitoring.scrapeAnnotations }}
        {{- $_ := merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9090" "prometheus.io/path" "/metrics") }}
        {{- end }}
        {{- merge $annotations .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      # Berth's own pods must never need Berth.
      schedulerName: default-scheduler
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClassName | default $name }}
      os: { name: linux }
      nodeSelector:
        {{- merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toYaml | nindent 8 }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range $key, $weight := dict "kubernetes.io/hostname" 100 "topology.kubernetes.io/zone" 50 }}
            - weight: {{ $weight }}
              podAffinityTerm:
                topologyKey: {{ $key }}
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels:
                    {{- include "berth.selector" $ | nindent 20 }}
            {{- end }}
        {{- end }}
      {{- include "berth.podSecurity" .Values.podSecurityContext | nindent 6 }}
      containers:
        - name: berth
          image: "{{ $image }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --config=/etc/berth/berth.yaml
            - --listen=127.0.0.1:8888
            - --metrics-listen={{ .Values.monitoring.host }}:9090
            {{- if $admission.enabled }}
            - --admission-listen={{ .Values.monitoring.host }}:{{ $admission.port }}
            {{- if not $admission.mounted }}
            - --admission-secret={{ $admission.secret }}
            - --admission-registration={{ $name }}
            {{- end }}
            {{- end }}
          ports:
            - { name: metrics, containerPort: 9090 }
            {{- if $admission.enabled }}
            - { name: webhook, containerPort: {{ $admission.port }} }
            {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          # Fails only after the other replica has taken over: a kubelet stops a pod's containers one at a time,
          # so stopping a hung Berth would delay stopping kube-scheduler.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
            # A hung process does not act on SIGTERM.
            terminationGracePeriodSeconds: 2
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          {{- include "berth.containerSettings" .Values | nindent 10 }}
            {{- if $admission.mounted }}
            - { name: berth-webhook, mountPath: /etc/berth-webhook, readOnly: true }
            {{- end }}
        - name: kube-scheduler
          # Assumes Kubernetes {{ .Capabilities.KubeVersion.Version }}. `helm template` asks no cluster: give it --kube-version.
          image: "{{ .Values.kubeScheduler.image.repository }}:{{ include "berth.kubeSchedulerTag" . }}{{ with .Values.kubeScheduler.image.digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ .Values.kubeScheduler.image.pullPolicy }}
          command: [kube-scheduler]
          args:
            - --config=/etc/berth/kube-scheduler.yaml
            # The lookup would need a role in kube-system. Tokens work without it.
            - --authentication-skip-lookup=true
            {{- if eq $minor "1.32" }}
            # With hints, 1.32 leaves a pod waiting after another pod's nomination has kept it out.
            - --feature-gates=SchedulerQueueingHints=false
            {{- end }}
            {{- range .Values.kubeScheduler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          # Restarted at once, kube-scheduler can win the Lease back. The kubelet delays the third restart,
          # but only if it comes within 10 s of the second, so this probe must fail sooner than that.
          startupProbe:
            httpGet: { path: /healthz, port: 9090 }
            periodSeconds: 1
            timeoutSeconds: 1
            failureThreshold: 5
          # Both probes ask Berth: a kube-scheduler whose Berth hangs or stays down must give up its Lease.
          # Not /readyz, or an outage of the API server would put every replica into CrashLoopBackOff.
          livenessProbe:
            httpGet: { path: /healthz, port: 9090 }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          # /readyz fails until kube-scheduler has synced, and so while it lacks a right to list. 1.30 has only /healthz.
          readinessProbe:
            httpGet: { path: {{ eq $minor "1.30" | ternary "/healthz" "/readyz" }}, port: 10259, scheme: HTTPS }
            periodSeconds: 5
            timeoutSeconds: 5
          {{- include "berth.containerSettings" .Values.kubeScheduler | nindent 10 }}
      volumes:
        - name: config
          configMap: { name: {{ $name }} }
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- if $admission.mounted }}
        - name: berth-webhook
          secret: { secretName: {{ quote $admission.secret }} }
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "berth.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
# Some managed clusters keep the system-* classes for kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "berth.clusterMetadata" (list . "") | nindent 2 }}
value: 1000000000
description: For Berth's own pods.
{{- end }}
---
# kube-scheduler would create its Lease itself, but then it would outlive an uninstall.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ .Values.config.schedulerName | default "berth" }}-scheduler
  {{- with .Values.commonLabels }}
  labels:
    {{- toYaml . | nindent 4 }}
  {{- end }}
