//! One partition's bounds, from fetches and ListOffsets answers that may arrive out of order.

use std::time::Duration;

use super::{clock::RequestTiming, offset_history::OffsetHistory};
use crate::types::observation::{
    Bound, Cleaning, Isolation, Moment, NodeId, Offset, Records, Span,
};

/// The rate of retention is taken over the last this many moves of the log start, or twice that.
const MOVES_PER_WINDOW: u32 = 8;

/// Once the log start has stood still for this many of its usual steps, there is no estimate.
const OVERDUE_STEPS: f64 = 10.0;
const MIN_OVERDUE_SECONDS: f64 = 120.0;

/// The mean record size follows about this many of the latest records.
const SIZE_WINDOW_RECORDS: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
struct Reading {
    offset: Offset,
    answered: Moment,
}

#[derive(Debug, Default)]
pub struct Log {
    start: Option<Reading>,
    end: Option<Reading>,
    stable: Option<Reading>,
    /// When the leader was last asked for the high watermark. A follower's answer proves nothing.
    leader_asked: Option<Moment>,
    /// The log is known to have reached this. A new leader's watermark can trail it for a moment.
    reached: Option<Offset>,
    fetched: Option<Moment>,
    growth: OffsetHistory,
    transactional: bool,
    untimed: bool,
    leader: Option<NodeId>,
    identified: Option<Moment>,
    start_since: Moment,
    /// `None` until the log start has moved forward.
    retention: Option<Box<Retention>>,
    bytes: u64,
    records: u64,
}

/// How the log start has moved.
#[derive(Debug)]
struct Retention {
    since: (Offset, Moment),
    moves: u32,
    next_since: (Offset, Moment),
}

impl Log {
    pub fn start(&self) -> Option<Offset> {
        self.start.map(|reading| reading.offset)
    }

    pub fn end(&self) -> Option<Offset> {
        self.end.map(|reading| reading.offset)
    }

    pub fn stable(&self) -> Option<Offset> {
        self.stable.map(|reading| reading.offset)
    }

    /// How far a consumer can read.
    pub fn limit(&self, isolation: Isolation) -> Option<Offset> {
        self.limit_read(isolation).map(|(offset, _)| offset)
    }

    /// The same, and when it was read.
    pub fn limit_read(&self, isolation: Isolation) -> Option<(Offset, Moment)> {
        let end = self.end?;
        let stable = self.stable.filter(|_| isolation == Isolation::ReadCommitted);
        let limit = stable.filter(|stable| stable.offset < end.offset).unwrap_or(end);
        Some((limit.offset, limit.answered))
    }

    pub fn start_read(&self) -> Option<Moment> {
        self.start.map(|reading| reading.answered)
    }

    pub fn end_read(&self) -> Option<Moment> {
        self.end.map(|reading| reading.answered)
    }

    /// When the log start was first seen at its present value.
    pub fn start_since(&self) -> Option<Moment> {
        self.start.map(|_| self.start_since)
    }

    /// Until when a consumer's fetch would have shown a change of the high watermark.
    pub fn fetched(&self) -> Option<Moment> {
        self.fetched
    }

    /// A moment by which the high watermark had passed `offset`.
    pub fn grew_past(&self, offset: Offset) -> Option<Moment> {
        self.growth.passed(offset)
    }

    /// Transactions have been seen here, so an offset that is unseen may hold no data record.
    pub fn is_transactional(&self) -> bool {
        self.transactional
    }

    /// The latest records seen had timestamps that can't be times.
    pub fn is_untimed(&self) -> bool {
        self.untimed
    }

    pub fn leader(&self) -> Option<NodeId> {
        self.leader
    }

    /// When a Metadata response last showed, by the topic's id, that this is still the same log.
    pub fn identified(&self) -> Option<Moment> {
        self.identified
    }

    /// A partition that has no leader keeps its last, which is then the broker that is missed.
    pub(super) fn describe(&mut self, leader: Option<NodeId>, identified: Option<Moment>) {
        self.leader = leader.or(self.leader);
        self.identified = identified.or(self.identified);
    }

    pub fn leader_asked_after(&self, moment: Moment) -> bool {
        self.leader_asked.is_some_and(|asked| asked >= moment)
    }

    pub fn never_reached(&self, offset: Offset) -> bool {
        self.end.is_some() && self.reached.is_none_or(|reached| reached < offset)
    }

    /// A consumer's fetch was served up to `end`, and its next may be held until `watched_until`.
    pub fn serve(&mut self, end: Option<Offset>, watched_until: Moment) {
        self.fetched = self.fetched.max(Some(watched_until));
        self.reached = self.reached.max(end);
    }

    pub fn forget_growth_below(&mut self, offset: Offset) {
        self.growth.forget_below(offset);
    }

