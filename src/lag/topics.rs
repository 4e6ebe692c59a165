//! The topics of one cluster, by name and by id, each with its tracked partitions.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashMap;

use super::{log::Log, place::GroupPartition};
use crate::observation::{Moment, Name, NodeId, Partition, Topic, TopicId};

/// Clients refresh metadata every few minutes, so a topic unmentioned for this long isn't in use.
const REMEMBER_UNTRACKED: Duration = Duration::from_secs(3600);

/// Metadata may list a whole cluster. Past this many, topics are only added to be tracked.
const MAX_TOPICS: usize = 200_000;

/// A client that fetches by id has asked for metadata, so few ids wait for a name at one time.
const MAX_UNNAMED: usize = 1024;

/// The id of a deleted topic never gets a name. One that is still in use is met again.
const REMEMBER_UNNAMED: Duration = Duration::from_secs(60);

pub type TopicPartition = (Name, Partition);

#[derive(Debug, Default)]
pub struct Topics {
    pub by_name: BTreeMap<Name, TopicState>,
    names: HashMap<TopicId, Name>,
    /// Ids that have no name, and when each was first met.
    pub unnamed: BTreeMap<TopicId, Moment>,
    /// The time of the last tick.
    now: Moment,
}

#[derive(Debug)]
pub struct TopicState {
    pub id: Option<TopicId>,
    /// A broker whose metadata trails may still show this after the topic was created again.
    pub former_id: Option<TopicId>,
    /// Whether `--topics` and `--exclude-topics` let it be tracked.
    pub admitted: bool,
    /// The broker last said that there is no such topic.
    pub deleted: bool,
    /// Sorted by partition. Empty if unknown.
    pub leaders: Vec<(Partition, Option<NodeId>)>,
    pub mentioned: Moment,
    /// Boxed, as a tree's half-empty nodes would otherwise double their size.
    pub partitions: BTreeMap<Partition, Box<PartitionState>>,
}

#[derive(Debug, Default)]
pub struct PartitionState {
    pub log: Log,
    pub places: Vec<GroupPartition>,
}

impl Topics {
    pub fn has_room(&self) -> bool {
        self.by_name.len() < MAX_TOPICS
    }

    pub fn entry(
        &mut self,
        name: &Name,
        admit: impl FnOnce() -> bool,
        now: Moment,
    ) -> &mut TopicState {
        self.by_name.entry(name.clone()).or_insert_with(|| TopicState {
            id: None,
            former_id: None,
            admitted: admit(),
            deleted: false,
            leaders: Vec::new(),
            mentioned: now,
            partitions: BTreeMap::new(),
        })
    }

    pub fn name_of(&self, id: TopicId) -> Option<&Name> {
        self.names.get(&id)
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

    pub fn set_id(&mut self, name: &Name, id: TopicId) {
        let Some(topic) = self.by_name.get_mut(name).filter(|topic| topic.id != Some(id)) else {
            return;
        };
        if let Some(oldest) = std::mem::replace(&mut topic.former_id, topic.id.replace(id)) {
            self.names.remove(&oldest);
        }
        self.names.insert(id, name.clone());
        self.unnamed.remove(&id);
    }

    pub fn partition(
        &mut self,
        (topic, partition): &TopicPartition,
    ) -> Option<&mut PartitionState> {
        self.by_name.get_mut(topic)?.partitions.get_mut(partition).map(Box::as_mut)
    }

    pub fn places_mut(&mut self) -> impl Iterator<Item = &mut GroupPartition> {
        let states = self.by_name.values_mut().flat_map(|topic| topic.partitions.values_mut());
        states.flat_map(|state| &mut state.places)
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
}

impl TopicState {
    pub fn leader(&self, partition: Partition) -> Option<NodeId> {
        let index =
            self.leaders.binary_search_by_key(&partition, |&(partition, _)| partition).ok()?;
        self.leaders[index].1
    }
}

impl PartitionState {
    pub fn position_of(&self, group: &str) -> Option<usize> {
        self.places.iter().position(|place| *place.group == *group)
    }
}
