//! Lag in offsets, and whose it is.

use std::time::Duration;

use lagtap_e2e::java::Consumer;
use lagtap_e2e::{Cluster, Listener, eventually, eventually_eq, holds_for, librdkafka, unique};

use crate::scene::{QUICK_PROBES, Scene};

/// Several rounds of [`QUICK_PROBES`].
const A_FEW_PROBES: Duration = Duration::from_secs(2);

#[test]
fn a_commit_beyond_a_stale_watermark_is_no_lag_and_not_past_the_end() {
    let scene = Scene::new(&[&["--probe", "off"]]);
    scene.topic.produce(0, 1000);
    let consumer = scene.caught_up_consumer(1000, &[]);
    consumer.pause_fully(&scene.topic);
    scene.topic.produce(0, 30);

    consumer.commit_at(&scene.topic, 0, 1030);
    scene.await_figures(&[
        ("committed_offset", 1030),
        ("log_end_offset", 1000),
        ("lag_offsets", 0),
    ]);
    assert_eq!(scene.lagtap.warnings(), []);

    consumer.resume(&scene.topic, &[0]);
    scene.await_figures(&[("log_end_offset", 1030), ("lag_offsets", 0)]);
    assert!(!scene.warning_kinds().contains(&"commit_past_end".into()));
}

#[test]
fn without_a_commit_there_is_no_lag_in_offsets_but_all_that_follows_from_the_position() {
    let scene = Scene::new(&[QUICK_PROBES]);
    scene.topic.produce(0, 400);
    let consumer = scene.consumer(&[]);
    consumer.consume(400);
    consumer.pause_fully(&scene.topic);
    scene.topic.produce(0, 600);

    let row = scene.await_figures(&[
        ("position_offset", 400),
        ("unfetched_offsets", 600),
        ("uncommitted_offsets", 400),
        ("lag_records", 1000),
    ]);
    assert_eq!((row.int("committed_offset"), row.int("lag_offsets")), (None, None));
    assert_eq!(scene.metric("lagtap_unfetched_offsets"), Some(600.0));
    assert_eq!(scene.metric("lagtap_lag_offsets"), None);
}

#[test]
fn a_partition_that_goes_to_another_member_takes_its_series_along() {
    let scene =
        Scene::on(Cluster::shared().topic("orders", 2), Listener::Plaintext, &[QUICK_PROBES]);
    let Scene { kafka, topic, group, lagtap } = &scene;
    topic.produce(1, 500);
    // The range assignor hands out partitions in the order of client ids.
    let first = scene.consumer(&[("client.id", "a")]);
    first.consume(500);
    first.commit_at(topic, 1, 100);
    first.keep_polling();
    lagtap.await_figures(group, topic, 1, &[("lag_offsets", 400)]);

    let second = Consumer::subscribed(&kafka.bootstrap(), group, topic, &[("client.id", "b")]);
    second.keep_committing();
    eventually_eq("the other member's commit", Some(500), || {
        kafka.admin().committed(group, topic, 1)
    });

    let gone = || lagtap.metrics().series("lagtap_lag_offsets", &[("partition", "1")]).is_empty();
    eventually("the series to go", gone);
    holds_for(A_FEW_PROBES, "the series is gone", gone);
    assert!(!lagtap.partition(group, topic, 1).exists());
    assert!(scene.row().exists());
    assert_eq!(lagtap.warnings(), []);
}

#[test]
fn a_topic_that_the_group_has_left_has_no_series_however_it_grows() {
    let scene = Scene::new(&[QUICK_PROBES]);
    let left = scene.kafka.topic("refunds", 1);
    left.produce(0, 10);
    let consumer = scene.consumer(&[]);
    consumer.subscribe(&[&scene.topic, &left]);
    consumer.consume(10);
    consumer.commit();
    scene.lagtap.await_figures(&scene.group, &left, 0, &[("lag_offsets", 0)]);

    consumer.subscribe(&[&scene.topic]);
    consumer.keep_polling();
    let gone = || {
        let metrics = scene.lagtap.metrics();
        let none = |name| metrics.series(name, &[("topic", &left)]).is_empty();
        ["lagtap_lag_offsets", "lagtap_position_offset", "lagtap_log_end_offset"]
            .into_iter()
            .all(none)
    };
    eventually("the series to go", gone);
    left.produce(0, 100);
    holds_for(A_FEW_PROBES, "the series are gone", gone);
    assert!(scene.row().exists());
}

