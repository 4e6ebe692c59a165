//! One group's state in one partition: its commit, its consumer's position, and what lies between.

use std::time::Duration;

use super::{
    commit::{CommitState, CommitterRole, PartitionCommit},
    connections::{Closure, Connections},
    keys::Slot,
    log::Log,
    offset_history::OffsetHistory,
    ownership::{Claim, Ownership, Role, Succession},
    position::{FetchProgress, Start, Stream},
    sessions::Fetcher,
    timestamp_index::TimestampIndex,
};
use crate::observation::{
    Cleaning, Client, ConnectionId, Isolation, Moment, Name, Offset, Records, Timestamp,
};

/// A consumer without a group has no commit to trim its timestamp index by.
const SPANS_WITHOUT_COMMIT: usize = 64;

#[derive(Debug)]
pub struct GroupPartition {
    slot: Slot,
    group: Name,
    group_slot: Slot,
    stall_after: Duration,
    ownership: Ownership,
    commit: CommitState,
    progress: FetchProgress,
    origin: Option<Offset>,
    arrivals: OffsetHistory,
    /// The highest offset ever sent; below it, a delivery is a refetch.
    ever_sent: Option<Offset>,
    index: TimestampIndex,
    isolation: Option<Isolation>,
    waiting_since: Option<Moment>,
    /// Until when its consumer was seen to be busy with records that arrived before these.
    queued_until: Moment,
    uncounted: Deliveries,
    /// The group has counters for the topic, so that they start at 0.
    counted: bool,
}

/// Counts that are yet to be added to the group's, which isn't always known when they are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deliveries {
    pub records: u64,
    pub refetched: u64,
    pub compacted: u64,
}

/// What is known.
impl GroupPartition {
    pub fn slot(&self) -> Slot {
        self.slot
    }

    /// Empty for a consumer without a group.
    pub fn group(&self) -> &Name {
        &self.group
    }

    pub fn group_slot(&self) -> Slot {
        self.group_slot
    }

    pub fn has_group(&self) -> bool {
        !self.group.is_empty()
    }

    pub fn stall_after(&self) -> Duration {
        self.stall_after
    }

    pub fn ownership(&self) -> &Ownership {
        &self.ownership
    }

    pub fn commit(&self) -> &CommitState {
        &self.commit
    }

    pub fn progress(&self) -> &FetchProgress {
        &self.progress
    }

    pub fn index(&self) -> &TimestampIndex {
        &self.index
    }

    /// The first offset fetched, which stands in while the group has no commit.
    pub fn origin(&self) -> Option<Offset> {
        self.origin
    }

    /// A moment by which the data record at `offset` had been delivered. Like the origin, it
    /// outlives a rejoin and a refetch.
    pub fn delivered_at(&self, offset: Offset) -> Option<Moment> {
        self.arrivals.passed(offset)
    }

    /// Since when records have been waiting.
    pub fn waiting_since(&self) -> Option<Moment> {
        self.waiting_since
    }

    pub fn is_local(&self) -> bool {
        self.ownership.is_local()
    }

    /// Its consumer has had it for this long without fetching it.
    pub fn is_idle(&self, wait: Duration, now: Moment) -> bool {
        now.since(self.idle_since()) >= wait
    }

    pub fn idle_since(&self) -> Moment {
        let assigned = self.ownership.latest().map(|owner| owner.since());
        self.progress.fetched().max(assigned).unwrap_or_default()
    }

    /// The last commit that the broker accepted, unless it may have changed unseen.
    pub fn committed(&self) -> Option<Offset> {
        self.commit.offset()
    }

    /// Where the backlog begins: at the commit, or at the origin if the group is known to have none.
    pub fn base(&self) -> Option<Offset> {
        self.last_base().filter(|_| self.commit.is_known())
    }

    /// As [`Self::base`], even if it may have changed unseen.
    pub fn last_base(&self) -> Option<Offset> {
        self.commit.last_seen()?.or(self.origin)
    }

