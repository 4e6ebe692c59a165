//! `/api/v1/status` as a table, worst first.

use std::cmp::Reverse;

use serde::Deserialize;

use crate::{
    admin::guidance::NextStep,
    cli::text::{self, number, paragraph},
    output::{count, inert},
};

/// Findings that are over are shown only this far back.
const MOST_PAST_FINDINGS: usize = 10;

/// Three missed rounds of probes, at the default interval.
const STALE_SECONDS: f64 = 30.0;

/// Names stay text here, so that an older `status` can show a newer lagtap's findings.
#[derive(Deserialize)]
pub struct Status {
    version: String,
    mode: String,
    upstream: Vec<String>,
    bootstrap: Option<String>,
    intercept_listen: Option<String>,
    connections: u64,
    cautions: Vec<String>,
    next_step: Option<NextStep>,
    partitions: Vec<Row>,
    findings: Vec<Finding>,
}

#[derive(Deserialize)]
struct Row {
    kafka_cluster: String,
    group: String,
    topic: String,
    partition: i32,
    client_id: Option<String>,
    consumer: String,
    committed_offset: Option<u64>,
    lag_offsets: Option<u64>,
    lag_records: Option<u64>,
    unfetched_offsets: Option<u64>,
    uncommitted_offsets: Option<u64>,
    deleted_offsets: Option<u64>,
    lag_seconds: Option<f64>,
    lag_seconds_is_lower_bound: Option<u8>,
    paused: Option<u8>,
    watermark_age_seconds: Option<f64>,
    finding_active: Vec<String>,
}

#[derive(Deserialize)]
struct Finding {
    time: String,
    kind: String,
    severity: String,
    state: String,
    group: String,
    topic: String,
    partition: i32,
    client_id: Option<String>,
    summary: String,
    advice: String,
}

impl Status {
    /// With a `height`, the table gives way to the findings, and they come without advice.
    pub fn lines(&self, height: Option<usize>) -> Vec<String> {
        let mut lines = vec![inert(&self.heading()).into_owned()];
        lines.extend(self.cautions.iter().flat_map(|caution| paragraph(0, caution)));
        lines.push(String::new());
        let findings = self.findings(height.is_none());
        if let Some(NextStep { heading, text, code }) = &self.next_step {
            lines.extend(paragraph(0, &format!("{heading}. {text}")));
            lines.extend(code.iter().map(|code| format!("  {}", inert(code))));
        } else {
            // The table's heading and its last line take two rows.
            let room = height.map(|height| {
                height.saturating_sub(lines.len() + findings.len().min(height / 2) + 2).max(1)
            });
            lines.extend(self.table(room.unwrap_or(usize::MAX)));
        }
        lines.extend(findings);
        lines
    }

    fn heading(&self) -> String {
        let mut parts = vec![format!("lagtap {} {}", self.version, self.mode)];
        let upstream = self.upstream.join(",");
        match &self.bootstrap {
            Some(bootstrap) => parts.push(format!("{bootstrap} -> {upstream}")),
            None if !upstream.is_empty() => parts.push(upstream),
            None => {}
        }
        parts.extend(self.intercept_listen.iter().map(|at| format!("intercepting on {at}")));
        if self.mode != "watch" {
            parts.push(count(self.connections, "connection"));
        }
        parts.push(count(self.partitions.len() as u64, "partition"));
        parts.join(", ")
    }

    fn table(&self, room: usize) -> Vec<String> {
        let mut rows: Vec<_> = self.partitions.iter().collect();
        let clusters = rows.iter().any(|row| row.kafka_cluster != rows[0].kafka_cluster);
        rows.sort_by_key(|row| {
            (row.finding_active.is_empty(), Reverse(row.lag_records.or(row.lag_offsets)))
        });
        let headings = [
            "CLUSTER",
            "GROUP",
            "TOPIC",
            ">PARTITION",
            ">COMMITTED",
            ">LAG",
            ">DELETED",
            ">UNCOMMITTED",
            ">UNFETCHED",
            ">BACKLOG",
            ">TIME LAG",
            "STATE",
        ];
        let skipped = usize::from(!clusters);
        let cells = rows.iter().take(room).map(|row| row.cells().split_off(skipped));
        let mut lines = text::table(&headings[skipped..], cells);
        if rows.len() > room {
            lines.push(format!("and {} more", rows.len() - room));
        }
        lines
    }

