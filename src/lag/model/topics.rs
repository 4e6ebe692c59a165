//! The topics of one cluster, by name and by id, each with its tracked partitions.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashMap;

use super::{
    clock::RequestTiming, context::Context, keys::TopicPartition, log::Log,
    partition::GroupPartition,
};
use crate::observation::{
    Bound, ErrorCode, Fetched, Moment, Name, NodeId, Offset, Partition, Topic, TopicId,
    TopicMetadata,
};

/// Clients refresh metadata every few minutes, so a topic unmentioned for this long isn't in use.
const REMEMBER_UNTRACKED: Duration = Duration::from_secs(3600);

/// Metadata may list a whole cluster. Past this many, topics are only added to be tracked.
const MAX_TOPICS: usize = 200_000;

/// A client that fetches by id has asked for metadata, so few ids wait for a name at one time.
const MAX_UNNAMED: usize = 1024;

/// The id of a deleted topic never gets a name. One that is still in use is met again.
const REMEMBER_UNNAMED: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Topics {
    by_name: BTreeMap<Name, TopicState>,
    names: HashMap<TopicId, Name>,
    unnamed: BTreeMap<TopicId, Moment>,
    /// The time of the last tick.
    now: Moment,
}

#[derive(Debug)]
pub struct TopicState {
    id: Option<TopicId>,
    /// A broker whose metadata trails may still show this after the topic was created again.
    former_id: Option<TopicId>,
    /// Whether `--topics` and `--exclude-topics` let it be tracked.
    admitted: bool,
    deleted: bool,
    /// Sorted by partition. Empty if unknown.
    leaders: Vec<(Partition, Option<NodeId>)>,
    mentioned: Moment,
    /// Boxed, as a tree's half-empty nodes would otherwise double their size.
    partitions: BTreeMap<Partition, Box<PartitionState>>,
}

/// A partition's log, and the state of each group that is tracked in it.
#[derive(Debug, Default)]
pub struct PartitionState {
    log: Log,
    groups: Vec<GroupPartition>,
}

impl Topics {
    pub fn by_name(&self) -> &BTreeMap<Name, TopicState> {
        &self.by_name
    }

    /// Ids that have no name, and when each was first met.
    pub fn unnamed(&self) -> &BTreeMap<TopicId, Moment> {
        &self.unnamed
    }

    pub fn admits(&self, name: &str, context: &Context) -> bool {
        let known = self.by_name.get(name).map(|topic| topic.admitted);
        known.unwrap_or_else(|| context.settings().topics.admits(name))
    }

    pub fn partition(&self, (topic, partition): &TopicPartition) -> Option<&PartitionState> {
        self.by_name.get(topic)?.partitions.get(partition).map(Box::as_ref)
    }

    /// The state of each group that is tracked in the partition.
    pub fn groups_in(&self, key: &TopicPartition) -> &[GroupPartition] {
        self.partition(key).map_or(&[], PartitionState::groups)
    }

    pub fn group_in(&self, group: &str, key: &TopicPartition) -> Option<&GroupPartition> {
        self.groups_in(key).iter().find(|state| **state.group() == *group)
    }

    pub fn partition_mut(&mut self, key: &TopicPartition) -> Option<&mut PartitionState> {
        self.topic_mut(&key.0)?.partition_mut(key.1)
    }

    pub fn topic_mut(&mut self, name: &str) -> Option<&mut TopicState> {
        self.by_name.get_mut(name)
    }

    pub fn topics_mut(&mut self) -> impl Iterator<Item = (&Name, &mut TopicState)> {
        self.by_name.iter_mut()
    }

    pub fn group_partitions_mut(&mut self) -> impl Iterator<Item = &mut GroupPartition> {
        let states = self.by_name.values_mut().flat_map(|topic| topic.partitions.values_mut());
        states.flat_map(|state| &mut state.groups)
    }

