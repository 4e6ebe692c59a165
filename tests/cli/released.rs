//! All that a release had still works. `tests/released` has what each one had, a name to a line.
//!
//! To record a release, run these tests with `RECORD_RELEASE=VERSION`.

use std::{
    collections::BTreeSet,
    env, fs,
    io::{BufRead, BufReader, Write},
    path::PathBuf,
};

use lagtap_testkit::{
    Lagtap, Launch, Metrics, Ports, Process, Signal, checkout, eventually, scratch_dir,
    scripted::{Broker, Consumer, Group, Pair, Peer, frames},
};
use regex::Regex;
use serde_json::Value;

use crate::stage::{lagtap, outcome, request};

type Names = BTreeSet<String>;

/// This file of every release. While one is being recorded, `current` becomes its file.
pub fn released(file: &str, current: impl FnOnce() -> String) -> Vec<PathBuf> {
    let root = checkout().join("tests/released");
    if let Ok(version) = env::var("RECORD_RELEASE") {
        fs::create_dir_all(root.join(&version)).unwrap();
        fs::write(root.join(version).join(file), current()).unwrap();
    }
    let files: Vec<_> =
        fs::read_dir(root).unwrap().map(|it| it.unwrap().path().join(file)).collect();
    assert!(!files.is_empty());
    files
}

#[track_caller]
fn assert_none_gone(file: &str, current: &Names) {
    for path in released(file, || current.iter().map(|name| format!("{name}\n")).collect()) {
        let had = fs::read_to_string(&path).unwrap().lines().map(String::from).collect();
        assert_keeps(&had, current);
    }
}

#[track_caller]
fn assert_keeps(had: &Names, current: &Names) {
    assert!(had.len() > 5, "{had:?}");
    assert_eq!(had - current, Names::new(), "these were released, and are gone or changed");
}

/// The path and the type of every value but `null`, which any figure may be.
fn add_fields(path: &str, value: &Value, names: &mut Names) {
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "decimal",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| add_fields(&format!("{path}[]"), item, names));
            "array"
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(key, it)| add_fields(&format!("{path}.{key}"), it, names));
            "object"
        }
    };
    names.insert(format!("{path} {kind}"));
}

/// The fields of JSON documents that follow one another, each under its `type`.
fn fields_of(text: &str) -> Names {
    let mut names = Names::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
        let value = value.unwrap();
        add_fields(value["type"].as_str().unwrap_or_default(), &value, &mut names);
    }
    names
}

#[track_caller]
fn assert_same_format(file: &str, current: &str) {
    for path in released(file, || current.into()) {
        assert_keeps(&fields_of(&fs::read_to_string(path).unwrap()), &fields_of(current));
    }
}

/// Joins, reads with a hole and a repeat, and commits backwards.
fn misbehave(consumer: &mut Consumer) {
    frames::rebalance(1, &[0]).into_iter().for_each(|exchange| consumer.play(exchange));
    consumer.play(frames::stored(5, 100, 1));
    let with_hole = [frames::batches(100, 1, 100), frames::batches(120, 1, 100)].concat();
    (0..2).for_each(|_| consumer.play(frames::fetch(11, 100, with_hole.clone(), None)));
    consumer.commit(130, 1);
    consumer.commit(105, 1);
}

