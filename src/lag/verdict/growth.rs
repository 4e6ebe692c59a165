//! Why a group's backlog grows, and how many members would stop that.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{standing::Standing, trend::Rates};
use crate::{
    lag::model::context::Context,
    types::{observation::Moment, verdict::Culprit},
};

/// A backlog that grows is a finding only once it is this old.
const MATTERS_AFTER: Duration = Duration::from_secs(60);

/// A partition is hot if it is written this many times as fast as the group's others are on average.
const HOT_FACTOR: f64 = 2.0;

/// A member is slow if another commits this many times as fast.
const SLOW_FACTOR: f64 = 1.3;

/// A member is given up only if the others could take this many times the load.
const HEADROOM: f64 = 1.1;

/// A quota lets a client through between its spells, which are at most this far apart.
const THROTTLED_WITHIN: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrowthCause {
    Overloaded,
    SlowMember,
    HotPartition,
    Throttled,
    HeldFetches,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Growth {
    pub cause: GrowthCause,
    /// What follows "is falling behind:".
    pub reason: String,
    pub culprit: Culprit,
}

/// A member, or all of a group's partitions that have none.
pub struct Load<'a> {
    /// With how fast each is written.
    pub partitions: Vec<(Standing<'a>, f64)>,
    pub rates: Rates,
    pub is_growing: bool,
    /// It is another lagtap's to judge, and only here to compare with.
    pub is_elsewhere: bool,
}

impl Growth {
    /// It is about the member whose backlog grows fastest. `None` if none does.
    pub fn among(loads: &[Load<'_>]) -> Option<Self> {
        let deficit = |load: &&Load<'_>| load.rates.produce - load.rates.commit;
        let growing = || loads.iter().filter(|load| load.is_growing && !load.is_elsewhere);
        let worst = growing().max_by(|a, b| deficit(a).total_cmp(&deficit(b)))?;
        let &(busiest, busiest_rate) =
            worst.partitions.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let all = || loads.iter().flat_map(|load| &load.partitions);
        let others_mean =
            (all().map(|it| it.1).sum::<f64>() - busiest_rate) / (all().count() - 1) as f64;
        let keeping_up = loads.iter().filter(|load| !load.is_growing);
        let best_pace = keeping_up.map(|load| load.rates.commit).fold(0.0, f64::max);
        let any = |fits: fn(&Standing<'_>) -> bool| worst.partitions.iter().any(|it| fits(&it.0));

        let (who, place, commit) = (busiest.who(), busiest.place(), worst.rates.commit);
        let pace = format!("commits {}", both_rates(worst.rates));
        let (cause, reason) = if any(is_throttled) {
            (GrowthCause::Throttled, format!("a quota holds {who} back. It {pace}"))
        } else if any(|it| it.view.state.obstacles().are_fetches_held()) {
            (
                GrowthCause::HeldFetches,
                format!("the broker holds each fetch of {who} for its whole wait. It {pace}"),
            )
        } else if busiest_rate > HOT_FACTOR * others_mean && busiest_rate > commit {
            let (hot, others) = (rate(busiest_rate), rate(others_mean));
            let reason = format!(
                "{place} gets {hot} records a second, against {others} for its other partitions, and {who} commits {}",
                rate(commit)
            );
            (GrowthCause::HotPartition, reason)
        } else if best_pace > SLOW_FACTOR * commit {
            (
                GrowthCause::SlowMember,
                format!("{who} {pace}, and another member keeps up with {}", rate(best_pace)),
            )
        } else if growing().count() > 1 {
            let total = |of: fn(&Rates) -> f64| {
                loads.iter().filter(|it| !it.is_elsewhere).map(|load| of(&load.rates)).sum()
            };
            let rates = Rates { commit: total(|it| it.commit), produce: total(|it| it.produce) };
            let reason = format!("its members commit {}", both_rates(rates));
            return Some(Self {
                cause: GrowthCause::Overloaded,
                reason,
                culprit: Culprit::default(),
            });
        } else if worst.partitions.len() == 1 {
            (GrowthCause::Overloaded, format!("{who} {pace} on {place}"))
        } else {
            (GrowthCause::Overloaded, format!("{who} {pace}"))
        };
        let of_member = Culprit { client_id: busiest.client_id().cloned(), ..Culprit::default() };
        let is_of_partition = cause == GrowthCause::HotPartition || worst.partitions.len() == 1;
        Some(Self {
            cause,
            reason,
            culprit: if is_of_partition { busiest.culprit() } else { of_member },
        })
    }

    pub fn advice(&self) -> &'static str {
        match self.cause {
            GrowthCause::Overloaded if self.culprit.partition.is_some() => {
                "This member has only one partition, so more consumers won't help it. Compare it with the \
                 group's other members. Make the handler faster, or spread the records over more partitions."
            }
            GrowthCause::Overloaded => {
                "Add consumers, up to one for each partition, or make the handler faster. New members \
                 take over from the commit, so they also help where all has been prefetched."
            }
            GrowthCause::SlowMember => {
                "Look at what sets this member apart: its node, its CPU limit, its garbage collection, \
                 or what it calls. Restarting it elsewhere often helps, and more consumers don't."
            }
            GrowthCause::HotPartition => {
                "One partition has one consumer, so more of them won't help. Find the key that floods \
                 it and spread that over more partitions, or make the handler faster."
            }
            GrowthCause::Throttled => {
                "Raise consumer_byte_rate for its user or client id. More instances share the same quota."
            }
            GrowthCause::HeldFetches => {
                "fetch.min.bytes is more than one response may hold, so every fetch waits for all of \
                 fetch.max.wait.ms (in librdkafka, fetch.wait.max.ms). Lower fetch.min.bytes, or raise \
                 max.partition.fetch.bytes and fetch.max.bytes above it."
            }
        }
    }
}

/// Whether growth `since` then is worth a finding, given each partition's seconds of lag and its target.
pub fn matters(
    since: Moment,
    mut lags: impl Iterator<Item = (f64, Option<Duration>)>,
    context: &Context,
) -> bool {
    context.now().has_waited(since, 2 * context.settings().trend_window)
        && lags
            .any(|(lag, target)| lag > MATTERS_AFTER.max(target.unwrap_or_default()).as_secs_f64())
}

fn is_throttled(standing: &Standing<'_>) -> bool {
    let until = standing.view.state.obstacles().throttled_until();
    until.is_some_and(|until| !standing.view.now.has_waited(until, THROTTLED_WITHIN))
}

pub fn both_rates(rates: Rates) -> String {
    let lull = if rates.are_keeping_up() { "for now only " } else { "" };
    format!("{} records a second, while {lull}{} arrive", rate(rates.commit), rate(rates.produce))
}

pub fn rate(per_second: f64) -> String {
    format!("{per_second:.*}", if per_second < 10.0 { 1 } else { 0 })
}

/// Whether one of these rates stands out, and is more than a member at this `pace` can take.
pub fn has_hot_partition(produce_rates: &[f64], pace: f64) -> bool {
    let busiest = produce_rates.iter().copied().fold(0.0, f64::max);
    let others = produce_rates.iter().sum::<f64>() - busiest;
    busiest > pace && busiest * (produce_rates.len() - 1) as f64 > HOT_FACTOR * others
}

/// The fewest members that commit `load` offsets a second, at this `pace` each. Partitions are dealt
/// out whole, so the member that gets the most must keep up too.
pub fn members_for(load: f64, pace: f64, partitions: u64) -> u64 {
    let each_takes = (pace * partitions as f64 / load) as u64;
    partitions.div_ceil(each_takes.max(1)).max(1)
}

/// What `members_for` a `load` gives. Rates wobble, so the `present` members are kept unless fewer
/// would have some time to spare. Otherwise an autoscaler would flap.
pub fn without_flapping(present: u64, load: f64, members_for: impl Fn(f64) -> u64) -> u64 {
    present.min(members_for(load * HEADROOM)).max(members_for(load))
}