    /// Since when the commit has stood still, but for time spent behind other partitions' records.
    pub fn still_since(&self) -> Moment {
        self.commit.since().max(self.queued_until)
    }

    /// Unknown isolation counts as `read_committed`, whose backlog every consumer has.
    pub fn isolation(&self) -> Isolation {
        self.isolation.unwrap_or(Isolation::ReadCommitted)
    }

    /// The records that exist for this consumer from its commit on.
    pub fn waiting(&self, log: &Log) -> Option<u64> {
        let base = self.base()?;
        let from = log.start().map_or(base, |start| start.max(base));
        Some(self.index.records(from, log.limit(self.isolation())?))
    }

    /// When the last of the consumer's connections ended, if they all have, and whether it ended
    /// them all itself.
    pub fn closure(&self, connections: &Connections) -> Option<Closure> {
        let mut last = connections.closure(self.ownership.latest()?.connection())?;
        for stream in self.progress.streams() {
            let closure = connections.closure(stream.connection)?;
            last = Closure {
                at: last.at.max(closure.at),
                by_client: last.by_client && closure.by_client,
            };
        }
        Some(last)
    }

    /// Held by this client, which hasn't just closed every connection that it used for it.
    pub fn is_held_by(&self, client: &Client, connections: &Connections) -> bool {
        self.is_local()
            && self.ownership.was_of(client)
            && !self.closure(connections).is_some_and(|closure| closure.by_client)
    }

    pub fn has_uncounted(&self) -> bool {
        self.uncounted != Deliveries::default()
    }
}

/// How it changes.
impl GroupPartition {
    pub(super) fn new(
        slot: Slot,
        (group, group_slot): (Name, Slot),
        stall_after: Duration,
        now: Moment,
    ) -> Self {
        Self {
            slot,
            group,
            group_slot,
            stall_after,
            ownership: Ownership::new(now),
            commit: CommitState::default(),
            progress: FetchProgress::default(),
            origin: None,
            arrivals: OffsetHistory::default(),
            ever_sent: None,
            index: TimestampIndex::default(),
            isolation: None,
            waiting_since: None,
            queued_until: Moment::default(),
            uncounted: Deliveries::default(),
            counted: false,
        }
    }

    pub fn ownership_mut(&mut self) -> &mut Ownership {
        &mut self.ownership
    }

    pub fn commit_mut(&mut self) -> &mut CommitState {
        &mut self.commit
    }

    pub fn progress_mut(&mut self) -> &mut FetchProgress {
        &mut self.progress
    }

    pub fn index_mut(&mut self) -> &mut TimestampIndex {
        &mut self.index
    }

    /// A consumer takes the partition up. `groupless` is what was seen of its fetches while no
    /// group was known for them.
    pub fn assign(
        &mut self,
        claim: Claim,
        start: Start,
        groupless: Option<Self>,
        (now, wall): (Moment, Timestamp),
    ) {
        let manual = claim.role == Role::Manual;
        let looked_up = self.ownership.offset_fetcher().is_some_and(|it| it.client == claim.client);
        let succession = self.ownership.take_up(claim, now, wall);
        let (stayed, same) = (succession == Succession::Stayed, succession != Succession::Replaced);
        // Unless the consumer has just asked, others may have committed since it was last read.
        if !stayed && !looked_up {
            self.commit.mark_stale();
        }
        if start == Start::Midway && !manual && !stayed {
            self.commit.interrupt(now);
        }
        match (start, groupless) {
            (Start::Fresh, _) => {
                self.progress =
                    FetchProgress::fresh(now, self.ever_sent.filter(|_| same && !manual));
            }
            (Start::Midway, Some(groupless)) => {
                self.adopt(groupless);
                // A member whose joining wasn't seen was reading before lagtap started.
                if !manual {
                    self.progress.admit_unseen_past();
                }
            }
            (Start::Midway, None) if same => {}
            (Start::Midway, None) => self.progress = FetchProgress::midway(now),
        }
    }

