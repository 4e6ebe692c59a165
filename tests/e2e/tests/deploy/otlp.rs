//! OTLP, from a real consumer's lagtap to a real collector.

use std::collections::BTreeMap;

use lagtap_e2e::java::Consumer;
use lagtap_e2e::tools::run;
use lagtap_e2e::{Certs, Cluster, Lagtap, Metrics, Signal, eventually, eventually_eq, unique};
use serde_json::{Value, json};

use crate::charts::fall_behind;
use crate::collector::{Collector, attributes};

/// The figures that move by themselves between a push and a scrape.
const RESTLESS: [&str; 8] = [
    "process_",
    "lagtap_otlp_",
    "lagtap_relayed_",
    "lagtap_requests_",
    "lagtap_probes_",
    "_last_update_",
    "_age_seconds",
    "_seconds_total",
];

/// Each series, with its value if that stands still.
fn series(metrics: &Metrics) -> BTreeMap<String, Option<f64>> {
    let mut all = BTreeMap::new();
    for mut sample in metrics.0.iter().cloned() {
        let bound = sample.labels.entry("le".into());
        bound.and_modify(|bound| *bound = bound.parse::<f64>().unwrap().to_string());
        let is_age = sample.name.ends_with("_seconds") && !sample.name.contains("timestamp");
        let is_restless = is_age || RESTLESS.iter().any(|part| sample.name.contains(part));
        let value = (!is_restless).then_some(sample.value);
        all.insert(format!("{} {:?}", sample.name, sample.labels), value);
    }
    all
}

/// A timestamp is worked out anew from two clocks each time, and may move by a millisecond.
fn agree(name: &str, values: [Option<&Option<f64>>; 2]) -> bool {
    match values {
        [Some(Some(a)), Some(Some(b))] if name.contains("timestamp_seconds") => (a - b).abs() < 0.1,
        [a, b] => a == b,
    }
}

#[test]
fn the_collectors_values_equal_those_of_a_scrape() {
    let (kafka, collector) = (Cluster::shared(), Collector::start(None));
    let mut command = Lagtap::command();
    command.env("OTEL_SERVICE_NAME", "billing").env("OTEL_RESOURCE_ATTRIBUTES", "team=pay%20ments");
    let options =
        ["--otlp-endpoint", &collector.url, "--otlp-interval", "2s", "--compat", "klag-exporter"];
    let lagtap = Lagtap::start(command, "proxy", &kafka.bootstrap(), &options);
    // More series than one request holds.
    let topic = kafka.topic("orders", 100);
    let (group, consumer) = fall_behind(&topic, &lagtap.bootstrap(), &[]);
    (1..100).for_each(|partition| consumer.commit_at(&topic, partition, 0));
    consumer.keep_polling();
    lagtap.await_figures(&group, &topic, 0, &[("lag_offsets", 60)]);

    eventually_eq("the series that differ", Vec::<String>::new(), || {
        let (pushed, scraped) = (series(&collector.metrics()), series(&lagtap.metrics()));
        let names = pushed.keys().chain(scraped.keys());
        let values = |name: &String| [pushed.get(name), scraped.get(name)];
        let differing = names.filter(|name| !agree(name, values(name))).take(5);
        differing.map(|name| format!("{name}: {:?}", values(name))).collect()
    });
    let pushed = collector.metrics();
    assert!(pushed.0.len() > 2000 && pushed.sum("lagtap_commit_delay_seconds_count", &[]) > 0.0);
    let resource = attributes(&collector.requests("resourceMetrics")[0]["resource"]);
    assert_eq!([&resource["service.name"], &resource["team"]], ["billing", "pay ments"]);
}

#[test]
fn a_finding_during_sigterm_arrives_over_mutual_tls_with_all_that_a_report_needs() {
    let (kafka, certs) = (Cluster::shared(), Certs::generate());
    let collector = Collector::start(Some(&certs));
    let start = |trusts: &str| {
        let mut command = Lagtap::command();
        for (name, path) in [
            ("CERTIFICATE", trusts),
            ("CLIENT_CERTIFICATE", &certs.client_cert),
            ("CLIENT_KEY", &certs.client_key),
        ] {
            command.env(format!("OTEL_EXPORTER_OTLP_{name}"), path);
        }
        Lagtap::start(
            command,
            "proxy",
            &kafka.bootstrap(),
            &["--otlp-endpoint", &collector.url, "--otlp-interval", "1h"],
        )
    };
    let suspicious = start(&Certs::generate().ca);
    suspicious.process.signal(Signal::TERM);
    suspicious.await_log("certificate");
    assert_eq!((suspicious.process.wait().code(), collector.received.exists()), (Some(0), false));

    let (lagtap, topic, group) = (start(&certs.ca), kafka.topic("orders", 1), unique("billing"));
    topic.produce(0, 100);
    let consumer = Consumer::subscribed(&lagtap.bootstrap(), &group, &topic, &[]);
    consumer.consume(100);
    consumer.commit();
    eventually("the first lines", || !collector.log_records().is_empty());
    lagtap.process.signal(Signal::TERM);
    lagtap.await_log("stopping");
    consumer.commit_at(&topic, 0, 70);
    drop(consumer);
    assert_eq!(lagtap.process.wait().code(), Some(0));

    let records = collector.log_records();
    let finding = records
        .iter()
        .find(|it| attributes(it).get("kind").is_some_and(|kind| kind == "commit_rewind"));
    let finding = finding.unwrap_or_else(|| panic!("{records:#?}"));
    assert_eq!(
        (&finding["severityText"], &*attributes(finding)["from_offset"]),
        (&json!("WARN"), "70")
    );
    assert_eq!(collector.metrics().sum("lagtap_findings_total", &[("kind", "commit_rewind")]), 1.0);

    let report = run(Lagtap::command_line("report --report -").arg(&collector.received));
    let report = &serde_json::from_str::<Value>(&report).unwrap()["groups"][0];
    assert_eq!(
        json!([report["delivered_offsets"], report["coverage"]["complete"]]),
        json!([100, true])
    );
}
