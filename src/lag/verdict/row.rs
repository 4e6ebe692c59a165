//! A group's row: its totals, its members, and one sentence that says how it is doing.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use super::{
    course::{Courses, GroupCourse, is_behind},
    growth::{GrowthCause, has_hot_partition, members_for, without_flapping},
    standing::Standing,
    trend::Direction,
    words::{self, Words},
};
use crate::{
    lag::{events::GroupView, model::topics::Topics},
    types::{
        finding::{Finding, Severity, State},
        observation::{GroupType, Moment, Name, Timestamp},
        snapshot::{Flag, PartitionState},
        verdict::{GroupVerdict, Health, MemberRow},
    },
};

/// Without `--lag-target`, `needed_consumers` would clear a backlog within this long.
pub const CLEARS_WITHIN: Duration = Duration::from_secs(300);

/// `all` are its partitions, and `findings` its open and recent ones.
pub fn verdict(
    view: GroupView<'_>,
    all: &[Standing<'_>],
    findings: &[&Finding],
    topics: &Topics,
    courses: &Courses,
    now: Moment,
) -> GroupVerdict {
    let GroupView { name, group, context } = view;
    let blank = GroupCourse::default();
    let course = courses.group(name).unwrap_or(&blank);
    let counted =
        Vec::from_iter(all.iter().filter(|it| it.counts()).map(|it| (*it, courses.state(it))));
    let standings = || counted.iter().map(|(standing, _)| standing);
    let members = members(view, &counted, course, now);
    let worst = counted.iter().max_by_key(|it| urgency(it));
    let state = worst.map_or(PartitionState::Unknown, |it| it.1);
    let partial = is_partial(view, all, topics);
    let backlog = total_backlog(standings());
    let oldest = standings().filter_map(|it| it.time_lag).max_by(|a, b| a.0.total_cmp(&b.0));
    let catch_up = catch_up(&counted, courses, now).filter(|_| course.growth.is_none());
    let rates =
        course.rates().filter(|_| backlog.is_some() && !standings().any(|it| it.view.is_stale()));

    let (gravest, current) = gravest(findings, context.wall_at(now));
    let suspects =
        Vec::from_iter(counted.iter().filter(|it| it.0.diagnosis.is_suspect).map(|it| it.0));
    let suspect = worst.map(|it| it.0).filter(|it| it.diagnosis.is_suspect);
    let trouble = (suspect.map(|it| words::standstill(&it, suspects.len(), backlog)))
        .or_else(|| course.growth.as_ref().map(|(growth, _)| words::growth(growth, oldest)))
        .or_else(|| {
            courses.furthest_over_target(all).map(|(it, target)| words::over_target(&it, target))
        })
        .or_else(|| {
            group.missing_topics(context.missing_topics()).next().map(words::missing_topic)
        });
    // A name may spare a healthy framework an `unknown` that would never end, and decides nothing else.
    let hides_backlog = all.iter().any(|it| it.is_set_aside() && !it.view.is_changelog());
    let is_unknown = matches!(state, PartitionState::Unknown | PartitionState::Unreachable)
        || hides_backlog
        || counted.iter().any(|(it, state)| {
            is_behind(it) && courses.direction(it).is_none() && *state != PartitionState::CatchingUp
        });
    let is_idle = counted.is_empty() && !members.is_empty() && context.policy().sees_traffic;
    let health = match gravest.map(|it| it.severity) {
        Some(Severity::Critical) => Health::Critical,
        Some(_) => Health::Warning,
        None if trouble.is_some() => Health::Suspect,
        None if is_unknown && !is_idle => Health::Unknown,
        None => Health::Ok,
    };
    let usual = group.usual_interval();
    let Words { predicate, next_step, culprit } = match (gravest, trouble) {
        (Some(finding), Some(words)) if words::is_told_by(finding, suspect.as_ref()) => words,
        (Some(finding), _) => words::finding(finding, current),
        (None, Some(words)) => words,
        (None, None) => words::calm(state, (backlog, oldest), catch_up, usual, is_idle),
    };
    let notes = words::notes(all, partial);
    let subject = if name.is_empty() { "A reader without a group" } else { name };
    let sentence = [format!("{subject} {predicate}")].into_iter().chain(notes.iter().cloned());

    let since = course.suspect.filter(|&(is_suspect, _)| is_suspect == health.is_trouble());
    let since = since
        .map(|(_, since)| context.wall_at(since))
        .into_iter()
        .chain(gravest.map(|it| it.since));
    let present = members.len() as u64;
    let needed = needed_consumers(&counted, courses, course, present)
        .filter(|_| !partial && !name.is_empty());
    GroupVerdict {
        kafka_cluster: context.cluster().clone(),
        group: name.clone(),
        r#type: group_type(view, all),
        health,
        state: if is_idle && health == Health::Ok { PartitionState::CaughtUp } else { state },
        sentence: Vec::from_iter(sentence).join(" "),
        next_step,
        since_seconds: since.min().unwrap_or(context.wall_at(now)).as_seconds(),
        finding_id: gravest.map(|it| it.id.clone()),
        culprit,
        backlog,
        lag_seconds: oldest.map(|it| it.0),
        lag_seconds_is_lower_bound: oldest
            .map(|_| Flag(standings().any(|it| it.time_lag.is_none_or(|lag| !lag.1)))),
        produce_rate: rates.map(|rates| rounded(rates.produce)),
        commit_rate: rates.map(|rates| rounded(rates.commit)),
        catch_up_seconds: catch_up,
        usual_interval_seconds: usual.map(|usual| usual.as_secs_f64()),
        needed_consumers: needed,
        partition_count: counted.len() as u64,
        partial,
        notes,
        members,
    }
}

/// Of the findings that call for attention now, and how many those are.
pub fn gravest<'a>(findings: &[&'a Finding], now: Timestamp) -> (Option<&'a Finding>, usize) {
    let is_current = |it: &&&Finding| it.severity > Severity::Info && it.is_current(now);
    let current = Vec::from_iter(findings.iter().filter(is_current).copied());
    let gravest = current.iter().copied().max_by_key(|it| {
        let size = it
            .range()
            .filter(|_| it.state == State::Event)
            .map(|range| range.start.until(range.end));
        (it.severity, it.state == State::Open, it.is_of_group(), size, Reverse(it.since))
    });
    (gravest, current.len())
}

