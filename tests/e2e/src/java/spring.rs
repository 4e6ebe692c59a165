//! A Spring Kafka application.

use super::consumer::settings;
use super::{Jvm, Remote};
use crate::Record;

/// A `@KafkaListener` that acknowledges by hand, behind a `RecordFilterStrategy` that drops each
/// record whose value starts with `drop`. Those are acknowledged only with `ack_discarded`.
pub struct SpringListener(Remote);

impl SpringListener {
    pub fn start(bootstrap: &str, group: &str, topic: &str, ack_discarded: bool) -> Self {
        let args = (settings(bootstrap, group, &[]), topic, ack_discarded);
        Self(Jvm::shared().create("SpringListener", args))
    }

    /// The records that passed the filter.
    pub fn handled(&self) -> Vec<Record> {
        self.0.call("handled", ())
    }

    /// How many didn't.
    pub fn dropped(&self) -> usize {
        self.0.call("dropped", ())
    }
}
