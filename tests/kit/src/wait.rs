//! Waiting on conditions.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long any wait may last. Only a failing test waits this long, so it suits a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

const RETRY: Duration = Duration::from_millis(100);

/// Calls `attempt` until it succeeds, and panics with its last complaint if it never does.
#[track_caller]
pub fn retry<T>(what: &str, attempt: impl FnMut() -> Result<T, String>) -> T {
    retry_for(PATIENCE, what, attempt)
}

#[track_caller]
fn retry_for<T>(
    patience: Duration,
    what: &str,
    mut attempt: impl FnMut() -> Result<T, String>,
) -> T {
    let deadline = Instant::now() + patience;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) if Instant::now() > deadline => {
                panic!("waited {patience:?} for {what}: {last}")
            }
            Err(_) => sleep(RETRY),
        }
    }
}

/// Waits until `look` finds something, and returns it.
#[track_caller]
pub fn eventually_some<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    retry(what, || look().ok_or_else(|| "it never came".into()))
}

/// Waits until `condition` is true.
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    eventually_within(PATIENCE, what, condition);
}

/// The same, for what is several waits in one.
#[track_caller]
pub fn eventually_within(patience: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    retry_for(patience, what, || condition().then_some(()).ok_or_else(|| "it never came".into()));
}

/// Waits until `actual` gives `expected`.
#[track_caller]
pub fn eventually_eq<T: PartialEq + Debug>(what: &str, expected: T, mut actual: impl FnMut() -> T) {
    retry(what, || match actual() {
        value if value == expected => Ok(()),
        value => Err(format!("expected {expected:?}, last saw {value:?}")),
    });
}

/// Checks `condition` again and again for `span`, and once more after it.
#[track_caller]
pub fn holds_for(span: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        assert!(condition(), "{what}: no longer so after {elapsed:?}");
        if elapsed >= span {
            return;
        }
        sleep(RETRY);
    }
}
