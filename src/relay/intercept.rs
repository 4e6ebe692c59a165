//! Intercept mode: where a redirected connection was going.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use socket2::{Domain, Socket, Type};
use tokio::net::TcpStream;

use super::{
    Shared,
    accept::{self, Listener, Route},
    errors::ConnectionError,
};
use crate::brokers::{Stream, canonical, stream::opens_with_tls};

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
    if shared.brokers.dialler.is_own(peer, destination) {
        shared.report(ConnectionError::RedirectLoop);
        return None;
    }
    let adds_tls = shared.brokers.dialler.uses_tls() && !opens_with_tls(&socket).await.ok()?;
    let name = shared.brokers.name_of(destination);
    let mut dialled = shared.brokers.dialler.plain(&name, vec![destination]).await;
    if adds_tls && let Ok(plain) = dialled {
        dialled = shared.brokers.dialler.secure(plain).await;
    }
    let broker = dialled.inspect_err(|_| shared.report(ConnectionError::Unreachable)).ok()?;
    // Only this namespace's own traffic is redirected to loopback. The kernel picked its source
    // address for the route to the broker, so one client may show several.
    let host = if local.ip().is_loopback() { Ipv4Addr::LOCALHOST.into() } else { peer.ip() };
    Some(Route { client: Stream::Plain(socket), host, broker, target: None })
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
