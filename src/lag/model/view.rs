//! One group's partition with its log and its surroundings, to be read and not changed. This is all
//! that a rule, a figure or the probe plan looks at.

use std::time::Duration;

use super::{
    clients::FetchVisibility,
    commit::CommitState,
    context::Context,
    group::Group,
    log::Log,
    member::Member,
    ownership::{Ownership, Presence, RemoteOwnership},
    partition::{Basis, GroupPartition},
    position::FetchProgress,
    topics::PartitionState,
};
use crate::observation::{Isolation, Moment, Name, Offset, Partition};

/// Longer than a heartbeat interval, so that a member that reconnects to a restarted lagtap is
/// never shown as a consumer without a group.
pub const GROUPLESS_AFTER: Duration = Duration::from_secs(4);

/// A backlog that stands is sampled again after at least this many rounds of probes, and at most
/// after this long.
const RESAMPLE_ROUNDS: u32 = 6;
const MAX_RESAMPLE_WAIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub struct PartitionView<'a> {
    pub topic: &'a Name,
    pub partition: Partition,
    pub log: &'a Log,
    pub state: &'a GroupPartition,
    pub context: &'a Context,
    pub now: Moment,
}

impl<'a> PartitionView<'a> {
    /// A view for each group that is tracked in a partition.
    pub fn of_each_group(
        (topic, partition): (&'a Name, Partition),
        tracked: &'a PartitionState,
        context: &'a Context,
        now: Moment,
    ) -> impl Iterator<Item = Self> + Clone {
        let log = tracked.log();
        tracked.groups().iter().map(move |state| Self {
            topic,
            partition,
            log,
            state,
            context,
            now,
        })
    }

    pub fn commit(self) -> &'a CommitState {
        self.state.commit()
    }

