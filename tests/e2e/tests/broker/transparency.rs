//! Clients get through lagtap what they would get without it, and never go around it.

use std::collections::BTreeSet;

use lagtap_e2e::java::{Consumer, Jvm, Producer};
use lagtap_e2e::{Cluster, Listener, Message, Record, eventually_eq, librdkafka, unique};

use crate::scene::Scene;

const PARTITIONS: i32 = 6;

/// Two partitions on each broker, each with a copy on the next.
fn replicated_scene() -> Scene {
    let topic = Cluster::shared().topic_with("orders", PARTITIONS as usize, 2, &[]);
    Scene::on(topic, Listener::Plaintext, &[])
}

/// Fills each partition differently: small records, null keys and values, and one record that is
/// larger than any buffer of lagtap's. Gives the number of records.
fn fill(mut send: impl FnMut(&str, i32, &[Message])) -> usize {
    let large: String = std::iter::repeat_with(fastrand::alphanumeric).take(900_000).collect();
    let mut count = 0;
    for (partition, codec) in (0..PARTITIONS).zip(["none", "lz4", "snappy"].into_iter().cycle()) {
        let mut messages = Message::many(100 + 50 * partition as usize);
        messages.extend([Message::default(), Message::new(&large), Message::new("")]);
        send(codec, partition, &messages);
        count += messages.len();
    }
    count
}

/// Checks what a client read through lagtap against a direct reader, has it commit a different
/// offset on each partition, and checks lagtap's lag against the admin API's.
fn assert_transparent(scene: &Scene, mut through_lagtap: Vec<Record>, commit: impl Fn(i32, i64)) {
    let Scene { kafka, topic, group, lagtap } = scene;
    let reader = Consumer::subscribed(&kafka.bootstrap(), &unique("direct"), topic, &[]);
    let mut direct = reader.consume(through_lagtap.len());
    direct.sort();
    through_lagtap.sort();
    assert!(through_lagtap == direct, "the records differ");

    for partition in 0..PARTITIONS {
        commit(partition, 7 * i64::from(partition));
    }
    for partition in 0..PARTITIONS {
        let lag = kafka.admin().lag(group, topic, partition).unwrap();
        assert_eq!(lag, 103 + 43 * i64::from(partition));
        let labels = [
            ("kafka_cluster", kafka.id()),
            ("group", group),
            ("topic", topic),
            ("partition", &partition.to_string()),
        ];
        eventually_eq("the lag", Some(lag as f64), || {
            lagtap.metrics().value("lagtap_lag_offsets", &labels)
        });
        lagtap.await_figures(
            group,
            topic,
            partition,
            &[("unfetched_offsets", 0), ("uncommitted_offsets", lag)],
        );
    }
    let metrics = lagtap.metrics();
    let commits = metrics.value("lagtap_commits_total", &[("group", group), ("result", "ok")]);
    assert_eq!(commits, Some(PARTITIONS.into()));
    assert_eq!(metrics.sum("lagtap_observation_errors_total", &[]), 0.0);
}

#[test]
fn java_reads_the_same_records_and_its_lag_is_the_brokers() {
    for protocol in ["classic", "consumer"] {
        let scene = replicated_scene();
        let count = fill(|codec, partition, messages| {
            let producer = Producer::new(&scene.lagtap.bootstrap(), &[("compression.type", codec)]);
            producer.send(&scene.topic, partition, messages);
        });
        let consumer = scene.consumer(&[("group.protocol", protocol)]);
        assert_transparent(&scene, consumer.consume(count), |partition, offset| {
            consumer.commit_at(&scene.topic, partition, offset);
        });
    }
}

