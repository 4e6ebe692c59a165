//! How a share group stands: each partition's state, and what is wrong with its backlog.

use std::time::Duration;

use super::{
    backlog::{Backlog, Lag},
    findings::Subject,
    group::ShareGroup,
    members::Member,
    outcomes::leader,
};
use crate::{
    lag::{
        advice::GONE,
        builder::{FindingBuilder, count, spoken},
        model::{cluster::Cluster, context::Context, keys::TopicPartition},
        verdict::{
            ABANDONED_AFTER_SECONDS, OVER_TARGET,
            growth::{GrowthCause, both_rates, matters},
            trend::{Direction, Rates},
            words::{Words, behind},
        },
    },
    types::{
        finding::Kind,
        observation::{Moment, Name},
        snapshot::PartitionState,
        verdict::{Culprit, roughly},
    },
};

const STUCK: &str = "Look at the members' logs, and at what their polling threads are doing. A lagtap \
    beside them says which records they hold. If they renew their locks for this long on purpose, raise \
    stall-after for the group.";
const IDLE: &str = "The members here hold no lock, and don't ask for records. Take a thread dump, and look at \
    what the polling thread waits for.";
const OVERLOADED: &str = "Add consumers, which in a share group may outnumber the partitions, or make the \
    handler faster. If they wait for records, raise share.partition.max.record.locks.";

pub struct Standing<'a> {
    pub key: &'a TopicPartition,
    pub backlog: &'a Backlog,
    pub lag: Option<Lag>,
    pub holders: Vec<(&'a Name, &'a Member)>,
    pub state: PartitionState,
    pub is_stale: bool,
    pub is_suspect: bool,
}

pub struct Trouble {
    pub subject: Subject,
    pub words: Words,
    pub since: Moment,
    /// Once it has lasted long enough.
    pub finding: Option<FindingBuilder>,
}

pub struct Judged<'a> {
    pub all: Vec<Standing<'a>>,
    pub direction: Option<Direction>,
    /// The worst first.
    pub troubles: Vec<Trouble>,
}

pub fn judge<'a>(group: &'a ShareGroup, cluster: &Cluster, now: Moment) -> Judged<'a> {
    let (context, mut holders) = (cluster.context(), group.members.holders());
    let direction = group.course.trend.direction(now).filter(|_| !holders.is_empty());
    let all = Vec::from_iter(group.partitions.iter().map(|(key, backlog)| {
        let (lag, holders) = (backlog.lag(), holders.remove(key).unwrap_or_default());
        let is_cut_off =
            context.reach().cut_off_since([group.coordinator, leader(cluster, key)]).is_some();
        let is_stale = is_cut_off
            || lag.is_some_and(|it| now.since(it.at) > context.settings().probe_lifetime());
        let is_abandoned = holders.is_empty()
            && backlog.rhythm.is_blank()
            && lag.is_some_and(|it| it.age > ABANDONED_AFTER_SECONDS);
        let is_waiting = backlog.stood() > Duration::ZERO;
        let is_overdue = is_waiting && backlog.stood() >= backlog.patience().suspect;
        let is_suspect = !is_stale && (is_abandoned || is_overdue);
        let state = match (lag.map(|it| it.records), direction) {
            _ if is_cut_off => PartitionState::Unreachable,
            (None, _) => PartitionState::Unknown,
            _ if is_stale => PartitionState::Unknown,
            // A job that runs on a schedule is between two runs.
            (Some(1..), _) if holders.is_empty() && !is_suspect && backlog.rhythm.is_slow() => {
                PartitionState::Waiting
            }
            _ if holders.is_empty() => PartitionState::NoConsumer,
            (Some(0), _) => PartitionState::CaughtUp,
            _ if is_suspect => PartitionState::Stuck,
            (_, Some(Direction::Growing { .. })) => PartitionState::FallingBehind,
            (_, Some(Direction::Shrinking(_))) => PartitionState::CatchingUp,
            _ if is_waiting && backlog.rhythm.is_shown() => PartitionState::Waiting,
            _ if is_waiting => PartitionState::Unknown,
            (_, None) if backlog.may_be_behind() => PartitionState::Unknown,
            _ => PartitionState::KeepingUp,
        };
        Standing { key, backlog, lag, holders, state, is_stale, is_suspect }
    }));

    let mut suspects = Vec::from_iter(all.iter().filter(|it| it.is_suspect));
    suspects.sort_by_key(|it| std::cmp::Reverse(it.lag.map(|lag| lag.records)));
    let mut troubles = Vec::from_iter(suspects.into_iter().map(|it| standstill(it, context)));
    if let Some(Direction::Growing { since }) = direction.filter(|_| troubles.is_empty()) {
        let rates = group.course.meter.rates().filter(|_| !all.iter().any(|it| it.is_stale));
        let is_open = group.open.contains_key(&(Kind::BacklogGrowing, None));
        let lags = all.iter().map(|it| (it.age(), it.backlog.lag_target));
        let is_due =
            group.course.trend.is_still_growing(rates, now, context.settings().trend_window)
                && matters(since, lags, context);
        let is_finding = (is_open || is_due) && !context.policy().reports_at_end;
        troubles.extend(rates.map(|rates| growth(&all, rates, since, is_finding)));
    }
    troubles.extend(over_target(&all, group.course.over_target_since.unwrap_or(now), context));
    Judged { all, direction, troubles }
}

