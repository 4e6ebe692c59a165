//! What is kept about each group as a whole.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
    time::Duration,
};

use super::{
    connections::Connections,
    delays::Delays,
    evictions::Evictions,
    keys::{Slot, TopicPartition},
    member::Member,
    ownership::RemoteMember,
    partition::{DeliveryCounts, GroupPartition},
    rhythm::Rhythm,
    turns::Turns,
};
use crate::{
    lag::settings::StallAfter,
    types::{
        observation::{
            Client, CommitResult, ConnectionId, Description, ErrorCode, GroupType, Moment, Name,
            NodeId, Offset, Partition,
        },
        snapshot::{COMMIT_DELAY_BOUNDS, TopicCounters},
    },
};

/// A few are enough to say that something is missing.
const MAX_WANTED: usize = 8;

#[derive(Debug)]
pub struct Group {
    slot: Slot,
    members: BTreeMap<Name, Member>,
    partitions: BTreeSet<TopicPartition>,
    /// Those of them that no consumer holds here, each with the last that did.
    former_owners: BTreeMap<TopicPartition, Client>,
    /// When it last had a member or a tracked partition.
    active: Moment,
    consumes: bool,
    in_zookeeper: bool,
    description: Option<GroupDescription>,
    generation: Option<i32>,
    rebalances: Option<u64>,
    commits: BTreeMap<Option<ErrorCode>, u64>,
    /// Boxed, since a map has room for eleven, and most groups read one.
    topics: BTreeMap<Name, Box<GroupTopic>>,
    coordinator: Option<NodeId>,
    turns: Turns,
    known_since: Moment,
    stall_after: StallAfter,
    delays: Delays,
    evictions: Evictions,
    /// When descriptions first showed the rebalance that the latest one shows.
    rebalancing_since: Option<Moment>,
    /// When a member last got an assignment, or a probe found other members than before.
    rebalanced: Option<Moment>,
    /// Topics that are wanted by a consumer which is no member here, with its client id and when that last showed.
    wanted: BTreeMap<Name, (Name, Moment)>,
    /// A member here is falling behind, so other members' partitions are probed to compare it with.
    is_comparing: bool,
}

/// What is kept about one topic that the group has series for.
#[derive(Debug, Default)]
struct GroupTopic {
    /// `None` until a consumer of it is seen here.
    counters: Option<TopicCounters>,
    /// The group has had a commit in some partition of it.
    committed: bool,
    /// How many partitions it had when a consumer of it was first seen here.
    first_partition_count: Option<usize>,
    shown: Moment,
    /// The slowest among its partitions' rhythms, which all of them are granted.
    rhythm: Rhythm,
    /// The partition that had it, and when.
    rhythm_from: Option<(Partition, Moment)>,
}

impl GroupTopic {
    fn is_read(&self) -> bool {
        self.committed || self.counters.as_ref().is_some_and(|it| it.delivered_records > 0)
    }
}

/// What a probe was told of the group.
#[derive(Debug)]
pub struct GroupDescription {
    pub state: Name,
    pub kind: Option<GroupType>,
    /// Sorted by id.
    pub members: Vec<Arc<RemoteMember>>,
    pub at: Moment,
}

/// What the broker's word for a group's state means, under any group protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupPhase {
    Stable,
    Rebalancing,
    Dead,
    Other,
}

impl GroupPhase {
    pub fn of(state: &str) -> Self {
        match state {
            "Stable" => Self::Stable,
            "PreparingRebalance" | "CompletingRebalance" | "Assigning" | "Reconciling" => {
                Self::Rebalancing
            }
            Description::DEAD => Self::Dead,
            _ => Self::Other,
        }
    }
}

/// What is known.
impl Group {
    pub fn slot(&self) -> Slot {
        self.slot
    }

    /// Those whose traffic passes through this lagtap.
    pub fn members(&self) -> &BTreeMap<Name, Member> {
        &self.members
    }

    /// Those in which it is tracked.
    pub fn partitions(&self) -> &BTreeSet<TopicPartition> {
        &self.partitions
    }

    /// The partitions that the client was the last to hold.
    pub fn left_behind(&self, client: &Client) -> impl Iterator<Item = &TopicPartition> {
        self.former_owners.iter().filter(move |(_, it)| *it == client).map(|(key, _)| key)
    }

    /// Other users of the group protocol, such as Connect workers, don't, and are not reported.
    pub fn consumes(&self) -> bool {
        self.consumes
    }

