//! How lagtap asks for what a paused consumer's traffic doesn't show.

use std::time::Duration;

use lagtap_e2e::{Cluster, Listener, Properties, eventually, holds_for, librdkafka, sasl};

use crate::scene::{QUICK_PROBES, Scene};

const OWN: Properties = &[("via", "own"), ("result", "ok")];
const BORROWED: Properties = &[("via", "borrow"), ("result", "ok")];

fn scene_on(listener: Listener, options: &[&[&str]]) -> Scene {
    let scene = Scene::on(Cluster::shared().topic("orders", 1), listener, options);
    scene.topic.produce(0, 10);
    scene
}

/// For a paused consumer that has committed all 10 records.
fn assert_lag_moves(scene: &Scene) {
    scene.await_figures(&[("committed_offset", 10), ("paused", 1)]);
    for lag in [25, 50] {
        scene.topic.produce(0, 25);
        scene.await_figures(&[("lag_offsets", lag), ("paused", 1)]);
    }
}

#[test]
fn a_paused_java_consumer_under_sasl_shows_moving_lag_with_no_credentials_given() {
    for login in [sasl::JAVA_PLAIN, sasl::JAVA_SCRAM_512, sasl::JAVA_OAUTHBEARER] {
        let scene = scene_on(Listener::Sasl, &[QUICK_PROBES]);
        let consumer = scene.caught_up_consumer(10, login);
        consumer.pause_fully(&scene.topic);

        assert_lag_moves(&scene);
        assert!(scene.probes(BORROWED) > 0.0);
        // A borrowed connection carries no Fetch, so the records' own timestamps stay unknown.
        assert_eq!(scene.probes(&[("via", "borrow"), ("api", "Fetch")]), 0.0);
        scene.await_figures(&[("lag_seconds_is_lower_bound", 1)]);
        assert_eq!(consumer.errors(), [""; 0]);
    }
}

#[test]
fn a_paused_librdkafka_consumer_under_sasl_shows_moving_lag_with_no_credentials_given() {
    let scene = scene_on(Listener::Sasl, &[QUICK_PROBES]);
    let consumer = librdkafka::Consumer::subscribed(
        &scene.lagtap.bootstrap(),
        &scene.group,
        &scene.topic,
        sasl::LIBRDKAFKA_PLAIN,
    );
    consumer.consume(10);
    consumer.commit();
    consumer.pause(&scene.topic, &[0]);
    consumer.keep_polling();

    assert_lag_moves(&scene);
    assert!(scene.probes(BORROWED) > 0.0);
    assert_eq!(consumer.journal().errors(), [""; 0]);
}

#[test]
fn lagtaps_own_connections_log_in_with_plain_or_scram() {
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let login = sasl::lagtap_options(mechanism);
        let scene = scene_on(Listener::Sasl, &[QUICK_PROBES, &login]);
        // Once the consumer has left, there is no connection to borrow.
        drop(scene.caught_up_consumer(10, sasl::JAVA_PLAIN));
        let oldest = scene.produce_aged(25, 600).remove(0);

        scene.await_figures(&[("lag_offsets", 25)]);
        scene.await_age_of(&oldest, false);
        assert!(scene.probes(OWN) > 0.0);
        assert!(!scene.lagtap.process().log().contains(sasl::PASSWORD));
    }
}

#[test]
fn probes_follow_a_leader_to_another_broker() {
    let scene = scene_on(Listener::Plaintext, &[QUICK_PROBES]);
    let consumer = scene.caught_up_consumer(10, &[]);
    consumer.pause_fully(&scene.topic);
    assert_lag_moves(&scene);

    scene.kafka.admin().reassign(&scene.topic, 0, &[3]);
    scene.topic.produce(0, 25);
    scene.await_figures(&[("lag_offsets", 75)]);
    assert_eq!(scene.kafka.admin().group_members(&scene.group), 1);
    assert_eq!(scene.kafka.admin().committed(&scene.group, &scene.topic, 0), Some(10));
}

#[test]
fn when_nothing_can_be_asked_the_watermarks_age_says_so() {
    for (listener, login, probe) in
        [(Listener::Plaintext, &[][..], "off"), (Listener::Sasl, sasl::JAVA_PLAIN, "own")]
    {
        let scene = scene_on(listener, &[QUICK_PROBES, &["--probe", probe]]);
        let consumer = scene.caught_up_consumer(10, login);
        consumer.pause_fully(&scene.topic);
        scene.topic.produce(0, 25);

        eventually("the watermark to age", || {
            scene.row().number("watermark_age_seconds") > Some(3.0)
        });
        scene.await_figures(&[("log_end_offset", 10), ("paused", 1)]);
        assert_eq!(scene.probes(&[("api", "ListOffsets"), ("result", "ok")]), 0.0);

        consumer.resume(&scene.topic, &[0]);
        scene.await_figures(&[("log_end_offset", 35)]);
        eventually("a fresh watermark", || scene.row().number("watermark_age_seconds") < Some(2.0));
    }
}

