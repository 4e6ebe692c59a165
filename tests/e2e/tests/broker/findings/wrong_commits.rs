//! Commits that go back, fail or come from elsewhere: `commit_rewind`, `commit_rejected` and
//! `external_commit`.

use lagtap_e2e::java::{Admin, Jvm};
use lagtap_e2e::{At, eventually};

use super::app::{App, Client, await_empty_group, start_group_at};
use super::standstills::{caught_up, impatient};
use super::verdict::{PATIENT, assert_exactly, assert_warnings, span};
use crate::scene::Scene;

/// Two workers share eleven records, and the one with the first half finishes last.
fn assert_workers_rewind(scene: &Scene, app: &App) {
    scene.topic.produce(0, 11);
    let log = app.poll_through(11);
    let (slow, quick) = (span(&log[..6]), span(&log[6..]));
    app.commit(quick.end);
    app.commit(slow.end);
    app.commit(quick.end);

    let rewind = assert_exactly(&scene.lagtap, &[("commit_rewind", quick)]).remove(0);
    assert_eq!((rewind.range(), &*rewind.severity, &*rewind.state), (6..11, "warning", "event"));
}

on_clients!(parallel_workers_that_commit_out_of_order_rewind);
fn parallel_workers_that_commit_out_of_order_rewind(client: Client) {
    let scene = Scene::new(&[PATIENT]);
    assert_workers_rewind(&scene, &client.join(&scene, &[]));
}

on_clients!(so_they_do_under_manual_assignment: java, librdkafka);
fn so_they_do_under_manual_assignment(client: Client) {
    let scene = Scene::new(&[PATIENT]);
    assert_workers_rewind(&scene, &client.assign(&scene, &[]));
}

/// The group has committed 100 of 600 records. A stall would take five minutes.
fn group_with_a_long_batch_ahead() -> Scene {
    let scene = Scene::new(&[&["--probe-interval", "300ms"]]);
    scene.topic.produce(0, 600);
    start_group_at(&scene, 100);
    scene
}

fn assert_the_commit_is_rejected(scene: &Scene, app: App) {
    let batch = span(&app.received());
    app.try_commit(&[(0, batch.end)]).unwrap_err();
    drop(app);

    let rejected = assert_warnings(&scene.lagtap, &[("commit_rejected", batch)]).remove(0);
    assert_eq!(rejected.evidence["error"], "UNKNOWN_MEMBER_ID");
    assert_eq!(scene.kafka.admin().committed(&scene.group, &scene.topic, 0), Some(100));
    scene.await_figures(&[("committed_offset", 100)]);
    let labels = [("group", &*scene.group), ("result", "UNKNOWN_MEMBER_ID")];
    assert_eq!(scene.lagtap.metrics().value("lagtap_commits_total", &labels), Some(1.0));
}

#[test]
fn a_slow_librdkafka_poll_loop_is_evicted_and_its_commit_rejected() {
    let (scene, client) = (group_with_a_long_batch_ahead(), Client::librdkafka());
    let app = client.join(&scene, impatient(client));
    app.consume(500);
    await_empty_group(&scene);
    assert_the_commit_is_rejected(&scene, app);
}

#[test]
fn a_java_member_that_has_not_heard_of_its_eviction_has_its_commit_rejected() {
    let scene = group_with_a_long_batch_ahead();
    let rare_heartbeats = [("heartbeat.interval.ms", "200000"), ("session.timeout.ms", "300000")];
    let app = Client::java().join(&scene, &rare_heartbeats);
    app.consume(500);
    Jvm::shared().create("Evictor", [scene.kafka.bootstrap(), scene.group.clone()]);
    assert_the_commit_is_rejected(&scene, app);
}

/// Java leaves the group by itself, and then fails the commit without sending it.
#[test]
fn a_slow_java_poll_loop_shows_only_as_leaving_with_records_uncommitted() {
    let (scene, client) = (group_with_a_long_batch_ahead(), Client::java());
    let app = client.join(&scene, impatient(client));
    let batch = span(&app.consume(500));
    await_empty_group(&scene);
    assert!(app.try_commit(&[(0, batch.end)]).unwrap_err().starts_with("CommitFailedException"));

    assert_exactly(&scene.lagtap, &[("uncommitted_at_exit", batch)]);
    assert_eq!(scene.lagtap.metrics().sum("lagtap_commits_total", &[]), 0.0);
}

// The coordinator takes no commit from outside a group that has members.
on_clients!(manual_assignment_under_a_live_groups_id_has_its_commits_rejected: java, librdkafka);
fn manual_assignment_under_a_live_groups_id_has_its_commits_rejected(client: Client) {
    let scene = Scene::new(&[PATIENT]);
    let other_topic = scene.kafka.topic("refunds", 1);
    let member = client.join_at(&scene.kafka.bootstrap(), &scene.group, &other_topic, &[]);
    member.keep_polling();
    eventually("the member to join", || member.held() == [0]);
    scene.topic.produce(0, 50);
    let app = client.assign(&scene, &[]);
    let read = span(&app.poll_through(50));
    app.try_commit(&[(0, read.end)]).unwrap_err();

    let expected = [("commit_gap", read.clone()), ("commit_rejected", read)];
    assert_eq!(assert_exactly(&scene.lagtap, &expected)[1].evidence["error"], "UNKNOWN_MEMBER_ID");
}

#[test]
fn an_operators_reset_is_an_external_commit_and_no_rewind() {
    let scene = Scene::new(&[&["--probe-interval", "300ms"]]);
    drop(caught_up(Client::java(), &scene));
    let tool = Admin::new(&scene.lagtap.bootstrap(), &[("client.id", "operator")]);
    tool.set_group_offsets(&scene.group, &[At::new(&scene.topic, 0, 4)]);

    let reset = assert_exactly(&scene.lagtap, &[("external_commit", 4..10)]).remove(0);
    assert_eq!((&*reset.severity, reset.client_id.as_deref()), ("info", Some("operator")));
    scene.await_figures(&[("committed_offset", 4), ("lag_offsets", 6)]);
}
