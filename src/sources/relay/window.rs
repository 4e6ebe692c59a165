//! Keeps a socket's receive buffer within the memory budget.
//!
//! The kernel grows the buffer of a socket that is read quickly, up to many megabytes, and fills it
//! when the reading stops. By then it is too late, so the growth is what is reserved, and the first
//! size too while the socket is busy. The kernel's tuning is left alone while it can be afforded.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    net::TcpStream,
    time::{Sleep, sleep},
};

use super::socket_options as options;
use crate::process::memory::{self, Reservation, Room};

/// Linux's first size. A smaller buffer can't take two of loopback's segments, and stalls.
pub const MIN_BUFFER: usize = 128 << 10;

/// More makes loopback or a local network no faster.
const SHORT_LINK_BUFFER: usize = 2 << 20;

/// When memory is short, a socket must have been read for this many times a buffer to be given it.
const BUFFERS_TO_EARN: usize = 32;

/// The kernel grows a buffer by a few times what was read, so it isn't asked after less than this.
const CHECK_EVERY: usize = 32 << 10;

/// How often a reserved buffer is looked at, to see whether it is still used and still affordable.
const REVIEW_EVERY: Duration = Duration::from_secs(5);

/// Buffer for each second of the round trip: 10 Gbit/s, and as much again for the kernel's overhead.
const BYTES_PER_SECOND: f64 = 2.5e9;

#[derive(Default)]
pub struct Window {
    /// Bytes read in all, and by the last check.
    read: usize,
    checked: usize,
    /// `None` until the first check.
    buffer: Option<Box<Buffer>>,
}

struct Buffer {
    size: usize,
    /// The most that the kernel has chosen, or a short link's size if it was never let choose. It
    /// doesn't choose that again after being overruled.
    wanted: usize,
    is_fixed: bool,
    /// A busy socket's buffer also fills while the relay serves the others.
    is_busy: bool,
    /// What the round trip calls for.
    for_link: usize,
    reservation: Reservation,
    /// Bytes read by the last review.
    reviewed: usize,
    review: Pin<Box<Sleep>>,
}

impl Window {
    /// Returns whether the buffer was kept smaller than the kernel would make it, for want of memory.
    pub fn note_read(&mut self, socket: &TcpStream, count: usize) -> bool {
        self.read = self.read.saturating_add(count);
        if self.read - self.checked < CHECK_EVERY {
            return false;
        }
        self.checked = self.read;
        if self.buffer.is_none() && cfg!(target_os = "linux") && memory::limit().is_some() {
            self.buffer = Some(Buffer::of(socket));
        }
        self.buffer.as_mut().is_some_and(|buffer| buffer.check(socket, self.read))
    }

    pub fn bytes_read(&self) -> usize {
        self.read
    }

    /// Whether it has been read much since the last review. Without a budget there is none.
    pub fn is_busy(&self) -> bool {
        self.buffer.as_ref().is_none_or(|buffer| buffer.is_busy)
    }

    pub fn poll_review(&mut self, socket: &TcpStream, cx: &mut Context<'_>) {
        let Some(buffer) = &mut self.buffer else { return };
        while buffer.reservation.bytes() > 0 && buffer.review.as_mut().poll(cx) == Poll::Ready(()) {
            buffer.review.set(sleep(REVIEW_EVERY));
            buffer.review(socket, self.read);
        }
    }
}

impl Buffer {
    fn of(socket: &TcpStream) -> Box<Self> {
        let for_trip = |trip: Duration| (trip.as_secs_f64() * BYTES_PER_SECOND) as usize;
        Box::new(Self {
            size: MIN_BUFFER,
            wanted: MIN_BUFFER,
            is_fixed: false,
            is_busy: false,
            for_link: options::round_trip(socket).map_or(usize::MAX, for_trip),
            reservation: Reservation::default(),
            reviewed: 0,
            review: Box::pin(sleep(REVIEW_EVERY)),
        })
    }

    /// A short link needs little, and so leaves the memory to the long ones.
    fn allowed(&self, read: usize) -> usize {
        let for_any_link = match self.reservation.room() {
            Room::Ample => SHORT_LINK_BUFFER,
            Room::Short => (read / BUFFERS_TO_EARN).clamp(MIN_BUFFER, SHORT_LINK_BUFFER),
            Room::Exhausted => MIN_BUFFER,
        };
        self.for_link.min(self.reservation.most()).max(for_any_link)
    }

    /// Never goes below the size that it had, since the sender may already count on that.
    fn check(&mut self, socket: &TcpStream, read: usize) -> bool {
        if !std::mem::replace(&mut self.is_busy, true) {
            self.set_size(self.size);
        }
        if self.is_fixed {
            self.widen(socket, read);
            return false;
        }
        let size = options::receive_buffer(socket);
        // The kernel's first step is large, and the sender is promised it at once.
        if size <= MIN_BUFFER && self.allowed(read) < 2 * MIN_BUFFER {
            self.wanted = SHORT_LINK_BUFFER;
            self.fix(socket, MIN_BUFFER);
            return true;
        }
        if size <= MIN_BUFFER || size == self.size {
            return false;
        }
        self.wanted = self.wanted.max(size);
        let allowed = self.allowed(read).max(self.size);
        if size <= allowed {
            self.set_size(size);
            return false;
        }
        self.fix(socket, allowed);
        memory::room() != Room::Ample
    }

    /// Grows a fixed buffer again. It does so in large steps, not at every change in the ledger.
    fn widen(&mut self, socket: &TcpStream, read: usize) {
        let allowed = self.allowed(read);
        if allowed / 2 < self.size {
            return;
        }
        if self.size < self.wanted {
            self.fix(socket, self.wanted.min(allowed));
        }
        self.is_fixed = allowed < self.wanted || !options::tune_receive_buffer(socket);
    }

    /// Shrinks a buffer that is little used while memory is short, but never below its unread bytes.
    fn review(&mut self, socket: &TcpStream, read: usize) {
        let lately = read - std::mem::replace(&mut self.reviewed, read);
        self.is_busy = lately >= MIN_BUFFER;
        self.set_size(self.size);
        // A sender that has just started has more on its way than was read. Were that dropped, it
        // would take minutes over a long link to regain its speed.
        let in_use = lately.saturating_mul(4).max(MIN_BUFFER);
        let keep = in_use.min(self.allowed(read)).max(options::unread(socket));
        if self.reservation.room() != Room::Ample && keep <= self.size / 2 {
            self.fix(socket, keep);
        }
    }

    fn fix(&mut self, socket: &TcpStream, size: usize) {
        options::fix_receive_buffer(socket, size);
        self.is_fixed = true;
        self.set_size(options::receive_buffer(socket).max(size));
    }

    fn set_size(&mut self, size: usize) {
        self.size = size;
        self.reservation.set(if self.is_busy { size } else { size.saturating_sub(MIN_BUFFER) });
    }
}
