//! A member of a group whose traffic passes through this lagtap.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound::{Excluded, Unbounded},
    time::Duration,
};

use super::{
    keys::TopicPartition,
    ownership::{Holder, Role},
    position::Start,
};
use crate::types::observation::{
    Client, ConnectionId, GroupType, Moment, Name, Partition, PerTopic, Subtopology,
};

/// Kafka's default, for a member whose JoinGroup wasn't seen or whose broker sets it.
pub const DEFAULT_SESSION_TIMEOUT: Duration = Duration::from_secs(45);

/// The default `max.poll.interval.ms`, within which a member must give up a revoked partition.
const LONGEST_HANDOVER: Duration = Duration::from_secs(300);

/// A commit that was on its way when the member let go of the partition still hands it over.
const HANDOVER_GRACE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Member {
    client: Client,
    connection: ConnectionId,
    /// `None` while only its commits have been seen.
    protocol: Option<GroupType>,
    handover: Handover,
    /// `Fresh` if lagtap has seen all of it since it joined.
    followed: Start,
    session_timeout: Duration,
    /// The broker will have evicted it by then, unless it is heard from.
    expires: Moment,
    away: bool,
    generation: Option<i32>,
    assignment: Assignment,
    unassigned_since: Moment,
    unresolved: Option<Vec<PerTopic<Partition>>>,
    /// Partitions taken from it that it may still commit, and when it gave each up, if it has.
    handing_over: BTreeMap<TopicPartition, Option<Moment>>,
    /// What it held before its assignment wasn't seen, so till then any commit may be a handover.
    may_hand_over_until: Option<Moment>,
    topology: Option<Vec<Subtopology>>,
    subscription: Vec<Name>,
    max_poll_interval: Option<Duration>,
    assigned: Moment,
    heard: Moment,
    met: Moment,
    /// The part that it has in a rebalance that is under way, and when that began for it.
    rebalance: Option<(RebalanceRole, Moment)>,
    /// It has said why it leaves (KIP-800).
    explained: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RebalanceRole {
    /// It has been asked to rejoin or to give partitions up, and hasn't.
    HoldingUp,
    /// It has rejoined, and the coordinator hasn't answered.
    Waiting,
}

#[derive(Clone, Debug, Default)]
pub struct Assignment {
    pub partitions: BTreeSet<TopicPartition>,
    pub extent: Extent,
}

/// Whether a set of partitions is all that a member holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// The assignment wasn't seen, or some topic in it couldn't be named.
    #[default]
    Partial,
}

/// What a member does with its partitions when its group rebalances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Handover {
    /// It gives up all of them before it rejoins, and starts afresh.
    Eager,
    /// It keeps reading those that stay, and gives up the rest after it has heard of it.
    Cooperative,
    Unknown,
}

/// How a member came through a rebalance.
#[derive(Clone, Copy, Debug)]
pub struct Rejoin {
    /// How it goes on with the partitions that it already had; `None` if undisturbed.
    pub kept: Option<Start>,
    /// It missed no generation, in which others may have had its partitions.
    pub unbroken: bool,
}

impl Assignment {
    pub fn is_whole(&self) -> bool {
        self.extent == Extent::Whole
    }
}

impl Handover {
    fn of_assignor(name: &str) -> Self {
        match name {
            // The last is KafkaJS's.
            "range" | "roundrobin" | "sticky" | "RoundRobinAssigner" => Self::Eager,
            "cooperative-sticky" | "stream" => Self::Cooperative,
            _ => Self::Unknown,
        }
    }
}

/// What is known.
impl Member {
    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn connection(&self) -> ConnectionId {
        self.connection
    }

    pub fn protocol(&self) -> Option<GroupType> {
        self.protocol
    }

    pub fn generation(&self) -> Option<i32> {
        self.generation
    }

    pub fn partitions(&self) -> &BTreeSet<TopicPartition> {
        &self.assignment.partitions
    }

    /// Those of its partitions, found without going through them all.
    pub fn topics(&self) -> impl Iterator<Item = &Name> {
        let all = self.partitions();
        let next = |(topic, _): &&TopicPartition| {
            all.range((Excluded((topic.clone(), Partition(i32::MAX))), Unbounded)).next()
        };
        std::iter::successors(all.first(), next).map(|(topic, _)| topic)
    }

    /// [`Self::partitions`] is its whole assignment, and not only what it was seen to commit.
    pub fn is_assignment_known(&self) -> bool {
        self.assignment.is_whole()
    }

