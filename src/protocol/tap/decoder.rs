//! Follows one connection without changing a byte of it.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::{
    held::Held,
    observer::{BYTES_LOST, Fault, Miss, Observer, Purpose, guarded},
    opening::{self, LENGTH},
    pending::{Pending, Queue},
    requests::{LONGEST_FIRST_REQUEST, Reading, Request, Requests, is_plausible},
    response::{Progress, Response},
    responses::{Next, Responses},
};
use crate::{
    protocol::wire::{self, AcksReader, ObservedRequest, OnRequest, RequestHeader, key},
    types::observation::{Moment, Name},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToBroker,
    ToClient,
}

/// Requests that only one broker can answer. Two clients may send any other, such as Metadata, to two
/// brokers in the very same bytes.
const FOR_ONE_BROKER: [i16; 13] = [
    key::FETCH,
    key::LIST_OFFSETS,
    key::OFFSET_FETCH,
    key::OFFSET_COMMIT,
    key::TXN_OFFSET_COMMIT,
    key::JOIN_GROUP,
    key::SYNC_GROUP,
    key::HEARTBEAT,
    key::CONSUMER_GROUP_HEARTBEAT,
    key::STREAMS_GROUP_HEARTBEAT,
    key::SHARE_GROUP_HEARTBEAT,
    key::SHARE_FETCH,
    key::SHARE_ACKNOWLEDGE,
];

pub struct Decoder {
    pub(super) purpose: Purpose,
    pub(super) max_frame: usize,
    pub(super) requests: Requests,
    pub(super) responses: Responses,
    pub(super) pending: Queue,
    pub(super) client_id: Name,
    pub(super) client_has_closed: bool,
    /// Whether to keep `digest`, which only a follower has a use for.
    pub(super) keeps_digest: bool,
    pub(super) digest: Option<u64>,
}

impl Decoder {
    /// Frames above `max_frame` bytes are not held in memory, and so are missed.
    pub fn new(max_frame: usize) -> Self {
        Self {
            purpose: Purpose::Observe,
            max_frame,
            requests: Requests::default(),
            responses: Responses::default(),
            pending: Queue::default(),
            client_id: Name::default(),
            client_has_closed: false,
            keeps_digest: false,
            digest: None,
        }
    }

    /// Reads the next bytes of one direction. After a fault, that direction can't be followed.
    pub fn feed(
        &mut self,
        direction: Direction,
        chunk: &[u8],
        now: Moment,
        observer: &mut impl Observer,
    ) -> Result<(), Fault> {
        match direction {
            Direction::ToBroker => self.feed_requests(chunk, now, observer),
            Direction::ToClient => self.feed_responses(chunk, now, observer),
        }
    }

    /// The next `count` bytes of one direction passed unseen.
    ///
    /// That costs nothing if they were [skippable](Self::skippable). Otherwise it costs the frame
    /// that they lie in, and it is a fault if they reach beyond that frame.
    pub fn gap(
        &mut self,
        direction: Direction,
        count: usize,
        now: Moment,
        observer: &mut impl Observer,
    ) -> Result<(), Fault> {
        let is_within_frame = match direction {
            _ if count == 0 => true,
            Direction::ToBroker => self.skip_in_request(count, now, observer),
            Direction::ToClient => self.skip_in_response(count, now, observer),
        };
        is_within_frame.then_some(()).ok_or(Fault::LostFraming("a gap hides the start of a frame"))
    }

    /// How many of the next bytes needn't be looked at.
    pub fn skippable(&self, direction: Direction) -> usize {
        match direction {
            Direction::ToBroker => self.requests.skippable(),
            Direction::ToClient => self.responses.current.as_deref().map_or(0, Response::skippable),
        }
    }

    /// Whether so many requests await a response that no more should be fed.
    pub fn is_full(&self) -> bool {
        self.pending.is_full()
    }

    /// The client will send no more. Records that arrive now were most likely never received.
    pub fn client_closed(&mut self) {
        self.client_has_closed = true;
    }

    /// Reports the requests whose responses will never be seen.
    pub fn abandon(&mut self, now: Moment, observer: &mut impl Observer) {
        self.forget_frame(Direction::ToClient, now, observer);
        self.abandon_oldest(usize::MAX, now, observer);
    }

