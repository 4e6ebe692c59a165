//! `lagtap watch` on a cluster of 2,000 partitions, beside Kafka's own tool.
//!
//! Tests start in the order of their names, and this one is the longest.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use lagtap_e2e::{At, Cluster, Lagtap, PATIENCE, eventually, holds_for, java, librdkafka};
use rdkafka::producer::{BaseRecord, Producer as _};

/// Commit, log end and lag, by group, topic and partition.
type Table = BTreeMap<(String, String, i32), [Option<i64>; 3]>;

fn kafka_consumer_groups(kafka: &Cluster) -> Table {
    let mut tool = java::command();
    tool.arg("org.apache.kafka.tools.consumer.group.ConsumerGroupCommand");
    tool.args([
        "--bootstrap-server",
        &kafka.bootstrap(),
        "--describe",
        "--all-groups",
        "--timeout",
        "90000",
    ]);
    let output = String::from_utf8(tool.output().unwrap().stdout).unwrap();
    let row = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [group, topic, partition, committed, end, lag, ..] => Some((
            (group.into(), topic.into(), partition.parse().ok()?),
            [committed, end, lag].map(|figure| figure.parse().ok()),
        )),
        _ => None,
    };
    output.lines().filter_map(row).collect()
}

fn table_of(lagtap: &Lagtap) -> Table {
    let entry = |row: lagtap_e2e::Row| {
        let (group, topic, partition) = row.key();
        let figures =
            ["committed_offset", "log_end_offset", "lag_offsets"].map(|name| row.int(name));
        ((group.into(), topic.into(), partition), figures)
    };
    lagtap.partitions().into_iter().map(entry).collect()
}

/// 20 topics of 100 partitions, and 200 groups that each are somewhere in 10 of those.
fn large_cluster() -> Cluster {
    // Retention and the cleaner would otherwise walk all 2,000 logs several times a second.
    let calm =
        [("log.retention.check.interval.ms", "300000"), ("log.cleaner.backoff.ms", "300000")];
    let kafka = Cluster::builder().brokers(&[1, 2, 3]).properties(&calm).start();
    let producer = librdkafka::Producer::new(&kafka.bootstrap(), &[]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut commits = Vec::new();
    for _ in 0..20 {
        let topic = kafka.topic("orders", 100);
        for partition in 0..100 {
            let records = random.i64(1..10);
            for _ in 0..records {
                let record =
                    BaseRecord::<(), str>::to(&topic).partition(partition).payload("order");
                (*producer).send(record).unwrap();
            }
            commits.push(At::new(&topic, partition, random.i64(0..=records)));
        }
    }
    producer.flush(PATIENCE).unwrap();
    for (group, offsets) in commits.chunks(10).enumerate() {
        kafka.admin().set_group_offsets(&format!("group-{group}"), offsets);
    }
    kafka
}

/// What the brokers have been asked by clients, leaving out the nodes' traffic among themselves.
fn client_requests(kafka: &Cluster) -> BTreeMap<String, u64> {
    let mut counts = kafka.request_counts();
    counts.retain(|api, _| !["Fetch", "FetchFollower", "BrokerHeartbeat"].contains(&api.as_str()));
    counts
}

fn requests_since(kafka: &Cluster, before: &BTreeMap<String, u64>) -> BTreeMap<String, u64> {
    let mut counts = client_requests(kafka);
    counts.retain(|api, count| {
        *count -= before.get(api).unwrap_or(&0);
        *count > 0
    });
    counts
}

#[test]
fn two_hundred_groups_agree_with_kafka_consumer_groups_for_a_few_requests_per_broker() {
    const INTERVAL: Duration = Duration::from_secs(2);
    /// Ten for each broker; one for each group would be 200.
    const REQUESTS_PER_ROUND: u64 = 30;
    let kafka = large_cluster();
    let reference = kafka_consumer_groups(&kafka);
    assert_eq!(reference.len(), 2000);

    let (before, started) = (client_requests(&kafka), Instant::now());
    let lagtap = Lagtap::watch(&kafka.bootstrap(), &["--probe-interval", &format!("{INTERVAL:?}")]);
    let every_half_round = |condition: &dyn Fn() -> bool| {
        condition() || {
            std::thread::sleep(INTERVAL / 2);
            false
        }
    };
    eventually("lagtap to agree with the tool", || {
        every_half_round(&|| table_of(&lagtap) == reference)
    });
    let is_dated = |row: &lagtap_e2e::Row| row.int("lag_seconds_is_lower_bound") == Some(0);
    eventually("an exact time lag everywhere", || {
        every_half_round(&|| lagtap.partitions().iter().all(is_dated))
    });
    let learning = requests_since(&kafka, &before);
    println!("until all was known, after {:?}: {learning:?}", started.elapsed());
    // Most partitions are behind, and each of those takes a look at one batch.
    assert!(learning["FetchConsumer"] <= 200, "{learning:?}");

    let (before, started) = (client_requests(&kafka), Instant::now());
    holds_for(INTERVAL * 2, "lagtap runs", || lagtap.process().status().is_none());
    eventually("a round of probes", || requests_since(&kafka, &before).contains_key("ListOffsets"));
    let steady = requests_since(&kafka, &before);
    let rounds = started.elapsed().div_duration_f64(INTERVAL).ceil() as u64 + 1;
    println!("in {:?} after that: {steady:?}", started.elapsed());
    assert!(
        steady.values().sum::<u64>() <= rounds * REQUESTS_PER_ROUND,
        "{steady:?} in {rounds} rounds"
    );
    assert!(table_of(&lagtap) == reference);
}
