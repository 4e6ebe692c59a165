//! CPU, throughput and round trips under synthetic load, on one connection.

use std::time::{Duration, Instant};

use lagtap_e2e::{Certs, Ports};

use crate::{
    Choice,
    machine::{self, Cores, GIB},
    report::{Comparison, NO_TARGETS, Samples, Targets, quantile},
    route::{Haproxy, Route, Way, interleaved},
    synthetic::{Broker, Consumer, Topic},
};

const ROUNDS: usize = 9;
const TURN: Duration = Duration::from_millis(250);

/// The size of each Fetch response and Produce request.
const FRAME: usize = 1 << 20;

/// The partitions of a wide Fetch.
const WIDE: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Load {
    /// With batches of this size.
    Fetch(usize),
    /// One batch of 16 KiB from each of many partitions.
    WideFetch,
    /// With requests of this size.
    Produce(usize),
    /// One batch of 200 bytes.
    SmallFetch,
    Commit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Setting {
    /// Reno, and client, proxy and broker on one core.
    Plain,
    /// The receiver copies the records out.
    Copying,
    Tls,
    Bbr,
    /// The proxy has a core to itself.
    Apart,
}

const CASES: [(&str, Load, Setting, Targets); 17] = {
    use {Load::*, Setting::*};
    [
        ("fetch-16k", Fetch(16 << 10), Plain, [Some(0.4), Some(1.1), Some(1.15)]),
        ("fetch-copied", Fetch(16 << 10), Copying, [Some(0.35), None, None]),
        ("fetch-200", Fetch(200), Plain, [Some(0.5), Some(1.3), None]),
        ("fetch-1m", Fetch(FRAME), Plain, NO_TARGETS),
        ("fetch-wide", WideFetch, Plain, [Some(0.5), None, None]),
        ("produce-1m", Produce(FRAME), Plain, [Some(0.35), Some(1.0), None]),
        ("produce-64k", Produce(64 << 10), Plain, [None, Some(1.0), None]),
        ("tls", Fetch(16 << 10), Tls, [Some(0.5), None, None]),
        ("small-fetch", SmallFetch, Plain, [Some(1.0), None, None]),
        ("small-commit", Commit, Plain, [Some(1.0), None, None]),
        ("bbr-fetch-16k", Fetch(16 << 10), Bbr, NO_TARGETS),
        ("bbr-fetch-200", Fetch(200), Bbr, NO_TARGETS),
        ("bbr-produce", Produce(FRAME), Bbr, NO_TARGETS),
        ("apart-fetch-16k", Fetch(16 << 10), Apart, NO_TARGETS),
        ("apart-fetch-200", Fetch(200), Apart, NO_TARGETS),
        ("apart-produce", Produce(FRAME), Apart, NO_TARGETS),
        ("apart-small", SmallFetch, Apart, NO_TARGETS),
    ]
};

/// The most that lagtap may add to the median round trip, as a ratio to what HAProxy adds.
const ROUND_TRIP_TARGET: Targets = [Some(1.1), None, None];

impl Load {
    fn topic(self) -> Topic {
        match self {
            Self::Fetch(batch_bytes) => Topic::endless(batch_bytes),
            Self::WideFetch => Topic { partitions: WIDE, ..Topic::endless(FRAME / WIDE) },
            _ => Topic::endless(200),
        }
    }

    /// Returns the bytes that went both ways.
    fn step(self, consumer: &mut Consumer) -> usize {
        match self {
            Self::Fetch(_) => consumer.fetch(1, FRAME, Duration::ZERO),
            Self::WideFetch => consumer.fetch(WIDE, FRAME / WIDE, Duration::ZERO),
            Self::Produce(bytes) => consumer.client.produce(bytes),
            Self::SmallFetch => consumer.fetch(1, 200, Duration::ZERO),
            Self::Commit => consumer.commit(),
        }
    }

    fn title(self, setting: Setting) -> String {
        let size = |bytes: usize| match bytes {
            ..1024 => format!("{bytes} B"),
            FRAME => "1 MiB".into(),
            _ => format!("{} KiB", bytes >> 10),
        };
        let load = match self {
            Self::Fetch(bytes) => format!("Fetch, {} batches", size(bytes)),
            Self::WideFetch => {
                format!("Fetch, {} from each of {WIDE} partitions", size(FRAME / WIDE))
            }
            Self::Produce(bytes) => format!("Produce, {} requests", size(bytes)),
            Self::SmallFetch => "Small Fetch".into(),
            Self::Commit => "OffsetCommit".into(),
        };
        match setting {
            Setting::Plain => load,
            Setting::Copying => format!("{load}, copied by the receiver"),
            Setting::Tls => format!("{load}, TLS to the broker"),
            Setting::Bbr => format!("{load}, BBR"),
            Setting::Apart => format!("{load}, own core"),
        }
    }
}

pub fn measure(choice: &Choice, comparison: &mut Comparison) {
    for (name, load, setting, targets) in CASES.into_iter().filter(|case| choice.has(case.0)) {
        machine::prepare(if setting == Setting::Apart { Cores::First } else { Cores::Second });
        if setting == Setting::Bbr && !machine::use_congestion_control("bbr") {
            println!(
                "\n{name} was not measured: BBR isn't in net.ipv4.tcp_allowed_congestion_control."
            );
            continue;
        }
        let (title, results) = (load.title(setting), run(load, setting));
        if matches!(load, Load::Fetch(_) | Load::WideFetch | Load::Produce(_)) {
            comparison.cost(&format!("{title}: CPU ms per GiB"), &results.ms_per_gib, targets);
            comparison.speed(&format!("{title}: GiB/s"), &results.gib_per_second);
            continue;
        }
        comparison.cost(&format!("{title}: CPU µs each"), &results.micros_each, targets);
        let target = if targets == NO_TARGETS { targets } else { ROUND_TRIP_TARGET };
        for (name, trips, target) in
            [("median", &results.median_trip, target), ("p99", &results.p99_trip, NO_TARGETS)]
        {
            comparison.cost(&format!("{title}: added {name} µs"), &trips.less_direct(), target);
            comparison.speed(&format!("{title}: {name} round trip, µs"), trips);
        }
    }
}

#[derive(Default)]
struct Results {
    ms_per_gib: Samples,
    gib_per_second: Samples,
    micros_each: Samples,
    median_trip: Samples,
    p99_trip: Samples,
}

fn run(load: Load, setting: Setting) -> Results {
    let tls = (setting == Setting::Tls).then(|| (Certs::generate(), Ports::reserve(1)));
    let broker = Broker::start(tls.as_ref().map(|(_, port)| port.port(0)));
    let (certs, front) = tls
        .map(|(certs, port)| {
            let front = Haproxy::terminating_tls(port, &broker.address(), &certs);
            (certs, front)
        })
        .unzip();
    let upstream = front.as_ref().map_or(broker.address(), Haproxy::address);
    // The client can't speak TLS, and HAProxy can't splice it.
    let ways = if front.is_some() { &Way::ALL[1..4] } else { &Way::ALL };
    let mut lanes = Vec::new();
    for (number, &way) in ways.iter().enumerate() {
        let route = Route::start(way, &upstream, certs.as_ref());
        route.pid().inspect(|&pid| machine::pin(pid, Cores::Second));
        let mut consumer = Consumer::join(&route, Topic { number, ..load.topic() });
        consumer.client.copies = setting == Setting::Copying;
        consumer.fetch(1, FRAME, Duration::ZERO);
        consumer.commit();
        repeat(TURN / 2, || load.step(&mut consumer));
        lanes.push((way, route, consumer));
    }

    let mut results = Results::default();
    for lane in interleaved(lanes.len(), ROUNDS) {
        let (way, route, consumer) = &mut lanes[lane];
        let (cpu, (bytes, trips)) = route.cost(|| repeat(TURN, || load.step(consumer)));
        let gib = bytes as f64 / GIB;
        results.ms_per_gib.add(*way, cpu.map(|cpu| cpu * 1e3 / gib));
        results.gib_per_second.add(*way, gib * 1e6 / trips.iter().sum::<f64>());
        results.micros_each.add(*way, cpu.map(|cpu| cpu * 1e6 / trips.len() as f64));
        results.median_trip.add(*way, quantile(&trips, 0.5));
        results.p99_trip.add(*way, quantile(&trips, 0.99));
        Consumer::check(std::slice::from_ref(consumer), route);
        consumer.commit();
    }
    results
}

/// Takes `step` again and again for `span`. Returns their bytes, and the microseconds of each.
pub fn repeat(span: Duration, mut step: impl FnMut() -> usize) -> (usize, Vec<f64>) {
    let (mut bytes, mut trips) = (0, Vec::with_capacity(1 << 16));
    let mut last = Instant::now();
    let end = last + span;
    while last < end {
        bytes += step();
        let started = std::mem::replace(&mut last, Instant::now());
        trips.push((last - started).as_secs_f64() * 1e6);
    }
    (bytes, trips)
}