const SESSIONS: u32 = 6;

/// Partition 0 shares its broker with 3, so that connection stays busy while 0 is paused. Partition
/// 1 has its broker to itself, so that one falls idle, and may sit past the end of its session.
const PAUSED: &[i32] = &[0, 1];

/// Produces to a paused partition for several sessions, and sees each step in the lag.
fn borrow_across_sessions(scene: &Scene) {
    scene.await_figures(&[("committed_offset", 10), ("paused", 1)]);
    let mut lag = 0;
    holds_for(Duration::from_millis(Listener::REAUTH_MS) * SESSIONS, "the lag moves", || {
        lag += scene.topic.produce(0, 1).len() as i64;
        scene.await_figures(&[("lag_offsets", lag)]).exists()
    });
    assert!(scene.probes(BORROWED) >= SESSIONS.into());
}

/// Runs `client`, which gives all the trouble that it had, until a run has none.
///
/// Clients renew a session only in its last tenth, here 300 ms, so a machine that stalls for longer
/// gets them disconnected with or without lagtap. A probe at the wrong moment would spoil every run.
fn assert_untroubled_by_borrowing(client: impl Fn(&Scene) -> Vec<String>) {
    let mut troubles = Vec::new();
    for _ in 0..3 {
        let eager = ["--probe", "borrow", "--pause-age", "500ms", "--probe-interval", "50ms"];
        let scene =
            Scene::on(Cluster::shared().topic("orders", 4), Listener::SaslReauth, &[&eager]);
        (0..4).for_each(|partition| drop(scene.topic.produce(partition, 10)));
        match client(&scene) {
            trouble if trouble.is_empty() => return,
            trouble => troubles.push(trouble),
        }
        println!("{troubles:?}");
    }
    panic!("the client had trouble in every run");
}

#[test]
fn java_sees_no_error_or_disconnect_from_borrowing_across_reauthentications() {
    assert_untroubled_by_borrowing(|scene| {
        let properties = [sasl::JAVA_SCRAM_256, &[("fetch.max.wait.ms", "100")]].concat();
        let consumer = scene.caught_up_consumer(40, &properties);
        consumer.pause(&scene.topic, PAUSED);
        consumer.keep_polling();
        let closed_before = consumer.metric("connection-close-total");

        borrow_across_sessions(scene);
        consumer.resume(&scene.topic, PAUSED);
        let last = scene.topic.produce(1, 1).remove(0);
        eventually("the idle connection to serve again", || consumer.received().contains(&last));

        assert!(consumer.metric("successful-reauthentication-total") >= SESSIONS.into());
        let mut trouble = consumer.errors();
        for (metric, before) in
            [("connection-close-total", closed_before), ("failed-reauthentication-total", 0.0)]
        {
            trouble.extend((consumer.metric(metric) > before).then(|| metric.to_owned()));
        }
        trouble
    });
}

#[test]
fn librdkafka_sees_no_error_or_disconnect_from_borrowing_across_reauthentications() {
    assert_untroubled_by_borrowing(|scene| {
        let properties =
            [sasl::LIBRDKAFKA_PLAIN, &[("fetch.wait.max.ms", "100"), ("debug", "broker")]].concat();
        let consumer = librdkafka::Consumer::subscribed(
            &scene.lagtap.bootstrap(),
            &scene.group,
            &scene.topic,
            &properties,
        );
        consumer.consume(40);
        consumer.commit();
        consumer.pause(&scene.topic, PAUSED);
        consumer.keep_polling();
        let lines_before = consumer.journal().log().len();

        borrow_across_sessions(scene);
        consumer.resume(&scene.topic, PAUSED);
        let last = scene.topic.produce(1, 1).remove(0);
        eventually("the idle connection to serve again", || consumer.received().contains(&last));

        let log = consumer.journal().log().split_off(lines_before);
        let logged =
            |text| log.iter().filter(|line| line.contains(text)).cloned().collect::<Vec<_>>();
        assert!(logged("-> REAUTH").len() >= SESSIONS as usize, "{log:#?}");
        [consumer.journal().errors(), logged("-> DOWN")].concat()
    });
}
