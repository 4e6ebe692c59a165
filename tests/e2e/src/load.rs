//! Producers that write a numbered sequence, and healthy consumers that check every record of it.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, sleep};
use std::time::{Duration, Instant};

use crate::{Message, Properties, eventually, java, librdkafka, unique};
use rdkafka::Message as _;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

pub const PARTITIONS: usize = 3;

/// In the key and the value of every record, so that a search for leaks has something to look for.
pub const MARK: &str = "Confidential";

/// Each partition gets this many records at this pace.
const BATCH: i64 = 5;
const PACE: Duration = Duration::from_millis(200);

/// Like clients older than KIP-899, these only ever retry the ports that they know.
pub const NEVER_BOOTSTRAP_AGAIN: (&str, &str) = ("metadata.recovery.strategy", "none");

/// The properties of the Java producers and consumers, and of a librdkafka consumer if there is one.
#[derive(Clone, Copy)]
pub struct Clients<'a> {
    pub java: Properties<'a>,
    pub librdkafka: Option<Properties<'a>>,
}

impl<'a> Clients<'a> {
    pub const OLD: Self = Self::both(&[NEVER_BOOTSTRAP_AGAIN]);

    pub const fn both(properties: Properties<'a>) -> Self {
        Self { java: properties, librdkafka: Some(properties) }
    }

    pub const fn java(java: Properties<'a>) -> Self {
        Self { java, librdkafka: None }
    }
}

/// The record that belongs at an offset. The producers are idempotent, so no other can be there.
fn numbered(partition: usize, offset: i64) -> (String, String) {
    let mut random = fastrand::Rng::with_seed(offset as u64 * PARTITIONS as u64 + partition as u64);
    let filling: String = (0..random.usize(50..400)).map(|_| random.alphanumeric()).collect();
    (format!("{MARK}-{partition}-{offset}"), format!("{MARK}-{filling}"))
}

pub struct Load {
    state: Arc<Mutex<State>>,
    threads: Vec<JoinHandle<()>>,
    /// One for each consumer.
    pub groups: Vec<String>,
}

#[derive(Default)]
struct State {
    /// How far each producer has got, counting the batch that it is sending.
    sent: [i64; PARTITIONS],
    /// Where the producers are to stop.
    end: Option<i64>,
    readers: Vec<Progress>,
    forgets_to_commit: bool,
    is_over: bool,
}

struct Progress {
    committed: [i64; PARTITIONS],
    committed_at: [Instant; PARTITIONS],
    longest_wait: Duration,
}

impl Load {
    pub fn start(bootstrap: &str, topic: &str, clients: Clients) -> Self {
        let mut load = Self { state: Arc::default(), threads: Vec::new(), groups: Vec::new() };
        let patient = [("delivery.timeout.ms", "600000"), ("max.block.ms", "600000")];
        // One each, so that a partition that is cut off doesn't hold up the others.
        for partition in 0..PARTITIONS {
            let producer = java::Producer::new(bootstrap, &[&patient, clients.java].concat());
            let (state, topic) = (Arc::clone(&load.state), topic.to_owned());
            load.threads.push(thread::spawn(move || write(&producer, &topic, partition, &state)));
        }
        for protocol in ["classic", "consumer"] {
            let properties = [&[("group.protocol", protocol)], clients.java].concat();
            load.add_reader(&format!("java-{protocol}"), |group| {
                java::Consumer::subscribed(bootstrap, group, topic, &properties)
            });
        }
        if let Some(properties) = clients.librdkafka {
            let properties = [&[("reconnect.backoff.max.ms", "1000")], properties].concat();
            load.add_reader("librdkafka", |group| {
                librdkafka::Consumer::subscribed(bootstrap, group, topic, &properties)
            });
        }
        load
    }

    fn add_reader<R: Reader>(&mut self, name: &str, subscribe: impl FnOnce(&str) -> R) {
        let (group, index) = (unique(name), self.groups.len());
        let (reader, state) = (subscribe(&group), Arc::clone(&self.state));
        state.lock().unwrap().readers.push(Progress {
            committed: [0; PARTITIONS],
            committed_at: [Instant::now(); PARTITIONS],
            longest_wait: Duration::ZERO,
        });
        self.groups.push(group);
        self.threads.push(thread::spawn(move || read(&reader, index, &state)));
    }

    /// Waits until records that are yet to be written have been read and committed everywhere.
    #[track_caller]
    pub fn await_flow(&self) {
        self.await_flow_on(&[0, 1, 2]);
    }

    #[track_caller]
    pub fn await_flow_on(&self, partitions: &[usize]) {
        let sent = self.state.lock().unwrap().sent;
        self.await_commits(|committed| partitions.iter().all(|&p| committed[p] > sent[p]));
    }

    /// Stops the producers, all at one offset, and gives it once every consumer has committed it.
    #[track_caller]
    pub fn rest(&self) -> i64 {
        let end = {
            let mut state = self.state.lock().unwrap();
            let furthest = *state.sent.iter().max().unwrap();
            *state.end.get_or_insert(furthest)
        };
        self.await_commits(|committed| *committed == [end; PARTITIONS]);
        end
    }