    /// The same for the `count` oldest that await a response.
    pub(super) fn abandon_oldest(
        &mut self,
        count: usize,
        now: Moment,
        observer: &mut impl Observer,
    ) {
        let oldest = std::iter::from_fn(|| self.pending.pop()).take(count);
        oldest.for_each(|pending| pending.abandon(now, observer));
    }

    /// Gives up the frame in progress, so that the next bytes are taken for the start of one.
    pub(super) fn forget_frame(
        &mut self,
        direction: Direction,
        now: Moment,
        observer: &mut impl Observer,
    ) {
        match direction {
            Direction::ToBroker => self.requests.forget_frame(),
            Direction::ToClient => {
                self.responses.forget_frame().into_iter().for_each(|it| it.abandon(now, observer));
            }
        }
    }
}

impl Decoder {
    fn feed_requests(
        &mut self,
        mut chunk: &[u8],
        now: Moment,
        observer: &mut impl Observer,
    ) -> Result<(), Fault> {
        while !chunk.is_empty() {
            if let Some(mut request) = self.requests.request.take() {
                chunk = self.read_request(&mut request, chunk, now, observer);
                self.requests.request = (request.left > 0).then_some(request);
            } else if self.requests.opening.is_whole_in(chunk) {
                let mut request = self.open_request(chunk, now, observer)?;
                chunk = self.read_request(&mut request, &chunk[LENGTH..], now, observer);
                self.requests.request = (request.left > 0).then(|| Box::new(request));
            } else {
                let (taken, opening) = self.requests.opening.gather(chunk);
                chunk = &chunk[taken..];
                self.feed_requests(&opening.unwrap_or_default(), now, observer)?;
            }
        }
        Ok(())
    }

    /// False if the bytes reach beyond the request in progress.
    pub(super) fn skip_in_request(
        &mut self,
        count: usize,
        now: Moment,
        observer: &mut impl Observer,
    ) -> bool {
        let Some(mut request) = self.requests.request.take() else { return false };
        let skipped = count.min(request.left);
        request.left -= skipped;
        if let (Some(pending), Reading::Acks(_) | Reading::Whole(_)) =
            (&mut request.pending, &request.reading)
        {
            pending.miss(BYTES_LOST, observer);
            request.reading = Reading::Nothing;
        }
        self.close_if_whole(&mut request, now);
        self.requests.request = (request.left > 0).then_some(request);
        skipped == count
    }

    fn open_request(
        &mut self,
        chunk: &[u8],
        now: Moment,
        observer: &mut impl Observer,
    ) -> Result<Request, Fault> {
        let length = opening::length(chunk);
        let start = &chunk[LENGTH..chunk.len().min(LENGTH + length.unwrap_or(0))];
        let header = RequestHeader::peek(start);
        let plausible = header.is_some_and(|header| is_plausible(header.api));
        let is_first = !std::mem::replace(&mut self.requests.any, true);
        // Whatever the header: OpenSSL's padded ClientHello reads as a Fetch v1 of 369 MB.
        if is_first && opening::is_tls(chunk) {
            return Err(Fault::ClientSpeaksTls);
        }
        if is_first && !plausible {
            let fits = header.is_some() && length.is_some_and(|n| n <= LONGEST_FIRST_REQUEST);
            if fits && start.first() == Some(&GSSAPI_TOKEN) {
                self.expect_bare_tokens();
                observer.authenticating();
            } else if !fits || self.purpose == Purpose::Observe {
                return Err(Fault::NotKafka);
            }
        }
        let left = length.ok_or(Fault::LostFraming("a request has a negative length"))?;
        self.requests.last_length = left;
        self.requests.bare_tokens &= !plausible;
        if self.requests.bare_tokens {
            return Ok(Request { left, pending: None, reading: Reading::Nothing });
        }
        let header = header.ok_or(Fault::LostFraming("a request is shorter than a header"))?;
        observer.requested(header.api);
        if header.api.key == key::SASL_HANDSHAKE {
            observer.authenticating();
            if header.api.version == 0 {
                self.expect_bare_tokens();
            }
        }
        let mut pending = Pending::new(header, &self.client_id, now);
        let reading = match header.api.treatment().request {
            OnRequest::Forward => Reading::Nothing,
            OnRequest::ReadAcks => Reading::Acks(AcksReader::new(left)),
            OnRequest::Observe if left <= self.max_frame => Reading::Whole(Held::default()),
            OnRequest::Observe => {
                pending.miss(Miss::Oversize, observer);
                Reading::Nothing
            }
        };
        Ok(Request { left, pending: Some(pending), reading })
    }

