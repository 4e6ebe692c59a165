//! Kafka's bytes: what is done for each API, and bounded readers for the few fields that matter.
//!
//! A *frame* is everything after the 4-byte length, header included. Nothing here has a socket or a
//! clock, allocates from a count on the wire, or panics on wire data. `kafka-protocol` only encodes:
//! its decoders abort the process on a bad count, and lack the oldest and newest versions.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing))]

mod addresses;
mod api;
pub mod batch_header;
mod header;
mod malformed;
mod names;
mod observe;
mod reader;
pub mod request;
mod sasl;
mod scan;
#[cfg(test)]
mod tests;
mod versions;

pub use self::{
    addresses::{Addresses, Broker},
    api::{Api, OnRequest, OnResponse, api_name, key},
    header::{RequestHeader, client_id, correlation_id, throttled},
    malformed::{Malformed, Result},
    names::bounded,
    observe::ObservedRequest,
    reader::TRUNCATED,
    sasl::SaslReply,
    scan::{AcksReader, Scanned, Scanner, TopicScanner},
    versions::{Versions, cap_versions},
};
