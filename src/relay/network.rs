//! What the prober may use of the relay: its way to brokers, and what it knows of them.

use std::{
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use super::{Address, Cluster, Dialled, Loan, Shared, Towards, accept, lock};
use crate::observation::{Client, ClusterKey, NodeId};

#[derive(Clone)]
pub struct Network(pub(super) Arc<Shared>);

impl Network {
    pub fn cluster(&self, key: ClusterKey) -> Option<Cluster> {
        lock(&self.0.clusters).get(key).cloned()
    }

    /// The first of `addresses` to answer, with the upstream TLS options. An outage is logged here.
    pub async fn dial(&self, addresses: &[Address]) -> io::Result<Dialled> {
        self.0.dialler.any(addresses.iter()).await
    }

    /// Binds the brokers' ports too, in rewrite mode.
    pub fn learn(&self, key: ClusterKey, cluster_id: Option<&str>, brokers: &[(NodeId, Address)]) {
        self.0.learn(key, cluster_id, brokers);
    }

    /// Waits until a client's broker could not be reached: it may have a new address.
    pub async fn brokers_in_doubt(&self) {
        self.0.brokers_in_doubt[1].notified().await;
    }

    /// The brokers to which `client` has a connection that may be borrowed now.
    pub fn lent_nodes(&self, key: ClusterKey, client: &Client) -> Vec<NodeId> {
        self.0.lenders.nodes(key, client, self.0.engine.now())
    }

    /// `None` unless there is a connection that is authenticated, far from expiry and not resting.
    pub fn borrow(&self, key: ClusterKey, client: &Client, to: Towards<'_>) -> Option<Loan> {
        Loan::find(&self.0, key, client, to)
    }
}

impl Shared {
    pub(super) fn learn(
        self: &Arc<Self>,
        key: ClusterKey,
        cluster_id: Option<&str>,
        brokers: &[(NodeId, Address)],
    ) {
        let news = lock(&self.clusters).learn(key, cluster_id, brokers);
        self.resolve_soon(news);
        if let (ClusterKey::UPSTREAM, Some(ports)) = (key, &self.ports) {
            let bind = &mut |address| accept::open_broker_port(self, address);
            lock(ports).learn(brokers, Instant::now(), bind);
        }
    }

    pub(super) async fn dial_upstream(&self) -> io::Result<Dialled> {
        let first = self.bootstraps.fetch_add(1, Relaxed) % self.upstream.len().max(1);
        let (last, first) = self.upstream.split_at(first);
        self.dialler.any(first.iter().chain(last)).await
    }
}
