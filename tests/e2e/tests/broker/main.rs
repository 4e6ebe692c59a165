//! lagtap between real clients and one shared cluster of three real brokers.

mod backlog;
mod compat;
mod demo;
mod findings;
mod framing;
mod incidents;
mod offsets;
mod probes;
mod random;
mod scale;
mod scene;
mod transparency;
mod watch;
