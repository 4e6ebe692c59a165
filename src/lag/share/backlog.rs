//! One share group's backlog in one partition, from the lag that the broker gives.

use std::time::Duration;

use crate::{
    lag::{
        model::{
            context::Context,
            log::Log,
            patience::{Patience, WARN_OTHERWISE_AFTER},
            rhythm::{IntervalKind, Rhythm},
            stall::StallClock,
        },
        settings::StallAfter,
        verdict::{
            BEHIND_SECONDS,
            trend::{RateMeter, Reading},
        },
    },
    types::{
        observation::{Moment, Offset, Span, Timestamp},
        snapshot::PartitionState,
    },
};

#[derive(Debug)]
pub struct Backlog {
    pub log: Log,
    pub rhythm: Rhythm,
    pub meter: RateMeter,
    pub lag_target: Option<Duration>,
    /// When a member here was given it, and when one last held it.
    pub assigned: Option<Timestamp>,
    pub held: Moment,
    pub state: (PartitionState, Moment),
    /// The broker's last answer had no lag for it.
    pub is_withheld: bool,
    stall_after: StallAfter,
    clock: StallClock,
    /// How many readings have shown progress. The clock follows it in place of a commit.
    steps: u64,
    latest: Option<Lag>,
    finished: Finished,
    /// The end of the log when it was first read.
    first_end: Option<Offset>,
    /// Every record below this offset had been written by this time.
    sample: Option<(Offset, Timestamp)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Lag {
    pub records: u64,
    pub at: Moment,
    /// The oldest waiting record is at least this many seconds old.
    pub age: f64,
    start: Offset,
    /// As if the finished records all came first, so the oldest waiting one is at or below it.
    base: Offset,
    /// That record was there at the last reading already, or this is the first.
    is_old: bool,
}

/// Shows that records are being finished while one long job holds the start offset, and the lag
/// doesn't fall. The end less the lag counts them, but the two are read at different moments. So an
/// end from before a lag gives too few, and one from after it too many.
#[derive(Debug, Default)]
struct Finished {
    /// The lag at the last progress, and when it was read.
    since: Option<(u64, Moment)>,
    at_most_then: Option<u64>,
    /// The end as it was known at the last reading.
    end: Option<Offset>,
}

impl Finished {
    fn would_grow(&self, records: u64) -> bool {
        self.end
            .zip(self.at_most_then)
            .is_some_and(|(end, most)| end.0.saturating_sub(records) > most)
    }

    fn read(&mut self, log: &Log, records: u64, starts_over: bool, now: Moment) {
        self.end = log.end();
        match self.since.filter(|_| !starts_over) {
            None => (self.since, self.at_most_then) = (Some((records, now)), None),
            Some((then, at)) if self.at_most_then.is_none() && log.leader_asked_after(at) => {
                self.at_most_then = self.end.map(|end| end.0.saturating_sub(then));
            }
            Some(_) => {}
        }
    }
}

/// Who held a partition between two readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attendance {
    Nobody,
    /// A member that is busy with other records, or that asks for these and isn't sent them.
    Excused,
    Expected,
}

impl Lag {
    pub fn end(&self) -> Offset {
        Offset(self.base.0.saturating_add(self.records))
    }
}

impl Backlog {
    pub fn new(group: &str, topic: &str, context: &Context) -> Self {
        let (log, rhythm, meter, clock) = Default::default();
        Self {
            log,
            rhythm,
            meter,
            lag_target: context.settings().lag_target_for(group, topic),
            assigned: None,
            held: context.now(),
            state: (PartitionState::Unknown, context.now()),
            is_withheld: false,
            stall_after: context.settings().stall_after_for(group, topic),
            clock,
            steps: 0,
            latest: None,
            finished: Finished::default(),
            first_end: None,
            sample: None,
        }
    }

    pub fn lag(&self) -> Option<Lag> {
        self.latest.filter(|_| !self.is_withheld)
    }

    pub fn would_progress(&self, start: Offset, records: u64) -> bool {
        self.latest.is_some_and(|last| start != last.start || records < last.records)
            || self.finished.would_grow(records)
    }

    pub fn withhold(&mut self) {
        self.is_withheld = true;
        self.first_end = self.first_end.or(self.log.end());
    }

    /// The broker gives no lag until something is acknowledged, and nothing has come to acknowledge.
    pub fn is_untouched(&self) -> bool {
        self.latest.is_none() && self.log.end().is_some() && self.first_end == self.log.end()
    }

