//! What each partition, member and group has done lately: its rates, its direction, and since when.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    growth::{self, Growth, Load},
    standing::{Standing, by_group},
    trend::{Direction, RateMeter, Rates, Reading, STRETCHES, Trend},
};
use crate::{
    lag::{
        builder::{FindingBuilder, spoken},
        diagnosis::{Cause, Standstill},
        events::GroupView,
        model::{cluster::Cluster, context::Context, keys::SlotTable},
        outbox::Outbox,
    },
    types::{
        finding::Kind,
        observation::{Moment, Name, Offset},
        snapshot::PartitionState,
        verdict::roughly,
    },
};

/// Snapshots bring ticks of their own, and readings that close together would add nothing.
const MIN_STEP: Duration = Duration::from_millis(900);

/// A consumer that is less than this far behind, beyond its own rhythm, is keeping up for now.
pub const BEHIND_SECONDS: f64 = 30.0;

pub const OVER_TARGET: &str = "If the backlog is shrinking, the group's row says when it will be gone. \
    Otherwise add consumers, as many as needed_consumers says, or make the handler faster.";

#[derive(Debug, Default)]
pub struct Courses {
    followed: Moment,
    partitions: SlotTable<PartitionCourse>,
    groups: BTreeMap<Name, GroupCourse>,
}

#[derive(Debug, Default)]
struct PartitionCourse {
    /// The slot may have been another partition's.
    tracked_since: Moment,
    /// Where its backlog began and ended at the last reading.
    ends: Option<(Offset, Offset)>,
    meter: RateMeter,
    /// What has arrived while it stood still.
    withheld: u64,
    state: Option<(PartitionState, Moment)>,
    lag_target: Option<Duration>,
}

#[derive(Debug, Default)]
pub struct Course {
    meter: RateMeter,
    trend: Trend,
    seen: Moment,
}

#[derive(Debug, Default)]
pub struct GroupCourse {
    whole: Course,
    /// By member id.
    members: BTreeMap<Name, Course>,
    pub growth: Option<(Growth, Moment)>,
    /// What a member commits in a second, when one was last seen to be busy.
    pub pace: Option<f64>,
    pub over_target_since: Option<Moment>,
    /// Whether it is suspect, and since when it has or hasn't been.
    pub suspect: Option<(bool, Moment)>,
}

/// What of that outlives a restart. Its times are ages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SavedCourse {
    growth: Option<(Growth, Duration)>,
    pace: Option<f64>,
    over_target_for: Option<Duration>,
}

impl Course {
    pub fn rates(&self) -> Option<Rates> {
        self.meter.rates()
    }

    /// A partition that stands still is judged by its clock, so only the `moving` ones make the trend.
    fn read(&mut self, [all, moving]: [Option<Reading>; 2], window: Duration, now: Moment) {
        all.inspect(|&reading| self.meter.read(reading, window));
        moving.inspect(|&reading| self.trend.read(reading, window));
        self.seen = now;
    }
}

impl Courses {
    /// Takes a reading of every partition, and sets the findings about each group's trend.
    pub fn follow(&mut self, cluster: &Cluster, outbox: &mut Outbox) {
        let (context, now) = (cluster.context(), cluster.context().now());
        if !now.has_waited(self.followed, reading_gap(context).max(MIN_STEP)) {
            return;
        }
        self.followed = now;
        self.groups.retain(|name, _| context.groups().contains_key(name));
        let mut shown = by_group(cluster, outbox, now);
        for (name, group) in context.groups().iter().filter(|(_, group)| group.consumes()) {
            let views = shown.remove(name).unwrap_or_default();
            let all = Vec::from_iter(views.into_iter().map(|view| Standing::of(view, outbox)));
            let view = GroupView { name, group, context };
            self.follow_group(&all, view);
            if !name.is_empty() && !all.iter().any(|it| it.counts() && it.view.is_stale()) {
                self.set_findings(&all, view, outbox);
            }
        }
    }

