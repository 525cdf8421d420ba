# For "promtool test rules", which test/e2e/chart runs.
rule_files: [../alerts.yaml]
tests:
  - name: a change of leader is no outage, and a follower or another manager hides none
    interval: 1m
    input_series:
      - {series: 'paddock_nodes{manager="paddock-operator", pod="a", state="Idle"}', values: 3x10 stale}
      - {series: 'paddock_nodes{manager="paddock-operator", pod="b", state="Idle"}', values: _x13 3x17 stale}
      - {series: 'paddock_orphans{manager="paddock-operator", pod="c"}', values: 0x60}
      - {series: 'paddock_nodes{manager="trainer", state="Idle"}', values: 3x60}
    alert_rule_test:
      - {eval_time: 25m, alertname: PaddockOperatorDown, exp_alerts: []}
      - eval_time: 45m
        alertname: PaddockOperatorDown
        exp_alerts:
          - exp_labels: {severity: critical, manager: paddock-operator}
            exp_annotations:
              summary: 'No replica of the operator leads, so no node is claimed, repaired or released.'
              runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockoperatordown

  - name: only a verb that never succeeds counts, and refused evictions do not
    interval: 1m
    input_series:
      - {series: 'paddock_actions_total{manager="m", verb="release", result="error"}', values: 0+2x40}
      - {series: 'paddock_actions_total{manager="m", verb="release", result="ok"}', values: 7x40}
      - {series: 'paddock_actions_total{manager="m", verb="claim", result="error"}', values: 0+2x40}
      - {series: 'paddock_actions_total{manager="m", verb="claim", result="ok"}', values: 0+1x40}
      - {series: 'paddock_actions_total{manager="m", verb="evict", result="error"}', values: 0+9x40}
      - {series: 'paddock_actions_total{manager="m", verb="open", result="error"}', values: 0 1x39}
    alert_rule_test:
      - {eval_time: 10m, alertname: PaddockWritesFailing, exp_alerts: []}
      - eval_time: 20m
        alertname: PaddockWritesFailing
        exp_alerts:
          - exp_labels: {severity: warning, manager: m, verb: release}
            exp_annotations:
              summary: 'Every "release" of m fails.'
              runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockwritesfailing

  - name: a few slow passes are normal
    interval: 1m
    input_series:
      - {series: 'paddock_pass_duration_seconds_bucket{manager="slow", scope="cluster", le="8.192"}', values: 0+50x30}
      - {series: 'paddock_pass_duration_seconds_bucket{manager="slow", scope="cluster", le="16.384"}', values: 0+100x30}
      - {series: 'paddock_pass_duration_seconds_bucket{manager="slow", scope="cluster", le="+Inf"}', values: 0+100x30}
      - {series: 'paddock_pass_duration_seconds_bucket{manager="quick", scope="cluster", le="8.192"}', values: 0+95x30}
      - {series: 'paddock_pass_duration_seconds_bucket{manager="quick", scope="cluster", le="16.384"}', values: 0+100x30}
      - {series: 'paddock_pass_duration_seconds_bucket{manager="quick", scope="cluster", le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: PaddockPassesSlow, exp_alerts: []}
      - eval_time: 20m
        alertname: PaddockPassesSlow
        exp_alerts:
          - exp_labels: {severity: warning, manager: slow}
            exp_annotations:
              summary: 'A tenth of the passes of slow take over 10 seconds.'
              runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockpassesslow

  - name: trouble that passes is not told, and a follower hides none that lasts
    interval: 1m
    input_series:
      - {series: 'paddock_troubled_clusters{manager="m", pod="leader", trouble="failed"}', values: 2x40}
      - {series: 'paddock_troubled_clusters{manager="m", pod="follower", trouble="failed"}', values: 0x40}
      - {series: 'paddock_troubled_clusters{manager="m", pod="leader", trouble="stalled"}', values: 1x19 0 1x19}
    alert_rule_test:
      - {eval_time: 25m, alertname: PaddockClustersTroubled, exp_alerts: []}
      - eval_time: 35m
        alertname: PaddockClustersTroubled
        exp_alerts:
          - exp_labels: {severity: warning, manager: m, trouble: failed}
            exp_annotations:
              summary: 'Clusters of m that have failed: 2.'
              runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockclusterstroubled

  - name: a quarantine that lasts is told once, however many managers see it
    interval: 1m
    input_series:
      - {series: 'paddock_nodes{manager="m", state="Quarantined"}', values: 1x19 0x9 2x40}
      - {series: 'paddock_nodes{manager="n", state="Quarantined"}', values: 1x19 0x9 2x40}
      - {series: 'paddock_nodes{manager="m", state="Idle"}', values: 9x70}
    alert_rule_test:
      - {eval_time: 45m, alertname: PaddockNodesQuarantined, exp_alerts: []}
      - eval_time: 65m
        alertname: PaddockNodesQuarantined
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 'Nodes that no cluster can have, since they are in quarantine: 2.'
              runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddocknodesquarantined

  - name: a follower hides no orphan
    interval: 1m
    input_series:
      - {series: 'paddock_orphans{manager="m", pod="leader"}', values: 1x30}
      - {series: 'paddock_orphans{manager="m", pod="follower"}', values: 0x30}
      - {series: 'paddock_orphans{manager="n"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: PaddockOrphans, exp_alerts: []}
      - eval_time: 20m
        alertname: PaddockOrphans
        exp_alerts:
          - exp_labels: {severity: warning, manager: m}
            exp_annotations:
              summary: 'Clusters of m that are gone and still hold nodes: 1.'
              runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockorphans

  - name: a check that sometimes gives a verdict works
    interval: 1m
    input_series:
      - {series: 'paddock_check_verdicts_total{check="fabric", verdict="Inconclusive"}', values: 0+1x60}
      - {series: 'paddock_check_verdicts_total{check="gpu", verdict="Inconclusive"}', values: 0+1x60}
      - {series: 'paddock_check_verdicts_total{check="gpu", verdict="Fail"}', values: 0+1x60}
      - {series: 'paddock_check_verdicts_total{check="disk", verdict="Inconclusive"}', values: 0 1x59}
    alert_rule_test:
      - {eval_time: 30m, alertname: PaddockChecksInconclusive, exp_alerts: []}
      - eval_time: 50m
        alertname: PaddockChecksInconclusive
        exp_alerts:
          - exp_labels: {severity: warning, check: fabric}
            exp_annotations:
              summary: 'The check fabric runs and gives no verdict.'
              runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockchecksinconclusive

  - name: a pool that goes on growing is well
    interval: 1m
    input_series:
      - {series: 'paddock_machines{manager="stuck", state="joining"}', values: 2x20}
      - {series: 'paddock_machines{manager="stuck", state="joined"}', values: 4x20}
      - {series: 'paddock_machines{manager="growing", state="joining"}', values: 2x20}
      - {series: 'paddock_machines{manager="growing", state="joined"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: PaddockMachinesNotJoining, exp_alerts: []}
      - eval_time: 14m
        alertname: PaddockMachinesNotJoining
        exp_alerts:
          - exp_labels: {severity: warning, manager: stuck}
            exp_annotations:
              summary: 'Machines that stuck has asked for, of which none joins the pool: 2.'
              runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockmachinesnotjoining

  - name: a stop in buying lasts until the ledger is cleared
    interval: 1m
    input_series:
      - {series: 'paddock_buying_stopped{manager="m", pod="leader"}', values: 1x10 0x10}
      - {series: 'paddock_buying_stopped{manager="m", pod="follower"}', values: 0x20}
      - {series: 'paddock_buying_stopped{manager="n"}', values: 0x20}
    alert_rule_test:
      - eval_time: 5m
        alertname: PaddockBuyingStopped
        exp_alerts:
          - exp_labels: {severity: warning, manager: m}
            exp_annotations:
              summary: 'Three machines in a row have failed, so m buys no more until an administrator lets it.'
              runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockbuyingstopped
      - {eval_time: 15m, alertname: PaddockBuyingStopped, exp_alerts: []}

  - name: usage that is not stored for minutes
    interval: 1m
    input_series:
      - {series: 'paddock_usage_not_stored{manager="m"}', values: 1x10}
      - {series: 'paddock_usage_not_stored{manager="brief"}', values: 1x2 0x8}
    alert_rule_test:
      - eval_time: 8m
        alertname: PaddockUsageNotStored
        exp_alerts:
          - exp_labels: {severity: warning, manager: m}
            exp_annotations:
              summary: 'Usage is counted only in the memory of m, so a restart would make the bill wrong.'
              runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockusagenotstored

  - name: a long queue that moves is well
    interval: 1m
    input_series:
      - {series: 'paddock_queue_waiters{queue="stalled"}', values: 1x400}
      - {series: 'paddock_queue_waiters{queue="busy"}', values: 9x400}
      - {series: 'paddock_queue_wait_seconds_count{queue="busy"}', values: 1x199 2x200}
      - {series: 'paddock_queue_waiters{queue="empty"}', values: 0x400}
    alert_rule_test:
      - {eval_time: 5h, alertname: PaddockQueueStalled, exp_alerts: []}
      - eval_time: 6h10m
        alertname: PaddockQueueStalled
        exp_alerts:
          - exp_labels: {severity: info, queue: stalled}
            exp_annotations:
              summary: 'Clusters wait in the queue "stalled", and none has started for six hours.'
              runbook_url: https://github.com/paddock/paddock/blob/main/docs/operating.md#paddockqueuestalled
