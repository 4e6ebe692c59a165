//! The lagtap binary between a scripted client and a scripted broker: what a real broker or client
//! won't do on cue. It needs no Java.

mod addresses;
mod borrowing;
mod closing;
mod failing_open;
mod limits;
mod script;
mod state;
mod streaming;
mod tls;

#[path = "../../src/tap/tests/frames.rs"]
mod frames;

/// The parts of the end-to-end kit that need neither Java nor librdkafka.
#[path = "../e2e/src"]
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
mod kit {
    #[path = "cluster/certs.rs"]
    pub mod certs;
    #[path = "lagtap/metrics.rs"]
    pub mod metrics;
    pub mod ports;
    pub mod process;
    pub mod wait;
}

use kit::{
    process::scratch_dir,
    wait::{eventually, eventually_eq, eventually_some},
};

type Properties<'a> = &'a [(&'a str, &'a str)];
