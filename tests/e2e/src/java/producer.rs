//! `KafkaProducer`.

use super::{Consumer, Jvm, Remote, merged};
use crate::{At, Message, Properties, Record};

/// A Java producer. With a `transactional.id` it is ready for [`Self::begin`].
pub struct Producer(Remote);

impl Producer {
    #[track_caller]
    pub fn new(bootstrap: &str, properties: Properties) -> Self {
        Self::in_jvm(Jvm::shared(), bootstrap, properties)
    }

    #[track_caller]
    pub fn in_jvm(jvm: &Jvm, bootstrap: &str, properties: Properties) -> Self {
        // Only the flush at the end of `send`, or a full batch, ends a batch.
        let defaults = [("bootstrap.servers", bootstrap), ("linger.ms", "30000")];
        Self(jvm.create("RemoteProducer", [merged(&[&defaults, properties])]))
    }

    pub fn try_send(
        &self,
        topic: &str,
        partition: i32,
        messages: &[Message],
    ) -> Result<Vec<Record>, String> {
        self.0.try_call("send", (topic, partition, messages))
    }

    /// Sends one batch (or more, past `batch.size`), and gives the records as they were stored.
    #[track_caller]
    pub fn send(&self, topic: &str, partition: i32, messages: &[Message]) -> Vec<Record> {
        self.try_send(topic, partition, messages).expect("send")
    }

    pub fn begin(&self) {
        self.0.call("begin", ())
    }

    /// `sendOffsetsToTransaction`, for a consumer in the same JVM.
    pub fn send_offsets(&self, consumer: &Consumer, offsets: &[At]) {
        self.0.call("sendOffsets", (consumer.0.id(), offsets))
    }

    pub fn commit(&self) {
        self.0.call("commit", ())
    }

    pub fn abort(&self) {
        self.0.call("abort", ())
    }
}
