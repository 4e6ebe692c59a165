//! Topics that change under a correct consumer which keeps running.

use lagtap_e2e::{eventually, eventually_eq};

use super::app::Client;
use super::verdict::{PATIENT, assert_warnings, span};
use super::worker::{Habits, Worker, assert_quiet, await_drained, traffic};
use crate::scene::Scene;

fn quick_metadata(client: Client) -> (&'static str, &'static str) {
    let refresh =
        if client.is_java { "metadata.max.age.ms" } else { "topic.metadata.refresh.interval.ms" };
    (refresh, "1000")
}

on_clients!(partitions_are_added: java, librdkafka_848);
fn partitions_are_added(client: Client) {
    let scene = Scene::new(&[PATIENT]);
    scene.topic.produce(0, 10);
    let worker =
        Worker::start(client, &scene, &scene.lagtap, Habits::default(), &[quick_metadata(client)]);
    await_drained(&scene, &scene.topic, 1, &[&scene.lagtap]);

    scene.kafka.admin().grow_topic(&scene.topic, 3);
    eventually_eq("the new partitions", 3, || worker.held());
    let producer = traffic(&scene, 3);
    eventually("their records", || worker.processed().iter().any(|record| record.partition == 2));
    drop(producer);

    await_drained(&scene, &scene.topic, 3, &[&scene.lagtap]);
    assert_quiet(&[&scene.lagtap]);
}

on_clients!(the_topic_is_deleted_and_created_again: java, librdkafka);
fn the_topic_is_deleted_and_created_again(client: Client) {
    let mut scene = Scene::new(&[PATIENT]);
    scene.topic.produce(0, 100);
    scene.topic.close_producer();
    let app = client.join(&scene, &[quick_metadata(client)]);
    app.commit(span(&app.poll_through(100)).end);
    scene.await_figures(&[("committed_offset", 100), ("log_end_offset", 100)]);
    let admin = scene.kafka.admin();

    admin.try_delete_topic(&scene.topic).unwrap();
    eventually("the topic to go", || !admin.topics().contains(&scene.topic.to_string()));
    admin.create_topic(&scene.topic, &[vec![1]], &[]);
    let new = span(&scene.topic.produce(0, 20));
    app.poll_through(120);
    eventually("a commit between rebalances", || app.try_commit(&[(0, new.end)]).is_ok());

    scene.await_figures(&[("committed_offset", 20), ("log_end_offset", 20), ("lag_offsets", 0)]);
    assert_warnings(&scene.lagtap, &[]);
}
