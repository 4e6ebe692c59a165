//! Read is taken away under running consumers.

use lagtap_e2e::{Cluster, Lagtap, eventually_eq, java, librdkafka};

#[test]
fn consumers_that_may_no_longer_read_are_refused_and_not_stalled() {
    let authorizer = [
        ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
        ("allow.everyone.if.no.acl.found", "true"),
    ];
    let kafka = Cluster::builder().properties(&authorizer).start();
    let topic = kafka.topic("orders", 1);
    topic.produce(0, 10);
    let lagtap = Lagtap::proxy(
        &kafka.bootstrap(),
        &["--stall-after", "6s", "--pause-age", "2s", "--probe-interval", "500ms"],
    );
    let in_java = java::Consumer::subscribed(&lagtap.bootstrap(), "java", &topic, &[]);
    in_java.consume(10);
    in_java.commit();
    in_java.keep_polling();
    let in_c = librdkafka::Consumer::subscribed(&lagtap.bootstrap(), "librdkafka", &topic, &[]);
    in_c.consume(10);
    in_c.commit();
    in_c.keep_polling();

    kafka.admin().deny_read(&topic);
    for group in ["java", "librdkafka"] {
        eventually_eq("the state", serde_json::json!("refused"), || {
            lagtap.partition(group, &topic, 0).0["state"].clone()
        });
    }
    topic.produce(0, 200);
    for group in ["java", "librdkafka"] {
        eventually_eq("the range", 10..210, || {
            lagtap.await_finding(group, "request_refused").range()
        });
        assert_eq!(
            lagtap.await_finding(group, "request_refused").evidence["error"],
            "TOPIC_AUTHORIZATION_FAILED"
        );
    }
    assert_eq!(lagtap.findings().len(), 2);
}