    /// The name of a topic. An id without one is noted, so that a probe asks for it.
    pub fn resolve(&mut self, topic: &Topic) -> Option<Name> {
        match topic {
            Topic::Name(name) => Some(name.clone()),
            Topic::Id(id) => {
                let name = self.names.get(id).cloned();
                if name.is_none() && self.unnamed.len() < MAX_UNNAMED {
                    self.unnamed.entry(*id).or_insert(self.now);
                }
                // Traffic about a deleted topic says nothing of the new one with its name.
                name.filter(|name| {
                    self.by_name.get(name).is_some_and(|topic| topic.id == Some(*id))
                })
            }
        }
    }

    /// Takes in a topic's metadata. Returns its name if it has been deleted and created again.
    pub fn learn(&mut self, metadata: TopicMetadata, context: &Context) -> Option<Name> {
        let TopicMetadata { name, id, error, mut leaders } = metadata;
        let name = name.or_else(|| self.names.get(&id?).cloned())?;
        let missing = error.is_some_and(ErrorCode::is_unknown_topic);
        if !self.by_name.contains_key(&name) && (missing || self.by_name.len() >= MAX_TOPICS) {
            return None;
        }
        let topic = self.entry(&name, context);
        topic.mentioned = context.now();
        if id.is_some() && id == topic.former_id {
            return None;
        }
        if missing {
            // A broker that has just started says this too, so the state is only hidden.
            topic.deleted = true;
            return None;
        }
        let recreated = match topic.id.zip(id) {
            Some((known, id)) => known != id,
            None => topic.deleted && error.is_none(),
        };
        if error.is_none() {
            topic.deleted = false;
            leaders.sort_unstable();
            topic.leaders = leaders;
            for (partition, state) in &mut topic.partitions {
                state
                    .log
                    .describe(leader_among(&topic.leaders, *partition), id.map(|_| context.now()));
            }
        }
        if let Some(id) = id {
            self.set_id(&name, id);
        }
        recreated.then_some(name)
    }

    /// Adds blank state for the group in a partition, if the filters and the limit allow.
    pub fn track(
        &mut self,
        group: &Name,
        key: &TopicPartition,
        context: &mut Context,
    ) -> Option<&mut GroupPartition> {
        if !self.admits(&key.0, context) {
            return None;
        }
        let new = context.track(group, key)?;
        let topic = self.entry(&key.0, context);
        let leader = topic.leader(key.1);
        let PartitionState { log, groups } = &mut **topic.partitions.entry(key.1).or_default();
        log.describe(leader, None);
        groups.reserve_exact(1 + groups.len() / 4);
        groups.push(new);
        groups.last_mut()
    }

    pub fn expire(&mut self, now: Moment) {
        self.now = now;
        self.unnamed.retain(|_, met| now.since(*met) < REMEMBER_UNNAMED);
        self.by_name.retain(|_, topic| {
            let keep =
                !topic.partitions.is_empty() || now.since(topic.mentioned) < REMEMBER_UNTRACKED;
            if !keep {
                for id in topic.id.iter().chain(&topic.former_id) {
                    self.names.remove(id);
                }
            }
            keep
        });
    }

    fn entry(&mut self, name: &Name, context: &Context) -> &mut TopicState {
        self.by_name.entry(name.clone()).or_insert_with(|| TopicState {
            id: None,
            former_id: None,
            admitted: context.settings().topics.admits(name),
            deleted: false,
            leaders: Vec::new(),
            mentioned: context.now(),
            partitions: BTreeMap::new(),
        })
    }

    fn set_id(&mut self, name: &Name, id: TopicId) {
        let Some(topic) = self.by_name.get_mut(name).filter(|topic| topic.id != Some(id)) else {
            return;
        };
        if let Some(oldest) = std::mem::replace(&mut topic.former_id, topic.id.replace(id)) {
            self.names.remove(&oldest);
        }
        self.names.insert(id, name.clone());
        self.unnamed.remove(&id);
    }
}

impl TopicState {
    /// The broker last said that there is no such topic.
    pub fn is_deleted(&self) -> bool {
        self.deleted
    }

    pub fn id(&self) -> Option<TopicId> {
        self.id
    }

