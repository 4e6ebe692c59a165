//! Where the engine's time comes from.

use std::{
    sync::{Mutex, PoisonError},
    time::{Instant, SystemTime, UNIX_EPOCH},
};

use crate::observation::{Moment, Timestamp};

/// One instant, on the monotonic clock and on the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time {
    pub now: Moment,
    pub wall: Timestamp,
}

pub enum Clock {
    /// This machine's, counted from the given start.
    System(Instant),
    /// That of recorded traffic. It stands still until the source moves it, with
    /// [`Engine::advance`](super::Engine::advance).
    #[cfg_attr(not(test), expect(dead_code, reason = "no source is a file yet"))]
    Recorded(Mutex<Time>),
}

impl Clock {
    pub fn system() -> Self {
        Self::System(Instant::now())
    }

    pub fn now(&self) -> Moment {
        match self {
            Self::System(started) => Moment::default() + started.elapsed(),
            Self::Recorded(_) => self.read().now,
        }
    }

    pub(super) fn read(&self) -> Time {
        match self {
            Self::System(_) => Time { now: self.now(), wall: wall_clock() },
            Self::Recorded(time) => *time.lock().unwrap_or_else(PoisonError::into_inner),
        }
    }

    /// Has no effect on the system's clock.
    pub(super) fn set(&self, to: Time) {
        if let Self::Recorded(time) = self {
            *time.lock().unwrap_or_else(PoisonError::into_inner) = to;
        }
    }
}

fn wall_clock() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp(i64::try_from(since_epoch.as_millis()).unwrap_or(i64::MAX))
}
