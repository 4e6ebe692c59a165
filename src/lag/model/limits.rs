//! How much one cluster may track, by `--max-partitions` and by `--max-memory`.
//!
//! Memory is budgeted by counts: each thing that traffic can add has one cost here, which includes
//! its part of one snapshot and of one round of probes. The costs are measured by the loads of
//! `tests/relay/budget.rs`, with names of usual length.

pub const PARTITION_BYTES: usize = 2800;
/// More for each partition, while `delivery` lines are written.
const HOLDING_BYTES: usize = 1200;
const GROUP_BYTES: usize = 5000;
const MEMBER_BYTES: usize = 2500;
const CONNECTION_BYTES: usize = 1000;
const FINDING_BYTES: usize = 1400;
const TOPIC_BYTES: usize = 600;
const NOTE_BYTES: usize = 200;
const ENTRY_BYTES: usize = 16;

/// The parts of those that a snapshot takes.
const ROW_BYTES: usize = 750;
const GROUP_ROW_BYTES: usize = 1500;

/// A group's name may have 32 kB, and is also in its sentence and in those of its findings.
const NAME_COPIES: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Pairs of group and partition.
    pub partitions: usize,
    pub groups: usize,
    pub group_name_bytes: usize,
    pub members: usize,
    pub connections: usize,
    pub findings: usize,
    pub topics: usize,
    /// Small things that are remembered for a while, such as lookups and commits in transactions.
    pub notes: usize,
    /// Partitions in a topic's metadata or in a fetch session, and points of history.
    pub entries: usize,
    /// The timestamp index keeps to `--max-index-size`, and so knows its size.
    pub index_bytes: usize,
}

impl Counts {
    pub fn snapshot_bytes(&self) -> usize {
        self.partitions * ROW_BYTES + self.groups * GROUP_ROW_BYTES
    }
}

#[derive(Debug, Default)]
pub struct Limits {
    /// What other clusters leave of each limit.
    partitions: usize,
    bytes: usize,
    /// Of all clusters together.
    allowance: usize,
    partition_bytes: usize,
    /// As of the last tick, with the groups and partitions that have come and gone since.
    counts: Counts,
    /// How many partitions of live consumers have found no room since the last tick.
    wanted: usize,
    /// Memory is short, and forgetting the departed didn't free enough.
    is_pressed: bool,
    refused: Refused,
}

/// How often something wasn't tracked, or was forgotten early, because of each limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Refused {
    pub for_partitions: u64,
    pub for_memory: u64,
}

impl Limits {
    pub(super) fn new(writes_deliveries: bool) -> Self {
        let partition_bytes = PARTITION_BYTES + if writes_deliveries { HOLDING_BYTES } else { 0 };
        Self { partition_bytes, ..Self::default() }
    }

    pub fn set(&mut self, partitions: usize, bytes: usize, allowance: usize) {
        (self.partitions, self.bytes, self.allowance) = (partitions, bytes, allowance);
    }

    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    pub fn recount(&mut self, counts: Counts) {
        self.counts = counts;
    }

    pub fn held(&self) -> usize {
        let it = &self.counts;
        it.partitions * self.partition_bytes
            + it.groups * GROUP_BYTES
            + it.group_name_bytes * NAME_COPIES
            + it.members * MEMBER_BYTES
            + it.connections * CONNECTION_BYTES
            + it.findings * FINDING_BYTES
            + it.topics * TOPIC_BYTES
            + it.notes * NOTE_BYTES
            + it.entries * ENTRY_BYTES
            + it.index_bytes
    }

    pub fn refused(&self) -> Refused {
        self.refused
    }

    /// For this many more partitions. The last eighth is kept for what is tracked to grow into, and
    /// for groups that wait for room.
    pub fn has_memory_for(&self, count: usize) -> bool {
        self.held() + count * self.partition_bytes <= self.bytes.saturating_sub(self.allowance / 8)
    }

    pub fn has_room_for(&self, count: usize) -> bool {
        self.counts.partitions + count <= self.partitions && self.has_memory_for(count)
    }

    /// Topics in which nothing is tracked may take a quarter of the allowance.
    pub(super) fn admits_idle_topic(&self, topics: usize, their_partitions: usize) -> bool {
        topics * TOPIC_BYTES + their_partitions * ENTRY_BYTES < self.allowance / 4
    }

    pub fn is_exceeded(&self) -> bool {
        self.held() > self.bytes
    }

    pub fn admit_partition(&mut self) -> bool {
        let fits = self.has_room_for(1);
        match fits {
            true => self.counts.partitions += 1,
            false if self.counts.partitions >= self.partitions => self.refused.for_partitions += 1,
            false => self.refused.for_memory += 1,
        }
        fits
    }

    pub fn admit_group(&mut self, name: &str, is_past_count: bool) -> bool {
        if is_past_count {
            self.refused.for_partitions += 1;
        } else if self.held() + GROUP_BYTES > self.bytes {
            self.refused.for_memory += 1;
            self.want_room();
        } else {
            self.counts.groups += 1;
            self.counts.group_name_bytes += name.len();
            return true;
        }
        false
    }

    pub fn release_partition(&mut self) {
        self.counts.partitions -= 1;
    }

    pub fn release_group(&mut self) {
        self.counts.groups -= 1;
    }

    /// A live consumer's partition is waiting for room.
    pub fn want_room(&mut self) {
        self.wanted += 1;
    }

    pub fn take_wanted(&mut self) -> usize {
        std::mem::take(&mut self.wanted)
    }

    /// Memory was short at this tick, and perhaps it `still_is`.
    pub fn note_shortage(&mut self, still_is: bool) {
        self.refused.for_memory += 1;
        self.is_pressed = still_is;
    }

    pub fn take_pressure(&mut self) -> bool {
        std::mem::take(&mut self.is_pressed)
    }
}
