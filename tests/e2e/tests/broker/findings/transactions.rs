//! Offsets committed in transactions. On Kafka 4 the Java producer speaks the second transaction
//! protocol (KIP-890), and librdkafka's the first.

use std::time::Duration;

use lagtap_e2e::{At, PATIENCE, Properties, eventually_eq, holds_for, java, librdkafka, unique};
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::producer::Producer as _;

use super::app::{App, Client, Library, partition_list, start_group_at};
use super::standstills::caught_up;
use super::verdict::{NOTICE_PAUSES, PATIENT, QUICK, assert_exactly, await_resolved, span};
use crate::scene::Scene;

/// The producer of a consume-transform-produce loop, in its consumer's library, through lagtap.
enum Transactor<'a> {
    Java(java::Producer, &'a java::Consumer),
    Librdkafka(librdkafka::Producer, &'a librdkafka::Consumer),
}

impl<'a> Transactor<'a> {
    fn beside(app: &'a App, scene: &Scene, properties: Properties) -> Self {
        let (bootstrap, id) = (scene.lagtap.bootstrap(), unique("transactor"));
        let properties = [&[("transactional.id", &*id), ("client.id", &*id)], properties].concat();
        match &app.consumer {
            Library::Java(consumer) => {
                Self::Java(java::Producer::new(&bootstrap, &properties), consumer)
            }
            Library::Librdkafka(consumer) => {
                let producer = librdkafka::Producer::new(&bootstrap, &properties);
                producer.init_transactions(PATIENCE).unwrap();
                Self::Librdkafka(producer, consumer)
            }
        }
    }

    /// Begins a transaction that holds this offset for partition 0.
    fn begin_with(&self, topic: &str, offset: i64) -> &Self {
        match self {
            Self::Java(producer, consumer) => {
                producer.begin();
                producer.send_offsets(consumer, &[At::new(topic, 0, offset)]);
            }
            Self::Librdkafka(producer, consumer) => {
                let offsets = partition_list(topic, &[(0, Offset::Offset(offset))]);
                let member = consumer.group_metadata().unwrap();
                producer.begin_transaction().unwrap();
                producer.send_offsets_to_transaction(&offsets, &member, PATIENCE).unwrap();
            }
        }
        self
    }

    fn commit(&self) {
        match self {
            Self::Java(producer, _) => producer.commit(),
            Self::Librdkafka(producer, _) => producer.commit_transaction(PATIENCE).unwrap(),
        }
    }

    fn abort(&self) {
        match self {
            Self::Java(producer, _) => producer.abort(),
            Self::Librdkafka(producer, _) => producer.abort_transaction(PATIENCE).unwrap(),
        }
    }
}

on_clients!(the_offset_moves_when_the_transaction_commits_and_not_when_it_aborts);
fn the_offset_moves_when_the_transaction_commits_and_not_when_it_aborts(client: Client) {
    // Without probes, only the traffic can have told lagtap.
    let scene = Scene::new(&[&["--probe", "off"]]);
    let app = caught_up(client, &scene);
    let transactor = Transactor::beside(&app, &scene, &[]);
    scene.topic.produce(0, 20);
    app.poll_through(30);
    let stays = |offset| {
        let same = || scene.row().int("committed_offset") == Some(offset);
        holds_for(Duration::from_secs(1), "the commit to stand", same);
    };
    scene.await_figures(&[("committed_offset", 10)]);

    transactor.begin_with(&scene.topic, 20);
    stays(10);
    transactor.commit();
    scene.await_figures(&[("committed_offset", 20), ("lag_offsets", 10)]);

    transactor.begin_with(&scene.topic, 30).abort();
    stays(20);
    eventually_eq("Kafka", Some(20), || {
        scene.kafka.admin().committed(&scene.group, &scene.topic, 0)
    });
    transactor.begin_with(&scene.topic, 25).commit();
    scene.await_figures(&[("committed_offset", 25)]);

    assert_eq!(scene.lagtap.findings(), []);
    let requests =
        scene.lagtap.metrics().sum("lagtap_requests_total", &[("api", "AddOffsetsToTxn")]);
    assert_eq!(requests > 0.0, !client.is_java, "only the first protocol has this request");
}

on_clients!(aborting_every_transaction_is_a_commit_gap: java, librdkafka);
fn aborting_every_transaction_is_a_commit_gap(client: Client) {
    let scene = Scene::new(&[QUICK]);
    scene.topic.produce(0, 50);
    start_group_at(&scene, 20);
    let app = client.join(&scene, &[]);
    let transactor = Transactor::beside(&app, &scene, &[]);
    let read = span(&app.poll_through(30));
    transactor.begin_with(&scene.topic, read.end).abort();

    assert_exactly(&scene.lagtap, &[("commit_gap", read.clone())]);

    transactor.begin_with(&scene.topic, read.end).commit();
    await_resolved(&scene.lagtap);
}

// The coordinator aborts it, which no client sees.
on_clients!(a_transaction_left_to_time_out_is_a_commit_gap: java, librdkafka);
fn a_transaction_left_to_time_out_is_a_commit_gap(client: Client) {
    let scene = Scene::new(&[QUICK]);
    scene.topic.produce(0, 50);
    start_group_at(&scene, 20);
    let app = client.join(&scene, &[]);
    let transactor = Transactor::beside(&app, &scene, &[("transaction.timeout.ms", "3000")]);
    let read = span(&app.poll_through(30));
    transactor.begin_with(&scene.topic, read.end);

    assert_exactly(&scene.lagtap, &[("commit_gap", read)]);
    scene.await_figures(&[("committed_offset", 20)]);
}

on_clients!(a_transactional_rewind_is_the_consumers: java, librdkafka);
fn a_transactional_rewind_is_the_consumers(client: Client) {
    let scene = Scene::new(&[PATIENT]);
    scene.topic.produce(0, 11);
    let app = client.join(&scene, &[("client.id", "reader")]);
    let transactor = Transactor::beside(&app, &scene, &[]);
    app.poll_through(11);
    for offset in [11, 6, 11] {
        transactor.begin_with(&scene.topic, offset).commit();
    }

    let rewind = assert_exactly(&scene.lagtap, &[("commit_rewind", 6..11)]).remove(0);
    assert_eq!((rewind.group, rewind.client_id), (scene.group.clone(), Some("reader".into())));
}

on_clients!(a_transaction_skips_only_once_it_commits: java, librdkafka);
fn a_transaction_skips_only_once_it_commits(client: Client) {
    let scene = Scene::new(&[&["--probe-interval", "300ms"], NOTICE_PAUSES]);
    let app = caught_up(client, &scene);
    let transactor = Transactor::beside(&app, &scene, &[]);
    app.pause(&scene);
    let unread = span(&scene.topic.produce(0, 40));

    transactor.begin_with(&scene.topic, unread.end).abort();
    assert_exactly(&scene.lagtap, &[]);
    transactor.begin_with(&scene.topic, unread.end).commit();
    assert_exactly(&scene.lagtap, &[("commit_skip", unread)]);
}