/// A proxy and a `watch`, each with a lasting finding open.
fn with_figures(options: &str, mut look: impl FnMut([&Lagtap; 2])) {
    let options = format!("--stall-after 200ms --pause-age 1h {options}");
    let (broker, cluster) = (Broker::answering(), Broker::cluster());
    cluster.script().topics.insert("orders".into(), vec![1]);
    cluster.script().groups.insert("billing".into(), Group { coordinator: 1, modern: false });
    // Its records have no times, and behind a transaction the log's growth doesn't give any.
    cluster.script().all_stable = true;
    let words = format!("watch --upstream {} --admin 0 --probe-interval 100ms", cluster.address);
    let watch = Lagtap::serve(&mut lagtap(&format!("{words} {options}")));
    let proxy = Lagtap::before(&broker, &options);
    let mut consumer = proxy.consumer(&broker, "billing");
    misbehave(&mut consumer);
    eventually("a commit_gap", || {
        consumer.play(frames::fetch(11, 130, Vec::new(), None));
        proxy.findings().iter().any(|finding| finding.kind == "commit_gap")
    });
    eventually("the time lag under watch", || {
        watch.partition("billing", "orders", 0).number("lag_seconds").is_some()
    });
    look([&proxy, &watch]);
    // The counters of errors have no series, and so no labels, until their first count.
    Peer::dial(proxy.bootstrap_address()).send(b"GET / HTTP/1.1\r\n\r\n");
    let mut malformed = frames::batches(130, 5, 100);
    malformed[16] = 9;
    consumer.play(frames::fetch(11, 130, malformed, None));
    for counter in ["lagtap_connection_errors_total", "lagtap_observation_errors_total"] {
        eventually(counter, || proxy.metric(counter, &[]) > 0.0);
    }
    look([&proxy, &watch]);
}

#[test]
fn flags() {
    let flag = Regex::new(r"(?m)^ {2,6}(?:(-[a-zA-Z]), )?(--[a-z-]+)( <)?").unwrap();
    let mut names = Names::new();
    let commands = "proxy,run,watch,status,intercept install,intercept remove,completions,";
    for command in commands.split(',') {
        for found in flag.captures_iter(&outcome(&mut lagtap(&format!("{command} --help"))).1) {
            let value = if found.get(3).is_some() { " VALUE" } else { "" };
            let spellings = [found.get(1), found.get(2)].into_iter().flatten();
            names.extend(spellings.map(|it| format!("lagtap {command} {}{value}", it.as_str())));
        }
    }
    assert_none_gone("flags.txt", &names);
}

/// Options that name a file or turn on TLS are there with an empty value, which is "not set".
#[test]
fn config_keys() {
    let first = || fs::read_to_string(checkout().join("tests/released/0.1.0/lagtap.toml")).unwrap();
    for path in released("lagtap.toml", first) {
        let nobody = Ports::reserve(1);
        let mut command = lagtap(&format!("proxy --upstream {} --config", nobody.address(0)));
        let proxy = Lagtap::serve(command.arg(path).current_dir(scratch_dir()));
        assert_eq!(proxy.get("/readyz"), "ok\n");
    }
}

/// Only Linux has the figures of the process.
#[test]
#[cfg(target_os = "linux")]
fn metrics() {
    let mut names = Names::new();
    for tools in ["kafka-exporter,kafka-lag-exporter", "klag-exporter"] {
        with_figures(&format!("--compat {tools}"), |lagtaps| {
            for text in lagtaps.map(|lagtap| lagtap.get("/metrics")) {
                let types = text.lines().filter_map(|line| line.strip_prefix("# TYPE "));
                names.extend(types.map(String::from));
                for sample in Metrics::parse(&text).0 {
                    names.extend(
                        sample.labels.keys().map(|key| format!("{}{{{key}}}", sample.name)),
                    );
                }
            }
        });
    }
    assert_none_gone("metrics.txt", &names);
}

#[test]
fn routes_and_their_fields() {
    let mut names = Names::new();
    let idle = Lagtap::before(&Broker::answering(), "");
    with_figures("", |[proxy, watch]| {
        for route in ["/", "/metrics", "/healthz", "/readyz"] {
            let head = request(proxy.admin(), &format!("GET {route}"), &[]).0;
            let kind = head.split_once("content-type: ").unwrap().1.split([';', '\r']).next();
            names.insert(format!("{route} {} {}", &head[9..12], kind.unwrap()));
        }
        for route in ["/api/v1/partitions", "/api/v1/findings", "/api/v1/status"] {
            for lagtap in [proxy, watch, &idle] {
                add_fields(route, &lagtap.json(route), &mut names);
            }
        }
    });
    assert_none_gone("routes.txt", &names);
}

