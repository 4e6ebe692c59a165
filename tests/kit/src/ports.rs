//! Loopback ports that stay ours while a server restarts.

use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::ops::Range;

use rustix::net::{AddressFamily, SocketType, bind, socket, sockopt};

/// Above lagtap's defaults, and below the ports that the kernel gives to outgoing connections.
const CANDIDATES: Range<u16> = 20_000..32_000;

/// A run of free TCP ports. Binding the UDP ports of the same numbers is the reservation: other
/// test processes respect it, and it ends with this one.
#[derive(Debug)]
pub struct Ports {
    first: u16,
    claims: Vec<UdpSocket>,
}

impl Ports {
    pub fn reserve(count: u16) -> Self {
        let claim = |port| {
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
            can_bind(port).is_ok().then_some(claim)
        };
        std::iter::repeat_with(|| fastrand::u16(CANDIDATES.start..CANDIDATES.end - count))
            .take(1000)
            .find_map(|first| {
                let claims = (first..first + count).map(claim).collect::<Option<_>>()?;
                Some(Self { first, claims })
            })
            .unwrap_or_else(|| panic!("no {count} free ports in a row within {CANDIDATES:?}"))
    }

    pub fn port(&self, index: u16) -> u16 {
        assert!(usize::from(index) < self.claims.len(), "port {index} isn't reserved");
        self.first + index
    }

    /// `127.0.0.1:PORT`
    pub fn address(&self, index: u16) -> String {
        format!("127.0.0.1:{}", self.port(index))
    }
}

/// Binds but doesn't listen: a child that another thread is just forking may keep a copy of the
/// socket, and one that listened would then shut out the real server.
fn can_bind(port: u16) -> rustix::io::Result<()> {
    let socket = socket(AddressFamily::INET, SocketType::STREAM, None)?;
    sockopt::set_socket_reuseaddr(&socket, true)?;
    bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))
}
