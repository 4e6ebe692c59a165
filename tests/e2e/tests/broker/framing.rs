//! Exchanges that have broken other proxies, written by hand and answered by a real broker.

use std::net::Shutdown;
use std::time::Duration;

use lagtap_e2e::raw::{
    self, API_VERSIONS, Body, Connection, FETCH, FIND_COORDINATOR, METADATA, OFFSET_COMMIT,
    OFFSET_FETCH, PRODUCE,
};
use lagtap_e2e::{
    Cluster, Lagtap, Listener, Message, eventually, eventually_eq, holds_for, now_ms, unique,
};

/// A lagtap whose bootstrap port leads to broker 1, and that broker's own address.
fn in_front_of_broker_1(kafka: &Cluster) -> (Lagtap, String) {
    let broker = kafka.address(1, Listener::Plaintext);
    (Lagtap::proxy(&broker, &[]), broker)
}

/// The answer to an ApiVersions request, which must be the same through lagtap as without it.
fn api_versions(version: i16, body: &Body) -> Vec<u8> {
    let (lagtap, broker) = in_front_of_broker_1(Cluster::shared());
    let direct = Connection::open(&broker).ask(API_VERSIONS, version, body);
    let relayed = Connection::open(&lagtap.bootstrap()).ask(API_VERSIONS, version, body);
    assert_eq!(relayed, direct);
    relayed
}

#[test]
fn no_version_that_this_kafka_speaks_is_withheld() {
    assert_eq!(api_versions(0, &Body::default())[..2], [0, 0]);
}

#[test]
fn a_refusal_of_api_versions_is_relayed_intact() {
    // No tags in the header, software "a" in version "1", no tags in the body.
    let body = Body::default().bytes(&[0, 2, b'a', 2, b'1', 0]);
    assert_eq!(api_versions(99, &body)[..2], [0, 35]);
}

#[test]
fn metadata_is_answered_after_thousands_of_unacknowledged_produces() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("fire-and-forget", 1);
    let (lagtap, broker) = in_front_of_broker_1(kafka);
    let mut connection = Connection::open(&lagtap.bootstrap());
    let request = raw::produce_v3(&topic, 0, 0, now_ms());
    for _ in 0..3000 {
        connection.send(PRODUCE, 3, &request);
    }
    connection.send(METADATA, 1, &Body::default().i32(0));

    // The broker takes them one at a time, which on a loaded machine outlasts any single wait.
    for written in (0..=3000).step_by(200) {
        eventually("the records", || kafka.admin().log_end(&topic, 0) >= written);
    }
    let metadata = connection.receive();

    // lagtap rewrites only an answer that it has matched with its request.
    let (host, port) = broker.split_once(':').unwrap();
    let names = |wanted: Body| metadata.windows(wanted.0.len()).any(|bytes| bytes == wanted.0);
    let broker_1 = || Body::default().i32(1).string(host);
    assert!(names(broker_1()));
    assert!(!names(broker_1().i32(port.parse().unwrap())));
    assert_eq!(kafka.admin().log_end(&topic, 0), 3000);
    assert_eq!(lagtap.metrics().sum("lagtap_observation_errors_total", &[]), 0.0);
}

#[test]
fn a_close_from_either_side_is_passed_on_after_what_came_before_it() {
    let kafka = Cluster::builder().properties(&[("connections.max.idle.ms", "3000")]).start();
    let (lagtap, _) = in_front_of_broker_1(&kafka);
    let (topic, group) = (kafka.topic("orders", 1), unique("billing"));

    let mut idle = Connection::open(&lagtap.bootstrap());
    idle.ask(API_VERSIONS, 0, &Body::default());

    // Asking for the group's offsets has the broker load its coordinator.
    // The admin client waits until the coordinator is ready, and these requests would not.
    assert_eq!(kafka.admin().committed(&group, &topic, 0), None);
    let outside_any_generation = Body::default().string(&group).i32(-1).string("").i64(-1);
    let commit = outside_any_generation.partition(&topic, 0).i64(42).string("");
    let mut leaving = Connection::open(&lagtap.bootstrap());
    leaving.send(OFFSET_COMMIT, 2, &commit);
    leaving.socket.shutdown(Shutdown::Write).unwrap();
    assert!(leaving.receive().ends_with(&[0, 0]), "the commit's error code");
    leaving.await_close();
    assert_eq!(kafka.admin().committed(&group, &topic, 0), Some(42));

    idle.await_close();
    drop(idle);
    eventually("no connection to be left", || {
        lagtap.metrics().value("lagtap_connections", &[]) == Some(0.0)
    });
}

#[test]
fn a_commit_from_a_response_that_is_arriving_on_a_new_connection_is_no_skip() {
    let kafka = Cluster::shared();
    let (topic, group) = (kafka.topic("large", 1), unique("billing"));
    let (lagtap, _) = in_front_of_broker_1(kafka);
    let connect = || Connection::open(&lagtap.bootstrap());
    let fetch = |offset| {
        let limits = Body::default().i32(-1).i32(0).i32(0).i32(i32::MAX).bytes(&[0]);
        limits.partition(&topic, 0).i64(offset).i32(i32::MAX)
    };
    let figure = |name| lagtap.partition(&group, &topic, 0).int(name);
    // The admin client waits until the coordinator is ready, and these requests would not.
    assert_eq!(kafka.admin().committed(&group, &topic, 0), None);
    let found = connect().ask(FIND_COORDINATOR, 0, &Body::default().string(&group));
    let port = i32::from_be_bytes(*found.last_chunk().unwrap());
    let mut coordinator = Connection::open(&format!("127.0.0.1:{port}"));
    coordinator.ask(OFFSET_FETCH, 1, &Body::default().string(&group).partition(&topic, 0));
    let mut commit = |offset| {
        let outside_any_generation = Body::default().string(&group).i32(-1).string("").i64(-1);
        let request = outside_any_generation.partition(&topic, 0).i64(offset).string("");
        assert!(coordinator.ask(OFFSET_COMMIT, 2, &request).ends_with(&[0, 0]), "the error code");
        eventually_eq("the commit", Some(offset), || figure("committed_offset"));
    };

    topic.produce(0, 10);
    let mut old = connect();
    old.ask(FETCH, 4, &fetch(0));
    commit(10);

    // This is more than the sockets hold, so the response waits for its reader.
    topic.send(0, &Vec::from_iter((0..16).map(|_| Message::new("x".repeat(900_000)))));
    let mut new = connect();
    new.send(FETCH, 4, &fetch(10));
    new.socket.peek(&mut [0]).expect("the start of the response");
    commit(11);
    holds_for(Duration::from_secs(6), "no finding", || lagtap.warnings().is_empty());
    assert_eq!(figure("position_offset"), Some(10), "the response was to be still under way");

    new.receive();
    commit(26);
    assert_eq!((figure("position_offset"), lagtap.warnings()), (Some(26), Vec::new()));
}