    /// Returns the reading for the group's trend.
    pub fn read(
        &mut self,
        start: Offset,
        records: u64,
        attendance: Attendance,
        context: &Context,
    ) -> Reading {
        let (now, settings) = (context.now(), context.settings());
        let has_progressed = self.would_progress(start, records);
        // After a reset, or in a topic that was created again, the offsets start over.
        let last = self.latest.filter(|last| last.start <= start && self.first_end.is_some());
        if last.is_none() {
            (self.sample, self.first_end) = (None, self.log.end());
        }
        self.finished.read(&self.log, records, has_progressed || last.is_none(), now);
        let ends = [self.log.end(), last.map(|it| it.end())].into_iter().flatten();
        let reached =
            ends.map(|end| Offset(end.0.saturating_sub(records))).fold(start, Offset::max);
        let base = match last {
            Some(last) if has_progressed => reached.max(last.base),
            Some(last) => last.base,
            None => reached,
        };

        if let Some(last) = self.latest {
            match attendance {
                _ if now.since(last.at) > settings.probe_lifetime() => {
                    self.clock.excuse(last.at..now)
                }
                Attendance::Excused => self.clock.excuse(last.at..now),
                Attendance::Nobody => self.clock.mark(IntervalKind::Absence),
                Attendance::Expected => {}
            }
        }
        self.steps += u64::from(has_progressed);
        self.clock
            .follow(Offset(self.steps), now, context.wall())
            .into_iter()
            .for_each(|it| self.rhythm.learn(it));
        if records > 0 {
            self.clock.start(now)
        } else {
            self.clock.stop()
        }

        let is_old = records > 0 && last.is_none_or(|last| base < last.end());
        let seen = self.log.grew_past(base).map_or(0.0, |at| now.since(at).as_secs_f64());
        // A sample is about to say how old the record that has come to the front is.
        let carried = last.filter(|last| is_old && self.covers(last.base)).map_or(0.0, |it| it.age);
        let age = match self.sampled_age(base, now, context) {
            _ if records == 0 => 0.0,
            sampled => seen.max(sampled.unwrap_or(carried)),
        };
        let lag = Lag { records, at: now, age, start, base, is_old };
        (self.latest, self.is_withheld) = (Some(lag), false);
        self.log.forget_growth_below(base);

        let last = last.unwrap_or(lag);
        let reading = Reading {
            at: now,
            done: last.base.until(base),
            arrived: last.end().until(lag.end()),
            backlog: records,
            end_read: now,
            weight: 1.0,
            lateness: settings.probe_interval.unwrap_or_default().as_secs_f32(),
        };
        self.meter.read(reading, settings.trend_window);
        reading
    }

    fn covers(&self, offset: Offset) -> bool {
        self.sample.is_some_and(|(end, _)| offset < end)
    }

    fn sampled_age(&self, offset: Offset, at: Moment, context: &Context) -> Option<f64> {
        let (_, written) = self.sample.filter(|_| self.covers(offset))?;
        Some(context.wall_at(at).millis_since(written).max(0) as f64 / 1000.0)
    }

    /// Where a batch header would tell the age of the backlog.
    pub fn wanted_sample(&self) -> Option<Offset> {
        let lag = self.lag().filter(|lag| lag.is_old && self.first_end.is_some())?;
        Some(lag.base).filter(|&base| !self.covers(base))
    }

    pub fn learn_sample(&mut self, from: Offset, spans: &[Span], context: &Context) {
        let Some(lag) = self.latest.filter(|_| self.wanted_sample() == Some(from)) else { return };
        let timed = spans.iter().filter(|it| it.end > from && !it.has_implausible_times());
        let Some((end, written)) = timed.filter_map(|it| Some((it.end, it.times?.latest))).next()
        else {
            return;
        };
        self.sample = Some((end, written));
        self.latest = self.sampled_age(from, lag.at, context).map(|age| Lag { age, ..lag });
    }

    /// Its oldest waiting record is old, or of an age that isn't known.
    pub fn may_be_behind(&self) -> bool {
        self.lag().is_some_and(|lag| {
            let is_of_unknown_age =
                !self.covers(lag.base) && self.first_end.is_none_or(|end| lag.base < end);
            lag.records > 0 && (lag.age > BEHIND_SECONDS || (lag.is_old && is_of_unknown_age))
        })
    }

    /// For how long records had waited without an excuse at the last reading.
    pub fn stood(&self) -> Duration {
        let waiting = self.lag().filter(|lag| lag.records > 0);
        waiting.map_or(Duration::ZERO, |lag| lag.at.since(self.clock.since()))
    }

    pub fn stands_since(&self) -> Moment {
        self.clock.stands_since()
    }

    /// Where its backlog lies. Some of the records there may be finished.
    pub fn range(&self) -> Option<std::ops::Range<Offset>> {
        self.lag().map(|lag| lag.start..self.log.end().map_or(lag.end(), |end| end.max(lag.start)))
    }

    pub fn patience(&self) -> Patience {
        let (suspect, usual) = (self.rhythm.suspect_after(), self.rhythm.warn_after());
        let warning = match self.stall_after {
            StallAfter::Fixed(warning) => warning,
            StallAfter::Auto if self.rhythm.is_shown() => usual,
            StallAfter::Auto => usual.max(WARN_OTHERWISE_AFTER),
        };
        Patience { suspect: suspect.min(warning), warning }
    }
}
