//! `KafkaConsumer`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Jvm, Remote, merged};
use crate::{At, PATIENCE, Properties, Record, eventually};

/// A Java consumer. It polls only when told to, and closes, leaving its group, on drop.
pub struct Consumer(pub(super) Remote);

/// Unlike Kafka's defaults, these start at the beginning, never commit unasked, and notice a
/// rebalance soon. An empty `group` means none.
pub(super) fn settings<'a>(
    bootstrap: &'a str,
    group: &'a str,
    properties: Properties<'a>,
) -> BTreeMap<&'a str, &'a str> {
    let defaults = [
        ("bootstrap.servers", bootstrap),
        ("group.id", group),
        ("auto.offset.reset", "earliest"),
        ("enable.auto.commit", "false"),
        ("allow.auto.create.topics", "false"),
    ];
    let mut settings = merged(&[&defaults, properties]);
    if group.is_empty() {
        settings.remove("group.id");
    }
    // Under KIP-848 the broker sets the interval, and the client refuses the setting.
    if settings.get("group.protocol") != Some(&"consumer") {
        settings.entry("heartbeat.interval.ms").or_insert("500");
    }
    settings
}

impl Consumer {
    /// Starts at `earliest` and doesn't auto-commit, unless `properties` say so. `group` may be "".
    #[track_caller]
    pub fn new(bootstrap: &str, group: &str, properties: Properties) -> Self {
        Self::in_jvm(Jvm::shared(), bootstrap, group, properties)
    }

    #[track_caller]
    pub fn in_jvm(jvm: &Jvm, bootstrap: &str, group: &str, properties: Properties) -> Self {
        Self(jvm.create("RemoteConsumer", [settings(bootstrap, group, properties)]))
    }

    /// [`Self::new`], then [`Self::subscribe`].
    #[track_caller]
    pub fn subscribed(bootstrap: &str, group: &str, topic: &str, properties: Properties) -> Self {
        let consumer = Self::new(bootstrap, group, properties);
        consumer.subscribe(&[topic]);
        consumer
    }

    pub fn subscribe(&self, topics: &[&str]) {
        self.0.call("subscribe", [topics])
    }

    pub fn unsubscribe(&self) {
        self.0.call("unsubscribe", ())
    }

    pub fn assign(&self, topic: &str, partitions: &[i32]) {
        self.0.call("assign", (topic, partitions))
    }

    /// The partitions held, sorted.
    pub fn assignment(&self) -> Vec<(String, i32)> {
        let mut held: Vec<_> = self.0.call("assignment", ());
        held.sort();
        held
    }

    pub fn try_poll(&self, timeout: Duration) -> Result<Vec<Record>, String> {
        self.0.try_call("poll", [timeout.as_millis() as u64])
    }

    #[track_caller]
    pub fn poll(&self, timeout: Duration) -> Vec<Record> {
        self.try_poll(timeout).expect("poll")
    }

    /// Polls until at least `count` records have come. `max.poll.records` limits the excess.
    #[track_caller]
    pub fn consume(&self, count: usize) -> Vec<Record> {
        let deadline = Instant::now() + PATIENCE;
        let mut records = Vec::new();
        while records.len() < count {
            assert!(Instant::now() < deadline, "got {} of {count} records", records.len());
            records.extend(self.poll(Duration::from_millis(200)));
        }
        records
    }

    /// From now on polls in the background, between any other calls.
    pub fn keep_polling(&self) {
        self.0.call("loop", ["POLL"])
    }

    /// Like [`Self::keep_polling`], with a synchronous commit after each poll that gave records.
    pub fn keep_committing(&self) {
        self.0.call("loop", ["POLL_AND_COMMIT"])
    }

    pub fn stop_polling(&self) {
        self.0.call("loop", ["OFF"])
    }

    /// Every record that any poll has returned, in order.
    pub fn received(&self) -> Vec<Record> {
        self.0.call("received", ())
    }

    /// What background polls and asynchronous commits have failed with.
    pub fn errors(&self) -> Vec<String> {
        self.0.call("errors", ())
    }

    pub fn seek(&self, topic: &str, partition: i32, offset: i64) {
        self.0.call("seek", [At::new(topic, partition, offset)])
    }

    pub fn position(&self, topic: &str, partition: i32) -> i64 {
        self.0.call("position", (topic, partition))
    }

    pub fn pause(&self, topic: &str, partitions: &[i32]) {
        self.0.call("pause", (topic, partitions))
    }

    /// Pauses all that a classic consumer holds of `topic`, its only one, and waits until no fetch is
    /// under way, so that it isn't sent what is produced next. It goes on polling.
    pub fn pause_fully(&self, topic: &str) {
        self.pause(topic, &self.held());
        self.poll(Duration::ZERO);
        self.keep_polling();
        eventually("the last fetch to be answered", || {
            self.metric("response-total") >= self.metric("request-total")
        });
    }

    /// The numbers of the partitions held.
    pub fn held(&self) -> Vec<i32> {
        self.assignment().into_iter().map(|(_, partition)| partition).collect()
    }

    pub fn resume(&self, topic: &str, partitions: &[i32]) {
        self.0.call("resume", (topic, partitions))
    }

    /// `commitSync` of the given offsets, or of the consumer's positions.
    pub fn try_commit(&self, offsets: Option<&[At]>) -> Result<(), String> {
        self.0.try_call("commitSync", [offsets])
    }

    /// Commits the consumer's positions.
    #[track_caller]
    pub fn commit(&self) {
        self.try_commit(None).expect("commit");
    }

    #[track_caller]
    pub fn commit_at(&self, topic: &str, partition: i32, offset: i64) {
        self.try_commit(Some(&[At::new(topic, partition, offset)])).expect("commit");
    }

    pub fn commit_async(&self, offsets: Option<&[At]>) {
        self.0.call("commitAsync", [offsets])
    }

    /// Rejoins a classic group at the next poll.
    pub fn enforce_rebalance(&self) {
        self.0.call("enforceRebalance", ())
    }

    /// One of the client's own metrics, such as `connection-close-total`.
    pub fn metric(&self, name: &str) -> f64 {
        self.0.call("metric", [name])
    }
}
