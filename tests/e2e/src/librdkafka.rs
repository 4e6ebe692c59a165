//! librdkafka's clients. Each derefs to the `rdkafka` client for whatever isn't wrapped here.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use crate::{Message, PATIENCE, Properties, Record};

/// What a client has reported.
#[derive(Default)]
pub struct Journal {
    log: Mutex<Vec<String>>,
    errors: Mutex<Vec<String>>,
    records: Mutex<Vec<Record>>,
}

impl Journal {
    /// Log lines; the `debug` property adds more.
    pub fn log(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }

    /// Failed polls, deliveries and background commits, and lost connections.
    pub fn errors(&self) -> Vec<String> {
        self.errors.lock().unwrap().clone()
    }

    fn fail(&self, error: impl ToString) {
        self.errors.lock().unwrap().push(error.to_string());
    }

    fn keep(&self, message: &impl rdkafka::Message) -> Record {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let record = Record {
            topic: message.topic().into(),
            partition: message.partition(),
            offset: message.offset(),
            timestamp: message.timestamp().to_millis().unwrap_or(-1),
            key: message.key().map(text),
            value: message.payload().map(text),
        };
        self.records.lock().unwrap().push(record.clone());
        record
    }
}

impl ClientContext for Journal {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, line: &str) {
        self.log.lock().unwrap().push(format!("{facility} {line}"));
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.fail(format!("{error}: {reason}"));
    }
}

impl ConsumerContext for Journal {}

impl ProducerContext for Journal {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        if let Err((error, _)) = result {
            self.fail(error);
        }
    }
}

fn config(bootstrap: &str, layers: &[Properties]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", bootstrap).set_log_level(RDKafkaLogLevel::Debug);
    for (key, value) in layers.concat() {
        config.set(key, value);
    }
    config
}

fn partition_list(topic: &str, partitions: &[i32]) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for &partition in partitions {
        list.add_partition(topic, partition);
    }
    list
}

/// A librdkafka consumer. It prefetches whether or not it is polled, and leaves its group on drop.
pub struct Consumer {
    client: Arc<BaseConsumer<Journal>>,
    background: Mutex<Option<(Arc<AtomicBool>, JoinHandle<()>)>>,
}

impl Consumer {
    /// Starts at `earliest` and doesn't auto-commit, unless `properties` say so.
    pub fn new(bootstrap: &str, group: &str, properties: Properties) -> Self {
        let defaults = [
            ("group.id", group),
            ("auto.offset.reset", "earliest"),
            ("enable.auto.commit", "false"),
        ];
        let mut config = config(bootstrap, &[&defaults, properties]);
        if config.get("group.protocol") != Some("consumer")
            && config.get("heartbeat.interval.ms").is_none()
        {
            config.set("heartbeat.interval.ms", "500");
        }
        let client = config.create_with_context(Journal::default()).unwrap();
        Self { client: Arc::new(client), background: Mutex::default() }
    }

    pub fn subscribed(bootstrap: &str, group: &str, topic: &str, properties: Properties) -> Self {
        let consumer = Self::new(bootstrap, group, properties);
        consumer.client.subscribe(&[topic]).unwrap();
        consumer
    }

    pub fn journal(&self) -> &Journal {
        self.client.context()
    }

    /// Every record that any poll has returned, in order.
    pub fn received(&self) -> Vec<Record> {
        self.journal().records.lock().unwrap().clone()
    }

    /// Polls until exactly `count` records have come.
    #[track_caller]
    pub fn consume(&self, count: usize) -> Vec<Record> {
        let deadline = Instant::now() + PATIENCE;
        let mut records = Vec::new();
        while records.len() < count {
            assert!(
                Instant::now() < deadline,
                "got {} of {count} records: {:?}",
                records.len(),
                self.journal().errors()
            );
            records.extend(poll(&self.client));
        }
        records
    }

    /// From now on polls in the background. Commits are left to `enable.auto.commit`.
    pub fn keep_polling(&self) {
        self.background.lock().unwrap().get_or_insert_with(|| {
            let stop = Arc::new(AtomicBool::new(false));
            let (client, stopped) = (Arc::clone(&self.client), Arc::clone(&stop));
            let poller = thread::spawn(move || {
                while !stopped.load(Ordering::Relaxed) {
                    poll(&client);
                }
            });
            (stop, poller)
        });
    }

    pub fn stop_polling(&self) {
        if let Some((stop, poller)) = self.background.lock().unwrap().take() {
            stop.store(true, Ordering::Relaxed);
            poller.join().unwrap();
        }
    }

    pub fn pause(&self, topic: &str, partitions: &[i32]) {
        self.client.pause(&partition_list(topic, partitions)).unwrap();
    }

    pub fn resume(&self, topic: &str, partitions: &[i32]) {
        self.client.resume(&partition_list(topic, partitions)).unwrap();
    }

    /// Commits what has been polled.
    #[track_caller]
    pub fn commit(&self) {
        self.client.commit_consumer_state(CommitMode::Sync).unwrap();
    }

    #[track_caller]
    pub fn commit_at(&self, topic: &str, partition: i32, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, partition, Offset::Offset(offset)).unwrap();
        self.client.commit(&list, CommitMode::Sync).unwrap();
    }
}

fn poll(client: &BaseConsumer<Journal>) -> Option<Record> {
    let journal = client.context();
    let message = client.poll(Duration::from_millis(100))?;
    message.map(|message| journal.keep(&message)).map_err(|error| journal.fail(error)).ok()
}

impl Deref for Consumer {
    type Target = BaseConsumer<Journal>;

    fn deref(&self) -> &Self::Target {
        &self.client
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.stop_polling();
    }
}

/// A librdkafka producer.
pub struct Producer(BaseProducer<Journal>);

impl Producer {
    pub fn new(bootstrap: &str, properties: Properties) -> Self {
        Self(config(bootstrap, &[properties]).create_with_context(Journal::default()).unwrap())
    }

    pub fn journal(&self) -> &Journal {
        self.0.context()
    }

    /// Sends and flushes. A failed delivery shows in the journal.
    #[track_caller]
    pub fn send(&self, topic: &str, partition: i32, messages: &[Message]) {
        for message in messages {
            let mut record = BaseRecord::<str, str>::to(topic).partition(partition);
            record.key = message.key.as_deref();
            record.payload = message.value.as_deref();
            record.timestamp = message.timestamp;
            self.0.send(record).map_err(|(error, _)| error).unwrap();
        }
        // `flush` polls in steps of 100 ms, which adds up over many small sends.
        let deadline = Instant::now() + PATIENCE;
        while self.0.in_flight_count() > 0 {
            assert!(Instant::now() < deadline, "undelivered: {:?}", self.journal().errors());
            self.0.poll(Duration::from_millis(2));
        }
    }
}

impl Deref for Producer {
    type Target = BaseProducer<Journal>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
