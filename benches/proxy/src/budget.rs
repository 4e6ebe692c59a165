//! What `--max-memory` costs a reader that keeps up, on loopback and over a long link.

use std::{fs, time::Duration};

use crate::{
    link,
    machine::{self, Cores, MIB},
    report::{figure, median, table},
    route::{Route, interleaved},
    synthetic::{Broker, Consumer, Topic},
    traffic::repeat,
};

const ROUND_TRIP: Duration = Duration::from_millis(50);
const BUDGET: &[&str] = &["--max-memory", "96MiB"];
const FETCH: usize = 48 << 20;
const STALLED: usize = 30;

pub fn measure() {
    machine::prepare(Cores::Both);
    link::lay(ROUND_TRIP);
    // Unless a broker is tuned for such a link, its own buffer is the limit.
    let (send_buffers, roomy) = ("/proc/sys/net/ipv4/tcp_wmem", "4096 16384 33554432");
    let usual = fs::read_to_string(send_buffers).unwrap();
    let rows = [
        ("Loopback", "127.0.0.1", &*usual, 9, 250),
        ("50 ms round trip", link::FAR_HOST, &usual, 3, 500),
        ("The same, from a send buffer of 32 MiB", link::FAR_HOST, roomy, 3, 500),
    ]
    .map(|(name, host, sizes, rounds, millis)| {
        fs::write(send_buffers, sizes).unwrap();
        let speeds = speeds(host, rounds, Duration::from_millis(millis));
        [name.into()].into_iter().chain(speeds.map(figure)).collect()
    });
    fs::write(send_buffers, usual).unwrap();
    let stalled = format!("With it, beside {STALLED} stalled readers");
    table(&["A reader's MiB/s", "No limit", "`--max-memory 96MiB`", &stalled], rows);
}

fn speeds(host: &'static str, rounds: usize, turn: Duration) -> [f64; 3] {
    let broker = Broker::start_on(host, None);
    let mut numbers = 0..;
    let mut lanes = [(&[][..], 0), (BUDGET, 0), (BUDGET, STALLED)].map(|(options, stalled)| {
        let route = Route::lagtap(&broker.address(), options);
        let mut join = || {
            let topic = Topic { number: numbers.next().unwrap(), ..Topic::endless(16 << 10) };
            Consumer::join(&route, topic)
        };
        let mut consumers: Vec<_> = (0..=stalled).map(|_| join()).collect();
        let mut reader = consumers.pop().unwrap();
        consumers.iter_mut().for_each(|stalled| stalled.ask(1, FETCH));
        repeat(turn, || reader.fetch(1, FETCH, Duration::ZERO));
        (route, consumers, reader, Vec::new())
    });
    for lane in interleaved(lanes.len(), rounds) {
        let (.., reader, speeds) = &mut lanes[lane];
        // A connection that has been idle starts slowly.
        reader.fetch(1, FETCH, Duration::ZERO);
        let (bytes, micros) = repeat(turn, || reader.fetch(1, FETCH, Duration::ZERO));
        speeds.push(bytes as f64 / MIB * 1e6 / micros.iter().sum::<f64>());
    }
    lanes.map(|(.., speeds)| median(&speeds))
}
