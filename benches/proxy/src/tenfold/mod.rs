//! Every interface at a usual size and at ten times that, in each dimension that it has.

mod story;

use std::{fs, process::Command, thread::sleep, time::Duration};

use lagtap_e2e::{Lagtap, Ports, capture::sniff, scratch_dir};

use self::story::Shape;
use crate::{
    audit,
    machine::{self, Cores, MIB},
    report::{figure, median, table, verdict},
    synthetic::{Broker, Topic},
};

const MOST_GROWTH: f64 = 12.0;
const RUNS: usize = 3;

/// Time for a lagtap that only follows to apply what it has read.
const SETTLE: Duration = Duration::from_millis(1500);

/// Four rounds of probes.
const WATCHED: Duration = Duration::from_millis(3500);

/// What the page asks for first, and in each update.
const PAGE: &str = "/api/v1/status?max_groups=50&max_members=25&max_partitions=25&max_findings=50";

const ONE: Shape = Shape { groups: 1, members: 1, partitions: 4, closed: 0, rewinds: false };

/// A dimension, its usual size, and the shape for a size.
type Dimension = (&'static str, usize, fn(usize) -> Shape);

const DIMENSIONS: [Dimension; 5] = [
    ("groups", 300, |groups| Shape { groups, ..ONE }),
    ("members", 300, |members| Shape { members, ..ONE }),
    ("partitions", 2000, |partitions| Shape { partitions, ..ONE }),
    ("closed connections", 1800, |closed| Shape { closed, ..ONE }),
    ("findings", 1000, |count| Shape { groups: 10, partitions: count / 10, rewinds: true, ..ONE }),
];

/// CPU seconds, and the peak of resident bytes.
#[derive(Clone, Copy)]
struct Cost(f64, f64);

type Costs = Vec<(&'static str, Cost)>;

pub fn measure() {
    machine::prepare(Cores::Both);
    let mut rows = Vec::new();
    let mut compare = |dimension: &str, usual: usize, costs: &dyn Fn(usize) -> Costs| {
        for ((name, small), (_, large)) in costs(usual).into_iter().zip(costs(10 * usual)) {
            let growth = |ratio: f64| match ratio <= MOST_GROWTH {
                true => format!("{ratio:.1}"),
                false => format!("{ratio:.1} {}", verdict(false, &format!("≤ {MOST_GROWTH}"))),
            };
            let row = vec![
                format!("{name}: {usual} {dimension}"),
                figure(small.0 * 1e3),
                figure(large.0 * 1e3),
                growth(large.0 / small.0),
                figure(small.1 / MIB),
                figure(large.1 / MIB),
                growth(large.1 / small.1),
            ];
            eprintln!("{}", row.join(" | "));
            rows.push(row);
        }
    };
    for (dimension, usual, shape) in DIMENSIONS {
        compare(dimension, usual, &|size| {
            let shape = shape(size);
            [of_files(shape), of_live_traffic(shape), of_probes(shape)].concat()
        });
    }
    compare("lines", 20_000, &|lines| {
        let log = scratch_dir().join("audit.jsonl");
        audit::write_log(&log, lines as u64);
        of_log(&log.display().to_string(), "billing")
    });
    rows.sort();
    let header =
        ["At a usual size", "CPU ms", "At ten times", "×", "Peak MiB", "At ten times", "×"];
    table(&header, rows);
}

/// The median of some runs of a command that ends by itself, and its output.
fn of_command(words: &str) -> (Cost, String) {
    let runs = [(); RUNS].map(|()| {
        // GNU time gives the peak, and the shell gives the CPU time to the millisecond.
        let script = r#"TIMEFORMAT='%3U %3S'; time command time -f %M "$@""#;
        let mut shell = Command::new("bash");
        shell.args(["-c", script, "bash"]).arg(Lagtap::command().get_program());
        let output = shell.args(words.split_whitespace()).output().unwrap();
        let complaints = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{words}: {complaints}");
        let mut numbers = complaints.split_whitespace().rev().map(|it| it.parse::<f64>().unwrap());
        let [system, user, kib] = [(); 3].map(|()| numbers.next().unwrap());
        (Cost(user + system, kib * 1024.0), String::from_utf8(output.stdout).unwrap())
    });
    let of = |part: fn(Cost) -> f64| median(&runs.each_ref().map(|run| part(run.0)));
    (Cost(of(|cost| cost.0), of(|cost| cost.1)), runs[0].1.clone())
}

fn of_files(shape: Shape) -> Costs {
    let folder = scratch_dir().display().to_string();
    fs::write(format!("{folder}/kafka.pcap"), shape.story().pcap()).unwrap();
    let analyze = format!("analyze --fail-on none {folder}/kafka.pcap");
    let (cost, said) = of_command(&analyze);
    let delivered = format!("Group group-0: {} records", 50 * shape.members * shape.partitions);
    assert!(said.contains(&delivered), "{said}");
    assert_eq!(said.contains("commit_rewind"), shape.rewinds, "{said}");
    let log = format!("{folder}/audit.jsonl");
    machine::output(&mut Lagtap::command_line(&format!("{analyze} --audit-log {log}")));
    let of_log = if shape.closed == 0 { of_log(&log, "group-0") } else { Vec::new() };
    [vec![("`analyze`", cost)], of_log].concat()
}

fn of_log(log: &str, group: &str) -> Costs {
    let (report, said) = of_command(&format!("report --fail-on none {log}"));
    assert!(said.contains(group), "{said}");
    vec![("`report`", report), ("`repair`", of_command(&format!("repair --group {group} {log}")).0)]
}

/// What a running lagtap has cost since its start.
fn so_far(lagtap: &Lagtap) -> Cost {
    let pid = lagtap.process.pid();
    Cost(machine::thread_seconds(pid).iter().sum(), machine::peak_bytes(pid))
}

fn assert_tracks(lagtap: &Lagtap, partitions: usize) {
    assert_eq!(lagtap.metric("lagtap_tracked_partitions", &[]), partitions as f64);
    assert_eq!(lagtap.metric("lagtap_observation_errors_total", &[]), 0.0);
}

fn of_live_traffic(shape: Shape) -> Costs {
    let (story, options) = (shape.story(), ["--state-dir", "none"]);
    let sniffer = sniff("", &options);
    let open = story.on_loopback();
    sleep(SETTLE);
    let mut costs = vec![("`sniff`", so_far(&sniffer))];
    assert_tracks(&sniffer, shape.tracked());
    drop((sniffer, open));

    let port = Ports::reserve(1);
    let address = port.address(0);
    let options = [&options[..], &["--agent-listen", &address]].concat();
    let lagtap = Lagtap::start(Lagtap::command(), "jvm", "", &options);
    let _open = story.as_agent(&address);
    sleep(SETTLE);
    costs.push(("`jvm`", so_far(&lagtap)));
    if shape.closed == 0 {
        let pid = lagtap.process.pid();
        let serve = |work: &dyn Fn()| {
            let runs = [(); RUNS].map(|()| {
                // Readers that come sooner share a snapshot.
                sleep(Duration::from_millis(2100));
                machine::cpu_seconds(pid, work).0
            });
            Cost(median(&runs), machine::peak_bytes(pid))
        };
        let routes =
            [("The page", PAGE), ("The API", "/api/v1/partitions"), ("A scrape", "/metrics")];
        costs.extend(routes.map(|(name, path)| (name, serve(&|| drop(lagtap.get(path))))));
        costs.push(("`status`", of_command(&format!("status --admin {}", lagtap.admin())).0));
        eprintln!("The page's update has {} KiB.", lagtap.get(PAGE).len() >> 10);
    }
    assert_tracks(&lagtap, shape.tracked());
    costs
}

fn of_probes(shape: Shape) -> Costs {
    if shape.closed > 0 || shape.rewinds {
        return Vec::new();
    }
    let broker = Broker::start(None);
    let topic = Topic {
        number: 0,
        partitions: shape.members * shape.partitions,
        batch_bytes: 200,
        end: 1000,
    };
    broker.add_groups(topic, shape.groups, shape.members);
    let check = format!("check --for 0 --fail-on none --upstream {}", broker.address());
    let (cost, said) = of_command(&check);
    assert!(said.contains(&topic.to_string()), "{said}");
    let watch =
        Lagtap::watch(&broker.address(), &["--probe-interval", "1s", "--state-dir", "none"]);
    sleep(WATCHED);
    let costs = vec![("`check`", cost), ("`watch`", so_far(&watch))];
    assert_tracks(&watch, shape.tracked());
    costs
}
