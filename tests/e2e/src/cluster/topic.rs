//! A test's own topic.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use crate::java::{Admin, Consumer, Producer};
use crate::{Cluster, Message, Properties, Record, eventually, eventually_eq};

/// Derefs to its name. It is deleted on drop if the cluster outlives the tests.
pub struct Topic {
    name: String,
    bootstrap: String,
    producer: OnceLock<Producer>,
    admin: Arc<Admin>,
    delete_on_drop: bool,
}

impl Topic {
    pub(super) fn create(
        cluster: &Cluster,
        name: String,
        replicas: &[Vec<i32>],
        configs: Properties,
    ) -> Self {
        cluster.admin().create_topic(&name, replicas, configs);
        Self {
            name,
            bootstrap: cluster.bootstrap(),
            producer: OnceLock::new(),
            admin: Arc::clone(cluster.admin()),
            delete_on_drop: cluster.servers.is_none(),
        }
    }

    /// Appends `count` records, straight to the broker.
    #[track_caller]
    pub fn produce(&self, partition: i32, count: usize) -> Vec<Record> {
        self.send(partition, &Message::many(count))
    }

    /// Appends one batch (or more, past 16 KiB), straight to the broker.
    #[track_caller]
    pub fn send(&self, partition: i32, messages: &[Message]) -> Vec<Record> {
        let producer = self.producer.get_or_init(|| Producer::new(&self.bootstrap, &[]));
        producer.send(&self.name, partition, messages)
    }

    /// Has Kafka's cleaner compact the topic until the record at `offset` is gone. A later record
    /// must have its key, and a segment must have rolled after that one.
    pub fn compact_away(&self, partition: i32, offset: i64) {
        self.configure(&[("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0")]);
        let reader = Consumer::new(&self.bootstrap, "", &[("fetch.max.wait.ms", "50")]);
        reader.assign(self, &[partition]);
        eventually("the log cleaner", || {
            reader.seek(self, partition, offset);
            reader.consume(1)[0].offset > offset
        });
    }

    /// Sets `configs`, and waits until retention has moved the log start to `start`.
    pub fn expire_to(&self, partition: i32, start: i64, configs: Properties) {
        self.configure(configs);
        eventually_eq("retention", start, || self.admin.log_start(self, partition));
    }

    pub fn configure(&self, configs: Properties) {
        self.admin.configure("TOPIC", self, configs);
    }

    /// Closes the producer, whose requests for metadata would create a deleted topic again.
    pub fn close_producer(&mut self) {
        self.producer.take();
    }
}

impl Deref for Topic {
    type Target = str;

    fn deref(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        self.close_producer();
        if self.delete_on_drop {
            let _ = self.admin.try_delete_topic(&self.name);
        }
    }
}
