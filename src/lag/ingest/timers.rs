//! What time alone does: consumers that fall silent, timers that run out, and state that goes.

use std::{collections::BTreeSet, time::Duration};

use super::{
    cursor::{Ingest, PartitionMut, tell_group},
    fetches::sweep_sessions,
    membership::remove_member,
    progress::time_progress,
    room::make_room,
    signals::suspect_overrun,
    transactions,
};
use crate::lag::{
    events::{GroupChange, PartitionEvent},
    model::{
        clock::Clock,
        member::DEFAULT_SESSION_TIMEOUT,
        ownership::{Departure, LAST_COMMIT_WITHIN, Presence},
        partition::Basis,
        view::{GROUPLESS_AFTER, PartitionView},
    },
};
use crate::types::observation::Moment;

/// A client that has closed every connection and isn't back by then has left.
const GONE_AFTER: Duration = Duration::from_secs(2);

/// Long enough for a revoked partition's last commit, or for its return in the next rebalance.
const REMEMBER_RELEASED: Duration = Duration::from_secs(60);

/// Returns the size of the timestamp index.
pub fn tick(ingest: &mut Ingest<'_>, clock: Clock) -> usize {
    ingest.context.set_clock(clock);
    sweep_sessions(ingest);
    ingest.context.extend_sessions(false);
    expire_members(ingest);
    transactions::expire(ingest);
    make_room(ingest);
    tick_groups(ingest);
    let index_bytes = tick_partitions(ingest);
    ingest.topics.expire(ingest.context.now());
    forget_topics(ingest);
    for group in ingest.context.expire() {
        if !ingest.listener.has_open_finding(&group) {
            ingest.forget_group(&group);
        }
    }
    index_bytes
}

/// A group's counters for a topic go when it has long had no series there.
fn forget_topics(ingest: &mut Ingest<'_>) {
    let context = &*ingest.context;
    if context.policy().keeps_departed {
        return;
    }
    let since =
        context.now() - context.settings().forget_after.max(GONE_AFTER) - context.tick_gap();
    let unshown = context.groups().iter().flat_map(|(name, group)| {
        group.topics_unshown_since(since).map(move |topic| (name.clone(), topic.clone()))
    });
    for (group, topic) in Vec::from_iter(unshown) {
        ingest.tell(&group, &GroupChange::TopicForgotten(&topic));
        if let Some(group) = ingest.context.group_mut(&group) {
            group.forget_topic(&topic);
        }
    }
}

fn expire_members(ingest: &mut Ingest<'_>) {
    let (context, now) = (&*ingest.context, ingest.now());
    let (mut expired, mut all, mut unassigned) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for (group, known) in context.groups() {
        for (id, member) in known.members() {
            let closure = context.connections().closure(member.connection());
            let gone = closure.is_some_and(|it| it.by_client && now.since(it.at) >= GONE_AFTER);
            all.insert(member.client().clone());
            if member.is_expired(now) {
                expired.push((group.clone(), id.clone()));
            } else if !member.is_assignment_known() && !gone {
                unassigned.insert(member.client().clone());
            }
        }
    }
    ingest.context.clients_mut().set_members(all, unassigned);
    for (group, id) in expired {
        // A static member whose poll interval runs out only stops its heartbeats (KIP-345).
        suspect_overrun(ingest, &group, &id);
        remove_member(ingest, &group, &id);
    }
}

fn tick_groups(ingest: &mut Ingest<'_>) {
    let context = &*ingest.context;
    for (name, group) in context.groups().iter().filter(|(_, group)| group.consumes()) {
        let cut_off = context.reach().cut_off_since([group.coordinator(), None]).is_some();
        let change = if cut_off { GroupChange::OutOfSight } else { GroupChange::Tick };
        tell_group(ingest.listener, context, name, &change);
    }
}

/// Returns the size of the timestamp index.
fn tick_partitions(ingest: &mut Ingest<'_>) -> usize {
    let gap =
        if ingest.context.is_finishing() { Duration::ZERO } else { ingest.context.tick_gap() };
    let mut index_bytes = 0;
    for (name, topic) in ingest.topics.topics_mut() {
        let deleted = topic.is_deleted();
        index_bytes += topic.tick(gap, ingest.context.now(), |partition, tracked| {
            for index in (0..tracked.groups().len()).rev() {
                let key = (name, partition);
                let one =
                    &mut PartitionMut::new(key, tracked, index, ingest.context, ingest.listener);
                tick_partition(one, deleted);
                if is_forgotten(one.view()) {
                    one.tell(PartitionEvent::Forgetting);
                    tracked.untrack(index, &(name.clone(), partition), ingest.context);
                }
            }
            tracked.update_directory(ingest.context.connections());
        });
    }
    index_bytes
}