#[test]
fn two_groups_with_one_client_id_on_one_partition_keep_their_own_lag() {
    let scene = Scene::new(&[]);
    scene.topic.produce(0, 100);
    let groups = [(unique("audit"), 30), (unique("search"), 80)];
    let _consumers = groups.each_ref().map(|(group, commit)| {
        let consumer =
            librdkafka::Consumer::subscribed(&scene.lagtap.bootstrap(), group, &scene.topic, &[]);
        consumer.consume(100);
        consumer.commit_at(&scene.topic, 0, *commit);
        consumer
    });
    for (group, commit) in &groups {
        scene.lagtap.await_figures(group, &scene.topic, 0, &[("lag_offsets", 100 - commit)]);
    }
    assert_eq!(scene.lagtap.warnings(), []);
}

#[test]
fn a_consumer_without_a_group_is_known_by_its_client_id() {
    let scene = Scene::new(&[QUICK_PROBES]);
    scene.topic.produce(0, 40);
    let consumer = Consumer::new(&scene.lagtap.bootstrap(), "", &[("client.id", "cache-loader")]);
    consumer.assign(&scene.topic, &[0]);
    consumer.consume(40);
    consumer.pause_fully(&scene.topic);
    scene.topic.produce(0, 60);

    let labels = [("group", ""), ("client_id", "cache-loader")];
    let figure = |name| scene.lagtap.metrics().value(name, &labels);
    eventually_eq("the unfetched offsets", Some(60.0), || figure("lagtap_unfetched_offsets"));
    assert_eq!(figure("lagtap_lag_offsets"), None);
}

#[test]
fn a_topic_that_is_created_again_starts_afresh() {
    let mut scene = Scene::new(&[QUICK_PROBES]);
    scene.topic.produce(0, 100);
    let consumer = scene.caught_up_consumer(100, &[]);
    scene.await_figures(&[("committed_offset", 100), ("log_end_offset", 100)]);
    drop(consumer);
    scene.topic.close_producer();
    let admin = scene.kafka.admin();

    admin.try_delete_topic(&scene.topic).unwrap();
    eventually("the deleted topic's row to go", || !scene.row().exists());
    // The cluster creates any topic that a client asks about, unless the client says not to.
    let is_deleted = || !admin.topics().contains(&scene.topic.to_string());
    eventually("the topic to go", is_deleted);
    holds_for(A_FEW_PROBES, "no probe has created the topic", is_deleted);

    admin.create_topic(&scene.topic, &[vec![1]], &[]);
    scene.topic.produce(0, 20);
    let _consumer = scene.caught_up_consumer(20, &[]);
    scene.await_figures(&[("committed_offset", 20), ("log_end_offset", 20), ("lag_offsets", 0)]);
    assert_eq!(scene.lagtap.warnings(), []);
}

#[test]
fn filters_limit_what_is_tracked_but_not_what_is_relayed() {
    let kafka = Cluster::shared();
    let filters = [
        "--groups",
        "billing-.*",
        "--exclude-groups",
        ".*-canary-.*",
        "--topics",
        "orders-.*",
        "--exclude-topics",
        ".*-retry-.*",
    ];
    let scene = Scene::new(&[&filters]);
    let (retries, refunds) = (kafka.topic("orders-retry", 1), kafka.topic("refunds", 1));
    let topics = [&scene.topic, &retries, &refunds];
    topics.iter().for_each(|topic| drop(topic.produce(0, 5)));

    let _consumers =
        [unique("billing-canary"), unique("search"), scene.group.clone()].map(|group| {
            let consumer = Consumer::new(&scene.lagtap.bootstrap(), &group, &[]);
            consumer.subscribe(&topics.map(|topic| &**topic));
            consumer.consume(15);
            consumer.commit();
            consumer
        });

    scene.await_figures(&[("committed_offset", 5)]);
    assert_eq!(scene.lagtap.partitions().len(), 1);
    for sample in scene.lagtap.metrics().0 {
        let is = |label, wanted: &str| sample.labels.get(label).is_none_or(|value| value == wanted);
        assert!(is("group", &scene.group) && is("topic", &scene.topic), "{sample:?}");
    }
}

#[test]
fn partitions_past_the_limit_are_relayed_and_counted() {
    let topic = Cluster::shared().topic("orders", 5);
    let scene = Scene::on(topic, Listener::Plaintext, &[&["--max-partitions", "2"]]);
    (0..5).for_each(|partition| drop(scene.topic.produce(partition, 10)));

    let _consumer = scene.caught_up_consumer(50, &[]);

    eventually_eq("the tracked commits", vec![Some(10); 2], || {
        scene.lagtap.partitions().iter().map(|row| row.int("committed_offset")).collect()
    });
    assert_eq!(scene.kafka.admin().group_offsets(&scene.group).len(), 5);
    assert!(
        scene.lagtap.metrics().sum("lagtap_limits_passed_total", &[("option", "max-partitions")])
            >= 1.0
    );
    let mentions = || {
        scene.lagtap.process().log().lines().filter(|line| line.contains("max-partitions")).count()
    };
    eventually_eq("one line in the log", 1, mentions);
}
