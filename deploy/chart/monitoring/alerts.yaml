# Every replica reports the same cluster, so gauges are joined with max.
# A labelled counter appears at its first use, which increase() cannot see: "x unless x offset" catches that one.
groups:
  - name: berth
    rules:
      # Look at Berth's pods, and then at Prometheus's targets.
      - alert: BerthAbsent
        expr: absent(berth_ready)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No Berth replica answers scrapes.
      # berth_cache_age_seconds names the watch, and the log gives the error.
      - alert: BerthNotReady
        expr: max by (namespace) (berth_ready) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Berth replica has a fresh view of the cluster, so its pods wait.
      # Look at that node's route to the API server.
      - alert: BerthReplicaStale
        expr: berth_ready == 0 and on (namespace) max by (namespace) (berth_ready) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One Berth replica has a stale view and cannot take over.
      # Look at the Lease berth-controller, and at Berth's rights on Leases.
      - alert: BerthNoLeader
        expr: max by (namespace) (berth_leader) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Berth replica runs the reconcilers.
      # See berth_api_errors_total by code: 429 is throttling, and 0 is the network.
      - alert: BerthApiErrors
        expr: >-
          sum by (namespace) (rate(berth_api_errors_total[5m]))
          / sum by (namespace) (rate(berth_api_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than 5% of Berth's requests to the API server fail.
      # Pending pods give the cause, such as createWorkloads, a quota or Pod Security.
      - alert: BerthForbidden
        expr: >-
          sum by (namespace) (
          increase(berth_api_errors_total{code=~"401|403"}[15m]) > 0
          or (berth_api_errors_total{code=~"401|403"} > 0 unless berth_api_errors_total offset 15m)
          )
        labels: { severity: warning }
        annotations:
          summary: The API server refused a request of Berth's.
      # Read Berth's log. A pod that is told to wait is no failure.
      - alert: BerthHookErrors
        expr: >-
          sum by (namespace, hook) (rate(berth_hook_requests_total{result=~"error|invalid"}[5m]))
          / sum by (namespace, hook) (rate(berth_hook_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than 5% of kube-scheduler's {{ $labels.hook }} calls to Berth fail.
      # Look at Berth's CPU and memory.
      - alert: BerthSlowFilter
        expr: >-
          histogram_quantile(0.99,
          sum by (namespace, le) (rate(berth_hook_duration_seconds_bucket{hook="filter"}[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Berth's filter is slow, and kube-scheduler waits for it one pod at a time.
      # Run berth explain on the oldest waiting job. It may not fit the free node.
      - alert: BerthGpuQueueStalled
        expr: >-
          max by (namespace) (berth_gpu_queue_oldest_uncapped_seconds) > 900
          and max by (namespace) (berth_gpu_slots{state="free"}) > max by (namespace) (berth_gpu_reserved_slots)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A GPU job keeps waiting although a slot is free.
      # berth status names the node and gives the remedy.
      - alert: BerthClaimDamaged
        expr: max by (namespace) (berth_gpu_damaged_claims) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A GPU node takes no job, because its claim cannot be read.
      # Look at the network between the kubelets and the API server.
      - alert: BerthMassNodeLoss
        expr: max by (namespace) (berth_mass_node_loss) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Most nodes are not Ready, so Berth evicts nothing and ends no pair for a lost node.
      # Run berth status, and look at disruption budgets, no-evict and evictor.dryRun.
      - alert: BerthViolationPersists
        expr: max by (namespace, reason) (berth_violations) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Pods have been in the wrong place for 30 minutes ({{ $labels.reason }}).
      # The Events on its pods say which rule the replacements break.
      - alert: BerthEvictorGaveUp
        expr: >-
          sum by (namespace) (
          increase(berth_evictions_total{result="gave-up"}[15m]) > 0
          or (berth_evictions_total{result="gave-up"} > 0 unless berth_evictions_total offset 15m)
          )
        labels: { severity: warning }
        annotations:
          summary: Berth stopped evicting a workload whose pods keep coming back in the wrong place.
      # Renew it. For Berth's own, remove the data of the Secret berth-webhook-tls.
      - alert: BerthWebhookCertificateExpiring
        expr: min by (namespace) (berth_admission_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The webhook's certificate expires within 14 days. After that, the API server cannot call it.
      # berth status gives the API server's error.
      - alert: BerthWebhookUnreachable
        expr: max by (namespace) (berth_admission_unreachable) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The API server cannot reach Berth's webhook, so adopted GPU jobs are refused.
