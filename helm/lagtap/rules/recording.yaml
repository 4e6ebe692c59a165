# Merges what many lagtaps say into one series for each partition, topic and group.
# One group, since each rule reads those above it. docs/fleet.md explains them.
groups:
  - name: lagtap.recording
    rules:
      # The pod that speaks for a partition: of those that know its lag, the last to be assigned it.
      # In a hand-over two pods report it, so `sum` would double and `max` might pick the stale one.
      - record: partition:lagtap_assigned_timestamp_seconds:newest
        expr: |
          topk by (kafka_cluster, group, topic, partition) (1,
            lagtap_assigned_timestamp_seconds{group!=""} and (lagtap_lag_records or lagtap_lag_offsets)
          )
          or on (kafka_cluster, group, topic, partition)
          topk by (kafka_cluster, group, topic, partition) (1, lagtap_assigned_timestamp_seconds{group!=""})

      - record: partition:lagtap_committed_offset:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (lagtap_committed_offset and partition:lagtap_assigned_timestamp_seconds:newest)
      - record: partition:lagtap_position_offset:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (lagtap_position_offset and partition:lagtap_assigned_timestamp_seconds:newest)
      - record: partition:lagtap_lag_offsets:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (lagtap_lag_offsets and partition:lagtap_assigned_timestamp_seconds:newest)
      - record: partition:lagtap_lag_records:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (lagtap_lag_records and partition:lagtap_assigned_timestamp_seconds:newest)
      - record: partition:lagtap_unfetched_offsets:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (lagtap_unfetched_offsets and partition:lagtap_assigned_timestamp_seconds:newest)
      - record: partition:lagtap_uncommitted_offsets:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (lagtap_uncommitted_offsets and partition:lagtap_assigned_timestamp_seconds:newest)
      - record: partition:lagtap_deleted_offsets:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (lagtap_deleted_offsets and partition:lagtap_assigned_timestamp_seconds:newest)
      - record: partition:lagtap_lag_seconds:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (lagtap_lag_seconds and partition:lagtap_assigned_timestamp_seconds:newest)
      - record: partition:lagtap_lag_seconds_is_lower_bound:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (lagtap_lag_seconds_is_lower_bound and partition:lagtap_assigned_timestamp_seconds:newest)
      - record: partition:lagtap_retention_headroom_seconds:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (lagtap_retention_headroom_seconds and partition:lagtap_assigned_timestamp_seconds:newest)
      - record: partition:lagtap_paused:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (lagtap_paused and partition:lagtap_assigned_timestamp_seconds:newest)
      - record: partition:lagtap_log_start_offset:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (0 * partition:lagtap_assigned_timestamp_seconds:newest + ignoring (group) group_left lagtap_log_start_offset)
      - record: partition:lagtap_log_end_offset:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (0 * partition:lagtap_assigned_timestamp_seconds:newest + ignoring (group) group_left lagtap_log_end_offset)
      - record: partition:lagtap_watermark_age_seconds:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (0 * partition:lagtap_assigned_timestamp_seconds:newest + ignoring (group) group_left lagtap_watermark_age_seconds)

      - record: group:lagtap_lag_offsets:sum
        expr: sum by (kafka_cluster, group) (partition:lagtap_lag_offsets:merged)
      - record: group:lagtap_lag_records:sum
        expr: sum by (kafka_cluster, group) (partition:lagtap_lag_records:merged)
      - record: group:lagtap_lag_seconds:max
        expr: max by (kafka_cluster, group) (partition:lagtap_lag_seconds:merged)
      # Any partition whose time lag is only a lower bound might be the group's worst.
      - record: group:lagtap_lag_seconds_is_lower_bound:max
        expr: max by (kafka_cluster, group) (partition:lagtap_lag_seconds_is_lower_bound:merged)
      - record: group:lagtap_partitions:count
        expr: count by (kafka_cluster, group) (partition:lagtap_assigned_timestamp_seconds:newest)

      # The share of a topic's partitions whose consumer a lagtap has seen. Otherwise the timestamp is 0.
      - record: group_topic:lagtap_coverage:ratio
        expr: |
          sum by (kafka_cluster, group, topic) (partition:lagtap_assigned_timestamp_seconds:newest > bool 0)
          / on (kafka_cluster, topic) group_left
          max by (kafka_cluster, topic) (lagtap_topic_partitions)

      # How many partitions have each lasting finding open. A consumer without a group has no hand-over.
      - record: group_topic:lagtap_finding_active:sum
        expr: |
          sum by (namespace, kafka_cluster, group, topic, kind, severity) (
            (lagtap_finding_active and ignoring (kind, severity) partition:lagtap_assigned_timestamp_seconds:newest)
            or lagtap_finding_active{group=""}
          )
      # When each kind was last found, if in the last 30 minutes. The range outlives a pod that has gone.
      - record: group_topic:lagtap_last_finding_timestamp_seconds:recent
        expr: |
          max by (namespace, kafka_cluster, group, topic, kind, severity)
          (max_over_time(lagtap_last_finding_timestamp_seconds[30m])) > time() - 30 * 60
