//! Incremental fetch sessions (KIP-227), in which a request names only what has changed.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use foldhash::HashMap;

use super::{connections::Connections, fetches::Fetcher};
use crate::observation::{Client, FetchRequest, Moment, Offset, Partition, Topic};

/// A session outlives its connection, but a client that comes back does so soon.
const REMEMBER_DISCONNECTED: Duration = Duration::from_secs(120);

/// Sessions belong to the broker, not to a connection.
pub type SessionKey = (SocketAddr, i32);

/// The fetch offset of each partition; `None` for one that only a response has named.
pub type Offsets = BTreeMap<Topic, BTreeMap<Partition, Option<Offset>>>;

#[derive(Debug)]
pub struct Session {
    /// The latest exchange.
    pub fetcher: Fetcher,
    /// The partitions that the latest exchange left out have been given its news.
    pub swept: bool,
    /// Its first request wasn't seen, so it may hold more than `offsets`.
    pub partial: bool,
    pub offsets: Offsets,
}

#[derive(Debug, Default)]
pub struct Sessions(pub HashMap<SessionKey, Session>);

impl Sessions {
    /// Takes out the session that `request` goes on with, or starts one, and applies the request.
    pub fn resume(&mut self, fetcher: Fetcher, request: &FetchRequest) -> Session {
        let incremental = request.session_epoch > 0;
        let known = self.0.remove(&(fetcher.source.broker, request.session_id));
        let (partial, mut offsets) = match known.filter(|_| incremental) {
            Some(known) => (known.partial, known.offsets),
            None => (incremental, Offsets::new()),
        };
        for topic in &request.offsets {
            let asked = topic.partitions.iter().map(|&(partition, at)| (partition, Some(at)));
            offsets.entry(topic.topic.clone()).or_default().extend(asked);
        }
        for topic in &request.forgotten {
            let Some(partitions) = offsets.get_mut(&topic.topic) else { continue };
            for partition in &topic.partitions {
                partitions.remove(partition);
            }
            if partitions.is_empty() {
                offsets.remove(&topic.topic);
            }
        }
        Session { fetcher, swept: false, partial, offsets }
    }

    /// A connection has one session at a time, so a new one replaces any that it left behind.
    pub fn forget_older(&mut self, fetcher: &Fetcher) {
        self.0.retain(|_, session| session.fetcher.connection != fetcher.connection);
    }

    pub fn forget(&mut self, affected: impl Fn(&Client) -> bool) {
        self.0.retain(|_, session| !affected(&session.fetcher.client));
    }

    pub fn expire(&mut self, connections: &Connections, now: Moment) {
        self.0.retain(|_, Session { fetcher, .. }| {
            connections.is_open(fetcher.connection)
                || now.since(fetcher.taken.answered) < REMEMBER_DISCONNECTED
        });
    }
}
