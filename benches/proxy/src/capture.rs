//! What listening costs: `sniff` beside the proxy, and `analyze` beside tshark.

use std::{
    fs::File,
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use lagtap_e2e::{
    Lagtap, Process,
    capture::{Report, Tcpdump, sniff},
    eventually_eq,
};

use crate::{
    machine::{self, Cores, GIB, MIB},
    report::{figure, median, table, verdict},
    route::{Route, interleaved},
    synthetic::{Broker, Consumer, Topic},
};

const ROUNDS: usize = 7;
const TURN: Duration = Duration::from_secs(1);
const BYTES_PER_SECOND: f64 = 200.0 * MIB;
const FRAME: usize = 1 << 20;
const BATCH: usize = 16 << 10;

/// The most that `sniff` may add, as a share of what the proxy adds.
const CPU_TARGET: f64 = 0.8;

/// The short file's fetches, each of 64 KiB and with a commit.
const FETCHES: usize = 1500;

fn port(broker: &Broker) -> u16 {
    broker.address().parse::<SocketAddr>().unwrap().port()
}

/// Fetches for `span`, no faster than [`BYTES_PER_SECOND`]. Returns the bytes and their rate.
fn paced(consumer: &mut Consumer, span: Duration) -> (f64, f64) {
    let (started, mut bytes) = (Instant::now(), 0.0);
    while started.elapsed() < span {
        bytes += consumer.fetch(1, FRAME, Duration::ZERO) as f64;
        consumer.commit();
        sleep(Duration::from_secs_f64(bytes / BYTES_PER_SECOND).saturating_sub(started.elapsed()));
    }
    (bytes, bytes / started.elapsed().as_secs_f64())
}

pub fn sniffing() {
    const WAYS: [&str; 3] = ["Direct", "Proxy", "`sniff`"];
    machine::prepare(Cores::Second);
    let broker = Broker::start(None);
    let (mut own, mut total) = ([const { Vec::new() }; 3], [const { Vec::new() }; 3]);
    let (mut dropped, mut rates) = (0.0, Vec::new());
    for (number, way) in interleaved(WAYS.len(), ROUNDS).enumerate() {
        // A packet socket costs every connection something, so it is open only in its own turns.
        let sniffer = (way == 2).then(|| sniff("", &[]));
        let route = if way == 1 {
            Route::lagtap(&broker.address(), &[])
        } else {
            Route::Direct(broker.address())
        };
        let lagtap = sniffer.as_ref().map(|it| it.process.pid()).or(route.pid());
        let mut consumer = Consumer::join(&route, Topic { number, ..Topic::endless(BATCH) });
        paced(&mut consumer, TURN / 4);
        let mut work = || machine::cpu_seconds(std::process::id(), || paced(&mut consumer, TURN));
        let (its, (ends, (bytes, rate))) = match lagtap {
            Some(pid) => machine::cpu_seconds(pid, work),
            None => (0.0, work()),
        };
        own[way].push(its * 1e3 * GIB / bytes);
        total[way].push((its + ends) * 1e3 * GIB / bytes);
        if let Some(sniffer) = sniffer {
            let position =
                || sniffer.partitions().first().and_then(|row| row.int("position_offset"));
            eventually_eq("sniff's position", Some(consumer.position()), position);
            assert_eq!(sniffer.warnings(), []);
            dropped += sniffer.metric("lagtap_capture_dropped_packets_total", &[]);
            rates.push(rate / MIB);
        }
    }
    let added = |way: usize| Vec::from_iter(total[way].iter().zip(&total[0]).map(|(a, b)| a - b));
    let rows = (0..WAYS.len()).map(|way| {
        let figures = [&own[way], &total[way], &added(way)].map(|values| figure(median(values)));
        [WAYS[way].to_owned()].into_iter().chain(figures).collect()
    });
    table(&["CPU ms per GiB", "lagtap", "With client and broker", "Added"], rows);
    let ratio = median(&Vec::from_iter(added(2).iter().zip(added(1)).map(|(a, b)| a / b)));
    println!(
        "\n`sniff` adds {ratio:.2} of what the proxy adds {}, and lost {dropped} packets at {:.0} MiB/s {}.",
        verdict(ratio <= CPU_TARGET, &format!("≤ {CPU_TARGET:.2}")),
        median(&rates),
        verdict(dropped == 0.0, "0"),
    );
}

fn record(broker: &Broker, number: usize, fetches: usize) -> PathBuf {
    let tcpdump = Tcpdump::start(port(broker)..=port(broker));
    let topic = Topic { number, ..Topic::endless(BATCH) };
    let mut consumer = Consumer::join(&Route::Direct(broker.address()), topic);
    for _ in 0..fetches {
        consumer.fetch(1, 64 << 10, Duration::ZERO);
        consumer.commit();
        // Slowly enough for tcpdump, and so that the file spans some seconds.
        sleep(Duration::from_millis(1));
    }
    tcpdump.stop()
}

/// The median of three runs. Its output is checked once, by the caller.
fn seconds(command: &mut Command) -> f64 {
    median(&[(); 3].map(|()| {
        let started = Instant::now();
        assert!(command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success());
        started.elapsed().as_secs_f64()
    }))
}

/// The file goes through a pipe that stays open, so that the process is still there to be measured.
fn peak_bytes(file: &Path) -> f64 {
    let (process, mut input, _output) =
        Process::piped("lagtap", Lagtap::command().args(["analyze", "-"]));
    io::copy(&mut File::open(file).unwrap(), &mut input).unwrap();
    machine::peak_bytes(process.pid())
}

pub fn analysis() {
    machine::prepare(Cores::Both);
    let broker = Broker::start(None);
    let [short, long] = [1, 10].map(|times| record(&broker, times, times * FETCHES));
    let report = Report::analyze(&short, &[]);
    assert_eq!(
        (report.status, &report.json["groups"][0]["commits"]["ok"]),
        (0, &FETCHES.into()),
        "{}",
        report.text
    );

    let mut tshark = Command::new("tshark");
    tshark.args(["-n", "-d", &format!("tcp.port=={},kafka", port(&broker)), "-r"]).arg(&short);
    tshark.args([
        "-Y",
        "kafka.request_key == 8 && kafka.offset",
        "-T",
        "fields",
        "-e",
        "kafka.offset",
    ]);
    assert_eq!(
        machine::output(&mut tshark).lines().count(),
        FETCHES,
        "the commits that tshark finds"
    );
    let theirs = seconds(&mut tshark);

    let [short, long] = [short, long].map(|file| {
        let size = file.metadata().unwrap().len() as f64;
        [size / MIB, seconds(Lagtap::command().arg("analyze").arg(&file)), peak_bytes(&file) / MIB]
    });
    let row = |name: &str, figures: [f64; 3]| {
        [name.to_owned()].into_iter().chain(figures.map(figure)).collect()
    };
    table(
        &["`analyze`", "File, MiB", "Seconds", "Peak memory, MiB"],
        [row("Short", short), row("Ten times as long", long)],
    );
    let (speed, growth) = (theirs / short[1], long[2] / short[2]);
    println!(
        "\ntshark takes {} s for the short file, so `analyze` is {speed:.0} times as fast {}. The long file takes \
         {growth:.2} of the short one's memory {}.",
        figure(theirs),
        verdict(speed >= 10.0, "≥ 10"),
        verdict(growth <= 1.1, "≤ 1.10"),
    );
}
