# Run with: promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: Berth stops answering
    interval: 1m
    input_series:
      - { series: 'berth_ready{pod="a"}', values: 1x5 stale }
    alert_rule_test:
      - { alertname: BerthAbsent, eval_time: 8m, exp_alerts: [] }
      - alertname: BerthAbsent
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No Berth replica answers scrapes.

  - name: one replica goes stale, then the other
    interval: 1m
    input_series:
      - { series: 'berth_ready{pod="a"}', values: 0x30 }
      - { series: 'berth_ready{pod="b"}', values: 1x15 0x15 }
    alert_rule_test:
      - { alertname: BerthReplicaStale, eval_time: 5m, exp_alerts: [] }
      - alertname: BerthReplicaStale
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, pod: a }
            exp_annotations:
              summary: One Berth replica has a stale view and cannot take over.
      - { alertname: BerthNotReady, eval_time: 12m, exp_alerts: [] }
      - alertname: BerthNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No Berth replica has a fresh view of the cluster, so its pods wait.
      - { alertname: BerthReplicaStale, eval_time: 20m, exp_alerts: [] }

  - name: a failover is quiet, and having no leader is not
    interval: 1m
    input_series:
      - { series: 'berth_leader{pod="a"}', values: 1x4 0x20 }
      - { series: 'berth_leader{pod="b"}', values: 0x5 1x4 0x14 }
    alert_rule_test:
      - { alertname: BerthNoLeader, eval_time: 5m, exp_alerts: [] }
      - { alertname: BerthNoLeader, eval_time: 8m, exp_alerts: [] }
      - alertname: BerthNoLeader
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No Berth replica runs the reconcilers.

  - name: API errors rise from 1% to 20%
    interval: 1m
    input_series:
      - { series: 'berth_api_requests_total{code="200"}', values: 0+100x40 }
      - { series: 'berth_api_errors_total{code="500"}', values: 0+1x19 20+20x20 }
    alert_rule_test:
      - { alertname: BerthApiErrors, eval_time: 19m, exp_alerts: [] }
      - alertname: BerthApiErrors
        eval_time: 38m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: More than 5% of Berth's requests to the API server fail.
      - { alertname: BerthForbidden, eval_time: 38m, exp_alerts: [] }

  - name: the first refusal is seen, and so is a later one
    interval: 1m
    input_series:
      - { series: 'berth_api_errors_total{code="403"}', values: _x5 1x30 2x10 }
    alert_rule_test:
      - { alertname: BerthForbidden, eval_time: 3m, exp_alerts: [] }
      - alertname: BerthForbidden
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The API server refused a request of Berth's.
      - { alertname: BerthForbidden, eval_time: 30m, exp_alerts: [] }
      - alertname: BerthForbidden
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The API server refused a request of Berth's.

  - name: failed calls count and rejections do not
    interval: 1m
    input_series:
      - { series: 'berth_hook_requests_total{hook="filter", result="rejected"}', values: 0+100x20 }
      - { series: 'berth_hook_requests_total{hook="bind", result="ok"}', values: 0+10x20 }
      - { series: 'berth_hook_requests_total{hook="bind", result="error"}', values: 0+10x20 }
    alert_rule_test:
      - { alertname: BerthHookErrors, eval_time: 5m, exp_alerts: [] }
      - alertname: BerthHookErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, hook: bind }
            exp_annotations:
              summary: More than 5% of kube-scheduler's bind calls to Berth fail.

  - name: filter is slow
    interval: 1m
    input_series:
      - { series: 'berth_hook_duration_seconds_bucket{hook="filter", le="0.5"}', values: 0+1x20 }
      - { series: 'berth_hook_duration_seconds_bucket{hook="filter", le="2.5"}', values: 0+10x20 }
      - { series: 'berth_hook_duration_seconds_bucket{hook="filter", le="+Inf"}', values: 0+10x20 }
    alert_rule_test:
      - alertname: BerthSlowFilter
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Berth's filter is slow, and kube-scheduler waits for it one pod at a time.

  - name: a held bind is not slowness
    interval: 1m
    input_series:
      - { series: 'berth_hook_duration_seconds_bucket{hook="bind", le="0.5"}', values: 0+1x20 }
      - { series: 'berth_hook_duration_seconds_bucket{hook="bind", le="2.5"}', values: 0+10x20 }
      - { series: 'berth_hook_duration_seconds_bucket{hook="bind", le="+Inf"}', values: 0+10x20 }
    alert_rule_test:
      - { alertname: BerthSlowFilter, eval_time: 15m, exp_alerts: [] }

  - name: a long wait matters only while a slot is free
    interval: 1m
    input_series:
      - { series: 'berth_gpu_queue_oldest_uncapped_seconds', values: 0+60x70 }
      - { series: 'berth_gpu_reserved_slots', values: 0x70 }
      - { series: 'berth_gpu_slots{state="free"}', values: 0x40 1x30 }
    alert_rule_test:
      - { alertname: BerthGpuQueueStalled, eval_time: 40m, exp_alerts: [] }
      - alertname: BerthGpuQueueStalled
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A GPU job keeps waiting although a slot is free.

  - name: a slot that is reserved, or that only capped jobs want, is no stall
    interval: 1m
    input_series:
      - { series: 'berth_gpu_queue_oldest_seconds', values: 0+60x80 }
      - { series: 'berth_gpu_queue_oldest_uncapped_seconds', values: 0+60x40 0x39 }
      - { series: 'berth_gpu_reserved_slots', values: 1x40 0x39 }
      - { series: 'berth_gpu_slots{state="free"}', values: 1x80 }
    alert_rule_test:
      - { alertname: BerthGpuQueueStalled, eval_time: 40m, exp_alerts: [] }
      - { alertname: BerthGpuQueueStalled, eval_time: 80m, exp_alerts: [] }

  - name: two replicas report one lasting violation
    interval: 1m
    input_series:
      - { series: 'berth_violations{pod="a", reason="group-split"}', values: 1x40 }
      - { series: 'berth_violations{pod="b", reason="group-split"}', values: 1x40 }
      - { series: 'berth_violations{pod="a", reason="node-affinity"}', values: 1x10 0x30 }
    alert_rule_test:
      - { alertname: BerthViolationPersists, eval_time: 20m, exp_alerts: [] }
      - alertname: BerthViolationPersists
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, reason: group-split }
            exp_annotations:
              summary: Pods have been in the wrong place for 30 minutes (group-split).

  - name: most nodes are lost for a moment, and later for ten minutes
    interval: 1m
    input_series:
      - { series: 'berth_mass_node_loss{pod="a"}', values: 0 1 0x7 1x10 0x5 }
      - { series: 'berth_mass_node_loss{pod="b"}', values: 0 1 0x7 1x10 0x5 }
    alert_rule_test:
      - { alertname: BerthMassNodeLoss, eval_time: 1m, exp_alerts: [] }
      - alertname: BerthMassNodeLoss
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Most nodes are not Ready, so Berth evicts nothing and ends no pair for a lost node.
      - { alertname: BerthMassNodeLoss, eval_time: 23m, exp_alerts: [] }

  - name: a claim is damaged
    interval: 1m
    input_series:
      - { series: berth_gpu_damaged_claims, values: 0x5 1x10 }
    alert_rule_test:
      - { alertname: BerthClaimDamaged, eval_time: 8m, exp_alerts: [] }
      - alertname: BerthClaimDamaged
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A GPU node takes no job, because its claim cannot be read.

  - name: the evictor gives up once
    interval: 1m
    input_series:
      - { series: 'berth_evictions_total{result="evicted"}', values: 0+1x40 }
      - { series: 'berth_evictions_total{result="gave-up"}', values: _x5 1x35 }
    alert_rule_test:
      - { alertname: BerthEvictorGaveUp, eval_time: 3m, exp_alerts: [] }
      - alertname: BerthEvictorGaveUp
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Berth stopped evicting a workload whose pods keep coming back in the wrong place.
      - { alertname: BerthEvictorGaveUp, eval_time: 30m, exp_alerts: [] }

  - name: the webhook's certificate nears its end, and is renewed
    interval: 1m
    input_series:
      # 14 days and 10 minutes. The other installation has no webhook.
      - { series: 'berth_admission_certificate_expiry_timestamp_seconds{namespace="a"}', values: 1210200x40 9000000x10 }
      - { series: 'berth_admission_certificate_expiry_timestamp_seconds{namespace="b"}', values: 0x50 }
    alert_rule_test:
      - { alertname: BerthWebhookCertificateExpiring, eval_time: 20m, exp_alerts: [] }
      - alertname: BerthWebhookCertificateExpiring
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: a }
            exp_annotations:
              summary: The webhook's certificate expires within 14 days. After that, the API server cannot call it.
      - { alertname: BerthWebhookCertificateExpiring, eval_time: 45m, exp_alerts: [] }

  - name: the webhook is out of reach during a rollout, and later for long
    interval: 1m
    input_series:
      - { series: 'berth_admission_unreachable{namespace="a"}', values: 0 1 1 0x6 1x10 0x5 }
    alert_rule_test:
      - { alertname: BerthWebhookUnreachable, eval_time: 2m, exp_alerts: [] }
      - alertname: BerthWebhookUnreachable
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: a }
            exp_annotations:
              summary: The API server cannot reach Berth's webhook, so adopted GPU jobs are refused.
      - { alertname: BerthWebhookUnreachable, eval_time: 23m, exp_alerts: [] }
