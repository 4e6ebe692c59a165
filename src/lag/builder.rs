//! A finding as a rule writes it, and the words that rules share.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use serde::Serialize;

use super::model::{context::Context, view::PartitionView};
use crate::{
    finding::{Finding, Kind, SCHEMA, Severity, State},
    observation::{Client, Name, Offset, Partition},
};

#[derive(Debug)]
pub struct FindingBuilder {
    kind: Kind,
    severity: Severity,
    range: Range<Offset>,
    summary: String,
    advice: &'static str,
    evidence: BTreeMap<&'static str, serde_json::Value>,
    client: Option<Name>,
}

/// The group and partition that a finding is about.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub group: &'a Name,
    pub topic: &'a Name,
    pub partition: Partition,
}

impl FindingBuilder {
    pub fn new(kind: Kind, range: Range<Offset>, summary: String, advice: &'static str) -> Self {
        let (severity, evidence) = (kind.severity(), BTreeMap::new());
        Self { kind, severity, range, summary, advice, evidence, client: None }
    }

    pub fn with(mut self, name: &'static str, value: impl Serialize) -> Self {
        self.evidence.insert(name, serde_json::to_value(value).unwrap_or_default());
        self
    }

    pub fn severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    /// Names a client other than the partition's consumer.
    pub fn by(self, client: &Client) -> Self {
        Self { client: Some(client.id.clone()), ..self }
    }

    /// Every finding about a tracked partition carries the offsets that were known at the time.
    pub fn build_in(mut self, view: PartitionView<'_>, state: State) -> Finding {
        let owner = view.ownership().latest().map(|owner| owner.client().id.clone());
        self.client = self.client.or(owner);
        let (group, topic, partition) = (view.state.group(), view.topic, view.partition);
        self.with("committed_offset", view.state.committed())
            .with("position_offset", view.progress().position())
            .with("log_start_offset", view.log.start())
            .with("log_end_offset", view.log.end())
            .build(Subject { group, topic, partition }, view.context, state)
    }

    pub fn build(self, subject: Subject<'_>, context: &Context, state: State) -> Finding {
        Finding {
            schema: SCHEMA,
            time: context.wall(),
            kind: self.kind,
            severity: self.severity,
            state,
            kafka_cluster: context.cluster().clone(),
            group: subject.group.clone(),
            topic: subject.topic.clone(),
            partition: subject.partition,
            from_offset: Some(self.range.start),
            to_offset: Some(self.range.end),
            client_id: self.client,
            summary: self.summary,
            advice: self.advice,
            evidence: self.evidence,
        }
    }
}

/// The offsets between two, whichever is the lower.
pub fn between(one: Offset, other: Offset) -> Range<Offset> {
    one.min(other)..one.max(other)
}

/// "450 offsets (50..500)".
pub fn offsets(range: &Range<Offset>) -> String {
    format!("{} ({}..{})", count(range.start.until(range.end), "offset"), range.start, range.end)
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "5m", "1m 30s".
pub fn spoken(duration: Duration) -> String {
    format!("{:#}", jiff::SignedDuration::try_from(duration).unwrap_or(jiff::SignedDuration::MAX))
}
