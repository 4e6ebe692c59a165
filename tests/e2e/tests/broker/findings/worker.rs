//! Correct consumers that run by themselves, a producer that keeps them busy, and their check-up.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use lagtap_e2e::java::{Jvm, Remote, merged};
use lagtap_e2e::{Lagtap, Message, Properties, Record, eventually, eventually_eq, librdkafka};
use rdkafka::Message as _;
use rdkafka::consumer::{CommitMode, Consumer as _};
use serde::Serialize;

use super::app::Client;
use crate::scene::Scene;

/// Longer than the `--stall-after` of [`super::verdict::PATIENT`].
pub const QUIET_SPELL: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Commits {
    Auto,
    #[default]
    Sync,
    Async,
}

/// As in `PollLoop.java`.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Habits {
    pub commits: Commits,
    pub millis_per_record: u64,
    /// Java only.
    pub resume_at: Option<i64>,
}

/// A member of the scene's group. On drop it commits and leaves.
pub enum Worker {
    Java(Remote),
    Librdkafka { _turns: Turns, consumer: Arc<librdkafka::Consumer>, log: Arc<Mutex<Vec<Record>>> },
}

impl Worker {
    pub fn start(
        client: Client,
        scene: &Scene,
        lagtap: &Lagtap,
        habits: Habits,
        properties: Properties,
    ) -> Self {
        let auto = (habits.commits == Commits::Auto).to_string();
        let common = [client.protocol(), ("enable.auto.commit", &auto)];
        let properties = [&common, properties].concat();
        let bootstrap = lagtap.bootstrap();
        if client.is_java {
            let heartbeats: Properties =
                if client.is_classic { &[("heartbeat.interval.ms", "500")] } else { &[] };
            let group = java_group(&bootstrap, &scene.group);
            let settings = merged(&[&group, heartbeats, &properties]);
            return Self::Java(Jvm::shared().create("PollLoop", (settings, &*scene.topic, habits)));
        }
        // Closing polls, and would otherwise store the offsets of records that it throws away.
        let properties = [&properties[..], &[("enable.auto.offset.store", "false")]].concat();
        let consumer =
            librdkafka::Consumer::subscribed(&bootstrap, &scene.group, &scene.topic, &properties);
        let consumer = Arc::new(consumer);
        let log = Arc::<Mutex<Vec<Record>>>::default();
        let (polled, logged) = (Arc::clone(&consumer), Arc::clone(&log));
        let turns = Turns::start(move || {
            let batch = work(&polled, habits);
            logged.lock().unwrap().extend(batch);
        });
        Self::Librdkafka { _turns: turns, consumer, log }
    }

    pub fn processed(&self) -> Vec<Record> {
        match self {
            Self::Java(remote) => remote.call("processed", ()),
            Self::Librdkafka { log, .. } => log.lock().unwrap().clone(),
        }
    }

    /// Leaves the group, and gives all that it has processed.
    pub fn stop(self) -> Vec<Record> {
        match self {
            Self::Java(remote) => remote.call("stop", ()),
            Self::Librdkafka { _turns: turns, log, .. } => {
                drop(turns);
                log.lock().unwrap().clone()
            }
        }
    }

    /// How many partitions it holds.
    pub fn held(&self) -> usize {
        match self {
            Self::Java(remote) => remote.call("held", ()),
            Self::Librdkafka { consumer, .. } => consumer.assignment().unwrap().count(),
        }
    }
}

/// The settings that put a Java consumer in a group, from the start of its topic.
pub fn java_group<'a>(bootstrap: &'a str, group: &'a str) -> [(&'a str, &'a str); 3] {
    [("bootstrap.servers", bootstrap), ("group.id", group), ("auto.offset.reset", "earliest")]
}

