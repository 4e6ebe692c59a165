//! How lagtap's costs grow with the partitions that it tracks.

use std::{
    io::Write,
    net::TcpStream,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Barrier,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use rustix::net::{RecvFlags, recv};

use crate::{
    machine::{self, Cores, MIB},
    report::{figure, median, quantile, table, verdict},
    route::Route,
    synthetic::{Broker, Consumer, Topic},
    traffic::repeat,
};

const PARTITIONS_EACH: usize = 1000;

/// A whole number of the engine's ticks, so that their cost can be taken off.
const TURN: Duration = Duration::from_secs(1);

pub fn measure() {
    let columns = [1, 10, 100].map(column);
    let row = |at: usize| {
        let cells = columns.iter().map(|column| column[at].1.clone());
        [columns[0][at].0.into()].into_iter().chain(cells).collect()
    };
    table(&["Tracked partitions", "1,000", "10,000", "100,000"], (0..columns[0].len()).map(row));
}

fn column(groups: usize) -> Vec<(&'static str, String)> {
    machine::prepare(Cores::Second);
    let route = Route::lagtap(&Broker::start(None).address(), &[]);
    let (Route::Lagtap(lagtap), Some(pid)) = (&route, route.pid()) else { unreachable!() };
    let join = |number, partitions| {
        let mut consumer =
            Consumer::join(&route, Topic { number, partitions, ..Topic::endless(200) });
        for _ in 0..2 {
            consumer.commit();
            consumer.fetch(partitions, 200, Duration::ZERO);
        }
        consumer.fetch(1, 200, Duration::ZERO);
        // At the pace of real consumers, not all within one batch of the engine's.
        thread::sleep(Duration::from_millis(25));
        consumer
    };
    let mut consumers = vec![join(0, 1)];
    let empty = machine::data_bytes(pid);
    let sizes = (0..groups).map(|group| PARTITIONS_EACH - usize::from(group == 0));
    consumers.extend(sizes.enumerate().map(|(group, size)| join(1 + group, size)));
    let (idle, ()) = machine::cpu_seconds(pid, || thread::sleep(2 * TURN));
    let resident = machine::resident_bytes(pid);
    let each = (machine::data_bytes(pid) - empty) / (groups * PARTITIONS_EACH) as f64 / 1024.0;

    let mut turn = 0;
    let mut fetch = || {
        turn = (turn + 1) % consumers.len();
        consumers[turn].fetch(1, 200, Duration::ZERO)
    };
    let fetch_costs = [(); 3].map(|()| {
        let (cpu, (_, trips)) = machine::cpu_seconds(pid, || repeat(TURN, &mut fetch));
        (cpu - idle / 2.0) * 1e6 / trips.len() as f64
    });

    machine::prepare(Cores::Both);
    machine::pin(pid, Cores::Both);
    let scrapes = [(); 3].map(|()| scrape(lagtap.admin()));
    let mut p99s = |scraper| {
        let rounds = [(); 3].map(|()| {
            let quiet = paced_p99(&mut fetch);
            [quiet, while_scraping(lagtap.admin(), scraper, || paced_p99(&mut fetch))]
        });
        [0, 1].map(|at| figure(median(&rounds.map(|round| round[at]))))
    };
    let [quiet, scraped] = p99s(Cores::Both);
    // The traffic has one core, and lagtap's other threads and the scraper have the other.
    machine::prepare(Cores::Second);
    machine::pin(pid, Cores::First);
    machine::pin_thread(pid, Cores::Second);
    let [quiet_apart, scraped_apart] = p99s(Cores::First);
    let peak = machine::peak_bytes(pid);
    Consumer::check(&consumers, &route);
    vec![
        ("Resident MiB", figure(resident / MIB)),
        ("KiB per partition", format!("{} {}", figure(each), verdict(each < 2.0, "< 2"))),
        ("% of a core with no traffic", figure(100.0 * idle / (2 * TURN).as_secs_f64())),
        ("CPU µs per small Fetch", figure(median(&fetch_costs))),
        ("Scrape, ms", figure(median(&scrapes.map(|(seconds, _)| seconds * 1e3)))),
        ("Scrape, MiB", figure(scrapes[0].1 as f64 / MIB)),
        ("Peak MiB with scrapes", figure(peak / MIB)),
        ("p99 round trip, µs, cores shared", quiet),
        ("The same during scrapes", scraped),
        ("p99 round trip, µs, a core kept for traffic", quiet_apart),
        ("The same during scrapes", scraped_apart),
    ]
}

/// With a pause between requests, so that each must wake the relay.
fn paced_p99(mut fetch: impl FnMut() -> usize) -> f64 {
    let mut trips = Vec::new();
    repeat(TURN, || {
        thread::sleep(Duration::from_micros(200));
        let started = Instant::now();
        let bytes = fetch();
        trips.push(started.elapsed().as_secs_f64() * 1e6);
        bytes
    });
    quantile(&trips, 0.99)
}

fn while_scraping<T>(admin: &str, cores: Cores, work: impl FnOnce() -> T) -> T {
    let (is_done, pinned) = (AtomicBool::new(false), Barrier::new(2));
    thread::scope(|scope| {
        scope.spawn(|| {
            machine::pin_thread(machine::thread_id(), cores);
            pinned.wait();
            while !is_done.load(Relaxed) {
                scrape(admin);
            }
        });
        pinned.wait();
        // The scope waits for the scraper, also when the work panics.
        let result = catch_unwind(AssertUnwindSafe(work));
        is_done.store(true, Relaxed);
        result.unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// Its seconds and its bytes, uncompressed.
fn scrape(admin: &str) -> (f64, usize) {
    let (started, mut socket) = (Instant::now(), TcpStream::connect(admin).unwrap());
    socket.write_all(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
    let mut buffer = vec![0; 1 << 20];
    let (mut bytes, _) = recv(&socket, &mut buffer[..], RecvFlags::empty()).unwrap();
    assert_eq!(&buffer[9..12], b"200");
    while let (_, more @ 1..) = recv(&socket, &mut buffer[..], RecvFlags::TRUNC).unwrap() {
        bytes += more;
    }
    (started.elapsed().as_secs_f64(), bytes)
}
