//! Correct members that start and stop at random, in mid-rebalance, while their lagtaps restart.
//!
//! `SEED=n` plays another history, and `STEPS=n` a longer one.

use std::thread::sleep;
use std::time::Duration;

use lagtap_e2e::{Cluster, Lagtap, Listener, Properties, eventually};

use super::app::Client;
use super::verdict::assert_nothing_but;
use super::worker::{
    Commits, Habits, Worker, assert_nothing_was_missed, await_drained, traffic_every,
};
use crate::scene::{Scene, number_from_env};

const PARTITIONS: i32 = 4;
const PODS: usize = 3;

/// A group may be without members for a while, so `--stall-after` stays at its five minutes.
const OPTIONS: &[&str] = &["--probe-interval", "1s"];

const ASSIGNOR: &str = "partition.assignment.strategy";
const JAVA_COOPERATIVE: Properties =
    &[(ASSIGNOR, "org.apache.kafka.clients.consumer.CooperativeStickyAssignor")];

/// Each new member is one of `kinds`, and has its own way to commit.
fn assert_churn_is_quiet(kinds: &[(Client, Properties)]) {
    let seed = number_from_env("SEED", 1);
    let mut random = fastrand::Rng::with_seed(seed);
    let topic = Cluster::shared().topic("orders", PARTITIONS as usize);
    let scene = Scene::on(topic, Listener::Plaintext, &[]);
    let mut lagtaps = [(); PODS].map(|()| Lagtap::proxy(&scene.kafka.bootstrap(), OPTIONS));
    let start = |random: &mut fastrand::Rng, lagtap: &Lagtap| {
        let (client, properties) = random.choice(kinds).unwrap();
        let commits = random.choice([Commits::Auto, Commits::Sync, Commits::Async]).unwrap();
        let habits = Habits { commits, millis_per_record: random.u64(0..3), resume_at: None };
        let mut properties = [&[("auto.commit.interval.ms", "200")], *properties].concat();
        // A restart may cut a member off as it joins or leaves, and the group then waits this long.
        properties.extend(client.is_classic.then_some(("session.timeout.ms", "15000")));
        Worker::start(*client, &scene, lagtap, habits, &properties)
    };
    // Leaving with records prefetched is nobody's fault.
    let assert_quiet = |lagtap: &Lagtap| assert_nothing_but(lagtap, "uncommitted_at_exit");
    let producer = traffic_every(Duration::from_millis(100), &scene, PARTITIONS);
    let mut pods = lagtaps.each_ref().map(|lagtap| Some(start(&mut random, lagtap)));
    eventually("work to begin", || pods.iter().flatten().any(|pod| !pod.processed().is_empty()));

    let mut logs = Vec::new();
    for step in 0..number_from_env("STEPS", 12) {
        sleep(Duration::from_millis(random.u64(0..2000)));
        let pod = random.usize(..PODS);
        println!("seed {seed}, step {step}, pod {pod}");
        if random.u8(..6) == 0 {
            assert_quiet(&lagtaps[pod]);
            lagtaps[pod].restart();
        } else if let Some(worker) = pods[pod].take() {
            logs.push(worker.stop());
        } else {
            pods[pod] = Some(start(&mut random, &lagtaps[pod]));
        }
    }
    pods[0].get_or_insert_with(|| start(&mut random, &lagtaps[0]));
    drop(producer);

    await_drained(&scene, &scene.topic, PARTITIONS, &lagtaps.each_ref());
    logs.extend(pods.into_iter().flatten().map(Worker::stop));
    assert_nothing_was_missed(&scene, PARTITIONS, &logs);
    lagtaps.iter().for_each(assert_quiet);
}

#[test]
fn eager_members() {
    assert_churn_is_quiet(&[(Client::java(), &[]), (Client::librdkafka(), &[])]);
}

#[test]
fn cooperative_members() {
    assert_churn_is_quiet(&[(Client::java(), JAVA_COOPERATIVE)]);
}

#[test]
fn cooperative_librdkafka_members() {
    assert_churn_is_quiet(&[(Client::librdkafka(), &[(ASSIGNOR, "cooperative-sticky")])]);
}

/// As during a migration, in which the broker converts the group back and forth.
#[test]
fn members_of_both_protocols() {
    assert_churn_is_quiet(&[
        (Client::java(), &[]),
        (Client::java_848(), &[]),
        (Client::librdkafka_848(), &[]),
    ]);
}
