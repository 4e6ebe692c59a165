//! Correct consumers at work, which raise no warning.

use std::time::Duration;

use lagtap_e2e::{
    Cluster, Lagtap, Listener, Properties, eventually, eventually_eq, holds_for, unique,
};

use super::app::Client;
use super::verdict::{NOTICE_PAUSES, PATIENT, span};
use super::worker::{
    Commits, Habits, QUIET_SPELL, Worker, assert_nothing_was_missed, assert_quiet,
    assert_quiet_for, await_all_busy, await_drained, traffic,
};
use crate::scene::Scene;

const PARTITIONS: i32 = 3;

/// Nobody commits during a rebalance, and on a loaded machine several in a row take a while.
const LENIENT: &[&str] = &["--stall-after", "20s", "--probe-interval", "1s"];
const PAST_LENIENT: Duration = Duration::from_secs(23);

fn scene() -> Scene {
    let topic = Cluster::shared().topic("orders", PARTITIONS as usize);
    Scene::on(topic, Listener::Plaintext, &[LENIENT])
}

fn sidecar(scene: &Scene) -> Lagtap {
    Lagtap::proxy(&scene.kafka.bootstrap(), LENIENT)
}

fn habits(commits: Commits) -> Habits {
    Habits { commits, ..Habits::default() }
}

/// Three members, each behind its own lagtap and with its own way to commit, come and go under load.
fn assert_members_come_and_go_quietly(client: Client, properties: Properties) {
    let scene = scene();
    let (second, third) = (sidecar(&scene), sidecar(&scene));
    let lagtaps = [&scene.lagtap, &second, &third];
    let properties = [&[("auto.commit.interval.ms", "1000")], properties].concat();
    let start = |pod: usize| {
        let commits = [Commits::Auto, Commits::Sync, Commits::Async][pod];
        Worker::start(client, &scene, lagtaps[pod], habits(commits), &properties)
    };
    let busy = |workers: &[&Worker]| await_all_busy(workers, PARTITIONS as usize);
    let producer = traffic(&scene, PARTITIONS);

    let auto = start(0);
    busy(&[&auto]);
    let sync = start(1);
    busy(&[&auto, &sync]);
    let asynchronous = start(2);
    busy(&[&auto, &sync, &asynchronous]);
    drop(auto);
    busy(&[&sync, &asynchronous]);
    let auto = start(0);
    busy(&[&auto, &sync, &asynchronous]);
    drop(sync);
    busy(&[&auto, &asynchronous]);
    drop(producer);

    await_drained(&scene, &scene.topic, PARTITIONS, &lagtaps);
    assert_quiet_for(PAST_LENIENT, &lagtaps);
    for lagtap in lagtaps {
        assert!(lagtap.metrics().sum("lagtap_commits_total", &[("result", "ok")]) > 0.0);
    }
}

on_clients!(eager_rebalances_behind_separate_lagtaps: java, librdkafka);
fn eager_rebalances_behind_separate_lagtaps(client: Client) {
    let assignor = if client.is_java {
        "org.apache.kafka.clients.consumer.RoundRobinAssignor"
    } else {
        "range"
    };
    assert_members_come_and_go_quietly(client, &[("partition.assignment.strategy", assignor)]);
}

on_clients!(cooperative_rebalances_behind_separate_lagtaps: java, librdkafka);
fn cooperative_rebalances_behind_separate_lagtaps(client: Client) {
    let assignor = if client.is_java {
        "org.apache.kafka.clients.consumer.CooperativeStickyAssignor"
    } else {
        "cooperative-sticky"
    };
    assert_members_come_and_go_quietly(client, &[("partition.assignment.strategy", assignor)]);
}

on_clients!(broker_side_rebalances_behind_separate_lagtaps: java_848, librdkafka_848);
fn broker_side_rebalances_behind_separate_lagtaps(client: Client) {
    assert_members_come_and_go_quietly(client, &[]);
}

// With librdkafka they also share a client id.
on_clients!(members_that_share_one_lagtap: java, librdkafka, librdkafka_848);
fn members_that_share_one_lagtap(client: Client) {
    let scene = scene();
    let start = |commits| Worker::start(client, &scene, &scene.lagtap, habits(commits), &[]);
    let producer = traffic(&scene, PARTITIONS);
    let first = start(Commits::Sync);
    await_all_busy(&[&first], 3);
    let second = start(Commits::Async);
    await_all_busy(&[&first, &second], 3);
    let third = start(Commits::Sync);
    await_all_busy(&[&first, &second, &third], 3);
    drop(first);
    await_all_busy(&[&second, &third], 3);
    drop(producer);

    await_drained(&scene, &scene.topic, PARTITIONS, &[&scene.lagtap]);
    assert_quiet_for(PAST_LENIENT, &[&scene.lagtap]);
}

