//! lagtap by itself, as a small sidecar and as a gateway.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::{
    machine::{self, Cores, GIB, MIB},
    report::{figure, median, table, verdict},
    route::{Route, SIDECAR_BUDGET, interleaved},
    synthetic::{Broker, Consumer, Topic},
    traffic::repeat,
};

/// One consumer of 50 partitions catches up, and then idles as the Java client does: a poll of
/// 500 ms, a heartbeat every 3 s and a commit every 5 s.
pub fn sidecar() {
    const POLLS: usize = 30;
    machine::prepare(Cores::Both);
    let route = Route::lagtap(&Broker::start(None).address(), SIDECAR_BUDGET);
    let pid = route.pid().unwrap();
    let topic = Topic { partitions: 50, end: 10_240, ..Topic::endless(16 << 10) };
    let mut consumer = Consumer::join(&route, topic);
    for _ in 0..10 {
        consumer.fetch(topic.partitions, 1 << 20, Duration::ZERO);
        consumer.commit();
    }
    Consumer::check(std::slice::from_ref(&consumer), &route);

    let started = Instant::now();
    let (cpu, ()) = machine::cpu_seconds(pid, || {
        for poll in 0..POLLS {
            consumer.fetch(0, 0, Duration::from_millis(500));
            if poll % 6 == 0 {
                consumer.heartbeat();
            }
            if poll % 10 == 0 {
                consumer.commit();
            }
        }
    });
    let (share, peak) = (100.0 * cpu / started.elapsed().as_secs_f64(), machine::peak_bytes(pid));
    Consumer::check(&[consumer], &route);
    let row = |name: &str, value, most: f64| {
        vec![
            name.into(),
            format!("{} {}", figure(value), verdict(value < most, &format!("< {most}"))),
        ]
    };
    table(
        &["A sidecar with 50 partitions", "lagtap"],
        [row("Peak resident MiB", peak / MIB, 10.0), row("% of a core when idle", share, 0.1)],
    );
}

/// Eight consumers of 200-byte batches, which share both cores with lagtap.
pub fn threads() {
    machine::prepare(Cores::Both);
    let broker = Broker::start(None);
    let mut lanes = [1, 2].map(|threads: usize| {
        let route = Route::lagtap(&broker.address(), &["--threads", &threads.to_string()]);
        let join =
            |n| Consumer::join(&route, Topic { number: threads * 8 + n, ..Topic::endless(200) });
        let consumers: Vec<_> = (0..8).map(join).collect();
        (threads, route, consumers, Vec::new())
    });
    for lane in interleaved(lanes.len(), 5) {
        let (_, route, consumers, results) = &mut lanes[lane];
        let pid = route.pid().unwrap();
        let (before, started) = (machine::thread_seconds(pid), Instant::now());
        let gib = consume_together(consumers) as f64 / GIB;
        let seconds = started.elapsed().as_secs_f64();
        let after = machine::thread_seconds(pid);
        let spent: Vec<_> =
            after.iter().zip(before).map(|(after, before)| after - before).collect();
        let (total, busiest) = (spent.iter().sum::<f64>(), spent.into_iter().fold(0.0, f64::max));
        results.push([gib / seconds, total * 1e3 / gib, total / seconds, 100.0 * busiest / total]);
        Consumer::check(consumers, route);
    }
    let rows = lanes.iter().map(|(threads, .., results)| {
        let column = |at: usize| results.iter().map(|result| result[at]).collect::<Vec<_>>();
        let medians = (0..4).map(|at| figure(median(&column(at))));
        [threads.to_string()].into_iter().chain(medians).collect()
    });
    table(
        &["`--threads`", "GiB/s", "CPU ms per GiB", "Cores used", "% in the busiest thread"],
        rows,
    );
}

fn consume_together(consumers: &mut [Consumer]) -> usize {
    let consume = |consumer: &mut Consumer| {
        repeat(Duration::from_millis(500), || consumer.fetch(1, 1 << 20, Duration::ZERO)).0
    };
    thread::scope(|scope| {
        let running: Vec<_> =
            consumers.iter_mut().map(|one| scope.spawn(|| consume(one))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}
