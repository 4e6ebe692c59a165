//! The figures of one place.

use super::{
    log::Log,
    place::{Presence, RemoteOwnership},
    scene::PartitionView,
    settings::Mode,
    timestamp_index::RecordTime,
};
use crate::{
    observation::{Moment, Name, Partition},
    snapshot::{ConsumerState, Flag, LogFigures, PartitionRow},
};

/// Kafka Streams deletes what it has committed in these, so the log start is always just behind.
const PURGED_SUFFIX: &str = "-repartition";

impl Log {
    pub fn figures(&self, now: Moment) -> LogFigures {
        LogFigures {
            log_start_offset: self.start(),
            log_end_offset: self.end(),
            last_stable_offset: self
                .stable()
                .map(|stable| self.end().map_or(stable, |end| end.min(stable))),
            watermark_age_seconds: self
                .end_read()
                .map(|read| now.since(read).as_millis() as f64 / 1000.0),
        }
    }
}

impl PartitionView<'_> {
    pub fn row(self, topic: &Name, partition: Partition) -> PartitionRow {
        let Self { log, place, context, now } = self;
        let (committed, base, position) = (place.committed(), place.base(), place.reading.position);
        let waiting = place.waiting(log).filter(|_| !self.is_past_end());
        let time_lag = waiting.and_then(|waiting| self.time_lag(waiting));
        let deleted = committed.zip(log.start()).map(|(commit, start)| commit.until(start));
        let threatened = base.filter(|_| waiting > Some(0) && !topic.ends_with(PURGED_SUFFIX));
        let seconds = |moment| context.clock.wall_at(moment).as_seconds();
        let (client_id, member_id, member_host) = self.consumer();
        PartitionRow {
            kafka_cluster: context.cluster.clone(),
            group: place.group.clone(),
            topic: topic.clone(),
            partition,
            client_id,
            member_id,
            member_host,
            consumer: match (place.presence, &place.tenant) {
                (Presence::Present, _) => ConsumerState::Present,
                (_, RemoteOwnership::Nobody) => ConsumerState::Gone,
                (_, RemoteOwnership::Unasked) if place.holder.is_some() => ConsumerState::Gone,
                _ => ConsumerState::Elsewhere,
            },
            committed_offset: committed,
            position_offset: position,
            lag_offsets: committed
                .zip(log.end())
                .filter(|_| !self.is_past_end())
                .map(|(c, e)| c.until(e)),
            lag_records: waiting,
            unfetched_offsets: position.zip(log.end()).map(|(position, end)| position.until(end)),
            uncommitted_offsets: base.zip(position).map(|(base, position)| base.until(position)),
            deleted_offsets: deleted,
            lag_bytes: waiting.and_then(|records| log.bytes_of(records)),
            lag_seconds: time_lag.map(|(seconds, _)| seconds),
            lag_seconds_is_lower_bound: time_lag.map(|(_, exact)| Flag(!exact)),
            compaction_detected: base
                .map(|base| Flag(place.timeline.compacted(base) == Some(true))),
            retention_detected: deleted.map(|deleted| Flag(deleted > 0)),
            retention_headroom_seconds: threatened
                .and_then(|base| log.headroom(base, now))
                .map(|headroom| headroom.as_millis() as f64 / 1000.0),
            paused: self.paused().map(Flag),
            last_commit_timestamp_seconds: place.commit.accepted.map(seconds),
            assigned_timestamp_seconds: match context.settings.mode {
                _ if !place.has_group() => None,
                Mode::Watch => Some(0.0),
                // Where a tool has committed and no consumer was seen, any that is seen knows better.
                _ => Some(place.holder.as_ref().map_or(0.0, |holder| holder.assigned.as_seconds())),
            },
            log: log.figures(now),
            finding_active: place.suspicions.open_kinds(),
        }
    }

    /// The client id, member id and host of whoever holds the partition, or last did.
    fn consumer(self) -> (Option<Name>, Option<Name>, Option<Name>) {
        match (&self.place.tenant, &self.place.holder) {
            (RemoteOwnership::Member(other), _) => {
                (Some(other.client_id.clone()), Some(other.id.clone()), Some(other.host.clone()))
            }
            (_, Some(holder)) => {
                let member = holder.member().filter(|_| self.place.is_present());
                (Some(holder.client.id.clone()), member.cloned(), None)
            }
            _ => (None, None, None),
        }
    }

    /// In seconds, and whether that is exact rather than a lower bound.
    fn time_lag(self, waiting: u64) -> Option<(f64, bool)> {
        if waiting == 0 {
            return Some((0.0, true));
        }
        let Self { log, place, context, now } = self;
        let first = place.timeline.first(log.start())?;
        let time = first.time.or_else(|| {
            let written = log.growth.passed(first.offset).filter(|_| !log.transactional);
            let existed = [written, place.arrivals.passed(first.offset)];
            let existed = existed.into_iter().flatten().min()?;
            Some(RecordTime::no_later_than(context.clock.wall_at(existed)))
        })?;
        let wall = context.clock.wall_at(now);
        Some((wall.millis_since(time.latest).max(0) as f64 / 1000.0, time.is_exact(wall)))
    }
}
