//! From the client to the broker: how far a decoder has got in the requests.

use super::{
    held::Held,
    opening::{LENGTH, Opening},
    pending::Pending,
};
use crate::protocol::wire::{AcksReader, Api, RequestHeader};

/// Text and TLS both read as a length above this, and no conversation opens with such a request.
pub const LONGEST_FIRST_REQUEST: usize = 128 << 20;

/// Kafka's keys end below 100, and its versions below 20. Text reads as far more than these.
const PLAUSIBLE_KEYS: std::ops::Range<i16> = 0..256;
const PLAUSIBLE_VERSIONS: std::ops::Range<i16> = 0..32;

#[derive(Default)]
pub struct Requests {
    pub opening: Opening<{ LENGTH + RequestHeader::LEN }>,
    pub request: Option<Box<Request>>,
    pub any: bool,
    /// Of the latest request.
    pub last_length: usize,
    /// After SaslHandshake v0 come tokens with no header, and nothing marks the last of them.
    pub bare_tokens: bool,
}

impl Requests {
    pub fn is_between_frames(&self) -> bool {
        self.opening.is_empty() && self.request.is_none()
    }

    /// Drops the part of a request that has been read.
    pub fn forget_frame(&mut self) {
        (self.opening, self.request) = Default::default();
    }

    pub fn skippable(&self) -> usize {
        match self.request.as_deref() {
            Some(Request { left, reading: Reading::Nothing | Reading::Unacknowledged, .. }) => {
                *left
            }
            _ => 0,
        }
    }
}

pub struct Request {
    pub left: usize,
    /// `None` for a bare token.
    pub pending: Option<Pending>,
    pub reading: Reading,
}

pub enum Reading {
    Nothing,
    Acks(AcksReader),
    /// With `acks=0` there will be no response.
    Unacknowledged,
    Whole(Held),
}

pub fn is_plausible(api: Api) -> bool {
    PLAUSIBLE_KEYS.contains(&api.key) && PLAUSIBLE_VERSIONS.contains(&api.version)
}