    /// Starts the producers again, and the measuring of [`Self::longest_wait`].
    pub fn resume(&self) {
        let mut state = self.state.lock().unwrap();
        state.end = None;
        for progress in &mut state.readers {
            progress.committed_at = [Instant::now(); PARTITIONS];
            progress.longest_wait = Duration::ZERO;
        }
    }

    /// The longest that one of this group's partitions went without a new commit.
    pub fn longest_wait(&self, group: &str) -> Duration {
        let index = self.groups.iter().position(|known| known == group);
        index.map_or(Duration::ZERO, |index| self.state.lock().unwrap().readers[index].longest_wait)
    }

    /// Gives the consumers a real bug.
    pub fn forget_to_commit(&self) {
        self.state.lock().unwrap().forgets_to_commit = true;
    }

    #[track_caller]
    fn await_commits(&self, suffice: impl Fn(&[i64; PARTITIONS]) -> bool) {
        eventually("the consumers to read and commit", || {
            assert!(!self.threads.iter().any(JoinHandle::is_finished), "a client has failed");
            self.state.lock().unwrap().readers.iter().all(|reader| suffice(&reader.committed))
        });
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        let mut state = self.state.lock().unwrap();
        state.is_over = true;
        if thread::panicking() {
            let committed = state.readers.iter().map(|reader| reader.committed);
            let committed: Vec<_> = self.groups.iter().zip(committed).collect();
            return eprintln!("--- load ---\nsent {:?}, committed {committed:?}", state.sent);
        }
        drop(state);
        for thread in self.threads.drain(..) {
            thread.join().expect("no client has failed");
        }
    }
}

fn write(producer: &java::Producer, topic: &str, partition: usize, state: &Mutex<State>) {
    loop {
        let (from, end) = match &mut *state.lock().unwrap() {
            State { is_over: true, .. } => return,
            State { sent, end, .. } => {
                let from = sent[partition];
                sent[partition] = end.unwrap_or(from + BATCH);
                (from, sent[partition])
            }
        };
        if from < end {
            let records = (from..end).map(|offset| numbered(partition, offset));
            let batch: Vec<_> = records.map(|(key, value)| Message::new(value).key(key)).collect();
            let stored = producer.send(topic, partition as i32, &batch);
            // The offset is -1 in the answer to a retry that the broker no longer remembers.
            assert!([from, -1].contains(&stored[0].offset), "{from} was stored as {:?}", stored[0]);
        }
        sleep(PACE);
    }
}

fn read(reader: &impl Reader, index: usize, state: &Mutex<State>) {
    let mut next = [0; PARTITIONS];
    loop {
        for (partition, offset, content) in reader.take() {
            // Kafka itself delivers again after a rebalance, so going back is no fault.
            assert!(offset <= next[partition], "{partition}: lost {}..{offset}", next[partition]);
            assert_eq!(content, numbered(partition, offset), "{partition}: altered {offset}");
            next[partition] = offset + 1;
        }
        let owes_commit = match &*state.lock().unwrap() {
            State { is_over: true, .. } => return,
            state => !state.forgets_to_commit && state.readers[index].committed != next,
        };
        if owes_commit && reader.commit_positions() {
            let progress = &mut state.lock().unwrap().readers[index];
            for partition in (0..PARTITIONS).filter(|&p| next[p] != progress.committed[p]) {
                let wait = progress.committed_at[partition].elapsed();
                progress.longest_wait = progress.longest_wait.max(wait);
                progress.committed_at[partition] = Instant::now();
            }
            progress.committed = next;
        }
        sleep(PACE / 2);
    }
}

/// Partition, offset, key and value.
type Taken = (usize, i64, (String, String));

trait Reader: Send + 'static {
    fn take(&self) -> Vec<Taken>;
    fn commit_positions(&self) -> bool;
}

impl Reader for java::Consumer {
    fn take(&self) -> Vec<Taken> {
        let records = self.poll(PACE).into_iter();
        records
            .map(|r| (r.partition as usize, r.offset, (r.key.unwrap(), r.value.unwrap())))
            .collect()
    }

    fn commit_positions(&self) -> bool {
        self.try_commit(None).inspect_err(|error| eprintln!("Java's commit: {error}")).is_ok()
    }
}

impl Reader for librdkafka::Consumer {
    fn take(&self) -> Vec<Taken> {
        let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap()).into_owned();
        // Its errors are lost connections, which it makes up for by itself.
        let records = std::iter::from_fn(|| self.poll(Duration::from_millis(10))).flatten();
        records
            .map(|r| (r.partition() as usize, r.offset(), (text(r.key()), text(r.payload()))))
            .collect()
    }

    fn commit_positions(&self) -> bool {
        match self.commit_consumer_state(CommitMode::Sync) {
            Ok(()) | Err(KafkaError::ConsumerCommit(RDKafkaErrorCode::NoOffset)) => true,
            Err(error) => {
                eprintln!("librdkafka's commit: {error}");
                false
            }
        }
    }
}
