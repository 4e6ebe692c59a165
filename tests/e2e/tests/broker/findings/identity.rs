//! Who is reading: scripts that peek, jobs that assign themselves partitions, and readers that
//! never commit.

use std::time::Duration;

use lagtap_e2e::java::Consumer;
use lagtap_e2e::tools::file;
use lagtap_e2e::{Cluster, Listener, Message, eventually, eventually_eq, holds_for};

use super::app::{Client, await_empty_group};
use super::verdict::{NOTICE_PAUSES, PATIENT, QUICK, assert_exactly, assert_warnings};
use crate::scene::Scene;

on_clients!(a_script_that_peeks_at_the_next_record_changes_nothing: java, librdkafka);
fn a_script_that_peeks_at_the_next_record_changes_nothing(client: Client) {
    let scene = Scene::new(&[PATIENT]);
    let member = client.join(&scene, &[]);
    for round in 1..=3 {
        scene.topic.produce(0, 10);
        member.poll_through(20 * round - 10);
        let script =
            [("client.id", "peek"), ("max.poll.records", "1"), ("max.partition.fetch.bytes", "1")];
        Client::java().assign(&scene, &script).consume(1);
        scene.topic.produce(0, 10);
        member.poll_through(20 * round);
        member.commit(20 * round as i64);
    }
    scene.await_figures(&[("committed_offset", 60), ("position_offset", 60)]);
    assert_exactly(&scene.lagtap, &[]);
}

/// Flink's way: it assigns itself the partition at an offset, and never looks the commit up.
fn job_at(scene: &Scene, offset: i64) -> Consumer {
    let job = Consumer::new(&scene.lagtap.bootstrap(), &scene.group, &[("client.id", "job-0")]);
    job.assign(&scene.topic, &[0]);
    job.seek(&scene.topic, 0, offset);
    job
}

/// It has committed 100, read to 130 and closed.
pub fn stopped_job() -> Scene {
    let scene = Scene::new(&[&["--stall-after", "1m"]]);
    scene.topic.produce(0, 130);
    let job = job_at(&scene, 0);
    job.consume(130);
    job.commit_at(&scene.topic, 0, 100);
    drop(job);
    scene.await_finding("uncommitted_at_exit", "event", 100..130);
    scene
}

#[test]
fn a_job_that_comes_back_at_its_commit_has_one_row() {
    let scene = stopped_job();
    let job = job_at(&scene, 100);
    job.consume(30);
    job.keep_polling();
    holds_for(Duration::from_secs(6), "one row, present", || {
        let rows = scene.lagtap.partitions();
        rows.len() == 1 && rows[0].0["consumer"] == "present"
    });
    assert_exactly(&scene.lagtap, &[("uncommitted_at_exit", 100..130)]);
}

#[test]
fn a_job_that_comes_back_below_its_commit_replays_and_rewinds() {
    let scene = stopped_job();
    let job = job_at(&scene, 20);
    job.consume(30);
    job.commit_at(&scene.topic, 0, 50);
    let expected = [
        ("commit_rewind", 50..100),
        ("start_mismatch", 20..100),
        ("uncommitted_at_exit", 100..130),
    ];
    assert_exactly(&scene.lagtap, &expected);
}

#[test]
fn a_job_that_comes_back_beyond_what_it_read_is_a_mismatch() {
    let scene = stopped_job();
    scene.topic.produce(0, 400);
    let job = job_at(&scene, 500);
    job.consume(30);
    scene.await_finding("start_mismatch", "event", 100..500);
}

on_clients!(a_partition_that_is_never_fetched_and_never_committed_stalls: java, librdkafka);
fn a_partition_that_is_never_fetched_and_never_committed_stalls(client: Client) {
    let scene = Scene::on(
        Cluster::shared().topic("orders", 3),
        Listener::Plaintext,
        &[QUICK, NOTICE_PAUSES],
    );
    let app = client.join(&scene, &[]);
    app.keep_polling();
    eventually("the assignment", || app.held().len() == 3);
    app.pause(&scene);
    scene.topic.produce(1, 5);
    app.poll_through(5);
    app.try_commit(&[(1, 5)]).unwrap();
    scene.topic.produce(0, 44);
    assert_exactly(&scene.lagtap, &[("consumer_stall", 0..44)]);
}