    fn findings(&self, with_advice: bool) -> Vec<String> {
        let (open, past): (Vec<_>, Vec<_>) =
            self.findings.iter().rev().partition(|finding| finding.state == "open");
        let mut lines = Vec::new();
        let mut advised = Vec::new();
        for finding in open.iter().chain(past.iter().take(MOST_PAST_FINDINGS)) {
            lines.extend([String::new(), inert(&finding.heading()).into_owned()]);
            lines.extend(paragraph(2, &finding.summary));
            let matters = finding.state != "resolved" && finding.severity != "info";
            if with_advice && matters && !advised.contains(&&finding.advice) {
                advised.push(&finding.advice);
                lines.extend(paragraph(2, &finding.advice));
            }
        }
        if past.len() > MOST_PAST_FINDINGS {
            let earlier = count((past.len() - MOST_PAST_FINDINGS) as u64, "earlier finding");
            lines.extend([String::new(), format!("{earlier}: see --json")]);
        }
        if self.findings.is_empty() && !self.partitions.is_empty() {
            lines.extend([String::new(), "No findings.".into()]);
        }
        lines
    }
}

impl Row {
    fn cells(&self) -> Vec<String> {
        let mark = if self.lag_seconds_is_lower_bound == Some(1) { "≥" } else { "" };
        let time = self.lag_seconds.map(|seconds| format!("{mark}{}", text::duration(seconds)));
        vec![
            self.kafka_cluster.clone(),
            text::group_name(&self.group, self.client_id.as_deref()),
            self.topic.clone(),
            self.partition.to_string(),
            number(self.committed_offset),
            number(self.lag_offsets),
            number(self.deleted_offsets),
            number(self.uncommitted_offsets),
            number(self.unfetched_offsets),
            number(self.lag_records),
            time.unwrap_or_else(|| text::UNKNOWN.into()),
            self.state(),
        ]
    }

    fn state(&self) -> String {
        let mut words = self.finding_active.clone();
        words.extend((self.paused == Some(1)).then(|| "paused".into()));
        words.extend((self.consumer == "gone").then(|| "no consumer".into()));
        let stale = self.watermark_age_seconds.filter(|&age| age >= STALE_SECONDS);
        words.extend(stale.map(|age| format!("read {} ago", text::duration(age))));
        if words.is_empty() { "ok".into() } else { words.join(", ") }
    }
}

impl Finding {
    fn heading(&self) -> String {
        let Self { severity, kind, topic, partition, time, .. } = self;
        let group = text::group_name(&self.group, self.client_id.as_deref());
        let when = match self.state.as_str() {
            "open" => "open since",
            "resolved" => "resolved at",
            _ => "at",
        };
        format!("{} {kind}: {group} on {topic}/{partition}, {when} {time}", severity.to_uppercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{admin, samples, snapshot::Snapshot};

    fn status(snapshot: &Snapshot) -> Status {
        let mut json = Vec::new();
        admin::api::status(&mut json, snapshot, &samples::sources(&[])).unwrap();
        serde_json::from_slice(&json).unwrap()
    }

    fn words(line: &str) -> String {
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_worst_row_leads_with_offsets_and_marks_a_lower_bound() {
        let mut snapshot = samples::snapshot("billing", 3);
        snapshot.partitions[2].lag_records = Some(5000);
        snapshot.partitions[2].lag_seconds = None;
        snapshot.partitions[2].unfetched_offsets = None;
        snapshot.partitions[1].lag_seconds_is_lower_bound = Some(crate::snapshot::Flag(false));
        let lines = status(&snapshot).lines(None);
        assert_eq!(
            lines[3..6].iter().map(|line| words(line)).collect::<Vec<_>>(),
            [
                "billing orders 0 100 900 101 600 300 780 ≥1m15s commit_gap",
                "billing orders 2 100 900 101 600 - 5000 - ok",
                "billing orders 1 100 900 101 600 300 780 1m15s ok",
            ]
        );
        assert!(lines[7].starts_with("WARNING commit_gap: billing on orders/0, open since 2023-"));
        assert_eq!(lines[9], "  Acknowledge the records that a filter drops.");
    }

    #[test]
    fn a_short_screen_keeps_the_findings_in_sight() {
        let lines = status(&samples::snapshot("billing", 500)).lines(Some(20));
        assert_eq!(lines.len(), 20);
        assert_eq!(lines[16], "and 487 more");
        assert!(lines[18].contains("commit_gap"));
    }

    #[test]
    fn a_name_cannot_drive_the_terminal() {
        let text = status(&samples::snapshot(samples::HOSTILE, 1)).lines(None).join("\n");
        samples::assert_inert(&text);
        assert!(text.contains(r"\u001b[2J"));
    }
}
