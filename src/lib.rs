//! lagtap is a program: a Kafka proxy that reports how far behind each consumer is, and whether it
//! commits correctly. Its interface is the command line, the metrics and the HTTP API.

mod counters;
mod engine;
mod finding;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod lag;
mod observation;
mod probe;
mod relay;
mod sabotage;
mod snapshot;
mod tap;
mod wire;