    pub fn partition_count(&self) -> Option<usize> {
        Some(self.leaders.len()).filter(|&count| count > 0)
    }

    pub fn leader(&self, partition: Partition) -> Option<NodeId> {
        leader_among(&self.leaders, partition)
    }

    /// Those that are tracked.
    pub fn partitions(&self) -> impl Iterator<Item = (Partition, &PartitionState)> {
        self.partitions.iter().map(|(&partition, state)| (partition, state.as_ref()))
    }

    pub fn partitions_mut(&mut self) -> impl Iterator<Item = (Partition, &mut PartitionState)> {
        self.partitions.iter_mut().map(|(&partition, state)| (partition, state.as_mut()))
    }

    pub fn partition_mut(&mut self, partition: Partition) -> Option<&mut PartitionState> {
        self.partitions.get_mut(&partition).map(Box::as_mut)
    }

    /// A coordinator has refused a commit for want of this partition.
    pub fn mark_missing(&mut self, partition: Partition) {
        self.deleted |= self.partitions.get(&partition).is_some_and(|it| it.log.end().is_some());
    }

    /// A broker has answered a fetch of the partition, which proves that the topic exists.
    pub fn served(&mut self, partition: Partition) -> Option<&mut PartitionState> {
        let state = self.partitions.get_mut(&partition)?;
        self.deleted = false;
        Some(state)
    }

    /// Lets `update` change each partition, and drops those that it leaves without any group.
    pub fn update_partitions(&mut self, mut update: impl FnMut(Partition, &mut PartitionState)) {
        self.partitions.retain(|&partition, state| {
            update(partition, state);
            if let Some(Some(lowest)) = state.groups.iter().map(GroupPartition::last_base).min() {
                state.log.forget_growth_below(lowest);
            }
            !state.groups.is_empty()
        });
    }
}

fn leader_among(leaders: &[(Partition, Option<NodeId>)], partition: Partition) -> Option<NodeId> {
    leaders[leaders.binary_search_by_key(&partition, |&(partition, _)| partition).ok()?].1
}

impl PartitionState {
    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn groups(&self) -> &[GroupPartition] {
        &self.groups
    }

    pub fn position_of(&self, group: &str) -> Option<usize> {
        self.groups.iter().position(|state| **state.group() == *group)
    }

    pub fn parts_mut(&mut self) -> (&mut Log, &mut [GroupPartition]) {
        (&mut self.log, &mut self.groups)
    }

    pub fn untrack(
        &mut self,
        index: usize,
        key: &TopicPartition,
        context: &mut Context,
    ) -> GroupPartition {
        let state = self.groups.remove(index);
        context.untrack(&state, key);
        state
    }

    pub fn read_from_leader(&mut self, bound: Bound, offset: Offset, timing: RequestTiming) {
        let before = self.log.end();
        self.log.read_from_leader(bound, offset, timing);
        if let Some((end, before)) = self.log.end().zip(before).filter(|(end, before)| end < before)
        {
            self.groups.iter_mut().for_each(|state| state.truncate(end..before, timing.answered));
        }
    }

    /// Takes in what a Fetch response says of the log.
    pub fn read_fetched(&mut self, fetched: &Fetched, from_leader: bool, timing: RequestTiming) {
        let bounds = [
            (Bound::End, fetched.high_watermark),
            (Bound::Stable, fetched.last_stable),
            (Bound::Start, fetched.log_start),
        ];
        for (bound, offset) in bounds {
            match offset {
                Some(offset) if from_leader => self.read_from_leader(bound, offset, timing),
                Some(offset) => self.log.read_from_follower(bound, offset, timing),
                None => {}
            }
        }
        self.log.weigh(&fetched.records);
    }

    /// The topic was deleted and created again.
    pub fn start_over(&mut self, now: Moment) {
        self.groups.iter_mut().for_each(|state| state.start_over(now));
        let leader = self.log.leader();
        self.log = Log::default();
        self.log.describe(leader, Some(now));
    }
}
