//! Which way a consumer's backlog is going, and how fast.
//!
//! Between two commits a backlog grows even if its consumer keeps up. So it is measured just after
//! each commit, when it is lowest, and only the lowest of each stretch of the window is kept. What is
//! measured is what arrived less what was done, which a change of assignment doesn't disturb.

use std::time::Duration;

use crate::types::observation::Moment;

/// How many stretches a window has.
pub const STRETCHES: u32 = 6;

/// A change of fewer offsets than this is no trend.
const MIN_CHANGE: f64 = 10.0;

/// A commit is noticed at the next tick, and a consumer takes a moment over its records.
const MIN_LATENESS: f64 = 1.5;

/// A backlog can be seen to shrink after this long, and its end foretold after so many times the lateness.
const MIN_SPAN: Duration = Duration::from_secs(10);
const LATENESSES_TO_FORETELL: f64 = 6.0;

/// One reading of a backlog.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub at: Moment,
    /// Offsets that were committed and written: since the last reading, or once it is kept, in all.
    pub done: u64,
    pub arrived: u64,
    pub backlog: u64,
    /// When the end of the log was read, which may be before or after the commit was.
    pub end_read: Moment,
    /// About how many offsets a second are written, and above 0. Of several logs, the busiest count
    /// most in `end_read`.
    pub weight: f32,
    /// By how many seconds the backlog may be out of date.
    pub lateness: f32,
}

/// In offsets a second.
#[derive(Clone, Copy, Debug)]
pub struct Rates {
    pub produce: f64,
    pub commit: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Growing {
        since: Moment,
    },
    /// With the moment at which it will be gone, once that can be told.
    Shrinking(Option<Moment>),
    /// It `is_behind` if it never comes near the end of the log.
    Level {
        is_behind: bool,
    },
}

impl Rates {
    pub fn are_keeping_up(self) -> bool {
        self.commit >= self.produce
    }
}

impl Reading {
    /// Adds another partition's, of the same round.
    pub fn join(&mut self, other: Self) {
        let weight = self.weight + other.weight;
        let share = f64::from(other.weight / weight);
        let later = other.end_read.since(self.end_read).mul_f64(share);
        let end_read = self.end_read + later - self.end_read.since(other.end_read).mul_f64(share);
        *self = Self {
            at: self.at.max(other.at),
            backlog: self.backlog.saturating_add(other.backlog),
            end_read,
            weight,
            lateness: self.lateness.max(other.lateness),
            ..other.after(*self)
        };
    }

    fn after(self, last: Self) -> Self {
        Self {
            done: last.done.saturating_add(self.done),
            arrived: last.arrived.saturating_add(self.arrived),
            ..self
        }
    }

    /// The backlog is at a low.
    fn is_low(self) -> bool {
        self.done > 0 || self.backlog == 0
    }

    fn net(self) -> f64 {
        self.arrived as f64 - self.done as f64
    }

    /// `None` if the end of the log wasn't read anew in that time.
    fn rates_since(self, old: Self) -> Option<Rates> {
        let seconds = self.at.since(old.at).as_secs_f64();
        let between_ends = self.end_read.since(old.end_read).as_secs_f64();
        (seconds > 0.0 && between_ends >= seconds / 2.0).then(|| Rates {
            produce: (self.arrived - old.arrived) as f64 / between_ends,
            commit: (self.done - old.done) as f64 / seconds,
        })
    }
}

/// Rates over half a window to a whole one, from one low of the backlog to another.
#[derive(Debug, Default)]
pub struct RateMeter {
    /// The older and the newer reading that rates are taken from, and the latest.
    readings: Option<[Reading; 3]>,
    last_low: Moment,
    rates: Option<Rates>,
}

impl RateMeter {
    pub fn rates(&self) -> Option<Rates> {
        self.rates
    }

    pub fn read(&mut self, reading: Reading, window: Duration) {
        let Some([older, newer, latest]) = &mut self.readings else {
            (self.readings, self.last_low) = (Some([reading; 3]), reading.at);
            return;
        };
        *latest = reading.after(*latest);
        if reading.is_low() {
            self.last_low = reading.at;
        } else if !reading.at.has_waited(self.last_low, window / 2) {
            return;
        }
        if reading.at.has_waited(newer.at, window / 2) {
            *older = std::mem::replace(newer, *latest);
        }
        if reading.at.has_waited(older.at, window / 2) {
            self.rates = latest.rates_since(*older);
        }
    }
}

#[derive(Debug, Default)]
pub struct Trend {
    /// The lowest reading of each stretch, oldest first.
    lows: Vec<Reading>,
    latest: Reading,
    direction: Option<Direction>,
    pace: Option<f64>,
}

