//! A topic's tracked partitions, each with the time at which it is next worth looking at.
//!
//! Nothing can change a partition but through this type, which wakes it. It then sleeps again until
//! the [`Wakeup`] that its timers have noted.

use std::{collections::BTreeMap, time::Duration};

use super::{
    alarm::Wakeup,
    partition_state::{LastTick, PartitionState, client_bit},
    size,
};
use crate::observation::{Client, Moment, Partition};

const AT_ONCE: Moment = Moment(0);
const NEVER: Moment = Moment(u64::MAX);

/// Should a wakeup ever be missed, it is late by no more than this.
const MAX_SLEEP: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub struct Schedule {
    entries: BTreeMap<Partition, Entry>,
    /// No entry is due before these.
    tick: Moment,
    plan: Moment,
    /// The history takes a topic as a whole.
    history: Moment,
    on_clients: bool,
    last_tick: LastTick,
    /// As of each partition's last tick.
    index_bytes: usize,
    bytes: usize,
}

#[derive(Debug, Default)]
struct Entry {
    tick: Moment,
    plan: Moment,
    /// Something was new at its last tick, and one step of a tick may act on what a later step did.
    /// So it has one more.
    is_settling: bool,
    /// It has been handed out to be changed since its last tick.
    is_touched: bool,
    /// As of its last tick.
    index_bytes: u32,
    bytes: u32,
    client_bits: u32,
    /// Boxed, as a tree's half-empty nodes would otherwise double their size.
    state: Box<PartitionState>,
}

impl Entry {
    fn wake(&mut self) {
        (self.tick, self.plan) = (AT_ONCE, AT_ONCE);
    }

    fn catch_up(&mut self, last_tick: LastTick) {
        if !self.is_touched {
            self.state.catch_up(last_tick);
        }
    }

    fn touch(&mut self, last_tick: LastTick) -> &mut PartitionState {
        self.catch_up(last_tick);
        self.is_touched = true;
        self.wake();
        self.state.unsubscribe();
        &mut self.state
    }
}

/// Reading. The times of a sleeping partition's last fetch, and its trend, are only up to date
/// after [`Schedule::catch_up`].
impl Schedule {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn get(&self, partition: Partition) -> Option<&PartitionState> {
        self.entries.get(&partition).map(|entry| &*entry.state)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Partition, &PartitionState)> {
        self.entries.iter().map(|(&partition, entry)| (partition, &*entry.state))
    }

    pub fn index_bytes(&self) -> usize {
        self.index_bytes
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes + size::of_map(&self.entries)
    }

    /// Those that the client last held or has looked up, and some others.
    pub fn near(&self, client: &Client) -> impl Iterator<Item = (Partition, &PartitionState)> {
        let bit = client_bit(client);
        let near =
            self.entries.iter().filter(move |(_, it)| it.is_touched || it.client_bits & bit != 0);
        near.map(|(&partition, entry)| (partition, &*entry.state))
    }

    pub fn catch_up(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.catch_up(self.last_tick));
    }
}

/// Changing and waking.
impl Schedule {
    pub fn get_mut(&mut self, partition: Partition) -> Option<&mut PartitionState> {
        let entry = self.entries.get_mut(&partition)?;
        (self.tick, self.plan) = (AT_ONCE, AT_ONCE);
        Some(entry.touch(self.last_tick))
    }

    pub(super) fn get_or_add(&mut self, partition: Partition) -> &mut PartitionState {
        (self.tick, self.plan) = (AT_ONCE, AT_ONCE);
        self.entries.entry(partition).or_default().touch(self.last_tick)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Partition, &mut PartitionState)> {
        (self.tick, self.plan) = (AT_ONCE, AT_ONCE);
        let last_tick = self.last_tick;
        self.entries.iter_mut().map(move |(&partition, entry)| (partition, entry.touch(last_tick)))
    }

    /// For adding a subscription, which leaves those that it has in place.
    pub fn touched_mut(&mut self, partition: Partition) -> Option<&mut PartitionState> {
        self.entries.get_mut(&partition).filter(|entry| entry.is_touched).map(|it| &mut *it.state)
    }

    /// Something around the partition has changed.
    pub fn wake(&mut self, partition: Partition) {
        (self.tick, self.plan) = (AT_ONCE, AT_ONCE);
        self.entries.get_mut(&partition).into_iter().for_each(Entry::wake);
    }

    pub fn wake_all(&mut self) {
        (self.tick, self.plan, self.on_clients) = (AT_ONCE, AT_ONCE, false);
        self.entries.values_mut().for_each(Entry::wake);
    }

    pub fn wake_if_on_clients(&mut self) {
        if self.on_clients {
            self.wake_all();
        }
    }
}

/// The work that comes round.
impl Schedule {
    /// Runs `tick` on each partition that is due, and drops those that it leaves without any group.
    pub fn tick(
        &mut self,
        now: Moment,
        mut tick: impl FnMut(Partition, &mut PartitionState) -> Wakeup,
    ) {
        if self.tick > now {
            return;
        }
        self.tick = NEVER;
        self.entries.retain(|&partition, entry| {
            if entry.is_settling || entry.tick <= now {
                entry.catch_up(self.last_tick);
                let wakeup = tick(partition, &mut entry.state);
                (entry.is_settling, entry.is_touched) = (entry.tick <= now, false);
                entry.tick = entry.state.fall_asleep(wakeup, now).min(now + MAX_SLEEP);
                (entry.plan, self.plan, self.history) = (AT_ONCE, AT_ONCE, AT_ONCE);
                self.on_clients |= wakeup.on_clients;
                entry.client_bits = entry.state.client_bits();
                let bytes = if entry.state.groups().is_empty() { 0 } else { entry.state.bytes() };
                recount(&mut self.bytes, &mut entry.bytes, bytes);
                recount(&mut self.index_bytes, &mut entry.index_bytes, entry.state.index_bytes());
            }
            self.tick = self.tick.min(if entry.is_settling { AT_ONCE } else { entry.tick });
            !entry.state.groups().is_empty()
        });
    }

    pub(super) fn end_tick(&mut self, tick: LastTick) {
        self.last_tick = tick;
    }

    /// Shows `plan` each partition that may want a probe.
    pub fn plan(
        &mut self,
        now: Moment,
        mut plan: impl FnMut(Partition, &PartitionState) -> Wakeup,
    ) {
        if self.plan > now {
            return;
        }
        self.plan = NEVER;
        for (&partition, entry) in &mut self.entries {
            if entry.plan <= now {
                entry.catch_up(self.last_tick);
                let wakeup = plan(partition, &entry.state);
                entry.plan = wakeup.at.min(wakeup.fetches_from);
                self.on_clients |= wakeup.on_clients;
            }
            self.plan = self.plan.min(entry.plan);
        }
    }

    /// Runs `record` right after a tick, if the state or the backlog of any partition may have changed.
    pub fn record(&mut self, now: Moment, record: impl FnOnce(&Self) -> Wakeup) {
        if self.history <= now {
            self.catch_up();
            let wakeup = record(self);
            self.history = wakeup.at.min(wakeup.fetches_from);
            self.on_clients |= wakeup.on_clients;
        }
    }
}

/// Changes one part of a sum.
fn recount(sum: &mut usize, part: &mut u32, value: usize) {
    let old = std::mem::replace(part, value.try_into().unwrap_or(u32::MAX));
    *sum = *sum + *part as usize - old as usize;
}
