//! The clusters that lagtap has met, their brokers, and which socket address is which broker.

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
};

use super::Address;
use crate::observation::{ClusterKey, NodeId};

/// A guess: one process seldom talks to more than two. Traffic to further ones goes unobserved.
const MAX_CLUSTERS: usize = 64;

/// More than any cluster has at once. Past it, those that the latest response omits are forgotten.
pub const MAX_BROKERS: usize = 4096;

/// Past this all are forgotten, and those still in use are resolved again.
const MAX_SOCKETS: usize = 16_384;

#[derive(Clone, Debug)]
pub struct Cluster {
    pub key: ClusterKey,
    pub bootstrap: Vec<Address>,
    /// Every broker that was ever named, whether or not it is up.
    pub brokers: BTreeMap<NodeId, Address>,
    pub clients_use_sasl: bool,
    id: Option<String>,
}

impl Cluster {
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }
}

/// Where a connection leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BrokerRef {
    pub cluster: ClusterKey,
    pub node: Option<NodeId>,
}

#[derive(Default)]
pub struct Registry {
    /// Indexed by key.
    all: Vec<Cluster>,
    /// Only in intercept mode, where a connection comes with nothing but its destination.
    sockets: HashMap<SocketAddr, (BrokerRef, Address)>,
}

impl Registry {
    pub fn new(upstream: &[Address]) -> Self {
        let mut registry = Self::default();
        if !upstream.is_empty() {
            registry.add(upstream.to_vec());
        }
        registry
    }

    fn add(&mut self, bootstrap: Vec<Address>) -> ClusterKey {
        let key = ClusterKey(self.all.len() as u32);
        let brokers = BTreeMap::new();
        self.all.push(Cluster { key, bootstrap, brokers, clients_use_sasl: false, id: None });
        key
    }

    pub fn all(&self) -> &[Cluster] {
        &self.all
    }

    pub fn get(&self, key: ClusterKey) -> Option<&Cluster> {
        self.all.get(key.0 as usize)
    }

    pub fn saw_sasl(&mut self, key: ClusterKey) {
        if let Some(cluster) = self.all.get_mut(key.0 as usize) {
            cluster.clients_use_sasl = true;
        }
    }

    /// Returns the brokers that are new or have moved.
    pub fn learn(
        &mut self,
        key: ClusterKey,
        id: Option<&str>,
        brokers: &[(NodeId, Address)],
    ) -> Vec<(BrokerRef, Address)> {
        let Some(cluster) = self.all.get_mut(key.0 as usize) else { return Vec::new() };
        if let Some(id) = id {
            cluster.id = Some(id.into());
        }
        if cluster.brokers.len() >= MAX_BROKERS {
            cluster.brokers.clear();
        }
        let mut changed = Vec::new();
        for (node, address) in brokers.iter().take(MAX_BROKERS) {
            if cluster.brokers.insert(*node, address.clone()).as_ref() != Some(address) {
                changed.push((BrokerRef { cluster: key, node: Some(*node) }, address.clone()));
            }
        }
        changed
    }

    /// The cluster to which a Metadata response from `socket` belongs. It is added if it is new.
    pub fn identify(
        &mut self,
        socket: SocketAddr,
        id: Option<&str>,
        brokers: &[(NodeId, Address)],
    ) -> Option<ClusterKey> {
        let by_id = self.all.iter().find(|cluster| id.is_some() && cluster.id.as_deref() == id);
        // Metadata has no cluster id before v2, and that of --upstream isn't known at first.
        let located = self.broker_at(socket).map(|broker| broker.cluster);
        let by_address = self.all.iter().find(|cluster| {
            let knows = |(_, address): &(_, Address)| {
                cluster.bootstrap.iter().chain(cluster.brokers.values()).any(|a| a == address)
            };
            (id.is_none() || cluster.id.is_none())
                && (located == Some(cluster.key) || brokers.iter().any(knows))
        });
        let key = match by_id.or(by_address) {
            Some(cluster) => cluster.key,
            None if self.all.len() < MAX_CLUSTERS => self.add(vec![socket.into()]),
            None => return None,
        };
        self.locate(socket, BrokerRef { cluster: key, node: None }, &socket.into());
        Some(key)
    }

    /// Notes that the broker called `name` is at `socket`. Returns whether that was not known.
    pub fn locate(&mut self, socket: SocketAddr, broker: BrokerRef, name: &Address) -> bool {
        let says_as_much = |known: BrokerRef| {
            known == broker || (known.cluster == broker.cluster && broker.node.is_none())
        };
        if self.broker_at(socket).is_some_and(says_as_much) {
            return false;
        }
        if self.sockets.len() >= MAX_SOCKETS {
            self.sockets.clear();
        }
        self.sockets.insert(socket, (broker, name.clone()));
        true
    }

    pub fn broker_at(&self, socket: SocketAddr) -> Option<BrokerRef> {
        self.sockets.get(&socket).map(|(broker, _)| *broker)
    }

    /// What the broker at `socket` calls itself, as far as is known.
    pub fn name(&self, socket: SocketAddr) -> Address {
        self.sockets.get(&socket).map_or_else(|| socket.into(), |(_, name)| name.clone())
    }

    /// Every name that leads to a known cluster.
    pub fn names(&self) -> Vec<(BrokerRef, Address)> {
        let mut names = Vec::new();
        for cluster in &self.all {
            let bootstrap = cluster.bootstrap.iter().map(|address| (None, address));
            let brokers = cluster.brokers.iter().map(|(&node, address)| (Some(node), address));
            for (node, address) in bootstrap.chain(brokers) {
                names.push((BrokerRef { cluster: cluster.key, node }, address.clone()));
            }
        }
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meet(registry: &mut Registry, at: u8, id: Option<&str>, broker: &str) -> u32 {
        let brokers = [(NodeId(1), Address { host: broker.into(), port: 9092 })];
        let key = registry.identify(([10, 0, 0, at], 9092).into(), id, &brokers).unwrap();
        registry.learn(key, id, &brokers);
        key.0
    }

    #[test]
    fn clusters_are_told_apart_by_id_and_without_one_by_their_brokers() {
        let mut registry = Registry::default();
        assert_eq!(meet(&mut registry, 1, Some("east"), "east-1"), 0);
        assert_eq!(meet(&mut registry, 2, Some("west"), "west-1"), 1);
        assert_eq!(meet(&mut registry, 3, Some("east"), "east-9"), 0);
        assert_eq!(meet(&mut registry, 4, None, "west-1"), 1);
        assert_eq!(meet(&mut registry, 5, None, "old-1"), 2);
    }

    #[test]
    fn an_address_that_passes_to_another_cluster_follows_it() {
        let mut registry = Registry::default();
        assert_eq!(meet(&mut registry, 1, Some("east"), "kafka"), 0);
        assert_eq!(meet(&mut registry, 1, Some("west"), "kafka"), 1);
        assert_eq!(
            registry.broker_at(([10, 0, 0, 1], 9092).into()).unwrap().cluster,
            ClusterKey(1)
        );
    }

    #[test]
    fn upstream_keeps_its_key_when_another_cluster_is_met_first() {
        let mut registry = Registry::new(&[Address { host: "east-1".into(), port: 9092 }]);
        assert_eq!(meet(&mut registry, 2, Some("west"), "west-1"), 1);
        assert_eq!(meet(&mut registry, 1, Some("east"), "east-1"), ClusterKey::UPSTREAM.0);
    }
}
