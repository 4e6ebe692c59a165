//! The setting that most tests share: one topic, one group and one lagtap.

use std::ops::RangeInclusive;
use std::time::Duration;

use lagtap_e2e::java::{Consumer, Producer};
use lagtap_e2e::{
    Cluster, Finding, Lagtap, Listener, Message, Properties, Record, Row, Topic, eventually,
    eventually_eq, holds_for, now_ms, unique,
};

/// Notices a pause, and probes it, within a second or so.
pub const QUICK_PROBES: &[&str] = &["--pause-age", "1s", "--probe-interval", "300ms"];

/// For a test that waits for a lasting finding.
pub const QUICK_FINDINGS: &[&str] = &["--stall-after", "3s"];

/// For a test that expects none: longer than a loaded machine may hold up a healthy commit.
pub const PATIENT_FINDINGS: &[&str] = &["--stall-after", "10s"];
const PAST_PATIENT_FINDINGS: Duration = Duration::from_secs(12);

/// Segments roll by their records' timestamps, so each backdated batch gets one of its own.
pub const SEGMENT_PER_SECOND: Properties = &[("segment.ms", "999")];

pub struct Scene {
    pub lagtap: Lagtap,
    pub topic: Topic,
    pub group: String,
    pub kafka: &'static Cluster,
}

impl Scene {
    /// One partition, behind `lagtap proxy` with these sets of options.
    pub fn new(options: &[&[&str]]) -> Self {
        Self::on(Cluster::shared().topic("orders", 1), Listener::Plaintext, options)
    }

    /// The same, on a topic whose old segments can be compacted or expired.
    pub fn segmented(options: &[&[&str]]) -> Self {
        let topic = Cluster::shared().topic_with("orders", 1, 1, SEGMENT_PER_SECOND);
        Self::on(topic, Listener::Plaintext, options)
    }

    pub fn on(topic: Topic, listener: Listener, options: &[&[&str]]) -> Self {
        let kafka = Cluster::shared();
        let lagtap = Lagtap::proxy(&kafka.bootstrap_on(listener), &probing_often(options));
        Self { lagtap, topic, group: unique("billing"), kafka }
    }

    /// One partition, and a `lagtap watch` that tracks only this group.
    pub fn watched(topic: Topic, options: &[&[&str]]) -> Self {
        let (kafka, group) = (Cluster::shared(), unique("billing"));
        let options = [&["--groups", &group], &probing_often(options)[..]].concat();
        let lagtap = Lagtap::watch(&kafka.bootstrap(), &options);
        Self { lagtap, topic, group, kafka }
    }

    /// A Java member of the group, through lagtap.
    pub fn consumer(&self, properties: Properties) -> Consumer {
        Consumer::subscribed(&self.lagtap.bootstrap(), &self.group, &self.topic, properties)
    }

    /// One that has read and committed the `count` records that the topic holds.
    pub fn caught_up_consumer(&self, count: usize, properties: Properties) -> Consumer {
        let consumer = self.consumer(properties);
        consumer.consume(count);
        consumer.commit();
        consumer
    }

    /// Appends `count` records to partition 0, all dated `seconds` ago.
    pub fn produce_aged(&self, count: usize, seconds: i64) -> Vec<Record> {
        let timestamp = now_ms() - seconds * 1000;
        let messages: Vec<_> =
            Message::many(count).into_iter().map(|message| message.at(timestamp)).collect();
        self.topic.send(0, &messages)
    }

    /// A producer whose transaction has written `count` records to partition 0, and is still open.
    pub fn open_transaction(&self, count: usize) -> Producer {
        let properties =
            [("transactional.id", &*unique("writer")), ("transaction.timeout.ms", "600000")];
        let producer = Producer::new(&self.kafka.bootstrap(), &properties);
        producer.begin();
        producer.send(&self.topic, 0, &Message::many(count));
        producer
    }

    /// Partition 0's figures.
    pub fn row(&self) -> Row {
        self.lagtap.partition(&self.group, &self.topic, 0)
    }

    #[track_caller]
    pub fn await_figures(&self, figures: &[(&str, i64)]) -> Row {
        self.lagtap.await_figures(&self.group, &self.topic, 0, figures)
    }

    #[track_caller]
    pub fn await_state(&self, state: &str) -> Row {
        eventually_eq("the state", serde_json::Value::from(state), || {
            self.row().0["state"].clone()
        });
        self.row()
    }

    /// Waits until the time lag is the age of `record`, and is marked as a lower bound or isn't.
    #[track_caller]
    pub fn await_age_of(&self, record: &Record, is_lower_bound: bool) {
        eventually(
            &format!("the time lag to be the age of {record:?}, marked: {is_lower_bound}"),
            || {
                let (row, truth) = timed(record.timestamp, || self.row());
                row.int("lag_seconds_is_lower_bound") == Some(is_lower_bound.into())
                    && row.number("lag_seconds").is_some_and(|lag| truth.contains(&lag))
            },
        );
    }

    /// One of partition 0's series on `/metrics`.
    pub fn metric(&self, name: &str) -> Option<f64> {
        let labels = [("group", &*self.group), ("topic", &*self.topic), ("partition", "0")];
        self.lagtap.metrics().value(name, &labels)
    }

    /// How many probes with these labels lagtap has sent.
    pub fn probes(&self, labels: Properties) -> f64 {
        self.lagtap.metrics().sum("lagtap_probes_total", labels)
    }

    /// Waits until a finding of this kind is in this state and has this range.
    #[track_caller]
    pub fn await_finding(&self, kind: &str, state: &str, range: std::ops::Range<i64>) -> Finding {
        let latest = || self.lagtap.await_finding(&self.group, kind);
        eventually_eq(kind, (state.to_owned(), range), || {
            let finding = latest();
            (finding.state.clone(), finding.range())
        });
        latest()
    }

    /// The kinds of all findings above `info` so far, sorted.
    pub fn warning_kinds(&self) -> Vec<String> {
        let mut kinds: Vec<_> =
            self.lagtap.warnings().into_iter().map(|finding| finding.kind).collect();
        kinds.sort();
        kinds
    }

    /// No warning comes, even once [`PATIENT_FINDINGS`] has had time to run out.
    #[track_caller]
    pub fn assert_stays_quiet(&self) {
        holds_for(PAST_PATIENT_FINDINGS, "no warning", || self.lagtap.warnings().is_empty());
    }
}

pub fn number_from_env(name: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} isn't a number"));
    std::env::var(name).map_or(default, parse)
}

/// Lasting findings wait for a probe, so unless `options` set an interval it is a short one.
fn probing_often<'a>(options: &[&[&'a str]]) -> Vec<&'a str> {
    let mut options = options.concat();
    if !options.contains(&"--probe-interval") {
        options.extend(["--probe-interval", "300ms"]);
    }
    options
}

/// Calls `read`, and gives with its result the time lags that were right for `timestamp` at some
/// moment of the call: those within 1 s or 1 % of its age.
pub fn timed<T>(timestamp: i64, read: impl FnOnce() -> T) -> (T, RangeInclusive<f64>) {
    let age = || (now_ms() - timestamp) as f64 / 1000.0;
    let (least, reading, most) = (age(), read(), age());
    let slack = (most / 100.0).max(1.0);
    (reading, least - slack..=most + slack)
}
