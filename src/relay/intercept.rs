//! Intercept mode: where a redirected connection was going, and which broker that is.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpStream, lookup_host};

use super::{
    Address, Shared, Stream,
    accept::{self, Listener, Route},
    canonical,
    clusters::BrokerRef,
    errors::ConnectionError,
    lock,
    stream::opens_with_tls,
};
use crate::observation::NodeId;

/// A redirect leads to the loopback address of the connection's own family, so both are served.
pub fn bind(address: SocketAddr) -> io::Result<Vec<Listener>> {
    if !cfg!(target_os = "linux") {
        return Err(io::Error::new(io::ErrorKind::Unsupported, "intercept mode needs Linux"));
    }
    let first = bind_one_family(address)?;
    let twin: Option<IpAddr> = match address.ip() {
        IpAddr::V4(Ipv4Addr::LOCALHOST) => Some(Ipv6Addr::LOCALHOST.into()),
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Some(Ipv6Addr::UNSPECIFIED.into()),
        IpAddr::V6(Ipv6Addr::LOCALHOST) => Some(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Some(Ipv4Addr::UNSPECIFIED.into()),
        _ => None,
    };
    let twin = match twin.map(|ip| bind_one_family((ip, first.address.port()).into())) {
        // Redirected traffic would go to whatever has the port.
        Some(Err(error)) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
        twin => twin.and_then(Result::ok),
    };
    Ok([first].into_iter().chain(twin).collect())
}

fn bind_one_family(address: SocketAddr) -> io::Result<Listener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    accept::listen(socket, address)
}

pub async fn route(
    shared: &Shared,
    socket: TcpStream,
    peer: SocketAddr,
    local: SocketAddr,
) -> Option<Route> {
    // A connection that wasn't redirected has lagtap's own address as its destination.
    let Some(destination) = original_destination(&socket, local).filter(|&to| to != local) else {
        shared.report(ConnectionError::NotRedirected(peer));
        return None;
    };
    if shared.dialler.is_own(peer, destination) {
        shared.report(ConnectionError::RedirectLoop);
        return None;
    }
    let adds_tls = shared.dialler.uses_tls() && !opens_with_tls(&socket).await.ok()?;
    let name = lock(&shared.clusters).name(destination);
    let mut dialled = shared.dialler.plain(&name, vec![destination]).await;
    if adds_tls && let Ok(plain) = dialled {
        dialled = shared.dialler.secure(plain).await;
    }
    let broker = dialled.inspect_err(|_| shared.report(ConnectionError::Unreachable)).ok()?;
    // Only this namespace's own traffic is redirected to loopback. The kernel picked its source
    // address for the route to the broker, so one client may show several.
    let host = if local.ip().is_loopback() { Ipv4Addr::LOCALHOST.into() } else { peer.ip() };
    Some(Route { client: Stream::Plain(socket), host, broker, place: None })
}

#[cfg(target_os = "linux")]
fn original_destination(socket: &TcpStream, local: SocketAddr) -> Option<SocketAddr> {
    let socket = socket2::SockRef::from(socket);
    let found = if local.is_ipv4() { socket.original_dst_v4() } else { socket.original_dst_v6() };
    found.ok()?.as_socket().map(canonical)
}

#[cfg(not(target_os = "linux"))]
fn original_destination(_: &TcpStream, _: SocketAddr) -> Option<SocketAddr> {
    None
}

impl Shared {
    /// The client resolves the same names at the same time, and lagtap sees only the result.
    pub(super) fn resolve_soon(self: &Arc<Self>, names: Vec<(BrokerRef, Address)>) {
        if !self.intercepts {
            return;
        }
        let mut unresolved = Vec::new();
        for (place, name) in names {
            match name.host.parse::<IpAddr>() {
                Ok(ip) => self.locate((ip, name.port).into(), place, &name),
                Err(_) => unresolved.push((place, name)),
            }
        }
        if !unresolved.is_empty() {
            let shared = self.clone();
            tokio::spawn(async move { shared.resolve(unresolved).await });
        }
    }

    pub(super) async fn resolve(&self, names: Vec<(BrokerRef, Address)>) {
        for (place, name) in names {
            let sockets = lookup_host((&*name.host, name.port)).await;
            for socket in sockets.into_iter().flatten() {
                self.locate(socket, place, &name);
            }
        }
    }

    fn locate(&self, socket: SocketAddr, place: BrokerRef, name: &Address) {
        if lock(&self.clusters).locate(canonical(socket), place, name) {
            self.places_changed();
        }
    }

    /// Takes in a Metadata response from a socket whose cluster may not be known yet.
    pub(super) fn meet(
        self: &Arc<Self>,
        socket: SocketAddr,
        cluster_id: Option<&str>,
        brokers: &[(NodeId, Address)],
    ) -> Option<BrokerRef> {
        let (before, key, place) = {
            let mut clusters = lock(&self.clusters);
            let before = clusters.place(socket);
            (before, clusters.identify(socket, cluster_id, brokers)?, clusters.place(socket))
        };
        self.learn(key, cluster_id, brokers);
        if place != before {
            self.places_changed();
        }
        place
    }

    fn places_changed(&self) {
        self.places_learnt.fetch_add(1, Relaxed);
        self.lenders.wake_all();
    }
}
