//! A test plays both ends of each connection, and sees lagtap only from outside.

mod broker;
mod lagtap;
mod peer;

pub use broker::Broker;
pub use lagtap::{Lagtap, Launch};
pub use peer::{Pair, Peer};

pub const MIB: usize = 1 << 20;

/// One broker, lagtap with these options in front of it, and a connection through both.
pub fn connected(options: &[&str]) -> (Broker, Lagtap, Pair) {
    let broker = Broker::start(1);
    let lagtap = Launch::new(&broker).options(options).start();
    let pair = lagtap.connect(&broker);
    (broker, lagtap, pair)
}