    fn adopt(&mut self, groupless: Self) {
        self.progress = groupless.progress;
        self.origin = self.origin.or(groupless.origin);
        self.ever_sent = self.ever_sent.max(groupless.ever_sent);
        self.isolation = groupless.isolation;
        self.arrivals = groupless.arrivals;
        self.index = groupless.index;
        self.uncounted.records += groupless.uncounted.records;
        self.uncounted.refetched += groupless.uncounted.refetched;
        self.uncounted.compacted += groupless.uncounted.compacted;
        self.follow_base();
    }

    /// The owner has spoken to its coordinator on this connection. Some clients use two at a time.
    pub fn reconnect(&mut self, connection: ConnectionId, connections: &Connections, now: Moment) {
        if self.ownership.reconnect(connection).is_some_and(|old| !connections.is_open(old)) {
            self.commit.interrupt(now);
        }
    }

    /// A reading has shown that the broker has this value.
    pub fn read_commit(&mut self, value: Option<Offset>, confirmed: Moment, now: Moment) {
        let before = self.last_base();
        self.commit.set(value, confirmed, now);
        self.rebase(before, now);
    }

    /// The broker has accepted a commit of `offset` that passed through lagtap.
    pub fn accept_commit(&mut self, commit: &PartitionCommit, offset: Offset, now: Moment) {
        self.progress.commit(offset, commit.role == CommitterRole::Owner);
        if commit.role == CommitterRole::Outsider && !self.is_local() {
            self.ownership.follow_by_probes(now);
            // The last consumer's position says nothing of where the next will start.
            self.progress = FetchProgress::default();
        }
        let before = self.last_base();
        self.commit.accept(commit, now);
        self.rebase(before, now);
    }

    /// A reading is about to show that a request which didn't pass through this lagtap moved the
    /// commit to `offset`.
    pub fn commit_moved_unseen(&mut self, offset: Offset) {
        self.progress.commit(offset, false);
        // If it was in doubt, this may be the consumer's own commit, whose answer was lost.
        if self.commit.is_known() {
            self.commit.mark_moved_unseen(self.is_local());
        }
    }

    /// A reading is about to show that the broker has dropped the commit.
    pub fn commit_expired(&mut self) {
        let reading = self.is_local() && !self.progress.awaits_first();
        self.origin = self.commit.last_seen().flatten().filter(|_| reading);
    }

    fn rebase(&mut self, before: Option<Offset>, now: Moment) {
        if before.is_some() && self.last_base() < before {
            // What was delivered from the new commit on is uncommitted from now.
            self.arrivals.clear();
            if let Some(end) = self.progress.data_end().filter(|_| self.is_local()) {
                self.arrivals.reach(end, now);
            }
        }
        self.follow_base();
    }

    /// Lets go of what is known about offsets that the consumer is done with.
    fn follow_base(&mut self) {
        let base = self.last_base();
        self.index.set_floor(base);
        if let Some(base) = base {
            self.arrivals.forget_below(base);
        }
    }

    /// A fetch of the partition was answered, with whatever result.
    pub fn answer_fetch(&mut self, fetcher: &Fetcher, several: bool, connections: &Connections) {
        let (connection, answered) = (fetcher.connection, fetcher.timing.answered);
        let stream = Stream { connection, broker: fetcher.source.broker, answered };
        self.progress.answer(stream, fetcher.max_wait, several, connections);
        self.isolation = (!self.progress.is_shared()).then_some(fetcher.isolation);
        self.ownership.confirm_by_fetch(connection);
    }

    /// Keeps the times of the batches that a consumer's fetch at `offset` brought.
    pub fn index_records(&mut self, offset: Offset, records: &Records, wall: Timestamp) {
        self.index.learn(offset, records, wall);
        if self.last_base().is_none() {
            self.index.keep_newest(SPANS_WITHOUT_COMMIT);
        }
    }

    pub fn refuse_as_out_of_range(&mut self, offset: Offset) {
        self.progress.refuse_as_out_of_range(offset, self.last_base());
    }