#[test]
fn a_changelog_that_is_restored_and_never_committed_is_no_backlog() {
    let scene = Scene::new(&[QUICK, NOTICE_PAUSES]);
    let changelog = scene.kafka.topic("totals", 1);
    scene.topic.produce(0, 10);
    changelog.produce(0, 10);
    let consumer = Consumer::new(&scene.lagtap.bootstrap(), &scene.group, &[]);
    consumer.subscribe(&[&scene.topic, &changelog]);
    consumer.consume(20);
    consumer.pause(&changelog, &[0]);
    consumer.commit_at(&scene.topic, 0, 10);
    consumer.keep_polling();
    let row = || scene.lagtap.partition(&scene.group, &changelog, 0);
    eventually_eq("the changelog", (Some(1), None), || {
        (row().int("paused"), row().int("lag_records"))
    });
    changelog.produce(0, 10);
    holds_for(Duration::from_secs(7), "no finding", || scene.lagtap.findings().is_empty());
}

#[test]
fn a_reader_without_a_group_has_a_backlog_and_with_a_table_a_name_and_a_stall() {
    let config = file("[[consumer]]\nclient-id = '^spark-'\ngroup = 'clicks'\ncommits = false\n");
    let scene = Scene::new(&[QUICK, NOTICE_PAUSES, &["--config", &config]]);
    scene.topic.produce(0, 80);
    let readers = ["spark-executor-1", "mirror"].map(|id| {
        let reader = Consumer::new(&scene.lagtap.bootstrap(), "", &[("client.id", id)]);
        reader.assign(&scene.topic, &[0]);
        reader.consume(80);
        reader.pause_fully(&scene.topic);
        reader
    });
    scene.produce_aged(420, 600);
    for group in ["clicks", ""] {
        let figures = [("lag_records", 420), ("lag_seconds_is_lower_bound", 0)];
        let row = scene.lagtap.await_figures(group, &scene.topic, 0, &figures);
        assert!((600..700).contains(&row.int("lag_seconds").unwrap()), "{row:?}");
        assert_eq!(
            (row.int("committed_offset"), row.number("unfetched_seconds")),
            (None, row.number("lag_seconds"))
        );
    }
    assert_eq!(assert_exactly(&scene.lagtap, &[("consumer_stall", 80..500)])[0].group, "clicks");
    drop(readers);
}

#[test]
fn librdkafka_that_hangs_up_on_every_response_is_present_and_stuck() {
    let scene = Scene::new(&[QUICK, NOTICE_PAUSES]);
    scene.topic.produce(0, 10);
    let small = [
        ("message.max.bytes", "1000"),
        ("fetch.max.bytes", "1000"),
        ("receive.message.max.bytes", "20000"),
    ];
    let app = Client::librdkafka().join(&scene, &small);
    app.poll_through(10);
    app.commit(10);
    scene.topic.send(0, &[Message::new("x".repeat(100_000))]);

    let stall = assert_exactly(&scene.lagtap, &[("consumer_stall", 10..11)]).remove(0);
    assert_eq!(stall.evidence["consumer"], "refetching");
    holds_for(Duration::from_secs(5), "a consumer that is present", || {
        let row = scene.row();
        row.0["consumer"] == "present" && row.int("committed_offset") == Some(10)
    });
}

