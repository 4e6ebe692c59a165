//! What lagtap settles when it stops, keeps over a restart, and doesn't conclude from its own stall.

use std::fs;
use std::time::Duration;

use lagtap_e2e::{Signal, eventually, eventually_eq, holds_for, scratch_dir};

use super::app::Client;
use super::verdict::{NOTICE_PAUSES, QUICK, assert_exactly, await_resolved};
use crate::scene::Scene;

on_clients!(a_consumer_that_closes_after_sigterm_gets_its_last_finding: java, librdkafka);
fn a_consumer_that_closes_after_sigterm_gets_its_last_finding(client: Client) {
    let log = scratch_dir().join("audit.jsonl");
    let scene = Scene::new(&[&["--audit-log", log.to_str().unwrap()]]);
    scene.topic.produce(0, 100);
    let app = client.join(&scene, &[]);
    app.consume(100);
    app.commit(10);
    scene.lagtap.process().signal(Signal::TERM);
    scene.lagtap.await_log("stopping once");
    drop(app);
    assert!(scene.lagtap.process().wait().success());
    let lines = fs::read_to_string(log).unwrap();
    let found = lines.lines().find(|line| line.contains("uncommitted_at_exit")).expect(&lines);
    assert!(found.contains(r#""from_offset":10,"to_offset":100"#), "{found}");
}

#[test]
fn findings_outlive_a_kill_and_a_lasting_one_ends_when_the_commit_moves() {
    let state = scratch_dir();
    let mut scene = Scene::new(&[QUICK, &["--state-dir", state.to_str().unwrap()]]);
    scene.topic.produce(0, 100);
    let app = Client::librdkafka().join(&scene, &[]);
    app.poll_through(100);
    app.commit(10);
    app.commit(5);
    let expected = [("commit_gap", 5..100), ("commit_rewind", 5..10)];
    assert_exactly(&scene.lagtap, &expected);
    let ids = |scene: &Scene| {
        let findings = scene.lagtap.json("/api/v1/findings");
        Vec::from_iter(
            findings["findings"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| (it["id"].clone(), it["since"].clone())),
        )
    };
    let before = ids(&scene);

    scene.lagtap.restart();
    assert_eq!(ids(&scene), before);
    eventually("the gap to be confirmed", || {
        scene.lagtap.findings().iter().all(|it| it.evidence["stale"].is_null())
    });
    assert_exactly(&scene.lagtap, &expected);
    scene.await_figures(&[("position_offset", 100)]);
    eventually("a commit", || app.try_commit(&[(0, 100)]).is_ok());
    await_resolved(&scene.lagtap);
}

#[test]
fn a_damaged_or_newer_state_gets_a_warning_and_a_fresh_start() {
    for (content, words) in
        [("{\"version\":1,\"clus", "it is damaged"), ("{\"version\":99}", "of version 99")]
    {
        let state = scratch_dir();
        fs::write(state.join("findings.json"), content).unwrap();
        let scene = Scene::new(&[&["--state-dir", state.to_str().unwrap()]]);
        scene.lagtap.await_log(words);
        scene.topic.produce(0, 10);
        let _consumer = scene.caught_up_consumer(10, &[]);
        scene.await_figures(&[("committed_offset", 10)]);
    }
}

#[test]
fn a_frozen_lagtap_blames_no_consumer() {
    let scene = Scene::new(&[&["--stall-after", "8s"], NOTICE_PAUSES]);
    scene.topic.produce(0, 10);
    let consumer = scene.consumer(&[]);
    consumer.consume(10);
    scene.await_figures(&[("uncommitted_offsets", 10)]);
    scene.lagtap.process().signal(Signal::STOP);
    consumer.keep_polling();
    holds_for(Duration::from_secs(10), "lagtap to stand still", || consumer.errors().is_empty());
    scene.lagtap.process().signal(Signal::CONT);
    holds_for(Duration::from_secs(2), "no finding", || scene.lagtap.findings().is_empty());
    consumer.commit();
    eventually_eq("the commit", Some(10), || scene.row().int("committed_offset"));
    assert_exactly(&scene.lagtap, &[]);
}
