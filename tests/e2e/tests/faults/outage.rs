//! The only broker dies, under a proxy and under `watch`.

use std::time::Duration;

use lagtap_e2e::java::Consumer;
use lagtap_e2e::{Cluster, Lagtap, eventually, eventually_eq, holds_for, librdkafka};

const OPTIONS: &[&str] = &["--stall-after", "4s", "--pause-age", "1s", "--probe-interval", "500ms"];

fn kafka_up(lagtap: &Lagtap) -> Option<f64> {
    lagtap.metrics().value("lagtap_kafka_up", &[])
}

#[test]
fn an_outage_is_named_blames_no_consumer_and_resolves_nothing() {
    let mut kafka = Cluster::builder().killable().start();
    let (topic, address) = (kafka.topic("orders", 1), kafka.bootstrap());
    topic.produce(0, 50);
    let [proxy, watch] = [Lagtap::proxy(&address, OPTIONS), Lagtap::watch(&address, OPTIONS)];
    let healthy = librdkafka::Consumer::subscribed(&proxy.bootstrap(), "healthy", &topic, &[]);
    healthy.consume(50);
    healthy.commit();
    healthy.keep_polling();
    let stalled = Consumer::subscribed(&proxy.bootstrap(), "stalled", &topic, &[]);
    stalled.consume(50);
    stalled.commit_at(&topic, 0, 20);
    drop(stalled);
    for lagtap in [&proxy, &watch] {
        lagtap.await_finding("stalled", "consumer_stall");
        lagtap.await_figures("healthy", &topic, 0, &[("lag_records", 0)]);
        assert_eq!(kafka_up(lagtap), Some(1.0));
    }

    kafka.kill_broker(1);
    let late = Lagtap::proxy(&address, OPTIONS);
    for lagtap in [&proxy, &watch, &late] {
        eventually_eq("kafka_up", Some(0.0), || kafka_up(lagtap));
        let text = lagtap.status(&[]).split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(text.contains("Kafka can't be reached") && text.contains(&address), "{text}");
        assert!(text.contains("refused") && !text.contains("No traffic yet"), "{text}");
    }
    let outline = |lagtap: &Lagtap| {
        let rows = lagtap.partitions().into_iter();
        let rows = Vec::from_iter(rows.map(|row| (row.int("stale"), row.number("lag_seconds"))));
        let findings = lagtap.warnings().into_iter();
        (
            rows,
            Vec::from_iter(findings.map(|it| (it.group, it.state, it.evidence["stale"] == true))),
        )
    };
    let stall = vec![("stalled".to_owned(), "open".to_owned(), true)];
    let frozen = [&proxy, &watch].map(|lagtap| {
        eventually_eq("the findings", stall.clone(), || outline(lagtap).1);
        outline(lagtap)
    });
    assert!(
        frozen.iter().all(|(rows, _)| rows.len() == 2 && rows.iter().all(|row| row.0 == Some(1))),
        "{frozen:?}"
    );
    holds_for(Duration::from_secs(15), "nothing to move", || {
        [&proxy, &watch].into_iter().zip(&frozen).all(|(lagtap, (rows, findings))| {
            let (now, found) = outline(lagtap);
            let same = |(a, b): (&(_, Option<f64>), &(_, Option<f64>))| {
                a.0 == b.0 && (a.1.unwrap() - b.1.unwrap()).abs() < 0.5
            };
            found == *findings && now.len() == 2 && now.iter().zip(rows).all(same)
        })
    });

    kafka.start_brokers(&[1], &[]);
    for lagtap in [&proxy, &watch] {
        eventually_eq("kafka_up", Some(1.0), || kafka_up(lagtap));
        eventually("the stall to be confirmed", || {
            outline(lagtap).1 == [("stalled".into(), "open".into(), false)]
        });
    }
}