    /// Where its consumers keep their offsets.
    pub fn is_in_zookeeper(&self) -> bool {
        self.in_zookeeper
    }

    pub fn description(&self) -> Option<&GroupDescription> {
        self.description.as_ref()
    }

    /// From the first description to the latest, if that is no older than `lifetime` and all showed
    /// the same members rebalancing. A rolling deploy is many rebalances, of other members each time.
    pub fn described_rebalance(&self, lifetime: Duration, now: Moment) -> Option<Range<Moment>> {
        let latest = self.description.as_ref().filter(|known| now.since(known.at) <= lifetime)?;
        let overtaken = self.members.values().any(|member| member.assigned() > latest.at);
        self.rebalancing_since.filter(|_| !overtaken).map(|since| since..latest.at)
    }

    /// The topics that members here subscribe to and that none of them holds, each with such a member.
    pub fn topics_unheld(&self) -> impl Iterator<Item = (&Name, &Member)> {
        let held = BTreeSet::from_iter(self.members.values().flat_map(Member::topics));
        let wanted = self
            .settled_members()
            .flat_map(|member| member.subscription().iter().map(move |topic| (topic, member)));
        wanted.filter(move |(topic, _)| !held.contains(topic))
    }

    /// The topics that its consumers subscribe to by name, each with such a consumer's client id.
    pub fn subscriptions(&self) -> impl Iterator<Item = (&Name, &Name)> {
        let members = self.members.values().filter(|member| !member.is_away());
        members
            .flat_map(|it| it.subscription().iter().map(|topic| (topic, &it.client().id)))
            .chain(self.wanted.iter().map(|(topic, (client, _))| (topic, client)))
    }

    /// Those of them that are `missing`.
    pub fn missing_topics<'a>(
        &'a self,
        missing: &BTreeMap<Name, Moment>,
    ) -> impl Iterator<Item = (&'a Name, &'a Name)> {
        self.subscriptions()
            .take_while(|_| !missing.is_empty())
            .filter(|(topic, _)| missing.contains_key(*topic))
    }

    pub fn is_comparing(&self) -> bool {
        self.is_comparing
    }

    fn settled_members(&self) -> impl Iterator<Item = &Member> {
        self.members
            .values()
            .filter(|it| it.is_assignment_known() && !it.is_away() && it.rebalance().is_none())
    }

    pub fn known_since(&self) -> Moment {
        self.known_since
    }

    pub fn stall_after(&self) -> StallAfter {
        self.stall_after
    }

    pub fn delays(&self) -> &Delays {
        &self.delays
    }

    pub fn evictions(&self) -> &Evictions {
        &self.evictions
    }

    pub fn rebalanced(&self) -> Option<Moment> {
        self.rebalanced
    }

    pub fn rebalances(&self) -> Option<u64> {
        self.rebalances
    }

    /// Commit requests by their error, if they had one.
    pub fn commits(&self) -> &BTreeMap<Option<ErrorCode>, u64> {
        &self.commits
    }

    pub fn counters(&self) -> impl Iterator<Item = (&Name, &TopicCounters)> {
        self.topics.iter().filter_map(|(name, topic)| Some((name, topic.counters.as_ref()?)))
    }

    pub fn commits_topic(&self, topic: &str) -> bool {
        self.topics.get(topic).is_some_and(|topic| topic.committed)
    }

    pub fn commits_any_topic(&self) -> bool {
        self.topics.values().any(|topic| topic.committed)
    }

    /// Whether it has committed the topic, or been sent records of it.
    pub fn reads_topic(&self, topic: &str) -> bool {
        self.topics.get(topic).is_some_and(|topic| topic.is_read())
    }

    pub fn rhythm(&self, topic: &str) -> Option<&Rhythm> {
        Some(&self.topics.get(topic)?.rhythm)
    }

    /// When one of the topic's partitions last gave it.
    pub fn rhythm_learnt(&self, topic: &str) -> Option<Moment> {
        self.topics.get(topic)?.rhythm_from.map(|(_, at)| at)
    }

    pub fn rhythms(&self) -> impl Iterator<Item = (&Name, &Rhythm)> {
        self.topics.iter().map(|(name, topic)| (name, &topic.rhythm))
    }

    /// The longest among its topics, if any has shown one.
    pub fn usual_interval(&self) -> Option<Duration> {
        self.rhythms().filter_map(|(_, rhythm)| rhythm.usual()).max()
    }

    /// The broker that last answered for the group.
    pub fn coordinator(&self) -> Option<NodeId> {
        self.coordinator
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty() && self.partitions.is_empty()
    }

    pub fn turns(&self) -> &Turns {
        &self.turns
    }
}

