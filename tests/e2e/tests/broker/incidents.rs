//! The four incidents that lagtap exists for. Kafka's own cleaner and retention do the deleting.

use std::time::Duration;

use lagtap_e2e::java::{Consumer, SpringListener};
use lagtap_e2e::{
    At, Cluster, Message, Properties, Record, eventually, eventually_eq, eventually_some,
    holds_for, librdkafka, now_ms,
};

use crate::scene::{PATIENT_FINDINGS, QUICK_FINDINGS, QUICK_PROBES, SEGMENT_PER_SECOND, Scene};

const HOUR: i64 = 3600;
const KEEP_HALF_AN_HOUR: Properties = &[("retention.ms", "1800000")];

/// Ten records that the Spring listener handles, then ninety that its filter drops.
fn filtered_listener(scene: &Scene, ack_discarded: bool) -> SpringListener {
    scene.produce_aged(10, HOUR);
    let listener =
        SpringListener::start(&scene.lagtap.bootstrap(), &scene.group, &scene.topic, ack_discarded);
    scene.await_figures(&[("committed_offset", 10)]);
    scene.topic.send(0, &vec![unwanted().aged(HOUR); 90]);
    eventually_eq("the listener", (10, 90), || (listener.handled().len(), listener.dropped()));
    listener
}

/// About 1,000 bytes.
fn unwanted() -> Message {
    Message::new("drop".repeat(250))
}

#[test]
fn a_filter_that_never_acknowledges_is_a_commit_gap_and_then_ghost_lag() {
    let scene = Scene::segmented(&[PATIENT_FINDINGS]);
    let _listener = filtered_listener(&scene, false);

    let gap = scene.await_finding("commit_gap", "open", 10..100);
    assert_eq!((&*gap.severity, &*gap.topic, gap.partition), ("warning", &*scene.topic, 0));
    scene.await_figures(&[
        ("lag_offsets", 90),
        ("unfetched_offsets", 0),
        ("uncommitted_offsets", 90),
    ]);
    assert_eq!(scene.metric("lagtap_finding_active"), Some(1.0));
    assert!(scene.lagtap.status(&[]).contains("commit_gap"));

    scene.topic.send(0, &vec![unwanted(); 20]);
    scene.await_finding("commit_gap", "open", 10..120);
    scene.topic.expire_to(0, 100, KEEP_HALF_AN_HOUR);
    scene.await_finding("ghost_lag", "open", 10..100);
    let row = scene.await_figures(&[
        ("lag_offsets", 110),
        ("deleted_offsets", 90),
        ("lag_records", 20),
        ("retention_detected", 1),
    ]);
    assert!((15_000..25_000).contains(&row.int("lag_bytes").unwrap()), "{row:?}");

    scene.topic.produce(0, 1);
    scene.await_figures(&[("committed_offset", 121), ("lag_offsets", 0), ("deleted_offsets", 0)]);
    eventually("both to be resolved", || {
        scene.lagtap.warnings().iter().all(|finding| finding.state == "resolved")
    });
    assert_eq!(scene.warning_kinds(), ["commit_gap", "ghost_lag"]);
    assert_eq!(scene.metric("lagtap_finding_active"), None);
}

#[test]
fn a_filter_that_acknowledges_what_it_drops_raises_nothing() {
    let scene = Scene::new(&[PATIENT_FINDINGS]);
    let _listener = filtered_listener(&scene, true);

    scene.await_figures(&[("committed_offset", 100), ("lag_offsets", 0)]);
    scene.assert_stays_quiet();
}

/// For a paused consumer that has committed 10: the lag grows, and doesn't step back on `resume`.
fn assert_lag_grows_until(scene: &Scene, resume: impl FnOnce()) {
    scene.await_figures(&[("committed_offset", 10), ("paused", 1)]);
    let oldest = scene.produce_aged(40, 600).remove(0);
    scene.await_figures(&[("lag_offsets", 40), ("lag_records", 40)]);
    scene.topic.produce(0, 60);
    scene.await_figures(&[("lag_offsets", 100), ("lag_records", 100), ("paused", 1)]);
    scene.await_age_of(&oldest, false);

    resume();
    eventually("the consumer to fetch again", || {
        let row = scene.row();
        assert_eq!(row.int("lag_offsets"), Some(100));
        assert!(row.number("lag_seconds") >= Some(594.0), "{row:?}");
        (row.int("paused"), row.int("unfetched_offsets")) == (Some(0), Some(0))
    });
    assert_eq!(scene.lagtap.warnings(), []);
}

