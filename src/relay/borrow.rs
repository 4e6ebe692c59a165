//! Lending a client's authenticated connection to the prober, for one request at a time.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    task::Waker,
    time::Duration,
};

use tokio::{sync::oneshot, time::timeout};

use super::{Shared, lock};
use crate::{
    observation::{Client, ClusterKey, ConnectionId, Moment, Name, NodeId, Source},
    wire::Versions,
};

/// How long a request waits for a gap. The longest default long poll, kafka-go's, is 10 s.
const GAP_PATIENCE: Duration = Duration::from_secs(12);

/// The client's next request waits behind lagtap's. A healthy broker takes milliseconds.
const SLOW: Duration = Duration::from_secs(2);

/// After a slow or throttled answer. A broker measures quotas over 11 s, so this outlasts them.
const REST: Duration = Duration::from_secs(120);

/// A guess at the most groups that share one connection. Past it the oldest is forgotten.
const MAX_GROUPS: usize = 16;

#[derive(Clone, Copy)]
pub enum Towards<'a> {
    Node(NodeId),
    /// The broker to which the client last spoke of this group.
    Coordinator(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoanError {
    #[error("the client's connection was not free to ask on")]
    Unavailable,
    #[error("the broker was slow to answer")]
    Slow,
    #[error("the client's connection ended")]
    Closed,
}

#[derive(Default)]
pub struct Lenders(Mutex<HashMap<ConnectionId, Arc<Lender>>>);

/// What a connection shows of itself.
#[derive(Default)]
pub struct Lender {
    task: OnceLock<Waker>,
    /// As a `Moment`; 0 while it can't be lent at all.
    until: AtomicU64,
    /// Spares the connection the lock on its every turn.
    is_asked: AtomicBool,
    facts: Mutex<Facts>,
}

#[derive(Default)]
struct Facts {
    source: Option<Arc<Source>>,
    versions: Option<Arc<Versions>>,
    groups: Vec<(Name, Moment)>,
    rests_until: Moment,
    request: Option<Request>,
}

pub struct Request {
    pub frame: Vec<u8>,
    pub sent: oneshot::Sender<oneshot::Receiver<Vec<u8>>>,
}

impl Lenders {
    pub fn add(&self, id: ConnectionId) -> Arc<Lender> {
        lock(&self.0).entry(id).or_default().clone()
    }

    pub fn remove(&self, id: ConnectionId) {
        let lender = lock(&self.0).remove(&id);
        lender.inspect(|lender| lender.lend_until(None));
    }

    pub fn wake_all(&self) {
        lock(&self.0).values().for_each(|lender| lender.wake());
    }

    pub fn nodes(&self, key: ClusterKey, client: &Client, now: Moment) -> Vec<NodeId> {
        let loans = self.of(key, client).into_iter().filter(|(lender, _)| lender.is_free(now));
        let mut nodes: Vec<_> = loans.filter_map(|(_, source)| source.node).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }

    fn of(&self, key: ClusterKey, client: &Client) -> Vec<(Arc<Lender>, Arc<Source>)> {
        let all: Vec<_> = lock(&self.0).values().cloned().collect();
        let matching = |lender: Arc<Lender>| {
            let source = lock(&lender.facts).source.clone()?;
            let (_, its_client) = source.client.as_ref()?;
            (source.cluster == key && its_client == client).then_some((lender, source))
        };
        all.into_iter().filter_map(matching).collect()
    }
}

impl Lender {
    pub fn is_served_by(&self, task: Waker) {
        self.task.get_or_init(|| task);
    }

    fn wake(&self) {
        self.task.get().inspect(|task| task.wake_by_ref());
    }

    pub fn is_from(&self, source: Arc<Source>) {
        lock(&self.facts).source = Some(source);
    }

    pub fn was_offered(&self, versions: Versions) {
        lock(&self.facts).versions = Some(Arc::new(versions));
    }

    pub fn spoke_of(&self, group: &Name, now: Moment) {
        let groups = &mut lock(&self.facts).groups;
        if let Some((_, spoken)) = groups.iter_mut().find(|(known, _)| known == group) {
            *spoken = now;
            return;
        }
        if groups.len() >= MAX_GROUPS {
            groups.remove(0);
        }
        groups.push((group.clone(), now));
    }

    pub fn lend_until(&self, until: Option<Moment>) {
        self.until.store(until.map_or(0, |until| until.0), Relaxed);
        if until.is_none() && self.is_asked() {
            self.take_request(|_| true);
        }
    }

    pub fn is_asked(&self) -> bool {
        self.is_asked.load(Relaxed)
    }

    /// The waiting request, if `can_send` agrees to it.
    pub fn take_request(&self, can_send: impl FnOnce(&[u8]) -> bool) -> Option<Request> {
        let mut facts = lock(&self.facts);
        facts.request.take_if(|request| request.sent.is_closed());
        let request = facts.request.take_if(|request| can_send(&request.frame));
        self.is_asked.store(facts.request.is_some(), Relaxed);
        request
    }

    fn is_free(&self, now: Moment) -> bool {
        now < Moment(self.until.load(Relaxed)) && now >= lock(&self.facts).rests_until
    }

    fn last_spoke_of(&self, group: &str) -> Option<Moment> {
        let facts = lock(&self.facts);
        facts.groups.iter().find(|(known, _)| **known == *group).map(|&(_, spoken)| spoken)
    }
}

pub struct Loan {
    shared: Arc<Shared>,
    lender: Arc<Lender>,
    source: Arc<Source>,
}

impl Loan {
    pub(super) fn find(
        shared: &Arc<Shared>,
        key: ClusterKey,
        client: &Client,
        to: Towards<'_>,
    ) -> Option<Self> {
        let now = shared.engine.now();
        let all = shared.lenders.of(key, client).into_iter();
        let free = all.filter(|(lender, _)| lender.is_free(now));
        let (lender, source) = match to {
            // The one with the longest to go, and among those one that no JoinGroup may hold up.
            Towards::Node(node) => {
                free.filter(|(_, source)| source.node == Some(node)).max_by_key(|(lender, _)| {
                    (lender.until.load(Relaxed), lock(&lender.facts).groups.is_empty())
                })
            }
            Towards::Coordinator(group) => free
                .filter_map(|found| Some((found.0.last_spoke_of(group)?, found)))
                .max_by_key(|&(spoken, _)| spoken)
                .map(|(_, found)| found),
        }?;
        Some(Self { shared: shared.clone(), lender, source })
    }

    pub fn broker(&self) -> SocketAddr {
        self.source.broker
    }

    pub fn node(&self) -> Option<NodeId> {
        self.source.node
    }

    /// What the broker advertised on this connection, if the client asked.
    pub fn versions(&self) -> Option<Arc<Versions>> {
        lock(&self.lender.facts).versions.clone()
    }

    /// `request` has its length in front, and the answer hasn't.
    pub async fn request(&self, request: Vec<u8>) -> Result<Vec<u8>, LoanError> {
        let now = self.shared.engine.now();
        if !self.lender.is_free(now) {
            return Err(LoanError::Unavailable);
        }
        let (sent, mut has_gone) = oneshot::channel();
        {
            let mut facts = lock(&self.lender.facts);
            if facts.request.as_ref().is_some_and(|other| !other.sent.is_closed()) {
                return Err(LoanError::Unavailable);
            }
            facts.request = Some(Request { frame: request, sent });
            self.lender.is_asked.store(true, Relaxed);
        }
        self.lender.wake();
        let patience = GAP_PATIENCE.min(Moment(self.lender.until.load(Relaxed)).since(now));
        let Ok(Ok(answer)) = timeout(patience, &mut has_gone).await else {
            return Err(LoanError::Unavailable);
        };
        match timeout(SLOW, answer).await {
            Ok(answer) => answer.map_err(|_| LoanError::Closed),
            Err(_) => {
                self.rest();
                Err(LoanError::Slow)
            }
        }
    }

    /// Leaves this client's connections to this broker alone for a while: they share a quota.
    pub fn rest(&self) {
        let Some((_, client)) = &self.source.client else { return };
        let until = self.shared.engine.now() + REST;
        for (lender, source) in self.shared.lenders.of(self.source.cluster, client) {
            if source.broker == self.source.broker {
                lock(&lender.facts).rests_until = until;
            }
        }
    }
}