/// How it changes.
impl Group {
    pub(super) fn new(slot: Slot, stall_after: StallAfter, now: Moment) -> Self {
        Self {
            slot,
            members: BTreeMap::new(),
            partitions: BTreeSet::new(),
            former_owners: BTreeMap::new(),
            active: now,
            consumes: false,
            in_zookeeper: false,
            description: None,
            generation: None,
            rebalances: None,
            commits: BTreeMap::new(),
            topics: BTreeMap::new(),
            coordinator: None,
            turns: Turns::default(),
            known_since: now,
            stall_after,
            delays: Delays::default(),
            evictions: Evictions::default(),
            rebalancing_since: None,
            rebalanced: None,
            wanted: BTreeMap::new(),
            is_comparing: false,
        }
    }

    pub fn member_mut(&mut self, id: &str) -> Option<&mut Member> {
        self.members.get_mut(id)
    }

    /// The member that last spoke on this connection. One that rejoins gets a new id.
    pub fn member_on(&mut self, connection: ConnectionId) -> Option<&mut Member> {
        let on_it = self.members.values_mut().filter(|member| member.connection() == connection);
        on_it.max_by_key(|member| member.heard())
    }

    pub fn delays_mut(&mut self) -> &mut Delays {
        &mut self.delays
    }

    pub fn turns_mut(&mut self) -> &mut Turns {
        &mut self.turns
    }

    /// A partition has this rhythm now. Without one, it is what an earlier lagtap had learnt.
    pub fn learn_rhythm(
        &mut self,
        topic: &Name,
        partition: Option<Partition>,
        rhythm: Rhythm,
        now: Moment,
    ) {
        let topic = self.topic_mut(topic, now);
        let stands =
            |(from, at)| Some(from) != partition && now.since(at) < 2 * topic.rhythm.warn_after();
        let replaces = rhythm.is_shown() && !topic.rhythm_from.is_some_and(stands);
        if replaces || rhythm.outranks(&topic.rhythm) {
            (topic.rhythm, topic.rhythm_from) =
                (rhythm, partition.map(|partition| (partition, now)));
        }
    }

    pub fn evictions_mut(&mut self) -> &mut Evictions {
        &mut self.evictions
    }

    /// The member's part in a rebalance is over.
    pub fn end_rebalance(&mut self, id: &str, now: Moment) {
        if let Some(took) = self.members.get_mut(id).and_then(|member| member.end_rebalance(now)) {
            self.delays.rebalance(took);
        }
    }

    /// Whether the partition was added to its topic, which has `count` now, while the group consumed it.
    pub fn is_added(
        &mut self,
        (topic, partition): &TopicPartition,
        count: Option<usize>,
        now: Moment,
    ) -> bool {
        let first = &mut self.topic_mut(topic, now).first_partition_count;
        *first = first.or(count);
        first.is_some_and(|first| usize::try_from(partition.0).is_ok_and(|it| it >= first))
    }

    pub(super) fn members_mut(&mut self) -> impl Iterator<Item = &mut Member> {
        self.members.values_mut()
    }

    /// Returns whether it is new.
    pub fn add_member(&mut self, id: &Name, by: &(ConnectionId, Client), now: Moment) -> bool {
        let new = !self.members.contains_key(id);
        if new {
            self.members.insert(id.clone(), Member::new(&by.1, by.0, now));
        }
        new
    }

    pub fn remove_member(&mut self, id: &str) {
        self.members.remove(id);
    }

    pub(super) fn track(&mut self, key: &TopicPartition) {
        self.partitions.insert(key.clone());
    }

    pub(super) fn untrack(&mut self, key: &TopicPartition) {
        self.partitions.remove(key);
        self.former_owners.remove(key);
    }

    pub(super) fn set_former_owner(&mut self, key: &TopicPartition, client: Option<&Client>) {
        match client {
            Some(client) => self.former_owners.insert(key.clone(), client.clone()),
            None => self.former_owners.remove(key),
        };
    }

    pub fn keep_offsets_in_zookeeper(&mut self, in_zookeeper: bool) {
        self.in_zookeeper = in_zookeeper;
    }

