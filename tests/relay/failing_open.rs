//! When observing fails the bytes still flow, nothing false is said, and figures come back.

use lagtap_testkit::scripted::{frames::*, *};

const ERRORS: &str = "lagtap_observation_errors_total";

fn consume(pair: &Pair, from: i64) {
    pair.passes(&fetch(11, from, batches(from, 1, 100), None));
    pair.passes(&commit(from + 10, 1));
}

#[cfg(feature = "failpoints")]
#[test]
fn a_panic_in_observing_code_costs_no_traffic() {
    for (cue, reason) in [("tap-panic", "tap_panic"), ("engine-panic", "engine_panic")] {
        let (_broker, lagtap, pair) = connected(&[]);
        lagtap.assert_observes(&pair, 10);
        std::fs::write(lagtap.launch().cues.join(cue), "").unwrap();
        consume(&pair, 10);
        lagtap.await_metric(ERRORS, &[("reason", reason)], 1);
        consume(&pair, 20);
        lagtap.assert_observes(&pair, 40);
        lagtap.assert_no_findings();
    }
}

#[cfg(feature = "failpoints")]
#[test]
fn a_full_engine_queue_costs_no_traffic() {
    let (_broker, lagtap, pair) = connected(&[]);
    lagtap.assert_observes(&pair, 10);
    let cue = lagtap.launch().cues.join("engine-stall");
    std::fs::write(&cue, "").unwrap();
    let mut offset = 10;
    lagtap_testkit::eventually("the queue to fill", || {
        for _ in 0..50 {
            consume(&pair, offset);
            offset += 10;
        }
        lagtap.process.log().contains("can't keep up")
    });
    std::fs::remove_file(cue).unwrap();
    assert!(lagtap.metric(ERRORS, &[("reason", "queue_full")]) > 0.0);
    lagtap.assert_observes(&pair, offset + 10);
    lagtap.assert_no_findings();
    assert_eq!(lagtap.await_log("can't keep up"), 1);
}

#[test]
fn a_fetch_that_could_not_be_read_is_not_taken_for_a_skip() {
    let (_broker, lagtap, pair) = connected(&[]);
    lagtap.assert_observes(&pair, 10);
    let mut records = batches(10, 5, 100);
    records[16] = 9;
    pair.passes(&fetch(11, 10, records, None));
    pair.passes(&commit(60, 1));
    consume(&pair, 60);
    assert_eq!(lagtap.metric(ERRORS, &[("reason", "malformed")]), 1.0);
    lagtap.assert_no_findings();
}

#[test]
fn an_answer_that_matches_no_request_closes_only_its_own_connection() {
    let (broker, lagtap, other) = connected(&[]);
    let stray = Exchange { request: unknown().request, ..unknown().numbered(7) };
    assert_eq!(lagtap.connect(&broker).try_play(&stray), None);
    lagtap.await_metric("lagtap_connection_errors_total", &[("reason", "lost_framing")], 1);
    lagtap.assert_observes(&other, 40);
}

#[test]
fn a_browser_on_the_kafka_port_is_turned_away() {
    let (_broker, lagtap, _) = connected(&[]);
    let client = Peer::dial(lagtap.bootstrap_address());
    client.send(b"GET /metrics HTTP/1.1\r\n\r\n");
    client.expect_end();
    lagtap.await_log("isn't Kafka's protocol");
}

#[cfg(target_os = "linux")]
#[test]
fn without_descriptors_open_connections_go_on_and_new_ones_are_served_later() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let (broker, lagtap, pair) = connected(&[]);
    let pid = Pid::from_raw(lagtap.process.pid() as i32);
    let limit = |files| Rlimit { current: Some(files), maximum: Some(256) };
    prlimit(pid, Resource::Nofile, limit(3)).unwrap();

    let waiting = Peer::dial(lagtap.bootstrap_address());
    waiting.send(&unknown().request);
    assert_eq!(lagtap.await_log("raise the limit on open files"), 1);
    // No pipe can be had either.
    pair.passes(&produce(7, 1, 4 * MIB, None));
    consume(&pair, 0);

    prlimit(pid, Resource::Nofile, limit(256)).unwrap();
    broker.accept().expect(&unknown().request);
    lagtap.assert_observes(&pair, 20);
}
