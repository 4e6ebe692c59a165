//! Connections to brokers, and one log message for each outage.

use std::{
    collections::HashSet,
    fmt::Display,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::{ClientConfig, pki_types::ServerName};
use socket2::{Domain, Socket, Type};
use tokio::{
    net::{TcpStream, lookup_host},
    time::timeout,
};
use tokio_rustls::TlsConnector;

use super::{Address, Stream, canonical, stream::tune, tls::Reloading};
use crate::sync::lock;

/// The Java client's own `socket.connection.setup.timeout.ms`. It applies to TCP and TLS each.
pub const SETUP_TIMEOUT: Duration = Duration::from_secs(10);

/// The cause and the fix.
pub const SPEAKS_TLS: (&str, &str) =
    ("it speaks TLS, and lagtap dialled it in plaintext", "add --upstream-tls");

/// How long one address has to answer before the next is tried beside it (RFC 8305).
const STAGGER: Duration = Duration::from_millis(250);

/// More brokers than any cluster has. Past it outages are forgotten, and so logged again.
const MAX_OUTAGES: usize = 4096;

/// lagtap's open sockets, each by its own address and the one it dialled.
type OwnSockets = Arc<Mutex<HashSet<(SocketAddr, SocketAddr)>>>;

pub struct Dialler {
    tls: Option<Reloading<ClientConfig>>,
    outages: Mutex<HashSet<(Address, Outage)>>,
    own: OwnSockets,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Outage {
    Unreachable,
    /// It accepts connections, but they are of no use.
    Unusable,
}

pub struct Dialled {
    pub stream: Stream,
    pub peer: SocketAddr,
    pub address: Address,
    _own: OwnSocket,
}

struct OwnSocket(OwnSockets, (SocketAddr, SocketAddr));

impl Drop for OwnSocket {
    fn drop(&mut self) {
        lock(&self.0).remove(&self.1);
    }
}

impl Dialler {
    pub fn new(tls: Option<Reloading<ClientConfig>>) -> Self {
        Self { tls, outages: Mutex::default(), own: OwnSockets::default() }
    }

    pub fn uses_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Whether a connection that was accepted is one that lagtap dialled: a loop.
    pub fn is_own(&self, from: SocketAddr, to: SocketAddr) -> bool {
        lock(&self.own).contains(&(from, to))
    }

    /// The first of the addresses to answer.
    pub async fn any(&self, addresses: impl Iterator<Item = &Address>) -> io::Result<Dialled> {
        let attempts = addresses.map(|address| async move {
            let sockets = timeout(SETUP_TIMEOUT, lookup_host((&*address.host, address.port))).await;
            let sockets = sockets.unwrap_or_else(|late| Err(late.into())).inspect_err(|error| {
                let fix = "lagtap must be able to resolve --upstream and every name in the \
                           brokers' advertised.listeners";
                self.report(address, Outage::Unreachable, error, fix);
            })?;
            self.secure(self.plain(address, sockets.collect()).await?).await
        });
        first_of(attempts.collect()).await
    }

    /// A TCP connection to the broker called `address`, at one of its `sockets`.
    pub async fn plain(&self, address: &Address, sockets: Vec<SocketAddr>) -> io::Result<Dialled> {
        let attempts = sockets.into_iter().map(|peer| self.connect(address, peer)).collect();
        let dialled = timeout(SETUP_TIMEOUT, first_of(attempts)).await;
        let dialled = dialled.unwrap_or_else(|late| Err(late.into())).inspect_err(|error| {
            let fix = match rustix::io::Errno::from_io_error(error) {
                Some(rustix::io::Errno::MFILE) => "raise lagtap's limit on open files",
                _ => {
                    "check that the broker is up, and that --upstream and its \
                     advertised.listeners can be reached from here"
                }
            };
            self.report(address, Outage::Unreachable, error, fix);
        })?;
        self.recover(address, Outage::Unreachable);
        Ok(dialled)
    }

    async fn connect(&self, address: &Address, peer: SocketAddr) -> io::Result<Dialled> {
        let socket = Socket::new(Domain::for_address(peer), Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        let own = {
            // Held from before the connect, or another thread could accept it first.
            let mut own = lock(&self.own);
            let in_progress = Some(rustix::io::Errno::INPROGRESS.raw_os_error());
            match socket.connect(&peer.into()) {
                Err(error) if error.raw_os_error() != in_progress => return Err(error),
                _ => {}
            }
            let local = socket.local_addr()?.as_socket().ok_or(io::ErrorKind::Unsupported)?;
            let ends = (canonical(local), canonical(peer));
            own.insert(ends);
            OwnSocket(self.own.clone(), ends)
        };
        let socket = TcpStream::from_std(socket.into())?;
        socket.writable().await?;
        if let Some(error) = socket.take_error()? {
            return Err(error);
        }
        tune(&socket);
        Ok(Dialled { stream: Stream::Plain(socket), peer, address: address.clone(), _own: own })
    }

    /// Adds TLS, if that is configured.
    pub async fn secure(&self, mut dialled: Dialled) -> io::Result<Dialled> {
        dialled.stream = match (&self.tls, dialled.stream) {
            (Some(tls), Stream::Plain(socket)) => {
                let handshake = async {
                    let name = ServerName::try_from(dialled.address.host.clone());
                    let name = name.map_err(io::Error::other)?;
                    let connect = TlsConnector::from(tls.current()).connect(name, socket);
                    timeout(SETUP_TIMEOUT, connect).await?
                };
                let tls = Box::pin(handshake).await.inspect_err(|error| {
                    let cause = format_args!("the TLS handshake failed: {error}");
                    self.unusable(&dialled.address, cause, tls_fix(error));
                })?;
                Stream::Tls(Box::new(tls.into()))
            }
            (_, stream) => stream,
        };
        Ok(dialled)
    }

    /// Logged once, until the broker has [`answered`](Self::answered).
    pub fn unusable(&self, address: &Address, cause: impl Display, fix: &str) {
        self.report(address, Outage::Unusable, cause, fix);
    }

    pub fn answered(&self, address: &Address) {
        self.recover(address, Outage::Unusable);
    }

    fn report(&self, address: &Address, outage: Outage, cause: impl Display, fix: &str) {
        let mut outages = lock(&self.outages);
        if outages.len() >= MAX_OUTAGES {
            outages.clear();
        }
        let is_new = outages.insert((address.clone(), outage));
        drop(outages);
        if is_new {
            tracing::warn!("can't reach the broker at {address}: {cause}; {fix}");
        } else {
            tracing::debug!("the broker at {address} is still out of reach: {cause}");
        }
    }

    fn recover(&self, address: &Address, outage: Outage) {
        if lock(&self.outages).remove(&(address.clone(), outage)) {
            tracing::info!("the broker at {address} is back");
        }
    }
}

pub fn tls_error(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

pub fn tls_fix(error: &io::Error) -> &'static str {
    use rustls::{CertificateError::*, Error::*};
    match tls_error(error) {
        Some(InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
            "its certificate must list this name among its subject alternative names"
        }
        Some(InvalidCertificate(Expired | ExpiredContext { .. })) => "renew its certificate",
        Some(InvalidCertificate(_)) => "give --upstream-ca the CA that signed its certificate",
        Some(AlertReceived(_)) => {
            "if it asks for a client certificate, give --upstream-cert and --upstream-key one \
             that it trusts"
        }
        _ => "if that port is plaintext, leave out --upstream-tls",
    }
}

/// Starts each attempt when the one before has failed or is slow, so that an address that drops
/// packets costs a moment and not a timeout.
async fn first_of<T>(attempts: Vec<impl Future<Output = io::Result<T>>>) -> io::Result<T> {
    let mut waiting = attempts.into_iter();
    let mut running = FuturesUnordered::new();
    let mut failure = io::Error::new(io::ErrorKind::NotFound, "no address to dial");
    loop {
        running.extend(waiting.next());
        match timeout(STAGGER, running.next()).await {
            Ok(Some(Ok(done))) => return Ok(done),
            Ok(Some(Err(error))) => failure = error,
            Ok(None) => return Err(failure),
            Err(_slow) => {}
        }
    }
}

/// Returns the limit then in force. The usual soft limit of 1,024 is only there for `select`.
pub fn raise_file_limit(wanted: u64) -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.unwrap_or(u64::MAX);
    let raised = wanted.min(maximum.unwrap_or(u64::MAX));
    let limit = Rlimit { current: Some(raised), maximum };
    if raised > current && setrlimit(Resource::Nofile, limit).is_ok() { raised } else { current }
}