/// The path and the type of every value that `schema` admits.
fn add_values(path: &str, schema: &Value, root: &Value, names: &mut Names) {
    if let Some(target) = schema["$ref"].as_str() {
        return add_values(path, root.pointer(&target[1..]).unwrap(), root, names);
    }
    let kinds = schema["type"].as_array().cloned().unwrap_or_else(|| vec![schema["type"].clone()]);
    names.extend(kinds.iter().map(|kind| format!("{path} {}", kind.as_str().unwrap_or("any"))));
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        add_values(&format!("{path}.{key}"), inner, root, names);
    }
}

#[test]
fn chart_values() {
    let mut names = Names::new();
    for chart in ["lagtap", "lagtap/charts/lagtap-sidecar"] {
        let path = checkout().join("helm").join(chart).join("values.schema.json");
        let schema: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        add_values(&format!("{chart}: "), &schema, &schema, &mut names);
    }
    assert_none_gone("chart-values.txt", &names);
}

#[test]
fn port_map() {
    // Brokers 11 and 1 are due the same port, so only the map can give 11 the first one again.
    let (first, second) = (Broker::start(11).demanding_sasl(), Broker::start(1));
    let directory = scratch_dir();
    let map = directory.join("brokers.json");
    let launch = || Launch::new(&first).options(&["--state-dir", directory.to_str().unwrap()]);
    // A recorded map has these ports in place of the free ones that a run picks.
    let ports = |launch: &Launch| {
        let free = [first.address, second.address, launch.broker_port(1), launch.broker_port(2)];
        free.map(|address| address.port()).into_iter().zip([9092, 9093, 19094, 19095])
    };
    let number = |port: u16| Regex::new(&format!(r"\b{port}\b")).unwrap();
    let record = || {
        let lagtap = launch().start();
        lagtap.advertised(&first, &[first.node()]);
        lagtap.advertised(&first, &[first.node(), second.node()]);
        let saved = || fs::read_to_string(&map).unwrap_or_default();
        eventually("the map", || number(second.address.port()).is_match(&saved()));
        ports(lagtap.launch()).fold(saved(), |text, (free, fixed)| {
            number(free).replace_all(&text, fixed.to_string()).into()
        })
    };
    for path in released("brokers.json", record) {
        let (launch, text) = (launch(), fs::read_to_string(path).unwrap());
        let text = ports(&launch).fold(text, |text, (free, fixed)| {
            number(fixed).replace_all(&text, free.to_string()).into()
        });
        fs::write(&map, text).unwrap();
        let lagtap = launch.start();
        Pair::open(lagtap.broker_port(1), &first).passes(&frames::unknown());
        Pair::open(lagtap.broker_port(2), &second).passes(&frames::unknown());
    }
}

#[test]
fn audit_log() {
    let (broker, log) = (Broker::answering(), scratch_dir().join("audit"));
    let options = format!("--cluster-name main --audit-commits --audit-log {}", log.display());
    let proxy = Lagtap::before(&broker, &options);
    misbehave(&mut proxy.consumer(&broker, "billing"));
    proxy.process.signal(Signal::TERM);
    proxy.process.wait();
    assert_same_format("audit.jsonl", &fs::read_to_string(log).unwrap());
}

#[test]
fn run_report() {
    let (broker, report) = (Broker::answering(), scratch_dir().join("report.json"));
    let words = format!("run {} --report {} -- sh -c", broker.options(), report.display());
    let mut command = lagtap(&words);
    command.arg(r#"echo "$LAGTAP_BOOTSTRAP"; read -r line"#);
    let (run, mut input, output) = Process::piped("lagtap", &mut command);
    let bootstrap = BufReader::new(output).lines().next().unwrap().unwrap();
    misbehave(&mut Consumer::connect(&bootstrap, &broker, "billing"));
    writeln!(input).unwrap();
    assert_eq!(run.wait().code(), Some(3));
    assert_same_format("run-report.json", &fs::read_to_string(report).unwrap());
}