    fn expect_bare_tokens(&mut self) {
        self.requests.bare_tokens = true;
        self.responses.bare_tokens = true;
    }

    /// Returns what follows the request in `chunk`.
    fn read_request<'a>(
        &mut self,
        request: &mut Request,
        chunk: &'a [u8],
        now: Moment,
        observer: &mut impl Observer,
    ) -> &'a [u8] {
        let (piece, rest) = chunk.split_at(request.left.min(chunk.len()));
        request.left -= piece.len();
        let Some(pending) = &mut request.pending else { return rest };
        match &mut request.reading {
            Reading::Nothing | Reading::Unacknowledged => {}
            Reading::Acks(reader) => match guarded(|| reader.feed(piece)) {
                Ok(None) => {}
                Ok(Some(0)) => request.reading = Reading::Unacknowledged,
                Ok(Some(_)) => request.reading = Reading::Nothing,
                Err(why) => {
                    // If no response comes after all, the next one's correlation id will show it.
                    observer.missed(pending.api, why);
                    request.reading = Reading::Nothing;
                }
            },
            Reading::Whole(held) if held.bytes.is_empty() && request.left == 0 => {
                self.decode(piece, pending, observer);
            }
            Reading::Whole(held) => match held.try_add(piece, request.left) {
                Ok(()) if request.left > 0 => {}
                Ok(()) => {
                    self.decode(&held.bytes, pending, observer);
                    pending.reservation = std::mem::take(&mut held.reservation);
                }
                Err(why) => {
                    pending.miss(why, observer);
                    request.reading = Reading::Nothing;
                }
            },
        }
        self.close_if_whole(request, now);
        rest
    }

    fn close_if_whole(&mut self, request: &mut Request, now: Moment) {
        if let Some(pending) = request.pending.take_if(|_| request.left == 0) {
            match request.reading {
                Reading::Unacknowledged => self.responses.unacknowledged(&pending),
                _ => self.pending.push(Pending { sent: now, ..pending }),
            }
        }
    }

    fn decode(&mut self, frame: &[u8], pending: &mut Pending, observer: &mut impl Observer) {
        if self.keeps_digest && FOR_ONE_BROKER.contains(&pending.api.key) {
            self.digest = Some(FixedState::default().hash_one(frame));
        }
        let decoded = guarded(|| {
            let client_id = wire::client_id(frame)?;
            if client_id != self.client_id.as_bytes() {
                // An id that had to be shortened differs every time, and may still be the same.
                let client_id = wire::bounded(client_id);
                if client_id != self.client_id {
                    self.client_id = client_id;
                }
                pending.client_id = self.client_id.clone();
            }
            let request = ObservedRequest::decode(frame)?;
            if let Some(what) = request.on_request() {
                observer.observe(&pending.client_id, pending.sent, pending.sent, what);
            }
            Ok(request)
        });
        match decoded {
            Ok(request) => (pending.request, pending.decoded_bytes) = (Some(request), frame.len()),
            Err(why) => pending.miss(why, observer),
        }
    }
}

impl Decoder {
    fn feed_responses(
        &mut self,
        mut chunk: &[u8],
        now: Moment,
        observer: &mut impl Observer,
    ) -> Result<(), Fault> {
        while !chunk.is_empty() {
            let taken = match self.next_in_responses(chunk, now)? {
                Next::Token(count) => count,
                Next::Opening => {
                    let (taken, opening) = self.responses.opening.gather(chunk);
                    self.feed_responses(&opening.unwrap_or_default(), now, observer)?;
                    taken
                }
                Next::Response(mut response) => {
                    let piece = &chunk[..chunk.len().min(response.left)];
                    read_piece(&mut response, piece, now, observer);
                    self.after_piece(response, piece.len(), now, observer);
                    piece.len()
                }
            };
            chunk = &chunk[taken..];
        }
        Ok(())
    }

