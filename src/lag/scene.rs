//! One place with its partition's log and its surroundings: all that a rule looks at.

use std::time::Duration;

use super::{
    context::Context,
    log::Log,
    place::{GroupPartition, Presence},
    settings::Mode,
};
use crate::observation::{Moment, Name, Partition};

/// A round of probes may be slow, or one or two may fail, before a commit read counts as too old.
pub const PROBE_ROUNDS_MISSED: u32 = 3;
pub const PROBE_ROUND_SLACK: Duration = Duration::from_secs(5);

/// Longer than a heartbeat interval, so that a member that reconnects to a restarted lagtap is
/// never shown as a consumer without a group.
const ALONE_AFTER: Duration = Duration::from_secs(4);

pub struct Scene<'a> {
    pub topic: &'a Name,
    pub partition: Partition,
    pub log: &'a Log,
    pub place: &'a mut GroupPartition,
    pub context: &'a mut Context,
}

impl Scene<'_> {
    pub fn now(&self) -> Moment {
        self.context.now
    }

    pub fn view(&self) -> PartitionView<'_> {
        PartitionView {
            log: self.log,
            place: self.place,
            context: self.context,
            now: self.context.now,
        }
    }
}

/// A scene to be read and not changed.
#[derive(Clone, Copy)]
pub struct PartitionView<'a> {
    pub log: &'a Log,
    pub place: &'a GroupPartition,
    pub context: &'a Context,
    pub now: Moment,
}

impl PartitionView<'_> {
    /// Whether a present consumer has stopped fetching the partition, if that can be told.
    pub fn paused(self) -> Option<bool> {
        let holder = self.place.holder.as_ref().filter(|_| self.place.is_present())?;
        let reading = &self.place.reading;
        let quiet = self.place.is_idle(self.context.settings.pause_age, self.now);
        // Its fetches may hide in a session that began unseen, or be another consumer's.
        let hidden = quiet
            && reading.streams.is_empty()
            && self.context.half_seen.contains(&holder.client)
            && !self.grew_unlisted();
        (!hidden && (quiet || !reading.shared)).then_some(quiet)
    }

    /// The log has grown, and no response said so, as one would in any session that held it.
    fn grew_unlisted(self) -> bool {
        let grew = self.place.reading.end_unlisted.and_then(|end| self.log.growth.passed(end));
        grew.is_some_and(|at| self.now.since(at) >= self.context.settings.pause_age)
    }

    /// When it came to count as paused, if it does.
    pub fn paused_since(self) -> Option<Moment> {
        (self.paused() == Some(true))
            .then(|| self.place.idle_since() + self.context.settings.pause_age)
    }

    pub fn left_at(self) -> Option<Moment> {
        match self.place.presence {
            Presence::Absent(left) => Some(left),
            Presence::Present | Presence::Released(_) => None,
        }
    }

    /// A response is passing that may take the position further than is known.
    pub fn is_being_sent(self) -> bool {
        let (place, connections) = (self.place, &self.context.connections);
        let mut open =
            place.reading.streams.iter().filter(|s| connections.is_open(s.connection)).peekable();
        match (open.peek(), &place.holder) {
            // Its first fetch of the partition may come on any connection.
            (None, Some(holder)) => connections.any_underway_to(&holder.client),
            _ => open.any(|stream| connections.is_underway(stream.connection)),
        }
    }

    /// A consumer is fetching the partition, and whether for this group can't be told.
    pub fn is_unattributed(self) -> bool {
        let place = self.place;
        let unassigned =
            place.holder.as_ref().is_some_and(|h| self.context.unassigned.contains(&h.client));
        place.is_present() && if place.has_group() { place.reading.shared } else { unassigned }
    }

    /// Whether it has series.
    pub fn is_shown(self) -> bool {
        let place = self.place;
        match place.presence {
            Presence::Released(_) => false,
            Presence::Present if place.has_group() => true,
            Presence::Present => {
                let settled =
                    place.holder.as_ref().is_some_and(|h| self.now.since(h.since) >= ALONE_AFTER);
                (settled || self.context.finishing) && !self.is_unattributed()
            }
            Presence::Absent(_) if self.context.settings.mode == Mode::Run => true,
            Presence::Absent(_) => place.last_base().is_some() && self.unconfirmed_for().is_none(),
        }
    }

    /// Once a consumer has left, another may be committing. How long the commit has been too old
    /// to trust, if it is.
    pub fn unconfirmed_for(self) -> Option<Duration> {
        let left = self.left_at()?;
        let settings = &self.context.settings;
        let Some(interval) = settings.probe_interval else { return Some(self.now.since(left)) };
        let limit = left.max(self.place.commit.confirmed)
            + interval * PROBE_ROUNDS_MISSED
            + PROBE_ROUND_SLACK;
        // When `watch` can reach nothing at all, its figures age together, and say so.
        let now = if settings.mode == Mode::Watch { self.log.end_read()? } else { self.now };
        (now > limit).then(|| now.since(limit))
    }
}