    pub fn describe(&mut self, description: GroupDescription) {
        let same =
            self.description.as_ref().is_some_and(|last| last.members == description.members);
        if !same && self.description.is_some() {
            self.rebalanced = Some(description.at);
        }
        let since = self.rebalancing_since.filter(|_| same).unwrap_or(description.at);
        self.rebalancing_since =
            (GroupPhase::of(&description.state) == GroupPhase::Rebalancing).then_some(since);
        self.description = Some(description);
    }

    pub fn want(&mut self, topic: &Name, client_id: &Name, now: Moment) {
        if self.wanted.len() < MAX_WANTED || self.wanted.contains_key(topic) {
            self.wanted.insert(topic.clone(), (client_id.clone(), now));
        }
        self.mark_consuming(now);
    }

    pub fn forget_wanted(&mut self, before: Moment) {
        self.wanted.retain(|_, (_, shown)| *shown >= before);
    }

    pub fn compare(&mut self, is_comparing: bool) {
        self.is_comparing = is_comparing;
    }

    pub fn mark_consuming(&mut self, now: Moment) {
        (self.consumes, self.active) = (true, now);
    }

    /// The member has completed a rebalance. Members that share a lagtap see the same classic one.
    pub fn count_rebalance(&mut self, id: &str, now: Moment) {
        self.rebalanced = Some(now);
        let Some(member) = self.members.get(id) else { return };
        let generation =
            member.generation().filter(|_| member.protocol() == Some(GroupType::Classic));
        let last = std::mem::replace(&mut self.generation, generation);
        *self.rebalances.get_or_insert(0) += u64::from(generation.is_none() || last != generation);
    }

    /// Counts a commit request once for each different answer in it.
    pub fn count_commit(&mut self, results: &[CommitResult], now: Moment) {
        self.mark_consuming(now);
        let errors = results.iter().filter_map(|result| match result {
            CommitResult::Accepted => Some(None),
            CommitResult::Refused(error) => Some(Some(*error)),
            CommitResult::Unanswered => None,
        });
        for error in BTreeSet::from_iter(errors) {
            *self.commits.entry(error).or_default() += 1;
        }
    }

    pub fn find_coordinator(&mut self, node: Option<NodeId>) {
        self.coordinator = node.or(self.coordinator);
    }

    fn topic_mut(&mut self, name: &Name, now: Moment) -> &mut GroupTopic {
        let topic = self.topics.entry(name.clone()).or_default();
        topic.shown = now;
        topic
    }

    /// One of the group's partitions has series, and perhaps `new` deliveries to count.
    pub fn show(
        &mut self,
        topic: &Name,
        committed: bool,
        new: Option<DeliveryCounts>,
        now: Moment,
    ) {
        self.mark_consuming(now);
        let topic = self.topic_mut(topic, now);
        topic.committed |= committed;
        let Some(new) = new else { return };
        let counters = topic.counters.get_or_insert_default();
        counters.delivered_records += new.records;
        counters.refetched_offsets += new.refetched;
        counters.compacted_offsets += new.compacted;
    }

    /// The owner's commit is about to advance from `base`. That gives one sample of the delay from
    /// delivery to commit: the wait of the oldest record that it covers.
    pub fn count_advance(
        &mut self,
        topic: &Name,
        state: &GroupPartition,
        base: Offset,
        now: Moment,
    ) {
        if let Some(delivered) = state.delivered_at(base) {
            let counters = self.topic_mut(topic, now).counters.get_or_insert_default();
            let delay = now.since(delivered).as_secs_f64();
            let bucket = COMMIT_DELAY_BOUNDS.partition_point(|&bound| bound < delay);
            counters.commit_delay_buckets[bucket] += 1;
            counters.commit_delay_sum += delay;
        }
        self.turns.advance(state, base, now);
    }

    /// The topics that it has had no series for since `moment`.
    pub fn topics_unshown_since(&self, moment: Moment) -> impl Iterator<Item = &Name> {
        self.topics.iter().filter(move |(_, topic)| topic.shown < moment).map(|(name, _)| name)
    }

    pub fn forget_topic(&mut self, topic: &str) {
        self.topics.remove(topic);
    }

    /// Lets time pass, and returns how long the group has had no member and no partition.
    pub(super) fn age(&mut self, connections: &Connections, now: Moment) -> Duration {
        if !self.is_empty() {
            self.active = now;
        }
        self.turns.expire(now);
        self.evictions.expire(self.stall_after.eviction_window(), connections, now);
        now.since(self.active)
    }
}
