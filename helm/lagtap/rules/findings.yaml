# An alert for each kind of warning and critical finding. lagtap has done the waiting, so none has a `for`.
# A lasting finding fires while it is open, and any other for 30 minutes.
groups:
  - name: lagtap.findings
    rules:
      - alert: LagtapRetentionLoss
        expr: group_topic:lagtap_last_finding_timestamp_seconds:recent{kind="retention_loss"}
        labels: {severity: critical}
        annotations:
          summary: "Records of {{ $labels.topic }} were deleted before {{ $labels.group }} fetched them."
          runbook_url: docs/findings.md#retention_loss
      - alert: LagtapCommitSkip
        expr: group_topic:lagtap_last_finding_timestamp_seconds:recent{kind="commit_skip"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} committed past records of {{ $labels.topic }} that it was never sent."
          runbook_url: docs/findings.md#commit_skip
      - alert: LagtapCommitPastEnd
        expr: group_topic:lagtap_last_finding_timestamp_seconds:recent{kind="commit_past_end"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} committed an offset past the end of {{ $labels.topic }}."
          runbook_url: docs/findings.md#commit_past_end
      - alert: LagtapLogTruncated
        expr: group_topic:lagtap_last_finding_timestamp_seconds:recent{kind="log_truncated"}
        labels: {severity: critical}
        annotations:
          summary: "Offsets of {{ $labels.topic }} that {{ $labels.group }} had been sent or had committed were cut from the log."
          runbook_url: docs/findings.md#log_truncated
      - alert: LagtapCommitGap
        expr: group_topic:lagtap_finding_active:sum{kind="commit_gap"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} fetches {{ $labels.topic }} but doesn't commit, on {{ $value }} of its partitions."
          runbook_url: docs/findings.md#commit_gap
      - alert: LagtapConsumerStall
        expr: group_topic:lagtap_finding_active:sum{kind="consumer_stall"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} makes no progress on {{ $labels.topic }} while records wait, on {{ $value }} of its partitions."
          runbook_url: docs/findings.md#consumer_stall
      - alert: LagtapGhostLag
        expr: group_topic:lagtap_finding_active:sum{kind="ghost_lag"} > 0
        labels: {severity: warning}
        annotations:
          summary: "The commit of {{ $labels.group }} lies before the start of {{ $labels.topic }}, on {{ $value }} of its partitions."
          runbook_url: docs/findings.md#ghost_lag
      - alert: LagtapCommitOffByOne
        expr: group_topic:lagtap_finding_active:sum{kind="commit_off_by_one"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} commits the last offset that it read of {{ $labels.topic }}, not the next."
          runbook_url: docs/findings.md#commit_off_by_one
      - alert: LagtapRequestRefused
        expr: group_topic:lagtap_finding_active:sum{kind="request_refused"} > 0
        labels: {severity: warning}
        annotations:
          summary: "The broker refuses to let {{ $labels.group }} read {{ $labels.topic }}, on {{ $value }} of its partitions."
          runbook_url: docs/findings.md#request_refused
      - alert: LagtapTransactionStall
        expr: group_topic:lagtap_finding_active:sum{kind="transaction_stall"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} waits behind an open transaction in {{ $labels.topic }}, on {{ $value }} of its partitions."
          runbook_url: docs/findings.md#transaction_stall
      - alert: LagtapDuplicateConsumer
        expr: group_topic:lagtap_finding_active:sum{kind="duplicate_consumer"} > 0
        labels: {severity: warning}
        annotations:
          summary: "Two clients of {{ $labels.group }} both fetch and commit {{ $labels.topic }}, on {{ $value }} of its partitions."
          runbook_url: docs/findings.md#duplicate_consumer
      - alert: LagtapJoinRefused
        expr: group_topic:lagtap_finding_active:sum{kind="join_refused"} > 0
        labels: {severity: warning}
        annotations:
          summary: "The broker refuses to let a client join {{ $labels.group }}."
          runbook_url: docs/findings.md#join_refused
      - alert: LagtapRebalanceStuck
        expr: group_topic:lagtap_finding_active:sum{kind="rebalance_stuck"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} is in a rebalance that doesn't end."
          runbook_url: docs/findings.md#rebalance_stuck
      - alert: LagtapRebalanceLoop
        expr: group_topic:lagtap_finding_active:sum{kind="rebalance_loop"} > 0
        labels: {severity: warning}
        annotations:
          summary: "A client of {{ $labels.group }} keeps losing its membership."
          runbook_url: docs/findings.md#rebalance_loop
      - alert: LagtapStartSkip
        expr: group_topic:lagtap_last_finding_timestamp_seconds:recent{kind="start_skip"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} started past records of {{ $labels.topic }} that it was never sent."
          runbook_url: docs/findings.md#start_skip
      - alert: LagtapCommitRewind
        expr: group_topic:lagtap_last_finding_timestamp_seconds:recent{kind="commit_rewind"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} moved its commit on {{ $labels.topic }} backwards."
          runbook_url: docs/findings.md#commit_rewind
      - alert: LagtapCommitRejected
        expr: group_topic:lagtap_last_finding_timestamp_seconds:recent{kind="commit_rejected"}
        labels: {severity: warning}
        annotations:
          summary: "The broker refused a commit of {{ $labels.group }} on {{ $labels.topic }}, and none made up for it."
          runbook_url: docs/findings.md#commit_rejected
      - alert: LagtapCommitNotOwner
        expr: group_topic:lagtap_last_finding_timestamp_seconds:recent{kind="commit_not_owner"}
        labels: {severity: warning}
        annotations:
          summary: "A member of {{ $labels.group }} committed a partition of {{ $labels.topic }} that it doesn't hold."
          runbook_url: docs/findings.md#commit_not_owner
      - alert: LagtapOffsetExpired
        expr: group_topic:lagtap_last_finding_timestamp_seconds:recent{kind="offset_expired"}
        labels: {severity: warning}
        annotations:
          summary: "The broker no longer has the commit of {{ $labels.group }} on {{ $labels.topic }}."
          runbook_url: docs/findings.md#offset_expired
