//! `--compat`: other exporters' names, each with the meaning that it has there.

use std::collections::BTreeMap;

use lagtap_e2e::java::Consumer;
use lagtap_e2e::{At, Cluster, Message, Properties, eventually, eventually_eq};

use crate::scene::{SEGMENT_PER_SECOND, Scene, timed};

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
