//! From the broker to the client: finds each response, and the request that it answers.

use std::borrow::Cow;

use super::{
    Fault, Host, Tap,
    edit::Edit,
    opening::{self, LENGTH, Opening},
    pending::Pending,
    response::Response,
};
use crate::{
    observation::Moment,
    wire::{self, Api, RequestHeader, key},
};

const CORRELATION_ID: usize = 4;

#[derive(Default)]
pub struct Responses {
    opening: Opening<{ LENGTH + CORRELATION_ID }>,
    /// The gathered bytes were kept from the client.
    opening_is_withheld: bool,
    pub answer: Option<Box<Response>>,
    /// What is left of a bare SASL token.
    token_left: usize,
    pub bare_tokens: bool,
    /// The API, and the first and last correlation ids, of Produce requests with `acks=0`. Kafka
    /// answers none, but some brokers that imitate it do.
    unacknowledged: Option<(Api, i32, i32)>,
    pub any: bool,
    blind: bool,
}

impl Responses {
    pub fn is_idle(&self) -> bool {
        self.opening.is_empty() && self.answer.is_none() && self.token_left == 0
    }

    pub fn unacknowledged(&mut self, request: &Pending) {
        let first = self.unacknowledged.map_or(request.correlation_id, |(_, first, _)| first);
        self.unacknowledged = Some((request.api, first, request.correlation_id));
    }
}

impl Tap {
    /// Returns the bytes for the client. After a fault they are those that came before it.
    pub fn responses<'a>(
        &mut self,
        chunk: &'a mut [u8],
        now: Moment,
        host: &mut impl Host,
    ) -> (Cow<'a, [u8]>, Result<(), Fault>) {
        let mut edit = Edit::default();
        let mut at = 0;
        while at < chunk.len() && !self.responses.blind {
            match self.read_response(chunk, at, &mut edit, now, host) {
                Ok(next) => at = next,
                Err(fault) => return (edit.apply(&chunk[..at]), Err(fault)),
            }
        }
        (edit.apply(chunk), Ok(()))
    }

    /// How many of the broker's next bytes needn't be looked at.
    pub fn unread_responses(&self) -> usize {
        match &self.responses.answer {
            _ if self.responses.blind => usize::MAX,
            Some(answer) => answer.unread(),
            None => 0,
        }
    }

    /// How many of the broker's next bytes will go to the client as they are, whatever they hold.
    pub fn unchanging_responses(&self) -> usize {
        let answer = self.responses.answer.as_deref();
        answer.map_or(0, Response::unchanging).max(self.unread_responses())
    }

    /// Stands in for feeding `count` bytes, at most those that are [unread](Self::unread_responses).
    pub fn skip_responses(&mut self, count: usize, now: Moment, host: &mut impl Host) {
        if let Some(mut answer) = self.responses.answer.take() {
            self.skip_answer(&mut answer, count, now, host);
            self.responses.answer = (answer.left > 0).then_some(answer);
        }
    }

    /// Reads on from `at`, to the end of one frame at most, and returns where it stopped.
    fn read_response(
        &mut self,
        chunk: &mut [u8],
        at: usize,
        edit: &mut Edit,
        now: Moment,
        host: &mut impl Host,
    ) -> Result<usize, Fault> {
        let rest = &chunk[at..];
        if self.responses.token_left > 0 {
            let passed = self.responses.token_left.min(rest.len());
            self.responses.token_left -= passed;
            return Ok(at + passed);
        }
        if let Some(mut answer) = self.responses.answer.take() {
            let next = self.read_answer(&mut answer, chunk, at, edit, now, host);
            self.responses.answer = (answer.left > 0).then_some(answer);
            return next;
        }
        match self.open_response(rest, now) {
            Ok(Opened::Token(length)) => self.responses.token_left = length,
            Ok(Opened::Response(pending, length)) => {
                let mut answer = self.open_answer(pending, length, host)?;
                let next = self.read_answer(&mut answer, chunk, at, edit, now, host);
                self.responses.answer = (answer.left > 0).then(|| Box::new(answer));
                return next;
            }
            Ok(Opened::NotYet) => return self.gather_opening(chunk, at, edit, now, host),
            Err(fault) => {
                self.go_blind(fault, now, host)?;
                self.responses.blind = true;
                self.abandon(now, host);
            }
        }
        Ok(at)
    }

    fn open_response(&mut self, bytes: &[u8], now: Moment) -> Result<Opened, Fault> {
        const UNASKED: Fault = Fault::LostFraming("a response matches no request");
        let responses = &mut self.responses;
        if responses.opening.is_empty() && !responses.any && opening::is_tls(bytes) {
            return Err(Fault::BrokerSpeaksTls);
        }
        if self.pending.is_empty() && !responses.bare_tokens && responses.unacknowledged.is_none() {
            return Err(if responses.any { UNASKED } else { Fault::NotKafka });
        }
        if !responses.opening.is_whole_in(bytes) {
            return Ok(Opened::NotYet);
        }
        let length = opening::length(bytes);
        let length = length.ok_or(Fault::LostFraming("a response has a negative length"))?;
        let id = wire::correlation_id(&bytes[LENGTH..bytes.len().min(LENGTH + length)]);
        let is_oldest = self.pending.oldest().is_some_and(|p| Some(p.correlation_id) == id);
        let pending = match (is_oldest.then(|| self.pending.pop()).flatten(), id) {
            (Some(pending), _) => pending,
            _ if responses.bare_tokens => return Ok(Opened::Token(LENGTH + length)),
            (None, Some(correlation_id)) => {
                let (api, first, last) = responses.unacknowledged.ok_or(UNASKED)?;
                if !(first..=last).contains(&correlation_id) {
                    return Err(UNASKED);
                }
                Pending::new(RequestHeader { api, correlation_id }, &self.client_id, now)
            }
            (None, None) => return Err(UNASKED),
        };
        responses.any = true;
        responses.bare_tokens &= matches!(pending.api.key, key::API_VERSIONS | key::SASL_HANDSHAKE);
        Ok(Opened::Response(pending, length))
    }

    /// Once the opening is whole it is read as a chunk of its own.
    fn gather_opening(
        &mut self,
        chunk: &[u8],
        at: usize,
        edit: &mut Edit,
        now: Moment,
        host: &mut impl Host,
    ) -> Result<usize, Fault> {
        if self.responses.opening.is_empty() {
            // In intercept mode this may yet turn out to be a short message of another protocol.
            let changes = |p: &Pending| p.lent || p.api.key == key::API_VERSIONS;
            self.responses.opening_is_withheld =
                self.rewriting || self.pending.oldest().is_some_and(changes);
        }
        let (taken, opening) = self.responses.opening.gather(&chunk[at..]);
        let mut opening = opening.unwrap_or_default();
        let (forward, result) = self.responses(&mut opening, now, host);
        result?;
        if self.responses.opening_is_withheld {
            edit.replace(chunk, at..at + taken, forward.into_owned());
        }
        Ok(at + taken)
    }
}

enum Opened {
    NotYet,
    /// With its length included.
    Token(usize),
    Response(Pending, usize),
}
