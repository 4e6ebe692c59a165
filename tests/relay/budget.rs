//! `--max-memory` holds under each heavy load, the kernel's buffers included, and every request is
//! answered. Each test prints its peak, which `make bench` shows for a release build.

use std::{
    sync::{
        Barrier,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use lagtap_testkit::{
    Lagtap, Launch, eventually,
    scripted::{frames::*, *},
    usage::{held_bytes, memory},
};

const BUDGET: usize = 96 * MIB;

struct Stage {
    broker: Broker,
    lagtap: Lagtap,
}

/// Sets its flag when it is dropped, also by a panic.
struct Done<'a>(&'a AtomicBool);

impl Drop for Done<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Stage {
    fn new(options: &[&str]) -> Self {
        let broker = Broker::start(1);
        let lagtap = Launch::new(&broker).options(options).start();
        Self { broker, lagtap }
    }

    fn connect(&self, count: usize) -> Vec<Pair> {
        (0..count).map(|_| self.lagtap.connect(&self.broker)).collect()
    }

    /// The most that lagtap held while `load` ran.
    fn peak(&self, load: impl FnOnce()) -> usize {
        let is_done = AtomicBool::new(false);
        let watch = || {
            let mut peak = 0;
            while !is_done.load(Relaxed) {
                peak = peak.max(held_bytes(&self.lagtap));
                thread::sleep(Duration::from_millis(50));
            }
            peak.max(memory(&self.lagtap, "VmHWM") as usize * 1024)
        };
        thread::scope(|scope| {
            let (watcher, done) = (scope.spawn(watch), Done(&is_done));
            load();
            drop(done);
            watcher.join().unwrap()
        })
    }

    /// Each of `pairs` asks at once, so many times, for this many topics of 100 partitions.
    fn ask_for_metadata(&self, pairs: &[Pair], topics: usize, times: usize) {
        let exchange = wide_metadata(7, &[self.broker.node()], topics, 100);
        thread::scope(|scope| {
            for pair in pairs {
                scope.spawn(|| {
                    for answer in (0..times).map(|_| pair.play(&exchange)) {
                        let port = i32::from(self.lagtap.broker_port(1).port()).to_be_bytes();
                        assert!(answer[..100].windows(4).any(|bytes| bytes == port));
                        assert!(answer.ends_with(&exchange.response[100..]));
                    }
                });
            }
        });
    }
}

/// Each reads quickly, so that the kernel grows its buffers, and then stops in a Fetch of 48 MiB.
/// When all have, `meanwhile` runs, and then they read on.
fn stall(pairs: &[Pair], meanwhile: impl FnOnce()) {
    let Exchange { request, response } = &fetch(11, 0, batches(0, 48, MIB), None);
    pairs.iter().for_each(|pair| pair.request(request));
    stall_in(response, &Vec::from_iter(pairs.iter().map(|it| (&it.broker, &it.client))), meanwhile);
}

/// The same in any frame, for each sender with its receiver.
fn stall_in(frame: &[u8], pairs: &[(&Peer, &Peer)], meanwhile: impl FnOnce()) {
    let (start, end) = frame.split_at(12 * MIB);
    let (stalled, resumed) = (&Barrier::new(pairs.len() + 1), &Barrier::new(pairs.len() + 1));
    thread::scope(|scope| {
        for (from, to) in pairs {
            let sender = scope.spawn(|| from.send(start));
            to.expect(start);
            sender.join().unwrap();
            scope.spawn(|| {
                let rest = from.fill(end);
                stalled.wait();
                resumed.wait();
                scope.spawn(|| from.send(rest));
                to.expect(end);
            });
        }
        stalled.wait();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        resumed.wait();
        outcome.unwrap();
    });
}

fn monitor(pair: &Pair) {
    let none = stored(5, -1, 1000);
    (0..100).for_each(|group| pair.passes(&none.clone().in_group(&format!("watched-{group}"))));
}

/// Groups that commit this many partitions each, and are never heard of again.
fn depart(pair: &Pair, groups: usize, partitions: i32) {
    let commit = commit(10, partitions);
    (0..groups).for_each(|group| pair.passes(&commit.clone().in_group(&format!("gone-{group}"))));
    pair.client.half_close();
    pair.broker.half_close();
}

fn assert_within_budget(name: &str, load: impl FnOnce(&Stage)) -> Stage {
    let stage = Stage::new(&["--max-memory", "96MiB"]);
    let peak = stage.peak(|| load(&stage));
    println!("| {name} | {:.1} |", peak as f64 / MIB as f64);
    assert!(peak <= BUDGET, "it held {} MiB", peak / MIB);
    assert_eq!(stage.lagtap.metric("lagtap_connection_errors_total", &[]), 0.0);
    stage.lagtap.assert_no_findings();
    stage
}

#[test]
fn many_clients_ask_a_large_cluster_for_metadata() {
    assert_within_budget("64 clients ask for a Metadata of 50,000 partitions", |stage| {
        stage.ask_for_metadata(&stage.connect(64), 500, 1);
    });
}

#[test]
fn the_memory_for_a_huge_metadata_response_is_given_back() {
    let mut before = 0;
    let Stage { lagtap, .. } = assert_within_budget("A Metadata of 30 MiB, three times", |stage| {
        before = memory(&stage.lagtap, "RssAnon");
        stage.ask_for_metadata(&stage.connect(1), 6300, 3);
    });
    // What stays is what lagtap knows of the topics.
    eventually("the memory to go back", || memory(&lagtap, "RssAnon") < before + (12 << 10));
}

#[test]
fn readers_stall_and_one_that_keeps_up_is_served() {
    let Stage { lagtap, .. } =
        assert_within_budget("30 readers stall in a Fetch of 48 MiB", |stage| {
            let (pairs, healthy) = (stage.connect(30), stage.lagtap.connect(&stage.broker));
            stall(&pairs, || healthy.passes(&fetch(11, 0, batches(0, 48, MIB), None)));
        });
    assert_eq!(lagtap.await_log("near --max-memory"), 1);
    lagtap.await_metric("lagtap_memory_claimed_bytes", &[("part", "traffic")], 0);
}

#[test]
fn a_broker_stops_reading_its_producers() {
    let Stage { lagtap, .. } =
        assert_within_budget("A broker stalls 30 producers in a request of 24 MiB", |stage| {
            let pairs = stage.connect(30);
            let ends = Vec::from_iter(pairs.iter().map(|it| (&it.client, &it.broker)));
            stall_in(&produce(9, 0, 24 * MIB, None).request, &ends, || {});
        });
    lagtap.await_metric("lagtap_memory_claimed_bytes", &[("part", "traffic")], 0);
}

#[test]
fn hundreds_of_readers_never_start() {
    assert_within_budget("200 readers stall at the start of a Fetch", |stage| {
        let (pairs, exchange) = (stage.connect(200), fetch(11, 0, batches(0, 2, MIB), None));
        pairs.iter().for_each(|pair| pair.request(&exchange.request));
        let everyone = Barrier::new(pairs.len());
        thread::scope(|scope| {
            for pair in &pairs {
                scope.spawn(|| {
                    let rest = pair.broker.fill(&exchange.response);
                    everyone.wait();
                    scope.spawn(|| pair.broker.send(rest));
                    pair.client.expect(&exchange.response);
                });
            }
        });
    });
}

#[test]
fn a_monitor_asks_for_partitions_that_have_no_offset() {
    let stage = assert_within_budget("A monitor asks 100 groups for 1,000 partitions", |stage| {
        monitor(&stage.connect(1)[0]);
    });
    assert_eq!(stage.lagtap.metric("lagtap_tracked_partitions", &[]), 0.0);
}

#[test]
fn departed_groups_make_room_for_a_live_consumer() {
    let Stage { broker, lagtap } = assert_within_budget("100,000 departed partitions", |stage| {
        depart(&stage.connect(1)[0], 1000, 100);
        stage.lagtap.await_metric("lagtap_connections", &[], 0);
        stage.lagtap.await_log("filled its share of --max-memory");
    });
    let live = lagtap.connect(&broker);
    rebalance(1, &[0]).iter().for_each(|exchange| live.passes(exchange));
    eventually("the live consumer to be tracked", || lagtap.partition(GROUP, TOPIC, 0).exists());
}

#[test]
fn every_load_comes_at_once() {
    assert_within_budget("All at once, with 2,000 idle connections and scrapes", |stage| {
        let [_idle, readers, askers, others] = [2000, 30, 64, 3].map(|count| stage.connect(count));
        stall(&readers, || {
            thread::scope(|scope| {
                scope.spawn(|| stage.ask_for_metadata(&askers, 500, 1));
                scope.spawn(|| stage.ask_for_metadata(&others[..1], 6300, 3));
                scope.spawn(|| monitor(&others[1]));
                depart(&others[2], 3600, 10);
                for _ in 0..2 {
                    scope.spawn(|| stage.lagtap.get("/metrics"));
                }
            });
        });
    });
}

#[test]
fn a_frame_that_does_not_fit_is_relayed_unobserved() {
    let stage = Stage::new(&["--max-memory", "48MiB"]);
    let pair = stage.lagtap.connect(&stage.broker);
    pair.passes(&stored(5, 30, 1).padded(20 * MIB));
    assert_eq!(stage.lagtap.await_log("what is left of --max-memory"), 1);
    let missed = stage.lagtap.metric("lagtap_observation_errors_total", &[("reason", "no_memory")]);
    assert_eq!(missed, 1.0);
    // A socket buffer that was kept small counts too.
    assert!(stage.lagtap.metric("lagtap_limits_passed_total", &[("option", "max-memory")]) >= 1.0);
    assert_eq!(stage.lagtap.metric("lagtap_memory_limit_bytes", &[]), (48 * MIB) as f64);
    stage.lagtap.assert_observes(&pair, 40);
}

#[test]
fn a_budget_below_what_the_program_needs_is_refused() {
    let process = Launch::new(&Broker::start(1)).options(&["--max-memory", "96"]).spawn();
    assert_eq!(process.wait().code(), Some(2));
    assert!(process.log().contains("needs at least 24MiB"), "{}", process.log());
}
