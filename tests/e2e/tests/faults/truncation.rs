//! An unclean election cuts a log short under running consumers.

use lagtap_e2e::{Cluster, Lagtap, eventually, java, librdkafka};

#[test]
fn offsets_that_were_sent_and_then_cut_from_the_log_are_reported() {
    let mut kafka = Cluster::builder().start();
    let lagtap = Lagtap::proxy(&kafka.bootstrap(), &["--probe-interval", "500ms"]);
    let topic = kafka.topic("orders", 1);
    topic.produce(0, 50);
    let in_java = java::Consumer::subscribed(&lagtap.bootstrap(), "java", &topic, &[]);
    let in_c = librdkafka::Consumer::subscribed(&lagtap.bootstrap(), "librdkafka", &topic, &[]);
    in_java.consume(50);
    in_c.consume(50);
    // The groups' coordinator stays on broker 1, and the partition moves off it.
    kafka.start_brokers(&[2, 3], &[]);
    kafka.admin().reassign(&topic, 0, &[2, 3]);
    kafka.stop_broker(3);
    topic.produce(0, 50);
    in_java.consume(50);
    in_c.consume(50);
    in_java.commit();
    in_c.commit();
    in_java.keep_polling();
    in_c.keep_polling();
    assert_eq!(lagtap.findings(), []);

    kafka.stop_broker(2);
    kafka.start_brokers(&[3], &[]);
    eventually("broker 3 to be back", || kafka.admin().brokers().contains(&3));
    kafka.admin().elect_uncleanly(&topic, 0);
    topic.produce(0, 80);
    for group in ["java", "librdkafka"] {
        assert_eq!(lagtap.await_finding(group, "log_truncated").range(), 50..100);
    }
}
