//! Rewrite mode's local port for each broker.

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use tokio::sync::watch;

use super::state::Entry;
use crate::{brokers::Address, observation::NodeId};

/// A port goes to another broker only when none is left and its own has been gone this long: a
/// dozen times what clients keep metadata for, as one that dials it must find the same node id.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// Bounds the listeners when ports are left to the system. More brokers than any cluster has.
const MAX_FREE_PORTS: usize = 1024;

/// Starts to serve a local port, and returns its number, which matters if 0 was asked for.
pub type Bind<'a> = &'a mut dyn FnMut(SocketAddr) -> io::Result<u16>;

pub struct Ports {
    bootstrap: SocketAddr,
    /// `None` leaves the choice to the system.
    range: Option<RangeInclusive<u16>>,
    brokers: BTreeMap<NodeId, Broker>,
    saved: Option<watch::Sender<Vec<Entry>>>,
}

struct Broker {
    local_port: u16,
    address: Address,
    named: Instant,
}

impl Ports {
    pub fn new(bootstrap: SocketAddr, range: Option<RangeInclusive<u16>>) -> Self {
        Self { bootstrap, range, brokers: BTreeMap::new(), saved: None }
    }

    pub fn brokers(&self) -> Vec<(NodeId, Address)> {
        self.brokers.iter().map(|(&node, broker)| (node, broker.address.clone())).collect()
    }

    pub fn port_of(&self, node: NodeId) -> Option<u16> {
        self.brokers.get(&node).map(|broker| broker.local_port)
    }

    pub fn broker_at(&self, local_port: u16) -> Option<(NodeId, Address)> {
        let found = self.brokers.iter().find(|(_, broker)| broker.local_port == local_port);
        found.map(|(&node, broker)| (node, broker.address.clone()))
    }

    /// Takes up the ports of an earlier run, and sends every later change to `saved`.
    pub fn restore(&mut self, entries: &[Entry], saved: watch::Sender<Vec<Entry>>, bind: Bind<'_>) {
        for Entry { node, local_port, address } in entries {
            let allowed = self.range.as_ref().is_none_or(|range| range.contains(local_port));
            if allowed && !self.brokers.contains_key(&NodeId(*node)) {
                self.take(*local_port, NodeId(*node), address, Instant::now(), bind);
            }
        }
        self.saved = Some(saved);
        // At once, so that a directory that can't be written is reported at the start.
        self.save();
    }

    pub fn stop_saving(&mut self) {
        self.saved = None;
    }

    /// Gives each broker a port if there is one, and follows those that have moved.
    pub fn learn(&mut self, brokers: &[(NodeId, Address)], now: Instant, bind: Bind<'_>) {
        let mut changed = false;
        let mut new = BTreeMap::new();
        for (node, address) in brokers {
            let Some(known) = self.brokers.get_mut(node) else {
                new.insert(*node, address);
                continue;
            };
            known.named = now;
            if known.address != *address {
                tracing::info!("broker {} moved from {} to {address}", node.0, known.address);
                known.address = address.clone();
                changed = true;
            }
        }
        // Own ports first and in order of id, so that a restart without a state directory gives
        // the same map, however the cluster lists its brokers.
        let known = self.brokers.len();
        new.retain(|&node, address| !self.take(self.own_port(node), node, address, now, bind));
        for (node, address) in new {
            let taken =
                self.other_ports(node).any(|port| self.take(port, node, address, now, bind));
            changed |= !taken && self.take_over(node, address, now);
        }
        if changed || self.brokers.len() != known {
            self.save();
        }
    }

    /// From the id and never from a rank, since Metadata lists only the brokers that are up.
    fn own_port(&self, node: NodeId) -> u16 {
        let Some(range) = &self.range else { return 0 };
        let index = node.0.unsigned_abs() as usize % range.len().max(1);
        range.clone().nth(index).unwrap_or_default()
    }

