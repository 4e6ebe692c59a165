//! `tcpdump`, `lagtap sniff` and `lagtap analyze`. Whatever listens refuses to start outside a
//! network namespace of the test's own.

use std::fs;
use std::net::UdpSocket;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{Finding, Lagtap, Process, Signal, eventually, scratch_dir, unique};

/// A namespace that a test has made has no device but loopback that is up, and so no route.
fn assert_isolated() {
    let routes = fs::read_to_string("/proc/self/net/route").expect("capturing needs Linux");
    assert_eq!(routes.lines().count(), 1, "packets are captured only in the test's own namespace");
}

/// `lagtap sniff`, once it is ready. With "" as `upstream` it has no probes.
#[track_caller]
pub fn sniff(upstream: &str, options: &[&str]) -> Lagtap {
    assert_isolated();
    Lagtap::start(Lagtap::command(), "sniff", upstream, options)
}

pub struct Tcpdump {
    process: Process,
    file: PathBuf,
    port: u16,
}

impl Tcpdump {
    /// Returns once it listens.
    pub fn start(ports: RangeInclusive<u16>) -> Self {
        assert_isolated();
        let (file, port) = (scratch_dir().join("kafka.pcap"), *ports.start());
        let mut command = Command::new("tcpdump");
        command.args(["-i", "any", "-s", "0", "-B", "65536", "-U", "-Z", "root", "-w"]).arg(&file);
        let process =
            Process::spawn("tcpdump", command.arg(format!("portrange {port}-{}", ports.end())));
        process.logged("listening on ");
        Self { process, file, port }
    }

    /// Gives the file, once it has every packet so far.
    pub fn stop(self) -> PathBuf {
        /// Far more than can pass after the marker.
        const TAIL_BYTES: u64 = 4 << 20;
        let (marker, socket) = (unique("end"), UdpSocket::bind("127.0.0.1:0").unwrap());
        socket.send_to(marker.as_bytes(), ("127.0.0.1", self.port)).unwrap();
        eventually("tcpdump to write its last packet", || {
            let mut tail = Command::new("tail");
            let tail = tail.arg(format!("-c{TAIL_BYTES}")).arg(&self.file).output().unwrap().stdout;
            tail.windows(marker.len()).any(|part| part == marker.as_bytes())
        });
        self.process.signal(Signal::INT);
        assert!(self.process.wait().success());
        self.file
    }
}

/// The outcome of `lagtap analyze` or `lagtap run`.
pub struct Report {
    pub status: i32,
    /// Standard output and standard error.
    pub text: String,
    pub json: Value,
}

impl Report {
    pub fn analyze(file: &Path, options: &[&str]) -> Self {
        Self::of(Lagtap::command().arg("analyze").args(options).arg(file))
    }

    /// Runs a whole command line to its end, and gives it `--report` as a variable.
    pub fn of(command: &mut Command) -> Self {
        let path = tempfile::Builder::new().make(|_| Ok(())).unwrap().into_temp_path();
        let process = Process::spawn("lagtap", command.env("LAGTAP_REPORT", &path));
        // The command has deadlines of its own.
        while process.status().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        let text = process.log();
        let json = serde_json::from_slice(&fs::read(&path).expect(&text)).expect(&text);
        Self { status: process.wait().code().expect("no signal ended it"), text, json }
    }

    pub fn findings(&self) -> Vec<Finding> {
        serde_json::from_value(self.json["findings"].clone()).unwrap()
    }

    pub fn groups(&self) -> Vec<&str> {
        let groups = self.json["groups"].as_array().unwrap();
        groups.iter().map(|group| group["group"].as_str().unwrap()).collect()
    }
}
