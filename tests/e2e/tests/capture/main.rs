//! `sniff`, `analyze` and `run --sniff` on real Kafka, in network namespaces that the tests make.
//! They need root, and `make test-capture` runs them.

#![cfg(target_os = "linux")]

mod run_sniff;
mod sniff;
