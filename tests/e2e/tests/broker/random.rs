//! A seeded random history on real Kafka, with lagtap's time lag checked at every step.
//!
//! `SEED=n` plays another history.

use std::collections::BTreeSet;
use std::time::Duration;

use lagtap_e2e::java::Consumer;
use lagtap_e2e::{Lagtap, Message, Record, Row, eventually_some, now_ms};

use crate::scene::{QUICK_PROBES, Scene, number_from_env, timed};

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
    start: i64,
    /// Offsets whose key has come again, so that the cleaner may have removed them.
    superseded: BTreeSet<i64>,
    began: i64,
    next_age_ms: f64,
    committed: i64,
    paused: bool,
    exact: usize,
    marked: usize,
}

impl History {
    fn begin(seed: u64) -> Self {
        let scene = Scene::segmented(&[QUICK_PROBES, &["--stall-after", "1h"]]);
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
            start: 0,
            superseded: BTreeSet::new(),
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
        let key = self.log[victim as usize].key.clone();
        let namesakes = self.log.iter().filter(|record| record.key == key);
        self.superseded.extend(namesakes.map(|record| record.offset));
        self.produce(key);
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
        self.start = last;
    }

    /// Moves the log start to near the commit, which is often inside a batch.
    fn delete(&mut self) {
        let before = self.committed + self.random.i64(-2..4);
        self.start = before.clamp(self.start, self.end() - 1);
        self.scene.kafka.admin().delete_records(&self.scene.topic, 0, self.start);
    }

    /// The backlog may count records that lagtap can't know to be gone, but it leaves none out.
    fn check_backlog(&self, name: &str, row: &Row) {
        let offsets = self.committed.max(self.start)..self.end();
        let existing = offsets.filter(|offset| !self.superseded.contains(offset)).count() as i64;
        let right = existing..=self.end() - self.committed;
        let is_right = row.int("lag_records").is_some_and(|records| right.contains(&records));
        assert!(is_right, "{name}'s backlog isn't within {right:?}: {row:?}");
    }

    /// The consumer's only fault is to be slow, and what it was given wasn't lost.
    fn check_findings(&self) {
        let received = self.consumer.received();
        for finding in self.scene.lagtap.warnings() {
            assert_eq!(finding.kind, "retention_loss", "{finding:?}");
            let lost = finding.range();
            assert!(lost.end <= self.start, "{finding:?}");
            assert!(!received.iter().any(|record| lost.contains(&record.offset)), "{finding:?}");
        }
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
                let is_current = about == (Some(self.committed), Some(self.end()))
                    && row.int("last_stable_offset").is_none_or(|stable| stable == self.end());
                (is_current && row.number("lag_seconds").is_some()).then_some((row, right))
            });
            self.check_backlog(name, &row);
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
    let seed = number_from_env("SEED", 1);
    let mut history = History::begin(seed);
    for step in 0..STEPS {
        let (name, act): (_, fn(&mut History)) = match history.random.u8(..21) {
            0..3 => ("produce", |history| _ = history.produce(None)),
            3..10 => ("fetch", History::fetch),
            10..15 => ("commit", History::commit),
            15..17 => ("pause or resume", History::pause_or_resume),
            17..19 => ("compact", History::compact),
            19 => ("delete", History::delete),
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
    history.check_findings();
    let History { exact, marked, .. } = history;
    println!("{exact} exact readings and {marked} marked ones");
    assert!(exact >= STEPS / 4, "marking nearly everything is no way to be right");
    assert!(marked > 0, "the history never hid a record from lagtap");
}
