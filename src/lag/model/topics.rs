//! The topics of one cluster, by name and by id, each with its tracked partitions.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashMap;

use super::{
    context::Context, keys::TopicPartition, partition::GroupPartition, tracked::TrackedPartition,
};
use crate::types::observation::{
    Client, ErrorCode, Moment, Name, NodeId, Partition, Topic, TopicId, TopicMetadata,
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
    /// How many topics have no tracked partition, and how many partitions those have.
    idle: (usize, usize),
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
    partitions: BTreeMap<Partition, Scheduled>,
    /// The oldest of its partitions', with the size of all their indexes.
    last_tick: LastTick,
}

#[derive(Debug, Default)]
struct Scheduled {
    tracked: Box<TrackedPartition>,
    last_tick: LastTick,
}

/// All that a tick needs to pass over a topic or a partition without reading it from memory.
#[derive(Clone, Copy, Debug, Default)]
struct LastTick {
    /// A change sets it to the beginning of time, so that the next tick is due.
    at: Moment,
    index_bytes: usize,
}

impl Scheduled {
    fn change(&mut self) -> &mut TrackedPartition {
        self.last_tick = LastTick::default();
        &mut self.tracked
    }
}

impl Topics {
    pub fn by_name(&self) -> &BTreeMap<Name, TopicState> {
        &self.by_name
    }

    /// Ids that have no name, and when each was first met.
    pub fn unnamed(&self) -> &BTreeMap<TopicId, Moment> {
        &self.unnamed
    }

    pub(super) fn leader_count(&self) -> usize {
        self.by_name.values().map(|topic| topic.leaders.len()).sum()
    }

    pub fn admits(&self, name: &str, context: &Context) -> bool {
        let known = self.by_name.get(name).map(|topic| topic.admitted);
        known.unwrap_or_else(|| context.settings().topics.admits(name))
    }

    pub fn partition(&self, (topic, partition): &TopicPartition) -> Option<&TrackedPartition> {
        self.by_name.get(topic)?.partitions.get(partition).map(|it| &*it.tracked)
    }

    /// The state of each group that is tracked in the partition.
    pub fn groups_in(&self, key: &TopicPartition) -> &[GroupPartition] {
        self.partition(key).map_or(&[], TrackedPartition::groups)
    }

    /// As [`TrackedPartition::read_by`].
    pub fn read_by(
        &self,
        client: &Client,
        key: &TopicPartition,
    ) -> impl Iterator<Item = &GroupPartition> {
        self.partition(key).into_iter().flat_map(|it| it.read_by(client)).map(|(_, state)| state)
    }

    pub fn group_in(&self, group: &str, key: &TopicPartition) -> Option<&GroupPartition> {
        self.partition(key)?.group(group)
    }

    pub fn partition_mut(&mut self, key: &TopicPartition) -> Option<&mut TrackedPartition> {
        self.topic_mut(&key.0)?.partition_mut(key.1)
    }

    pub fn topic_mut(&mut self, name: &str) -> Option<&mut TopicState> {
        self.by_name.get_mut(name)
    }

    pub fn topics_mut(&mut self) -> impl Iterator<Item = (&Name, &mut TopicState)> {
        self.by_name.iter_mut()
    }

    pub fn group_partitions_mut(&mut self) -> impl Iterator<Item = &mut GroupPartition> {
        self.by_name
            .values_mut()
            .flat_map(TopicState::partitions_mut)
            .flat_map(|(_, state)| state.parts_mut().1)
    }

    /// As [`Self::resolve`], but it notes nothing.
    pub fn name_of<'a>(&'a self, topic: &'a Topic) -> Option<&'a Name> {
        match topic {
            Topic::Name(name) => Some(name),
            Topic::Id(id) => self.names.get(id),
        }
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
        if !self.by_name.contains_key(&name) {
            let is_fetched = id.is_some_and(|id| self.unnamed.contains_key(&id));
            let has_room =
                is_fetched || context.limits().admits_idle_topic(self.idle.0, self.idle.1);
            if missing || !has_room || self.by_name.len() >= MAX_TOPICS {
                return None;
            }
            self.idle = (self.idle.0 + 1, self.idle.1 + leaders.len());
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
            for (&partition, Scheduled { tracked, .. }) in &mut topic.partitions {
                tracked
                    .parts_mut()
                    .0
                    .describe(leader_among(&topic.leaders, partition), id.map(|_| context.now()));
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
        let tracked = topic.change().entry(key.1).or_default().change();
        tracked.parts_mut().0.describe(leader, None);
        tracked.add(new, context.connections())
    }

    /// Drops what is no longer in use.
    pub fn expire(&mut self, now: Moment) {
        (self.now, self.idle) = (now, (0, 0));

        self.unnamed.retain(|_, met| now.since(*met) < REMEMBER_UNNAMED);
        self.by_name.retain(|_, topic| {
            if topic.partitions.is_empty() {
                self.idle = (self.idle.0 + 1, self.idle.1 + topic.leaders.len());
            }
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
            last_tick: LastTick::default(),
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
    pub fn partitions(&self) -> impl Iterator<Item = (Partition, &TrackedPartition)> {
        self.partitions.iter().map(|(&partition, it)| (partition, &*it.tracked))
    }

    pub fn partition_mut(&mut self, partition: Partition) -> Option<&mut TrackedPartition> {
        Some(self.change().get_mut(&partition)?.change())
    }

    pub fn partitions_mut(&mut self) -> impl Iterator<Item = (Partition, &mut TrackedPartition)> {
        self.change().iter_mut().map(|(&partition, it)| (partition, it.change()))
    }

    fn change(&mut self) -> &mut BTreeMap<Partition, Scheduled> {
        self.last_tick = LastTick::default();
        &mut self.partitions
    }

    /// Runs `tick` on each partition that has changed or has had no tick for `gap`, and drops those
    /// that it leaves without any group. Returns the size of the timestamp index.
    pub fn tick(
        &mut self,
        gap: Duration,
        now: Moment,
        mut tick: impl FnMut(Partition, &mut TrackedPartition),
    ) -> usize {
        if !now.has_waited(self.last_tick.at, gap) {
            return self.last_tick.index_bytes;
        }
        self.last_tick = LastTick { at: now, index_bytes: 0 };
        self.partitions.retain(|&partition, Scheduled { tracked, last_tick }| {
            let is_due = now.has_waited(last_tick.at, gap);
            if is_due {
                tick(partition, tracked);
                *last_tick = LastTick { at: now, index_bytes: tracked.end_tick() };
            }
            self.last_tick.at = self.last_tick.at.min(last_tick.at);
            self.last_tick.index_bytes += last_tick.index_bytes;
            !is_due || !tracked.groups().is_empty()
        });
        self.last_tick.index_bytes
    }

    /// A coordinator has refused a commit for want of this partition.
    pub fn mark_missing(&mut self, partition: Partition) {
        if self.partitions.get(&partition).is_some_and(|it| it.tracked.log().end().is_some()) {
            self.deleted = true;
        }
    }

    /// A broker has answered a fetch of the partition, which proves that the topic exists.
    pub fn served(&mut self, partition: Partition) -> Option<&mut TrackedPartition> {
        self.deleted &= !self.partitions.contains_key(&partition);
        self.partition_mut(partition)
    }
}

fn leader_among(leaders: &[(Partition, Option<NodeId>)], partition: Partition) -> Option<NodeId> {
    leaders[leaders.binary_search_by_key(&partition, |&(partition, _)| partition).ok()?].1
}
