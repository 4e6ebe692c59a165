//! Starts the binary under limits, and reads its metrics and its log.

use std::{
    io::{self, Read, Write},
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream},
    path::PathBuf,
    process::Command,
};

use super::{Broker, Pair};
use crate::{
    Properties, eventually, eventually_eq, frames,
    kit::{metrics::Metrics, ports::Ports, process::Process, wait::PATIENCE},
    scratch_dir,
};

const ADMIN: u16 = 0;
const LISTEN: u16 = 1;
const FIRST_BROKER_PORT: u16 = 2;
const BROKER_PORTS: u16 = 10;

pub struct Launch {
    upstream: String,
    host: IpAddr,
    options: Vec<String>,
    /// Commands of the shell that then becomes lagtap.
    prelude: String,
    /// Where files make a debug build fail on cue.
    pub cues: PathBuf,
    log_level: &'static str,
    ports: Ports,
}

impl Launch {
    pub fn new(broker: &Broker) -> Self {
        Self::towards(&broker.address.to_string())
    }

    pub fn towards(upstream: &str) -> Self {
        Self {
            upstream: upstream.into(),
            host: Ipv4Addr::LOCALHOST.into(),
            options: Vec::new(),
            prelude: String::new(),
            cues: scratch_dir(),
            log_level: "info",
            ports: Ports::reserve(FIRST_BROKER_PORT + BROKER_PORTS),
        }
    }

    pub fn towards_itself() -> Self {
        let launch = Self::towards("");
        // In a spelling that only the resolver sees through.
        Self { upstream: format!("127.1:{}", launch.ports.port(LISTEN)), ..launch }
    }

    pub fn upstream(self, broker: &Broker) -> Self {
        Self { upstream: broker.address.to_string(), ..self }
    }

    pub fn host(self, host: IpAddr) -> Self {
        Self { host, ..self }
    }

    /// Probes are off unless these turn them on.
    pub fn options(mut self, options: &[&str]) -> Self {
        self.options.extend(options.iter().map(|&option| option.into()));
        self
    }

    pub fn logging_all(self) -> Self {
        Self { log_level: "trace", ..self }
    }

    /// An allocation past this aborts lagtap. It counts what is mapped, threads' stacks included.
    pub fn memory_cap(mut self, bytes: usize) -> Self {
        self.prelude += &format!("ulimit -d {} && ", bytes / 1024);
        self
    }

    pub fn file_limit(mut self, files: usize) -> Self {
        self.prelude += &format!("ulimit -n {files} && ");
        self
    }

    /// Doesn't wait for it to be ready.
    pub fn spawn(&self) -> Process {
        let port = |index| self.ports.port(FIRST_BROKER_PORT + index);
        let mut command = Command::new("sh");
        command.args(["-c", &format!(r#"{}exec "$0" "$@""#, self.prelude)]);
        command.args([env!("CARGO_BIN_EXE_lagtap"), "proxy", "--upstream", &self.upstream]);
        command.args(&self.options).env_clear();
        command.env("LAGTAP_PROBE", "off").env("FAILPOINTS_DIR", &self.cues);
        command.env("LAGTAP_ADMIN", self.ports.address(ADMIN));
        command.env("LAGTAP_LISTEN", self.local(self.ports.port(LISTEN)).to_string());
        command.env("LAGTAP_BROKER_PORTS", format!("{}-{}", port(0), port(BROKER_PORTS - 1)));
        command.env("RUST_LOG", self.log_level);
        Process::spawn("lagtap", &mut command)
    }

    #[track_caller]
    pub fn start(self) -> Lagtap {
        let lagtap = Lagtap { process: self.spawn(), launch: self };
        eventually("lagtap to be ready", || {
            assert_eq!(lagtap.process.status(), None, "lagtap has exited");
            lagtap.get("/readyz").is_ok()
        });
        lagtap
    }

    fn local(&self, port: u16) -> SocketAddr {
        (self.host, port).into()
    }
}

pub struct Lagtap {
    pub process: Process,
    pub launch: Launch,
}

impl Lagtap {
    /// `kill -9`. What is left starts another on the same ports.
    pub fn kill(self) -> Launch {
        self.process.kill();
        self.launch
    }

    pub fn bootstrap(&self) -> SocketAddr {
        self.launch.local(self.launch.ports.port(LISTEN))
    }

    /// The place in `--broker-ports` that a node id of this remainder is due.
    pub fn broker_port(&self, index: u16) -> SocketAddr {
        self.launch.local(self.launch.ports.port(FIRST_BROKER_PORT + index))
    }

    #[track_caller]
    pub fn connect(&self, broker: &Broker) -> Pair {
        Pair::open(self.bootstrap(), broker)
    }

    /// The addresses that a client is given when `broker` lists `nodes`.
    #[track_caller]
    pub fn advertised(&self, broker: &Broker, nodes: &[frames::Node]) -> Vec<SocketAddr> {
        let answer = self.connect(broker).play(&frames::metadata(12, nodes));
        let socket = |(_, host, port): frames::Node| SocketAddr::new(host.parse().unwrap(), port);
        frames::brokers(12, &answer).into_iter().map(socket).collect()
    }

    fn get(&self, path: &str) -> io::Result<String> {
        let mut socket = TcpStream::connect(self.launch.ports.address(ADMIN))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes())?;
        let mut answer = String::new();
        socket.read_to_string(&mut answer)?;
        let (head, body) = answer.split_once("\r\n\r\n").unwrap_or_default();
        if head.contains(" 200 ") { Ok(body.into()) } else { Err(io::Error::other(head)) }
    }

    /// The series whose names begin so.
    #[track_caller]
    pub fn metrics(&self, prefix: &str) -> Metrics {
        let text = self.get("/metrics").unwrap();
        let lines: Vec<_> = text.lines().filter(|line| line.starts_with(prefix)).collect();
        Metrics::parse(&lines.join("\n"))
    }

    /// The total of the series of this name with these labels.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: Properties) -> f64 {
        self.metrics(name).sum(name, labels)
    }

    #[track_caller]
    pub fn await_metric(&self, name: &str, labels: Properties, value: usize) {
        eventually_eq(name, value as f64, || self.metric(name, labels));
    }

    /// Commits through `pair`, and sees that lagtap has read it.
    #[track_caller]
    pub fn assert_observes(&self, pair: &Pair, offset: i64) {
        pair.passes(&frames::stored(5, offset - 10, 1));
        pair.passes(&frames::fetch(11, offset - 10, frames::batches(offset - 10, 1, 100), None));
        pair.passes(&frames::commit(offset, 1));
        self.await_metric("lagtap_committed_offset", &[("partition", "0")], offset as usize);
    }

    #[track_caller]
    pub fn assert_no_findings(&self) {
        let found = self.metrics("lagtap_findings_total");
        assert!(found.0.iter().all(|sample| sample.labels["severity"] == "info"), "{found:?}");
    }

    /// Waits for a line of the log with these words, and returns how many there are.
    #[track_caller]
    pub fn await_log(&self, words: &str) -> usize {
        eventually(&format!("{words:?} in the log"), || self.process.log().contains(words));
        self.process.log().matches(words).count()
    }

    /// The most that was ever resident, in bytes.
    #[cfg(target_os = "linux")]
    pub fn peak_memory(&self) -> usize {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() * 1024
    }
}
