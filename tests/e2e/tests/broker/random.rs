//! A seeded random history on real Kafka, with lagtap's time lag checked at every step.
//!
//! `SEED=n` plays another history.

use lagtap_e2e::java::Consumer;
use lagtap_e2e::{Lagtap, Message, Record, eventually_some, now_ms};
use std::time::Duration;

use crate::scene::{QUICK_PROBES, Scene, timed};

const STEPS: usize = 70;

/// Each batch is this much as old as the one before, so that mistaking one for the next is an error
/// well above the 1 % allowed.
const AGE_RATIO: f64 = 0.96;

struct History {
    consumer: Consumer,
    /// Knows only what its probes find, where the scene's lagtap also sees the traffic.
    watch: Lagtap,
    scene: Scene,
    random: fastrand::Rng,
    /// Every record ever written, whether or not it still exists. The truth.
    log: Vec<Record>,
    began: i64,
    next_age_ms: f64,
    committed: i64,
    paused: bool,
    exact: usize,
    marked: usize,
}

impl History {
    fn begin(seed: u64) -> Self {
        let scene = Scene::segmented(&[QUICK_PROBES]);
        let watch = Lagtap::watch(
            &scene.kafka.bootstrap(),
            &["--groups", &scene.group, "--probe-interval", "200ms"],
        );
        // One batch to a fetch, so that the consumer is often behind.
        let small_fetches = [
            ("max.partition.fetch.bytes", "1"),
            ("max.poll.records", "4"),
            ("fetch.max.wait.ms", "100"),
        ];
        let mut history = Self {
            consumer: scene.consumer(&small_fetches),
            watch,
            scene,
            random: fastrand::Rng::with_seed(seed),
            log: Vec::new(),
            began: now_ms(),
            next_age_ms: 20_000_000.0,
            committed: 0,
            paused: false,
            exact: 0,
            marked: 0,
        };
        history.produce(None);
        history.consumer.consume(1);
        history.consumer.commit_at(&history.scene.topic, 0, 0);
        history
    }

    fn end(&self) -> i64 {
        self.log.len() as i64
    }

    /// Appends a batch, in a segment of its own, and gives its first offset.
    fn produce(&mut self, first_key: Option<String>) -> i64 {
        let mut messages = Message::many(self.random.usize(1..=6));
        let spans_long = self.random.u8(..3) == 0;
        for message in &mut messages {
            message.timestamp = Some(self.began - self.next_age_ms as i64);
            self.next_age_ms *= if spans_long { AGE_RATIO } else { 1.0 };
        }
        self.next_age_ms *= AGE_RATIO;
        messages[0].key = first_key.or(messages[0].key.take());
        let first = self.end();
        self.log.extend(self.scene.topic.send(0, &messages));
        first
    }

    fn fetch(&mut self) {
        let position = self.consumer.position(&self.scene.topic, 0);
        if self.paused || position == self.end() {
            self.consumer.poll(Duration::ZERO);
        } else {
            self.consumer.consume(1);
        }
    }

    fn commit(&mut self) {
        let position = self.consumer.position(&self.scene.topic, 0);
        self.committed = self
            .random
            .i64(self.committed..=position)
            .max(self.random.i64(self.committed..=position));
        self.consumer.commit_at(&self.scene.topic, 0, self.committed);
    }

    fn pause_or_resume(&mut self) {
        self.paused = !self.paused;
        let toggle = if self.paused { Consumer::pause } else { Consumer::resume };
        toggle(&self.consumer, &self.scene.topic, &[0]);
    }

    /// Has the cleaner remove a record at or just after the commit.
    fn compact(&mut self) {
        self.produce(None);
        let victim = (self.committed + self.random.i64(0..3)).min(self.end() - 1);
        self.produce(self.log[victim as usize].key.clone());
        self.produce(None);
        self.scene.topic.compact_away(0, victim);
        self.scene.topic.configure(&[("cleanup.policy", "delete")]);
    }

    /// Has retention remove all but the last segment.
    fn expire(&mut self) {
        self.produce(None);
        let last = self.produce(None);
        self.scene.topic.expire_to(0, last, &[("retention.bytes", "1")]);
        self.scene.topic.configure(&[("retention.bytes", "-1")]);
    }

    /// Checks each lagtap's first reading that is about the present commit and log end.
    fn check(&mut self) {
        let Scene { group, topic, lagtap, .. } = &self.scene;
        let waiting = self.log.get(self.committed as usize);
        for (name, lagtap) in [("proxy", lagtap), ("watch", &self.watch)] {
            let (row, right) = eventually_some(&format!("{name} to be up to date"), || {
                let timestamp = waiting.map_or_else(now_ms, |record| record.timestamp);
                let (row, right) = timed(timestamp, || lagtap.partition(group, topic, 0));
                let about = (row.int("committed_offset"), row.int("log_end_offset"));
                let is_current = about == (Some(self.committed), Some(self.end()));
                (is_current && row.number("lag_seconds").is_some()).then_some((row, right))
            });
            let lag = row.number("lag_seconds").unwrap();
            if row.int("lag_seconds_is_lower_bound") == Some(0) {
                assert!(
                    right.contains(&lag),
                    "{name} gives {lag} as exact, and {right:?} is right: {row:?}"
                );
                self.exact += usize::from(waiting.is_some());
            } else {
                assert!(
                    lag <= *right.end(),
                    "{name}'s lower bound of {lag} is above {right:?}: {row:?}"
                );
                self.marked += 1;
            }
        }
    }
}

#[test]
fn time_lag_is_right_or_marked_as_a_lower_bound_whatever_happens() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    let mut history = History::begin(seed);
    for step in 0..STEPS {
        let (name, act): (_, fn(&mut History)) = match history.random.u8(..20) {
            0..3 => ("produce", |history| _ = history.produce(None)),
            3..10 => ("fetch", History::fetch),
            10..15 => ("commit", History::commit),
            15..17 => ("pause or resume", History::pause_or_resume),
            17..19 => ("compact", History::compact),
            _ => ("expire", History::expire),
        };
        act(&mut history);
        println!(
            "seed {seed}, step {step}: {name}; committed {}, end {}",
            history.committed,
            history.end()
        );
        history.check();
    }
    let History { exact, marked, .. } = history;
    println!("{exact} exact readings and {marked} marked ones");
    assert!(exact >= STEPS / 4, "marking nearly everything is no way to be right");
    assert!(marked > 0, "the history never hid a record from lagtap");
}
