//! Kafka Streams with `exactly_once_v2`, a repartition topic that it purges, and a state restore.

use lagtap_e2e::java::{Jvm, Remote, merged};
use lagtap_e2e::{Cluster, Lagtap, Listener, Message, eventually, eventually_eq, scratch_dir};

use super::verdict::PATIENT;
use super::worker::{assert_quiet, await_drained};
use crate::scene::Scene;

/// One instance of `StreamsCounter.java`.
fn instance(scene: &Scene, lagtap: &Lagtap, protocol: &str) -> Remote {
    let (bootstrap, state) = (lagtap.bootstrap(), scratch_dir());
    let mut settings = merged(&[&[
        ("bootstrap.servers", &bootstrap),
        ("application.id", &scene.group),
        ("group.protocol", protocol),
        ("processing.guarantee", "exactly_once_v2"),
        ("state.dir", state.to_str().unwrap()),
        ("repartition.purge.interval.ms", "500"),
        ("transaction.timeout.ms", "60000"),
    ]]);
    if protocol == "classic" {
        // Such an instance doesn't leave when it closes, so its successor takes its name.
        settings.insert("main.consumer.group.instance.id", "pod-0");
    }
    Jvm::shared().create("StreamsCounter", (settings, &*scene.topic))
}

fn assert_streams_is_quiet(protocol: &str) {
    let scene = Scene::on(Cluster::shared().topic("words", 2), Listener::Plaintext, &[PATIENT]);
    let successor = Lagtap::proxy(&scene.kafka.bootstrap(), PATIENT);
    let repartition = format!("{}-values-repartition", scene.group);
    let words = ["to", "be", "or", "not", "that", "is"].map(Message::new);
    let count_to = |app: &Remote, lagtap: &Lagtap, count: i64| {
        scene.topic.send(0, &words);
        scene.topic.send(1, &words);
        eventually_eq("the count", count, || app.call("highestCount", ()));
        await_drained(&scene, &scene.topic, 2, &[lagtap]);
        await_drained(&scene, &repartition, 2, &[lagtap]);
    };

    let first = instance(&scene, &scene.lagtap, protocol);
    count_to(&first, &scene.lagtap, 2);
    count_to(&first, &scene.lagtap, 4);
    drop(first);
    let second = instance(&scene, &successor, protocol);
    count_to(&second, &successor, 6);
    assert!(second.call::<i64>("restored", ()) >= words.len() as i64);
    eventually("a purge", || scene.kafka.admin().log_start(&repartition, 0) > 0);

    assert_quiet(&[&scene.lagtap, &successor]);
}

#[test]
fn streams_under_the_classic_protocol_raises_nothing() {
    assert_streams_is_quiet("classic");
}

#[test]
fn streams_under_its_own_protocol_raises_nothing() {
    assert_streams_is_quiet("streams");
}
