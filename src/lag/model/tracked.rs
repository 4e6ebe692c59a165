//! A partition's log, and the state of each group that is tracked in it.

use std::{collections::BTreeSet, hash::BuildHasher};

use foldhash::{HashMap, fast::FixedState};

use super::{
    clock::RequestTiming, connections::Connections, context::Context, keys::TopicPartition,
    log::Log, ownership::Owner, partition::GroupPartition,
};
use crate::types::observation::{Bound, Client, Fetched, Moment, Name, Offset};

/// Up to this many groups, a search is as quick as a directory. The stories have few, and must use both.
const FEW_GROUPS: usize = if cfg!(test) { 1 } else { 8 };

#[derive(Debug, Default)]
pub struct TrackedPartition {
    log: Log,
    groups: Vec<GroupPartition>,
    directory: Option<Box<Directory>>,
}

/// Indices into `groups`, so that one group's fetch or commit costs no more for all the others.
#[derive(Debug, Default)]
struct Directory {
    by_name: HashMap<Name, usize>,
    /// The hash of a client, with each group that it [reads](TrackedPartition::read_by).
    readers: BTreeSet<(u64, usize)>,
}

fn hash(client: &Client) -> u64 {
    FixedState::default().hash_one(client)
}

/// The clients that hold the partition for this group, have looked it up, or may have no group.
fn claimants(state: &GroupPartition) -> impl Iterator<Item = &Client> {
    let ownership = state.ownership();
    let owner = ownership.latest().filter(|_| state.is_local() || !state.has_group());
    let looker = ownership.offset_fetcher().map(|it| &it.client);
    owner.map(Owner::client).into_iter().chain(looker)
}

impl TrackedPartition {
    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn groups(&self) -> &[GroupPartition] {
        &self.groups
    }

    pub fn position_of(&self, group: &str) -> Option<usize> {
        match &self.directory {
            Some(directory) => directory.by_name.get(group).copied(),
            None => self.groups.iter().position(|state| **state.group() == *group),
        }
    }

    pub fn group(&self, name: &str) -> Option<&GroupPartition> {
        self.groups.get(self.position_of(name)?)
    }

    /// In order, and with its index: every group for which the client holds the partition, has looked
    /// it up or is fetching it, and perhaps others.
    pub fn read_by(&self, client: &Client) -> impl Iterator<Item = (usize, &GroupPartition)> {
        let listed = self.directory.iter().flat_map(|directory| {
            let hash = hash(client);
            directory.readers.range((hash, 0)..=(hash, usize::MAX)).map(|&(_, index)| index)
        });
        let all = 0..if self.directory.is_none() { self.groups.len() } else { 0 };
        listed.chain(all).map(|index| (index, &self.groups[index]))
    }

    /// The group at this index may have been taken up, looked up, or fetched for by `fetcher`.
    pub fn note_readers(&mut self, index: usize, fetcher: Option<&Client>) {
        if let Some(directory) = &mut self.directory {
            let clients = claimants(&self.groups[index]).chain(fetcher);
            directory.readers.extend(clients.map(|client| (hash(client), index)));
        }
    }

    pub fn update_directory(&mut self, connections: &Connections) {
        if self.groups.len() <= FEW_GROUPS {
            return;
        }
        let directory = self.directory.get_or_insert_with(|| {
            let names = self.groups.iter().map(|state| state.group().clone()).enumerate();
            let by_name = names.rev().map(|(index, name)| (name, index)).collect();
            Box::new(Directory { by_name, ..Directory::default() })
        });
        let readers = self.groups.iter().enumerate().flat_map(|(index, state)| {
            let streams = state.progress().streams().iter();
            let fetchers = streams.filter_map(|stream| connections.consumer_on(stream.connection));
            claimants(state).chain(fetchers).map(move |client| (hash(client), index))
        });
        directory.readers = readers.collect();
    }

    pub(super) fn add(
        &mut self,
        state: GroupPartition,
        connections: &Connections,
    ) -> Option<&mut GroupPartition> {
        let index = self.groups.len();
        if let Some(directory) = &mut self.directory {
            directory.by_name.entry(state.group().clone()).or_insert(index);
        }
        if index == self.groups.capacity() {
            self.groups.reserve_exact(1 + index / 4);
        }
        self.groups.push(state);
        if index == FEW_GROUPS {
            self.update_directory(connections);
        }
        self.groups.last_mut()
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
        if self.groups.capacity() > 2 * self.groups.len() {
            self.groups.shrink_to_fit();
        }
        self.directory = None;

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

    /// Drops what no group needs any more, and returns the size of their timestamp indexes.
    pub(super) fn end_tick(&mut self) -> usize {
        if let Some(Some(lowest)) = self.groups.iter().map(GroupPartition::last_base).min() {
            self.log.forget_growth_below(lowest);
        }
        self.groups.iter().map(|state| state.index().bytes()).sum()
    }
}
