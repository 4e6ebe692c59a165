//! Reads the batch headers in a pipe without taking them out, and without copying the records
//! between them. `tee` puts the same pages in a second pipe, where they are read or dropped.

use std::{
    cell::Cell,
    fs::File,
    io,
    os::fd::AsFd,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::pipe::{self, Filled, Pipe};

/// The two system calls of a hop cost about as much as copying this many bytes that aren't in this
/// core's cache. The Java producer's batches are a little under 16 KiB.
const MIN_HOP: usize = 12 << 10;

/// A batch header's worth.
const MIN_LOOK: usize = 64;

/// While batches are too small to hop over, each look is this many times as long as the last.
const GROWTH: usize = 16;

static IS_REFUSED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static SPARE: Cell<Option<Pane>> = const { Cell::new(None) };
}

struct Pane {
    pipe: Pipe,
    null: File,
}

pub struct PipePeek {
    pane: Option<Pane>,
    left: usize,
    last_look: usize,
}

impl PipePeek {
    /// Whether this thread has one. Bytes that must be read may go into a pipe only then.
    pub fn is_at_hand() -> bool {
        let pane = SPARE.take().or_else(Pane::open);
        let is_at_hand = pane.is_some();
        SPARE.set(pane);
        is_at_hand
    }

    pub fn onto(filled: &Filled) -> Option<Self> {
        let pane = SPARE.take()?;
        // The two pipes are of one size, so this takes it all.
        let left = pipe::tee(filled.outlet()?, pane.pipe.inlet.as_fd(), filled.left()).ok()?;
        Some(Self { pane: Some(pane), left, last_look: MIN_LOOK })
    }

    /// Drops the next `unwanted` bytes if that pays, and reads on. Returns how many it dropped and
    /// what it read, or `None` once nothing that is wanted is left.
    pub fn look<'a>(
        &mut self,
        unwanted: usize,
        buffer: &'a mut [u8],
    ) -> Option<(usize, &'a mut [u8])> {
        if unwanted >= self.left {
            return None;
        }
        let (dropped, size) = match unwanted {
            MIN_HOP.. => (self.discard(unwanted)?, MIN_LOOK),
            _ => (0, buffer.len().min((unwanted + MIN_LOOK).max(self.last_look * GROWTH))),
        };
        let read = rustix::io::read(&self.pane.as_ref()?.pipe.outlet, &mut buffer[..size]).ok()?;
        (self.left, self.last_look) = (self.left - read, size);
        Some((dropped, &mut buffer[..read]))
    }

    fn discard(&mut self, count: usize) -> Option<usize> {
        let Pane { pipe, null } = self.pane.as_ref()?;
        let dropped = pipe::splice(pipe.outlet.as_fd(), null.as_fd(), count).ok()?;
        self.left -= dropped;
        Some(dropped)
    }
}

/// A pane is used again only once empty, so that no connection's bytes are taken for another's.
impl Drop for PipePeek {
    fn drop(&mut self) {
        if self.left > 0 {
            self.discard(self.left);
        }
        if self.left == 0 {
            SPARE.set(self.pane.take());
        }
    }
}

impl Pane {
    fn open() -> Option<Self> {
        if IS_REFUSED.load(Relaxed) {
            return None;
        }
        let (pipe, other) = (pipe::open()?, pipe::open()?);
        // From an empty pipe, a call that is allowed finds that it would have to wait.
        let is_allowed = |tried: io::Result<usize>| {
            tried.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        };
        let empty = pipe.outlet.as_fd();
        let null = File::options().write(true).open("/dev/null").ok().filter(|null| {
            is_allowed(pipe::tee(empty, other.inlet.as_fd(), 1))
                && is_allowed(pipe::splice(empty, null.as_fd(), 1))
        });
        IS_REFUSED.fetch_or(null.is_none(), Relaxed);
        Some(Self { pipe, null: null? })
    }
}
