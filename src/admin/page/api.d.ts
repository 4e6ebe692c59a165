/** What the page uses of `/api/v1/status`. A figure that is unknown is `null`. */
export interface Status {
  version: string;
  mode: "proxy" | "run" | "sniff" | "watch";
  upstream: string[];
  bootstrap: string | null;
  intercept_listen: string | null;
  time_seconds: number;
  connections: number;
  cautions: string[];
  next_step: { heading: string; text: string; code: string | null } | null;
  partitions: Row[];
  findings: Finding[];
}

export type Figure = number | null;

export interface Place {
  kafka_cluster: string;
  group: string;
  topic: string;
  partition: number;
  client_id: string | null;
}

export interface Row extends Place {
  member_id: string | null;
  member_host: string | null;
  consumer: "present" | "gone" | "elsewhere";
  committed_offset: Figure;
  position_offset: Figure;
  lag_offsets: Figure;
  lag_records: Figure;
  unfetched_offsets: Figure;
  uncommitted_offsets: Figure;
  deleted_offsets: Figure;
  lag_bytes: Figure;
  lag_seconds: Figure;
  lag_seconds_is_lower_bound: Figure;
  compaction_detected: Figure;
  retention_headroom_seconds: Figure;
  paused: Figure;
  last_commit_timestamp_seconds: Figure;
  log_start_offset: Figure;
  log_end_offset: Figure;
  last_stable_offset: Figure;
  watermark_age_seconds: Figure;
}

export interface Finding extends Place {
  time: string;
  kind: string;
  severity: "info" | "warning" | "critical";
  state: "open" | "resolved" | "event";
  from_offset: Figure;
  to_offset: Figure;
  summary: string;
  advice: string;
}
