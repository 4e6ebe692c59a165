//! A finding as a rule writes it, before it is told whom it is about.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use serde::Serialize;

use crate::{
    finding::{Kind, Severity},
    lag::{context::Subject, scene::Scene},
    observation::Offset,
};

#[derive(Debug)]
pub struct FindingBuilder {
    pub kind: Kind,
    pub severity: Severity,
    pub range: Range<Offset>,
    pub summary: String,
    pub advice: &'static str,
    pub evidence: BTreeMap<&'static str, serde_json::Value>,
}

impl FindingBuilder {
    pub fn new(kind: Kind, range: Range<Offset>, summary: String, advice: &'static str) -> Self {
        Self { kind, severity: kind.severity(), range, summary, advice, evidence: BTreeMap::new() }
    }

    pub fn with(mut self, name: &'static str, value: impl Serialize) -> Self {
        self.evidence.insert(name, serde_json::to_value(value).unwrap_or_default());
        self
    }
}

impl Scene<'_> {
    pub fn raise(&mut self, draft: FindingBuilder) {
        let draft = self.with_offsets(draft);
        let subject = Subject::of(self.place, self.topic, self.partition);
        self.context.raise(subject, draft);
    }

    /// Every finding carries the offsets that were known when it was written.
    pub(super) fn with_offsets(&self, draft: FindingBuilder) -> FindingBuilder {
        draft
            .with("committed_offset", self.place.committed())
            .with("position_offset", self.place.reading.position)
            .with("log_start_offset", self.log.start())
            .with("log_end_offset", self.log.end())
    }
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
