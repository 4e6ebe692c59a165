//! A topic of numbered records, written and inspected without going through lagtap.

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::process::{ChildStdin, ChildStdout};

use lagtap_e2e::java::Producer;
use lagtap_e2e::{Cluster, Message, Process, Topic, unique};

use crate::old_kafka::Release;
use crate::program::python;

pub const PARTITIONS: [i32; 2] = [0, 1];

#[derive(Clone, Copy, PartialEq)]
pub enum Broker {
    Newest,
    /// With the release whose protocol is used to write records and to read commits.
    Old(Release, &'static str),
}

impl Broker {
    pub fn can_be_probed(self) -> bool {
        matches!(self, Self::Newest | Self::Old(Release::V0_10_2, _))
    }

    /// Magic 0 has none.
    pub fn has_timestamps(self) -> bool {
        !matches!(self, Self::Old(_, protocol) if !protocol.starts_with("0.10."))
    }

    /// Before 0.9, a consumer picks its own partitions.
    pub fn manages_the_group(self) -> bool {
        !matches!(self, Self::Old(_, protocol) if protocol.starts_with("0.8."))
    }

    pub fn bootstrap(self) -> String {
        match self {
            Self::Newest => Cluster::shared().bootstrap(),
            Self::Old(release, _) => release.bootstrap(),
        }
    }
}

pub struct Log {
    pub topic: String,
    /// A group that reads only this topic.
    pub group: String,
    written: [i64; PARTITIONS.len()],
    store: Store,
}

enum Store {
    Newest(Topic),
    Old(Direct),
}

/// `direct.py`, since the newest admin client can't talk to old brokers.
struct Direct {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    _process: Process,
}

impl Direct {
    fn ask(&mut self, command: &str) -> Option<i64> {
        let mut answer = String::new();
        writeln!(self.input, "{command}").unwrap();
        self.output.read_line(&mut answer).unwrap();
        serde_json::from_str(&answer).unwrap_or_else(|_| panic!("no answer to `{command}`"))
    }
}

fn numbered(values: Range<i64>) -> Vec<Message> {
    values.map(|value| Message::new(value.to_string())).collect()
}

impl Log {
    pub fn new(broker: Broker, prefix: &str) -> Self {
        let Broker::Old(release, protocol) = broker else {
            return Self::replicated(prefix, 1);
        };
        let (topic, group) = (unique(prefix), unique(prefix));
        let mut direct = python("direct.py");
        direct.args([&release.bootstrap(), protocol, &topic, &group]);
        let (_process, input, output) = Process::piped("direct.py", &mut direct);
        let store = Store::Old(Direct { input, output: BufReader::new(output), _process });
        Self { topic, group, written: Default::default(), store }
    }

    /// On the newest Kafka. Broker 1 leads partition 0, and broker 2 partition 1.
    pub fn replicated(prefix: &str, replicas: usize) -> Self {
        let topic = Cluster::shared().topic_with(prefix, PARTITIONS.len(), replicas, &[]);
        let (group, written) = (unique(prefix), Default::default());
        Self { topic: topic.to_string(), group, written, store: Store::Newest(topic) }
    }

    /// How many records the partition has.
    pub fn written(&self, partition: i32) -> i64 {
        self.written[partition as usize]
    }

    fn next(&mut self, partition: i32, count: i64) -> Range<i64> {
        self.written[partition as usize] += count;
        self.written(partition) - count..self.written(partition)
    }

    /// Appends one batch. On an old broker, those of partition 1 are compressed: such a wrapper
    /// shows only its last offset.
    pub fn write(&mut self, partition: i32, count: i64) {
        let values = self.next(partition, count);
        match &mut self.store {
            Store::Newest(topic) => drop(topic.send(partition, &numbered(values))),
            Store::Old(direct) => {
                direct.ask(&format!("write {partition} {} {}", values.start, values.end));
            }
        }
    }

    pub fn write_to_each(&mut self, count: i64) {
        PARTITIONS.into_iter().for_each(|partition| self.write(partition, count));
    }

    /// Ends the partition with a transaction, and so with a marker, if the broker has them.
    pub fn write_in_transaction(&mut self, partition: i32, count: i64) {
        let Store::Newest(_) = self.store else { return self.write(partition, count) };
        let settings = [("transactional.id", &*unique("writer"))];
        let producer = Producer::new(&Broker::Newest.bootstrap(), &settings);
        let values = self.next(partition, count);
        producer.begin();
        producer.send(&self.topic, partition, &numbered(values));
        producer.commit();
        let marked = self.written(partition) + 1;
        lagtap_e2e::eventually_eq("the marker", marked, || self.end(partition));
    }

    /// The high watermark, as the broker gives it.
    pub fn end(&mut self, partition: i32) -> i64 {
        match &mut self.store {
            Store::Newest(topic) => Cluster::shared().admin().log_end(topic, partition),
            Store::Old(direct) => direct.ask(&format!("end {partition}")).unwrap(),
        }
    }

    /// The group's commit, as the broker gives it.
    pub fn committed(&mut self, partition: i32) -> Option<i64> {
        match &mut self.store {
            Store::Newest(topic) => {
                Cluster::shared().admin().committed(&self.group, topic, partition)
            }
            Store::Old(direct) => direct.ask(&format!("committed {partition}")),
        }
    }
}
