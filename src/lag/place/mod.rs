//! One group's place in one partition: its commit, its consumer's position, and what lies between.

mod holder;
mod reading;

use std::time::Duration;

pub use holder::{OffsetFetcher, Owner, Presence, RemoteMember, RemoteOwnership, Role};
pub use reading::{FetchProgress, Gap, Jump, Stream};

use super::{
    connections::{Closure, Connections},
    log::Log,
    offset_history::OffsetHistory,
    rules::Suspicions,
    timestamp_index::TimestampIndex,
};
use crate::observation::{Client, ConnectionId, Isolation, Moment, Name, Offset};

#[derive(Debug)]
pub struct GroupPartition {
    /// Empty for a consumer without a group.
    pub group: Name,
    pub stall_after: Duration,
    /// The latest consumer seen here, present or not.
    pub holder: Option<Owner>,
    pub presence: Presence,
    pub tenant: RemoteOwnership,
    pub asker: Option<Box<OffsetFetcher>>,
    pub commit: CommitState,
    pub reading: FetchProgress,
    /// The first offset fetched, which stands in while the group has no commit.
    pub origin: Option<Offset>,
    /// When data records were first delivered. Like `origin`, it outlives a rejoin and a refetch.
    pub arrivals: OffsetHistory,
    /// The highest offset ever sent; below it, a delivery is a refetch.
    pub ever_sent: Option<Offset>,
    pub timeline: TimestampIndex,
    pub isolation: Option<Isolation>,
    /// Since when records have been waiting.
    pub waiting_since: Option<Moment>,
    /// Until when its consumer was seen to be busy with records that arrived before these.
    pub queued_until: Moment,
    pub uncounted: Deliveries,
    /// The group has counters for the topic, so that they start at 0.
    pub counted: bool,
    pub suspicions: Suspicions,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CommitState {
    /// The last value seen. `None` within is a group that has no offset here.
    pub last_seen: Option<Option<Offset>>,
    /// Nothing suggests that it has changed unseen.
    pub trusted: bool,
    /// Since when it has had this value, as far as lagtap knows.
    pub since: Moment,
    /// The broker still had this value at some time after this.
    pub confirmed: Moment,
    pub accepted: Option<Moment>,
    /// A transaction's commit is answered before its markers are written, so until this moment
    /// OffsetFetch may still give the old value.
    pub settles: Moment,
    /// When it last may have changed unseen. A reading from before then doesn't settle that.
    pub doubted: Option<Moment>,
    /// The consumer was seen to commit this value itself.
    pub by_holder: bool,
    /// The last change was made out of sight, while a consumer here held the partition.
    pub moves_unseen: bool,
    /// When a commit last failed, or the consumer came back on a new connection to its coordinator.
    pub interrupted: Option<Moment>,
    /// The highest offset whose commit was refused or unanswered.
    pub failed: Option<Offset>,
    /// A negative commit came after it, so the broker no longer has this value.
    pub reset_asked: bool,
}

impl CommitState {
    pub fn fail(&mut self, offset: Option<Offset>, now: Moment) {
        (self.failed, self.interrupted) = (self.failed.max(offset), Some(now));
    }

    pub fn distrust(&mut self, now: Moment) {
        (self.trusted, self.doubted) = (false, Some(now));
    }
}

/// Counts that are yet to be added to the group's, which isn't always known when they are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deliveries {
    pub records: u64,
    pub refetched: u64,
    pub compacted: u64,
}

impl GroupPartition {
    pub fn new(group: Name, stall_after: Duration, now: Moment) -> Self {
        Self {
            group,
            stall_after,
            holder: None,
            presence: Presence::Released(now),
            tenant: RemoteOwnership::default(),
            asker: None,
            commit: CommitState::default(),
            reading: FetchProgress::default(),
            origin: None,
            arrivals: OffsetHistory::default(),
            ever_sent: None,
            timeline: TimestampIndex::default(),
            isolation: None,
            waiting_since: None,
            queued_until: Moment::default(),
            uncounted: Deliveries::default(),
            counted: false,
            suspicions: Suspicions::default(),
        }
    }

    pub fn has_group(&self) -> bool {
        !self.group.is_empty()
    }

    pub fn is_present(&self) -> bool {
        self.presence == Presence::Present
    }