    /// False if the bytes reach beyond the response in progress.
    pub(super) fn skip_in_response(
        &mut self,
        count: usize,
        now: Moment,
        observer: &mut impl Observer,
    ) -> bool {
        let Some(mut response) = self.responses.current.take() else { return false };
        let skipped = count.min(response.left);
        response.skip(skipped, observer);
        self.after_piece(response, skipped, now, observer);
        skipped == count
    }

    pub(super) fn next_in_responses(&mut self, bytes: &[u8], now: Moment) -> Result<Next, Fault> {
        if self.responses.token_left > 0 {
            let passed = self.responses.token_left.min(bytes.len());
            self.responses.token_left -= passed;
            return Ok(Next::Token(passed));
        }
        match self.responses.current.take() {
            Some(response) => Ok(Next::Response(response)),
            None => self.open_response(bytes, now),
        }
    }

    /// Closes the response, or keeps it for its next piece.
    pub(super) fn after_piece(
        &mut self,
        mut response: Box<Response>,
        piece_len: usize,
        now: Moment,
        observer: &mut impl Observer,
    ) {
        if response.left == 0 {
            return response.close(!self.client_has_closed, now, observer);
        }
        if response.position() == piece_len {
            response.report_start(now, observer);
        }
        response.pause(now, observer);
        self.responses.current = Some(response);
    }

    fn open_response(&mut self, bytes: &[u8], now: Moment) -> Result<Next, Fault> {
        const UNMATCHED: Fault = Fault::LostFraming("a response matches no request");
        let responses = &mut self.responses;
        if responses.opening.is_empty() && !responses.any && opening::is_tls(bytes) {
            return Err(Fault::BrokerSpeaksTls);
        }
        if self.pending.is_empty() && !responses.bare_tokens && responses.unacknowledged.is_none() {
            return Err(if responses.any { UNMATCHED } else { Fault::NotKafka });
        }
        if !responses.opening.is_whole_in(bytes) {
            return Ok(Next::Opening);
        }
        let length = opening::length(bytes);
        let length = length.ok_or(Fault::LostFraming("a response has a negative length"))?;
        let id = wire::correlation_id(&bytes[LENGTH..bytes.len().min(LENGTH + length)]);
        let is_oldest = self.pending.oldest().is_some_and(|p| Some(p.correlation_id) == id);
        let pending = match (is_oldest.then(|| self.pending.pop()).flatten(), id) {
            (Some(pending), _) => pending,
            _ if responses.bare_tokens => {
                responses.token_left = LENGTH + length;
                return self.next_in_responses(bytes, now);
            }
            (None, Some(correlation_id)) => {
                let (api, first, last) = responses.unacknowledged.ok_or(UNMATCHED)?;
                if !(first..=last).contains(&correlation_id) {
                    return Err(UNMATCHED);
                }
                Pending::new(RequestHeader { api, correlation_id }, &self.client_id, now)
            }
            (None, None) => return Err(UNMATCHED),
        };
        responses.any = true;
        responses.bare_tokens &= matches!(pending.api.key, key::API_VERSIONS | key::SASL_HANDSHAKE);
        Ok(Next::Response(Box::new(Response::new(pending, length, self.max_frame, self.purpose))))
    }
}

pub fn read_piece(
    response: &mut Response,
    piece: &[u8],
    now: Moment,
    observer: &mut impl Observer,
) {
    let progress = response.read(piece);
    let frame = match &progress {
        Ok(Progress::Streaming | Progress::Gathering) => return,
        Ok(Progress::WholeInPiece) => &piece[LENGTH..],
        Ok(Progress::Gathered(whole)) => &whole[LENGTH..],
        Ok(Progress::Head(_, addresses)) if addresses.is_empty() => return,
        Ok(Progress::Head(_, addresses)) => return observer.named(addresses),
        Err(unreadable) => return response.pending.miss(unreadable.why, observer),
    };
    if let Err(why) = response.find_addresses(frame, observer) {
        response.pending.miss(why, observer);
    }
    response.observe(frame, now, observer);
}

/// The first byte of a GSSAPI token, which Kafka 0.9's clients send with no handshake before it.
pub const GSSAPI_TOKEN: u8 = 0x60;
