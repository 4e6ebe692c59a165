//! What is pinned so that runs compare, and what a process has cost.

use std::{env, fs, os::unix::process::CommandExt, process::Command, thread, time::Duration};

use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};

/// Names the network namespace that was left.
const OUTSIDE: &str = "BENCH_OUTER_NETWORK";

pub const MIB: f64 = (1 << 20) as f64;
pub const GIB: f64 = (1 << 30) as f64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cores {
    First,
    Second,
    Both,
}

/// Starts this program again in a network namespace of its own, where only loopback exists.
pub fn enter_private_network() {
    let network = fs::read_link("/proc/self/ns/net").expect("the benchmark needs Linux");
    if env::var_os(OUTSIDE).is_none_or(|outside| outside == network) {
        let mut unshare = Command::new("unshare");
        unshare.arg("--net").args((!geteuid().is_root()).then_some("--map-root-user"));
        unshare.arg(env::current_exe().unwrap()).args(env::args().skip(1)).env(OUTSIDE, network);
        panic!("can't run unshare, which util-linux has: {}", unshare.exec());
    }
    output(Command::new("ip").args(["link", "set", "lo", "up"]));
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
}

/// For the listeners and connections that are made from now on. False if the kernel won't.
pub fn use_congestion_control(name: &str) -> bool {
    fs::write("/proc/sys/net/ipv4/tcp_congestion_control", name).is_ok()
}

/// Reno, which every kernel has, and this process on `cores`.
pub fn prepare(cores: Cores) {
    assert!(use_congestion_control("reno"));
    pin(std::process::id(), cores);
}

/// Threads and processes that it starts later inherit this.
pub fn pin(pid: u32, cores: Cores) {
    taskset("-apc", pid, cores);
}

/// The process's first thread has the process's id.
pub fn pin_thread(id: u32, cores: Cores) {
    taskset("-pc", id, cores);
}

pub fn thread_id() -> u32 {
    field("/proc/thread-self/status", "Pid").unwrap().parse().unwrap()
}

fn taskset(flags: &str, id: u32, cores: Cores) {
    let list = match cores {
        Cores::First => "0",
        Cores::Second => "1",
        Cores::Both => "0,1",
    };
    // It fails if a thread ends while it goes through them.
    lagtap_e2e::eventually("taskset to pin the process", || {
        let taskset = Command::new("taskset").args([flags, list, &id.to_string()]).output();
        taskset.expect("taskset, which util-linux has").status.success()
    });
}

/// Each living thread's time on a core so far, in user and kernel code.
pub fn thread_seconds(pid: u32) -> Vec<f64> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let read = |thread: fs::DirEntry| {
        let stat = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        Some(stat.split(' ').next()?.parse::<f64>().ok()? / 1e9)
    };
    threads.filter_map(read).collect()
}

/// Runs `work`, and gives what it cost the process too.
pub fn cpu_seconds<T>(pid: u32, work: impl FnOnce() -> T) -> (f64, T) {
    let total = || thread_seconds(pid).iter().sum::<f64>();
    let before = total();
    let result = work();
    // lagtap's engine takes up observations 20 ms late.
    thread::sleep(Duration::from_millis(25));
    (total() - before, result)
}

pub fn resident_bytes(pid: u32) -> f64 {
    status_bytes(pid, "VmRSS")
}

/// Leaves out the pages of code, which are loaded as they are first needed.
pub fn data_bytes(pid: u32) -> f64 {
    status_bytes(pid, "RssAnon")
}

pub fn peak_bytes(pid: u32) -> f64 {
    status_bytes(pid, "VmHWM")
}

fn status_bytes(pid: u32, name: &str) -> f64 {
    let kib = field(&format!("/proc/{pid}/status"), name).unwrap();
    kib.trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).unwrap();
    let line = text.lines().find(|line| line.starts_with(name))?;
    Some(line.split_once(':')?.1.trim().into())
}

#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{:?} failed: {complaint}", command.get_program());
    String::from_utf8_lossy(&output.stdout).into()
}

pub fn describe() -> String {
    let haproxy = output(Command::new("haproxy").arg("-v"));
    format!(
        "{}, {} cores, Linux {}, HAProxy {}, {}. Load average at the start: {}.",
        field("/proc/cpuinfo", "model name").unwrap_or_else(|| env::consts::ARCH.into()),
        thread::available_parallelism().unwrap(),
        output(Command::new("uname").arg("-r")).trim(),
        haproxy.split(' ').nth(2).unwrap(),
        output(lagtap_e2e::Lagtap::command().arg("--version")).trim(),
        fs::read_to_string("/proc/loadavg").unwrap().split(' ').next().unwrap(),
    )
}