fn tick_partition(one: &mut PartitionMut<'_>, topic_deleted: bool) {
    let now = one.now();
    if let Some(since) = one.view().cut_off_since() {
        one.state.discount_outage(since..now);
    } else {
        one.state.obstacles_mut().expire(now);
        // Clients back off, so they take a moment to find a broker that is back.
        let back = one.state.blind_until();
        if back > Moment::default() {
            one.state.clock_mut().excuse(back..now.min(back + one.context.settings().pause_age));
        }
    }
    match departure(one.view()) {
        Some(_) if has_only_peeked(one.view()) => one.disown(),
        Some(departure) => one.disconnect(departure),
        None => {}
    }
    settle_uncommitted(one);
    one.state.ownership_mut().expire_offset_fetcher(one.context.now());

    count_deliveries(one, topic_deleted);
    one.state.infer_arrival(now);
    note_end_if_unlisted(one);
    time_progress(one);
    if topic_deleted {
        one.state.clock_mut().stop();
        return one.tell(PartitionEvent::Dismissed);
    }
    one.tell(PartitionEvent::Tick);
    if one.state.has_group() {
        finish_leaving(one);
        review(one);
    }
}

/// How the local owner has left, if its connections say that it has.
fn departure(view: PartitionView<'_>) -> Option<Departure> {
    let (owner, context) = (view.ownership().local()?, view.context);
    if context.is_finishing() && context.policy().reports_at_end {
        return Some(Departure::Closed);
    }
    let closure = view.state.closure(context.connections())?;
    let closed_for = view.now.since(closure.at.max(view.state.blind_until()));
    let member = owner.member().and_then(|id| context.member(view.state.group(), id));
    // Some clients hang up every connection at an error, and their next heartbeat is not yet due.
    let reconnected =
        member.filter(|_| context.connections().has_reconnected(owner.client(), closure.at));
    let patience = GONE_AFTER + reconnected.map_or(Duration::ZERO, |it| it.heartbeat_interval());
    if closure.by_client && (context.is_finishing() || closed_for >= patience) {
        return Some(Departure::Closed);
    }
    // A member that was cut off stays one until its session times out.
    (owner.member().is_none() && closed_for >= DEFAULT_SESSION_TIMEOUT).then_some(Departure::Lost)
}

/// It looked the commit up, fetched for a moment and left without committing. In a test, that is
/// the very bug that is looked for.
fn has_only_peeked(view: PartitionView<'_>) -> bool {
    let held = view.ownership().local().zip(view.progress().answered());
    view.ownership().is_inferred()
        && !view.context.policy().reports_at_end
        && held.is_some_and(|(owner, fetched)| fetched.since(owner.since()) < GROUPLESS_AFTER)
}

/// Decides what a partition is to a consumer whose group has never committed it.
fn settle_uncommitted(one: &mut PartitionMut<'_>) {
    let view = one.view();
    if view.commit().last_seen() != Some(None) {
        return;
    }
    if !view.state.is_local() {
        if let Some(start) =
            view.log.start().filter(|_| view.state.origin().is_none() && view.is_unassigned())
        {
            one.state.expect_start(start);
        }
        return;
    }
    let Some(group) = view.context.groups().get(view.state.group()) else { return };
    let paused = view.paused() == Some(true);
    // A consumer that hangs stops fetching everything, and one that restores a changelog reads to its end.
    let client = view.ownership().local().map(|owner| owner.client());
    let goes_on =
        client.and_then(|it| view.context.connections().fetched(it)) > view.paused_since();
    // Its own writes may run ahead of a fetch that was still under way.
    let is_read = view.is_changelog()
        || view.progress().is_caught_up()
        || view.progress().position().is_none();
    // A retry topic is only set aside until its records are due.
    let set_aside = paused
        && !group.commits_topic(view.topic)
        && (group.commits_any_topic() || view.is_changelog())
        && !view.topic.contains("retry")
        && (view.state.basis() == Basis::SetAside || (goes_on && is_read));
    // Where it will start is what it was told by ListOffsets, or else where its other partitions did.
    let oldest = view.log.start().filter(|_| group.reads_topic(view.topic));
    let start =
        view.progress().reset_to().or(oldest).filter(|_| paused && view.progress().awaits_first());
    one.state.set_aside(set_aside);
    if let Some(start) = start.filter(|_| one.state.origin().is_none()) {
        one.state.expect_start(start);
    }
}