on_clients!(static_members_that_restart_in_turn);
fn static_members_that_restart_in_turn(client: Client) {
    let scene = scene();
    let (second, moved) = (sidecar(&scene), sidecar(&scene));
    let start = |instance, lagtap| {
        Worker::start(client, &scene, lagtap, Habits::default(), &[("group.instance.id", instance)])
    };
    let producer = traffic(&scene, PARTITIONS);
    let (zero, one) = (start("pod-0", &scene.lagtap), start("pod-1", &second));
    await_all_busy(&[&zero, &one], 3);

    drop(zero);
    let zero = start("pod-0", &scene.lagtap);
    await_all_busy(&[&zero, &one], 3);
    // This one comes back on another machine, and its old lagtap stays up.
    drop(one);
    let one = start("pod-1", &moved);
    await_all_busy(&[&zero, &one], 3);
    drop(producer);

    let lagtaps = [&scene.lagtap, &second, &moved];
    await_drained(&scene, &scene.topic, PARTITIONS, &lagtaps);
    assert_quiet_for(PAST_LENIENT, &lagtaps);
}

on_clients!(pausing_and_resuming: java, java_848, librdkafka);
fn pausing_and_resuming(client: Client) {
    let scene = Scene::new(&[PATIENT, NOTICE_PAUSES]);
    let auto_commit = [("enable.auto.commit", "true"), ("auto.commit.interval.ms", "500")];
    let app = client.join(&scene, &auto_commit);
    for round in 1..=3 {
        // librdkafka drops what it has prefetched at a pause, and fetches it again.
        scene.topic.produce(0, 1000);
        app.consume(1);
        app.pause(&scene);
        app.resume();
        app.poll_through(round * 1000);
        app.stop_polling();
    }
    app.keep_polling();
    await_drained(&scene, &scene.topic, 1, &[&scene.lagtap]);

    // With nothing waiting, a pause may last.
    app.pause(&scene);
    assert_quiet(&[&scene.lagtap]);
    assert_nothing_was_missed(&scene, 1, &[app.received()]);
}

// Clients hand over one partition's records at a time, so the others' commits wait their turn.
on_clients!(a_slow_consumer_with_deep_prefetch: java, java_848, librdkafka);
fn a_slow_consumer_with_deep_prefetch(client: Client) {
    let topic = Cluster::shared().topic("orders", 4);
    let scene = Scene::on(topic, Listener::Plaintext, &[PATIENT, NOTICE_PAUSES]);
    for partition in 0..4 {
        scene.topic.produce(partition, 1000);
    }
    let habits = Habits { millis_per_record: 200, ..Habits::default() };
    let small_polls: Properties = if client.is_java { &[("max.poll.records", "5")] } else { &[] };
    let worker = Worker::start(client, &scene, &scene.lagtap, habits, small_polls);
    let total = |name| scene.lagtap.metrics().sum(name, &[]) as usize;
    eventually("a commit", || total("lagtap_committed_offset") > 0);

    assert_quiet(&[&scene.lagtap]);
    assert!(total("lagtap_uncommitted_offsets") > 1000);
    let committed = total("lagtap_committed_offset");
    eventually("the log to cover the commits", || worker.processed().len() >= committed);
}

// One reads ahead of the other, so mixing them up would look like a skip or a rewind.
on_clients!(two_groups_that_share_a_client_id);
fn two_groups_that_share_a_client_id(client: Client) {
    let scene = Scene::new(&[PATIENT]);
    let (other_group, same_id) = (unique("shipping"), [("client.id", "shop")]);
    scene.topic.produce(0, 100);
    let ahead = client.join(&scene, &same_id);
    ahead.commit(span(&ahead.poll_through(100)).end);
    let behind = client.join_at(&scene.lagtap.bootstrap(), &other_group, &scene.topic, &same_id);
    behind.poll_through(100);

    let mut end = 100;
    holds_for(QUIET_SPELL, "no warning", || {
        behind.commit(end - 5);
        end = span(&scene.topic.produce(0, 10)).end;
        ahead.commit(span(&ahead.poll_through(end as usize)).end);
        behind.poll_through(end as usize);
        scene.lagtap.warnings().is_empty()
    });
    scene.await_figures(&[("lag_offsets", 0)]);
    scene.lagtap.await_figures(&other_group, &scene.topic, 0, &[("lag_offsets", 15)]);
}

on_clients!(a_restart_of_lagtap_under_load);
fn a_restart_of_lagtap_under_load(client: Client) {
    let mut scene = scene();
    let producer = traffic(&scene, PARTITIONS);
    let worker = Worker::start(client, &scene, &scene.lagtap, Habits::default(), &[]);
    await_all_busy(&[&worker], 3);
    assert_eq!(scene.lagtap.warnings(), []);

    scene.lagtap.restart();
    eventually("a commit", || scene.lagtap.metrics().sum("lagtap_commits_total", &[]) > 0.0);
    drop(producer);

    await_drained(&scene, &scene.topic, PARTITIONS, &[&scene.lagtap]);
    assert_quiet_for(PAST_LENIENT, &[&scene.lagtap]);
    assert_nothing_was_missed(&scene, PARTITIONS, &[worker.processed()]);
    eventually_eq("every fetch to have its group", 0.0, || {
        scene.lagtap.metrics().sum("lagtap_unattributed_partitions", &[])
    });
}