impl Standing<'_> {
    pub fn age(&self) -> f64 {
        self.lag.map_or(0.0, |it| it.age)
    }

    /// The member that it is assigned to, if there is only one.
    pub fn holder(&self) -> Option<(&Name, &Member)> {
        if let [only] = self.holders[..] { Some(only) } else { None }
    }

    fn place(&self) -> String {
        format!("{}/{}", self.key.0, self.key.1.0)
    }

    fn culprit(&self) -> Culprit {
        Culprit {
            client_id: self.holder().map(|(_, member)| member.client_id.clone()),
            topic: Some(self.key.0.clone()),
            partition: Some(self.key.1),
        }
    }
}

fn standstill(it: &Standing<'_>, context: &Context) -> Trouble {
    let (backlog, place, culprit) = (it.backlog, it.place(), it.culprit());
    let stood = roughly(context.now().since(backlog.stands_since()).as_secs_f64());
    let waiting = count(it.lag.map_or(0, |lag| lag.records), "record");
    let (predicate, consumer, advice) = match (&it.holders[..], it.holder()) {
        ([], _) => {
            let age = roughly(it.age().max(backlog.stood().as_secs_f64()));
            (
                format!("has no consumer, and a record on {place} has waited for {age}."),
                "gone",
                GONE,
            )
        }
        (holders, holder) => {
            let who = holder
                .map_or(count(holders.len() as u64, "member"), |it| it.1.client_id.to_string());
            let is_seen = holders.iter().any(|(_, it)| it.is_here());
            let predicate = format!(
                "has finished nothing on {place} for {stood}, with {waiting} waiting for {who}."
            );
            if is_seen { (predicate, "paused", IDLE) } else { (predicate, "unseen", STUCK) }
        }
    };
    let finding = (backlog.stood() >= backlog.patience().warning).then(|| {
        let finding =
            FindingBuilder::new(Kind::ConsumerStall, backlog.range(), summary(&predicate), advice)
                .with("consumer", consumer)
                .with("log_start_offset", backlog.log.start())
                .with("log_end_offset", backlog.log.end());
        culprit.client_id.iter().fold(finding, FindingBuilder::by)
    });
    let words = Words { predicate, next_step: Some(advice.into()), culprit };
    Trouble {
        subject: (Kind::ConsumerStall, Some(it.key.clone())),
        words,
        since: backlog.stands_since(),
        finding,
    }
}

fn growth(all: &[Standing<'_>], rates: Rates, since: Moment, is_finding: bool) -> Trouble {
    let oldest = all.iter().map(Standing::age).fold(0.0, f64::max);
    let predicate = format!(
        "is falling behind: its members finish {}.{}",
        both_rates(rates),
        behind(Some((oldest, false)))
    );
    let finding = is_finding.then(|| {
        FindingBuilder::new(Kind::BacklogGrowing, None, summary(&predicate), OVERLOADED)
            .with("cause", GrowthCause::Overloaded)
    });
    let words =
        Words { predicate, next_step: Some(OVERLOADED.into()), culprit: Culprit::default() };
    Trouble { subject: (Kind::BacklogGrowing, None), words, since, finding }
}

fn over_target(all: &[Standing<'_>], since: Moment, context: &Context) -> Option<Trouble> {
    let targets = all.iter().filter_map(|it| Some((it, it.backlog.lag_target?)));
    let over = targets.filter(|(it, target)| !it.is_stale && it.age() > target.as_secs_f64());
    let (worst, target) = over.max_by(|a, b| a.0.age().total_cmp(&b.0.age()))?;
    let (age, place, culprit) = (roughly(worst.age()), worst.place(), worst.culprit());
    let predicate =
        format!("is at least {age} behind on {place}, over its lag target of {}.", spoken(target));
    let finding = context.now().has_waited(since, context.settings().trend_window).then(|| {
        FindingBuilder::new(Kind::OverLagTarget, None, summary(&predicate), OVER_TARGET)
            .with("lag_target_seconds", target.as_secs_f64())
            .blaming(&culprit)
    });
    let words = Words { predicate, next_step: Some(OVER_TARGET.into()), culprit };
    Some(Trouble { subject: (Kind::OverLagTarget, None), words, since, finding })
}

fn summary(predicate: &str) -> String {
    format!("The group {predicate}")
}
