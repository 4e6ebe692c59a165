//! Commits that stand still: `commit_gap`, `consumer_stall`, `ghost_lag` and `commit_off_by_one`.

use lagtap_e2e::{Cluster, Listener, Message, Properties, eventually};

use super::app::{App, Client, await_empty_group, start_group_at};
use super::verdict::{NOTICE_PAUSES, PATIENT, QUICK, assert_exactly, await_resolved, span};
use crate::scene::Scene;

fn assert_gap_until_it_commits(scene: &Scene, app: &App, count: usize) {
    let log = app.poll_through(count);

    let gap = assert_exactly(&scene.lagtap, &[("commit_gap", span(&log))]).remove(0);
    assert_eq!((&*gap.severity, &*gap.state), ("warning", "open"));
    assert_eq!((&*gap.group, &*gap.topic, gap.partition), (&*scene.group, &*scene.topic, 0));

    app.commit(span(&log).end);
    await_resolved(&scene.lagtap);
}

on_clients!(a_consumer_that_never_commits_is_a_commit_gap);
fn a_consumer_that_never_commits_is_a_commit_gap(client: Client) {
    let scene = Scene::new(&[QUICK]);
    scene.topic.produce(0, 50);
    assert_gap_until_it_commits(&scene, &client.join(&scene, &[]), 50);
}

on_clients!(manual_assignment_that_stops_committing_is_a_commit_gap: java, java_848, librdkafka);
fn manual_assignment_that_stops_committing_is_a_commit_gap(client: Client) {
    let scene = Scene::new(&[QUICK]);
    scene.topic.produce(0, 50);
    start_group_at(&scene, 20);
    assert_gap_until_it_commits(&scene, &client.assign(&scene, &[]), 30);
}

on_clients!(one_partition_left_uncommitted_beside_a_busy_one_is_a_commit_gap: java, librdkafka);
fn one_partition_left_uncommitted_beside_a_busy_one_is_a_commit_gap(client: Client) {
    let scene = Scene::on(Cluster::shared().topic("orders", 2), Listener::Plaintext, &[PATIENT]);
    let neglected = scene.topic.produce(1, 10);
    let app = client.join(&scene, &[]);

    eventually("a finding", || {
        let end = span(&scene.topic.produce(0, 1)).end;
        app.poll_through(neglected.len() + end as usize);
        app.commit(end);
        !scene.lagtap.findings().is_empty()
    });
    assert_eq!(assert_exactly(&scene.lagtap, &[("commit_gap", span(&neglected))])[0].partition, 1);
}

/// Auto-commit goes on, but has nothing new to commit.
#[test]
fn librdkafka_that_never_stores_an_offset_is_a_commit_gap() {
    let scene = Scene::new(&[QUICK]);
    scene.topic.produce(0, 50);
    let properties = [("enable.auto.commit", "true"), ("enable.auto.offset.store", "false")];
    assert_gap_until_it_commits(&scene, &Client::librdkafka().join(&scene, &properties), 50);
}

on_clients!(committing_one_offset_again_and_again_is_a_commit_gap: java, librdkafka);
fn committing_one_offset_again_and_again_is_a_commit_gap(client: Client) {
    let scene = Scene::new(&[QUICK]);
    scene.topic.produce(0, 50);
    start_group_at(&scene, 20);
    let app = client.join(&scene, &[]);
    let log = app.poll_through(30);

    eventually("a finding", || {
        app.commit(20);
        !scene.lagtap.findings().is_empty()
    });
    assert_exactly(&scene.lagtap, &[("commit_gap", span(&log))]);
}

on_clients!(waiting_for_an_offset_that_was_compacted_away_is_a_commit_gap: java, librdkafka);
fn waiting_for_an_offset_that_was_compacted_away_is_a_commit_gap(client: Client) {
    let scene = Scene::segmented(&[PATIENT]);
    for (key, age) in ["a", "b", "c", "d", "a", "d", "e"].into_iter().zip((0..7).rev()) {
        scene.topic.send(0, &[Message::new("price").key(key).aged(age * 10)]);
    }
    scene.topic.compact_away(0, 3);
    let app = client.join(&scene, &[]);
    let log = app.poll_through(5);
    assert_eq!(log.iter().map(|record| record.offset).collect::<Vec<_>>(), [1, 2, 4, 5, 6]);

    // It commits only as far as it has every offset.
    let unbroken = log.iter().zip(1..).take_while(|(record, next)| record.offset == *next).count();
    let stuck = span(&log[..unbroken]).end;
    app.commit(stuck);

    assert_exactly(&scene.lagtap, &[("commit_gap", stuck..span(&log).end)]);
    scene.await_figures(&[("lag_offsets", 4), ("lag_records", 3)]);
}

/// Gives up its partitions when it hasn't been polled for two seconds.
pub fn impatient(client: Client) -> Properties<'static> {
    const LIMITS: Properties = &[("max.poll.interval.ms", "2000"), ("session.timeout.ms", "2000")];
    // Under KIP-848 the broker sets the session's length.
    if client.is_classic { LIMITS } else { &LIMITS[..1] }
}

