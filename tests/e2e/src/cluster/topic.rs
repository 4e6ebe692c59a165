//! A test's own topic.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use crate::java::{Admin, Producer};
use crate::{Cluster, Message, Properties, Record, unique};

/// Derefs to its name. It is deleted on drop if the cluster outlives the tests.
pub struct Topic {
    name: String,
    bootstrap: String,
    producer: OnceLock<Producer>,
    janitor: Option<Arc<Admin>>,
}

impl Topic {
    pub(super) fn create(
        cluster: &Cluster,
        prefix: &str,
        replicas: &[Vec<i32>],
        configs: Properties,
    ) -> Self {
        let name = unique(prefix);
        cluster.admin().create_topic(&name, replicas, configs);
        Self {
            name,
            bootstrap: cluster.bootstrap(),
            producer: OnceLock::new(),
            janitor: cluster.janitor(),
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
        if let Some(admin) = &self.janitor {
            let _ = admin.try_delete_topic(&self.name);
        }
    }
}
