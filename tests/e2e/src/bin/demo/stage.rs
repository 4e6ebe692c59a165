//! The brokers, lagtap and the producers that the incidents play on.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use lagtap_e2e::librdkafka::{Consumer, Producer};
use lagtap_e2e::{Cluster, Lagtap, Message, Properties, Topic};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;

pub const STALL_AFTER: &str = "5s";

/// lagtap's timers, cut from minutes to what a viewer will sit through.
const LAGTAP_OPTIONS: &[&str] = &[
    "--stall-after",
    STALL_AFTER,
    "--pause-age",
    "2s",
    "--probe-interval",
    "1s",
    "--cluster-name",
    "demo",
];

const TICK: Duration = Duration::from_millis(200);

pub enum Brokers {
    Kafka(Box<Cluster>),
    Mock(MockCluster<'static, DefaultProducerContext>),
}

impl Brokers {
    pub fn kafka() -> Self {
        Self::Kafka(Box::new(Cluster::builder().start()))
    }

    pub fn mock() -> Self {
        Self::Mock(MockCluster::new(1).unwrap())
    }

    pub fn bootstrap(&self) -> String {
        match self {
            Self::Kafka(cluster) => cluster.bootstrap(),
            Self::Mock(cluster) => cluster.bootstrap_servers(),
        }
    }

    /// Only Apache Kafka's topics have settings, and so a handle.
    fn create(&self, topic: &str) -> Option<Topic> {
        match self {
            // Segments roll by their records' timestamps, so backdated ones get their own.
            Self::Kafka(cluster) => Some(cluster.topic_named(topic, &[("segment.ms", "20000")])),
            Self::Mock(cluster) => {
                cluster.create_topic(topic, 1, 1).unwrap();
                None
            }
        }
    }
}

/// Topics, each with the value that is produced to it at every [`TICK`].
type Feeds = Mutex<Vec<(&'static str, &'static str)>>;

pub struct Stage {
    pub lagtap: Lagtap,
    producer: Producer,
    feeds: Arc<Feeds>,
    /// Empty on the mock cluster.
    topics: HashMap<&'static str, Topic>,
}

impl Stage {
    pub fn new(
        brokers: &Brokers,
        topics: impl Iterator<Item = &'static str>,
        lagtap_options: &[&str],
    ) -> Self {
        let bootstrap = brokers.bootstrap();
        let topics = topics.filter_map(|name| Some((name, brokers.create(name)?))).collect();
        let feeds = Arc::default();
        let (feeder, fed) = (Producer::new(&bootstrap, &[]), Arc::downgrade(&feeds));
        thread::spawn(move || feed(&feeder, &fed));
        let lagtap = Lagtap::proxy(&bootstrap, &[LAGTAP_OPTIONS, lagtap_options].concat());
        Self { lagtap, producer: Producer::new(&bootstrap, &[]), feeds, topics }
    }

    pub fn is_kafka(&self) -> bool {
        !self.topics.is_empty()
    }

    pub fn produce(&self, topic: &str, messages: &[Message]) {
        self.producer.send(topic, 0, messages);
    }

    /// From now on a few records a second arrive on `topic`.
    pub fn keep_feeding(&self, topic: &'static str, value: &'static str) {
        self.feeds.lock().unwrap().push((topic, value));
    }

    /// A consumer whose only tie to lagtap is its bootstrap address.
    pub fn consumer(&self, group: &str, topic: &str, properties: Properties) -> Consumer {
        Consumer::subscribed(&self.lagtap.bootstrap(), group, topic, properties)
    }

    /// Has retention delete the records that are over an hour old, or more. The mock cluster knows
    /// only a limit of 5 MiB, so it is flooded, with a call of `after_wave` that tells how many
    /// records have been added.
    pub fn expire(&self, topic: &str, after_wave: impl Fn(i64)) {
        if let Some(topic) = self.topics.get(topic) {
            return topic.configure(&[("retention.ms", "3600000")]);
        }
        for wave in 1..=6 {
            self.produce(topic, &vec![Message::new("drop".repeat(2500)); 100]);
            after_wave(wave * 100);
        }
    }

    /// Has Kafka's cleaner remove a superseded record.
    pub fn compact_away(&self, topic: &str, offset: i64) {
        self.topics[topic].compact_away(0, offset);
    }
}

fn feed(producer: &Producer, feeds: &Weak<Feeds>) {
    while let Some(feeds) = feeds.upgrade().map(|feeds| feeds.lock().unwrap().clone()) {
        for (topic, value) in feeds {
            producer.send(topic, 0, &[Message::new(value)]);
        }
        thread::sleep(TICK);
    }
}