    fn other_ports(&self, node: NodeId) -> impl Iterator<Item = u16> + use<> {
        let own = self.own_port(node);
        let range = self.range.clone().into_iter().flatten();
        range.clone().filter(move |&port| port > own).chain(range.filter(move |&port| port < own))
    }

    fn take(
        &mut self,
        port: u16,
        node: NodeId,
        address: &Address,
        now: Instant,
        bind: Bind<'_>,
    ) -> bool {
        let full = self.range.is_none() && self.brokers.len() >= MAX_FREE_PORTS;
        let ours = self.brokers.values().any(|broker| broker.local_port == port);
        if full || ours || port == self.bootstrap.port() {
            return false;
        }
        let mut socket = self.bootstrap;
        socket.set_port(port);
        let Ok(local_port) = bind(socket) else { return false };
        self.insert(node, Broker { local_port, address: address.clone(), named: now });
        true
    }

    fn take_over(&mut self, node: NodeId, address: &Address, now: Instant) -> bool {
        let oldest = self.brokers.iter().min_by_key(|(_, broker)| broker.named);
        let gone = oldest.filter(|(_, broker)| now.duration_since(broker.named) >= ABANDONED_AFTER);
        let Some((&gone, &Broker { local_port, .. })) = gone else { return false };
        self.brokers.remove(&gone);
        self.insert(node, Broker { local_port, address: address.clone(), named: now });
        true
    }

    fn insert(&mut self, node: NodeId, broker: Broker) {
        tracing::info!("broker {} at {} has port {}", node.0, broker.address, broker.local_port);
        self.brokers.insert(node, broker);
    }

    fn save(&self) {
        let Some(saved) = &self.saved else { return };
        let entries = self.brokers.iter().map(|(node, broker)| Entry {
            node: node.0,
            local_port: broker.local_port,
            address: broker.address.clone(),
        });
        saved.send_replace(entries.collect());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ports(range: RangeInclusive<u16>) -> Ports {
        Ports::new(([127, 0, 0, 1], 9000).into(), Some(range))
    }

    fn learn(ports: &mut Ports, nodes: &[i32], now: Instant) -> Vec<Option<u16>> {
        const IN_USE: u16 = 9150;
        let address = Address { host: "broker".into(), port: 9092 };
        let brokers: Vec<_> = nodes.iter().map(|&node| (NodeId(node), address.clone())).collect();
        ports.learn(&brokers, now, &mut |socket| match socket.port() {
            IN_USE => Err(io::ErrorKind::AddrInUse.into()),
            port => Ok(port),
        });
        nodes.iter().map(|&node| ports.port_of(NodeId(node))).collect()
    }

    #[test]
    fn a_collision_never_takes_another_brokers_own_port_in_any_order() {
        let now = Instant::now();
        let found = learn(&mut ports(9100..=9199), &[101, 1, 2], now);
        assert_eq!(found, [Some(9103), Some(9101), Some(9102)]);
        let found = learn(&mut ports(9100..=9199), &[2, 1, 101], now);
        assert_eq!(found, [Some(9102), Some(9101), Some(9103)]);
    }

    #[test]
    fn a_port_in_use_is_passed_over_and_the_range_wraps() {
        assert_eq!(learn(&mut ports(9149..=9150), &[1], Instant::now()), [Some(9149)]);
    }

    #[test]
    fn a_full_range_gives_up_only_a_port_that_was_long_abandoned() {
        let start = Instant::now();
        let mut ports = ports(9100..=9101);
        assert_eq!(learn(&mut ports, &[0, 1, 2], start), [Some(9100), Some(9101), None]);
        assert_eq!(learn(&mut ports, &[0, 2], start + ABANDONED_AFTER / 2), [Some(9100), None]);
        assert_eq!(learn(&mut ports, &[0, 2], start + ABANDONED_AFTER), [Some(9100), Some(9101)]);
        assert_eq!(ports.port_of(NodeId(1)), None);
    }
}
