//! `lagtap sniff`, with clients that know nothing of it.

use std::fs;
use std::process::Command;
use std::time::Instant;

use lagtap_e2e::capture::sniff;
use lagtap_e2e::java::Consumer;
use lagtap_e2e::{Cluster, Lagtap, eventually, eventually_eq, librdkafka, namespace, unique};

const KIP_848: (&str, &str) = ("group.protocol", "consumer");

#[test]
fn a_late_start_with_probes_has_the_lag_and_a_kill_disturbs_nothing() {
    namespace::enter(|| start_late_and_kill(&Cluster::builder().brokers(&[1, 2]).start()));
}

fn start_late_and_kill(kafka: &Cluster) {
    let (topic, bootstrap) = (kafka.topic("orders", 1), kafka.bootstrap());
    topic.produce(0, 100);
    let auto_commit = ("enable.auto.commit", "true");
    // Two commit by themselves and have no lag. The others last committed before lagtap started.
    let mut groups = Vec::new();
    let consumers =
        [&[auto_commit][..], &[auto_commit, KIP_848], &[], &[KIP_848]].map(|settings| {
            let group = unique("billing");
            let consumer = Consumer::subscribed(&bootstrap, &group, &topic, settings);
            consumer.consume(100);
            let committed = if settings.contains(&auto_commit) { 100 } else { 40 };
            consumer.commit_at(&topic, 0, committed);
            consumer.keep_polling();
            groups.push((group, 100 - committed));
            consumer
        });
    let group = unique("billing");
    let other = librdkafka::Consumer::subscribed(&bootstrap, &group, &topic, &[]);
    other.consume(100);
    other.commit_at(&topic, 0, 70);
    other.keep_polling();
    groups.push((group, 30));

    let (started, lagtap) = (Instant::now(), sniff(&bootstrap, &[]));
    for (group, lag) in &groups {
        lagtap.await_figures(group, &topic, 0, &[("lag_offsets", *lag), ("log_end_offset", 100)]);
        eprintln!("sniff had the lag of {lag} after {:.1?}", started.elapsed());
    }
    assert_eq!(lagtap.findings(), []);

    let closed = || consumers.each_ref().map(|consumer| consumer.metric("connection-close-total"));
    let before = closed();
    lagtap.process.kill();
    topic.produce(0, 10);
    for consumer in &consumers {
        eventually_eq("the records after the kill", 110, || consumer.received().len());
        assert_eq!(consumer.errors(), [""; 0]);
    }
    assert_eq!(closed(), before);
}

/// The binary as a user who has nothing but what `setpriv` adds.
pub fn as_user(setpriv_options: &[&str]) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--reuid=1337", "--regid=1337", "--clear-groups"]).args(setpriv_options);
    command.arg(Lagtap::command().get_program()).env_remove("LAGTAP_BIN").current_dir("/");
    command
}

#[test]
fn it_needs_one_capability_and_keeps_none() {
    namespace::enter(|| {
        let said = as_user(&[]).arg("sniff").output().unwrap();
        let message = String::from_utf8(said.stderr).unwrap();
        assert!(said.status.code() == Some(1) && message.lines().count() == 1, "{message}");
        let (_, grant) = message.split_once("`sudo ").expect(&message);

        let assert_keeps_none = |command| {
            let lagtap = Lagtap::start(command, "sniff", "", &[]);
            for thread in fs::read_dir(format!("/proc/{}/task", lagtap.process.pid())).unwrap() {
                let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
                for set in ["CapInh", "CapPrm", "CapEff", "CapAmb"] {
                    assert!(status.contains(&format!("{set}:\t0000000000000000")), "{status}");
                }
            }
            // Its own HTTP is traffic too.
            eventually("a packet", || lagtap.metric("lagtap_capture_packets_total", &[]) > 0.0);
        };
        assert_keeps_none(Lagtap::command());
        assert_keeps_none(as_user(&["--inh-caps=+net_raw", "--ambient-caps=+net_raw"]));
        // The binary is the test's own copy.
        namespace::run(grant.split('`').next().unwrap());
        assert_keeps_none(as_user(&[]));
    });
}
