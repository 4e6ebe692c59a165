//! A real OpenTelemetry Collector, built from `tests/deploy/collector`, and what it has received.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use lagtap_e2e::tools::file;
use lagtap_e2e::{Certs, Metrics, Ports, Process, Sample, checkout, eventually, scratch_dir};
use serde_json::{Value, json};

use crate::kubelet::list;

pub struct Collector {
    pub url: String,
    /// Each request that it has taken, as a line of OTLP/JSON.
    pub received: PathBuf,
    _running: (Process, Ports),
}

pub fn attributes(of: &Value) -> BTreeMap<String, String> {
    let text = |value: &Value| {
        value.as_object().unwrap().values().next().map_or("", |it| it.as_str().unwrap()).to_owned()
    };
    list(&of["attributes"])
        .iter()
        .map(|it| (it["key"].as_str().unwrap().into(), text(&it["value"])))
        .collect()
}

/// OTLP/JSON writes integers as text, and leaves out a count of 0.
fn number(value: &Value) -> f64 {
    value.as_str().map_or(value.as_f64().unwrap_or(0.0), |text| text.parse().unwrap())
}

impl Collector {
    /// With `certs` it speaks TLS, and demands a client's certificate.
    pub fn start(certs: Option<&Certs>) -> Self {
        let (ports, received) = (Ports::reserve(1), scratch_dir().join("received"));
        let mut http = json!({"endpoint": ports.address(0)});
        if let Some(certs) = certs {
            http["tls"] = json!({"cert_file": certs.server_cert, "key_file": certs.server_key, "client_ca_file": certs.ca});
        }
        let pipeline = json!({"receivers": ["otlp"], "exporters": ["lines"]});
        let config = json!({
            "receivers": {"otlp": {"protocols": {"http": http}}},
            "exporters": {"lines": {"path": received}},
            "service": {"telemetry": {"metrics": {"level": "none"}}, "pipelines": {"metrics": pipeline, "logs": pipeline}},
        });
        let mut command = Command::new(checkout().join("target/deploy/collector"));
        let process = Process::spawn("the collector", command.args(["--config", &file(config)]));
        eventually("the collector to listen", || {
            assert_eq!(process.status(), None);
            TcpStream::connect(ports.address(0)).is_ok()
        });
        let url = format!(
            "{}://localhost:{}",
            if certs.is_some() { "https" } else { "http" },
            ports.port(0)
        );
        Self { url, received, _running: (process, ports) }
    }

    /// `signal` is `resourceMetrics` or `resourceLogs`.
    pub fn requests(&self, signal: &str) -> Vec<Value> {
        let text = fs::read_to_string(&self.received).unwrap_or_default();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let requests =
            whole.map(|line| serde_json::from_str::<Value>(line).unwrap()[signal][0].clone());
        requests.filter(|request| !request.is_null()).collect()
    }

    pub fn log_records(&self) -> Vec<Value> {
        self.requests("resourceLogs")
            .iter()
            .flat_map(|it| list(&it["scopeLogs"][0]["logRecords"]).to_vec())
            .collect()
    }

    /// The latest whole push of metrics, as Prometheus would have them.
    pub fn metrics(&self) -> Metrics {
        let requests = self.requests("resourceMetrics");
        let families: Vec<_> =
            requests.iter().flat_map(|it| list(&it["scopeMetrics"][0]["metrics"])).collect();
        // The last family that lagtap writes.
        let mut pushes = families.split_inclusive(|family| family["name"] == "process_open_fds");
        let push = pushes.rfind(|push| push[push.len() - 1]["name"] == "process_open_fds");
        Metrics(push.into_iter().flatten().flat_map(|family| samples(family)).collect())
    }
}

fn samples(family: &Value) -> Vec<Sample> {
    let name = family["name"].as_str().unwrap();
    let mut samples = Vec::new();
    for point in ["gauge", "sum"].iter().flat_map(|kind| list(&family[kind]["dataPoints"])) {
        // Some of the other exporters' gauges have a counter's name.
        let is_counter = name.ends_with("_total") && !name.starts_with("kafka_");
        assert_eq!(family["sum"]["isMonotonic"] == true, is_counter, "{name}");
        let value = number(point.get("asInt").unwrap_or(&point["asDouble"]));
        samples.push(Sample { name: name.into(), labels: attributes(point), value });
    }
    for point in list(&family["histogram"]["dataPoints"]) {
        let mut add = |suffix, labels, value| {
            samples.push(Sample { name: format!("{name}_{suffix}"), labels, value })
        };
        add("sum", attributes(point), number(&point["sum"]));
        add("count", attributes(point), number(&point["count"]));
        let bounds = list(&point["explicitBounds"]).iter().map(number).chain([f64::INFINITY]);
        let mut total = 0.0;
        for (bound, count) in bounds.zip(list(&point["bucketCounts"])) {
            total += number(count);
            add(
                "bucket",
                attributes(point).into_iter().chain([("le".into(), bound.to_string())]).collect(),
                total,
            );
        }
    }
    samples
}
