//! One connection's conversation in, observations out. No sockets and no clock.
//!
//! Both directions are fed in chunks cut anywhere. Requests are never changed. Responses come back
//! as the bytes to send on, which are nearly always the chunk itself.

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

mod authentication;
mod edit;
mod opening;
mod pending;
mod requests;
mod response;
mod responses;
#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::{
    authentication::Authentication,
    pending::{Pending, Queue},
    requests::Requests,
    responses::Responses,
};
use crate::{
    failpoints,
    observation::{Moment, Name, NodeId, Observation},
    wire::{Addresses, Api, Malformed, RequestHeader, Versions},
};

/// What a tap needs from its surroundings, and tells them.
pub trait Host {
    fn requested(&mut self, api: Api);
    fn observe(&mut self, client_id: &Name, asked: Moment, answered: Moment, what: Observation);
    /// A frame was relayed but not understood.
    fn missed(&mut self, api: Api, why: Miss);
    /// From here on the connection passes through unread. Never when rewriting.
    fn blinded(&mut self, fault: Fault);
    fn advertised(&mut self, versions: Versions);
    fn authenticating(&mut self);
    /// Called before the response's observations, and before any `local_address` for it.
    fn named(&mut self, addresses: &Addresses);
    /// What clients are to be told in place of this broker's address.
    fn local_address(&self, node: NodeId) -> Option<(&str, u16)>;
    /// The answer to the request that was lent, without its length; `None` if it was too large.
    fn repaid(&mut self, answer: Option<Vec<u8>>);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Miss {
    #[error("it is malformed ({0})")]
    Malformed(#[from] Malformed),
    #[error("it is larger than --max-frame")]
    Oversize,
    #[error("its version is newer than this lagtap knows")]
    TooNew,
    #[error("of a bug in lagtap")]
    Panic,
}

/// Why a conversation can't be followed any further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    ClientSpeaksTls,
    BrokerSpeaksTls,
    NotKafka,
    LostFraming(&'static str),
    /// Passing this response on unchanged would lead the client around lagtap.
    Rewrite(Api, Miss),
    NoPort(NodeId),
}

pub struct Tap {
    /// In rewrite mode a fault closes the connection. Otherwise nothing depends on lagtap's
    /// understanding, and the bytes go on unread.
    rewriting: bool,
    max_frame: usize,
    requests: Requests,
    responses: Responses,
    pending: Queue,
    authentication: Authentication,
    client_id: Name,
    client_has_closed: bool,
}

impl Tap {
    pub fn new(rewriting: bool, max_frame: usize) -> Self {
        Self {
            rewriting,
            max_frame,
            requests: Requests::default(),
            responses: Responses::default(),
            pending: Queue::default(),
            authentication: Authentication::default(),
            client_id: Name::default(),
            client_has_closed: false,
        }
    }

    /// No more requests should be read until some are answered.
    pub fn is_full(&self) -> bool {
        self.pending.is_full()
    }

    pub fn has_answered(&self) -> bool {
        self.responses.any
    }

    pub fn was_never_answered(&self) -> bool {
        !self.responses.any && !self.pending.is_empty()
    }

    pub fn is_blind(&self) -> bool {
        self.requests.blind
    }

    /// Whether the client may still be waiting for something.
    pub fn owes_client(&self) -> bool {
        let answering = self.responses.answer.as_ref().map(|answer| &answer.pending);
        self.pending.iter().chain(answering).any(|pending| !pending.lent)
    }

    /// Until when a request of lagtap's own can't upset authentication.
    pub fn lendable_until(&self) -> Option<Moment> {
        let open = !self.requests.blind && !self.client_has_closed;
        self.authentication.safe_until().filter(|_| open)
    }

    /// Expects an answer to `request`, a frame with its length, if it may be sent right now.
    ///
    /// The broker answers in order, so behind a long poll or a JoinGroup it could be handled
    /// minutes late, after the session's expiry, which would close the client's connection.
    pub fn lend(&mut self, request: &[u8], now: Moment) -> bool {
        let idle = self.requests.is_between_frames()
            && self.responses.is_idle()
            && self.pending.is_empty();
        let safe = idle && self.lendable_until().is_some_and(|until| now < until);
        let header = request.get(opening::LENGTH..).and_then(RequestHeader::peek);
        let Some(header) = header.filter(|_| safe) else { return false };
        self.pending.push(Pending { lent: true, ..Pending::new(header, &self.client_id, now) });
        true
    }

    /// The client will send no more. Records that arrive now were most likely never received.
    pub fn client_closed(&mut self) {
        self.client_has_closed = true;
    }

    /// Tells of the requests that will never be answered.
    pub fn abandon(&mut self, now: Moment, host: &mut impl Host) {
        let answering = self.responses.answer.take().map(|answer| answer.pending);
        for mut pending in answering.into_iter().chain(std::iter::from_fn(|| self.pending.pop())) {
            pending.observe(now, host, |asked| Ok(asked.unanswered()));
            pending.own_up(now, host);
        }
    }

    fn go_blind(&mut self, fault: Fault, now: Moment, host: &mut impl Host) -> Result<(), Fault> {
        // An answer that the client never asked for could no longer be kept from it.
        if self.rewriting || self.pending.iter().any(|pending| pending.lent) {
            return Err(fault);
        }
        if !std::mem::replace(&mut self.requests.blind, true) {
            if self.responses.any {
                host.observe(&self.client_id, now, now, Observation::Hole);
            }
            host.blinded(fault);
        }
        Ok(())
    }
}

/// Adds to a frame of which `left` bytes are still to come. The room grows with the bytes that
/// arrive, not with what the length claims, and never past that.
fn hold(held: &mut Vec<u8>, piece: &[u8], left: usize) {
    if held.capacity() - held.len() < piece.len() {
        held.reserve_exact(piece.len() + held.len().min(left));
    }
    held.extend_from_slice(piece);
}

/// Runs code that reads what a peer sent. What it leaves half done after a panic is only dropped.
fn guarded<T>(work: impl FnOnce() -> Result<T, Malformed>) -> Result<T, Miss> {
    let work = || {
        failpoints::panic_on("tap-panic");
        work()
    };
    Ok(catch_unwind(AssertUnwindSafe(work)).map_err(|_| Miss::Panic)??)
}
