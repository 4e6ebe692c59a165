//! Records that the application never gets: `retention_loss`, `commit_skip` and `commit_past_end`.

use lagtap_e2e::{Cluster, eventually};

use super::app::{App, Client, start_group_at};
use super::standstills::caught_up;
use super::verdict::{
    NOTICE_PAUSES, PATIENT, QUICK, assert_exactly, assert_warnings, missing, span,
};
use crate::scene::Scene;

const FROM_LATEST: (&str, &str) = ("auto.offset.reset", "latest");

/// The group committed 10 of 100 records, and the first 50 were deleted while it was down.
fn overtaken_group() -> Scene {
    let scene = Scene::new(&[PATIENT]);
    scene.topic.produce(0, 100);
    start_group_at(&scene, 10);
    scene.kafka.admin().delete_records(&scene.topic, 0, 50);
    scene
}

/// Lets the consumer reset to the log's end, then gives it five records to read and commit.
fn go_on_from_the_end(scene: &Scene, app: &App) -> i64 {
    app.keep_polling();
    scene.await_figures(&[("position_offset", scene.kafka.admin().log_end(&scene.topic, 0))]);
    scene.topic.produce(0, 5);
    let read = span(&app.poll_through(5));
    app.commit(read.end);
    read.start
}

on_clients!(records_deleted_while_the_consumer_was_down_are_a_retention_loss);
fn records_deleted_while_the_consumer_was_down_are_a_retention_loss(client: Client) {
    let scene = overtaken_group();
    let app = client.join(&scene, &[]);
    let read = span(&app.poll_through(50));
    app.commit(read.end);

    let loss = assert_exactly(&scene.lagtap, &[("retention_loss", 10..read.start)]).remove(0);
    assert_eq!((&*loss.severity, &*loss.state), ("critical", "event"));
}

on_clients!(a_reset_to_latest_loses_what_was_deleted_and_skips_what_was_not);
fn a_reset_to_latest_loses_what_was_deleted_and_skips_what_was_not(client: Client) {
    let scene = overtaken_group();
    let app = client.join(&scene, &[FROM_LATEST]);
    let first_read = go_on_from_the_end(&scene, &app);

    let expected = [("commit_skip", 50..first_read), ("retention_loss", 10..50)];
    assert_eq!(assert_exactly(&scene.lagtap, &expected)[0].evidence["cause"], "offset_reset");
}

fn assert_a_seek_skips(scene: &Scene, app: &App) {
    app.commit(span(&app.consume(10)).end);
    app.pause(scene);
    scene.topic.produce(0, 40);
    app.seek(30);
    app.resume();
    let log = app.poll_through(30);
    app.commit(span(&log).end);

    let skip = assert_exactly(&scene.lagtap, &[("commit_skip", missing(&log))]).remove(0);
    assert_eq!((&*skip.severity, &*skip.state), ("critical", "event"));
    assert_eq!(skip.evidence["cause"], "seek");
}

on_clients!(seeking_past_unread_records_is_a_commit_skip);
fn seeking_past_unread_records_is_a_commit_skip(client: Client) {
    let scene = Scene::new(&[PATIENT, NOTICE_PAUSES]);
    scene.topic.produce(0, 10);
    assert_a_seek_skips(&scene, &client.join(&scene, &[]));
}

on_clients!(so_it_is_under_manual_assignment: java, librdkafka);
fn so_it_is_under_manual_assignment(client: Client) {
    let scene = Scene::new(&[PATIENT, NOTICE_PAUSES]);
    scene.topic.produce(0, 10);
    assert_a_seek_skips(&scene, &client.assign(&scene, &[]));
}

on_clients!(committing_records_that_were_never_fetched_is_a_commit_skip);
fn committing_records_that_were_never_fetched_is_a_commit_skip(client: Client) {
    let scene = Scene::new(&[PATIENT, NOTICE_PAUSES]);
    let app = caught_up(client, &scene);
    app.pause(&scene);
    let end = span(&scene.topic.produce(0, 40)).end;
    app.commit(end);

    let skipped = span(&app.received()).end..end;
    let skip = assert_exactly(&scene.lagtap, &[("commit_skip", skipped)]).remove(0);
    assert_eq!(skip.evidence["cause"], "commit_ahead");
}

on_clients!(committing_beyond_the_log_is_past_the_end);
fn committing_beyond_the_log_is_past_the_end(client: Client) {
    let scene = Scene::new(&[PATIENT]);
    scene.topic.produce(0, 100);
    let app = client.join(&scene, &[]);
    let end = span(&app.poll_through(100)).end;
    app.commit(5000);

    let finding = assert_exactly(&scene.lagtap, &[("commit_past_end", end..5000)]).remove(0);
    assert_eq!((&*finding.severity, &*finding.state), ("critical", "event"));
}

on_clients!(a_stored_offset_far_beyond_the_log_is_past_the_end);
fn a_stored_offset_far_beyond_the_log_is_past_the_end(client: Client) {
    let scene = Scene::new(&[PATIENT]);
    scene.topic.produce(0, 100);
    start_group_at(&scene, 5000);
    let app = client.join(&scene, &[FROM_LATEST]);
    app.keep_polling();
    scene.lagtap.await_finding(&scene.group, "commit_past_end");

    // The commit that repairs it goes backwards, which is no second bug.
    let first_read = go_on_from_the_end(&scene, &app);
    assert_exactly(&scene.lagtap, &[("commit_past_end", first_read..5000)]);
}

#[test]
fn watch_sees_a_stored_offset_far_beyond_the_log() {
    let scene = Scene::watched(Cluster::shared().topic("orders", 1), &[]);
    scene.topic.produce(0, 100);
    start_group_at(&scene, 5000);

    assert_exactly(&scene.lagtap, &[("commit_past_end", 100..5000)]);
}

/// The stray offset is a little ahead each time, and the log soon grows past it.
#[test]
fn committing_one_too_many_is_caught_each_time() {
    let scene = Scene::new(&[QUICK]);
    scene.topic.produce(0, 10);
    let app = Client::java().join(&scene, &[]);
    app.commit(span(&app.poll_through(10)).end + 1);
    eventually("the first", || !scene.lagtap.warnings().is_empty());
    scene.topic.produce(0, 10);
    app.commit(span(&app.poll_through(20)).end + 1);

    assert_warnings(&scene.lagtap, &[("commit_past_end", 10..11), ("commit_past_end", 20..21)]);
}
