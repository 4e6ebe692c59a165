//! `make soak`: the other tests' faults at random, for as long as `SOAK_MINUTES` says.
//!
//! Two lagtaps share one cluster and its faults. One is never restarted, so that a leak adds up. The
//! other is under SASL, and is the one that is killed.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use lagtap_e2e::java::Consumer;
use lagtap_e2e::load::{Clients, PARTITIONS};
use lagtap_e2e::stage::{Stage, proxy};
use lagtap_e2e::usage;
use lagtap_e2e::{Cluster, Lagtap, Listener, eventually, holds_for, sasl, scratch_dir, unique};

use crate::cable::Frame;
use crate::fleet::{BROKERS, Fleet, IMPATIENT};
use crate::process::{DAMAGE, Victim, await_state};

/// The run is reported in this many periods. The first is lagtap's time to warm up.
const PERIODS: usize = 6;

/// From the second period to the last, the medians may rise by this much: allocator noise, and the
/// few connections that clients open or let go at their own whim.
const MEMORY_SLACK_KIB: u64 = 1024;
const DESCRIPTOR_SLACK: u64 = 12;

/// Quiet traffic between faults, which gives a false timer the time to run out.
const LONGEST_CALM_MS: u64 = 6000;

struct Soak {
    steady: Victim,
    killed: Stage,
    state: PathBuf,
    fleet: Fleet,
}

type Fault = (&'static str, fn(&mut Soak));

const FAULTS: [Fault; 15] = [
    ("kill -9", |soak| soak.killed.lagtap.restart()),
    ("kill -9 with a damaged state", |soak| {
        fs::write(await_state(&soak.state), pick(&DAMAGE)).unwrap();
        soak.killed.lagtap.restart();
    }),
    ("kill -9 with a broker down", |soak| {
        soak.fleet.restart(pick(&BROKERS), || soak.killed.lagtap.restart());
    }),
    ("broker restart", |soak| {
        soak.fleet.restart(pick(&BROKERS), || soak.steady.stage.load.await_flow());
    }),
    ("leader moves", |soak| soak.fleet.move_leaders([(); PARTITIONS].map(|()| pick(&BROKERS)))),
    ("coordinator move", |soak| soak.fleet.move_coordinators(pick(&BROKERS))),
    ("broker added", |soak| soak.fleet.add_broker(|| soak.steady.stage.load.await_flow())),
    ("new broker address", |soak| soak.fleet.change_address()),
    ("black-holed broker", |soak| soak.fleet.black_hole(&soak.steady.stage)),
    ("cut towards a broker", |soak| soak.fleet.cut(&[pick(&Frame::ALL)])),
    ("cut towards a client", |soak| soak.steady.cable.cut(pick(&Frame::ALL))),
    ("panic in the tap", |soak| soak.steady.panic_in("tap")),
    ("full engine queue", |soak| soak.steady.fill_the_queue()),
    ("scraper that never reads", |soak| soak.steady.scrape_without_reading()),
    ("no file descriptors", |soak| soak.steady.run_out_of_descriptors()),
];

/// It empties the lag state, and would hide a leak there. So it comes only in the first period.
const ENGINE_PANIC: Fault = ("panic in the engine", |soak| soak.steady.panic_in("engine"));

fn pick<T: Copy>(choices: &[T]) -> T {
    *fastrand::choice(choices).unwrap()
}

impl Soak {
    fn start() -> Self {
        let (mut fleet, state) = (Fleet::start(), scratch_dir());
        let steady = Victim::start(&fleet.kafka, IMPATIENT);
        let credentials = crate::sasl::credentials("SCRAM-SHA-256");
        let mut options: Vec<_> = credentials.iter().map(String::as_str).collect();
        options.extend(["--state-dir", state.to_str().unwrap()]);
        let lagtap = proxy(&fleet.kafka.bootstrap_on(Listener::Sasl), &options);
        let java = [sasl::JAVA_PLAIN, IMPATIENT.java].concat();
        let killed = Stage::new(&fleet.kafka, lagtap, Clients::java(&java));
        fleet.carry(&steady.stage);
        fleet.carry(&killed);
        fleet.change_address();
        let mut soak = Self { steady, killed, state, fleet };
        soak.settle("the first new address");
        soak
    }

    fn settle(&mut self, after: &str) {
        self.steady.stage.settle(after);
        self.killed.settle(after);
    }
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text}")))
}