    /// Its latest consumer, present or not, was this client.
    pub fn was_of(&self, client: &Client) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.client == *client)
    }

    pub fn member(&self) -> Option<&Name> {
        self.holder.as_ref()?.member()
    }

    pub fn is_manual(&self) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.role == Role::Manual)
    }

    pub fn is_doubted(&self) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.doubted)
    }

    /// The holder has spoken to its coordinator on this connection. Some clients use two at a time.
    pub fn reconnect(&mut self, connection: ConnectionId, connections: &Connections, now: Moment) {
        let Some(holder) = &mut self.holder else { return };
        if !connections.is_open(std::mem::replace(&mut holder.connection, connection)) {
            self.commit.interrupted = Some(now);
        }
    }

    /// Its consumer has had it for this long without fetching it.
    pub fn is_idle(&self, wait: Duration, now: Moment) -> bool {
        now.since(self.idle_since()) >= wait
    }

    pub fn idle_since(&self) -> Moment {
        self.reading
            .fetched
            .max(self.holder.as_ref().map(|holder| holder.since))
            .unwrap_or_default()
    }

    /// C.
    pub fn committed(&self) -> Option<Offset> {
        self.commit.last_seen.filter(|_| self.commit.trusted).flatten()
    }

    /// C, or the first offset fetched if the group is known to have none.
    pub fn base(&self) -> Option<Offset> {
        self.last_base().filter(|_| self.commit.trusted)
    }

    /// As [`Self::base`], even if it may have changed unseen.
    pub fn last_base(&self) -> Option<Offset> {
        self.commit.last_seen?.or(self.origin)
    }

    /// Since when C has stood still, but for time spent behind other partitions' records.
    pub fn still_since(&self) -> Moment {
        self.commit.since.max(self.queued_until)
    }

    /// Unknown isolation counts as `read_committed`, whose backlog every consumer has.
    pub fn isolation(&self) -> Isolation {
        self.isolation.unwrap_or(Isolation::ReadCommitted)
    }

    /// The records that exist for this consumer from its commit on.
    pub fn waiting(&self, log: &Log) -> Option<u64> {
        let base = self.base()?;
        let from = log.start().map_or(base, |start| start.max(base));
        Some(self.timeline.records(from, log.limit(self.isolation())?))
    }

    /// The broker has this value now.
    pub fn set_commit(&mut self, value: Option<Offset>, confirmed: Moment, now: Moment) {
        let before = self.last_base();
        if self.commit.last_seen != Some(value) {
            self.commit.since = now;
            self.commit.by_holder = false;
        }
        self.commit.last_seen = Some(value);
        self.commit.trusted = true;
        self.commit.confirmed = self.commit.confirmed.max(confirmed);
        if value.is_some() {
            self.commit.reset_asked = false;
        }
        if before.is_some() && self.last_base() < before {
            // What was delivered from the new C on is uncommitted from now.
            self.arrivals.clear();
            if let Some(end) = self.reading.data_end.filter(|_| self.is_present()) {
                self.arrivals.reach(end, now);
            }
        }
        self.follow_base();
    }

    /// Lets go of what is known about offsets that the consumer is done with.
    pub fn follow_base(&mut self) {
        let base = self.last_base();
        self.timeline.set_floor(base);
        if let Some(base) = base {
            self.arrivals.forget_below(base);
        }
    }

    /// The log was cut back to `end`, or its topic was created again.
    pub fn truncate(&mut self, end: Offset, now: Moment) {
        self.timeline.truncate(end);
        if self.ever_sent > Some(end) {
            self.ever_sent = Some(end);
            self.arrivals.clear();
        }
        if self.committed() > Some(end) {
            self.commit.distrust(now);
        }
    }

    /// When the last of the consumer's connections ended, if they all have, and whether it ended
    /// them all itself.
    pub fn closure(&self, connections: &Connections) -> Option<Closure> {
        let streams = self.reading.streams.iter().map(|stream| stream.connection);
        let mut last = connections.closure(self.holder.as_ref()?.connection)?;
        for connection in streams {
            let closure = connections.closure(connection)?;
            last = Closure {
                at: last.at.max(closure.at),
                by_client: last.by_client && closure.by_client,
            };
        }
        Some(last)
    }

    /// Held by this client, which hasn't just closed every connection that it used for it.
    pub fn is_held_by(&self, client: &Client, connections: &Connections) -> bool {
        self.is_present()
            && self.was_of(client)
            && !self.closure(connections).is_some_and(|closure| closure.by_client)
    }

    /// Takes over what was seen of a consumer before its group was known.
    pub fn adopt(&mut self, alone: Self) {
        self.reading = alone.reading;
        self.origin = self.origin.or(alone.origin);
        self.ever_sent = self.ever_sent.max(alone.ever_sent);
        self.isolation = alone.isolation;
        self.arrivals = alone.arrivals;
        self.timeline = alone.timeline;
        self.uncounted.records += alone.uncounted.records;
        self.uncounted.refetched += alone.uncounted.refetched;
        self.uncounted.compacted += alone.uncounted.compacted;
        self.follow_base();
    }
}