fn count_deliveries(one: &mut PartitionMut<'_>, topic_deleted: bool) {
    let has_news = one.state.has_group() && one.state.has_uncounted();
    let is_shown = !topic_deleted && one.view().is_shown();
    if !has_news && !is_shown {
        return;
    }
    let (now, committed) = (one.now(), one.state.commit().last_seen().flatten().is_some());
    // The group that stands for all consumers without one is forgotten while none of them has series.
    if let Some(group) = one.context.admit_group(one.state.group()) {
        group.show(one.topic, committed, one.state.take_uncounted(), now);
    }
}

/// Remembers where the log ended once no fetch of the partition was being seen. If it then grows
/// and no response says so, no fetch session holds the partition.
fn note_end_if_unlisted(one: &mut PartitionMut<'_>) {
    let assigned = one.state.ownership().latest().map(|owner| owner.since());
    let unseen = one.view().is_held_unseen().then(|| one.state.tracked_since());
    let watched = assigned.max(one.state.commit().doubted()).max(unseen);
    if one.state.progress().streams().is_empty()
        && watched.is_some_and(|at| one.log.leader_asked_after(at))
    {
        one.state.progress_mut().note_end_unlisted(one.log.end());
    }
}

fn finish_leaving(one: &mut PartitionMut<'_>) {
    let Some(left) = one.state.ownership().leaving() else { return };
    // One that still fetches has only lost touch with its coordinator.
    let quiet_since = left.max(one.state.progress().answered().unwrap_or(left));
    let settled = one.view().now.has_waited(quiet_since, LAST_COMMIT_WITHIN)
        && !awaits_reading(one.view(), left);
    if (settled && !one.context.policy().reports_at_end) || one.context.is_finishing() {
        one.state.ownership_mut().finish_leaving();
        if one.state.basis() == Basis::Commit {
            one.tell(PartitionEvent::Exited { left });
        }
    }
}

/// A consumer that wasn't seen to commit may have done so out of sight as it left, and a probe is
/// about to tell.
fn awaits_reading(view: PartitionView<'_>, left: Moment) -> bool {
    let settings = view.context.settings();
    settings.probe_interval.is_some()
        && !view.commit().is_by_owner()
        && view.commit().confirmed() <= left
        && !view.now.has_waited(left.max(view.state.blind_until()), settings.probe_lifetime())
}

/// Decides whether the lasting findings are judged, left as they are, or ended.
fn review(one: &mut PartitionMut<'_>) {
    let view = one.view();
    let released = matches!(view.ownership().presence(), Presence::Released(_));
    let doubted = view.state.is_local() && view.ownership().is_doubted();
    let unsure = doubted || view.is_cut_off() || view.is_unconfirmed();
    let event = match view.state.base().or(view.unseen_start()) {
        _ if released || view.is_of_deleted_group() => PartitionEvent::Dismissed,
        _ if unsure || !view.state.is_base_known() => PartitionEvent::OutOfSight,
        Some(base) => PartitionEvent::Review { base },
        None => PartitionEvent::Dismissed,
    };
    one.tell(event);
}

fn is_forgotten(view: PartitionView<'_>) -> bool {
    let PartitionView { state, context, now, .. } = view;
    let (ownership, forget_after) = (view.ownership(), context.settings().forget_after);
    if !state.has_group() {
        let filtered =
            ownership.latest().is_some_and(|it| context.clients().is_filtered_out(it.client()));
        let gone = !state.is_local() || state.is_idle(forget_after, now);
        return filtered || view.is_leftover() || (gone && !context.policy().keeps_departed);
    }
    let looked_up = ownership.offset_fetcher().is_some();
    match ownership.presence() {
        _ if looked_up && ownership.latest().is_none() => false,
        Presence::Local => false,
        Presence::Departed(left) => {
            context.policy().forgets_departed
                && now.has_waited(
                    left.max(state.blind_until()),
                    forget_after + state.rhythm().usual().unwrap_or_default(),
                )
                && !view.is_unassigned()
        }
        Presence::Released(at) => !looked_up && now.has_waited(at, REMEMBER_RELEASED),
    }
}
