//! lagtap is a program: a Kafka proxy that reports how far behind each consumer is, and whether it
//! commits correctly. Its interface is the command line, the metrics and the HTTP API.

mod admin;
mod app;
mod audit;
mod brokers;
mod capture;
mod checkpoints;
mod cli;
mod config;
mod counters;
mod delivery;
mod engine;
mod failpoints;
mod failure;
mod finding;
#[cfg(any(test, feature = "internals"))]
#[doc(hidden)]
pub mod internals;
mod lag;
mod memory;
mod observation;
mod otlp;
mod output;
mod probe;
mod relay;
mod report;
#[cfg(test)]
mod samples;
mod snapshot;
mod state_dir;
mod sync;
mod tap;
mod wire;

pub use cli::main;