pub fn rounded(rate: f64) -> f64 {
    (rate * 100.0).round() / 100.0
}

/// What is suspect comes first, then what has a backlog, and then the order of the states.
fn urgency((standing, state): &(Standing<'_>, PartitionState)) -> impl Ord + use<> {
    let is_idle = standing.backlog == Some(0);
    (
        standing.diagnosis.is_suspect,
        *state == PartitionState::FallingBehind,
        !is_idle,
        Reverse(*state),
        standing.backlog,
    )
}

fn total_backlog<'a>(standings: impl Iterator<Item = &'a Standing<'a>>) -> Option<u64> {
    standings.filter_map(|it| it.backlog).reduce(u64::saturating_add)
}

/// The slowest member's. There is none while any part of the backlog isn't on its way down.
fn catch_up(
    counted: &[(Standing<'_>, PartitionState)],
    courses: &Courses,
    now: Moment,
) -> Option<f64> {
    let mut latest = None;
    for (standing, _) in counted {
        match courses.direction(standing) {
            _ if standing.diagnosis.is_suspect => return None,
            _ if standing.backlog? == 0 => {}
            _ if standing.view.is_stale() || standing.view.has_no_consumer() => return None,
            Some(Direction::Shrinking(end)) => latest = latest.max(Some(end?)),
            Some(Direction::Level { is_behind: false }) => {}
            None if !is_behind(standing) => {}
            _ => return None,
        }
    }
    latest.map(|end| (end.since(now).as_secs_f64() * 10.0).round() / 10.0)
}

fn needed_consumers(
    counted: &[(Standing<'_>, PartitionState)],
    courses: &Courses,
    course: &GroupCourse,
    present: u64,
) -> Option<u64> {
    let standings = || counted.iter().map(|(standing, _)| standing);
    let backlog =
        total_backlog(standings()).filter(|_| !standings().any(|it| it.view.is_stale()))?;
    // The usual assignors deal each topic out by itself.
    let topics = counted.chunk_by(|a, b| a.0.view.topic == b.0.view.topic);
    let partitions = topics.map(|topic| topic.len() as u64).max()?;
    let as_now = present.clamp(1, partitions);
    let produce = course.rates().map(|rates| rates.produce);
    let is_stuck = standings().any(|it| it.diagnosis.is_suspect && !it.view.has_no_consumer());
    let cause = course.growth.as_ref().map(|(growth, _)| growth.cause);
    let produce_rates =
        Vec::from_iter(standings().filter_map(|it| Some(courses.rates(it)?.produce)));
    match (produce, course.pace) {
        (Some(0.0), _) if backlog == 0 => Some(0),
        (None, _) if backlog == 0 || present > 0 => None,
        _ if is_stuck || cause.is_some_and(|cause| cause != GrowthCause::Overloaded) => {
            Some(as_now)
        }
        // With a pace from earlier, this shows before the trend has named a cause.
        (_, Some(pace)) if has_hot_partition(&produce_rates, pace) => Some(as_now),
        (Some(produce), Some(pace)) => {
            let within =
                standings().filter_map(|it| courses.lag_target(it)).min().unwrap_or(CLEARS_WITHIN);
            // What waits for the next commit, or for a fixed delay, takes no further member.
            let is_owed = |it: &&Standing<'_>| {
                is_behind(it)
                    && it.view.state.rhythm().fixed_delay().is_none_or(|_| cause.is_some())
            };
            let owed = total_backlog(standings().filter(is_owed)).unwrap_or(0);
            let load = produce + owed as f64 / within.as_secs_f64();
            Some(without_flapping(present, load, |load| members_for(load, pace, partitions)))
        }
        _ => Some(as_now),
    }
}

fn members(
    view: GroupView<'_>,
    counted: &[(Standing<'_>, PartitionState)],
    course: &GroupCourse,
    now: Moment,
) -> Vec<MemberRow> {
    let idle = |client_id: &Name, member_id: Option<&Name>, host: Name| MemberRow {
        client_id: client_id.clone(),
        member_id: member_id.cloned(),
        host,
        partitions: 0,
        backlog: Some(0),
        commit_rate: None,
        state: PartitionState::CaughtUp,
    };
    let mut rows = BTreeMap::<&str, MemberRow>::new();
    let lately = view.context.settings().probe_lifetime();
    let described = view
        .group
        .description()
        .filter(|it| !view.context.policy().sees_traffic && now.since(it.at) <= lately);
    for member in described.iter().flat_map(|it| &it.members) {
        // The broker writes a host as Java does, with a slash before it.
        rows.insert(
            &member.id,
            idle(&member.client_id, Some(&member.id), member.host.trim_start_matches('/').into()),
        );
    }
    for (id, member) in view.group.members().iter().filter(|(_, member)| !member.is_away()) {
        rows.insert(
            id,
            idle(&member.client().id, Some(id), member.client().peer.to_string().into()),
        );
    }
    let mut held = BTreeMap::<&str, Vec<_>>::new();
    for entry @ (standing, _) in counted {
        if let Some(owner) = standing.view.ownership().local() {
            let client = owner.client();
            rows.entry(standing.consumer()).or_insert_with(|| {
                idle(&client.id, owner.member(), client.peer.to_string().into())
            });
        }
        held.entry(standing.consumer()).or_default().push(entry);
    }
    for (id, row) in &mut rows {
        let Some(held) = held.get(id) else { continue };
        row.partitions = held.len() as u64;
        row.backlog = total_backlog(held.iter().map(|it| &it.0));
        row.commit_rate = course.member(id).and_then(|it| it.rates()).map(|it| rounded(it.commit));
        row.state = held.iter().max_by_key(|it| urgency(it)).map_or(row.state, |it| it.1);
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort_by(|a, b| a.client_id.cmp(&b.client_id));
    rows
}

fn is_partial(view: GroupView<'_>, all: &[Standing<'_>], topics: &Topics) -> bool {
    let mut by_topic = all.chunk_by(|a, b| a.view.topic == b.view.topic);
    let lacks_some = |topic: &[Standing<'_>]| {
        let count = topics.by_name().get(topic[0].view.topic).and_then(|it| it.partition_count());
        Some(topic.iter().filter(|it| !it.is_elsewhere()).count()) < count
    };
    view.context.policy().sees_traffic
        && !view.name.is_empty()
        && (all.is_empty() || by_topic.any(lacks_some))
}

fn group_type(view: GroupView<'_>, all: &[Standing<'_>]) -> Option<GroupType> {
    let of_member = view.group.members().values().find_map(|member| member.protocol());
    let assigns = |it: &Standing<'_>| {
        it.view.ownership().local().is_some_and(|owner| owner.member().is_none())
    };
    let of_owner = all.iter().any(assigns).then_some(GroupType::Manual);
    of_member.or(of_owner).or_else(|| view.group.description()?.kind)
}
