//! A test plays both ends of each connection, for what a real broker or client won't do on cue.

mod broker;
pub mod capture;
mod consumer;
pub mod frames;
mod peer;
mod proxy;
pub mod replies;
mod script;

pub use broker::Broker;
pub use consumer::Consumer;
pub use peer::{Pair, Peer};
pub use proxy::connected;
pub use script::{APPLICATION, Call, Group, PASSWORD, Script};

pub const MIB: usize = 1 << 20;