    /// It is connected, and only a description of its group can say what it holds.
    pub fn awaits_description(&self) -> bool {
        !self.is_assignment_known() && !self.away
    }

    /// When it was met, or observations of it were last lost.
    pub fn unassigned_since(&self) -> Moment {
        self.unassigned_since
    }

    /// Whether lagtap has followed it since it joined, or only from midway.
    pub fn followed(&self) -> Start {
        self.followed
    }

    /// Its connections closed, so its partitions were marked as without a consumer.
    pub fn is_away(&self) -> bool {
        self.away
    }

    /// The longest that a client in good health leaves between two heartbeats.
    pub fn heartbeat_interval(&self) -> Duration {
        self.session_timeout / 3
    }

    pub fn is_expired(&self, now: Moment) -> bool {
        now > self.expires
    }

    /// An assignment that has topic ids whose names are yet to be learnt.
    pub fn unresolved(&self) -> Option<&Vec<PerTopic<Partition>>> {
        self.unresolved.as_ref()
    }

    pub fn rebalance(&self) -> Option<(RebalanceRole, Moment)> {
        self.rebalance
    }

    pub fn heard(&self) -> Moment {
        self.heard
    }

    /// For how long it has been a member, if its joining was seen.
    pub fn stay(&self, now: Moment) -> Option<Duration> {
        (self.followed == Start::Fresh).then(|| now.since(self.met))
    }

    /// When it was last given an assignment.
    pub fn assigned(&self) -> Moment {
        self.assigned
    }

    /// The topics that it names. Empty if its joining wasn't seen.
    pub fn subscription(&self) -> &[Name] {
        &self.subscription
    }

    /// Its `max.poll.interval.ms`, if it is leaving without a reason and has been a member that long.
    pub fn may_have_overrun(&self, now: Moment) -> Option<Duration> {
        self.max_poll_interval
            .filter(|&interval| !self.explained && now.since(self.assigned) >= interval)
    }

    pub fn topology(&self) -> &[Subtopology] {
        self.topology.as_deref().unwrap_or_default()
    }

    /// Whether lagtap knows what it brings into a rebalance. An eager member brings nothing; any
    /// other may have had its partitions all along.
    pub fn is_past_known(&self) -> bool {
        self.is_assignment_known()
            || self.followed == Start::Fresh
            || self.handover == Handover::Eager
    }

    /// It held the partition, or was handing it over, when it sent a commit at `asked`.
    pub fn may_commit(&self, key: &TopicPartition, asked: Moment) -> bool {
        let released = self.handing_over.get(key);
        self.partitions().contains(key)
            || released.is_some_and(|at| at.is_none_or(|at| asked <= at + HANDOVER_GRACE))
    }

    /// It may be handing over partitions that lagtap never knew it to hold.
    pub fn may_hand_over_any(&self, asked: Moment) -> bool {
        self.may_hand_over_until > Some(asked)
    }
}

/// How it changes.
impl Member {
    pub(super) fn new(client: &Client, connection: ConnectionId, now: Moment) -> Self {
        Self {
            client: client.clone(),
            connection,
            protocol: None,
            handover: Handover::Unknown,
            followed: Start::Midway,
            session_timeout: DEFAULT_SESSION_TIMEOUT,
            expires: now + DEFAULT_SESSION_TIMEOUT,
            away: false,
            generation: None,
            assignment: Assignment::default(),
            unassigned_since: now,
            unresolved: None,
            handing_over: BTreeMap::new(),
            may_hand_over_until: None,
            topology: None,
            subscription: Vec::new(),
            max_poll_interval: None,
            assigned: now,
            heard: now,
            met: now,
            rebalance: None,
            explained: false,
        }
    }

    /// The broker has answered it as a member. Returns whether it was away or on another connection.
    pub fn hear(&mut self, (connection, client): &(ConnectionId, Client), now: Moment) -> bool {
        let connection = *connection;
        // Behind some gateways, each new connection has another source address.
        self.client.peer = client.peer;
        self.heard = now;
        self.expires = now + self.session_timeout;
        let moved = std::mem::replace(&mut self.connection, connection) != connection;
        std::mem::take(&mut self.away) || moved
    }

    pub(super) fn extend_session(&mut self, now: Moment) {
        self.expires = self.expires.max(now + self.session_timeout);
        self.rebalance = self.rebalance.map(|(role, _)| (role, now));
    }

    pub fn go_away(&mut self) {
        self.away = true;
    }

    pub fn speak(&mut self, protocol: GroupType) {
        self.protocol = Some(protocol);
    }