#[test]
fn librdkafka_reads_the_same_records_and_its_lag_is_the_brokers() {
    for protocol in ["classic", "consumer"] {
        let scene = replicated_scene();
        let bootstrap = scene.lagtap.bootstrap();
        let count = fill(|codec, partition, messages| {
            let producer = librdkafka::Producer::new(&bootstrap, &[("compression.type", codec)]);
            producer.send(&scene.topic, partition, messages);
        });
        let consumer = librdkafka::Consumer::subscribed(
            &bootstrap,
            &scene.group,
            &scene.topic,
            &[("group.protocol", protocol)],
        );
        assert_transparent(&scene, consumer.consume(count), |partition, offset| {
            consumer.commit_at(&scene.topic, partition, offset);
        });
    }
}

/// Moves partition 0's leader round all brokers, with records sent and read at each stop. The
/// clients' metadata is then stale each time, so the old leader answers with the new one's address.
fn move_the_leader_round(
    scene: &Scene,
    send: impl Fn(&[Message]),
    received: impl Fn() -> Vec<Record>,
) {
    let mut sent = Vec::new();
    for replicas in [[1, 2], [2, 1], [3, 2], [1, 3]] {
        scene.kafka.admin().reassign(&scene.topic, 0, &replicas);
        let messages = Message::many(10);
        send(&messages);
        sent.extend(messages.into_iter().map(|message| message.value));
        eventually_eq("the records", sent.clone(), || {
            received().into_iter().map(|record| record.value).collect()
        });
    }
    scene.await_figures(&[("position_offset", 40), ("log_end_offset", 40)]);
}

/// Checks the addresses that follow `marker` in a client's own log of its connection attempts.
fn assert_dialled_only_lagtap(scene: &Scene, log: &str, marker: &str) {
    let addresses = log.split(marker).skip(1).map(|rest| rest.split(' ').next().unwrap());
    let dialled: BTreeSet<_> = addresses.collect();
    assert!(dialled.contains(&*scene.lagtap.bootstrap()), "{dialled:?}");
    assert_eq!(dialled.len(), 4, "the bootstrap port and one for each broker: {dialled:?}");
    for broker in scene.kafka.bootstrap().split(',') {
        assert!(!dialled.contains(broker), "a client dialled {broker}");
    }
}

#[test]
fn java_never_dials_a_broker_when_leaders_move() {
    let scene = replicated_scene();
    let jvm =
        Jvm::start(&["-Dorg.slf4j.simpleLogger.log.org.apache.kafka.clients.NetworkClient=debug"]);
    let producer = Producer::in_jvm(&jvm, &scene.lagtap.bootstrap(), &[]);
    let consumer = Consumer::in_jvm(&jvm, &scene.lagtap.bootstrap(), &scene.group, &[]);
    consumer.subscribe(&[&scene.topic]);
    consumer.keep_polling();

    move_the_leader_round(
        &scene,
        |messages| drop(producer.send(&scene.topic, 0, messages)),
        || consumer.received(),
    );

    let log = jvm.process().log();
    assert_dialled_only_lagtap(&scene, &log, "Initiating connection to node ");
    for response in ["Received PRODUCE response", "Received FETCH response"] {
        let names_a_leader =
            |line: &str| (1..=3).any(|id| line.contains(&format!("(leaderId={id},")));
        let hinted = |line: &str| line.contains(response) && names_a_leader(line);
        assert!(log.lines().any(hinted), "no leader hint was put to the test: {response}");
    }
}

#[test]
fn librdkafka_never_dials_a_broker_when_leaders_move() {
    let scene = replicated_scene();
    let bootstrap = scene.lagtap.bootstrap();
    let producer = librdkafka::Producer::new(
        &bootstrap,
        &[("debug", "broker"), ("enable.idempotence", "true")],
    );
    let consumer = librdkafka::Consumer::subscribed(
        &bootstrap,
        &scene.group,
        &scene.topic,
        &[("debug", "broker")],
    );
    consumer.keep_polling();

    move_the_leader_round(
        &scene,
        |messages| producer.send(&scene.topic, 0, messages),
        || consumer.received(),
    );

    let log = [producer.journal().log(), consumer.journal().log()].concat().join("\n");
    assert_dialled_only_lagtap(&scene, &log, "Connecting to ipv4#");
}