/// Members come and go quickly, so that partitions are revoked while their ListOffsets are in flight.
#[test]
fn librdkafka_members_under_kip_848_that_lose_partitions_as_they_start_raise_nothing_false() {
    let scene = Scene::on(
        Cluster::shared().topic("orders", 6),
        Listener::Plaintext,
        &[&["--stall-after", "1m"]],
    );
    (0..6).for_each(|partition| drop(scene.topic.produce(partition, 20)));
    let start = |number: usize| {
        let id = format!("member-{number}");
        let properties = [
            ("client.id", &*id),
            ("enable.auto.commit", "true"),
            ("auto.commit.interval.ms", "50"),
        ];
        let app = Client::librdkafka_848().join(&scene, &properties);
        app.keep_polling();
        app
    };
    let mut members = Vec::from_iter((0..3).map(start));
    for number in 3..7 {
        eventually("every partition to be held", || {
            members.iter().map(|app| app.held().len()).sum::<usize>() == 6
        });
        (0..6).for_each(|partition| drop(scene.topic.produce(partition, 5)));
        members.push(start(number));
        members.remove(0);
    }
    for partition in 0..6 {
        scene.lagtap.await_figures(
            &scene.group,
            &scene.topic,
            partition,
            &[("committed_offset", 40)],
        );
    }
    super::verdict::assert_nothing_but(&scene.lagtap, "uncommitted_at_exit");
}

#[test]
fn the_series_of_a_deleted_group_that_never_committed_go() {
    let scene = Scene::new(&[PATIENT]);
    scene.topic.produce(0, 10);
    Client::java().join(&scene, &[]).consume(10);
    scene.await_finding("uncommitted_at_exit", "event", 0..10);
    await_empty_group(&scene);
    scene.kafka.admin().delete_groups(std::slice::from_ref(&scene.group));
    eventually("the row to go", || !scene.row().exists());
    assert_warnings(&scene.lagtap, &[]);
}

on_clients!(a_last_commit_to_a_deleted_topic_is_no_rejection: java_848, librdkafka);
fn a_last_commit_to_a_deleted_topic_is_no_rejection(client: Client) {
    let mut scene = Scene::new(&[&["--stall-after", "1m"]]);
    scene.topic.produce(0, 10);
    let app =
        client.join(&scene, &[("default.api.timeout.ms", "3000")][..usize::from(client.is_java)]);
    app.consume(10);
    scene.topic.close_producer();
    scene.kafka.admin().try_delete_topic(&scene.topic).unwrap();
    eventually("the commit to be refused", || app.try_commit(&[(0, 10)]).is_err());
    drop(app);
    holds_for(Duration::from_secs(5), "no warning", || scene.lagtap.warnings().is_empty());
}

#[test]
fn timestamps_in_seconds_are_no_time_lag_and_get_a_caution() {
    let scene = Scene::on(
        Cluster::shared().topic_with("orders", 1, 1, &[("retention.ms", "-1")]),
        Listener::Plaintext,
        &[],
    );
    scene.topic.send(0, &[Message::new("price").at(lagtap_e2e::now_ms() / 1000)]);
    let app = Client::java().join(&scene, &[]);
    app.consume(1);
    let row = scene.await_figures(&[("lag_records", 1), ("lag_seconds_is_lower_bound", 1)]);
    assert!(row.int("lag_seconds") < Some(60), "{row:?}");
    assert!(scene.lagtap.json("/api/v1/status")["cautions"].to_string().contains(&*scene.topic));
}

#[test]
fn the_counters_of_a_topic_that_a_group_no_longer_reads_go() {
    let scene = Scene::new(&[&["--forget-after", "3s"]]);
    let other = scene.kafka.topic("kept", 1);
    scene.topic.produce(0, 10);
    let consumer = scene.caught_up_consumer(10, &[]);
    let counted = || {
        scene
            .lagtap
            .metrics()
            .series("lagtap_delivered_records_total", &[("topic", &scene.topic)])
            .len()
    };
    eventually_eq("the counter", 1, counted);
    consumer.subscribe(&[&other]);
    consumer.keep_polling();
    eventually_eq("the counter", 0, counted);
}