#[test]
fn a_paused_java_consumers_lag_keeps_growing() {
    let scene = Scene::new(&[QUICK_PROBES]);
    scene.topic.produce(0, 10);
    let consumer = scene.caught_up_consumer(10, &[]);
    consumer.pause_fully(&scene.topic);

    assert_lag_grows_until(&scene, || consumer.resume(&scene.topic, &[0]));
}

#[test]
fn a_paused_librdkafka_consumers_lag_keeps_growing() {
    let scene = Scene::new(&[QUICK_PROBES]);
    scene.topic.produce(0, 10);
    let consumer = librdkafka::Consumer::subscribed(
        &scene.lagtap.bootstrap(),
        &scene.group,
        &scene.topic,
        &[],
    );
    consumer.consume(10);
    consumer.commit();
    consumer.pause(&scene.topic, &[0]);
    consumer.keep_polling();

    assert_lag_grows_until(&scene, || consumer.resume(&scene.topic, &[0]));
}

#[test]
fn a_short_pause_causes_no_probe() {
    let scene = Scene::new(&[&["--pause-age", "5m", "--probe-interval", "100ms"]]);
    scene.topic.produce(0, 10);
    let consumer = scene.caught_up_consumer(10, &[]);
    consumer.pause_fully(&scene.topic);
    let probes = || scene.probes(&[("api", "ListOffsets")]);
    let before = probes();

    scene.topic.produce(0, 5);
    holds_for(Duration::from_secs(3), "no probe", || probes() == before);
    scene.await_figures(&[("paused", 0), ("log_end_offset", 10)]);

    consumer.resume(&scene.topic, &[0]);
    scene.await_figures(&[("lag_offsets", 5)]);
    assert_eq!(probes(), before);
}

/// Record 100 was written 60 s ago and 101 45 s ago, and a later one has the key of 100.
fn log_with_a_superseded_record(scene: &Scene) -> [Record; 2] {
    scene.produce_aged(100, 120);
    let send =
        |key, age| scene.topic.send(0, &[Message::new("price").key(key).aged(age)]).remove(0);
    let pair = [send("apple", 60), send("pear", 45)];
    send("apple", 30);
    send("plum", 0);
    pair
}

#[test]
fn a_record_seen_before_it_was_compacted_away_keeps_its_age() {
    let scene = Scene::segmented(&[]);
    let [superseded, _] = log_with_a_superseded_record(&scene);
    let consumer = scene.consumer(&[]);
    consumer.consume(104);
    consumer.commit_at(&scene.topic, 0, 100);
    scene.await_age_of(&superseded, false);

    scene.topic.compact_away(0, 100);
    // Reading the cleaned log shows lagtap the hole.
    consumer.seek(&scene.topic, 0, 100);
    assert_eq!(consumer.consume(3)[0].offset, 101);

    scene.await_figures(&[("compaction_detected", 1), ("lag_offsets", 4), ("lag_records", 3)]);
    scene.await_age_of(&superseded, false);
}

fn assert_a_compacted_records_successor_stands_in(
    scene: &Scene,
    start_consumer: impl FnOnce() -> Option<Consumer>,
) {
    let [_, successor] = log_with_a_superseded_record(scene);
    scene.topic.compact_away(0, 100);
    scene.kafka.admin().set_group_offsets(&scene.group, &[At::new(&scene.topic, 0, 100)]);
    let _consumer = start_consumer();

    scene.await_age_of(&successor, true);
    scene.await_figures(&[("compaction_detected", 1), ("lag_offsets", 4), ("lag_records", 3)]);
    assert!(scene.lagtap.status(&[]).contains('≥'));
    assert_eq!(scene.lagtap.warnings(), []);
}

