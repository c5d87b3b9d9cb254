# Berth's image. None is published: build and push one as docs/install.md describes.
image:
  # Required.
  repository: ''
  # The chart's appVersion when empty.
  tag: ''
  # Such as sha256:0123...; it decides which image runs, whatever the tag.
  digest: ''
  # As in a container.
  pullPolicy: IfNotPresent
# For both images.
imagePullSecrets: []

# One replica works and the others stand by.
replicas: 2

# Berth's config file: any key of config/berth.yaml except namespace, ownerServiceAccount, tls and admission's files.
config:
  schedulerName: berth
  scoring: spread

# The admission webhook. Its policies go in config.admission. See docs/webhook.md.
admission:
  # Whether to install it.
  enabled: true
  # The API server must reach the pods on this port. A private GKE cluster allows only this one and 443.
  port: 10250
  # Berth makes a certificate and keeps it in a Secret, unless one of these two is set.
  certManager:
    # Whether cert-manager issues the certificate.
    enabled: false
    # Such as { kind: ClusterIssuer, name: internal }. When empty the chart makes a self-signing Issuer.
    issuerRef: {}
  # A Secret with tls.crt and tls.key, in the release's namespace.
  # The certificate must be for berth-webhook.NAMESPACE.svc.
  existingSecret: ''
  # Its CA in PEM form. When empty, Berth registers the Secret's ca.crt, or else its tls.crt.
  caBundle: ''

# The right to create pods and to create and delete Jobs. Only server-template, run-once and run-after-ready need it.
createWorkloads:
  # Whether Berth has it anywhere.
  enabled: true
  # Grant it in these namespaces only; they must exist. Empty means all but kube-* and Berth's own.
  namespaces: []

# Let the built-in admin and edit roles write PodTemplates, and view read them.
aggregatePodTemplateRoles: true

# Publish each namespace's places in the GPU queue to those who may view it, for `berth status` and `berth explain`.
# A role of your own gets that from the ClusterRole berth-queue.
publicQueue: true

# For Berth's container, whose memory grows with the number of pods and nodes.
resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 1Gi }

# For Berth's container. Set a field to null to drop it.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
# For Berth's container.
extraEnv: []
# For Berth's container.
extraVolumeMounts: []

kubeScheduler:
  image:
    # The stock image, or your mirror of it.
    repository: registry.k8s.io/kube-scheduler
    # When empty, the upstream release that matches the cluster's version.
    tag: ''
    # Set the tag too: the chart picks flags and probes by it.
    digest: ''
    # As in a container.
    pullPolicy: IfNotPresent
  # Such as --v=2, or the --feature-gates that the control plane runs with.
  # Leave out the gate CoordinatedLeaderElection, which needs rights in kube-system.
  extraArgs: []
  # For kube-scheduler's container.
  resources:
    requests: { cpu: 100m, memory: 256Mi }
  # For kube-scheduler's container.
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: { drop: [ALL] }
  # For kube-scheduler's container.
  extraEnv: []
  # For kube-scheduler's container.
  extraVolumeMounts: []

# Where the platform assigns the IDs, as OpenShift does, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
# For either container's extraVolumeMounts. The names config and berth-webhook are taken.
extraVolumes: []

# An existing PriorityClass. When empty the chart makes one, just below the system's own.
priorityClassName: ''
# Added to kubernetes.io/os: linux.
nodeSelector: {}
# For Berth's pods.
tolerations: []
# Replaces the default, which prefers to keep replicas on different nodes and in different zones.
affinity: {}
# For Berth's pods.
podAnnotations: {}
# For Berth's pods.
podLabels: {}
# On every object and on the pods, and in no selector.
commonLabels: {}

networkPolicy:
  # Closes every port of Berth's pods but the webhook's and the two for metrics.
  enabled: false
  # The peers that may reach the two metrics ports. Empty means anyone.
  metricsFrom: []
  # The peers that may reach the webhook, which must include the API server. Empty means anyone.
  webhookFrom: []
  # Egress rules, which must allow the API server. Empty allows everything.
  egress: []

monitoring:
  # Where /metrics and the probes are served, on port 9090, and the webhook. Empty means every address, IPv4 and IPv6.
  host: ''
  # The prometheus.io/* annotations on the pods.
  scrapeAnnotations: true
  # For the Prometheus Operator. Its selectors usually ask for a label.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  # The alerts, for the Prometheus Operator.
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: { grafana_dashboard: '1' }
