# Prometheus rules. The chart ships them as a PrometheusRule, and Prometheus can also load this file as it is.
# Managers that share a pool report the same nodes and queues, and only a leader's gauges move: hence each max.
groups:
  - name: paddock
    rules:
      - alert: PaddockOperatorDown
        # Only a leader that has seen the pool has this metric.
        expr: absent(paddock_nodes{manager="paddock-operator"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No replica of the operator leads, so no node is claimed, repaired or released.
          runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockoperatordown

      - alert: PaddockWritesFailing
        # A disruption budget may refuse evictions for as long as it likes.
        expr: |
          sum by (manager, verb) (rate(paddock_actions_total{result="error", verb!="evict"}[10m])) > 0
          unless sum by (manager, verb) (rate(paddock_actions_total{result="ok"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Every "{{ $labels.verb }}" of {{ $labels.manager }} fails.
          runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockwritesfailing

      - alert: PaddockPassesSlow
        expr: histogram_quantile(0.9, sum by (manager, le) (rate(paddock_pass_duration_seconds_bucket[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the passes of {{ $labels.manager }} take over 10 seconds.
          runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockpassesslow

      - alert: PaddockClustersTroubled
        expr: max by (manager, trouble) (paddock_troubled_clusters) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Clusters of {{ $labels.manager }} that have {{ $labels.trouble }}: {{ $value }}."
          runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockclusterstroubled

      - alert: PaddockNodesQuarantined
        expr: max(paddock_nodes{state="Quarantined"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Nodes that no cluster can have, since they are in quarantine: {{ $value }}."
          runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddocknodesquarantined

      - alert: PaddockOrphans
        expr: max by (manager) (paddock_orphans) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Clusters of {{ $labels.manager }} that are gone and still hold nodes: {{ $value }}."
          runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockorphans

      - alert: PaddockChecksInconclusive
        expr: |
          sum by (check) (rate(paddock_check_verdicts_total{verdict="Inconclusive"}[30m])) > 0
          unless sum by (check) (rate(paddock_check_verdicts_total{verdict!="Inconclusive"}[30m])) > 0
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: The check {{ $labels.check }} runs and gives no verdict.
          runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockchecksinconclusive

      - alert: PaddockMachinesNotJoining
        expr: |
          max by (manager) (paddock_machines{state="joining"}) > 0
          unless max by (manager) (delta(paddock_machines{state="joined"}[5m])) > 0
        for: 12m
        labels: {severity: warning}
        annotations:
          summary: "Machines that {{ $labels.manager }} has asked for, of which none joins the pool: {{ $value }}."
          runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockmachinesnotjoining

      - alert: PaddockBuyingStopped
        expr: max by (manager) (paddock_buying_stopped) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Three machines in a row have failed, so {{ $labels.manager }} buys no more until an administrator lets it.
          runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockbuyingstopped

      - alert: PaddockUsageNotStored
        expr: max by (manager) (paddock_usage_not_stored) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Usage is counted only in the memory of {{ $labels.manager }}, so a restart would make the bill wrong.
          runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockusagenotstored

      - alert: PaddockQueueStalled
        expr: |
          max by (queue) (paddock_queue_waiters) > 0
          unless sum by (queue) (rate(paddock_queue_wait_seconds_count[10m])) > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: Clusters wait in the queue "{{ $labels.queue }}", and none has started for six hours.
          runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockqueuestalled
