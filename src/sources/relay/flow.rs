//! One direction of a connection. Bytes pass through the thread's buffer, and only what the
//! receiver refuses is copied aside; until that is gone, the sender isn't read. Long stretches that
//! won't be changed pass through a pipe instead.

use std::{
    borrow::Cow,
    cell::RefCell,
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{
    pipe,
    pipe_peek::PipePeek,
    socket_options::limit_unsent,
    window::{MIN_BUFFER, Window},
};
use crate::{
    brokers::Stream,
    process::memory::{Reservation, Room},
};

/// Large enough that system calls cost little beside the copying, and still within the L2 cache.
const BUFFER_BYTES: usize = 256 << 10;

/// The least and the most that is taken at once, and so the most that a stalled receiver leaves here.
const MIN_STRIDE: usize = 16 << 10;
const MAX_STRIDE: usize = 1 << 20;

/// What a socket holds that its peer has no room for. The kernel would allow megabytes.
const MAX_UNSENT: usize = 128 << 10;
/// A producer has several requests under way, and a broker reads one at a time. Waking to pass each
/// on would cost a fifth more CPU.
const PRODUCER_UNSENT: usize = 1 << 20;
const LOW_MEMORY_UNSENT: usize = 16 << 10;

/// What the kernel holds for any stalled flow besides: the least receive buffer, and a last segment.
const STALLED_BYTES: usize = MIN_BUFFER + (64 << 10);

/// A splice and the short read after it cost about as much as copying this many bytes.
const MIN_SPLICE: usize = 128 << 10;

/// The same for a request whose start was read alone, since the last one was as long.
const LONG_REQUEST: usize = 32 << 10;

/// One long stretch is most often followed by another, so only this much is read to find out.
const SHORT_READ: usize = 4 << 10;

thread_local! {
    static BUFFER: RefCell<Box<[u8]>> = RefCell::new(vec![0; BUFFER_BYTES].into());
}

/// Runs `work` with the thread's buffer, so that an idle connection needs none.
pub fn with_buffer<T>(work: impl FnOnce(&mut [u8]) -> T) -> T {
    BUFFER.with_borrow_mut(|buffer| work(buffer))
}

/// What was taken from the sender. It is empty at the end of the stream.
pub enum Chunk<'a> {
    Read(&'a mut [u8]),
    /// This many bytes are in a pipe. [`Flow::poll_clear`] sends them.
    Spliced(usize),
}

impl Chunk<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Read(bytes) => bytes.len(),
            Self::Spliced(count) => *count,
        }
    }
}

#[derive(Default)]
pub struct Flow {
    aside: Aside,
    piped: Option<pipe::Filled>,
    /// Bytes were spliced, or are expected to be, and no read has been filled since.
    splicing: bool,
    /// The last read was short on purpose, and left bytes behind.
    has_more: bool,
    /// The last request was long, as a Produce is.
    is_producing: bool,
    /// TLS has taken bytes that its socket hasn't yet.
    unflushed: bool,
    stage: Stage,
    /// What the receiver's socket was last limited to.
    max_unsent: usize,
    /// Of the sender's socket.
    pub window: Window,
    /// While the receiver has no room.
    backlog: Reservation,
    /// While the receiver's socket may hold more than is usual.
    long_queue: Reservation,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Open,
    /// Nothing more is read. What is left is written, and then the end is passed on.
    Ending,
    Ended,
}

impl Flow {
    pub fn is_open(&self) -> bool {
        self.stage == Stage::Open
    }

    pub fn has_ended(&self) -> bool {
        self.stage == Stage::Ended
    }

    pub fn is_backed_up(&self) -> bool {
        self.unflushed || !self.aside.bytes.is_empty() || self.piped.is_some()
    }

    pub fn end(&mut self) {
        if self.is_open() {
            self.stage = Stage::Ending;
        }
    }

    /// The receiver is gone.
    pub fn abandon(&mut self) {
        *self = Self { stage: Stage::Ended, ..Self::default() };
    }

    /// The client's latest request has this many bytes, and its next is likely to be similar.
    pub fn expect_requests_of(&mut self, length: usize) {
        self.is_producing = length >= LONG_REQUEST;
        self.splicing |= self.is_producing;
    }