/// Processes what has come, up to a second's worth, and commits.
fn work(consumer: &librdkafka::Consumer, habits: Habits) -> Vec<Record> {
    let (began, mut batch) = (Instant::now(), Vec::new());
    while began.elapsed() < Duration::from_secs(1)
        && let Some(Ok(message)) = consumer.poll(Duration::from_millis(100))
    {
        thread::sleep(Duration::from_millis(habits.millis_per_record));
        let (topic, partition, offset) =
            (message.topic().into(), message.partition(), message.offset());
        batch.push(Record { topic, partition, offset, timestamp: 0, key: None, value: None });
        // This fails for a partition that has been revoked, whose next owner reads the record again.
        let _ = consumer.store_offset_from_message(&message);
    }
    if !batch.is_empty() && habits.commits != Commits::Auto {
        let mode =
            if habits.commits == Commits::Sync { CommitMode::Sync } else { CommitMode::Async };
        // One that a rebalance refuses is covered by the next, or the records are read again.
        let _ = consumer.commit_consumer_state(mode);
    }
    batch
}

/// A thread that does one thing again and again, until this is dropped.
pub struct Turns {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Turns {
    pub fn start(mut turn: impl FnMut() + Send + 'static) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        let thread = thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                turn();
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for Turns {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let ended = self.thread.take().unwrap().join();
        assert!(ended.is_ok() || thread::panicking(), "the background thread failed");
    }
}

/// Writes to each partition twice a second, straight to the brokers.
pub fn traffic(scene: &Scene, partitions: i32) -> Turns {
    traffic_every(Duration::from_millis(500), scene, partitions)
}

pub fn traffic_every(interval: Duration, scene: &Scene, partitions: i32) -> Turns {
    let producer = librdkafka::Producer::new(&scene.kafka.bootstrap(), &[]);
    let topic = scene.topic.to_string();
    Turns::start(move || {
        for partition in 0..partitions {
            producer.send(&topic, partition, &Message::many(2));
        }
        thread::sleep(interval);
    })
}

/// Waits until the workers hold all the partitions, each some, and each has processed more records.
#[track_caller]
pub fn await_all_busy(workers: &[&Worker], partitions: usize) {
    eventually("the partitions to be shared out", || {
        let held: Vec<_> = workers.iter().map(|worker| worker.held()).collect();
        !held.contains(&0) && held.iter().sum::<usize>() == partitions
    });
    for worker in workers {
        let before = worker.processed().len();
        eventually("more records", || worker.processed().len() > before);
    }
}

/// Between them the logs have every offset from 0 to the end of each partition.
#[track_caller]
pub fn assert_nothing_was_missed(scene: &Scene, partitions: i32, logs: &[Vec<Record>]) {
    let seen: BTreeSet<_> = logs.iter().flatten().map(|r| (r.partition, r.offset)).collect();
    let ends =
        (0..partitions).map(|partition| scene.kafka.admin().log_end(&scene.topic, partition));
    assert_eq!(seen.len() as i64, ends.sum::<i64>());
}

/// Waits until each partition is followed by one of the lagtaps alone, which has seen its consumer
/// fetch up to the log's end and commit what the broker has stored. So their silence is no blindness.
#[track_caller]
pub fn await_drained(scene: &Scene, topic: &str, partitions: i32, lagtaps: &[&Lagtap]) {
    let admin = scene.kafka.admin();
    for partition in 0..partitions {
        eventually_eq(&format!("{topic}/{partition} to be drained"), Ok(()), || {
            let stored = admin.committed(&scene.group, topic, partition);
            let truth = [stored, Some(admin.log_end(topic, partition)), Some(0)];
            let rows =
                lagtaps.iter().map(|lagtap| lagtap.partition(&scene.group, topic, partition));
            let seen: Vec<_> = rows
                .filter(|row| row.0["consumer"] == "present")
                .map(|row| {
                    ["committed_offset", "position_offset", "lag_records"].map(|n| row.int(n))
                })
                .collect();
            if stored.is_some() && seen == [truth] { Ok(()) } else { Err((truth, seen)) }
        });
    }
}

/// None of the lagtaps has warned, and none does once `--stall-after` has had time to run out.
#[track_caller]
pub fn assert_quiet(lagtaps: &[&Lagtap]) {
    assert_quiet_for(QUIET_SPELL, lagtaps);
}

#[track_caller]
pub fn assert_quiet_for(spell: Duration, lagtaps: &[&Lagtap]) {
    // Findings are kept once resolved, so a look at the end sees them all.
    thread::sleep(spell);
    let warnings: Vec<_> = lagtaps.iter().flat_map(|lagtap| lagtap.warnings()).collect();
    assert_eq!(warnings, []);
}
