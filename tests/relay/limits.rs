//! Each limit holds under a memory cap. Passing it is counted, and logged once.

use std::time::UNIX_EPOCH;

use lagtap_testkit::{
    Lagtap, Launch, eventually,
    scripted::{frames::*, *},
};

const PASSED: &str = "lagtap_limits_passed_total";

/// The default of `--max-frame`.
const MAX_FRAME: usize = 32 * MIB;

fn capped(cap: usize, options: &[&str]) -> (Broker, Lagtap, Pair) {
    let broker = Broker::start(1);
    let lagtap = Launch::new(&broker).memory_cap(cap).options(options).start();
    let pair = lagtap.connect(&broker);
    (broker, lagtap, pair)
}

#[test]
fn a_control_frame_past_the_limit_is_relayed_unobserved_and_never_held() {
    let (_broker, lagtap, pair) = capped(MAX_FRAME, &[]);
    let large = stored(5, 30, 1).padded(MAX_FRAME);
    pair.passes(&large);
    pair.passes(&Exchange::raw(8, 7, &vec![0; MAX_FRAME], b""));
    assert_eq!(lagtap.metric(PASSED, &[("option", "max-frame")]), 2.0);
    assert_eq!(lagtap.await_log("larger than --max-frame"), 1);
    lagtap.assert_observes(&pair, 40);
}

#[test]
fn a_frame_past_the_limit_that_must_be_rewritten_closes_the_connection() {
    let (broker, lagtap, pair) = capped(MAX_FRAME, &[]);
    assert_eq!(pair.try_play(&coordinator(&broker.node()).padded(MAX_FRAME)), None);
    lagtap.await_log("larger than --max-frame");
    assert_eq!(lagtap.metric(PASSED, &[("option", "max-frame")]), 1.0);
    lagtap.assert_observes(&lagtap.connect(&broker), 40);
}

#[test]
fn a_frame_just_within_the_limit_is_rewritten() {
    let (broker, lagtap, pair) = capped(3 * MAX_FRAME, &[]);
    let (small, padding) = (coordinator(&broker.node()), MAX_FRAME - 1000);
    let rewritten = Exchange { response: pair.play(&small), ..small.clone() };
    assert!(pair.play(&small.padded(padding)) == rewritten.padded(padding).response);
    assert_eq!(lagtap.metric(PASSED, &[]), 0.0);
}

#[test]
fn lengths_and_counts_that_are_only_claimed_take_no_memory() {
    let (broker, lagtap, pair) = capped(MAX_FRAME, &[]);
    let claim = |length: usize| {
        let claimant = lagtap.connect(&broker);
        claimant.request(&[&(length as i32).to_be_bytes(), &commit(0, 1).request[4..]].concat());
        claimant
    };
    let _open = [MAX_FRAME, MAX_FRAME, MAX_FRAME, i32::MAX as usize].map(claim);
    let countless = Exchange::raw(3, 1, &[0; 4], &i32::MAX.to_be_bytes());
    assert_eq!(lagtap.connect(&broker).try_play(&countless), None);
    lagtap.assert_observes(&pair, 40);
}

#[test]
fn connections_past_the_limit_are_refused_until_one_ends() {
    let broker = Broker::start(1);
    let by_option = Launch::new(&broker).options(&["--max-connections", "300"]);
    let by_files = Launch::new(&broker).file_limit(100);
    for (launch, most, fix) in [(by_option, 300, "--max-connections"), (by_files, 25, "ulimit -n")]
    {
        let lagtap = launch.memory_cap(32 * MIB).start();
        let mut open: Vec<_> = (0..most).map(|_| lagtap.connect(&broker)).collect();
        for _ in 0..2 {
            Peer::dial(lagtap.bootstrap_address()).expect_end();
        }
        assert_eq!(lagtap.await_log(fix), 1);
        assert_eq!(lagtap.metric(PASSED, &[("option", "max-connections")]), 2.0);

        open.pop();
        lagtap.await_metric("lagtap_connections", &[], most - 1);
        lagtap.assert_observes(&lagtap.connect(&broker), 40);
    }
}

#[test]
fn partitions_past_the_limit_are_relayed_and_not_tracked() {
    let (_broker, lagtap, pair) = capped(64 * MIB, &["--max-partitions", "1000"]);
    pair.passes(&stored(5, 30, 50_000));
    pair.passes(&wide_fetch(30, 50_000));
    pair.passes(&commit(30, 50_000));
    assert_eq!(lagtap.metrics_named("lagtap_committed_offset").0.len(), 1000);
    assert!(lagtap.metric(PASSED, &[("option", "max-partitions")]) > 0.0);
    assert_eq!(lagtap.await_log("--max-partitions"), 1);
    lagtap.assert_observes(&pair, 40);
}

#[test]
fn the_timestamp_index_is_thinned_past_its_limit() {
    let (_broker, lagtap, pair) = capped(32 * MIB, &["--max-index-size", "4KiB"]);
    lagtap.assert_observes(&pair, 10);
    // A batch a second, up to now.
    let now = UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let timed = |offset| batch(offset, 70, now - (500_010 - offset) * 100);
    for offset in (10..500_000).step_by(10_000) {
        let records = (offset..offset + 10_000).step_by(10).flat_map(timed).collect();
        pair.passes(&fetch(11, offset, records, None));
    }
    eventually("the limit to be counted", || {
        lagtap.metric(PASSED, &[("option", "max-index-size")]) > 0.0
    });
    pair.passes(&commit(487_130, 1));
    assert_eq!(lagtap.metric("lagtap_lag_seconds_is_lower_bound", &[]), 1.0);
    assert_eq!(lagtap.await_log("--max-index-size"), 1);
}

#[test]
fn an_endless_config_file_is_refused() {
    let launch = Launch::new(&Broker::start(1)).memory_cap(32 * MIB);
    let process = launch.options(&["--config", "/dev/zero"]).spawn();
    assert_eq!(process.wait().code(), Some(2));
    assert!(process.log().contains("--max-config-size"), "{}", process.log());
}
