//! Sockets: listeners, broker ports, TLS, intercept, and moving the bytes.

mod accept;
mod admission;
mod borrow;
mod clusters;
mod connection;
mod dial;
mod discover;
mod errors;
mod flow;
mod intercept;
mod network;
mod pipe;
mod pipe_peek;
mod ports;
mod reporter;
pub mod rules;
mod settings;
mod state;
mod stream;
mod tls;

use std::{
    io,
    net::SocketAddr,
    ops::RangeInclusive,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, AtomicUsize},
    },
    time::Duration,
};

use rustls::ServerConfig;
use tokio::{
    sync::{Notify, watch},
    task::JoinHandle,
    time::timeout,
};

use self::{
    accept::ListenerKind, admission::Admission, borrow::Lenders, clusters::Clusters, dial::Dialler,
    ports::Ports, tls::Reloading,
};
pub use self::{
    borrow::{Loan, LoanError, Towards},
    clusters::Cluster,
    dial::{Dialled, tls_error, tls_fix},
    network::Network,
    settings::{Address, BrokerPorts, Identity, ListenTls, Settings, UpstreamTls},
    stream::Stream,
};
use crate::{counters::Counters, engine::Engine, observation::ClusterKey};

/// How many ports follow `--listen` when `--broker-ports` isn't given.
const DEFAULT_BROKER_PORTS: u16 = 100;

/// How long an exit waits for the state to reach a disk that may be stuck.
const SAVE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}")]
    Tls(String),
    #[error("can't listen on {address} ({option}): {source}; {}", bind_fix(source))]
    Bind { option: &'static str, address: SocketAddr, source: io::Error },
}

impl StartError {
    pub fn is_config(&self) -> bool {
        matches!(self, Self::Tls(_))
    }
}

fn bind_fix(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::AddrInUse => "stop what is using that port, or choose another",
        io::ErrorKind::PermissionDenied => "choose a port above 1023",
        _ => "choose an address of this machine",
    }
}

pub struct Relay {
    shared: Arc<Shared>,
    listening: Option<SocketAddr>,
    intercepting: Option<SocketAddr>,
    saving: Option<JoinHandle<()>>,
}

/// What all connections have in common. No lock is held while another is taken, or over an await.
struct Shared {
    engine: Engine,
    counters: Arc<Counters>,
    upstream: Vec<Address>,
    /// Spreads bootstrap connections over `upstream`, so that no one server can hold them all up.
    bootstraps: AtomicUsize,
    advertise_host: String,
    max_frame: usize,
    listen_tls: Option<Reloading<ServerConfig>>,
    dialler: Dialler,
    admission: Admission,
    clusters: Mutex<Clusters>,
    /// Only in rewrite mode.
    ports: Option<Mutex<Ports>>,
    lenders: Lenders,
    intercepts: bool,
    /// Rises whenever more is known of which socket address is which broker.
    places_learnt: AtomicU64,
    /// A broker wasn't where it was said to be. One is for the relay, and one for the prober.
    brokers_in_doubt: [Notify; 2],
}

impl Relay {
    /// Binds the listeners and serves them in tasks of the current runtime. Never waits for Kafka.
    pub fn start(
        settings: Settings,
        engine: Engine,
        counters: Arc<Counters>,
    ) -> Result<Self, StartError> {
        let upstream_tls = settings.upstream_tls.clone().map(tls::upstream).transpose();
        let listen_tls = settings.listen_tls.clone().map(tls::listener).transpose();
        let dialler = Dialler::new(upstream_tls.map_err(StartError::Tls)?);
        let listen_tls = listen_tls.map_err(StartError::Tls)?;
        let failed = |option, address| move |source| StartError::Bind { option, address, source };
        let bootstrap = settings
            .listen
            .map(|address| accept::bind(address).map_err(failed("--listen", address)))
            .transpose()?;
        let redirected = settings
            .intercept_listen
            .map(|address| intercept::bind(address).map_err(failed("--intercept-listen", address)))
            .transpose()?
            .unwrap_or_default();
        let listening = bootstrap.as_ref().map(|listener| listener.address);
        let intercepting = redirected.first().map(|listener| listener.address);

        let ports = listening.map(|bound| Ports::new(bound, port_range(&settings)));
        let advertise_host = settings.advertise_host.or(listening.map(|at| at.ip().to_string()));
        let shared = Arc::new(Shared {
            engine,
            counters,
            bootstraps: AtomicUsize::default(),
            advertise_host: advertise_host.unwrap_or_default(),
            max_frame: settings.max_frame,
            listen_tls,
            dialler,
            admission: Admission::new(settings.max_connections),
            clusters: Mutex::new(Clusters::new(&settings.upstream)),
            upstream: settings.upstream,
            ports: ports.map(Mutex::new),
            lenders: Lenders::default(),
            intercepts: intercepting.is_some(),
            places_learnt: AtomicU64::default(),
            brokers_in_doubt: Default::default(),
        });

        let saving = settings.state_dir.zip(shared.ports.as_ref()).map(|(directory, ports)| {
            let (saved, changes) = watch::channel(Vec::new());
            let entries = state::load(&directory, &shared.upstream);
            lock(ports).restore(&entries, saved, &mut |at| accept::open_broker_port(&shared, at));
            let brokers = lock(ports).brokers();
            lock(&shared.clusters).learn(ClusterKey::UPSTREAM, None, &brokers);
            state::keep(directory, shared.upstream.clone(), changes)
        });
        if let Some(listener) = bootstrap {
            accept::serve(&shared, listener, ListenerKind::Bootstrap);
            tokio::spawn(discover::keep_ports_known(shared.clone()));
        }
        for listener in redirected {
            accept::serve(&shared, listener, ListenerKind::Redirected);
        }
        let names = lock(&shared.clusters).names();
        shared.resolve_soon(names);
        Ok(Self { shared, listening, intercepting, saving })
    }

    pub fn intercepting(&self) -> Option<SocketAddr> {
        self.intercepting
    }

    /// What a client's `bootstrap.servers` should be.
    pub fn bootstrap(&self) -> Option<Address> {
        let host = self.shared.advertise_host.clone();
        self.listening.map(|bound| Address { host, port: bound.port() })
    }

    pub fn network(&self) -> Network {
        Network(self.shared.clone())
    }

    /// Goes on relaying and accepting until no client is left or `patience` is over. Returns how
    /// many connections it then cut. The engine has been told of the end of every one.
    pub async fn drain(self, patience: Duration) -> usize {
        let admission = &self.shared.admission;
        let _ = timeout(patience, admission.empty()).await;
        let cut = admission.close();
        admission.empty().await;
        if let Some((saving, ports)) = self.saving.zip(self.shared.ports.as_ref()) {
            lock(ports).stop_saving();
            let _ = timeout(SAVE_PATIENCE, saving).await;
        }
        cut
    }
}

/// `None` leaves the choice to the system.
fn port_range(settings: &Settings) -> Option<RangeInclusive<u16>> {
    match (&settings.broker_ports, settings.listen?.port()) {
        (BrokerPorts::Range(range), _) => Some(range.clone()),
        (BrokerPorts::Free, _) | (BrokerPorts::AfterListen, 0) => None,
        (BrokerPorts::AfterListen, port) => {
            Some(port.saturating_add(1)..=port.saturating_add(DEFAULT_BROKER_PORTS))
        }
    }
}

/// One connection's panic must not take the others with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A dual-stack socket shows an IPv4 peer as `::ffff:a.b.c.d`.
fn canonical(socket: SocketAddr) -> SocketAddr {
    SocketAddr::new(socket.ip().to_canonical(), socket.port())
}
