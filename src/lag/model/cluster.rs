//! All that is known of one cluster.

use super::{context::Context, sessions::Sessions, topics::Topics, transactions::Transactions};

#[derive(Debug)]
pub struct Cluster {
    context: Context,
    topics: Topics,
    sessions: Sessions,
    transactions: Transactions,
}

impl Cluster {
    pub fn new(context: Context) -> Self {
        let (topics, sessions, transactions) = Default::default();
        Self { context, topics, sessions, transactions }
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn topics(&self) -> &Topics {
        &self.topics
    }

    /// As of the last tick, with room for one snapshot.
    pub fn bytes(&self) -> usize {
        self.context.bytes()
            + self.context.snapshot_bytes()
            + self.topics.bytes()
            + self.sessions.bytes()
            + self.transactions.bytes()
    }

    pub fn parts_mut(&mut self) -> (&mut Context, &mut Topics, &mut Sessions, &mut Transactions) {
        (&mut self.context, &mut self.topics, &mut self.sessions, &mut self.transactions)
    }
}
