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
          summary: "{{ $labels.group }} has stopped fetching {{ $labels.topic }} while records wait, on {{ $value }} of its partitions."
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
