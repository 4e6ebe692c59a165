//! Incremental fetch sessions (KIP-227), in which a request names only what has changed.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use super::{clock::RequestTiming, connections::Connections};
use crate::observation::{
    Client, ConnectionId, FetchRequest, Isolation, Moment, Offset, Partition, Source, Topic,
};

/// A session outlives its connection, but a client that comes back does so soon.
const REMEMBER_DISCONNECTED: Duration = Duration::from_secs(120);

/// Who fetched, and how.
#[derive(Clone, Debug)]
pub struct Fetcher {
    pub source: Arc<Source>,
    pub connection: ConnectionId,
    pub client: Client,
    pub timing: RequestTiming,
    /// When the first of the response reached the client.
    pub began: Moment,
    pub isolation: Isolation,
    pub max_wait: Duration,
    pub has_rack: bool,
    /// A throttled response lists no partitions, and so says nothing of them.
    pub throttle: Duration,
    /// The response held no records of any partition, so none was left out for want of room.
    pub empty: bool,
}

/// The fetch offset of each partition; `None` for one that only a response has named.
pub type Offsets = BTreeMap<Topic, BTreeMap<Partition, Option<Offset>>>;

#[derive(Debug)]
pub struct Session {
    /// The latest exchange.
    fetcher: Fetcher,
    /// The partitions that the latest exchange left out have been given its news.
    swept: bool,
    /// Its first request wasn't seen, so it may hold more than `offsets`.
    partial: bool,
    offsets: Offsets,
}

/// By broker and session id, since sessions belong to the broker and not to a connection.
#[derive(Debug, Default)]
pub struct Sessions(BTreeMap<(SocketAddr, i32), Session>);

impl Session {
    pub fn fetcher(&self) -> &Fetcher {
        &self.fetcher
    }

    /// A response has listed the partition, which is so in the session. Returns its fetch offset.
    pub fn list(&mut self, topic: &Topic, partition: Partition) -> Option<Offset> {
        if !self.offsets.contains_key(topic) {
            self.offsets.insert(topic.clone(), BTreeMap::new());
        }
        *self.offsets.get_mut(topic)?.entry(partition).or_default()
    }
}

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

    /// Puts a session back, if the broker has kept it under `id`.
    pub fn suspend(&mut self, session: Session, request: &FetchRequest, id: i32) {
        if id == 0 || request.session_epoch < 0 {
            return;
        }
        // A connection has one session at a time, so a new one replaces any that it left behind.
        if request.session_epoch == 0 {
            self.0.retain(|_, other| other.fetcher.connection != session.fetcher.connection);
        }
        self.0.insert((session.fetcher.source.broker, id), session);
    }

    /// The clients that are connected, with a session whose first request wasn't seen.
    pub fn partly_seen<'a>(&'a self, connections: &Connections) -> Vec<&'a Client> {
        let partial = self.0.values().filter(|session| session.partial).map(Session::fetcher);
        partial.filter(|it| connections.is_open(it.connection)).map(|it| &it.client).collect()
    }

    /// The sessions that have had an exchange since this was last called.
    pub fn sweep(&mut self) -> impl Iterator<Item = (&Fetcher, &Offsets)> {
        self.0.values_mut().filter_map(|session| {
            let swept = std::mem::replace(&mut session.swept, true);
            (!swept).then_some((&session.fetcher, &session.offsets))
        })
    }

    pub fn forget(&mut self, affected: impl Fn(&Client) -> bool) {
        self.0.retain(|_, session| !affected(&session.fetcher.client));
    }

    pub fn expire(&mut self, connections: &Connections, now: Moment) {
        self.0.retain(|_, Session { fetcher, .. }| {
            connections.is_open(fetcher.connection)
                || now.since(fetcher.timing.answered) < REMEMBER_DISCONNECTED
        });
    }
}