fn median(mut values: Vec<u64>) -> u64 {
    values.sort_unstable();
    values[values.len() / 2]
}

#[test]
#[ignore = "takes half an hour: make soak"]
fn random_faults_leave_memory_and_descriptors_flat() {
    let minutes = setting("SOAK_MINUTES").unwrap_or(30);
    let seed = setting("SOAK_SEED").unwrap_or_else(|| fastrand::u64(..));
    eprintln!("SOAK_SEED={seed}");
    let mut order = fastrand::Rng::with_seed(seed);
    let mut soak = Soak::start();

    // Dealt like cards, so that every fault comes about equally often.
    let mut deck = vec![ENGINE_PANIC];
    let mut played = BTreeMap::<_, u32>::new();
    let mut periods = Vec::new();
    let start = Instant::now();
    for period in 1..=PERIODS as u32 {
        let (mut memory, mut descriptors) = (Vec::new(), Vec::new());
        let end = start + Duration::from_secs(60 * minutes) * period / PERIODS as u32;
        while memory.is_empty() || Instant::now() < end {
            if deck.is_empty() {
                deck = FAULTS.into();
                order.shuffle(&mut deck);
            }
            let (name, play) = deck.pop().unwrap();
            eprintln!("{:.0?}: {name}", start.elapsed());
            play(&mut soak);
            *played.entry(name).or_default() += 1;
            std::thread::sleep(Duration::from_millis(order.u64(..LONGEST_CALM_MS)));
            soak.settle(name);
            // The rest of the resident set is code, which the kernel may drop and so hide a leak.
            memory.push(usage::memory(&soak.steady.stage.lagtap, "RssAnon"));
            descriptors.push(usage::descriptors(&soak.steady.stage.lagtap));
        }
        periods.push((median(memory), median(descriptors)));
        eprintln!("period {period}: (KiB, descriptors) = {periods:?}");
    }

    let Soak { steady, killed, .. } = soak;
    let records = (steady.stage.load.rest() + killed.load.rest()) * PARTITIONS as i64;
    let stalls = steady.stage.stalls.len() + killed.stalls.len();
    println!("{:.0?}, {} faults: {played:#?}", start.elapsed(), played.values().sum::<u32>());
    println!("{records} records, none lost or altered; {stalls} true stalls, no other finding");
    println!("median (anonymous resident KiB, descriptors) by period: {periods:?}");
    steady.stage.finish();
    killed.finish();
    let (warm, last) = (periods[1], periods[PERIODS - 1]);
    assert!(last.0 <= warm.0 + MEMORY_SLACK_KIB, "memory grew");
    assert!(last.1 <= warm.1 + DESCRIPTOR_SLACK, "descriptors grew");
}

#[test]
#[ignore = "takes four minutes: make soak"]
fn a_join_that_the_broker_holds_for_minutes_is_answered() {
    let (kafka, group) = (Cluster::builder().start(), unique("billing"));
    let topic = kafka.topic("orders", 2);
    let lagtap = Lagtap::proxy(&kafka.bootstrap(), &[]);
    let member = || Consumer::subscribed(&lagtap.bootstrap(), &group, &topic, &[]);
    let joins = || lagtap.metrics().sum("lagtap_requests_total", &[("api", "JoinGroup")]);

    // The broker answers the second member only once the first has polled, and so joined again.
    let first = member();
    first.keep_polling();
    eventually("the first assignment", || first.held().len() == 2);
    first.stop_polling();
    let (second, before) = (member(), joins());
    second.keep_polling();
    // The first only fetches a member id.
    eventually("the second member's join", || joins() == before + 2.0);
    holds_for(Duration::from_secs(200), "one join is held", || {
        std::thread::sleep(Duration::from_secs(5));
        joins() == before + 2.0 && second.held().is_empty()
    });
    first.keep_polling();
    eventually("the second assignment", || second.held().len() == 1);
    assert_eq!(second.metric("connection-close-total"), 0.0);
}