    /// Only when [`poll_clear`](Self::poll_clear) is ready. `spliceable` of the next bytes may go
    /// into a pipe.
    pub fn poll_take<'a>(
        &mut self,
        (from, to): (&mut Stream, &Stream),
        spliceable: usize,
        buffer: &'a mut [u8],
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<Chunk<'a>>> {
        let stride = self.fit_to_budget(to);
        let spliceable = spliceable.min(stride);
        self.splicing &= matches!((&*from, to), (Stream::Plain(_), Stream::Plain(_)));
        let least = if self.splicing { SHORT_READ } else { MIN_SPLICE };
        if let (Stream::Plain(from), Stream::Plain(_), true) = (&*from, to, spliceable >= least) {
            self.piped = ready!(pipe::poll_fill(from, spliceable, cx))?;
            self.splicing = self.piped.is_some();
            if let Some(piped) = &self.piped {
                return Poll::Ready(Ok(Chunk::Spliced(piped.left())));
            }
        }
        let most = if self.splicing { SHORT_READ } else { buffer.len().min(stride) };
        let mut read = ReadBuf::new(&mut buffer[..most]);
        ready!(Pin::new(from).poll_read(cx, &mut read))?;
        let count = read.filled().len();
        self.has_more = self.splicing && count == most;
        self.splicing &= count < most;
        Poll::Ready(Ok(Chunk::Read(&mut buffer[..count])))
    }

    /// How many bytes to take next. That grows with what the receiver has taken so far, since one
    /// that stalls leaves them here.
    fn fit_to_budget(&mut self, to: &Stream) -> usize {
        let read = self.window.bytes_read();
        let streams = self.is_producing && self.window.is_busy() && read / 8 >= PRODUCER_UNSENT;
        let (earned, max_unsent) = match self.long_queue.room() {
            Room::Ample if !pipe::are_all_filled() => {
                (read / 8, if streams { PRODUCER_UNSENT } else { MAX_UNSENT })
            }
            Room::Ample | Room::Short => (read / 64, MAX_UNSENT),
            Room::Exhausted => (0, LOW_MEMORY_UNSENT),
        };
        if std::mem::replace(&mut self.max_unsent, max_unsent) != max_unsent {
            limit_unsent(to.socket(), max_unsent);
            self.long_queue.set(max_unsent.saturating_sub(MAX_UNSENT));
        }
        earned.clamp(MIN_STRIDE, MAX_STRIDE)
    }

    /// Shows what was just spliced.
    pub fn peek(&self) -> Option<PipePeek> {
        PipePeek::onto(self.piped.as_ref()?)
    }

    /// To be followed by [`poll_clear`](Self::poll_clear). If they lie `in_frame` and don't end it,
    /// the receiver needn't be woken for them.
    pub fn send(
        &mut self,
        to: &mut Stream,
        cx: &mut Context<'_>,
        bytes: Cow<'_, [u8]>,
        in_frame: bool,
    ) -> io::Result<()> {
        let ahead =
            if in_frame && self.has_more { pipe::send_ahead(to.socket(), &bytes) } else { 0 };
        let written = ahead + write(to, cx, &bytes[ahead..])?;
        self.unflushed = matches!(to, Stream::Tls(_));
        if written < bytes.len() {
            self.aside = match bytes {
                Cow::Borrowed(bytes) => Aside { bytes: bytes[written..].to_vec(), written: 0 },
                Cow::Owned(bytes) => Aside { bytes, written },
            };
        }
        Ok(())
    }

    /// Ready when the receiver has taken everything, the end of the stream included.
    pub fn poll_clear(&mut self, to: &mut Stream, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let cleared = self.poll_write_all(to, cx);
        let held = self.aside.bytes.capacity() + self.piped.as_ref().map_or(0, pipe::Filled::left);
        self.backlog.set(if cleared.is_pending() {
            STALLED_BYTES + self.max_unsent.min(MAX_UNSENT) + held
        } else {
            0
        });
        cleared
    }

    fn poll_write_all(&mut self, to: &mut Stream, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.aside.bytes.is_empty() {
            self.aside.written += write(to, cx, &self.aside.bytes[self.aside.written..])?;
            if self.aside.written < self.aside.bytes.len() {
                return Poll::Pending;
            }
            self.aside = Aside::default();
        }
        if let (Some(piped), Stream::Plain(to)) = (&mut self.piped, &*to) {
            ready!(piped.poll_empty(to, cx))?;
            self.piped = None;
        }
        if self.unflushed {
            ready!(Pin::new(&mut *to).poll_flush(cx))?;
            self.unflushed = false;
        }
        if self.stage == Stage::Ending {
            ready!(Pin::new(to).poll_shutdown(cx))?;
            self.stage = Stage::Ended;
        }
        Poll::Ready(Ok(()))
    }
}

/// Returns how much was taken. If that isn't all, the task is woken when there is room.
fn write(to: &mut Stream, cx: &mut Context<'_>, bytes: &[u8]) -> io::Result<usize> {
    let mut written = 0;
    while written < bytes.len() {
        match Pin::new(&mut *to).poll_write(cx, &bytes[written..])? {
            Poll::Ready(0) => return Err(io::ErrorKind::WriteZero.into()),
            Poll::Ready(more) => written += more,
            Poll::Pending => break,
        }
    }
    Ok(written)
}

#[derive(Default)]
struct Aside {
    bytes: Vec<u8>,
    written: usize,
}
