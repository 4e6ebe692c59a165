//! `lagtap watch`, which knows only what it asks.

use lagtap_e2e::java::{Consumer, Producer};
use lagtap_e2e::{At, Cluster, Lagtap, Listener, Message, eventually, eventually_eq, sasl, unique};

use crate::scene::{PATIENT_FINDINGS, QUICK_FINDINGS, Scene};

#[test]
fn a_group_whose_pods_are_all_gone_has_lag_an_age_and_a_stall() {
    let scene = Scene::watched(Cluster::shared().topic("orders", 1), &[QUICK_FINDINGS]);
    scene.produce_aged(30, 900);
    let oldest = scene.produce_aged(70, 600).remove(0);
    let commit = |offset| {
        scene.kafka.admin().set_group_offsets(&scene.group, &[At::new(&scene.topic, 0, offset)])
    };
    commit(30);

    let row = scene.await_figures(&[
        ("lag_offsets", 70),
        ("lag_records", 70),
        ("assigned_timestamp_seconds", 0),
    ]);
    assert_eq!(row.int("position_offset"), None);
    scene.await_age_of(&oldest, false);
    scene.await_finding("consumer_stall", "open", 30..100);

    scene.kafka.admin().delete_records(&scene.topic, 0, 50);
    scene.await_finding("ghost_lag", "open", 30..50);

    commit(100);
    scene.await_figures(&[("lag_offsets", 0), ("lag_seconds", 0)]);
    eventually("both to be resolved", || {
        scene.lagtap.warnings().iter().all(|finding| finding.state == "resolved")
    });

    scene.kafka.admin().delete_groups(std::slice::from_ref(&scene.group));
    eventually("the deleted group's row to go", || !scene.row().exists());
}

fn assert_one_stall_outlasts_the_member(protocol: &str) {
    let scene = Scene::watched(Cluster::shared().topic("orders", 1), &[PATIENT_FINDINGS]);
    scene.topic.produce(0, 100);
    let properties = [("group.protocol", protocol)];
    let member =
        Consumer::subscribed(&scene.kafka.bootstrap(), &scene.group, &scene.topic, &properties);
    member.consume(100);
    member.commit_at(&scene.topic, 0, 40);
    member.keep_polling();

    let stall = scene.await_finding("consumer_stall", "open", 40..100);
    assert!(stall.summary.contains("a member holds"), "{}", stall.summary);
    assert_eq!(scene.kafka.admin().group_members(&scene.group), 1);

    drop(member);
    eventually("the stall to say so", || {
        scene.lagtap.warnings()[0].summary.contains("no member holds")
    });
    assert_eq!(scene.warning_kinds(), ["consumer_stall"]);
}

#[test]
fn a_classic_groups_frozen_commit_is_one_stall_with_or_without_its_member() {
    assert_one_stall_outlasts_the_member("classic");
}

#[test]
fn a_kip_848_groups_frozen_commit_is_one_stall_with_or_without_its_member() {
    assert_one_stall_outlasts_the_member("consumer");
}

#[test]
fn a_marker_or_an_open_transaction_is_no_backlog_and_no_stall() {
    let scene = Scene::watched(Cluster::shared().topic("orders", 1), &[PATIENT_FINDINGS]);
    let producer = scene.open_transaction(10);
    producer.commit();
    scene.kafka.admin().set_group_offsets(&scene.group, &[At::new(&scene.topic, 0, 10)]);
    scene.await_figures(&[("lag_offsets", 1), ("lag_records", 0), ("lag_seconds", 0)]);

    producer.begin();
    producer.send(&scene.topic, 0, &Message::many(50));
    scene.await_figures(&[("lag_offsets", 51), ("lag_records", 0), ("lag_seconds", 0)]);
    scene.assert_stays_quiet();
}

#[test]
fn new_partitions_and_removed_offsets_are_followed() {
    let scene = Scene::watched(Cluster::shared().topic("orders", 1), &[]);
    let Scene { kafka, topic, group, lagtap } = &scene;
    kafka.admin().set_group_offsets(group, &[At::new(topic, 0, 0)]);
    scene.await_figures(&[("lag_offsets", 0)]);

    kafka.admin().grow_topic(topic, 2);
    kafka.admin().log_end(topic, 1);
    Producer::new(&kafka.bootstrap(), &[]).send(topic, 1, &Message::many(8));
    kafka.admin().set_group_offsets(group, &[At::new(topic, 1, 3)]);
    lagtap.await_figures(group, topic, 1, &[("lag_offsets", 5)]);
    eventually_eq("the topic's size", Some(2.0), || {
        lagtap.metrics().value("lagtap_topic_partitions", &[("topic", topic)])
    });

    kafka.admin().delete_group_offset(group, topic, 0);
    eventually("the row to go", || !scene.row().exists());
    assert!(lagtap.partition(group, topic, 1).exists());
}