    pub fn ownership(self) -> &'a Ownership {
        self.state.ownership()
    }

    pub fn progress(self) -> &'a FetchProgress {
        self.state.progress()
    }

    /// The records that exist for this consumer from its commit on.
    pub fn waiting(self) -> Option<u64> {
        self.state.waiting(self.log)
    }

    pub fn group(self) -> Option<&'a Group> {
        self.context.groups().get(self.state.group())
    }

    /// Its holder, or for want of one its group, is between assignments.
    pub fn is_rebalancing(self) -> bool {
        let Some(group) = self.group() else { return false };
        let rebalances = |member: &Member| {
            member.rebalance().is_some() && self.context.connections().is_open(member.connection())
        };
        match self.ownership().local() {
            Some(owner) => {
                owner.member().and_then(|id| group.members().get(id)).is_some_and(rebalances)
            }
            // Under KIP-848 the other members go on while some are reconciled.
            None if matches!(self.ownership().remote(), RemoteOwnership::Member(_)) => false,
            None => {
                let lifetime = self.context.settings().probe_lifetime();
                group.described_rebalance(lifetime, self.now).is_some()
                    || group.members().values().any(rebalances)
            }
        }
    }

    /// Nobody holds it, although a member here subscribes to its topic.
    pub fn is_unassigned(self) -> bool {
        !self.state.is_local()
            && *self.ownership().remote() == RemoteOwnership::Nobody
            && self
                .group()
                .is_some_and(|group| group.topics_unheld().any(|(topic, _)| topic == self.topic))
    }

    pub fn has_no_consumer(self) -> bool {
        let commits_lately =
            self.now.since(self.commit().since()) < self.context.settings().trend_window;
        self.ownership().is_vacant() && !(self.ownership().has_unseen_committer() && commits_lately)
    }

    /// The offsets that an open transaction keeps from its consumer.
    pub fn held_offsets(self) -> Option<u64> {
        let bounds = self.log.stable().zip(self.log.end());
        bounds
            .filter(|_| self.state.isolation() == Isolation::ReadCommitted)
            .map(|(stable, end)| stable.until(end))
    }

    /// For how long a transaction has been seen open, if a consumer has nothing else left to read.
    pub fn held_for(self) -> Option<Duration> {
        let stable = self
            .log
            .stable()
            .filter(|_| self.held_offsets() > Some(0) && !self.has_no_consumer())?;
        let waits = match self.state.position() {
            Some(position) => position == stable,
            None => self.waiting() == Some(0) && self.state.base() <= Some(stable),
        };
        let opened = self.log.grew_past(stable).filter(|_| waits)?;
        // Its end would write a marker, so any reading of the high watermark would show that.
        Some(self.log.end_read()?.since(opened.max(self.state.blind_until())))
    }

    /// Since when the cluster, the partition's leader or the group's coordinator has been out of reach.
    pub fn cut_off_since(self) -> Option<Moment> {
        let reach = self.context.reach();
        reach.failures().next()?;
        reach.cut_off_since([self.log.leader(), self.group().and_then(Group::coordinator)])
    }

    pub fn is_cut_off(self) -> bool {
        self.cut_off_since().is_some()
    }

    /// The latest moment at which the backlog is known to have begun where it seems to. A commit
    /// that passes through lagtap is known all the time, and any other only when it is read.
    pub fn base_as_of(self) -> Moment {
        let confirmed = self.commit().confirmed();
        let seen_until = match self.ownership().presence() {
            _ if self.state.basis() == Basis::Position => self.now,
            Presence::Local if self.commit().moves_unseen() => confirmed,
            Presence::Local => self.now,
            Presence::Departed(_) | Presence::Released(_) => confirmed,
        };
        seen_until.min(self.cut_off_since().map_or(self.now, |since| since.max(confirmed)))
    }

    /// Some reading that its figures rest on is too old to say how things stand now.
    pub fn is_stale(self) -> bool {
        let lifetime = self.context.settings().probe_lifetime() + self.context.settings().pause_age;
        let watched = self.log.end_read().max(self.log.fetched());
        self.is_cut_off()
            || self.unconfirmed_for().is_some()
            || watched.is_some_and(|read| self.now.since(read) > lifetime)
    }

    /// Where batch headers would tell more of the first record that is uncommitted or unfetched.
    pub fn wanted_samples(self) -> impl Iterator<Item = Offset> {
        let backlog = self.state.base().and_then(|base| self.unseen_from(base));
        let unfetched = self.state.position().filter(|_| self.state.is_local());
        let unfetched = unfetched.and_then(|position| self.unseen_from(position));
        backlog.or_else(|| self.due_for_resampling()).into_iter().chain(unfetched)
    }

    fn unseen_from(self, offset: Offset) -> Option<Offset> {
        let limit = self.log.limit(self.state.isolation())?;
        self.state.first_record(offset, self.log).unseen.filter(|&unseen| unseen < limit)
    }

    /// Where the backlog begins, if no consumer has been sent that and it was sampled long ago.
    /// Compaction may have thinned it since. The longer it stands, the more rarely it is read.
    fn due_for_resampling(self) -> Option<Offset> {
        let (base, interval) = (self.state.base()?, self.context.settings().probe_interval?);
        let wait = (self.now.since(self.state.waiting_since()?) / 4)
            .clamp(interval * RESAMPLE_ROUNDS, MAX_RESAMPLE_WAIT.max(interval * RESAMPLE_ROUNDS));
        let sampled = self.state.sampled().max(self.commit().since());
        let due = self.now.since(sampled) >= wait && self.progress().delivered_end() <= Some(base);
        due.then(|| self.log.start().map_or(base, |start| start.max(base)))
    }

    /// Whether a local consumer has stopped fetching the partition, if that can be told.
    pub fn paused(self) -> Option<bool> {
        let client = self.ownership().local().filter(|_| !self.is_cut_off())?.client();
        let quiet = self.state.is_idle(self.context.settings().pause_age, self.now);
        // Its fetches may hide in a session that began unseen, or be another consumer's.
        let hidden = quiet
            && self.progress().streams().is_empty()
            && self.context.clients().fetch_visibility(client) == FetchVisibility::Some
            && !self.grew_unlisted();
        (!hidden && (quiet || !self.progress().is_shared())).then_some(quiet)
    }

    /// The log has grown, and no response said so, as one would in any session that held it.
    fn grew_unlisted(self) -> bool {
        let grew = self.progress().end_unlisted().and_then(|end| self.log.grew_past(end));
        grew.is_some_and(|at| self.now.since(at) >= self.context.settings().pause_age)
    }

    /// When it came to count as paused, if it does.
    pub fn paused_since(self) -> Option<Moment> {
        (self.paused() == Some(true))
            .then(|| self.state.idle_since() + self.context.settings().pause_age)
    }

    /// A response is passing that may take the position further than is known.
    pub fn is_being_sent(self) -> bool {
        let connections = self.context.connections();
        let streams = self.progress().live_streams().iter();
        let mut open = streams.filter(|stream| connections.is_open(stream.connection)).peekable();
        match (open.peek(), self.ownership().latest()) {
            // Its first fetch of the partition may come on any connection.
            (None, Some(owner)) => connections.any_underway_to(owner.client()),
            _ => open.any(|stream| connections.is_underway(stream.connection)),
        }
    }

    /// A consumer is fetching the partition, and whether for this group can't be told.
    pub fn is_unattributed(self) -> bool {
        self.ownership().local().is_some_and(|owner| match self.state.has_group() {
            true => self.progress().is_shared(),
            false => self.context.clients().has_unassigned_member(owner.client()),
        })
    }

    /// Whether it has series.
    pub fn is_shown(self) -> bool {
        match self.ownership().presence() {
            Presence::Released(_) => false,
            Presence::Local if self.state.has_group() => true,
            Presence::Local => {
                let owner = self.ownership().local();
                let settled = owner.is_some_and(|it| self.now.since(it.since()) >= GROUPLESS_AFTER);
                (settled || self.context.is_finishing()) && !self.is_unattributed()
            }
            Presence::Departed(_) if self.context.policy().keeps_departed => true,
            Presence::Departed(_) if self.is_of_deleted_group() => false,
            Presence::Departed(_) if self.state.last_base().is_none() => self.is_held_unseen(),
            Presence::Departed(_) => self.unconfirmed_for().is_none(),
        }
    }

    /// A member holds it, and probes are all that lagtap has to follow it by.
    pub fn is_held_unseen(self) -> bool {
        !self.context.policy().sees_traffic
            && matches!(self.ownership().remote(), RemoteOwnership::Member(_))
    }

    /// The group never committed here, and the broker no longer knows it.
    pub fn is_of_deleted_group(self) -> bool {
        *self.ownership().remote() == RemoteOwnership::NoGroup
            && self.commit().last_seen() == Some(None)
    }

    /// Once a consumer has left, another may be committing. How long the commit has been too old
    /// to trust, if it is.
    pub fn unconfirmed_for(self) -> Option<Duration> {
        let left = self.ownership().departed().filter(|_| self.state.basis() != Basis::Position)?;
        let left = left.max(self.state.blind_until());
        let settings = self.context.settings();
        if self.is_cut_off() {
            return None;
        }
        if settings.probe_interval.is_none() {
            return Some(self.now.since(left));
        }
        let limit = left.max(self.commit().confirmed()) + settings.probe_lifetime();
        // Where all rests on probes and nothing can be reached, the figures age together, and say so.
        let now =
            if self.context.policy().sees_traffic { self.now } else { self.log.end_read()? };
        (now > limit).then(|| now.since(limit))
    }

    /// The commit is beyond the last high watermark read, which may only be old.
    pub fn may_be_past_end(self) -> bool {
        self.state.committed().is_some_and(|commit| self.log.never_reached(commit))
            && !self.is_past_end()
    }

    pub fn is_past_end(self) -> bool {
        self.commit().is_beyond(self.log.end())
    }
}