impl Trend {
    /// `None` while that isn't clear.
    pub fn direction(&self, now: Moment) -> Option<Direction> {
        self.direction.filter(|it| !matches!(it, Direction::Shrinking(Some(end)) if *end <= now))
    }

    /// A direction outlasts its cause by up to a window. So this also asks that more arrives than is
    /// done, and that the backlog has just been higher than at any time in the window.
    pub fn is_still_growing(&self, rates: Option<Rates>, now: Moment, window: Duration) -> bool {
        let Some((last, earlier)) = self.lows.split_last() else { return false };
        matches!(self.direction, Some(Direction::Growing { .. }))
            && !rates.is_some_and(Rates::are_keeping_up)
            && !now.has_waited(last.at, window / 2)
            && earlier.iter().all(|it| it.net() < last.net())
    }

    /// The offsets that it commits in a second, while it has had a backlog to work on throughout.
    pub fn pace(&self) -> Option<f64> {
        self.pace
    }

    pub fn read(&mut self, reading: Reading, window: Duration) {
        let is_new = reading.at > self.latest.at || reading.done > 0;
        self.latest = reading.after(self.latest);
        if !reading.is_low() || !is_new {
            return;
        }
        // After a standstill or an outage, what came before says nothing of where it is going.
        if self.lows.last().is_some_and(|last| reading.at.since(last.at) > window) {
            self.lows.clear();
        }
        let (new, length) = (self.latest, (window / STRETCHES).as_nanos().max(1));
        let stretch = |reading: &Reading| u128::from(reading.at.0) / length;
        match &mut self.lows[..] {
            [_, .., last] if stretch(last) == stretch(&new) && new.net() > last.net() => {}
            [_, .., last] if stretch(last) == stretch(&new) => *last = new,
            _ => self.lows.push(new),
        }
        let old = self.lows.iter().take_while(|old| new.at.since(old.at) > window).count();
        self.lows.drain(..old.min(self.lows.len().saturating_sub(3)));
        self.pace = None;
        self.direction = self.judge(window);
    }

    fn judge(&mut self, window: Duration) -> Option<Direction> {
        let lows = &self.lows[..];
        let (&[first, .., last], &[.., before, _]) = (lows, lows) else { return None };
        let (span, produce) = (last.at.since(first.at), last.rates_since(first)?.produce);
        let late = lows.iter().map(|it| f64::from(it.lateness)).fold(0.0, f64::max);
        let noise = MIN_CHANGE + produce * (MIN_LATENESS + late);
        let (is_behind, rise) = (last.backlog as f64 > noise, last.net() - first.net());

        let busy = lows.iter().rev().take_while(|it| it.backlog as f64 > noise).last();
        let busy = busy.filter(|busy| last.at.has_waited(busy.at, window / 4));
        let pace = busy.and_then(|&busy| last.rates_since(busy)).map(|rates| rates.commit);

        // A burst is worked off, so growth must show in both halves, with older records left over.
        let middle = lows[lows.len() / 2];
        let grows = rise > noise
            && (middle.net() - first.net()).min(last.net() - middle.net()) > noise / 2.0
            && (last.done - before.done) as f64 + noise < before.backlog as f64
            && span >= window / 2;
        let peak = lows.iter().rev().max_by(|a, b| a.net().total_cmp(&b.net()))?;
        let (shrunk, shrank_for) = (peak.net() - last.net(), last.at.since(peak.at));
        let direction = match self.direction {
            Some(Direction::Growing { since }) if is_behind && rise > 0.0 => {
                Direction::Growing { since }
            }
            _ if grows => {
                let began = lows.iter().rfind(|it| it.net() <= first.net() + noise / 2.0)?;
                Direction::Growing { since: began.at }
            }
            _ if shrunk > noise
                && last.backlog as f64 > noise / 2.0
                && shrank_for >= MIN_SPAN.min(window / 2) =>
            {
                let seconds = shrank_for.as_secs_f64();
                let is_clear = shrank_for >= window / 2
                    || seconds >= LATENESSES_TO_FORETELL * (MIN_LATENESS + late);
                let left = Duration::try_from_secs_f64(last.backlog as f64 / shrunk * seconds).ok();
                Direction::Shrinking(left.filter(|_| is_clear).map(|left| last.at + left))
            }
            _ if span < window / 2 || (is_behind && rise > noise) => return None,
            _ => return Some(Direction::Level { is_behind }),
        };
        self.pace = pace;
        Some(direction)
    }
}