on_clients!(a_poison_record_that_evicts_the_member_again_and_again_is_one_finding);
fn a_poison_record_that_evicts_the_member_again_and_again_is_one_finding(client: Client) {
    // No single attempt lasts as long as --stall-after.
    let scene = Scene::new(&[PATIENT]);
    scene.topic.produce(0, 50);
    start_group_at(&scene, 20);
    let app = client.join(&scene, impatient(client));
    let choke = || {
        eventually("the poison record", || app.consume(1)[0].offset == 20);
        match client.is_java || client.is_classic {
            true => await_empty_group(&scene),
            // librdkafka leaves a KIP-848 group only at its next poll, so this is the record's work.
            false => std::thread::sleep(std::time::Duration::from_secs(3)),
        }
    };

    eventually("a finding about the group", || {
        choke();
        !scene.lagtap.group_findings("cause").is_empty()
    });
    choke();

    super::verdict::await_for_group(&scene.lagtap, "rebalance_loop", "cause", &["poll_timeout"]);
    assert_eq!(scene.lagtap.warnings(), []);
}

fn assert_stall_until_it_goes_on(scene: &Scene, app: &App, go_on: impl FnOnce()) {
    scene.await_figures(&[("committed_offset", 10), ("paused", 1)]);
    let unread = scene.topic.produce(0, 40);

    let stall = assert_exactly(&scene.lagtap, &[("consumer_stall", span(&unread))]).remove(0);
    assert_eq!((&*stall.severity, &*stall.state), ("warning", "open"));
    assert_eq!(span(&app.received()).end, span(&unread).start);

    go_on();
    app.commit(span(&app.poll_through(50)).end);
    await_resolved(&scene.lagtap);
    assert_exactly(&scene.lagtap, &[("consumer_stall", span(&unread))]);
}

/// A consumer that has read and committed the ten records that the topic holds.
pub fn caught_up(client: Client, scene: &Scene) -> App {
    scene.topic.produce(0, 10);
    let app = client.join(scene, &[]);
    app.commit(span(&app.consume(10)).end);
    app
}

on_clients!(a_pause_that_is_never_resumed_is_a_consumer_stall);
fn a_pause_that_is_never_resumed_is_a_consumer_stall(client: Client) {
    let scene = Scene::new(&[QUICK, NOTICE_PAUSES]);
    let app = caught_up(client, &scene);
    app.pause(&scene);
    assert_stall_until_it_goes_on(&scene, &app, || app.resume());
}

on_clients!(a_blocked_java_poll_loop_is_a_consumer_stall: java, java_848);
fn a_blocked_java_poll_loop_is_a_consumer_stall(client: Client) {
    let scene = Scene::new(&[QUICK, NOTICE_PAUSES]);
    assert_stall_until_it_goes_on(&scene, &caught_up(client, &scene), || {});
}

/// librdkafka fetches on a thread of its own, so on the wire it is still reading.
#[test]
fn a_blocked_librdkafka_poll_loop_is_a_commit_gap() {
    let scene = Scene::new(&[QUICK]);
    let _app = caught_up(Client::librdkafka(), &scene);
    let unread = scene.topic.produce(0, 40);

    assert_exactly(&scene.lagtap, &[("commit_gap", span(&unread))]);
}

on_clients!(records_read_and_deleted_but_never_committed_are_ghost_lag: java, librdkafka);
fn records_read_and_deleted_but_never_committed_are_ghost_lag(client: Client) {
    let scene = Scene::new(&[PATIENT]);
    scene.topic.produce(0, 100);
    start_group_at(&scene, 10);
    let app = client.join(&scene, &[]);
    let read = span(&app.poll_through(90));
    scene.kafka.admin().delete_records(&scene.topic, 0, read.end);

    let ghost = assert_exactly(&scene.lagtap, &[("ghost_lag", read.clone())]).remove(0);
    assert_eq!((&*ghost.severity, &*ghost.state), ("warning", "open"));
    scene.await_figures(&[("lag_offsets", 90), ("lag_records", 0)]);

    app.commit(read.end);
    await_resolved(&scene.lagtap);
}

on_clients!(committing_each_records_own_offset_is_off_by_one);
fn committing_each_records_own_offset_is_off_by_one(client: Client) {
    let scene = Scene::on(Cluster::shared().topic("orders", 2), Listener::Plaintext, &[QUICK]);
    let last = [scene.topic.produce(0, 5).remove(4), scene.topic.produce(1, 8).remove(7)];
    let app = client.join(&scene, &[]);
    for record in app.poll_through(13) {
        app.try_commit(&[(record.partition, record.offset)]).unwrap();
    }

    let left_over = last.map(|record| ("commit_off_by_one", record.offset..record.offset + 1));
    let findings = assert_exactly(&scene.lagtap, &left_over);
    assert_eq!((&*findings[0].severity, &*findings[0].state), ("warning", "open"));

    app.try_commit(&[(0, 5), (1, 8)]).unwrap();
    await_resolved(&scene.lagtap);
}

/// One rest on the last record could be a slow record, so it takes a second to tell.
#[test]
fn on_one_partition_off_by_one_takes_the_place_of_the_gap_at_the_second_rest() {
    let scene = Scene::new(&[QUICK]);
    scene.topic.produce(0, 5);
    let app = Client::java().join(&scene, &[]);
    app.commit(app.poll_through(5)[4].offset);
    scene.await_finding("commit_gap", "open", 4..5);

    scene.topic.produce(0, 5);
    scene.await_finding("commit_gap", "open", 4..10);
    app.commit(app.poll_through(10)[9].offset);

    let findings =
        assert_exactly(&scene.lagtap, &[("commit_gap", 4..10), ("commit_off_by_one", 9..10)]);
    assert_eq!((&*findings[0].state, &*findings[1].state), ("resolved", "open"));
}
