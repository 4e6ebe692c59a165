//! The health routes say whether traffic can flow, although another thread serves them.

use std::fs;

use lagtap_testkit::{
    Lagtap, eventually,
    scripted::{Peer, connected, frames::unknown},
    tools::attempt,
};

fn health(lagtap: &Lagtap) -> Result<String, String> {
    attempt(Lagtap::command().args(["health", "--admin", lagtap.admin()]))
}

fn await_problem(lagtap: &Lagtap, words: &str) {
    eventually(words, || health(lagtap).is_err_and(|said| said.contains(words)));
}

#[test]
fn a_stuck_relay_a_lost_listener_and_an_exit_are_each_unhealthy() {
    let (_broker, lagtap, pair) = connected(&[]);
    assert_eq!(health(&lagtap).as_deref(), Ok("ok\n"));

    let stall = lagtap.launch().cues.join("relay-stall");
    fs::write(&stall, "").unwrap();
    let _stuck = Peer::dial(lagtap.bootstrap_address());
    await_problem(&lagtap, "the relay is stuck");
    fs::remove_file(stall).unwrap();
    pair.passes(&unknown());
    assert!(health(&lagtap).is_ok());

    fs::write(lagtap.launch().cues.join("accept-panic"), "").unwrap();
    Peer::dial(lagtap.bootstrap_address()).expect_end();
    await_problem(&lagtap, "stopped one of its listeners");
    assert!(lagtap.try_get("/readyz").is_err());

    lagtap.process().kill();
    await_problem(&lagtap, "no lagtap answers");
}
