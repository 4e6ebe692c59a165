//! Moves bytes that lagtap won't change from socket to socket without copying them, through a
//! kernel pipe. Linux only: where this gives nothing, the caller copies.

use std::{
    cell::Cell,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    task::{Context, Poll, ready},
};

use tokio::{io::Interest, net::TcpStream};

/// The most that Linux lets an unprivileged process ask for, and Kafka's default largest batch.
#[cfg(target_os = "linux")]
const PIPE_BYTES: usize = 1 << 20;

/// The quota of pipes is shared by all of a user's processes on the node, and frees up as they let go.
#[cfg(target_os = "linux")]
const QUOTA_RETRY: std::time::Duration = std::time::Duration::from_secs(10);

/// Each receiver that is slow holds a pipe: two descriptors, and kernel memory. Past this many,
/// connections copy.
const MAX_FILLED: usize = 16;

static FILLED: AtomicUsize = AtomicUsize::new(0);

/// Some sandboxes and seccomp profiles have pipes, but can't splice.
static IS_REFUSED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static SPARE: Cell<Option<Pipe>> = const { Cell::new(None) };
    #[cfg(target_os = "linux")]
    static QUOTA_HIT: Cell<Option<std::time::Instant>> = const { Cell::new(None) };
}

pub struct Pipe {
    pub outlet: OwnedFd,
    pub inlet: OwnedFd,
}

/// A pipe with one connection's bytes in it. It is used again only once empty, so that they can
/// never reach another.
pub struct Filled {
    pipe: Option<Pipe>,
    left: usize,
}

/// So many receivers are slow that each further one would leave its bytes in lagtap's own memory.
pub fn are_all_filled() -> bool {
    FILLED.load(Relaxed) >= MAX_FILLED
}

/// Takes up to `most` bytes, and none at the end of the stream. `None` if it can't be done now.
pub fn poll_fill(
    from: &TcpStream,
    most: usize,
    cx: &mut Context<'_>,
) -> Poll<io::Result<Option<Filled>>> {
    loop {
        ready!(from.poll_read_ready(cx))?;
        let is_allowed = !IS_REFUSED.load(Relaxed) && !are_all_filled();
        let Some(pipe) = is_allowed.then(|| SPARE.take().or_else(open)).flatten() else {
            return Poll::Ready(Ok(None));
        };
        let taken =
            from.try_io(Interest::READABLE, || splice(from.as_fd(), pipe.inlet.as_fd(), most));
        match taken {
            Ok(left) => {
                FILLED.fetch_add(1, Relaxed);
                return Poll::Ready(Ok(Some(Filled { pipe: Some(pipe), left })));
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => SPARE.set(Some(pipe)),
            Err(error) if is_refusal(&error) => IS_REFUSED.store(true, Relaxed),
            Err(error) => return Poll::Ready(Err(error)),
        }
    }
}

fn is_refusal(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported)
}

impl Filled {
    pub fn left(&self) -> usize {
        self.left
    }

    pub fn outlet(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(|pipe| pipe.outlet.as_fd())
    }

    pub fn poll_empty(&mut self, to: &TcpStream, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let (Some(pipe), left @ 1..) = (&self.pipe, self.left) {
            ready!(to.poll_write_ready(cx))?;
            match to.try_io(Interest::WRITABLE, || splice(pipe.outlet.as_fd(), to.as_fd(), left)) {
                Ok(0) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                Ok(written) => self.left -= written,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Filled {
    fn drop(&mut self) {
        FILLED.fetch_sub(1, Relaxed);
        if self.left == 0 {
            let _ = SPARE.try_with(|spare| spare.set(self.pipe.take()));
        }
    }
}

#[cfg(target_os = "linux")]
pub fn open() -> Option<Pipe> {
    use rustix::pipe::{PipeFlags, fcntl_setpipe_size, pipe_with};
    if IS_REFUSED.load(Relaxed) || QUOTA_HIT.get().is_some_and(|at| at.elapsed() < QUOTA_RETRY) {
        return None;
    }
    let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
    // Through a pipe of the least size, copying would be cheaper.
    if let Err(error) = fcntl_setpipe_size(&inlet, PIPE_BYTES) {
        if QUOTA_HIT.replace(Some(std::time::Instant::now())).is_none() {
            tracing::info!(
                "no large pipe can be had ({error}), so bytes are copied until one can, which takes more CPU. See fs.pipe-user-pages-soft"
            );
        }
        return None;
    }
    Some(Pipe { outlet, inlet })
}

#[cfg(target_os = "linux")]
pub fn splice(from: BorrowedFd<'_>, to: BorrowedFd<'_>, most: usize) -> io::Result<usize> {
    let flags = rustix::pipe::SpliceFlags::NONBLOCK;
    Ok(rustix::pipe::splice(from, None, to, None, most.min(PIPE_BYTES), flags)?)
}

#[cfg(target_os = "linux")]
pub fn tee(from: BorrowedFd<'_>, to: BorrowedFd<'_>, most: usize) -> io::Result<usize> {
    Ok(rustix::pipe::tee(from, to, most, rustix::pipe::SpliceFlags::NONBLOCK)?)
}

/// Gives the socket bytes that it should send together with the next. Returns how many it took.
#[cfg(target_os = "linux")]
pub fn send_ahead(to: &TcpStream, bytes: &[u8]) -> usize {
    use rustix::net::{SendFlags, send};
    send(to, bytes, SendFlags::MORE | SendFlags::NOSIGNAL).unwrap_or(0)
}

#[cfg(not(target_os = "linux"))]
pub fn send_ahead(_to: &TcpStream, _bytes: &[u8]) -> usize {
    0
}

#[cfg(not(target_os = "linux"))]
pub fn open() -> Option<Pipe> {
    None
}

#[cfg(not(target_os = "linux"))]
pub fn splice(_from: BorrowedFd<'_>, _to: BorrowedFd<'_>, _most: usize) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
pub use splice as tee;
