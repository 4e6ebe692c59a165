//! The relay's view of a connection: a decoder, and the changes that responses need on their way.
//!
//! Requests are never changed. Responses come back as the bytes to send on, which are nearly always
//! the chunk itself.

use std::borrow::Cow;

use super::{
    authentication::Authentication,
    decoder::{Decoder, Direction},
    edit::Edit,
    observer::{Fault, Observer, Purpose, guarded},
    opening::LENGTH,
    pending::Pending,
    response::{Progress, Response, Unreadable},
    responses::Next,
};
use crate::{
    protocol::wire::{self, Addresses, Api, OnResponse, RequestHeader, SaslReply, Versions, key},
    types::observation::{Moment, NodeId, Observation},
};

/// What a tap needs from the relay, and tells it, beyond what its decoder finds.
pub trait Host: Observer {
    /// From here on the connection passes through unread. Never called when rewriting.
    fn blinded(&mut self, fault: Fault);
    /// The versions that the broker offered, before they were capped.
    fn advertised(&mut self, versions: Versions);
    /// What clients are to be told in place of this broker's address.
    fn local_address(&self, node: NodeId) -> Option<(&str, u16)>;
    /// The response to lagtap's own request, without its length; `None` if it was too large.
    fn probe_answered(&mut self, response: Option<Vec<u8>>);
}

pub struct Tap {
    decoder: Decoder,
    authentication: Authentication,
    sight: Sight,
    /// The first bytes of a response, which are being gathered, were kept from the client.
    opening_is_withheld: bool,
}

/// What is still read. When addresses are rewritten, a fault closes the connection. Otherwise
/// nothing depends on lagtap's understanding, and the bytes go on unread.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sight {
    Both,
    Responses,
    Nothing,
}

impl Tap {
    pub fn new(rewriting: bool, max_frame: usize) -> Self {
        let purpose = if rewriting { Purpose::Rewrite } else { Purpose::Observe };
        Self {
            decoder: Decoder { purpose, ..Decoder::new(max_frame) },
            authentication: Authentication::default(),
            sight: Sight::Both,
            opening_is_withheld: false,
        }
    }

    /// No more requests should be read until some responses have come.
    pub fn is_full(&self) -> bool {
        self.decoder.is_full()
    }

    pub fn has_answered(&self) -> bool {
        self.decoder.responses.any
    }

    pub fn was_never_answered(&self) -> bool {
        !self.has_answered() && !self.decoder.pending.is_empty()
    }

    pub fn is_blind(&self) -> bool {
        self.sight != Sight::Both
    }

    /// Whether the client may still be waiting for something.
    pub fn owes_client(&self) -> bool {
        let current = self.decoder.responses.current.as_ref().map(|response| &response.pending);
        self.decoder.pending.iter().chain(current).any(|pending| !pending.lent)
    }

    /// Until when a request of lagtap's own can't upset authentication.
    pub fn lendable_until(&self) -> Option<Moment> {
        let open = !self.is_blind() && !self.decoder.client_has_closed;
        self.authentication.safe_until().filter(|_| open)
    }

    /// Expects a response to `request`, a frame with its length, if it may be sent right now.
    ///
    /// The broker responds in order, so behind a long poll or a JoinGroup it could be handled
    /// minutes late, after the session's expiry, which would close the client's connection.
    pub fn lend(&mut self, request: &[u8], now: Moment) -> bool {
        let Decoder { requests, responses, pending, client_id, .. } = &self.decoder;
        let idle = requests.is_between_frames() && responses.is_idle() && pending.is_empty();
        let safe = idle && self.lendable_until().is_some_and(|until| now < until);
        let header = request.get(LENGTH..).and_then(RequestHeader::peek);
        let Some(header) = header.filter(|_| safe) else { return false };
        let own = Pending { lent: true, ..Pending::new(header, client_id, now) };
        self.decoder.pending.push(own);
        true
    }

    pub fn client_closed(&mut self) {
        self.decoder.client_closed();
    }

    pub fn abandon(&mut self, now: Moment, host: &mut impl Host) {
        self.decoder.abandon(now, host);
    }

    /// After a fault the chunk must not be sent on.
    pub fn requests(
        &mut self,
        chunk: &[u8],
        now: Moment,
        host: &mut impl Host,
    ) -> Result<(), Fault> {
        if self.is_blind() {
            return Ok(());
        }
        let fed = self.decoder.feed(Direction::ToBroker, chunk, now, host);
        fed.or_else(|fault| self.go_blind(Sight::Responses, fault, now, host))
    }

    /// How many of the client's next bytes needn't be looked at.
    pub fn unread_requests(&self) -> usize {
        if self.is_blind() { usize::MAX } else { self.decoder.skippable(Direction::ToBroker) }
    }

