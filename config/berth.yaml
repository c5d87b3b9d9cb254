# Every key of Berth's config, with its default. Durations are written as in Go: 10s, 1m30s, 2h.
# The file is YAML or JSON, and is read once at start. An unknown key or a bad value stops start-up.

# The value of spec.schedulerName that opts a pod in.
# Changing it strands the pods that use the old name.
schedulerName: berth
# Where Berth keeps its Leases. Every replica must use the same one.
namespace: kube-system
# A ServiceAccount in that namespace that owns those Leases, so that they are deleted with it.
# The ClusterRole NAME-queue then owns the Leases that tell tenants their places; without that role none is written.
ownerServiceAccount: ''
# spread: prefer empty nodes. pack: fill nodes first. Restart kube-scheduler with a new scheduler-config after a change.
# GPU jobs are packed under either.
scoring: spread
# debug, info, warn or error.
logLevel: info

defragment:
  # Whether Berth moves running pods to make room for one that fits no node.
  enabled: false
  # How long that pod must have waited.
  after: 1m
  # A workload is moved at most once in this time.
  cooldown: 1h

gang:
  # A gang that has lost a member gives its room back unless it is whole again within this time.
  recoveryTimeout: 5m

gpu:
  # A pod that requests one of these is a GPU job, and a node that advertises one is a GPU node. * is a wildcard.
  resources:
    - nvidia.com/gpu
    - nvidia.com/gpu.shared
    - nvidia.com/mig-*
    - amd.com/gpu
    - amd.com/*_nps* # partitions, such as amd.com/cpx_nps4
    - gpu.intel.com/i915
    - gpu.intel.com/xe
    - directx.microsoft.com/display
    - directx.microsoft.com/compute
  # A pod that claims a device of one of these DRA classes is a GPU job. An empty list makes Berth ignore DRA.
  deviceClasses:
    - gpu.nvidia.com
    - mig.nvidia.com
    - vfio.gpu.nvidia.com
    - gpu.amd.com
    - gpu.intel.com
    - gpu-vfio.intel.com
  # GPU jobs at once on a node without the gpu-slots label: a number, or auto for as many as it advertises.
  defaultSlots: 1
  # Whether a waiting job may evict the holder of a slot, if that has a lower priority.
  preemption: true
  # How many waiters at the head of the queue have their queue gate lifted before a slot is free.
  queueLookahead: 4
  # Within a priority: fifo, or fair for the namespace that is furthest below its share.
  order: fifo
  # Under fair, past use counts too, and fades by half in this time, such as 12h or 7d. With off only the GPUs held now count.
  usageHalfLife: off
  # How long an entry of the queue may be passed before freed slots are kept for it, or off.
  reserveAfter: 10m
  # A job is not evicted for another namespace's gpu-guarantee before it has run this long.
  reclaimAfter: 10m
  # Whether the webhook lets node autoscalers see the slot rule. It also raises queueLookahead to at least 100.
  autoscale: false
  # Node labels, from wide to narrow. A gang takes the narrowest domain that holds it now.
  topologyKeys:
    - topology.kubernetes.io/zone
    - topology.k8s.aws/network-node-layer-2
    - topology.k8s.aws/network-node-layer-3
    - cloud.google.com/gce-topology-block
    - cloud.google.com/gce-topology-subblock
    - network.topology.nvidia.com/spine
    - network.topology.nvidia.com/block
    - topology.kubernetes.io/rack
    - nvidia.com/gpu.clique

pair:
  # A pair fails if its client is not bound this long after its server.
  startTimeout: 20m
  # A member counts as lost when its node has not been Ready for this long.
  nodeLossTimeout: 60s

tasks:
  # The workload's labels that the copy for a command task keeps, as key or key=value. A list replaces this one.
  # Leave out labels that opt in to a mesh, since a task with a proxy may never end.
  keepLabels:
    - sidecar.istio.io/inject=false
    - istio.io/dataplane-mode=none
    - kuma.io/sidecar-injection=disabled
    - kuma.io/sidecar-injection=false
    - azure.workload.identity/use
    - aadpodidbinding

evictor:
  # How long a violation must last before an eviction.
  grace: 10s
  # Report evictions in Events and metrics, but make none.
  dryRun: false
  # Evictions in any minute. A group's move starts within these limits and then goes whole.
  maxPerMinute: 30
  # Evictions from one node in any minute.
  maxPerNodePerMinute: 10
  # Evictions of one Deployment or other controller in any minute.
  maxPerWorkloadPerMinute: 10
  # A replacement that violates its rule within this time of its creation has come back wrong.
  settleTime: 2m
  # After this many rounds of evictions that came back wrong, Berth leaves the workload alone for giveUpFor.
  giveUpAfter: 5
  # How long it leaves that workload alone.
  giveUpFor: 1h

placement:
  # How long Berth keeps a node for a pod that kube-scheduler has been asked to retry there.
  # Before Kubernetes 1.34, keep it above kube-scheduler's podMaxBackoffSeconds.
  offerTimeout: 5s

cache:
  # With no word from the API server for this long, Berth's view is stale and its pods wait.
  staleAfter: 30s

election:
  # How long the reconcilers stay with a replica that has stopped renewing its Lease.
  leaseDuration: 15s

metrics:
  # Whether use, shares and waiting are also given for each namespace. Anyone who reaches the port can then read them.
  namespaces: false

kubeScheduler:
  # kube-scheduler's limit of API requests a second, in the output of scheduler-config.
  qps: 200
  # Its podMaxBackoffSeconds. From 1.34 on, waiting pods delay no other while it can try them all in this time.
  # Before 1.34 set 1, as the chart does: there a pod sits its backoff out, and leaves a freed node idle.
  maxBackoffSeconds: 10

# Mutual TLS on --listen, which any address other than loopback requires.
tls:
  # Berth's certificate.
  certFile: ''
  # Its key.
  keyFile: ''
  # Whoever has a certificate from this CA can place pods.
  clientCaFile: ''
  # The files as kube-scheduler sees them, for scheduler-config with an https --url.
  scheduler:
    # The CA of Berth's certificate.
    caFile: ''
    # kube-scheduler's client certificate.
    certFile: ''
    # Its key.
    keyFile: ''

# The webhook that --admission-listen serves. docs/webhook.md explains it.
admission:
  # Its certificate, which is read again when it changes.
  certFile: ''
  # Its key.
  keyFile: ''
  # Whether GPU jobs that join a deep queue get the queue gate.
  gate: true
  # What to add to which pods. Register the webhook again after a change.
  policies: []
