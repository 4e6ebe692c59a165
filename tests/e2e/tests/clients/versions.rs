//! Each version of the APIs that lagtap reads, between a real client and a real broker.

use std::collections::BTreeSet;
use std::thread;

use lagtap_e2e::{Cluster, Lagtap, Metrics, eventually_eq};

use crate::log::{Broker, Log, PARTITIONS};
use crate::old_kafka::Release;
use crate::program::Program;
use crate::stage::Stage;
use crate::table;

/// Each with the oldest version that Kafka 4 serves.
const APIS: [(&str, u16); 15] = [
    ("Produce", 3),
    ("Fetch", 4),
    ("ListOffsets", 1),
    ("Metadata", 0),
    ("OffsetCommit", 2),
    ("OffsetFetch", 1),
    ("FindCoordinator", 0),
    ("JoinGroup", 0),
    ("Heartbeat", 0),
    ("LeaveGroup", 0),
    ("SyncGroup", 0),
    ("ApiVersions", 0),
    ("InitProducerId", 0),
    ("EndTxn", 0),
    ("TxnOffsetCommit", 0),
];

/// Settings for each API's version `wanted`, or the nearest that the broker serves.
fn pinned(broker: Broker, wanted: u16) -> Vec<String> {
    let least = |api, oldest| match (broker, api) {
        (Broker::Newest, _) => oldest,
        // franz-go can't keep offsets in ZooKeeper. kafka-python as 0.8.1 does.
        (_, "OffsetCommit" | "OffsetFetch") => 1,
        _ => 0,
    };
    APIS.iter().map(|&(api, oldest)| format!("{api}={}", wanted.max(least(api, oldest)))).collect()
}

fn transactional(wanted: u16) -> Vec<String> {
    let (rest, last) = match wanted {
        // v0 finds only groups.
        0 => (0, "FindCoordinator=1".into()),
        // These belong to the newer transactions (KIP-890), which take Produce v12.
        5.. => (12, format!("TxnOffsetCommit={wanted}")),
        _ => (wanted, format!("TxnOffsetCommit={wanted}")),
    };
    [pinned(Broker::Newest, rest), vec![last]].concat()
}

/// With probes off, every figure has come from the traffic.
fn is_read(stage: &Stage, broker: Broker, behaviour: &str, settings: &[String]) {
    let settings = Vec::from_iter(settings.iter().map(String::as_str));
    let mut log = Log::new(broker, &settings[1].replace('=', "-"));
    let _out = (broker == Broker::Newest)
        .then(|| Cluster::shared().topic_named(&format!("{}-out", log.topic), &[]));
    let start = |bootstrap: &str, log: &Log| {
        Program::Built("go/pinned").start([bootstrap, &log.topic, &log.group, behaviour], &settings)
    };
    log.write(0, 10);
    let mut earlier = start(&broker.bootstrap(), &log);
    eventually_eq("the first commit", Some(10), || log.committed(0));
    earlier.close();

    // Only OffsetFetch tells of that commit. Partition 1 has none, so the client lists its offsets.
    let mut consumer = start(&stage.lagtap.bootstrap(), &log);
    stage.await_figures(&log, 0, &[("committed_offset", 10), ("position_offset", 10)]);
    stage.await_figures(&log, 1, &[("log_start_offset", 0), ("position_offset", 0)]);
    log.write_to_each(10);
    stage.await_caught_up(&mut log);
    let row = |partition| stage.lagtap.partition(&log.group, &log.topic, partition).0;
    assert!(row(0)["member_id"].is_string(), "no assignment was seen: {}", row(0));

    consumer.close();
    assert_eq!(consumer.received(0), Vec::from_iter(10..20));
    assert_eq!(consumer.received(1), Vec::from_iter(0..10));
    for partition in PARTITIONS {
        assert_ne!(row(partition)["consumer"], "present", "the member wasn't seen to leave");
    }
    stage.assert_no_finding(&log);
    stage.assert_all_was_read();
}

fn sweep(broker: Broker, behaviour: &str, runs: impl Iterator<Item = Vec<String>>) -> Metrics {
    let stage = Stage { lagtap: Lagtap::proxy(&broker.bootstrap(), &["--probe", "off"]) };
    runs.for_each(|settings| is_read(&stage, broker, behaviour, &settings));
    stage.lagtap.metrics()
}

#[test]
fn every_version_is_read() {
    let (new, old) = (Broker::Newest, Broker::Old(Release::V0_10_2, "0.10.2"));
    let scrapes = thread::scope(|scope| {
        [
            scope.spawn(|| sweep(old, "healthy", (0..=3).map(|version| pinned(old, version)))),
            scope.spawn(|| sweep(new, "healthy", (0..=9).map(|version| pinned(new, version)))),
            scope.spawn(|| sweep(new, "healthy", (10..=18).map(|version| pinned(new, version)))),
            scope.spawn(|| sweep(new, "transactional", (0..=6).map(transactional))),
        ]
        .map(|sweep| sweep.join().unwrap())
    });
    for (api, _) in APIS {
        let used = BTreeSet::from_iter(scrapes.iter().flat_map(|m| table::versions_used(m, api)));
        let (&oldest, &newest) = used.first().zip(used.last()).expect(api);
        assert!(used.iter().copied().eq(oldest..=newest), "{api} has a hole: {used:?}");
        table::check("API", &format!("| {api} | {oldest} to {newest} |"));
    }
    assert_eq!(table::names("API"), APIS.map(|(api, _)| api));
}
