//! What is really waiting for a consumer, and since when.

use lagtap_e2e::java::{Consumer, Jvm};
use lagtap_e2e::raw::{self, Connection, PRODUCE};
use lagtap_e2e::{At, Cluster, Listener, Message, eventually, eventually_eq, now_ms};

use crate::scene::{PATIENT_FINDINGS, QUICK_PROBES, Scene};

const READ_COMMITTED: (&str, &str) = ("isolation.level", "read_committed");
const NOTHING_WAITS: [(&str, i64); 3] = [("lag_records", 0), ("lag_bytes", 0), ("lag_seconds", 0)];

#[test]
fn a_transaction_marker_is_lag_in_offsets_only() {
    let scene = Scene::new(&[PATIENT_FINDINGS]);
    scene.open_transaction(10).commit();
    let consumer = scene.consumer(&[READ_COMMITTED]);
    consumer.consume(10);
    consumer.commit_at(&scene.topic, 0, 10);
    consumer.keep_polling();

    scene.await_figures(&[&[("lag_offsets", 1)], &NOTHING_WAITS[..]].concat());
    scene.assert_stays_quiet();
}

#[test]
fn aborted_records_are_no_backlog_for_a_read_committed_consumer() {
    let scene = Scene::new(&[]);
    scene.topic.produce(0, 5);
    scene.open_transaction(30).abort();
    eventually_eq("the abort marker", 36, || scene.kafka.admin().last_stable(&scene.topic, 0));
    let first_waiting = scene.produce_aged(7, 300).remove(0);
    let consumer = scene.consumer(&[READ_COMMITTED]);
    consumer.consume(12);
    consumer.commit_at(&scene.topic, 0, 5);

    scene.await_figures(&[("lag_offsets", 38), ("lag_records", 7)]);
    scene.await_age_of(&first_waiting, false);
}

#[test]
fn an_open_transaction_adds_nothing_to_a_read_committed_backlog() {
    let scene = Scene::new(&[QUICK_PROBES, PATIENT_FINDINGS]);
    scene.topic.produce(0, 200);
    let consumer = scene.caught_up_consumer(200, &[READ_COMMITTED]);
    consumer.keep_polling();
    let await_nothing_waiting_below = |end| {
        let offsets =
            [("log_end_offset", end), ("last_stable_offset", 200), ("lag_offsets", end - 200)];
        scene.await_figures(&[offsets, NOTHING_WAITS].concat())
    };

    let producer = scene.open_transaction(700);
    await_nothing_waiting_below(900);
    consumer.pause_fully(&scene.topic);
    producer.send(&scene.topic, 0, &Message::many(700));
    await_nothing_waiting_below(1600);
    scene.await_finding("transaction_stall", "open", 200..1600);
    assert_eq!(scene.warning_kinds(), ["transaction_stall"]);

    producer.commit();
    scene.await_figures(&[("last_stable_offset", 1601)]);
    consumer.resume(&scene.topic, &[0]);
    scene.await_figures(&[("lag_offsets", 1401), ("lag_records", 1400)]);
}

#[test]
fn a_consumer_that_has_been_idle_for_an_hour_is_only_as_late_as_the_next_record() {
    let scene = Scene::new(&[]);
    scene.produce_aged(10, 3600);
    let consumer = scene.caught_up_consumer(10, &[]);
    scene.await_figures(&[&[("committed_offset", 10)], &NOTHING_WAITS[..]].concat());

    let next = scene.produce_aged(1, 2).remove(0);
    consumer.consume(1);
    scene.await_age_of(&next, false);

    consumer.commit();
    scene.await_figures(&NOTHING_WAITS);
    let metrics = scene.lagtap.metrics();
    assert_eq!(metrics.value("lagtap_delivered_records_total", &[]), Some(11.0));
    // The delay runs from delivery, not from the records' own timestamps.
    assert!(metrics.sum("lagtap_commit_delay_seconds_count", &[]) >= 2.0);
    assert!(metrics.sum("lagtap_commit_delay_seconds_sum", &[]) < 3600.0);
}

/// A consumer that has read all `count` records, and committed `offset`.
fn reader_at(scene: &Scene, count: usize, offset: i64) -> Consumer {
    let consumer = scene.consumer(&[]);
    consumer.consume(count);
    consumer.commit_at(&scene.topic, 0, offset);
    scene.await_figures(&[("committed_offset", offset), ("unfetched_offsets", 0)]);
    consumer
}

#[test]
fn with_log_append_time_the_brokers_clock_counts() {
    let topic = Cluster::shared().topic_with(
        "orders",
        1,
        1,
        &[("message.timestamp.type", "LogAppendTime")],
    );
    let scene = Scene::on(topic, Listener::Plaintext, &[]);
    let stored = scene.produce_aged(10, 3600);
    assert!(now_ms() - stored[5].timestamp < 600_000);

    let _consumer = reader_at(&scene, 10, 5);
    scene.await_age_of(&stored[5], false);
}

