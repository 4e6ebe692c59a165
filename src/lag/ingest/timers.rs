//! What time alone does: consumers that fall silent, timers that run out, and state that goes.

use std::{collections::BTreeSet, time::Duration};

use super::{
    cursor::{Ingest, PartitionMut},
    fetches::sweep_sessions,
    membership::remove_member,
    transactions,
};
use crate::lag::{
    events::PartitionEvent,
    model::{
        clock::Clock,
        member::DEFAULT_SESSION_TIMEOUT,
        ownership::{LAST_COMMIT_WITHIN, Presence},
        view::PartitionView,
    },
};

/// A client that has closed every connection and isn't back by then has left.
const GONE_AFTER: Duration = Duration::from_secs(2);

/// Long enough for a revoked partition's last commit, or for its return in the next rebalance.
const REMEMBER_RELEASED: Duration = Duration::from_secs(60);

/// Returns the size of the timestamp index.
pub fn tick(ingest: &mut Ingest<'_>, clock: Clock) -> usize {
    ingest.context.set_clock(clock);
    sweep_sessions(ingest);
    expire_members(ingest);
    transactions::expire(ingest);
    let index_bytes = tick_partitions(ingest);
    ingest.topics.expire(ingest.context.now());
    for group in ingest.context.expire() {
        ingest.forget_group(&group);
    }
    index_bytes
}

fn expire_members(ingest: &mut Ingest<'_>) {
    let (context, now) = (&*ingest.context, ingest.now());
    let (mut expired, mut unassigned) = (Vec::new(), BTreeSet::new());
    for (group, known) in context.groups() {
        for (id, member) in known.members() {
            let closure = context.connections().closure(member.connection());
            let gone = closure.is_some_and(|it| it.by_client && now.since(it.at) >= GONE_AFTER);
            if member.is_expired(now) {
                expired.push((group.clone(), id.clone()));
            } else if !member.is_assignment_known() && !gone {
                unassigned.insert(member.client().clone());
            }
        }
    }
    ingest.context.clients_mut().set_unassigned(unassigned);
    for (group, id) in expired {
        remove_member(ingest, &group, &id);
    }
}

fn tick_partitions(ingest: &mut Ingest<'_>) -> usize {
    let mut index_bytes = 0;
    for (name, topic) in ingest.topics.topics_mut() {
        let deleted = topic.is_deleted();
        topic.update_partitions(|partition, tracked| {
            for index in (0..tracked.groups().len()).rev() {
                let key = (name, partition);
                let one =
                    &mut PartitionMut::new(key, tracked, index, ingest.context, ingest.listener);
                tick_partition(one, deleted);
                if is_forgotten(one.view()) {
                    one.tell(PartitionEvent::Forgetting);
                    tracked.untrack(index, &(name.clone(), partition), ingest.context);
                } else {
                    index_bytes += one.state.index().bytes();
                }
            }
        });
    }
    index_bytes
}

fn tick_partition(one: &mut PartitionMut<'_>, topic_deleted: bool) {
    let now = one.now();
    if one.state.is_local() && has_left(one.view()) {
        one.disconnect();
    }
    one.state.ownership_mut().expire_offset_fetcher(now);
    one.state.time_waiting(one.log, now);
    count_deliveries(one);
    one.state.infer_arrival(now);
    note_end_if_unlisted(one);
    let group = one.context.groups().get(one.state.group());
    if let Some(until) = group.and_then(|group| group.prefetch().busy_until(one.state)) {
        one.state.queue_until(until);
    }
    if topic_deleted {
        one.state.stop_waiting();
        return one.tell(PartitionEvent::Dismissed);
    }
    one.tell(PartitionEvent::Tick);
    if one.state.has_group() {
        finish_leaving(one);
        review(one);
    }
}

fn has_left(view: PartitionView<'_>) -> bool {
    let finishing = view.context.is_finishing();
    if finishing && view.context.policy().reports_at_end {
        return true;
    }
    view.state.closure(view.context.connections()).is_some_and(|closure| {
        let closed_for = view.now.since(closure.at);
        // A member that was cut off stays one until its session times out.
        let timed_out =
            view.ownership().member().is_none() && closed_for >= DEFAULT_SESSION_TIMEOUT;
        timed_out || (closure.by_client && (finishing || closed_for >= GONE_AFTER))
    })
}

fn count_deliveries(one: &mut PartitionMut<'_>) {
    let has_news = one.state.has_group() && one.state.has_uncounted();
    if !has_news && !one.view().is_shown() {
        return;
    }
    let now = one.now();
    let Some(group) = one.context.group_mut(one.state.group()) else { return };
    group.mark_consuming(now);
    if let Some(new) = one.state.take_uncounted() {
        group.count_deliveries(one.topic, new);
    }
}

/// Remembers where the log ended once no fetch of the partition was being seen. If it then grows
/// and no response says so, no fetch session holds the partition.
fn note_end_if_unlisted(one: &mut PartitionMut<'_>) {
    let assigned = one.state.ownership().latest().map(|owner| owner.since());
    let watched = assigned.max(one.state.commit().doubted());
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
    let settled = one.now().since(quiet_since) >= LAST_COMMIT_WITHIN;
    if (settled && !one.context.policy().reports_at_end) || one.context.is_finishing() {
        one.state.ownership_mut().finish_leaving();
        one.tell(PartitionEvent::Exited { left });
    }
}

/// Decides whether the lasting findings are judged, left as they are, or ended.
fn review(one: &mut PartitionMut<'_>) {
    let (view, unconfirmed) = (one.view(), one.view().unconfirmed_for());
    let released = matches!(view.ownership().presence(), Presence::Released(_));
    if released || unconfirmed > Some(view.state.stall_after()) {
        return one.tell(PartitionEvent::Dismissed);
    }
    let doubted = view.state.is_local() && view.ownership().is_doubted();
    if !view.commit().is_known() || doubted || unconfirmed.is_some() {
        return;
    }
    one.tell(
        view.state.base().map_or(PartitionEvent::Dismissed, |base| PartitionEvent::Review { base }),
    );
}

fn is_forgotten(view: PartitionView<'_>) -> bool {
    let PartitionView { state, context, now, .. } = view;
    let (ownership, forget_after) = (view.ownership(), context.settings().forget_after);
    if !state.has_group() {
        let filtered =
            ownership.latest().is_some_and(|it| context.clients().is_filtered_out(it.client()));
        let gone = !state.is_local() || state.is_idle(forget_after, now);
        return filtered || (gone && !context.policy().keeps_departed);
    }
    let looked_up = ownership.offset_fetcher().is_some();
    match ownership.presence() {
        _ if looked_up && ownership.latest().is_none() => false,
        Presence::Local => false,
        Presence::Departed(left) => {
            context.policy().forgets_departed && now.since(left) >= forget_after
        }
        Presence::Released(at) => !looked_up && now.since(at) >= REMEMBER_RELEASED,
    }
}
