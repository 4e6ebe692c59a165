//! What is kept about each group as a whole, and about its members whose traffic is seen.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{prefetch::Progress, rules::OffByOneEvidence, topics::TopicPartition};
use crate::{
    finding::{Kind, Severity},
    observation::{
        Client, ConnectionId, ErrorCode, Moment, Name, Partition, PerTopic, Subtopology, Timestamp,
    },
    snapshot::TopicCounters,
};

/// Kafka's default, for a member whose JoinGroup wasn't seen or whose broker sets it.
pub const DEFAULT_SESSION_TIMEOUT: Duration = Duration::from_secs(45);

#[derive(Debug, Default)]
pub struct Group {
    pub members: BTreeMap<Name, Member>,
    /// The partitions in which it has a place.
    pub keys: BTreeSet<TopicPartition>,
    /// When it last had a member or a place.
    pub active: Moment,
    /// Other users of the group protocol, such as Connect workers, are not reported.
    pub consumes: bool,
    /// Where its consumers keep their offsets.
    pub in_zookeeper: bool,
    pub description: Option<GroupDescription>,
    pub generation: Option<i32>,
    pub rebalances: Option<u64>,
    /// Commit requests by their error, if they had one.
    pub commits: BTreeMap<Option<ErrorCode>, u64>,
    pub counters: BTreeMap<Name, TopicCounters>,
    pub findings: BTreeMap<(Name, Kind, Severity), (u64, Timestamp)>,
    pub off_by_one: OffByOneEvidence,
    pub progress: BTreeMap<Client, Progress>,
}

#[derive(Debug)]
pub struct GroupDescription {
    pub state: Name,
    pub members: u64,
    pub at: Moment,
}

#[derive(Debug)]
pub struct Member {
    pub client: Client,
    pub connection: ConnectionId,
    pub protocol: Protocol,
    pub handover: Handover,
    /// lagtap has seen all of it since it joined, so a partition that it gains is new to it.
    pub joined_here: bool,
    pub session_timeout: Duration,
    /// The broker will have evicted it by then, unless it is heard from.
    pub expires: Moment,
    /// Its connections closed, so its partitions were marked as without a consumer.
    pub away: bool,
    pub generation: Option<i32>,
    pub holds: BTreeSet<TopicPartition>,
    /// Whether `holds` is its whole assignment, and not only what it was seen to commit.
    pub assignment_known: bool,
    pub unassigned_since: Moment,
    /// An assignment that has topic ids whose names are yet to be learnt.
    pub unresolved: Option<Vec<PerTopic<Partition>>>,
    /// Partitions taken from it that it may still commit, and when it gave each up, if it has.
    pub handing_over: BTreeMap<TopicPartition, Option<Moment>>,
    /// What it held before its assignment wasn't seen, so till then any commit may be a handover.
    pub may_hand_over_until: Option<Moment>,
    /// Partitions that it was reported for committing, since its last assignment.
    pub trespassed: BTreeSet<TopicPartition>,
    pub topology: Option<Vec<Subtopology>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Only its commits have been seen.
    Unknown,
    Classic,
    Consumer,
    Streams,
}

/// What a member does with its partitions when its group rebalances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handover {
    /// It gives up all of them before it rejoins, and starts afresh.
    Eager,
    /// It keeps reading those that stay, and gives up the rest after it has heard of it.
    Cooperative,
    Unknown,
}

impl Handover {
    pub fn of_assignor(name: &str) -> Self {
        match name {
            // The last is KafkaJS's.
            "range" | "roundrobin" | "sticky" | "RoundRobinAssigner" => Self::Eager,
            "cooperative-sticky" | "stream" => Self::Cooperative,
            _ => Self::Unknown,
        }
    }
}

impl Member {
    pub fn new(client: &Client, connection: ConnectionId, now: Moment) -> Self {
        Self {
            client: client.clone(),
            connection,
            protocol: Protocol::Unknown,
            handover: Handover::Unknown,
            joined_here: false,
            session_timeout: DEFAULT_SESSION_TIMEOUT,
            expires: now + DEFAULT_SESSION_TIMEOUT,
            away: false,
            generation: None,
            holds: BTreeSet::new(),
            assignment_known: false,
            unassigned_since: now,
            unresolved: None,
            handing_over: BTreeMap::new(),
            may_hand_over_until: None,
            trespassed: BTreeSet::new(),
            topology: None,
        }
    }

    /// Whether lagtap knows what it brings into a rebalance. An eager member brings nothing; any
    /// other may have had its partitions all along.
    pub fn is_past_known(&self) -> bool {
        self.assignment_known || self.joined_here || self.handover == Handover::Eager
    }

    /// The member has let go of every partition being handed over, but for those it `still_owns`.
    pub fn let_go(&mut self, still_owns: impl Fn(&TopicPartition) -> bool, now: Moment) {
        for (key, released) in &mut self.handing_over {
            if !still_owns(key) {
                released.get_or_insert(now);
            }
        }
    }
}
