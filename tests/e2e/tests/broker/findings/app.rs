//! One consumer of one topic, driven step by step, so that a story can be told on every client.

use lagtap_e2e::{At, PATIENCE, Properties, Record, eventually, java, librdkafka};
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::{Offset, TopicPartitionList};

use crate::scene::Scene;

/// A client library and a group protocol.
#[derive(Clone, Copy)]
pub struct Client {
    pub is_java: bool,
    pub is_classic: bool,
}

impl Client {
    pub fn java() -> Self {
        Self { is_java: true, is_classic: true }
    }

    pub fn java_848() -> Self {
        Self { is_java: true, is_classic: false }
    }

    pub fn librdkafka() -> Self {
        Self { is_java: false, is_classic: true }
    }

    pub fn librdkafka_848() -> Self {
        Self { is_java: false, is_classic: false }
    }

    pub fn protocol(self) -> (&'static str, &'static str) {
        ("group.protocol", if self.is_classic { "classic" } else { "consumer" })
    }

    /// A member of the scene's group, through its lagtap.
    pub fn join(self, scene: &Scene, properties: Properties) -> App {
        self.join_at(&scene.lagtap.bootstrap(), &scene.group, &scene.topic, properties)
    }

    pub fn join_at(self, bootstrap: &str, group: &str, topic: &str, properties: Properties) -> App {
        let app = self.connect(bootstrap, group, topic, properties);
        match &app.consumer {
            Library::Java(consumer) => consumer.subscribe(&[topic]),
            Library::Librdkafka(consumer) => consumer.subscribe(&[topic]).unwrap(),
        }
        app
    }

    /// A consumer that assigns itself partition 0, and uses the scene's group only for offsets.
    pub fn assign(self, scene: &Scene, properties: Properties) -> App {
        let app = self.connect(&scene.lagtap.bootstrap(), &scene.group, &scene.topic, properties);
        match &app.consumer {
            Library::Java(consumer) => consumer.assign(&app.topic, &[0]),
            Library::Librdkafka(consumer) => {
                consumer.assign(&partition_list(&app.topic, &[(0, Offset::Stored)])).unwrap();
            }
        }
        app
    }

    fn connect(self, bootstrap: &str, group: &str, topic: &str, properties: Properties) -> App {
        let properties = [&[self.protocol()], properties].concat();
        let consumer = if self.is_java {
            Library::Java(java::Consumer::new(bootstrap, group, &properties))
        } else {
            Library::Librdkafka(librdkafka::Consumer::new(bootstrap, group, &properties))
        };
        App { consumer, topic: topic.into() }
    }
}

pub enum Library {
    Java(java::Consumer),
    Librdkafka(librdkafka::Consumer),
}

/// Where a method names no partition, it means partition 0.
pub struct App {
    pub consumer: Library,
    topic: String,
}

/// For a method that both libraries' consumers have.
macro_rules! either {
    ($app:expr, $consumer:ident => $call:expr) => {
        match &$app.consumer {
            Library::Java($consumer) => $call,
            Library::Librdkafka($consumer) => $call,
        }
    };
}

impl App {
    #[track_caller]
    pub fn consume(&self, count: usize) -> Vec<Record> {
        either!(self, consumer => consumer.consume(count))
    }

    /// The application's own log.
    pub fn received(&self) -> Vec<Record> {
        either!(self, consumer => consumer.received())
    }

    /// Polls in the background from now on, and waits until its log has `count` records.
    #[track_caller]
    pub fn poll_through(&self, count: usize) -> Vec<Record> {
        self.keep_polling();
        eventually(&format!("{count} records"), || self.received().len() >= count);
        self.received()
    }

    pub fn keep_polling(&self) {
        either!(self, consumer => consumer.keep_polling())
    }

    pub fn stop_polling(&self) {
        either!(self, consumer => consumer.stop_polling())
    }

    /// Goes on polling, and waits until the scene's lagtap has seen no fetch for `--pause-age`.
    #[track_caller]
    pub fn pause(&self, scene: &Scene) {
        either!(self, consumer => consumer.pause(&self.topic, &[0]));
        self.keep_polling();
        scene.await_figures(&[("paused", 1)]);
    }

    pub fn resume(&self) {
        either!(self, consumer => consumer.resume(&self.topic, &[0]))
    }

    pub fn seek(&self, offset: i64) {
        match &self.consumer {
            Library::Java(consumer) => consumer.seek(&self.topic, 0, offset),
            Library::Librdkafka(consumer) => {
                consumer.seek(&self.topic, 0, Offset::Offset(offset), PATIENCE).unwrap();
            }
        }
    }

    /// The numbers of the partitions held.
    pub fn held(&self) -> Vec<i32> {
        match &self.consumer {
            Library::Java(consumer) => consumer.held(),
            Library::Librdkafka(consumer) => {
                consumer.assignment().unwrap().elements().iter().map(|e| e.partition()).collect()
            }
        }
    }

    #[track_caller]
    pub fn commit(&self, offset: i64) {
        self.try_commit(&[(0, offset)]).expect("commit");
    }

    /// Commits an offset for each of these partitions, in one request.
    pub fn try_commit(&self, offsets: &[(i32, i64)]) -> Result<(), String> {
        match &self.consumer {
            Library::Java(consumer) => {
                let at = |&(partition, offset)| At::new(&self.topic, partition, offset);
                consumer.try_commit(Some(&offsets.iter().map(at).collect::<Vec<_>>()))
            }
            Library::Librdkafka(consumer) => {
                let at = |&(partition, offset)| (partition, Offset::Offset(offset));
                let list = partition_list(&self.topic, &offsets.iter().map(at).collect::<Vec<_>>());
                (**consumer).commit(&list, CommitMode::Sync).map_err(|error| error.to_string())
            }
        }
    }
}

pub fn partition_list(topic: &str, offsets: &[(i32, Offset)]) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for &(partition, offset) in offsets {
        list.add_partition_offset(topic, partition, offset).unwrap();
    }
    list
}

/// Gives the group a commit on partition 0, as an earlier life of the application would have.
pub fn start_group_at(scene: &Scene, offset: i64) {
    scene.kafka.admin().set_group_offsets(&scene.group, &[At::new(&scene.topic, 0, offset)]);
}

/// Waits until the coordinator has no member in the scene's group.
#[track_caller]
pub fn await_empty_group(scene: &Scene) {
    eventually("the group to be empty", || scene.kafka.admin().group_members(&scene.group) == 0);
}