    pub fn read_from_leader(&mut self, bound: Bound, offset: Offset, timing: RequestTiming) {
        match bound {
            Bound::Start => {
                let before = self.start();
                settle(&mut self.start, offset, timing);
                self.track_retention(before, timing.answered);
                self.raise_end(offset, timing);
            }
            Bound::Stable => {
                // An end that was read later may lie beyond it without any transaction.
                self.transactional |= self.grew_past(offset).is_some_and(|by| by <= timing.asked);
                settle(&mut self.stable, offset, timing);
                self.raise_end(offset, timing);
            }
            Bound::End => {
                let before = self.end();
                settle(&mut self.end, offset, timing);
                if self.end() < before {
                    self.growth.clear();
                }
                self.leader_asked = self.leader_asked.max(Some(timing.asked));
                self.grown(timing.answered);
            }
        }
    }

    /// A follower trails its leader, and applies retention in its own time.
    pub(super) fn read_from_follower(
        &mut self,
        bound: Bound,
        offset: Offset,
        timing: RequestTiming,
    ) {
        let slot = match bound {
            Bound::Start => return,
            Bound::End => &mut self.end,
            Bound::Stable => &mut self.stable,
        };
        let offset = slot.map_or(offset, |known| known.offset.max(offset));
        settle(slot, offset, timing);
        self.grown(timing.answered);
    }

    /// An incremental fetch left the partition out, which says that nothing changed (KIP-227).
    pub fn unchanged(&mut self, from_leader: bool, timing: RequestTiming) {
        let refresh = |slot: &mut Option<Reading>| {
            if let Some(reading) = slot.filter(|reading| reading.answered < timing.answered) {
                *slot = Some(Reading { answered: timing.answered, ..reading });
            }
        };
        refresh(&mut self.end);
        if from_leader && self.end.is_some() {
            refresh(&mut self.start);
            self.leader_asked = self.leader_asked.max(Some(timing.asked));
        }
    }

    /// The high watermark is at least any other bound, but that is no reading of it.
    fn raise_end(&mut self, offset: Offset, timing: RequestTiming) {
        if let Some(end) = self.end.as_mut().filter(|end| end.offset < offset) {
            end.offset = offset;
            self.grown(timing.answered);
        }
    }

    fn grown(&mut self, now: Moment) {
        if let Some(end) = self.end() {
            self.reached = self.reached.max(Some(end));
            self.growth.reach(end, now);
        }
    }

    fn track_retention(&mut self, before: Option<Offset>, now: Moment) {
        let Some(start) = self.start().filter(|&start| Some(start) != before) else { return };
        let stood_since = std::mem::replace(&mut self.start_since, now);
        let Some(since) = before.filter(|&it| it < start).map(|it| (it, stood_since)) else {
            self.retention = None;
            return;
        };
        let retention = self
            .retention
            .get_or_insert_with(|| Box::new(Retention { since, moves: 0, next_since: since }));
        retention.moves += 1;
        if retention.moves == 2 * MOVES_PER_WINDOW {
            retention.since = retention.next_since;
            retention.moves = MOVES_PER_WINDOW;
        }
        if retention.moves == MOVES_PER_WINDOW {
            retention.next_since = (start, now);
        }
    }

    /// How long until the log start passes `offset`, at the rate that it has been moving.
    pub fn headroom(&self, offset: Offset, now: Moment) -> Option<Duration> {
        let retention = self.retention.as_ref()?;
        let start = self.start()?;
        if offset < start {
            return Some(Duration::ZERO);
        }
        let (first, began) = retention.since;
        let took = self.start_since.since(began).as_secs_f64();
        let step = took / f64::from(retention.moves);
        let still = now.since(self.start_since).as_secs_f64();
        if still > (step * OVERDUE_STEPS).max(MIN_OVERDUE_SECONDS) {
            return None;
        }
        let seconds = start.until(offset) as f64 * took / first.until(start).max(1) as f64;
        Duration::try_from_secs_f64((seconds - still).max(0.0)).ok()
    }

    pub(super) fn weigh(&mut self, records: &Records) {
        let hidden = |span: &Span| span.records == 0 && span.cleaning != Cleaning::All;
        self.transactional |= records.spans.iter().any(hidden);
        if let Some(latest) = records.spans.iter().rfind(|span| span.times.is_some()) {
            self.untimed = latest.has_implausible_times();
        }
        self.bytes = self.bytes.saturating_add(records.bytes);
        self.records =
            records.spans.iter().fold(self.records, |sum, span| sum.saturating_add(span.records));
        if self.records > SIZE_WINDOW_RECORDS {
            self.bytes /= 2;
            self.records /= 2;
        }
    }

    pub fn bytes_of(&self, records: u64) -> Option<u64> {
        let bytes = (u128::from(records) * u128::from(self.bytes)).checked_div(self.records.into());
        bytes.map(|bytes| u64::try_from(bytes).unwrap_or(u64::MAX)).or((records == 0).then_some(0))
    }
}

/// A lower value is believed only if it was asked for after the known one was answered. A response
/// that a slow client took long to read is old news, and must not step a bound back.
fn settle(slot: &mut Option<Reading>, offset: Offset, timing: RequestTiming) {
    if slot.is_none_or(|known| offset >= known.offset || timing.asked >= known.answered) {
        let answered = slot.map_or(timing.answered, |known| known.answered.max(timing.answered));
        *slot = Some(Reading { offset, answered });
    }
}
