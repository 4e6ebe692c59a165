//! Partitions changing hands: `commit_not_owner`, `start_mismatch`, `offset_expired` and
//! `uncommitted_at_exit`.

use lagtap_e2e::{Cluster, Listener, eventually, eventually_eq};

use super::app::{Client, await_empty_group, start_group_at};
use super::standstills::caught_up;
use super::verdict::{PATIENT, assert_exactly, span};
use super::worker::{Commits, Habits, Worker};
use crate::scene::Scene;

/// For a story that leaves records waiting: a stall would take five minutes.
const NO_STALLS: &[&str] = &["--probe-interval", "300ms"];

on_clients!(a_former_owner_that_keeps_committing_is_not_the_owner);
fn a_former_owner_that_keeps_committing_is_not_the_owner(client: Client) {
    let scene = Scene::on(Cluster::shared().topic("orders", 2), Listener::Plaintext, &[PATIENT]);
    scene.topic.produce(0, 10);
    scene.topic.produce(1, 10);
    let app = client.join(&scene, &[]);
    app.poll_through(20);
    let remembered = [(0, 10), (1, 10)];
    app.try_commit(&remembered).unwrap();

    let other_pod = client.join_at(&scene.kafka.bootstrap(), &scene.group, &scene.topic, &[]);
    other_pod.keep_polling();
    eventually_eq("one partition each", (1, 1), || (app.held().len(), other_pod.held().len()));
    eventually("a finding", || {
        app.try_commit(&remembered).unwrap();
        !scene.lagtap.findings().is_empty()
    });

    for finding in scene.lagtap.findings() {
        assert_eq!((&*finding.kind, &*finding.severity), ("commit_not_owner", "warning"));
        assert_eq!([finding.partition], *other_pod.held());
    }
}

/// A consumer that seeks at once never looks its commit up, so a probe must read that before the
/// consumer overwrites it. This one commits only when it stops.
fn worker_resuming_at(offset: i64, client: Client, scene: &Scene) -> Worker {
    let habits = Habits { commits: Commits::Auto, resume_at: Some(offset), ..Habits::default() };
    Worker::start(client, scene, &scene.lagtap, habits, &[("auto.commit.interval.ms", "3600000")])
}

on_clients!(resuming_at_a_remembered_offset_is_a_start_mismatch: java, java_848);
fn resuming_at_a_remembered_offset_is_a_start_mismatch(client: Client) {
    // No round of probes is due, so only the one that the first fetch sets off can tell.
    let scene = Scene::new(&[&["--probe-interval", "1h"]]);
    scene.topic.produce(0, 500);
    start_group_at(&scene, 500);
    let worker = worker_resuming_at(100, client, &scene);
    eventually_eq("the replay", 400, || worker.processed().len());

    let replayed = span(&worker.processed());
    assert_eq!(assert_exactly(&scene.lagtap, &[("start_mismatch", replayed)])[0].severity, "info");
}

/// As `seekToEnd` in a rebalance listener does. It never asked for the records between.
#[test]
fn jumping_ahead_at_the_start_is_a_start_mismatch_and_no_skip() {
    let scene = Scene::new(&[NO_STALLS]);
    scene.topic.produce(0, 500);
    start_group_at(&scene, 100);
    let worker = worker_resuming_at(450, Client::java(), &scene);
    scene.await_figures(&[("committed_offset", 100), ("position_offset", 500)]);
    eventually_eq("the rest", 50, || worker.processed().len());
    let read = span(&worker.stop());
    scene.await_figures(&[("committed_offset", 500)]);

    assert_exactly(&scene.lagtap, &[("start_mismatch", 100..read.start)]);
}

on_clients!(a_rejoin_that_finds_its_offset_gone_is_an_expiry);
fn a_rejoin_that_finds_its_offset_gone_is_an_expiry(client: Client) {
    let scene = Scene::new(&[NO_STALLS]);
    drop(caught_up(client, &scene));
    // Expiry takes a minute at the least, and writes the same tombstone as this.
    scene.kafka.admin().delete_group_offset(&scene.group, &scene.topic, 0);
    eventually_eq("a probe to miss it", None, || scene.row().int("committed_offset"));
    assert_eq!(scene.lagtap.findings(), []);

    let app = client.join(&scene, &[]);
    let read_again = span(&app.poll_through(10));
    app.commit(read_again.end);

    let expiry = assert_exactly(&scene.lagtap, &[("offset_expired", read_again)]).remove(0);
    assert_eq!((&*expiry.severity, &*expiry.state), ("warning", "event"));
    assert_eq!(expiry.evidence["restarted_at"], 0);
}

on_clients!(closing_before_the_last_commit_is_uncommitted_at_exit);
fn closing_before_the_last_commit_is_uncommitted_at_exit(client: Client) {
    let scene = Scene::new(&[NO_STALLS]);
    let app = caught_up(client, &scene);
    scene.topic.produce(0, 15);
    let last_batch = span(&app.consume(15));
    drop(app);
    await_empty_group(&scene);

    let finding = assert_exactly(&scene.lagtap, &[("uncommitted_at_exit", last_batch)]).remove(0);
    assert_eq!((&*finding.severity, &*finding.state), ("info", "event"));
}
