//! What the relay is told by its user.

use std::{fmt, net::SocketAddr, ops::RangeInclusive, path::PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct Settings {
    /// May be empty only without `listen`.
    pub upstream: Vec<Address>,
    pub listen: Option<SocketAddr>,
    pub broker_ports: BrokerPorts,
    /// `None` stands for the IP address of `listen`.
    pub advertise_host: Option<String>,
    pub intercept_listen: Option<SocketAddr>,
    pub state_dir: Option<PathBuf>,
    pub upstream_tls: Option<UpstreamTls>,
    pub listen_tls: Option<ListenTls>,
    pub max_connections: usize,
    pub max_frame: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            upstream: Vec::new(),
            listen: None,
            broker_ports: BrokerPorts::AfterListen,
            advertise_host: None,
            intercept_listen: None,
            state_dir: None,
            upstream_tls: None,
            listen_tls: None,
            max_connections: 10_000,
            max_frame: 32 << 20,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BrokerPorts {
    /// The 100 after the bootstrap port, or free ones if that was left to the system too.
    AfterListen,
    Range(RangeInclusive<u16>),
    Free,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpstreamTls {
    /// `None` stands for the system's roots.
    pub ca: Option<PathBuf>,
    pub identity: Option<Identity>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListenTls {
    pub identity: Identity,
    pub client_ca: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address {
    /// A name, or an IP address without brackets.
    pub host: String,
    pub port: u16,
}

impl From<SocketAddr> for Address {
    fn from(socket: SocketAddr) -> Self {
        Self { host: socket.ip().to_string(), port: socket.port() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A broker chooses its own name, and this goes into logs.
        let host = self.host.escape_debug();
        if self.host.contains(':') {
            write!(f, "[{host}]:{}", self.port)
        } else {
            write!(f, "{host}:{}", self.port)
        }
    }
}
