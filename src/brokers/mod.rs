//! The brokers' side: which brokers there are, and how to reach them. The relay and the prober both
//! stand on it.

mod address;
mod connection;
mod dial;
mod discovery;
mod error;
mod registry;
mod sasl;
pub mod stream;
pub mod tls;

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::{
        Arc, Mutex, OnceLock, Weak,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use tokio::{net::lookup_host, sync::watch};

use self::registry::MAX_BROKERS;
pub use self::{
    address::{Address, by_node, canonical},
    connection::{Connection, Connector},
    dial::{Dialled, Dialler, SETUP_TIMEOUT, SPEAKS_TLS, raise_file_limit, tls_error, tls_fix},
    discovery::Discovery,
    error::{Cause, Error, ErrorKind},
    registry::{BrokerRef, Cluster, Registry},
    sasl::{Mechanism, Sasl, login_backoff},
    stream::Stream,
    tls::{Identity, UpstreamTls},
};
use crate::{
    observation::{ClusterKey, NodeId},
    sync::lock,
};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The bootstrap servers. Empty if clusters are only met in traffic.
    pub upstream: Vec<Address>,
    pub tls: Option<UpstreamTls>,
    /// Resolve the brokers' names, to tell from a connection's destination which broker it is for.
    pub maps_sockets: bool,
}

/// Is told of changes to the registry, with no lock held.
pub trait Subscriber: Send + Sync {
    /// A response named these brokers of the `--upstream` cluster.
    fn upstream_named(self: Arc<Self>, brokers: &[(NodeId, Address)]);

    /// More is known of which socket address is which broker.
    fn sockets_mapped(&self);
}

pub struct Brokers {
    pub upstream: Vec<Address>,
    pub dialler: Dialler,
    registry: Mutex<Registry>,
    maps_sockets: bool,
    /// Spreads bootstrap connections over `upstream`, so that no one server can hold them all up.
    next_bootstrap: AtomicUsize,
    socket_map_version: AtomicU64,
    /// Signals that a broker wasn't at its registered address.
    stale: watch::Sender<()>,
    subscriber: OnceLock<Weak<dyn Subscriber>>,
}

impl Brokers {
    /// The error says why the TLS files can't be used. Never waits for Kafka.
    pub fn start(settings: Settings) -> Result<Arc<Self>, String> {
        // The prober keeps a connection to each broker.
        raise_file_limit(2 * MAX_BROKERS as u64);
        let brokers = Arc::new(Self {
            dialler: Dialler::new(settings.tls.map(tls::upstream).transpose()?),
            registry: Mutex::new(Registry::new(&settings.upstream)),
            upstream: settings.upstream,
            maps_sockets: settings.maps_sockets,
            next_bootstrap: AtomicUsize::default(),
            socket_map_version: AtomicU64::default(),
            stale: watch::Sender::default(),
            subscriber: OnceLock::new(),
        });
        let names = lock(&brokers.registry).names();
        brokers.resolve_soon(names);
        Ok(brokers)
    }

    /// There is one subscriber, which is the relay.
    pub fn subscribe(&self, subscriber: Weak<dyn Subscriber>) {
        self.subscriber.get_or_init(|| subscriber);
    }

    fn subscriber(&self) -> Option<Arc<dyn Subscriber>> {
        self.subscriber.get()?.upgrade()
    }

    pub fn cluster(&self, key: ClusterKey) -> Option<Cluster> {
        lock(&self.registry).get(key).cloned()
    }

    pub fn cluster_keys(&self) -> Vec<ClusterKey> {
        lock(&self.registry).all().iter().map(|cluster| cluster.key).collect()
    }

    pub fn saw_sasl(&self, key: ClusterKey) {
        lock(&self.registry).saw_sasl(key);
    }

    fn clients_use_sasl(&self) -> bool {
        lock(&self.registry).all().iter().any(|cluster| cluster.clients_use_sasl)
    }

    /// Takes in the brokers that a response of a known cluster names.
    pub fn learn(
        self: &Arc<Self>,
        key: ClusterKey,
        cluster_id: Option<&str>,
        brokers: &[(NodeId, Address)],
    ) {
        let changed = lock(&self.registry).learn(key, cluster_id, brokers);
        self.resolve_soon(changed);
        if let (ClusterKey::UPSTREAM, Some(subscriber)) = (key, self.subscriber()) {
            subscriber.upstream_named(brokers);
        }
    }

    /// Takes in a Metadata response from a socket whose cluster may not be known yet.
    pub fn learn_from(
        self: &Arc<Self>,
        socket: SocketAddr,
        cluster_id: Option<&str>,
        brokers: &[(NodeId, Address)],
    ) -> Option<BrokerRef> {
        let (before, key, after) = {
            let mut registry = lock(&self.registry);
            let before = registry.broker_at(socket);
            (before, registry.identify(socket, cluster_id, brokers)?, registry.broker_at(socket))
        };
        self.learn(key, cluster_id, brokers);
        if after != before {
            self.socket_map_changed();
        }
        after
    }

    /// A broker could not be reached, and may have a new address. Discovery then looks for it.
    pub fn mark_stale(&self) {
        self.stale.send_replace(());
    }

    /// A connection to the first bootstrap server to answer.
    pub async fn dial_upstream(&self) -> io::Result<Dialled> {
        let first = self.next_bootstrap.fetch_add(1, Relaxed) % self.upstream.len().max(1);
        let (last, first) = self.upstream.split_at(first);
        self.dialler.any(first.iter().chain(last)).await
    }

    pub fn broker_at(&self, socket: SocketAddr) -> Option<BrokerRef> {
        lock(&self.registry).broker_at(socket)
    }

    /// What the broker at `socket` calls itself, as far as is known.
    pub fn name_of(&self, socket: SocketAddr) -> Address {
        lock(&self.registry).name(socket)
    }

    /// Rises whenever [`broker_at`](Self::broker_at) may give another answer.
    pub fn socket_map_version(&self) -> u64 {
        self.socket_map_version.load(Relaxed)
    }

    /// A client resolves the same names at the same time, and lagtap sees only the result.
    fn resolve_soon(self: &Arc<Self>, names: Vec<(BrokerRef, Address)>) {
        if !self.maps_sockets {
            return;
        }
        let mut unresolved = Vec::new();
        for (broker, name) in names {
            match name.host.parse::<IpAddr>() {
                Ok(ip) => self.locate((ip, name.port).into(), broker, &name),
                Err(_) => unresolved.push((broker, name)),
            }
        }
        if !unresolved.is_empty() {
            let brokers = self.clone();
            tokio::spawn(async move { brokers.resolve(unresolved).await });
        }
    }

    pub async fn resolve_all(&self) {
        let names = lock(&self.registry).names();
        self.resolve(names).await;
    }

    async fn resolve(&self, names: Vec<(BrokerRef, Address)>) {
        for (broker, name) in names {
            let sockets = lookup_host((&*name.host, name.port)).await;
            for socket in sockets.into_iter().flatten() {
                self.locate(socket, broker, &name);
            }
        }
    }

    fn locate(&self, socket: SocketAddr, broker: BrokerRef, name: &Address) {
        if lock(&self.registry).locate(canonical(socket), broker, name) {
            self.socket_map_changed();
        }
    }

    fn socket_map_changed(&self) {
        self.socket_map_version.fetch_add(1, Relaxed);
        self.subscriber().inspect(|subscriber| subscriber.sockets_mapped());
    }
}