#[test]
fn a_delete_horizon_is_not_taken_for_a_timestamp() {
    let scene = Scene::segmented(&[]);
    let send = |message: Message, age| scene.topic.send(0, &[message.aged(age)]).remove(0);
    send(Message::new("price").key("apple"), 900);
    let tombstone = send(Message::default().key("apple"), 600);
    send(Message::new("price").key("pear"), 0);
    // The cleaner puts the tombstone's deadline, a day ahead, where its batch's first timestamp was.
    scene.topic.compact_away(0, 0);

    let _consumer = reader_at(&scene, 2, 1);
    scene.await_age_of(&tombstone, false);
}

#[test]
fn records_out_of_time_order_are_each_as_old_as_they_say() {
    let scene = Scene::new(&[]);
    let log = [100, 900, 20, 500].map(|age| scene.produce_aged(1, age).remove(0));
    let consumer = reader_at(&scene, 4, 0);
    for record in &log {
        consumer.commit_at(&scene.topic, 0, record.offset);
        scene.await_age_of(record, false);
    }
}

#[test]
fn a_timestamp_in_the_future_or_none_at_all_gives_no_absurd_time_lag() {
    let started = now_ms();
    let scene = Scene::new(&[]);
    scene.produce_aged(1, -1800);
    let leader = scene.kafka.address(1, Listener::Plaintext);
    Connection::open(&leader).ask(PRODUCE, 3, &raw::produce_v3(&scene.topic, 0, -1, -1));
    let consumer = reader_at(&scene, 2, 0);
    assert_eq!(consumer.received()[1].timestamp, -1);

    for offset in 0..2 {
        consumer.commit_at(&scene.topic, 0, offset);
        let row = scene.await_figures(&[("lag_records", 2 - offset)]);
        let longest = (now_ms() - started) as f64 / 1000.0;
        assert!(
            row.number("lag_seconds").is_none_or(|lag| (0.0..=longest).contains(&lag)),
            "{row:?}"
        );
    }
    assert_ne!(scene.row().int("lag_seconds_is_lower_bound"), Some(0));
}

#[test]
fn a_dead_consumers_lag_keeps_growing_and_becomes_a_stall() {
    let scene = Scene::new(&[QUICK_PROBES, PATIENT_FINDINGS]);
    scene.topic.produce(0, 700);
    // A cold JVM on a loaded machine could take longer than --stall-after to commit these itself.
    scene.kafka.admin().set_group_offsets(&scene.group, &[At::new(&scene.topic, 0, 700)]);
    let jvm = Jvm::start(&[]);
    let consumer = Consumer::in_jvm(
        &jvm,
        &scene.lagtap.bootstrap(),
        &scene.group,
        &[("session.timeout.ms", "6000")],
    );
    consumer.subscribe(&[&scene.topic]);
    consumer.keep_polling();
    scene.await_figures(&[("position_offset", 700)]);
    jvm.process().kill();

    let oldest = scene.topic.produce(0, 200).remove(0);
    scene.await_figures(&[("committed_offset", 700), ("lag_offsets", 200), ("lag_records", 200)]);
    scene.await_age_of(&oldest, false);
    scene.await_finding("consumer_stall", "open", 700..900);

    let _successor = scene.caught_up_consumer(200, &[]);
    scene.await_figures(&[("lag_offsets", 0)]);
    eventually("the stall to be resolved", || {
        scene.lagtap.await_finding(&scene.group, "consumer_stall").state == "resolved"
    });
    assert_eq!(scene.warning_kinds(), ["consumer_stall"]);
}

#[test]
fn records_purged_after_another_member_has_committed_them_are_no_loss() {
    let scene = Scene::new(&[QUICK_PROBES, PATIENT_FINDINGS]);
    scene.topic.produce(0, 100);
    drop(scene.caught_up_consumer(100, &[]));
    scene.await_figures(&[("committed_offset", 100)]);

    let elsewhere = Consumer::subscribed(&scene.kafka.bootstrap(), &scene.group, &scene.topic, &[]);
    elsewhere.keep_polling();
    eventually_eq("the other member to take over", vec![0], || elsewhere.held());
    elsewhere.stop_polling();
    scene.topic.produce(0, 400);
    elsewhere.consume(400);
    elsewhere.commit();
    // What Kafka Streams does to a repartition topic.
    scene.kafka.admin().delete_records(&scene.topic, 0, 500);

    scene.assert_stays_quiet();
    assert!(!scene.row().exists());
}
