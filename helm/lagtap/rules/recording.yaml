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
      - record: partition:lagtap_stale:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (lagtap_stale and partition:lagtap_assigned_timestamp_seconds:newest)
      - record: partition:lagtap_held_offsets:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (lagtap_held_offsets and partition:lagtap_assigned_timestamp_seconds:newest)
      - record: partition:lagtap_catch_up_seconds:merged
        expr: |
          max by (kafka_cluster, group, topic, partition)
          (lagtap_catch_up_seconds and partition:lagtap_assigned_timestamp_seconds:newest)
      - record: partition:lagtap_partition_state:merged
        expr: |
          max by (kafka_cluster, group, topic, partition, state)
          (lagtap_partition_state and ignoring (state) partition:lagtap_assigned_timestamp_seconds:newest)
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
      # The slowest partition's, unless records wait on one that is in trouble and isn't catching up.
      - record: group:lagtap_catch_up_seconds:max
        expr: |
          max by (kafka_cluster, group) (partition:lagtap_catch_up_seconds:merged)
          unless on (kafka_cluster, group) (
            partition:lagtap_partition_state:merged{state!~"keeping_up|caught_up"}
            unless ignoring (state) (partition:lagtap_catch_up_seconds:merged or partition:lagtap_lag_records:merged == 0)
          )
      - record: group:lagtap_partitions:count
        expr: count by (kafka_cluster, group) (partition:lagtap_assigned_timestamp_seconds:newest)

      # The share of a topic's partitions whose consumer a lagtap has seen. Otherwise the timestamp is 0.
      - record: group_topic:lagtap_coverage:ratio
        expr: |
          sum by (kafka_cluster, group, topic) (partition:lagtap_assigned_timestamp_seconds:newest > bool 0)
          / on (kafka_cluster, topic) group_left
          max by (kafka_cluster, topic) (lagtap_topic_partitions)

      # Each watch, for as long as its findings may alert.
      - record: instance:lagtap_build_info:watch
        expr: group by (namespace, pod, instance) (max_over_time(lagtap_build_info{mode="watch"}[30m]))

      # The open findings of the pod that speaks for a partition. Where that is one that saw no consumer,
      # those of the last sidecar to be assigned it count too: a consumer that is refused may have no lag.
      # A whole group, and a consumer without one, have no hand-over.
      - record: instance:lagtap_finding_active:current
        expr: |
          lagtap_finding_active and ignoring (kind, severity) (
            partition:lagtap_assigned_timestamp_seconds:newest
            or (
              topk by (kafka_cluster, group, topic, partition) (1, lagtap_assigned_timestamp_seconds > 0)
              and on (kafka_cluster, group, topic, partition) partition:lagtap_assigned_timestamp_seconds:newest == 0
            )
          )
          or lagtap_finding_active{group=""}
          or lagtap_finding_active{topic=""}
      - record: instance:lagtap_finding_active:sidecar
        expr: instance:lagtap_finding_active:current unless on (namespace, pod, instance) instance:lagtap_build_info:watch
      # How many partitions have each lasting finding open, or 1 for a whole group. A watch yields to a sidecar's
      # finding about the same partition or whole group, and its stalls to one about their group.
      - record: group_topic:lagtap_finding_active:sum
        expr: |
          sum by (namespace, kafka_cluster, group, topic, kind, severity) (
            max by (namespace, kafka_cluster, group, topic, partition, kind, severity) (
              instance:lagtap_finding_active:sidecar{group!=""}
              or (
                instance:lagtap_finding_active:current
                unless on (kafka_cluster, group, topic, partition) instance:lagtap_finding_active:sidecar
                unless (
                  instance:lagtap_finding_active:current{kind="consumer_stall"}
                  and on (kafka_cluster, group) instance:lagtap_finding_active:sidecar{topic=""}
                )
              )
            )
            or instance:lagtap_finding_active:sidecar{group=""}
          )
      # When each kind was last found, if in the last 30 minutes. The range outlives a pod that has gone.
      # A watch yields to a sidecar that found the same.
      - record: group_topic:lagtap_last_finding_timestamp_seconds:recent
        expr: |
          max by (namespace, kafka_cluster, group, topic, kind, severity) (
            max_over_time(lagtap_last_finding_timestamp_seconds[30m])
            unless on (namespace, pod, instance) instance:lagtap_build_info:watch
          ) > time() - 30 * 60
          or on (kafka_cluster, group, topic, kind)
          max by (namespace, kafka_cluster, group, topic, kind, severity)
          (max_over_time(lagtap_last_finding_timestamp_seconds[30m])) > time() - 30 * 60
      # When an open finding began. It reads its own last value, so that a further partition doesn't move it.
      - record: group_topic:lagtap_finding_active:since
        expr: |
          (
            group_topic:lagtap_finding_active:since
            or max by (namespace, kafka_cluster, group, topic, kind, severity) (lagtap_last_finding_timestamp_seconds)
            or 0 * group_topic:lagtap_finding_active:sum + time()
          )
          and group_topic:lagtap_finding_active:sum