    /// That of the client's latest request, and 0 once requests pass unread.
    pub fn last_request_length(&self) -> usize {
        if self.is_blind() { 0 } else { self.decoder.requests.last_length }
    }

    /// Whether the last `count` bytes in this direction were all of one frame, which has more to come.
    pub fn is_within_frame(&self, direction: Direction, count: usize) -> bool {
        let Decoder { requests, responses, .. } = &self.decoder;
        let so_far = match direction {
            Direction::ToBroker => {
                requests.request.as_ref().map(|it| LENGTH + requests.last_length - it.left)
            }
            Direction::ToClient => responses.current.as_ref().map(|it| it.position()),
        };
        !self.is_blind() && so_far >= Some(count)
    }

    /// Stands in for feeding `count` bytes, at most those that are [unread](Self::unread_requests).
    pub fn skip_requests(&mut self, count: usize, now: Moment, host: &mut impl Host) {
        if !self.is_blind() {
            self.decoder.skip_in_request(count, now, host);
        }
    }

    /// Returns the bytes for the client. After a fault they are those that came before it.
    pub fn responses<'a>(
        &mut self,
        chunk: &'a mut [u8],
        now: Moment,
        host: &mut impl Host,
    ) -> (Cow<'a, [u8]>, Result<(), Fault>) {
        let mut edit = Edit::default();
        let mut at = 0;
        while at < chunk.len() && self.sight != Sight::Nothing {
            match self.read_responses(&mut chunk[at..], now, host) {
                Ok((taken, replacement)) => {
                    if let Some(replacement) = replacement {
                        edit.replace(chunk, at..at + taken, replacement);
                    }
                    at += taken;
                }
                Err(fault) => return (edit.apply(&chunk[..at]), Err(fault)),
            }
        }
        (edit.apply(chunk), Ok(()))
    }

    /// How many of the broker's next bytes needn't be looked at.
    pub fn unread_responses(&self) -> usize {
        match self.sight {
            Sight::Nothing => usize::MAX,
            _ => self.decoder.skippable(Direction::ToClient),
        }
    }

    /// How many of the broker's next bytes will go to the client as they are, whatever they hold.
    pub fn unchanging_responses(&self) -> usize {
        let current = self.decoder.responses.current.as_deref();
        let scanned = current.and_then(|it| Some(it.scanner()?.unchanging().min(it.left)));
        scanned.unwrap_or(0).max(self.unread_responses())
    }

    /// Stands in for feeding `count` bytes, at most those that are [unread](Self::unread_responses).
    pub fn skip_responses(&mut self, count: usize, now: Moment, host: &mut impl Host) {
        self.decoder.skip_in_response(count, now, host);
    }

    fn is_rewriting(&self) -> bool {
        self.decoder.purpose == Purpose::Rewrite
    }

    fn go_blind(
        &mut self,
        sight: Sight,
        fault: Fault,
        now: Moment,
        host: &mut impl Host,
    ) -> Result<(), Fault> {
        // The response to lagtap's own request could no longer be kept from the client.
        if self.is_rewriting() || self.decoder.pending.iter().any(|pending| pending.lent) {
            return Err(fault);
        }
        if std::mem::replace(&mut self.sight, sight) == Sight::Both {
            if self.has_answered() {
                host.observe(&self.decoder.client_id, now, now, Observation::Hole);
            }
            host.blinded(fault);
        }
        Ok(())
    }

    /// Reads to the end of one frame at most. Returns how many bytes that took, and what is to be
    /// sent in their place, if anything.
    fn read_responses(
        &mut self,
        bytes: &mut [u8],
        now: Moment,
        host: &mut impl Host,
    ) -> Result<(usize, Option<Vec<u8>>), Fault> {
        match self.decoder.next_in_responses(bytes, now) {
            Ok(Next::Token(count)) => Ok((count, None)),
            Ok(Next::Opening) => self.gather_opening(bytes, now, host),
            Ok(Next::Response(mut response)) => {
                let taken = bytes.len().min(response.left);
                let replacement = self.read_piece(&mut response, &mut bytes[..taken], now, host)?;
                self.decoder.after_piece(response, taken, now, host);
                Ok((taken, replacement))
            }
            Err(fault) => {
                self.go_blind(Sight::Nothing, fault, now, host)?;
                self.abandon(now, host);
                Ok((0, None))
            }
        }
    }

    fn gather_opening(
        &mut self,
        bytes: &[u8],
        now: Moment,
        host: &mut impl Host,
    ) -> Result<(usize, Option<Vec<u8>>), Fault> {
        if self.decoder.responses.opening.is_empty() {
            // In intercept mode this may yet turn out to be a short message of another protocol.
            let changes = |p: &Pending| p.lent || p.api.key == key::API_VERSIONS;
            self.opening_is_withheld =
                self.is_rewriting() || self.decoder.pending.oldest().is_some_and(changes);
        }
        let (taken, opening) = self.decoder.responses.opening.gather(bytes);
        let mut opening = opening.unwrap_or_default();
        let (forward, result) = self.responses(&mut opening, now, host);
        result?;
        Ok((taken, self.opening_is_withheld.then(|| forward.into_owned())))
    }

    /// Returns what is to be sent in place of `piece`, if anything. Small changes are made in it.
    fn read_piece(
        &mut self,
        response: &mut Response,
        piece: &mut [u8],
        now: Moment,
        host: &mut impl Host,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let (position, Pending { api, sent, lent, .. }) = (response.position(), &response.pending);
        let (api, lent) = (*api, *lent);
        if position == 0 {
            self.authentication.responding(api, *sent);
        }
        Ok(match response.read(piece) {
            Err(unreadable) => self.give_up(response, unreadable, host).map(|()| None)?,
            Ok(Progress::Streaming) if lent => {
                if response.left == 0 {
                    host.probe_answered(None);
                }
                Some(Vec::new())
            }
            Ok(Progress::Streaming) => {
                if let Some(scanner) = response.scanner().filter(|_| self.is_rewriting()) {
                    let in_frame = &mut piece[LENGTH.saturating_sub(position)..];
                    scanner.neutralise(position.saturating_sub(LENGTH), in_frame);
                }
                None
            }
            Ok(Progress::Gathering) => self.withholds(api, lent).then(Vec::new),
            Ok(Progress::WholeInPiece) => self.read_whole(response, piece, now, host)?,
            Ok(Progress::Gathered(mut whole)) => {
                let changed = self.read_whole(response, &mut whole, now, host)?;
                self.withholds(api, lent).then(|| changed.unwrap_or(whole))
            }
            Ok(Progress::Head(head, addresses)) => {
                if !addresses.is_empty() {
                    host.named(&addresses);
                }
                let rewritten = || rewrite(api, &addresses, &head[LENGTH..], response.left, host);
                self.is_rewriting().then(rewritten).transpose()?
            }
        })
    }

    /// Whether a gathered response is kept from the client until it is whole, as it may change.
    fn withholds(&self, api: Api, lent: bool) -> bool {
        match api.treatment().response {
            OnResponse::CapVersions => true,
            OnResponse::Rewrite => lent || self.is_rewriting(),
            _ => lent,
        }
    }

    /// Lets a response pass unread, unless it may hold something that the client must not see.
    fn give_up(
        &self,
        response: &mut Response,
        Unreadable { why, needs_rewriting }: Unreadable,
        host: &mut impl Host,
    ) -> Result<(), Fault> {
        if needs_rewriting && self.is_rewriting() {
            return Err(Fault::Rewrite(response.pending.api, why));
        }
        response.pending.miss(why, host);
        Ok(())
    }

    /// `whole` has its length in front. Returns what is to be sent instead, if anything.
    fn read_whole(
        &mut self,
        response: &mut Response,
        whole: &mut [u8],
        now: Moment,
        host: &mut impl Host,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let (api, frame) = (response.pending.api, &mut whole[LENGTH..]);
        if response.pending.lent {
            host.probe_answered(Some(frame.to_vec()));
            return Ok(Some(Vec::new()));
        }
        let found = match api.treatment().response {
            OnResponse::Sasl => {
                let reply = guarded(|| SaslReply::decode(api, frame));
                self.authentication.replied(reply.ok(), response.pending.sent);
                Ok(None)
            }
            OnResponse::CapVersions => {
                let capped = guarded(|| wire::cap_versions(api, frame, self.is_rewriting()));
                capped.map(|offered| {
                    offered.into_iter().for_each(|versions| host.advertised(versions));
                    None
                })
            }
            _ => response.find_addresses(frame, host),
        };
        let mut replacement = None;
        match found {
            Ok(Some(addresses)) if self.is_rewriting() => {
                replacement = Some(rewrite(api, &addresses, frame, 0, host)?);
            }
            Ok(_) => {}
            Err(why) => self.give_up(response, Unreadable { why, needs_rewriting: true }, host)?,
        }
        response.observe(frame, now, host);
        Ok(replacement)
    }
}

fn rewrite(
    api: Api,
    addresses: &Addresses,
    frame: &[u8],
    rest: usize,
    host: &impl Host,
) -> Result<Vec<u8>, Fault> {
    if let Some(broker) = addresses.brokers().find(|b| host.local_address(b.node).is_none()) {
        return Err(Fault::NoPort(broker.node));
    }
    guarded(|| addresses.rewrite(frame, rest, |broker| host.local_address(broker.node)))
        .map_err(|why| Fault::Rewrite(api, why))
}
