//! Lets a test break a debug build at a named place. A release build has none of this.
//!
//! With `FAILPOINT_DIR` set, a file there named `PLACE.panic` makes that place panic, and one named
//! `PLACE.stall` holds it up until the file is removed.

#[cfg(debug_assertions)]
pub fn reach(place: &str) {
    use std::{path::PathBuf, sync::LazyLock, time::Duration};

    static DIRECTORY: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::var_os("FAILPOINT_DIR").map(PathBuf::from));

    let Some(directory) = &*DIRECTORY else { return };
    let is_set = |action| directory.join(format!("{place}.{action}")).exists();
    while is_set("stall") {
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(!is_set("panic"), "failpoint {place}");
}

#[cfg(not(debug_assertions))]
pub fn reach(_place: &str) {}
