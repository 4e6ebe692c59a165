//! One client connection and its broker's, relayed by one task until both directions have ended.

use std::{
    borrow::Cow,
    future::poll_fn,
    io,
    net::SocketAddr,
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    sync::oneshot,
    task::yield_now,
    time::{Sleep, sleep},
};

use super::{
    admission::{PLAIN_BYTES, TLS_BYTES},
    errors::ConnectionError,
    flow::{Chunk, Flow, with_buffer},
    loops::Unanswered,
    pipe_peek::PipePeek,
    reporter::Reporter,
    shared::{Route, Shared},
};
use crate::{
    brokers::{Dialled, HUNG_UP, SPEAKS_TLS, Stream, tls_error, tls_fix},
    process::memory::Reservation,
    protocol::tap::{Direction, Fault, Tap},
    types::observation::{ConnectionId, Moment},
};

/// Chunks that one connection moves before the others get their turn: about a millisecond's work.
const CHUNKS_PER_TURN: usize = 8;

/// How long a half-closed connection is kept without progress, if the client may still be owed an
/// answer. Clients' own `request.timeout.ms` is 30 s.
const LINGER: Duration = Duration::from_secs(60);

/// The same when nothing is owed. Closing at once with bytes unread would reset the connection, and
/// the peer could lose what was last written to it.
const SHORT_LINGER: Duration = Duration::from_secs(2);

pub struct Connection {
    client: Stream,
    broker: Dialled,
    unanswered: Option<Unanswered>,
    tap: Tap,
    reporter: Reporter,
    requests: Flow,
    responses: Flow,
    /// Who ended the connection first.
    ended_by: Option<Side>,
    linger: Option<Pin<Box<Sleep>>>,
    _reservation: Reservation,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Client,
    Broker,
    Lagtap,
}

enum Turn {
    Again,
    Finished,
}

impl Connection {
    pub fn new(shared: &Arc<Shared>, id: ConnectionId, peer: SocketAddr, route: Route) -> Self {
        let reporter = Reporter::new(shared, id, peer, &route);
        let Route { client, broker, target, unanswered, .. } = route;
        tracing::debug!("connection {} from {peer} leads to {}", id.0, broker.address);
        Self {
            tap: Tap::new(target.is_some(), shared.max_frame),
            reporter,
            requests: Flow::default(),
            responses: Flow::default(),
            _reservation: Reservation::of(idle_bytes(&client) + idle_bytes(&broker.stream)),
            client,
            broker,
            unanswered,
            ended_by: None,
            linger: None,
        }
    }

    pub async fn run(&mut self) {
        self.reporter.borrowable.set_waker(poll_fn(|cx| Poll::Ready(cx.waker().clone())).await);
        while let Turn::Again = poll_fn(|cx| self.poll_turn(cx)).await {
            yield_now().await;
        }
    }

    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<Turn> {
        self.reporter.refresh_target();
        self.requests.window.poll_review(self.client.socket(), cx);
        self.responses.window.poll_review(self.broker.stream.socket(), cx);
        for _ in 0..CHUNKS_PER_TURN {
            // Responses first: they make room for requests, and the gap that a probe waits for.
            let moved = self.move_responses(cx).is_ready() | self.move_requests(cx).is_ready();
            if self.requests.has_ended() && self.responses.has_ended() {
                return Poll::Ready(Turn::Finished);
            }
            if !moved {
                return self.poll_linger(cx).map(|()| Turn::Finished);
            }
            self.linger = None;
        }
        Poll::Ready(Turn::Again)
    }

    /// Ready if anything happened.
    fn move_requests(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.requests.has_ended() {
            return Poll::Pending;
        }
        let sent = match ready!(self.requests.poll_clear(&mut self.broker.stream, cx)) {
            Ok(()) if !self.requests.is_open() => Ok(()),
            Ok(()) if self.tap.is_full() => return Poll::Pending,
            Ok(()) => match self.take_probe() {
                Some(frame) => self.requests.send(&mut self.broker.stream, cx, frame.into(), false),
                None => ready!(with_buffer(|buffer| self.read_requests(cx, buffer))),
            },
            Err(error) => Err(error),
        };
        if sent.is_err() {
            // Its last answers may still be waiting to be read.
            self.ended_by.get_or_insert(Side::Broker);
            self.requests.abandon();
        }
        Poll::Ready(())
    }