#[test]
fn a_cluster_behind_tls_and_scram_is_watched() {
    let kafka = Cluster::shared();
    let (topic, group) = (kafka.topic("orders", 3), unique("billing"));
    for partition in 0..3 {
        topic.produce(partition, 10);
        kafka.admin().set_group_offsets(&group, &[At::new(&topic, partition, partition.into())]);
    }

    let login = sasl::lagtap_options("SCRAM-SHA-512");
    let tls = ["--upstream-tls", "--upstream-ca", &kafka.certs().ca];
    let options = [&login[..], &tls, &["--groups", &group]].concat();
    let lagtap = Lagtap::watch(&kafka.bootstrap_on(Listener::SaslTls), &options);

    for partition in 0..3 {
        let figures =
            [("lag_offsets", 10 - i64::from(partition)), ("lag_seconds_is_lower_bound", 0)];
        lagtap.await_figures(&group, &topic, partition, &figures);
    }
}

#[test]
fn what_the_filters_exclude_takes_no_room_under_the_limit() {
    let kafka = Cluster::shared();
    let (orders, retries) = (kafka.topic("orders", 3), kafka.topic("retries", 3));
    let everywhere: Vec<_> = (0..3)
        .flat_map(|partition| [&orders, &retries].map(|topic| At::new(topic, partition, 0)))
        .collect();
    let team = unique("team");
    let [wanted, canary, late] = ["billing", "canary", "late"].map(|name| format!("{team}-{name}"));
    kafka.admin().set_group_offsets(&canary, &everywhere);
    kafka.admin().set_group_offsets(&wanted, &everywhere);

    let lagtap = Lagtap::watch(
        &kafka.bootstrap(),
        &[
            ["--groups", &format!("{team}-.*")],
            ["--exclude-groups", ".*-canary"],
            ["--exclude-topics", "retries-.*"],
            ["--max-partitions", "3"],
            ["--probe-interval", "300ms"],
        ]
        .concat(),
    );
    let tracked = || {
        let of = |row: lagtap_e2e::Row| (row.key().0.to_owned(), row.key().1.to_owned());
        lagtap.partitions().into_iter().map(of).collect::<Vec<_>>()
    };
    let expected = vec![(wanted, orders.to_string()); 3];
    let limit_passed = || lagtap.metrics().sum("lagtap_limits_passed_total", &[]) > 0.0;
    eventually_eq("the tracked partitions", expected.clone(), tracked);
    assert!(!limit_passed());

    kafka.admin().set_group_offsets(&late, &everywhere);
    eventually("the limit to be passed", limit_passed);
    assert_eq!(tracked(), expected);
}

#[test]
fn a_live_group_that_has_never_committed_is_listed_with_its_member() {
    let scene = Scene::watched(Cluster::shared().topic("orders", 1), &[]);
    scene.topic.produce(0, 10);
    let consumer = Consumer::subscribed(&scene.kafka.bootstrap(), &scene.group, &scene.topic, &[]);
    consumer.keep_polling();
    eventually("its row", || scene.row().0["member_id"].is_string());
    assert_eq!((scene.row().int("lag_offsets"), scene.row().int("lag_records")), (None, None));
}

#[test]
fn the_time_lag_of_a_group_that_keeps_up_does_not_grow_between_probes() {
    let scene =
        Scene::watched(Cluster::shared().topic("orders", 1), &[&["--probe-interval", "6s"]]);
    let consumer = Consumer::subscribed(&scene.kafka.bootstrap(), &scene.group, &scene.topic, &[]);
    scene.topic.produce(0, 1);
    consumer.consume(1);
    let mut checked = 0;
    eventually("two rounds of probes", || {
        let newest = scene.topic.produce(0, 1).remove(0);
        consumer.commit_at(&scene.topic, 0, newest.offset);
        if let Some(lag) = scene.row().number("lag_seconds") {
            assert!(lag < 4.0, "{:?}", scene.row());
            checked += u32::from(scene.row().number("watermark_age_seconds") > Some(5.0));
        }
        checked > 2
    });
}

#[test]
fn a_backlog_that_is_compacted_after_the_first_probe_shrinks() {
    let topic = Cluster::shared().topic_with("prices", 1, 1, crate::scene::SEGMENT_PER_SECOND);
    let scene = Scene::watched(topic, &[]);
    let prices =
        Vec::from_iter((0..100).map(|i| Message::new("price").key(format!("{}", i % 10)).aged(60)));
    scene.topic.send(0, &prices);
    scene.topic.send(0, &[Message::new("price").key("last")]);
    scene.kafka.admin().set_group_offsets(&scene.group, &[At::new(&scene.topic, 0, 0)]);
    scene.await_figures(&[("lag_records", 101), ("lag_seconds_is_lower_bound", 0)]);
    scene.topic.compact_away(0, 0);
    scene.await_figures(&[("lag_records", 11)]);
}