    fn follow_group(&mut self, all: &[Standing<'_>], view: GroupView<'_>) {
        let (window, now) = (trend_window(view), view.context.now());
        let (mut whole, mut members) = ([None; 2], BTreeMap::<&str, [Option<Reading>; 2]>::new());
        for standing in all {
            let own = self.partitions.entry(standing.view.state.slot());
            let Some(reading) = own.read(standing, window).filter(|_| !standing.is_set_aside())
            else {
                continue;
            };
            let readings = [Some(reading), own.once_moving(reading, standing)];
            let of_whole = standing.counts().then_some(&mut whole);
            for totals in
                of_whole.into_iter().chain([members.entry(standing.consumer()).or_default()])
            {
                for (total, reading) in totals.iter_mut().zip(readings) {
                    reading.inspect(|&reading| total.get_or_insert_default().join(reading));
                }
            }
        }
        let course = self.groups.entry(view.name.clone()).or_default();
        course.whole.read(whole, window, now);
        for (id, totals) in members {
            course.members.entry(id.into()).or_default().read(totals, window, now);
        }
        // While a classic group rebalances, a probe isn't told who holds what.
        course.members.retain(|_, member| !now.has_waited(member.seen, window / 2));
        let busy = course.members.iter().filter(|(id, it)| !id.is_empty() && it.seen == now);
        let pace = busy.filter_map(|(_, it)| it.trend.pace()).reduce(f64::max);
        // A rebalance holds members up, so a window that has one in it understates their pace.
        let is_settled = view.group.rebalanced().is_none_or(|at| now.has_waited(at, window));
        course.pace = if is_settled { pace.or(course.pace) } else { course.pace.or(pace) };

        let growth = self.growth(all, view);
        let is_over = self.furthest_over_target(all).is_some();
        let standstills = all.iter().filter(|it| it.counts() && it.diagnosis.is_suspect);
        let began = standstills.map(suspect_since).chain(growth.as_ref().map(|it| it.1)).min();
        let course = self.groups.entry(view.name.clone()).or_default();
        course.growth = growth;
        course.over_target_since = is_over.then(|| course.over_target_since.unwrap_or(now));
        let began = began.into_iter().chain(course.over_target_since).min();
        course.suspect = match (course.suspect, began) {
            (Some((true, since)), Some(began)) => Some((true, since.min(began))),
            (_, Some(began)) => Some((true, began)),
            (Some((false, since)), None) => Some((false, since)),
            (_, None) => Some((false, now)),
        };
        for standing in all {
            let state = self.state(standing);
            let known = &mut self.partitions.entry(standing.view.state.slot()).state;
            *known = known.filter(|&(known, _)| known == state).or(Some((state, now)));
        }
    }

    /// New members have no direction yet, so through a deploy or a restart the last verdict stands.
    fn growth(&self, all: &[Standing<'_>], view: GroupView<'_>) -> Option<(Growth, Moment)> {
        let (course, now) = (self.groups.get(view.name)?, view.context.now());
        let direction = |id: &str| course.members.get(id)?.trend.direction(now);
        let counted = || all.iter().filter(|it| it.counts());
        let may_be_behind =
            |it: &Standing<'_>| is_behind(it) || it.time_lag.is_none_or(|(_, is_exact)| !is_exact);
        let is_undecided =
            counted().any(|it| may_be_behind(it) && direction(it.consumer()).is_none());
        let grows_since = |direction| match direction {
            Some(Direction::Growing { since }) => Some(since),
            _ => None,
        };
        let of_members = counted().filter_map(|it| grows_since(direction(it.consumer()))).min();
        let of_whole = grows_since(course.whole.trend.direction(now)).filter(|_| is_undecided);
        let Some(since) = of_members.or(of_whole) else {
            return course.growth.clone().filter(|_| is_undecided);
        };
        let mut loads = BTreeMap::new();
        for standing in
            all.iter().filter(|it| it.counts() || (of_members.is_some() && it.view.is_peer()))
        {
            let id = if of_members.is_some() { standing.consumer() } else { "" };
            let own =
                if of_members.is_some() { course.members.get(id) } else { Some(&course.whole) };
            let Some((own, rates)) = own.and_then(|own| Some((own, own.rates()?))) else {
                continue;
            };
            let is_growing = grows_since(own.trend.direction(now)).is_some();
            let load = loads.entry(id).or_insert(Load {
                partitions: Vec::new(),
                rates,
                is_growing,
                is_elsewhere: !standing.counts(),
            });
            load.partitions.push((*standing, self.rates(standing).map_or(0.0, |it| it.produce)));
        }
        let (last, last_since) = course.growth.clone().unzip();
        let growth = Growth::among(&Vec::from_iter(loads.into_values())).or(last)?;
        // It also grew while a part of it stood still.
        let suspected = course.suspect.filter(|it| it.0).map_or(since, |it| it.1.min(since));
        Some((growth, last_since.unwrap_or(suspected)))
    }

    fn set_findings(&self, all: &[Standing<'_>], view: GroupView<'_>, outbox: &mut Outbox) {
        let Some(course) = self.groups.get(view.name) else { return };
        let (context, window) = (view.context, view.context.settings().trend_window);
        // The time lag rises and falls with each commit, which must not end a finding that is open.
        let is_open =
            outbox.open_for_group(view.name).any(|(_, it)| it.kind == Kind::BacklogGrowing);
        let is_due = |since| {
            let counted = all.iter().filter(|it| it.counts());
            let members = counted.clone().filter_map(|it| course.member(it.consumer()));
            let (mut courses, window) = (members.chain([&course.whole]), trend_window(view));
            courses.any(|it| it.trend.is_still_growing(it.rates(), context.now(), window))
                && growth::matters(
                    since,
                    counted.map(|it| (it.seconds_behind(), self.lag_target(it))),
                    context,
                )
        };
        let growth = course
            .growth
            .as_ref()
            .filter(|(_, since)| !context.policy().reports_at_end && (is_open || is_due(*since)));
        let growing = growth.map(|(growth, since)| {
            let lasted = roughly(context.now().since(*since).as_secs_f64());
            let summary = format!("The backlog has been growing for {lasted}: {}.", growth.reason);
            let finding = FindingBuilder::new(Kind::BacklogGrowing, None, summary, growth.advice());
            ("", finding.with("cause", growth.cause).blaming(&growth.culprit))
        });
        outbox.set_for_group(Kind::BacklogGrowing, growing, view);

        let is_due =
            course.over_target_since.is_some_and(|since| context.now().has_waited(since, window));
        let over = self.furthest_over_target(all).filter(|_| is_due).map(|(standing, target)| {
            let (place, behind) = (standing.place(), roughly(standing.seconds_behind()));
            let summary = format!("For over {} the time lag has been above its target of {}, and {place} is {behind} behind.", spoken(window), spoken(target));
            let finding = FindingBuilder::new(Kind::OverLagTarget, None, summary, OVER_TARGET);
            ("", finding.with("lag_target_seconds", target.as_secs_f64()).blaming(&standing.culprit()))
        });
        outbox.set_for_group(Kind::OverLagTarget, over, view);
    }

    pub fn furthest_over_target<'a>(
        &self,
        all: &[Standing<'a>],
    ) -> Option<(Standing<'a>, Duration)> {
        let targets =
            all.iter().filter(|it| it.counts()).filter_map(|it| Some((*it, self.lag_target(it)?)));
        let over = targets.filter(|(it, target)| it.seconds_behind() > target.as_secs_f64());
        over.max_by(|a, b| a.0.seconds_behind().total_cmp(&b.0.seconds_behind()))
    }

    /// Tells the model which groups have a member that falls behind.
    pub fn ask_for_peers(&self, context: &mut Context) {
        for (name, course) in &self.groups {
            let is_comparing = course.growth.is_some() && context.policy().forgets_departed;
            context.group_mut(name).into_iter().for_each(|group| group.compare(is_comparing));
        }
    }

    pub fn group(&self, name: &str) -> Option<&GroupCourse> {
        self.groups.get(name)
    }

    fn partition(&self, standing: &Standing<'_>) -> Option<&PartitionCourse> {
        let state = standing.view.state;
        self.partitions.get(state.slot()).filter(|it| it.tracked_since == state.tracked_since())
    }

    pub fn lag_target(&self, standing: &Standing<'_>) -> Option<Duration> {
        self.partition(standing)?.lag_target
    }

    pub fn rates(&self, standing: &Standing<'_>) -> Option<Rates> {
        self.partition(standing)?
            .meter
            .rates()
            .filter(|_| !standing.view.is_stale() && standing.backlog.is_some())
    }

    /// That of its consumer's whole backlog.
    pub fn direction(&self, standing: &Standing<'_>) -> Option<Direction> {
        let course = self.groups.get(standing.view.state.group())?;
        let own =
            course.member(standing.consumer()).and_then(|it| it.trend.direction(standing.view.now));
        let growth = course.growth.as_ref().filter(|_| own.is_none() && is_behind(standing));
        own.or(growth.map(|&(_, since)| Direction::Growing { since }))
    }

    pub fn state(&self, standing: &Standing<'_>) -> PartitionState {
        let view = standing.view;
        let is_usual = || {
            matches!(standing.diagnosis.cause, Cause::Waiting | Cause::Working)
                && view.rhythm().is_shown()
        };
        match standing.diagnosis.cause {
            Cause::Unreachable => PartitionState::Unreachable,
            Cause::Refused => PartitionState::Refused,
            Cause::Rebalancing => PartitionState::Rebalancing,
            Cause::Throttled => PartitionState::Throttled,
            Cause::HeldByTransaction => PartitionState::HeldByTransaction,
            Cause::Unknown => PartitionState::Unknown,
            // A job that runs on a schedule is between two runs.
            _ if view.has_no_consumer() && is_usual() && view.rhythm().is_slow() => {
                PartitionState::Waiting
            }
            _ if view.has_no_consumer() => PartitionState::NoConsumer,
            // While no broker answers, its fetch may only be waiting for one.
            Cause::CaughtUp
                if view.paused_since().is_some_and(|since| {
                    view.context.reach().answered().is_some_and(|at| at >= since)
                }) =>
            {
                PartitionState::Paused
            }
            Cause::CaughtUp => PartitionState::CaughtUp,
            Cause::Standstill(Some(Standstill::Paused)) => PartitionState::Paused,
            Cause::OffByOne | Cause::Standstill(Some(Standstill::NotCommitting)) => {
                PartitionState::NotCommitting
            }
            Cause::Standstill(None) if standing.is_elsewhere() => PartitionState::Unknown,
            // Without its fetches or a rhythm, nothing says yet that it should have committed.
            Cause::Standstill(Some(Standstill::Unseen))
                if !view.rhythm().is_shown()
                    && !view.now.has_waited(view.state.still_since(), view.patience().warning) =>
            {
                PartitionState::Unknown
            }
            Cause::Standstill(_) => PartitionState::Stuck,
            cause @ (Cause::Working | Cause::Waiting) => match self.direction(standing) {
                Some(Direction::Growing { .. }) => PartitionState::FallingBehind,
                Some(Direction::Shrinking(_)) => PartitionState::CatchingUp,
                _ if matches!(cause, Cause::Waiting) && (view.state.is_local() || is_usual()) => {
                    PartitionState::Waiting
                }
                _ if matches!(cause, Cause::Waiting) => PartitionState::Unknown,
                None if is_behind(standing) => PartitionState::Unknown,
                _ => PartitionState::KeepingUp,
            },
        }
    }

    /// A state that no reading has shown yet began just now.
    pub fn state_since(&self, standing: &Standing<'_>, state: PartitionState) -> Moment {
        let known =
            self.partition(standing).and_then(|it| it.state).filter(|&(known, _)| known == state);
        known.map_or(standing.view.now, |(_, since)| since)
    }

    pub fn save(&self, group: &str, now: Moment) -> SavedCourse {
        self.groups.get(group).map_or_else(SavedCourse::default, |course| SavedCourse {
            growth: course.growth.clone().map(|(growth, since)| (growth, now.since(since))),
            pace: course.pace,
            over_target_for: course.over_target_since.map(|since| now.since(since)),
        })
    }

    pub fn restore(&mut self, group: Name, saved: SavedCourse, context: &Context) {
        let course = self.groups.entry(group).or_default();
        course.growth = saved.growth.map(|(growth, age)| (growth, context.now() - age));
        course.over_target_since = saved.over_target_for.map(|age| context.now() - age);
        course.pace = saved.pace;
    }
}

impl GroupCourse {
    pub fn rates(&self) -> Option<Rates> {
        self.whole.rates()
    }

    pub fn member(&self, id: &str) -> Option<&Course> {
        self.members.get(id)
    }
}

impl PartitionCourse {
    /// The reading for its consumer's trend, which learns of a standstill's records when that ends.
    fn once_moving(&mut self, reading: Reading, standing: &Standing<'_>) -> Option<Reading> {
        self.withheld = self.withheld.saturating_add(reading.arrived);
        (!standing.diagnosis.is_suspect)
            .then(|| Reading { arrived: std::mem::take(&mut self.withheld), ..reading })
    }

    fn read(&mut self, standing: &Standing<'_>, window: Duration) -> Option<Reading> {
        let (view, state) = (standing.view, standing.view.state);
        if self.tracked_since != state.tracked_since() || self.state.is_none() {
            let lag_target = view.context.settings().lag_target_for(state.group(), view.topic);
            *self = Self { tracked_since: state.tracked_since(), lag_target, ..Self::default() };
        }
        let (base, (end, end_read)) = state
            .base()
            .zip(view.log.limit_read(state.isolation()))
            .filter(|_| !view.is_stale())?;
        // What retention has deleted is no backlog.
        let base = base.max(view.log.start().unwrap_or(base));
        let end = end.max(base);
        let (last_base, last_end) = self.ends.replace((base, end)).unwrap_or((base, end));
        let at = view.base_as_of();
        let end_age = at.since(view.log.end_read()?);
        let reading = Reading {
            at,
            done: last_base.until(base),
            // What a rewind has brought back is to be done again.
            arrived: last_end.until(end) + base.until(last_base),
            backlog: base.until(end),
            end_read,
            weight: self.meter.rates().map_or(0.0, |rates| rates.produce as f32).max(f32::EPSILON),
            lateness: (end_age + view.lateness().max(reading_gap(view.context))).as_secs_f32(),
        };
        self.meter.read(reading, window);
        Some(reading)
    }
}

/// A trend needs fewer readings than a timer needs ticks. Two in each stretch of its window will do.
fn reading_gap(context: &Context) -> Duration {
    (2 * context.tick_gap()).min(context.settings().trend_window / (2 * STRETCHES))
}

/// A trend takes a few commits.
fn trend_window(view: GroupView<'_>) -> Duration {
    view.context.settings().trend_window.max(3 * view.group.usual_interval().unwrap_or_default())
}

/// Its backlog is unknown, or older than its consumer's rhythm explains.
pub fn is_behind(standing: &Standing<'_>) -> bool {
    if matches!(standing.diagnosis.cause, Cause::OffByOne) {
        return false;
    }
    let seconds = standing.seconds_behind() - BEHIND_SECONDS;
    let explained = || {
        let rhythm = standing.view.rhythm();
        rhythm.usual().filter(|_| rhythm.is_slow()).map_or(0.0, |usual| 2.0 * usual.as_secs_f64())
    };
    standing.backlog.is_none() || (seconds > 0.0 && seconds > explained())
}

fn suspect_since(standing: &Standing<'_>) -> Moment {
    let (view, state) = (standing.view, standing.view.state);
    let since = match standing.diagnosis.cause {
        Cause::Unreachable => view.cut_off_since(),
        Cause::Refused => state.obstacles().refusal().map(|refusal| refusal.since()),
        Cause::HeldByTransaction => view.held_for().map(|held| view.now - held),
        _ => None,
    };
    since.unwrap_or(state.still_since())
}
