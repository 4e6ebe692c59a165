rule_files: [../../helm/lagtap/rules/recording.yaml, ../../helm/lagtap/rules/findings.yaml]
group_eval_order: [lagtap.recording, lagtap.findings]
evaluation_interval: 1m
tests:
  - name: an event fires from its first sample for 30 minutes, though its pod ends at once
    interval: 1m
    input_series:
      - {series: 'lagtap_last_finding_timestamp_seconds{group="g",topic="t",kind="retention_loss"}', values: _ 60 stale}
      - {series: 'lagtap_last_finding_timestamp_seconds{group="g",topic="t",kind="commit_skip"}', values: _ 60 stale}
      - {series: 'lagtap_last_finding_timestamp_seconds{group="g",topic="t",kind="commit_past_end"}', values: _ 60 stale}
      - {series: 'lagtap_last_finding_timestamp_seconds{group="g",topic="t",kind="commit_rewind"}', values: _ 60 stale}
      - {series: 'lagtap_last_finding_timestamp_seconds{group="g",topic="t",kind="commit_rejected"}', values: _ 60 stale}
      - {series: 'lagtap_last_finding_timestamp_seconds{group="g",topic="t",kind="commit_not_owner"}', values: _ 60 stale}
      - {series: 'lagtap_last_finding_timestamp_seconds{group="g",topic="t",kind="offset_expired"}', values: _ 60 stale}
      - {series: 'lagtap_last_finding_timestamp_seconds{group="g",topic="t",kind="start_mismatch"}', values: _ 60 stale}
    promql_expr_test:
      - expr: count(ALERTS)
        eval_time: 1m
        exp_samples: [{value: 7}]
      - expr: count by (alertname, kind, severity) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="LagtapRetentionLoss",kind="retention_loss",severity="critical"}', value: 1}
          - {labels: '{alertname="LagtapCommitSkip",kind="commit_skip",severity="critical"}', value: 1}
          - {labels: '{alertname="LagtapCommitPastEnd",kind="commit_past_end",severity="critical"}', value: 1}
          - {labels: '{alertname="LagtapCommitRewind",kind="commit_rewind",severity="warning"}', value: 1}
          - {labels: '{alertname="LagtapCommitRejected",kind="commit_rejected",severity="warning"}', value: 1}
          - {labels: '{alertname="LagtapCommitNotOwner",kind="commit_not_owner",severity="warning"}', value: 1}
          - {labels: '{alertname="LagtapOffsetExpired",kind="offset_expired",severity="warning"}', value: 1}
      - expr: ALERTS
        eval_time: 31m
        exp_samples: []

  - name: an old event in a pod that lives on is over
    interval: 1m
    input_series:
      - {series: 'lagtap_last_finding_timestamp_seconds{group="g",topic="t",kind="commit_skip"}', values: 0x40}
    alert_rule_test:
      - {alertname: LagtapCommitSkip, eval_time: 40m, exp_alerts: []}

  - name: a lasting finding fires while it is open, once for a topic
    interval: 1m
    input_series:
      - {series: 'lagtap_assigned_timestamp_seconds{namespace="n",group="g",topic="t",partition="0"}', values: 1x2}
      - {series: 'lagtap_assigned_timestamp_seconds{namespace="n",group="g",topic="t",partition="1"}', values: 1x2}
      - {series: 'lagtap_finding_active{namespace="n",group="g",topic="t",partition="0",kind="commit_gap"}', values: 1 stale}
      - {series: 'lagtap_finding_active{namespace="n",group="g",topic="t",partition="0",kind="consumer_stall"}', values: 1 stale}
      - {series: 'lagtap_finding_active{namespace="n",group="g",topic="t",partition="0",kind="ghost_lag"}', values: 1 stale}
      - {series: 'lagtap_finding_active{namespace="n",group="g",topic="t",partition="0",kind="commit_off_by_one"}', values: 1 stale}
      - {series: 'lagtap_finding_active{namespace="n",group="g",topic="t",partition="1",kind="commit_gap"}', values: 1 stale}
    alert_rule_test:
      - alertname: LagtapCommitGap
        eval_time: 0m
        exp_alerts:
          - exp_labels: {namespace: "n", group: g, topic: t, kind: commit_gap, severity: warning}
            exp_annotations:
              summary: g fetches t but doesn't commit, on 2 of its partitions.
              runbook_url: docs/findings.md#commit_gap
    promql_expr_test:
      - expr: count by (alertname, kind, severity) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="LagtapCommitGap",kind="commit_gap",severity="warning"}', value: 1}
          - {labels: '{alertname="LagtapConsumerStall",kind="consumer_stall",severity="warning"}', value: 1}
          - {labels: '{alertname="LagtapGhostLag",kind="ghost_lag",severity="warning"}', value: 1}
          - {labels: '{alertname="LagtapCommitOffByOne",kind="commit_off_by_one",severity="warning"}', value: 1}
      - expr: ALERTS
        eval_time: 1m
        exp_samples: []
