//! The lagtap binary as a user meets it: options, messages, exit statuses, HTTP, and the manual.
//! It needs no Java.

mod http;
mod manual;
mod names;
mod run;
mod serving;
mod stage;
mod usage;

#[path = "../../src/tap/tests/frames.rs"]
mod frames;

/// The parts of the end-to-end kit that need neither Java nor librdkafka.
#[path = "../e2e/src"]
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
mod kit {
    #[path = "lagtap/metrics.rs"]
    pub mod metrics;
    pub mod ports;
    pub mod process;
    pub mod wait;
}

use kit::{
    process::scratch_dir,
    wait::{eventually, eventually_some},
};

type Properties<'a> = &'a [(&'a str, &'a str)];