    fn read_requests(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<()>> {
        let (ends, unread) = ((&mut self.client, &self.broker.stream), self.tap.unread_requests());
        let chunk = match ready!(self.requests.poll_take(ends, unread, buffer, cx)) {
            Ok(chunk) if chunk.len() > 0 => chunk,
            ended => {
                self.client_ended(ended.is_err());
                return Poll::Ready(Ok(()));
            }
        };
        let shared = &self.reporter.shared;
        if self.requests.window.note_read(self.client.socket(), chunk.len()) {
            shared.errors.report_low_memory();
        }
        shared.counters.bytes_to_broker.fetch_add(chunk.len() as u64, Relaxed);
        let now = shared.engine.now();
        match chunk {
            Chunk::Spliced(count) => self.tap.skip_requests(count, now, &mut self.reporter),
            Chunk::Read(bytes) => match self.tap.requests(bytes, now, &mut self.reporter) {
                Ok(()) => {
                    let in_frame = self.tap.is_within_frame(Direction::ToBroker, bytes.len());
                    self.requests.send(
                        &mut self.broker.stream,
                        cx,
                        Cow::Borrowed(bytes),
                        in_frame,
                    )?;
                    self.requests.expect_requests_of(self.tap.last_request_length());
                }
                Err(fault) => self.fail(fault),
            },
        }
        Poll::Ready(Ok(()))
    }

    fn client_ended(&mut self, was_reset: bool) {
        if was_reset {
            self.responses.abandon();
        }
        self.ended_by.get_or_insert(Side::Client);
        self.tap.client_closed();
        self.reporter.borrowable.set_borrowable_until(None);
        self.requests.end();
    }

    fn take_probe(&mut self) -> Option<Vec<u8>> {
        let Reporter { borrowable, shared, borrower, .. } = &mut self.reporter;
        if !borrowable.has_request() {
            return None;
        }
        let request = borrowable.take_request(|frame| self.tap.lend(frame, shared.engine.now()))?;
        let (respond, response) = oneshot::channel();
        *borrower = Some(respond);
        // If the prober has just given up, the response is still taken out of the stream.
        let _ = request.sent.send(response);
        Some(request.frame)
    }

    /// Ready if anything happened.
    fn move_responses(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.responses.has_ended() {
            return Poll::Pending;
        }
        let sent = match ready!(self.responses.poll_clear(&mut self.client, cx)) {
            Ok(()) if !self.responses.is_open() => Ok(()),
            Ok(()) => ready!(with_buffer(|buffer| self.read_responses(cx, buffer))),
            Err(error) => Err(error),
        };
        if sent.is_err() {
            // Its last requests may still be waiting to be read.
            self.ended_by.get_or_insert(Side::Client);
            self.responses.abandon();
        }
        Poll::Ready(())
    }

    fn read_responses(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<()>> {
        let (unread, unchanging) = (self.tap.unread_responses(), self.tap.unchanging_responses());
        let spliceable =
            if unchanging > unread && PipePeek::is_at_hand() { unchanging } else { unread };
        let ends = (&mut self.broker.stream, &self.client);
        let chunk = match ready!(self.responses.poll_take(ends, spliceable, buffer, cx)) {
            Ok(chunk) if chunk.len() > 0 => chunk,
            ended => {
                self.broker_ended(ended.err());
                return Poll::Ready(Ok(()));
            }
        };
        self.unanswered = None;
        if self.responses.window.note_read(self.broker.stream.socket(), chunk.len()) {
            self.reporter.shared.errors.report_low_memory();
        }
        let had_answered = self.tap.has_answered();
        let now = self.reporter.shared.engine.now();
        // The engine hears of a response here, before its last byte is written. Otherwise a quick
        // commit on another connection could overtake it, and look like a skip.
        let (count, sent, result) = match chunk {
            Chunk::Spliced(count) => (count, Ok(()), self.scan_spliced(count, buffer, now)),
            Chunk::Read(bytes) => {
                let count = bytes.len();
                let (bytes, result) = self.tap.responses(bytes, now, &mut self.reporter);
                let in_frame = self.tap.is_within_frame(Direction::ToClient, count);
                (bytes.len(), self.responses.send(&mut self.client, cx, bytes, in_frame), result)
            }
        };
        let shared = &self.reporter.shared;
        shared.counters.bytes_to_client.fetch_add(count as u64, Relaxed);
        self.reporter.borrowable.set_borrowable_until(self.tap.lendable_until());
        if !had_answered && self.tap.has_answered() {
            shared.brokers.dialler.answered(&self.broker.address);
        }
        if let Err(fault) = result {
            self.fail(fault);
        }
        Poll::Ready(sent)
    }

    /// Gives the tap the batch headers among the `left` bytes that were spliced.
    fn scan_spliced(
        &mut self,
        mut left: usize,
        buffer: &mut [u8],
        now: Moment,
    ) -> Result<(), Fault> {
        let Self { tap, reporter, responses, .. } = self;
        let mut peek = (tap.unread_responses() < left).then(|| responses.peek()).flatten();
        while let Some((skipped, bytes)) =
            peek.as_mut().and_then(|peek| peek.look(tap.unread_responses(), buffer))
        {
            left -= skipped + bytes.len();
            tap.skip_responses(skipped, now, reporter);
            tap.responses(bytes, now, reporter).1?;
        }
        // Should the peek have failed, the tap finds that it has missed something.
        tap.skip_responses(left, now, reporter);
        Ok(())
    }

    fn broker_ended(&mut self, error: Option<io::Error>) {
        let (dialler, address) = (&self.reporter.shared.brokers.dialler, &self.broker.address);
        let is_first = self.ended_by.is_none();
        match error.filter(|error| tls_error(error).is_some()) {
            // Under TLS 1.3 the refusal of a client certificate comes after the handshake.
            Some(error) => dialler.unusable(address, &error, tls_fix(&error)),
            None if is_first && self.tap.was_never_answered() => {
                dialler.unusable(address, HUNG_UP.0, HUNG_UP.1)
            }
            None => {}
        }
        self.ended_by.get_or_insert(Side::Broker);
        self.responses.end();
    }

    /// Reads no more, and closes once what was good has been written.
    fn fail(&mut self, fault: Fault) {
        let shared = &self.reporter.shared;
        if fault == Fault::BrokerSpeaksTls {
            let (cause, fix) = SPEAKS_TLS;
            shared.brokers.dialler.unusable(&self.broker.address, cause, fix);
        }
        shared.errors.report(ConnectionError::Closed(self.reporter.peer, fault));
        self.ended_by.get_or_insert(Side::Lagtap);
        self.requests.end();
        self.responses.end();
    }

    /// Ready when a connection that is half closed has made no progress for too long.
    fn poll_linger(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.ended_by.is_none() {
            return Poll::Pending;
        }
        self.reporter.borrowable.set_borrowable_until(None);
        let linger = self.linger.get_or_insert_with(|| {
            let owes = self.requests.is_backed_up()
                || self.responses.is_backed_up()
                || (self.responses.is_open() && self.tap.owes_client())
                || self.tap.is_blind();
            Box::pin(sleep(if owes { LINGER } else { SHORT_LINGER }))
        });
        linger.as_mut().poll(cx)
    }
}

fn idle_bytes(stream: &Stream) -> usize {
    match stream {
        Stream::Plain(_) => PLAIN_BYTES,
        Stream::Tls(_) => TLS_BYTES,
    }
}

/// Also when the task is cut off or panics.
impl Drop for Connection {
    fn drop(&mut self) {
        let now = self.reporter.shared.engine.now();
        self.tap.abandon(now, &mut self.reporter);
        self.reporter.close(self.ended_by == Some(Side::Client), now);
    }
}