    /// A fetch at `offset` brought these records to a consumer that can read as far as `limit`.
    pub fn deliver(
        &mut self,
        offset: Offset,
        records: &Records,
        limit: Option<Offset>,
        now: Moment,
    ) {
        let end = records.end_from(offset);
        if self.origin.is_none() || self.progress.awaits_first() {
            self.origin = Some(offset);
            self.follow_base();
        }
        let data = records.spans.iter().rfind(|span| span.records > 0 && span.end > offset);
        self.progress.deliver(offset..end, data.map(|data| data.end), limit);
        if end == offset {
            return;
        }
        self.count(offset, records);
        self.ever_sent = self.ever_sent.max(Some(end));
        if let Some(data) = data.filter(|data| Some(data.sure_end()) > self.last_base()) {
            self.arrivals.reach(data.sure_end(), now);
        }
    }

    fn count(&mut self, offset: Offset, records: &Records) {
        let (end, counts) = (records.end_from(offset), &mut self.uncounted);
        let new_from = self.ever_sent.map_or(offset, |sent| sent.max(offset));
        counts.refetched += offset.until(new_from.min(end));
        if let Some(first) = records.spans.first().filter(|_| !records.legacy) {
            counts.compacted += new_from.until(first.start);
        }
        for span in &records.spans {
            counts.records += span.records_within(offset, end);
            let new = span.within(new_from, end).filter(|new| new.cleaning != Cleaning::None);
            counts.compacted += new.map_or(0, |new| new.start.until(new.end) - new.records);
        }
    }

    /// What to add to the group's counters, if there is anything or they haven't been started.
    pub fn take_uncounted(&mut self) -> Option<Deliveries> {
        let due = self.ownership.latest().is_some() && (!self.counted || self.has_uncounted());
        self.counted |= due;
        due.then(|| std::mem::take(&mut self.uncounted))
    }

    /// Nothing is known any longer of what its consumer was sent.
    pub fn lose_position(&mut self) {
        self.progress.lose_track();
        self.ownership.finish_leaving();
    }

    /// Observations were lost, which could have changed anything here.
    pub fn lose_sight(&mut self, now: Moment) {
        self.commit.doubt(now);
        self.lose_position();
        self.progress.forget_streams();
        self.ownership.doubt();
    }

    /// The log was cut back to `end`, or its topic was created again.
    pub(super) fn truncate(&mut self, end: Offset, now: Moment) {
        self.index.truncate(end);
        if self.ever_sent > Some(end) {
            self.ever_sent = Some(end);
            self.arrivals.clear();
        }
        if self.committed() > Some(end) {
            self.commit.doubt(now);
        }
    }

    /// The topic was deleted and created again. Only a local owner stays.
    pub fn start_over(&mut self, now: Moment) {
        let ownership = self.ownership.take_local(now);
        let group = (self.group.clone(), self.group_slot);
        let blank = Self::new(self.slot, group, self.stall_after, now);
        *self = Self { ownership, progress: FetchProgress::midway(now), ..blank };
        self.commit.doubt(now);
    }

    /// Starts or stops the clock of waiting records.
    pub fn time_waiting(&mut self, log: &Log, now: Moment) {
        match self.waiting(log) {
            Some(0) => self.stop_waiting(),
            Some(_) => _ = self.waiting_since.get_or_insert(now),
            None => {}
        }
    }

    pub fn stop_waiting(&mut self) {
        self.waiting_since = None;
    }

    /// Its consumer was busy until then with other partitions' records, which arrived earlier.
    pub fn queue_until(&mut self, moment: Moment) {
        self.queued_until = moment;
    }

    /// A consumer that was reading before lagtap looked has been sent what lies below its position.
    pub fn infer_arrival(&mut self, now: Moment) {
        let Some((base, position)) = self.base().zip(self.progress.position()) else { return };
        if !self.progress.is_complete()
            && self.delivered_at(base).is_none()
            && self.index.has_data(base, position)
        {
            self.arrivals.reach(position, now);
        }
    }
}
