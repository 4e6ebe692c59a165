//! Kafka's own performance tools against a real broker.

use std::{fs, net::TcpStream, path::PathBuf};

use lagtap_e2e::{Ports, Process, eventually, java, scratch_dir};

use crate::{
    machine::{self, Cores, GIB, MIB},
    report::{Comparison, Samples},
    route::{Route, Way, interleaved},
};

const ROUNDS: usize = 5;
const PARTITIONS: usize = 8;
const RECORD_BYTES: usize = 1024;
const PRODUCED_RECORDS: usize = 256 << 10;
const CONSUMED_RECORDS: usize = 1 << 20;

pub fn measure(comparison: &mut Comparison) {
    machine::prepare(Cores::Both);
    // Each way has a listener of its own, and the controller has the last port.
    let ports = Ports::reserve(Way::ALL.len() as u16 + 1);
    let routes: Vec<_> =
        (0..).zip(Way::ALL).map(|(at, way)| Route::start(way, &ports.address(at), None)).collect();
    routes.iter().filter_map(Route::pid).for_each(|pid| machine::pin(pid, Cores::Second));
    let kafka = Kafka::start(&ports, &routes);
    let direct = routes[0].bootstrap();
    kafka.produce(&direct, "consumed", CONSUMED_RECORDS);

    let mut results: [[Samples; 2]; 2] = Default::default();
    for (run, lane) in interleaved(routes.len(), ROUNDS).enumerate() {
        let (way, route) = (Way::ALL[lane], &routes[lane]);
        let bootstrap = route.bootstrap();
        let group = format!("{way:?}-{run}");
        let consumed = route.cost(|| consume(&bootstrap, &group));
        let produced = route.cost(|| kafka.produce(&bootstrap, "produced", PRODUCED_RECORDS));
        let runs = [(consumed, CONSUMED_RECORDS), (produced, PRODUCED_RECORDS)];
        for ([costs, speeds], ((cpu, speed), records)) in results.iter_mut().zip(runs) {
            costs.add(way, cpu.map(|cpu| cpu * 1e3 * GIB / (records * RECORD_BYTES) as f64));
            speeds.add(way, speed * RECORD_BYTES as f64 / MIB);
        }
    }
    check(&routes[1], &direct);
    for (tool, [costs, speeds]) in ["consumer", "producer"].iter().zip(&results) {
        let targets = match *tool {
            "consumer" => [Some(0.35), None, Some(1.2)],
            _ => [None, Some(0.95), None],
        };
        comparison.cost(&format!("Kafka's {tool} tool: CPU ms per GiB"), costs, targets);
        comparison.speed(&format!("Kafka's {tool} tool: MiB/s"), speeds);
    }
}

struct Kafka {
    _process: Process,
    payload: PathBuf,
}

impl Kafka {
    fn start(ports: &Ports, routes: &[Route]) -> Self {
        let directory = scratch_dir();
        let controller = ports.address(routes.len() as u16);
        let list = |entry: &dyn Fn(u16, &Route) -> String| {
            let entries = (0..).zip(routes).map(|(at, route)| format!("L{at}{}", entry(at, route)));
            entries.collect::<Vec<_>>().join(",")
        };
        let listeners = list(&|at, _| format!("://{}", ports.address(at)));
        let protocols = list(&|_, _| ":PLAINTEXT".into());
        // HAProxy changes no address, so the broker must give HAProxy's as its own.
        let advertised = list(&|at, route| match route {
            Route::Haproxy(haproxy) => format!("://{}", haproxy.address()),
            _ => format!("://{}", ports.address(at)),
        });
        let properties = format!(
            "process.roles=broker,controller\nnode.id=1\nlog.dirs={}/log\n\
             controller.quorum.voters=1@{controller}\ncontroller.listener.names=CONTROLLER\n\
             listeners={listeners},CONTROLLER://{controller}\nadvertised.listeners={advertised}\n\
             listener.security.protocol.map={protocols},CONTROLLER:PLAINTEXT\n\
             inter.broker.listener.name=L0\nnum.network.threads=1\nnum.partitions={PARTITIONS}\n\
             offsets.topic.replication.factor=1\noffsets.topic.num.partitions=1\n\
             group.initial.rebalance.delay.ms=0\nlog.segment.bytes=33554432\n\
             log.retention.check.interval.ms=1000\nlog.segment.delete.delay.ms=0\n\
             log.initial.task.delay.ms=0\n",
            directory.display()
        );
        let (config, payload) = (directory.join("server.properties"), directory.join("payload"));
        fs::write(&config, properties).unwrap();
        fs::write(&payload, "x".repeat(RECORD_BYTES)).unwrap();
        let format = "kafka.tools.StorageTool format -t YmVuY2htYXJrLWNsdXN0ZQ -c";
        machine::output(java::command().args(format.split(' ')).arg(&config));
        let process = Process::spawn("kafka", java::command().arg("kafka.Kafka").arg(&config));
        eventually("Kafka to listen", || {
            assert_eq!(process.status(), None, "Kafka has exited");
            TcpStream::connect(ports.address(0)).is_ok()
        });
        // What is produced is soon deleted, so that it needn't be written to the disk.
        let create = format!("TopicCommand --bootstrap-server {} --create", ports.address(0));
        tool(&format!("{create} --topic consumed"));
        tool(&format!("{create} --topic produced --config retention.bytes=1"));
        Self { _process: process, payload }
    }

    /// Records per second.
    fn produce(&self, bootstrap: &str, topic: &str, records: usize) -> f64 {
        let said = tool(&format!(
            "ProducerPerformance --bootstrap-server {bootstrap} --topic {topic} \
             --num-records {records} --throughput -1 --payload-file {}",
            self.payload.display()
        ));
        let summary =
            said.lines().last().unwrap().strip_prefix(&format!("{records} records sent, "));
        summary.expect(&said).split(' ').next().unwrap().parse().unwrap()
    }
}

/// Records per second, from the end of the rebalance on.
fn consume(bootstrap: &str, group: &str) -> f64 {
    let said = tool(&format!(
        "ConsumerPerformance --bootstrap-server {bootstrap} --topic consumed --group {group} \
         --num-records {CONSUMED_RECORDS}"
    ));
    let summary: Vec<_> = said.lines().last().unwrap().split(", ").collect();
    assert_eq!(summary[4], CONSUMED_RECORDS.to_string(), "{said}");
    summary[9].parse().unwrap()
}

/// lagtap's figures for the groups that went through it are those of `kafka-consumer-groups`.
fn check(route: &Route, broker: &str) {
    let lagtap = route.checked_lagtap().unwrap();
    let said = tool(&format!(
        "consumer.group.ConsumerGroupCommand --bootstrap-server {broker} --describe --all-groups"
    ));
    let lines: Vec<_> = said.lines().filter(|line| line.starts_with("Lagtap-")).collect();
    assert_eq!(lines.len(), ROUNDS * PARTITIONS, "{said}");
    for line in lines {
        let cells: Vec<_> = line.split_whitespace().collect();
        let row = lagtap.partition(cells[0], cells[1], cells[2].parse().unwrap());
        let found = ["committed_offset", "log_end_offset", "lag_offsets"].map(|name| row.int(name));
        assert_eq!(found, [3, 4, 5].map(|at| Some(cells[at].parse().unwrap())), "{line}");
    }
}

/// Runs a class of `kafka-tools` with its arguments.
fn tool(line: &str) -> String {
    let line = format!("org.apache.kafka.tools.{line}");
    machine::output(java::command().args(line.split_whitespace()))
}
