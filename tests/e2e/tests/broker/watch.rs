//! `lagtap watch`, which knows only what it asks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use lagtap_e2e::java::{self, Consumer};
use lagtap_e2e::{
    At, Cluster, Lagtap, Message, PATIENCE, Properties, eventually, eventually_eq, holds_for,
    librdkafka,
};
use rdkafka::producer::{BaseRecord, Producer as _};

use crate::scene::{QUICK_FINDINGS, SEGMENT_PER_SECOND, Scene, timed};

#[test]
fn a_group_whose_pods_are_all_gone_has_lag_an_age_and_a_stall() {
    let scene = Scene::watched(Cluster::shared().topic("orders", 1), &[QUICK_FINDINGS]);
    scene.produce_aged(30, 900);
    let oldest = scene.produce_aged(70, 600).remove(0);
    let commit = |offset| {
        scene.kafka.admin().set_group_offsets(&scene.group, &[At::new(&scene.topic, 0, offset)])
    };
    commit(30);

    let row = scene.await_figures(&[
        ("lag_offsets", 70),
        ("lag_records", 70),
        ("assigned_timestamp_seconds", 0),
    ]);
    assert_eq!(row.int("position_offset"), None);
    scene.await_age_of(&oldest, false);
    scene.await_finding("consumer_stall", "open", 30..100);

    scene.kafka.admin().delete_records(&scene.topic, 0, 50);
    scene.await_finding("ghost_lag", "open", 30..50);

    commit(100);
    scene.await_figures(&[("lag_offsets", 0), ("lag_seconds", 0)]);
    eventually("both to be resolved", || {
        scene.lagtap.warnings().iter().all(|finding| finding.state == "resolved")
    });

    scene.kafka.admin().delete_groups(std::slice::from_ref(&scene.group));
    eventually("the deleted group's row to go", || !scene.row().exists());
}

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
    // Each time lag takes one look at a batch, once.
    assert!(learning["FetchConsumer"] <= 2000, "{learning:?}");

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

/// A group with one live member. On partition 0, retention has passed its commit: 20 is committed,
/// the log runs from 50 to 100, and record 50 is ten minutes old. On partition 1, 3 of 10 are left.
fn compat_scene(tool: &str) -> (Scene, Consumer, i64) {
    let topic = Cluster::shared().topic_with("orders", 2, 1, SEGMENT_PER_SECOND);
    let scene = Scene::watched(topic, &[&["--compat", tool, "--cluster-name", "main"]]);
    scene.produce_aged(50, 7200);
    let oldest = scene.produce_aged(50, 600).remove(0);
    scene.topic.send(1, &Message::many(10));
    let member = Consumer::subscribed(
        &scene.kafka.bootstrap(),
        &scene.group,
        &scene.topic,
        &[("client.id", "pod-1")],
    );
    member.consume(110);
    scene.topic.expire_to(0, 50, &[("retention.ms", "3600000")]);
    member.try_commit(Some(&[At::new(&scene.topic, 0, 20), At::new(&scene.topic, 1, 7)])).unwrap();
    (scene, member, oldest.timestamp)
}

fn await_series(scene: &Scene, labels: Properties, expected: &[(&str, f64)]) {
    for &(name, value) in expected {
        eventually_eq(name, Some(value), || scene.lagtap.metrics().value(name, labels));
    }
}

#[test]
fn kafka_exporters_names_carry_its_figures() {
    let (scene, _member, _) = compat_scene("kafka-exporter");
    let (group, topic, partition) =
        (("consumergroup", &*scene.group), ("topic", &*scene.topic), ("partition", "0"));

    await_series(
        &scene,
        &[group, topic, partition],
        &[("kafka_consumergroup_lag", 80.0), ("kafka_consumergroup_current_offset", 20.0)],
    );
    await_series(
        &scene,
        &[group, topic],
        &[("kafka_consumergroup_lag_sum", 83.0), ("kafka_consumergroup_current_offset_sum", 27.0)],
    );
    await_series(&scene, &[group], &[("kafka_consumergroup_members", 1.0)]);
    await_series(
        &scene,
        &[topic, partition],
        &[
            ("kafka_topic_partition_current_offset", 100.0),
            ("kafka_topic_partition_oldest_offset", 50.0),
        ],
    );
    await_series(&scene, &[topic], &[("kafka_topic_partitions", 2.0)]);
}

/// Checks the names that both lag exporters have, and gives the labels of partition 0's time lag.
fn assert_lag_exporter_names(scene: &Scene, oldest: i64) -> BTreeMap<String, String> {
    let (cluster, group) = (("cluster_name", "main"), ("group", &*scene.group));
    let (topic, partition) = (("topic", &*scene.topic), ("partition", "0"));
    let member =
        [cluster, group, topic, partition, ("client_id", "pod-1"), ("member_host", "/127.0.0.1")];

    await_series(
        scene,
        &member,
        &[("kafka_consumergroup_group_lag", 80.0), ("kafka_consumergroup_group_offset", 20.0)],
    );
    await_series(
        scene,
        &[cluster, group],
        &[("kafka_consumergroup_group_max_lag", 80.0), ("kafka_consumergroup_group_sum_lag", 83.0)],
    );
    await_series(
        scene,
        &[cluster, group, topic],
        &[("kafka_consumergroup_group_topic_sum_lag", 83.0)],
    );
    await_series(
        scene,
        &[cluster, topic, partition],
        &[("kafka_partition_latest_offset", 100.0), ("kafka_partition_earliest_offset", 50.0)],
    );
    for (name, labels) in [
        ("kafka_consumergroup_group_lag_seconds", &member[..]),
        ("kafka_consumergroup_group_max_lag_seconds", &[cluster, group]),
    ] {
        eventually(name, || {
            let (lag, right) = timed(oldest, || scene.lagtap.metrics().value(name, labels));
            lag.is_some_and(|lag| right.contains(&lag))
        });
    }
    let labels = scene.lagtap.metrics().series("kafka_consumergroup_group_lag_seconds", &member)[0]
        .labels
        .clone();
    assert!(labels["consumer_id"].starts_with("pod-1-"), "{labels:?}");
    labels
}

#[test]
fn kafka_lag_exporters_names_carry_its_figures() {
    let (scene, _member, oldest) = compat_scene("kafka-lag-exporter");
    assert_eq!(assert_lag_exporter_names(&scene, oldest).len(), 7);
}

#[test]
fn klag_exporters_names_carry_its_figures() {
    let (scene, _member, oldest) = compat_scene("klag-exporter");
    let labels = assert_lag_exporter_names(&scene, oldest);

    let flags = ["compaction_detected", "retention_detected", "data_loss_detected"]
        .map(|flag| &labels[flag]);
    assert_eq!(flags, ["false", "true", "true"]);
    let partition = |number| [("group", &*scene.group), ("partition", number)];
    await_series(&scene, &partition("0"), &[("kafka_consumergroup_group_messages_lost", 30.0)]);
    await_series(
        &scene,
        &partition("1"),
        &[
            ("kafka_consumergroup_group_messages_lost", 0.0),
            ("kafka_consumergroup_group_retention_margin", 7.0),
            ("kafka_consumergroup_group_lag_retention_ratio", 30.0),
        ],
    );
    await_series(&scene, &[], &[("kafka_lag_exporter_data_loss_partitions_total", 1.0)]);
    assert_eq!(scene.lagtap.metrics().series("kafka_consumergroup_group_state", &[]).len(), 1);
}
