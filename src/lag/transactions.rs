//! Offsets committed in a transaction, which move C only when it ends well.

use std::{collections::BTreeMap, time::Duration};

use super::{cluster::Cluster, commits::PartitionCommit, topics::TopicPartition};
use crate::observation::{Client, Moment, Name, Outcome, Transaction};

/// EndTxn is answered before its markers are written, so OffsetFetch can trail it by this long.
const MARKERS_WRITTEN_WITHIN: Duration = Duration::from_secs(5);

/// The default `transaction.timeout.ms`. One that is open for longer may have ended out of sight.
const DOUBT_AFTER: Duration = Duration::from_secs(60);

/// The default `transaction.max.timeout.ms`.
const GIVE_UP_AFTER: Duration = Duration::from_secs(900);

#[derive(Debug)]
pub struct OpenTransaction {
    pub client: Client,
    producer: (i64, i16),
    began: Moment,
    doubted: bool,
    writes: BTreeMap<(Name, TopicPartition), PartitionCommit>,
}

impl Cluster {
    pub fn add_to_transaction(
        &mut self,
        client: &Client,
        transaction: Transaction,
        writes: Vec<PartitionCommit>,
    ) {
        let producer = (transaction.producer_id, transaction.producer_epoch);
        if writes.is_empty() {
            return;
        }
        if self.transactions.get(&transaction.id).is_some_and(|open| open.producer != producer) {
            self.end_transaction(&transaction.id, Outcome::Unseen);
        }
        if self.transactions.len() > self.context.settings.max_partitions {
            return writes.iter().for_each(|write| self.unseen(write));
        }
        let open = self.transactions.entry(transaction.id).or_insert_with(|| OpenTransaction {
            client: client.clone(),
            producer,
            began: self.context.now,
            doubted: false,
            writes: BTreeMap::new(),
        });
        open.writes.extend(
            writes.into_iter().map(|write| ((write.group.clone(), write.key.clone()), write)),
        );
    }

    pub fn end_transaction(&mut self, id: &Name, outcome: Outcome) {
        let Some(open) = self.transactions.remove(id) else { return };
        for write in open.writes.into_values() {
            match outcome {
                Outcome::Committed => self.commit_write(&write),
                Outcome::Aborted => self.tell_commit(&write, || "aborted".into()),
                Outcome::Unseen => self.unseen(&write),
            }
        }
    }

    fn commit_write(&mut self, write: &PartitionCommit) {
        // Of a plain commit and a transactional one, the broker keeps the one written later.
        let overtaken = self.with_place(&write.group, &write.key, |scene| {
            scene.place.commit.settles = scene.now() + MARKERS_WRITTEN_WITHIN;
            scene.place.commit.accepted > Some(write.taken.answered)
        });
        match overtaken {
            Some(true) => self.tell_commit(write, || "ok".into()),
            _ => self.apply(write),
        }
    }

    pub fn abandon_transactions(&mut self, affected: impl Fn(&OpenTransaction) -> bool) {
        let ids =
            self.transactions.iter().filter(|(_, open)| affected(open)).map(|(id, _)| id.clone());
        for id in Vec::from_iter(ids) {
            self.end_transaction(&id, Outcome::Unseen);
        }
    }

    pub fn expire_transactions(&mut self) {
        let now = self.context.now;
        self.abandon_transactions(|open| now.since(open.began) >= GIVE_UP_AFTER);
        let mut doubted = Vec::new();
        for open in self.transactions.values_mut() {
            if now.since(open.began) >= DOUBT_AFTER && !std::mem::replace(&mut open.doubted, true) {
                doubted.extend(open.writes.keys().cloned());
            }
        }
        for (group, key) in doubted {
            self.with_place(&group, &key, |scene| scene.place.commit.distrust(now));
        }
    }
}