    /// It has sent a JoinGroup, which the coordinator may hold for this long.
    pub fn begin_join(&mut self, rebalance_timeout: Duration, now: Moment) {
        self.expires = self.expires + rebalance_timeout;
        self.rebalance =
            Some((RebalanceRole::Waiting, self.rebalance.map_or(now, |(_, since)| since)));
    }

    pub fn ask_to_rejoin(&mut self, now: Moment) {
        self.rebalance.get_or_insert((RebalanceRole::HoldingUp, now));
    }

    /// Returns how long its part in the rebalance took, if it had one.
    pub fn end_rebalance(&mut self, now: Moment) -> Option<Duration> {
        self.rebalance.take().map(|(_, since)| now.since(since))
    }

    /// Whether it has yet to say that it has given up what was taken from it.
    pub fn is_handing_over(&self) -> bool {
        self.handing_over.values().any(Option::is_none)
    }

    /// `None` means unchanged.
    pub fn subscribe(&mut self, topics: Option<Vec<Name>>, max_poll_interval: Option<Duration>) {
        self.subscription = topics.unwrap_or_else(|| std::mem::take(&mut self.subscription));
        self.max_poll_interval = max_poll_interval.or(self.max_poll_interval);
    }

    pub fn explain_leaving(&mut self) {
        self.explained = true;
    }

    /// It is new to its group, so a partition that it gains is new to it.
    pub fn mark_new(&mut self) {
        self.followed = Start::Fresh;
    }

    pub fn join(&mut self, assignor: &str, session_timeout: Duration, now: Moment) {
        self.protocol = Some(GroupType::Classic);
        self.handover = Handover::of_assignor(assignor);
        self.session_timeout = session_timeout;
        self.expires = now + session_timeout;
        self.let_go(|_| false, now);
    }

    pub fn sync(&mut self, generation: i32) -> Rejoin {
        self.protocol = Some(GroupType::Classic);
        let last = self.generation.replace(generation);
        let unbroken = last.is_some_and(|last| generation.wrapping_sub(last) <= 1);
        let kept = match self.handover {
            Handover::Eager => Some(Start::Fresh),
            Handover::Cooperative if unbroken => None,
            _ => Some(Start::Midway),
        };
        Rejoin { kept, unbroken }
    }

    /// A heartbeat in which the broker assigns (KIP-848, KIP-1071) says that it still has `owned`.
    pub fn reconcile(&mut self, owned: Option<&Assignment>, now: Moment) {
        self.handover = Handover::Cooperative;
        if let Some(owned) = owned.filter(|owned| owned.is_whole()) {
            self.let_go(|key| owned.partitions.contains(key), now);
        }
    }

    pub fn set_unresolved(&mut self, assignment: Option<Vec<PerTopic<Partition>>>) {
        self.unresolved = assignment;
    }

    pub fn set_topology(&mut self, topology: Option<Vec<Subtopology>>) {
        self.topology = topology.or(self.topology.take());
    }

    /// Returns what it had before.
    pub fn assign(&mut self, assignment: &Assignment, now: Moment) -> Assignment {
        self.may_hand_over_until = (!self.is_past_known()).then(|| now + LONGEST_HANDOVER);
        self.assigned = now;
        let had = std::mem::replace(&mut self.assignment, assignment.clone());
        self.handing_over.retain(|key, released| {
            !assignment.partitions.contains(key) && released.is_none_or(|at| at == now)
        });
        if self.handover != Handover::Eager {
            let revoked = had.partitions.difference(&assignment.partitions);
            self.handing_over.extend(revoked.map(|key| (key.clone(), None)));
        }
        had
    }

    /// Notes that it holds the partition, and returns itself as the holder.
    pub fn hold(&mut self, id: &Name, key: &TopicPartition) -> Holder {
        self.assignment.partitions.insert(key.clone());
        let role = Role::Member(id.clone());
        Holder { client: self.client.clone(), role, connection: self.connection }
    }

    /// Observations of it were lost, and may have held a rebalance.
    pub(super) fn lose_sight(&mut self, now: Moment) {
        self.assignment.extent = Extent::Partial;
        self.unassigned_since = now;
        self.followed = Start::Midway;
        (self.unresolved, self.rebalance) = (None, None);
    }

    /// It has let go of every partition being handed over, but for those it `still_owns`.
    fn let_go(&mut self, still_owns: impl Fn(&TopicPartition) -> bool, now: Moment) {
        for (key, released) in &mut self.handing_over {
            if !still_owns(key) {
                released.get_or_insert(now);
            }
        }
    }
}