#[test]
fn a_record_compacted_away_before_it_was_fetched_gives_a_marked_lower_bound() {
    let scene = Scene::segmented(&[]);
    assert_a_compacted_records_successor_stands_in(&scene, || {
        let consumer = scene.consumer(&[]);
        consumer.consume(3);
        Some(consumer)
    });
}

#[test]
fn watch_marks_the_age_of_a_compacted_record_as_a_lower_bound() {
    let topic = Cluster::shared().topic_with("prices", 1, 1, SEGMENT_PER_SECOND);
    assert_a_compacted_records_successor_stands_in(&Scene::watched(topic, &[]), || None);
}

fn assert_retention_overtakes_a_paused_consumer(retention: Properties) {
    let scene = Scene::segmented(&[QUICK_PROBES, QUICK_FINDINGS]);
    scene.produce_aged(50, 2 * HOUR);
    let consumer = scene.caught_up_consumer(50, &[]);
    consumer.pause_fully(&scene.topic);
    scene.produce_aged(450, HOUR);
    scene.produce_aged(100, 0);
    scene.await_figures(&[("lag_records", 550), ("deleted_offsets", 0), ("retention_detected", 0)]);

    scene.topic.expire_to(0, 500, retention);

    scene.await_figures(&[
        ("lag_offsets", 550),
        ("lag_records", 100),
        ("deleted_offsets", 450),
        ("retention_detected", 1),
    ]);
    assert_eq!(scene.await_finding("retention_loss", "event", 50..500).severity, "critical");

    consumer.stop_polling();
    consumer.resume(&scene.topic, &[0]);
    assert_eq!(consumer.consume(100)[0].offset, 500);
    consumer.commit();
    scene.await_figures(&[("lag_offsets", 0), ("deleted_offsets", 0), ("retention_detected", 0)]);
    // The loss is told once: not again as a skip, or as ghost lag.
    let mut kinds = scene.warning_kinds();
    kinds.retain(|kind| kind != "consumer_stall" && kind != "commit_gap");
    assert_eq!(kinds, ["retention_loss"]);
}

#[test]
fn retention_by_time_loses_what_a_paused_consumer_has_not_fetched() {
    assert_retention_overtakes_a_paused_consumer(KEEP_HALF_AN_HOUR);
}

#[test]
fn retention_by_size_loses_what_a_paused_consumer_has_not_fetched() {
    assert_retention_overtakes_a_paused_consumer(&[("retention.bytes", "1")]);
}

#[test]
fn retention_on_a_compacted_topic_loses_what_a_paused_consumer_has_not_fetched() {
    // With no dirty ratio to reach, the cleaner can't merge old segments with new ones meanwhile.
    let policy = [("cleanup.policy", "compact,delete"), ("min.cleanable.dirty.ratio", "1")];
    assert_retention_overtakes_a_paused_consumer(&[&policy, KEEP_HALF_AN_HOUR].concat());
}

#[test]
fn headroom_counts_down_as_retention_nears_the_commit() {
    let scene = Scene::segmented(&[QUICK_PROBES]);
    let start = now_ms() - 100_000;
    let send = |second: i64| {
        scene.topic.send(0, &[Message::new("tick").at(start + second * 1000)]).remove(0)
    };
    let log: Vec<_> = (0..100).map(send).collect();
    let consumer = scene.consumer(&[]);
    consumer.consume(100);
    consumer.commit_at(&scene.topic, 0, 90);
    consumer.keep_polling();
    let row = scene.await_figures(&[("lag_offsets", 10)]);
    assert_eq!(row.number("retention_headroom_seconds"), None);

    // From now on one segment expires each second.
    let retention_ms = now_ms() - start;
    scene.topic.configure(&[("retention.ms", &retention_ms.to_string())]);

    let plausible_headroom = || {
        let truth = (log[90].timestamp + retention_ms - now_ms()) as f64 / 1000.0;
        scene
            .row()
            .number("retention_headroom_seconds")
            .filter(|estimate| (estimate - truth).abs() < truth / 4.0)
    };
    let first = eventually_some("an estimate within a quarter of the truth", plausible_headroom);
    eventually("it to fall", || plausible_headroom().is_some_and(|later| later < first - 3.0));
    assert_eq!(scene.lagtap.warnings(), []);
}
