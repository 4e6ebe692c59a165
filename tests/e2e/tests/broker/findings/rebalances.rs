//! Findings about a whole group: refused joins, and rebalances that don't end or keep coming.

use lagtap_e2e::java::{Consumer, Jvm};
use lagtap_e2e::{Cluster, Lagtap, Listener, Properties, eventually, eventually_eq};

use super::app::Client;
use super::verdict::{NOTICE_PAUSES, PATIENT, QUICK, assert_nothing_but, await_for_group};
use crate::scene::Scene;

on_clients!(a_pod_with_another_assignor_is_refused: java, librdkafka);
fn a_pod_with_another_assignor_is_refused(client: Client) {
    let scene = Scene::new(&[QUICK]);
    let strategy = "partition.assignment.strategy";
    let old = Client::librdkafka().join_at(
        &scene.kafka.bootstrap(),
        &scene.group,
        &scene.topic,
        &[(strategy, "range")],
    );
    old.keep_polling();
    eventually("the old pod to join", || old.held() == [0]);
    let other = if client.is_java {
        "org.apache.kafka.clients.consumer.RoundRobinAssignor"
    } else {
        "roundrobin"
    };
    let new = client.join(&scene, &[(strategy, other)]);
    new.keep_polling();

    await_for_group(&scene.lagtap, "join_refused", "error", &["INCONSISTENT_GROUP_PROTOCOL"]);
    let labels = [("group", &*scene.group), ("kind", "join_refused")];
    assert_eq!(scene.lagtap.metrics().value("lagtap_finding_active", &labels), Some(1.0));
    let status = scene.lagtap.status(&[]);
    assert!(status.contains("has join_refused") && !status.contains("--groups"), "{status}");
}

on_clients!(a_member_that_does_not_poll_holds_a_rebalance_up: java, librdkafka, java_848);
fn a_member_that_does_not_poll_holds_a_rebalance_up(client: Client) {
    let scene = Scene::on(
        Cluster::shared().topic("orders", 2),
        Listener::Plaintext,
        &[QUICK, NOTICE_PAUSES],
    );
    let slow = client.join(&scene, &[("client.id", "slow")]);
    slow.keep_polling();
    eventually("the assignment", || slow.held().len() == 2);
    slow.stop_polling();
    let victim = client.join(&scene, &[("client.id", "victim")]);
    victim.keep_polling();

    let roles: &[_] = if client.is_classic { &["holding_up", "waiting"] } else { &["holding_up"] };
    eventually("the roles", || {
        let found = scene.lagtap.group_findings("role");
        roles.iter().all(|&role| found.contains(&("rebalance_stuck".into(), role.into())))
    });
    // It meets a group with no commit, whose assignments the classic protocol now hides.
    let watch =
        Lagtap::watch(&scene.kafka.bootstrap(), &[QUICK, &["--groups", &scene.group]].concat());
    eventually_eq(
        "what watch finds",
        vec![("rebalance_stuck".to_owned(), serde_json::Value::Null)],
        || watch.group_findings("role"),
    );
    slow.keep_polling();
    for lagtap in [&scene.lagtap, &watch] {
        await_for_group(lagtap, "rebalance_stuck", "role", &[]);
        assert_eq!(lagtap.warnings(), []);
    }
    assert!(scene.lagtap.metrics().sum("lagtap_rebalance_duration_seconds_sum", &[]) >= 4.0);
}

const POD_0: Properties = &[("group.instance.id", "pod-0"), ("heartbeat.interval.ms", "1000")];

/// `start` starts a pod that keeps polling. `stop` is what a pod does once it is fenced.
fn assert_pods_fence_each_other<P>(scene: &Scene, start: impl Fn() -> P, stop: impl Fn(P)) {
    let fenced = [("error", "FENCED_INSTANCE_ID")];
    let refusals = || scene.lagtap.metrics().sum("lagtap_refused_requests_total", &fenced);
    let mut pod = start();
    for _ in 0..4 {
        let before = refusals();
        let next = start();
        eventually("the last pod to be fenced", || refusals() > before);
        stop(std::mem::replace(&mut pod, next));
    }
    await_for_group(&scene.lagtap, "rebalance_loop", "cause", &["fenced"]);
    stop(pod);
}

#[test]
fn librdkafka_pods_with_one_instance_id_fence_each_other() {
    let scene = Scene::new(&[PATIENT]);
    let start = || {
        let pod = Client::librdkafka().join(&scene, POD_0);
        pod.keep_polling();
        eventually("the pod to take over", || pod.held() == [0]);
        pod
    };
    assert_pods_fence_each_other(&scene, start, drop);
}

#[test]
fn java_pods_with_one_instance_id_fence_each_other() {
    let (scene, jvm) = (Scene::new(&[PATIENT]), Jvm::start(&[]));
    let start = || {
        let pod = Consumer::in_jvm(&jvm, &scene.lagtap.bootstrap(), &scene.group, POD_0);
        pod.subscribe(&[&scene.topic]);
        pod.keep_polling();
        eventually("the pod to take over", || pod.held() == [0]);
        pod
    };
    // A fenced consumer is slow to close, so they end with their JVM.
    assert_pods_fence_each_other(&scene, start, |pod| {
        pod.stop_polling();
        std::mem::forget(pod);
    });
    jvm.process().kill();
}

on_clients!(a_rolling_deploy_of_twenty_members_raises_nothing: librdkafka, librdkafka_848);
fn a_rolling_deploy_of_twenty_members_raises_nothing(client: Client) {
    let scene = Scene::on(
        Cluster::shared().topic("orders", 20),
        Listener::Plaintext,
        &[&["--stall-after", "20s"]],
    );
    let start = |number: usize| {
        let app = client.join(
            &scene,
            &[
                ("client.id", &format!("pod-{number}")),
                ("enable.auto.commit", "true"),
                ("auto.commit.interval.ms", "200"),
            ],
        );
        app.keep_polling();
        app
    };
    let mut pods = Vec::from_iter((0..20).map(start));
    for wave in 0..5 {
        eventually("each pod to hold a partition", || pods.iter().all(|pod| pod.held().len() == 1));
        scene.topic.produce(wave as i32, 5);
        if wave < 4 {
            pods.drain(..5);
            pods.extend((0..5).map(|number| start(20 + wave * 5 + number)));
        }
    }
    scene.lagtap.await_figures(&scene.group, &scene.topic, 4, &[("committed_offset", 5)]);
    assert_nothing_but(&scene.lagtap, "uncommitted_at_exit");
}
